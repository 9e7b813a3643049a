"""An interrupt may overwrite whatever lies below `sp`, so the result may not let it stray."""

from collections.abc import Iterable
from itertools import pairwise

from emulator.kernel.state import SP_UNIT, Path, is_below
from isa.terms.term import Term, subterms


def _is_derived(pointer: Term, sources: tuple[Term, Term]) -> bool:
    return any(each in sources for each in subterms([pointer], lambda _: True))


def _is_at_most(pointer: Term, others: Iterable[Term]) -> bool:
    return any(pointer.base is each.base and not is_below(each, pointer) for each in others)


def _peaks(pointers: tuple[Term, ...]) -> list[Term]:
    triples = zip(pointers, pointers[1:], pointers[2:], strict=False)
    return [now for old, now, new in triples if is_below(old, now) and is_below(new, now)]


def strays(path: Path) -> bool:
    """Into the caller's frame, up and down again over shared objects, or off the stack."""
    before, after = path.sides
    addresses, taken = path.overlaps.addresses, after.stack_pointers
    known, entry_sp = before.stack_pointers or (before.values[SP_UNIT],), addresses.entry_sp
    for earlier, now in pairwise(taken):
        is_astray = now.base is not earlier.base and not _is_derived(now, (entry_sp, earlier.base))
        if (is_astray or is_below(entry_sp, now)) and not _is_at_most(now, known):
            return True
    peaks = () if addresses.is_all_private else _peaks(taken)
    return not all(_is_at_most(each, [known[0], *_peaks(known)]) for each in peaks)
