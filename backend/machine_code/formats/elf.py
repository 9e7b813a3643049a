"""ELF objects and linked images. Instructions are decoded when a function is first read."""

import io
import re
import struct
from bisect import bisect_right
from collections.abc import Iterator
from typing import Any

from elftools.common.exceptions import ELFError
from elftools.construct.core import ConstructError
from elftools.elf.elffile import ELFFile
from elftools.elf.enums import ENUM_RELOC_TYPE_ARM

from backend.errors import InputError
from backend.machine_code.formats import relocations
from backend.machine_code.formats.dwarf import DwarfPrototypes
from backend.machine_code.formats.plt import name_stubs
from backend.machine_code.formats.routines import add_routines
from backend.machine_code.image import (
    THUMB1_ARCHITECTURES,
    Image,
    Section,
    Statement,
    Symbol,
    Value,
)
from backend.machine_code.instructions.branches import with_target
from backend.machine_code.instructions.decoding import decode
from backend.mir.target import Target

_KINDS = {number: name.removeprefix("R_ARM_") for name, number in ENUM_RELOC_TYPE_ARM.items()}
_WRITE, _ALLOC, _CODE, _MERGE, _THREAD_LOCAL = 1, 2, 4, 0x10, 0x400
_OBJECT, _FUNCTION, _SECTION, _FILE, _INDIRECT_FUNCTION = 1, 2, 3, 4, 10
_BE8, _HARD_FLOAT = 0x800000, 0x400
_WEAK = 2
_EXTENDED_INDEX = 0xFFFF
_MAPPING = re.compile(r"\$([atd])(\..*)?")
_DAMAGE = (
    ELFError,
    ConstructError,
    struct.error,
    LookupError,
    ValueError,
    TypeError,
    OverflowError,
)
_HEADER_SIZE = 52

_Relocation = tuple[str, Value, int | None]


class _Code:
    """The instructions of one section, in the stretches that symbols cut it into."""

    def __init__(self, section: Section, *, is_swapped: bool, is_m_profile: bool) -> None:
        self.section, self.is_swapped, self.is_m_profile = section, is_swapped, is_m_profile
        self.states: dict[int, str] = {}  # from each address on: `a`, `t` or `d`
        self.relocations: dict[int, _Relocation] = {}
        self._starts: list[int] = []
        self._done: set[int] = set()

    def finish(self) -> None:
        self._starts = sorted(self.states)
        self.section.decode = self.decode

    def state_at(self, address: int) -> str:
        index = bisect_right(self._starts, address)
        return self.states[self._starts[index - 1]] if index else "d"

    def decode(self, address: int) -> None:
        section, index = self.section, bisect_right(self._starts, address)
        if self.state_at(address) == "d" or index in self._done:
            return
        self._done.add(index)
        start, end = [*self._starts[index - 1 : index + 1], section.end][:2]
        is_thumb, code = self.states[start] == "t", section.bytes_at(start, end - start)
        if self.is_swapped:
            unit = 2 if is_thumb else 4
            code = b"".join(code[at : at + unit][::-1] for at in range(0, len(code), unit))
        decoded = decode(code, start, is_thumb=is_thumb, is_m_profile=self.is_m_profile)
        for at, size, mnemonic, operands in decoded:
            piece = code[at - start : at - start + size]
            statement = Statement(at, size, mnemonic, operands, is_thumb, None, piece)
            if mnemonic[0] in "bc":
                statement = with_target(statement, section)
            if at in self.relocations:
                statement = relocations.relocated(statement, *self.relocations[at])
            section.statements[at] = statement


