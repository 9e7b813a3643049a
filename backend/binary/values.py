"""What registers hold, as far as a forward pass over the meanings of instructions can tell.

A value is a number, or a base and an offset. What is computed from such values and from unknown
ones keeps only the bases that it came from.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

from backend.mir.constants import Address, parse_constant, symbol_name
from backend.mir.instruction import Operation
from backend.mir.model import Function
from backend.mir.operands import IMPLICIT, Operand
from isa.conditions import AL, members
from isa.effects import Tracer
from isa.registers import CORE, CORE_UNITS, unit_of
from isa.row import NEXT, Flow
from isa.terms.term import Term, subterms

NUMBER = ""  # the base of a plain number


class Exact(NamedTuple):
    base: str  # a symbol, or whatever the entry state names
    offset: int


Derived = frozenset[str]  # the bases that it may have been made from
Held = Exact | Derived
State = dict[int, Held]  # by unit. Nothing is known of the others
Inputs = tuple[Held | None, ...]  # of an instruction


@cache
def _units_in(mask: int) -> tuple[int, ...]:
    return tuple(members(mask))


class Evaluator(Tracer):
    unknown: Derived = frozenset()  # what a value of which nothing is known is made from

    def __init__(self, function: Function, is_of_interest: Callable[[int], bool]) -> None:
        """What is computed from a number is followed only if that number `is_of_interest`."""
        super().__init__(sets_flags=False)
        self.function, self.is_of_interest = function, is_of_interest
        self.before: State = {}
        self.written: dict[int, Term] = {}
        self._origins: dict[Term, Held] = {}  # of the variables that stand for something
        self._constants: dict[Term, int] = {}  # the same, for the entries of the pool
        self._operands: list[Operand] = []
        self._results: dict[tuple[Operation, Inputs], State] = {}  # since loops come back to them

    def bases_of(self, held: Held | None) -> Derived:
        if not isinstance(held, Exact):
            return held or self.unknown
        is_kept = held.base != NUMBER or self.is_of_interest(held.offset)
        return frozenset([held.base] if is_kept else ())

    def _term(self, held: Held | None) -> Term:
        if isinstance(held, Exact) and held.base == NUMBER:
            return self.terms.constant(held.offset)
        if isinstance(held, Exact):
            variable = self.terms.variable(("base", held.base))
            self._origins[variable] = Exact(held.base, 0)
            return variable + held.offset
        variable = self._unknown()
        self._origins[variable] = held or self.unknown
        return variable

    def held_in(self, term: Term) -> Held:
        if term.value is not None:
            return Exact(NUMBER, term.value)
        if isinstance(origin := self._origins.get(term.base), Exact):
            return Exact(origin.base, term.offset)
        parts = filter(None, map(self._origins.get, subterms([term], lambda _: True)))
        return self.bases_of(Exact(NUMBER, term.offset)).union(*map(self.bases_of, parts))

    def read(self, index: int, count: int = 1) -> Sequence[Term]:
        operand = self._operands[index]
        if operand.kind in "in":
            return [self.terms.constant(int(operand.value or 0))]
        if operand.kind == "c":
            variable = self.terms.variable(("constant", operand.value))
            self._constants[variable] = int(operand.value)
            return [variable]
        found = [self._term(self.before.get(each)) for each in members(operand.units)]
        return found or [self._term(None) for _ in range(count)]

    def write(self, index: int, words: Sequence[Term]) -> None:
        self.written |= dict(zip(members(self._operands[index].units), words, strict=False))

    def register(self, name: str) -> Term:
        return self._term(self.before.get(unit_of(name)) if name in CORE else None)

    def set_register(self, name: str, word: Term) -> None:
        if name in CORE:
            self.written[unit_of(name)] = word

    def jump(self, address: Term) -> None:
        self.set_register("pc", address)

    def havoc(self, *words: Term) -> Term:
        return self._term(None)

    def load_from_memory(self, address: Term, size: int) -> Held | None:
        """From anywhere but the constant pool."""
        return None

    def load(self, address: Term, size: int) -> Term:
        if address.base not in self._constants:
            return self._term(self.load_from_memory(address, size))
        text = self.function.constants[self._constants[address.base]]
        pieces = parse_constant(text, self.function.target.is_big_endian).pieces
        if size != 4 or address.offset % 4 or address.offset // 4 >= len(pieces):
            return self._term(None)
        return self._term(_of_piece(pieces[address.offset // 4]))

    def _may_give_something(self, op: Operation) -> bool:
        if not op.uses & CORE_UNITS or not self.before.keys().isdisjoint(_units_in(op.uses)):
            return True
        return any(self.is_of_interest(each % 2**32) for each in op.values if isinstance(each, int))

    def minds_accesses_by(self, inputs: Inputs) -> bool:
        """Whether a load or a store with these in its registers must be seen each time."""
        return True

    def _results_of(self, op: Operation, inputs: Inputs) -> State:
        if (known := self._results.get((op, inputs))) is not None:
            return known
        self._operands = [e for e in op.operands if e.kind != "m" and not e.flags & IMPLICIT]
        op.row.execute(self, op.values)
        new = {unit: self.held_in(term) for unit, term in self.written.items()}
        is_minded = (op.row.loads or op.row.stores) and self.minds_accesses_by(inputs)
        if op.flow is NEXT and not is_minded and not op.row.also_reads & CORE_UNITS:
            self._results[op, inputs] = new
        return new

    def executed(self, op: Operation, before: State) -> State:
        """The state after it, if its condition holds."""
        self.before, self.written = before, {}
        new: State = {}
        if op.flow is NEXT and "s" in op.kinds:  # `movw`, `movt` or `adr`
            address = Exact(*symbol_name(str(op.values[op.kinds.index("s")])))
            new = dict.fromkeys(members(op.defs & CORE_UNITS), address)
        elif op.flow in (NEXT, Flow.RETURN) and op.row.has_meaning and self._may_give_something(op):
            new = self._results_of(op, tuple(map(before.get, _units_in(op.uses))))
        after = before | new
        for unit in (*_units_in(op.defs | op.clobbers), *new):
            if not new.get(unit):
                after.pop(unit, None)
        return after

    def step(self, op: Operation, before: State) -> State:
        after = self.executed(op, before)
        return after if op.condition == AL else self.joined(before, after)

    def joined(self, first: State, second: State) -> State:
        found = dict(first)
        for unit in {unit for unit, _ in first.items() ^ second.items()}:
            found[unit] = self.bases_of(first.get(unit)) | self.bases_of(second.get(unit))
            if not found[unit]:
                del found[unit]
        return found


def _of_piece(piece: int | Address) -> Held:
    if isinstance(piece, int):
        return Exact(NUMBER, piece)
    return Exact(piece.symbol, piece.offset % 2**32)
