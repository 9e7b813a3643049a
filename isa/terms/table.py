"""The table that makes terms, and brings each into a normal form as it does so.

Constants fold, sums are linear, and bitwise operators are flat and sorted. So `x + x` is `x << 1`,
and `(p + 4) - p` is 4. Two terms that are not one object may still be equal: that is for a solver.
"""

from collections.abc import Hashable, Iterable, Sequence
from functools import reduce
from operator import or_
from typing import Any

from isa.terms import known_bits
from isa.terms.intervals import Intervals
from isa.terms.operators import (
    AND,
    APPLY,
    ASR,
    BELOW,
    CHOOSE,
    CONSTANT,
    IS_ZERO,
    LEADING_ZEROS,
    LESS,
    LSL,
    LSR,
    OFFSET,
    OR,
    PRODUCT,
    SIGN,
    SUM,
    VARIABLE,
    WORD,
    XOR,
    compute,
    signed,
)
from isa.terms.term import Term, by_age

# A wider sum is not opened up into the next one, or a long checksum would take quadratic time.
_WIDEST = 16
_WIDTHS = (1, 0xFF, 0xFFFF, WORD)


class Terms(dict[tuple[str, Any, tuple[Term, ...]], Term]):
    """The terms of one proof or one run. Those of two tables must not be mixed."""

    def __init__(self) -> None:
        # Both sides of a proof, and each iteration of a loop, ask for much the same.
        self._constants: dict[int, Term] = {}
        self._answers: dict[Hashable, Term] = {}
        # For a truth value that is known to say so: a term, and the set in which it lies.
        self.ranges: dict[Term, tuple[Term, Intervals]] = {}
        self.zero = self.constant(0)
        self.one = self.constant(1)

    def _make(self, operator: str, data: Any, arguments: tuple[Term, ...], ones: int) -> Term:
        key = operator, data, arguments
        term = self.get(key)
        if term is None:
            term = Term(self, operator, data, arguments, ones) if ones or data == 0 else self.zero
            self[key] = term
        return term

    def constant(self, word: int) -> Term:
        if (term := self._constants.get(word)) is None:
            term = self._constants[word] = self._make(CONSTANT, word & WORD, (), word & WORD)
        return term

    def variable(self, name: Hashable, ones: int = WORD) -> Term:
        """`ones` are the bits that may be set. With other such bits it is another variable."""
        return self._make(VARIABLE, (name, ones), (), ones)

    def apply(self, name: Hashable, *arguments: Term, ones: int = WORD) -> Term:
        """A function of which nothing is known, but that equal arguments give equal results."""
        return self._make(APPLY, (name, ones), arguments, ones)

    def verbatim(self, operator: str, data: Any, arguments: tuple[Term, ...], ones: int) -> Term:
        """By no rule at all."""
        return self._make(operator, data, arguments, ones)

    def variable_for(self, name: Hashable, instances: Sequence[Term], ones: int) -> Term:
        """A new term that can stand for any of these, and has no bit set outside `ones`."""
        widest = max([each.ones for each in instances])
        return self.variable(name, ones & next(each for each in _WIDTHS if widest <= each))

    def range_of(self, truth: Term) -> tuple[Term, Intervals] | None:
        return self.ranges.get(truth)

    def plain(self, operator: str, *arguments: Term, ones: int = WORD) -> Term:
        """For an operator that has no rules other than folding."""
        words = [each.value for each in arguments if each.value is not None]
        if len(words) == len(arguments):
            return self.constant(compute(operator, None, *words))
        return self._make(operator, None, arguments, ones)

    def offset(self, term: Term, offset: int) -> Term:
        if term.value is not None:
            return self.constant(term.value + offset)
        if term.operator is OFFSET:
            term, offset = term.arguments[0], offset + term.data
        if not (offset := offset & WORD):
            return term
        if (found := self.get((OFFSET, offset, (term,)))) is not None:
            return found
        return self._make(OFFSET, offset, (term,), known_bits.of_sum(term.ones, offset))

    def sum(self, terms: Iterable[Term], coefficients: Iterable[int]) -> Term:
        key = tuple(terms), tuple(coefficients)
        if (term := self._answers.get(key)) is None:
            term = self._answers[key] = self._sum(*key)
        return term

    def _sum(self, terms: Iterable[Term], coefficients: Iterable[int]) -> Term:
        parts: dict[Term, int] = {}
        offset = 0
        for term, coefficient in zip(terms, coefficients, strict=True):
            if term.value is not None:
                offset += coefficient * term.value
                continue
            if term.operator is OFFSET:
                term, offset = term.arguments[0], offset + coefficient * term.data
            if term.operator is SUM and len(term.data) <= _WIDEST:
                for part, factor in zip(term.arguments, term.data, strict=True):
                    parts[part] = parts.get(part, 0) + coefficient * factor & WORD
            else:
                parts[term] = parts.get(term, 0) + coefficient & WORD
        arguments = tuple(sorted([each for each in parts if parts[each]], key=by_age))
        factors = tuple([parts[each] for each in arguments])
        if not arguments:
            return self.constant(offset)
        if factors == (1,):
            return self.offset(arguments[0], offset)
        if (whole := self._reassembled(arguments, factors)) is not None:
            return self.offset(whole, offset)
        ones = 0
        for each, factor in zip(arguments, factors, strict=True):
            ones = known_bits.of_sum(ones, known_bits.of_multiple(each.ones, factor))
        return self.offset(self._make(SUM, factors, arguments, ones), offset)

    def _reassembled(self, parts: Sequence[Term], factors: Sequence[int]) -> Term | None:
        """For a sum of one word's fields, each in its own place, as `movw` and `movt` build it."""
        source, covered = None, 0
        for part, factor in zip(parts, factors, strict=True):
            mask, shift = WORD, 0
            if part.operator is AND and len(part.arguments) == 1:
                part, mask = part.arguments[0], part.data
            if part.operator is LSR and part.arguments[1].value is not None:
                part, shift = part.arguments[0], part.arguments[1].data
            mask = mask << shift & WORD
            if factor != 1 << shift or mask & covered or (covered and part is not source):
                return None
            source, covered = part, covered | mask
        return None if source is None else source & covered

    def product(self, left: Term, right: Term) -> Term:
        for one, other in ((left, right), (right, left)):
            if one.value is not None:
                return self.sum((other,), (one.value,))
        return self.plain(PRODUCT, *sorted((left, right), key=by_age))

    def bitwise(self, operator: str, terms: Iterable[Term]) -> Term:
        key = operator, tuple(terms)
        if (term := self._answers.get(key)) is None:
            term = self._answers[key] = self._bitwise(*key)
        return term

    def _bitwise(self, operator: str, terms: Iterable[Term]) -> Term:
        mask = neutral = WORD if operator is AND else 0
        parts: set[Term] = set()
        for term in terms:
            if term.operator is OFFSET and operator is not AND and not term.base.ones & term.offset:
                term, mask = term.base, compute(operator, mask, term.offset)
            is_flat = term.operator is operator and len(term.arguments) <= _WIDEST
            if is_flat or term.value is not None:
                mask = compute(operator, mask, term.data)
            inner = term.arguments if is_flat or term.value is not None else (term,)
            parts = parts.symmetric_difference(inner) if operator is XOR else parts.union(inner)
        arguments = tuple(sorted(parts, key=by_age))
        if not arguments:
            return self.constant(mask)
        if len(arguments) == 1 and mask == neutral:
            return arguments[0]
        if operator is AND:
            return self._conjunction(arguments, mask)
        ones, overlap = mask, 0
        for each in arguments:
            ones, overlap = ones | each.ones, overlap | ones & each.ones
        if not overlap:
            return self.offset(self.sum(arguments, [1] * len(arguments)), mask)
        if operator is OR and ones == mask:
            return self.constant(mask)
        if operator is XOR and mask == WORD:
            return ~self.bitwise(XOR, arguments)
        return self._make(operator, mask, arguments, ones)

    def _conjunction(self, arguments: tuple[Term, ...], mask: int) -> Term:
        ones = compute(AND, WORD, *[each.ones for each in arguments])
        first = arguments[0]
        if not ones & mask:
            return self.zero
        if len(arguments) == 1 and not ones & ~mask:
            return first
        if len(arguments) == 1 and first.operator is OFFSET:
            # To align an address that is a constant away from an aligned one.
            spare = known_bits.low_zeros(first.base.ones)
            if mask | spare == WORD:
                return self.offset(first.base, first.offset & mask)
        if len(arguments) == 1 and (fields := self._fields_within(first, mask)) is not first:
            return fields & mask
        if (
            len(arguments) == 1
            and mask == 1
            and (bit := self._as_to_its_low_bit(first)) is not first
        ):
            return bit & 1
        return self._make(AND, mask & ones if ones & ~mask else WORD, arguments, ones & mask)

    def _as_to_its_low_bit(self, term: Term) -> Term:
        """A bit of a sum, as it is when it has been shifted left into the sign."""
        is_shifted = term.operator is LSR and term.arguments[1].value is not None
        whole, count = (term.arguments[0], term.arguments[1].data) if is_shifted else (term, 0)
        if whole.operator not in (SUM, OFFSET):
            return term
        base, scale = whole.base, 31 - count
        parts, factors = (base.arguments, base.data) if base.operator is SUM else ((base,), (1,))
        *low, offset = (-(signed(-each << scale) >> scale) for each in (*factors, whole.offset))
        reduced = self.sum(parts, low) + offset
        return term if reduced is whole else reduced >> count

    def _fields_within(self, term: Term, mask: int) -> Term:
        """A word that was put together from fields, without those that this mask leaves out."""
        if term.operator is not SUM or len(term.data) > _WIDEST:
            return term
        masks = [*map(known_bits.of_multiple, (each.ones for each in term.arguments), term.data)]
        if sum(masks) != reduce(or_, masks) or all(each & mask for each in masks):
            return term
        factors = (
            factor if each & mask else 0 for factor, each in zip(term.data, masks, strict=True)
        )
        return self.sum(term.arguments, factors)

    def shift(self, operator: str, term: Term, amount: Term) -> Term:
        if operator is ASR and not term.ones & SIGN:
            operator = LSR
        if amount.value is None or term.value is not None:
            return self.plain(operator, term, amount)
        count = amount.value
        if operator is LSL:
            return self.sum((term,), (1 << min(count, 32),))
        if not count:
            return term
        if term.operator is operator and term.arguments[1].value is not None:
            term, count = term.arguments[0], count + term.arguments[1].data
        if operator is ASR:
            return self.plain(ASR, term, self.constant(min(count, 31)))
        count = min(count, 32)
        if term.operator is AND and term.data != WORD:
            mask: int = term.data
            return self.bitwise(AND, term.arguments) >> count & mask >> count
        if term.operator is LEADING_ZEROS and count == 5:
            return self.is_zero(term.arguments[0])
        whole, scale = self._unscaled(term)
        if 0 < scale <= count:
            return whole >> count - scale & WORD >> count
        return self.plain(LSR, term, self.constant(count), ones=term.ones >> count)

    def field_of(self, term: Term, lowest: int, width: int, *, is_signed: bool = False) -> Term:
        if is_signed:
            return (term << 32 - lowest - width).asr(32 - width)
        return term >> lowest & (1 << width) - 1

    def packed(self, parts: Sequence[Term], width: int) -> Term:
        masked = [part & (1 << width) - 1 for part in parts]
        return self.sum(masked, [1 << width * place for place in range(len(parts))])

    def extreme(self, name: Hashable, left: Term, right: Term, result: Term) -> Term:
        """The result of an operator that minds neither order, nor grouping, nor repeats."""
        return result

    def _unscaled(self, term: Term) -> tuple[Term, int]:
        """What it is a left shift of, and by how much."""
        base = term.base
        if base.operator is not SUM:
            return term, 0
        bits = reduce(or_, base.data, term.offset)
        if not (scale := (bits & -bits).bit_length() - 1):
            return term, 0
        *factors, offset = (-(signed(-each) >> scale) for each in (*base.data, term.offset))
        return self.sum(base.arguments, factors) + offset, scale

    def _bits_tested(self, term: Term) -> Term:
        """One that is zero when it is: some bits of a word, where they stand in that word."""
        whole, scale = self._unscaled(term)
        if scale:
            return whole & WORD >> scale
        inner = term.arguments[0] if term.operator is AND and len(term.arguments) == 1 else term
        if inner.operator is LSR and (count := inner.arguments[1].value) is not None:
            return inner.arguments[0] & term.ones << count
        return term

    def is_zero(self, term: Term) -> Term:
        if term.ones == 1:
            return term.negated()
        if term.value is None and (tested := self._bits_tested(term)) is not term:
            return self.is_zero(tested)
        if term.ones.bit_count() == 1 and term.operator is AND:
            return (term >> term.ones.bit_length() - 1).negated()
        if term.operator is XOR and len(term.arguments) + bool(term.data) == 2:
            return term.arguments[0].equals(term.data or term.arguments[1])
        base = term.base
        if base.operator is SUM and base.data[0] > SIGN and len(base.data) <= _WIDEST:
            return self.is_zero(-term)  # so that `a - b` and `b - a` give one term
        if term.operator is CHOOSE and all(each.value is not None for each in term.arguments[1:]):
            return term.arguments[0].choose(*map(self.is_zero, term.arguments[1:]))
        return self.plain(IS_ZERO, term, ones=1)

    def below(self, left: Term, right: Term) -> Term:
        if left is right or right is self.zero:
            return self.zero
        if right.value is not None and left.ones < right.value:
            return self.one
        if right is self.one:
            return self.is_zero(left)
        if left is self.zero:
            return self.is_zero(right).negated()
        if right.value is None and left.base is right.base:  # whether to add a constant carries
            return self.below(right, self.constant(right.offset - left.offset)).negated()
        if left.base.operator is SUM and right.value is None and len(left.base.data) <= _WIDEST:
            # A sum is below one of its two addends just if it is below the other.
            other = left - right
            right = other if other.value is None and other.number < right.number else right
        return self.plain(BELOW, left, right, ones=1)

    def less(self, left: Term, right: Term) -> Term:
        if left is right or not (left.ones | right.ones) & SIGN:
            return self.below(left, right)
        return left >> 31 if right is self.zero else self.plain(LESS, left, right, ones=1)

    def choose(self, condition: Term, first: Term, second: Term) -> Term:
        assert condition.ones <= 1
        if condition.value is not None:
            return first if condition.value else second
        if condition.operator is XOR and condition.data:
            return self.choose(condition.negated(), second, first)
        if first.operator is CHOOSE and first.arguments[0] is condition:
            first = first.arguments[1]
        if second.operator is CHOOSE and second.arguments[0] is condition:
            second = second.arguments[2]
        if condition.operator is IS_ZERO and condition.arguments[0] in (first, -first):
            first = self.zero
        if first is second:
            return first
        if condition.operator is AND and len(condition.arguments) == 2:
            # Where the two are equal it does not matter which is chosen, as of a minimum.
            differ = first.equals(second).negated()
            if differ in condition.arguments:
                other = condition.arguments[condition.arguments[0] is differ]
                return self.choose(other & 1, first, second)
        if (first.value, second.value) in ((1, 0), (0, 1)):
            return condition ^ second
        return self._make(CHOOSE, None, (condition, first, second), first.ones | second.ones)

    def rebuilt(self, term: Term, arguments: Sequence[Term]) -> Term:
        """The same operator on other arguments."""
        operator, data = term.operator, term.data
        if operator is OFFSET:
            return self.offset(arguments[0], data)
        if operator is SUM:
            return self.sum(arguments, data)
        if operator in (AND, OR, XOR):
            return self.bitwise(operator, (*arguments, self.constant(data)))
        if operator in (LSL, LSR, ASR):
            return self.shift(operator, *arguments)
        if operator is APPLY:
            return self._make(APPLY, data, tuple(arguments), term.ones)
        if operator in _RULES:
            built: Term = getattr(self, _RULES[operator])(*arguments)
            return built
        if "product" in operator:
            arguments = sorted(arguments, key=by_age)
        return self.plain(operator, *arguments, ones=63 if operator is LEADING_ZEROS else WORD)


_RULES = {PRODUCT: "product", IS_ZERO: "is_zero", BELOW: "below", LESS: "less", CHOOSE: "choose"}
