"""What one IR function says about its integers, which index its arrays."""

import re
from collections.abc import Mapping
from math import gcd
from typing import NamedTuple

from backend.ir.index import ValueIndex
from backend.ir.values import BINARY
from backend.memo import cached_method

_EXTREME = re.compile(r"@llvm\.([su]m(?:in|ax))\.i\d+")
_RANGE = re.compile(r"i\d+ (-?\d{1,10}) , (-?\d{1,10})")
_FOLLOWED = BINARY | {"phi", "select", "zext", "sext", "smin", "smax", "umin", "umax"}
_KEEP_ZEROS = ("add", "sub", "mul", "shl", "and", "or", "xor", "phi", "select", "zext", "sext")
_DEEPEST = 7  # LLVM looks no further
_MOST_VISITS = 300  # for one question, since paths through phis multiply


class _Operation(NamedTuple):
    opcode: str
    width: int  # of its first operand
    operands: tuple[str, ...]
    never_overflows: bool  # as a signed number
    never_wraps: bool = False  # as an unsigned one


class Linear(NamedTuple):
    """`offset`, plus each value times its scale."""

    offset: int
    scales: tuple[tuple[str, int], ...]
    is_exact: bool = True  # and not only modulo 2**32


class Bounds(NamedTuple):
    """Of a signed number."""

    lowest: int
    highest: int
    may_be_zero: bool = True

    @staticmethod
    def of_width(width: int) -> "Bounds":
        return Bounds(-(1 << width - 1), (1 << width - 1) - 1)

    @property
    def is_never_zero(self) -> bool:
        return not (self.may_be_zero and self.lowest <= 0 <= self.highest)

    def holds(self, other: "Bounds") -> bool:
        return self.lowest <= other.lowest and other.highest <= self.highest


def _either(choices: list[Bounds]) -> Bounds:
    lowest, highest = min(e.lowest for e in choices), max(e.highest for e in choices)
    return Bounds(lowest, highest, not all(each.is_never_zero for each in choices))


def _number(value: str) -> int | None:
    return int(value) if value[0] in "-0123456789" else None


def _low_zeros(number: int) -> int:
    return min(32, (number & -number).bit_length() - 1) if number else 32


