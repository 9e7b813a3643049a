"""Addresses and memory, with what the IR says of them."""

from collections.abc import Hashable, Iterator, Sequence
from functools import cache, partial

from backend.analysis.aliasing import Aliasing
from backend.ir.model import Variable
from backend.mir import header
from backend.mir.frame import FrameObject
from backend.mir.memory_operands import MemoryOperand
from emulator.code import places
from emulator.code.ir.constants import initial_bytes
from emulator.code.ir.translation import Translation
from emulator.code.program import Program
from emulator.kernel.addresses import ENTRY, Addresses
from emulator.kernel.facts import Facts
from emulator.kernel.memory import (
    LOAD,
    OVERLAY,
    Memory,
    Overlaps,
    SymbolicAccess,
    initial_contents,
    of_bytes,
    part_of,
)
from emulator.kernel.selection.claims import Claims
from isa.registers import unit_of
from isa.terms.normal.floats import NormalTerms
from isa.terms.operators import WORD, signed
from isa.terms.table import Terms
from isa.terms.term import Term


class IrTerms(NormalTerms):
    """A byte of memory has one term, whatever the width of the loads that reach it."""

    def __init__(self) -> None:
        super().__init__()
        self.is_big_endian = False
        self.overlaid: set[Term] = set()  # values of stores that some later load may overlap
        # By version, base and offset: the first load that reached it, and how far into that it is.
        self._bytes: dict[tuple[Term, Term, int], tuple[Term, int]] = {}

    def apply(self, name: Hashable, *arguments: Term, ones: int = WORD) -> Term:
        if isinstance(name, tuple) and name[0] == OVERLAY:
            self.overlaid.add(arguments[2])
        if not isinstance(name, tuple) or name[0] != LOAD:
            return super().apply(name, *arguments, ones=ones)
        key = name, *arguments
        if (word := self._answers.get(key)) is None:
            word = self._answers[key] = self._loaded(name[1], *arguments)
        return word

    def _loaded(self, size: int, version: Term, address: Term) -> Term:
        keys = [(version, address.base, address.offset + at & WORD) for at in range(size)]
        if self._bytes.keys().isdisjoint(keys):
            word = super().apply((LOAD, size), version, address, ones=256**size - 1)
            self._bytes.update({key: (word, at) for at, key in enumerate(keys)})
            return word

        def byte_at(index: int) -> Term:
            if keys[index] not in self._bytes:
                return initial_contents(version, address + index, 1)
            word, at = self._bytes[keys[index]]
            whole = word.data[0][1]
            return part_of(word, whole, self.constant(at), 1, is_big_endian=self.is_big_endian)

        return of_bytes(byte_at, size, is_big_endian=self.is_big_endian)


class IrAddresses(Addresses):
    def __init__(
        self, terms: Terms, programs: tuple[Program, Program], *, guesses_privacy: bool
    ) -> None:
        translation = programs[0].function
        assert isinstance(translation, Translation)
        self._reader = translation.reader
        is_big_endian = translation.target.is_big_endian
        self._initial = cache(partial(initial_bytes, self._reader, is_big_endian=is_big_endian))
        super().__init__(terms, programs, guesses_privacy=False)
        assert isinstance(terms, IrTerms)
        terms.is_big_endian = self.is_big_endian

    def of_base(self, base: places.Base) -> Term:
        """With `-frwpi`, a variable goes by its distance from the static base, which is in `r9`."""
        if base.modifier != "sbrel":
            return super().of_base(base)
        static_base = self.terms.variable((ENTRY, unit_of("r9")))
        return self.of_base(base._replace(modifier="")) - static_base

    def ones_of(self, base: places.Base) -> int:
        if base.kind == places.TABLE or places.held_by(base):
            return WORD - 3
        if base.kind == places.CONSTANT and base.name.startswith("<"):
            entries = header.value(self.programs[1].function.header, "constants")
            alike = (each for each in entries if str(each["value"]) == base.name)
            return -min((int(e.get("alignment", 1)) or 1 for e in alike), default=1) & WORD
        found: FrameObject | Variable | None = None
        if base.kind == places.OBJECT:
            found = self.programs[1].function.frame.objects.get(base.name)
        elif base.kind == places.SYMBOL and not base.modifier:
            found = self._reader.variable("@" + base.name)
        return -found.alignment & WORD if found else super().ones_of(base)

    def constant_bytes(self, address: Term, size: int) -> int | None:
        """What a load gives, if it is of a constant whose contents the IR spells out."""
        base = self.bases.get(address.base)
        if not base or base.kind != places.SYMBOL or base.modifier:
            return None
        known = self._initial("@" + base.name)
        found = [known.get(at) for at in range(address.offset, address.offset + size)]
        if None in found:
            return None
        return int.from_bytes(
            bytes(e or 0 for e in found), "big" if self.is_big_endian else "little"
        )


