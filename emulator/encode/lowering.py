"""One step, as the machine instruction that stands for it."""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

from backend.memo import memoised
from backend.mir.operands import Operand
from emulator.code import places
from emulator.code.step import Step
from emulator.encode import addresses
from emulator.encode.encoder import Request
from isa.conditions import AL, suffix
from isa.registers import names_of
from isa.row import Flow, Value

# Registers that stand in for virtual ones while one instruction executes.
_SCRATCH = {
    "r": [f"r{number}" for number in range(8)],
    "S": [f"s{number}" for number in range(0, 32, 4)],
    "D": [f"d{number}" for number in range(0, 16, 2)],
    "Q": [f"q{number}" for number in range(8)],
}


class Lowered(NamedTuple):
    request: Request  # in Thumb the text has no condition, since an IT instruction gives that
    condition: int
    literal: bytes = b""  # what it loads from just behind itself
    borrowed: tuple[tuple[str, Operand], ...] = ()  # scratch registers, and what they stand for


def _borrow(step: Step, explicit: list[Operand], values: list[Value]) -> list[tuple[str, Operand]]:
    row = step.op.row
    classes = [kinds[0] for field in row.fields for kinds in field.kinds]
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


def _part_of_address(step: Step, index: int, *, is_thumb: bool) -> int:
    operand = step.explicit[index]
    if operand.kind == "i":
        return int(operand.value) % 2**32
    place = step.place_of(index)
    if step.op.row.counts_from_label:
        pc_ahead = 4 if is_thumb else 8
        place = place.moved(-pc_ahead)._replace(less_label=int(step.op.values[-1]))
    lowest, width = places.part_selected(operand)
    return addresses.address_of(place, is_thumb=is_thumb) >> lowest & (1 << width) - 1


def _literal(step: Step, *, is_thumb: bool, is_big_endian: bool) -> bytes:
    """What to load in the step's place; nothing if it does more than yield or load one value."""
    row = step.op.row
    if step.flags_written or row.counts_from_label or len(step.outputs) != 1:
        return b""
    if row.yields_operand and not row.loads:
        word = _part_of_address(step, 1, is_thumb=is_thumb)
        return word.to_bytes(4, "big" if is_big_endian else "little")
    size = row.access_size
    is_whole = row.operation in ("ldr", "vldr") and size >= 4
    if not is_whole or step.op.kinds[1] != "c" or step.place_of(1).offset:
        return b""
    data = addresses.constant_bytes(step.referent, is_thumb=is_thumb, is_big_endian=is_big_endian)
    has_offset = row.address_span and row.offset(step.op.values) != 0
    return data[:size] if len(data) >= size and not has_offset else b""


@cache
def lowering_for(*, is_thumb: bool, is_big_endian: bool) -> Callable[[Step], Lowered | None]:
    """It gives None for a step that has no assembly form, or that the assembler encodes itself."""
    return memoised(1 << 17)(partial(_lower, is_thumb=is_thumb, is_big_endian=is_big_endian))


def _lower(step: Step, *, is_thumb: bool, is_big_endian: bool) -> Lowered | None:
    op, row = step.op, step.op.row
    if step.flow is not Flow.NEXT and (op.blocks or step.callee):
        return None
    if not row.syntax or row.operation in ("tbb", "tbh"):
        return None
    if row.operand_problem(op.values):
        return None  # keystone would pick another instruction that fits the text
    values = list(op.values)
    condition = step.condition
    borrowed: list[tuple[str, Operand]] = []
    try:
        if op.kinds.strip("rSDQFni") or row.yields_operand or row.select_index is not None:
            explicit = list(step.explicit)
            borrowed = _borrow(step, explicit, values) if set(op.kinds) & set("vf") else []
            if row.select_index is not None:
                condition = int(values[row.select_index])
            if row.yields_operand or "c" in op.kinds:
                if not (literal := _literal(step, is_thumb=is_thumb, is_big_endian=is_big_endian)):
                    return None
                request = _literal_load(values[0], condition, is_thumb=is_thumb)
                return Lowered(request, condition, literal, tuple(borrowed))
            for index, operand in enumerate(explicit):
                if operand.kind in "sj" and step.flow is Flow.NEXT:
                    values[index] = _part_of_address(step, index, is_thumb=is_thumb)
        sets_flags = bool(step.flags_written) or row.sets_flags_outside_it
        text = row.text(
            values, AL if is_thumb else condition, sets_flags=sets_flags, for_assembler=True
        )
    except (KeyError, ValueError, TypeError, StopIteration):
        return None
    return Lowered((text, row.size if is_thumb else 4), condition, b"", tuple(borrowed))