class IrIntegers:
    """An operation that overflows where it promised not to gives poison, which is no address."""

    def __init__(self, index: ValueIndex) -> None:
        self._index = index
        self._visits = 0

    @cached_method
    def _operation(self, value: str) -> _Operation:
        made = self._index.definition(value)
        opcode, operands = (made.opcode, made.operands) if made else ("", [])
        if made and (extreme := _EXTREME.fullmatch(made.callee)):
            opcode, operands = extreme[1], operands[:2]
        elif opcode == "select":
            operands = operands[1:]
        if not made or opcode not in _FOLLOWED or made.type.kind != "integer" or not operands:
            return _Operation("", 32, (), never_overflows=False)
        width, names = operands[0].type.width, tuple(map(self._index.name, operands))
        if opcode == "or" and "disjoint" in made.flags:
            return _Operation("add", width, names, never_overflows=True)
        return _Operation(opcode, width, names, "nsw" in made.flags, "nuw" in made.flags)

    def linear(self, value: str, *, is_exact: bool, depth: int = _DEEPEST) -> Linear:
        """If it is to be exact, an operation that may overflow is not looked into."""
        if (number := _number(value)) is not None:
            return Linear(number, ())
        opcode, width, operands, never_overflows, _ = self._operation(value)
        amount = _number(operands[-1]) if operands else None
        is_scaled = amount is not None and (
            opcode == "mul" or (opcode == "shl" and 0 <= amount < 31)
        )
        is_linear = width == 32 and (is_scaled or opcode in ("add", "sub"))
        if not depth or not is_linear or (is_exact and not never_overflows):
            return Linear(0, ((value, 1),))
        factors = [1, 1 if opcode == "add" else -1]
        if is_scaled and amount is not None:
            factors = [amount if opcode == "mul" else 1 << amount]
        parts = [
            (self.linear(e, is_exact=is_exact, depth=depth - 1), by)
            for e, by in zip(operands, factors, strict=False)
        ]
        return Linear(
            sum(each.offset * by for each, by in parts),
            tuple((name, scale * by) for each, by in parts for name, scale in each.scales),
            never_overflows and all(each.is_exact for each, _ in parts),
        )

    def avoids(self, sum_: Linear, span: range) -> bool:
        """Whether it is never in this span, modulo 2**32. An exact sum lies within one object."""
        offset, scales, is_exact = sum_
        is_exact = is_exact and abs(offset) + len(span) < 2**30

        def misses(lowest: int, highest: int, modulus: int) -> bool:
            return (lowest - span.stop) % modulus + highest - lowest < modulus - len(span)

        stride = gcd(*(scale << self._facts(name)[0] for name, scale in scales))
        if misses(offset, offset, stride if is_exact else gcd(stride, 2**32)):
            return True
        parts = [(self._facts(name)[1], scale) for name, scale in scales]
        cases = [parts]
        if len(parts) == 1 and (only := parts[0][0]).is_never_zero:
            halves = (
                Bounds(only.lowest, min(-1, only.highest)),
                Bounds(max(1, only.lowest), only.highest),
            )
            cases = [[(each, parts[0][1])] for each in halves if each.lowest <= each.highest]
        for case in cases:
            ends = [sorted((each.lowest * scale, each.highest * scale)) for each, scale in case]
            lowest, highest = (offset + sum(each) for each in zip(*ends, strict=True))
            if not (
                (lowest >= span.stop or highest < span.start)
                if is_exact
                else misses(lowest, highest, 2**32)
            ):
                return False
        return True

    @cached_method
    def _facts(self, value: str) -> tuple[int, Bounds]:
        self._visits = 0
        zeros = self._zeros(value)
        self._visits = 0
        return zeros, self._bounds(value)

    def _may_enter(self, depth: int) -> bool:
        self._visits += 1
        return depth < _DEEPEST and self._visits < _MOST_VISITS

    def _zeros(self, value: str, entered: tuple[str, ...] = ()) -> int:
        """How many of its lowest bits are clear. Round a loop, no operation here loses any."""
        if (number := _number(value)) is not None or value in entered:
            return _low_zeros(number or 0)
        opcode, width, operands, *_ = self._operation(value)
        if opcode not in _KEEP_ZEROS or not self._may_enter(len(entered)):
            return 0
        zeros = [self._zeros(each, (*entered, value)) for each in operands]
        if opcode == "shl":
            zeros[1] = max(0, _number(operands[1]) or 0)
        combine = sum if opcode in ("shl", "mul") else max if opcode == "and" else min
        return min(width, combine(zeros))

    def _bounds(self, value: str, width: int = 32, assumed: Mapping[str, Bounds] = {}) -> Bounds:
        """`assumed` has a bound for each value on the way here."""
        if (number := _number(value)) is not None:
            return Bounds(number, number)
        if value in assumed:
            return assumed[value]
        whole, operation = Bounds.of_width(width), self._operation(value)
        if stated := _RANGE.fullmatch(self._index.arguments.get(value, {}).get("range", "")):
            lowest, end = map(int, stated.groups())
            found = Bounds(lowest, end - 1)
            return found if lowest < end and whole.holds(found) else whole
        if not operation.operands or not self._may_enter(len(assumed)):
            return whole

        def of_operands(own: Bounds) -> list[Bounds]:
            inner = {**assumed, value: own}
            return [self._bounds(each, operation.width, inner) for each in operation.operands]

        if operation.opcode == "phi":
            # By induction, a counter that starts at zero or above and never overflows stays there.
            guess = whole._replace(lowest=0)
            found = _either(of_operands(guess))
            return found if guess.holds(found) else _either(of_operands(whole))
        operands = of_operands(whole)
        found = _bounds_of(operation, operands) or whole
        if operation.never_wraps and operation.opcode == "add":
            whole = whole._replace(may_be_zero=not any(each.is_never_zero for each in operands))
        if operation.never_overflows:
            lowest, highest = max(found.lowest, whole.lowest), min(found.highest, whole.highest)
            found = Bounds(lowest, highest, found.may_be_zero)
        return found if whole.holds(found) and found.lowest <= found.highest else whole


def _bounds_of(operation: _Operation, operands: list[Bounds]) -> Bounds | None:
    """As if nothing overflowed."""
    first, last = operands[0], operands[-1]
    unsigned = first if first.lowest >= 0 else Bounds(0, (1 << operation.width) - 1)
    count = last.lowest if 0 <= last.lowest == last.highest < operation.width else None
    natural = [each.highest for each in operands if each.lowest >= 0]
    match operation.opcode:
        case "select" | "sext" | "umax":
            return _either(operands)
        case "smin" | "smax":
            pick = min if operation.opcode == "smin" else max
            return Bounds(pick(first.lowest, last.lowest), pick(first.highest, last.highest))
        case "zext":
            return unsigned._replace(may_be_zero=not first.is_never_zero)
        case "add":
            return Bounds(first.lowest + last.lowest, first.highest + last.highest)
        case "sub":
            return Bounds(first.lowest - last.highest, first.highest - last.lowest)
        case "mul":
            corners = [one * other for one in first[:2] for other in last[:2]]
            return Bounds(min(corners), max(corners))
        case "shl" if count is not None:
            return Bounds(first.lowest << count, first.highest << count, first.may_be_zero)
        case "lshr" | "ashr" if count is not None:
            shifted = unsigned if operation.opcode == "lshr" else first
            return Bounds(shifted.lowest >> count, shifted.highest >> count)
        case "and" | "umin" if natural:
            return Bounds(0, min(natural))
        case "or" | "xor" if len(natural) == 2:
            return Bounds(0, (1 << max(natural).bit_length()) - 1)
        case "urem" if last.lowest > 0:
            return Bounds(0, last.highest - 1)
        case "udiv" if last.lowest > 0:
            return Bounds(0, unsigned.highest // last.lowest)
    return None
