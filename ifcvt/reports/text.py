"""The report for a terminal, which is also what people paste into a bug tracker."""

import re
import sys
from itertools import zip_longest
from typing import TYPE_CHECKING

from emulator.verdict import Judgement, Verdict
from emulator.witness import Difference, PathTaken, Witness
from ifcvt.driver.results import BaselineEntry, Result, Summary
from ifcvt.inputs.model import LeftOut, Omission, SourceLines
from ifcvt.inputs.names import counted
from ifcvt.reports.image import FATES, remarks, sizes_text

if TYPE_CHECKING:
    from backend.mir.model import Function

Span = tuple[str, str]  # text, and its style
Row = list[Span]  # one line of a report

_LONGEST_LISTING = 40
_WIDEST_COLUMN = 58
_MARKS = {"ran": (">", "green"), "skipped": ("-", "dim"), "parts": ("!", "bold red"), "": (" ", "")}
LEGEND = "> executed   - skipped   ! the instruction whose result first goes wrong"
VERDICT_STYLES = {
    Verdict.MISCOMPILED: "bold red",
    Verdict.UNKNOWN: "yellow",
    Verdict.TESTED: "yellow",
}


def printable(text: str) -> str:
    """Names come from the input, and must not be able to steer a terminal."""
    return re.sub(
        r"[\x00-\x09\x0b-\x1f\x7f-\x9f\udc80-\udcff]", lambda at: ascii(at[0])[1:-1], text
    )


def plain(lines: list[Row]) -> str:
    return "".join(printable("".join(text for text, _ in line)).rstrip() + "\n" for line in lines)


def show(lines: list[Row]) -> None:
    if not sys.stdout.isatty():
        sys.stdout.write(plain(lines))
        return
    from rich.console import Console
    from rich.text import Text

    console = Console(soft_wrap=True)
    for line in lines:
        console.print(Text.assemble(*((printable(text), style) for text, style in line)))


