"""The frame of a dumped function. A dump gives each object's size and place, and nothing else.

The rest is worked out from the code on either side of prologue insertion. An object that is only
loaded and stored, under no name from the IR, is as private as a spill slot, whatever LLVM calls it.
"""

import re
from dataclasses import dataclass, field, replace

from backend.mir.frame import FrameObject
from backend.mir.instruction import Operation
from backend.mir.model import Function
from backend.mir.writer import header_text
from isa import registers

OBJECT = re.compile(
    r"fi#(-?\d{1,9}): (?:size=(\d{1,10})|variable sized), align=(\d{1,10})(, fixed)?"
    r"(?:, at location \[SP([+-]\d{1,10})?\])?"
)


def frame_object(line: re.Match[str]) -> tuple[int, FrameObject]:
    """With its index. It has no name yet, since that depends on how many are fixed."""
    index, size, alignment, fixed, offset = line.groups("")
    slot = FrameObject("", int(offset or 0), int(size or 0), int(alignment) or 1, bool(fixed))
    return int(index), slot._replace(is_variable_sized=not size)


@dataclass(frozen=True)
class FrameFacts:
    shared: frozenset[str]  # the objects that a pointer may reach
    written: frozenset[str]  # and those that may change
    call_frame_size: int
    is_laid_out: bool = False
    size: int = 0
    saved: dict[int, str] = field(default_factory=dict)  # registers, by offset

    @staticmethod
    def before_prologue(function: Function, objects: list[FrameObject]) -> "FrameFacts":
        shared = {each.name for each in objects if each.is_fixed or each.is_variable_sized}
        named, written, call_frame_size = set(), set(), 0
        for instruction in function.instructions():
            op = instruction.op
            if op.row.begins_call:
                call_frame_size = max(call_frame_size, int(op.values[0]))
            operands = {str(e.value) for e in op.operands if e.kind == "f" and not op.is_debug}
            plain = {each.base for each in instruction.memory_operands if not each.is_volatile}
            named |= operands
            shared |= operands ^ plain
            if op.row.stores or not op.row.loads:
                written |= operands
        shared |= {each.name for each in objects} - named
        return FrameFacts(frozenset(shared), frozenset(written), call_frame_size)

    def after_prologue(self, function: Function) -> "FrameFacts":
        size, saved = 0, {}
        for op in (each.op for each in function.instructions() if "frame-setup" in each.op.flags):
            for name in reversed(_pushed_by(op)):
                size += 8 if name.startswith("d") else 4
                saved[-size] = name
            if op.values[:2] == ("sp", "sp") and op.row.operation in ("sub", "subw"):
                size += _bytes_taken_by(op)
        return replace(self, is_laid_out=True, size=size, saved=saved)


def _pushed_by(op: Operation) -> list[str]:
    is_push = op.row.stores and not op.row.ordered and (op.defs | op.row.also_writes) & registers.SP
    listed = op.operands if is_push else ()
    return [str(e.value) for e in listed if e.units and e.units != registers.SP]


def _bytes_taken_by(op: Operation) -> int:
    """Thumb-1 counts words."""
    return int(op.values[2]) * (4 if op.row.size == 2 else 1) if op.kinds[2] == "i" else 0


def _row(slot: FrameObject, facts: FrameFacts) -> str:
    keys = f"id: {slot.name.rpartition('.')[2]}, offset: {slot.offset}, size: {slot.size}"
    keys += f", alignment: {slot.alignment}"
    if slot.is_fixed:
        if slot.name not in facts.written:
            keys += ", isImmutable: true"
    elif slot.is_variable_sized:
        keys += ", type: variable-sized"
    elif slot.name not in facts.shared:
        keys += ", type: spill-slot"
        if register := facts.saved.get(slot.offset):
            keys += f", callee-saved-register: '${register}'"
            if register == "lr":
                keys += ", callee-saved-restored: false"
    return f"\n  - {{ {keys} }}"


def with_frame(function: Function, objects: list[FrameObject], facts: FrameFacts) -> Function:
    """The function, with the frame's keys in its header as llc would have printed them."""
    alignment = max((each.alignment for each in objects if not each.is_fixed), default=1)
    header = (
        f"{header_text(function)}frameInfo:\n  stackSize: {facts.size}\n"
        f"  maxAlignment: {alignment}\n  maxCallFrameSize: {facts.call_frame_size}\n"
        f"  isCalleeSavedInfoValid: {str(facts.is_laid_out).lower()}\n"
    )
    for key, is_fixed in (("fixedStack", True), ("stack", False)):
        rows = "".join(_row(each, facts) for each in objects if each.is_fixed == is_fixed)
        header += f"{key}:{rows or ' []'}\n"
    return replace(function, header=header)
