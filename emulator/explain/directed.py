"""Directed runs: each stretch of the proof that holds a predicate, on unicorn.

The walk says where a stretch starts on both sides, which flag values lead along it, and which
registers must be equal at its end. These runs check the encodings, the IT blocks and the prover.

Many stretches occur again elsewhere. The inputs of a run depend only on its instructions, so
one whose sides have agreed need not be assembled and run again. For the same reason, one that the
pass has not changed is run on only one side.
"""

from collections.abc import Hashable
from functools import lru_cache
from typing import NamedTuple

from backend.memo import memoised
from emulator.code.program import Program
from emulator.code.step import Step
from emulator.encode.assembler import AssembledCode, assemble
from emulator.kernel import relation as flags
from emulator.kernel.walk import StretchEnd, Walk
from emulator.run.compare import checkpoint_differences
from emulator.run.cpu import interrupts_held
from emulator.run.inputs import FLAGS_WORD, Inputs
from emulator.run.machine import FUEL, Machine
from emulator.run.outcome import End
from emulator.run.pair import Pair, Start
from emulator.verdict import Coverage
from isa.conditions import AL, FLAG_SETS, holds, members
from isa.row import BRANCH, CALL, EXITS, NEXT

_LONG = 32  # steps in a stretch
_ATTEMPTS = 4  # since a random pointer can fault, by misalignment or by hitting the code
_MOST_FOR_A_STEP = 4  # instructions, as when a far branch or a pseudo is laid out
_MOST_REMEMBERED = 50_000
_SELF_CONTAINED = "rSDQFni"  # kinds of operand whose value says all

_Way = tuple[int, bool]  # a predicated step, and whether it executes
_agreeing: dict[Hashable, int] = {}  # stretches, each with how many attempts it took


class _Text(NamedTuple):
    """All that the outcome of a run depends on."""

    before: str
    after: str
    mode: tuple[int, ...]


class _Run(NamedTuple):
    paths: tuple[list[int], list[int]]  # the positions that it passes or executes
    stops: Start  # -1 where the stretch leaves the function
    value: int
    ways: list[_Way]

    @property
    def start(self) -> Start:
        return self.paths[0][0], self.paths[1][0]


class _Planner:
    """Chooses the stretches that take some predicated step in a new way."""

    def __init__(self, pair: Pair) -> None:
        self.before, self.after = pair.before, pair.after
        self.ways: set[_Way] = set()
        self.has_a_run = False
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

    def trim(self, paths: tuple[list[int], list[int]], *, also_the_end: bool) -> None:
        """Take off what both sides begin and end with, and execute whatever the flags."""
        (old, new), steps, others = paths, self.before.steps, self.after.steps
        while also_the_end and min(len(old), len(new)) > 2:
            if not (steps[old[-2]].is_plain and others[new[-2]].is_plain):
                break
            del old[-1], new[-1]
        while min(len(old), len(new)) > 2 and steps[old[0]].is_plain and others[new[0]].is_plain:
            del old[0], new[0]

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
        if self.ways.issuperset(ways) and self.has_a_run:
            return None
        if not (path := self.path(self.before, stretch.before, value, end.before)):
            return None
        flow = self.before.steps[end.before].flow
        needs_the_end = not ways or steps[end.after].condition != AL or len(path) == 1
        executes = end.has_executed and needs_the_end and (flow in (NEXT, CALL) or flow in EXITS)
        if ways:
            self.trim((path, other_path), also_the_end=not executes)
        if executes:
            stops = (-1, -1) if flow in EXITS else (end.before + 1, end.after + 1)
        else:
            stops = path.pop(), other_path.pop()
        if not (path and other_path):
            return None  # a side that starts at its checkpoint would not stop there
        self.ways.update(ways)
        self.has_a_run = True
        return _Run((path, other_path), stops, value, ways)


