"""Where a function's frame objects lie, and which part of its frame is private.

Private memory is what no pointer and no callee can reach: spill slots and saved registers. Like a
register, it may hold other values on the two sides. The original's frame table is trusted. The
result's is a hint, which never makes private what the original shares. With no table nothing is
private, unless the kernel can show that all of the frame is.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, takewhile
from typing import NamedTuple

from backend.binary.provenance import provenance_of
from backend.mir.constants import symbol_name
from backend.mir.frame import FrameObject
from backend.mir.header import PRINTED_BY_LLC
from backend.mir.model import Function
from emulator.code.outlined import outlined_callee
from emulator.code.places import ALIGNED_SP, ENTRY_SP, OBJECT, Base, Place
from emulator.code.step import step_for
from isa.registers import LR, SP, unit_of, units
from isa.row import CALL, NEXT, NO_CODE, Flow

AT_ENTRY = Place(Base(ENTRY_SP))
OUTGOING = Place(Base(OBJECT, "outgoing arguments"))  # where `sp` points until there is a frame
DEEPEST = 1 << 24  # no frame is larger
CALL_ALIGNMENT = 8
# With more outgoing arguments than this, LLVM moves `sp` around each call.
_LARGEST_RESERVED_CALL_FRAME, _LARGEST_IN_THUMB1 = 2046, 509
_RETURNS_TWICE = re.compile(r"exposesReturnsTwice: *true")
_SETJMP = re.compile(r"_*((sig)?setjmp|setjmp_syscall|savectx|vfork|getcontext|swapcontext)")


class Span(NamedTuple):
    start: Place
    size: int

    def overlaps(self, other: "Span") -> bool:
        distance = other.start.offset - self.start.offset
        return self.start.base == other.start.base and -other.size < distance < self.size


@dataclass(frozen=True)
class Stack:
    objects: dict[str, Span]
    private: list[Span]
    unchanging: list[Span]  # arguments that nothing writes
    entry: Place = AT_ENTRY  # where `sp` points when the first instruction runs
    moves_for_calls: bool = False  # whether ADJCALLSTACK changes `sp`
    slots: Sequence[Span] = ()  # spill slots that are not private, though nobody else sees them
    has_table: bool = True
    seems_all_private: bool = False  # a guess at one that has none
    # The register in which it expects the frame's address from a prologue, and that address.
    frame_pointer: tuple[int, Place] | None = None

    @property
    def given(self) -> dict[int, Place]:
        """By register unit, the addresses that it starts with."""
        return dict(filter(None, [(unit_of("sp"), self.entry), self.frame_pointer]))

    def place_of(self, place: Place) -> Place:
        span = self.objects.get(place.base.name) if place.base.kind == OBJECT else None
        return span.start.moved(place.offset) if span else place


def returns_twice(function: Function) -> bool:
    """Whether a call that it makes may. Machine code shows that only by the callee's name."""
    if _RETURNS_TWICE.search(function.header):
        return True
    calls = (step_for(each.op).callee for each in function.instructions() if each.op.flow is CALL)
    return any(_SETJMP.fullmatch(symbol_name(str(each.value))[0]) for each in calls if each)


def _is_realigned(function: Function) -> bool:
    """Then locals lie at no fixed distance from the `sp` of the entry."""
    alignment = function.frame.alignment
    if alignment != CALL_ALIGNMENT:
        return alignment > CALL_ALIGNMENT
    return any(
        first.op.opcode.endswith(("BFC", "BICri", "LSLri"))
        and (first.op.defs & SP or (first.op.values[0] == "r4" and second.op.defs == SP))
        for first, second in pairwise(function.instructions())
    )


def _aligned_saves(function: Function) -> list[FrameObject]:
    """Where the stack is less aligned than NEON likes, `d8` and up are saved after realigning."""
    saves = {each.saved_register: each for each in function.frame.objects.values()}
    if "d8" not in saves or saves["d8"].alignment <= CALL_ALIGNMENT:
        return []
    return [saves[name] for name in takewhile(saves.__contains__, (f"d{n}" for n in range(8, 16)))]


def _body_of(function: Function) -> Place:
    """Where `sp` points once the prologue has run."""
    frame = function.frame
    if _is_realigned(function):
        size = frame.size
        if aligned := _aligned_saves(function):  # whose padding the realignment stands for
            pushed = (e for e in frame.objects.values() if e.saved_register and e not in aligned)
            size += (
                aligned[0].offset + 8 * len(aligned) - min((e.offset for e in pushed), default=0)
            )
        return Place(Base(ALIGNED_SP, f"{size} {frame.alignment}"))
    return AT_ENTRY.moved(-function.frame.size)


