"""How far apart the instructions of a function lie, at the least.

The size of inline asm and of some pseudos cannot be known here, nor can the padding that follows
them. Those count as little as they could be, so no distance is ever overstated.
"""

import re
from typing import NamedTuple

from backend.mir.instruction import Operation
from backend.mir.model import Block, Function

_ALIGNMENT = re.compile(r"align (\d{1,9})")


class CodeOffset(NamedTuple):
    offset: int  # the difference of two is at most their true distance
    misalignment: int | None  # the address modulo 4, where that is known


def _size(op: Operation, function: Function) -> int | None:
    size = op.row.size_in_an_object
    if not op.row.is_island_entry:
        return size
    if not op.jump_tables:
        return int(op.values[2]) if op.kinds[2:3] == "i" else None
    size = len(function.jump_tables.get(op.jump_tables[0], ())) * (size or 0)
    return size + size % 2


def alignment_of(block: Block) -> int:
    stated = next(filter(None, map(_ALIGNMENT.fullmatch, block.attributes)), None)
    return int(stated[1]) if stated else 1


def positions(function: Function) -> dict[int, list[CodeOffset]]:
    """For each block, of each instruction and then of its end."""
    is_thumb = function.is_thumb
    # A function is as aligned as any of its blocks, or their alignment would mean nothing.
    is_aligned = not is_thumb or any(alignment_of(each) >= 4 for each in function.blocks)
    offset, misalignment = 0, 0 if is_aligned else None
    found = {}
    for block in function.blocks:
        if (alignment := alignment_of(block)) >= 4:
            offset, misalignment = offset + (misalignment or 0), 0
        elif alignment > 1 and misalignment:  # until LLVM 9 it was a power of two
            misalignment = None
        found[block.number] = inside = [CodeOffset(offset, misalignment)]
        for instruction in block.instructions:
            size = _size(instruction.op, function)
            offset += size or 0
            if is_thumb and misalignment is not None:
                misalignment = None if size is None or size % 2 else (misalignment + size) % 4
            inside.append(CodeOffset(offset, misalignment))
    return found
