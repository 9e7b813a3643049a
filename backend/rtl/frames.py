"""A function's frame, as the register allocator has laid it out.

    | arguments on the stack         |
    +--------------------------------+  <- sp at the entry
    | arguments from registers       |
    +--------------------------------+  <- GCC's argument pointer
    | saved registers: private       |
    +--------------------------------+  <- GCC's frame pointer
    | variables; spill slots: private|
    | arguments of calls             |
    +--------------------------------+  <- sp in the body

The allocator has already turned both pointers into offsets from `sp`, and its dump says which. So
all this is a part of the original, and the prologue has to agree with it.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from backend.binary.image import GapError
from backend.mir.header import PRINTED_BY_LLC, REALIGNS_FIRST
from backend.rtl.dumps import Elimination
from backend.rtl.listing import FunctionKind, ListedFunction
from backend.rtl.modes import SP, size_of
from backend.rtl.syntax import SPILL_SLOTS, Rtx
from isa.terms.intervals import pairs, union_of

_SAVED_AREA = "spill-slot, callee-saved-register: '$lr'"


class FrameSizes(NamedTuple):
    """Distances count down from `sp` at the entry."""

    size: int
    saved: range  # as offsets from there
    frame_pointer: tuple[int, int] | None  # its register, and its distance


def layout_of(eliminations: Iterable[Elimination], listed: ListedFunction) -> FrameSizes:
    """The argument pointer is the one that could have become the frame pointer."""
    table = {(each.source, each.target): each for each in eliminations}
    sources = {each.source for each in table.values()}
    between = next((each for each in table.values() if each.target in sources), None)
    if not between or (between.target, SP) not in table:
        raise GapError("the dump does not say how its frame is laid out")
    saved = range(-listed.spilled_arguments - between.offset, -listed.spilled_arguments)
    ways = (each for each in table.values() if each.source == between.target)
    if not (chosen := next((each for each in ways if each.is_possible), None)):
        raise GapError("the dump does not say which register points to its frame")
    frame_pointer = None if chosen.target == SP else (chosen.target, chosen.offset - saved.start)
    return FrameSizes(table[between.target, SP].offset - saved.start, saved, frame_pointer)


def _spill_slots(accesses: Iterable[Rtx], layout: FrameSizes) -> Iterator[range]:
    for access in accesses:
        attributes = access.operands[1]
        if attributes.expression.startswith(SPILL_SLOTS) and attributes.offset is not None:
            start = layout.saved.start + attributes.offset
            if not -layout.size <= start <= layout.saved.start - size_of(access.mode):
                raise GapError("a spill slot lies outside its frame")
            yield range(start, start + size_of(access.mode))


def frame_keys(
    layout: FrameSizes, listed: ListedFunction, accesses: Iterable[Rtx], returns_twice: bool
) -> str:
    """The table of the frame, as MIR has it. `accesses` are all of the function's."""
    spilled = union_of((each.start, each.stop) for each in _spill_slots(accesses, layout))
    slots = [range(*each) for each in pairs(spilled)]
    private = [*slots, layout.saved]
    bounds = [-layout.size, *(at for each in private for at in (each.start, each.stop)), 0]
    shared = [*map(range, bounds[::2], bounds[1::2])]
    shared.append(range(listed.stack_arguments - listed.spilled_arguments))
    spans = [(each, "default") for each in shared] + [(each, "spill-slot") for each in slots]
    spans += [(layout.saved, _SAVED_AREA if returns_twice else "spill-slot")]
    # Once `sp` is realigned, offsets count from there.
    is_realigned = listed.kind is FunctionKind.REALIGNING
    lines = [
        f"{PRINTED_BY_LLC}: true" if returns_twice else "",
        REALIGNS_FIRST if is_realigned else "",
        "frameInfo:",
        f"  stackSize: {0 if is_realigned else layout.size}",
        f"  maxAlignment: {8 if is_realigned else 4}",
        "  isCalleeSavedInfoValid: true",
        "stack:" if any(span for span, _ in spans) else "stack: []",
    ]
    lines += [
        f"  - {{ id: {index}, offset: {span.start}, size: {len(span)}, type: {kind} }}"
        for index, (span, kind) in enumerate(spans)
        if span
    ]
    return "".join(f"{each}\n" for each in lines if each)
