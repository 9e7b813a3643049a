"""Which dumps of a function come before register allocation, and which before its prologue."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from backend.errors import InputError
from backend.mir.dump_frames import FrameFacts
from backend.mir.dumps import Listing
from ifcvt.inputs import llvm_passes
from ifcvt.inputs.llvm_passes import ALLOCATORS, ORDER, PROLOGUE
from ifcvt.inputs.unread import Pasted, read
from isa.registers import CALLEE_SAVED

_EARLY, _LATE = ORDER[: ORDER.index(PROLOGUE)], ORDER[ORDER.index(PROLOGUE) + 1 :]
_VIRTUAL_REGISTER = re.compile(r"(?<!\S)%(vreg)?\d")


def pass_of(listing: Listing) -> str:
    return llvm_passes.name_of(listing.pass_title, listing.pass_name)


def ends_allocation(listing: Listing) -> bool:
    return llvm_passes.named(pass_of(listing)) in ALLOCATORS


def from_allocation_on(dumps: list[Listing]) -> list[Listing]:
    """Less those that lead up to a register allocator. The log may hold several compilations."""
    kept, is_early = [], False
    for listing in reversed(dumps):
        if is_early and listing.lines and pass_of(listing) in _LATE:
            is_early = any(_VIRTUAL_REGISTER.search(line) for _, line in listing.lines)
        is_input = ends_allocation(listing) and listing.side == "before"
        if not is_early and not is_input:
            kept.append(listing)
        is_early = is_early or (ends_allocation(listing) and bool(listing.lines))
    return kept[::-1] or dumps


def _awaits_prologue(dump: Pasted, awaited: bool) -> bool:
    """`awaited` says it of the dump before. Failing the name of the pass, the code must tell."""
    listing, name = dump.listing, pass_of(dump.listing)
    if name == PROLOGUE:
        return listing.side == "before"
    if ends_allocation(listing) or (name in _EARLY) != (name in _LATE):
        return name not in _LATE
    if name not in ORDER:
        return awaited
    ops = [each.op for each in read(dump).instructions()]
    if any("frame-setup" in op.flags for op in ops):
        return False
    return awaited or any(op.defs & CALLEE_SAVED or "f" in op.kinds for op in ops)


def with_frames(dumps: list[Pasted]) -> Iterator[Pasted]:
    """Each with what the log shows of its frame: nothing, without a dump that awaits one."""
    facts: FrameFacts | None = None
    for dump in dumps:
        listing = dump.listing
        with suppress(InputError):  # which is reported when the dump is judged
            if listing.lines and listing.is_closed:
                awaited = facts is not None and not facts.is_laid_out
                awaits = _awaits_prologue(dump, awaited)
                if awaits and not awaited:
                    facts = FrameFacts.before_prologue(read(dump), listing.frame_objects)
                elif facts and awaited and not awaits:
                    facts = facts.after_prologue(read(dump))
        yield replace(dump, frame=facts)
