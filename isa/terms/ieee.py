"""Computes the floating-point functions that proofs leave uninterpreted, rounding to the nearest.

It gives no answer where a core or a compiler may choose: for a NaN, whose bits are open; for a
subnormal number, which NEON flushes to zero; and for the C library's inexact functions.
"""

import math
import re
import struct
from collections.abc import Callable, Sequence
from fractions import Fraction
from operator import add, mul, sub, truediv

_CODES = {16: "<e", 32: "<f", 64: "<d"}
_LEAST_NORMAL = {16: 2.0**-14, 32: 2.0**-126, 64: 2.0**-1022}
_NAME = re.compile(r"(overflow of )?(\w+)\.([fsu])(\d+)(?:\.([fsu])(\d+))?")


class OpenResultError(Exception):
    """More than one result would be right."""


def number_of(bits: int, width: int) -> float:
    (value,) = struct.unpack(_CODES[width], bits.to_bytes(width // 8, "little"))
    return float(value)


def bits_of(value: float, width: int) -> int:
    try:
        return int.from_bytes(struct.pack(_CODES[width], value), "little")
    except OverflowError:
        return bits_of(math.copysign(math.inf, value), width)


def _checked(value: float, width: int) -> float:
    if math.isnan(value) or 0 < abs(value) < _LEAST_NORMAL[width]:
        raise OpenResultError
    return value


def _rounded(exact: Fraction, width: int) -> float:
    """To a double. For a shorter type it is rounded to odd, so that rounding again is harmless."""
    value = float(exact)
    if width == 64 or value == exact or bits_of(value, 64) & 1:
        return value
    return math.nextafter(value, math.inf if exact > value else -math.inf)


def _fused(width: int, addend: float, left: float, right: float) -> float:
    if not all(map(math.isfinite, (addend, left, right))):
        raise OpenResultError
    exact = Fraction(left) * Fraction(right) + Fraction(addend)
    return _rounded(exact, width) if exact else left * right + addend


def _whole(rounding: Callable[[float], int]) -> Callable[[float], float]:
    return lambda x: math.copysign(rounding(x), x) if math.isfinite(x) else x


def _extreme(choose: Callable[[float, float], float]) -> Callable[[float, float], float]:
    return lambda x, y: math.nan if x == y == 0 else choose(x, y)  # either zero would do


_FUNCTIONS: dict[str, Callable[..., float]] = {
    "vadd": add,
    "vsub": sub,
    "vmul": mul,
    "vdiv": truediv,
    "vsqrt": math.sqrt,
    "fmod": math.fmod,
    "vrintm": _whole(math.floor),
    "vrintp": _whole(math.ceil),
    "vrintz": _whole(math.trunc),
    **dict.fromkeys(("vrintn", "vrintx", "vrintr"), _whole(round)),
    "vrinta": _whole(lambda x: math.floor(abs(Fraction(x)) + Fraction(1, 2))),
    **dict.fromkeys(("vmaxnm", "vmax"), _extreme(max)),
    **dict.fromkeys(("vminnm", "vmin"), _extreme(min)),
}


def _joined(words: Sequence[int], width: int) -> list[int]:
    if width < 64:
        return list(words)
    return [low | high << 32 for low, high in zip(words[::2], words[1::2], strict=True)]


def _to_integer(value: float, kind: str, width: int, *, asks_overflow: bool) -> int:
    least = -(1 << width - 1) if kind == "s" else 0
    most = least + (1 << width) - 1
    if math.isnan(value):
        return int(asks_overflow)
    whole = int(max(min(value, 2.0**65), -(2.0**65)))
    return int(not least <= whole <= most) if asks_overflow else max(least, min(whole, most))


def comparison_flags(width: int, words: Sequence[int]) -> int:
    left, right = (number_of(each, width) for each in _joined(words, width))
    if math.isnan(left) or math.isnan(right):
        return 0b0011 << 28
    left, right = _checked(left, width), _checked(right, width)
    return (0b1000 if left < right else 0b0110 if left == right else 0b0010) << 28


def result_of(name: str, words: Sequence[int]) -> int:
    """All its bits. `name` is such as `vadd.f32` or `vcvt.s32.f64`."""
    if not (found := _NAME.fullmatch(name)):
        raise OpenResultError
    overflow, function, kind, stated, source_kind, source = found.groups()
    width, source_width = int(stated), int(source or stated)
    operands = _joined(words, source_width)
    if function == "vcmp":
        return comparison_flags(width, words)
    if source_kind in ("s", "u"):
        sign = 1 << source_width - 1 if source_kind == "s" else 0
        return bits_of(_rounded(Fraction((operands[0] ^ sign) - sign), width), width)
    numbers = [number_of(each, source_width) for each in operands]
    if kind != "f":
        return _to_integer(numbers[0], kind, width, asks_overflow=bool(overflow))
    numbers = [_checked(each, source_width) for each in numbers]
    try:
        if function == "vfma":
            value = _fused(width, *numbers)
        else:
            value = numbers[0] if function == "vcvt" else _FUNCTIONS[function](*numbers)
    except (KeyError, ValueError, ArithmeticError):
        raise OpenResultError from None
    return bits_of(_checked(value, width), width)
