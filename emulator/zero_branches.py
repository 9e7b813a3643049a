"""`cbz` as a comparison and a branch, which does the same wherever the flags are dead."""

from backend.binary.instructions.operations import named
from backend.mir.instruction import Instruction
from backend.mir.model import Function
from emulator.code.flow import FLAG_SHIFT
from emulator.code.program import Program
from isa.conditions import EQ, NE
from isa.row import Flow, Value


def ending_in_zero_branches(function: Function) -> dict[int, Value]:
    """For each such block, the register that it tests."""
    ends = {each.number: each.instructions[-1].op for each in function.blocks if each.instructions}
    return {number: op.values[0] for number, op in ends.items() if op.flow is Flow.ZERO_BRANCH}


def free_to_compare(function: Function) -> set[int]:
    """The blocks that end in a `cbz` after which nothing reads the flags."""
    if not (blocks := ending_in_zero_branches(function)):
        return set()
    program = Program(function)
    live = {number: program.graph.live[at] for number, at in program.starts.items()}
    return {
        each.number
        for each in function.blocks
        if each.number in blocks and not any(live[to] >> FLAG_SHIFT for to in each.successors)
    }


def comparing(function: Function, blocks: set[int]) -> Function:
    changed = function.copy()
    for block in (each for each in changed.blocks if each.number in blocks):
        old = block.instructions.pop()
        condition = NE if old.op.row.branches_if_nonzero else EQ
        block.instructions += [
            Instruction(named("tCMPi8", old.op.values[0], 0)),
            old.with_op(named("t2Bcc", old.op.operands[1], condition=condition)),
        ]
    return changed
