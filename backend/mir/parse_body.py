"""The `body:` of a function, read into blocks."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from backend.errors import InputError, StructureError
from backend.mir.instruction import Instruction, Operation
from backend.mir.model import NO_LIVE_INS, Block, Function, LiveIns, live_ins
from backend.mir.parse_line import BlockLabel, BodyLine, Brace, Successors, parse_line


def parse_blocks(lines: Iterable[str], numbers: Sequence[int], file: str) -> list[Block]:
    """Read lines that have these numbers. Unlisted successors are left for `infer_successors`."""
    blocks: list[Block] = []
    block = prelude = Block(-1)  # which collects what stands before the first label
    comments: dict[int, list[str]] = {}  # by the block's position
    in_bundle = False
    number = 0
    for number, part in _parts(lines, numbers, file):
        if type(part) is Instruction:
            block.instructions.append(replace(part, bundled=True) if in_bundle else part)
            block.lines.append(number)
        elif part is None:
            continue
        elif type(part) is BlockLabel:
            label, name, attributes = part
            block = Block(label, [], [], None, NO_LIVE_INS, name, attributes, False, (), number)
            blocks.append(block)
        elif type(part) is Successors:
            block.successors += part.numbers
            block.weights = list(part.weights) if part.weights else None
            block.lists_successors = True
        elif type(part) is LiveIns:
            if block.live_ins is not NO_LIVE_INS:
                part = live_ins(tuple(dict.fromkeys(block.live_ins.names + part.names)))
            block.live_ins = part
        elif type(part) is str:
            comments.setdefault(max(0, len(blocks) - 1), []).append(part)
        elif in_bundle == (part is Brace.OPEN):
            cause = "bundles do not nest" if in_bundle else "no bundle is open"
            raise InputError(cause, file, number)
        else:
            in_bundle = not in_bundle
    if in_bundle:
        raise StructureError("a bundle is cut off before its '}'", file, number)
    if prelude.lines:
        cause = "an instruction stands before the first block label"
        raise InputError(cause, file, prelude.lines[0])
    for position, texts in comments.items() if blocks else ():
        blocks[position].comments = tuple(texts)
    _check_labels(blocks, file)
    return blocks


def _parts(lines: Iterable[str], numbers: Sequence[int], file: str) -> Iterable[tuple[int, object]]:
    found: list[BodyLine | list[BodyLine]] = []
    try:
        found.extend(map(parse_line, lines))
    except InputError as error:
        raise type(error)(error.cause, file, numbers[len(found)]) from None
    numbered = zip(numbers, found, strict=False)
    if list not in map(type, found):
        return numbered
    return ((at, e) for at, line in numbered for e in (line if type(line) is list else (line,)))


def _check_labels(blocks: list[Block], file: str) -> None:
    seen = set()
    for block in blocks:
        if block.number in seen:
            raise StructureError(f"bb.{block.number} is defined twice", file, block.line)
        seen.add(block.number)
        if block.weights and len(block.weights) != len(block.successors):
            block.weights = None


def infer_successors(function: Function) -> None:
    for position, block in enumerate(function.blocks):
        if not block.lists_successors:
            block.successors = function.written_successors(position)


def _missing_from(function: Function, op: Operation, blocks: set[int]) -> str:
    if not blocks.issuperset(op.blocks):
        return next(f"%bb.{each}" for each in op.blocks if each not in blocks)
    if "j" in op.kinds and op.jump_tables[0] not in function.jump_tables:
        return f"%jump-table.{op.jump_tables[0]}"
    if "v" in op.kinds and function.dialect.sigil == "%":
        names = (str(each.value) for each in op.operands if each.kind == "v")
        return next((f"register {name}" for name in names if not name[1].isdigit()), "")
    return ""


def require_complete(function: Function) -> None:
    """Refuse a function that refers to something that it does not have."""
    numbers = {block.number for block in function.blocks}
    for block in function.blocks:
        for instruction in block.instructions:
            op = instruction.op
            if op.refers and (missing := _missing_from(function, op, numbers)):
                line = block.line_of(block.instructions.index(instruction))
                cause = f"{op.opcode} refers to {missing}, which does not exist"
                error = InputError if numbers.issuperset(op.blocks) else StructureError
                raise error(cause, function.file, line)
        if not numbers.issuperset(block.successors):
            cause = f"bb.{block.number} has a successor that does not exist"
            raise StructureError(cause, function.file, block.line)
    for table, entries in function.jump_tables.items():
        if not numbers.issuperset(entries):
            cause = f"%jump-table.{table} names a block that does not exist"
            raise InputError(cause, function.file, function.line)
