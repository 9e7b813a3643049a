"""What MIR claims for the sake of later passes. After the last of them, none of it matters."""

from dataclasses import replace

from backend.mir.instruction import Instruction, Operation
from backend.mir.model import Function
from emulator.explain.operands import POISON_FLAGS


def without_claims(function: Function) -> Function:
    """Without liveness, and without promises such as `nsw`, which no processor sees."""
    plain = function.rewritten(lambda each: [_without_promises(each)])
    return replace(plain, tracks_liveness=False)


def _without_promises(instruction: Instruction) -> Instruction:
    op = instruction.op
    flags = tuple(each for each in op.flags if each not in POISON_FLAGS)
    return instruction.with_op(Operation(op.opcode, op.operands, op.output_count, flags))
