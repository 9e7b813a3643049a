"""Words as whole numbers, for Z3's linear arithmetic.

That settles at once how carries add up and what a division by a constant leaves, which bit by bit
takes longer than we can wait. What is not linear is any number that its known bits allow.
"""

from collections.abc import Hashable, Iterable, Sequence
from functools import reduce
from typing import Any

import z3

from emulator.kernel.solver import COST_OF_ASKING
from isa.terms import operators as op
from isa.terms.intervals import END
from isa.terms.operators import SIGN, signed

_SIMPLEX = 2  # Z3's older solver, which is several times as fast on these
_WORK_FOR_A_RESOURCE = 2  # against those of a solver for bits


class Integers:
    def __init__(self) -> None:
        self._context = z3.Context()
        self._solver = z3.SimpleSolver(self._context)
        self._solver.set("arith.solver", _SIMPLEX)
        self._numbers: list[Any] = []
        self._kept: list[Any] = []
        self._ones: list[int] = []
        self._constants: dict[int, int] = {}  # by their places
        self._unknowns: dict[Hashable, Any] = {}

    def _unknown(self, name: Hashable, largest: int) -> Any:
        if name not in self._unknowns:
            number = self._unknowns[name] = z3.Int(len(self._unknowns), self._context)
            self._solver.add(number >= 0, number <= largest)
        return self._unknowns[name]

    def _split(self, number: Any, least: int, most: int, by: int) -> tuple[Any, Any]:
        """The quotient and the remainder of a number that lies between these two."""
        quotient = least // by
        if most // by > quotient:
            quotient += self._unknown((number.get_id(), by, quotient), most // by - quotient)
        self._kept.append(number)  # so that no other gets its id
        remainder = number - quotient * by
        self._solver.add(remainder >= 0, remainder < by)
        return z3.IntVal(0, self._context) + quotient, remainder

    def _sum(self, places: Sequence[int], factors: Sequence[int], offset: int = 0) -> Any:
        pairs = list(zip(places, map(signed, factors), strict=True))
        ends = [self._ones[at] * by for at, by in pairs]
        least, most = (offset + sum(pick(e, 0) for e in ends) for pick in (min, max))
        total = z3.Sum([self._numbers[at] * by for at, by in pairs]) + offset
        return self._split(total, least, most, END)[1]

    def _divided(self, place: int, by: int) -> tuple[Any, Any]:
        return self._split(self._numbers[place], 0, self._ones[place], by)

    def _product(self, left: int, right: int) -> tuple[Any, Any]:
        """Its high word and its low one."""
        most = self._ones[left] * self._ones[right]
        if right in self._constants:
            return self._split(self._numbers[left] * self._constants[right], 0, most, END)
        return self._split(self._unknown(frozenset((left, right)), most), 0, most, END)

    def _linear(self, operator: str, data: Any, places: Sequence[int]) -> Any:
        """None if it is not."""
        words = [self._numbers[each] for each in places]
        by = self._constants.get(places[-1]) if places else None
        are_truths = all(self._ones[each] == 1 for each in places)
        match operator:
            case op.CONSTANT:
                return z3.IntVal(data, self._context)
            case op.OFFSET:
                return self._sum(places, (1,), data)
            case op.SUM:
                return self._sum(places, data)
            case op.PRODUCT:
                return self._product(*places)[1]
            case op.HIGH_PRODUCT:
                return self._product(*places)[0]
            case op.QUOTIENT if by:
                return self._divided(places[0], by)[0]
            case op.LSR if by is not None and by < 32:
                return self._divided(places[0], 1 << by)[0]
            case op.AND if len(words) == 1 and not data & data + 1:
                return self._divided(places[0], data + 1)[1]
            case op.AND if are_truths and data & 1:
                return z3.And([each == 1 for each in words])
            case op.OR if are_truths and not data:
                return z3.Or([each == 1 for each in words])
            case op.XOR if are_truths and data < 2:
                return reduce(z3.Xor, [each == 1 for each in words]) != bool(data)
            case op.IS_ZERO:
                return words[0] == 0
            case op.BELOW:
                return words[0] < words[1]
            case op.LESS:
                return self._sum(places[:1], (1,), SIGN) < self._sum(places[1:], (1,), SIGN)
            case op.CHOOSE:
                return z3.If(words[0] == 1, words[1], words[2])
        return None

    def add(self, operator: str, data: Any, places: Sequence[int], ones: int) -> None:
        """The next word. Its arguments go by their places among those so far."""
        place, number = len(self._numbers), self._linear(operator, data, places)
        if operator is op.CONSTANT:
            self._constants[place] = data
        elif number is None:
            number = self._unknown(place, ones)
        elif z3.is_bool(number):
            number = z3.If(number, 1, 0)
        else:
            self._solver.add(number <= ones)
        self._numbers.append(number)
        self._ones.append(ones)

    def rule_out(self, truths: Iterable[tuple[int, bool]], allowance: int) -> tuple[bool, int]:
        """Whether those words cannot have those values, and what it has cost to ask."""
        solver = self._solver
        solver.add(*[self._numbers[at] == int(truth) for at, truth in truths])
        solver.set("rlimit", allowance // _WORK_FOR_A_RESOURCE, "ctrl_c", False)
        is_impossible = solver.check() == z3.unsat
        used = dict(iter(solver.statistics())).get("rlimit count", 0)
        return is_impossible, _WORK_FOR_A_RESOURCE * used + COST_OF_ASKING
