"""Shows a claim from its newest parts alone, with variables in place of all that lies beneath.

Two sides that compute one value in two ways differ only in the last few operators. So the question
is small, and the same one comes up again and again. What holds for any variables holds for the
terms that they stand for, and what holds for any function holds for a product.

A question is made larger for as long as samples refute it, so Z3 sees few that have no answer.
"""

import heapq
from collections.abc import Collection, Hashable, Iterator, Sequence
from enum import Enum, auto
from itertools import chain, zip_longest
from random import Random
from typing import Any, NamedTuple

from emulator.kernel.memory import is_load
from isa.terms import operators as op
from isa.terms.normal.floats import commuted
from isa.terms.operators import APPLY, CONSTANT, SIGN, SUM, VARIABLE, WORD, compute
from isa.terms.table import Terms
from isa.terms.term import Term, by_age

_SIZES = (6, 14, 32, 80, 200)  # how many operators to keep
_LARGEST_WITH_PRODUCTS = 40  # in nodes
_ALLOWANCES = (240_000, 1_200_000)  # for one question, as a small one and then as a large one
_SAMPLES = 32
_MOST_KEPT = 1 << 13
_MOST_FACTS, _SIZE_OF_A_FACT = 12, 4
_EDGES = (0, 0, 1, 1, 2, 3, 7, 31, 32, 0x80, 0xFF, 0x8000, 0xFFFF, SIGN - 1, SIGN, WORD, WORD - 1)
_HARD = (op.PRODUCT, op.HIGH_PRODUCT, op.QUOTIENT, op.SIGNED_QUOTIENT)

Truth = tuple[Term, bool]


class _Node(NamedTuple):
    operator: str
    data: Any
    arguments: tuple[int, ...]  # by their places, which come before its own
    ones: int
    commuted: tuple[int, ...] = ()  # its arguments in another order, if that does not matter


class _Question(NamedTuple):
    """Can the nodes at these places have these truth values?"""

    nodes: tuple[_Node, ...]
    truths: tuple[tuple[int, bool], ...]


class _Answer(Enum):
    IMPOSSIBLE = auto()
    POSSIBLE = auto()
    TOO_HARD = auto()


_answers: dict[_Question, tuple[_Answer, int]] = {}  # with what it cost


def _newest(roots: Collection[Term], size: int) -> tuple[set[Term], set[Term], bool]:
    """The operators to keep, those with their arguments, and whether any was left out."""
    kept: set[Term] = set()
    seen, frontier = set(roots), sorted({-each.number: each for each in roots}.items())
    while frontier:
        term = heapq.heappop(frontier)[1]
        if not term.arguments or is_load(term):
            continue
        if len(kept) == size:
            return kept, seen, True
        kept.add(term)
        for each in term.arguments:
            if each not in seen:
                seen.add(each)
                heapq.heappush(frontier, (-each.number, each))
    return kept, seen, False


def _question(truths: Sequence[Truth], size: int) -> tuple[_Question, set[Term], bool]:
    """With the terms that it names, and whether it leaves any out."""
    size += _SIZE_OF_A_FACT * (len(truths) - 1)
    kept, seen, is_cut = _newest([each for each, _ in truths], size)
    places = {each: at for at, each in enumerate(sorted(seen, key=by_age))}
    names: dict[Hashable, int] = {}

    def node(term: Term) -> _Node:
        if term not in kept and term.value is None:
            return _Node(VARIABLE, None, (), term.ones)
        data = names.setdefault(term.data, len(names)) if term.operator is APPLY else term.data
        arguments, others = (
            tuple([places[e] for e in some]) for some in (term.arguments, commuted(term))
        )
        return _Node(term.operator, data, arguments, term.ones, others)

    wanted = tuple([(places[each], truth) for each, truth in truths])
    return _Question(tuple(map(node, places)), wanted), seen, is_cut


def _has_a_sample(question: _Question) -> bool:
    random = Random(0)
    numbers = [e.data for e in question.nodes if e.operator in (CONSTANT, op.OFFSET)]
    edges = [*_EDGES, *(one for each in numbers for one in (each, each - 1, -each))]
    for _ in range(_SAMPLES):
        words: list[int] = []
        results: dict[tuple[int, ...], int] = {}
        for operator, data, arguments, ones, others in question.nodes:
            operands = [words[each] for each in arguments]
            if others:
                operands = min(operands, [words[each] for each in others])
            if operator is not VARIABLE and operator is not APPLY:
                words.append(compute(operator, data, *operands) & ones)
                continue
            word = random.choice(edges) if random.random() < 0.5 else random.getrandbits(32)
            words.append(ones & (results.setdefault((data, *operands), word) if operands else word))
        if all(words[at] == truth for at, truth in question.truths):
            return True
    return False


