"""The instructions whose text says where control goes, which no row's `syntax` can match."""

import re

from backend.machine_code.image import PLACE, Section, Statement, Value
from backend.machine_code.instructions.spelling import Mnemonic, readings
from backend.memo import memoised

_DIRECT = frozenset({"b", "bl", "blx", "cbz", "cbnz"})
_SPECIAL = _DIRECT | {"bx", "bxns", "blxns", "tbb", "tbh", "adr", "nop"}
_IT = re.compile(r"it[te]{0,3}")
_TARGET = re.compile(r"(\w+, )?#?(0x[0-9a-f]+|\d+)")


@memoised(1 << 12)
def _special(mnemonic: str) -> tuple[Mnemonic | None]:
    if _IT.fullmatch(mnemonic):
        return (Mnemonic("it"),)
    return (next((e for e in readings(mnemonic) if e.name in _SPECIAL and not e.sets_flags), None),)


def special(mnemonic: str) -> Mnemonic | None:
    """For a branch, a call, `adr`, `nop` or `it`."""
    return _special(mnemonic)[0]


def is_direct(mnemonic: str) -> bool:
    return bool((found := special(mnemonic)) and found.name in _DIRECT)


def with_target(statement: Statement, section: Section) -> Statement:
    """Of a disassembled instruction: the address that it branches to becomes its reference."""
    if not is_direct(statement.mnemonic) or not (match := _TARGET.fullmatch(statement.operands)):
        return statement
    distance = (int(match[2], 0) - statement.address + 2**31) % 2**32 - 2**31
    target = Value(section, statement.address + distance)
    return statement._replace(operands=(match[1] or "") + PLACE, reference=target)
