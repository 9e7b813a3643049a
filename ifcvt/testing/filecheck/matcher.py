"""Match check lines against a program's output.

Labels are found first, and cut the output into regions. In a region, each check line takes the
first match after the one before it. Only then is it asked whether that match is on the right line,
and whether the text that was skipped holds something forbidden.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from ifcvt.inputs.names import counted
from ifcvt.testing.filecheck.directives import CheckLine, DirectiveKind
from ifcvt.testing.filecheck.errors import NoValueError
from ifcvt.testing.filecheck.options import FileCheckOptions
from ifcvt.testing.filecheck.patterns import Values
from ifcvt.testing.filecheck.regex_search import Match
from ifcvt.testing.filecheck.text import canonical, readable

_LINES_SKIPPED = {DirectiveKind.NEXT: 1, DirectiveKind.EMPTY: 1, DirectiveKind.SAME: 0}
_LINES_SHOWN = 4


class Mismatch(NamedTuple):
    line: int  # of the check line; for an implicit one, of the last that matched, or 0
    message: str


class _MismatchError(Exception):
    def __init__(self, check: CheckLine, cause: str, position: int) -> None:
        self.check, self.cause, self.position = check, cause, position


class _Step(NamedTuple):
    unordered: list[CheckLine]  # the DAG and NOT lines before it
    check: CheckLine | None  # None for the end of the output


def _steps(checks: Sequence[CheckLine]) -> Iterator[_Step]:
    implicit = [each for each in checks if not each.line]
    unordered = list(implicit)
    for each in checks[len(implicit) :]:
        if each.kind in (DirectiveKind.DAG, DirectiveKind.NOT):
            unordered.append(each)
        else:
            yield _Step(unordered, each)
            unordered = list(implicit)
    yield _Step(unordered, None)


@dataclass
class _Matcher:
    text: str
    options: FileCheckOptions
    values: Values
    last_line: int = 0

    def _search(self, check: CheckLine, start: int, end: int) -> Match | None:
        try:
            return check.pattern.search(self.text, start, end, self.values)
        except NoValueError as error:
            raise _MismatchError(check, str(error), start) from None

    def _find(self, check: CheckLine, start: int, end: int, cause: str = "not found") -> Match:
        if not (match := self._search(check, start, end)):
            raise _MismatchError(check, f"{cause}, searching from", start)
        return match._replace(start=match.start + (check.kind is DirectiveKind.EMPTY))

    def _forbid(self, checks: list[CheckLine], start: int, end: int) -> None:
        for check in checks:
            if match := self._search(check, start, end):
                raise _MismatchError(check, "it is forbidden, but is found", match.start)

    def _in_any_order(self, checks: list[CheckLine], start: int, end: int) -> tuple[int, int]:
        """Where the first of the matches starts, and the last one ends."""
        taken: list[tuple[int, int]] = []
        for check in checks:
            match = self._find(check, start, end)
            for low, high in () if self.options.allow_deprecated_dag_overlap else sorted(taken):
                if match.start < high and low < match.end:
                    match = self._find(check, high, end, "not found apart from the other matches")
            taken.append((match.start, match.end))
        return min(low for low, _ in taken), max(high for _, high in taken)

    def _step(self, step: _Step, start: int, end: int) -> int:
        forbidden: list[CheckLine] = []
        for kind, group in groupby(step.unordered, lambda each: each.kind):
            if kind is DirectiveKind.NOT:
                forbidden = list(group)
            else:
                first, last = self._in_any_order(list(group), start, end)
                self._forbid(forbidden, start, first)
                forbidden, start = [], last
        if not (check := step.check):
            self._forbid(forbidden, start, end)
            return end
        match = last_match = self._find(check, start, end)
        for count in range(1, check.count):
            previous, cause = last_match, f"found only {count} of {check.count}"
            if (last_match := self._find(check, previous.end, end, cause)) == previous:
                break  # it matches no text, and will do so any number of times
        skipped = self.text.count("\n", start, match.start)
        if skipped != _LINES_SKIPPED.get(check.kind, skipped):
            cause = f"its first match is {counted(skipped, 'line')} after the last one"
            raise _MismatchError(check, f"{cause}, which ends", start)
        self._forbid(forbidden, start, match.start)
        self.last_line = check.line
        return last_match.end

    def _mismatch(self, error: _MismatchError) -> Mismatch:
        check, start = error.check, self.text.rfind("\n", 0, error.position) + 1
        number = self.text.count("\n", 0, start) + 1
        lines = self.text[start : error.position + 2000].split("\n")[:_LINES_SHOWN]
        message = [
            f"{check.name}: {check.text}",
            f"  {error.cause} in line {number} of the output:",
            *(f"  {at:5} | {line}".rstrip() for at, line in enumerate(lines, number)),
        ]
        return Mismatch(check.line or self.last_line, readable("\n".join(message)))

    def mismatches(self, checks: Sequence[CheckLine]) -> Iterator[Mismatch]:
        start, region = 0, []
        for step in _steps(checks):
            region.append(step)
            if step.check and step.check.kind is not DirectiveKind.LABEL:
                continue
            end = len(self.text)
            try:
                end = self._find(step.check, start, end).end if step.check else end
            except _MismatchError as error:
                yield self._mismatch(error)
                return
            try:
                for each in region:
                    start = self._step(each, start, end)
            except _MismatchError as error:
                yield self._mismatch(error)
            start, region = end, []
            self.last_line = step.check.line if step.check else 0
            if self.options.enable_var_scope:
                self.values = {name: each for name, each in self.values.items() if name[0] == "$"}


def mismatches(
    checks: Sequence[CheckLine], options: FileCheckOptions, output: str
) -> list[Mismatch]:
    """The first of each region, up to a label that is missing. With none, FileCheck passes."""
    if not output and not options.allow_empty:
        return [Mismatch(0, "FileCheck's input is empty: llc prints there only with '-o -'")]
    text = canonical(output, strict_whitespace=options.strict_whitespace)
    return list(_Matcher(text, options, dict(options.definitions)).mismatches(checks))
