"""What a PHI says."""

from backend.mir.instruction import Operation
from backend.mir.operands import Operand


def incoming(phi: Operation) -> list[tuple[Operand, int]]:
    """Each value of a PHI, with the block that it comes from."""
    pairs = zip(phi.operands[1::2], phi.operands[2::2], strict=False)
    return [(value, int(block.value)) for value, block in pairs]
