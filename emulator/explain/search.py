"""Search for inputs that reach a place where the proof failed, and then show a difference.

Random inputs rarely get deep into real code. But the walk left waypoints, so a run's progress can
be measured; and where it strays, the operands of the comparison usually stand somewhere in the
inputs (a register, a loaded word, the result of a call), where they can be replaced.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate
from random import Random

from emulator.code.flow import FLAG_SHIFT
from emulator.encode.assembler import Image
from emulator.explain.inner import InnerStates
from emulator.explain.operands import computation_at
from emulator.explain.steering import EXTREMES, Mutator
from emulator.explain.ways import Way, positions_to_probe, ways_taken
from emulator.kernel import relation as flags
from emulator.kernel.walk import Walk, Waypoint
from emulator.run.compare import ending_text, is_complete
from emulator.run.inputs import FLAGS_WORD, Inputs, random_inputs
from emulator.run.machine import FUEL
from emulator.run.outcome import Call, End, Outcome, Probe
from emulator.run.pair import ENTRY, Pair, Start, work_of
from isa.conditions import members
from isa.row import Flow

_MOST_COUNTED = 315  # of one run, so that a few long loops do not end a search
_LEAST_FUEL = 400
_TO_ARRIVE = 12_000
_TO_EXPLORE = 30_000
_ENOUGH_PASSES = 8
_ENOUGH_SAMPLES = 24
_MEMORY = 2  # how many waypoints apart two comparisons are taken to bear on each other
_DECIDING = (Flow.NEXT, Flow.ZERO_BRANCH)

Goal = Callable[[Probe], bool]


def _has_flags_among(probe: Probe, values: int) -> bool:
    return bool(values >> (probe.state[FLAGS_WORD] >> 28) & 1)


@dataclass
class Findings:
    witness: tuple[Inputs, Start] | None = None
    ways: set[Way] = field(default_factory=set)  # in complete runs from the entry
    samples: list[Inputs] = field(default_factory=list)  # of such runs
    passes: int = 0  # complete runs from the entry through the place
    runs: int = 0
    doubt: str = ""  # what keeps the absence of a witness from meaning much


class Search:
    """For one place. With a `goal`, a witness is a run that meets that there."""

    def __init__(
        self, pair: Pair, walk: Walk, place: Waypoint, seed: int, goal: Goal | None = None
    ) -> None:
        self.pair, self.goal = pair, goal
        self.partners: dict[int, set[int]] = {}  # the original's waypoints, by the result's
        for each in (*walk.waypoints, *walk.divergences):
            self.partners.setdefault(each.after, set()).add(each.before)
        self.random = Random(seed)
        self.mutator = Mutator(self.random)
        self.findings = Findings()
        # For most runs, since one that is longer is seldom going to end.
        self.short_fuel = min(FUEL, _LEAST_FUEL + 2 * len(pair.before.steps))
        self.route: list[Waypoint] = []
        waypoint: Waypoint | None = place
        while waypoint:
            self.route.append(waypoint)
            waypoint = waypoint.previous
        self.route.reverse()
        self.milestones: dict[int, list[tuple[int, int]]] = {}
        for index, each in enumerate(self.route):
            values = flags.values_of(flags.BEFORE, each.relation)
            self.milestones.setdefault(each.before, []).append((index, values))
        self.probes = (
            positions_to_probe(pair.before) | self.milestones.keys(),
            positions_to_probe(pair.after) | {place.after},
        )

    def _can_start_at(self, waypoint: Waypoint) -> bool:
        """Only where the flags are about to be computed."""
        before, position = self.pair.before, waypoint.before
        computes_flags = (
            before.steps[position].flags_written or not before.graph.live[position] >> FLAG_SHIFT
        )
        return bool(computes_flags and flags.equal_values(waypoint.relation))

    @cached_property
    def inner(self) -> InnerStates:
        return InnerStates(self.pair, [each.before for each in self.route])

    def _is_possible(self, inputs: Inputs, start: Start) -> bool:
        return start == ENTRY or self.inner.allows(start[0], inputs)

    def _depends_on_the_way_to(self, index: int) -> bool:
        """Whether a run from this waypoint might well start in a state that the code never has.

        It might if the original has taken a branch that the result has yet to take, or if what was
        just compared is about to be compared again.
        """
        if len(self.partners.get(self.route[index].after, ())) > 1:
            return True
        steps, others = self.pair.before.steps, self.pair.after.steps
        compared = 0
        for each in self.route[max(0, index - _MEMORY) : index]:
            step = steps[each.before]
            compared = compared & ~step.writes | (
                step.reads & ~step.writes if step.flow in _DECIDING else 0
            )
        for each in self.route[index : index + _MEMORY]:
            if compared & (steps[each.before].reads | others[each.after].reads):
                return True
            compared &= self.pair.before.graph.live[each.before] & ~steps[each.before].writes
        return False

    def run(self, effort: float, most_work: float) -> Findings:
        """It stops once the pair's work in all has reached `most_work`."""
        findings = self.findings
        self._from(None, effort, most_work)
        if findings.witness or findings.passes >= _ENOUGH_PASSES:
            return findings
        starts = [
            each
            for index, each in enumerate(self.route[:-1])
            if self._can_start_at(each) and not self._depends_on_the_way_to(index)
        ]
        while starts and not findings.witness and self.pair.work < most_work:
            starts = starts[len(starts) // 2 :]
            self._from(starts.pop(0), effort, most_work)
        return findings

    def is_at_the_place(self, probe: Probe) -> bool:
        place = self.route[-1]
        values = flags.values_of(flags.BEFORE, place.relation)
        return probe.position == place.before and _has_flags_among(probe, values)

    def _progress(self, outcome: Outcome) -> tuple[int, int]:
        """The furthest waypoint that the run passed, and the index of that probe."""
        best = -1, 0
        for number, probe in enumerate(outcome.probes):
            for index, values in self.milestones.get(probe.position, ()):
                if index > best[0] and _has_flags_among(probe, values):
                    best = index, number
        return best

    def _from(self, waypoint: Waypoint | None, effort: float, most_work: float) -> None:
        pair, random, findings = self.pair, self.random, self.findings
        start = (waypoint.before, waypoint.after) if waypoint else ENTRY
        images = pair.images(start, self.probes)
        values = list(members(flags.equal_values(waypoint.relation))) if waypoint else []
        if (fixed := self.inner.fixed_inputs(start[0]) if waypoint else Inputs()) is None:
            return
        last = len(self.route) - 1
        closest: list[tuple[Inputs, Outcome, int]] = []  # runs that got furthest without arriving
        furthest = -2
        arrivals: list[tuple[Inputs, Outcome, Outcome, int]] = []  # runs that went some new way
        seen: set[Way] = set()
        budget = _TO_ARRIVE * effort
        while budget > 0 and not findings.witness:
            if pair.work >= most_work:
                findings.doubt = "the search ran out of budget"
                return
            if arrivals and random.random() < 0.85:
                inputs = self._varied(
                    *(arrivals[-1] if random.random() < 0.3 else random.choice(arrivals))
                )
            elif closest and not arrivals and findings.runs > 8 and random.random() < 0.9:
                inputs, outcome, probe = random.choice(closest[-4:])
                inputs = self._steered(inputs, outcome, probe)
            else:
                inputs = random_inputs(random)
                inputs = (
                    inputs.with_word(FLAGS_WORD, random.choice(values) << 28) if values else inputs
                )
            if waypoint:
                words, memory = inputs.words | fixed.words, inputs.memory | fixed.memory
                inputs = replace(inputs, words=words, memory=memory)
            fuel = FUEL if findings.runs % 8 == 7 else self.short_fuel
            before = pair.run_one(images[0], 0, inputs, start[0], fuel=fuel)
            findings.runs += 1
            budget -= min(work_of(before), _MOST_COUNTED)
            progress, probe = self._progress(before)
            if before.end is End.CANNOT_RUN:
                findings.doubt = f"a run reaches {before.target}"
            if progress < last:
                if progress > furthest:
                    closest, furthest = [], progress
                    budget += _TO_ARRIVE * min(effort, 1) / 20
                if progress == furthest:
                    closest.append((inputs, before, probe))
                continue
            budget += _TO_EXPLORE * effort * (not arrivals)
            after, ways = self._arrived(inputs, before, images[1], start, probe)
            if not arrivals or not ways <= seen:
                arrivals.append((inputs, before, after, probe))
                seen |= ways

    def _arrived(
        self, inputs: Inputs, before: Outcome, image: Image, start: Start, probe: int
    ) -> tuple[Outcome, set[Way]]:
        pair, findings = self.pair, self.findings
        ways = ways_taken(0, pair.before, before.probes[probe:])
        if self.goal:
            is_met = any(self.goal(each) for each in before.probes if self.is_at_the_place(each))
            if is_met and self._is_possible(inputs, start):
                findings.witness = inputs, start
            return before, ways
        fuel = self.short_fuel if before.end is End.OUT_OF_FUEL else FUEL
        runs = pair.run_after(before, image, inputs, start[1], fuel=fuel)
        ways |= ways_taken(1, pair.after, runs.after.probes)
        if runs.differences and pair.confirm(inputs, start).differences:
            findings.witness = (inputs, start) if self._is_possible(inputs, start) else None
        elif runs.differences:
            findings.doubt = pair.doubt or "the sides differ only where the original is undefined"
        elif is_complete(before, runs.after):
            ways.add((0, before.position, -1))
            if start == ENTRY:
                findings.passes += self._met_at_the_place(before, runs.after)
                if not ways <= findings.ways or len(findings.samples) < _ENOUGH_SAMPLES:
                    findings.samples.append(inputs)
                findings.ways |= ways
        elif runs.after.end in (End.CANNOT_RUN, End.FAULT) and before.end is not runs.after.end:
            findings.doubt = f"only the new code {ending_text(runs.after)}"
        return runs.after, ways

    def _met_at_the_place(self, before: Outcome, after: Outcome) -> bool:
        """The original alone can also get there by a path on which the two sides agree."""
        place = self.route[-1]

        def arrivals(side: int, outcome: Outcome, position: int) -> set[int]:
            values = flags.values_of(side, place.relation)
            calls = [0, *accumulate(isinstance(each, Call) for each in outcome.events)]
            return {
                calls[each.events]
                for each in outcome.probes
                if each.position == position and _has_flags_among(each, values)
            }

        return bool(
            arrivals(flags.BEFORE, before, place.before) & arrivals(flags.AFTER, after, place.after)
        )

    def _steered(self, inputs: Inputs, outcome: Outcome, index: int) -> Inputs:
        """Try to change what was decided at this probe, or at one near it."""
        probes = outcome.probes
        if self.random.random() < 0.25:
            index += self.random.randrange(-4, 8)
        if not 0 <= index < len(probes):
            return self.mutator.scramble(inputs, outcome, len(outcome.events))
        return self.mutator.steer(inputs, self.pair.before, outcome, probes[index])

    def _varied(self, inputs: Inputs, before: Outcome, after: Outcome, arrival: int) -> Inputs:
        random = self.random
        use_after = not self.goal and random.random() < 0.3
        program, outcome = (self.pair.after, after) if use_after else (self.pair.before, before)
        deciding = [
            each
            for each in outcome.probes[0 if use_after else max(0, arrival - 2) :]
            if program.steps[each.position].flags_written
            or program.steps[each.position].flow is Flow.ZERO_BRANCH
        ]
        if self.goal and random.random() < 0.6:
            found = computation_at(program, before.probes[arrival])
            for old in map(found.word, found.variables) if found else ():
                events = before.probes[arrival].events
                inputs = self.mutator.replace(inputs, before, events, old, random.choice(EXTREMES))
            return inputs
        if not self.goal and random.random() < 0.15:
            return self.mutator.overlap(inputs, before)
        if deciding and random.random() < 0.55:
            probe = random.choice(deciding[: random.choice((4, 16, len(deciding)))])
            return self.mutator.steer(inputs, program, outcome, probe)
        for _ in range(random.randint(1, 3)):
            events = min(len(before.events), before.probes[arrival].events + random.randrange(8))
            inputs = self.mutator.scramble(inputs, before, events)
        return inputs
