"""Later passes believe what selection's memory operands say. So each must follow from the IR's."""

from collections.abc import Sequence
from typing import NamedTuple

from backend.mir.memory_operands import MemoryOperand
from emulator.code import places
from emulator.code.stack import CALL_ALIGNMENT, OUTGOING
from emulator.kernel.addresses import Addresses
from emulator.kernel.failures import Obstacle
from emulator.kernel.relation import AFTER
from isa.terms.operators import WORD
from isa.terms.term import Term, subterms

_OF_THE_IR, _OF_THE_FRAME = ("%ir.", "@"), ("%stack.", "%fixed-stack.")


class _Stated(NamedTuple):
    """Of one access of the IR."""

    offset: int
    size: int
    alignment: int
    tags: frozenset[tuple[str, str]]


def _tags_of(operand: MemoryOperand) -> frozenset[tuple[str, str]]:
    tags = ("type", operand.tbaa), ("in", operand.alias_scopes), ("not in", operand.noalias_scopes)
    return frozenset(each for each in tags if each[1])


def _names_its_place(operand: MemoryOperand, address: Term, addresses: Addresses) -> bool:
    """If it names a part of the frame."""
    if operand.base == "stack":
        base = addresses.bases.get(address.base)
        return base is not None and (base == OUTGOING.base or base.kind == places.ENTRY_SP)
    if not operand.base.startswith(_OF_THE_FRAME):
        return True
    span = addresses.programs[AFTER].stack.objects.get(operand.base)
    if span is None:
        return False
    start = addresses.of(span.start)
    if address.base is start.base:
        return (address - start).offset < max(span.size, 1)
    return start.base in subterms([address], lambda each: each.number >= start.base.number)


class Claims:
    """What the IR has said of its accesses on one path."""

    __slots__ = ("_accesses", "_pointers")

    def __init__(self) -> None:
        self._accesses: dict[Term, tuple[_Stated, ...]] = {}  # by the bases of their addresses
        self._pointers: set[tuple[str, Term]] = set()  # each one's name and value

    def copy(self) -> "Claims":
        new = Claims()
        new._accesses, new._pointers = self._accesses.copy(), self._pointers.copy()
        return new

    def note(self, address: Term, operands: Sequence[MemoryOperand]) -> None:
        """Of an access that surely happens, and the first that its step makes."""
        for each in operands:
            known = self._accesses.get(address.base, ())
            stated = _Stated(address.offset, each.size or 0, each.stated_alignment, _tags_of(each))
            if stated not in known:
                self._accesses[address.base] = (*known, stated)
            self._pointers.add((each.base, address - each.offset))

    def cover(
        self, address: Term, size: int, tags: frozenset[tuple[str, str]] = frozenset()
    ) -> bool:
        """Whether the IR has accessed each of these bytes, and with these tags."""
        known = [each for each in self._accesses.get(address.base, ()) if each.tags >= tags]
        return all(
            any((at - each.offset) & WORD < each.size for each in known)
            for at in range(address.offset, address.offset + size)
        )

    def _is_aligned(self, address: Term, alignment: int, addresses: Addresses) -> bool:
        base = addresses.bases.get(address.base)
        own = address.base.ones & -address.base.ones
        if base and (base.kind in (places.ENTRY_SP, places.CONSTANT) or base == OUTGOING.base):
            own = max(alignment, own) if base.kind == places.CONSTANT else CALL_ALIGNMENT
        stated = ((each.offset, each.alignment) for each in self._accesses.get(address.base, ()))
        known = (0, own or alignment), *stated
        return any(by >= alignment and not (address.offset - at) % alignment for at, by in known)

    def _is_founded(self, operand: MemoryOperand, address: Term, addresses: Addresses) -> bool:
        pointer = operand.base, address - operand.offset
        if operand.base.startswith(_OF_THE_IR) and pointer not in self._pointers:
            return False
        if (tags := _tags_of(operand)) and not self.cover(address, operand.size or 1, tags):
            return False
        return _names_its_place(operand, address, addresses)

    def objection(
        self, address: Term, operands: Sequence[MemoryOperand], addresses: Addresses
    ) -> Obstacle | None:
        """To the result's operands, for the first access of their step."""
        for each in operands:
            if not self._is_aligned(address, each.alignment, addresses):
                return Obstacle.MISALIGNED
            if not self._is_founded(each, address, addresses):
                return Obstacle.MEMORY_OPERAND
        return None
