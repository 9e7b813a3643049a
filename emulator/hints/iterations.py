"""A guess at how a path will come back round a loop that it has just entered.

Without it, a cut learns what a loop changes only by exploring it, and must then do so again.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

from emulator.hints.slots import Slots
from emulator.kernel.facts import Facts
from emulator.kernel.memory import Memory
from emulator.kernel.processor import ones_of, units_in
from emulator.kernel.state import SP_UNIT, Location, Path, Side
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


def next_iteration(path: Path, slots: Sequence[Slots]) -> Path | None:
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
    for each in guess.sides:
        each.memory = Memory(terms.variable(_GUESS))
    guess.facts = Facts({})
    return guess