def realignment(base: Base) -> tuple[int, int]:
    """Of an `ALIGNED_SP`: how far below the entry's `sp` it lies at least, and its alignment."""
    size, alignment = map(int, base.name.split())
    return size, alignment


def _spans(function: Function) -> dict[str, Span]:
    frame = function.frame
    body = _body_of(function) if frame.is_laid_out else None
    aligned = _aligned_saves(function)

    def start(each: FrameObject) -> Place:
        if each.is_fixed or (body and each.saved_register and each not in aligned):
            return AT_ENTRY.moved(each.offset)
        return body.moved(frame.size + each.offset) if body else Place(Base(OBJECT, each.name))

    return {
        name: Span(start(each), each.size)
        for name, each in frame.objects.items()
        if not each.is_variable_sized
    }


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


def _moves_for_calls(function: Function) -> bool:
    frame = function.frame
    is_thumb1 = function.is_thumb and function.target.lacks_thumb2
    largest = _LARGEST_IN_THUMB1 if is_thumb1 else _LARGEST_RESERVED_CALL_FRAME
    has_alloca = any(each.is_variable_sized for each in frame.objects.values())
    return has_alloca or (frame.call_frame_size or 0) > largest


def _has_resolved_its_objects(before: Function, after: Function) -> bool:
    """Machine code has, whatever it says. So has a leaf that finds its arguments by `sp`, which
    before LLVM 19 shows no other sign."""
    if provenance_of(after):
        return True
    if not before.frame.objects:
        return False
    old, new = ([e.op for e in one.instructions() if not e.op.is_debug] for one in (before, after))
    if any("f" in op.kinds or "ADJCALLSTACK" in op.opcode for op in new):
        return False
    return any("f" in op.kinds for op in old) and any("sp" in op.values for op in new)


def writes_prologue(before: Function, after: Function) -> bool:
    old, new = before.frame, after.frame
    # Before LLVM 19, a function that needs only `lr` saved shows no sign that it awaits anything.
    is_compiled = PRINTED_BY_LLC in before.header and not old.is_laid_out
    if not new.is_laid_out:
        return old.awaits_prologue and _has_resolved_its_objects(before, after)
    return old.awaits_prologue or (is_compiled and bool(new.saved_units))


def _frame_pointer(before: Function, after: Function) -> tuple[int, Place] | None:
    """As `__builtin_frame_address` reads it. It points at its own saved value."""
    for slot in after.frame.objects.values():
        if slot.saved_register in ("r7", "r11"):
            register = units(slot.saved_register)
            steps = [step_for(each.op) for each in before.instructions() if not each.op.is_debug]
            if any(each.reads & register for each in steps) and not any(
                each.op.defs & register for each in steps
            ):
                return unit_of(slot.saved_register), AT_ENTRY.moved(slot.offset)
    return None


