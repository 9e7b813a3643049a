"""The frames of both sides of a pair. What the original shares lies where the result has put it."""

from collections.abc import Iterable
from dataclasses import replace

from backend.binary.provenance import provenance_of
from backend.mir.header import PRINTED_BY_LLC
from backend.mir.model import Function
from emulator.code.places import Place
from emulator.code.stack import (
    AT_ENTRY,
    DEEPEST,
    OUTGOING,
    Span,
    Stack,
    body_of,
    moves_for_calls,
    returns_twice,
    spans_of,
)
from emulator.code.stack_colouring import Homes, homes_of
from emulator.code.step import step_for
from isa.registers import LR, SP, unit_of, units
from isa.row import CALL, NEXT, NO_CODE, Flow

FRAME_POINTERS = "r7", "r11"


def _keeps_its_frame_to_itself(function: Function) -> bool:
    """Whether it seems to take no address in it, and to put no argument there."""
    calls = stores = False
    written = 0
    for step in (step_for(each.op) for each in function.instructions()):
        calls |= step.flow in (CALL, Flow.ASM, Flow.OPAQUE, Flow.JUMP)
        if "f" in step.op.kinds:
            return False
        if step.flow is not NO_CODE and any(each.units == SP for each in step.inputs):
            is_stored = step.stores and step.inputs[0].units == SP and not step.op.row.operand_count
            is_data = step.stores and step.inputs[0].units == SP and not is_stored
            if is_data or not (step.loads or step.stores or step.writes == SP):
                return False
        if step.stores and step.reads & SP and step.flow is NEXT:
            is_save = step.writes & SP and step.reads & LR and not step.reads & written & ~SP
            stores |= not is_save
        written |= step.writes
    return not (calls and stores)


def _has_resolved_its_objects(before: Function, after: Function) -> bool:
    """Machine code has, whatever it says. So has a leaf that finds its arguments by `sp`, which
    before LLVM 19 shows no other sign."""
    if provenance_of(after):
        return True
    if not before.frame.objects:
        return False
    old, new = ([e.op for e in one.instructions() if not e.op.is_debug] for one in (before, after))
    if any("f" in op.kinds or op.row.marks_call for op in new):
        return False
    return any("f" in op.kinds for op in old) and any("sp" in op.values for op in new)


def awaits_prologue(before: Function, after: Function) -> bool:
    """Of the original. A leaf shows no sign of it until its registers have been allocated."""
    if before.frame.awaits_prologue or before.frame.is_laid_out:
        return before.frame.awaits_prologue
    is_compiled = PRINTED_BY_LLC in before.header
    return (after.frame.awaits_prologue or is_compiled) and before.has_virtual_registers


def writes_prologue(before: Function, after: Function) -> bool:
    old, new = before.frame, after.frame
    # Before LLVM 19, a function that needs only `lr` saved shows no sign that it awaits anything.
    is_compiled = PRINTED_BY_LLC in before.header and not old.is_laid_out
    if not new.is_laid_out:
        return old.awaits_prologue and _has_resolved_its_objects(before, after)
    return old.awaits_prologue or (is_compiled and bool(new.saved_units))


def awaits_frame_pointer(function: Function, register: str) -> bool:
    """Whether it reads this register and never sets it, as `__builtin_frame_address` does."""
    steps = [step_for(each.op) for each in function.instructions() if not each.op.is_debug]
    mask = units(register)
    return any(e.reads & mask for e in steps) and not any(e.op.defs & mask for e in steps)


def _frame_pointer(before: Function, after: Function) -> tuple[int, Place] | None:
    """It points at its own saved value."""
    for slot in after.frame.objects.values():
        name = slot.saved_register
        if name in FRAME_POINTERS and awaits_frame_pointer(before, name):
            return unit_of(name), AT_ENTRY.moved(slot.offset)
    return None


def _apart_from(spans: Iterable[Span], others: list[Span]) -> list[Span]:
    return [each for each in spans if not any(map(each.may_overlap, others))]


def _unchanging(function: Function, spans: dict[str, Span]) -> list[Span]:
    """A tail call may store its arguments to objects that are called immutable."""
    objects = function.frame.objects
    names = {name for name in spans if objects[name].is_immutable}
    for each in function.instructions() if names else ():
        if step_for(each.op).stores:
            names -= {str(one.value) for one in each.op.operands if one.kind == "f"}
            names -= {one.base for one in each.memory_operands if one.stores}
    return _apart_from(
        (span for name, span in spans.items() if name in names),
        [span for name, span in spans.items() if name not in names],
    )


