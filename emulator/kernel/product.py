"""The second and third steps of a proof: run both sides on terms, and keep what they agree on.

A *path* holds a term for each live register, flag and private word of either side, each side's
stores, and the conditions that led there. It stands for all the pairs of machine states that some
values of its variables give. Each side runs until it must decide on a condition, or makes an event.
A decision forks the path. Events are taken in pairs, which must do the same to the same values with
the same memory (`obligations`); both sides then get the same new variables for what the world does.

Paths are *cut* where control has joined and both sides decide on one condition, have made an event,
or stand at loop heads. There the memories must be equal, and the path goes on from what all
arrivals have in common (`cuts`). Cuts are explored again until nothing changes.

Soundness. At the end, every arrival at a cut is an instance of the state that was explored from it.
So by induction every run of the two functions stays within explored paths, on each of which the
events agree. Both sides take at least one step between cuts, so neither can go on for ever while
the other waits. Where the original is undefined, a path ends.

Most obligations hold because two terms are one object. The rest may be put to a solver.
"""

import heapq
from collections.abc import Hashable, Iterator
from itertools import count
from typing import TYPE_CHECKING

from backend.analysis.aliasing import Aliasing
from emulator.code.layout_rules import layout_fault
from emulator.code.program import Program
from emulator.kernel import escapes, events, obligations, privacy, stack_pointer
from emulator.kernel.addresses import ENTRY, Addresses
from emulator.kernel.cases import Cases
from emulator.kernel.cut_graph import Arrivals, CutGraph
from emulator.kernel.cuts import MOST_FACTS, Cut
from emulator.kernel.edges import paired_successors
from emulator.kernel.executor import SymbolicExecutor
from emulator.kernel.facts import Facts
from emulator.kernel.failures import DOUBTS, Failure, Obligation, Obstacle, Positions, Trouble
from emulator.kernel.hints import Cuts, Hints
from emulator.kernel.memory import Memory, Overlaps
from emulator.kernel.processor import ones_of, units_in
from emulator.kernel.proof import Assumption, Proof
from emulator.kernel.relation import AFTER, BEFORE
from emulator.kernel.state import (
    MEMORY,
    Ahead,
    Event,
    Location,
    LoopHead,
    Path,
    PendingCondition,
    Side,
    Undefined,
)
from emulator.kernel.walk import Remarks
from isa.registers import PC
from isa.row import CALL, Flow
from isa.terms.table import Terms
from isa.terms.term import Term

if TYPE_CHECKING:
    from emulator.kernel.solver import Solver

_CASES_FOR_WORK = 2
_MOST_DELAYS = 5
_MOST_DOUBTED = 3
_EXHAUSTED = Obstacle.TOO_MANY_PATHS, Obstacle.SOLVER_GAVE_UP


