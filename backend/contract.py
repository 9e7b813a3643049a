"""The contract of the branch hooks, enforced on every call.

The 2017 miscompile began with `removeBranch` being used on a block that `analyzeBranch` had not
understood. Here `remove_branch` takes the analysis itself, and what it did is checked.
"""

from backend.hooks import BranchAnalysis, Hooks
from backend.mir.instruction import Instruction
from backend.mir.model import Block
from isa.conditions import AL
from isa.row import BRANCH


class ContractError(Exception):
    """A hook, or a caller of one, broke the contract."""

    def __init__(self, hook: str, block: Block, breach: str) -> None:
        super().__init__(f"breach of the hook contract: {hook} on bb.{block.number} {breach}")


def _terminators(block: Block) -> list[Instruction]:
    found = []
    for instruction in reversed(block.instructions):
        if instruction.op.is_terminator:
            found.append(instruction)
        elif not instruction.op.is_debug:
            break
    return found[::-1]


def analyze_branch(hooks: Hooks, block: Block) -> BranchAnalysis | None:
    analysis = hooks.analyze_branch(block)
    if analysis is None:
        return None
    ending = _terminators(block)
    for instruction in ending:
        if instruction.op.flow is not BRANCH:
            breach = f"claims to understand {instruction.op.opcode}, which is not a direct branch"
            raise ContractError("analyze_branch", block, breach)
    claimed = [(analysis.condition, analysis.taken), (AL, analysis.otherwise)]
    written = [(each.op.condition, each.op.blocks[0]) for each in ending]
    if written != [each for each in claimed if each[1] is not None] or (
        analysis.block is not block or list(analysis.branches) != ending
    ):
        raise ContractError("analyze_branch", block, "does not describe the branches that end it")
    return analysis


def remove_branch(hooks: Hooks, analysis: BranchAnalysis) -> None:
    block = analysis.block
    ending, length = _terminators(block), len(block.instructions)
    hooks.remove_branch(analysis)
    left = _terminators(block)
    for instruction in ending[len(left) :]:
        if instruction.op.flow is not BRANCH:
            breach = f"removed {instruction.op.opcode}, which is not a direct branch"
            raise ContractError("remove_branch", block, breach)
    if left or length - len(block.instructions) != len(analysis.branches):
        raise ContractError("remove_branch", block, "did not remove just the analysed branches")


def insert_branch(hooks: Hooks, block: Block, target: int, condition: int = AL) -> None:
    length = len(block.instructions)
    hooks.insert_branch(block, target, condition)
    added = [
        (each.op.flow, each.op.condition, each.op.blocks) for each in block.instructions[length:]
    ]
    if added != [(BRANCH, condition, (target,))]:
        raise ContractError("insert_branch", block, "did not append the branch that was asked for")
