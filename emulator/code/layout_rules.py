"""Whether the result's frame can stand for the original's. A proof is of no use unless it can."""

from collections.abc import Iterator
from itertools import islice, pairwise

from backend.mir.frame import FrameObject
from backend.mir.header import with_section
from backend.mir.model import Function
from emulator.code.layout import (
    FRAME_POINTERS,
    awaits_frame_pointer,
    room_for_arguments,
    writes_prologue,
)
from emulator.code.lifetimes import Lifetimes
from emulator.code.local_block import crossings
from emulator.code.outlined import outlined_callee
from emulator.code.program import Program
from emulator.code.stack import (
    CALL_ALIGNMENT,
    Span,
    call_alignment,
    is_realigned,
    spans_of,
)
from isa.row import CALL, NO_CODE

_WORD = 4


def _misaligns_calls(function: Function) -> bool:
    alignment = min(call_alignment(function), CALL_ALIGNMENT)
    is_off = function.frame.size % alignment and not is_realigned(function)
    return bool(is_off) and _calls_by_the_convention(function)


def _is_asked_to_realign(function: Function) -> bool:
    """As a handler of interrupts is, which may be entered with `sp` aligned only to a word."""
    attributes = function.ir.attributes if function.ir else ""
    return "alignstack" in attributes and "no-realign-stack" not in attributes


def _calls_by_the_convention(function: Function) -> bool:
    """A few helpers, which have no register mask, do with any alignment."""
    calls = (each.op for each in function.instructions() if each.op.flow is CALL)
    return any(op.clobbers and not outlined_callee(op) for op in calls)


def _named_objects(function: Function) -> list[FrameObject]:
    """Those of its own that its code names, and any that it may reach from them."""
    names = {
        str(each.value)
        for instruction in function.instructions()
        if "f" in instruction.op.kinds and instruction.op.flow is not NO_CODE
        for each in instruction.op.operands
    }
    objects = function.frame.objects
    block = {name for name, each in objects.items() if each.local_offset is not None}
    if names & block:
        names |= block
    return [each for name, each in objects.items() if name in names and not each.is_fixed]


def _is_aligned(found: FrameObject, alignment: int, function: Function) -> bool:
    """By where it lies, whatever its entry in the table claims."""
    frame = function.frame
    if not frame.is_laid_out:
        return not (found.local_offset or 0) % alignment
    if is_realigned(function) and not found.saved_register:
        return not (frame.alignment | frame.size + found.offset) % alignment
    stated = function.ir.module.stack_alignment if function.ir else 0
    at_entry = _WORD if _is_asked_to_realign(function) else stated or CALL_ALIGNMENT
    return not (at_entry | found.offset) % alignment


def _fault_of_object(old: FrameObject, original: Program, after: Function) -> str:
    before, name = original.function, old.name
    found = after.frame.objects.get(original.stack.homes.get(name, name))
    is_laid_out = writes_prologue(before, after)
    if old.is_spill_slot and not found and original.returns_twice:
        return f"{name} has been merged, though a call may return twice and need it again"
    if old.is_spill_slot and not (is_laid_out and found and found.size == old.size):
        return ""  # slots have been merged, and the proof follows what they hold
    if not found:
        is_untold = is_laid_out and not after.frame.is_laid_out
        return f"it does not say where it keeps {name}" if is_untold else ""
    if found.is_fixed:
        return f"{name} lies among the arguments"
    if found.size < old.size or found.alignment < old.alignment:
        return f"{name} has become smaller or less aligned"
    if old.size and not old.is_spill_slot and not _is_aligned(found, old.alignment, after):
        return f"{name} lies at an address that need not be a multiple of {old.alignment}"
    if not is_laid_out or not old.size:
        return ""
    if found.offset < room_for_arguments(before, after) - after.frame.size:
        return f"{name} lies where calls take their arguments from"
    fixed = [each.offset for each in before.frame.objects.values() if each.is_fixed]
    is_too_high = not old.is_spill_slot and found.offset + old.size > min([0, *fixed])
    return f"{name} lies among the arguments" if is_too_high else ""


def _overlapping(spans: list[tuple[Span, str]]) -> Iterator[tuple[str, str]]:
    spans = sorted(each for each in spans if each[0].size)
    for index, (span, name) in enumerate(spans):
        for other, other_name in islice(spans, index + 1, None):
            if not span.overlaps(other):
                break
            yield other_name, name


def _overlap(objects: list[FrameObject], original: Program) -> str:
    """The original is run with its objects where the result has them. So two may overlap only if
    they are never in use at once."""
    stack = original.stack
    names = (each.name for each in objects if each.name in stack.objects)
    pairs = list(_overlapping([(stack.objects[each], each) for each in names]))
    if not pairs:
        return ""
    lifetimes = Lifetimes(original.function)
    conflicts, may_share = lifetimes.conflicts(), stack.merged & lifetimes.marked
    for upper, lower in pairs:
        if original.returns_twice:
            return f"{upper} overlaps {lower}, though a call may return twice and need both"
        if not may_share.issuperset((upper, lower)) or frozenset((upper, lower)) in conflicts:
            return f"{upper} overlaps {lower}"
    return ""


def _distance(spans: dict[str, Span], source: str, target: str) -> int | None:
    first, second = spans[source].start, spans[target].start
    return second.offset - first.offset if first.base == second.base else None


def _broken_block(objects: list[FrameObject], original: Program) -> str:
    """Objects that the original reaches from each other must stay as far apart as they were."""
    old, new = spans_of(original.function), original.stack.objects
    block = [each.name for each in objects if each.local_offset is not None and each.name in old]
    if all(_distance(old, *each) == _distance(new, *each) for each in pairwise(block)):
        return ""
    for source, target, is_access in crossings(original):
        was, now = _distance(old, source, target) or 0, _distance(new, source, target) or 0
        if now != was and (is_access or now * was <= 0):
            return f"the original reaches {target} from {source}, and they have moved apart"
    return ""


def have_same_tables(before: Function, after: Function) -> bool:
    """Whether all their keys are the same, other than jump tables, whose blocks get new numbers."""
    return before.header == after.header or (
        with_section(before.header, "jumpTable", "") == with_section(after.header, "jumpTable", "")
    )


def layout_fault(original: Program, after: Function) -> str:
    """Why the result's frame table cannot stand for the original's; empty if it can."""
    before = original.function
    if have_same_tables(before, after):
        return ""
    if writes_prologue(before, after):
        if not after.frame.is_laid_out and any(
            awaits_frame_pointer(before, e) for e in FRAME_POINTERS
        ):
            return "it does not say where its frame pointer points"
        if _misaligns_calls(after):
            return f"its frame of {after.frame.size} bytes leaves sp misaligned at calls"
        is_asked = _is_asked_to_realign(after)
        if is_asked and not is_realigned(after) and _calls_by_the_convention(after):
            return "it may be entered with sp misaligned, and does not realign it for its calls"
    objects = _named_objects(before)
    faults = (_fault_of_object(each, original, after) for each in objects)
    fault = next(filter(None, faults), "")
    return fault or _overlap(objects, original) or _broken_block(objects, original)
