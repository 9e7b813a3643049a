"""Copies of the flags, which LLVM makes with `mrs` and `msr`."""

from backend.mir.instruction import Instruction, Operation
from backend.mir.model import Function
from backend.mir.parse_instruction import parse_instruction
from emulator.code.expansions import ALWAYS
from isa.families.system import moves_flags

_MOVES = frozenset({"MRS", "MSR", "t2MRS_AR", "t2MSR_AR", "t2MRS_M", "t2MSR_M"})


def copies_flags(op: Operation) -> bool:
    return op.row.is_copy and "cpsr" in op.values and "v" not in op.kinds


def move_made_by(before: Function, after: Function, new_opcodes: set[str]) -> Operation | None:
    """One of the moves that the pass has made. Thumb-1 needs them around some constants too."""
    if _MOVES.isdisjoint(new_opcodes):
        return None
    old, new = ([each.op for each in one.instructions()] for one in (before, after))
    is_thumb1 = any(each.is_thumb and each.target.lacks_thumb2 for each in (before, after))
    if any(map(copies_flags, old)) or is_thumb1:
        return next((op for op in new if moves_flags(op.row, op.values)), None)
    return None


def expanded(op: Operation, like: Operation) -> list[Instruction]:
    """With the instructions of the same profile as `like`."""
    result, source = op.values
    is_m = like.row.special_register(like.values) is not None
    opcode = like.opcode.replace("MSR", "MRS")
    if source == "cpsr":
        return [parse_instruction(f"${result} = {opcode} {'2048, ' if is_m else ''}{ALWAYS}")]
    opcode = opcode.replace("MRS", "MSR")
    return [parse_instruction(f"{opcode} {2048 if is_m else 8}, ${source}, {ALWAYS}")]
