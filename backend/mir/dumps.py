"""What people paste into reports: `-print-before` and `-print-after` dumps, old and new.

The text is first cut into listings, dropping quote marks and prose and joining the lines that a
mailer wrapped. Each listing is then respelled as a MIR body and read by the ordinary parser, with
the line numbers of the pasted text.
"""

import re
from dataclasses import dataclass, field, replace

from backend.errors import InputError, errors_at
from backend.mir.dump_frames import OBJECT, frame_object
from backend.mir.dump_lines import (
    CONSTANT,
    ELLIPSIS,
    END_OF_FUNCTION,
    FUNCTION,
    IGNORED,
    INSTRUCTION,
    LABEL,
    SIDE,
    TABLE,
    is_prose,
    logical_lines,
)
from backend.mir.dump_syntax import as_mir
from backend.mir.frame import FrameObject
from backend.mir.instruction import Instruction
from backend.mir.model import Block, Function
from backend.mir.parse_body import infer_successors, parse_blocks
from backend.mir.target import Target
from isa.row import TERMINATORS, Flow
from isa.table import ROWS

_BANNER = re.compile(r"^(?>.*?IR Dump )(Before|After) (.*?) \*\*\*")
_PASS = re.compile(r"(.*?)(?: \(([\w-]*)\))?(?: on (\S+)( omitted because no change)?.*)?")


@dataclass
class Listing:
    """One printing of one function."""

    name: str = ""
    side: str = ""  # "before", "after", or empty where the text does not say
    pass_title: str = ""  # as in "If Converter (if-converter)"
    pass_name: str = ""
    is_of_a_change: bool = False  # from `-print-changed`; without lines if there was none
    is_closed: bool = False  # by "End machine code"
    properties: str | None = None  # None for a fragment without the function's heading
    lines: list[tuple[int, str]] = field(default_factory=list)
    labels: set[str] = field(default_factory=set)
    jump_tables: dict[int, list[int]] = field(default_factory=dict)
    constants: dict[int, str] = field(default_factory=dict)
    frame_table: dict[int, FrameObject] = field(default_factory=dict)  # by frame index

    @property
    def frame_objects(self) -> list[FrameObject]:
        """By the names that the instructions give them."""
        is_old = bool(self.lines) and self.lines[0][1].startswith("BB#")
        lowest = min(self.frame_table, default=0)

        def name(index: int) -> str:
            fixed = -index if is_old else index - lowest
            return f"%stack.{index}" if index >= 0 else f"%fixed-stack.{fixed}"

        return [each._replace(name=name(index)) for index, each in self.frame_table.items()]

    @property
    def is_cut_off(self) -> bool:
        if self.is_closed:
            return False
        named = {at for _, line in self.lines for at in re.findall(r"(?:%bb\.|BB#)(\d+)", line)}
        return not _has_ended(self) or not named <= self.labels


def _announced(side: str, rest: str) -> tuple[Listing, bool]:
    """What a banner says of the next listing, and whether that is left out as unchanged."""
    match = _PASS.fullmatch(rest)
    assert match
    title, name, function, omitted = match.groups("")
    return Listing(function, side.lower(), title, name, bool(function)), bool(omitted)


