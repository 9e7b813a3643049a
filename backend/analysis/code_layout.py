"""How far apart the instructions of a function lie, at the least.

The size of inline asm and of some pseudos cannot be known here, nor can the padding that follows
them. Those count as little as they could be, so no distance is ever overstated.
"""

import re
from typing import NamedTuple

from backend.mir.instruction import Operation
from backend.mir.model import Block, Function

ISLAND_ENTRIES = ("CONSTPOOL_ENTRY", "JUMPTABLE_")

_ALIGNMENT = re.compile(r"align (\d{1,9})")
_TABLE_ENTRY_SIZES = {"TBB": 1, "TBH": 2, "ADDRS": 4, "INSTS": 4}
# What only the assembly printer expands, or is not code at all.
_UNKNOWN_SIZE = re.compile(
    r"INLINEASM|SEH_|PATCH|KCFI|SPACE|STACKMAP|LOCAL_ESCAPE|RELOC_NONE|INIT_UNDEF|ARITH_FENCE"
    r"|.*(Int_|Pseudo|_CALL|Barrier|_JT|32imm|_ga_|_pic)"
)
_NARROW = re.compile(r"t(?!2|BL(Xi)?$|Bfar|TAILJMPd|TPsoft)|t2IT")


class CodeOffset(NamedTuple):
    offset: int  # the difference of two is at most their true distance
    misalignment: int | None  # the address modulo 4, where that is known


def _size(op: Operation, function: Function, *, is_thumb: bool) -> int | None:
    if op.opcode == "CONSTPOOL_ENTRY":
        return int(op.values[2]) if op.kinds[2:3] == "i" else None
    if op.opcode.startswith("JUMPTABLE_") and op.jump_tables:
        entries = function.jump_tables.get(op.jump_tables[0], ())
        size = len(entries) * _TABLE_ENTRY_SIZES.get(op.opcode[10:], 0)
        return size + size % 2
    if not op.row.is_it and not op.row.emits_code:
        return 0
    if op.opcode in ("t2TBB_JT", "t2TBH_JT"):
        return 4
    if _UNKNOWN_SIZE.match(op.opcode):
        return None
    return 2 if is_thumb and _NARROW.match(op.opcode) else 4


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
            size = _size(instruction.op, function, is_thumb=is_thumb)
            offset += size or 0
            if is_thumb and misalignment is not None:
                misalignment = None if size is None or size % 2 else (misalignment + size) % 4
            inside.append(CodeOffset(offset, misalignment))
    return found
