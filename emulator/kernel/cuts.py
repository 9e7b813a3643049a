"""What holds at a cut: whatever holds on every path that arrives there.

A location that has one term on all arrivals keeps it. Any other gets a new variable, which it
shares with each location, of either side, that differs from it by one constant on all arrivals. So
from `(r4, r0') = (0, 4)` and `(x + 1, x + 5)` comes `(v, v + 4)`. Or it keeps one of `formulas`.

A term that is kept names no variable that arises at this cut or later, since it is part of every
arrival, and one of those is by a path that has not been here before.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import chain
from operator import itemgetter, or_

from emulator.kernel import stack_pointer
from emulator.kernel.escapes import escaped_with
from emulator.kernel.failures import Failure, Obstacle, Trouble
from emulator.kernel.formulas import CutValue, formula_for
from emulator.kernel.memory import Memory
from emulator.kernel.processor import ones_of, units_in
from emulator.kernel.relation import AFTER, BEFORE
from emulator.kernel.state import FORGOTTEN, MEMORY, Location, Path, Side
from isa.terms.operators import WORD
from isa.terms.term import Term

MOST_FACTS = 24
_MOST_RELAPSES = 3  # since a formula may hold just when it is not kept

_location_of = itemgetter(0)

Rank = tuple[tuple[int, int], tuple[int, int]]  # of its position on each side
_Column = tuple[Term | None, ...]  # a location's term on each arrival; None where it is undefined
_Columns = dict[Location, _Column]


@dataclass(eq=False)
class Cut:
    name: Hashable
    rank: Rank
    arrivals: dict[Hashable, list[Path]] = field(default_factory=dict)  # by where they began
    keeps_formulas: bool = False
    latches: set[Hashable] = field(default_factory=set)  # origins of the arrivals from round a loop
    is_due: bool = False  # for an update
    guesses: Sequence[Path] = ()  # that stand in for those arrivals, for a time
    guesses_left: int = 0
    widening: Sequence[Path] = ()  # guesses that are kept beside the real arrivals
    state: Path | None = None
    earlier: Path | None = None  # the state before that
    relapses: int = 0  # how often it has gone back to the earlier one
    targets: list[Hashable] = field(default_factory=list)  # where its last exploration arrived
    departures: int = 0  # how often it has ceased to arrive somewhere
    failure: Failure | None = None  # the first that this met

    @property
    def entering(self) -> Path:
        """The first arrival that is not from round a loop."""
        return next(some[0] for origin, some in self.arrivals.items() if origin not in self.latches)

    def update(self) -> Path | None:
        """What holds now, if that has changed."""
        self.is_due = False
        left_out = self.latches if self.guesses else ()
        arrivals = [
            e for origin, some in self.arrivals.items() if origin not in left_out for e in some
        ]
        old, new = self.state, _joined(self, [*arrivals, *self.guesses, *self.widening])
        if old and (old.sides, old.facts.truths) == (new.sides, new.facts.truths):
            return None
        self.relapses += bool(self.earlier and self.earlier.sides == new.sides)
        self.earlier, self.state = old, new
        return new.copy()


def _column(side: int, states: list[Side], location: Location) -> _Column:
    """Only the original can leave a value open. What else has no term equals nothing."""
    column = tuple([each.values.get(location) for each in states])
    if None not in column:
        return column
    garbage = states[0].memory.version.terms.variable((FORGOTTEN, side, location))
    return tuple(
        garbage if term is None and (side == AFTER or location in each.forgotten) else term
        for term, each in zip(column, states, strict=True)
    )


def _differing(side: int, states: list[Side], undefined: int = 0) -> _Columns:
    """The locations that do not have one term throughout, in an order that always repeats."""
    first = states[0].values
    changed: set[Location] = set(units_in(undefined))
    for each in states[1:]:
        changed.update(map(_location_of, first.items() ^ each.values.items()))
    locations = [location for each in states for location in each.values if location in changed]
    return {location: _column(side, states, location) for location in dict.fromkeys(locations)}


def _fill_in(
    location: Location, column: _Column, free: list[bool], arrivals: list[Path]
) -> _Column:
    """Where the original is undefined, let it have what makes it equal to a result's location."""
    results = [each.sides[AFTER] for each in arrivals]
    bound = [
        (term, e.values)
        for term, e, is_free in zip(column, results, free, strict=True)
        if not is_free
    ]
    term, values = bound[0] if bound else (None, results[0].values)
    holders = [at for at, each in values.items() if each is term or not bound]
    if len(holders) > 1:
        # One that holds another of the original's values there is more likely that one's home.
        old, new = arrivals[free.index(True)].sides
        taken = {each for at, each in old.values.items() if at != location}
        holders.sort(key=lambda at: new.values.get(at) in taken)
    for candidate in chain([location], holders):
        is_held = any(candidate in each.values for each in results)
        if is_held and all(values.get(candidate) is term for term, values in bound):
            return _column(AFTER, results, candidate)
    return column