def split_listings(text: str, file: str) -> list[Listing]:
    listings: list[Listing] = []
    upcoming = Listing()  # what the prose and headings have said of the next listing
    current: Listing | None = None
    quoting = False  # prose after a block's last instruction may quote instructions
    for number, line, is_code in logical_lines(text):
        if label := LABEL.match(line):
            quoting = False
            if current is None or label[1] in current.labels or upcoming.side:
                current, upcoming = upcoming, Listing()
                listings.append(current)
            current.labels.add(label[1])
        if TABLE.match(line):
            pieces = TABLE.split(line)[1:]  # old releases print all tables on one line
            for table, text_of_table in zip(pieces[::2], pieces[1::2], strict=True):
                entries = re.findall(r"(?:%bb\.|BB#)(\d+)", text_of_table)
                upcoming.jump_tables[int(table)] = list(map(int, entries))
        elif constant := CONSTANT.match(line):
            upcoming.constants[int(constant[1])] = constant[2]
        elif line.startswith("fi#") and (slot := OBJECT.match(line)):
            upcoming.frame_table.update([frame_object(slot)])
        elif is_code:
            if current and not quoting and not upcoming.side and not IGNORED.match(line):
                current.lines.append((number, line))
        elif heading := FUNCTION.search(line):
            current, upcoming.name, upcoming.properties = None, heading[1], heading[2] or ""
        elif END_OF_FUNCTION in line:
            if current:
                current.is_closed = True
            current = None
        elif banner := _BANNER.search(line):
            upcoming, is_omitted = _announced(*banner.groups())
            if is_omitted:
                listings.append(replace(upcoming, lines=[]))
        elif sides := SIDE.findall(line):
            upcoming.side = upcoming.side if upcoming.pass_title else sides[-1].lower()
        elif current and not quoting and re.match(r"[%$]\w", line) and not is_prose(line):
            raise InputError(f"expected an instruction, found '{line[:60]}'", file, number)
        elif current:
            quoting = _has_ended(current)
    return listings


def _has_ended(listing: Listing) -> bool:
    match = INSTRUCTION.fullmatch(listing.lines[-1][1])
    if not match or match[1] not in ROWS:
        return False
    flow = ROWS[match[1]].flow
    return flow in TERMINATORS - {Flow.ZERO_BRANCH} and "cpsr" not in match[2].lower()


def read_listing(
    listing: Listing, file: str, target: Target, original: Function | None = None
) -> Function:
    """Read a listing. In it, `...` stands for instructions of the same block of `original`."""
    lines, numbers, gaps = [], [], []
    for number, line in listing.lines:
        if ELLIPSIS.fullmatch(line):
            gaps.append(number)
        else:
            with errors_at(file, number):
                lines.append(as_mir(line))
                numbers.append(number)
    blocks = parse_blocks(lines, numbers, file)
    name = listing.name or (original.name if original else "f")
    function = Function(name, blocks, target=target, file=file, line=blocks[0].line)
    function.jump_tables = listing.jump_tables or (original.jump_tables if original else {})
    function.constants = listing.constants or (original.constants if original else {})
    function.tracks_liveness = "TracksLiveness" in (listing.properties or "") and not gaps
    function.is_ssa = listing.properties is None or "IsSSA" in listing.properties
    if original and gaps:
        originals = {block.number: block for block in original.blocks}
        for block, following in zip(blocks, [*blocks[1:], None], strict=True):
            inside = [
                at for at in gaps if block.line < at and not (following and following.line < at)
            ]
            if inside and block.number in originals:
                _fill_gaps(block, inside, originals[block.number])
    if listing.properties is not None and any(block.lists_successors for block in blocks):
        for block in blocks:
            block.lists_successors = True
    infer_successors(function)
    return function


def _fill_gaps(block: Block, gaps: list[int], original: Block) -> None:
    def find(wanted: Instruction, start: int) -> int | None:
        for index, each in enumerate(original.instructions[start:], start):
            if (each.op.opcode, each.op.values) == (wanted.op.opcode, wanted.op.values):
                return index
        return None

    body_end = next(
        (index for index, each in enumerate(original.instructions) if each.op.is_terminator),
        len(original.instructions),
    )
    filled: list[Instruction] = []
    cursor = 0
    for line, instruction in zip(block.lines, block.instructions, strict=True):
        found = find(instruction, cursor)
        if gaps and gaps[0] < line:
            gaps = [at for at in gaps if at > line]
            end = body_end if found is None else found
            filled += original.instructions[cursor:end]
            cursor = max(cursor, end)
        if found == cursor:
            cursor += 1
        filled.append(instruction)
    if gaps and (not filled or not filled[-1].op.is_barrier):
        filled += original.instructions[cursor:]
    block.instructions, block.lines = filled, []
    block.live_ins = block.live_ins if block.live_ins.names else original.live_ins
