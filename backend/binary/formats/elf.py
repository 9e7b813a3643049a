"""ELF objects and linked images. Instructions are decoded when a function is first read."""

import os
import struct
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator

from backend.binary.formats import attributes, relocations
from backend.binary.formats import elf_tables as tables
from backend.binary.formats.dwarf import DwarfPrototypes
from backend.binary.formats.elf_tables import ElfSymbol, Header
from backend.binary.formats.exceptions import ExceptionTables
from backend.binary.formats.plt import name_stubs
from backend.binary.formats.routines import add_routines, behind_veneer
from backend.binary.image import (
    THUMB1_ARCHITECTURES,
    Image,
    Relocatable,
    Section,
    Statement,
    Symbol,
)
from backend.binary.instructions.branches import target_of
from backend.binary.instructions.decoding import decode, swapped
from backend.errors import InputError
from backend.mir.target import Target
from isa.cores import Feature

_HARD_FLOAT = 0x400

_Relocation = tuple[str, Relocatable, int | None]


def _told_apart(entries: list[ElfSymbol]) -> Iterator[ElfSymbol]:
    """A local name that others have too is marked with its source file, as `count (a.c)`."""
    counts, marked, source = Counter(each.name for each in entries), Counter[str](), ""
    for each in entries:
        name = each.name
        source = name if each.kind == tables.FILE else source
        is_shared = counts[name] > 1 and each.binding == tables.LOCAL and name[:1] not in "$"
        if is_shared and behind_veneer(name) == name:
            marked[name := f"{name} ({os.path.basename(source)})"] += 1
            each = each._replace(name=name + (f"#{marked[name]}" if marked[name] > 1 else ""))
        yield each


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
        self.section.decode, self.section.skip_data = self.decode, self.skip_data

    def skip_data(self, address: int) -> int:
        if self.state_at(address) != "d":
            return address
        index = bisect_right(self._starts, address)
        return self._starts[index] if index < len(self._starts) else max(address, self.section.end)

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
            code = swapped(code, is_thumb=is_thumb)
        decoded = decode(code, start, is_thumb=is_thumb, is_m_profile=self.is_m_profile)
        for at, size, mnemonic, operands in decoded:
            piece, target = code[at - start : at - start + size], None
            if mnemonic[0] in "bclw":
                operands, target = target_of(mnemonic, operands, section, at)
            statement = Statement(at, size, mnemonic, operands, is_thumb, target, piece)
            if at in self.relocations:
                statement = relocations.relocated(statement, *self.relocations[at])
            section.statements[at] = statement


