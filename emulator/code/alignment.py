"""How aligned a step needs its address to be, and how aligned the original says that it is."""

from emulator.code.program import Program
from isa.faults import alignment_needed


def needed(program: Program, position: int, size: int) -> int:
    """`size` is that of the step's first access."""
    op = program.steps[position].op
    alignment = alignment_needed(op.row, op.values)
    is_strict = program.function.target.needs_alignment and "[aligned]" not in op.row.signature
    return max(alignment, size) if is_strict and op.row.mask_index is None else alignment


def promised(program: Program, position: int, size: int) -> int:
    """Where the original's address is less aligned than this, it is undefined."""
    operands = program.instructions[position].memory_operands
    stated = min((each.alignment for each in operands), default=1)
    if program.steps[position].op.row.takes_any_address:
        return stated
    return max(stated, needed(program, position, size))
