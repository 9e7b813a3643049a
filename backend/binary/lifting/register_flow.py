"""Which registers are live, and which hold what, at each instruction of a routine."""

from collections.abc import Callable, Iterable, Mapping
from itertools import pairwise
from operator import or_
from typing import NamedTuple

from backend.analysis.dataflow import live_around, solve
from backend.binary.instructions.operations import FLAGS, Accesses, accesses
from backend.binary.lifting.items import Item
from backend.binary.lifting.walk import RoutineWalk
from isa.conditions import AL
from isa.registers import CORE_UNITS, FLOAT_UNITS, SP, units_of
from isa.row import CALL

_NOTHING = Accesses(0, 0)
_RESULTS = units_of("r0 r1 d0 d1")
EVERYTHING = CORE_UNITS | FLOAT_UNITS


class Holding(NamedTuple):
    """Before an instruction. A value is *spare* if no instruction of the function reads it."""

    held: int  # on every path, a value that no call has destroyed
    written: int  # on some path, by the function itself
    spare: int  # on some path
    just_set: int  # spare, with no decision since
    meant: int  # on some path, something other than what a caller or a callee left there by chance


class RegisterFlow:
    def __init__(self, walk: RoutineWalk, clobbers: Callable[[Item], int]) -> None:
        self.items = walk.in_order()
        index = {each.statement.address: at for at, each in enumerate(self.items)}
        self.entry = index[walk.routine.start]
        self.accesses = [accesses(each.op) if each.op else _NOTHING for each in self.items]
        self.successors: list[list[int]] = []
        starts = {0, self.entry, len(self.items)}
        for at, each in enumerate(self.items, 1):
            onward = [] if each.following is None else [index[each.following]]
            if each.condition != AL and each.op and each.op.condition == AL:  # its row has none
                reads, writes = self.accesses[at - 1]
                self.accesses[at - 1] = Accesses(reads | FLAGS, writes)
            if each.targets or onward != [at]:
                onward += [index[to] for to in each.targets]
                starts.update(onward, [at])
            self.successors.append(onward)
        self._runs = [range(*each) for each in pairwise(sorted(starts))]  # with no way in or out
        self.clobbers = [
            clobbers(each) | FLAGS if each.op and each.op.flow is CALL else 0 for each in self.items
        ]

    def live_after(self, more_reads: dict[int, int], *, surely: bool = False) -> list[int]:
        """And last, what is live at the entry. `surely` leaves out pushes and skipped writes."""
        reads = [each.reads for each in self.accesses]
        for at, more in more_reads.items():
            reads[at] |= more
        kept = [
            ~(each.writes | lost) if surely or item.condition == AL else -1
            for item, each, lost in zip(self.items, self.accesses, self.clobbers, strict=True)
        ]
        for at, item in enumerate(self.items) if surely else ():
            if item.op and item.op.row.stores and self.accesses[at].writes & SP:
                reads[at] = 0
        before, after = live_around(self._runs, self.successors, reads, kept)
        return [*after, before[self.entry]]

    def _spare(self, at: int) -> int:
        """Of an instruction none of whose results is read: those that it sets on purpose."""
        op, writes = self.items[at].op, self.accesses[at].writes
        if not op or writes & SP:
            return 0
        moves_its_base = op.row.tied and (op.row.loads or op.row.stores)
        return 0 if moves_its_base or op.flow is CALL else writes & EVERYTHING or writes & FLAGS

    def holdings(
        self, live_after: list[int], wanted: Iterable[int], given: int, results: Mapping[int, int]
    ) -> dict[int, Holding]:
        """`given` may hold a value at the entry, and `results` after each call."""
        ends = {run.start: run.stop for run in self._runs}
        found = dict.fromkeys(wanted, Holding(0, 0, 0, 0, 0))

        def onward(start: int, entering: Holding) -> list[tuple[int, Holding]]:
            held, written, spare, just_set, meant = entering
            for at in range(start, ends[start]):
                if at in found:
                    found[at] = Holding(held, written, spare, just_set, meant)
                writes = self.accesses[at].writes
                if lost := self.clobbers[at]:
                    is_sure = self.items[at].condition == AL
                    held = held & ~lost | _RESULTS & results[at] & (-1 if is_sure else held)
                    meant = meant & (~lost if is_sure else -1) | results[at] & lost
                    written, spare, just_set = written & ~lost, spare & ~lost, 0
                elif writes:
                    new = 0 if writes & live_after[at] else self._spare(at)
                    kept = ~writes if self.items[at].condition == AL else -1
                    held, written, meant = held | writes, written | writes, meant | writes
                    spare, just_set = spare & kept | new, just_set & kept | new
            if len(self.successors[at]) > 1:
                just_set = 0
            leaving = Holding(held, written, spare, just_set, meant)
            return [(each, leaving) for each in self.successors[at]]

        def join(one: Holding, other: Holding) -> Holding:
            return Holding(one.held & other.held, *map(or_, one[1:], other[1:]))

        solve({self.entry: Holding(given, 0, 0, 0, given)}, onward, join)
        return found
