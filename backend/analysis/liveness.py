"""Liveness within a block, by the operands' declarations, aware of predicates."""

from collections.abc import Callable, Sequence

from backend.mir.instruction import Instruction, Operation
from backend.mir.model import Block
from backend.mir.operands import DEF, IMPLICIT, UNDEF
from isa.conditions import AL, EVERY_VALUE, FLAG_SETS, members
from isa.registers import CPSR, EVERY_UNIT, LR, PC, UNIT_COUNT
from isa.row import BRANCH, DECLARED, EXITS, Flow

# One integer holds sixteen sets of units, one for each flag value. Multiplying a set by
# `_UNDER[c]` copies it into the places of the values under which condition `c` holds.
_UNDER = [sum(1 << UNIT_COUNT * value for value in members(each)) for each in FLAG_SETS]


def _under_any(sets: int) -> int:
    for half in (8, 4, 2, 1):
        sets |= sets >> UNIT_COUNT * half
    return sets & EVERY_UNIT


def _real_uses(op: Operation) -> int:
    """Its uses, less those that only say that a skipped definition keeps the old value."""
    if op.flow in DECLARED or not op.uses & op.defs:
        return op.uses & EVERY_UNIT
    uses = 0
    for operand in op.operands:
        only_kept = operand.flags & IMPLICIT and not operand.units & ~op.defs
        if not operand.flags & (DEF | UNDEF) and not only_kept:
            uses |= operand.units
    return uses & EVERY_UNIT


def needed_when_skipped(
    instructions: Sequence[Instruction], live_out: int, live_in: Callable[[int], int]
) -> dict[int, int]:
    """For each predicated instruction, the units that it writes but must keep when skipped.

    In `r0 = 1 if eq; r0 = 2 if ne` the first keeps nothing that is needed, and the second does.
    """
    always = _UNDER[AL]
    live = live_out * always
    needed = {}
    for index in reversed(range(len(instructions))):
        op = instructions[index].op
        if op.is_debug or op.row.is_bundle:
            continue
        executed = _UNDER[op.condition]
        written = (op.defs | op.clobbers) & EVERY_UNIT
        when_skipped = live & EVERY_UNIT * (always - executed)
        if op.condition != AL and written:
            needed[index] = _under_any(when_skipped) & written
        if op.flow is BRANCH:
            live = when_skipped | live_in(op.blocks[0]) * executed
        elif op.flow in EXITS and op.flow is not Flow.JUMP:
            live = when_skipped
        elif written & CPSR:
            live = when_skipped | (_under_any(live) & ~written) * executed
        else:
            live &= ~(written * executed)
        for target in op.targets if op.flow is not BRANCH else ():
            live |= live_in(target) * executed
        live |= (op.uses & EVERY_UNIT if op.condition == AL else _real_uses(op)) * executed
        if FLAG_SETS[op.condition] != EVERY_VALUE:
            live |= CPSR * always
    return needed


def defined_after(op: Operation, defined: int) -> int:
    """Which units hold a value after the instruction, whether or not it is ever used."""
    return (defined if op.condition != AL else defined & ~op.clobbers) | op.defs


def defined_at_end(block: Block) -> int:
    """Less what its exits change, which no successor sees."""
    defined = block.live_ins.units
    for instruction in block.instructions:
        if instruction.op.flow not in EXITS:
            defined = defined_after(instruction.op, defined)
    return defined


def handed_back(op: Operation, restored: int) -> int:
    """What a return or a tail call needs without declaring it, in a function that has a frame."""
    if not restored or op.flow not in (Flow.RETURN, Flow.TAIL_CALL):
        return 0
    return restored if op.defs & PC else restored | LR


def live_before(instructions: Sequence[Instruction], live_out: int) -> int:
    live = live_out
    for instruction in reversed(instructions):
        op = instruction.op
        if op.condition == AL:
            live &= ~(op.defs | op.clobbers)
        live |= op.uses
    return live
