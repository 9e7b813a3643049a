"""A linked image: what its program headers load, and what its symbols say of that."""

import struct
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import accumulate
from operator import attrgetter
from typing import NamedTuple, TypeVar

from backend.binary.formats import elf_tables as elf
from backend.binary.formats.fields import BitField
from backend.errors import InputError
from emulator.link.objects import ObjectFile

LOAD, _THREAD_LOCAL_SEGMENT = 1, 7
_DYNAMIC_SYMBOLS = 11


class Segment(NamedTuple):
    kind: int
    offset: int
    address: int
    load_address: int
    stored_size: int
    size: int
    flags: int
    alignment: int


@dataclass(frozen=True, eq=False)
class OutputSection:
    """A section of the image. Overlays share addresses, so an address alone names no byte."""

    name: str
    kind: int
    flags: int
    address: int
    size: int
    data: bytes  # none for a section of zeros, which is not loaded
    offset: int  # in the file
    alignment: int

    @property
    def end(self) -> int:
        return self.address + self.size

    def holds(self, address: int, size: int) -> bool:
        return self.address <= address and address + size <= self.end

    def at(self, address: int, size: int) -> bytes:
        start = address - self.address
        return self.data[start : start + size] if start >= 0 else b""


class ImageAddress(NamedTuple):
    output: OutputSection
    address: int

    def moved(self, distance: int) -> "ImageAddress":
        return ImageAddress(self.output, self.address + distance)


class ImageSymbol(NamedTuple):
    name: str
    value: int
    address: int  # less the bit for Thumb
    size: int
    kind: int
    binding: int
    output: OutputSection | None
    source: str = ""  # the file that the table lists a local symbol under
    is_hidden: bool = False

    @property
    def is_function(self) -> bool:
        return self.kind in (elf.FUNCTION, elf.INDIRECT_FUNCTION)


class MappingSymbol(NamedTuple):
    """A mapping symbol: from here on there is ARM code, Thumb code or data."""

    address: int
    state: str
    source: str


_Located = TypeVar("_Located", ImageSymbol, MappingSymbol)
_ADDRESS = attrgetter("address")


def _between(row: list[_Located], start: int, end: int) -> list[_Located]:
    first = bisect_left(row, start, key=_ADDRESS)
    return row[first : bisect_left(row, end, first, key=_ADDRESS)]


