"""The instructions whose text says where control goes, which no row's `syntax` can match."""

import re

from backend.binary.image import PLACE, Relocatable, Section
from backend.binary.instructions.spelling import Mnemonic, readings
from backend.memo import memoised
from isa.terms.operators import signed

OF_LOOPS = frozenset({"le", "wls"})
_DIRECT = OF_LOOPS | {"b", "bl", "blx", "cbz", "cbnz"}
_SPECIAL = _DIRECT | {"bx", "bxns", "blxns", "tbb", "tbh", "adr", "nop"}
_IT = re.compile(r"it[te]{0,3}")
_TARGET = re.compile(r"((?:\w+, )*)#?(0x[0-9a-f]+|\d+)")


@memoised(1 << 12)
def special(mnemonic: str) -> Mnemonic | None:
    """The mnemonic's parts, if it is a branch, a call, `adr`, `nop` or `it`."""
    if _IT.fullmatch(mnemonic):
        return Mnemonic("it")
    return next((e for e in readings(mnemonic) if e.name in _SPECIAL and not e.sets_flags), None)


def is_direct(mnemonic: str) -> bool:
    return bool((found := special(mnemonic)) and found.name in _DIRECT)


def target_of(
    mnemonic: str, operands: str, section: Section, address: int
) -> tuple[str, Relocatable | None]:
    """Of a disassembled instruction: its other operands, and the address that it branches to."""
    if not is_direct(mnemonic) or not (match := _TARGET.fullmatch(operands)):
        return operands, None
    distance = signed(int(match[2], 0) - address)
    return match[1] + PLACE, Relocatable(section, address + distance)
