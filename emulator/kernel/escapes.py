"""Whether the original has let the address of its frame get to where terms do not show it.

Until it has, only a term that is made from that address can point into the frame. Afterwards, so
can any word that was loaded, that the world gave, or that a cut made a variable of.
"""

from collections.abc import Iterable

from emulator.code import places
from emulator.code.step import Step
from emulator.kernel.addresses import Addresses
from emulator.kernel.memory import sources_of
from emulator.kernel.relation import BEFORE
from emulator.kernel.state import SP_UNIT, Escape, Event, Side, is_below
from isa.families.system import may_find_the_stack
from isa.registers import CALLEE_SAVED, SP
from isa.row import CALL, EXITS, OPAQUE, Flow
from isa.terms.term import Term

_FRAME_BASES = places.ENTRY_SP, places.OBJECT


def may_point_into_the_frame(addresses: Addresses, word: Term) -> bool:
    """As far as the term shows."""
    known, pending = addresses.frame_pointers, [word]
    while word not in known:
        term = pending[-1]
        if unknown := [each for each in sources_of(term) if each not in known]:
            pending += unknown
            continue
        is_frame = term in addresses.bases and addresses.bases[term].kind in _FRAME_BASES
        known[pending.pop()] = is_frame or any(known[each] for each in sources_of(term))
    return known[word]


def may_look(step: Step) -> bool:
    """Whether it may find the frame without being given its address."""
    return step.flow in (OPAQUE, Flow.ASM) or may_find_the_stack(step.op.row, step.op.values)


def shown_by(state: Side, step: Step, event: Event) -> list[Term]:
    """The words that the world may learn at an event, other than through memory."""
    shown = [each for each in event.operands if each is not None]
    if step.flow is CALL or step.flow in EXITS:
        given = ~(SP | CALLEE_SAVED & ~step.reads) if step.flow is CALL else ~SP
        shown += [e for at, e in state.values.items() if isinstance(at, int) and given >> at & 1]
    return shown


def escaped_with(addresses: Addresses, state: Side, words: Iterable[Term]) -> Escape:
    """What has escaped once these words are lost to sight, and all that the original has stored."""
    escaped, sp = state.escaped, state.values[SP_UNIT]
    size = addresses.programs[BEFORE].function.frame.call_frame_size
    known = addresses.frame_pointers
    for word in (*words, *[each.value for each in state.memory.stores]):
        if known.get(word, True) and may_point_into_the_frame(addresses, word):
            is_local = size is not None and word.base is sp.base and not is_below(word, sp + size)
            escaped = max(escaped, Escape.LOCALS if is_local or size == 0 else Escape.ARGUMENTS)
    return escaped
