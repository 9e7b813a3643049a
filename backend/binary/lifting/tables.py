"""Jump tables. Each stands right behind the jump that uses it, except some of GCC's."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from operator import itemgetter

from backend.binary.image import GapError, Image, Relocatable, Routine, Section, Statement
from backend.binary.instructions.spelling import plain_operands
from isa.terms.operators import sign_extended

_BRANCHES = ("b", "b.w")
_LITERAL = re.compile(r"r\d, \[pc(?:, #(\d+))?\]")
_Apart = tuple[tuple[Section, int], list[int]]  # where a table is in the data, and where it leads


class JumpTables:
    """A table ends at the first entry that leads to no instruction of the function.

    Each target keeps its lowest bit, which may choose the instruction set.
    """

    def __init__(self, image: Image, routine: Routine) -> None:
        self.image, self.routine, self.section = image, routine, routine.section
        self.read: list[range] = []

    def start_after(self, address: int) -> int:
        """Past any padding."""
        while (found := self.section.statement_at(address)) and found.mnemonic.startswith("nop"):
            address = found.end
        return address

    def word_after(self, address: int) -> int:
        start = self.start_after(address)
        return start + -start % 4

    def _entries(
        self, start: int, size: int, target: Callable[[Relocatable], int | None]
    ) -> list[int]:
        routine, section = self.routine, self.section
        targets: list[int] = []
        for at in range(start, routine.end, size):
            if section.statement_at(at):
                break
            try:
                address = target(self.image.read(section, at, size))
            except GapError:
                if at in section.values:
                    raise
                break
            if address is None or not routine.start <= address < routine.end:
                break
            if not section.statement_at(address & ~1):
                break
            targets.append(address)
        self.read.append(range(start, start + size * len(targets)))
        return targets

    def of_offsets(
        self, start: int, size: int, *, scale: int = 2, is_signed: bool = False, ahead: int = 0
    ) -> list[int]:
        """They count from the start of the table, or from this far `ahead` of it."""

        def target(entry: Relocatable) -> int | None:
            is_extended = is_signed and not entry.modifier
            offset = sign_extended(entry.offset, 8 * size) if is_extended else entry.offset
            return None if entry.base else start + ahead + scale * offset

        return self._entries(start, size, target)

    def _label(self, entry: Relocatable) -> int | None:
        if self.image.is_linked and not entry.base:
            return entry.offset
        place = self.image.locate(entry)
        return place[1] if place and place[0] is self.section else None

    def place_of(self, word: Relocatable) -> tuple[Section, int] | None:
        home = self.image.is_linked and not word.base and self.image.section_at(word.offset)
        return (home, word.offset) if home else self.image.locate(word)

    def _labels_at(self, section: Section, start: int, end: int) -> list[int]:
        labels: list[int] = []
        with suppress(GapError):
            for at in range(start, end, 4):
                label = self._label(self.image.read(section, at, 4))
                is_inside = label and self.routine.start < label & ~1 < self.routine.end
                if not (label and is_inside and self.section.statement_at(label & ~1)):
                    break
                labels.append(label)
        return labels

    def _pointed_to_by(self, load: Statement) -> tuple[Section, int] | None:
        near = _LITERAL.fullmatch(plain_operands(load.operands)) if self.section.is_exact else None
        pool = (self.section, (load.pc & ~3) + int(near[1] or 0)) if near else None
        with suppress(GapError):
            if pool := pool or (load.reference and self.image.locate(load.reference)):
                return self.place_of(self.image.read(*pool, 4))
        return None

    @cached_property
    def apart(self) -> dict[int, _Apart]:
        """By the address of each `mov pc`.

        Literals point to the tables, which stand in the order of their jumps.
        """
        code = list(self.section.statements_in(range(self.routine.start, self.routine.end)))
        jumps = [e.address for e in code if re.fullmatch(r"mov\s+pc, *r\d", e.shown)]
        pointed = filter(None, (self._pointed_to_by(e) for e in code if e.mnemonic == "ldr"))
        starts = sorted({e for e in pointed if self._labels_at(*e, e[1] + 4)}, key=itemgetter(1))
        if not starts or len(starts) != len(jumps):
            return {}
        ends = [*(address for _, address in starts[1:]), starts[-1][0].end]
        return {
            jump: (start, self._labels_at(*start, end))
            for jump, start, end in zip(jumps, starts, ends, strict=True)
        }

    def by_its_label(self, jump: Statement, size: int, *, is_signed: bool) -> _Apart | None:
        """From release 14, GCC's tables for ARM are in the data. It puts `.Lrtx7` behind the jump
        that uses `.L7`, whose entries are addresses, or else count words from the jump."""
        behind = (e.name for e in self.section.symbols_from(jump.end) if e.address == jump.end)
        name = next((each.replace("rtx", "") for each in behind if each.startswith(".Lrtx")), "")
        earlier = self.section.statements_in(range(jump.address - 16, jump.address))
        tests = [e.operands.partition(", #")[2] for e in earlier if e.mnemonic == "cmp"]
        if not (table := self.image.symbols.get(name)) or not tests or not tests[-1]:
            return None
        places = range(table.address, table.address + size * (int(tests[-1], 0) + 1), size)
        labels = []
        for entry in (self.image.read(table.section, at, size) for at in places):
            words = sign_extended(entry.offset, 8 * size) if is_signed else entry.offset
            label = self._label(entry) if size == 4 else None if entry.base else jump.pc + 4 * words
            if not label or label not in range(self.routine.start, self.routine.end):
                return None
            labels.append(label)
        return (table.section, table.address), labels

    def of_addresses(self, start: int) -> list[int]:
        if self.image.hides_relocations and not self.section.statement_at(start):
            raise GapError("an object's listing needs its relocations: use objdump -dr")
        return self._entries(start, 4, self._label)

    def of_branches(self, start: int) -> list[int]:
        slots: list[int] = []
        while (found := self.section.statement_at(start)) and found.mnemonic in _BRANCHES:
            if found.size != 4 or start >= self.routine.end:
                break
            slots.append(start)
            start = found.end
        return slots

    def of_bounded_slots(self, jump: Statement, index: str) -> list[int]:
        """For `cmp r0, #n` and `addls pc, pc, r0, lsl #2`. The last slot may be any code."""
        test = self.section.statement_at(jump.address - 4)
        bound = test and re.fullmatch(
            rf"cmp {index}, #(\d+)", f"{test.mnemonic} {plain_operands(test.operands)}"
        )
        if not bound or jump.mnemonic != "addls" or jump.pc + 4 * int(bound[1]) >= self.routine.end:
            return self.of_branches(jump.pc) if not bound else []
        return [jump.pc + 4 * slot for slot in range(int(bound[1]) + 1)]
