"""One term for a sum, however its additions were grouped: the first that was made for it.

A table does not open a long sum up into the next, so its form depends on that grouping. Such sums
are looked up by their value on one sample, and then opened as far as it takes to compare them.

The carries of a wide addition depend on the grouping too. As whole numbers, `2**32 * below(a, b)`
is `(a - b) - a + b`, where the first is the word that wraps round. So two sums of carries are equal
if they come to the same multiples of the same words.
"""

import heapq
from collections import Counter
from random import Random

from isa.terms.operators import BELOW, IS_ZERO, SUM, WORD, signed
from isa.terms.term import Term, subterms


def _are_equal(one: Term, other: Term) -> bool:
    factors, terms = {one.number: 1, other.number: WORD}, {one.number: one, other.number: other}
    newest = sorted(-each for each in factors)
    while newest:
        term = terms[-heapq.heappop(newest)]
        if not (factor := factors[term.number]):
            continue
        if term.operator is not SUM:
            return False
        for part, by in zip(term.arguments, term.data, strict=True):
            if part.number not in factors:
                heapq.heappush(newest, -part.number)
                terms[part.number] = part
            factors[part.number] = factors.get(part.number, 0) + factor * by & WORD
    return True


class LongSums:
    """For the terms of one table."""

    def __init__(self) -> None:
        self._random = Random(0)
        self._samples: dict[Term, int] = {}
        self._firsts: dict[int, Term] = {}

    def first_like(self, total: Term) -> Term:
        samples = self._samples
        for each in subterms([total], lambda e: e.operator is SUM and e not in samples):
            for part in each.arguments:
                if part not in samples:
                    samples[part] = self._random.getrandbits(32)
            pairs = zip(each.arguments, each.data, strict=True)
            samples[each] = sum([samples[part] * by for part, by in pairs]) & WORD
        first = self._firsts.setdefault(samples[total], total)
        return first if first is total or _are_equal(first, total) else total


Carries = list[tuple[Term, int]]  # each with its factor


def carries_in(total: Term) -> Carries:
    pairs = zip(total.arguments, total.data, strict=True)
    return [each for each in pairs if each[0].operator is BELOW or each[0].operator is IS_ZERO]


class CarrySums:
    """For the terms of one table."""

    def __init__(self) -> None:
        self._firsts: dict[frozenset[tuple[Term, int]], Carries] = {}

    def first_like(self, carries: Carries) -> Carries:
        words: Counter[Term] = Counter()
        for carry, factor in carries:
            one = carry.terms.one
            left, right = carry.arguments if carry.operator is BELOW else (*carry.arguments, one)
            for word, sign in ((left - right, 1), (left, -1), (right, 1)):
                unit, count = (word, 1) if word.value is None else (one, word.value)
                words[unit] += sign * count * signed(factor)
        return self._firsts.setdefault(frozenset(e for e in words.items() if e[1]), carries)
