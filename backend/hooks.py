"""The target hooks: all that the passes know about ARM's branches and predicates.

Subclass `Hooks` to try another policy or to reproduce a backend's mistake. The passes reach the
branch hooks only through `backend.contract`, which refuses results that break the rules below.
"""

from dataclasses import dataclass
from typing import Self

from backend import cost
from backend.mir import operands as operand
from backend.mir.instruction import Instruction, Operation
from backend.mir.model import Block, Function
from backend.mir.operands import DEAD, DEF, IMPLICIT, Operand
from isa import conditions
from isa.conditions import AL
from isa.registers import CPSR, IT_STATE, PC
from isa.row import BRANCH


@dataclass(frozen=True, eq=False)
class BranchAnalysis:
    """A block whose ending `analyze_branch` understood."""

    block: Block
    branches: tuple[Instruction, ...] = ()  # the direct branches that end it: at most two
    condition: int = AL
    taken: int | None = None  # where it goes if the condition holds
    otherwise: int | None = None  # where it goes if not, or always; None means that it falls on


class Hooks:
    """The hooks for one function at a time."""

    def __init__(self, function: Function | None = None) -> None:
        if function:
            self.bind(function)

    def bind(self, function: Function) -> Self:
        """Turn to this function, as an instance that a user has made does before each pass."""
        self.function = function
        self.is_thumb = function.is_thumb
        self.timing = cost.timing_of(function.target.cpu)
        return self

    def analyze_branch(self, block: Block) -> BranchAnalysis | None:
        """Understand `[Bcc] [B]`. Returns, indirect jumps, jump tables and `cbz` give None."""
        branches: list[Instruction] = []
        for instruction in reversed(block.instructions):
            op = instruction.op
            if op.is_debug:
                continue
            if not op.is_terminator:
                break
            if op.flow is not BRANCH or instruction.bundled or op.uses & IT_STATE:
                return None
            branches.insert(0, instruction)
        match [(each.op.condition, each.op.blocks[0]) for each in branches]:
            case []:
                return BranchAnalysis(block)
            case [(conditions.AL, target)]:
                return BranchAnalysis(block, tuple(branches), otherwise=target)
            case [(condition, taken)]:
                return BranchAnalysis(block, tuple(branches), condition, taken)
            case [(condition, taken), (conditions.AL, otherwise)] if condition != AL:
                return BranchAnalysis(block, tuple(branches), condition, taken, otherwise)
        return None

    def remove_branch(self, analysis: BranchAnalysis) -> None:
        """Delete the branches that the analysis found, and nothing else."""
        instructions = analysis.block.instructions
        for _ in analysis.branches:
            index = len(instructions) - 1
            while instructions[index].op.is_debug:
                index -= 1
            del instructions[index]

    def insert_branch(self, block: Block, target: int, condition: int = AL) -> None:
        """Append one direct branch. Successor lists are the caller's business."""
        opcode = "B" if condition == AL else "Bcc"
        if self.is_thumb:
            target_info = self.function.target
            narrow = target_info.lacks_thumb2 or target_info.architecture == "thumb"
            opcode = ("t" if narrow else "t2") + opcode
        operands = [operand.block_reference(target), *operand.predicate(condition)]
        block.instructions.append(
            Instruction(Operation(opcode, operands[: 1 if opcode == "B" else 3]))
        )

    def reverse_condition(self, condition: int) -> int | None:
        """The opposite condition, or None where the target has none."""
        return conditions.opposite(condition)

    def subsumes(self, wider: int, narrower: int) -> bool:
        """Whether `wider` holds whenever `narrower` does."""
        return conditions.subsumes(wider, narrower)

    def is_predicable(self, instruction: Instruction) -> bool:
        op = instruction.op
        row = op.row
        if not row.takes_predicate or instruction.bundled or op.uses & IT_STATE:
            return False
        if row.sets_flags_outside_it and op.defs & ~op.dead & CPSR:
            return False
        if self.is_thumb and self.function.target.restrict_it and op.flow is not BRANCH:
            return not row.is_deprecated_in_it and not (op.uses | op.defs) & PC
        return True

    def predicate(self, instruction: Instruction, condition: int) -> Instruction:
        """The instruction under this condition, in place of any that it had."""
        op = instruction.op
        operands = list(op.operands)
        at = op.predicate_index
        if at is None:
            operands[len(op.values) : len(op.values)] = operand.predicate(condition)
        else:
            operands[at : at + 2] = operand.predicate(condition)
        if op.row.sets_flags_outside_it and not self.function.dialect.predicated_defs_keep_cpsr:
            operands[1] = Operand("n", "", DEF | DEAD if op.output_count == 2 else 0)
            operands = [each for each in operands if not _defines_flags_implicitly(each)]
        opcode = op.row.conditional_twin or op.opcode
        return instruction.with_op(Operation(opcode, operands, op.output_count, op.flags))

    def clobbers_predicate(self, instruction: Instruction, *, predicated: bool) -> bool:
        """Whether it changes the flags. 16-bit arithmetic does so only outside an IT block."""
        op = instruction.op
        if op.row.sets_flags_outside_it:
            return not predicated and op.condition == AL
        always_writes = op.row.flags_written and op.row.set_flags_index is None
        return bool(always_writes or (op.defs | op.clobbers) & CPSR)

    def is_profitable(self, candidate: cost.Candidate) -> bool:
        """Asked of each legal conversion, unless the cost model is `none`."""
        return cost.is_profitable(candidate, self.timing)

    def is_profitable_to_copy(self, instruction_count: int) -> bool:
        return instruction_count == 1


def _defines_flags_implicitly(each: Operand) -> bool:
    return each.value == "cpsr" and each.flags & (DEF | IMPLICIT) == DEF | IMPLICIT
