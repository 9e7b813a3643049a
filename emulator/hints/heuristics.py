"""Guesses at what corresponds on the two sides."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence, Set
from functools import cached_property
from itertools import chain
from math import inf

from backend.analysis.dataflow import reached
from emulator.code.program import Program
from emulator.hints.iterations import as_from_a_new_start, next_iteration
from emulator.hints.slots import Slots
from emulator.hints.undefined import Choice, UndefinedPhis
from emulator.kernel.addresses import ENTRY, Addresses
from emulator.kernel.cuts import Cut
from emulator.kernel.hints import Cuts, Hints
from emulator.kernel.processor import ones_of, units_in
from emulator.kernel.relation import AFTER, BEFORE
from emulator.kernel.state import Location, LoopHead, Path, Side
from isa.registers import CORE_UNITS
from isa.row import Flow
from isa.terms.operators import IS_ZERO, VARIABLE
from isa.terms.term import Term

_MOST_WAITS, _MOST_PAUSES = 2, 4
_WORK_OF_REFINING, _LEAST_WORK = 8, 2000  # the first for each step
_WORK_OF_ALL_PATHS = 5  # for a step. Where that will not do, they are mostly beyond counting
_MOST_GUESSES = 3  # of which location of the original a location of the result is equal to
_NEAR = 24  # steps
_NEAREST_HEADS = 3  # cuts
_COST_OF_AN_ITERATION = 12  # in steps still to go


def _is_at_loop_heads(cut: Cut) -> bool:
    return isinstance(cut.name, tuple) and cut.name[-1] is LoopHead


def _heads_a_loop(cut: Cut) -> bool:
    return bool(cut.latches) or _is_at_loop_heads(cut)


def _forgets(cut: Cut) -> bool:
    """Whether it has made a variable that only one side holds."""
    if not cut.state or sum(map(len, cut.arrivals.values())) < 2:
        return False
    one, other = (
        {e.base for e in side.values.values() if e.base.operator is VARIABLE}
        for side in cut.state.sides
    )
    return any(each.data[0][0] == cut.name for each in one ^ other)


def _after_a_decision(program: Program, side: Side) -> int:
    targets = program.targets.get(side.position) if side.outcome else [side.position + 1]
    return targets[0] if targets else side.position


def _leading_to(last: Cut, cuts: Mapping[Hashable, Cut]) -> list[Cut]:
    """Itself, and then the nearest first."""
    return reached([last], lambda cut: (cuts[name] for name in cut.arrivals if name in cuts))


class Heuristics(Hints):
    def begin(self, addresses: Addresses) -> None:
        self.programs = addresses.programs
        self.keeps_formulas |= self.programs[BEFORE].function.has_virtual_registers
        self.keeps_formulas |= self.programs[BEFORE].is_of_rtl and self.cuts is Cuts.AT_JOINS
        self._steps = sum(len(each.steps) for each in self.programs)
        self._solved: set[Hashable] = set()  # the cuts that need the solver
        self._slots = [Slots(each, addresses) for each in self.programs]

    def most_work(self, steps: int) -> int:
        if self.cuts is Cuts.AT_LOOPS and not self.allowance:
            return 2 * _LEAST_WORK + _WORK_OF_ALL_PATHS * steps
        return super().most_work(steps)

    def most_work_from_a_cut(self) -> float:
        """Sides that have gone different ways multiply each other's paths."""
        return _LEAST_WORK + 2 * self._steps if self.cuts is Cuts.EARLY else inf

    def needs_the_solver(self, cut: Cut) -> bool:
        return not self.cuts.are_at_joins or cut.name in self._solved

    def side_behind(self, path: Path) -> int | None:
        """Merging tails can move an outer loop's head, so that one side passes it much earlier."""
        if any(each.stop != LoopHead(is_new=True) for each in path.sides):
            return None
        one, other = (
            e.graph.depth(at) for e, at in zip(self.programs, path.positions, strict=True)
        )
        return None if one == other else int(other < one)

    def stand_alike(self, path: Path) -> bool:
        tests = []
        for program, position in zip(self.programs, path.positions, strict=True):
            if program.steps[position].flow is Flow.ZERO_BRANCH:
                return True
            earlier = (program.steps[at] for at in range(position, -1, -1))
            test = next((e for e in earlier if e.flags_written or e.flow is Flow.ZERO_BRANCH), None)
            numbers = [e.value for e in test.inputs if e.kind == "v"] if test else []
            tests.append((program.steps[position].condition | 1, numbers))
        return tests[0] == tests[1]

    def may_pause(self, path: Path) -> bool:
        return path.pauses < _MOST_PAUSES

    def is_ahead(self, path: Path, origin: Path | None) -> bool:
        """Whether one side has computed what the other is yet to. A cut would forget how."""
        if self.cuts is not Cuts.EARLY or path.waits >= _MOST_WAITS:
            return False
        one, other = ({each.base for each in side.values.values()} for side in path.sides)
        lonely = {each for each in one ^ other if each.arguments}
        if lonely and origin:
            lonely -= {each.base for side in origin.sides for each in side.values.values()}
        return bool(lonely)

    def dead_slots(self, side: int, state: Side) -> Set[Term]:
        return self._slots[side].dead_at(state.position) if self.cuts is Cuts.EARLY else set()

    def equal_locations(self, path: Path) -> Iterator[tuple[Location, Iterable[Location]]]:
        if self.cuts is Cuts.EARLY:
            return
        old, new = (each.values for each in path.sides)
        common = set(old.values()).intersection(new.values())
        unmatched = [at for at, term in old.items() if term not in common]
        words = [at for at in unmatched if not isinstance(at, int) or CORE_UNITS >> at & 1]
        for location, term in new.items():
            if term not in common or location in unmatched:
                guesses = [location] if location in old else []
                if ones_of(location) > 1:
                    guesses += words
                yield location, list(dict.fromkeys(guesses))[:_MOST_GUESSES]

    @cached_property
    def _undefined_phis(self) -> UndefinedPhis:
        return UndefinedPhis(self.programs)

    def choices(self, path: Path) -> Iterable[Choice]:
        return self._undefined_phis.choices(path) if self.cuts is Cuts.AT_JOINS else ()

    def constants(self, path: Path) -> Iterator[tuple[Location, int]]:
        """GCC makes a number by adding to a register that a branch has found equal to another."""
        if not self.programs[BEFORE].is_of_rtl or None in (each.outcome for each in path.sides):
            return
        old, new = map(_after_a_decision, self.programs, path.sides)
        (before, after), values = self.programs, path.sides[AFTER].values
        for unit in units_in(after.graph.live[new] & ~before.graph.live[old] & CORE_UNITS):
            reader = next((e for e in after.steps[new : new + _NEAR] if e.reads >> unit & 1), None)
            if unit in values and reader and reader.reads == reader.writes & CORE_UNITS:
                for zero in (e.arguments[0] for e in path.facts.truths if e.operator is IS_ZERO):
                    numbers = (values[unit] - zero).value, (values[unit] + zero).value
                    yield from ((unit, each) for each in numbers if each is not None)

    def cut_to_undo(self, failed: Cut, cuts: Mapping[Hashable, Cut], work: int) -> Cut | None:
        """The last join before the failure, or before the loops that it is in.

        Or else a pair of loop heads nearby, which need not be those of one loop.
        """
        if self.cuts is not Cuts.EARLY or work > _LEAST_WORK + _WORK_OF_REFINING * self._steps:
            return None
        earlier = [each for each in _leading_to(failed, cuts) if each.name != ENTRY]
        joins = (each for each in earlier if not _heads_a_loop(each) and _forgets(each))
        return next(chain(joins, filter(_is_at_loop_heads, earlier[:_NEAREST_HEADS])), None)

    def cut_to_solve(self, failed: Cut, cuts: Mapping[Hashable, Cut]) -> Cut | None:
        """The one that failed, and then those whose paths may have lost an equality on the way."""
        unsolved = (e for e in _leading_to(failed, cuts) if not self.needs_the_solver(e))
        if cut := next(unsolved, None) if self.allowance else None:
            self._solved.add(cut.name)
        return cut

    def widening(self, cut: Cut) -> Sequence[Path]:
        if self.cuts is not Cuts.EARLY:
            return []
        path = cut.entering
        guess = next_iteration(path, self._slots, self._undefined_phis.choices(path))
        return [guess] if guess else []

    def next_iterations(self, cut: Cut) -> Sequence[Path]:
        return as_from_a_new_start(cut)


class HeadingFor(Heuristics):
    """All paths from the entry, and first those on which the original gets to some positions."""

    def __init__(self, positions: Iterable[int], allowance: int) -> None:
        super().__init__(Cuts.NONE, allowance)
        self.landmarks = dict.fromkeys(positions)

    def begin(self, addresses: Addresses) -> None:
        super().begin(addresses)
        self._distances = self.programs[BEFORE].graph.distances_to(list(self.landmarks))

    def cost_of(self, path: Path) -> int:
        left = self._distances.get(path.sides[BEFORE].position, 1 << 20)
        return _COST_OF_AN_ITERATION * path.iterations + (0 if path.has_passed_a_landmark else left)
