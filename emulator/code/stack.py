"""Where a function's frame objects lie, and which part of its frame is private.

Private memory is what no pointer and no callee can reach: spill slots and saved registers. Like a
register, it may hold other values on the two sides. The original's frame table is trusted. The
result's is a hint, which never makes private what the original shares. With no table nothing is
private, unless the kernel can show that all of the frame is.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise, takewhile
from typing import NamedTuple

from backend.mir.frame import FrameObject
from backend.mir.header import REALIGNS_FIRST
from backend.mir.model import Function
from emulator.code.places import ALIGNED_SP, ENTRY_SP, OBJECT, Base, Place
from isa.registers import SP, unit_of
from isa.row import CALL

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

    def may_overlap(self, other: "Span") -> bool:
        """Also where only one lies beneath a realignment, which may skip much or nothing."""
        if self.start.base == other.start.base:
            return self.overlaps(other)
        return _from_the_entry(self).overlaps(_from_the_entry(other))


def _from_the_entry(span: Span) -> Span:
    """All the bytes that it may cover."""
    if span.start.base.kind != ALIGNED_SP:
        return span
    depth, alignment = realignment(span.start.base)
    return Span(AT_ENTRY.moved(span.start.offset - depth - alignment), span.size + alignment)


@dataclass(frozen=True)
class Stack:
    objects: dict[str, Span]
    private: list[Span]
    unchanging: list[Span]  # arguments that nothing writes
    entry: Place = AT_ENTRY  # where `sp` points when the first instruction runs
    moves_for_calls: bool = False  # whether ADJCALLSTACK changes `sp`
    slots: Sequence[Span] = ()  # spill slots that are not private, though nobody else sees them
    homes: Mapping[str, str] = field(default_factory=dict)  # what the result calls its objects
    are_homes_sure: bool = True
    has_table: bool = True
    seems_all_private: bool = False  # a guess at one that has none
    # The register in which it expects the frame's address from a prologue, and that address.
    frame_pointer: tuple[int, Place] | None = None

    @property
    def given(self) -> dict[int, Place]:
        """By register unit, the addresses that it starts with."""
        return dict(filter(None, [(unit_of("sp"), self.entry), self.frame_pointer]))

    @cached_property
    def merged(self) -> set[str]:
        """The objects that share their memory with another."""
        counts = Counter(self.homes.values())
        return {name for name, home in self.homes.items() if counts[home] > 1}

    def place_of(self, place: Place) -> Place:
        span = self.objects.get(place.base.name) if place.base.kind == OBJECT else None
        return span.start.moved(place.offset) if span else place


def returns_twice(function: Function) -> bool:
    """Whether a call that it makes may. Machine code shows that only by the callee's name."""
    if _RETURNS_TWICE.search(function.header):
        return True
    calls = (each.op for each in function.instructions() if each.op.flow is CALL)
    return any(_SETJMP.fullmatch(each.symbol) for each in calls)


def is_realigned(function: Function) -> bool:
    """Then locals lie at no fixed distance from the `sp` of the entry."""
    alignment = function.frame.alignment
    if alignment != CALL_ALIGNMENT:
        return alignment > CALL_ALIGNMENT
    return REALIGNS_FIRST in function.header or any(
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


def body_of(function: Function) -> Place:
    """Where `sp` points once the prologue has run."""
    frame = function.frame
    if is_realigned(function):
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


def spans_of(function: Function) -> dict[str, Span]:
    frame = function.frame
    body = body_of(function) if frame.is_laid_out else None
    aligned = _aligned_saves(function)

    # Those with a local offset form one block, in which code may get from one to another.
    in_block = (each for each in frame.objects.values() if each.local_offset is not None)
    lowest = min(((each.local_offset or 0, each.name) for each in in_block), default=(0, ""))

    def start(each: FrameObject) -> Place:
        if each.is_fixed or (body and each.saved_register and each not in aligned):
            return AT_ENTRY.moved(each.offset)
        if body:
            return body.moved(frame.size + each.offset)
        if each.local_offset is None:
            return Place(Base(OBJECT, each.name))
        return Place(Base(OBJECT, lowest[1]), each.local_offset - lowest[0])

    return {
        name: Span(start(each), each.size)
        for name, each in frame.objects.items()
        if not each.is_variable_sized
    }


def moves_for_calls(function: Function) -> bool:
    frame = function.frame
    is_thumb1 = function.is_thumb and function.target.lacks_thumb2
    largest = _LARGEST_IN_THUMB1 if is_thumb1 else _LARGEST_RESERVED_CALL_FRAME
    has_alloca = any(each.is_variable_sized for each in frame.objects.values())
    return has_alloca or (frame.call_frame_size or 0) > largest


def call_alignment(function: Function) -> int:
    """The AAPCS wants 8 bytes at a call, and older conventions 4."""
    is_old = function.target.is_darwin or not function.target.may_follow_the_aapcs
    stated = function.ir.module.stack_alignment if function.ir else 0
    return stated or (4 if is_old else CALL_ALIGNMENT)
