"""Where the walks part: run both sides on symbolic values until they meet again.

Opcodes stay uninterpreted, so two values are known to be equal only if they are the same formula
of the same inputs. That is enough for speculated, reordered, dropped and re-encoded instructions.
Neither side goes past anything that can be observed other than a plain load or store.

The sides meet at two positions that hold the same step, if memory is the same term and the after
side has loaded from nowhere new. Registers that differ there become dirty. Liveness only chooses
*which* meeting to take, so an error in it cannot make a proof wrong.
"""

import re
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import NamedTuple

from emulator.code.effects import (
    Step,
    constant_of,
    formula,
    input_units,
    is_copy,
    is_same,
    output_units,
)
from emulator.code.program import DEAD_END, END, FLAG_BITS, MARKERS, SPIN, Program
from emulator.prove import relation as flags
from emulator.prove.relation import AFTER, BEFORE, FLAGS
from isa.conditions import EVERY_VALUE, FLAG_SETS, FLAGS_TESTED, members
from isa.registers import PC
from isa.row import Flow

LONGEST_BRIDGE = 48  # steps on each side
MOST_WORK = 6000  # steps over all paths

_ANYTHING = -1  # an undefined value of the original, which may be taken to equal any other
_COMMUTATIVE = re.compile(r"(add|and|orr|eor|mul) _, _, _|(tst|teq|cmn) _, _")


class Meeting(NamedTuple):
    before: int
    after: int
    relation: int
    dirty: int
    initial_relation: int  # the flags, where the walks parted, that lead here
    same_results: list[tuple[int, int]]  # steps that computed the same value on the way


@dataclass(frozen=True)
class _Machine:
    """One side's symbolic state. Terms are small integers."""

    position: int
    registers: dict[int, int]  # by unit, where it has been written
    flags: dict[int, int]  # likewise
    memory: int = 0
    loads: frozenset[int] = frozenset()
    results: tuple[tuple[int, int], ...] = ()  # (term, position)
    computed_flags: frozenset[int] = frozenset()


@dataclass(frozen=True)
class _Path:
    relation: int  # of the flags where the walks parted
    assumed: dict[int, bool]  # of flags computed since
    now: tuple[_Machine, _Machine]
    visited: tuple[tuple[_Machine, ...], tuple[_Machine, ...]]  # at steps that execute