class IrOverlaps(Overlaps):
    __slots__ = (
        "bases",
        "claims",
        "copies",
        "early_loads",
        "forms",
        "has_looked_ahead",
        "lane_claims",
        "poisons",
        "room",
    )

    def __init__(self, addresses: Addresses, aliasing: Aliasing) -> None:
        super().__init__(addresses, aliasing)
        self.bases: dict[Term, None] = {}  # of the words that the result's are matched with
        self.claims = Claims()
        self.lane_claims = Claims()  # of lanes that may be inactive, so only for other such lanes
        # The target, source and size of each `memcpy`, which are either the same or apart.
        self.copies: tuple[tuple[Term, Term, int], ...] = ()
        # Of the result, with what they claim. The IR is yet to make them.
        self.early_loads: tuple[tuple[Term, Sequence[MemoryOperand]], ...] = ()
        self.forms: dict[Term, Term] = {}  # that loaded words are promised to have
        # Whether each store is of poison.
        self.poisons: tuple[tuple[SymbolicAccess, Term], ...] = ()
        self.has_looked_ahead = False  # past the volatile access at which the IR stands
        self.room = 0  # how far the result has lowered `sp` for the arguments of a call

    def copy(self) -> "IrOverlaps":
        new = super().copy()
        assert isinstance(new, IrOverlaps)
        new.copies, new.forms, new.poisons = self.copies, self.forms, self.poisons
        new.bases, new.claims = self.bases.copy(), self.claims.copy()
        new.room, new.lane_claims = self.room, self.lane_claims.copy()
        new.early_loads, new.has_looked_ahead = self.early_loads, self.has_looked_ahead
        return new

    def after_an_event(self) -> Overlaps:
        new = super().after_an_event()
        assert isinstance(new, IrOverlaps)
        new.invariant, new.claims, new.room = self.invariant, self.claims, self.room
        new.lane_claims, new.early_loads = self.lane_claims, self.early_loads
        return new

    def settle_early_loads(self) -> None:
        self.early_loads = tuple(
            (address, claims)
            for address, claims in self.early_loads
            if address not in self.invariant
            or self.claims.objection(address, claims, self.addresses)
        )

    def _by_operands(self, first: SymbolicAccess, second: SymbolicAccess) -> bool:
        for target, source, size in self.copies:
            for one, other in ((first, second), (second, first)):
                if one.address.base is target.base and other.address.base is source.base:
                    start = signed(one.address.offset - target.offset)
                    other_start = signed(other.address.offset - source.offset)
                    is_inside = (
                        0 <= start <= size - one.size and 0 <= other_start <= size - other.size
                    )
                    if is_inside and not -other.size < other_start - start < one.size:
                        return True
        return self._are_out_of_step(first, second) or super()._by_operands(first, second)

    def _are_out_of_step(self, first: SymbolicAccess, second: SymbolicAccess) -> bool:
        """Whether they take different parts of the aligned blocks that they lie in."""
        (one, size), (other, other_size) = map(
            self.claims.block_of, (first.address, second.address)
        )
        block = min(size, other_size)
        return first.size <= (other - one) % block <= block - second.size

    def agreement(
        self,
        version: Term,
        first: Sequence[SymbolicAccess],
        second: Sequence[SymbolicAccess],
        facts: Facts,
    ) -> Iterator[Term]:
        """Store by store, if the result makes the same ones. It may leave out one that changes
        nothing."""
        poisons = {store.mapped(facts.resolve): poison for store, poison in self.poisons}
        zero, made = version.terms.zero, {each[:3] for each in second}
        kept = [each for each in first if each[:3] in made]
        if [each[:3] for each in self.in_order(kept)] != [each[:3] for each in second]:
            yield from super().agreement(version, first, second, facts)
            return
        for index, each in enumerate(first):
            if each[:3] not in made:
                earlier = tuple(first[:index])
                is_idle = each.value.equals(self.load(Memory(version, earlier), each))
                # Where the IR has stored poison, the result may have left anything.
                for one in earlier:
                    if poisons.get(one, zero) is not zero and not self.are_apart(one, each):
                        is_idle &= poisons[one].negated()
                yield is_idle | poisons.get(each, zero) | each.guard.negated()
        for one, other in zip(self.in_order(kept), second, strict=True):
            if one.value is not other.value:
                yield one.value.equals(other.value) | poisons.get(one, zero) | one.guard.negated()
