"""Settle a claim by cases, where two terms spell one choice in two ways.

What a path knows is put into the claim: a condition becomes its truth value, and of two equal words
one becomes the other. Then the terms' own normal forms do the rest, if need be once for each value
of a few more conditions. That only ever replaces a term by one that is equal to it, and costs far
less than a solver.
"""

from collections.abc import Collection, Iterable, Iterator

from isa.terms.operators import AND, BELOW, CHOOSE, IS_ZERO, LESS, OR, SUM, WORD, XOR
from isa.terms.term import Term, subterms

_MOST_CASES = 24
_MOST_TERMS = 6000  # that are looked at, in all cases together
_COST_OF_A_TRUTH = 4
_DEEPEST = 12  # into a claim, for a condition to split on


Known = dict[Term, Term]  # each with a term that is equal to it


def _is_connective(term: Term) -> bool:
    is_logic = term.operator in (AND, OR, XOR, CHOOSE)
    return is_logic and all(each.ones <= 1 for each in term.arguments)


def _solved(zero: Term) -> tuple[Term, Term]:
    """A term that this one holds, and what it equals if this one is zero."""
    base = zero.base
    if base.operator is SUM and base.data[-1] in (1, WORD):
        newest = base.arguments[-1]
        if not (rest := newest - zero * base.data[-1]).ones & ~newest.ones:
            return newest, rest
    return base, zero.terms.constant(-zero.offset)


def _equalities(truth: Term, holds: bool) -> Iterator[tuple[Term, Term]]:
    """That follow from a truth value."""
    terms = truth.terms
    if truth.operator is XOR and truth.data and _is_connective(truth):
        truth, holds = truth.negated(), not holds
    if not _is_connective(truth):
        yield truth, terms.constant(holds)
    if truth.operator is (AND if holds else OR) and _is_connective(truth):
        for each in truth.arguments:
            yield from _equalities(each, holds)
    elif truth.operator is IS_ZERO and holds:
        yield _solved(truth.arguments[0])
    elif truth.operator in (BELOW, LESS):
        left, right = truth.arguments
        converse, are_equal = terms.rebuilt(truth, (right, left)), left.equals(right)
        yield converse, terms.zero if holds else are_equal.negated()
        if holds:
            yield are_equal, terms.zero


def _condition_in(claim: Term, others: list[Term]) -> Term | None:
    """The nearest to the top of the claim, or else of the others."""
    for level in (list(claim.arguments), others):
        seen = set()
        for _ in range(_DEEPEST):
            for each in level:
                if each.ones == 1 and each.value is None and not _is_connective(each):
                    return each
            seen.update(level)
            level = [*dict.fromkeys(e for each in level for e in each.arguments if e not in seen)]
    return None


class _Search:
    def __init__(self) -> None:
        self.cases, self.terms = _MOST_CASES, _MOST_TERMS

    def _rewritten(self, roots: list[Term], known: Known) -> list[Term]:
        new = dict(known)
        oldest = min((each.number for each in known), default=1 << 62)
        for each in subterms(roots, lambda e: e.number >= oldest and e not in known):
            self.terms -= 1
            arguments = tuple([new.get(one, one) for one in each.arguments])
            if arguments != each.arguments:
                rebuilt = each.terms.rebuilt(each, arguments)
                new[each] = known.get(rebuilt, rebuilt)
        return [new.get(each, each) for each in roots]

    def follows(
        self, claim: Term, truths: Iterable[tuple[Term, bool]], known: Known, rest: list[Term]
    ) -> bool:
        """`rest` are truth values that hold, and say more than `known` does."""
        known, rest = dict(known), list(rest)
        for truth, holds in truths:
            for term, value in _equalities(truth, holds):
                old = known.get(term, term)
                if value.value is not None and (value.value & ~term.ones or _differ(old, value)):
                    return True
                if old.value is None:
                    known[term] = value
            if _is_connective(truth):
                rest.append(truth if holds else truth.negated())
        claim, *rest = self._rewritten(self._rewritten([claim, *rest], known), known)
        if claim.value or any(each.value == 0 for each in rest):
            return True
        self.cases -= 1
        rest = [each for each in rest if each.value is None]
        condition = _condition_in(claim, rest) if self.cases > 0 < self.terms else None
        return condition is not None and all(
            self.follows(claim, [(condition, each)], known, rest) for each in (True, False)
        )


def _differ(one: Term, other: Term) -> bool:
    return one.value is not None and one is not other


class Cases:
    def __init__(self, allowance: int) -> None:
        self.allowance = allowance  # of terms and truths to look at, for all its claims together

    def follows(self, claim: Term, truths: Collection[tuple[Term, bool]]) -> bool:
        """True only if the claim holds wherever these do."""
        if self.allowance <= 0:
            return False
        search = _Search()
        holds = search.follows(claim, truths, {}, [])
        self.allowance -= _COST_OF_A_TRUTH * len(truths) + _MOST_TERMS - search.terms
        return holds
