"""A question about a few operators, and the ways to answer it: samples, integers, and bits."""

from collections.abc import Hashable, Iterator
from enum import Enum, auto
from functools import reduce
from operator import and_
from random import Random
from typing import Any, NamedTuple

from isa.terms import operators as op
from isa.terms.operators import APPLY, CONSTANT, SIGN, SUM, VARIABLE, WORD, compute
from isa.terms.table import Terms
from isa.terms.term import Term

_LARGEST_WITH_PRODUCTS = 36  # in nodes
_SMALL, _LARGE = 240_000, 1_200_000  # allowances for one question
_SAMPLES = 32
_HALF = 0xFFFF
_EDGES = (0, 0, 1, 1, 2, 3, 7, 31, 32, 0x80, 0xFF, 0x8000, 0xFFFF, SIGN - 1, SIGN, WORD, WORD - 1)
PRODUCTS = (op.PRODUCT, op.HIGH_PRODUCT, op.QUOTIENT, op.SIGNED_QUOTIENT)
_MOST_FLIPS = 8  # between set and clear bits, in a factor that is not as hard as any product


class TermNode(NamedTuple):
    operator: str
    data: Any
    arguments: tuple[int, ...]  # by their places, which come before its own
    ones: int
    commuted: tuple[int, ...] = ()  # its arguments in another order, if that does not matter


class Question(NamedTuple):
    """Can the nodes at these places have these truth values?"""

    nodes: tuple[TermNode, ...]
    truths: tuple[tuple[int, bool], ...]


class Answer(Enum):
    IMPOSSIBLE = auto()
    POSSIBLE = auto()
    TOO_HARD = auto()


def _has_a_sample(question: Question) -> bool:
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


def _is_dense(factor: int) -> bool:
    return (factor ^ factor << 1 & WORD).bit_count() > _MOST_FLIPS


def _is_a_product(node: TermNode) -> bool:
    return node.operator in PRODUCTS or (node.operator is SUM and any(map(_is_dense, node.data)))


def _any_function(name: Hashable, orders: list[tuple[Term, ...]], ones: int) -> Term:
    """It gives the same for its arguments in each of these orders."""
    return reduce(and_, [each[0].terms.apply(name, *each, ones=ones) for each in orders])


def _solved(
    question: Question, allowance: int, *, knows_products: bool = False
) -> tuple[Answer, int]:
    """By a solver of its own, so that the answer does not depend on what was asked before."""
    from emulator.kernel.solver import Solver

    terms, built = Terms(), list[Term]()
    for operator, data, places, ones, others in question.nodes:
        arguments = tuple([built[each] for each in places])
        if operator is VARIABLE:
            term = terms.variable(len(built), ones)
        elif operator is APPLY or (operator in PRODUCTS and not knows_products):
            orders = [arguments, *([tuple([built[each] for each in others])] if others else ())]
            term = _any_function((operator, data), orders, ones)
            if operator is op.PRODUCT:  # whose lower half depends only on those of its factors
                halves = [tuple([each & _HALF for each in some]) for some in orders]
                term = term & ~_HALF | _any_function(_HALF, halves, ones & _HALF)
        else:
            if operator is SUM and not knows_products:
                pairs = [
                    (terms.apply(by, each), 1) if _is_dense(by) and each.ones > 1 else (each, by)
                    for each, by in zip(arguments, data, strict=True)
                ]
                arguments, data = zip(*pairs, strict=True)
            term = terms.verbatim(operator, data, arguments, ones)
            if operator is SUM and ones != WORD:  # which may be known from what was left out
                term = terms.verbatim(op.AND, ones, (term,), ones)
        built.append(term)
    solver = Solver(allowance, is_big_endian=False, is_small=allowance == _SMALL)
    is_impossible = solver.is_impossible([(built[at], truth) for at, truth in question.truths])
    answer = Answer.TOO_HARD if solver.gave_up else Answer.POSSIBLE
    return Answer.IMPOSSIBLE if is_impossible else answer, allowance - solver.allowance


def _is_of_numbers(question: Question) -> bool:
    """Whether it adds up carries, or divides by a constant."""
    nodes = question.nodes
    parts = (nodes[at] for each in nodes if each.operator is SUM for at in each.arguments)
    return any(each.operator in (op.BELOW, op.HIGH_PRODUCT) for each in parts) or any(
        each.operator is op.QUOTIENT and nodes[each.arguments[1]].operator is CONSTANT
        for each in nodes
    )


def _solved_in_integers(question: Question) -> tuple[Answer, int]:
    from emulator.kernel.selection.integers import Integers

    integers = Integers()
    for each in question.nodes:
        integers.add(each.operator, each.data, each.arguments, each.ones)
    is_impossible, cost = integers.rule_out(question.truths, _SMALL)
    return Answer.IMPOSSIBLE if is_impossible else Answer.POSSIBLE, cost


def _attempts(question: Question) -> Iterator[tuple[Answer, int]]:
    has_products = any(map(_is_a_product, question.nodes))
    if is_of_numbers := _is_of_numbers(question):
        yield _solved_in_integers(question)
    answer, cost = _solved(question, _SMALL)
    if answer is Answer.TOO_HARD and is_of_numbers and has_products:
        yield Answer.POSSIBLE, cost  # a larger question may still be answered in integers
        return
    yield answer, cost
    if answer is Answer.TOO_HARD:
        if not is_of_numbers:
            yield _solved_in_integers(question)
        yield _solved(question, _LARGE)
    elif has_products and len(question.nodes) <= _LARGEST_WITH_PRODUCTS:
        exact, cost = _solved(question, _SMALL, knows_products=True)
        yield exact if exact is Answer.IMPOSSIBLE else answer, cost


def ask(question: Question) -> tuple[Answer, int]:
    """With what it has cost."""
    answer, total = Answer.POSSIBLE, 0
    for answer, cost in () if _has_a_sample(question) else _attempts(question):
        total += cost
        if answer is Answer.IMPOSSIBLE:
            break
    return answer, total
