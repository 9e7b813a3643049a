"""A function as marked lines of assembly. The text, Markdown and HTML reports all start here."""

import os
from typing import NamedTuple

from backend.binary.provenance import in_its_own_labels
from backend.mir.instruction import Instruction
from backend.mir.model import Block, Function
from emulator.encode.listing import written_place, written_text
from emulator.witness import PathTaken
from ifcvt.inputs.model import SourceLines
from ifcvt.inputs.source_lines import source_of
from isa.conditions import AL
from isa.row import Flow


class ListedInstruction(NamedTuple):
    text: str
    mark: str  # "ran", "skipped", "parts" for the first difference, or empty
    is_predicated: bool
    source: str  # such as `f.c:12`


def with_sources(lines: list[ListedInstruction], width: int) -> list[str]:
    """Each text, cut to this width, and with its source line where that is new or at fault."""
    texts, last = [], ""
    for line in lines:
        is_shown = line.source and (line.source != last or line.mark == "parts")
        text = line.text[:width]
        texts.append(f"{text:24} @ {line.source}" if is_shown else text)
        last = line.source or last
    return texts


def _numbered(function: Function, instruction: Instruction) -> str:
    place = written_place(function, instruction).removeprefix("line ").removeprefix("0x")
    return (f"{place:>3}  " if place else "") + written_text(function, instruction)


def block_label(function: Function, block: Block) -> str:
    return in_its_own_labels(function, f"bb.{block.number}")


def block_lines(
    function: Function, path: PathTaken | None, source_lines: SourceLines | None = None
) -> list[tuple[Block, list[ListedInstruction]]]:
    marks: dict[tuple[int, int], str] = {}
    for number, index, executed in path.steps if path else ():
        if executed or (number, index) not in marks:
            marks[number, index] = "ran" if executed else "skipped"
    if path and path.parts_at:
        marks[path.parts_at] = "parts"
    listed = []
    for block in function.blocks:
        lines, index = [], 0
        for instruction in block.instructions:
            op = instruction.op
            if op.flow is Flow.NO_CODE:
                continue
            mark = marks.get((block.number, index), "") if op.is_step else ""
            lines.append(
                ListedInstruction(
                    _numbered(function, instruction),
                    mark,
                    op.condition != AL and op.flow is not Flow.BRANCH,
                    os.path.basename(str(source_of(instruction, source_lines or {}) or "")),
                )
            )
            index += op.is_step
        listed.append((block, lines))
    return listed
