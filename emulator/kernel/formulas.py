"""A value that is the same formula of other values on every arrival at a cut keeps that formula.

So from `(a, b) = (x, p + 4 * x)` and `(0, p)` comes `(v, p + 4 * v)`. That is needed where one side
has computed `b` before the cut, and the other will do so after it.

A formula is read off one arrival, and then checked on all. Beside the cut's new variables it names
only terms that every arrival has.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from isa.terms.operators import CHOOSE, SUM, signed
from isa.terms.term import Term

_DEEPEST = 4
_MOST_MODELS = 3  # arrivals to read a formula from


class CutValue(NamedTuple):
    general: Term  # after the cut
    instances: tuple[Term, ...]  # on each arrival


def _combined(parts: Sequence[CutValue], build: Callable[[Sequence[Term]], Term]) -> CutValue:
    general, *instances = map(build, zip(*((e.general, *e.instances) for e in parts), strict=True))
    return CutValue(general, tuple(instances))


class _Reader:
    """Reads formulas off one arrival."""

    def __init__(self, arrival: int, known: list[CutValue], old: set[Term]) -> None:
        self.arrival, self.old = arrival, old
        self.count = len(known[0].instances)
        self.by_base = {each.instances[arrival].base: each for each in reversed(known)}

    def read(self, term: Term, depth: int = _DEEPEST) -> CutValue | None:
        if term.value is not None or term.base in self.old:
            return CutValue(term, (term,) * self.count)
        if held := self.by_base.get(term.base):
            distance = term.offset - held.instances[self.arrival].offset
            return _combined([held], lambda words: words[0] + distance)
        if not term.arguments or not depth:
            return None
        if term.base.operator is SUM and (found := self._without_a_known_sum(term, depth)):
            return found
        parts = []
        for argument in term.arguments:
            if not (part := self.read(argument, depth - (term.base is term))):
                return None
            parts.append(part)
        condition = parts[0] if term.operator is CHOOSE else None
        if condition and any(each.ones > 1 for each in (condition.general, *condition.instances)):
            return None
        return _combined(parts, lambda words: term.terms.rebuilt(term, words))

    def _without_a_known_sum(self, term: Term, depth: int) -> CutValue | None:
        """A sum does not show that it was made from another."""
        factors = dict(zip(term.base.arguments, term.base.data, strict=True))
        for base, held in self.by_base.items():
            if base.operator is not SUM or not all(each in factors for each in base.arguments):
                continue
            scale = signed(factors[base.arguments[0]]) // signed(base.data[0])
            rest = term - held.instances[self.arrival] * scale
            is_gone = not any(each in base.arguments for each in (rest.base, *rest.base.arguments))
            if is_gone and (part := self.read(rest, depth - 1)):
                return _combined([held, part], partial(term.terms.sum, coefficients=(scale, 1)))
        return None


def _shallow_parts(term: Term) -> set[Term]:
    parts, level = {term.base}, {term.base}
    for _ in range(_DEEPEST):
        level = {argument.base for each in level for argument in each.arguments}
        parts |= level
    return parts


def formula_for(instances: tuple[Term, ...], known: list[CutValue], kept: set[Term]) -> Term | None:
    """In the `known` values. The `kept` terms are those that all arrivals hold."""
    common = set.intersection(*map(_shallow_parts, instances))
    models = [at for at, each in enumerate(instances) if each.base.arguments]
    models.sort(key=lambda at: -instances[at].number)
    for arrival in models[:_MOST_MODELS] if known else ():
        for old in (common | kept, common):  # a kept term may also be where a variable starts
            reader = _Reader(arrival, known, old)
            found = reader.read(instances[arrival])
            if found and found.instances == instances:
                return found.general
    return None
