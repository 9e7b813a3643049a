"""The ways that a step can go, by which a search measures how much of the code it has tried."""

from collections.abc import Iterator

from backend.analysis.dataflow import solve
from emulator.code.program import Program
from emulator.run.outcome import Probe
from isa.conditions import AL, EQ, EVERY_VALUE, FLAG_SETS, GE, GT, HI, HS, LE, LO, LS, LT, holds
from isa.registers import CORE
from isa.row import Flow

SKIPPED, EXECUTED, ARRIVED, TIED = range(4)  # the last: it tests an order, and finds equality
_ORDERS = frozenset((HS, LO, HI, LS, GE, LT, GT, LE))

Way = tuple[int, int, int]  # side, position, and how that step went


def positions_to_probe(program: Program) -> set[int]:
    probed = set(program.graph.loop_heads)
    for position, step in enumerate(program.steps):
        if step.condition != AL or step.flow is Flow.ZERO_BRANCH:
            probed.add(position)
        elif step.flow in (Flow.TABLE, Flow.ASM):
            probed.update(program.targets.get(position, ()))
    return probed


def ways_taken(side: int, program: Program, probes: list[Probe]) -> set[Way]:
    ways = set()
    for probe in probes:
        position, step = probe.position, program.steps[probe.position]
        executes = holds(step.condition, probe.flags)
        if step.flow is Flow.ZERO_BRANCH and step.op.values[0] in CORE:
            executes = bool(probe.state[CORE.index(str(step.op.values[0]))])
        ways |= {(side, position, int(executes)), (side, position, ARRIVED)}
        if holds(EQ, probe.flags):
            ways.add((side, position, TIED))
    return ways


def possible_ways(side: int, program: Program, position: int, values: int) -> set[Way]:
    """Each way that a step can go from here, as far as conditions alone tell."""
    ways: set[tuple[int, int]] = set()

    def onward(position: int, values: int) -> Iterator[tuple[int, int]]:
        step = program.steps[position]
        holding = values & FLAG_SETS[step.condition]
        if step.condition != AL:
            ways.update((position, way) for way, e in enumerate((values & ~holding, holding)) if e)
            if step.condition in _ORDERS and values & FLAG_SETS[EQ]:
                ways.add((position, TIED))
            if values & ~holding:
                yield position + 1, values & ~holding
        elif step.flow is Flow.ZERO_BRANCH:
            ways.update([(position, SKIPPED), (position, EXECUTED)])
        if holding:
            if step.flow not in (Flow.NEXT, Flow.BRANCH, Flow.ZERO_BRANCH):
                elsewhere = [
                    to
                    for to in program.following(position)
                    if to != position + 1 or step.flow is Flow.TABLE
                ]
                ways.update((target, ARRIVED) for target in elsewhere)
            after = EVERY_VALUE if step.flags_written else holding
            yield from ((target, after) for target in program.following(position))

    solve({position: values} if values else {}, onward, int.__or__)
    return {(side, *way) for way in ways}
