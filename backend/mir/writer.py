"""Machine IR as text, in the dialect that each function was read in."""

import re
from collections.abc import Iterator
from functools import lru_cache

from backend.mir import header as keys
from backend.mir.instruction import Instruction, Operation
from backend.mir.ir_function import IrFunction
from backend.mir.model import Block, Dialect, Function, Module
from backend.mir.operands import DEF, IMPLICIT, REGISTER_KINDS, Operand
from backend.mir.parse_instruction import MARKS
from isa.conditions import NAMES
from isa.row import TERMINATORS, Flow

COMPUTATION = "COMPUTATION"  # reads back as an opcode with no meaning, which is only to be shown
_PLAIN_MARKS = tuple((word, mark) for word, mark in MARKS.items() if not mark & (DEF | IMPLICIT))
_NUMBERED = {"b": "%bb.", "c": "%const.", "j": "%jump-table."}


@lru_cache(maxsize=1 << 16)
def _operand_text(operand: Operand, is_output: bool, sigil: str, no_register: str) -> str:
    kind, value, marks, prefix, suffix, _ = operand
    if kind not in REGISTER_KINDS and kind != "n":
        text = str(value)
        if sigil == "%" and text.startswith("&"):
            text = "$" + text[1:]
        return prefix + _NUMBERED.get(kind, "") + text + suffix
    words = [word for word, mark in _PLAIN_MARKS if marks & mark]
    if marks & IMPLICIT:
        words.insert(0, "implicit-def" if marks & DEF else "implicit")
    elif marks & DEF and not is_output:
        words.insert(0, "def")
    name = {"n": no_register, "v": str(value)}.get(kind, f"{sigil}{value}")
    return " ".join([*words, name + suffix])


@lru_cache(maxsize=1 << 17)
def _operation_text(op: Operation, sigil: str, no_register: str, comments: bool) -> str:
    count = op.output_count
    texts = [
        _operand_text(operand, index < count, sigil, no_register)
        for index, operand in enumerate(op.operands)
    ]
    if comments:
        index = op.predicate_index if op.row.select_index is None else op.row.select_index
        if index is not None and op.values[index] in range(len(NAMES)):
            texts[index] += f" /* CC::{NAMES[int(op.values[index])]} */"
    outputs = ", ".join(texts[:count]) + " = " if count else ""
    if op.row.is_computation:
        shown = re.sub(r'["\\\x00-\x1f]', "'", op.row.shown(op.values))
        return f"""{outputs}{COMPUTATION} {", ".join([f'&"{shown}"', *texts[count:]])}"""
    return (outputs + " ".join([*op.flags, op.opcode, ", ".join(texts[count:])])).rstrip()


def instruction_text(instruction: Instruction, dialect: Dialect = Dialect()) -> str:
    op = instruction.op
    text = _operation_text(op, dialect.sigil, dialect.no_register, dialect.condition_comments)
    if instruction.trailer:
        text += (", " if len(op.operands) > op.output_count else " ") + instruction.trailer
    return f"{text} :: {instruction.memory}" if instruction.memory else text


def _inferred_by_llc(block: Block, following: Block | None) -> list[int]:
    """llc looks at neither jump tables nor predicates when a `successors:` line is missing."""
    targets = [to for each in block.instructions for to in each.op.targets]
    last = next((each.op for each in reversed(block.instructions) if not each.op.is_debug), None)
    ends = last is not None and last.flow in TERMINATORS and last.flow is not Flow.ZERO_BRANCH
    if following and (last is None or not ends or last.row.has_own_condition):
        targets.append(following.number)
    return list(dict.fromkeys(targets))


def _block_lines(block: Block, following: Block | None, dialect: Dialect) -> Iterator[str]:
    name = "." + block.name if block.name else ""
    attributes = f" ({', '.join(block.attributes)})" if block.attributes else ""
    yield f"  bb.{block.number}{name}{attributes}:"
    yield from ("    " + comment for comment in block.comments)
    has_lists = bool(block.live_ins.names)
    listed = block.lists_successors and block.successors
    if listed or block.successors != _inferred_by_llc(block, following):
        has_lists = True
        weights = [f"({weight:#010x})" for weight in block.weights or ()]
        weights = weights or [""] * len(block.successors)
        edges = (f"%bb.{to}{weight}" for to, weight in zip(block.successors, weights, strict=True))
        yield ("    successors: " + ", ".join(edges)).rstrip()
    if block.live_ins.names:
        yield "    liveins: " + ", ".join([dialect.sigil + each for each in block.live_ins.names])
    if has_lists and block.instructions:
        yield "  "
    instructions = block.instructions
    for index, instruction in enumerate(instructions, 1):
        continues = index < len(instructions) and instructions[index].bundled
        if instruction.bundled:
            yield "      " + instruction_text(instruction, dialect)
            if not continues:
                yield "    }"
        else:
            yield "    " + instruction_text(instruction, dialect) + (" {" if continues else "")


def body_text(function: Function) -> str:
    blocks, dialect = function.blocks, function.dialect
    text = "\n  \n".join(
        "\n".join(_block_lines(block, following, dialect))
        for block, following in zip(blocks, [*blocks[1:], None], strict=True)
    )
    if dialect.named_block_references:
        names = {str(block.number): "." + block.name for block in blocks if block.name}
        text = re.sub(r"%bb\.(\d+)\b(?!\.)", lambda at: at[0] + names.get(at[1], ""), text)
    return text + "\n"


def _jump_table_text(function: Function) -> str:
    kind = re.search(r"kind:\s*([\w-]+)", keys.section(function.header, "jumpTable"))
    lines = ["jumpTable:", f"  kind:            {kind[1] if kind else 'inline'}", "  entries:"]
    for table, entries in function.jump_tables.items():
        blocks = ", ".join(f"'%bb.{number}'" for number in entries)
        lines += [f"    - id:              {table}", f"      blocks:          [ {blocks} ]"]
    return "\n".join(lines) + "\n" if function.jump_tables else ""


def _new_header(function: Function) -> str:
    quoted = function.name.replace("'", "''")
    name = quoted if re.fullmatch(r"[A-Za-z_]\w*", quoted) else f"'{quoted}'"
    header = f"name:            {name}\n"
    if function.tracks_liveness:
        header += "tracksRegLiveness: true\n"
    if not function.is_ssa:
        header += "isSSA:           false\n"
    if function.constants:
        header += "constants:\n"
    for number, constant in function.constants.items():
        quoted = constant.replace("'", "''")
        header += f"  - id:              {number}\n    value:           '{quoted}'\n"
    return header


def header_text(function: Function) -> str:
    """The keys as they were read, but for those that a pass has outdated."""
    header = function.header or _new_header(function)
    if function.jump_tables != keys.jump_tables(header):
        header = keys.with_section(header, "jumpTable", _jump_table_text(function))
    if recorded := keys.call_sites(header):
        sites = {
            (block.number, offset): instruction.call_site
            for block in function.blocks
            for offset, instruction in enumerate(block.instructions)
            if instruction.call_site
        }
        if sites != recorded:
            rows = [f"\n  - {{ bb: {b}, offset: {at}, {site} }}" for (b, at), site in sites.items()]
            header = keys.with_section(header, "callSites", f"callSites:{''.join(rows) or ' []'}\n")
    return header


def function_text(function: Function) -> str:
    if isinstance(function, IrFunction):
        return function.text
    ending = function.ending if function.ending.endswith("\n") else function.ending + "\n"
    return f"---\n{header_text(function)}body:             |\n{body_text(function)}{ending}"


def module_text(module: Module) -> str:
    return module.preamble + "".join(map(function_text, module.functions))
