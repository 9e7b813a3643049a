"""One instruction of a routine, while that is being read."""

from dataclasses import dataclass, field

from backend.binary.image import CallSite, Relocatable, Statement
from backend.mir.instruction import Operation
from isa.conditions import AL

UNREAD = Operation("UNREAD")


@dataclass(eq=False, slots=True)
class Item:
    statement: Statement
    op: Operation | None = None  # none for `nop` and `it`. Blocks and tables are yet to be numbered
    following: int | None = None  # the address that control may go on to
    targets: list[int] = field(default_factory=list)
    condition: int = AL
    callee: str = ""
    place: Relocatable | None = None  # that it loads from, takes the address of, or takes a half of
    is_as_written: bool = False  # so its operation should encode to its bytes
    site: CallSite | None = None  # of a call. Its landing pad is among the targets
    table: int | None = None  # the address of the jump table that it uses
    enters_table: bool | None = None  # where its opcode does not say: see `Provenance.entering`
    prelude: Operation | None = None  # what it does first, where no one row says all


def by_mode(statement: Statement, thumb: str, arm: str) -> str:
    return thumb if statement.is_thumb else arm
