"""Later passes believe what selection's memory operands say. So each must follow from the IR's."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from backend.ir.model import Special, UnsupportedError
from backend.ir.types import UNREADABLE
from backend.ir.values import ValueReader, constant_offset
from backend.mir.instruction import Instruction
from backend.mir.memory_operands import MemoryOperand
from emulator.code import places
from emulator.code.ir.accesses import pieces_of
from emulator.code.ir.translation import Translation
from emulator.code.stack import CALL_ALIGNMENT, OUTGOING
from emulator.kernel.addresses import Addresses
from emulator.kernel.failures import Obstacle
from emulator.kernel.relation import AFTER, BEFORE
from isa.terms.operators import WORD, signed
from isa.terms.term import Term, by_age, subterms

_OF_THE_IR, _OF_THE_FRAME = ("%ir.", "@"), ("%stack.", "%fixed-stack.")
_WIDTH = re.compile(r" \(s(\d+)\)")


class _Stated(NamedTuple):
    """Of one access of the IR."""

    offset: int
    size: int
    alignment: int
    tags: frozenset[tuple[str, str]]
    odd_width: int  # of a value that does not fill its bytes, and otherwise 0
    loads: bool

    def contradicts(self, other: "_Stated") -> bool:
        """A load of an `i1` is taken to find 0 or 1, which no other type may rely on."""
        return (
            self.odd_width != other.odd_width
            and any(each.odd_width and each.loads for each in (self, other))
            and (other.offset - self.offset + other.size - 1) & WORD < self.size + other.size - 1
        )


def _tags_of(operand: MemoryOperand) -> frozenset[tuple[str, str]]:
    tags = ("type", operand.tbaa), ("in", operand.alias_scopes), ("not in", operand.noalias_scopes)
    return frozenset(each for each in tags if each[1])


def _constant_pointer(expression: str, addresses: Addresses) -> tuple[str | int, int] | None:
    """The symbol or the number that it is made from, and how far it lies from that."""
    translation = addresses.programs[BEFORE].function
    assert isinstance(translation, Translation)
    try:
        pointer = ValueReader(expression, translation.reader.layout).read_operand()
        base, distance = constant_offset(pointer)
    except (UnsupportedError, *UNREADABLE):
        return None
    if isinstance(base.content, Special):
        return 0, distance
    return (base.content, distance) if isinstance(base.content, str | int) else None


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

    def note(self, address: Term, instruction: Instruction) -> Obstacle | None:
        """Of the first access that its step makes."""
        width = int(found[1]) if (found := _WIDTH.search(instruction.memory)) else 0
        odd_width = width if width % 8 and width < 32 else 0
        for each in instruction.memory_operands:
            known = self._accesses.get(address.base, ())
            stated = _Stated(
                address.offset,
                each.size or 0,
                each.stated_alignment,
                _tags_of(each),
                odd_width,
                each.loads,
            )
            if stated not in known:
                if any(map(stated.contradicts, known)):
                    return Obstacle.MIXED_WIDTHS
                self._accesses[address.base] = (*known, stated)
            self._pointers.add((each.base, address - each.offset))
        return None

    def values_of(self, pointer: str) -> list[Term]:
        return sorted((value for name, value in self._pointers if name == pointer), key=by_age)

    def block_of(self, address: Term) -> tuple[int, int]:
        """How far it lies from an address that the IR has said is aligned, and to what."""
        stated = self._accesses.get(address.base)
        if not stated:
            return 0, 1
        best = max(stated, key=lambda each: each.alignment)
        return address.offset - best.offset, best.alignment

    def cover(
        self, address: Term, size: int, tags: frozenset[tuple[str, str]] = frozenset()
    ) -> bool:
        """Whether the IR has accessed each of these bytes, and with these tags."""
        known = [each for each in self._accesses.get(address.base, ()) if each.tags >= tags]
        return all(
            any((at - each.offset) & WORD < each.size for each in known)
            for at in range(address.offset, address.offset + size)
        )

    def loads_over(self, address: Term, size: int) -> list[tuple[int, int]]:
        """The distance and size of a load that is all of this one, or else of one for each byte.

        They are the IR's where it has any, so that both sides get the same terms.
        """
        made = [
            (signed(each.offset - address.offset) + at, piece)
            for each in self._accesses.get(address.base, ())
            if each.loads
            and (address.offset - each.offset + size - 1) & WORD < each.size + size - 1
            for at, piece in pieces_of(each.size)
        ]
        if not made or (0, size) in made:
            return [(0, size)]
        made.sort(key=lambda each: -each[1])
        return [next((e for e in made if 0 <= at - e[0] < e[1]), (at, 1)) for at in range(size)]

    def _is_aligned(self, address: Term, alignment: int, addresses: Addresses) -> bool:
        base = addresses.bases.get(address.base)
        own = address.base.ones & -address.base.ones
        if base and (base.kind in (places.ENTRY_SP, places.CONSTANT) or base == OUTGOING.base):
            own = max(alignment, own) if base.kind == places.CONSTANT else CALL_ALIGNMENT
        stated = ((each.offset, each.alignment) for each in self._accesses.get(address.base, ()))
        known = (0, own or alignment), *stated
        return any(by >= alignment and not (address.offset - at) % alignment for at, by in known)

    def _is_value_of(self, expression: str, word: Term, addresses: Addresses) -> bool:
        if not (found := _constant_pointer(expression, addresses)):
            return False
        base, start = found[0], word - found[1]
        if isinstance(base, int):
            return start.value == base
        symbol = places.Base(places.SYMBOL, base[1:])
        return (base, start) in self._pointers or addresses.bases.get(start) == symbol

    def _is_founded(self, operand: MemoryOperand, address: Term, addresses: Addresses) -> bool:
        pointer = operand.base, address - operand.offset
        if operand.base.startswith(_OF_THE_IR) and pointer not in self._pointers:
            return False
        is_constant = operand.base.startswith("`")
        if is_constant and not self._is_value_of(operand.base[1:-1], pointer[1], addresses):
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
