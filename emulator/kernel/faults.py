"""The result may fault, for its alignment or by dividing by zero, only where the original does."""

from collections.abc import Iterator
from functools import reduce
from operator import or_

from emulator.code import alignment, places
from emulator.code.stack import CALL_ALIGNMENT
from emulator.kernel.addresses import Addresses
from emulator.kernel.failures import Obstacle
from emulator.kernel.state import Path, Risk
from isa.terms.operators import SUM
from isa.terms.term import Term


def _alignment_of(base: Term, addresses: Addresses) -> int:
    place = addresses.bases.get(base)
    if place and place.kind == places.OBJECT:
        found = addresses.programs[1].function.frame.objects.get(place.name)
        return found.alignment if found else CALL_ALIGNMENT
    if place and place.kind in (places.ENTRY_SP, places.CONSTANT):
        return max(CALL_ALIGNMENT, base.ones & -base.ones)
    if place and places.held_by(place):
        return 4
    return base.ones & -base.ones or 2**32


def _less_its_table(word: Term, addresses: Addresses) -> Term:
    """A jump table is aligned for its entries, and the sides may give it different numbers."""
    for each in word.base.arguments if word.base.operator is SUM else ():
        if each in addresses.bases and addresses.bases[each].kind == places.TABLE:
            return word - each
    return word


def _happens(risk: Risk, multiple: int) -> Term:
    bad = (risk.word & multiple - 1).is_zero().negated() if risk.size else risk.word.is_zero()
    return risk.guard & bad


def _is_implied(risk: Risk, needed: int, other: Risk, promised: int) -> bool:
    """Of two with one base. What lies a multiple away from an aligned address is aligned too."""
    if not (risk.size and other.size):
        return (risk.word, risk.size) == (other.word, other.size)
    return promised >= needed and not (risk.word.offset - other.word.offset) % needed


def claims(path: Path) -> Iterator[tuple[Term, Obstacle]]:
    """Each with what is wrong if it does not hold."""
    addresses = path.overlaps.addresses
    (before, after), (old, new) = (
        addresses.programs,
        (each.risks for each in path.sides),
    )
    twins = {each[:3]: before.steps[each.position] for each in old}
    for risk in new:
        word, size, guard, position = risk
        if twins.get(risk[:3]) is after.steps[position]:
            continue
        needed = alignment.needed(after, position, size)
        rest = _less_its_table(word, addresses)
        if size and not (rest.offset | _alignment_of(rest.base, addresses)) % needed:
            continue
        others = [
            (each, alignment.promised(before, each.position, each.size))
            for each in old
            if each.word.base is word.base
        ]
        guards = [each[0].guard for each in others if _is_implied(risk, needed, *each)]
        if guard not in guards:
            excuses = guards or [_happens(*each) for each in others]
            claim = reduce(or_, excuses, _happens(risk, needed).negated())
            yield claim, Obstacle.MISALIGNED if size else Obstacle.DIVIDES_BY_ZERO
