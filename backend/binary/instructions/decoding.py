"""From bytes to text, by capstone."""

import threading
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

UNDECODED = ".undecoded"  # the mnemonic of bytes that are no instruction
Decoded = tuple[int, int, str, str]  # an instruction's address, size, mnemonic and operands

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
        yield from map(_unless_newer, found) if is_m_profile else found
        start = found[-1][0] + found[-1][1] - address


def decode_one(code: bytes, address: int, is_thumb: bool) -> tuple[str, str]:
    """Of bytes that a listing gives without their text, and so perhaps for a newer core."""
    found = next(decode(code, address, is_thumb=is_thumb))
    return (_unless_newer(found) if is_thumb else found)[2:]
