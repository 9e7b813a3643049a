"""Bring an edited block's liveness annotations back in line with its instructions."""

from collections.abc import Callable, Mapping
from functools import lru_cache

from backend.analysis.liveness import defined_after, handed_back, live_before, needed_when_skipped
from backend.mir import operands as operand
from backend.mir.instruction import Operation
from backend.mir.model import Block
from backend.mir.operands import DEAD, DEF, IMPLICIT, INTERNAL, KILLED, UNDEF
from isa import registers
from isa.conditions import AL
from isa.registers import CALLEE_SAVED, CPSR, EVERY_UNIT, RESERVED
from isa.row import DECLARED, Flow

_ALWAYS_LIVE = RESERVED | ~EVERY_UNIT  # virtual registers may live on


def refresh_liveness(
    block: Block, live_ins: Mapping[int, int], restored: int, *, tracked: bool
) -> None:
    """`live_ins` holds the units that are live into each successor."""
    live_out = 0 if tracked else EVERY_UNIT
    for units in live_ins.values():
        live_out |= units
    if tracked:
        block.live_ins = block.live_ins.including(_exposed_uses(block, restored))

    def live_in(number: int) -> int:
        return live_ins.get(number, 0) if tracked else live_out

    # What is declared on a call counts as an argument, which earlier instructions must then keep.
    while _declare_kept_values(block, _needed(block, live_out, live_in)):
        pass
    if tracked:
        _mark_last_uses(block, live_out, restored)
    else:
        for index, instruction in enumerate(block.instructions):
            if instruction.op.kills and instruction.op.condition != AL:
                op = _with_marks(instruction.op, 0, instruction.op.dead)
                block.instructions[index] = instruction.with_op(op)


def _needed(block: Block, live_out: int, live_in: Callable[[int], int]) -> dict[int, int]:
    instructions = block.instructions
    if all(each.op.condition == AL or each.op.flow is Flow.BRANCH for each in instructions):
        return {}
    needed = needed_when_skipped(instructions, live_out, live_in)
    # Later passes do not weigh predicates, so a call must also keep what only seems to be read.
    if any(instructions[index].op.clobbers for index in needed):
        live = live_out
        for index in reversed(range(len(instructions))):
            if index in needed:
                needed[index] |= live & instructions[index].op.clobbers
            live = live_before(instructions[index : index + 1], live)
    return needed


def _exposed_uses(block: Block, restored: int) -> int:
    """Registers that it reads and that neither it nor its live-ins provide any part of."""
    defined = block.live_ins.units | RESERVED | (CALLEE_SAVED & ~restored if restored else 0)
    exposed = 0
    for instruction in block.instructions:
        op = instruction.op
        for each in op.operands if op.uses & ~defined else ():
            if each.units & op.uses and not each.flags & (DEF | UNDEF) and not each.units & defined:
                exposed |= each.units
        defined |= op.defs
    return exposed & EVERY_UNIT


def _declare_kept_values(block: Block, needed: dict[int, int]) -> bool:
    """A skipped instruction keeps what it would have written. MIR says so by an implicit use.

    Returns whether a call gained one.
    """
    changed_a_call = False
    defined = block.live_ins.units
    for index, instruction in enumerate(block.instructions):
        op = instruction.op
        kept = needed.get(index, 0) | (op.uses & op.defs & EVERY_UNIT if op.condition != AL else 0)
        if kept & defined and not instruction.bundled:
            op = _keeping(op, kept & defined)
            changed_a_call |= op.flow in DECLARED and op is not instruction.op
            block.instructions[index] = instruction.with_op(op)
        defined = defined_after(op, defined)
        if op.condition != AL:
            defined &= ~op.clobbers | op.defs
    return changed_a_call


@lru_cache(maxsize=1 << 14)
def _keeping(op: Operation, kept: int) -> Operation:
    declared = CPSR
    for each in op.operands:
        if each.flags & (IMPLICIT | DEF | UNDEF) == IMPLICIT:
            declared |= each.units
    added = []
    for each in op.operands:
        if each.flags & DEF and each.units & kept & ~declared:
            killed = KILLED if each.units & op.kills else 0
            added.append(operand.register(str(each.value), IMPLICIT | killed))
            declared |= each.units
    for name in registers.names_of(op.clobbers & kept & ~op.defs):
        if registers.units(name) & ~declared:
            added.append(operand.register(name, IMPLICIT))
        added.append(operand.register(name, IMPLICIT | DEF))
    return op.with_operands([*op.operands, *added]) if added else op


def _mark_last_uses(block: Block, live: int, restored: int) -> None:
    for index in reversed(range(len(block.instructions))):
        instruction = block.instructions[index]
        op = instruction.op
        if op.is_debug or instruction.bundled:
            continue
        live |= _ALWAYS_LIVE | handed_back(op, restored)
        unused = op.defs & ~live
        live &= ~(op.defs | op.clobbers) | _ALWAYS_LIVE
        last_used = op.uses & ~live
        live |= op.uses
        if (last_used != op.kills or unused != op.dead) and not op.row.is_bundle:
            block.instructions[index] = instruction.with_op(_with_marks(op, last_used, unused))


@lru_cache(maxsize=1 << 16)
def _with_marks(op: Operation, last_used: int, unused: int) -> Operation:
    operands = []
    for each in op.operands:
        mark, ended = (DEAD, unused) if each.flags & DEF else (KILLED, last_used)
        if not each.units or (each.flags & (UNDEF | INTERNAL) and mark == KILLED):
            operands.append(each)
        elif each.units & ~ended:
            operands.append(each.flagged(remove=mark) if each.flags & mark else each)
        else:
            operands.append(each if each.flags & mark else each.flagged(add=mark))
    return op.with_operands(operands)
