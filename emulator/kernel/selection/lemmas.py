"""Shows a claim from its newest parts alone, with variables in place of all that lies beneath.

Two sides that compute one value in two ways differ only in the last few operators. So the question
is small, and the same one comes up again and again. What holds for any variables holds for the
terms that they stand for.
"""

import heapq
from collections.abc import Hashable
from random import Random
from typing import TYPE_CHECKING

from isa.terms.operators import APPLY, SIGN, VARIABLE, WORD, compute
from isa.terms.table import Terms
from isa.terms.term import Term, by_age

if TYPE_CHECKING:
    from emulator.kernel.solver import Solver

_SIZES = (6, 14, 30, 80)  # how many operators to keep
_ALLOWANCE = 400_000
_SAMPLES = 24
_MOST_KEPT = 1 << 14
_EDGES = (0, 0, 1, 1, 2, 3, 7, 31, 32, 0x80, 0xFF, 0x8000, 0xFFFF, SIGN - 1, SIGN, WORD, WORD - 1)

# Each operator with its data and its arguments' places. A variable has the bits that may be set.
Shape = tuple[tuple[str, Hashable, tuple[int, ...]], ...]
_answers: dict[Shape, tuple[bool, int]] = {}  # with what it cost


def _shape(claim: Term, size: int) -> tuple[Shape, bool]:
    """And whether anything was left out."""
    kept: list[Term] = []
    seen, frontier, is_cut = {claim}, [(-claim.number, claim)], False
    while frontier:
        term = heapq.heappop(frontier)[1]
        if term.operator in (VARIABLE, APPLY) or term.value is not None:
            continue
        if is_cut := len(kept) == size:
            break
        kept.append(term)
        for each in term.arguments:
            if each not in seen:
                seen.add(each)
                heapq.heappush(frontier, (-each.number, each))
    places = {each: at for at, each in enumerate(sorted(seen, key=by_age))}
    inner = set(kept)
    return tuple(
        (each.operator, each.data, tuple([places[one] for one in each.arguments]))
        if each in inner or each.value is not None
        else (VARIABLE, each.ones, ())
        for each in places
    ), is_cut


def _is_refuted(shape: Shape) -> bool:
    random = Random(0)
    for _ in range(_SAMPLES):
        words: list[int] = []
        for operator, data, arguments in shape:
            if operator is VARIABLE:
                assert isinstance(data, int)
                words.append(
                    data
                    & (random.choice(_EDGES) if random.random() < 0.5 else random.getrandbits(32))
                )
            else:
                words.append(compute(operator, data, *[words[each] for each in arguments]))
        if not words[-1]:
            return True
    return False


def _ask(shape: Shape) -> tuple[bool, int]:
    """Of a solver of its own, so that the answer does not depend on what was asked before."""
    from emulator.kernel.solver import Solver

    if _is_refuted(shape):
        return False, 0
    terms, built = Terms(), list[Term]()
    for operator, data, arguments in shape:
        if operator is VARIABLE:
            assert isinstance(data, int)
            built.append(terms.variable(len(built), data))
        else:
            built.append(terms.verbatim(operator, data, tuple([built[each] for each in arguments])))
    solver = Solver(_ALLOWANCE, is_big_endian=False)
    return solver.is_impossible([(built[-1], False)]), _ALLOWANCE - solver.allowance


class Lemmas:
    def __init__(self) -> None:
        self._known: dict[Term, bool] = {}

    def shows(self, claim: Term, solver: "Solver") -> bool:
        """What it spends is taken from this solver's allowance."""
        if claim not in self._known:
            self._known[claim] = self._shows(claim, solver)
        return self._known[claim]

    def _shows(self, claim: Term, solver: "Solver") -> bool:
        for size in _SIZES:
            shape, is_cut = _shape(claim, size)
            if shape not in _answers:
                if len(_answers) > _MOST_KEPT:
                    _answers.clear()
                _answers[shape] = _ask(shape)
            holds, cost = _answers[shape]
            solver.allowance -= cost // 4
            if holds or not is_cut:
                return holds
        return False
