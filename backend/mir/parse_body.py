"""The `body:` of a function, read into blocks."""

import re
from collections.abc import Iterable
from functools import lru_cache

from backend.errors import InputError
from backend.mir.instruction import Instruction
from backend.mir.model import Block, Function, LiveIns, live_ins
from backend.mir.parse_instruction import parse_instruction, split_comment
from isa import registers

MAX_LINE_LENGTH = 1 << 20

_BLOCK = re.compile(r'bb\.(-?\d{1,9})(?:\.("[^"]*"|[^\s:(]*))?\s*(?:\((.*)\))?\s*:')
_SUCCESSOR = re.compile(r"\s*%bb\.(-?\d{1,9})(?:\.[^(]*)?\s*(?:\((0x[0-9a-fA-F]+|\d{1,10})\))?\s*")
_LIVE_IN = re.compile(r"\s*[$%](\w+)(:0x[0-9a-fA-F]+)?\s*")

# Most lines of a program occur many times, and again on the other side of a pair.
_known_lines: dict[str, Instruction] = {}
_MOST_KNOWN_LINES = 300_000
_NO_LIVE_INS = LiveIns()


@lru_cache(maxsize=1 << 16)
def _live_ins(text: str) -> LiveIns:
    names = []
    for entry in text.split(",") if text.strip() else ():
        match = _LIVE_IN.fullmatch(entry)
        if not match or not registers.is_register(match[1]):
            raise InputError(f"unknown register '{entry.strip()[:60]}' among the live-ins")
        names.append(match[1] + (match[2] or ""))
    return live_ins(tuple(names))


@lru_cache(maxsize=1 << 16)
def _successors(text: str) -> tuple[tuple[int, ...], tuple[int, ...]]:
    numbers, weights = [], []
    for entry in text.split(",") if text.strip() else ():
        match = _SUCCESSOR.fullmatch(entry)
        if not match:
            raise InputError(f"cannot read the successor '{entry.strip()[:60]}'")
        numbers.append(int(match[1]))
        if match[2]:
            weights.append(int(match[2], 16 if "x" in match[2] else 10))
    return tuple(numbers), tuple(weights) if len(weights) == len(numbers) else ()


@lru_cache(maxsize=1 << 16)
def _label(text: str) -> tuple[int, str, tuple[str, ...]]:
    match = _BLOCK.fullmatch(text)
    if not match:
        raise InputError(f"cannot read the block label '{text[:60]}'")
    attributes = tuple(map(str.strip, match[3].split(","))) if match[3] else ()
    return int(match[1]), match[2] or "", attributes


def parse_blocks(lines: Iterable[tuple[int, str]], file: str) -> list[Block]:
    """Read numbered lines. Successors that are not listed are left for `infer_successors`."""
    if len(_known_lines) > _MOST_KNOWN_LINES:
        _known_lines.clear()
    known = _known_lines.get
    blocks: list[Block] = []
    block = Block(-1)  # collects the comments before the first label
    in_bundle = False
    number = 0
    try:
        for number, line in lines:
            instruction = known(line)
            if instruction is None or in_bundle:
                text = line.strip()
                if not text:
                    continue
                if len(text) > MAX_LINE_LENGTH:
                    raise InputError(f"the line is longer than {MAX_LINE_LENGTH} characters")
                comment = ""
                if ";" in text:
                    text, comment = split_comment(text)
                    block.comments += (comment,) if comment else ()
                if text.startswith("bb."):
                    comments = () if blocks else block.comments
                    label, name, attributes = _label(text)
                    block = Block(
                        label,
                        [],
                        [],
                        None,
                        _NO_LIVE_INS,
                        name,
                        attributes,
                        False,
                        comments,
                        number,
                        [],
                    )
                    blocks.append(block)
                    continue
                if not text:
                    continue
                if text.startswith("successors:"):
                    targets, weights = _successors(text[11:])
                    block.successors += targets
                    block.weights = list(weights) if weights else None
                    block.lists_successors = True
                    continue
                if text.startswith("liveins:"):
                    found = _live_ins(text[8:])
                    earlier = block.live_ins.names
                    block.live_ins = live_ins(earlier + found.names) if earlier else found
                    continue
                if text == "}" and in_bundle:
                    in_bundle = False
                    continue
                instruction = parse_instruction(text.removesuffix("{").rstrip())
                if in_bundle:
                    instruction = instruction._replace(bundled=True)
                elif text[-1] == "{":
                    in_bundle = True
                elif not comment:
                    _known_lines[line] = instruction
            if not blocks:
                raise InputError("an instruction stands before the first block label")
            block.instructions.append(instruction)
            block.lines.append(number)
        if in_bundle:
            raise InputError("a bundle is cut off before its '}'")
    except InputError as error:
        raise InputError(error.cause, file, number) from None
    _check_labels(blocks, file)
    return blocks


def _check_labels(blocks: list[Block], file: str) -> None:
    seen = set()
    for block in blocks:
        if block.number in seen:
            raise InputError(f"bb.{block.number} is defined twice", file, block.line)
        seen.add(block.number)
        if block.weights and len(block.weights) != len(block.successors):
            block.weights = None


def infer_successors(function: Function) -> None:
    for position, block in enumerate(function.blocks):
        if not block.lists_successors:
            block.successors = function.written_successors(position)


def require_complete(function: Function) -> None:
    """Refuse a function that refers to something that it does not have."""
    numbers = {block.number for block in function.blocks}
    for block in function.blocks:
        for index, instruction in enumerate(block.instructions):
            op = instruction.op
            missing = ""
            if op.blocks:
                missing = next((f"%bb.{each}" for each in op.blocks if each not in numbers), "")
            elif "j" in op.kinds and op.jump_tables[0] not in function.jump_tables:
                missing = f"%jump-table.{op.jump_tables[0]}"
            elif "v" in op.kinds and function.dialect.sigil == "%":
                names = (str(each.value) for each in op.operands if each.kind == "v")
                missing = next((f"register {name}" for name in names if not name[1].isdigit()), "")
            if missing:
                cause = f"{op.opcode} refers to {missing}, which does not exist"
                raise InputError(cause, function.file, block.line_of(index))
        if not numbers.issuperset(block.successors):
            cause = f"bb.{block.number} has a successor that does not exist"
            raise InputError(cause, function.file, block.line)
    for table, entries in function.jump_tables.items():
        if not numbers.issuperset(entries):
            cause = f"%jump-table.{table} names a block that does not exist"
            raise InputError(cause, function.file, function.line)
