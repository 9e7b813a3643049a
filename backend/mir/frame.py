"""A function's stack frame, as its `frameInfo`, `fixedStack` and `stack` keys describe it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from backend.errors import InputError
from backend.memo import memoised
from backend.mir import header as keys
from backend.mir.instruction import Instruction
from backend.mir.operands import DEF, RENAMABLE
from isa import registers

_NOT_COMPUTED = 0xFFFFFFFF  # as a call frame's size
_ALWAYS_SAVED = registers.CALLEE_SAVED & ~registers.units("r9")


class FrameObject(NamedTuple):
    name: str  # `%stack.0` or `%fixed-stack.1`
    offset: int = 0  # from `sp` at the entry; unless it is fixed, only once the frame is laid out
    size: int = 0
    alignment: int = 1
    is_fixed: bool = False
    is_spill_slot: bool = False
    is_variable_sized: bool = False
    is_immutable: bool = False
    saved_register: str = ""
    is_restored: bool = True  # false of an `lr` that is popped into `pc`
    local_offset: int | None = None  # in the block of objects that share a base register


@dataclass(frozen=True)
class Frame:
    """`awaits_prologue` and `is_laid_out` are each true only on evidence, so both can be false.

    llc loses evidence when it reads MIR, and a wrong pass can forge it. So in a pair, believe the
    first side: the second awaits its prologue if the first does and it is not itself laid out.
    """

    objects: dict[str, FrameObject] = field(default_factory=dict)
    size: int = 0
    alignment: int = 1
    call_frame_size: int | None = None
    awaits_prologue: bool = False  # which will save whichever callee-saved registers are used
    is_laid_out: bool = False  # prologue and epilogue insertion has run
    saved_units: int = 0
    restored_units: int = 0  # of the saved registers, those that a return must hand back


def read_frame(header: str, instructions: Iterable[Instruction]) -> Frame:
    """The instructions are looked at only if the keys do not show that the frame is laid out."""
    try:
        info = keys.mapping(header, "frameInfo")
        objects = {
            each.name: each
            for key in ("fixedStack", "stack")
            for each in _objects((key, keys.section(header, key)))
        }
        size = _number(info, "stackSize")
        alignment = _number(info, "maxAlignment") or 1
        call_frame = _number(info, "maxCallFrameSize", _NOT_COMPUTED)
    except (AttributeError, KeyError, TypeError, ValueError):
        cause = "the stack frame is malformed: each object needs an id, and sizes are numbers"
        raise InputError(cause) from None
    saved = restored = 0
    for each in objects.values():
        if each.saved_register:
            units = registers.units(each.saved_register)
            saved |= units
            if each.is_restored:
                restored |= units
    call_frame_size = None if call_frame == _NOT_COMPUTED else call_frame
    validity = info.get("isCalleeSavedInfoValid", "")
    is_laid_out = validity == "true" or bool(saved or size)
    awaits = not is_laid_out and _awaits_prologue(header, validity, call_frame_size, instructions)
    return Frame(objects, size, alignment, call_frame_size, awaits, is_laid_out, saved, restored)


def _number(entry: dict[str, str], key: str, default: int = 0) -> int:
    text = entry.get(key)
    return default if text is None else int(text, 16 if "x" in text else 10)


@memoised(1 << 10)  # both sides of a pair mostly have one frame
def _objects(key_and_section: tuple[str, str]) -> list[FrameObject]:
    key, section = key_and_section
    return [_object(each, is_fixed=key == "fixedStack") for each in keys.mappings(section, key)]


def _object(entry: dict[str, str], *, is_fixed: bool) -> FrameObject:
    register = entry.get("callee-saved-register", "").lstrip("$%")
    if register and not registers.is_register(register):
        raise InputError(f"unknown register '{register[:60]}' in the stack frame")
    return FrameObject(
        f"%{'fixed-stack' if is_fixed else 'stack'}.{int(entry['id'])}",
        _number(entry, "offset"),
        _number(entry, "size"),
        _number(entry, "alignment") or 1,
        is_fixed,
        entry.get("type") == "spill-slot",
        entry.get("type") == "variable-sized",
        entry.get("isImmutable") == "true",
        register,
        entry.get("callee-saved-restored") != "false",
        _number(entry, "local-offset") if "local-offset" in entry else None,
    )


def _awaits_prologue(
    header: str, validity: str, call_frame_size: int | None, instructions: Iterable[Instruction]
) -> bool:
    ops = [each.op for each in instructions if not each.op.is_debug]
    if any("frame-setup" in op.flags for op in ops):
        return False
    if any("f" in op.kinds or op.row.marks_call for op in ops):
        return True
    # With `-simplify-mir`, LLVM 20 and later print this key, but none that has its default value.
    is_simplified = keys.PRINTED_BY_LLC not in header and "\nhasFakeUses:" in header
    if keys.PRINTED_BY_LLC not in header and not is_simplified:
        return validity == "false"
    # llc prints `false` of any MIR that it read without the key, so it counts only in compiled
    # code. There, instruction selection has sized the call frame, and allocation has ended SSA.
    if call_frame_size is None or keys.value(header, "isSSA") == "true":
        return False
    # Before LLVM 19 the only sign is a callee-saved register that is allocated but not saved.
    return (validity == "false" or is_simplified) or any(
        operand.flags & DEF and operand.flags & RENAMABLE and operand.units & _ALWAYS_SAVED
        for op in ops
        for operand in op.operands
    )
