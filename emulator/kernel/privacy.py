"""The check of a guess: that nothing but the function itself can reach a frame that has no table.

Its words are then private, like registers. That is so while the frame's address stays where the
kernel can follow it: each term that is made from `sp` is `sp` at the entry plus a constant, and
lies only in registers and private words. The processor and the cuts hold each step and each join
to that. Here are the rules for events, at which the world could learn the address or use it.
"""

from collections.abc import Iterator

from emulator.code.step import Step
from emulator.kernel.addresses import Addresses, given_in
from emulator.kernel.escapes import may_look, shown_by
from emulator.kernel.failures import Obligation, Obstacle
from emulator.kernel.relation import BEFORE
from emulator.kernel.state import SP_UNIT, Event, Path, Side, is_below
from isa.conditions import members
from isa.registers import CALLEE_SAVED, LR
from isa.row import CALL, EXITS, Flow
from isa.terms.term import Term

_SAVED = frozenset(members(CALLEE_SAVED | LR))


def _escapes(addresses: Addresses, state: Side, step: Step, event: Event) -> bool:
    leaves = step.flow in EXITS and step.flow is not Flow.TRAP
    if leaves and is_below(state.values[SP_UNIT], addresses.entry_sp):
        return True  # the frame outlives the function
    if step.flow is CALL and state.values[SP_UNIT].base is not addresses.entry_sp:
        return True  # so we cannot tell which words are its arguments
    return may_look(step) or any(map(addresses.is_made_from_sp, shown_by(state, step, event)))


def _is_saved_register(word: Term | None) -> bool:
    """No prototype makes an argument of what the caller had in one of these."""
    return word is not None and given_in(word) in _SAVED


def _argument_offsets(path: Path) -> list[int]:
    """From `sp` at a call, of the private words that the callee may take. Without a signature,
    those are all that the original has written beneath its saved registers."""
    addresses, state = path.overlaps.addresses, path.sides[BEFORE]
    sp = state.values[SP_UNIT]
    depth = (addresses.entry_sp - sp).offset if is_below(sp, addresses.entry_sp) else 0
    size = addresses.programs[BEFORE].stack_arguments_at(state.position)
    if size is not None:
        return list(range(0, min(size, depth + 4), 4))
    words = (each for each in state.values if isinstance(each, Term) and each.base is sp.base)
    held = (each for each in words if not is_below(each, sp))
    offsets: list[int] = []
    for offset in sorted((each - sp).offset for each in held):
        if _is_saved_register(state.values[sp + offset]):
            break
        offsets.append(offset)
    else:
        offsets.append(depth)  # and so on, into the caller's frame
    return offsets


def _of_arguments(path: Path) -> Iterator[Obligation]:
    addresses, (before, after) = path.overlaps.addresses, path.sides
    old_sp, new_sp = before.values[SP_UNIT], after.values[SP_UNIT]
    is_stated = addresses.programs[BEFORE].stack_arguments_at(before.position) is not None
    obstacle = Obstacle.REGISTER if is_stated else Obstacle.UNDECLARED_ARGUMENT
    for offset in _argument_offsets(path):
        subject = f"the word at sp+{offset}"
        one, two = before.values.get(old_sp + offset), after.values.get(new_sp + offset)
        if not is_below(old_sp + offset, addresses.entry_sp):
            yield Obligation(old_sp.equals(new_sp), obstacle, subject)
        elif any(addresses.is_made_from_sp(each) for each in (one, two) if each is not None):
            yield Obligation(addresses.terms.zero, Obstacle.FRAME_ESCAPES)
        elif one is not None or old_sp + offset in before.forgotten:
            claim = addresses.terms.zero if one is None or two is None else one.equals(two)
            yield Obligation(claim, obstacle, subject)


def of_event(path: Path, events: tuple[Event, Event]) -> Iterator[Obligation]:
    addresses = path.overlaps.addresses
    steps = [each.steps[at] for each, at in zip(addresses.programs, path.positions, strict=True)]
    if any(_escapes(addresses, *each) for each in zip(path.sides, steps, events, strict=True)):
        yield Obligation(addresses.terms.zero, Obstacle.FRAME_ESCAPES)
    elif steps[BEFORE].flow is CALL:
        yield from _of_arguments(path)


def clobber(path: Path) -> None:
    """A callee may change its arguments, and whatever lies below them."""
    addresses, offsets = path.overlaps.addresses, _argument_offsets(path)
    for side in path.sides:
        sp = side.values[SP_UNIT]
        side.forget_below(sp)
        for offset in offsets:
            if is_below(sp + offset, addresses.entry_sp):
                name = path.origin, "argument", path.calls, offset
                side.values[sp + offset] = addresses.terms.variable(name)
