"""One line of a body, read without regard to the lines around it."""

import re
from enum import Enum
from typing import NamedTuple

from backend.errors import InputError, StructureError
from backend.memo import memoised
from backend.mir.instruction import Instruction
from backend.mir.model import LiveIns, live_ins
from backend.mir.parse_instruction import parse_instruction, split_comment
from isa import registers

MAX_LINE_LENGTH = 1 << 20

_BLOCK = re.compile(r'bb\.(-?\d{1,9})(?:\.("[^"]*"|[^\s:(]*))?\s*+(?:\((.*)\))?\s*:')
_SUCCESSOR = re.compile(
    r"\s*%bb\.(-?\d{1,9})(?:\.[^(]*+)?\s*+(?:\((0x[0-9a-fA-F]+|\d{1,10})\))?\s*"
)
_LIVE_IN = re.compile(r"\s*[$%](\w+)(:0x[0-9a-fA-F]+)?\s*")


class BlockLabel(NamedTuple):
    number: int
    name: str
    attributes: tuple[str, ...]


class Successors(NamedTuple):
    numbers: tuple[int, ...]
    weights: tuple[int, ...]  # none, unless each has one


class Brace(Enum):
    OPEN = "{"
    CLOSE = "}"


BodyLine = (
    Instruction | BlockLabel | Successors | LiveIns | Brace | str | None
)  # a comment, or nothing


@memoised(1 << 12)
def _live_in(text: str) -> str:
    match = _LIVE_IN.fullmatch(text)
    if not match or not registers.is_register(match[1]):
        raise InputError(f"unknown register '{text.strip()[:60]}' among the live-ins")
    return match[1] + (match[2] or "")


@memoised(1 << 16)
def _successor(text: str) -> tuple[int, int | None]:
    match = _SUCCESSOR.fullmatch(text)
    if not match:
        raise StructureError(f"cannot read the successor '{text.strip()[:60]}'")
    return int(match[1]), int(match[2], 16 if "x" in match[2] else 10) if match[2] else None


def _successors(text: str) -> Successors:
    if not text:
        return Successors((), ())
    numbers, weights = zip(*map(_successor, text.split(",")), strict=True)
    return Successors(numbers, () if None in weights else weights)


def _label(text: str) -> BlockLabel:
    match = _BLOCK.fullmatch(text)
    if not match:
        raise StructureError(f"cannot read the block label '{text[:60]}'")
    number, name, attributes = match.groups("")
    return BlockLabel(
        int(number), name, (*map(str.strip, attributes.split(",")),) if attributes else ()
    )


# Most lines of a program occur many times, and again on the other side of a pair.
@memoised(300_000)
def parse_line(line: str) -> BodyLine | list[BodyLine]:
    """A list if it has a comment or opens a bundle."""
    text = line.strip()
    if not text:
        return None
    if len(text) > MAX_LINE_LENGTH:
        raise InputError(f"the line is longer than {MAX_LINE_LENGTH} characters")
    if ";" in text:
        code, comment = split_comment(text)
        if comment:
            rest = parse_line(code)
            return [comment, *rest] if isinstance(rest, list) else [comment, rest]
    if text.startswith(("bb.", "successors:", "liveins:", "}")):
        if text[0] == "b":
            return _label(text)
        if text[0] == "s":
            return _successors(text[11:])
        if text[0] == "l":
            return live_ins((*map(_live_in, text[8:].split(",")),) if text[8:] else ())
        if text == "}":
            return Brace.CLOSE
    if text[-1] == "{":
        return [parse_instruction(text[:-1].rstrip()), Brace.OPEN]
    return parse_instruction(text)
