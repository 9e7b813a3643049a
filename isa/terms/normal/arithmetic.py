"""Normal forms for products, and for division by a constant, which compilers do by multiplying."""

from collections.abc import Sequence
from math import gcd

from isa.terms import intervals, known_bits
from isa.terms.integer import Integer, signed_multiplier
from isa.terms.intervals import END, Intervals
from isa.terms.normal.fields import View, trailing_zeros
from isa.terms.normal.truths import TruthTerms
from isa.terms.operators import (
    AND,
    ASR,
    HIGH_PRODUCT,
    LEADING_ZEROS,
    LSR,
    PRODUCT,
    QUOTIENT,
    SIGN,
    SIGNED_HIGH_PRODUCT,
    SIGNED_QUOTIENT,
    SUM,
    WORD,
    signed,
)
from isa.terms.term import Term, by_age, subterms


def divisor_for(multiplier: int, shift: int, largest: int) -> int | None:
    """The `d` for which `x * multiplier >> shift` is `x // d`, for every `x` up to `largest`.

    The product overshoots `x / d` by `x * excess / (d << shift)`. That must not reach the next
    whole number, which is nearest for the last `x` whose remainder is `d - 1`.
    """
    divisor = -(-(1 << shift) // multiplier)
    if not 2 < divisor <= largest:
        return None
    excess, worst = divisor * multiplier - (1 << shift), largest - (largest + 1) % divisor
    return divisor if worst * excess < 1 << shift else None


def _largest(term: Term) -> int:
    return (1 << term.ones.bit_length()) - 1


def _whose_lowest_bit(term: Term) -> Term | None:
    """The word `x` for which it is `x & -x`. That of a narrow word has its mask outermost."""
    if term.operator is not AND:
        return None
    first = term.arguments[0]
    words = first, *(each & term.ones for each in first.arguments[:1])
    return next((each for each in words if term is each & -each), None)


class ArithmeticTerms(TruthTerms):
    def product(self, left: Term, right: Term) -> Term:
        for one, other in ((left, right), (right, left)):
            if one.value is not None:
                return self.sum((other,), (one.value,))
        for one, other in ((left, right), (right, left)):
            if one.ones == 1:
                return self.choose(one, other, self.zero)
            if one.operator is SUM and len(one.data) == 1:
                return self.product(one.arguments[0], other) * int(one.data[0])
            smaller, count = self._unscaled(one)
            if count and one.ones >> 16:
                return self.product(smaller, other) << count
        ones = known_bits.of_multiple(_largest(left), _largest(right) | 3)
        if left is right:
            ones &= ~2  # a square leaves 0 or 1 when it is divided by 4
            ones &= (1 << 2 * self._signed_width([left]) - 1) - 1
        return super().plain(PRODUCT, *sorted((left, right), key=by_age), ones=ones)

    def plain(self, operator: str, *arguments: Term, ones: int = WORD) -> Term:
        if all(each.value is not None for each in arguments):
            return super().plain(operator, *arguments)
        if operator is SIGNED_HIGH_PRODUCT:
            left, right = arguments
            if self._signed_width([left]) + self._signed_width([right]) <= 32:
                return (left * right).asr(31)
            high = left.high_product(right, is_signed=False)
            high -= (left >> 31) * right + (right >> 31) * left
            if left is right:
                high.ones &= SIGN - 1
            return high
        if operator is HIGH_PRODUCT:
            return self._high_product(*arguments)
        if operator is QUOTIENT:
            return self._quotient(*arguments)
        if operator is SIGNED_QUOTIENT:
            return self._signed_quotient(*arguments)
        return super().plain(operator, *arguments, ones=ones)

    def _high_product(self, left: Term, right: Term) -> Term:
        if left.value is not None:
            left, right = right, left
        largest = _largest(left) * (_largest(right) if right.value is None else right.value) >> 32
        if right.value and right.value.bit_count() == 1:
            return left >> 33 - right.value.bit_length()
        if right.value and (divisor := divisor_for(right.value, 32, _largest(left))):
            return self._quotient(left, self.constant(divisor))
        return self._make(HIGH_PRODUCT, None, (left, right), (1 << largest.bit_length()) - 1)

    def _quotient(self, left: Term, right: Term) -> Term:
        """The divisor is made odd, and the dividend is not shifted first."""
        if not right.value:
            return self._make(QUOTIENT, None, (left, right), _largest(left))
        if count := trailing_zeros(right.value):
            return self._quotient(left, right >> count) >> count
        if right is self.one:
            return left
        is_masked = left.operator is AND and len(left.arguments) == 1
        shifted, mask = (left.arguments[0], left.data) if is_masked else (left, WORD)
        if shifted.operator is LSR and (count := shifted.arguments[1].value or 0):
            whole = shifted.arguments[0] & (mask << count | (1 << count) - 1)
            if whole.operator is not AND or whole.arguments[0].operator is not LSR:
                return self._quotient(whole, right) >> count
        largest = _largest(left) // right.value
        return self._make(QUOTIENT, None, (left, right), (1 << largest.bit_length()) - 1)

    def _signed_quotient(self, left: Term, right: Term) -> Term:
        if not (left.ones | right.ones) & SIGN:
            return self._quotient(left, right)
        if not right.value:
            return self._make(SIGNED_QUOTIENT, None, (left, right), WORD)
        divisor = signed(right.value)
        size = abs(divisor)
        if size.bit_count() == 1:
            count = size.bit_length() - 1
            quotient = (left + (left >> 31) * (size - 1)).asr(count)
            return quotient if divisor > 0 else -quotient
        multiplier, shift = signed_multiplier(size)
        if divisor < 0 and SIGN % size == size - 1:  # where the least multiplier is not enough
            return -self._signed_quotient(left, -right)
        multiplier = multiplier if divisor > 0 else -multiplier
        high = left.high_product(self.constant(multiplier), is_signed=True)
        high = (high + left * ((multiplier - signed(multiplier)) >> 32)).asr(shift)
        return high + (high >> 31)

    def shift(self, operator: str, term: Term, amount: Term) -> Term:
        is_logical = operator is LSR or (operator is ASR and not term.ones & SIGN)
        quotient = self._narrow_quotient(term, amount.value or 0) if is_logical else None
        return super().shift(operator, term, amount) if quotient is None else quotient

    def field_of(self, term: Term, lowest: int, width: int, *, is_signed: bool = False) -> Term:
        if (quotient := self._narrow_quotient(term, lowest)) is not None:
            term, lowest = quotient, 0
        return super().field_of(term, lowest, width, is_signed=is_signed)

    def _narrow_quotient(self, term: Term, count: int) -> Term | None:
        """If to shift it right gives that: a narrow word is divided with an ordinary product."""
        if not 0 < count < 32 or term.base.operator is not SUM:
            return None
        *factors, offset = map(signed, (*term.base.data, term.offset))
        if (multiplier := gcd(*factors, offset)) <= 0x10:
            return None
        dividend = (
            self.sum(term.base.arguments, [e // multiplier for e in factors]) + offset // multiplier
        )
        largest = _largest(dividend)
        is_exact = 0xF < largest < 1 << count and largest * multiplier <= WORD
        if is_exact and (divisor := divisor_for(multiplier, count, largest)):
            return self._quotient(dividend, self.constant(divisor))
        return None

    def _member(self, pivot: Term, bounds: Intervals) -> Term:
        """A remainder is tested by a product with the divisor's inverse."""
        is_opposite = intervals.size(bounds) > SIGN
        fewer = intervals.complement(bounds) if is_opposite else bounds
        count = intervals.size(fewer)
        if pivot.operator is SUM and count > 1 << 16 and count < END // 3 + 2:
            for word, where in ((pivot, fewer), (-pivot, intervals.negatives(fewer))):
                start = where[-2]
                if intervals.moved(where, -start) == (0, count):
                    truth = self._as_remainder(word - start, count)
                    if truth is not None:
                        return truth ^ is_opposite
        return super()._member(pivot, bounds)

    def _as_remainder(self, rotated: Term, count: int) -> Term | None:
        """Whether it is below `count`: that is, whether another is among the first multiples."""
        divisor = (END + count // 2) // count
        twos = trailing_zeros(divisor)
        shifted = (e.arguments[0] for e in self.parts_of(rotated)[0] if e.operator is LSR)
        guesses = (one for each in shifted for one in (each, ~each)) if twos else (rotated,)
        product = next((each for each in guesses if each.ror(twos) is rotated), None)
        if product is None or divisor * (count - 1) > WORD or divisor.bit_count() == 1:
            return None
        multiple, by = product * (divisor >> twos), self.constant(divisor)
        factors = [signed(each) for each in self.parts_of(multiple)[1]]
        if min(factors) < -0xFFFF or not 0 < max(factors) <= 0xFFFF:
            return None
        remainder, half = -multiple.offset & WORD, SIGN // divisor
        if abs(signed(multiple.offset)) > SIGN // 2 and count == 2 * half + 1:
            word, remainder, is_signed = multiple - divisor * half, 0, True
        else:
            remainder = remainder if remainder < divisor else 0
            word, is_signed = multiple + remainder, False
            if count != (WORD - remainder) // divisor + 1:
                return None
        return (word - word.quotient(by, is_signed=is_signed) * by).equals(remainder)

    def entry(self, table: Sequence[Term], index: Term) -> Term:
        """The index lies inside. A core with no `clz` looks up the count of trailing zeros."""
        for lowest_bit in subterms([index], lambda e: e.arguments)[-4:]:
            if (word := _whose_lowest_bit(lowest_bit)) is None:
                continue
            counts = [at for at in range(32) if word.ones >> at & 1]
            bits = 0, *(1 << each for each in counts)
            zero, *others = (self._given(index, lowest_bit, each) for each in bits)
            found = [None if each is None else table[each].value for each in others]
            if zero is not None and found == counts:
                count = Integer([word], 32).reversed(1).leading_zeros().word
                return self.choose(word.is_zero(), table[zero], count)
        entry = self.zero
        for at, each in enumerate(table):
            entry = self.choose(index.equals(at), each, entry)
        return entry

    def _given(self, term: Term, part: Term, word: int) -> int | None:
        """Its value if that part is this word, and if it then has one."""
        new = {part: self.constant(word)}
        for each in subterms([term], lambda e: e.number > part.number and e.arguments):
            new[each] = self.rebuilt(each, [new.get(one, one) for one in each.arguments])
        return new.get(term, term).value

    def _view(self, term: Term) -> View:
        view = super()._view(term)
        if term.operator is LEADING_ZEROS:
            return (*view[:5], self.view(term.arguments[0].is_zero())[0], *view[6:])
        if not (found := self._scaled_dividend(term)):
            return view
        dividend, multiplier, lowest = found
        for count in range(term.ones.bit_length()):
            if divisor := divisor_for(multiplier, lowest + count, _largest(dividend)):
                quotient = self._quotient(dividend, self.constant(divisor))
                return view[:count] + self.view(quotient)[: 32 - count]
        return view

    def _scaled_dividend(self, term: Term) -> tuple[Term, int, int] | None:
        """If the term is exactly `x * multiplier >> shift`, these three."""
        if term.operator is HIGH_PRODUCT and (multiplier := term.arguments[1].value):
            return term.arguments[0], multiplier, 32
        if (
            term.operator is SUM
            and term.data == (1, 1)
            and term.arguments[0].operator is HIGH_PRODUCT
        ):
            # A multiplier of 33 bits needs this step, so that nothing overflows.
            high, half = term.arguments
            dividend, factor = high.arguments
            if factor.value and half is dividend - high >> 1:
                return dividend, factor.value + (1 << 32), 33
        return None