class _Reader:
    def __init__(self, data: bytes, file: str, options: Target) -> None:
        self.data, self.elf = data, ELFFile(io.BytesIO(data))
        self.order = "<" if self.elf.little_endian else ">"
        self.headers: list[Any] = list(self.elf.iter_sections())
        self.is_linked = self.elf["e_type"] != "ET_REL"
        self.attributes = self._attributes()
        version = THUMB1_ARCHITECTURES.get(str(self.attributes.get("TAG_CPU_ARCH")), "7")
        target = Target(f"arm{'eb' * (self.order == '>')}v{version}-none-eabi")
        self.image = Image(file, target.overridden_by(options), is_linked=self.is_linked)
        self.sections: dict[int, Section] = {}
        self.code: dict[Section, _Code] = {}

    def _attributes(self) -> dict[str, Any]:
        return {
            attribute.tag: attribute.value
            for header in self.headers
            if header["sh_type"] == "SHT_ARM_ATTRIBUTES"
            for vendor in header.iter_subsections("aeabi")
            for scope in vendor.iter_subsubsections("TAG_FILE")
            for attribute in scope.iter_attributes()
        }

    def _contents(self, header: Any) -> bytes:
        if header["sh_type"] == "SHT_NOBITS":
            return b""
        start, size = header["sh_offset"], header["sh_size"]
        if start + size > len(self.data):
            raise ELFError(f"the section {header.name} runs past its end")
        return self.data[start : start + size]

    def _of_type(self, *kinds: str) -> list[tuple[int, Any]]:
        return [each for each in enumerate(self.headers) if each[1]["sh_type"] in kinds]

    def read(self) -> Image:
        is_swapped = self.order == ">" and not self.elf["e_flags"] & _BE8
        is_m_profile = self.attributes.get("TAG_CPU_ARCH_PROFILE") == ord("M")
        for index, header in enumerate(self.headers):
            flags = header["sh_flags"]
            is_template = self.is_linked and flags & _THREAD_LOCAL
            if flags & _ALLOC and header["sh_type"] != "SHT_ARM_EXIDX" and not is_template:
                section = self.sections[index] = Section(
                    header.name,
                    header["sh_addr"] * self.is_linked,
                    self._contents(header),
                    header["sh_size"],
                    is_code=bool(flags & _CODE),
                    is_writable=bool(flags & _WRITE),
                    is_merged=bool(flags & _MERGE) and not self.is_linked,
                )
                self.code[section] = _Code(
                    section, is_swapped=is_swapped, is_m_profile=is_m_profile
                )
        image = self.image
        image.sections = list(self.sections.values())
        if not (tables := self._of_type("SHT_SYMTAB")):
            raise InputError("it has no symbol table, so its functions have no names", image.file)
        symbols = list(self._symbols(*tables[0], defines=True))
        for code in self.code.values():
            code.finish()
        for _, header in self._of_type("SHT_REL", "SHT_RELA"):
            if not self.is_linked and header["sh_info"] in self.sections:
                self._relocate(header, self.sections[header["sh_info"]], symbols)
            elif self.is_linked and header["sh_flags"] & _ALLOC and header["sh_link"]:
                table = self.headers[header["sh_link"]]
                self._bind(header, list(self._symbols(header["sh_link"], table, defines=False)))
        for section in (each for each in image.sections if each.name == ".plt"):
            name_stubs(image, section)
        add_routines(image)
        image.is_hard_float = self.attributes.get("TAG_ABI_VFP_ARGS") == 1
        image.is_hard_float |= bool(self.elf["e_flags"] & _HARD_FLOAT)
        if any(each.name == ".debug_info" for each in self.headers):
            image.prototypes = DwarfPrototypes(self.elf, is_hard_float=image.is_hard_float)
        return image

    def _symbols(self, index: int, table: Any, *, defines: bool) -> Iterator[Value]:
        """What each entry stands for in a relocation."""
        names = self._contents(self.headers[table["sh_link"]])
        extended = [h for _, h in self._of_type("SHT_SYMTAB_SHNDX") if h["sh_link"] == index]
        entries = struct.iter_unpack(self.order + "IIIBBH", self._contents(table))
        for number, (name_at, address, size, info, _, where) in enumerate(entries):
            name = names[name_at : names.index(0, name_at)].decode("utf-8", "surrogateescape")
            if where == _EXTENDED_INDEX:
                where = extended[0].get_section_index(number)
            kind, section, is_global = info & 15, self.sections.get(where), bool(info >> 4)
            is_function = kind in (_FUNCTION, _INDIRECT_FUNCTION)
            start = address & ~1 if is_function else address
            yield Value(name) if is_global or not section else Value(section, start)
            if not (defines and section and name) or kind in (_SECTION, _FILE):
                continue
            states = self.code[section].states
            if mapping := _MAPPING.fullmatch(name):
                states[address] = mapping[1]
                continue
            if is_function:
                states.setdefault(start, "at"[address & 1])
            symbol = Symbol(name, section, start, size, is_function, is_global)
            section.symbols.append(symbol)
            if info >> 4 == _WEAK and not self.is_linked:
                self.image.weak.add(name)
            if is_global or name not in self.image.symbols:
                self.image.symbols[name] = symbol

    def _entries(self, header: Any) -> Iterator[tuple[int, str, int, int | None]]:
        layout = self.order + "II" + "i" * (header["sh_type"] == "SHT_RELA")
        for address, info, *addend in struct.iter_unpack(layout, self._contents(header)):
            kind = _KINDS.get(info & 0xFF, str(info & 0xFF))
            if kind not in relocations.MARKERS:
                yield address, kind, info >> 8, next(iter(addend), None)

    def _relocate(self, header: Any, section: Section, symbols: list[Value]) -> None:
        code = self.code[section]
        for address, kind, number, addend in self._entries(header):
            if code.state_at(address) != "d":
                code.relocations[address] = kind, symbols[number], addend
            if addend is None:
                (addend,) = struct.unpack(self.order + "i", section.bytes_at(address, 4).ljust(4))
            word = relocations.relocated_word(kind, symbols[number].moved(addend), section, address)
            section.values[address] = 4, word

    def _bind(self, header: Any, symbols: list[Value]) -> None:
        """What the dynamic loader will write."""
        for address, kind, number, _ in self._entries(header):
            if (section := self.image.section_at(address)) and kind != "RELATIVE":
                (held,) = struct.unpack(self.order + "i", section.bytes_at(address, 4))
                word = symbols[number].moved(held * (kind == "ABS32"))
                is_known = kind in ("ABS32", "GLOB_DAT", "JUMP_SLOT")
                section.values[address] = 4, word if is_known else f"the loader applies {kind}"


def read_elf(data: bytes, file: str, options: Target) -> Image:
    if not data.startswith(b"\x7fELF"):
        raise InputError("it is not ELF", file)
    if len(data) < _HEADER_SIZE:
        raise InputError("the ELF file is cut off", file)
    try:
        elf = ELFFile(io.BytesIO(data))
        if elf["e_machine"] != "EM_ARM" or elf.elfclass != 32:
            raise InputError(f"it is ELF for {elf.get_machine_arch()}, not 32-bit ARM", file)
        if not elf["e_shoff"]:
            raise InputError("it has no sections, so its functions have no names", file)
        return _Reader(data, file, options).read()
    except _DAMAGE as error:
        detail = f": {error}" * isinstance(error, ELFError)
        raise InputError(f"the ELF file is cut off or damaged{detail}", file) from None
