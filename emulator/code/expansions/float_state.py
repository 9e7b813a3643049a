"""FPSCR and FPEXC, as the prologue of an `interrupt_save_fp` handler saves them.

That is no event, since it need only do no harm.
"""

from backend.mir.instruction import Instruction, Operation
from backend.mir.model import Function
from backend.mir.parse_instruction import parse_instruction

EXPANDED = frozenset({"VMRS_FPEXC", "VMSR_FPEXC"})


def is_of_the_frame(op: Operation) -> bool:
    is_move = op.opcode in ("VMRS", "VMSR", *EXPANDED)
    return is_move and not {"frame-setup", "frame-destroy"}.isdisjoint(op.flags)


def is_saved_by(before: Function, after: Function) -> bool:
    old, new = (any(is_of_the_frame(e.op) for e in one.instructions()) for one in (before, after))
    return new and not old


def expanded(op: Operation, *, is_thumb: bool) -> list[Instruction]:
    """FPEXC holds a word that nothing is known of, and must be given that again."""
    if op.opcode == "VMRS_FPEXC":
        return [parse_instruction(f"${op.values[0]} = {'t2' if is_thumb else ''}MOVi32imm &fpexc")]
    return [parse_instruction(f"RESTORE_FPEXC ${op.values[0]}")]
