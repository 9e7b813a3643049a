"""Integers of any width, as terms. Arithmetic wraps round, and gives what ARM's own would."""

from collections.abc import Callable, Sequence
from functools import cache, reduce
from itertools import pairwise
from operator import and_, or_, xor

from isa.terms.flags import carry_of, overflow_of
from isa.terms.function import TermFunction
from isa.terms.operators import WORD
from isa.terms.table import Terms
from isa.terms.term import Term


def word_count(width: int) -> int:
    return (width + 31) // 32


def signed_multiplier(divisor: int, width: int = 32) -> tuple[int, int]:
    """For a divisor above 2, the least multiplier that divides signed numbers, and its shift."""
    half = 1 << width - 1
    worst = half - 1 - half % divisor
    shifts = range(width, 2 * width)
    shift = next(e for e in shifts if worst * (divisor - (1 << e) % divisor) < 1 << e)
    return (1 << shift) // divisor + 1, shift - width


class Integer:
    """Its words come least significant first. The bits above its width are clear."""

    __slots__ = ("terms", "width", "words")

    def __init__(self, words: Sequence[Term], width: int) -> None:
        """Words are cut off or added to fit."""
        self.terms, self.width = words[0].terms, width
        if width == 32:
            self.words = [words[0]]
            return
        count = word_count(width)
        self.words = [*words[:count], *[self.terms.zero] * (count - len(words))]
        if width % 32 and self.words[-1].ones >> width % 32:
            self.words[-1] &= (1 << width % 32) - 1

    @staticmethod
    def of(terms: Terms, number: int, width: int) -> "Integer":
        return Integer([terms.constant(number >> at & WORD) for at in range(0, width, 32)], width)

    @staticmethod
    def joined(parts: Sequence["Integer"]) -> "Integer":
        """Side by side, the first lowest."""
        if all(each.width == parts[0].width for each in parts) and 32 % parts[0].width == 0:
            words, width = [each.word for each in parts], parts[0].width
            groups = (words[at : at + 32 // width] for at in range(0, len(words), 32 // width))
            words = words if width == 32 else [e[0].terms.packed(e, width) for e in groups]
            return Integer(words, width * len(parts))
        width, whole = parts[0].width, parts[0].extended(sum(each.width for each in parts))
        for each in parts[1:]:
            whole |= each.extended(whole.width).left(width)
            width += each.width
        return whole

    def like(self, number: int) -> "Integer":
        return Integer.of(self.terms, number, self.width)

    @property
    def word(self) -> Term:
        return self.words[0]

    @property
    def number(self) -> int | None:
        """Its value, if it is a constant."""
        if any(each.value is None for each in self.words):
            return None
        return sum(each.offset << 32 * at for at, each in enumerate(self.words))

    @property
    def sign(self) -> Term:
        return self.words[-1].bit((self.width - 1) % 32)

    @property
    def signed_words(self) -> list[Term]:
        *rest, top = self.words
        return [*rest, top.signed_field(0, self.width % 32) if self.width % 32 else top]

    def extended(self, width: int, *, is_signed: bool = False) -> "Integer":
        """Extended to this width, or truncated to it."""
        if not is_signed or width <= self.width:
            return Integer(self.words, width)
        words = self.signed_words
        return Integer([*words, *[words[-1].asr(31)] * word_count(width)], width)

    def field(self, lowest: int, width: int) -> "Integer":
        if lowest % 32 + width <= 32 and lowest < self.width:
            return Integer([self.words[lowest // 32].field(lowest % 32, width)], width)
        return self.right(lowest).extended(width)

    def _each_word(self, operate: Callable[[Term, Term], Term], other: "Integer") -> "Integer":
        return Integer(list(map(operate, self.words, other.words)), self.width)

    def __and__(self, other: "Integer") -> "Integer":
        return self._each_word(and_, other)

    def __or__(self, other: "Integer") -> "Integer":
        return self._each_word(or_, other)

    def __xor__(self, other: "Integer") -> "Integer":
        return self._each_word(xor, other)

    def __invert__(self) -> "Integer":
        return self ^ self.like(-1)

    def __add__(self, other: "Integer") -> "Integer":
        if self.width <= 32:
            return Integer([self.words[0] + other.words[0]], self.width)
        return Integer(_sum(self.words, other.words, subtracts=False)[0], self.width)

    def __sub__(self, other: "Integer") -> "Integer":
        return Integer(_sum(self.words, other.words, subtracts=True)[0], self.width)

    def __neg__(self) -> "Integer":
        return self.like(0) - self

    @property
    def _is_a_signed_word(self) -> bool:
        return self.words[1] is self.word.asr(31)

    def __mul__(self, other: "Integer") -> "Integer":
        if self.width <= 32:
            return Integer([self.words[0] * other.words[0]], self.width)
        if self.width == 64 and self._is_a_signed_word and other._is_a_signed_word:
            low, high = self.word * other.word, self.word.high_product(other.word, is_signed=True)
            return Integer([low, high], 64)
        total, count, zero = self.like(0), len(self.words), self.terms.zero
        for at, left in enumerate(self.words):
            for place, right in enumerate(other.words[: count - at], at):
                words = [*[zero] * place, left * right]
                if place + 1 < count:
                    words.append(left.high_product(right, is_signed=False))
                total += Integer(words, self.width)
        return total

    def quotient(self, divisor: "Integer", *, is_signed: bool) -> "Integer":
        """It rounds towards zero."""
        number = divisor.number
        if is_signed and self.sign.value == divisor.sign.value == 0:
            is_signed = False
        if number and number.bit_count() == 1 and not is_signed:
            return self.right(number.bit_length() - 1)
        if self.width > 32 and number and number.bit_count() == 1 and not divisor.sign.value:
            count = number.bit_length() - 1
            bias = self.right(self.width - 1, is_signed=True).right(self.width - count)
            return (self + bias).right(count, is_signed=True)
        if (
            number
            and is_signed
            and self.width in (8, 16)
            and not divisor.sign.value
            and number.bit_count() > 1
        ):
            multiplier, shift = signed_multiplier(number, self.width)
            product = self.signed_words[0] * multiplier
            return Integer([product.asr(self.width + shift) + (product >> 31)], self.width)
        if not is_signed and (rest := self._folded_remainder(number)) is not None:
            assert number
            twos = (number & -number).bit_length() - 1
            return (self.right(twos) - rest) * self.like(pow(number >> twos, -1, 1 << 64))
        left, right = (e.signed_words if is_signed else e.words for e in (self, divisor))
        if self.width <= 32:
            return Integer([left[0].quotient(right[0], is_signed=is_signed)], self.width)
        words = [_wide_quotient(len(left), at, is_signed)(*left, *right) for at in range(len(left))]
        return Integer(words, self.width)

    def _folded_remainder(self, divisor: int | None) -> "Integer | None":
        """By the divisor's odd part, and of what is left without as many low bits as that lacks.

        If that part divides `2**32 - 1`, the sum of the two words leaves the same remainder.
        """
        if self.width != 64 or not divisor or divisor >> 32:
            return None
        twos = (divisor & -divisor).bit_length() - 1
        if divisor >> twos == 1 or WORD % (divisor >> twos):
            return None
        low, high = self.right(twos).words
        folded = Integer([low + high + (low + high).below(low)], 32)
        return folded.remainder(folded.like(divisor >> twos), is_signed=False).extended(64)

    def remainder(self, divisor: "Integer", *, is_signed: bool) -> "Integer":
        if not is_signed and (divisor.number or 0).bit_count() == 1:
            return self & (divisor - self.like(1))
        if not is_signed and (rest := self._folded_remainder(divisor.number)) is not None:
            assert divisor.number
            lowest = divisor.number & -divisor.number
            return rest.left(lowest.bit_length() - 1) + (self & self.like(lowest - 1))
        return self - self.quotient(divisor, is_signed=is_signed) * divisor

    def left(self, count: int) -> "Integer":
        if self.width <= 32:
            return Integer([self.word << count], self.width)
        words = [*[self.terms.zero] * (count // 32 + 1), *self.words]
        return Integer(_funnelled(words, 32 - count % 32), self.width)

    def right(self, count: int, *, is_signed: bool = False) -> "Integer":
        words = self.signed_words if is_signed else self.words
        fill = words[-1].asr(31) if is_signed else self.terms.zero
        if len(words) == 1:
            return Integer([words[0].asr(count) if is_signed else words[0] >> count], self.width)
        words = [*words[count // 32 :], *[fill] * (len(words) + 1)]
        return Integer(_funnelled(words[: len(self.words) + 1], count % 32), self.width)

    def shifted(self, amount: Term, *, is_left: bool, is_signed: bool = False) -> "Integer":
        """By less than its width. As in a register, only the amount's lowest byte counts."""
        if amount.value is not None:
            count = min(amount.value, self.width)
            return self.left(count) if is_left else self.right(count, is_signed=is_signed)
        words = self.signed_words if is_signed else self.words
        fill = words[-1].asr(31) if is_signed else self.terms.zero
        result: list[Term] = []
        for whole in reversed(range(len(words))):
            by, back = amount - 32 * whole & 0xFF, 32 * whole + 32 - amount & 0xFF
            if is_left:
                kept = words[: len(words) - whole]
                pairs = pairwise(kept)
                moved = [*[fill] * whole, kept[0] << by, *(b << by | a >> back for a, b in pairs)]
            else:
                pairs = pairwise(words[whole:])
                top = words[-1].asr(by) if is_signed else words[-1] >> by
                moved = [*(a >> by | b << back for a, b in pairs), top, *[fill] * whole]
            is_within = (amount - 32 * whole - 32).bit(31)
            result = list(map(is_within.choose, moved, result)) if result else moved
        return Integer(result, self.width)

    def is_zero(self) -> Term:
        return reduce(or_, self.words).is_zero()

    def equals(self, other: "Integer") -> Term:
        return self.word.equals(other.word) if self.width <= 32 else (self ^ other).is_zero()

    def below(self, other: "Integer") -> Term:
        if all(each.value == 0 for each in (*self.words[1:], *other.words[1:])):
            return self.word.below(other.word)
        total, addends = _sum(self.words, other.words, subtracts=True)
        return carry_of(total[-1], *addends).negated()

    def less(self, other: "Integer") -> Term:
        if self.width <= 32:
            return self.signed_words[0].less(other.signed_words[0])
        total, addends = _sum(self.signed_words, other.signed_words, subtracts=True)
        return total[-1] >> 31 ^ overflow_of(total[-1], *addends)

    def unless(self, truth: Term, other: "Integer") -> "Integer":
        return other._each_word(truth.choose, self)

    def leading_zeros(self) -> "Integer":
        count = self.words[0].leading_zeros()
        for word in self.words[1:]:
            count = word.is_zero().choose(count + 32, word.leading_zeros())
        return Integer([count - -self.width % 32], self.width)

    def reversed(self, size: int) -> "Integer":
        """With its runs of so many bits in the opposite order."""
        return Integer.joined([self.field(at, size) for at in range(0, self.width, size)][::-1])


def _sum(
    left: Sequence[Term], right: Sequence[Term], *, subtracts: bool
) -> tuple[list[Term], tuple[Term, ...]]:
    """Its words, and the three addends of the last."""
    words: list[Term] = []
    addends: tuple[Term, ...] = ()
    for one, other in zip(left, right, strict=True):
        carry = carry_of(words[-1], *addends) if words else one.terms.constant(subtracts)
        words.append((one - other if subtracts else one + other) + (carry - subtracts))
        if len(left) > 1:
            addends = one, ~other if subtracts else other, carry
    return words, addends


def _funnelled(words: Sequence[Term], count: int) -> list[Term]:
    pairs = pairwise(words)
    return [low >> count | high << 32 - count for low, high in pairs]


@cache
def _wide_quotient(count: int, index: int, is_signed: bool) -> TermFunction:
    def number(words: Sequence[int]) -> int:
        data = b"".join(each.to_bytes(4, "little") for each in words)
        return int.from_bytes(data, "little", signed=is_signed)

    def compute(*words: int) -> int:
        left, right = number(words[:count]), number(words[count:])
        size = abs(left) // abs(right) if right else 0
        return (-size if (left < 0) != (right < 0) else size) >> 32 * index & WORD

    return TermFunction(
        f"{'signed ' if is_signed else ''}quotient of {count} words, {index}", compute
    )
