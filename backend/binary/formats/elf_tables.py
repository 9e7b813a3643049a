"""The tables of an ELF file as plain records: sections, symbols and relocations."""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from elftools.common.exceptions import ELFError
from elftools.construct.core import ConstructError
from elftools.elf.elffile import ELFFile
from elftools.elf.enums import ENUM_RELOC_TYPE_ARM

from backend.binary.formats.relocations import MARKERS
from backend.errors import InputError

SYMBOL_TABLE, RELA, NO_BITS, REL, GROUP, EXTENDED_INDICES = 2, 4, 8, 9, 17, 18
UNWIND_INDEX, ATTRIBUTES, ADDRESS_TAKEN = 0x70000001, 0x70000003, 0x6FFF4C03
WRITE, ALLOC, CODE, MERGE, STRINGS, THREAD_LOCAL = 1, 2, 4, 0x10, 0x20, 0x400
IN_GROUP, EXECUTE_ONLY = 0x200, 0x20000000
FUNCTION, SECTION, FILE, THREAD_VARIABLE, INDIRECT_FUNCTION = 2, 3, 4, 6, 10
LOCAL, GLOBAL, WEAK = 0, 1, 2
UNDEFINED, ABSOLUTE, COMMON = 0, 0xFFF1, 0xFFF2

_KINDS = {number: name.removeprefix("R_ARM_") for name, number in ENUM_RELOC_TYPE_ARM.items()}
_KINDS |= {132 + n: f"THM_ALU_ABS_G{n}" for n in range(4)}  # newer than pyelftools' list
_BE8 = 0x800000
_EXTENDED_INDEX = 0xFFFF
_HEADER_SIZE = 52
_DAMAGE = ELFError, ConstructError, struct.error, LookupError, ValueError, TypeError, OverflowError


class Header(NamedTuple):
    name: str
    kind: int
    flags: int
    address: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int
    data: bytes  # none for a section of zeros


class ElfSymbol(NamedTuple):
    """Of a symbol table."""

    name: str
    value: int
    size: int
    kind: int
    binding: int
    visibility: int
    section: int

    @property
    def is_function(self) -> bool:
        return self.kind in (FUNCTION, INDIRECT_FUNCTION)

    @property
    def address(self) -> int:
        return self.value & ~1 if self.is_function else self.value


class Relocation(NamedTuple):
    address: int
    kind: str
    symbol: int
    addend: int | None  # None if it is held in the place itself


@dataclass(frozen=True)
class ElfTables:
    order: str  # of its bytes, as `struct` spells it
    is_linked: bool
    flags: int
    headers: list[Header]

    @property
    def has_swapped_code(self) -> bool:
        """Whether instructions are stored big-endian, as they are until they are linked as BE8."""
        return self.order == ">" and not self.flags & _BE8

    def of_kind(self, *kinds: int) -> list[tuple[int, Header]]:
        return [each for each in enumerate(self.headers) if each[1].kind in kinds]

    def symbols(self, index: int) -> Iterator[ElfSymbol]:
        table = self.headers[index]
        names = self.headers[table.link].data
        extended = [each for _, each in self.of_kind(EXTENDED_INDICES) if each.link == index]
        entries = struct.iter_unpack(self.order + "IIIBBH", table.data)
        for number, (name_at, value, size, info, other, where) in enumerate(entries):
            if where == _EXTENDED_INDEX:
                (where,) = struct.unpack_from(self.order + "I", extended[0].data, 4 * number)
            yield ElfSymbol(_name(names, name_at), value, size, info & 15, info >> 4, other, where)

    def relocations(self, header: Header) -> Iterator[Relocation]:
        """The relocations in this section, less the markers that change no byte."""
        layout = self.order + "II" + ("i" if header.kind == RELA else "")
        for address, info, *addend in struct.iter_unpack(layout, header.data):
            kind = _KINDS.get(info & 0xFF, str(info & 0xFF))
            if kind not in MARKERS:
                yield Relocation(address, kind, info >> 8, next(iter(addend), None))


def mapping_state(name: str) -> str:
    """`a`, `t` or `d` for a symbol that marks the start of ARM code, Thumb code or data."""
    return name[1] if name.partition(".")[0] in ("$a", "$t", "$d") else ""


def _name(names: bytes, start: int) -> str:
    return names[start : names.index(0, start)].decode("utf-8", "surrogateescape")


@contextmanager
def reporting_damage(file: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        detail = f": {error}" if isinstance(error, ELFError) else ""
        raise InputError(f"the ELF file is cut off or damaged{detail}", file) from None


def open_elf(data: bytes, file: str) -> ELFFile:
    if not data.startswith(b"\x7fELF"):
        raise InputError("it is not ELF", file)
    if len(data) < _HEADER_SIZE:
        raise InputError("the ELF file is cut off", file)
    with reporting_damage(file):
        elf = ELFFile(io.BytesIO(data))
        if elf["e_machine"] != "EM_ARM" or elf.elfclass != 32:
            raise InputError(f"it is ELF for {elf.get_machine_arch()}, not 32-bit ARM", file)
    if not elf["e_shoff"]:
        raise InputError("it has no sections, so its functions have no names", file)
    return elf


def tables_of(elf: ELFFile, data: bytes) -> ElfTables:
    """pyelftools is slow over each section, and an object may have thousands."""
    order = "<" if elf.little_endian else ">"
    starts = (elf["e_shoff"] + index * elf["e_shentsize"] for index in range(elf.num_sections()))
    rows = [struct.unpack_from(order + "10I", data, start) for start in starts]
    names_at, names_size = rows[elf.get_shstrndx()][4:6]
    names = data[names_at : names_at + names_size]
    headers = []
    for name_at, kind, flags, address, start, size, *rest in rows:
        name, stored = _name(names, name_at), size if kind not in (0, NO_BITS) else 0
        if stored and start + stored > len(data):
            raise ELFError(f"the section {name} runs past its end")
        contents = data[start : start + stored]
        headers.append(Header._make((name, kind, flags, address, size, *rest, contents)))
    return ElfTables(order, elf["e_type"] != "ET_REL", elf["e_flags"], headers)
