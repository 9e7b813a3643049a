"""Normal forms for floating point, as LLVM IR understands it.

They hold when rounding is to the nearest, nobody looks at the exception flags, and one NaN is as
good as another. So they are only for proofs that start from IR.
"""

import re
from collections.abc import Hashable, Sequence

from isa.terms import intervals
from isa.terms.function import TermFunction
from isa.terms.normal.arithmetic import ArithmeticTerms
from isa.terms.operators import APPLY, HIGH_PRODUCT, PRODUCT, SIGN, WORD
from isa.terms.term import Term

_ARITHMETIC = re.compile(r"(vadd|vsub|vmul|vdiv|vfma)\.f(16|32|64)")
_FRACTION_BITS = {16: 10, 32: 23, 64: 52}
_LESS, _EQUAL, _GREATER, _UNORDERED = range(4)

Number = tuple[Term, ...]  # its words, the least significant first


def _age(number: Number) -> list[int]:
    return [each.number for each in number]


def commuted(term: Term) -> tuple[Term, ...]:
    """Its arguments in another order that gives the same value; none if there is no such order."""
    arguments = term.arguments
    if term.operator in (PRODUCT, HIGH_PRODUCT):
        return arguments[::-1]
    match term.data[0] if term.operator is APPLY else None:
        case str(name), int() if (found := _ARITHMETIC.fullmatch(name)) and found[1] != "vdiv":
            *words, control = arguments
            count = (int(found[2]) + 31) // 32
            return (*words[: -2 * count], *words[-count:], *words[-2 * count : -count], control)
    return ()


class NormalTerms(ArithmeticTerms):
    """The table with all the rules."""

    def apply(self, name: Hashable, *arguments: Term, ones: int = WORD) -> Term:
        if isinstance(name, TermFunction) and name.in_terms:
            return name.in_terms(*arguments)
        if isinstance(name, TermFunction) and name.name.startswith("vcmp."):
            return self._flags(name.name, arguments)
        match name:
            case str(), "exceptions":
                return self.zero
            case str(function), int(word) if found := _ARITHMETIC.fullmatch(function):
                width = int(found[2])
                count = (width + 31) // 32
                numbers = [arguments[at : at + count] for at in range(0, len(arguments) - 1, count)]
                return self._arithmetic(found[1], width, numbers, arguments[-1])[word]
            case str(function), int(word) if function.startswith("vcvt.f") and function.endswith(
                ".s32"
            ):
                if not arguments[0].ones & SIGN:
                    name = function.replace(".s32", ".u32"), word
        return super().apply(name, *arguments, ones=ones)

    def rebuilt(self, term: Term, arguments: Sequence[Term]) -> Term:
        if term.operator is APPLY:
            return self.apply(term.data[0], *arguments, ones=term.data[1])
        return super().rebuilt(term, arguments)

    def _negated(self, number: Number, width: int) -> Number:
        return (*number[:-1], number[-1] ^ 1 << (width - 1) % 32)

    def _is_negated(self, number: Number, width: int) -> bool:
        return self.view(number[-1])[(width - 1) % 32] & 1 == 1

    def _power_of_two(self, number: Number, width: int) -> int | None:
        """Its exponent, if it is a constant whose reciprocal is exact."""
        if any(each.value is None for each in number):
            return None
        bits = sum(each.offset << 32 * at for at, each in enumerate(number))
        bias = (1 << width - _FRACTION_BITS[width] - 2) - 1
        field, fraction = divmod(bits, 1 << _FRACTION_BITS[width])
        return field - bias if not fraction and abs(field - bias) < bias else None

    def _arithmetic(self, name: str, width: int, numbers: list[Number], control: Term) -> Number:
        if name == "vsub":
            name, numbers = "vadd", [numbers[0], self._negated(numbers[1], width)]
        *addend, left, right = numbers
        is_negated = False
        if name != "vadd":
            is_negated = self._is_negated(left, width) != self._is_negated(right, width)
            left, right = (
                self._negated(e, width) if self._is_negated(e, width) else e for e in (left, right)
            )
        if name == "vdiv" and (exponent := self._power_of_two(right, width)) is not None:
            bits = (1 << width - _FRACTION_BITS[width] - 2) - 1 - exponent << _FRACTION_BITS[width]
            name, right = "vmul", tuple([self.constant(bits >> at) for at in range(0, width, 32)])
        if name == "vadd" and left == right:
            two = tuple([self.constant(1 << width - 2 >> at) for at in range(0, width, 32)])
            return self._arithmetic("vmul", width, [left, two], control)
        if name != "vdiv":
            left, right = sorted((left, right), key=_age)
        if addend and is_negated:
            left, is_negated = self._negated(left, width), False
        words = *(each for number in (*addend, left, right) for each in number), control
        ones, apply = (1 << width) - 1 & WORD, super().apply
        result = tuple(
            [apply((f"{name}.f{width}", at), *words, ones=ones) for at in range(len(left))]
        )
        return self._negated(result, width) if is_negated else result

    def _flags(self, name: str, arguments: Sequence[Term]) -> Term:
        """NZCV, in terms of one number that says how the operands compare."""
        *words, control = arguments
        left, right = tuple(words[: len(words) // 2]), tuple(words[len(words) // 2 :])
        outcomes = [_LESS, _EQUAL, _GREATER, _UNORDERED]
        if left == right:
            right, outcomes = (self.zero,) * len(left), [_EQUAL, _EQUAL, _EQUAL, _UNORDERED]
        if _age(left) < _age(right):
            left, right, outcomes = right, left, [*outcomes[2::-1], _UNORDERED]
        order = super().apply(("order", name), *left, *right, control, ones=3)

        def is_any(*wanted: int) -> Term:
            spans = ((at, at + 1) for at, each in enumerate(outcomes) if each in wanted)
            return self.member(order, intervals.union_of(spans))

        flags = is_any(_UNORDERED), is_any(_LESS).negated(), is_any(_EQUAL), is_any(_LESS)
        return self.of_view((*[0] * 28, *(self.view(each)[0] for each in flags)))
