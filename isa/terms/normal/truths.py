"""Normal forms for comparisons, for logic, and for choices.

A comparison with a constant says that one term, its *pivot*, lies in a set. Logic on comparisons
with one pivot is logic on their sets, so `x > 4`, `x >= 5` and what the flags say are one term.
"""

from collections.abc import Hashable, Iterable, Sequence
from itertools import permutations
from operator import and_, or_, xor

from isa.terms import intervals
from isa.terms.intervals import END, Intervals
from isa.terms.normal.fields import ZEROS, FieldTerms, View, signed_width
from isa.terms.operators import (
    AND,
    BELOW,
    CHOOSE,
    IS_ZERO,
    LESS,
    LSL,
    LSR,
    OR,
    SIGN,
    SUM,
    WORD,
    XOR,
    compute,
)
from isa.terms.term import Term, by_age

_MOST_FIELDS = 4  # of a word whose comparison with a constant is taken apart
_MOST_PIECES = 8  # of nested choices that are sorted


def _is_negation(term: Term) -> bool:
    return term.operator is XOR and term.data == 1 and term.ones == 1


def _end_of(pivot: Term) -> int:
    return 1 << pivot.ones.bit_length()


class TruthTerms(FieldTerms):
    def __init__(self) -> None:
        self._members: dict[tuple[Term, Intervals], Term] = {}
        self._candidates: dict[tuple[Hashable, Term], frozenset[Term]] = {}  # of each extreme
        super().__init__()

    def _make(self, operator: str, data: object, arguments: tuple[Term, ...], ones: int) -> Term:
        term = super()._make(operator, data, arguments, ones)
        term.has_choice |= ones == 1 and term.value is None  # so that a path may put its truth in
        return term

    # Sets.

    def range_of(self, truth: Term) -> tuple[Term, Intervals] | None:
        if _is_negation(truth):
            found = self.range_of(truth.negated())
            return found and (found[0], intervals.complement(found[1], _end_of(found[0])))
        if truth not in self.ranges and truth.operator is LSR and truth.arguments[1].value:
            source, lowest = truth.arguments[0], truth.arguments[1].value
            self.ranges[truth] = self._on_a_pivot(source, (1 << lowest, END))
        elif truth not in self.ranges and truth.operator is AND and len(truth.arguments) == 1:
            return truth, (1, 2)
        return self.ranges.get(truth)

    def member(self, term: Term, bounds: Intervals) -> Term:
        if (found := self._members.get((term, bounds))) is None:
            found = self._members[term, bounds] = self._member(*self._on_a_pivot(term, bounds))
        return found

    def _on_a_pivot(self, term: Term, bounds: Intervals) -> tuple[Term, Intervals]:
        if term.value is None and term.offset and not self._is_one_field(term):
            term, bounds = term.base, intervals.moved(bounds, -term.offset)
        bounds = intervals.within(bounds, 0, _end_of(term))
        if term.ones == 1 or term.value is not None:
            return term, bounds
        parts, factors = self.parts_of(term)
        if len(parts) == 1 and parts[0].ones == 1:
            values = term.offset, term.offset + factors[0] & WORD
            chosen = ((at, at + 1) for at in (0, 1) if intervals.holds(bounds, values[at]))
            return parts[0], intervals.union_of(chosen)
        if self._is_one_field(term):
            return self._on_its_field(term, bounds)
        if factors[0] > SIGN >= self.parts_of(-term)[1][0]:
            return self._on_a_pivot(-term, intervals.negatives(bounds))
        return term, bounds

    def _extended_field(self, view: View) -> tuple[View, bool]:
        """Less the copies of its sign, and whether there were any."""
        width = signed_width(view)
        is_signed = view[31] > 1 and width < 32
        return (view[:width] + ZEROS[width:] if is_signed else view), is_signed

    def _is_one_field(self, term: Term) -> bool:
        view = self._extended_field(self.view(term))[0]
        fields = self.fields_of(view)
        return (
            len(fields) == 1
            and 1 not in view
            and not fields[0].is_negated
            and fields[0].source is not term
        )

    def _on_its_field(self, term: Term, bounds: Intervals) -> tuple[Term, Intervals]:
        view, is_signed = self._extended_field(self.view(term))
        ((source, lowest, width, place, _),) = self.fields_of(view)
        end = 1 << width
        bounds = intervals.union_of(
            (-(-a >> place), -(-b >> place)) for a, b in intervals.pairs(bounds)
        )
        if is_signed:
            whole = END >> place
            negative = intervals.moved(
                intervals.within(bounds, whole - end // 2, whole), end, whole
            )
            bounds = intervals.union_of(
                [
                    *intervals.pairs(intervals.within(bounds, 0, end // 2)),
                    *intervals.pairs(negative),
                ]
            )
        bounds = intervals.within(bounds, 0, end)
        if not source.ones >> lowest + width:
            return self._on_a_pivot(source, tuple([each << lowest for each in bounds]))
        if not lowest and source.offset:
            source, bounds = source.base, intervals.moved(bounds, -source.offset, end)
        pivot = source.field(lowest, width)
        return pivot, intervals.within(bounds, 0, _end_of(pivot))

    def _member(self, pivot: Term, bounds: Intervals) -> Term:
        if pivot.value is not None:
            return self.constant(intervals.holds(bounds, pivot.value))
        if pivot.operator is CHOOSE and any(e.value is not None for e in pivot.arguments[1:]):
            condition, *arms = pivot.arguments
            return self.choose(condition, *(self.member(each, bounds) for each in arms))
        end = _end_of(pivot)
        others = intervals.complement(bounds, end)
        if not bounds or not others:
            return self.constant(bool(bounds))
        if bounds == (end // 2, end):
            return pivot >> pivot.ones.bit_length() - 1
        if (len(others), intervals.size(others), -others[0]) < (
            len(bounds),
            intervals.size(bounds),
            -bounds[0],
        ):
            return self._member(pivot, others).negated()
        if (
            len(bounds) == 2
            and intervals.size(bounds) == 1
            and (parts := self._equalities(pivot, bounds[0]))
        ):
            return self.bitwise(AND, parts)
        tests = [
            self._make(IS_ZERO, None, (pivot - low,), 1)
            if high == low + 1
            else self._make(BELOW, None, (pivot - low, self.constant(high - low)), 1)
            for low, high in intervals.pairs(bounds)
        ]
        truth = tests[0] if len(tests) == 1 else self._make(OR, 0, tuple(tests), 1)
        self.ranges[truth] = pivot, bounds
        return truth

    def _equalities(self, pivot: Term, word: int) -> list[Term] | None:
        """Simpler truths that together say that it is this word."""
        if word & ~pivot.ones:
            return [self.zero]
        if not word and pivot.operator is AND and len(pivot.arguments) == 2:
            for one, other in (pivot.arguments, pivot.arguments[::-1]):
                if one.operator is LSL and one.arguments[0] is self.one:
                    return [(other >> one.arguments[1] & 1).negated()]
        if not word and pivot.operator is OR:
            return [each.is_zero() for each in pivot.arguments]
        if pivot.operator is XOR and (len(pivot.arguments), bool(word ^ pivot.data)) in (
            (1, True),
            (1, False),
            (2, False),
        ):
            first, *second = pivot.arguments
            return [first.equals(second[0] if second else word ^ pivot.data)]
        if pivot.operator is not SUM:
            return None
        if not word and (difference := self._unextended(pivot)) is not None:
            return [difference.is_zero()]
        view = self.view(pivot)
        fields = self.fields_of(view)
        if len(fields) < 2 or any(bit < 2 and bit != word >> at & 1 for at, bit in enumerate(view)):
            return None
        if (amount := self._shift_of_a_constant({each.source for each in fields})) is not None:
            return [self._by_amount(view, amount, word)]
        if len(fields) > _MOST_FIELDS:
            return None
        return [
            each.source.field(each.lowest, each.width).equals(
                (~word if each.is_negated else word) >> each.place & (1 << each.width) - 1
            )
            for each in fields
        ]

    @staticmethod
    def _shift_of_a_constant(sources: set[Term]) -> Term | None:
        source = sources.pop()
        is_one = not sources and source.operator is LSL and source.arguments[0].value is not None
        return source if is_one else None

    def _by_amount(self, view: View, shifted: Term, word: int) -> Term:
        """As a `switch` tests a set of cases at once."""
        constant, amount = shifted.arguments

        def is_equal(count: int) -> bool:
            value = compute(LSL, None, constant.offset, count)
            bits = (bit if bit < 2 else value >> (bit >> 1 & 31) & 1 ^ bit & 1 for bit in view)
            return sum(bit << at for at, bit in enumerate(bits)) == word

        spans = (
            (count, count + 1 if count < 32 else END) for count in range(33) if is_equal(count)
        )
        return self.member(amount, intervals.union_of(spans))

    def _unextended(self, difference: Term) -> Term | None:
        """Of two fields that are extended by their signs, the difference of the bare fields."""
        pairs = list(zip(difference.arguments, difference.data, strict=True))
        fields = [(part, by) for part, by in pairs if by in (1, WORD)]
        if len(pairs) != 4 or {by for _, by in fields} != {1, WORD} or len(fields) != 2:
            return None
        width = max(part.ones for part, _ in fields).bit_length()
        extended = [part.signed_field(0, width) for part, _ in fields]
        is_so = self.sum(extended, [by for _, by in fields]) is difference
        return self.sum(*zip(*fields, strict=True)) if is_so else None

    # Comparisons.

    def is_zero(self, term: Term) -> Term:
        return self.member(term, (0, 1))

    def below(self, left: Term, right: Term) -> Term:
        if left is right:
            return self.zero
        if right.value is not None:
            return self.member(left, (0, right.value) if right.value else ())
        if left.value is not None:
            return self.member(right, intervals.complement((0, left.value + 1)))
        if left.operator is SUM or left.offset:
            other = left - right  # a sum is below one of its addends if it is below the other
            if other.value is not None or (
                other.number < right.number and right.number < left.number
            ):
                return self.below(left, other)
        if left.ones & right.ones & SIGN and left.operator is right.operator is SUM:
            width = max(signed_width(self.view(each)) for each in (left, right))
            if width < 32:
                return self.below(left.field(0, width), right.field(0, width))
        return self.plain(BELOW, left, right, ones=1)

    def less(self, left: Term, right: Term) -> Term:
        if left is right or not (left.ones | right.ones) & SIGN:
            return self.below(left, right)
        if right.value is not None:
            return self.member(left, intervals.moved((0, right.value ^ SIGN), SIGN))
        if left.value is not None:
            return self.less(right, left + 1).negated() if left.value != SIGN - 1 else self.zero
        return self.plain(LESS, left, right, ones=1)

    # Logic.

    def is_open(self, term: Term) -> bool:
        return term not in self.ranges and super().is_open(term)

    def _bitwise(self, operator: str, terms: Iterable[Term]) -> Term:
        terms = tuple(terms)
        if operator is OR and all(each.ones <= 1 for each in terms):
            return self.bitwise(AND, [each.negated() for each in terms]).negated()
        if operator is AND and len(terms) == 2:
            for mask, other in (terms, terms[::-1]):
                if (
                    mask.ones > 1
                    and mask.value is other.value is None
                    and self._is_two_valued(mask)
                ):
                    (truth,), (factor,) = self.parts_of(mask)
                    words = mask.offset + factor & WORD, mask.offset
                    if {each & other.ones for each in words} == {0, other.ones}:
                        return self.choose(truth, other & words[0], other & words[1])
        if operator is OR and len(terms) == 2 and terms[0].operator is terms[1].operator is CHOOSE:
            (condition, a, b), (other, c, d) = (each.arguments for each in terms)
            if condition is other and self.zero in (a, c) and self.zero in (b, d):
                return self.choose(condition, a | c, b | d)
        return super()._bitwise(operator, terms)

    def _of_several(self, operator: str, arguments: Sequence[Term]) -> Term:
        if len(arguments) == 1 or any(each.ones > 1 for each in arguments):
            if operator is AND and any(each.ones == 1 for each in arguments) and len(arguments) > 1:
                return self.bitwise(AND, [each & 1 for each in arguments])
            return super()._of_several(operator, arguments)
        by_pivot: dict[Term, tuple[Term, Intervals]] = {}
        for each in arguments:
            if not (found := self.range_of(each)):
                continue
            pivot, bounds = found
            if pivot in by_pivot:
                other, more = by_pivot[pivot]
                both = self.member(
                    pivot, intervals.combined(and_ if operator is AND else xor, bounds, more)
                )
                return self.bitwise(
                    operator, [both, *(e for e in arguments if e not in (each, other))]
                )
            by_pivot[pivot] = each, bounds
        for each in arguments if operator is AND else ():
            opposite = each.negated()
            if opposite in arguments:
                return self.zero
            if opposite.operator in (BELOW, LESS) and opposite not in self.ranges:
                left, right = opposite.arguments
                if (differ := left.equals(right).negated()) in arguments:
                    above = (self.below if opposite.operator is BELOW else self.less)(right, left)
                    return self.bitwise(
                        AND, [above, *(e for e in arguments if e not in (each, differ))]
                    )
        return self._make(operator, WORD if operator is AND else 0, tuple(arguments), 1)

    # Choices.

    def choose(self, condition: Term, first: Term, second: Term) -> Term:
        key = CHOOSE, condition, first, second
        if (term := self._answers.get(key)) is None:
            term = self._answers[key] = self._choose(condition, first, second)
            if term.value is None:
                term.ones &= first.ones | second.ones
        return term

    def _choose(self, condition: Term, first: Term, second: Term) -> Term:
        if _is_negation(condition):
            return self.choose(condition.negated(), second, first)
        if not (pieces := self._pieces(condition, first, second)):
            return self._of_two(condition, first, second)
        (result, _), *others = pieces
        for arm, truth in others:
            is_opposite = _is_negation(truth)
            arms = (result, arm) if is_opposite else (arm, result)
            result = self._of_two(truth.negated() if is_opposite else truth, *arms)
        return result

    def _pieces(self, condition: Term, first: Term, second: Term) -> list[tuple[Term, Term]]:
        """Of nested choices on one pivot, as in a clamp: each arm, and when it is chosen."""
        if condition.value is not None or CHOOSE not in (first.operator, second.operator):
            return []
        if not (found := self.range_of(condition)):
            return []
        pivot, bounds = found
        arms: dict[Term, Intervals] = {}
        pending = [(first, bounds), (second, intervals.complement(bounds, _end_of(pivot)))]
        for count, (term, where) in enumerate(pending):
            inner = self.range_of(term.arguments[0]) if term.operator is CHOOSE else None
            if inner and inner[0] is pivot and count < _MOST_PIECES:
                inside = intervals.combined(and_, where, inner[1])
                outside = intervals.combined(xor, where, inside)
                pending += zip(term.arguments[1:], (inside, outside), strict=True)
            elif where:
                arms[term] = intervals.combined(or_, arms.get(term, ()), where)
        if len(pending) == 2:
            return []
        for constant, other in permutations(arms, 2):
            if constant.value is not None and other.base is pivot:
                tie = constant.value - other.offset & WORD
                if intervals.holds(arms[other], tie):
                    for each in (constant, other):
                        arms[each] = intervals.combined(xor, arms[each], (tie, tie + 1))
        order = sorted(arms, key=lambda e: (0, e.number) if e.value is None else (1, e.value))
        return [(each, self.member(pivot, arms[each])) for each in order]

    def _of_two(self, condition: Term, first: Term, second: Term) -> Term:
        if condition.value is not None or first is second:
            return first if condition.value else second
        first = self.one if first is condition else first
        second = self.zero if second is condition else second
        if first.base is second.base:
            return second + condition * (first.offset - second.offset)
        if first.ones | second.ones == 1:
            return condition & first | condition.negated() & second
        if first.value is not None and second.value is None and self._is_two_valued(second):
            return super().choose(condition, first, second)
        if (simpler := self._at_a_tie(condition, first, second)) is not None:
            return simpler
        if (
            narrowed := self.narrowly((first, second), lambda a, b: self.choose(condition, a, b))
        ) is not None:
            return narrowed
        shared = set(zip(*self.parts_of(first), strict=True)).intersection(
            zip(*self.parts_of(second), strict=True)
        )
        if shared and first.value is None and second.value is None:
            common = self.sum(*zip(*sorted(shared, key=lambda each: each[0].number), strict=True))
            common += first.offset if first.offset == second.offset else 0
            return common + self.choose(condition, first - common, second - common)
        return super().choose(condition, first, second)

    def extreme(self, name: Hashable, left: Term, right: Term, result: Term) -> Term:
        """The first that was made of the same words."""
        words = frozenset().union(*(self._candidates.get((name, e), (e,)) for e in (left, right)))
        result = self._answers.setdefault((name, words), result)
        self._candidates.setdefault((name, result), words)
        return result

    def _is_two_valued(self, term: Term) -> bool:
        parts, _ = self.parts_of(term)
        return len(parts) == 1 and parts[0].ones == 1

    def _at_a_tie(self, condition: Term, first: Term, second: Term) -> Term | None:
        """Where both arms are equal, it does not matter which is chosen."""
        if condition.operator in (BELOW, LESS) and {*condition.arguments} == {first, second}:
            left, right = condition.arguments
            if condition not in self.ranges and left is max(left, right, key=by_age):
                opposite = self._make(condition.operator, None, (right, left), 1)
                return self.choose(opposite, second, first)
        if not (found := self.range_of(condition)):
            return None
        pivot, bounds = found
        if condition.operator is IS_ZERO and first.base is pivot:
            return self.choose(condition, self.constant(bounds[0] + first.offset), second)
        for constant, other, is_first in ((first, second, True), (second, first, False)):
            if constant.value is not None and other.base is pivot:
                tie = constant.value - other.offset & WORD
                if intervals.holds(bounds, tie) != is_first and tie < _end_of(pivot):
                    wider = intervals.combined(xor, bounds, (tie, tie + 1))
                    if len(wider) <= len(bounds):
                        return self.choose(self.member(pivot, wider), first, second)
        return None
