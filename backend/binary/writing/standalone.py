"""A function that came as machine code, as a file of assembly of its own.

Nothing here is trusted: whoever uses it reads the result back, and judges it.
"""

import re

from backend.binary.image import GapError
from backend.binary.provenance import Provenance, provenance_of
from backend.mir.constants import symbol_name
from backend.mir.instruction import Instruction
from backend.mir.model import Function
from isa.conditions import AL, NAMES, suffix
from isa.row import BRANCH, Flow

_ADDRESS = re.compile(r"ptr (?:getelementptr \(i8, ptr )?(@\"[^\"]*\"|@[\w.]+)(?:, i32 (-?\d+)\))?")


def _symbol(name: str) -> str:
    return re.sub(r"[^\w.$]", "_", name).lstrip(".0123456789") or "_"


def _literal(constant: str) -> str:
    if constant.startswith("i32 "):
        return hex(int(constant[4:]) % 2**32)
    if address := _ADDRESS.fullmatch(constant):
        offset = f"{int(address[2]):+}" if address[2] else ""
        return _symbol(symbol_name(address[1])[0]) + offset
    raise GapError


def _text(function: Function, provenance: Provenance, instruction: Instruction) -> str:
    op, line = instruction.op, provenance.line_of(instruction)
    condition = suffix(op.condition)
    named = next((str(each.value) for each in op.operands if each.kind == "s"), "")
    if op.flow is BRANCH:
        return f"b{condition} .L{op.blocks[0]}"
    if op.flow is Flow.ZERO_BRANCH:
        return f"{op.opcode[1:].lower()} {op.values[0]}, .L{op.blocks[0]}"
    if op.flow is Flow.RETURN and not op.row.loads:
        return f"bx{condition} lr"
    if named and op.flow in (Flow.CALL, Flow.TAIL_CALL):
        mnemonic = "bl" if op.flow is Flow.CALL else "b"
        return f"{mnemonic}{condition} {_symbol(symbol_name(named)[0])}"
    if op.row.operation == "ldr" and "c" in op.kinds:
        return f"ldr{condition} {op.values[0]}, ={_literal(function.constants[int(op.values[1])])}"
    if not line or set(op.kinds) & set("cj"):
        raise GapError
    return " ".join(line.text.split())


def standalone_assembly(function: Function) -> str:
    provenance, name = provenance_of(function) or Provenance(), _symbol(function.name)
    named = {number for each in function.instructions() for number in each.op.blocks}
    lines = [".syntax unified", ".thumb" if function.is_thumb else ".arm"]
    lines = [*(f"\t{each}" for each in (*lines, f".type {name}, %function")), f"{name}:"]
    for block in function.blocks:
        if block.number in named:
            lines.append(f".L{block.number}:")
        for each in block.instructions:
            if function.is_thumb and each.op.condition != AL and each.op.flow is not BRANCH:
                lines.append(f"\tit {NAMES[each.op.condition]}")
            lines.append("\t" + _text(function, provenance, each))
        if block.reaches_its_end and not block.successors:
            lines.append("\tudf #0")
    return "\n".join([*lines, ""])
