"""The assembler's expressions, with GNU's precedence."""

import operator
import re
from collections.abc import Callable
from typing import NamedTuple

from backend.binary.image import GapError, Image, Relocatable, Section
from backend.binary.instructions.spelling import number
from isa.terms.operators import sign_extended

DISTANCE = "distance"  # the modifier of a number that rests on made-up sizes
NAME = r'"[^"]+"|[^\W\d][\w.$]*|[.$][\w.$]*'

_TOKEN = re.compile(
    rf"\s*(?:(\d+[fb])\b|(0[xX][\da-fA-F]+|0[bB][01]+|\d+)\b|'(\\?.)'?|({NAME})(?:\((\w+)\))?"
    r"|(<<|>>|[-+*/%&|^~!()]))"
)
# Any other character stands for itself behind a backslash, and so does a digit.
_ESCAPES = {"\\b": "\b", "\\f": "\f", "\\n": "\n", "\\r": "\r", "\\t": "\t"}
_LEVELS = {"+": 1, "-": 1, "|": 2, "&": 2, "^": 2, "*": 3, "/": 3, "%": 3, "<<": 3, ">>": 3}
_MOST_TERMS = 16
_DEEPEST = 160  # of brackets, operators and names that stand for expressions, all together


def _quotient(left: int, right: int) -> int:
    return abs(left) // abs(right) * (-1 if (left < 0) != (right < 0) else 1)


_OPERATORS: dict[str, Callable[[int, int], int]] = {
    "|": operator.or_,
    "&": operator.and_,
    "^": operator.xor,
    "*": operator.mul,
    "/": _quotient,
    "%": lambda left, right: left - right * _quotient(left, right),
    "<<": lambda left, right: left << min(right, 64),
    ">>": lambda left, right: left % 2**64 >> right,
}
# The modifiers that count from the word that holds them, by the names that relocations give them.
_RELATIVE = {"got_prel": "got", "gottpoff": "gottpoff", "tlsgd": "tlsgd", "tlsldm": "tlsldm"}
_ABSOLUTE = {"plt": "", "target1": "", "got": "GOT", "gotoff": "GOTOFF"}


class Sum(NamedTuple):
    terms: dict[tuple[Section | str, str], int]  # factors, by base and modifier
    constant: int
    is_made_up: bool = False

    def plus(self, other: "Sum", factor: int) -> "Sum":
        terms = dict(self.terms)
        for key, count in other.terms.items():
            terms[key] = terms.get(key, 0) + factor * count
        cancelled = [base for (base, _), count in terms.items() if not count]
        is_made_up = any(isinstance(each, Section) and not each.is_exact for each in cancelled)
        return Sum(
            {key: count for key, count in terms.items() if count},
            sign_extended(self.constant + factor * other.constant, 64),
            self.is_made_up or other.is_made_up or is_made_up,
        )


def place(section: Section, address: int) -> Sum:
    return Sum({(section, ""): 1}, address)


class ExpressionReader:
    """Of one expression. `look_up` gives what a name stands for, at some depth of nesting."""

    def __init__(self, text: str, here: Sum, look_up: Callable[[str, int], Sum]) -> None:
        self._text, self._here, self._look_up = text.strip(), here, look_up
        self._at = 0

    def _unreadable(self) -> GapError:
        return GapError(f"we cannot work out '{self._text[:80]}'")

    def result(self, depth: int) -> Sum:
        try:
            found = self._sum(1, depth)
        except (ValueError, ZeroDivisionError):
            raise self._unreadable() from None
        if self._at != len(self._text):
            raise self._unreadable()
        return found

    def _sum(self, level: int, depth: int) -> Sum:
        left = self._operand(depth + 1)
        while (token := _TOKEN.match(self._text, self._at)) and _LEVELS.get(token[6], 0) >= level:
            self._at = token.end()
            right = self._sum(_LEVELS[token[6]] + 1, depth + 1)
            if token[6] in "+-":
                left = left.plus(right, 1 if token[6] == "+" else -1)
                if len(left.terms) > _MOST_TERMS or any(
                    abs(e) > _MOST_TERMS for e in left.terms.values()
                ):
                    raise self._unreadable()
            elif left.terms or right.terms:
                raise self._unreadable()
            else:
                value = _OPERATORS[token[6]](left.constant, right.constant)
                left = Sum({}, sign_extended(value, 64), left.is_made_up or right.is_made_up)
        return left

    def _operand(self, depth: int) -> Sum:
        if depth > _DEEPEST or not (token := _TOKEN.match(self._text, self._at)):
            raise self._unreadable()
        self._at = token.end()
        label, digits, character, name, modifier, sign = token.groups()
        if digits or character:
            return Sum(
                {}, number(digits) if digits else ord(_ESCAPES.get(character, character)[-1])
            )
        if modifier:
            return self._modified(name.strip('"'), modifier.lower(), depth)
        if label or name:
            return self._here if name == "." else self._look_up(label or name.strip('"'), depth)
        if sign == "(":
            inner = self._sum(1, depth + 1)
            if not (token := _TOKEN.match(self._text, self._at)) or token[6] != ")":
                raise self._unreadable()
            self._at = token.end()
            return inner
        inner = self._operand(depth + 1)
        if sign in "+-":
            return Sum({}, 0).plus(inner, 1 if sign == "+" else -1)
        if sign not in "~!" or inner.terms:
            raise self._unreadable()
        return inner._replace(constant=~inner.constant if sign == "~" else int(not inner.constant))

    def _modified(self, name: str, modifier: str, depth: int) -> Sum:
        known = _RELATIVE.get(modifier) or _ABSOLUTE.get(modifier, modifier)
        plain = self._look_up(name, depth)
        if list(plain.terms.values()) != [1] and known:
            raise self._unreadable()
        found = plain._replace(terms={(base, known): n for (base, _), n in plain.terms.items()})
        return found.plus(self._here, -1) if modifier in _RELATIVE else found


def value_of(found: Sum, image: Image, text: str) -> Relocatable:
    if len(found.terms) > 1 or -1 in found.terms.values():
        # Only in a difference does it matter where a global symbol stands.
        for (base, modifier), count in found.terms.items():
            symbol = image.symbols.get(base) if isinstance(base, str) and not modifier else None
            if symbol and (count < 0 or found.terms.get((symbol.section, ""), 0) < 0):
                found = found.plus(Sum({(base, ""): 1}, 0), -count)
                found = found.plus(place(symbol.section, symbol.address), count)
    added = [key for key, count in found.terms.items() if count == 1]
    taken = [key[0] for key, count in found.terms.items() if count == -1]
    less = taken[0] if taken and isinstance(taken[0], Section) else None
    if len(added) > 1 or len(added) + bool(less) != len(found.terms) or (less and not added):
        raise GapError(f"we cannot work out '{text[:80]}'")
    base, modifier = added[0] if added else ("", DISTANCE if found.is_made_up else "")
    return Relocatable(base, found.constant, less, modifier)
