"""Assembly text to bytes: by keystone, and by LLVM where keystone is missing or refuses.

keystone is given only single instructions that do not depend on their address or on an IT block,
since it gets several of those wrong without saying so, and capstone decodes each result. Branches
are encoded here.
"""

import re
import struct
import threading
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from itertools import filterfalse
from typing import Any

from backend.binary.instructions.decoding import decode_strictly
from backend.errors import InputError
from emulator.encode import llvm_assembler
from isa.conditions import AL, NAMES


class AssemblerMissingError(InputError):
    """There is neither keystone nor an assembler of LLVM."""


class NoEncoding(str):
    """Why there are no bytes for an instruction."""


Request = tuple[str, int]  # the text, and the size that it must have
_MOST_REMEMBERED = 400_000
_remembered: list[dict[Request, bytes | NoEncoding]] = [{}, {}]  # ARM, Thumb
_engines = threading.RLock()  # keystone serves one caller at a time

_EXTEND = re.compile(r"([su])xt(a?)(h|b16|b)(?:\.w)? (\w+), (?:(\w+), )?(\w+)(?:, ror #(8|16|24))?")
_PACK = re.compile(r"pkh(bt|tb) (\w+), (\w+), (\w+)(?:, (?:lsl|asr) #(\d+))?")
_NUMBERS: dict[str | None, int] = {f"r{number}": number for number in range(13)}
_NUMBERS |= {"lr": 14, None: 15}


@cache
def _has_keystone() -> bool:
    try:
        import keystone  # noqa: F401
    except (ImportError, OSError):
        return False
    return True


@cache
def _keystone(*, is_thumb: bool, is_v8: bool) -> Any:
    import keystone

    mode = keystone.KS_MODE_THUMB if is_thumb else keystone.KS_MODE_ARM
    mode |= keystone.KS_MODE_V8 if is_v8 else 0
    # An engine's radix is whatever its memory held before, and now and then that is 16.
    engines = [keystone.Ks(keystone.KS_ARCH_ARM, mode)]
    while engines[-1].asm(".byte 10")[0] != [10]:
        engines.append(keystone.Ks(keystone.KS_ARCH_ARM, mode))
    return engines[-1]


def _assemble(source: str, *, is_thumb: bool) -> bytes | NoEncoding:
    """ARMv8 adds some instructions and drops others, so a single one is tried without it too."""
    for is_v8 in (True,) if "\n" in source else (True, False):
        engine = _keystone(is_thumb=is_thumb, is_v8=is_v8)
        import keystone

        with suppress(keystone.KsError):
            if code := engine.asm(source, as_bytes=True)[0]:
                return bytes(code)
    return NoEncoding("keystone does not know it")


def _thumb_extend(text: str) -> bytes | None:
    """keystone refuses the Thumb forms of `uxtab`, `sxtah` and their kin."""
    match = _EXTEND.fullmatch(text)
    if (
        not match
        or not (match[2] or match[3] == "b16")
        or not _NUMBERS.keys() >= set(match.group(4, 5, 6))
    ):
        return None
    kind = {"h": 0, "b16": 2, "b": 4}[match[3]] | (match[1] == "u")
    result, added, source = (_NUMBERS[name] for name in match.group(4, 5, 6))
    rotation = int(match[7] or 0) // 8
    return struct.pack(
        "<HH", 0xFA00 | kind << 4 | added, 0xF080 | result << 8 | rotation << 4 | source
    )


def _thumb_pack(text: str) -> bytes | None:
    """The Thumb encodings of `pkhbt` and `pkhtb`, made by hand."""
    match = _PACK.fullmatch(text)
    if not match or not _NUMBERS.keys() >= set(match.group(2, 3, 4)):
        return None
    result, first, second = (_NUMBERS[name] for name in match.group(2, 3, 4))
    shift = int(match[5] or 0) % 32
    low = shift >> 2 << 12 | result << 8 | shift % 4 << 6 | (match[1] == "tb") << 5 | second
    return struct.pack("<HH", 0xEAC0 | first, low)


