"""Guesses at what corresponds on the two sides. A wrong one can lose a proof, but not give one."""

from collections.abc import Callable

from emulator.code.program import Program
from emulator.kernel.cuts import Cut
from emulator.kernel.processor import ones_of
from emulator.kernel.state import Path
from isa.registers import CORE_UNITS
from isa.row import Flow
from isa.terms.term import Term

_MOST_WAITS = 2
_MOST_GUESSES = 3  # of which location of the original a location of the result is equal to


def stand_alike(path: Path, programs: tuple[Program, Program]) -> bool:
    """Whether two branches seem to be one, where constant conditions cannot tell."""
    tests = []
    for program, position in zip(programs, path.positions, strict=True):
        earlier = (program.steps[at] for at in range(position, -1, -1))
        test = next((e for e in earlier if e.flags_written or e.flow is Flow.ZERO_BRANCH), None)
        numbers = [e.value for e in test.inputs if e.kind == "v"] if test else []
        tests.append((program.steps[position].condition | 1, numbers))
    return tests[0] == tests[1] or Flow.ZERO_BRANCH in [
        each.steps[at].flow for each, at in zip(programs, path.positions, strict=True)
    ]


def is_ahead(path: Path, origin: Cut | None) -> bool:
    """Whether one side has computed what the other is yet to. A cut would forget how."""
    if path.waits >= _MOST_WAITS:
        return False
    one, other = ({each.base for each in side.values.values()} for side in path.sides)
    lonely = {each for each in one ^ other if each.arguments}
    if lonely and origin and origin.state:
        lonely -= {each.base for side in origin.state.sides for each in side.values.values()}
    return bool(lonely)


def unify(path: Path, holds: Callable[[Path, Term], bool]) -> None:
    """Give equal values one term, so that the cut sees that they are equal."""
    old, new = (each.values for each in path.sides)
    common = set(old.values()).intersection(new.values())
    unmatched = [at for at, term in old.items() if term not in common]
    words = [at for at in unmatched if not isinstance(at, int) or CORE_UNITS >> at & 1]
    for location, term in new.items():
        if term not in common or location in unmatched:
            guesses = [location] * (location in old) + words * (ones_of(location) > 1)
            for guess in list(dict.fromkeys(guesses))[:_MOST_GUESSES]:
                claim = term.equals(old[guess])
                if claim.value != 0 and old[guess].ones <= ones_of(location) and holds(path, claim):
                    new[location] = old[guess]
                    break
