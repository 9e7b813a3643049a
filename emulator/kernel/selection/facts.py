"""Facts that also know in which set each pivot of a comparison lies. A `switch` needs that."""

from itertools import islice
from operator import and_

from emulator.kernel.facts import Facts
from isa.terms import intervals
from isa.terms.intervals import END, Intervals
from isa.terms.operators import AND, CHOOSE, LSR, XOR
from isa.terms.term import Term, subterms

_MOST_VALUES = 1 << 8  # of a word, for its lowest bits to be worked out


def _may_be_a_sign(bit: Term) -> bool:
    """Of a field. Its extension would not look like one with that bit decided."""
    shifted = bit.arguments[0] if bit.operator is AND and len(bit.arguments) == 1 else bit
    return shifted.operator is LSR and shifted.arguments[1].value != 31


def conjuncts(truth: Term) -> list[tuple[Term, bool]]:
    """Terms with the truth values that they have where this one holds."""
    is_conjunction = truth.operator is AND and all(each.ones == 1 for each in truth.arguments)
    parts = truth.arguments if is_conjunction else (truth,)
    return [(e.negated(), False) if e.operator is XOR and e.data else (e, True) for e in parts]


class RangeFacts(Facts):
    __slots__ = ("_sets",)

    def __init__(self, truths: dict[Term, bool]) -> None:
        super().__init__(truths)
        self._sets: dict[Term, Intervals] = {}

    def assuming(self, *claims: tuple[Term, bool]) -> Facts:
        new = super().assuming(*claims)
        assert isinstance(new, RangeFacts)
        sets = new._sets = self._sets.copy()
        for term, truth in islice(new.truths.items(), len(self.truths), None):
            if found := term.terms.range_of(term):
                bounds = found[1] if truth else intervals.complement(found[1])
                known = sets.get(found[0], (0, 1 << found[0].ones.bit_length()))
                sets[found[0]] = intervals.combined(and_, known, bounds)
        return new

    def _set_of(self, pivot: Term) -> Intervals | None:
        own = self._sets.get(pivot)
        if pivot.operator is not AND or len(pivot.arguments) > 1:
            return own
        whole = self._sets.get(pivot.arguments[0])
        if whole is None or intervals.size(whole) > _MOST_VALUES:
            return own
        words = (
            each & pivot.data for low, high in intervals.pairs(whole) for each in range(low, high)
        )
        return intervals.combined(
            and_, intervals.union_of((e, e + 1) for e in words), (0, END) if own is None else own
        )

    def decide(self, term: Term, depth: int = 6) -> bool | None:
        if term in self.truths or not self.truths:
            return self.truths.get(term) if term.value is None else bool(term.value)
        if (found := term.terms.range_of(term)) and (known := self._set_of(found[0])) is not None:
            both = intervals.combined(and_, known, found[1])
            return False if not both else True if both == known else None
        return super().decide(term, depth)

    def resolve(self, term: Term) -> Term:
        """Also without the truth values that these facts decide."""
        resolved = self._resolved
        if not term.has_choice or not self.truths:
            return term
        for each in subterms([term], lambda e: e.has_choice and e not in resolved):
            arguments = tuple([resolved.get(one, one) for one in each.arguments])
            if each.operator is CHOOSE and (truth := self.decide(arguments[0])) is not None:
                resolved[each] = arguments[1 if truth else 2]
                continue
            new = self._decided(each)
            if new is each and arguments != each.arguments:
                new = self._decided(each.terms.rebuilt(each, arguments))
            resolved[each] = new
        return resolved[term]

    def _decided(self, term: Term) -> Term:
        truth = self.decide(term) if term.ones == 1 and not _may_be_a_sign(term) else None
        return term if truth is None else term.terms.constant(truth)