class _Reader:
    def __init__(self, data: bytes, file: str, options: Target) -> None:
        self.elf = tables.open_elf(data, file)
        self.tables = tables.tables_of(self.elf, data)
        self.order, self.is_linked = self.tables.order, self.tables.is_linked
        stated = self.tables.of_kind(tables.ATTRIBUTES)
        self.attributes = (
            attributes.read_attributes(stated[0][1].data, self.order) if stated else {}
        )
        version = THUMB1_ARCHITECTURES.get(str(self.attributes.get(attributes.ARCHITECTURE)), "7")
        target = Target(f"{'armeb' if self.order == '>' else 'arm'}v{version}-none-eabi")
        self.image = Image(file, target.overridden_by(options), is_linked=self.is_linked)
        self.image.lacking = options.lacking if options.cpu or options.triple else self._lacking()
        self.sections: dict[int, Section] = {}
        self.code: dict[Section, _Code] = {}
        self._local_names: dict[Relocatable, Relocatable] = {}  # by section and offset

    def _lacking(self) -> Feature:
        """A library may hold code for a floating-point unit that it looks for as it runs."""
        stated = map(self.attributes.get, (attributes.ARCHITECTURE, attributes.PROFILE))
        return Target(attributes.architecture_of(*stated), features="+neon").lacking

    def _read_sections(self) -> None:
        is_swapped = self.tables.has_swapped_code
        is_m_profile = self.attributes.get(attributes.PROFILE) == ord("M")
        for index, header in enumerate(self.tables.headers):
            flags = header.flags
            is_template = self.is_linked and flags & tables.THREAD_LOCAL
            if is_template:
                self.image.template += header.size.to_bytes(4, "big") + header.data
            elif flags & tables.ALLOC:
                section = self.sections[index] = Section(
                    header.name,
                    header.address if self.is_linked else 0,
                    header.data,
                    header.size,
                    is_code=bool(flags & tables.CODE),
                    is_writable=bool(flags & tables.WRITE),
                    is_readable=not flags & tables.EXECUTE_ONLY,
                    is_stored=header.kind != tables.NO_BITS,
                    alignment=max(1, header.alignment),
                    is_merged=bool(flags & tables.MERGE) and not self.is_linked,
                )
                self.code[section] = _Code(
                    section, is_swapped=is_swapped, is_m_profile=is_m_profile
                )
        image = self.image
        indices = {number for number, _ in self.tables.of_kind(tables.UNWIND_INDEX)}
        image.sections = [each for number, each in self.sections.items() if number not in indices]
        unwinding = [each for number, each in self.sections.items() if number in indices]
        image.is_elf, image.call_sites = True, ExceptionTables(image, unwinding)

    def read(self) -> Image:
        self._read_sections()
        image = self.image
        if not (symbol_tables := self.tables.of_kind(tables.SYMBOL_TABLE)):
            cause = "it has no symbol table, so its functions have no names: give it unstripped"
            raise InputError(cause, image.file)
        if any(each.is_code and each.size and not each.data for each in image.sections):
            raise InputError("it holds debug information, but not the code", image.file)
        symbols = list(self._symbols(symbol_tables[0][0], defines=True))
        for code in self.code.values():
            code.finish()
        for _, header in self.tables.of_kind(tables.REL, tables.RELA):
            if not self.is_linked and header.info in self.sections:
                self._relocate(header, self.sections[header.info], symbols)
            elif self.is_linked and header.flags & tables.ALLOC and header.link:
                self._bind(header, list(self._symbols(header.link, defines=False)))
        for section in (each for each in image.sections if each.name == ".plt"):
            name_stubs(image, section)
        add_routines(image)
        image.is_hard_float = self.attributes.get(attributes.FLOAT_ARGUMENTS) == 1
        image.is_hard_float |= bool(self.tables.flags & _HARD_FLOAT)
        image.byte_order = "little" if self.order == "<" else "big"
        image.entry = self.elf["e_entry"] if self.is_linked else None
        image.states_linkage = True
        image.states_float_abi = image.is_hard_float
        if any(each.name == ".debug_info" for each in self.tables.headers):
            image.prototypes = DwarfPrototypes(self.elf, image)
        return image

    def _symbols(self, index: int, *, defines: bool) -> Iterator[Relocatable]:
        """What each entry stands for in a relocation."""
        for entry in _told_apart(list(self.tables.symbols(index))):
            name, start, section = entry.name, entry.address, self.sections.get(entry.section)
            is_global = entry.binding != tables.LOCAL
            # The linker moves each string by itself, so it matters which an offset counts from.
            is_string = section and section.is_merged and name and entry.kind != tables.SECTION
            is_named = is_global or is_string
            yield (
                Relocatable(name) if is_named or not section else Relocatable(section, entry.value)
            )
            if name == "__gnu_lto_slim":
                cause = "it holds GCC's LTO bytecode and no code: give the linked image"
                raise InputError(cause, self.image.file)
            if is_global and entry.section == tables.ABSOLUTE and not self.is_linked:
                self.image.numbers[name] = entry.value
            if defines and entry.section == tables.COMMON:
                self.image.commons[name] = entry.size
            if entry.binding == tables.WEAK and not self.is_linked:
                self.image.weak.add(name)
            if not (defines and section and name) or entry.kind in (tables.SECTION, tables.FILE):
                continue
            states = self.code[section].states
            if state := tables.mapping_state(name):
                states[entry.value] = state
                continue
            if entry.is_function:
                states.setdefault(start, "at"[entry.value & 1])
            size = max(0, min(entry.size, section.end - start))
            symbol = Symbol(name, section, start, size, entry.is_function, is_global)
            symbol.is_typed, symbol.is_hidden = entry.is_function, bool(entry.visibility & 3)
            section.symbols.append(symbol)
            if is_global or name not in self.image.symbols:
                self.image.symbols[name] = symbol
                if entry.value and not is_global:
                    self._local_names[Relocatable(section, entry.value)] = Relocatable(name)

    def _relocate(self, header: Header, section: Section, symbols: list[Relocatable]) -> None:
        code = self.code[section]
        for address, kind, number, addend in self.tables.relocations(header):
            if code.state_at(address) != "d":
                code.relocations[address] = kind, symbols[number], addend
            if addend is None:
                (addend,) = struct.unpack(self.order + "i", section.bytes_at(address, 4).ljust(4))
            symbol = symbols[number]
            if relocations.names_an_entry(kind):  # so that its offset is not taken for an addend
                symbol = self._local_names.get(symbol, symbol)
            word = relocations.relocated_word(kind, symbol.moved(addend), section, address)
            section.values[address] = 4, word

    def _bind(self, header: Header, symbols: list[Relocatable]) -> None:
        """What the dynamic loader will write."""
        for address, kind, number, _ in self.tables.relocations(header):
            if (section := self.image.section_at(address)) and kind != "RELATIVE":
                (held,) = struct.unpack(self.order + "i", section.bytes_at(address, 4))
                word = symbols[number].moved(held if kind == "ABS32" else 0)
                is_known = kind in ("ABS32", "GLOB_DAT", "JUMP_SLOT")
                section.values[address] = 4, word if is_known else f"the loader applies {kind}"


def read_elf(data: bytes, file: str, options: Target) -> Image:
    with tables.reporting_damage(file):
        return _Reader(data, file, options).read()
