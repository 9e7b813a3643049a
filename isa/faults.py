"""What an instruction needs of its operands, or else it faults. No meaning says so."""

import re
from collections.abc import Sequence
from functools import cache

from isa.row import Row, Value

DIVISOR = 2  # its index among the operands of a row that `divides`

_ALIGNED = {
    4: re.compile(
        r"(t2?)?(LDM|STM|PUSH|POP|LDRD|STRD)|V(LDM|STM|LDR[SD_]|STR[SD_])|.*DUAL$|tLDR_postidx"
        r"|MEMCPY|MQQ|MVE_V(LDR[WD]|STR[WD]|(LD|ST)\d\d_32)"
    ),
    2: re.compile(r"(MVE_)?V(LDR|STR)H|MVE_V(LD|ST)\d\d_16"),
}


@cache
def _fixed_alignment(row: Row) -> int:
    return next((size for size, opcodes in _ALIGNED.items() if opcodes.match(row.name)), 1)


@cache
def _alignment_operand(row: Row) -> int | None:
    return next((span.start + 1 for field, span in row.spans if field.name == "[aligned]"), None)


def alignment_needed(row: Row, values: Sequence[Value]) -> int:
    """Of the lowest address that it accesses, even on a core that allows unaligned accesses."""
    at = _alignment_operand(row)
    return _fixed_alignment(row) if at is None else int(values[at]) or 1
