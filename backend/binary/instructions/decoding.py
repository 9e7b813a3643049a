"""From bytes to text, by capstone."""

import threading
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

from isa.conditions import AL, NAMES
from isa.registers import CORE

UNDECODED = ".undecoded"  # the mnemonic of bytes that are no instruction
Decoded = tuple[int, int, str, str]  # an instruction's address, size, mnemonic and operands

_SELECTS = "csel", "csinc", "csinv", "csneg"
_LONG_SHIFTS = {0x0F: "lsll", 0x1F: "lsrl", 0x2F: "asrl", 0x0D: "lsll", 0x2D: "asrl"}
_in_use = threading.Lock()  # an engine serves one caller at a time


@cache
def _capstone(*, is_thumb: bool, is_v8: bool, is_m_profile: bool) -> Any:
    import capstone

    mode = capstone.CS_MODE_THUMB if is_thumb else capstone.CS_MODE_ARM
    if is_v8:
        mode |= capstone.CS_MODE_V8
    if is_m_profile and is_thumb:
        mode |= capstone.CS_MODE_MCLASS
    return capstone.Cs(capstone.CS_ARCH_ARM, mode)


def decode_strictly(
    code: bytes, address: int, *, is_thumb: bool, is_v8: bool = True, is_m_profile: bool = False
) -> list[Decoded]:
    """Up to the first bytes that are no instruction."""
    with _in_use:
        engine = _capstone(is_thumb=is_thumb, is_v8=is_v8, is_m_profile=is_m_profile)
        return list(engine.disasm_lite(code, address))


def size_of(code: bytes, *, is_thumb: bool) -> int:
    """The size of the first instruction, in bytes."""
    return 2 if is_thumb and code[1:2] < b"\xe8" else 4


def swapped(code: bytes, *, is_thumb: bool) -> bytes:
    """Instructions, in the other byte order."""
    unit = 2 if is_thumb else 4
    return b"".join(code[at : at + unit][::-1] for at in range(0, len(code), unit))


def _unless_newer(decoded: Decoded) -> Decoded:
    """MVE and custom instructions reuse the coprocessors' encodings, and capstone knows neither."""
    address, size, mnemonic, _ = decoded
    is_unclear = mnemonic.startswith(("cdp", "mcr", "mrc", "mrrc", "ldc", "stc"))
    return (address, size, UNDECODED, "") if is_unclear else decoded


def _of_loop(first: int, second: int, address: int) -> tuple[str, str] | None:
    count, distance = CORE[first & 15], (second & 0x7FE) << 1 | second >> 10 & 2
    if first in (0xF00F, 0xF02F) and second & 0xF001 == 0xC001:
        return "le", f"{'lr, ' if first == 0xF00F else ''}#{(address + 4 - distance) % 2**32:#x}"
    if first & 0xFFF0 != 0xF040 or count in ("sp", "pc"):
        return None
    if second & 0xF001 == 0xC001:
        return "wls", f"lr, {count}, #{address + 4 + distance:#x}"
    return ("dls", f"lr, {count}") if second == 0xE001 else None


def _of_select(first: int, second: int) -> tuple[str, str] | None:
    result, condition = CORE[second >> 8 & 15], second >> 4 & 15
    one, other = (CORE[each & 15].replace("pc", "zr") for each in (first, second))
    if second >> 14 != 2 or "sp" in (result, one, other) or result == "pc" or condition >= AL:
        return None
    return _SELECTS[second >> 12 & 3], f"{result}, {one}, {other}, {NAMES[condition]}"


def _of_long_shift(first: int, second: int, suffix: str) -> tuple[str, str] | None:
    low, high, name = first & 15, second >> 8 & 15, _LONG_SHIFTS.get(second & 0x3F)
    if not name or low % 2 or not high % 2 or high > 11:
        return None
    if second & 15 == 15 and not second >> 15:
        amount = f"#{(second >> 10 & 0x1C | second >> 6 & 3) or 32}"
    elif second & 0xCF == 13 and second >> 12 not in (13, 15):
        amount = CORE[second >> 12]
    else:
        return None
    return name + suffix, f"{CORE[low]}, {CORE[high]}, {amount}"


def _of_v8_1(decoded: Decoded, code: bytes) -> Decoded:
    """The scalar instructions of ARMv8.1-M, which capstone takes for nothing, or for `orrs`."""
    address, size, mnemonic, _ = decoded
    first, second = (int.from_bytes(code[at : at + 2], "little") for at in (0, 2))
    if first & 0xFFF0 == 0xEA50:
        condition = mnemonic.removesuffix(".w")[4:]
        found = _of_long_shift(first, second, condition) or _of_select(first, second)
    else:
        found = _of_loop(first, second, address) if mnemonic == UNDECODED else None
    return (address, size, *found) if found else _unless_newer(decoded)


def decode(
    code: bytes, address: int, *, is_thumb: bool, is_m_profile: bool = False
) -> Iterator[Decoded]:
    """The instructions in this code, which must be little-endian."""
    strictly = partial(decode_strictly, is_thumb=is_thumb)
    start, view = 0, memoryview(code)
    while start < len(code):
        # A window bounds the cost of starting again after each bad instruction.
        window = bytes(view[start:]) if not start else bytes(view[start : start + 4096])
        found = strictly(window, address + start, is_m_profile=is_m_profile)
        if not found:
            first = window[: size_of(window, is_thumb=is_thumb)]
            # ARMv8 has dropped some instructions, and each profile has its own system registers.
            found = strictly(first, address + start, is_v8=False, is_m_profile=not is_m_profile)
            found = found or [(address + start, len(first), UNDECODED, "")]
        for each in found:
            at = each[0] - address
            yield _of_v8_1(each, code[at : at + 4]) if is_m_profile and each[1] == 4 else each
        start = found[-1][0] + found[-1][1] - address


def decode_one(code: bytes, address: int, is_thumb: bool) -> tuple[str, str]:
    """Of bytes that a listing gives without their text, and so perhaps for a newer core."""
    found = next(decode(code, address, is_thumb=is_thumb))
    return (_unless_newer(found) if is_thumb else found)[2:]
