"""Carry out one step's meaning on a symbolic state."""

from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from backend.memo import memoised
from backend.mir.instruction import Instruction
from backend.mir.operands import UNDEF, Operand
from emulator import budget
from emulator.code import places
from emulator.code.lanes import lanes_of
from emulator.code.program import Program
from emulator.code.step import Step
from emulator.kernel.addresses import ENTRY, Addresses, Region
from emulator.kernel.failures import Obstacle, Trouble
from emulator.kernel.memory import Memory, SymbolicAccess, initial_contents, part_of, shift_of
from emulator.kernel.relation import AFTER, BEFORE
from emulator.kernel.state import (
    EVENT,
    FLAG_LOCATIONS,
    FORGOTTEN,
    MEMORY,
    PC_UNIT,
    SP_UNIT,
    UNCHANGING,
    Location,
    Path,
    Risk,
    Side,
    Use,
    is_below,
)
from isa import registers
from isa.conditions import AL, members
from isa.faults import DIVISOR
from isa.processor import Processor
from isa.terms.operators import CHOOSE, SUM, WORD
from isa.terms.term import Term

if TYPE_CHECKING:
    from emulator.kernel.solver import Solver

_ZERO_UNIT = registers.unit_of("zr")
_PLAIN = {1 << unit: unit for unit in range(PC_UNIT)}  # the commonest operands, by their units
STATUS_LOCATIONS: dict[Location, int] = {
    registers.unit_of(name): ones for name, ones in registers.STATUS_BITS.items()
}
_ONES = STATUS_LOCATIONS | dict.fromkeys(FLAG_LOCATIONS.values(), 1)


_SHARED, _OF_THE_FRAME = (Region.ELSEWHERE, Region.FRAME), (Region.PRIVATE, Region.FRAME)


def ones_of(location: Location) -> int:
    """The bits that may be set there."""
    return _ONES.get(location, WORD)


def bytes_at(address: Term, size: int) -> list[Term]:
    return [address + at for at in range(size)]


@memoised(1 << 12)
def units_in(mask: int) -> tuple[int, ...]:
    return tuple(members(mask))


def locations_of(operand: Operand, count: int) -> Sequence[Location]:
    """`count` matters only for a virtual register, which does not say how wide it is."""
    if operand.kind != "v":
        return units_in(operand.units)
    if location := _only_location(operand, count):
        return [location]
    return [(str(operand.value), lane) for lane in lanes_of(operand.sub_register)[:count]]


def _only_location(operand: Operand, count: int) -> Location | None:
    """For the commonest operands: a core register, or a virtual one of one word."""
    if operand.kind != "v":
        return _PLAIN.get(operand.units)
    return (str(operand.value), 0) if count == 1 and "." not in operand.suffix else None


def _given(truth: Term, term: Term) -> Term:
    """Its value where that truth value holds."""
    if term.operator is CHOOSE:
        condition, if_true, if_false = term.arguments
        if condition is truth or condition is truth.negated():
            return if_true if condition is truth else if_false
    return term


class AheadError(Exception):
    """The step has not been carried out: see `Ahead`."""


