"""Which no-wrap flags hold for a loop's recurrences.

`nsw` on an instruction says only that *its* result is poison on overflow. To say that the
recurrence never overflows, that poison must cause undefined behaviour on every iteration: the
instruction, and a use of its result as an address, must both be certain to execute. Each
instruction has a record of its own, so a flag never passes to an equal expression that lacks it.
"""

import re
from collections.abc import Hashable, Iterator
from dataclasses import dataclass

from backend.analysis.control_flow import ControlFlow
from backend.analysis.graphs import Loop, post_order
from backend.analysis.ssa import incoming
from backend.mir.instruction import Operation
from backend.mir.operands import DEF
from isa.conditions import AL
from isa.row import Flow

_ADDITION = re.compile(r"(?:t2?)?(ADD|SUB)(?:ri|ri12|rr|i3|i8)")
_PASSES_POISON_ON = re.compile(r"COPY|(?:t2?)?(ADD|SUB|RSB|MUL|MLA|MOV[rs]|LSL|EOR|MVN|[SU]XT)\w*")
_NO_WRAP = ("nuw", "nsw")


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
        why = f" ({' and '.join(doubts)}: its poison need not reach an address)" * bool(doubts)
        value = f"{{{self.start},+,{self.step}}}{proven}"
        return f"{self.register} = {value} in bb.{self.loop.header}{why}"


def _addends(op: Operation) -> list[tuple[str, str]]:
    """The ways of reading it as `base + amount`."""
    match = _ADDITION.fullmatch(op.opcode)
    if not match or op.condition != AL or op.kinds[0] != "v":
        return []
    first = 1 + op.row.sets_flags_outside_it
    left, right = map(str, op.values[first : first + 2])
    return [(left, right), (right, left)] if match[1] == "ADD" else [(left, "-" + right)]


def _address_units(op: Operation) -> int:
    units = 0
    for field, span in op.row.spans if op.row.loads or op.row.stores else ():
        for each in op.operands[span] if field.name[0] == "[" else ():
            units |= each.units
    return units if op.condition == AL else 0


class Recurrences:
    def __init__(self, flow: ControlFlow) -> None:
        self.flow = flow
        self.flags: dict[Hashable, set[str]] = {}

    def record_key(self, register: str, _start: str, _step: str) -> Hashable:
        return register

    def certain_to_execute(self, loop: Loop) -> Iterator[Operation]:
        """The instructions that every iteration runs, once it has begun, in order."""
        flow, dominates = self.flow, self.flow.dominators.dominates
        inner = {each.header for each in flow.loops if each.blocks < loop.blocks}
        ends = [each for each in loop.blocks if not loop.blocks.issuperset(flow.successors[each])]
        ends += loop.latches
        within = {
            each: [to for to in flow.successors[each] if to in loop.blocks] for each in loop.blocks
        }
        for number in reversed(post_order(within, [loop.header])):
            if number in inner:
                return  # which might never end
            is_certain = all(dominates(number, end) for end in ends)
            for instruction in flow.blocks[number].instructions:
                op = instruction.op
                if op.flow not in (
                    Flow.NEXT,
                    Flow.NO_CODE,
                    Flow.BRANCH,
                    Flow.ZERO_BRANCH,
                    Flow.TABLE,
                ):
                    return  # control might never come back from it
                if is_certain:
                    yield op

    def poison_is_fatal(self, source: Operation, loop: Loop) -> bool:
        poisoned = 0
        for op in self.certain_to_execute(loop):
            if _address_units(op) & poisoned:
                return True
            if op is source or (op.uses & poisoned and _PASSES_POISON_ON.fullmatch(op.opcode)):
                poisoned |= op.operands[0].units if op.kinds[0] == "v" and op.condition == AL else 0
        return False

    def of_loop(self, loop: Loop) -> Iterator[Recurrence]:
        blocks = [block for number, block in self.flow.blocks.items() if number in loop.blocks]
        ops = [each.op for block in blocks for each in block.instructions]
        defined = {str(each.value): op for op in ops for each in op.operands if each.flags & DEF}
        for name, op in list(defined.items()):
            if op.opcode == "COPY" and op.kinds == "vv" and str(op.values[1]) in defined:
                defined[name] = defined[str(op.values[1])]

        def is_invariant(amount: str) -> bool:
            return amount.removeprefix("-") not in defined

        known: dict[str, tuple[str, str]] = {}
        for op in (
            each.op
            for each in self.flow.blocks[loop.header].instructions
            if each.op.opcode == "PHI"
        ):
            starts = {
                str(value.value) for value, source in incoming(op) if source not in loop.blocks
            }
            nexts = {str(value.value) for value, source in incoming(op) if source in loop.blocks}
            update = defined.get(nexts.pop()) if len(starts) == len(nexts) == 1 else None
            for base, amount in _addends(update) if update else ():
                if base == op.values[0] and is_invariant(amount):
                    known[base] = starts.pop(), amount
                    yield Recurrence(base, loop, *known[base], (), set())
        for op in ops:
            for base, amount in _addends(op):
                if base in known and is_invariant(amount):
                    register = str(op.values[0])
                    known[register] = (
                        f"{known[base][0]}+{amount}".replace("+-", "-"),
                        known[base][1],
                    )
                    claimed = tuple(flag for flag in op.flags if flag in _NO_WRAP)
                    holding = self.flags.setdefault(
                        self.record_key(register, *known[register]), set()
                    )
                    holding.update(claimed if claimed and self.poison_is_fatal(op, loop) else ())
                    yield Recurrence(register, loop, *known[register], claimed, holding)

    def find(self) -> list[Recurrence]:
        return [each for loop in self.flow.loops for each in self.of_loop(loop)]
