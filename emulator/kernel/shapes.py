"""What most steps come to, worked out once from their meanings, so as not to run those each time.

Most only copy a word, add a constant to it, or load or store there. Most others compute from
registers alone, and the other side or an earlier iteration has often computed the same.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

from backend.memo import memoised
from backend.mir.operands import DEF, UNDEF
from emulator.code.step import Step
from emulator.kernel.processor import units_in
from emulator.kernel.state import FLAG_LOCATIONS
from isa.faults import DIVISIONS
from isa.processor import Processor
from isa.registers import CORE_UNITS, CPSR, FLOAT_UNITS, PC, SP, unit_of
from isa.row import NEXT, Row, Value
from isa.terms.table import Terms
from isa.terms.term import Term

# A step's words are numbered: zero itself, then its inputs, and then what it loads.
_Sum = tuple[int, int]  # a word's number, and a constant to add
_Place = tuple[int, int] | int  # an operand's index and a word of it, or a location
FRAME_OBJECT = -1
_PLAIN_UNITS = (CORE_UNITS | FLOAT_UNITS) & ~PC


@dataclass(eq=False, slots=True)
class Shape:
    """Of all steps that differ only in their registers. Without `sums` it is any computation."""

    inputs: tuple[_Place, ...]
    outputs: tuple[_Place, ...]
    sums: tuple[_Sum, ...] | None
    loads: tuple[tuple[int, int, int], ...]  # the address, and a size
    stores: tuple[tuple[int, int, int, int], ...]  # the same, and the number of the word


class Shortcut(NamedTuple):
    shape: Shape
    inputs: tuple[int, ...]  # locations
    outputs: tuple[int, ...]
    units: int  # all that it reads and writes
    frame_operand: int | None  # whose address is the input at `FRAME_OBJECT`


class _NoShapeError(Exception):
    """The meaning does more than a shape can say."""


class _Recorder:
    """A `Processor` that refuses whatever it does not define."""

    def __init__(self, values: Sequence[Value], sets_flags: bool, is_big_endian: bool) -> None:
        self.terms, self.values = Terms(), values
        self.sets_flags, self.is_big_endian = sets_flags, is_big_endian
        self.inputs: dict[_Place, Term] = {}
        self.writes: list[tuple[_Place, Term]] = []
        self.loads: list[tuple[Term, int, Term]] = []
        self.stores: list[tuple[Term, int, Term]] = []

    def __getattr__(self, name: str) -> None:
        raise _NoShapeError(name)

    def _input(self, place: _Place) -> Term:
        return self.inputs.setdefault(place, self.terms.variable(place))

    def read(self, index: int, count: int = 1) -> Sequence[Term]:
        value = self.values[index]
        if isinstance(value, int) or not value:
            return [self.terms.constant(value or 0)]
        return [self._input((index, word)) for word in range(len(value))]

    def part_of(self, _index: int, word: Term) -> Term:
        return word

    def write(self, index: int, words: Sequence[Term]) -> None:
        self.writes += [((index, at), each) for at, each in enumerate(words)]

    def register(self, name: str) -> Term:
        return self._input(unit_of(name))

    def set_register(self, name: str, word: Term) -> None:
        self.writes.append((unit_of(name), word))

    def flag(self, flag: int) -> Term:
        location = FLAG_LOCATIONS[flag]
        return self.inputs.setdefault(location, self.terms.variable(location, 1))

    def set_flag(self, flag: int, truth: Term) -> None:
        self.writes.append((FLAG_LOCATIONS[flag], truth))

    def load(self, address: Term, size: int) -> Term:
        if self.stores:
            raise _NoShapeError
        self.loads.append((address, size, self.terms.variable(("loaded", len(self.loads)))))
        return self.loads[-1][2]

    def store(self, address: Term, size: int, word: Term) -> None:
        self.stores.append((address, size, word))

    def shape(self) -> Shape:
        words = [self.terms.zero, *self.inputs.values(), *(each[2] for each in self.loads)]
        numbers = {each: number for number, each in enumerate(words)}
        inputs, outputs = tuple(self.inputs), tuple(place for place, _ in self.writes)
        try:
            sums = tuple((numbers[word.base], word.offset) for _, word in self.writes)
            loads = tuple((numbers[at.base], at.offset, size) for at, size, _ in self.loads)
            stores = tuple((numbers[a.base], a.offset, n, numbers[w]) for a, n, w in self.stores)
        except KeyError:
            if self.loads or self.stores:
                raise _NoShapeError from None
            return Shape(inputs, outputs, None, (), ())
        return Shape(inputs, outputs, sums, loads, stores)


@memoised(1 << 15)
def _shape(key: tuple[Row, tuple[Value, ...], bool, bool]) -> Shape | None:
    """In these values, a register is a letter for each of its words."""
    row, values, sets_flags, is_big_endian = key
    recorder = _Recorder(values, sets_flags, is_big_endian)
    try:
        row.execute(cast(Processor, recorder), values)
        return recorder.shape()
    except _NoShapeError:
        return None


@memoised(1 << 17)
def shortcut_for(key: tuple[Step, bool, bool]) -> Shortcut | None:
    """Of a step that is no event: with whether its flags matter, and whether it is big-endian."""
    step, sets_flags, is_big_endian = key
    row, explicit = step.op.row, step.explicit
    if step.flow is not NEXT or step.writes & SP or row.operand_count is None:
        return None
    if row.name in DIVISIONS:  # which takes a risk
        return None
    values: list[Value] = []
    frame_operand = None
    for index, (kind, value, marks, prefix, _, units) in enumerate(explicit):
        if kind == "f" and frame_operand is None:
            frame_operand, value = index, "r"
        elif units and not units & ~_PLAIN_UNITS and marks & (UNDEF | DEF) != UNDEF:
            value = "r" * units.bit_count()
        elif prefix or (kind not in "in" and units != CPSR):
            return None
        values.append(value)
    if not (shape := _shape((row, tuple(values), sets_flags, is_big_endian))):
        return None

    def location(place: _Place) -> int:
        if isinstance(place, int):
            return place
        index, word = place
        return FRAME_OBJECT if index == frame_operand else units_in(explicit[index].units)[word]

    inputs, outputs = tuple(map(location, shape.inputs)), tuple(map(location, shape.outputs))
    return Shortcut(shape, inputs, outputs, step.reads | step.writes, frame_operand)
