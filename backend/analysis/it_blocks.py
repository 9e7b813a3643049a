"""Which instructions the IT instructions of a block govern."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from backend.mir.instruction import Operation
from backend.mir.model import Block
from isa.conditions import AL
from isa.it_blocks import conditions_of


class ItBlock(NamedTuple):
    start: int  # the index of the instruction that opens it
    conditions: list[int]  # none if its mask is invalid; `AL + 1` is the else of `al`
    members: list[int]  # indices; too few if the block ends, or another opens, too soon


def _opened_by_it(op: Operation) -> list[int] | None:
    return conditions_of(int(op.values[0]), int(op.values[1])) if op.row.is_it else None


def it_blocks_in(
    block: Block, opened_by: Callable[[Operation], list[int] | None] = _opened_by_it
) -> Iterator[ItBlock]:
    """`opened_by` gives the conditions of the block that an instruction opens, if it opens one."""
    current = None
    for index, instruction in enumerate(block.instructions):
        if (conditions := opened_by(instruction.op)) is not None:
            if current:
                yield current
            current = ItBlock(index, conditions, [])
        elif current and instruction.op.row.emits_code:
            if current.conditions:
                current.members.append(index)
            if len(current.members) == len(current.conditions):
                yield current
                current = None
    if current:
        yield current


def conditions_in(block: Block) -> dict[int, int]:
    """By index, the condition that an IT instruction gives each instruction in its block.

    The else of `al` is unpredictable, and is given as `al`. The verifier reports it.
    """
    return {
        index: min(condition, AL)
        for it_block in it_blocks_in(block)
        for index, condition in zip(it_block.members, it_block.conditions, strict=False)
    }