class _Bridge:
    def __init__(
        self, before: Program, after: Program, relation: int, dirty: int, *, is_patient: bool
    ) -> None:
        self.programs = before, after
        self.is_patient = is_patient
        self.dirty = dirty | PC
        self.differing_flags = sum(f for f in FLAGS if relation & ~flags.agreeing_on(f))
        self.terms: dict[Hashable, int] = {"memory": 0}
        self.bundles: dict[int, list[int]] = {}

    def term(self, *parts: Hashable) -> int:
        return self.terms.setdefault(parts, len(self.terms))

    def register(self, side: int, machine: _Machine, unit: int) -> int:
        if unit in machine.registers and 1 << unit != PC:
            return machine.registers[unit]
        return self.term("register", unit, side if self.dirty >> unit & 1 else None)

    def flag(self, side: int, machine: _Machine, flag: int) -> int:
        if flag in machine.flags:
            return machine.flags[flag]
        return self.term("flag", flag, side if flag & self.differing_flags else None)

    def execute(self, side: int, machine: _Machine, step: Step) -> _Machine:
        text = formula(step)
        undefined = _ANYTHING if side == BEFORE else self.term("undefined", len(self.terms))
        inputs = [
            undefined if step.undefined_reads >> unit & 1 else self.register(side, machine, unit)
            for units in input_units(step)
            for unit in members(units)
        ]
        outputs = [unit for units in output_units(step) for unit in members(units)]
        kept = [self.register(side, machine, unit) for unit in members(step.reads & step.writes)]
        read_flags = [self.flag(side, machine, f) for f in FLAGS if f & step.flags_read]
        ordered = sorted(inputs) if _COMMUTATIVE.fullmatch(text) else inputs
        action = self.term(text, *ordered, *read_flags, *(kept if "." in repr(step.key) else ()))
        result = self.term(action, machine.memory) if step.loads or step.stores else action

        values = [self.term(result, index) for index in range(len(outputs))]
        if step.op.opcode == "IMPLICIT_DEF":
            values = [undefined] * len(outputs)
        elif is_copy(step) and len(inputs) == len(outputs):
            values = inputs
        elif text == "COPY _ _" and len(outputs) == 1:
            self.bundles[result] = inputs  # a virtual register is one unit, however wide
            values = [result]
        elif text == "COPY _ _" and len(self.bundles.get(inputs[0], ())) == len(outputs):
            values = self.bundles[inputs[0]] if len(inputs) == 1 else values
        elif (constant := constant_of(step)) is not None:
            values = [self.term(constant, "constant")]
        new_flags = {f: self.term(result, "flag", f) for f in FLAGS if f & step.flags_written}
        for flag in (f for f in FLAGS if f & step.flags_maybe):
            new_flags[flag] = self.term(result, "flag", flag, self.flag(side, machine, flag))
        return _Machine(
            machine.position + 1,
            machine.registers | dict(zip(outputs, values, strict=True)),
            machine.flags | new_flags,
            result if step.stores else machine.memory,
            machine.loads | {action} if step.loads else machine.loads,
            (*machine.results, (result, machine.position)),
            machine.computed_flags.union(new_flags.values()),
        )

    def split(self, path: _Path, side: int, condition: int) -> bool | list[_Path]:
        """Whether the condition holds on this path, or else paths on which more is known."""
        machine = path.now[side]
        written = sum(machine.flags)
        initial = flags.forgetting(path.relation, side, written)
        possible = flags.values_of(side, initial)
        for flag, term in machine.flags.items():
            if term in path.assumed:
                possible &= flags.values_with(flag) ^ (0 if path.assumed[term] else EVERY_VALUE)
        holding = possible & FLAG_SETS[condition]
        if holding in (0, possible):
            return bool(holding)
        tested = FLAGS_TESTED[condition]
        for flag, term in machine.flags.items():
            if flag & tested and term not in path.assumed:
                return [replace(path, assumed=path.assumed | {term: on}) for on in (False, True)]
        values = flags.values_of(side, path.relation)
        halves = [FLAG_SETS[condition]] if not tested & written else map(flags.values_with, FLAGS)
        chosen = flags.where(side, next(each for each in halves if 0 != each & values != values))
        return [replace(path, relation=path.relation & half) for half in (chosen, ~chosen)]

    def is_stuck(self, path: _Path, side: int) -> bool:
        visited = path.visited[side]
        if not visited or visited[-1] is not path.now[side]:
            return False
        program, position = self.programs[side], visited[-1].position
        step = program.steps[position]
        observable = step.flow is not Flow.NEXT or step.ordered
        return (
            observable
            or program.instructions[position].is_volatile
            or len(visited) > LONGEST_BRIDGE
        )

    def advance(self, path: _Path, side: int) -> list[_Path]:
        """Take one side on to the next step that it executes, or split the path on the way."""
        program, machine = self.programs[side], path.now[side]

        def at(new: _Machine, *, arrived: bool) -> _Path:
            now, visited = list(path.now), list(path.visited)
            now[side] = new
            visited[side] += (new,) * arrived
            return replace(path, now=(now[0], now[1]), visited=(visited[0], visited[1]))

        if path.visited[side] and path.visited[side][-1] is machine:
            machine = self.execute(side, machine, program.steps[machine.position])
        taken = set()
        while True:
            step = program.steps[machine.position]
            holds = self.split(at(machine, arrived=False), side, step.condition)
            if isinstance(holds, list):
                return holds
            position = machine.position + 1
            if holds and step.flow is not Flow.BRANCH:
                return [at(replace(machine), arrived=True)]
            if holds:
                looping = machine.position in taken
                taken.add(machine.position)
                position = program.spin if looping else program.targets[machine.position][0]
            machine = replace(machine, position=position)

    def meeting(
        self, path: _Path, first: _Machine, second: _Machine, *, forced: bool
    ) -> Meeting | None:
        before, after = self.programs
        step, other = before.steps[first.position], after.steps[second.position]
        if first.memory != second.memory or not second.loads <= first.loads:
            return None
        if not is_same(step, other) or (step.op in MARKERS and step.op is not SPIN.op):
            return None
        dirty = self.dirty & ~PC
        for unit in first.registers.keys() | second.registers.keys():
            value = self.register(BEFORE, first, unit)
            alike = value in (_ANYTHING, self.register(AFTER, second, unit))
            dirty = dirty & ~(1 << unit) if alike else dirty | 1 << unit
        differing = sum(
            f for f in FLAGS if self.flag(BEFORE, first, f) != self.flag(AFTER, second, f)
        )
        if not forced:
            if self.is_patient and not all(
                each.computed_flags >= path.assumed.keys() for each in (first, second)
            ):
                return None
            live = before.live_if_executed(first.position, before.live)
            live |= after.live_if_executed(second.position, after.live)
            if live & (dirty << FLAG_BITS | differing):
                return None
        written = sum(first.flags), sum(second.flags)
        relation = flags.after_writes(path.relation, *written, written[0] & written[1] & ~differing)
        for side, machine in enumerate((first, second)):
            for flag, term in machine.flags.items():
                if term in path.assumed:
                    having = flags.where(side, flags.values_with(flag))
                    relation &= having if path.assumed[term] else ~having
        positions = dict(first.results)
        same = [(positions[term], at) for term, at in second.results if term in positions]
        return Meeting(first.position, second.position, relation, dirty, path.relation, same)

    def newest_meeting(self, path: _Path, side: int) -> Meeting | None:
        newest = path.now[side]
        if not path.visited[side] or path.visited[side][-1] is not newest:
            return None
        for other in path.visited[1 - side]:
            first, second = (newest, other) if side == BEFORE else (other, newest)
            if found := self.meeting(path, first, second, forced=False):
                return found
        return None


