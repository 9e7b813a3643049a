"""The names of a listing, and the operands and data that use them."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from backend.binary.formats.expressions import ExpressionReader, Sum, place, value_of
from backend.binary.formats.statements import arguments_of
from backend.binary.image import PLACE, GapError, Image, Relocatable, Section, Statement, Symbol
from backend.binary.instructions.branches import is_direct
from backend.binary.instructions.spelling import REGISTERS, plain_operands

_HALF = re.compile(r"(\w+)\s*,\s*#?\s*(:(?:lower|upper)16:)(.*)")
_LITERAL = re.compile(r"((?:\w+\s*,\s*){1,2})(=\s*#?)?([^[{]*)")
_DEMANGLED = re.compile(r"[A-Za-z_].*(\((?!PLT\)|plt\)).*\)|::).*")
_COMPUTED = re.compile(r"\$|#(?!\s*[-+]?(?:0[xX][\da-fA-F]+|[\d.]+(?:[eE][-+]?\d+)?)\s*(?:[],]|$))")
_IMMEDIATE = re.compile(r"[#$]((?:'.'?|[^],])+)")
_BARE_LABEL = re.compile(r'[\w.$]+(\(\w+\))?|".*"')


class Position(NamedTuple):
    section: Section
    address: int
    order: int  # of its statement in the file


class _Assignment(NamedTuple):
    at: Position
    expression: str
    is_deferred: bool  # to where the name is used, as by `.eqv`


class Names:
    def __init__(self, image: Image) -> None:
        self.image = image
        self._numbered: dict[str, list[Position]] = {}
        self._assigned: dict[str, list[_Assignment]] = {}
        # By an assignment, and the place that it is worked out for. An address that is not yet
        # defined may be later, so only numbers are kept from one expression to the next.
        self._numbers: dict[tuple[int, int], Sum] = {}
        self._addresses: dict[tuple[int, int], Sum] = {}

    def add_numbered(self, digits: str, at: Position) -> None:
        self._numbered.setdefault(digits, []).append(at)

    def assign(self, name: str, expression: str, at: Position, *, is_deferred: bool) -> None:
        assignment = _Assignment(at, expression, is_deferred)
        with suppress(GapError):  # so that a long chain of them takes no recursion
            self._addresses.clear()
            if not is_deferred:
                self._value_of(assignment, at, 0)
        self._assigned.setdefault(name, []).append(assignment)

    def _value_of(self, assignment: _Assignment, used_at: Position, depth: int) -> Sum:
        at = used_at if assignment.is_deferred else assignment.at
        key = assignment.at.order, at.order
        if not (found := self._numbers.get(key) or self._addresses.get(key)):
            found = self._sum(assignment.expression, at, depth + 1)
            (self._addresses if found.terms else self._numbers)[key] = found
        return found

    def aliases(self, exported: set[str]) -> Iterator[Symbol]:
        """The names that are set to an address, as those of merged variables are."""
        for name, ((at, expression, is_deferred), *later) in self._assigned.items():
            if is_deferred and name not in exported:
                continue
            with suppress(GapError):
                found = self.image.locate(value := self.value(expression, at))
                if found and not later and (name in exported or not found[0].is_code):
                    yield Symbol(name, *found)
                elif not value.base and name in exported:
                    self.image.numbers[name] = value.offset % 2**32

    def _look_up(self, name: str, at: Position, depth: int) -> Sum:
        if name[0].isdigit():
            labels = self._numbered.get(name[:-1], [])
            index = bisect_right(labels, at.order, key=lambda each: each.order) - (name[-1] == "b")
            if not 0 <= index < len(labels):
                raise GapError(f"there is no label for {name}")
            return place(*labels[index][:2])
        if (assignments := self._assigned.get(name)) and name not in self.image.weak:
            index = bisect_left(assignments, at.order, key=lambda each: each.at.order)
            return self._value_of(assignments[max(0, index - 1)], at, depth)
        symbol = self.image.symbols.get(name)
        is_local = symbol and not symbol.is_global
        return (
            place(symbol.section, symbol.address)
            if symbol and is_local
            else Sum({(name, ""): 1}, 0)
        )

    def _sum(self, text: str, at: Position, depth: int = 0) -> Sum:
        here = place(at.section, at.address)
        return ExpressionReader(
            text, here, lambda name, deep: self._look_up(name, at, deep)
        ).result(depth)

    def value(self, text: str, at: Position) -> Relocatable:
        text = text.strip()
        if _DEMANGLED.fullmatch(text) and not re.search(r"\([A-Z_]{3,}\d?\)|-\s*\(|\+\s*\(", text):
            return Relocatable(text.removesuffix("(PLT)"))
        self._addresses.clear()
        return value_of(self._sum(text, at), self.image, text)

    def number(self, text: str, at: Position) -> int:
        value = self.value(text, at)
        if value.base or value.modifier:
            raise GapError(f"'{text.strip()[:80]}' is no number that we know")
        return value.offset

    def resolved(self, statement: Statement, at: Position) -> Statement:
        """With numbers for constant expressions, and with its reference."""
        try:
            operands, reference = self._operands(statement, at)
        except GapError as gap:
            return statement._replace(problem=str(gap))
        return statement._replace(operands=operands, reference=reference)

    def _operands(self, statement: Statement, at: Position) -> tuple[str, Relocatable | None]:
        mnemonic, text = statement.mnemonic, statement.operands
        if is_direct(mnemonic) and text.lower() not in REGISTERS:
            register, comma, target = text.partition(",") if mnemonic[0] == "c" else ("", "", text)
            target = target.strip().removeprefix("#")
            value = self.value(target, at)
            is_counted = not _BARE_LABEL.fullmatch(target) and value.base is at.section
            if is_counted and not at.section.is_exact:
                raise GapError("it counts bytes of Thumb code, whose sizes a listing does not give")
            return register + comma + PLACE, value
        if ":" in text and (half := _HALF.fullmatch(text)):
            value = self.value(half[3], at)
            if value.base:
                return f"{half[1]}, {half[2]}{PLACE}", value
            word = self.number(half[3], at) >> (16 if half[2] == ":upper16:" else 0)
            return f"{half[1]}, #{word & 0xFFFF}", None
        if mnemonic.startswith(("ldr", "vldr", "fld", "adr")) and (
            literal := _LITERAL.fullmatch(text)
        ):
            if not at.section.is_exact and re.search(r"(?<![\w.])\.(?![\w.])", literal[3]):
                raise GapError("it counts bytes of Thumb code, whose sizes a listing does not give")
            return literal[1] + ("=" if literal[2] else "") + PLACE, self.value(literal[3], at)
        if self._assigned or "(" in text:
            text = ", ".join(self._marked(each) for each in arguments_of(text))
        if _COMPUTED.search(text):
            text = _IMMEDIATE.sub(lambda each: f"#{self.number(each[1], at)}", text)
        return text, None

    def _marked(self, operand: str) -> str:
        """Unified syntax lets a constant go without its `#`."""
        first = re.match(r"[-~(\s]*([\w.$]*)", operand)
        is_constant = operand[:1] == "(" or (first and first[1] in self._assigned)
        return (
            "#" + operand if is_constant and plain_operands(operand) not in REGISTERS else operand
        )