@lru_cache(maxsize=4096)
def _inputs(seed: int, flag_value: int) -> Inputs:
    return Inputs(seed, {FLAGS_WORD: flag_value << 28})


@memoised(1 << 16)
def _identity(step: Step) -> str:
    op = step.op
    operands = step.key if op.kinds.strip(_SELF_CONTAINED) else (op.opcode, op.values)
    return repr((operands, step.condition, step.flags_written, step.writes))


def _text_of(pair: Pair, run: _Run) -> _Text:
    old, new = pair.before, pair.after
    return _Text(
        "".join([_identity(old.steps[each]) for each in run.paths[0]]),
        "".join([_identity(new.steps[each]) for each in run.paths[1]]),
        (run.value, new.is_thumb, new.function.target.is_big_endian, run.stops[0] < 0),
    )


def run_stretches(pair: Pair, walk: Walk, seed: int) -> tuple[Coverage, list[tuple[Inputs, Start]]]:
    """The coverage, and the runs whose sides differed where the walk says that they cannot."""
    planner, coverage = _Planner(pair), Coverage()
    covered: set[_Way] = set()
    new: list[tuple[_Run, _Text]] = []
    # The stretches at the entry come last, as one is run even with no predicate if none else is.
    ends = sorted(walk.ends, key=lambda each: not each.stretch.waypoint)
    for run in filter(None, map(planner.plan, ends)):
        if attempts := _agreeing.get((seed, text := _text_of(pair, run))):
            coverage.runs += attempts
            covered.update(run.ways)
        else:
            new.append((run, text))
    with interrupts_held:
        suspects = _run_all(pair, new, seed, coverage, covered) if new else []
    conditional = [each for each in pair.after.steps if not each.executes]
    coverage.predicated = sum(each.flow is not BRANCH for each in conditional)
    coverage.both_ways = sum(executes and (at, False) in covered for at, executes in covered)
    return coverage, suspects


def _image(program: Program, side: int, runs: list[_Run]) -> AssembledCode:
    ends = {at for run in runs for at in (run.start[side], run.stops[side]) if at >= 0}
    return assemble(program, only=ends.union(*(e.paths[side] for e in runs)), checkpoints=ends)


def _run_all(
    pair: Pair, runs: list[tuple[_Run, _Text]], seed: int, coverage: Coverage, covered: set[_Way]
) -> list[tuple[Inputs, Start]]:
    changed = [run for run, text in runs if text.before != text.after]
    old, new = _image(pair.before, 0, changed), _image(pair.after, 1, [run for run, _ in runs])
    run_old, run_new = Machine.for_image(old, 0).run, Machine.for_image(new, 1).run
    if len(_agreeing) > _MOST_REMEMBERED:
        _agreeing.clear()
    suspects = []
    for run, text in runs:
        start, stops = run.start, run.stops
        if attempts := _agreeing.get((seed, text)):
            coverage.runs += attempts
            covered.update(run.ways)
            continue
        fuel = FUEL + _MOST_FOR_A_STEP * max(map(len, run.paths))
        for attempt in range(1, _ATTEMPTS + 1):
            salt = seed * 7919 + len(text.before) + len(text.after)
            inputs = _inputs(salt * _ATTEMPTS + attempt, run.value)
            first = None
            if text.before != text.after:
                first = run_old(old, inputs, start[0], checkpoint=stops[0], fuel=fuel)
            second = run_new(new, inputs, start[1], checkpoint=stops[1], original=first, fuel=fuel)
            first = first or second
            coverage.runs += 1
            if End.CANNOT_RUN in (first.end, second.end):
                coverage.not_run.append(first.target or second.target)
                break
            if first.end is End.FAULT:
                continue
            if first is not second and checkpoint_differences(pair.before, first, second):
                suspects.append((inputs, start))
            elif first.end is not End.OUT_OF_FUEL:
                covered.update(run.ways)
                if not suspects:
                    _agreeing[seed, text] = attempt
                break
    return suspects