def find_meetings(
    before: Program, after: Program, position: int, other_position: int, relation: int, dirty: int
) -> list[Meeting] | None:
    """A meeting for every path from here, or None if some path has none.

    A meeting forgets the path that led to it. So where one side has branched on a comparison that
    the other has yet to make, as when code was hoisted above it, a later meeting is tried first.
    """
    for is_patient in (True, False):
        bridge = _Bridge(before, after, relation, dirty, is_patient=is_patient)
        if (meetings := _explore(bridge, position, other_position, relation)) is not None:
            return meetings
    return None


def _explore(
    bridge: _Bridge, position: int, other_position: int, relation: int
) -> list[Meeting] | None:
    before = bridge.programs[BEFORE]
    first, second = _Machine(position, {}, {}), _Machine(other_position, {}, {})
    pending = [_Path(relation, {}, (first, second), ((first,), (second,)))]
    meetings: list[Meeting] = []
    for _ in range(MOST_WORK):
        if not pending:
            return meetings
        path = pending.pop()
        stuck = [bridge.is_stuck(path, side) for side in (BEFORE, AFTER)]
        if stuck[BEFORE] and before.steps[path.now[BEFORE].position].op in (DEAD_END.op, END.op):
            continue
        if all(stuck):
            found = bridge.meeting(path, *path.now, forced=True)
            if found is None:
                return None
            meetings.append(found)
            continue
        behind = len(path.visited[AFTER]) < len(path.visited[BEFORE])
        side = AFTER if stuck[BEFORE] or (behind and not stuck[AFTER]) else BEFORE
        for each in bridge.advance(path, side):
            if found := bridge.newest_meeting(each, side):
                meetings.append(found)
            else:
                pending.append(each)
    return None