class Product:
    # What it is made of. `selection` adds to each.
    terms_type: type[Terms] = Terms
    addresses_type: type[Addresses] = Addresses
    executor_type: type[SymbolicExecutor] = SymbolicExecutor
    overlaps_type: type[Overlaps] = Overlaps
    facts_type: type[Facts] = Facts

    def __init__(self, before: Program, after: Program, hints: Hints) -> None:
        self.programs, self.hints, self.where_to_cut = (before, after), hints, hints.cuts
        self.solves = bool(hints.allowance)  # on the paths from the cut that is being explored
        self.terms = self.terms_type()
        self.addresses = self.addresses_type(
            self.terms, self.programs, guesses_privacy=hints.guesses_privacy
        )
        hints.begin(self.addresses)
        self.executors = (
            self.executor_type(self.addresses, BEFORE, hints),
            self.executor_type(self.addresses, AFTER, hints),
        )
        self.remarks = Remarks()
        self.proof: Proof | None = None  # once `failures` has come to its end with none
        self.explorations = 0  # of cuts
        self.most_work = hints.most_work(len(before.steps) + len(after.steps))
        self._cases_for_claims = self.most_work  # which guesses at equal values may not spend
        self._cases = Cases(_CASES_FOR_WORK * self.most_work)
        self._solver: Solver | None = None
        self._graph = CutGraph(self._entry(), hints)
        self._paths: list[tuple[int, int, Path]] = []
        self._arrivals: Arrivals = {}  # of the exploration that is under way
        self._kept_across_calls: tuple[set[Location], set[Location]] = set(), set()
        self._dispatches: dict[tuple[Positions, ...], Positions] = {}  # by where they lead
        self._doubt: Failure | None = None
        self._assumptions: set[Assumption] = set()
        self._numbers = count()

    @property
    def solver(self) -> "Solver":
        if not self._solver:
            from emulator.kernel.solver import Solver

            self._solver = Solver(self.hints.allowance, is_big_endian=self.addresses.is_big_endian)
        return self._solver

    def failures(self) -> Iterator[Failure]:
        """Each is found only when it is asked for."""
        has_failed = False
        for failure in self._explore():
            has_failed = True
            yield failure
        if has_failed:
            return
        if self._doubt:
            yield self._doubt
            return
        if self.programs[BEFORE].is_of_machine_code and not self.programs[BEFORE].is_of_rtl:
            self._assumptions.add(Assumption.NO_DEVICE)
        self.proof = Proof(assumptions=frozenset(self._assumptions))

    def _explore(self) -> Iterator[Failure]:
        if fault := layout_fault(self.programs[BEFORE], self.programs[AFTER].function):
            yield Failure((0, 0), Trouble(Obstacle.LAYOUT, fault))
        graph, hints = self._graph, self.hints
        while True:
            while changed := graph.next_changed():
                cut, path = changed
                self.solves = bool(hints.allowance) and hints.needs_the_solver(cut)
                is_last_try = cut.name == ENTRY and (self.solves or not hints.allowance)
                first = None
                for failure in self._explore_from(cut, path):
                    if is_last_try or failure.obstacle in _EXHAUSTED:
                        yield failure  # which nothing later could take back
                    if failure.obstacle in _EXHAUSTED:
                        return
                    first = first or failure
                    if not is_last_try:
                        self._paths.clear()  # whatever mends this failure will explore them again
                graph.record(cut, self._arrivals, None if is_last_try else first)
            if not (failed := graph.failed):
                break
            if graph.stop_widening():
                continue
            if needless := hints.cut_to_undo(failed[0], graph.cuts, self._work):
                graph.undo(needless)
            elif hard := hints.cut_to_solve(failed[0], graph.cuts):
                graph.explore_again(hard)
            else:
                yield from filter(None, (each.failure for each in failed))
                return
        yield from self._unfounded_claims()
        yield from self._lost_by_second_returns()

    @property
    def _work(self) -> int:
        return self.executors[BEFORE].work + self.executors[AFTER].work + self._graph.work

    def _explore_from(self, cut: Cut, path: Path) -> Iterator[Failure]:
        self.explorations += 1
        self._arrivals = {}
        self._resume(path, cut)
        patience = self._work + self.hints.most_work_from_a_cut()
        while self._paths:
            path = heapq.heappop(self._paths)[2]
            if self._work > self.most_work:
                yield Failure(path.positions, Trouble(Obstacle.TOO_MANY_PATHS))
            elif self._solver and self._solver.allowance <= 0:
                yield Failure(path.positions, Trouble(Obstacle.SOLVER_GAVE_UP))
            elif self._work > patience:
                yield Failure(path.positions, Trouble(Obstacle.NO_MEETING))
                self._paths.clear()
            else:
                yield from self._advance(path)

    def _unfounded_claims(self) -> Iterator[Failure]:
        """The result may load what never changes at any time, but only from the same addresses."""
        known, claimed = (each.cpu.invariant for each in self.executors)
        for address, position in claimed.items():
            if address not in known:
                yield Failure((0, position), Trouble(Obstacle.NEW_INVARIANT))

    def _lost_by_second_returns(self) -> Iterator[Failure]:
        """A `longjmp` puts registers back, but leaves the frame as it is at that time."""
        for executor, kept in zip(self.executors, self._kept_across_calls, strict=True):
            for slot, position in executor.cpu.overwritten.items():
                if slot in kept:
                    at = (position, 0) if executor.side == BEFORE else (0, position)
                    yield Failure(at, Trouble(Obstacle.RETURNS_TWICE))

    def _entry(self) -> Path:
        memory = Memory(self.terms.variable((ENTRY, MEMORY, 0)))
        before, after = (
            Side(
                0,
                {at: each.cpu.at_entry(at) for at in units_in(each.program.graph.live[0])},
                memory,
            )
            for each in self.executors
        )
        for side, program in zip((before, after), self.programs, strict=True):
            for unit, place in program.stack.given.items():
                side.values[unit] = self.addresses.of(place)
        overlaps = self.overlaps_type(self.addresses, Aliasing(self.programs[BEFORE].function))
        return Path(ENTRY, (before, after), self.facts_type({}), overlaps)

    def _push(self, path: Path) -> None:
        heapq.heappush(self._paths, (self.hints.cost_of(path), -next(self._numbers), path))

    def holds(self, path: Path, claim: Term) -> bool:
        claim = path.facts.resolve(claim)
        if path.facts.decide(claim) or self._cases.follows(claim, path.facts.truths.items()):
            return True
        return self.solves and self.solver.is_impossible(
            [*path.facts.truths.items(), (claim, False)]
        )

    def _is_impossible(self, path: Path) -> bool:
        """One of the last decisions may go against what the others imply."""
        truths = list(path.facts.truths.items())
        return self.holds(path, self.terms.zero) or any(
            self._cases.follows(term ^ truth, [each for each in truths if each[0] is not term])
            for term, truth in truths[-_MOST_DOUBTED:]
        )

    def _advance(self, path: Path) -> Iterator[Failure]:
        before, after = path.sides
        if before.stop is None or before.outcome is not None:
            before.stop = self.executors[BEFORE].run(path, None)
        if isinstance(before.stop, Undefined):
            return
        if after.stop is None or after.outcome is not None or isinstance(after.stop, Ahead):
            after.stop = self.executors[AFTER].run(path, before.stop)
        stops = before.stop, after.stop
        heads = [side for side, stop in enumerate(stops) if isinstance(stop, LoopHead)]
        if isinstance(stops[0], Event) and isinstance(stops[1], Event):
            yield from self._pair_events(path, stops[0], stops[1])
        elif len(heads) == 1 and stops[heads[0]] == LoopHead(is_new=True):
            self._leave_heads(path, heads)
        elif len(heads) == 2 and (behind := self.hints.side_behind(path)) is not None:
            self._leave_heads(path, [behind])
        elif len(heads) == 2 or (heads and not self._waits_for_a_decision(path)):
            if len(heads) < 2 or not self._cut(path, LoopHead):
                path.delays += self.where_to_cut is not Cuts.NONE
                self._leave_heads(path, heads)
        else:
            self._decide(path)
        if path.delays > _MOST_DELAYS:
            unmet = self._first_unmet(path, obligations.of_memory(path))
            trouble = Trouble(*unmet[1:]) if unmet else Trouble(Obstacle.NO_MEETING)
            yield Failure(path.positions, trouble)
            self._paths.clear()

    def _waits_for_a_decision(self, path: Path) -> bool:
        return any(isinstance(each.stop, PendingCondition) for each in path.sides)

    def _leave_heads(self, path: Path, sides: list[int], *, is_cut: bool = False) -> None:
        for side in sides:
            path.sides[side].stop = LoopHead()
            if not is_cut:
                path.sides[side].joins |= {path.sides[side].position}
            path.sides[side].stop = self.executors[side].run(path, path.sides[1 - side].stop)
        self._push(path)

    def _decide(self, path: Path) -> None:
        facts = path.facts
        conditions = {
            side: facts.resolve(each.stop.condition)
            for side, each in enumerate(path.sides)
            if isinstance(each.stop, PendingCondition)
        }
        truths = {side: facts.decide(each) for side, each in conditions.items()}
        decided = {side: truth for side, truth in truths.items() if truth is not None}
        are_opposite = None
        if len(decided) == 2 and not self.hints.stand_alike(path):
            del decided[AFTER]  # the result may have lost a branch that was always decided
        elif len(decided) == 2:
            are_opposite = decided[BEFORE] != decided[AFTER]
        elif len(conditions) == 2:
            differ = conditions[BEFORE] ^ conditions[AFTER]
            if differ.value is not None or not decided:
                are_opposite = next(
                    (e for e in (False, True) if self.holds(path, differ ^ (not e))), None
                )
        if are_opposite is not None and self._cut(path, are_opposite):
            return
        if decided:
            for side, truth in decided.items():
                path.sides[side].outcome = truth
            self._push(path)
        elif are_opposite is not None:
            self._fork(
                path,
                {BEFORE: (conditions[BEFORE], False), AFTER: (conditions[AFTER], are_opposite)},
            )
        else:
            side = min(conditions, key=lambda each: conditions[each].number)  # which is behind
            self._fork(path, {side: (conditions[side], False)})

    def _fork(self, path: Path, conditions: dict[int, tuple[Term, bool]]) -> None:
        """For each side that decides: its condition, and whether that is the others' opposite."""
        for truth, branch in ((True, path.copy()), (False, path)):
            claims = [(term, truth != is_opposite) for term, is_opposite in conditions.values()]
            if any(branch.facts.decide(term) is (not holds) for term, holds in claims):
                continue
            branch.facts = branch.facts.assuming(*claims)
            is_pruned = self.where_to_cut is Cuts.NONE and branch.iterations
            if is_pruned and self._is_impossible(branch):
                continue
            for side, (_, holds) in zip(conditions, claims, strict=True):
                branch.sides[side].outcome = holds
            for each in branch.sides:
                each.resolve(branch.facts)
            values = branch.sides[AFTER].values
            for location, number in self.hints.constants(branch):
                if branch.facts.decide(values[location].equals(number)):
                    values[location] = self.terms.constant(number)
            self._push(branch)

    def _first_unmet(self, path: Path, wanted: Iterator[Obligation]) -> Obligation | None:
        for each in wanted:
            if not self.holds(path, each.claim):
                if each.obstacle not in DOUBTS:
                    return each
                # It fails in the end, but a surer obstacle would say more.
                self._doubt = self._doubt or Failure(path.positions, Trouble(*each[1:]))
        return None

    def _obligations(self, path: Path, first: Event, second: Event) -> Iterator[Obligation]:
        return obligations.of_event(path, self.executors, first, second)

    def _pair_events(self, path: Path, first: Event, second: Event) -> Iterator[Failure]:
        if unmet := self._first_unmet(path, self._obligations(path, first, second)):
            truths = [*path.facts.truths.items(), (unmet.claim, False)]
            if self.solves or not self._is_impossible(path):
                yield Failure(path.positions, Trouble(*unmet[1:]), truths)
            return
        if first.action != second.action or len(first.operands) != len(second.operands):
            return  # it has been shown that no state takes this path
        if first.operands[:1] != second.operands[:1] and self._is_impossible(path):
            return  # and a cut would forget that
        events.take_remarks(path, self.programs, self.remarks)
        at, (before, after) = path.positions, self.programs
        if obligations.may_raise_others(path):
            if before.is_of_machine_code:
                self._assumptions.add(Assumption.NO_FENV)
            else:
                self._doubt = self._doubt or Failure(at, Trouble(Obstacle.EXCEPTION_FLAGS))
        state, flow = path.sides[BEFORE], before.steps[at[0]].flow
        shown = escapes.shown_by(state, before.steps[at[0]], first)
        state.escaped = escapes.escaped_with(self.addresses, state, shown)
        path.calls += flow is CALL or flow is Flow.ASM
        if flow is CALL:
            self._return_from_call(path)
        path.events += 1
        keeps_memory = first.is_unordered or before.steps[at[0]].only_reads_memory
        if flow is not Flow.TABLE and not keeps_memory:
            version = self.terms.variable((path.origin, MEMORY, path.events))
            path.overlaps = path.overlaps.after_an_event()
            path.sides[AFTER].had_risen = stack_pointer.has_risen(path)
            for side in path.sides:
                side.begin_version(version)
        successors = paired_successors(before, after, at, self.remarks)
        if flow is Flow.JUMP and len(successors) > 1 and self._cut_at_a_dispatch(path, successors):
            return
        for branch in path.going_to(successors):
            if flow is Flow.TABLE and self.where_to_cut is Cuts.NONE:
                branch.facts = branch.facts.assuming(
                    (events.selects(self.programs, first, at, branch.positions), True)
                )
            if first.is_unordered or not self._cut(branch, Event):
                self._push(branch)

    def _cut_at_a_dispatch(self, path: Path, successors: list[Positions]) -> bool:
        """Jumps that go on alike share a cut, or a threaded interpreter would cost its square.

        It stands at the first of them that writes nothing, so all that they need is live there.
        """
        steps = [e.steps[at] for e, at in zip(self.programs, path.positions, strict=True)]
        if any(each.writes & ~PC or each.flags_written or each.outputs for each in steps):
            return False
        positions = self._dispatches.setdefault(tuple(successors), path.positions)
        return self._cut(next(path.copy().going_to([positions])), Flow.JUMP)

    def _return_from_call(self, path: Path) -> None:
        if self.addresses.is_all_private:
            privacy.clobber(path)
        events.clobber(path, self.executors)
        path.sides[BEFORE].may_have_arguments = False
        if self.programs[BEFORE].returns_twice:
            for index, side in enumerate(path.sides):
                side.forget(self.hints.dead_slots(index, side))
                self._kept_across_calls[index].update(side.values)

    def _cut(self, path: Path, manner: Hashable) -> bool:
        """Whether the path ends here. `manner` says how the sides stand, and so how they go on."""
        if self.where_to_cut.are_at_joins:
            has_joined = manner is Flow.JUMP or any(each.joins for each in path.sides)
            is_due = has_joined or len(path.facts.truths) > 3 * MOST_FACTS
        else:
            is_due = self.where_to_cut is Cuts.AT_LOOPS and manner is LoopHead
        name = *path.positions, manner
        if not is_due or name in self._graph.undone:
            return False
        if self._first_unmet(path, obligations.of_memory(path)):
            path.delays += 1
            return False
        for index, side in enumerate(path.sides):
            side.keep_only_the_live(self.programs[index].graph)
            side.forget(self.hints.dead_slots(index, side))
            side.resolve(path.facts)
        origin = self._graph.cuts[path.origin]
        if manner not in (LoopHead, Flow.JUMP) and self.hints.is_ahead(path, origin.state):
            path.waits += 1
            return False
        events.take_remarks(path, self.programs, self.remarks)
        self._unify(path)
        before, after = path.sides
        if before.spare_loads or before.loads != after.loads:
            before.spare_loads = before.spare_loads.union(before.loads).difference(after.loads)
        self._arrivals.setdefault(name, []).append(path)
        return True

    def _unify(self, path: Path) -> None:
        """Give equal values one term, so that the cut sees that they are equal."""
        old, new = (each.values for each in path.sides)
        for register, location in self.hints.choices(path):
            if register not in path.sides[BEFORE].forgotten:
                old.setdefault(register, new[location])
        if not self.solves and self._cases.allowance < self._cases_for_claims:
            return
        for location, guesses in self.hints.equal_locations(path):
            for term in (old[each] for each in guesses):
                claim = new[location].equals(term)
                if claim.value != 0 and term.ones <= ones_of(location) and self.holds(path, claim):
                    new[location] = term
                    break

    def _resume(self, path: Path, cut: Cut) -> None:
        manner = cut.name[-1] if isinstance(cut.name, tuple) else Event
        if manner is Event:
            self._push(path)
        elif manner is Flow.JUMP:
            successors = paired_successors(*self.programs, path.positions, self.remarks)
            for branch in path.going_to(successors):
                self._push(branch)
        elif manner is LoopHead:
            self._leave_heads(path, [BEFORE, AFTER], is_cut=self.where_to_cut is Cuts.EARLY)
        else:
            first, second = (each.condition_at(path) for each in self.executors)
            self._fork(path, {BEFORE: (first, False), AFTER: (second, bool(manner))})
