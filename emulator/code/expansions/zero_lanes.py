"""Sums that need no predicate, since what they add is zero in the lanes that are left over.

LLVM tail-predicates a loop with such a sum. The original's is then given the predicate, which makes
no difference to it. Of floats, that takes a promise that neither NaNs nor the sign of zero matter.
"""

import re
from collections.abc import Iterator

from backend.analysis.vpt_blocks import predicate_code
from backend.mir.instruction import Operation
from backend.mir.model import Block
from isa.fields.vectors import THEN
from isa.registers import VPR, units

_LOAD = re.compile(r"MVE_VLDR[BHW][SU](\d+).*")
_SUM = re.compile(r"MVE_V(ADD|SUB|FMA|FMS)([if])(\d+)")


def _adds_only_zeros(op: Operation, zeroed: int, width: int) -> bool:
    match = _SUM.fullmatch(op.opcode)
    if not match or int(match[3]) > width or predicate_code(op) or "v" in op.kinds:
        return False
    if match[2] == "f" and not {"nsz", "nnan"}.issubset(op.flags):
        return False
    total, *inputs = map(str, op.values[: op.row.mask_index])
    if match[1] == "ADD" and inputs[1] == total:
        inputs.reverse()
    return inputs[0] == total and all(not units(each) & ~zeroed for each in inputs[1:])


def sums_of_zeros(body: Block, width: int) -> Iterator[int]:
    """By index, in a loop whose elements have this width."""
    is_tail = False  # whether `vpr` masks just the tail
    zeroed = 0  # the registers that are zero there
    for index, op in enumerate(each.op for each in body.instructions):
        if is_tail and _adds_only_zeros(op, zeroed, width):
            yield index
        if op.row.is_bundle:
            continue
        zeroed &= ~op.defs
        load = _LOAD.fullmatch(op.opcode)
        if op.defs & VPR or predicate_code(op) & ~THEN:
            is_tail, zeroed = op.row.masks_tail_of == width and not predicate_code(op), 0
        elif load and int(load[1]) <= width and predicate_code(op):
            zeroed |= op.operands[op.output_count - 1].units
