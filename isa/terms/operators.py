"""The operators of terms, and what each computes from words."""

from collections.abc import Callable
from functools import reduce
from operator import and_, mul, or_, xor
from typing import Any

WORD = 0xFFFFFFFF
SIGN = 0x80000000

# Plain strings, since Python 3.11 is slow to look up a member of an Enum.
CONSTANT = "constant"
VARIABLE = "variable"  # its data is its name
APPLY = "apply"  # an uninterpreted function; its data is its name
OFFSET = "offset"  # its data is the constant that it adds
SUM = "sum"  # its data is a coefficient for each argument
AND, OR, XOR = "and", "or", "xor"  # of all arguments, and of the constant that is their data
PRODUCT, HIGH_PRODUCT, SIGNED_HIGH_PRODUCT = "product", "high product", "signed high product"
QUOTIENT, SIGNED_QUOTIENT = "quotient", "signed quotient"  # to divide by zero gives zero
LSL, LSR, ASR = "lsl", "lsr", "asr"  # an amount of 32 or more shifts every bit out
LEADING_ZEROS = "leading zeros"
IS_ZERO, BELOW, LESS = "is zero", "below", "less"  # unsigned, and signed
CHOOSE = "choose"  # the second argument if the first is 1, and the third if it is 0


def signed(word: int) -> int:
    return (word + SIGN & WORD) - SIGN


def sign_extended(value: int, width: int) -> int:
    """Its lowest bits, as a signed number."""
    sign = 1 << width - 1
    return (value + sign) % (2 * sign) - sign


def rotated_right(word: int, amount: int) -> int:
    return word * (WORD + 2) >> amount & WORD


def _signed_quotient(left: int, right: int) -> int:
    size = abs(left) // abs(right) if right else 0
    return -size if (left < 0) != (right < 0) else size


# Each takes a term's data, and then the words of its arguments.
_COMPUTE: dict[str, Callable[..., int]] = {
    CONSTANT: lambda word: word,
    OFFSET: lambda offset, base: base + offset,
    SUM: lambda coefficients, *words: sum(map(mul, coefficients, words)),
    AND: lambda mask, *words: reduce(and_, words, mask),
    OR: lambda mask, *words: reduce(or_, words, mask),
    XOR: lambda mask, *words: reduce(xor, words, mask),
    PRODUCT: lambda _, left, right: left * right,
    HIGH_PRODUCT: lambda _, left, right: left * right >> 32,
    SIGNED_HIGH_PRODUCT: lambda _, left, right: signed(left) * signed(right) >> 32,
    QUOTIENT: lambda _, left, right: left // right if right else 0,
    SIGNED_QUOTIENT: lambda _, left, right: _signed_quotient(signed(left), signed(right)),
    LSL: lambda _, word, amount: word << min(amount, 32),
    LSR: lambda _, word, amount: word >> min(amount, 32),
    ASR: lambda _, word, amount: signed(word) >> min(amount, 32),
    LEADING_ZEROS: lambda _, word: 32 - word.bit_length(),
    IS_ZERO: lambda _, word: word == 0,
    BELOW: lambda _, left, right: left < right,
    LESS: lambda _, left, right: signed(left) < signed(right),
    CHOOSE: lambda _, condition, first, second: first if condition else second,
}


def compute(operator: str, data: Any, *words: int) -> int:
    """For any operator but `VARIABLE` and `APPLY`."""
    return _COMPUTE[operator](data, *words) & WORD
