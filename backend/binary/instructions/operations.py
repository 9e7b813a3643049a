"""Operations with all the operands that MIR would give them, and what each reads and writes."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from backend.memo import memoised
from backend.mir import operands as operand
from backend.mir.instruction import Operation
from backend.mir.operands import DEAD, DEF, IMPLICIT, NO_REGISTER, Operand
from isa.conditions import AL, FLAGS_TESTED
from isa.fields.field import Value
from isa.registers import CORE_UNITS, CPSR, FLOAT_UNITS, FPSCR_FLAGS, PC, names_of, units
from isa.row import DECLARED, Row
from isa.table import ROWS

VECTOR = "VECTOR_"  # how the opcodes that `vector_operation` makes begin
_NAMED = CORE_UNITS | FPSCR_FLAGS
_SPELLED = str.maketrans("{}[]!:#-.+, ", "LRlrWANMDP__")


@memoised(1 << 12)
def _register(name_and_marks: tuple[str, int]) -> Operand:
    return operand.register(*name_and_marks)


def implicit(mask: int, marks: int = 0) -> list[Operand]:
    return [_register((name, IMPLICIT | marks)) for name in names_of(mask)] if mask else []


def _operand_for(value: Value | Operand, *, is_written: bool) -> Operand:
    if isinstance(value, Operand):
        return value
    if isinstance(value, int):
        return operand.immediate(value)
    return _register((value, DEF if is_written else 0)) if value else NO_REGISTER


def operation(
    row: Row,
    values: Sequence[Value | Operand],
    condition: int = AL,
    *,
    sets_flags: bool = False,
) -> Operation:
    """The values of the predicate and of the flag definition are left for this to fill in."""
    outputs = row.output_indices
    last = row.spans[-1] if row.spans else None
    is_written = last and last[0].is_list and (row.loads or "+" in last[0].name)
    first_written = last[1].start if last and is_written else len(values)
    operands = [
        _operand_for(each, is_written=at in outputs or at >= first_written)
        for at, each in enumerate(values)
    ]
    if (at := row.predicate_index) is not None:
        operands[at : at + 2] = operand.predicate(condition)
    if (at := row.set_flags_index) is not None and sets_flags:
        operands[at] = _register(("cpsr", DEF))
    elif at is not None and row.sets_flags_outside_it:
        operands[at] = Operand("n", "", DEF | DEAD)
    if row.has_meaning and not row.ordered and row.flow not in DECLARED:
        effects = row.effects([each.value for each in operands], sets_flags or at is None)
        operands += implicit(effects.writes & _NAMED & ~PC, DEF)
        operands += implicit(CPSR if effects.flags_written and at is None else 0, DEF)
        operands += implicit(effects.reads & _NAMED | (CPSR if effects.flags_read else 0))
    for at, names in row.registers_meant([each.value for each in operands]).items():
        operands += implicit(units(names), DEF if at in outputs else 0)
    return Operation(row.name, operands, len(outputs) + row.sets_flags_outside_it)


@lru_cache(maxsize=1 << 14)
def named(opcode: str, *values: Value | Operand, condition: int = AL) -> Operation:
    """`values` leave out the predicate, wherever the row has it."""
    row, every = ROWS[opcode], list(values)
    for field, span in row.spans:
        if field.name in ("if", "set"):
            every[span.start : span.start] = [""] * len(field.kinds)
    return operation(row, every, condition)


def loop_branch(opcode: str, counts: Sequence[str], target: Operand) -> Operation:
    """Of a low-overhead loop. With a register to count from, it also writes `lr`."""
    written = [operand.register("lr", DEF)] if counts else []
    return Operation(opcode, [*written, *map(operand.register, counts), target], len(written))


def vector_operation(mnemonic: str, operands: str, condition: int) -> Operation:
    """Its opcode spells it out, so that only the very same instruction is equal to it."""
    registers = 0
    for name in re.findall(r"\b(?:[dqsr]\d+|lr|sp)\b", operands):
        registers |= units(name)
    first = units(re.findall(r"[dqsr]\d+|lr|sp", operands)[0])
    is_transfer = mnemonic[:3] in ("vld", "vst")
    written = 0 if mnemonic[:3] == "vst" else registers & FLOAT_UNITS
    if not is_transfer:
        written |= first
    elif not operands.endswith("]"):
        written |= units(re.findall(r"\[(r\d+|lr|sp)", operands)[0])
    opcode = VECTOR + f"{mnemonic} {operands}".translate(_SPELLED)
    declared = [*implicit(written, DEF), *implicit(registers)]
    return Operation(opcode, [*operand.predicate(condition), *declared])


class Accesses(NamedTuple):
    """Register units, and above them one bit for each flag."""

    reads: int
    writes: int


FLAG_SHIFT = 128
FLAGS = 15 << FLAG_SHIFT


@memoised(1 << 17)
def accesses(op: Operation) -> Accesses:
    row = op.row
    sets_flags = row.set_flags_index is None or bool(op.defs & CPSR)
    effects = row.effects(op.values, sets_flags)
    tested = effects.flags_read | effects.flags_maybe | FLAGS_TESTED[op.condition]
    return Accesses(
        (op.uses | effects.reads) & ~CPSR | tested << FLAG_SHIFT,
        (op.defs | effects.writes) & ~CPSR | effects.flags_written << FLAG_SHIFT,
    )
