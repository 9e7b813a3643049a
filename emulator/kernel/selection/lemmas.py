"""Shows a claim from its newest parts alone, with variables in place of all that lies beneath.

Two sides that compute one value in two ways differ only in the last few operators. So the question
is small, and the same one comes up again and again. What holds for any variables holds for the
terms that they stand for, and what holds for any function holds for a product.

A question is made larger for as long as samples refute it, so Z3 sees few that have no answer.
"""

import heapq
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import zip_longest

from emulator.kernel.memory import is_load
from emulator.kernel.selection.questions import Answer, Question, TermNode, ask
from isa.terms.normal.floats import commuted
from isa.terms.operators import APPLY, VARIABLE
from isa.terms.term import Term, by_age, subterms

_SIZES = (6, 14, 32, 80, 200)  # how many operators to keep
_MOST_KEPT = 1 << 13
_MOST_FACTS = 12
_PLAIN, _NEAR = 5, 24  # how many operators a fact may add to a question

Truth = tuple[Term, bool]


_answers: dict[Question, tuple[Answer, int]] = {}  # with what it cost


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


def _question(truths: Sequence[Truth], kept: set[Term]) -> Question:
    places = {each: at for at, each in enumerate(sorted(_named(truths, kept), key=by_age))}
    names: dict[Hashable, int] = {}

    def node(term: Term) -> TermNode:
        if term not in kept and term.value is None:
            return TermNode(VARIABLE, None, (), term.ones)
        data = names.setdefault(term.data, len(names)) if term.operator is APPLY else term.data
        arguments = tuple([places[each] for each in term.arguments])
        others = tuple([places[each] for each in commuted(term)])
        return TermNode(term.operator, data, arguments, term.ones, others)

    wanted = tuple([(places[each], truth) for each, truth in truths])
    return Question(tuple(map(node, places)), wanted)


def _with_facts(
    truths: Sequence[Truth], kept: set[Term], facts: Sequence[Truth]
) -> Iterator[Question]:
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


class Lemmas:
    """For one proof. An answer that is remembered from another costs as much as a new one."""

    def __init__(self, allowance: int) -> None:
        self.allowance = allowance
        self._merged: dict[Term, Term] = {}
        self._asked: set[Question] = set()

    def _answer(self, question: Question) -> Answer:
        if question not in _answers:
            if len(_answers) > _MOST_KEPT:
                _answers.clear()
            _answers[question] = ask(question)
        answer, cost = _answers[question]
        if question not in self._asked:
            self._asked.add(question)
            self.allowance -= cost // 4 if answer is Answer.IMPOSSIBLE else cost
        return answer

    def _attempts(
        self, truths: Sequence[Truth], facts: Sequence[Truth], sizes: Sequence[int] = _SIZES
    ) -> Iterator[bool]:
        """Whether each of ever larger questions shows that these cannot all be so."""
        for size in sizes:
            size += _PLAIN * (len(truths) - 1)
            kept, is_cut = _newest([each for each, _ in truths], size)
            for question in _with_facts(truths, kept, facts):
                answer = self._answer(question) if self.allowance > 0 else Answer.TOO_HARD
                yield answer is Answer.IMPOSSIBLE
                if answer is Answer.TOO_HARD:
                    return
            if not is_cut:
                return

    def rule_out(self, truths: Sequence[Truth], facts: Sequence[Truth] = ()) -> bool:
        """True only if these cannot all be so where the facts hold."""
        return any(self._attempts(truths[-_MOST_FACTS:], facts))

    def is_plainly_ruled_out(self, truth: Truth, facts: Sequence[Truth] = ()) -> bool:
        """By the smallest questions alone."""
        return any(self._attempts([truth], facts, _SIZES[:2]))

    def merged(self, root: Term, twin_of: Callable[[Term], Term]) -> Term:
        """An equal term, in which each part that is shown to equal its twin has become that.

        So where two long computations differ in a few places, each place is a small question.
        """
        known = self._merged
        for each in subterms([root], lambda each: each not in known):
            arguments = tuple([known[one] for one in each.arguments])
            term = each if arguments == each.arguments else each.terms.rebuilt(each, arguments)
            twin = twin_of(term)
            is_equal = twin is term or self.rule_out([(term.equals(twin), False)])
            known[each] = twin if is_equal else term
        return known[root]

    def decide(self, condition: Term, facts: Sequence[Truth]) -> bool | None:
        """Its value where the facts hold; None if none is shown."""
        attempts = (self._attempts([(condition, each)], facts) for each in (False, True))
        for is_true, is_false in zip_longest(*attempts):
            if is_true or is_false:
                return bool(is_true)
        return None
