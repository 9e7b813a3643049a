"""Later passes believe what selection's memory operands say. So each must follow from the IR's."""

from collections.abc import Sequence

from backend.mir.memory_operands import MemoryOperand
from emulator.code import places
from emulator.code.stack import CALL_ALIGNMENT, OUTGOING
from emulator.kernel.addresses import Addresses
from emulator.kernel.failures import Obstacle
from isa.terms.term import Term

_OF_THE_IR = ("%ir.", "@")


class Claims:
    """What the IR has said of its accesses on one path."""

    __slots__ = ("_alignments", "_pointers")

    def __init__(self) -> None:
        self._alignments: dict[Term, tuple[tuple[int, int], ...]] = {}  # by base, with offsets
        # For each pointer's name and value, the metadata that it has been accessed with.
        self._pointers: dict[tuple[str, Term], frozenset[str]] = {}

    def copy(self) -> "Claims":
        new = Claims()
        new._alignments, new._pointers = self._alignments.copy(), self._pointers.copy()
        return new

    def note(self, address: Term, operands: Sequence[MemoryOperand]) -> None:
        """Of an access that surely happens, and the first that its step makes."""
        for each in operands:
            known = self._alignments.get(address.base, ())
            if (aligned := (address.offset, each.stated_alignment)) not in known:
                self._alignments[address.base] = (*known, aligned)
            key = each.base, address - each.offset
            tags = each.tbaa, "in " + each.alias_scopes, "not in " + each.noalias_scopes
            self._pointers[key] = self._pointers.get(key, frozenset()).union(tags)

    def _is_aligned(self, address: Term, alignment: int, addresses: Addresses) -> bool:
        base = addresses.bases.get(address.base)
        own = address.base.ones & -address.base.ones
        if base and (base.kind in (places.ENTRY_SP, places.CONSTANT) or base == OUTGOING.base):
            own = max(alignment, own) if base.kind == places.CONSTANT else CALL_ALIGNMENT
        known = (0, own or alignment), *self._alignments.get(address.base, ())
        return any(by >= alignment and not (address.offset - at) % alignment for at, by in known)

    def objection(
        self, address: Term, operands: Sequence[MemoryOperand], addresses: Addresses
    ) -> Obstacle | None:
        """To the result's operands, for the first access of their step."""
        for each in operands[:1] if len(operands) == 1 else ():
            if not self._is_aligned(address, each.alignment, addresses):
                return Obstacle.MISALIGNED
            if each.base.startswith(_OF_THE_IR):
                tags = self._pointers.get((each.base, address - each.offset))
                scopes = ("in " + each.alias_scopes, "not in " + each.noalias_scopes)
                stated = [e for e in (each.tbaa, *scopes) if e not in ("", "in ", "not in ")]
                if tags is None or not tags.issuperset(stated):
                    return Obstacle.MEMORY_OPERAND
        return None
