"""An interrupt may overwrite whatever lies below `sp`, so the result may not let it stray.

Private words are simply forgotten when `sp` rises above them. These rules are for shared memory.
A *peak* is a value to which `sp` rises, and from which it falls again.
"""

from collections.abc import Iterable
from itertools import pairwise

from emulator.kernel.addresses import given_in
from emulator.kernel.escapes import may_look, may_point_into_the_frame, shown_by
from emulator.kernel.relation import AFTER, BEFORE
from emulator.kernel.state import SP_UNIT, Event, Path, Side, Use, is_below
from isa.terms.term import Term, subterms


def _is_derived(pointer: Term, sources: tuple[Term, Term]) -> bool:
    return any(each in sources for each in subterms([pointer], lambda _: True))


def _is_at_most(pointer: Term, others: Iterable[Term]) -> bool:
    return any(pointer.base is each.base and not is_below(each, pointer) for each in others)


def _pointers(state: Side) -> tuple[Term, ...]:
    return state.stack_pointers or (state.values[SP_UNIT],)


def _may_be_below(path: Path, one: Term, other: Term) -> bool:
    """What is realigned or taken by `alloca` lies below the rest of the frame."""
    if one.base is other.base:
        return is_below(one, other)
    return one.base is not path.overlaps.addresses.entry_sp


def rises(path: Path, side: int) -> list[bool]:
    """For each value that `sp` has had, whether it may have come there from below."""
    state = path.sides[side]
    return [state.had_risen, *(_may_be_below(path, *each) for each in pairwise(_pointers(state)))]


def has_risen(path: Path) -> bool:
    """What `had_risen` is to be after an event or a cut, so that no peak hides behind one."""
    old, new = (each.values[SP_UNIT] for each in path.sides)
    return new is not old and not _is_at_most(new, [old]) and rises(path, AFTER)[-1]


def _peaks(path: Path, side: int) -> dict[int, Term]:
    """By how often `sp` had moved."""
    steps = enumerate(zip(rises(path, side), pairwise(_pointers(path.sides[side])), strict=False))
    return {at: now for at, (rose, (now, new)) in steps if rose and _may_be_below(path, new, now)}


def strays(path: Path) -> bool:
    """Into the caller's frame, up and down again over shared objects, or off the stack."""
    known, taken = map(_pointers, path.sides)
    addresses, entry_sp = path.overlaps.addresses, path.overlaps.addresses.entry_sp
    for earlier, now in pairwise(taken):
        is_astray = now.base is not earlier.base and not _is_derived(now, (entry_sp, earlier.base))
        if (is_astray or is_below(entry_sp, now)) and not _is_at_most(now, known):
            return True
    allowed = [known[0], *_peaks(path, BEFORE).values()]
    peaks = () if addresses.is_all_private else _peaks(path, AFTER).values()
    return not all(_is_at_most(each, allowed) for each in peaks)


def _may_lie_below(path: Path, address: Term, pointer: Term) -> bool:
    addresses, base = path.overlaps.addresses, address.base
    if base is pointer.base or base is addresses.entry_sp:
        return _may_be_below(path, address, pointer)
    if may_point_into_the_frame(addresses, address):
        return True
    is_given = given_in(base) in range(SP_UNIT)
    return bool(path.sides[BEFORE].escaped) and not is_given and base not in addresses.bases


def _heights(path: Path, side: int, use: Use, peaks: dict[int, Term]) -> list[Term]:
    """Of `sp`, while the data lies in memory: after a store, and before a load."""
    step = path.overlaps.addresses.programs[side].steps[use.position]
    later = [each for at, each in peaks.items() if at > use.moves and step.stores]
    earlier = [each for at, each in peaks.items() if at < use.moves and step.loads]
    return [_pointers(path.sides[side])[use.moves], *later, *earlier]


def _is_excused(path: Path, use: Use, height: Term) -> bool:
    """By an access of the original there, which takes the same risk or is not to the frame."""
    (before, after), overlaps = path.overlaps.addresses.programs, path.overlaps
    for each in path.sides[BEFORE].uses:
        if each.address is use.address and (each.guard.value or each.guard is use.guard):
            operands = before.instructions[each.position].memory_operands
            is_alike = before.steps[each.position].stores == after.steps[use.position].stores
            heights = _heights(path, BEFORE, each, _peaks(path, BEFORE)) if is_alike else ()
            if _is_at_most(height, heights) or overlaps.aliasing.avoid_the_frame(operands):
                return True
    return False


def exposes_data(path: Path) -> bool:
    """Whether the result may use memory that lies below its `sp`, and above the original's."""
    known, taken = map(_pointers, path.sides)
    if len(known) == 1 and known == taken:
        return False
    higher = {one for one in taken if not all(_is_at_most(one, [each]) for each in known)}
    if not higher or path.overlaps.addresses.is_all_private:
        return False
    peaks = _peaks(path, AFTER)
    return any(
        each in higher
        and _may_lie_below(path, use.address, each)
        and not _is_excused(path, use, each)
        for use in path.sides[AFTER].uses
        for each in _heights(path, AFTER, use, peaks)
    )


def exposes_data_to(path: Path, event: Event) -> bool:
    """The same, by an event of the original's that does not say which memory it uses."""
    addresses, (before, after) = path.overlaps.addresses, path.sides
    step = addresses.programs[BEFORE].steps[before.position]
    if _is_at_most(after.values[SP_UNIT], [before.values[SP_UNIT]]) or not may_look(step):
        return False
    shown = shown_by(before, step, event)
    return bool(before.escaped) or any(may_point_into_the_frame(addresses, e) for e in shown)
