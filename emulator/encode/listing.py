"""Assembly listings."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from backend.binary.instructions.decoding import decode_strictly
from backend.binary.provenance import provenance_of
from backend.mir.instruction import Instruction
from backend.mir.ir_function import LINE_OF_IR
from backend.mir.model import Function
from backend.mir.operands import EARLY_CLOBBER, IMPLICIT, KILLED, RENAMABLE
from backend.mir.writer import COMPUTATION, instruction_text
from emulator.code.markers import MARKERS
from emulator.code.places import Place
from emulator.code.program import Program
from emulator.code.step import Step, step_for
from emulator.encode.assembler import assemble
from isa.row import Flow

_NAMES = {"b": "bb.{}", "c": "const.{}", "j": "table.{}"}


def assembly_text(instruction: Instruction) -> str:
    """With blocks and symbols by name. An instruction that has no such form stays MIR."""
    op, row = instruction.op, instruction.op.row
    if op.opcode == LINE_OF_IR:
        return str(op.values[0]).partition(", !")[0]
    if row.is_computation:
        return row.shown(op.values)
    if op.opcode == COMPUTATION and op.values[op.output_count :]:
        return str(op.values[op.output_count])[2:-1]
    explicit = [each for each in op.operands if not each.flags & IMPLICIT and each.kind != "m"]
    values = [
        _NAMES.get(e.kind, "{}").format(e.value) if e.kind in "bcj" else e.value for e in explicit
    ]
    symbol = next((each for each in explicit if each.kind == "s" and "16" in each.prefix), None)
    if row.syntax and row.select_index is None:
        with suppress(KeyError, TypeError, ValueError):
            if not symbol:
                return row.text(values, op.condition, sets_flags=bool(step_for(op).flags_written))
            half = "upper" if "hi16" in symbol.prefix else "lower"
            text = row.text(
                [0 if each is symbol else each.value for each in explicit], op.condition
            )
            return text.replace("#0", f"#:{half}16:{symbol.value}")
    bare = [e._replace(flags=e.flags & ~(RENAMABLE | KILLED | EARLY_CLOBBER)) for e in explicit]
    return instruction_text(Instruction(op.with_operands(bare)))


def written_text(function: Function, instruction: Instruction) -> str:
    """As its listing has it, if it comes from one and no pass has changed it."""
    if not (provenance := provenance_of(function)):
        return assembly_text(instruction)
    line, op = provenance.line_of(instruction), instruction.op
    if line and line.condition == op.condition and (line.number or not op.blocks):
        return line.text
    return provenance.relabelled(assembly_text(instruction))


def written_place(function: Function, instruction: Instruction) -> str:
    """Its line in a listing, or else its address; empty if it has neither."""
    provenance = provenance_of(function)
    if not (line := provenance and provenance.line_of(instruction)):
        return ""
    return f"line {line.number}" if line.number else f"{line.address:#x}"


def described(program: Program, position: int) -> str:
    """A step, and where to find it."""
    function, instruction = program.function, program.instructions[position]
    if position in program.expansions:
        instruction = instruction.with_op(program.expansions[position][1])
    block, index = program.place(position)
    place = written_place(function, instruction) or f"bb.{block}" + (f"+{index}" if index else "")
    return f"'{written_text(function, instruction)}' at {place}"


def action_text(step: Step) -> str:
    """What it does, in words that depend on neither its registers nor its encoding."""
    words = []
    for each in step.action:
        if not isinstance(each, tuple):
            words.append(str(each))
        elif isinstance(each[0], Place):
            words.append(each[0].base.name + (f"{each[0].offset:+}" if each[0].offset else ""))
    return " ".join(filter(None, words))


class CodeLine(NamedTuple):
    offset: int
    code: bytes  # empty for a label, and for what has no machine code
    text: str


def machine_code(function: Function) -> Iterator[CodeLine]:
    """The bytes that we would run, as capstone decodes them."""
    program = Program(function, is_result=True)
    image = assemble(program, with_traps=False)
    code = bytes(image.code)
    labels: dict[int, list[int]] = {}
    for number, position in program.starts.items():
        labels.setdefault(position, []).append(number)
    decoded, start = {}, 0
    for offset, size in [*sorted(image.literals.items()), (len(code), 0)]:
        end = offset + (4 if size else 0)  # the branch around a literal is code
        run = decode_strictly(code[start:end], start, is_thumb=program.is_thumb)
        for at, length, mnemonic, operands in run:
            decoded[at] = length, f"{mnemonic} {operands}".strip()
        if size:
            literal = int.from_bytes(code[end : offset + size], "little")
            decoded[end] = size - 4, f".literal {literal:#x}"
        start = offset + size
    offsets = [*image.entries.values(), len(code)]
    for position, instruction in enumerate(program.instructions):
        at, step = offsets[position], program.steps[position]
        yield from (CodeLine(at, b"", f"bb.{number}:") for number in labels.get(position, ()))
        if at == offsets[position + 1] and step.op not in MARKERS:
            why = image.refused.get(position, "it is carried out by the emulator")
            yield CodeLine(at, b"", f"@ {assembly_text(instruction)} (no code: {why})")
        while at < offsets[position + 1]:
            length, text = decoded.get(at, (offsets[position + 1] - at, "(cannot be decoded)"))
            if at == image.pieces.get(position, (-1,))[0]:
                if step.flow in (Flow.BRANCH, Flow.ZERO_BRANCH) and step.op.blocks:
                    text = f"{text.split()[0]} bb.{step.op.blocks[0]}"
                elif step.callee:
                    text = f"{text.split()[0]} {str(step.callee.value).lstrip('@&')}"
                elif set(step.op.kinds) & set("scjvf"):
                    text += f"  @ {assembly_text(instruction)}"
            yield CodeLine(at, code[at : at + length], text)
            at += length
