"""Search for inputs that reach a place where the proof failed, and then show a difference.

Random inputs rarely get deep into real code. So the search takes a run that has missed a way to
the place, finds the inputs that decided that, and changes them. Once a run has arrived, it does the
same to end the loops that follow, and to try the other ways on from there.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate
from math import inf
from random import Random
from typing import NamedTuple

from emulator.explain.coverage import Way, positions_to_probe, ways_taken
from emulator.explain.frontier import Frontier, loops_left_at
from emulator.explain.inner import InnerStates, inner_starts
from emulator.explain.mutation import Mutator
from emulator.explain.taint import Trail
from emulator.kernel import relation as flags
from emulator.kernel.walk import Walk, Waypoint
from emulator.run.compare import ending_text, is_complete
from emulator.run.inputs import FLAGS_WORD, Inputs, random_inputs
from emulator.run.machine import FUEL
from emulator.run.outcome import Call, End, Outcome, Probe
from emulator.run.pair import ENTRY, Pair, Runs, Start
from emulator.witness import OfTermination
from isa.conditions import AL, members
from isa.row import EXITS, Flow

# Work, as `budget` counts it, for a small function.
_FROM_THE_ENTRY, _FROM_WITHIN = 30_000, 12_000
_LARGE, _MOST_FOR_SIZE = 1000, 3  # so many steps double those, up to this factor
_FUEL = 2 * FUEL  # since probes use some
# A loop whose count is left to chance seldom ends, so runs are cut short after a few iterations.
_FEW_ITERATIONS, _MOST_ITERATIONS = 6, 400
_FIRST_RUNS = 8
_CHILDREN = 4  # of each run that is traced
_ONE_SIDED_RUNS = 12  # before one is followed for long enough to call it endless
_NEAR = 4  # probes
_MOST_MENDS, _MOST_TIDYINGS = 8, 4
_COST_OF_CONFIRMING = 3_000
_ENOUGH_PASSES = 8
_ENOUGH_SAMPLES = 24

Goal = Callable[[Probe], bool]


@dataclass
class Findings:
    witness: tuple[Inputs, Start] | None = None
    ways: set[Way] = field(default_factory=set)  # in complete runs from the entry
    samples: list[Inputs] = field(default_factory=list)  # of such runs
    passes: int = 0  # complete runs from the entry through the place
    runs: int = 0
    doubt: str = ""  # what keeps the absence of a witness from meaning much


class Search:
    """For one place. With a `goal`, a witness is a run that meets that there.

    Each call goes on from where the last one stopped, until it has had this `effort` in all, or the
    pair's work has reached `most_work`.
    """

    def __init__(
        self, pair: Pair, walk: Walk, place: Waypoint, seed: int, goal: Goal | None = None
    ) -> None:
        self.pair, self.walk, self.place, self.goal = pair, walk, place, goal
        self.random = Random(seed)
        self.findings = Findings()
        self._size = min(_MOST_FOR_SIZE, 1 + len(pair.before.steps) / _LARGE)
        self._values = flags.values_of(flags.BEFORE, place.relation)
        self._from_the_entry = _Explorer(self, None, Inputs())

    @cached_property
    def _starts(self) -> list[Waypoint]:
        return inner_starts(self.pair, self.walk, self.place)

    @cached_property
    def inner(self) -> InnerStates:
        return InnerStates(self.pair, [each.before for each in self._starts])

    @cached_property
    def ways_out(self) -> list[dict[int, int]]:
        """On each side, how far each step is from an exit."""
        return [
            each.graph.distances_to([at for at, e in enumerate(each.steps) if e.flow in EXITS])
            for each in (self.pair.before, self.pair.after)
        ]

    def from_the_entry(self, effort: float, most_work: float) -> Findings:
        self._from_the_entry.run(_FROM_THE_ENTRY * self._size * effort, most_work)
        return self.findings

    def from_within(self, effort: float, most_work: float) -> Findings:
        """Only if few runs from the entry have got through. The earliest start goes first."""
        findings = self.findings
        for start in self._starts if findings.passes < _ENOUGH_PASSES else ():
            if findings.witness or self.pair.work >= most_work:
                break
            if (fixed := self.inner.fixed_inputs(start.before)) is not None:
                _Explorer(self, start, fixed).run(_FROM_WITHIN * effort, most_work)
        return findings

    def is_at_the_place(self, probe: Probe) -> bool:
        return probe.position == self.place.before and bool(self._values >> probe.flags & 1)


class _Arrival(NamedTuple):
    inputs: Inputs
    unfinished: int | None  # the side that was still running
    limits: tuple[dict[int, int], dict[int, int]]  # on the iterations of each side
    is_in_doubt: bool = False  # whether it showed a difference that may not count


class _Explorer:
    """The runs from one start."""

    def __init__(self, search: Search, waypoint: Waypoint | None, fixed: Inputs) -> None:
        self.search, self.fixed = search, fixed
        self.pair, self.random, self.findings = search.pair, search.random, search.findings
        self.place, self.mutator = search.place, Mutator(search.random)
        self.start = (waypoint.before, waypoint.after) if waypoint else ENTRY
        self.flag_values = list(members(flags.equal_values(waypoint.relation))) if waypoint else []
        self.comparison = (self.place.previous or self.place).before
        self.frontier = Frontier(self.pair.before, self.comparison, self.random)
        places = {self.comparison, self.place.before}
        self.iterations = dict.fromkeys(self.pair.before.graph.loop_heads, _FEW_ITERATIONS)
        self.images = self.pair.images(
            self.start,
            (
                positions_to_probe(self.pair.before) | self.frontier.positions | places,
                positions_to_probe(self.pair.after) | {self.place.after},
            ),
        )
        self.arrivals: list[_Arrival] = []  # that went some new way
        self.seen: set[tuple[bool, Way]] = set()
        self.has_come_straight = False  # from the comparison to the place
        self.has_agreed = False  # in such a run, to its end
        self.runs = self.mends = self.one_sided_runs = self.work = 0

    @property
    def _promise(self) -> int:
        """Multiplies its allowance, most of all if it gets there and has yet to see the end."""
        if self.has_come_straight and not self.has_agreed:
            return 6
        return 2 if self.arrivals else 1

    def run(self, allowance: float, most_work: float) -> None:
        pair, findings = self.pair, self.findings
        while not findings.witness and self.work < allowance * self._promise:
            if pair.work >= most_work:
                findings.doubt = "the search ran out of budget"
                return
            work = pair.work
            for inputs in self._candidates():
                if not findings.witness:
                    self._try(self._completed(inputs))
            self.work += pair.work - work

    def _candidates(self) -> Iterator[Inputs]:
        random = self.random
        if self.runs >= _FIRST_RUNS and random.random() < 0.9:
            if self.arrivals and random.random() < (0.75 if self.has_come_straight else 0.3):
                recent = self.arrivals[-random.choice((1, 4, len(self.arrivals))) :]
                yield from self._varied(random.choice(recent))
                return
            if lead := self.frontier.next_lead():
                limits = self.iterations | {lead.position: lead.occurrence + 1}
                trail = self._trail(0, lead.inputs, limits)
                yield from self._steered(trail, [len(trail.probes) - 1])
                return
        inputs = random_inputs(random)
        if self.flag_values:
            inputs = inputs.with_word(FLAGS_WORD, random.choice(self.flag_values) << 28)
        yield inputs
        if random.random() < 0.5:
            yield self.mutator.separate(self._trail(0, self._completed(inputs), self.iterations))

    def _completed(self, inputs: Inputs) -> Inputs:
        """The inputs, with the values added that always hold at a start inside the function."""
        if self.start == ENTRY:
            return inputs
        words, memory = inputs.words | self.fixed.words, inputs.memory | self.fixed.memory
        return replace(inputs, words=words, memory=memory)

    def _trail(self, side: int, inputs: Inputs, limits: dict[int, int]) -> Trail:
        image, start = self.pair.traced_images(self.start)[side], self.start[side]
        outcome = self.pair.run_one(image, side, inputs, start, fuel=_FUEL, most_visits=limits)
        self.pair.work += len(outcome.probes)  # for following the values
        return Trail(image.program, inputs, outcome)

    def _steered(self, trail: Trail, indices: list[int]) -> Iterator[Inputs]:
        """If no input decides when a loop ends, it is given more time instead."""
        index = self.random.choice(indices)
        is_fixed = not trail.sources[index]
        if trail.program is self.pair.before and (is_fixed or self.random.random() < 0.1):
            for head in loops_left_at(trail.program, trail.probes[index].position):
                if self.iterations[head] < _MOST_ITERATIONS:
                    self.iterations[head] *= 8 if is_fixed else 2
                    yield trail.inputs
        for _ in range(1 if is_fixed else _CHILDREN):
            yield self.mutator.steer(trail, index)

    def _varied(self, arrival: _Arrival) -> Iterator[Inputs]:
        random, mutator, goal = self.random, self.mutator, self.search.goal
        side = arrival.unfinished
        if side is None:
            side = int(not goal and random.random() < 0.3)
        trail = self._trail(side, arrival.inputs, arrival.limits[side])
        positions, program = [each.position for each in trail.probes], trail.program
        if self.place[side] not in positions:
            return
        there = positions.index(self.place.after if side else self.place.before)
        deciding: dict[int, list[int]] = {}
        for index, position in enumerate(positions[there:], there):
            step = program.steps[position]
            if step.condition != AL or step.flow is Flow.ZERO_BRANCH:
                deciding.setdefault(position, []).append(index)
        if arrival.is_in_doubt:
            yield mutator.separate(trail)
        if arrival.unfinished is not None and random.random() < 0.85:
            stuck = trail.outcome.position
            exits = [e[:2] for at, e in deciding.items() if stuck in loops_left_at(program, at)]
            if random.random() < 0.5:
                exits = self._shortcuts(trail, side, deciding)[: random.choice((1, 3, 8))] or exits
            if exits:
                yield from self._steered(trail, random.choice(exits))
                return
        open_ = [each[:3] for each in deciding.values() if trail.sources[each[0]]]
        for _ in range(_CHILDREN):
            if goal and random.random() < 0.6:
                yield mutator.to_extremes(trail, there)
            elif not goal and random.random() < 0.15:
                yield mutator.overlap(trail)
            elif open_ and random.random() < 0.6:
                soonest = open_[: random.choice((4, 16, len(open_)))]
                yield mutator.steer(trail, random.choice(random.choice(soonest)))
            else:
                yield mutator.scramble(trail, there + random.randrange(8))

    def _shortcuts(
        self, trail: Trail, side: int, deciding: dict[int, list[int]]
    ) -> list[list[int]]:
        """Choices whose other way leads out of the function sooner, the soonest first."""
        distances, program, found = self.search.ways_out[side], trail.program, []
        for position, (index, *_) in deciding.items():
            if trail.sources[index] and index + 1 < len(trail.probes):
                taken = distances.get(trail.probes[index + 1].position, inf)
                ways = [position + 1, *program.following(position)]
                is_exit = distances.get(position) == 0
                best = 0 if is_exit else min(distances.get(each, inf) for each in ways)
                if best < taken:
                    found.append((best, index))
        return [[index] for _, index in sorted(found)]

    def _limits_after(self, before: Outcome) -> dict[int, int]:
        """The result may loop a little more than the original did."""
        visits = Counter(e.position for e in before.probes if e.position in self.iterations)
        most = max(visits.values(), default=0) + _FEW_ITERATIONS
        return dict.fromkeys(self.pair.after.graph.loop_heads, most)

    def _try(self, inputs: Inputs) -> None:
        search, findings = self.search, self.findings
        before = self._run_before(inputs)
        self.runs += 1
        findings.runs += 1
        self.frontier.add(inputs, before)
        if before.end is End.CANNOT_RUN:
            findings.doubt = f"a run reaches {before.target}"
        there = [n for n, each in enumerate(before.probes) if search.is_at_the_place(each)]
        if not there:
            return
        is_straight = any(self._comes_straight(before, each) for each in there[:_CHILDREN])
        self.has_come_straight |= is_straight
        ways = ways_taken(0, self.pair.before, before.probes[there[0] :])
        arrival = _Arrival(inputs, None, (dict(self.iterations), self._limits_after(before)))
        if search.goal:
            self.has_agreed = True
            if any(search.goal(before.probes[each]) for each in there):
                self._found(inputs)
        else:
            runs = self._run_after(before, inputs, arrival.limits[1])
            ways |= ways_taken(1, self.pair.after, runs.after.probes)
            self.has_agreed |= (
                is_straight and not runs.differences and is_complete(before, runs.after)
            )
            arrival = self._compared(arrival, runs, ways)
        is_telling = is_straight and arrival.unfinished is None
        marked = {(is_telling, each) for each in ways}
        if not marked <= self.seen or arrival.is_in_doubt or self.random.random() < 0.05:
            self.arrivals.append(arrival)
            self.seen |= marked

    def _comes_straight(self, outcome: Outcome, index: int) -> bool:
        """The original may also get there by a path on which the sides agree."""
        lately = outcome.probes[max(0, index - _NEAR) : index + 1]
        return any(each.position == self.comparison for each in lately)

    def _found(self, inputs: Inputs) -> None:
        """From an inner start, the state must be one that the function may have there."""
        if self.start == ENTRY:
            self.findings.witness = inputs, ENTRY
        elif self.mends < _MOST_MENDS:
            self.mends += 1
            nearest = self.search.inner.nearest(self.start[0], inputs)
            if nearest is inputs:
                self.findings.witness = inputs, self.start
            elif nearest:
                self._try(nearest)

    def _tidied(self, arrival: _Arrival) -> Inputs:
        """With proper pointers, as far as the sides still differ with them."""
        inputs, limits = arrival.inputs, arrival.limits
        for _ in range(_MOST_TIDYINGS):
            tidier = self._completed(self.mutator.separate(self._trail(0, inputs, limits[0])))
            if tidier == inputs:
                break
            runs = self._run_after(self._run_before(tidier), tidier, limits[1])
            if runs.differences and not isinstance(runs.differences[0], OfTermination):
                inputs = tidier
        return inputs

    def _confirmed(self, arrival: _Arrival) -> Inputs | None:
        """It counts for no more than a few runs, since the search is near its end."""
        work, tidy = self.pair.work, self._tidied(arrival)
        candidates = [tidy] if tidy is arrival.inputs else [tidy, arrival.inputs]
        found = next((e for e in candidates if self.pair.confirm(e, self.start).differences), None)
        self.work -= max(0, self.pair.work - work - _COST_OF_CONFIRMING)
        return found

    def _run_before(self, inputs: Inputs) -> Outcome:
        image, start = self.images[0], self.start[0]
        return self.pair.run_one(image, 0, inputs, start, fuel=_FUEL, most_visits=self.iterations)

    def _run_after(self, before: Outcome, inputs: Inputs, limits: dict[int, int]) -> Runs:
        image, start = self.images[1], self.start[1]
        return self.pair.run_after(before, image, inputs, start, fuel=_FUEL, most_visits=limits)

    def _compared(self, arrival: _Arrival, runs: Runs, ways: set[Way]) -> _Arrival:
        pair, findings, before, after = self.pair, self.findings, runs.before, runs.after
        inputs, ends = arrival.inputs, (before.end, after.end)
        unfinished = ends.index(End.OUT_OF_FUEL) if End.OUT_OF_FUEL in ends else None
        if runs.is_one_sided and isinstance(runs.differences[0], OfTermination):
            self.one_sided_runs += 1
            if (
                self.one_sided_runs == _ONE_SIDED_RUNS
                and pair.confirm(inputs, self.start).differences
            ):
                self._found(inputs)
        elif runs.differences and (confirmed := self._confirmed(arrival)):
            self._found(confirmed)
        elif runs.differences:
            findings.doubt = pair.doubt or "the sides differ only where the original is undefined"
            return arrival._replace(unfinished=unfinished, is_in_doubt=True)
        elif is_complete(before, after):
            ways.add((0, before.position, -1))
            if self.start == ENTRY:
                findings.passes += self._met_at_the_place(before, after)
                if not ways <= findings.ways or len(findings.samples) < _ENOUGH_SAMPLES:
                    findings.samples.append(inputs)
                findings.ways |= ways
        elif after.end in (End.CANNOT_RUN, End.FAULT) and before.end is not after.end:
            findings.doubt = f"only the new code {ending_text(after)}"
        return arrival._replace(unfinished=unfinished)

    def _met_at_the_place(self, before: Outcome, after: Outcome) -> bool:
        """The original alone can also get there by a path on which the two sides agree."""
        place = self.place

        def arrivals(side: int, outcome: Outcome, position: int) -> set[int]:
            values = flags.values_of(side, place.relation)
            calls = [0, *accumulate(isinstance(each, Call) for each in outcome.events)]
            return {
                calls[each.events]
                for each in outcome.probes
                if each.position == position and values >> each.flags & 1
            }

        return bool(
            arrivals(flags.BEFORE, before, place.before) & arrivals(flags.AFTER, after, place.after)
        )
