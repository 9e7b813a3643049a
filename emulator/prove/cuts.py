"""What holds at a cut: whatever holds on every path that arrives there.

A location that has one term on all arrivals keeps it. Any other gets a new variable, which it
shares with each location, of either side, that differs from it by one constant on all arrivals. So
from `(r4, r0') = (0, 4)` and `(x + 1, x + 5)` comes `(v, v + 4)`.

A term that is kept names no variable that arises at this cut or later, since some arrival is by a
path that has not been here before.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field
from enum import Enum

from emulator.prove.facts import Facts
from emulator.prove.memory import Memory, Overlaps
from emulator.prove.processor import ones_of
from emulator.prove.relation import AFTER, BEFORE
from emulator.prove.state import MEMORY, Location, Path, Side
from isa.terms.operators import WORD
from isa.terms.term import Term

MOST_FACTS = 24
_WIDTHS = (1, 0xFF, 0xFFFF, WORD)

Rank = tuple[tuple[int, int], tuple[int, int]]  # of its position on each side
_Column = tuple[Term | None, ...]  # a location's term on each arrival; None where it is undefined


class Cuts(Enum):
    """Where paths are cut."""

    AT_JOINS = "few paths, but each forgets how it came"
    AT_LOOPS = "all paths between loop heads"
    NONE = "all paths from the entry, so that each failure may give an input"


@dataclass
class Cut:
    name: Hashable
    rank: Rank
    arrivals: dict[Hashable, list[Path]] = field(default_factory=dict)  # by where they began
    is_in_a_loop: bool = False
    state: Path | None = None

    def update(self) -> Path | None:
        """What holds now, if that has changed."""
        old, new = self.state, _joined(self, [e for some in self.arrivals.values() for e in some])
        if old and (old.sides, old.facts.truths) == (new.sides, new.facts.truths):
            return None
        self.state = new
        return new.copy()


def _columns(arrivals: list[Path], side: int) -> dict[Location, _Column]:
    sides = [each.sides[side] for each in arrivals]
    locations = dict.fromkeys(location for each in sides for location in each.values)
    return {
        location: tuple([each.values.get(location) for each in sides]) for location in locations
    }


def _fill_in(column: _Column, free: list[bool], candidates: list[_Column]) -> _Column:
    """Where the original is undefined, let it have what makes it equal to a result's location."""
    for candidate in candidates:
        if all(is_free or a is b for a, b, is_free in zip(column, candidate, free, strict=True)):
            return candidate
    return column


def _joined(cut: Cut, arrivals: list[Path]) -> Path:
    first = arrivals[0]
    terms = first.overlaps.addresses.terms
    columns = _columns(arrivals, BEFORE), _columns(arrivals, AFTER)
    masks = [each.sides[BEFORE].undefined for each in arrivals]
    for location, column in columns[BEFORE].items():
        bit = 1 << location if isinstance(location, int) else 0
        if None in column or (bit and any(mask & bit for mask in masks)):
            free = [
                term is None or bool(mask & bit) for term, mask in zip(column, masks, strict=True)
            ]
            own = [columns[AFTER][location]] if location in columns[AFTER] else []
            columns[BEFORE][location] = _fill_in(column, free, [*own, *columns[AFTER].values()])

    classes: dict[Hashable, Term] = {}

    def common(side: int, location: Location, column: _Column) -> Term:
        known = [each for each in column if each is not None]
        if column.count(known[0]) == len(column):
            return known[0]
        ones = ones_of(location)
        offset = known[0].offset if ones == WORD else 0
        key = (
            ones,
            *[
                None if each is None else (each.base, each.offset - offset & WORD)
                for each in column
            ],
        )
        if key not in classes:
            # In a loop, to widen step by step would take a lap for each step.
            if len(known) == len(column) and not cut.is_in_a_loop:
                ones &= next(w for w in _WIDTHS if all(each.ones <= w for each in known))
            classes[key] = terms.variable((cut.name, side, location), ones) - offset
        return classes[key] + offset

    memory = first.sides[BEFORE].memory
    if any(each.sides[BEFORE].memory != memory for each in arrivals):
        memory = Memory(terms.variable((cut.name, MEMORY)))
    before, after = (
        Side(
            first.sides[side].position,
            {location: common(side, location, each) for location, each in columns[side].items()},
            memory,
        )
        for side in (BEFORE, AFTER)
    )
    before.undefined = masks[0]
    truths = dict(list(first.facts.truths.items())[-MOST_FACTS:])
    for each, mask in zip(arrivals, masks, strict=True):
        before.undefined &= mask
        truths = {
            term: truth for term, truth in truths.items() if each.facts.truths.get(term) is truth
        }
    overlaps = Overlaps(first.overlaps.addresses, first.overlaps.aliasing)
    return Path(cut.name, (before, after), Facts(truths), overlaps)
