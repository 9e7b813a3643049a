"""Inline asm as selection has shaped it, with nothing left to choose but its registers."""

from typing import NamedTuple

from backend.mir.inline_asm import Role


class AsmOperand(NamedTuple):
    role: Role
    words: int
    units: int = 0  # where its registers may lie
    number: int | None = None  # the value of an immediate, or the operand that it is tied to

    def __str__(self) -> str:
        return f"{self.role.name.lower()} {self.words} {self.units:#x} {self.number}"


class AsmForm(NamedTuple):
    text: str
    operands: tuple[AsmOperand, ...]
    clobbers: int
    marks: int
    labels: int  # how many it may jump to
