"""One term for each long sum, however its additions were grouped.

A table does not open a long sum up into the next, so its form depends on that grouping. Sums are
looked up by their value on one sample, and then opened just as far as it takes to compare them.
"""

import heapq
from random import Random

from isa.terms.operators import SUM, WORD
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
