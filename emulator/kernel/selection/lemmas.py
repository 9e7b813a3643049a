"""Shows a claim from its newest parts alone, with variables in place of all that lies beneath.

Two sides that compute one value in two ways differ only in the last few operators. So the question
is small, and the same one comes up again and again. What holds for any variables holds for the
terms that they stand for, and what holds for any function holds for a product.

A question is made larger for as long as samples refute it, so Z3 sees few that have no answer.
"""

import heapq
from collections.abc import Hashable, Iterable, Iterator, Sequence
from enum import Enum, auto
from itertools import zip_longest
from random import Random
from typing import Any, NamedTuple

from emulator.kernel.memory import is_load
from isa.terms import operators as op
from isa.terms.normal.floats import commuted
from isa.terms.operators import APPLY, CONSTANT, SIGN, SUM, VARIABLE, WORD, compute
from isa.terms.table import Terms
from isa.terms.term import Term, by_age

_SIZES = (6, 14, 32, 80, 200)  # how many operators to keep
_LARGEST_WITH_PRODUCTS = 24  # in nodes
_ALLOWANCES = (240_000, 1_200_000)  # for one question, as a small one and then as a large one
_SAMPLES = 32
_MOST_KEPT = 1 << 13
_MOST_FACTS = 12
_PLAIN, _NEAR = 5, 24  # how many operators a fact may add to a question
_EDGES = (0, 0, 1, 1, 2, 3, 7, 31, 32, 0x80, 0xFF, 0x8000, 0xFFFF, SIGN - 1, SIGN, WORD, WORD - 1)
PRODUCTS = (op.PRODUCT, op.HIGH_PRODUCT, op.QUOTIENT, op.SIGNED_QUOTIENT)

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


def _newest(roots: Iterable[Term], size: int) -> tuple[set[Term], bool]:
    """The operators to keep, and whether any was left out."""
    kept: set[Term] = set()
    frontier = sorted({-each.number: each for each in roots}.items())
    seen = {each for _, each in frontier}
    while frontier:
        term = heapq.heappop(frontier)[1]
        if not term.arguments or is_load(term):
            continue
        if len(kept) == size:
            return kept, True
        kept.add(term)
        for each in term.arguments:
            if each not in seen:
                seen.add(each)
                heapq.heappush(frontier, (-each.number, each))
    return kept, False


def _named(truths: Iterable[Truth], kept: set[Term]) -> set[Term]:
    return {each for each, _ in truths}.union(*(each.arguments for each in kept))


def _above(fact: Term, named: set[Term]) -> set[Term]:
    """The operators that lead from these terms up to it, if those are few."""
    level, near = [fact], set[Term]()
    while level and len(near) < _NEAR:
        near.update(level)
        opened = (e for e in level if e not in named and not is_load(e))
        level = [*{one: None for each in opened for one in each.arguments if one not in near}]
    found: set[Term] = set()
    for each in sorted(near.difference(named), key=by_age):
        if any(e in found or (e in named and e.value is None) for e in each.arguments):
            found.add(each)
    return found


def _question(truths: Sequence[Truth], kept: set[Term]) -> _Question:
    places = {each: at for at, each in enumerate(sorted(_named(truths, kept), key=by_age))}
    names: dict[Hashable, int] = {}

    def node(term: Term) -> _Node:
        if term not in kept and term.value is None:
            return _Node(VARIABLE, None, (), term.ones)
        data = names.setdefault(term.data, len(names)) if term.operator is APPLY else term.data
        arguments = tuple([places[each] for each in term.arguments])
        others = tuple([places[each] for each in commuted(term)])
        return _Node(term.operator, data, arguments, term.ones, others)

    wanted = tuple([(places[each], truth) for each, truth in truths])
    return _Question(tuple(map(node, places)), wanted)


def _with_facts(
    truths: Sequence[Truth], kept: set[Term], facts: Sequence[Truth]
) -> Iterator[_Question]:
    """First with none, then with those that say something plain of its terms, then with more."""
    yield _question(truths, kept)
    for most in (_PLAIN, _NEAR):
        named, count = _named(truths, kept), len(truths)
        near = [(_above(fact[0], named), fact) for fact in reversed(facts) if fact not in truths]
        near = [
            (some, fact) for some, fact in near if (some or fact[0] in named) and len(some) <= most
        ]
        for some, fact in sorted(near, key=lambda each: len(each[0]))[:_MOST_FACTS]:
            truths, kept = [*truths, fact], kept | some
        if len(truths) > count:
            yield _question(truths, kept)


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
        elif operator is APPLY or (operator in PRODUCTS and not knows_products):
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
    is_worth_more = len(nodes) <= _LARGEST_WITH_PRODUCTS and any(
        e.operator in PRODUCTS for e in nodes
    )
    if answer is _Answer.POSSIBLE and is_worth_more:
        exact, more = _solved(question, knows_products=True)
        return exact if exact is _Answer.IMPOSSIBLE else answer, cost + more
    return answer, cost


class Lemmas:
    """For one proof. An answer that is remembered from another costs as much as a new one."""

    def __init__(self, allowance: int) -> None:
        self.allowance = allowance
        self._asked: set[_Question] = set()

    def _answer(self, question: _Question) -> _Answer:
        if question not in _answers:
            if len(_answers) > _MOST_KEPT:
                _answers.clear()
            _answers[question] = _ask(question)
        answer, cost = _answers[question]
        if question not in self._asked:
            self._asked.add(question)
            self.allowance -= cost // 4 if answer is _Answer.IMPOSSIBLE else cost
        return answer

    def _attempts(self, truths: Sequence[Truth], facts: Sequence[Truth]) -> Iterator[bool]:
        """Whether each of ever larger questions shows that these cannot all be so."""
        for size in _SIZES:
            size += _PLAIN * (len(truths) - 1)
            kept, is_cut = _newest([each for each, _ in truths], size)
            for question in _with_facts(truths, kept, facts):
                answer = self._answer(question) if self.allowance > 0 else _Answer.TOO_HARD
                yield answer is _Answer.IMPOSSIBLE
                if answer is _Answer.TOO_HARD:
                    return
            if not is_cut:
                return

    def rule_out(self, truths: Sequence[Truth], facts: Sequence[Truth] = ()) -> bool:
        """True only if these cannot all be so where the facts hold."""
        return any(self._attempts(truths[-_MOST_FACTS:], facts))

    def decide(self, condition: Term, facts: Sequence[Truth]) -> bool | None:
        """Its value where the facts hold; None if none is shown."""
        attempts = (self._attempts([(condition, each)], facts) for each in (False, True))
        for is_true, is_false in zip_longest(*attempts):
            if is_true or is_false:
                return bool(is_true)
        return None
