"""Which no-wrap flags hold for a loop's recurrences.

`nsw` on an instruction says only that *its* result is poison on overflow. To say that the
recurrence never overflows, that poison must cause undefined behaviour on every iteration: the
instruction, and a use of its result as an address, must both be certain to execute. Each
instruction has a record of its own, so a flag never passes to an equal expression that lacks it.
"""

import heapq
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass

from backend.analysis.control_flow import ControlFlow
from backend.analysis.graphs import post_order
from backend.analysis.loops import Loop
from backend.analysis.ssa import incoming
from backend.mir.instruction import Operation
from backend.mir.operands import DEF, UNDEF
from isa.conditions import AL
from isa.row import Flow, Row

_PASSING_POISON_ON = ("add", "sub", "rsb", "mul", "mla", "mov", "lsl", "eor", "mvn", "sxt", "uxt")
_NO_WRAP = ("nuw", "nsw")
_ALWAYS_GO_ON = (Flow.NEXT, Flow.NO_CODE, Flow.BRANCH, Flow.ZERO_BRANCH, Flow.TABLE)


@dataclass
class Recurrence:
    """A value that is `start` on the first iteration, and changes by `step` on each."""

    register: str
    loop: Loop
    start: str
    step: str
    claimed: tuple[str, ...]
    holding: set[str]  # of the claimed flags

    def __str__(self) -> str:
        proven = "".join(f"<{flag}>" for flag in _NO_WRAP if flag in self.holding)
        doubts = [flag for flag in self.claimed if flag not in self.holding]
        why = f" ({' and '.join(doubts)}: its poison need not reach an address)" if doubts else ""
        value = f"{{{self.start},+,{self.step}}}{proven}"
        return f"{self.register} = {value} in bb.{self.loop.header}{why}"


def _addends(op: Operation) -> list[tuple[str, str]]:
    """The ways of reading it as `base + amount`."""
    if not op.row.sign or op.condition != AL or op.kinds[0] != "v":
        return []
    first = 1 + op.row.sets_flags_outside_it
    left, right = map(str, op.values[first : first + 2])
    return [(left, right), (right, left)] if op.row.sign > 0 else [(left, "-" + right)]


def _passes_poison_on(row: Row) -> bool:
    return row.is_copy or (row.operation.startswith(_PASSING_POISON_ON) and not row.select_index)


def _address_registers(op: Operation) -> tuple[int | str, ...]:
    accesses = (op.row.loads or op.row.stores) and op.condition == AL
    return op.values[op.row.address_span] if accesses and op.row.address_span else ()


class Recurrences:
    def __init__(self, flow: ControlFlow) -> None:
        self.flow = flow
        self.flags: dict[Hashable, set[str]] = {}
        self._rank = {
            number: -rank for rank, number in enumerate(post_order(flow.successors, [flow.entry]))
        }
        self._code = [
            (number, each.op)
            for number, block in flow.blocks.items()
            for each in block.instructions
        ]
        # By a register's name: where it is defined, and where something is added to it.
        self._definitions: dict[str, list[int]] = defaultdict(list)
        self._additions: dict[str, list[int]] = defaultdict(list)
        for position, (_, op) in enumerate(self._code if flow.loops else ()):
            for operand in op.operands:
                if operand.flags & DEF:
                    self._definitions[str(operand.value)].append(position)
            for base, _amount in _addends(op):
                self._additions[base].append(position)

    def record_key(self, register: str, _start: str, _step: str) -> Hashable:
        return register

    def certain_to_execute(self, loop: Loop) -> Iterator[Operation]:
        """The instructions that every iteration runs, once it has begun, in order."""
        flow, inner = self.flow, {each.header for each in loop.inner}
        for number in sorted([*loop.own_blocks, *inner], key=self._rank.__getitem__):
            if number in inner:
                return  # which might never end
            is_certain = all(flow.dominators.dominates(number, each) for each in loop.latches)
            for instruction in flow.blocks[number].instructions:
                if instruction.op.flow not in _ALWAYS_GO_ON:
                    return  # control might never come back from it
                if is_certain:
                    yield instruction.op
            if not all(each in loop for each in flow.successors[number]):
                return

    def poison_is_fatal(self, source: Operation, loop: Loop) -> bool:
        poisoned: set[int | str] = set()
        for op in self.certain_to_execute(loop):
            if not poisoned.isdisjoint(_address_registers(op)):
                return True
            read = (each.value for each in op.operands if not each.flags & (DEF | UNDEF))
            passes_on = not poisoned.isdisjoint(read) and _passes_poison_on(op.row)
            if (op is source or passes_on) and op.kinds[0] == "v" and op.condition == AL:
                poisoned.add(op.values[0])
        return False

    def _definition_in(self, loop: Loop, name: str) -> Operation | None:
        """None if it is invariant there. A sign before the name does not count."""
        positions = self._definitions.get(name.removeprefix("-"), ())
        found = (self._code[each] for each in reversed(positions))
        return next((op for number, op in found if number in loop), None)

    def _update_in(self, loop: Loop, name: str) -> Operation | None:
        """What defines the register, looking through copies."""
        op, seen = self._definition_in(loop, name), set()
        while op and op.row.is_copy and op.kinds == "vv" and op not in seen:
            seen.add(op)
            op = self._definition_in(loop, str(op.values[1]))
        return op

    def _of_phis(self, loop: Loop) -> Iterator[Recurrence]:
        for op in (each.op for each in self.flow.blocks[loop.header].instructions):
            pairs = incoming(op) if op.row.is_phi else []
            starts = {str(value.value) for value, source in pairs if source not in loop}
            nexts = {str(value.value) for value, source in pairs if source in loop}
            update = self._update_in(loop, nexts.pop()) if len(starts) == len(nexts) == 1 else None
            for base, amount in _addends(update) if update else ():
                if base == op.values[0] and not self._definition_in(loop, amount):
                    yield Recurrence(base, loop, starts.pop(), amount, (), set())

    def of_loop(self, loop: Loop) -> Iterator[Recurrence]:
        """Those of its PHIs, then in the order of the code those that add an invariant to one."""
        known = {each.register: each for each in self._of_phis(loop)}
        yield from known.values()
        pending = sorted(at for name in known for at in self._additions.get(name, ()))
        done = -1
        while pending:
            position = heapq.heappop(pending)
            number, op = self._code[position]
            if position <= done or number not in loop:
                continue
            done = position
            for base, amount in _addends(op):
                if base in known and not self._definition_in(loop, amount):
                    found = known[str(op.values[0])] = self._derived(op, known[base], amount)
                    yield found
                    for later in self._additions.get(found.register, ()):
                        heapq.heappush(pending, later)

    def _derived(self, op: Operation, base: Recurrence, amount: str) -> Recurrence:
        register, start = str(op.values[0]), f"{base.start}+{amount}".replace("+-", "-")
        claimed = tuple(flag for flag in op.flags if flag in _NO_WRAP)
        holding = self.flags.setdefault(self.record_key(register, start, base.step), set())
        holding.update(claimed if claimed and self.poison_is_fatal(op, base.loop) else ())
        return Recurrence(register, base.loop, start, base.step, claimed, holding)

    def find(self) -> list[Recurrence]:
        return [each for loop in self.flow.loops for each in self.of_loop(loop)]
