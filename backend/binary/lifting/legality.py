"""The instructions of a routine that its core cannot execute."""

from collections.abc import Iterator

from backend.binary.instructions.branches import special
from backend.binary.lifting.items import Item
from backend.binary.lifting.walk import RoutineWalk
from backend.binary.provenance import Illegal
from isa.conditions import AL
from isa.cores import Feature, lack_of

_OF_CONTROL = dict.fromkeys(["it", "tbb", "tbh"], Feature.V6T2) | {"blx": Feature.V5T}
_OF_CONTROL |= dict.fromkeys(["cbz", "cbnz"], Feature.BASELINE)


def _needs(item: Item, lacking: Feature) -> Feature:
    """Branches and literal loads are read as one opcode for all cores, so they go by their text."""
    op, statement = item.op, item.statement
    control = special(statement.mnemonic)
    found = _OF_CONTROL.get(control.name, Feature.NONE) if control else Feature.NONE
    if statement.is_thumb and item.condition != AL and not (control and control.name == "b"):
        found |= Feature.V6T2  # for its IT block
    if op and not control and (item.is_as_written or op.row.operation in ("movw", "movt")):
        found |= op.row.needs_for(op.values)
    if Feature.NEON in found and Feature.MVE not in lacking:  # which spells much alike
        return Feature.NONE
    return found


def illegal_instructions(walk: RoutineWalk) -> Iterator[Illegal]:
    for statement, problem in walk.unpredictable:
        yield Illegal(statement.shown, statement.place, statement.line, problem)
    if lacking := walk.image.lacking:
        for item in walk.in_order():
            if problem := lack_of(_needs(item, lacking) & lacking):
                statement = item.statement
                yield Illegal(statement.shown, statement.place, statement.line, problem)
