"""Whether an instruction's operands have an encoding.

Virtual registers fit any class. Offsets from a stack object have no range yet, since the pass that
places it will make them fit.
"""

from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass
from itertools import combinations
from typing import Any

from isa.fields.field import Field, Value
from isa.fields.registers import CLASSES, USUAL
from isa.registers import CORE
from isa.terms.operators import signed

Rule = Callable[[Sequence[Any]], str]  # given the explicit operands; says what is wrong, if any

_OUTSIDE = {name: frozenset({"", *CORE}.difference(members)) for name, members in CLASSES.items()}


@dataclass(frozen=True)
class Spacing:
    """A rule for operands of which the encoding holds only the first."""

    operands: range
    stride: int

    def following(self, first: str) -> list[str]:
        return [f"d{int(first[1:]) + self.stride * at}" for at in range(len(self.operands))]

    def __call__(self, values: Sequence[Any]) -> str:
        names = [values[at] for at in self.operands]
        is_even = not is_allocated(*names) or names == self.following(names[0])
        return "" if is_even else "lists registers that are not evenly spaced"


@dataclass(frozen=True)
class Apart:
    """A rule that two operands are not one register, which would be unpredictable."""

    first: int
    second: int
    problem: str

    def __call__(self, values: Sequence[Any]) -> str:
        is_clash = _overlap(values[self.first], values[self.second])
        return self.problem.format(values[self.first]) if is_clash else ""


class OperandRules:
    """A row's limits, ties and rules, laid out to be checked quickly."""

    def __init__(
        self,
        spans: Sequence[tuple[Field, slice]],
        usual_class: str,
        tied: Sequence[tuple[int, int]],
        rules: Sequence[Rule],
    ) -> None:
        self.tied, self.rules = tied, rules
        self.classes: list[tuple[int, frozenset[str]]] = []
        self.ranges: list[tuple[int, range]] = []
        self.problems = [(field.problem, span) for field, span in spans if field.problem]
        for field, span in spans:
            for at, limit in enumerate(field.limits, span.start):
                if isinstance(limit, range):
                    self.ranges.append((at, limit))
                elif field.is_list:
                    self.problems.append((_all_in(limit), span))
                else:
                    self.classes.append((at, _OUTSIDE[usual_class if limit == USUAL else limit]))
        outputs = [span.start for field, span in spans if field.is_output]
        self.distinct = [(*pair, "writes {} twice") for pair in combinations(outputs, 2)]
        self.distinct += [
            (output.start, at, "both writes {} and needs its old value")
            for early, output in spans
            if early.is_early
            for field, span in spans
            if field.decode and not field.is_output
            for at, kinds in enumerate(field.kinds, span.start)
            if "v" in kinds and (output.start, at) not in tied
        ]
        self.distinct += [astuple(each) for each in rules if isinstance(each, Apart)]

    def clash(self, values: Sequence[Any]) -> str:
        for first, second, problem in self.distinct:
            if _overlap(values[first], values[second]):
                return problem.format(values[first])
        return ""

    def problem(self, values: Sequence[Any]) -> str:
        for at, outside in self.classes:
            if values[at] in outside:
                return f"cannot have {values[at] or 'no register'} as operand {at}"
        for at, allowed in self.ranges:
            value = values[at]
            if value.__class__ is int and signed(value) not in allowed and not _in_frame(values):
                return f"has {value} as operand {at}, which takes {_described(allowed)}"
        for check, span in self.problems:
            if (problem := check(*values[span])) and not _in_frame(values):
                return problem
        for output, source in self.tied:
            if values[output] != values[source] and is_allocated(values[output], values[source]):
                return "has different registers for operands that are tied"
        if problem := self.clash(values):
            return problem
        for rule in self.rules:
            if problem := rule(values):
                return problem
        return ""


def is_allocated(*names: Value) -> bool:
    return all(str(name)[:1] != "%" for name in names)


def _overlap(first: str, second: Value) -> bool:
    """Either may be a pair, such as `r0_r1`."""
    return first[0] != "%" and not set(first.split("_")).isdisjoint(str(second).split("_"))


def _in_frame(values: Sequence[Value]) -> bool:
    return any(str(each).startswith(("%stack.", "%fixed-stack.")) for each in values)


def _all_in(register_class: str) -> Callable[..., str]:
    outside = _OUTSIDE[register_class]

    def problem(*names: str) -> str:
        return "" if outside.isdisjoint(names) else f"cannot list {min(outside & set(names))}"

    return problem


def _described(allowed: range) -> str:
    steps = f" in steps of {allowed.step}" if allowed.step > 1 else ""
    return f"{allowed[0]} to {allowed[-1]}{steps}"
