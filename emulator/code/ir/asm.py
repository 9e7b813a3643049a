"""Inline asm, in one form for the IR and for selection's output.

It is any function of its inputs. Its name has its text, and all that the allocator must respect.
"""

import re
from collections.abc import Sequence
from functools import cache

from backend.ir import model as ir
from backend.ir.model import UnsupportedError
from backend.ir.types import unquoted
from backend.mir.instruction import Instruction, Operation
from backend.mir.operands import DEF, IMPLICIT, Operand
from emulator.code.ir.accesses import Outputs
from emulator.code.ir.builder import Builder, Effect, Scalar, any_poison, row_of, scalar_types
from isa.processor import Processor
from isa.registers import is_register, units
from isa.terms.integer import Integer
from isa.terms.term import Term

# The kinds of LLVM's operands, and its marks on the whole.
_USE, _DEF, _EARLY, _CLOBBER, _IMMEDIATE, _MEMORY = range(1, 7)
_HAS_SIDE_EFFECTS, _LOADS, _STORES = 1, 8, 16
_IS_TIED = 1 << 31
_ALIASES = {"cc": "cpsr", "ip": "r12", "fp": "r11", "r13": "sp", "r14": "lr", "r15": "pc"}


@cache
def _effect(name: str, outputs: int, *, is_ordered: bool) -> Effect:
    def act(cpu: Processor, poisons: Sequence[Term], *operands: Integer) -> Outputs:
        words = [each.word for each in operands]
        if is_ordered:
            cpu.assume(any_poison(cpu, poisons).negated())
            cpu.havoc(*words)
        results = [
            cpu.havoc() if is_ordered else cpu.terms.apply((name, at), *words)
            for at in range(outputs)
        ]
        return [Integer([each], 32) for each in results], any_poison(cpu, poisons)

    return Effect(name, (32,) * outputs, act, is_ordered)


def _of(text: str, parts: list[str], clobbers: int, marks: int, outputs: int) -> Effect:
    name = f"asm {text!r} {parts} {clobbers:#x} {marks}"
    return _effect(name, outputs, is_ordered=bool(marks))


def _units(constraint: str) -> int:
    """Of a register in braces; 0 if it names none."""
    found = re.search(r"\{(.*)\}", constraint)
    name = _ALIASES.get(found[1], found[1]) if found else ""
    return units(name) if name and is_register(name) else 0


def translate_asm(builder: Builder, call: ir.Instruction, asm: ir.Asm) -> list[Scalar]:
    widths = [each.width for each in scalar_types(call.type)]
    inputs = [builder.scalar(each) for each in call.operands[:-1]]
    if call.opcode != "call" or any(not 0 < e.type.width <= 32 for e in call.operands):
        raise UnsupportedError("inline asm with labels or wide operands")
    if any(each > 32 for each in widths) or len(widths) > call.type.size // 4 + 1:
        raise UnsupportedError("inline asm with wide results")
    parts, clobbers, marks = [], 0, int(asm.has_side_effects)
    for each in filter(None, asm.constraints.split(",")):
        if each == "~{memory}":
            marks |= _LOADS | _STORES
        elif each[0] == "~":
            clobbers |= _units(each)
        elif "*" in each:
            parts.append("memory")
            marks |= _STORES if each[0] == "=" else _LOADS
        elif each.isdigit():
            parts.append(f"tied {each}")
        else:
            kind = "use" if each[0] != "=" else "early" if "&" in each else "def"
            parts.append(f"{kind} {_units(each)}")
    results = builder.perform(_of(asm.text, parts, clobbers, marks, len(widths)), inputs)
    return [each._replace(width=width) for each, width in zip(results, widths, strict=True)]


def selected_asm(instruction: Instruction) -> tuple[Instruction, int] | None:
    """The same for an `INLINEASM`, with the registers that it clobbers."""
    operands = [each for each in instruction.op.operands if each.kind != "x" or each.value == ""]
    text, marks, *rest = instruction.op.operands[:2] + tuple(operands[2:])
    parts, clobbers, outputs, inputs = [], 0, list[Operand](), list[Operand]()
    while len(rest) > 1 and rest[0].kind == "i":
        flags, operand, rest = int(rest[0].value) % 2**32, rest[1], rest[2:]
        kind, fixed = flags & 7, 0 if operand.kind == "v" else operand.units
        if flags >> 3 & 0x1FFF != 1 or (kind != _CLOBBER and fixed.bit_count() > 1):
            return None
        if kind == _CLOBBER:
            clobbers |= fixed
        elif kind in (_DEF, _EARLY):
            parts.append(f"{'def' if kind == _DEF else 'early'} {fixed}")
            outputs.append(operand.flagged(add=DEF, remove=IMPLICIT))
        else:
            tied = f"tied {flags >> 16 & 0x7FFF}" if flags & _IS_TIED else f"use {fixed}"
            parts.append("memory" if kind == _MEMORY else tied)
            inputs.append(operand.flagged(remove=IMPLICIT))
    kept = int(marks.value) & (_HAS_SIDE_EFFECTS | _LOADS | _STORES)
    effect = _of(unquoted(str(text.value)[1:]), parts, clobbers, kept, len(outputs))
    row = row_of(effect, (32,) * len(inputs), has_poison=False)
    return Instruction(Operation(row, outputs + inputs, len(outputs))), clobbers
