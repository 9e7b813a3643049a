"""The bits of an instruction or a word that hold an address, a part of one, or a distance.

A 32-bit Thumb instruction counts as one word here, with its first half on top.
"""

from collections.abc import Callable
from typing import NamedTuple

from isa.terms.operators import rotated_right, sign_extended


class BitField(NamedTuple):
    size: int  # of what holds it, in bytes
    mask: int
    number: Callable[[int], int | None]  # None if the bits are no value of this field
    is_thumb: bool = True
    is_code: bool = True


def _far_branch(word: int) -> int:
    sign = word >> 26 & 1
    high = sign << 2 | (word >> 13 & 1 == sign) << 1 | (word >> 11 & 1 == sign)
    return sign_extended(high << 22 | (word >> 16 & 0x3FF) << 12 | (word & 0x7FF) << 1, 25)


def _conditional_branch(word: int) -> int:
    high = (word >> 26 & 1) << 2 | (word >> 11 & 1) << 1 | word >> 13 & 1
    return sign_extended(high << 18 | (word >> 16 & 0x3F) << 12 | (word & 0x7FF) << 1, 21)


def _arm_branch(word: int) -> int:
    """`blx` keeps a halfword where the others have their link bit."""
    return sign_extended(word << 2, 26) | (word >> 23 & 2 if word >> 28 == 0xF else 0)


def _loop(word: int) -> int:
    return (word & 0x7FE) << 1 | word >> 10 & 2


def _up_or_down(mask: int, scale: int = 1) -> Callable[[int], int]:
    return lambda word: (word & mask) * scale * (1 if word >> 23 & 1 else -1)


def _thumb_twelve(word: int) -> int:
    return word >> 15 & 0x800 | word >> 4 & 0x700 | word & 0xFF


def _thumb_adr(word: int) -> int | None:
    return {0: _thumb_twelve(word), 0xA: -_thumb_twelve(word)}.get(word >> 20 & 0xA)


def arm_constant(word: int) -> int:
    """The modified immediate of a data-processing instruction."""
    return rotated_right(word & 0xFF, 2 * (word >> 8 & 15))


def _arm_adr(word: int) -> int | None:
    return {2: arm_constant(word), 1: -arm_constant(word)}.get(word >> 22 & 3)


def _in_arm(field: BitField) -> BitField:
    return field._replace(is_thumb=False)


SHORT_BRANCH = BitField(2, 0x7FF, lambda word: sign_extended(word << 1, 12))
SHORT_CONDITIONAL_BRANCH = BitField(2, 0xFF, lambda word: sign_extended(word << 1, 9))
ZERO_BRANCH = BitField(2, 0x2F8, lambda word: word >> 3 & 0x40 | word >> 2 & 0x3E)
FAR_BRANCH = BitField(4, 0x07FF2FFF, _far_branch)
CONDITIONAL_BRANCH = BitField(4, 0x043F2FFF, _conditional_branch)
ARM_BRANCH = _in_arm(BitField(4, 0xFFFFFF, _arm_branch))
LOOP_START = BitField(4, 0xFFE, _loop)
LOOP_END = BitField(4, 0xFFE, lambda word: -_loop(word))

SHORT_LITERAL = BitField(2, 0xFF, lambda word: (word & 0xFF) * 4)
LITERAL = BitField(4, 0x800FFF, _up_or_down(0xFFF))
FLOAT_LITERAL = BitField(4, 0x8000FF, _up_or_down(0xFF, 4))
HALF_LITERAL = BitField(4, 0x8000FF, _up_or_down(0xFF, 2))
THUMB_ADR = BitField(4, 0x04A070FF, _thumb_adr)
ARM_ADR = _in_arm(BitField(4, 0xC00FFF, _arm_adr))

THUMB_HALF = BitField(
    4, 0x040F70FF, lambda word: sign_extended(word >> 4 & 0xF000 | _thumb_twelve(word), 16)
)
ARM_HALF = _in_arm(
    BitField(4, 0xF0FFF, lambda word: sign_extended(word >> 4 & 0xF000 | word & 0xFFF, 16))
)
THUMB_BYTE = BitField(2, 0xFF, lambda word: word & 0xFF)

WORD = BitField(4, 0xFFFFFFFF, lambda word: sign_extended(word, 32), is_code=False)
WORD_OF_31_BITS = BitField(4, 0x7FFFFFFF, lambda word: sign_extended(word, 31), is_code=False)
HALFWORD = BitField(2, 0xFFFF, lambda word: sign_extended(word, 16), is_code=False)
BYTE = BitField(1, 0xFF, lambda word: sign_extended(word, 8), is_code=False)
