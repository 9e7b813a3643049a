"""Directed runs: each stretch of the proof that holds a predicate, on unicorn.

The walk says where a stretch starts on both sides, which flag values lead along it, and which
registers must be equal at its end. These runs check the encodings, the IT blocks and the prover.
"""

from functools import lru_cache
from typing import NamedTuple

from emulator.code.program import Program
from emulator.encode.assembler import assemble
from emulator.kernel import relation as flags
from emulator.kernel.walk import StretchEnd, Walk
from emulator.run.compare import checkpoint_differences
from emulator.run.inputs import FLAGS_WORD, Inputs
from emulator.run.machine import machine_for
from emulator.run.outcome import End
from emulator.run.pair import Pair, Start
from emulator.verdict import Coverage
from isa.conditions import AL, FLAG_SETS, holds, members
from isa.row import BRANCH, CALL, EXITS, NEXT

_LONG = 32  # steps in a stretch
_ATTEMPTS = 4  # since a random pointer can fault, by misalignment or by hitting the code

_Way = tuple[int, bool]  # a predicated step, and whether it executes


class _Run(NamedTuple):
    start: Start
    stops: Start  # -1 where the stretch leaves the function or chooses a target
    value: int
    ways: list[_Way]


class _Planner:
    """Chooses the stretches that take some predicated step in a new way."""

    def __init__(self, pair: Pair) -> None:
        self.before, self.after = pair.before, pair.after
        self.ways: set[_Way] = set()
        self.parts: tuple[set[int], set[int]] = set(), set()  # the positions that runs need
        # Long stretches can overlap, so that their total is the square of the function's size.
        self.allowance = _LONG * len(pair.after.steps)

    def path(self, program: Program, position: int, value: int, end: int) -> list[int] | None:
        """The positions from one to another, both included, while the flags keep this value."""
        steps, path, bit = program.steps, [position], 1 << value
        for _ in range(min(len(steps), max(_LONG, self.allowance))):
            if position == end:
                self.allowance -= len(path)
                return path
            step = steps[position]
            if step.flow is NEXT or not FLAG_SETS[step.condition] & bit:
                position += 1
            elif step.flow is BRANCH:
                position = program.targets[position][0]
            else:
                break
            path.append(position)
        self.allowance -= len(path)
        return None

    def plan(self, end: StretchEnd) -> _Run | None:
        stretch, steps = end.stretch, self.after.steps
        values = flags.values_of(flags.AFTER, end.relation) & flags.equal_values(stretch.relation)
        value = next(members(values), -1)
        if value < 0 or not (other_path := self.path(self.after, stretch.after, value, end.after)):
            return None
        ways = [
            (position, holds(steps[position].condition, value))
            for position in (other_path if end.has_executed else other_path[:-1])
            if steps[position].condition != AL and steps[position].flow is not BRANCH
        ]
        if self.ways.issuperset(ways) and self.parts[0]:
            return None
        if not (path := self.path(self.before, stretch.before, value, end.before)):
            return None
        stops = end.before, end.after
        if end.has_executed:
            flow = self.before.steps[end.before].flow
            if flow in (NEXT, CALL):
                stops = end.before + 1, end.after + 1
            elif flow in EXITS:
                stops = -1, -1
        if [stops[0]] == path or [stops[1]] == other_path:
            return None  # a side that starts at its checkpoint would not stop there
        self.ways.update(ways)
        for part, positions, stop in zip(self.parts, (path, other_path), stops, strict=True):
            part.update(positions, [stop] * (stop >= 0))
        return _Run((stretch.before, stretch.after), stops, value, ways)


@lru_cache(maxsize=4096)
def _inputs(seed: int, flag_value: int) -> Inputs:
    return Inputs(seed, {FLAGS_WORD: flag_value << 28})


def run_stretches(pair: Pair, walk: Walk, seed: int) -> tuple[Coverage, list[tuple[Inputs, Start]]]:
    """The coverage, and the runs whose sides differed where the walk says that they cannot."""
    before, after = pair.before, pair.after
    planner = _Planner(pair)
    runs = [run for end in walk.ends if (run := planner.plan(end))]
    old, new = (
        assemble(
            program,
            only=planner.parts[side],
            checkpoints={run.stops[side] for run in runs} | {run.start[side] for run in runs},
        )
        for side, program in enumerate((before, after))
    )
    run_old, run_new = machine_for(old, 0).run, machine_for(new, 1).run
    coverage, suspects = Coverage(), []
    covered: set[_Way] = set()
    for number, (start, stops, value, ways) in enumerate(runs):
        for attempt in range(_ATTEMPTS):
            inputs = _inputs(1 + (seed * 7919 + number) * _ATTEMPTS + attempt, value)
            first = run_old(old, inputs, start[0], checkpoint=stops[0])
            second = run_new(new, inputs, start[1], checkpoint=stops[1], original=first)
            coverage.runs += 1
            if End.CANNOT_RUN in (first.end, second.end):
                coverage.not_run.append(first.target or second.target)
                break
            if first.end is End.FAULT:
                continue
            if checkpoint_differences(before, first, second):
                suspects.append((inputs, start))
            elif first.end is not End.OUT_OF_FUEL:
                covered.update(ways)
                break
    coverage.predicated = sum(step.flow is not BRANCH for step in after.steps if not step.executes)
    coverage.both_ways = sum(executes and (at, False) in covered for at, executes in covered)
    return coverage, suspects
