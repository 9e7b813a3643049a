"""Registers must be defined where they are used, going by live-ins, `killed` and `dead`.

A predicated definition must also declare the old value that it keeps when it is skipped.
"""

from collections.abc import Iterator
from dataclasses import replace

from backend.analysis.liveness import defined_after, needed_when_skipped
from backend.memo import memoised
from backend.mir.instruction import Operation
from backend.mir.model import Block, Function, live_ins
from backend.mir.operands import DEAD, DEF, INTERNAL, RENAMABLE, UNDEF
from backend.verify.faults import BAD_LIVENESS, Fault
from isa import registers
from isa.conditions import AL, NAMES
from isa.registers import CALLEE_SAVED, CPSR, EVERY_UNIT, LR, RESERVED
from isa.row import BRANCH, EXITS

_UNTRACKED = RESERVED | ~EVERY_UNIT
_FRAME_POINTERS = {"r7", "r11"}


def reserved_registers(function: Function) -> set[str]:
    """The frame, base and platform registers, where allocation has been kept from using them.

    MIR does not list them, but it marks every register that was allocated as `renamable`.
    """
    ops = [each.op for each in function.instructions()]
    allocated = {str(each.value) for op in ops for each in op.operands if each.flags & RENAMABLE}
    if allocated:
        allocated.update(name for block in function.blocks[1:] for name in block.live_ins.names)
        reserved = {"r6", "r9", *_FRAME_POINTERS} - allocated
    elif function.has_virtual_registers:
        reserved = {"r9", *_FRAME_POINTERS}
    else:
        reserved = {"r7"} if function.target.is_darwin else set()
    set_up = {str(op.values[0]) for op in ops if "frame-setup" in op.flags and op.output_count}
    return reserved | set_up & _FRAME_POINTERS


def _fault(rule: str, register: str, message: str, block: Block, index: int | None = None) -> Fault:
    place = block.number, block.line if index is None else block.line_of(index)
    return Fault(
        BAD_LIVENESS, f"{rule} {register}", message, *place, register=register, index=index
    )


def _undefined_uses(op: Operation, live: int) -> Iterator[str]:
    if any(each.kind == "s" and "OUTLINED_FUNCTION_" in str(each.value) for each in op.operands):
        return  # the outliner also lists registers that only debug values named
    # As for LLVM, one live lane of a register that the instruction names will do.
    used = [
        each for each in op.operands if each.units and not each.flags & (DEF | UNDEF | INTERNAL)
    ]
    for operand in used:
        if operand.units & ~_UNTRACKED and not any(
            other.units & live for other in used if not operand.units & ~other.units
        ):
            yield str(operand.value)


def _not_live_out(block: Block, successor: Block, live: int) -> Iterator[Fault]:
    for name in successor.live_ins.names:
        if not live_ins((name,)).units & live:
            message = f"${name} is live into %bb.{successor.number}, but not out of this block"
            fault = _fault("undefined", name, message, block)
            yield replace(fault, tolerated=True, successor=successor.number)


def liveness_faults(function: Function) -> Iterator[Fault]:
    blocks = {block.number: block for block in function.blocks}
    always = _UNTRACKED
    if function.frame.is_laid_out:
        always |= (CALLEE_SAVED | LR) & ~function.frame.saved_units  # so still the caller's

    live_into = {block.number: block.live_ins.units for block in function.blocks}
    for position, block in enumerate(function.blocks):
        live = block.live_ins.units | always
        leaving = LR  # LLVM's tail merging lists it as live wherever a return follows
        has_conditional_defs = False
        for index, instruction in enumerate(block.instructions):
            op = instruction.op
            if op.uses & live != op.uses and not instruction.bundled:
                # A bundle's heading also lists registers of which the bundle itself defines a part.
                for name in _undefined_uses(op, live | (op.defs if op.row.is_bundle else 0)):
                    message = f"{op.opcode} uses ${name}, which holds no live value here"
                    yield _fault("undefined", name, message, block, index)
            if op.condition != AL and op.flow is not BRANCH:
                has_conditional_defs = True
                leaving |= live
            elif op.row.is_bundle:  # whose kills may stand for predicated ones
                leaving |= live
            if not instruction.bundled:
                if ended := op.kills | op.clobbers | op.dead:
                    live = live & ~ended | always
                live |= _live_defs(op) if op.dead else op.defs
            if op.blocks:
                leaving |= live
        leaving |= live
        for number in block.successors:
            if live_into.get(number, 0) & ~leaving and not blocks[number].is_landing_pad:
                yield from _not_live_out(block, blocks[number], leaving)
        if has_conditional_defs and (suspects := _undeclared(block)):
            following = [each.number for each in function.blocks[position + 1 : position + 2]]
            at_end = sum(live_into[each] for each in following if each in block.successors)
            needed = needed_when_skipped(block.instructions, at_end, lambda e: live_into.get(e, 0))
            yield from _lost_values(block, suspects, needed)


@memoised(1 << 14)
def _live_defs(op: Operation) -> int:
    live = 0
    for operand in op.operands:
        if operand.flags & (DEF | DEAD) == DEF:
            live |= operand.units
    return live


def _undeclared(block: Block) -> dict[int, int]:
    """By index, the values that a predicated instruction may keep without declaring a use."""
    found, defined = {}, block.live_ins.units
    # LLVM routinely takes a kill under a predicate for the end of the value on both paths, even
    # when it then moves the return that holds the kill down past the other arm.
    excused = RESERVED | CPSR
    for index, instruction in enumerate(block.instructions):
        op = instruction.op
        if op.condition == AL:
            defined = defined_after(op, defined)
            continue
        excused |= op.kills if op.flow in EXITS else 0
        kept = (op.defs | op.clobbers) & defined & ~op.uses
        for operand in op.operands if kept else ():
            kept &= ~(0 if operand.flags & DEF else operand.units)
        found[index] = kept & ~op.clobbers if op.flow in EXITS else kept
        defined = defined_after(op, defined) & ~(op.kills & ~op.defs | op.dead)
    return {index: kept & ~excused for index, kept in found.items() if kept & ~excused}


def _lost_values(block: Block, kept: dict[int, int], needed: dict[int, int]) -> Iterator[Fault]:
    for index, units in kept.items():
        op = block.instructions[index].op
        for name in registers.names_of(units & needed.get(index, 0)):
            message = (
                f"{op.opcode} ({NAMES[op.condition]}) must keep ${name} when it is skipped, "
                "but does not declare a use of it"
            )
            yield replace(_fault("lost", name, message, block, index), tolerated=True, op=op)
