"""Normal forms for shifts, masks and extensions.

A term's *view* says where each of its bits comes from: it is a constant, or some bit of a term that
is not itself made of fields, or the opposite of one. Such operators only rearrange views, and each
view has one term: a sum of fields, each of which is `source >> lowest & mask`. A field's source is
stripped of whatever cannot reach the field, so `((a & 0xff) + b) & 0xff` is `(a + b) & 0xff`.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import lru_cache, reduce
from itertools import permutations
from operator import or_
from typing import NamedTuple

from isa.terms import known_bits
from isa.terms.normal.sums import CarrySums, LongSums, carries_in
from isa.terms.operators import (
    AND,
    ASR,
    CHOOSE,
    CONSTANT,
    LSL,
    LSR,
    OFFSET,
    OR,
    PRODUCT,
    SIGN,
    SUM,
    WORD,
    XOR,
    compute,
    signed,
)
from isa.terms.table import Terms
from isa.terms.term import Term, by_age

# A bit is 0, 1, or `64 * (the source's number) + 2 * (its index there)`. Its opposite is `bit ^ 1`.
View = tuple[int, ...]
ZEROS = (0,) * 32
_DEEPEST = 12  # to which a source is stripped
_MOST_FLIPS = 4  # between set and clear bits, in a constant that an `xor` turns into fields
_WIDEST = 16  # of an operator whose arguments join those of the next


class BitRange(NamedTuple):
    source: Term
    lowest: int
    width: int
    place: int  # of its lowest bit in the view
    is_negated: bool


@lru_cache(maxsize=1 << 12)
def bits_of(word: int) -> View:
    return tuple([word >> at & 1 for at in range(32)])


def flipped(view: View) -> View:
    return tuple([each ^ 1 for each in view])


def ones_in(view: View) -> int:
    return sum([1 << at for at, each in enumerate(view) if each])


def signed_width(view: View) -> int:
    """Above this many bits, all are copies of the last."""
    width = 32
    while width > 1 and view[width - 2] == view[31]:
        width -= 1
    return width


def trailing_zeros(word: int) -> int:
    return known_bits.low_zeros(word).bit_length()


def _merged(operator: str, first: View, second: View) -> View | None:
    """None if some bit needs both."""
    bits = []
    for one, other in zip(first, second, strict=True):
        if one > other:
            one, other = other, one
        if one > 1 and one | 1 != other | 1:
            return None
        if operator is XOR:
            bits.append(one ^ other)
        elif one > 1:
            bits.append(one if one == other else operator is OR)
        else:
            bits.append(other if one == (operator is AND) else one)
    return tuple(bits)


class FieldTerms(Terms):
    def __init__(self) -> None:
        self._views: dict[Term, View] = {}
        self._sources: dict[int, Term] = {}
        self._built: dict[View, Term] = {}
        self._lows: dict[tuple[Term, int], Term] = {}
        self._stripping: set[Term] = set()
        self._depth = 0
        self._long_sums, self._carry_sums = LongSums(), CarrySums()
        super().__init__()

    def variable_for(self, name: Hashable, instances: Sequence[Term], ones: int) -> Term:
        """It keeps the clear bits and the copies of the sign that all have, as selection does."""
        ones &= reduce(or_, [each.ones for each in instances])
        width = self._signed_width(instances) if ones == WORD else 32
        if width > 16:
            return self.variable(name, ones)
        return self.variable(name, (1 << width) - 1).signed_field(0, width)

    def _signed_width(self, terms: Sequence[Term]) -> int:
        if any(e.ones & SIGN and e.operator not in (SUM, OFFSET, CONSTANT) for e in terms):
            return 32
        return max([signed_width(self.view(each)) for each in terms])

    # From terms to views.

    def view(self, term: Term) -> View:
        if (view := self._views.get(term)) is None:
            self._views[term] = self.own_view(term)  # for a rule that comes back to it
            view = self._views[term] = self._view(term)
        return view

    def own_view(self, term: Term) -> View:
        self._sources[term.number] = term
        first, ones = 64 * term.number, term.ones
        if ones == WORD:
            return tuple(range(first, first + 64, 2))
        return tuple([first + 2 * at if ones >> at & 1 else 0 for at in range(32)])

    def _view(self, term: Term) -> View:
        if term.value is not None:
            return bits_of(term.value)
        if term.operator is XOR and term.data == 1 and term.ones == 1:
            return (self.view(term.negated())[0] ^ 1, *ZEROS[1:])
        if term.operator is not SUM and term.operator is not OFFSET:
            return self.own_view(term)
        parts, factors = self.parts_of(term)
        if (view := self._side_by_side(parts, factors, term.offset)) is not None:
            return view
        if spare := term.offset & known_bits.low_zeros(term.base.ones):
            return _merged(OR, self.view(term - spare), bits_of(spare)) or self.own_view(term)
        if count := min(map(trailing_zeros, factors)):
            smaller = self.sum(parts, [signed(each) >> count for each in factors])
            smaller += signed(term.offset) >> count
            return ZEROS[:count] + self.view(self.low(smaller, 32 - count))[:-count]
        return flipped(self.view(~term)) if factors[0] > SIGN else self.own_view(term)

    @staticmethod
    def parts_of(term: Term) -> tuple[Sequence[Term], Sequence[int]]:
        base = term.base
        return (base.arguments, base.data) if base.operator is SUM else ((base,), (1,))

    def _side_by_side(
        self, parts: Sequence[Term], factors: Sequence[int], offset: int
    ) -> View | None:
        """Of a sum in which nothing carries."""
        if len(parts) == 1 and parts[0].ones == 1:  # it has one of two values
            bit, both = (
                self.view(parts[0])[0],
                (bits_of(offset), bits_of(offset + factors[0] & WORD)),
            )
            return tuple(
                [one if one == other else bit ^ one for one, other in zip(*both, strict=True)]
            )
        taken, placed, start = 0, [], offset
        for part, factor in zip(parts, factors, strict=True):
            span, is_negated = (1 << part.ones.bit_length()) - 1, False
            if factor.bit_count() > 1 and (-factor & WORD).bit_count() == 1:
                # To take a field away is to add its opposite, and to take away all ones.
                is_negated = part.ones > 1 or bool(offset & -factor & WORD)
            elif factor.bit_count() > 1 and part.ones > 1:
                if (span * factor).bit_count() != span.bit_count() * factor.bit_count():
                    return None
                copies = [1 << at for at in range(32) if factor >> at & 1]  # which do not meet
                at = parts.index(part)
                parts = [*parts[:at], *[part] * len(copies), *parts[at + 1 :]]
                return self._side_by_side(
                    parts, [*factors[:at], *copies, *factors[at + 1 :]], start
                )
            if is_negated:
                factor, offset = -factor & WORD, offset + factor * span & WORD
            ones = (span if is_negated else part.ones) * factor & WORD
            if ones & taken:
                return None
            taken |= ones
            placed.append((part, factor, ones, is_negated))
        if taken & offset:
            return None
        bits = list(bits_of(offset))
        for part, factor, ones, is_negated in placed:
            view, shift = self.view(part), trailing_zeros(factor)
            for at in range(shift, ones.bit_length()):
                if ones >> at & 1:
                    bits[at] = view[0 if part.ones == 1 else at - shift] ^ is_negated
        return tuple(bits)

    # From views to terms.

    def fields_of(self, view: View) -> list[BitRange]:
        """The highest first. A field takes in the bits of its source that are known to be clear."""
        fields, at = [], 31
        while at >= 0:
            bit = view[at]
            if bit < 2:
                at -= 1
                continue
            source, top, is_negated = self._sources[bit >> 6], bit >> 1 & 31, bit & 1
            width, most = 1, min(at, top) + 1
            while width < most:
                lower = view[at - width]
                if lower != bit - 2 * width and not self._is_bit(
                    lower, source, top - width, is_negated
                ):
                    break
                width += 1
            while width < top + 1 and view[at - width + 1] < 2:
                width -= 1
            fields.append(
                BitRange(source, top - width + 1, width, at - width + 1, bool(is_negated))
            )
            at -= width
        return fields

    def _is_bit(self, bit: int, source: Term, index: int, is_negated: int) -> bool:
        if bit < 2:
            return bit == is_negated and not source.ones >> index & 1
        if bit & 63 != 2 * index + is_negated:
            return False
        return self.low(self._sources[bit >> 6], index + 1) is self.low(source, index + 1)

    def of_view(self, view: View) -> Term:
        if (term := self._built.get(view)) is None:
            parts, factors = [], []
            offset = sum([1 << at for at, each in enumerate(view) if each == 1])
            plainest = list(view)
            for source, lowest, width, place, is_negated in self.fields_of(view):
                is_top = place + width == 32 and view[31] != view[30]  # and no copy of a sign
                parts.append(self.field(source, lowest, width, is_top=is_top))
                bits = self.view(parts[-1])[:width]
                plainest[place : place + width] = flipped(bits) if is_negated else bits
                factors.append(-1 << place if is_negated else 1 << place)
                if is_negated:
                    offset |= (1 << width) - 1 << place
            term = self._built[view] = self.offset(self.plain_sum(parts, factors), offset)
            term.ones &= ones_in(view)
            if len(parts) > 1:
                self._views[term] = tuple(plainest)
        return term

    def field(self, source: Term, lowest: int, width: int, *, is_top: bool = False) -> Term:
        """If it `is_top`, it may have any bits above its width."""
        top = lowest + width
        if top == 1 < source.ones and source.operator in (AND, OR, XOR) and self.is_open(source):
            bits = [each & 1 for each in (*source.arguments, self.constant(source.data))]
            return self.bitwise(source.operator, bits)
        if source.ones >> top and (top <= 16 or not is_top) and source not in self._stripping:
            self._stripping.add(source)  # which ends any circle of rules
            stripped = self.low(source, top)
            if stripped is not source:
                stripped = self.of_view(self.view(stripped)[lowest:top] + ZEROS[width:])
            self._stripping.remove(source)
            if stripped is not source:
                return self.low(stripped, width) if is_top else stripped
        term, view = source, self.own_view(source)
        if lowest:
            term = self._make(LSR, None, (source, self.constant(lowest)), source.ones >> lowest)
            self._views[term] = view[lowest:] + ZEROS[:lowest]
        if source.ones >> top and not is_top:
            mask = (1 << width) - 1
            term = self._make(AND, mask, (term,), term.ones & mask)
            self._views[term] = view[lowest:top] + ZEROS[width:]
        return term

    def low(self, term: Term, width: int) -> Term:
        """The plainest term that has the same lowest bits."""
        if width >= 32 or not term.arguments or self._depth > _DEEPEST:
            return term if term.value is None else self.constant(term.value % (1 << width))
        if (found := self._lows.get((term, width))) is None:
            step = 1 if width in (8, 16) else 2  # each width makes its own copy of what it strips
            self._depth += step
            self._lows[term, width] = term  # which ends any circle of rules
            found = self._lows[term, width] = self._low(term, width)
            self._lows[found, width] = found
            self._depth -= step
        return found

    def _low(self, term: Term, width: int) -> Term:
        operator, arguments, mask = term.operator, term.arguments, (1 << width) - 1
        if term.ones == 1 and operator is not AND:
            return term
        if operator is SUM or operator is OFFSET:
            parts, factors = self.parts_of(term)

            def reduced(number: int) -> int:
                return (number + (mask >> 1) & mask) - (mask >> 1)

            kept = [(e, reduced(by)) for e, by in zip(parts, factors, strict=True) if by & mask]
            lows = [self.low(each, width - trailing_zeros(by & WORD)) for each, by in kept]
            return self.sum(lows, [by for _, by in kept]) + reduced(term.offset)
        if operator is AND and len(arguments) == 1:
            return term if mask & ~term.data else self.low(arguments[0], width)
        if operator is LSR and arguments[1].value is not None:
            return self.low(arguments[0], width + arguments[1].value) >> arguments[1]
        if operator is XOR and term.data & ~mask:
            return self.low(self.bitwise(XOR, (*arguments, self.constant(term.data & mask))), width)
        stripped = {AND: 0, OR: 0, XOR: 0, PRODUCT: 0, CHOOSE: 1, LSL: 0}.get(operator)
        if stripped is None:
            return term
        last = 1 if operator is LSL else len(arguments)
        lows = [self.low(each, width) for each in arguments[stripped:last]]
        changed = (*arguments[:stripped], *lows, *arguments[last:])
        return term if changed == arguments else self.rebuilt(term, changed)

    # The operators.

    def plain_sum(self, terms: Iterable[Term], coefficients: Iterable[int]) -> Term:
        """The opposite of a truth value is taken apart, so that it cancels with the value."""
        parts, factors, offset = [], [], 0
        for term, factor in zip(terms, coefficients, strict=True):
            if term.operator is XOR and term.data == 1 and term.ones == 1:
                term, offset, factor = term.negated(), offset + factor, -factor
            parts.append(term)
            factors.append(factor)
        if len(parts) == 1 and factors[0] == 1:
            return self.offset(parts[0], offset)
        total = self.offset(super()._sum(parts, factors), offset)
        return self._as_first_grouped(total) if total.base.operator is SUM else total

    def _as_first_grouped(self, total: Term) -> Term:
        carries = carries_in(total.base)
        first = self._carry_sums.first_like(carries) if len(carries) > 1 else carries
        if first != carries and len(total.base.arguments) <= _WIDEST:
            changes = (total, 1), *first, *((each, -factor) for each, factor in carries)
            total = super()._sum(*zip(*changes, strict=True))
        parts = total.base.arguments if total.base.operator is SUM else ()
        if len(parts) > _WIDEST or any(each.operator is SUM for each in parts):
            return self._long_sums.first_like(total.base) + total.offset
        return total

    def _reassembled(self, parts: Sequence[Term], factors: Sequence[int]) -> Term | None:
        return None

    def offset(self, term: Term, offset: int) -> Term:
        if term.operator is XOR and term.data == 1 and term.ones == 1 and offset & WORD:
            term, offset = -term.negated(), offset + 1
        result = super().offset(term, offset)
        base = result.base
        if (
            result.offset == 1
            and base.data == (WORD,)
            and base.operator is SUM
            and base.arguments[0].ones == 1
        ):
            return base.arguments[0].negated()
        return result

    def _sum(self, terms: Iterable[Term], coefficients: Iterable[int]) -> Term:
        total = self.plain_sum(terms, coefficients)
        if total.base.operator is not SUM:
            return total
        parts, factors = self.parts_of(total)
        if not any(each.operator is AND or each.operator is LSR for each in parts):
            return total
        if (view := self._side_by_side(parts, factors, total.offset)) is not None:
            return self.of_view(view)
        # A mask is idle if what it clears is shifted out.
        bare = [
            self.low(part, 32 - trailing_zeros(by))
            if part.operator is AND and len(part.arguments) == 1 and not ~part.data * by & WORD
            else part
            for part, by in zip(parts, factors, strict=True)
        ]
        return total if bare == list(parts) else self.plain_sum(bare, factors) + total.offset

    def shift(self, operator: str, term: Term, amount: Term) -> Term:
        if amount.value is None or term.value is not None:
            if operator is ASR and not term.ones & SIGN:
                operator = LSR
            ones = (1 << term.ones.bit_length()) - 1 if operator is LSR else WORD
            return self.plain(operator, term, amount, ones=ones)
        count = min(amount.value, 32)
        if operator is LSL:
            return self.sum((term,), (1 << count,))
        if not count:
            return term
        view = self.view(term)
        return self.of_view(
            view[count:] + (view[31:] * count if operator is ASR else ZEROS[:count])
        )

    def field_of(self, term: Term, lowest: int, width: int, *, is_signed: bool = False) -> Term:
        if term.value is not None or not 0 < width < 32 or lowest + width > 32:
            return super().field_of(term, lowest, width, is_signed=is_signed)
        view = self.view(term)[lowest : lowest + width]
        return self.of_view(view + (view[-1:] * (32 - width) if is_signed else ZEROS[width:]))

    def packed(self, parts: Sequence[Term], width: int) -> Term:
        return self.of_view((*(e for each in parts for e in self.view(each)[:width]), *ZEROS)[:32])

    def _with_constant(self, operator: str, term: Term, word: int) -> Term:
        if word == (WORD if operator is AND else 0) or (operator is AND and not term.ones & ~word):
            return term
        if operator is XOR and term.value is None:
            if word == WORD:
                return ~term
            if (word == 1 and term.ones == 1) or (
                word ^ word << 1 & WORD
            ).bit_count() > _MOST_FLIPS:
                arguments = term.arguments if term.operator is XOR and not term.data else (term,)
                return self._make(XOR, word, arguments, term.ones | word)
        view = _merged(operator, self.view(term), bits_of(word))
        assert view
        return self.of_view(view)

    def _bitwise(self, operator: str, terms: Iterable[Term]) -> Term:
        word = WORD if operator is AND else 0
        parts: set[Term] = set()
        pending = list(terms)
        if len(pending) == 2 and operator is not XOR and min(e.ones for e in pending) > 1:
            for one, other in (pending, pending[::-1]):
                if one.value is not None:
                    return self._with_constant(operator, other, one.value)
        while pending:
            term = pending.pop()
            if term.value is not None:
                word = compute(operator, word, term.value)
            elif (
                term.operator is operator and len(term.arguments) <= _WIDEST and self.is_open(term)
            ):
                pending += *term.arguments, self.constant(term.data)
            elif (taken := self._taken_apart(operator, term)) is not None:
                pending += taken
            elif operator is XOR:
                parts ^= {term}
            else:
                parts.add(term)
        if not parts:
            return self.constant(word)
        arguments = sorted(parts, key=by_age)
        return self._with_constant(operator, self._of_several(operator, arguments), word)

    def is_open(self, term: Term) -> bool:
        """Whether its arguments may join those of the same operator."""
        return len(term.arguments) > 1 or term.operator is XOR

    def _taken_apart(self, operator: str, term: Term) -> tuple[Term, Term] | None:
        """As the operator on a plainer term and a constant."""
        if term.ones == 1 or term.operator not in (SUM, OFFSET, AND):
            return None
        view = self.view(term)
        if operator is not AND:

            def constant_in(bits: View) -> int:
                return ones_in(tuple([e & 1 if operator is XOR else e == 1 for e in bits]))

            if not (word := constant_in(view)):
                return None
            rest = self.of_view(tuple([bit ^ word >> at & 1 for at, bit in enumerate(view)]))
            return None if constant_in(self.view(rest)) else (rest, self.constant(word))
        fields = self.fields_of(view)
        if not fields or 1 in view:
            return None
        source, lowest, _, place, is_negated = fields[0]
        count = lowest - place
        whole = self.own_view(source)
        whole = whole[count:] + ZEROS[:count] if count >= 0 else ZEROS[:-count] + whole[:count]
        if any(
            e.lowest - e.place != count or e.is_negated != is_negated for e in fields
        ) or not all(
            self._is_bit(view[e.place + e.width - 1], source, e.lowest + e.width - 1, is_negated)
            for e in fields
        ):
            return None
        rest = self.of_view(flipped(whole) if is_negated else whole)
        return (
            None
            if rest is term or not rest.ones & ~ones_in(view)
            else (rest, self.constant(ones_in(view)))
        )

    def _of_several(self, operator: str, arguments: Sequence[Term]) -> Term:
        if len(arguments) == 1:
            return arguments[0]
        view: View | None = self.view(arguments[0])
        for each in arguments[1:]:
            view = view and _merged(operator, view, self.view(each))
        if view:
            return self.of_view(view)
        if operator is not AND and (merged := self._under_a_mask(operator, arguments)) is not None:
            return merged
        ones = compute(
            AND if operator is AND else OR,
            WORD if operator is AND else 0,
            *[e.ones for e in arguments],
        )
        if operator is not AND and (count := trailing_zeros(ones)):
            return self.bitwise(operator, [each >> count for each in arguments]) << count
        narrowed = self.narrowly(arguments, lambda *lows: self.bitwise(operator, lows))
        if narrowed is not None:
            return narrowed
        return self._make(operator, WORD if operator is AND else 0, tuple(arguments), ones)

    def _under_a_mask(self, operator: str, arguments: Sequence[Term]) -> Term | None:
        """The bits of one word where a mask is set, and those of another elsewhere, are a sum."""
        masked = [e for e in arguments if (e.operator, e.data, len(e.arguments)) == (AND, WORD, 2)]
        if len(arguments) == len(masked) == 2:
            is_apart = any(~each in masked[1].arguments for each in masked[0].arguments)
            return masked[0] + masked[1] if is_apart else None
        for each in masked if operator is XOR else ():
            others = {*arguments} - {each}
            for mask, differing in permutations(each.arguments):
                if differing.operator is XOR and others < {*differing.arguments}:
                    old = self.bitwise(XOR, sorted(others, key=by_age))
                    return ((differing ^ old) & mask) + (old & ~mask)
        return None

    def narrowly(self, operands: Sequence[Term], make: Callable[..., Term]) -> Term | None:
        """For an operator on single bits: it is applied first, and then its operands' extension."""
        width = max(each.ones for each in operands).bit_length()
        is_signed = width == 32
        if is_signed:
            width = self._signed_width(operands)
        if width in (1, 32):
            return None
        lows = [self.low(each, width) for each in operands]
        if lows == list(operands) or self._depth > _DEEPEST:
            return None
        self._depth += 1
        view = self.view(make(*lows))[:width]
        self._depth -= 1
        return self.of_view(view + (view[-1:] * (32 - width) if is_signed else ZEROS[width:]))
