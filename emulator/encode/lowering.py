"""One step, as the machine instruction that stands for it."""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

from backend.memo import memoised
from backend.mir.operands import IMPLICIT, Operand
from emulator.code import symbols
from emulator.code.effects import Step
from emulator.encode.encoder import Request
from isa.conditions import AL, suffix
from isa.registers import names_of
from isa.row import Flow, Row, Value

# Registers that stand in for virtual ones while one instruction executes.
_SCRATCH = {
    "r": [f"r{number}" for number in range(8)],
    "S": [f"s{number}" for number in range(0, 32, 4)],
    "D": [f"d{number}" for number in range(0, 16, 2)],
    "Q": [f"q{number}" for number in range(8)],
}
_WHOLE_LOADS = ("LDRi12", "LDRcp", "tLDRpci", "t2LDRpci", "VLDRS", "VLDRD")


class Lowered(NamedTuple):
    request: Request  # in Thumb the text has no condition, since an IT instruction gives that
    condition: int
    literal: bytes = b""  # what it loads from just behind itself
    borrowed: tuple[tuple[str, Operand], ...] = ()  # scratch registers, and what they stand for


def _classes(row: Row) -> list[str]:
    return [kinds[0] for field in row.fields for kinds in field.kinds]


def _borrow(step: Step, explicit: list[Operand], values: list[Value]) -> list[tuple[str, Operand]]:
    row = step.op.row
    classes = _classes(row)
    taken = set(names_of(step.op.uses | step.op.defs))
    free = (index for index in range(8) if not {each[index] for each in _SCRATCH.values()} & taken)
    tied_to = dict(row.tied)
    borrowed = []
    for index in sorted(range(len(values)), key=lambda index: index in tied_to):
        if explicit[index].kind in "vf":
            if index in tied_to:
                values[index] = values[tied_to[index]]
            else:
                values[index] = _SCRATCH[classes[min(index, len(classes) - 1)]][next(free)]
            borrowed.append((str(values[index]), explicit[index]))
    return borrowed


def _literal_load(destination: Value, condition: int, *, is_thumb: bool) -> Request:
    is_float = str(destination)[0] in "sd" and destination != "sp"
    if is_thumb:
        return f"{'vldr' if is_float else 'ldr.w'} {destination}, [pc, #4]", 4
    return f"{'vldr' if is_float else 'ldr'}{suffix(condition)} {destination}, [pc, #0]", 4


@cache
def lowering_for(*, is_thumb: bool, is_big_endian: bool) -> Callable[[Step], Lowered | None]:
    """It gives None for a step that has no assembly form, or that the assembler encodes itself."""
    return memoised(1 << 17)(partial(_lower, is_thumb=is_thumb, is_big_endian=is_big_endian))


def _lower(step: Step, *, is_thumb: bool, is_big_endian: bool) -> Lowered | None:
    op, row, constant = step.op, step.op.row, step.constant
    if step.flow is not Flow.NEXT and (op.blocks or step.is_direct):
        return None
    if not row.syntax or row.name.endswith(("TBB_JT", "TBH_JT")):
        return None
    values = list(op.values)
    condition = step.condition
    borrowed: list[tuple[str, Operand]] = []
    try:
        if op.kinds.strip("rSDQFni") or row.yields_operand or "select" in row.signature:
            explicit = [
                each for each in op.operands if not each.flags & IMPLICIT and each.kind != "m"
            ]
            borrowed = _borrow(step, explicit, values) if set(op.kinds) & set("vf") else []
            if "select" in row.signature:
                condition = int(values[-2])
            if row.yields_operand or "c" in op.kinds:
                size = 8 if row.name == "VLDRD" else 4
                if row.yields_operand:
                    bits = symbols.value_of(explicit[1], constant)
                elif row.name in _WHOLE_LOADS:
                    bits = symbols.contents_of(constant) % 256**size
                else:
                    return None
                request = _literal_load(values[0], condition, is_thumb=is_thumb)
                literal = bits.to_bytes(size, "big" if is_big_endian else "little")
                return Lowered(request, condition, literal, tuple(borrowed))
            for index, operand in enumerate(explicit):
                if operand.kind == "s" and step.flow is Flow.NEXT:
                    values[index] = symbols.value_of(operand, constant)
        sets_flags = bool(step.flags_written) or row.sets_flags_outside_it
        text = row.text(
            values, AL if is_thumb else condition, sets_flags=sets_flags, for_assembler=True
        )
    except (KeyError, ValueError, TypeError, StopIteration):
        return None
    return Lowered((text, row.size if is_thumb else 4), condition, b"", tuple(borrowed))
