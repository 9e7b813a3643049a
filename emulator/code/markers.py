"""Places that no instruction marks. They are opaque, so nothing is ever assumed to pass them."""

from backend.mir.instruction import Instruction, Operation

DEAD_END = Instruction(Operation("END_OF_BLOCK_WITHOUT_SUCCESSORS"))
END = Instruction(Operation("END_OF_FUNCTION"))
MISSING = Instruction(Operation("DELETED_BLOCK"))
SPIN = Instruction(Operation("ENDLESS_BRANCHING"))
MARKERS = frozenset(each.op for each in (DEAD_END, END, MISSING, SPIN))
