"""Accesses stay inside their frame objects, and those inside the frame, aligned and apart."""

from collections.abc import Iterator

from backend.mir.frame import Frame, FrameObject
from backend.mir.instruction import Instruction, Operation
from backend.mir.model import Function
from backend.verify.faults import BROKEN_FRAME, Fault


def frame_faults(function: Function, operations: set[Operation]) -> Iterator[Fault]:
    frame = function.frame
    has_indices = False
    names_objects = frame.objects and "f" in "".join([each.kinds for each in operations])
    for block in function.blocks if names_objects else ():
        for index, instruction in enumerate(block.instructions):
            if "f" in instruction.op.kinds and not instruction.op.is_debug:
                has_indices = True
                if problem := _access_problem(frame, instruction):
                    message = f"{instruction.op.opcode} {problem}"
                    yield Fault.at(block, index, BROKEN_FRAME, "frame access", message)
    if frame.is_laid_out and not has_indices:
        for rule, message in _layout_problems(frame):
            yield Fault(BROKEN_FRAME, rule, message, function.blocks[0].number, function.line)


def _access_problem(frame: Frame, instruction: Instruction) -> str:
    at = instruction.op.kinds.index("f")
    name = str(instruction.op.values[at])
    slot = frame.objects.get(name)
    if not slot:
        return f"refers to {name}, which does not exist"
    # One fixed object can stand for all the arguments from there on.
    if slot.is_fixed or slot.is_variable_sized or not slot.size:
        return ""
    # LLVM may widen a load as far as the object's alignment makes that safe.
    room = slot.size if instruction.op.row.stores else slot.size + -slot.size % slot.alignment
    for offset, size in _extents(instruction, at):
        if offset < 0 or offset + size > room:
            return f"reaches bytes {offset} to {offset + size - 1} of {name}, which has {slot.size}"
    return ""


def _extents(instruction: Instruction, at: int) -> list[tuple[int, int]]:
    """Offsets and sizes: by the operands where the addressing is usual, or by memory operands."""
    op = instruction.op
    row = op.row
    is_the_base = row.access_size and row.address_span and row.address_span.start == at
    if is_the_base and (offset := row.offset(op.values)) is not None:
        return [(offset, row.access_size)]
    return [
        (each.offset, each.size)
        for each in instruction.memory_operands
        if each.base == op.values[at] and each.size
    ]


def _layout_problems(frame: Frame) -> Iterator[tuple[str, str]]:
    placed = [each for each in frame.objects.values() if each.size and not each.is_variable_sized]
    # Of the objects below, the one that ends highest, and the same of those that are not fixed.
    highest: dict[bool, FrameObject] = {}
    for slot in sorted(placed, key=lambda each: each.offset):
        if not slot.is_fixed:
            if slot.offset < -frame.size or _end(slot) > 0:
                yield "frame size", f"{slot.name} lies outside the frame of {frame.size} bytes"
            if slot.offset % slot.alignment:
                yield "frame alignment", f"{slot.name} is not aligned to {slot.alignment} bytes"
        # Fixed objects may overlap each other, as the arguments of a tail call do.
        below = highest.get(slot.is_fixed)
        if below and _end(below) > slot.offset:
            yield "frame overlap", f"{slot.name} overlaps {below.name}"
        for concerns_fixed in {False, not slot.is_fixed}:
            highest[concerns_fixed] = max(highest.get(concerns_fixed, slot), slot, key=_end)


def _end(slot: FrameObject) -> int:
    return slot.offset + slot.size
