"""Which instructions the IT instructions of a block govern."""

from collections.abc import Iterator
from typing import NamedTuple

from backend.mir.model import Block
from isa.conditions import AL
from isa.it_blocks import conditions_of
from isa.row import NO_CODE


class ItBlock(NamedTuple):
    start: int  # the index of the IT instruction
    conditions: list[int]  # none if its mask is invalid; `AL + 1` is the else of `al`
    members: list[int]  # indices; too few if the block ends, or another IT comes, too soon


def it_blocks_in(block: Block) -> Iterator[ItBlock]:
    current = None
    for index, instruction in enumerate(block.instructions):
        op = instruction.op
        if op.opcode == "t2IT":
            if current:
                yield current
            current = ItBlock(index, conditions_of(int(op.values[0]), int(op.values[1])), [])
        elif current and op.row.size and op.flow is not NO_CODE:
            if current.conditions:
                current.members.append(index)
            if len(current.members) == len(current.conditions):
                yield current
                current = None
    if current:
        yield current


def conditions_in(block: Block) -> list[int | None]:
    """The condition that an IT instruction gives each instruction; None outside any IT block.

    The else of `al` is unpredictable, and is given as `al`. The verifier reports it.
    """
    given: list[int | None] = [None] * len(block.instructions)
    for it_block in it_blocks_in(block):
        for index, condition in zip(it_block.members, it_block.conditions, strict=False):
            given[index] = min(condition, AL)
    return given