def _columns(arrivals: list[Path]) -> tuple[_Columns, _Columns]:
    originals, results = ([each.sides[side] for each in arrivals] for side in (BEFORE, AFTER))
    undefined = reduce(or_, [each.undefined for each in originals])
    columns = _differing(BEFORE, originals, undefined)
    for location, column in columns.items():
        bit = 1 << location if isinstance(location, int) else 0
        if None in column or bit & undefined:
            pairs = zip(column, originals, strict=True)
            free = [term is None or bool(each.undefined & bit) for term, each in pairs]
            columns[location] = _fill_in(location, column, free, arrivals)
    return columns, _differing(AFTER, results)


@dataclass(eq=False)
class _Class:
    """Locations that differ by constants."""

    column: _Column  # of the first
    term: Term  # that the first gets
    members: list[tuple[int, Location, int]] = field(default_factory=list)  # with their distances


def _classes(
    cut: Cut, columns: tuple[_Columns, _Columns], joined: tuple[Side, Side]
) -> list[_Class]:
    """A location that turns out to have one term throughout is given that."""
    classes: dict[Hashable, _Class] = {}
    for side in (BEFORE, AFTER):
        for location, column in columns[side].items():
            known, ones = [each for each in column if each is not None], ones_of(location)
            if column.count(known[0]) == len(column):
                joined[side].values[location] = known[0]
                continue
            offset = known[0].offset if ones == WORD else 0
            key = ones, *[None if e is None else (e.base, e.offset - offset & WORD) for e in column]
            if not (found := classes.get(key)):
                # In a loop, to widen step by step would take an iteration for each step.
                terms, name = known[0].terms, (cut.name, side, location)
                if len(known) == len(column) and not (cut.latches or cut.widening):
                    variable = terms.variable_for(name, known, ones)
                else:
                    variable = terms.variable(name, ones)
                found = classes[key] = _Class(column, variable)
            first = next(each for each in found.column if each is not None)
            found.members.append((side, location, offset - first.offset if key[0] == WORD else 0))
    return list(classes.values())


def _keep_formulas(classes: list[_Class], known: list[CutValue], kept: set[Term]) -> None:
    columns = ((tuple([e for e in each.column if e is not None]), each) for each in classes)
    whole = [(instances, each) for instances, each in columns if None not in each.column]
    whole.sort(key=lambda each: max(term.base.number for term in each[0]))
    for instances, each in whole:
        if (formula := formula_for(instances, known, kept)) is not None:
            each.term = formula
        known.append(CutValue(each.term, instances))


def _joined(cut: Cut, arrivals: list[Path]) -> Path:
    first, addresses = arrivals[0], arrivals[0].overlaps.addresses
    memories = [each.sides[BEFORE].memory for each in arrivals]
    memory, known = memories[0], []
    if memories.count(memory) < len(memories):
        memory = Memory(addresses.terms.variable((cut.name, MEMORY)))
        if not any(each.stores for each in memories):
            known.append(CutValue(memory.version, tuple(each.version for each in memories)))
    before, after = (Side(each.position, each.values.copy(), memory) for each in first.sides)
    columns = _columns(arrivals)
    classes = _classes(cut, columns, (before, after))
    if classes and cut.keeps_formulas and cut.relapses < _MOST_RELAPSES:
        sides = zip((before, after), columns, strict=True)
        kept = {e.base for side, some in sides for at, e in side.values.items() if at not in some}
        _keep_formulas(classes, known, kept)
    for each in classes:
        for side, location, distance in each.members:
            (before, after)[side].values[location] = each.term + distance
    if addresses.is_all_private:
        differing = (term for each in classes for term in each.column if term is not None)
        if any(map(addresses.is_made_from_sp, differing)):
            before.trouble = Trouble(Obstacle.FRAME_ESCAPES)

    originals = [each.column for each in classes if each.members[0][0] == BEFORE]
    before.undefined, before.spare_loads = -1, first.sides[BEFORE].spare_loads
    truths = dict(list(first.facts.truths.items())[-MOST_FACTS:])
    for index, path in enumerate(arrivals):
        old, new = path.sides
        lost = [word for each in originals if (word := each[index]) is not None]
        before.escaped = max(before.escaped, escaped_with(addresses, old, lost))
        after.had_risen |= stack_pointer.has_risen(path)
        if old.stack_pointers and any(stack_pointer.rises(path, BEFORE)):
            before.spare_loads = frozenset()  # they may be of what now lies below `sp`
        before.undefined &= old.undefined
        before.spare_loads &= old.spare_loads
        before.may_have_arguments |= old.may_have_arguments
        before.forgotten |= old.forgotten
        after.forgotten |= new.forgotten
        truths = {e: truth for e, truth in truths.items() if path.facts.truths.get(e) is truth}
    for joined in (before, after):
        joined.forgotten = joined.forgotten.difference(joined.values)
    overlaps = type(first.overlaps)(addresses, first.overlaps.aliasing)
    return Path(cut.name, (before, after), type(first.facts)(truths), overlaps)
