"""The values of terms on a few fixed samples. Terms that differ there are not equal."""

from functools import partial
from random import Random

from backend.memo import cached_method
from isa.terms.operators import SIGN, WORD
from isa.terms.term import Term, evaluate

_COUNT = 8
_random = Random(0)
_SMALL = (0, 0, 1, 1, 2, 3, 5, 8, 0x80, 0xFF, WORD, WORD - 1, SIGN, SIGN - 1)
_WORDS = [*_SMALL * 9, *(_random.getrandbits(32) for _ in range(131))]


class Samples:
    """For the terms of one table."""

    def __init__(self) -> None:
        self._known: list[dict[Term, int]] = [{} for _ in range(_COUNT)]
        self._names: dict[object, int] = {}

    def _word(self, sample: int, term: Term, *arguments: int) -> int:
        name = self._names.setdefault(term.data, len(self._names))
        return _WORDS[
            hash((sample, name, *arguments)) % (len(_SMALL) * 9 if sample < 2 else len(_WORDS))
        ]

    def of(self, term: Term) -> list[int]:
        return [
            evaluate(term, known, partial(self._word, at)) for at, known in enumerate(self._known)
        ]

    @cached_method
    def distances(self, term: Term) -> tuple[int, ...]:
        """From its first value. Terms that differ by a constant have the same."""
        first, *rest = self.of(term)
        return tuple([each - first & WORD for each in rest])
