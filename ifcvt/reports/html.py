"""One self-contained page, with both control-flow graphs of each changed function.

Blocks stand in one column in layout order, since fall-through is part of what a pass can get
wrong. A fall-through edge goes straight down, and a branch curves through a lane at the side.
"""

import shlex
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import jinja2

from backend.mir.model import Function
from emulator.witness import PathTaken
from ifcvt.driver.results import Result, Summary, severity
from ifcvt.inputs.model import LeftOut, Omission, SourceLines
from ifcvt.inputs.outputs import short_path
from ifcvt.reports import image
from ifcvt.reports import text as words
from ifcvt.reports.listing import ListedInstruction, block_label, block_lines, with_sources
from ifcvt.reports.scope import Scope
from ifcvt.reports.strip import strip_of
from ifcvt.reports.version import version_text

_LINE_HEIGHT, _GAP, _LANE, _CHARACTER = 18, 22, 12, 7.3
_MOST_LANES = 12
_LONGEST_TEXT = 64
_MOST_LINES_DRAWN = 40_000  # of functions that passed; beyond that a browser struggles


@dataclass
class Box:
    label: str
    top: int
    height: int
    lines: list[tuple[str, str]]  # text, and CSS classes
    is_on_path: bool


@dataclass
class Drawing:
    left: int
    width: int
    height: int
    boxes: list[Box]
    edges: list[tuple[str, bool]]  # an SVG path, and whether the witness takes it


def _classes(line: ListedInstruction, shared: set[str]) -> str:
    kind = "predicated" if line.is_predicated else "shared" if line.text in shared else ""
    return f"{line.mark} {kind}".strip()


def _lanes(spans: list[tuple[int, int]]) -> dict[tuple[int, int], int]:
    """Short edges get the inner lanes."""
    taken: list[set[int]] = [set() for _ in range(_MOST_LANES)]
    lanes = {}
    for span in sorted(spans, key=lambda each: abs(each[0] - each[1])):
        covered = set(range(min(span), max(span) + 1))
        lane = next(
            (index for index, used in enumerate(taken) if not used & covered), _MOST_LANES - 1
        )
        taken[lane] |= covered
        lanes[span] = lane
    return lanes


def _drawing(
    function: Function, path: PathTaken | None, shared: set[str], sources: SourceLines
) -> Drawing:
    visited = [number for number, _, _ in path.steps] if path else []
    taken = (
        {(a[0], b[0]) for a, b in pairwise(path.steps) if a[0] != b[0] or b[1] <= a[1]}
        if path
        else set()
    )
    boxes, top = [], 4
    for block, lines in block_lines(function, path, sources):
        height = _LINE_HEIGHT * (len(lines) + 1) + 8
        classes = (_classes(line, shared) for line in lines)
        texts = list(zip(with_sources(lines, _LONGEST_TEXT), classes, strict=True))
        boxes.append(Box(block_label(function, block), top, height, texts, block.number in visited))
        top += height + _GAP
    width = 44 + int(_CHARACTER * max([20, *(len(text) for box in boxes for text, _ in box.lines)]))
    positions = {block.number: index for index, block in enumerate(function.blocks)}
    pairs = [
        (index, positions[target])
        for index in range(len(boxes))
        for target in function.written_successors(index)
        if target in positions
    ]
    lanes = _lanes([(source, target) for source, target in pairs if target != source + 1])
    left = 14 + _LANE * (1 + max(lanes.values(), default=0))
    edges = []
    for source, target in pairs:
        bottom, arrival = boxes[source].top + boxes[source].height, boxes[target].top
        if (source, target) in lanes:
            x = left - 10 - _LANE * (lanes[source, target] + 1)
            shape = f"M{left} {bottom - 10}H{x}V{arrival + 12}H{left - 2}"
        else:
            shape = f"M{left + width // 2} {bottom}V{arrival - 2}"
        edges.append(
            (shape, (function.blocks[source].number, function.blocks[target].number) in taken)
        )
    return Drawing(left, width, top, boxes, sorted(edges, key=lambda edge: edge[1]))


def _drawings(result: Result) -> list[Drawing]:
    """Of the step at fault, or else of the original and the final MIR."""
    forms = [text for step in result.steps for text in step.sides]
    is_overview = result.judgement.passed and len(forms) > 2
    functions = result.read((forms[0], forms[-1])) if is_overview else result.functions()
    counts = [
        Counter(line.text for _, lines in block_lines(each, None) for line in lines)
        for each in functions
    ]
    shared = (
        {text for text, count in counts[-1].items() if counts[0][text] > count} if counts else set()
    )
    witness = result.judgement.witness
    paths = (witness.before, witness.after) if witness else (None, None)
    return [
        _drawing(function, path, shared, sources)
        for function, path, sources in zip(functions, paths, result.source_lines, strict=False)
    ]


def _findings(results: list[Result], summary: Summary) -> list[tuple[int, Result | LeftOut]]:
    """With the number of its place on the page, for a function. New ones come first."""
    found: list[tuple[int, Result | LeftOut]] = [
        (number, each) for number, each in enumerate(results, 1) if not each.judgement.passed
    ]
    found += [(0, each) for each in summary.left_out if not each.why.is_harmless]

    def rank(part: Result | LeftOut) -> tuple[bool, int]:
        if isinstance(part, Result):
            return part.is_accepted, 0 if part.judgement.kind else 2
        return part.is_accepted, 1 if part.why in (Omission.ERROR, Omission.DIFFERS) else 3

    return sorted(found, key=lambda each: rank(each[1]))


def html_report(summary: Summary) -> str:
    entries = []
    room = _MOST_LINES_DRAWN
    for result in sorted(summary.results, key=severity):
        drawings = _drawings(result) if room > 0 or not result.judgement.passed else []
        room -= sum(len(box.lines) for drawing in drawings for box in drawing.boxes)
        strip = strip_of(result, with_rows=room > 0 or not result.judgement.passed)
        room -= sum(len(each.rows) for each in strip)
        entries.append((result, drawings, strip))
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    template = environment.from_string(Path(__file__).with_name("page.html").read_text("utf-8"))
    counts = Counter(result.judgement.verdict for result in sorted(summary.results, key=severity))
    page = template.render(
        entries=entries,
        findings=_findings([each for each, _, _ in entries], summary),
        counts=counts,
        image=image,
        number_text="{:,}".format,
        summary=summary,
        scope=Scope(summary),
        words=words,
        short_path=short_path,
        quoted=shlex.join,
        line_height=_LINE_HEIGHT,
        version=version_text(),
    )
    return words.printable(page)
