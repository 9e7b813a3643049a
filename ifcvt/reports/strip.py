"""A function's passes in a row, and for each that changed it, the lines that it changed."""

from difflib import SequenceMatcher
from itertools import groupby, zip_longest
from typing import NamedTuple

from emulator.verdict import Judgement, Verdict
from ifcvt.driver.results import Result, StepVerdict
from ifcvt.reports.listing import block_lines

_CONTEXT = _MOST_NAMED = 3
_MOST_ROWS = 300


class StripRow(NamedTuple):
    before: str
    after: str
    is_changed: bool = False


class Stop(NamedTuple):
    label: str
    judgement: Judgement
    rows: list[StripRow]  # none if the sides were not kept
    folded: tuple[str, ...] = ()  # the passes, if it stands for several that changed nothing


def _rows(result: Result, step: StepVerdict) -> list[StripRow]:
    sides = [
        [
            text
            for block, lines in block_lines(function, None)
            for text in (f"bb.{block.number}:", *(f"  {each.text}" for each in lines))
        ]
        for function in result.read(step.sides)
    ]
    if len(sides) != 2:
        return []
    rows = []
    for group in SequenceMatcher(None, sides[0], sides[1]).get_grouped_opcodes(_CONTEXT):
        if group[0][1] or group[0][3]:
            rows.append(StripRow("...", "..."))
        for kind, start, end, new_start, new_end in group:
            pairs = zip_longest(sides[0][start:end], sides[1][new_start:new_end], fillvalue="")
            rows += [StripRow(*pair, kind != "equal") for pair in pairs]
    if more := rows[_MOST_ROWS:]:
        rows[_MOST_ROWS:] = [StripRow(f"... and {len(more):,} more lines", "")]
    return rows or [StripRow("the same instructions,", "with other opcodes or annotations")]


def _is_idle(step: StepVerdict) -> bool:
    return step.judgement.verdict is Verdict.UNCHANGED


def strip_of(result: Result, *, with_rows: bool) -> list[Stop]:
    """Nothing where there was only one pass to judge."""
    steps = result.steps
    if len(steps) == 1 and not (
        result.origin and result.origin.is_whole_pipeline and steps[0].passes
    ):
        return []
    stops = []
    for is_idle, group in groupby(steps, _is_idle):
        alike = list(group)
        passes = tuple(name for each in alike for name in each.passes)
        if is_idle and len(passes) > 1:
            stops.append(
                Stop(f"{len(passes)} passes changed nothing", alike[0].judgement, [], passes)
            )
            continue
        for each in alike:
            rows = _rows(result, each) if with_rows and len(steps) > 1 else []
            stops.append(Stop(_label(each.passes), each.judgement, rows))
    return stops


def _label(passes: tuple[str, ...]) -> str:
    if len(passes) > _MOST_NAMED:
        return f"{len(passes)} passes at once, {passes[0]} to {passes[-1]}"
    return ", ".join(passes) or "a step"
