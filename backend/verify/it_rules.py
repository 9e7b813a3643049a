"""What the architecture asks of IT blocks and of predicates."""

from backend.analysis.it_blocks import ItBlock, it_blocks_in
from backend.mir.instruction import Operation
from backend.mir.model import Block, Function
from isa.conditions import AL
from isa.families.forms import copy
from isa.registers import IT_STATE
from isa.row import CALL, NO_CODE, Flow, Guard


def it_problems(
    block: Block, *, is_thumb: bool, is_thumb1: bool, needs_it_blocks: bool
) -> dict[int, str]:
    """What is wrong with each instruction that has a fault, by its index."""
    problems: dict[int, str] = {}
    governed: set[int] = set()
    code = block.instructions
    it_blocks = list(it_blocks_in(block)) if is_thumb else []
    for it_block in it_blocks:
        governed.update(it_block.members)
        if problem := _problem_of(it_block, is_followed=it_block is not it_blocks[-1]):
            problems[it_block.start] = problem
        elif is_thumb1:
            problems[it_block.start] = "does not exist in Thumb-1"
        for slot, index in enumerate(it_block.members):
            is_last = slot + 1 == len(it_block.conditions)
            if problem := _problem_inside(code[index].op, it_block.conditions[slot], is_last):
                problems[index] = problem
    for index, instruction in enumerate(code):
        op = instruction.op
        if op.condition == AL or index in governed or not _needs_it_in_thumb(op):
            continue
        if op.row.guard is Guard.FORBIDDEN or (op.row.guard is Guard.IT_ONLY and not is_thumb):
            problems[index] = "cannot be conditional"
        elif is_thumb1:
            problems[index] = "cannot be conditional in Thumb-1"
        elif needs_it_blocks or op.uses & IT_STATE:
            problems[index] = "is predicated, but stands outside any IT block"
    return problems


def _needs_it_in_thumb(op: Operation) -> bool:
    """If it is predicated."""
    return op.flow is not NO_CODE and not op.row.has_own_condition


def _problem_of(it_block: ItBlock, *, is_followed: bool) -> str:
    if not it_block.conditions:
        return "has an invalid mask"
    if max(it_block.conditions) > AL:
        return "has an else, which 'al' cannot have"
    if len(it_block.members) < len(it_block.conditions):
        return "has another IT in its block" if is_followed else "runs past the end of the block"
    return ""


def _problem_inside(op: Operation, condition: int, is_last: bool) -> str:
    if op.row.is_never_in_it:
        return "cannot stand in an IT block"
    if op.flow is Flow.ASM:  # which has no predicate, and whose length we do not know
        return "" if is_last else "is not the last of its IT block"
    if op.condition != condition:
        return "has another predicate than its IT block gives it"
    if not is_last and (op.is_terminator or op.flow is CALL):
        return "changes the flow of control before the end of its IT block"
    return "cannot be conditional" if op.row.guard is Guard.FORBIDDEN else ""


def must_keep_it_blocks(before: Function, after: Function) -> bool:
    """Whether every predicated instruction of a pass's result needs an IT block.

    It does once there are any, unless the pass was an if-converter: that changes the graph, and
    leaves the IT blocks that it found.
    """
    if not _governed(before):
        return bool(_governed(after))
    return _edge_counts(before) == _edge_counts(after) or _governed(after) < _governed(before)


def _edge_counts(function: Function) -> list[int]:
    return [len(block.successors) for block in function.blocks]


def _is_idle(op: Operation) -> bool:
    return op.row.meaning is copy and op.values[0] == op.values[1]


def _governed(function: Function) -> int:
    """But for idle moves, such as the one that a non-secure call brings with an IT of its own."""
    return sum(
        not _is_idle(block.instructions[index].op)
        for block in (function.blocks if function.has_it_blocks else ())
        for each in it_blocks_in(block)
        for index in each.members
    )
