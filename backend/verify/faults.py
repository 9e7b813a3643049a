"""What the verifier finds."""

from dataclasses import dataclass

from backend.mir.instruction import Operation
from backend.mir.model import Block

BROKEN_CFG = "broken-cfg"
BAD_LIVENESS = "bad-liveness"
UNENCODABLE = "unencodable"
BROKEN_FRAME = "broken-frame"
LEAKED_SECRET = "leaked-secret"


@dataclass(frozen=True)
class Fault:
    kind: str
    rule: str  # with what it concerns, so that the same fault can be recognised after a pass
    message: str
    block: int
    line: int = 0
    tolerated: bool = False  # acceptable in an input, though no pass should introduce it
    op: Operation | None = None  # if the fault is inherited wherever this instruction is
    register: str = ""  # that it concerns
    index: int | None = None  # of the instruction, unless the fault is the block's
    successor: int | None = None  # to which the block passes `register` without a value

    @staticmethod
    def at(block: Block, index: int, kind: str, rule: str, message: str) -> "Fault":
        return Fault(kind, rule, message, block.number, block.line_of(index), index=index)

    def __str__(self) -> str:
        return f"bb.{self.block}: {self.message}"