class SymbolicProcessor(Processor):
    """For one side of a proof. `begin` a step, run its meaning, and then `commit`."""

    def __init__(self, addresses: Addresses, side: int) -> None:
        self.addresses, self.side, self.terms = addresses, side, addresses.terms
        self.program: Program = addresses.programs[side]
        self.is_thumb, self.is_big_endian = self.program.is_thumb, addresses.is_big_endian
        # A version of its own, so that to call a load invariant never makes it equal another.
        self._unchanging = self.terms.variable((ENTRY, MEMORY, UNCHANGING))
        self.invariant: dict[Term, int] = {}  # addresses that it calls so, with a position
        self._at_entry = {SP_UNIT: addresses.entry_sp}
        self._addresses: dict[tuple[Operand, str], Term] = {}  # of operands, with referents
        self._minds_arguments = addresses.programs[AFTER].pushes_around_calls
        self._minds_the_writes = (
            addresses.is_all_private or addresses.programs[BEFORE].returns_twice
        )
        self._minds_risks = addresses.programs[AFTER].may_fault
        self.overwritten: dict[Term, int] = {}  # after a call that may return twice, and where
        self.may_pause = False  # before a load, by `AheadError`
        self._impossible: dict[tuple[tuple[Term, bool], ...], bool] = {}
        self._forget_the_last_step()

    def enter(self, path: Path) -> None:
        self.path = path
        self.state: Side = path.sides[self.side]

    def begin(self, step: Step, instruction: Instruction, guard: Term, *, is_seen: bool) -> None:
        """The accesses of a step that `is_seen` are shown to the world, which answers them."""
        self.step, self.instruction, self.guard, self.is_seen = step, instruction, guard, is_seen
        self.operands = step.explicit
        self.is_unordered = False  # as for an `Event`
        self.shown: list[Term | None] = []
        self.sizes: list[int] = []  # of the accesses shown; negative for a store
        self.target: Term | None = None
        self.writes: list[tuple[Location, Term | None]] = []
        self._defined: list[Term] = []  # one term may be read from a place of each kind
        if self._undefined or self._accessed:
            self._forget_the_last_step()

    def _forget_the_last_step(self) -> None:
        """What most steps leave empty."""
        self._undefined: set[Term] = set()
        self._accessed: list[tuple[Term, int]] = []  # which the three below are parts of
        self._frame_accesses: list[Term] = []
        self._used: list[Term] = []  # addresses of shared memory
        self._shared_accesses: list[SymbolicAccess] = []

    def at_entry(self, location: int) -> Term:
        if (term := self._at_entry.get(location)) is None:
            term = self.terms.variable((ENTRY, location), ones_of(location))
            self._at_entry[location] = term
        return term

    def value(self, location: Location) -> Term:
        """What nothing has defined is garbage, which the original may take to be the result's."""
        term = self.state.values.get(location)
        if term is None and location in self.state.forgotten:
            self.path.unknowns += 1
            term = self.terms.variable((self.path.origin, FORGOTTEN, self.path.unknowns))
        elif term is None:
            is_register = isinstance(location, int)
            name = self.path.origin, self.path.events, location, self.side if is_register else None
            term = self.terms.variable(name, ones_of(location))
            if not is_register:
                self._undefined.add(term)
        elif term.operator is CHOOSE and self.guard.value is None:
            return _given(self.guard, term)
        return term

    def words(self, operand: Operand, count: int = 1) -> list[Term]:
        """Of a register."""
        location, state = _only_location(operand, count), self.state
        is_free = operand.flags & UNDEF or operand.units & state.undefined
        if location is not None and location in state.values and not is_free:
            self._defined.append(word := self.value(location))
            return [word]
        if operand.units == registers.PC:
            return [self.terms.variable(("pc", self.side, self.state.position))]
        locations = locations_of(operand, count)
        words = [self.terms.zero if each == _ZERO_UNIT else self.value(each) for each in locations]
        free = self.state.undefined | (~self.step.reads if operand.flags & UNDEF else 0)
        for location, word in zip(locations, words, strict=True):
            if free >> location & 1 if isinstance(location, int) else operand.flags & UNDEF:
                self._undefined.add(word)
            elif isinstance(location, int) or location in self.state.values:
                self._defined.append(word)
        return words

    def is_undefined(self, word: Term) -> bool:
        """Whether this step has read it where the original is free to find anything."""
        return self.side == BEFORE and self._is_garbage(word) and word.value is None

    def _moves_garbage(self, word: Term) -> bool:
        """Only a copy of what is undefined is so too: to mask it, say, leaves fewer values."""
        return self._is_garbage(word) and self.step.only_moves

    def _moves_undefined(self, word: Term) -> bool:
        return self.is_undefined(word) and self.step.only_moves

    def _is_garbage(self, word: Term) -> bool:
        return word in self._undefined and word not in self._defined

    def read(self, index: int, count: int = 1) -> Sequence[Term]:
        operand = self.operands[index]
        if operand.units:
            words, op = self.words(operand, count), self.step.op
            # What a conditional move does not keep matters only if its condition holds.
            if index > 1 and op.row.select_index is not None and op.values[-2] != AL:
                chosen = [_given(self.holds(int(op.values[-2])), each) for each in words]
                self._defined += [each for each in chosen if each not in words]
                return chosen
            return words
        if operand.kind in "in":
            return [self.terms.constant(int(operand.value or 0))]
        return [self.address_at(self.step, index)]

    def address_at(self, step: Step, index: int) -> Term:
        """Of an operand that names a place."""
        key = step.explicit[index], step.referent
        if (address := self._addresses.get(key)) is None:
            place = self.program.stack.place_of(step.place_of(index))
            address = self._addresses[key] = self.addresses.of(place)
        return address

    def part_of(self, index: int, word: Term) -> Term:
        operand = self.operands[index]
        return word.field(*places.part_selected(operand)) if operand.prefix else word

    def write(self, index: int, words: Sequence[Term]) -> None:
        operand = self.operands[index]
        if (location := _only_location(operand, len(words))) is not None:
            self.writes.append((location, words[0]))
        elif operand.units == registers.PC:
            self.jump(words[0])
        else:
            self.writes += zip(locations_of(operand, len(words)), words, strict=True)

    def register(self, name: str) -> Term:
        return self.value(registers.unit_of(name))

    def set_register(self, name: str, word: Term) -> None:
        self.writes.append((registers.unit_of(name), word))

    def flag(self, flag: int) -> Term:
        return self.value(FLAG_LOCATIONS[flag])

    def set_flag(self, flag: int, truth: Term) -> None:
        self.writes.append((FLAG_LOCATIONS[flag], truth))

    def holds(self, condition: int) -> Term:
        """Decided by what the path knows, as a predicate would be."""
        term = self.path.facts.resolve(super().holds(condition))
        truth = self.path.facts.decide(term)
        return term if truth is None else self.terms.constant(truth)

    def expects(self, claim: Term, otherwise: str) -> Term:
        facts = self.path.facts
        truths = (*facts.truths.items(), (facts.resolve(claim), False))
        if facts.decide(truths[-1][0]) or self._is_impossible(truths):
            return self.terms.one
        self.state.trouble = Trouble(Obstacle.EXPECTATION, otherwise)
        return claim

    @cached_property
    def _solver(self) -> "Solver":
        from emulator.kernel.solver import Solver

        return Solver(0, is_big_endian=self.is_big_endian, is_small=True)

    def _is_impossible(self, truths: tuple[tuple[Term, bool], ...]) -> bool:
        if truths not in self._impossible:
            self._solver.allowance = budget.EXPECTATION
            self._impossible[truths] = self._solver.is_impossible(truths)
        return self._impossible[truths]

    def jump(self, address: Term) -> None:
        self.target = address

    def label(self, number: int) -> Term:
        return self.addresses.label(number)

    def address_of(self, symbol: str) -> Term:
        return self.addresses.of_base(places.Base(places.SYMBOL, symbol))

    def result(self, name: Hashable, ones: int = WORD) -> Term:
        """Of the event that this step is. The other side's gets the same."""
        return self.terms.variable((self.path.origin, EVENT, self.path.events, name), ones)

    def havoc(self, *words: Term) -> Term:
        self.shown += words
        self.sizes.append(0)
        if not self.is_seen:  # it only reads the world, which is as the last event left it
            return self.terms.apply((EVENT, len(self.sizes)), self.state.memory.version, *words)
        return self.result(len(self.sizes))

    def show_sp(self) -> None:
        if self.addresses.programs[BEFORE].has_its_final_sp:
            self.shown.append(self.state.values[SP_UNIT])

    def _region(self, address: Term, size: int) -> Region:
        region, entry_sp = self.addresses.region(self.side, address, size), self.addresses.entry_sp
        self._accessed.append((address, size))
        if region in _SHARED:
            self._used.append(address)
        if region in _OF_THE_FRAME:
            self._frame_accesses.append(address)
        elif address.base.operator is SUM and entry_sp in address.base.arguments:
            self._frame_accesses.append(entry_sp + address.offset)  # the start of an array
        if region is Region.UNCLEAR:
            self.state.trouble = Trouble(Obstacle.UNCLEAR_ACCESS)
        elif region is Region.PRIVATE and self.is_seen:
            self.state.trouble = Trouble(Obstacle.FRAME_ESCAPES)
        return region

    def _part(self, word: Term, address: Term, size: int) -> Term:
        if size == 4:
            return word
        offset = self.terms.constant(address.offset % 4)
        return part_of(word, 4, offset, size, is_big_endian=self.is_big_endian)

    def load(self, address: Term, size: int) -> Term:
        was_undefined = len(self._undefined)
        word = self._load(address, size)
        if len(self._undefined) == was_undefined:  # or else it is of a slot that holds nothing
            self._defined.append(word)
        return word

    def _load(self, address: Term, size: int) -> Term:
        region = self._region(address, size)
        if self.is_seen:
            self.shown.append(address)
            self.sizes.append(size)
            self._watch(address, size)
            return self.result(len(self.sizes), 256**size - 1)
        if region is Region.PRIVATE:
            return self._part(self.value(address - address.offset % 4), address, size)
        if region is Region.CONSTANT and address.offset % 4 + size <= 4:
            if (word := self.addresses.constant_at(address)) is not None:
                return self._part(word, address, size)
            self.state.trouble = Trouble(Obstacle.OUTSIDE_A_CONSTANT)
        elif region is Region.TABLE and size == 4:
            return self.terms.apply(places.TABLE, address)
        elif size == 4 and (symbol := self.addresses.held_at(address)) is not None:
            return symbol
        if self._never_changes(address, size) or region is Region.UNCHANGING:
            return initial_contents(self._unchanging, address, size)
        access = SymbolicAccess(address, size, self.guard, self.terms.zero)
        overlaps, original = self.path.overlaps, self.path.sides[BEFORE].memory
        if self.may_pause and overlaps.awaits_a_note(self.state.memory, access, original):
            raise AheadError
        if region is not Region.FRAME:
            self.state.loads += (access,)
        if self.side == BEFORE:
            self._note(access)
        return overlaps.load(self.state.memory, access)

    def _watch(self, address: Term, size: int, leaves: Term | None = None) -> None:
        """An unordered event must find there what it finds on the other side.

        What its store leaves is a new word, so that no plain store can pass for it.
        """
        if not self.is_unordered:
            return
        state = self.state
        access = SymbolicAccess(
            address, size, self.guard, self.terms.zero if leaves is None else leaves
        )
        if self.side == BEFORE:
            self._note(access)
        state.watched += ((state.memory, access),)
        if leaves is not None:
            state.memory = Memory(state.memory.version, (*state.memory.stores, access))

    def _note(self, access: SymbolicAccess) -> None:
        self._shared_accesses.append(access)
        if "unordered" in self.instruction.memory:
            self.state.atomics += (access,)
        self.path.overlaps.note(
            self._shared_accesses, self.instruction, self.path.blocks, self.path.lifetimes
        )

    def _is_known_not_to_change(self, address: Term, size: int) -> bool:
        known = self.path.overlaps.invariant
        return address in known and known.issuperset(bytes_at(address, size))

    def _never_changes(self, address: Term, size: int) -> bool:
        overlaps, position = self.path.overlaps, self.state.position
        if not self.program.is_invariant(position):
            return not self.instruction.memory and self._is_known_not_to_change(address, size)
        if address.base not in self.addresses.bases:
            self.invariant.update(dict.fromkeys(bytes_at(address, size), position))
        if self.side == BEFORE and self.guard is self.terms.one:
            overlaps.invariant |= {*bytes_at(address, size)}
        return True

    def store(self, address: Term, size: int, word: Term) -> None:
        state, value = self.state, word & 256**size - 1 if size < 4 else word
        region = self._region(address, size)
        if self.addresses.holds_unchanging(self.side, address, size):
            state.trouble = Trouble(Obstacle.WRITES_IMMUTABLE)
        if self.side == BEFORE and self._minds_arguments and region is not Region.PRIVATE:
            state.may_have_arguments |= self._may_be_an_argument(address)
        if self.is_seen:
            self.shown += (address, value)
            self.sizes.append(-size)
            self._watch(address, size, self.result(("left by", len(self.sizes)), 256**size - 1))
        elif region is not Region.PRIVATE:
            if self.addresses.is_all_private and self.addresses.is_made_from_sp(word):
                state.trouble = Trouble(Obstacle.FRAME_ESCAPES)
            if region is Region.FRAME and self._only_makes_room(address, word):
                return
            access = SymbolicAccess(address, size, self.guard, value)
            if self.side == BEFORE:
                self._note(access)
            state.memory = Memory(state.memory.version, (*state.memory.stores, access))
        elif size == 4:
            self.writes.append((address, word))
        else:
            slot, offset = address - address.offset % 4, self.terms.constant(address.offset % 4)
            shift = shift_of(offset, size, 4, is_big_endian=self.is_big_endian)
            earlier = dict(self.writes).get(slot)  # by another lane of this step
            whole = self.value(slot) if earlier is None else earlier
            kept = whole & ~(self.terms.constant(256**size - 1) << shift)
            self.writes.append((slot, kept | value << shift))

    def _only_makes_room(self, address: Term, word: Term) -> bool:
        is_push = self.step.writes & registers.SP and is_below(address, self.value(SP_UNIT))
        return bool(is_push) and self._moves_garbage(word)

    def _may_be_an_argument(self, address: Term) -> bool:
        """Unless its address or its memory operand shows that it is something else."""
        sp = self.value(SP_UNIT)
        if address.base is sp.base:
            size = self.program.function.frame.call_frame_size
            return size is None or (address - sp).offset < size
        operands = self.instruction.memory_operands
        is_named = operands and all(each.base not in ("", "stack") for each in operands)
        return not is_named and address.base not in self.addresses.bases

    def load_if(self, happens: Term, address: Term, size: int) -> Term:
        if happens.value is not None:
            return self.load(address, size) if happens.value else self.terms.zero
        guard, self.guard = self.guard, self.guard & happens
        self.shown.append(happens)
        word = self.load(address, size)
        self.guard = guard
        return word

    def store_if(self, happens: Term, address: Term, size: int, word: Term) -> None:
        guard = self.guard
        if happens.value == 0:
            return
        if happens.value is None:
            self.shown.append(happens)
            if not self.is_seen and self._region(address, size) is Region.PRIVATE:
                word = happens.choose(word, self.load(address, size))
            else:
                self.guard &= happens
        self.store(address, size, word)
        self.guard = guard

    def commit(self) -> None:
        """A word of None leaves its location undefined."""
        state, values, guard = self.state, self.state.values, self.guard
        if self._frame_accesses:
            self._mind_the_stack_pointer()
        if self._minds_risks:
            self._note_the_risks()
        if moves_sp := self.step.writes & registers.SP:
            state.stack_pointers = state.stack_pointers or (self.value(SP_UNIT),)
        self.guard = self.terms.one
        for location, word in self.writes:
            if isinstance(location, int):
                if state.undefined or self._undefined:
                    is_free = word is not None and self._moves_undefined(word) and guard.value
                    state.undefined = state.undefined & ~(1 << location) | bool(is_free) << location
            elif word is not None and self._undefined and self._moves_undefined(word):
                word = None
            if guard.value is None:
                old = self.value(location)
                values[location] = old if word is None else guard.choose(word, old)
            elif word is None:
                values.pop(location, None)
                if location in state.forgotten:
                    state.forgotten -= {location}
            elif word.operator is CHOOSE:
                values[location] = self.path.facts.resolve(word)  # as a predicate would be
            else:
                values[location] = word
        if self._minds_the_writes:
            self._mind_the_writes()
        if has_moved := bool(moves_sp) and self.value(SP_UNIT) is not state.stack_pointers[-1]:
            state.stack_pointers += (self.value(SP_UNIT),)
        if self._used:
            # A push stores after it has moved `sp`, and a pop loads before.
            moves = max(len(state.stack_pointers) - 1, 0) - (has_moved and not self.step.stores)
            state.uses += tuple([Use(each, guard, state.position, moves) for each in self._used])
        if moves_sp and self.side == AFTER:
            state.forget_below(values[SP_UNIT])  # which an interrupt may overwrite

    def _mind_the_writes(self) -> None:
        addresses, state = self.addresses, self.state
        for location, _ in self.writes:
            word = state.values.get(location, self.terms.zero)
            is_astray = location == SP_UNIT and word.base is not addresses.entry_sp
            if addresses.is_all_private and (is_astray or addresses.is_lost(word)):
                state.trouble = Trouble(Obstacle.FRAME_ESCAPES)
            if isinstance(location, Term) and state.position in self.program.graph.after_calls:
                self.overwritten[location] = state.position

    def _note_the_risks(self) -> None:
        state, guard, base = self.state, self.guard, None
        if self.step.op.row.divides:
            state.risks += (Risk(self.read(DIVISOR)[0], 0, guard, state.position),)
        # Even where we have lost track of it, `sp` holds the address of a word.
        for address, size in () if self.step.writes & registers.SP else self._accessed:
            if address.base is not base:  # the first from one base stands for the rest
                state.risks += (Risk(address, size, guard, state.position),)
            base = address.base

    def _mind_the_stack_pointer(self) -> None:
        pointers = [self.value(SP_UNIT)]
        pointers += [word for at, word in self.writes if at == SP_UNIT and word is not None]
        for address in self._frame_accesses:
            self.state.is_below_sp |= all(is_below(address, each) for each in pointers)
