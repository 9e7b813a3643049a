"""What is known on one path: the conditions that led along it."""

from isa.terms.operators import AND, CHOOSE, IS_ZERO, OR, XOR
from isa.terms.term import Term, subterms

_DEEPEST = 6  # into a truth value's formula


def _is_logic(term: Term) -> bool:
    return term.operator in (AND, OR, XOR) and all(each.ones == 1 for each in term.arguments)


class Facts:
    """Immutable, so that paths can share them."""

    __slots__ = ("_oldest", "_resolved", "truths")

    def __init__(self, truths: dict[Term, bool]) -> None:
        self.truths = truths
        self._oldest = min([each.number for each in truths], default=1 << 62)
        self._resolved: dict[Term, Term] = {}

    def assuming(self, *claims: tuple[Term, bool]) -> "Facts":
        truths, pending = dict(self.truths), list(claims)
        while pending:
            term, truth = pending.pop()
            if term.operator is XOR and term.data:
                term, truth = term.negated(), not truth
            truths[term] = truth
            if term.operator is (AND if truth else OR) and _is_logic(term):
                pending += [(each, truth) for each in term.arguments]
        return type(self)(truths)

    def decide(self, term: Term, depth: int = _DEEPEST) -> bool | None:
        """Whether a truth value holds; None if the facts do not plainly say."""
        if term.value is not None:
            return bool(term.value)
        if term.operator is XOR and term.data:
            opposite = self.decide(term.negated(), depth)
            return None if opposite is None else not opposite
        if term in self.truths or not depth:
            return self.truths.get(term)
        if not _is_logic(term):
            return self._lowest_bit(term) if term.operator is AND else None
        parts = [self.decide(each, depth - 1) for each in term.arguments]
        if term.operator is not XOR and (deciding := term.operator is OR) in parts:
            return deciding
        if None in parts:
            return None
        return parts.count(True) % 2 == 1 if term.operator is XOR else parts[0]

    def _lowest_bit(self, bit: Term) -> bool | None:
        """That of a word which is zero is clear, but its normal form may hide the word."""
        if any(self.truths.get(each.equals(0)) for each in bit.arguments):
            return False
        for fact, holds in self.truths.items():
            for number in (0, 1) if holds and fact.operator is IS_ZERO else ():
                if bit is fact.arguments[0] + number & 1:
                    return bool(number)
        return None

    def resolve(self, term: Term) -> Term:
        """The same value, without the choices that these facts decide."""
        resolved, oldest = self._resolved, self._oldest
        if not term.has_choice or term.number < oldest:
            return term
        for each in subterms(
            [term], lambda e: e.has_choice and e.number >= oldest and e not in resolved
        ):
            arguments = tuple([resolved.get(one, one) for one in each.arguments])
            truth = self.decide(arguments[0]) if each.operator is CHOOSE else None
            if truth is not None:
                resolved[each] = arguments[1 if truth else 2]
            elif arguments != each.arguments:
                resolved[each] = each.terms.rebuilt(each, arguments)
            else:
                resolved[each] = each
        return resolved[term]