def _solved(question: _Question, *, knows_products: bool) -> tuple[_Answer, int]:
    """By a solver of its own, so that the answer does not depend on what was asked before."""
    from emulator.kernel.solver import Solver

    terms, built = Terms(), list[Term]()
    for operator, data, places, ones, others in question.nodes:
        arguments = tuple([built[each] for each in places])
        if operator is VARIABLE:
            term = terms.variable(len(built), ones)
        elif operator is APPLY or (operator in _HARD and not knows_products):
            term = terms.apply((operator, data), *arguments, ones=ones)
            if others:
                term &= terms.apply((operator, data), *[built[e] for e in others], ones=ones)
        else:
            term = terms.verbatim(operator, data, arguments, ones)
            if operator is SUM and ones != WORD:  # which may be known from what was left out
                term = terms.verbatim(op.AND, ones, (term,), ones)
        built.append(term)
    cost, truths = 0, [(built[at], truth) for at, truth in question.truths]
    for allowance in _ALLOWANCES:
        solver = Solver(allowance, is_big_endian=False, is_small=not cost)
        is_impossible = solver.is_impossible(truths)
        cost += allowance - solver.allowance
        if not solver.gave_up:
            return _Answer.IMPOSSIBLE if is_impossible else _Answer.POSSIBLE, cost
        if knows_products:
            break
    return _Answer.TOO_HARD, cost


def _ask(question: _Question) -> tuple[_Answer, int]:
    if _has_a_sample(question):
        return _Answer.POSSIBLE, 0
    answer, cost = _solved(question, knows_products=False)
    nodes = question.nodes
    is_worth_more = len(nodes) <= _LARGEST_WITH_PRODUCTS and any(e.operator in _HARD for e in nodes)
    if answer is _Answer.POSSIBLE and is_worth_more:
        exact, more = _solved(question, knows_products=True)
        return exact if exact is _Answer.IMPOSSIBLE else answer, cost + more
    return answer, cost


class Lemmas:
    """For one proof. An answer that is remembered from another costs as much as a new one."""

    def __init__(self, allowance: int) -> None:
        self.allowance = allowance
        self._asked: set[_Question] = set()
        self._parts: dict[Term, set[Term]] = {}

    def _answer(self, question: _Question) -> _Answer:
        if question not in _answers:
            if len(_answers) > _MOST_KEPT:
                _answers.clear()
            _answers[question] = _ask(question)
        answer, cost = _answers[question]
        if question not in self._asked:
            self._asked.add(question)
            self.allowance -= cost
        return answer

    def _about(self, terms: set[Term], facts: Sequence[Truth]) -> list[Truth]:
        """The newest facts that speak of these, or of what those facts speak of."""
        found: list[Truth] = []
        terms = terms.copy()
        for fact in chain(reversed(facts), reversed(facts)):
            if (parts := self._parts.get(fact[0])) is None:
                seen = _newest([fact[0]], 2 * _SIZE_OF_A_FACT)[1]
                parts = self._parts[fact[0]] = {each for each in seen if each.value is None}
            if len(found) < _MOST_FACTS and fact not in found and not terms.isdisjoint(parts):
                found.append(fact)
                terms |= parts
        return found

    def _attempts(self, truths: Sequence[Truth], facts: Sequence[Truth]) -> Iterator[bool]:
        """Whether each of ever larger questions shows that these cannot all be so."""
        for size in _SIZES:
            question, seen, is_cut = _question(truths, size)
            answer = self._answer(question)
            if answer is _Answer.POSSIBLE and (related := self._about(seen, facts)):
                question, _, is_cut = _question([*truths, *related], size)
                answer = self._answer(question)
            yield answer is _Answer.IMPOSSIBLE
            if not is_cut or answer is _Answer.TOO_HARD or self.allowance <= 0:
                return

    def rule_out(self, truths: Sequence[Truth], facts: Sequence[Truth] = ()) -> bool:
        """True only if these cannot all be so where the facts hold."""
        return self.allowance > 0 and any(self._attempts(truths[-_MOST_FACTS:], facts))

    def decide(self, condition: Term, facts: Sequence[Truth]) -> bool | None:
        """Its value where the facts hold; None if none is shown."""
        attempts = (self._attempts([(condition, each)], facts) for each in (False, True))
        for is_true, is_false in zip_longest(*attempts) if self.allowance > 0 else ():
            if is_true or is_false:
                return bool(is_true)
        return None
