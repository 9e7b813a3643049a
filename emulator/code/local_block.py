"""Where the original gets from one frame object to another.

LLVM gives objects a `local-offset` so that one base register can serve the loads and stores of
several. MIR does not say whether any does. If none does, the prologue may pad them anew.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from backend.analysis.dataflow import solve
from backend.mir.operands import DEF, Operand
from emulator.code.places import OBJECT, Place
from emulator.code.program import Program
from emulator.code.stack import Span, spans_of
from emulator.code.step import Step
from isa.effects import Tracer
from isa.row import NEXT
from isa.terms.operators import signed
from isa.terms.term import Term

_Holder = int | str | Place  # a register's units, a virtual register, or a word of the frame
_Held = dict[_Holder, Place]


class Crossing(NamedTuple):
    source: str  # the object whose address it starts from
    target: str
    is_access: bool  # or else it only makes the address, which may mean the source's end


def _holder(operand: Operand) -> _Holder:
    return f"{operand.value}.{operand.sub_register}" if operand.kind == "v" else operand.units


class _Follower(Tracer):
    """Carries out one step on the addresses of objects, and knows no other value."""

    def __init__(self, step: Step, held: _Held) -> None:
        super().__init__(step.sets_flags)
        self.step, self.held = step, held
        self.written: dict[_Holder, Place | None] = {}
        self.accessed: list[Place] = []
        self._starts: dict[Term, Place] = {}

    def _term(self, place: Place | None) -> Term:
        if place is None:
            return self._unknown()
        start = self.terms.variable(place.base)
        self._starts[start] = Place(place.base)
        return start + place.offset

    def _place(self, word: Term) -> Place | None:
        start = self._starts.get(word.base)
        return start.moved(signed(word.offset)) if start else None

    def read(self, index: int, count: int = 1) -> Sequence[Term]:
        operand = self.step.explicit[index]
        if operand.kind == "f":
            return [self._term(self.step.place_of(index))]
        if operand.kind in "in":
            return [self.terms.constant(int(operand.value or 0))]
        if operand.units and count == 1:
            return [self._term(self.held.get(_holder(operand)))]
        return super().read(index, count)

    def write(self, index: int, words: Sequence[Term]) -> None:
        self.written[_holder(self.step.explicit[index])] = self._place(words[0])

    def load(self, address: Term, size: int) -> Term:
        if place := self._place(address):
            self.accessed.append(place)
        return self._term(self.held.get(place) if place and size == 4 else None)

    def store(self, address: Term, size: int, word: Term) -> None:
        if place := self._place(address):
            self.accessed.append(place)
            self.written[place] = self._place(word) if size == 4 else None


def _common(first: _Held, second: _Held) -> _Held:
    return {holder: place for holder, place in first.items() if second.get(holder) == place}


def _follow(step: Step, held: _Held) -> tuple[_Held, list[Place]]:
    """What is held after it, and where it loads or stores through a register."""
    op = step.op
    written: dict[_Holder, Place | None] = {
        _holder(each): None for each in op.operands if each.units and each.flags & DEF
    }
    written |= {each: None for each in held if isinstance(each, int) and each & step.writes}
    accessed: list[Place] = []
    takes_an_address = "f" in op.kinds or any(_holder(each) in held for each in step.inputs)
    if op.row.is_phi or op.row.is_copy:
        moves = zip(step.outputs, step.inputs, strict=False)
        written |= {_holder(output): held.get(_holder(source)) for output, source in moves}
    elif takes_an_address and step.flow is NEXT and op.row.has_meaning:
        op.row.execute(follower := _Follower(step, held), op.values)
        written |= follower.written
        accessed = [] if "f" in op.kinds else follower.accessed
    after = {holder: place for holder, place in (held | written).items() if place}
    return (after if step.executes else _common(after, held)), accessed


def _reached(original: Program) -> Iterator[tuple[Place, bool]]:
    """The addresses that it makes from an object's by adding constants, and which it accesses."""

    def onward(position: int, held: _Held) -> list[tuple[int, _Held]]:
        after, _ = _follow(original.steps[position], held)
        return [(each, after) for each in original.graph.successors[position]]

    nothing: _Held = {}
    for position, held in solve({0: nothing}, onward, _common).items():
        yield from ((each, False) for each in held.values())
        yield from ((each, True) for each in _follow(original.steps[position], held)[1])


def crossings(original: Program) -> list[Crossing]:
    spans = spans_of(original.function)
    found = set()
    for place, is_access in set(_reached(original)):
        source = place.base.name
        if source in spans and spans[source].start.base.kind == OBJECT:
            byte = Span(spans[source].start.moved(place.offset), 1)
            targets = (name for name in spans if name != source and byte.overlaps(spans[name]))
            found |= {Crossing(source, target, is_access) for target in targets}
    return sorted(found)
