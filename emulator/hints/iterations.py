"""A guess at how a path will come back round a loop that it has just entered.

Without it, a cut learns what a loop changes only by exploring it, and must then do so again.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

from emulator.hints.slots import Slots
from emulator.hints.undefined import Choice
from emulator.kernel.cuts import Cut
from emulator.kernel.facts import Facts
from emulator.kernel.memory import Memory
from emulator.kernel.processor import ones_of, units_in
from emulator.kernel.state import SP_UNIT, Escape, Location, Path, Side
from isa.terms.term import Term

_GUESS = "guess"


_Changing = list[Location]


def _changing(slots: Slots, side: Side) -> _Changing | None:
    """None unless it has come by the head of a loop that it is still in."""
    graph = slots.program.graph
    if (head := graph.loop_around(side.position, side.joins)) is None:
        return None
    units = units_in(graph.written_in_loops[head] & ~(1 << SP_UNIT))
    written = {*units, *slots.written_in_loop(head)}
    phis = slots.program.phis_at(head)
    return [e for e in side.values if e in written or (isinstance(e, tuple) and e[0] in phis)]


def _classes(before: _Changing, after: _Changing) -> Iterator[tuple[Hashable, int, Location]]:
    """Of locations that hold one term now: a name for each that is likely to keep its equals.

    To put too many in one class costs only time. So they go by their registers only if the two
    sides have the same ones.
    """
    are_alike = set(before) == set(after)
    for side, changing in enumerate((before, after)):
        for location in changing:
            yield location if are_alike else None, side, location


def next_iteration(path: Path, slots: Sequence[Slots], choices: Sequence[Choice]) -> Path | None:
    """What the loop writes on both sides is new, and is as equal to the other side's as it was."""
    before, after = map(_changing, slots, path.sides)
    if before is None or after is None:
        return None
    holders: dict[Term, tuple[_Changing, _Changing]] = defaultdict(lambda: ([], []))
    old, new = (each.values for each in path.sides)
    common = {old[each] for each in before}.intersection(new[each] for each in after)
    for side, changing in enumerate((before, after)):
        for location in changing:
            if (term := path.sides[side].values[location]) in common:
                holders[term.base][side].append(location)
    guess, terms = path.copy(), path.overlaps.addresses.terms
    for base, both in holders.items():
        for name, side, location in _classes(*both):
            values = guess.sides[side].values
            fresh = terms.variable((_GUESS, base, name), ones_of(location))
            values[location] = fresh + values[location].offset
    for phi, location in choices:
        if phi not in old:
            fresh = terms.variable((_GUESS, phi))
            guess.sides[0].values[phi] = guess.sides[1].values[location] = fresh
    for each in guess.sides:
        each.memory = Memory(terms.variable(_GUESS))
    guess.facts = Facts({})
    if slots[0].has_shared_locals:
        guess.sides[0].escaped = max(guess.sides[0].escaped, Escape.LOCALS)
    return guess


def as_from_a_new_start(cut: Cut) -> list[Path]:
    """The arrivals from round a loop, with what that left alone as it now is on the way in.

    They began from an earlier state. Without this, a value that the loop does not change would
    differ from its own earlier self, and be forgotten for good.
    """
    first, state = cut.entering, cut.state
    if not state:
        return []
    guesses, has_changed = [], False
    for path in (
        each for origin in cut.arrivals if origin in cut.latches for each in cut.arrivals[origin]
    ):
        guesses.append(guess := path.copy())
        for side, old, entering in zip(guess.sides, state.sides, first.sides, strict=True):
            for location in side.values.keys() & entering.values.keys():
                term = side.values[location]
                if term is old.values.get(location) and term is not entering.values[location]:
                    side.values[location], has_changed = entering.values[location], True
            if side.memory == old.memory:
                side.memory = entering.memory
        guess.facts = first.facts
    return guesses if has_changed else []