def _has_its_condition(text: str, code: bytes) -> bool:
    condition = code[3] >> 4
    return condition >= AL or text.partition(" ")[0].partition(".")[0].endswith(NAMES[condition])


def _encode_batch(requests: list[Request], *, is_thumb: bool) -> None:
    known = _remembered[is_thumb]
    code = _assemble("\n".join([text for text, _ in requests]), is_thumb=is_thumb)
    if isinstance(code, bytes):
        decoded = decode_strictly(code, 0, is_thumb=is_thumb)
        sizes = [size for _, size in requests]
        if [each[1] for each in decoded] == sizes and sum(sizes) == len(code):
            for request, (start, size, _, _) in zip(requests, decoded, strict=True):
                piece = code[start : start + size]
                right = is_thumb or _has_its_condition(request[0], piece)
                known[request] = piece if right else NoEncoding("keystone changes its condition")
            return
        code = NoEncoding("keystone gives it bytes that are not of its size, or do not decode")
    if len(requests) == 1:
        known[requests[0]] = code
    else:
        half = len(requests) // 2
        _encode_batch(requests[:half], is_thumb=is_thumb)
        _encode_batch(requests[half:], is_thumb=is_thumb)


def _encode_new(requests: list[Request], *, is_thumb: bool) -> None:
    known = _remembered[is_thumb]
    if _has_keystone():
        _encode_batch(requests, is_thumb=is_thumb)
        requests = [each for each in requests if isinstance(known[each], NoEncoding)]
    if requests and (program := llvm_assembler.program()):
        found = llvm_assembler.assemble(
            program, requests, is_thumb=is_thumb, are_unusual=_has_keystone()
        )
        known |= {each: found.get(each, NoEncoding("no assembler knows it")) for each in requests}
    elif not _has_keystone():
        remedy = "install keystone-engine or clang, or run 'ifcvt llvm install 22'"
        raise AssemblerMissingError(f"there is no assembler: {remedy}")


def encode(requests: Iterable[Request], *, is_thumb: bool) -> dict[Request, bytes | NoEncoding]:
    """A table that answers at least these requests."""
    with _engines:
        if len(_remembered[is_thumb]) > _MOST_REMEMBERED:
            _remembered[is_thumb] = {}  # another thread may still be reading the old one
        known, new = _remembered[is_thumb], []
        for request in dict.fromkeys(filterfalse(known.__contains__, requests)):
            if is_thumb and (code := _thumb_extend(request[0]) or _thumb_pack(request[0])):
                known[request] = code
            else:
                new.append(request)
        if new:
            _encode_new(new, is_thumb=is_thumb)
    return known


def arm_branch(distance: int, condition: int, *, link: bool = False) -> bytes:
    """`distance` is from the instruction's own address, as in the other branch encoders."""
    word = condition << 28 | (0xB if link else 0xA) << 24 | (distance - 8) >> 2 & 0xFFFFFF
    return word.to_bytes(4, "little")


def thumb_branch(distance: int, condition: int, *, link: bool = False) -> bytes:
    """A conditional one reaches 1 MiB, and an unconditional one 16 MiB."""
    offset = (distance - 4) >> 1
    sign = offset >> 23 & 1
    if condition != AL:
        first = 0xF000 | sign << 10 | condition << 6 | offset >> 11 & 0x3F
        second = 0x8000 | (offset >> 17 & 1) << 13 | (offset >> 18 & 1) << 11
    else:
        first = 0xF000 | sign << 10 | offset >> 11 & 0x3FF
        j1, j2 = (1 ^ sign ^ (offset >> bit & 1) for bit in (22, 21))
        second = (0xD000 if link else 0x9000) | j1 << 13 | j2 << 11
    return struct.pack("<HH", first, second | offset & 0x7FF)


def thumb_skip(size: int, condition: int) -> bytes:
    """A 16-bit conditional branch over the next `size` bytes."""
    return (0xD000 | condition << 8 | size // 2 - 1).to_bytes(2, "little")


def thumb_skip_on_zero(size: int, register: int, *, if_zero: bool) -> bytes:
    return ((0xB100 if if_zero else 0xB900) | size // 2 - 1 << 3 | register).to_bytes(2, "little")
