"""Directed runs: each stretch of the proof that holds a predicate, on unicorn.

The walk says where a stretch starts on both sides, which flag values lead along it, and which
registers must be equal at its end. These runs check the encodings, the IT blocks and the prover.
"""

from typing import NamedTuple

from emulator import relation as flags
from emulator.assembler import assemble
from emulator.compare import checkpoint_differences
from emulator.inputs import FLAGS_WORD, Inputs
from emulator.machine import machine_for
from emulator.outcome import End
from emulator.pair import Pair, Start
from emulator.program import Program
from emulator.proof import State, Walk
from emulator.verdict import Coverage
from isa.conditions import AL, FLAG_SETS, members
from isa.row import Flow

_Way = tuple[int, bool]  # a predicated step, and whether it executes


class _Run(NamedTuple):
    start: Start
    stops: Start  # -1 where the stretch leaves the function or chooses a target
    value: int
    clean: int
    ways: list[_Way]


def _path(program: Program, position: int, value: int, end: int) -> list[int] | None:
    """The positions from one to another, both included, while the flags keep this value."""
    steps, path, bit = program.steps, [position], 1 << value
    while position != end:
        step = steps[position]
        if step.flow is Flow.NEXT or not FLAG_SETS[step.condition] & bit:
            position += 1
        elif step.flow is Flow.BRANCH and len(path) < len(steps):
            position = program.targets[position][0]
        else:
            return None
        path.append(position)
    return path


def _plan(
    pair: Pair, end: State, covered: set[_Way], parts: tuple[set[int], set[int]]
) -> _Run | None:
    before, after, stretch = pair.before, pair.after, end.stretch
    values = flags.values_of(flags.AFTER, end.relation) & flags.equal_values(stretch.relation)
    value = next(members(values), None)
    other_path = None if value is None else _path(after, stretch.after, value, end.after)
    if value is None or other_path is None:
        return None
    steps = after.steps
    ways = [
        (position, bool(FLAG_SETS[steps[position].condition] >> value & 1))
        for position in (other_path if end.has_executed else other_path[:-1])
        if steps[position].condition != AL and steps[position].flow is not Flow.BRANCH
    ]
    if covered.issuperset(ways) and parts[0]:
        return None
    path = _path(before, stretch.before, value, end.before)
    if path is None:
        return None
    stops = end.before, end.after
    if end.has_executed:
        goes_on = before.steps[end.before].flow in (Flow.NEXT, Flow.CALL)
        stops = (end.before + 1, end.after + 1) if goes_on else (-1, -1)
        if before.steps[end.before].flow in (Flow.TABLE, Flow.ZERO_BRANCH, Flow.ASM, Flow.OPAQUE):
            stops = end.before, end.after
    if (len(path) == 1 and stops[0] == end.before) or (
        len(other_path) == 1 and stops[1] == end.after
    ):
        return None  # a side that starts at its checkpoint would not stop there
    covered.update(ways)
    for part, positions, stop in zip(parts, (path, other_path), stops, strict=True):
        part.update(positions, [stop] * (stop >= 0))
    return _Run((stretch.before, stretch.after), stops, value, ~end.dirty, ways)


def run_stretches(pair: Pair, walk: Walk, seed: int) -> tuple[Coverage, list[tuple[Inputs, Start]]]:
    """The coverage, and the runs whose sides differed where the walk says that they cannot."""
    before, after = pair.before, pair.after
    planned: set[_Way] = set()
    parts: tuple[set[int], set[int]] = set(), set()
    runs = [run for end in walk.ends if (run := _plan(pair, end, planned, parts))]
    images = [
        assemble(
            program,
            only=parts[side],
            checkpoints={run.stops[side] for run in runs} | {run.start[side] for run in runs},
        )
        for side, program in enumerate((before, after))
    ]
    machines = [machine_for(image, side) for side, image in enumerate(images)]
    coverage, suspects = Coverage(), []
    covered: set[_Way] = set()
    for number, run in enumerate(runs):
        # A random pointer can fault, by misalignment or by hitting the code, so try a few.
        for attempt in range(4):
            inputs = Inputs(1 + (seed * 7919 + number) * 4 + attempt, {FLAGS_WORD: run.value << 28})
            first, second = (
                machines[side].run(
                    images[side], inputs, run.start[side], checkpoint=run.stops[side]
                )
                for side in (0, 1)
            )
            coverage.runs += 1
            if first.end is End.CANNOT_RUN or second.end is End.CANNOT_RUN:
                coverage.not_run.append(first.target or second.target)
                break
            if first.end is End.FAULT:
                continue
            if checkpoint_differences(before, first, second, run.clean):
                suspects.append((inputs, run.start))
            elif first.end is not End.OUT_OF_FUEL:
                covered.update(run.ways)
                break
    predicated = [
        position
        for position, step in enumerate(after.steps)
        if step.condition != AL and step.flow is not Flow.BRANCH
    ]
    coverage.predicated = len(predicated)
    coverage.both_ways = sum({(each, False), (each, True)} <= covered for each in predicated)
    return coverage, suspects