def stacks_of(
    before: Function, after: Function, *, pushed_above: int, pushed_below: int
) -> tuple[Stack, Stack]:
    """The result may keep so many private bytes at the top of its frame, and beneath it."""
    first, second = _stacks_of(before, after)
    if first.private and returns_twice(before):
        first, second = _with_slots_shared(before, first, second)
    if not (pushed_above or pushed_below) or not after.frame.is_laid_out:
        return first, second
    more = [Span(AT_ENTRY.moved(-pushed_above), pushed_above)]
    if not moves_for_calls(after):
        more.append(Span(body_of(after).moved(-pushed_below), pushed_below))
    more = _apart_from((each for each in more if each.size), [*first.objects.values()])
    return (
        replace(first, private=first.private + (more if before.frame.is_laid_out else [])),
        replace(second, private=second.private + more),
    )


def _with_slots_shared(before: Function, first: Stack, second: Stack) -> tuple[Stack, Stack]:
    """A slot may be written between two returns of one call, and so acts as memory does."""
    slots = (e for e in before.frame.objects.values() if e.is_spill_slot and not e.saved_register)
    places = {first.objects[e.name]: second.objects.get(e.name) for e in slots}
    shared = [*places, *filter(None, places.values())]
    moved = {n: places.get(e) or e for n, e in first.objects.items()}
    return (
        replace(first, objects=moved, private=_apart_from(first.private, shared), slots=shared),
        replace(second, private=_apart_from(second.private, shared), slots=shared),
    )


def _stacks_of(before: Function, after: Function) -> tuple[Stack, Stack]:
    """Where the prologue is written, what the original shares lies where the result put it."""
    old, new = before.frame.objects, after.frame.objects
    new = {} if provenance_of(before) else new  # machine code has no table to compare it with
    is_laid_out = writes_prologue(before, after)
    awaits = awaits_prologue(before, after) or is_laid_out
    if not (old or new or awaits):
        seems_private = _keeps_its_frame_to_itself(before) and _keeps_its_frame_to_itself(after)
        return (Stack({}, [], [], has_table=False, seems_all_private=seems_private),) * 2
    spans, new_spans = spans_of(before), spans_of(after)
    homes = Homes({}) if before.frame.is_laid_out else homes_of(before, after)
    spans |= {
        name: new_spans[home]._replace(size=spans[name].size)
        for name, home in homes.names.items()
        if name in spans and home in new_spans
    }
    private = [span for name, span in spans.items() if old[name].is_spill_slot]
    shared = [span for name, span in spans.items() if not old[name].is_spill_slot]
    unchanging = _unchanging(before, spans)
    first = second = Stack(spans, private, unchanging, OUTGOING if awaits else AT_ENTRY)
    first = replace(first, homes=homes.names, are_homes_sure=homes.is_sure)
    if is_laid_out:
        first = replace(first, entry=body_of(after), moves_for_calls=moves_for_calls(after))
        first = replace(first, frame_pointer=_frame_pointer(before, after))
        second = Stack(spans, private, unchanging)
    if not new or (new == old and not is_laid_out):
        return first, second
    claimed = [
        span
        for name, span in new_spans.items()
        if new[name].is_spill_slot
        or (is_laid_out and not new[name].is_fixed and name not in homes.names.values())
    ]
    unlisted = _shared_but_unlisted(before, after, awaits=awaits)
    claimed = [each for each in claimed if each in private or _apart_from([each], unlisted)]
    # A realignment may skip nothing, so what lies beneath it must not reach what lies above.
    above = [each for each in claimed if each.start.base == AT_ENTRY.base]
    claimed = above + _apart_from((each for each in claimed if each not in above), above)
    return first, replace(second, objects=new_spans, private=_apart_from(claimed, shared))


def room_for_arguments(before: Function, after: Function) -> int:
    """At the bottom of the result's frame."""
    sizes = (each.frame.call_frame_size or 0 for each in (before, after))
    return 0 if moves_for_calls(after) else max(sizes)


def _beneath(place: Place) -> Span:
    return Span(place.moved(-DEEPEST), DEEPEST)


def _shared_but_unlisted(before: Function, after: Function, *, awaits: bool) -> list[Span]:
    """What the original may share though its table has no entry for it: the caller's frame, the
    arguments of its calls, and beneath those a callee's frame and whatever `alloca` takes."""
    callers, frame = Span(AT_ENTRY, 1 << 31), before.frame
    if writes_prologue(before, after):
        return [callers, _beneath(body_of(after).moved(room_for_arguments(before, after)))]
    if awaits:
        return [callers]
    if frame.is_laid_out and frame.objects and frame.call_frame_size is not None:
        if not (frame.call_frame_size or moves_for_calls(before)):
            return [callers]
        return [callers, _beneath(body_of(before).moved(room_for_arguments(before, before)))]
    steps = (step_for(each.op) for each in before.instructions() if not each.op.is_debug)
    has_frame = any(each.flow is NEXT and (each.reads | each.writes) & SP for each in steps)
    return [callers, _beneath(AT_ENTRY)] if has_frame else [callers]
