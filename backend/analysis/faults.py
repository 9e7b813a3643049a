"""What the verifier finds."""

from dataclasses import dataclass

from backend.mir.instruction import Operation

BROKEN_CFG = "broken-cfg"
BAD_LIVENESS = "bad-liveness"
UNENCODABLE = "unencodable"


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

    def __str__(self) -> str:
        return f"bb.{self.block}: {self.message}"
