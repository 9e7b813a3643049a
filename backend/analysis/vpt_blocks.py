"""Which instructions the VPT and VPST instructions of a block govern."""

from collections.abc import Iterator

from backend.analysis.it_blocks import ItBlock, it_blocks_in
from backend.mir.instruction import Operation
from backend.mir.model import Block
from isa.conditions import EQ
from isa.fields.vectors import ELSE, THEN
from isa.it_blocks import conditions_of

OPENINGS = ("MVE_VPST", "MVE_VPT")  # how their opcodes begin


def predicate_code(op: Operation) -> int:
    """`THEN` or `ELSE`, as its operands have it; 0 for none."""
    return 0 if op.row.mask_index is None else int(op.values[op.row.mask_index])


def _opened_by(op: Operation) -> list[int] | None:
    if not op.opcode.startswith(OPENINGS) or op.kinds[:1] != "i":
        return None
    conditions = conditions_of(EQ, int(op.values[0]))  # LLVM spells the two masks alike
    return [THEN if each == EQ else ELSE for each in conditions]


def vpt_blocks_in(block: Block) -> Iterator[ItBlock]:
    """The condition of each member is `THEN` or `ELSE`."""
    return it_blocks_in(block, _opened_by)
