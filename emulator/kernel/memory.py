"""The memory that a function shares with the world: an unknown start, and the stores made since."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from backend.analysis.aliasing import Aliasing
from backend.mir.instruction import Instruction
from backend.mir.memory_operands import MemoryOperand
from emulator.kernel.addresses import Addresses
from emulator.kernel.facts import Facts
from isa.terms.operators import APPLY, signed
from isa.terms.term import Term

BYTE = "byte"  # the function that gives a memory version's byte at an address
LOAD, OVERLAY, _STORE = "load", "overlay", "store"
# A load looks back over so many stores, and so many of them that it may overlap. Beyond those it is
# an unknown function of all that was stored, in that order.
FURTHEST, _MOST_NEAR = 256, 48
_NOT_WRITTEN = 0x100


class SymbolicAccess(NamedTuple):
    address: Term
    size: int
    guard: Term  # whether it happens
    value: Term  # that a store writes; zero for a load

    def mapped(self, change: Callable[[Term], Term]) -> "SymbolicAccess":
        return SymbolicAccess(
            change(self.address), self.size, change(self.guard), change(self.value)
        )

    def covers(self, address: Term) -> Term:
        return self.guard & (address - self.address).below(self.size)


class Memory(NamedTuple):
    version: Term  # a variable that stands for all its contents, as an event or a cut left them
    stores: tuple[SymbolicAccess, ...] = ()


def shift_of(offset: Term, size: int, whole: int, *, is_big_endian: bool) -> Term:
    """How far up a part lies in a wider value, if it is `offset` bytes further on in memory."""
    return (whole - size - offset if is_big_endian else offset) * 8


def part_of(value: Term, whole: int, offset: Term, size: int, *, is_big_endian: bool) -> Term:
    return value >> shift_of(offset, size, whole, is_big_endian=is_big_endian) & (1 << 8 * size) - 1


def of_bytes(byte_at: Callable[[int], Term], size: int, *, is_big_endian: bool) -> Term:
    parts = [byte_at(index) for index in range(size)][:: -1 if is_big_endian else 1]
    return parts[0].terms.sum(parts, [256**index for index in range(size)])


def _overlaid(
    old: Term, distance: Term, value: Term, size: int, stored: int, *, is_big_endian: bool
) -> Term:
    """What a load gives that would have given `old`, after a store `distance` bytes below it."""

    def byte_at(index: int) -> Term:
        new = part_of(value, stored, distance + index, 1, is_big_endian=is_big_endian)
        kept = part_of(old, size, old.terms.constant(index), 1, is_big_endian=is_big_endian)
        return (distance + index).below(stored).choose(new, kept)

    return of_bytes(byte_at, size, is_big_endian=is_big_endian)


def expanded(term: Term, *, is_big_endian: bool) -> Term | None:
    """A load or an overlay, spelled out in bytes. Only a solver needs to look inside them."""
    name = term.data[0] if term.operator is APPLY else None
    if not isinstance(name, tuple) or name[0] not in (LOAD, OVERLAY):
        return None
    if name[0] == OVERLAY:
        old, distance, value = term.arguments
        return _overlaid(old, distance, value, name[1], name[2], is_big_endian=is_big_endian)
    version, address = term.arguments
    return of_bytes(
        lambda index: term.terms.apply(BYTE, version, address + index, ones=0xFF),
        name[1],
        is_big_endian=is_big_endian,
    )


def is_load(term: Term) -> bool:
    """Of what a version of memory holds, before any store."""
    name = term.data[0] if term.operator is APPLY else None
    return isinstance(name, tuple) and name[0] == LOAD


def sources_of(term: Term) -> Sequence[Term]:
    """The arguments that its value may be made from. A load's address is none of them."""
    name = term.data[0] if term.operator is APPLY else None
    if not isinstance(name, tuple):
        return term.arguments
    if name[0] == LOAD:
        return term.arguments[:1]
    return term.arguments[::2] if name[0] == OVERLAY else term.arguments


