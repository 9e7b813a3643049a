"""Machine modes, and the registers that hold them."""

import re
import struct
from collections.abc import Iterable
from functools import cache

from backend.binary.image import GapError
from backend.rtl.syntax import Rtx
from isa.registers import CORE, units_of

SP, LR, PC, FLAGS, FLOAT_FLAGS = 13, 14, 15, 100, 101  # GCC's numbers
FLOAT_REGISTERS = range(16, 80)

INTEGER_SIZES = {"QI": 1, "HI": 2, "SI": 4, "DI": 8}
_FLOAT_FORMATS = {"HF": "<e", "SF": "<f", "DF": "<d"}
_SIZES = INTEGER_SIZES | {"HF": 2, "BF": 2, "SF": 4, "DF": 8}
_SIZES |= {"TI": 16, "EI": 24, "OI": 32, "CI": 48, "XI": 64, "SC": 8, "DC": 16}


@cache
def size_of(mode: str) -> int:
    vector = re.fullmatch(r"V(\d+)(\w+)", mode)
    count, element = (int(vector[1]), vector[2]) if vector else (1, mode)
    if element not in _SIZES:
        raise GapError(f"we do not know the mode {mode or 'VOID'}")
    return count * _SIZES[element]


def words_in(mode: str) -> int:
    return -(-size_of(mode) // 4)


def base_and_offset(address: Rtx) -> tuple[Rtx, int]:
    if address.code == "plus" and address.operands[1].code == "const_int":
        return address.operands[0], address.operands[1].operands[0]
    return address, 0


def is_flags(rtx: Rtx) -> bool:
    return rtx.code == "reg" and rtx.operands[0] == FLAGS


def scratch_of(parts: Iterable[Rtx]) -> list[Rtx]:
    """The registers that an insn clobbers, other than the flags."""
    clobbered = (each.operands[0] for each in parts if each.code == "clobber")
    return [each for each in clobbered if each.code == "reg" and not is_flags(each)]


def is_status(rtx: Rtx) -> bool:
    """Whether it is the Q flag or the GE flags, which only instructions that we spell out use."""
    return rtx.code == "reg" and rtx.operands[0] in (104, 105) and rtx.mode == "CC"


@cache
def names_of(register: Rtx, is_big_endian: bool = False) -> tuple[str, ...]:
    """Of the registers that hold it, the least significant first."""
    first = register.operands[0]
    if first >= FLOAT_REGISTERS.stop:
        raise GapError(f"we do not know GCC's register {first} in the mode {register.mode}")
    last = first + words_in(register.mode)
    if last <= len(CORE):
        return CORE[first:last][:: -1 if is_big_endian else 1]
    lanes = range(first - FLOAT_REGISTERS.start, last - FLOAT_REGISTERS.start)
    if lanes.start >= 0 and lanes.start % 2 == len(lanes) % 2 == 0 and lanes.stop <= 64:
        return tuple(f"d{each // 2}" for each in lanes[::2])
    if lanes.start >= 0 and lanes.stop <= 32:
        return tuple(f"s{each}" for each in lanes)
    raise GapError(f"GCC's register {first} cannot hold the mode {register.mode}")


def units_in(rtx: Rtx) -> int:
    """Of the core and floating-point registers that it names."""
    found = (e for e in rtx.walk() if e.code == "reg" and e.operands[0] < FLOAT_REGISTERS.stop)
    return units_of(" ".join(name for each in found for name in names_of(each)))


def float_of(constant: Rtx) -> float:
    """The dump has a `const_double` in decimal, and then exactly. It has no NaN's payload."""
    exact = str(constant.operands[-1])
    if "NaN" in exact:
        raise GapError("the dump does not say which NaN a constant is")
    return float(exact) if "Inf" in exact else float.fromhex(exact)


def bits_of(constant: Rtx, mode: str) -> int:
    if constant.code == "const_int":
        return int(constant.operands[0]) & (1 << 8 * size_of(mode)) - 1
    if constant.code == "const_double" and mode in _FLOAT_FORMATS:
        return int.from_bytes(struct.pack(_FLOAT_FORMATS[mode], float_of(constant)), "little")
    if constant.code == "const_vector":
        element = mode.lstrip("V0123456789")
        lanes = [bits_of(each, element) for each in constant.operands[0] if type(each) is Rtx]
        if len(lanes) * size_of(element) == size_of(mode):
            return sum(each << 8 * size_of(element) * at for at, each in enumerate(lanes))
    raise GapError(f"we cannot read a {constant.code} in the mode {mode}")
