"""What holds at a cut: whatever holds on every path that arrives there.

A location that has one term on all arrivals keeps it. Any other gets a new variable, which it
shares with each location, of either side, that differs from it by one constant on all arrivals. So
from `(r4, r0') = (0, 4)` and `(x + 1, x + 5)` comes `(v, v + 4)`.

A term that is kept names no variable that arises at this cut or later, since some arrival is by a
path that has not been here before.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import reduce
from itertools import chain
from operator import attrgetter, itemgetter, or_

from emulator.kernel.facts import Facts
from emulator.kernel.failures import Obstacle, Trouble
from emulator.kernel.memory import Memory, Overlaps
from emulator.kernel.processor import ones_of, units_in
from emulator.kernel.relation import AFTER, BEFORE
from emulator.kernel.state import FORGOTTEN, MEMORY, Location, Path, Side
from isa.terms.operators import WORD
from isa.terms.term import Term

MOST_FACTS = 24
_WIDTHS = (1, 0xFF, 0xFFFF, WORD)

_location_of, _ones_of = itemgetter(0), attrgetter("ones")

Rank = tuple[tuple[int, int], tuple[int, int]]  # of its position on each side
_Column = tuple[Term | None, ...]  # a location's term on each arrival; None where it is undefined


@dataclass
class Cut:
    name: Hashable
    rank: Rank
    arrivals: dict[Hashable, list[Path]] = field(default_factory=dict)  # by where they began
    is_in_a_loop: bool = False
    is_due: bool = False  # for an update
    guess: Path | None = None  # at an arrival from round a loop, until there is one
    state: Path | None = None

    def update(self) -> Path | None:
        """What holds now, if that has changed."""
        self.is_due = False
        arrivals = [each for some in self.arrivals.values() for each in some]
        old, new = self.state, _joined(self, [*arrivals, self.guess] if self.guess else arrivals)
        if old and (old.sides, old.facts.truths) == (new.sides, new.facts.truths):
            return None
        self.state = new
        return new.copy()


def _column(sides: list[Side], location: Location) -> _Column:
    return tuple([each.values.get(location) for each in sides])


def _differing(sides: list[Side], undefined: int = 0) -> dict[Location, _Column]:
    """The locations that do not have one term throughout, in an order that always repeats."""
    first = sides[0].values
    changed: set[Location] = set(units_in(undefined))
    for each in sides[1:]:
        changed.update(map(_location_of, first.items() ^ each.values.items()))
    locations = [location for each in sides for location in each.values if location in changed]
    return {location: _column(sides, location) for location in dict.fromkeys(locations)}


def _with_garbage(side: int, location: Location, column: _Column, sides: list[Side]) -> _Column:
    """Only the original can leave a value open. What else has no term equals nothing."""
    terms = sides[0].memory.version.terms
    garbage = terms.variable((FORGOTTEN, side, location))
    return tuple(
        garbage if term is None and (side == AFTER or location in each.forgotten) else term
        for term, each in zip(column, sides, strict=True)
    )


def _fill_in(location: Location, column: _Column, free: list[bool], results: list[Side]) -> _Column:
    """Where the original is undefined, let it have what makes it equal to a result's location."""
    bound = [
        (term, side.values)
        for term, side, is_free in zip(column, results, free, strict=True)
        if not is_free
    ]
    term, values = bound[0] if bound else (None, results[0].values)
    holders = (at for at, each in values.items() if each is term or not bound)
    for candidate in chain([location], holders):
        if all(values.get(candidate) is term for term, values in bound):
            found = _column(results, candidate)
            if found.count(None) < len(found):
                return _with_garbage(AFTER, candidate, found, results)
    return column


def _joined(cut: Cut, arrivals: list[Path]) -> Path:
    first = arrivals[0]
    terms = first.overlaps.addresses.terms
    sides = [each.sides[BEFORE] for each in arrivals], [each.sides[AFTER] for each in arrivals]
    masks = [each.undefined for each in sides[BEFORE]]
    undefined = reduce(or_, masks)
    columns = _differing(sides[BEFORE], undefined), _differing(sides[AFTER])
    for side in (BEFORE, AFTER):
        for location, column in columns[side].items():
            if None in column:
                columns[side][location] = _with_garbage(side, location, column, sides[side])
    addresses = first.overlaps.addresses
    differing = (e for some in columns for each in some.values() for e in each if e is not None)
    loses_the_frame = addresses.is_all_private and any(map(addresses.is_made_from_sp, differing))
    for location, column in columns[BEFORE].items():
        bit = 1 << location if isinstance(location, int) else 0
        if None in column or bit & undefined:
            free = [
                term is None or bool(mask & bit) for term, mask in zip(column, masks, strict=True)
            ]
            columns[BEFORE][location] = _fill_in(location, column, free, sides[AFTER])

    classes: dict[Hashable, Term] = {}
    commons: dict[tuple[_Column, int], Term] = {}

    def common(side: int, location: Location, column: _Column) -> Term:
        key = column, ones_of(location)
        if (term := commons.get(key)) is None:
            term = commons[key] = generalised((cut.name, side, location), *key)
        return term

    def generalised(name: Hashable, column: _Column, ones: int) -> Term:
        known = [each for each in column if each is not None]
        if column.count(known[0]) == len(column):
            return known[0]
        offset = known[0].offset if ones == WORD else 0
        key = ones, *[None if e is None else (e.base, e.offset - offset & WORD) for e in column]
        if key not in classes:
            # In a loop, to widen step by step would take an iteration for each step.
            if len(known) == len(column) and not (cut.is_in_a_loop or cut.guess):
                widest = max(map(_ones_of, known))
                ones &= next(width for width in _WIDTHS if widest <= width)
            classes[key] = terms.variable(name, ones) - offset
        return classes[key] + offset

    memory = first.sides[BEFORE].memory
    if any(each.sides[BEFORE].memory != memory for each in arrivals):
        memory = Memory(terms.variable((cut.name, MEMORY)))
    before, after = (
        Side(
            first.sides[side].position,
            first.sides[side].values
            | {location: common(side, location, each) for location, each in columns[side].items()},
            memory,
        )
        for side in (BEFORE, AFTER)
    )
    if loses_the_frame:
        before.trouble = Trouble(Obstacle.FRAME_ESCAPES)
    before.undefined = masks[0]
    before.may_have_arguments = any(each.may_have_arguments for each in sides[BEFORE])
    for joined, arriving in zip((before, after), sides, strict=True):
        joined.forgotten = joined.forgotten.union(*{each.forgotten for each in arriving})
    truths = dict(list(first.facts.truths.items())[-MOST_FACTS:])
    for each, mask in zip(arrivals, masks, strict=True):
        before.undefined &= mask
        truths = {
            term: truth for term, truth in truths.items() if each.facts.truths.get(term) is truth
        }
    overlaps = Overlaps(addresses, first.overlaps.aliasing)
    return Path(cut.name, (before, after), Facts(truths), overlaps)