def initial_contents(version: Term, address: Term, size: int) -> Term:
    return version.terms.apply((LOAD, size), version, address, ones=256**size - 1)


_Site = tuple[Term, Term]  # an access's address and guard


class _Note(NamedTuple):
    """Of an access of the original."""

    instruction: Instruction
    size: int
    visit: int  # changes whenever the original enters a block
    lifetime: int  # changes whenever an object ends whose memory another may take
    siblings: list[SymbolicAccess]  # all that its instruction makes
    time: int  # counts the accesses
    written_at: int  # the time of the last store to its address, which may be its own; or 0

    def follows(self, store: "_Note") -> bool:
        """Whether it comes later, and no store to its own address comes between."""
        return self.written_at < store.time < self.time


class Overlaps:
    """Which accesses of one path are apart, by their addresses or the original's memory operands.

    An operand speaks of the address that the original used. So it also holds for the result's
    access to that address, whatever that one claims for itself.
    """

    __slots__ = ("_answers", "_history", "_operands", "_time", "addresses", "aliasing", "invariant")

    def __init__(self, addresses: Addresses, aliasing: Aliasing) -> None:
        self.addresses, self.aliasing = addresses, aliasing
        self._operands: dict[_Site, _Note] = {}
        self._time = 0
        self.invariant: frozenset[Term] = frozenset()  # addresses of bytes that never change
        self._history: tuple[Memory, Term] | None = None  # the last that was asked for
        self._answers: dict[tuple[SymbolicAccess, SymbolicAccess], bool] = {}

    def copy(self) -> "Overlaps":
        new = type(self)(self.addresses, self.aliasing)
        new._operands, new._answers = self._operands.copy(), self._answers.copy()
        new.invariant, new._time = self.invariant, self._time
        return new

    def after_an_event(self) -> "Overlaps":
        return type(self)(self.addresses, self.aliasing)

    def note(
        self, siblings: list[SymbolicAccess], instruction: Instruction, visit: int, lifetime: int
    ) -> None:
        """Of the last of an instruction's accesses so far."""
        if instruction.memory:
            address, size, guard, _ = siblings[-1]
            earlier = self._operands.get((address, guard))
            self._time += 1
            written_at = earlier.written_at if earlier else 0
            if instruction.op.row.stores:
                written_at = self._time
            note = _Note(instruction, size, visit, lifetime, siblings, self._time, written_at)
            self._operands[address, guard] = note

    def _operands_of(self, access: SymbolicAccess, note: _Note) -> Sequence[MemoryOperand]:
        if len(note.siblings) == 1:
            return note.instruction.memory_operands
        base = access.address.base
        offsets = [signed(each.address.offset - access.address.offset) for each in note.siblings]
        is_a_run = sorted(offsets) == [min(offsets) + 4 * at for at in range(len(offsets))]
        if not is_a_run or any(e.size != 4 or e.address.base is not base for e in note.siblings):
            return note.instruction.memory_operands
        return self.aliasing.operands_of(note.instruction, -min(offsets), 4 * len(offsets))

    def are_apart(self, first: SymbolicAccess, second: SymbolicAccess) -> bool:
        known = self.addresses.are_apart(first.address, first.size, second.address, second.size)
        if known is not None:
            return known
        if first.address.number > second.address.number:
            first, second = second, first
        # Remembered, so that both sides are told the same.
        if (answer := self._answers.get((first, second))) is None:
            answer = self._answers[first, second] = self._by_operands(first, second)
        return answer

    def _by_operands(self, first: SymbolicAccess, second: SymbolicAccess) -> bool:
        one, two = (self._operands.get((each.address, each.guard)) for each in (first, second))
        if not one or not two or one.size < first.size or two.size < second.size:
            return False
        operands = self._operands_of(first, one), self._operands_of(second, two)
        if one.lifetime != two.lifetime and self.aliasing.may_be_two_locals(*operands):
            return False
        return (
            self.aliasing.keeps_apart(*operands, in_one_block=one.visit == two.visit)
            or (two.follows(one) and self.aliasing.is_unread_by(*operands))
            or (one.follows(two) and self.aliasing.is_unread_by(*operands[::-1]))
        )

    def in_order(self, stores: Sequence[SymbolicAccess]) -> list[SymbolicAccess]:
        """The one order that all orders with the same effect share, less overwritten stores."""
        if len(stores) < 2:
            return list(stores)
        ordered: list[SymbolicAccess] = []
        for store in stores:
            first = len(ordered)
            while first and self.are_apart(ordered[first - 1], store):
                first -= 1
            while first < len(ordered) and ordered[first].address.number < store.address.number:
                first += 1
            ordered.insert(first, store)
        last = {each[:3]: index for index, each in enumerate(ordered)}
        kept = [each for index, each in enumerate(ordered) if last[each[:3]] == index]
        return kept if len(kept) == len(ordered) else self.in_order(kept)

    def awaits_a_note(self, memory: Memory, load: SymbolicAccess, original: Memory) -> bool:
        """Whether the original is yet to make one of the stores that this load may overlap."""
        stores, made = memory.stores[-_MOST_NEAR:], {each.address for each in original.stores}
        return any(
            self.addresses.are_apart(each.address, each.size, load.address, load.size) is None
            for each in stores
            if each.address not in made
        )

    def _version_after(self, memory: Memory) -> Term:
        version, stores = memory
        if self._history:
            (start, earlier), reached = self._history
            if start is version and stores[: len(earlier)] == earlier:
                version, stores = reached, stores[len(earlier) :]
        for each in stores:
            words = version, each.address, each.guard, each.value
            version = version.terms.apply((_STORE, each.size), *words)
        self._history = memory, version
        return version

    def load(self, memory: Memory, load: SymbolicAccess) -> Term:
        address, size, guard, _ = load
        is_big_endian, terms = self.addresses.is_big_endian, address.terms
        value: Term | None = None
        near: list[SymbolicAccess] = []
        for count, store in enumerate(reversed(memory.stores)):
            if count == FURTHEST or len(near) == _MOST_NEAR:
                return initial_contents(self._version_after(memory), address, size)
            if self.are_apart(store, load):
                continue
            is_sure = store.guard is terms.one or store.guard is guard
            distance = address - store.address if address.base is store.address.base else None
            if is_sure and distance is not None and distance.offset + size <= store.size:
                value = part_of(
                    store.value, store.size, distance, size, is_big_endian=is_big_endian
                )
                break
            near.append(store)
        if value is None:
            value = initial_contents(memory.version, address, size)
        for store in self.in_order(near[::-1]):
            distance = address - store.address
            if distance.value is None:
                name = OVERLAY, size, store.size
                new = terms.apply(name, value, distance, store.value, ones=256**size - 1)
            else:
                new = _overlaid(
                    value, distance, store.value, size, store.size, is_big_endian=is_big_endian
                )
            value = store.guard.choose(new, value)
        return value

    def agreement(
        self,
        version: Term,
        first: Sequence[SymbolicAccess],
        second: Sequence[SymbolicAccess],
        facts: Facts,
    ) -> Iterator[Term]:
        """Claims that together say that two lists of stores leave the same memory."""
        anywhere, is_big_endian = version.terms.variable("anywhere"), self.addresses.is_big_endian
        one, two = (byte_written(e, anywhere, is_big_endian=is_big_endian) for e in (first, second))
        yield one.equals(two)


def byte_written(stores: Sequence[SymbolicAccess], address: Term, *, is_big_endian: bool) -> Term:
    """What these stores leave at an address; no byte at all if none of them writes there."""
    byte = address.terms.constant(_NOT_WRITTEN)
    for each in stores:
        new = part_of(each.value, each.size, address - each.address, 1, is_big_endian=is_big_endian)
        byte = each.covers(address).choose(new, byte)
    return byte