def _apart_from(spans: Iterable[Span], others: list[Span]) -> list[Span]:
    return [each for each in spans if not any(map(each.overlaps, others))]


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
    more += [Span(_body_of(after).moved(-pushed_below), pushed_below)] * (
        not _moves_for_calls(after)
    )
    more = _apart_from((each for each in more if each.size), [*first.objects.values()])
    return (
        replace(first, private=first.private + more * before.frame.is_laid_out),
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
    awaits = before.frame.awaits_prologue or is_laid_out
    if not (old or new or awaits):
        seems_private = _keeps_its_frame_to_itself(before) and _keeps_its_frame_to_itself(after)
        return (Stack({}, [], [], has_table=False, seems_all_private=seems_private),) * 2
    spans, new_spans = _spans(before), _spans(after)
    if is_laid_out:
        spans |= {
            name: new_spans[name]._replace(size=span.size)
            for name, span in spans.items()
            if name in new_spans and not (old[name].is_fixed or old[name].is_spill_slot)
        }
    private = [span for name, span in spans.items() if old[name].is_spill_slot]
    shared = [span for name, span in spans.items() if not old[name].is_spill_slot]
    unchanging = _apart_from(
        (span for name, span in spans.items() if old[name].is_immutable),
        [span for name, span in spans.items() if not old[name].is_immutable],
    )
    first = second = Stack(spans, private, unchanging, OUTGOING if awaits else AT_ENTRY)
    if is_laid_out:
        first = replace(first, entry=_body_of(after), moves_for_calls=_moves_for_calls(after))
        first = replace(first, frame_pointer=_frame_pointer(before, after))
        second = Stack(spans, private, unchanging)
    if not new or (new == old and not is_laid_out):
        return first, second
    claimed = (
        span
        for name, span in new_spans.items()
        if new[name].is_spill_slot or (is_laid_out and name not in old and not new[name].is_fixed)
    )
    if is_laid_out:
        claimed = (each for each in claimed if _is_above_the_arguments(each, before, after))
    return first, replace(second, objects=new_spans, private=_apart_from(claimed, shared))


def _room_for_arguments(before: Function, after: Function) -> int:
    """At the bottom of the result's frame."""
    sizes = (each.frame.call_frame_size or 0 for each in (before, after))
    return 0 if _moves_for_calls(after) else max(sizes)


def _is_above_the_arguments(span: Span, before: Function, after: Function) -> bool:
    """Beneath them lie a callee's frame, and whatever `alloca` takes."""
    bottom = _body_of(after).moved(_room_for_arguments(before, after))
    if span.start.base == bottom.base:
        return span.start.offset >= bottom.offset
    return span.start.offset >= -after.frame.size


def call_alignment(function: Function) -> int:
    """The AAPCS wants 8 bytes at a call, and older conventions 4."""
    is_old = function.target.is_darwin or not function.target.may_follow_the_aapcs
    stated = function.ir.module.stack_alignment if function.ir else 0
    return stated or (4 if is_old else CALL_ALIGNMENT)


def _misaligns_calls(function: Function) -> bool:
    alignment = min(call_alignment(function), CALL_ALIGNMENT)
    is_off = function.frame.size % alignment and not _is_realigned(function)
    return bool(is_off) and _calls_by_the_convention(function)


def _owes_a_realignment(function: Function) -> bool:
    """As a handler of interrupts does."""
    attributes = function.ir.attributes if function.ir else ""
    is_asked = "alignstack" in attributes and "no-realign-stack" not in attributes
    return is_asked and not _is_realigned(function) and _calls_by_the_convention(function)


def _calls_by_the_convention(function: Function) -> bool:
    """A few helpers, which have no register mask, do with any alignment."""
    calls = (each.op for each in function.instructions() if each.op.flow is CALL)
    return any(op.clobbers and not outlined_callee(op) for op in calls)


def layout_fault(before: Function, after: Function) -> str:
    """Why the result's frame table cannot stand for the original's; empty if it can."""
    new = after.frame
    is_laid_out = writes_prologue(before, after)
    if is_laid_out and _misaligns_calls(after):
        return f"its frame of {new.size} bytes leaves sp misaligned at calls"
    if is_laid_out and _owes_a_realignment(after):
        return "it may be entered with sp misaligned, and does not realign it for its calls"
    used = {
        str(each.value)
        for instruction in before.instructions()
        if "f" in instruction.op.kinds and not instruction.op.is_debug
        for each in instruction.op.operands
    }
    own = (each for each in before.frame.objects.values() if not each.is_spill_slot)
    if is_laid_out and not new.is_laid_out and any(e.name in used and not e.is_fixed for e in own):
        return "it does not say where it keeps the original's objects"
    reserved = _room_for_arguments(before, after)
    for name, old in before.frame.objects.items():
        found = new.objects.get(name)
        if old.is_fixed or name not in used:
            continue
        if old.is_spill_slot and not found and returns_twice(before):
            return f"{name} has been merged, though a call may return twice and need it again"
        if old.is_spill_slot and not (is_laid_out and found and found.size == old.size):
            continue  # slots have been merged, and the proof follows what they hold
        if found and (found.size < old.size or found.alignment < old.alignment):
            return f"{name} has become smaller or less aligned"
        if found and is_laid_out and old.size and found.offset < reserved - new.size:
            return f"{name} lies where calls take their arguments from"
    return _overlap(before, after, used) if is_laid_out else ""


def _overlap(before: Function, after: Function, used: set[str]) -> str:
    """The original is run with its objects where the result has them, so they must lie apart."""
    old, new = before.frame.objects, after.frame.objects
    own = [name for name in used if name in old and not old[name].is_fixed]
    if not returns_twice(before):
        own = [name for name in own if not old[name].is_spill_slot]
    placed = [new[name] for name in own if name in new and old[name].size]
    placed = [each for each in placed if not each.is_variable_sized]
    placed.sort(key=lambda each: (each.offset, each.name))
    for lower, upper in pairwise(placed):
        if lower.offset + lower.size > upper.offset:
            return f"{upper.name} overlaps {lower.name}"
    fixed = [each.offset for each in old.values() if each.is_fixed]
    if placed and placed[-1].offset + placed[-1].size > min([0, *fixed]):
        return f"{placed[-1].name} lies among the arguments"
    return ""
