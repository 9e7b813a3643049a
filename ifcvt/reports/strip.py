"""A function's passes in a row, and for each that changed it, the lines that it changed."""

from difflib import SequenceMatcher
from itertools import zip_longest
from typing import NamedTuple

from emulator.verdict import Judgement
from ifcvt.driver.results import Result, StepVerdict
from ifcvt.reports.listing import block_lines

_CONTEXT = 3
_MOST_ROWS = 300


class Row(NamedTuple):
    before: str
    after: str
    is_changed: bool = False


class Stop(NamedTuple):
    label: str
    judgement: Judgement
    rows: list[Row]  # none if the sides were not kept


def _rows(result: Result, step: StepVerdict) -> list[Row]:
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
        rows += [Row("...", "...")] * bool(group[0][1] or group[0][3])
        for kind, start, end, new_start, new_end in group:
            pairs = zip_longest(sides[0][start:end], sides[1][new_start:new_end], fillvalue="")
            rows += [Row(*pair, kind != "equal") for pair in pairs]
    if more := rows[_MOST_ROWS:]:
        rows[_MOST_ROWS:] = [Row(f"... and {len(more):,} more lines", "")]
    return rows or [Row("the same instructions,", "with other opcodes or annotations")]


def strip_of(result: Result, *, with_rows: bool) -> list[Stop]:
    """Nothing where there was only one pass to judge."""
    steps = result.steps
    if len(steps) == 1 and result.origin and result.origin.is_whole_pipeline:
        passes = steps[0].passes
        label = f"{len(passes)} passes at once" if len(passes) > 1 else "".join(passes)
        return [Stop(label, steps[0].judgement, [])] * bool(label)
    return [
        Stop(
            ", ".join(each.passes) or "a step",
            each.judgement,
            _rows(result, each) if with_rows else [],
        )
        for each in (steps if len(steps) > 1 else ())
    ]