def _column(
    function: "Function", path: PathTaken | None, focus: int | None, sources: SourceLines
) -> list[Span]:
    from ifcvt.reports.listing import block_label, block_lines, with_sources

    blocks = block_lines(function, path, sources)
    if sum(len(lines) + 1 for _, lines in blocks) > _LONGEST_LISTING:
        by_number = {block.number: (block, lines) for block, lines in blocks}
        visited = dict.fromkeys(number for number, _, _ in path.steps) if path else [focus]
        blocks = [by_number[each] for each in visited if each in by_number] or blocks
    spans: list[Span] = []
    centre = 0
    for block, lines in blocks:
        label = block_label(function, block)
        if not label.startswith("line "):
            spans.append((f"{label}:", "bold"))
        for line, shown in zip(lines, with_sources(lines, _WIDEST_COLUMN), strict=True):
            sign, style = _MARKS[line.mark]
            centre = (
                len(spans)
                if line.mark == "parts" or (line.mark and path and not path.parts_at)
                else centre
            )
            spans.append((f"{sign} {shown}", style))
    first = max(0, min(centre - _LONGEST_LISTING // 2, len(spans) - _LONGEST_LISTING))
    last = first + _LONGEST_LISTING
    more = [("...", "dim")]
    return [*(more if first else ()), *spans[first:last], *(more if spans[last:] else ())]


def side_by_side(result: Result) -> list[Row]:
    witness = result.judgement.witness
    paths = (witness.before, witness.after) if witness else (None, None)
    named = re.search(r"(?<!%)\bbb\.(\d+)", result.judgement.reason)
    focus = int(named[1]) if named else None
    columns = [
        [(title, "bold underline"), *_column(function, path, focus, sources)]
        for title, function, path, sources in zip(
            ("before", "after"), result.functions(), paths, result.source_lines, strict=False
        )
    ]
    if not columns:
        return []
    width = max(len(text) for text, _ in columns[0]) + 4
    return [
        [("  ", ""), row[0], (" " * (width - len(row[0][0])), ""), *row[1:]]
        for row in zip_longest(*columns, fillvalue=("", ""))
    ]


def difference_lines(differences: list[Difference]) -> list[Row]:
    rows = [("differs", "before", "after"), *map(tuple, differences[:8])]
    first, second = (max(len(row[column]) for row in rows) + 3 for column in (0, 1))
    return [
        [
            ("  " + what.ljust(first), "" if index else "bold"),
            (before.ljust(second), "green" if index else "bold"),
            (after, "red" if index else "bold"),
        ]
        for index, (what, before, after) in enumerate(rows)
    ]


def input_text(witness: Witness) -> str:
    rest = f"the rest from seed {witness.seed}" if witness.seed else "all else zero"
    start = f", starting at {witness.start} (no input was found that gets there from the entry)"
    return f"{' '.join(witness.settings) or 'nothing set'} ({rest}){start if witness.start else ''}"


def headline(result: Result) -> Row:
    judgement = result.judgement
    verdict = (
        f"{judgement.verdict} ({judgement.kind})" if judgement.kind else str(judgement.verdict)
    )
    return [
        (f"{result.file}: ", ""),
        (result.function, "bold"),
        (": ", ""),
        (verdict, VERDICT_STYLES.get(judgement.verdict, "green")),
        (f" (assuming that {judgement.assumption})" if judgement.assumption else "", "dim"),
    ]


def culprit(result: Result) -> str:
    passes = " or ".join(result.passes_at_fault)
    return f"first pass at fault: {passes}" if passes else ""


def left_out_text(part: LeftOut) -> str:
    return ": ".join(filter(None, (str(part.location), part.function, part.why, part.reason)))


def one_line(part: Result | LeftOut) -> str:
    """Less the file, for a format that names that apart."""
    if isinstance(part, LeftOut):
        return ": ".join(filter(None, (part.function, part.why, part.reason)))
    verdict = "".join(text for text, _ in headline(part)[1:])
    fate = FATES[part.in_image] if part.in_image else ""
    return "; ".join(
        filter(None, (f"{verdict}: {part.judgement.reason}", culprit(part), part.also, fate))
    )


def accepted_text(part: Result | LeftOut) -> str:
    what = left_out_text(part) if isinstance(part, LeftOut) else plain([headline(part)]).strip()
    return f"{what}; {acceptance_text(part)}"


def acceptance_text(part: Result | LeftOut) -> str:
    note = f": {part.acceptance_note}" if part.acceptance_note else ""
    return f"accepted by the baseline{note}" if part.is_accepted else ""


def stale_text(entry: BaselineEntry) -> str:
    what = ": ".join(filter(None, (entry.file, entry.function, entry.kind or entry.verdict)))
    return f"stale in the baseline: {what}"


def baseline_lines(summary: Summary) -> list[Row]:
    if not summary.has_baseline:
        return []
    accepted, stale = len(summary.accepted), len(summary.stale)
    new = len(summary.findings) - accepted
    if summary.is_baseline_updated:
        totals = f"baseline written: {accepted:,} accepted, {stale:,} removed"
        if new:
            totals += f", {new:,} that no baseline can accept"
        return [[(totals, "bold")]]
    lines: list[Row] = [[(stale_text(each), "yellow")] for each in summary.stale]
    return [*lines, [(f"baseline: {new:,} new, {accepted:,} accepted, {stale:,} stale", "bold")]]


def omissions_text(summary: Summary) -> str:
    words = {Omission.ERROR: "with errors", Omission.SKIPPED: "skipped", Omission.EMPTY: "empty"}
    counts = [f"{count:,} {words[why]}" for why, count in summary.omissions.items() if why in words]
    return f"left out: {', '.join(counts)}" if counts else ""


def step_lines(result: Result) -> list[Row]:
    """Of a function with several steps, those that changed it."""
    return [
        [(f"  {', '.join(each.passes) or 'a step'}: {each.judgement.verdict}", "dim")]
        for each in result.steps
        if len(result.steps) > 1 and each.judgement.verdict is not Verdict.UNCHANGED
    ]


def result_lines(result: Result) -> list[Row]:
    judgement, witness = result.judgement, result.judgement.witness
    also: list[Row] = [[(f"  also: {result.also}", "yellow")]] if result.also else []
    if judgement.verdict is not Verdict.MISCOMPILED and not witness:
        first = [*headline(result), (f": {judgement.reason}" if judgement.reason else "", "")]
        return [first, *also, *([(f"  note: {each}", "yellow")] for each in result.notes)]
    had_choice = len(result.steps) > 1 or bool(result.origin and result.origin.is_whole_pipeline)
    lines = [headline(result)]
    if had_choice and culprit(result):
        lines.append([("  " + culprit(result), "bold")])
    lines += [[("  " + judgement.reason, "")], *also]
    lines += [[], *side_by_side(result), []]
    if witness:
        legend = "  " + LEGEND
        lines += [[(legend, "dim")], [], [("  input: ", "bold"), (input_text(witness), "")], []]
        lines += [*difference_lines(witness.differences), []]
        if result.replay:
            lines += [[("  replay: ", "bold"), (result.replay, "")], []]
    return lines


def report_of(before: "Function", after: "Function | None", judgement: Judgement) -> str:
    return plain(result_lines(Result.of(before, after, judgement, with_code=True)))


def totals_lines(summary: Summary) -> list[Row]:
    counts, coverage = summary.verdicts, summary.coverage
    total = counts.total()
    line: Row = [(counted(total, "function"), "bold")]
    for index, verdict in enumerate(each for each in Verdict if counts[each]):
        line += [
            (", " if index else ": ", ""),
            (f"{counts[verdict]:,} {verdict}", VERDICT_STYLES.get(verdict, "")),
        ]
    lines: list[Row] = [[(f"compared: {each}", "")] for each in summary.compared]
    if start := summary.start:
        lines.append([(start.not_judged, "")])
    lines.append(line)
    if omissions := omissions_text(summary):
        is_harmless = all(each.is_harmless for each in summary.omissions)
        lines.append([(omissions, "dim" if is_harmless else "yellow")])
    if total > 1 and (assumed := sum(bool(each.judgement.assumption) for each in summary.results)):
        lines.append(
            [(f"for {assumed:,} of them, something more was assumed (-v says what)", "dim")]
        )
    if coverage.runs:
        ran = f"{coverage.runs:,} runs on unicorn"
        if coverage.both_ways:
            share = f"{coverage.both_ways:,} of {coverage.predicated:,}"
            ran += f"; {share} predicated instructions ran both ways"
        lines.append([(ran, "dim")])
    if account := summary.account:
        held = f"the image holds {summary.in_image:,} of the functions"
        lines.append([(held, "bold"), (f", and loads {sizes_text(account)}", "")])
        lines += [[(each, "")] for each in remarks(account)]
    return lines
