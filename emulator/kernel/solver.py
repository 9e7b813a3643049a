"""Z3, for terms that are not one and the same. Only a proof that needs it imports this.

Its limits are in Z3's own count of resources, and never in time, so that a verdict repeats.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import reduce
from operator import add, and_, mul, or_, xor
from typing import Any

import z3

from emulator.kernel.memory import BYTE, expanded
from isa.terms import known_bits
from isa.terms import operators as op
from isa.terms.function import function_of
from isa.terms.term import Term, subterms

COST_OF_ASKING = 15_000
_COST_OF_A_TERM = 300


def _high_product(extend: Callable[..., Any]) -> Callable[..., Any]:
    return lambda _, left, right: z3.Extract(63, 32, extend(32, left) * extend(32, right))


def _leading_zeros(_data: None, word: Any) -> Any:
    count = z3.BitVecVal(32, 32, word.ctx)
    for bit in range(32):
        count = z3.If(z3.Extract(bit, bit, word) == 1, z3.BitVecVal(31 - bit, 32, word.ctx), count)
    return count


def _multiple(coefficient: int, word: Any) -> Any:
    if (negative := -coefficient & op.WORD).bit_count() < coefficient.bit_count():
        return -_multiple(negative, word)
    return (
        word << coefficient.bit_length() - 1 if coefficient.bit_count() == 1 else word * coefficient
    )


def _sum(term: Term, words: list[Any]) -> Any:
    """With no multiplier for a part that is 0 or 1, and no adder where nothing can carry."""
    parts, taken, carries = [], 0, False
    for part, coefficient, word in zip(term.arguments, term.data, words, strict=True):
        if part.ones == 1:
            ones = coefficient
            parts.append(z3.If(word == 1, z3.BitVecVal(coefficient, 32, word.ctx), 0))
        else:
            ones = known_bits.of_multiple(part.ones, coefficient)
            parts.append(_multiple(coefficient, word))
        taken, carries = taken | ones, carries or bool(taken & ones)
    return reduce(add if carries else or_, parts)


# As `isa.terms.operators.compute`, but on Z3's expressions. Comparisons give Z3's own truth values.
_OPERATORS: dict[str, Callable[..., Any]] = {
    op.OFFSET: lambda offset, base: base + offset,
    op.AND: lambda mask, *words: reduce(and_, words) & mask,
    op.OR: lambda mask, *words: reduce(or_, words) | mask,
    op.XOR: lambda mask, *words: reduce(xor, words) ^ mask,
    op.PRODUCT: lambda _, left, right: mul(left, right),
    op.HIGH_PRODUCT: _high_product(z3.ZeroExt),
    op.SIGNED_HIGH_PRODUCT: _high_product(z3.SignExt),
    op.QUOTIENT: lambda _, left, right: z3.If(right == 0, right, z3.UDiv(left, right)),
    op.SIGNED_QUOTIENT: lambda _, left, right: z3.If(right == 0, right, left / right),
    op.LSL: lambda _, word, amount: word << amount,
    op.LSR: lambda _, word, amount: z3.LShR(word, amount),
    op.ASR: lambda _, word, amount: word >> amount,
    op.LEADING_ZEROS: _leading_zeros,
    op.IS_ZERO: lambda _, word: word == 0,
    op.BELOW: lambda _, left, right: z3.ULT(left, right),
    op.LESS: lambda _, left, right: left < right,
    op.CHOOSE: lambda _, condition, first, second: z3.If(condition == 1, first, second),
}


@dataclass
class Model:
    """Words for the variables and the bytes of memory that a question named."""

    variables: dict[Term, int]
    bytes: dict[tuple[Term, int], int]  # by version and address


class Solver:
    """For the terms of one table."""

    def __init__(self, allowance: int, *, is_big_endian: bool, is_small: bool = False) -> None:
        """A small question is settled sooner than Z3 could prepare it."""
        self.is_big_endian, self.allowance, self._is_small = is_big_endian, allowance, is_small
        self.gave_up = False  # whether the last question was too hard
        self._context = z3.Context()
        self._sort = z3.BitVecSort(32, self._context)
        self._zero, self._one = (z3.BitVecVal(each, self._sort) for each in (0, 1))
        self._words: dict[Term, Any] = {}
        self._spelled_out: dict[Term, Term] = {}
        self._functions: dict[tuple[Any, int], Any] = {}
        self._used = 0

    def word(self, root: Term) -> Any:
        words = self._words
        for term in subterms([root], lambda each: each not in words):
            self.allowance -= _COST_OF_A_TERM
            words[term] = self._translated(term, [words[each] for each in term.arguments])
        return words[root]

    def _translated(self, term: Term, arguments: list[Any]) -> Any:
        if term.value is not None:
            return z3.BitVecVal(term.value, self._sort)
        if (in_bytes := expanded(term, is_big_endian=self.is_big_endian)) is not None:
            self._spelled_out[term] = in_bytes
            return self.word(in_bytes)
        if term.operator is op.VARIABLE or term.operator is op.APPLY:
            key = term.data, len(arguments)
            if key not in self._functions:
                sorts = [self._sort] * (len(arguments) + 1)
                self._functions[key] = z3.Function(f"f{len(self._functions)}", *sorts)
            word = self._functions[key](*arguments)
            if (function := function_of(term)) and function.results:
                last, *others = (z3.BitVecVal(each, self._sort) for each in function.results)
                return reduce(lambda rest, each: z3.If(word == each, each, rest), others, last)
            return word if term.ones == op.WORD else word & term.ones
        if term.operator is op.SUM:
            return _sum(term, arguments)
        word = _OPERATORS[term.operator](term.data, *arguments)
        return z3.If(word, self._one, self._zero) if z3.is_bool(word) else word

    def solve(self, truths: Iterable[tuple[Term, bool]]) -> Any:
        """Z3's model in which the terms have these truth values; None if we know of none."""
        self.gave_up = self.allowance <= 0
        if self.gave_up:
            return None
        context = self._context
        solver = z3.SimpleSolver(context) if self._is_small else z3.SolverFor("QF_UFBV", context)
        solver.add(*[self.word(term) == int(truth) for term, truth in truths])
        # One hard question must leave something for the others.
        solver.set("rlimit", min(max(1, self.allowance * 2 // 3), 2**31), "ctrl_c", False)
        answer = solver.check()
        used = dict(iter(solver.statistics())).get("rlimit count", 0)
        self.allowance -= max(0, used - self._used) + COST_OF_ASKING
        self._used = max(used, self._used)
        self.gave_up = answer == z3.unknown
        return solver.model() if answer == z3.sat else None

    def is_impossible(self, truths: Iterable[tuple[Term, bool]]) -> bool:
        return self.solve(truths) is None and not self.gave_up

    def model(self, truths: list[tuple[Term, bool]]) -> Model | None:
        if (found := self.solve(truths)) is None:
            return None

        def value(term: Term) -> int:
            return int(found.eval(self._words[term], model_completion=True).as_long())

        named = subterms([term for term, _ in truths], lambda each: each.value is None)
        spelled = [self._spelled_out[each] for each in named if each in self._spelled_out]
        reads = [
            each
            for each in subterms(spelled, lambda each: each.value is None)
            if each.operator is op.APPLY and each.data[0] == BYTE
        ]
        return Model(
            {each: value(each) for each in named if each.operator is op.VARIABLE},
            {(each.arguments[0], value(each.arguments[1])): value(each) for each in reads},
        )