class LinkedImage:
    def __init__(self, data: bytes, path: str) -> None:
        self.data, self.path = data, path
        self.file = ObjectFile(data, path)
        if not self.file.is_linked:
            raise InputError("it is an object, and --image takes what the linker made", path)
        self.globals: dict[str, ImageSymbol] = {}
        self.locals: dict[str, list[ImageSymbol]] = defaultdict(list)
        self.sources = Counter[str]()  # how often the symbol table lists each file
        self.mappings: dict[OutputSection, list[MappingSymbol]] = defaultdict(list)
        # Sorted by address.
        self.symbols: dict[OutputSection | None, list[ImageSymbol]] = defaultdict(list)
        self._bodies: dict[OutputSection, list[ImageSymbol]] = {}
        with elf.reporting_damage(path):
            self._read_layout()
            self._read_symbols()
            self.dynamic = self._dynamic_relocations()

    def _read_layout(self) -> None:
        tables = self.file.tables
        segments_at, sections_at = struct.unpack_from(tables.order + "2I", self.data, 28)
        segment_step, count, section_step = struct.unpack_from(tables.order + "3H", self.data, 42)
        self.segments = [
            Segment._make(struct.unpack_from(tables.order + "8I", self.data, at))
            for at in range(segments_at, segments_at + count * segment_step, segment_step or 1)
        ]
        self.thread_segment = next(
            (each for each in self.segments if each.kind == _THREAD_LOCAL_SEGMENT), None
        )
        self._outputs: dict[int, OutputSection] = {}
        for index, each in enumerate(tables.headers):
            # A script's `(COPY)` or `(OVERLAY)` gives variables addresses, but loads nothing.
            if each.flags & elf.ALLOC or (each.flags & elf.WRITE and each.address):
                at = sections_at + index * section_step + 16
                (offset,) = struct.unpack_from(tables.order + "I", self.data, at)
                data = each.data if each.flags & elf.ALLOC else b""
                self._outputs[index] = OutputSection(
                    *each[:5], data, offset, max(1, each.alignment)
                )
        self.outputs = sorted(self._outputs.values(), key=_ADDRESS)
        self._starts = [each.address for each in self.outputs]
        self._reaches = list(accumulate((e.end for e in self.outputs), max))  # the highest so far

    def _read_symbols(self) -> None:
        source = ""
        for each in self.file.symbols:
            output = self._outputs.get(each.section)
            if each.kind == elf.FILE:
                source = each.name
                self.sources[source] += 1
            elif output and (state := elf.mapping_state(each.name)):
                self.mappings[output].append(MappingSymbol(each.value, state, source))
            elif each.name and each.kind != elf.SECTION and each.section != elf.UNDEFINED:
                self._add(each, output, source if each.binding == elf.LOCAL else "")
        for mappings in self.mappings.values():
            mappings.sort(key=_ADDRESS)
        for symbols in self.symbols.values():
            symbols.sort(key=_ADDRESS)

    def _add(self, entry: elf.ElfSymbol, output: OutputSection | None, source: str) -> None:
        value = entry.value
        if output and output.flags & elf.THREAD_LOCAL and entry.kind == elf.THREAD_VARIABLE:
            value += self.thread_segment.address if self.thread_segment else 0
        name = entry.name.partition("@")[0] or entry.name  # less its version
        address = value & ~1 if entry.is_function else value
        symbol = ImageSymbol(
            name,
            value,
            address,
            entry.size,
            entry.kind,
            entry.binding,
            output,
            source,
            bool(entry.visibility),
        )
        if entry.binding == elf.LOCAL:
            self.locals[name].append(symbol)
        else:
            self.globals[name] = symbol
        self.symbols[output].append(symbol)

    def _dynamic_relocations(self) -> dict[int, tuple[str, str]]:
        """What the loader will do at each address: the kind, and the symbol's name."""
        tables, found = self.file.tables, {}
        for _, header in tables.of_kind(elf.REL):
            if header.flags & elf.ALLOC:
                has_names = tables.headers[header.link].kind == _DYNAMIC_SYMBOLS
                names = [each.name for each in tables.symbols(header.link)] if has_names else [""]
                for each in tables.relocations(header):
                    found[each.address] = each.kind, names[each.symbol]
        return found

    def outputs_at(self, address: int, size: int = 1) -> list[OutputSection]:
        """More than one for overlays."""
        found, at = [], bisect_right(self._starts, address) - 1
        while at >= 0 and self._reaches[at] >= address + size:
            if self.outputs[at].holds(address, size):
                found.append(self.outputs[at])
            at -= 1
        return found

    def stored_at(self, address: int, near: OutputSection | None = None) -> OutputSection | None:
        """The section that has bytes there. Of overlays, `near` if that is one."""
        if near and near.data and near.holds(address, 1):
            return near
        return next((each for each in self.outputs_at(address) if each.data), None)

    def field_at(self, output: OutputSection, address: int, field: BitField) -> int:
        return self.file.word_in(output.at(address, field.size), field)

    def symbols_from(self, output: OutputSection, start: int, end: int) -> list[ImageSymbol]:
        return _between(self.symbols[output], start, end)

    def mappings_from(self, output: OutputSection, start: int, end: int) -> list[MappingSymbol]:
        return _between(self.mappings[output], start, end)

    def symbol_over(self, output: OutputSection, address: int) -> ImageSymbol | None:
        """The function or variable that the address lies in. Of aliases, always the same one."""
        if output not in self._bodies:
            bodies = [each for each in self.symbols[output] if each.size or each.is_function]
            bodies.sort(key=lambda each: (each.binding != elf.GLOBAL, not each.size, each.name))
            by_address = {each.address: each for each in reversed(bodies)}
            self._bodies[output] = sorted(by_address.values(), key=_ADDRESS)
        bodies = self._bodies[output]
        at = bisect_right(bodies, address, key=_ADDRESS)
        found = bodies[at - 1] if at else None
        return found if found and address < found.address + max(1, found.size) else None

    def mapping_at(self, output: OutputSection, address: int) -> MappingSymbol | None:
        mappings = self.mappings[output]
        at = bisect_right(mappings, address, key=_ADDRESS)
        return mappings[at - 1] if at else None
