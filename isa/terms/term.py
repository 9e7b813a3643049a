"""A term, with the arithmetic that meanings are written in."""

from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from isa.terms.operators import (
    AND,
    APPLY,
    ASR,
    CHOOSE,
    CONSTANT,
    HIGH_PRODUCT,
    LEADING_ZEROS,
    LSL,
    LSR,
    OFFSET,
    OR,
    QUOTIENT,
    SIGNED_HIGH_PRODUCT,
    SIGNED_QUOTIENT,
    VARIABLE,
    XOR,
    compute,
)

if TYPE_CHECKING:
    from isa.terms.table import Terms

by_age = attrgetter("number")


class Term:
    """Only a `Terms` table makes these, and each only once. So `is` compares two formulas."""

    __slots__ = (
        *("arguments", "base", "data", "has_choice", "number", "offset", "ones", "operator"),
        *("terms", "value"),
    )

    def __init__(
        self, terms: "Terms", operator: str, data: Any, arguments: tuple["Term", ...], ones: int
    ) -> None:
        self.terms, self.operator, self.data, self.arguments = terms, operator, data, arguments
        self.number = len(terms)  # higher than those of its arguments
        self.ones = ones  # the bits that may be set
        self.value: int | None = data if operator is CONSTANT else None
        # The term is its base plus its offset. A constant's base is zero.
        self.base: Term = arguments[0] if operator is OFFSET else terms.zero if self.value else self
        self.offset: int = data if operator is OFFSET or operator is CONSTANT else 0
        self.has_choice: bool = operator is CHOOSE
        for each in arguments:
            self.has_choice |= each.has_choice

    def __repr__(self) -> str:
        if not self.arguments:
            return str(self.data) if self.value is None else hex(self.value)
        shown = [f"#{each.number}" if each.arguments else repr(each) for each in self.arguments]
        return f"{self.operator}[{self.data}]({', '.join(shown)})"

    def __bool__(self) -> bool:
        raise TypeError("a term has no truth value in Python: use 'choose'")

    def _term(self, other: "Term | int") -> "Term":
        return other if isinstance(other, Term) else self.terms.constant(other)

    def __add__(self, other: "Term | int") -> "Term":
        if isinstance(other, int):
            return self.terms.offset(self, other) if other else self
        if other.value is not None:
            return self.terms.offset(self, other.value)
        return self.terms.sum((self, other), (1, 1))

    def __sub__(self, other: "Term | int") -> "Term":
        if isinstance(other, int):
            return self.terms.offset(self, -other)
        return self.terms.sum((self, other), (1, -1))

    def __rsub__(self, other: int) -> "Term":
        return -self + other

    def __neg__(self) -> "Term":
        return self.terms.sum((self,), (-1,))

    def __invert__(self) -> "Term":
        return -self - 1

    def __mul__(self, other: "Term | int") -> "Term":
        return self.terms.product(self, self._term(other))

    def __and__(self, other: "Term | int") -> "Term":
        return self.terms.bitwise(AND, (self, self._term(other)))

    def __or__(self, other: "Term | int") -> "Term":
        return self.terms.bitwise(OR, (self, self._term(other)))

    def __xor__(self, other: "Term | int") -> "Term":
        return self.terms.bitwise(XOR, (self, self._term(other)))

    def __lshift__(self, amount: "Term | int") -> "Term":
        return self.terms.shift(LSL, self, self._term(amount))

    def __rshift__(self, amount: "Term | int") -> "Term":
        """Logical. For the other, see `asr`."""
        return self.terms.shift(LSR, self, self._term(amount))

    def asr(self, amount: "Term | int") -> "Term":
        return self.terms.shift(ASR, self, self._term(amount))

    def ror(self, amount: "Term | int") -> "Term":
        amount = amount & 31
        return self >> amount | self << 32 - amount

    def bit(self, index: int) -> "Term":
        return self.terms.field_of(self, index, 1)

    def field(self, lowest: int, width: int) -> "Term":
        return self.terms.field_of(self, lowest, width)

    def signed_field(self, lowest: int, width: int) -> "Term":
        return self.terms.field_of(self, lowest, width, is_signed=True)

    def high_product(self, other: "Term", *, is_signed: bool) -> "Term":
        """The upper word of the 64-bit product."""
        operator = SIGNED_HIGH_PRODUCT if is_signed else HIGH_PRODUCT
        return self.terms.plain(operator, *sorted((self, other), key=by_age))

    def quotient(self, divisor: "Term", *, is_signed: bool) -> "Term":
        return self.terms.plain(SIGNED_QUOTIENT if is_signed else QUOTIENT, self, divisor)

    def leading_zeros(self) -> "Term":
        return self.terms.plain(LEADING_ZEROS, self, ones=63)

    def is_zero(self) -> "Term":
        return self.terms.is_zero(self)

    def equals(self, other: "Term | int") -> "Term":
        return self.terms.is_zero(self - other)

    def below(self, other: "Term | int") -> "Term":
        """Less, as unsigned numbers."""
        return self.terms.below(self, self._term(other))

    def less(self, other: "Term | int") -> "Term":
        """Less, as signed numbers."""
        return self.terms.less(self, self._term(other))

    def negated(self) -> "Term":
        """Of a truth value."""
        return self.terms.bitwise(XOR, (self, self.terms.one))

    def choose(self, if_true: "Term | int", if_false: "Term | int") -> "Term":
        """Of a truth value."""
        return self.terms.choose(self, self._term(if_true), self._term(if_false))


def subterms(roots: Iterable[Term], is_wanted: Callable[[Term], object]) -> list[Term]:
    """Each after its arguments, and none below an unwanted one. Terms nest too deep to recurse."""
    found = set(filter(is_wanted, roots))
    pending = list(found)
    while pending:
        for each in pending.pop().arguments:
            if each not in found and is_wanted(each):
                found.add(each)
                pending.append(each)
    return sorted(found, key=by_age)


def evaluate(term: Term, words: dict[Term, int], unknown: Callable[..., int]) -> int:
    """Its word. `words` holds those that are known, and gains the rest.

    `unknown` is given each other variable, and each uninterpreted term with its arguments' words.
    """
    for each in subterms([term], lambda each: each not in words):
        arguments = [words[argument] for argument in each.arguments]
        if each.operator is VARIABLE or each.operator is APPLY:
            words[each] = unknown(each, *arguments) & each.ones
        else:
            words[each] = compute(each.operator, each.data, *arguments)
    return words[term]
