"""Where the accesses of a function go, as far as its symbols and constants decide that.

One forward pass over the meanings of its instructions follows each register that holds a number or
an address. What is computed from such values and from unknown ones keeps only where it came from.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from backend.analysis.dataflow import solve
from backend.mir.constants import Address, parse_constant, symbol_name
from backend.mir.instruction import Operation
from backend.mir.model import Function
from backend.mir.operands import DEBUG_USE, DEF, IMPLICIT
from isa.conditions import AL, members
from isa.effects import Tracer
from isa.registers import CORE_UNITS
from isa.row import CALL, EXITS, NEXT
from isa.terms.term import Term, subterms

NUMBER = ""  # the base of a plain number
Site = tuple[int, int]  # a block's number, and an index in it


class Exact(NamedTuple):
    base: str  # a symbol
    offset: int


Derived = frozenset[str]  # the bases that it may have been made from
Held = Exact | Derived
_Registers = dict[int, Held]  # by unit. Nothing is known of the others


class Use(NamedTuple):
    site: Site
    pointer: Held
    size: int  # of an access; 0 where the pointer is handed to a callee or to the caller
    is_stored: bool = False  # the pointer itself, so that we lose sight of it


class _Processor(Tracer):
    def __init__(self, function: Function, is_of_interest: Callable[[int], bool]) -> None:
        super().__init__(sets_flags=False)
        self.function, self.is_of_interest = function, is_of_interest
        self.origins: dict[Term, Held] = {}  # of the variables that stand for something
        self.constants: dict[Term, int] = {}  # the same, for the entries of the pool
        self.before: _Registers = {}
        self.written: dict[int, Term] = {}
        self.uses: list[Use] = []
        self.site, self.op = (0, 0), Operation("KILL")

    def bases_of(self, held: Held | None) -> Derived:
        if not isinstance(held, Exact):
            return held or frozenset()
        is_kept = held.base != NUMBER or self.is_of_interest(held.offset)
        return frozenset([held.base] if is_kept else ())

    def _term(self, held: Held | None) -> Term:
        if held is None:
            return self._unknown()
        if isinstance(held, Exact) and held.base == NUMBER:
            return self.terms.constant(held.offset)
        origin = Exact(held.base, 0) if isinstance(held, Exact) else held
        variable = self.terms.variable(("held", origin))
        self.origins[variable] = origin
        return variable + held.offset if isinstance(held, Exact) else variable

    def held_in(self, term: Term) -> Held:
        if term.value is not None:
            return Exact(NUMBER, term.value)
        if isinstance(origin := self.origins.get(term.base), Exact):
            return Exact(origin.base, term.offset)
        parts = subterms([term], lambda _: True)
        found = [self.bases_of(self.origins.get(each)) for each in parts]
        return frozenset().union(*found, self.bases_of(Exact(NUMBER, term.offset)))

    def _note(self, term: Term, size: int, *, is_stored: bool = False) -> None:
        if pointer := self.held_in(term):
            self.uses.append(Use(self.site, pointer, size, is_stored))

    def read(self, index: int, count: int = 1) -> Sequence[Term]:
        operand = [e for e in self.op.operands if e.kind != "m" and not e.flags & IMPLICIT][index]
        if operand.kind in "in":
            return [self.terms.constant(int(operand.value or 0))]
        if operand.kind == "c":
            variable = self.terms.variable(("constant", operand.value))
            self.constants[variable] = int(operand.value)
            return [variable]
        found = [self._term(self.before.get(each)) for each in members(operand.units)]
        return found or super().read(index, count)

    def write(self, index: int, words: Sequence[Term]) -> None:
        operand = [e for e in self.op.operands if e.kind != "m" and not e.flags & IMPLICIT][index]
        self.written |= dict(zip(members(operand.units), words, strict=False))

    def load(self, address: Term, size: int) -> Term:
        if address.base not in self.constants:
            self._note(address, size)
            return self._unknown()
        text = self.function.constants[self.constants[address.base]]
        pieces = parse_constant(text, self.function.target.is_big_endian).pieces
        if size != 4 or address.offset % 4 or address.offset // 4 >= len(pieces):
            return self._unknown()
        return self._term(_of_piece(pieces[address.offset // 4]))

    def store(self, address: Term, size: int, word: Term) -> None:
        self._note(address, size)
        self._note(word, 0, is_stored=True)

    def step(self, site: Site, op: Operation, before: _Registers) -> _Registers:
        self.site, self.op, self.before, self.written = site, op, before, {}
        outputs = op.defs | op.clobbers
        new: dict[int, Held] = {}
        if op.flow is CALL or op.flow in EXITS:
            for each in op.operands:
                if not each.flags & (DEF | DEBUG_USE):
                    held = filter(None, map(before.get, members(each.units)))
                    self.uses += [Use(site, pointer, 0) for pointer in held]
        elif "s" in op.kinds:  # `movw`, `movt` or `adr`
            address = Exact(*symbol_name(str(op.values[op.kinds.index("s")])))
            new = dict.fromkeys(members(op.defs & CORE_UNITS), address)
        elif op.flow is NEXT and op.row.has_meaning:
            numbers = (each % 2**32 for each in op.values if isinstance(each, int))
            takes_one = any(op.uses >> unit & 1 for unit in before) or any(
                map(self.is_of_interest, numbers)
            )
            if takes_one or not op.uses & CORE_UNITS:
                op.row.execute(self, op.values)
                new = {unit: self.held_in(term) for unit, term in self.written.items()}
        else:
            held = filter(None, map(before.get, members(op.uses)))
            self.uses += [Use(site, self.bases_of(pointer), 1) for pointer in held]
        after = {unit: held for unit, held in before.items() if not outputs >> unit & 1}
        after |= {unit: held for unit, held in new.items() if held}
        return after if op.condition == AL else self.joined(before, after)

    def joined(self, first: _Registers, second: _Registers) -> _Registers:
        found: _Registers = {}
        for unit in first.keys() | second.keys():
            one, two = first.get(unit), second.get(unit)
            if held := one if one == two else self.bases_of(one) | self.bases_of(two):
                found[unit] = held
        return found


def _of_piece(piece: int | Address) -> Held:
    if isinstance(piece, int):
        return Exact(NUMBER, piece)
    return Exact(piece.symbol, piece.offset % 2**32)


def uses_of_pointers(
    function: Function, is_of_interest: Callable[[int], bool] = lambda _: False
) -> list[Use]:
    """What is computed from a number is followed only if that number `is_of_interest`."""
    processor = _Processor(function, is_of_interest)
    blocks = {block.number: block for block in function.blocks}
    uses: dict[int, list[Use]] = {}

    def onward(number: int, registers: _Registers) -> list[tuple[int, _Registers]]:
        processor.uses = uses[number] = []
        for index, instruction in enumerate(blocks[number].instructions):
            registers = processor.step((number, index), instruction.op, registers)
        return [(each, registers) for each in blocks[number].successors]

    entry: dict[int, _Registers] = {each.number: {} for each in function.blocks[:1]}
    solve(entry, onward, processor.joined)
    return [each for found in uses.values() for each in found]
