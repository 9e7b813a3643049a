"""An object of the build, as the account of an image looks at it."""

import os
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from backend.binary.formats import elf_tables as elf
from backend.binary.formats.elf_tables import ElfSymbol, Header
from backend.memo import cached_method
from emulator.link.ledger import ByteClass
from emulator.link.objects import ObjectFile

SECURE_ENTRY = "__acle_se_"  # the linker gives such a function's own name to its gateway
_USUAL_NAME = re.compile(r"\.(text|rodata|data|bss|tdata|tbss|ARM|gcc_except_table)(\..*)?")


class Extent(NamedTuple):
    """A function or a variable, or what lies between two. A section is a row of these."""

    start: int
    end: int
    names: tuple[str, ...] = ()  # with its aliases


def has_usual_name(header: Header) -> bool:
    """As compilers name what a linker is free to collect."""
    return bool(_USUAL_NAME.fullmatch(header.name))


def is_whole(header: Header) -> bool:
    """Whether the linker keeps it in one piece."""
    return header.flags & (elf.ALLOC | elf.MERGE) == elf.ALLOC and header.kind != elf.UNWIND_INDEX


def is_merged(header: Header) -> bool:
    return header.flags & (elf.ALLOC | elf.MERGE) == elf.ALLOC | elf.MERGE


def merged_piece(header: Header, offset: int) -> tuple[int, bytes]:
    """The string or constant around this offset, and where it starts."""
    unit, data = max(1, header.entry_size), header.data
    start = offset - offset % unit
    end = start + unit
    if header.flags & elf.STRINGS:
        while start > 0 and any(data[start - unit : start]):
            start -= unit
        while any(data[end - unit : end]):
            end += unit
    return start, data[start:end] if start >= 0 else b""


class Member:
    def __init__(
        self,
        built: ObjectFile,
        verdicts: Mapping[str, bool],
        other_code: ByteClass = ByteClass.MATCHED,
        data: ByteClass = ByteClass.MATCHED,
    ) -> None:
        """`verdicts` says which functions pass. The classes are for what none of them covers."""
        self.built, self.path = built, built.file
        self._other_code, self._data = other_code, data
        self._verdicts = {
            entry.name: passes
            for name, passes in verdicts.items()
            if (entry := built.symbol_for(name))
        }
        self.sources = {each.name for each in built.symbols if each.kind == elf.FILE}
        self.symbols: dict[int, list[ElfSymbol]] = defaultdict(list)  # by section, with names
        self.states: dict[int, list[tuple[int, str]]] = defaultdict(list)
        for each in sorted(built.symbols, key=lambda each: (each.address, -each.size)):
            if state := elf.mapping_state(each.name):
                self.states[each.section].append((each.value, state))
            elif each.name and each.kind not in (elf.FILE, elf.SECTION) and built.is_defined(each):
                self.symbols[each.section].append(each)
        self.unwind_indices = {
            header.link: index
            for index, header in built.sections.items()
            if header.kind == elf.UNWIND_INDEX
        }

    @property
    def listed_as(self) -> set[str]:
        """In an image's symbol table. GNU ld takes the object's own name if it has no other."""
        return self.sources or {os.path.basename(self.path)}

    @cached_property
    def strong_names(self) -> set[str]:
        """No other object of the same image can define these."""
        return {
            each.name
            for index, symbols in self.symbols.items()
            for each in symbols
            if each.binding == elf.GLOBAL and not self.built.sections[index].flags & elf.IN_GROUP
        }

    @cached_property
    def groups(self) -> dict[int, str]:
        """For each section of which the linker takes one copy, the name that the copies share."""
        built = self.built
        return {
            int.from_bytes(header.data[at : at + 4], built.order): built.symbols[header.info].name
            for header in built.sections.values()
            if header.kind == elf.GROUP
            for at in range(4, header.size, 4)
        }

    @cached_method
    def extents(self, index: int) -> list[Extent]:
        size, row, done = self.built.sections[index].size, list[Extent](), 0
        for each in self.symbols[index]:
            end = min(size, each.address + each.size)
            if row and row[-1][:2] == (each.address, end):
                row[-1] = row[-1]._replace(names=(*row[-1].names, each.name))
            elif done <= each.address < end:
                row += [Extent(done, each.address), Extent(each.address, end, (each.name,))]
                done = end
        return [each for each in (*row, Extent(done, size)) if each.start < each.end]

    def extent_at(self, index: int, offset: int) -> Extent:
        row = self.extents(index) or [Extent(0, 0)]
        return row[max(0, bisect_right(row, offset, key=lambda each: each.start) - 1)]

    def name_at(self, index: int, offset: int) -> tuple[str, int]:
        """The nearest symbol before it, or else the section, and the distance from that."""
        symbols = self.symbols[index]
        extent = self.extent_at(index, offset)
        if extent.names:
            return extent.names[0], offset - extent.start
        at = bisect_right(symbols, offset, key=lambda each: each.address)
        if at and not symbols[at - 1].size:
            return symbols[at - 1].name, offset - symbols[at - 1].address
        return self.built.sections[index].name, offset

    def class_of(self, index: int, extent: Extent) -> ByteClass:
        if verdicts := [self._verdicts[each] for each in extent.names if each in self._verdicts]:
            return ByteClass.PROVED if all(verdicts) else ByteClass.UNPROVED
        return self._other_code if self.built.sections[index].flags & elf.CODE else self._data

    def stretches(self, index: int) -> list[tuple[int, int, str]]:
        """Where it has ARM code, Thumb code and data."""
        states = [*self.states[index], (self.built.sections[index].size, "")]
        return [(start, end, state) for (start, state), (end, _) in pairwise(states)]
