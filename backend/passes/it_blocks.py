"""`thumb2-it`: put an IT instruction before each run of predicated Thumb instructions."""

from backend.mir import operands as operand
from backend.mir.instruction import Instruction, Operation
from backend.mir.model import Function
from backend.mir.operands import DEF, IMPLICIT
from isa import it_blocks
from isa.conditions import AL
from isa.registers import CPSR, IT_STATE
from isa.row import Flow


def _needs_it(instruction: Instruction) -> bool:
    op = instruction.op
    has_one = instruction.bundled or op.uses & IT_STATE
    return op.condition != AL and op.flow is not Flow.BRANCH and not has_one


def _runs(instructions: list[Instruction], longest: int) -> list[list[int]]:
    runs: list[list[int]] = []
    is_open = False
    for index, instruction in enumerate(instructions):
        op = instruction.op
        if op.is_debug:
            continue
        if not _needs_it(instruction):
            is_open = False
            continue
        if not is_open or instructions[runs[-1][0]].op.condition | 1 != op.condition | 1:
            runs.append([])
        runs[-1].append(index)
        is_open = len(runs[-1]) < longest and op.flow is Flow.NEXT and not op.defs & ~op.dead & CPSR
    return runs


def form_it_blocks(function: Function) -> Function:
    if not function.is_thumb or not any(map(_needs_it, function.instructions())):
        return function
    formed = function.copy()
    for block in formed.blocks:
        code = block.instructions
        for run in reversed(_runs(code, 1 if function.target.restrict_it else it_blocks.LONGEST)):
            conditions = [code[index].op.condition for index in run]
            for index in run:
                state = operand.register("itstate", IMPLICIT)
                code[index] = code[index].with_operands([*code[index].op.operands, state])
            mask = it_blocks.llvm_mask(conditions, before_llvm_9=function.dialect.old_it_masks)
            numbers = map(operand.immediate, (conditions[0], mask))
            it = Operation("t2IT", [*numbers, operand.register("itstate", IMPLICIT | DEF)])
            code.insert(run[0], Instruction(it))
    return formed
