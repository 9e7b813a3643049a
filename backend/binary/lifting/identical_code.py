"""Routines of two ELF files that have the same bytes, but for where they say things are.

They need no lifting, and so need not be understood. That is sound if each address that a routine
can make is accounted for. One within the routine is the same distance from its start on both sides.
One outside has the same name, and the data at and around it has the same digest.
Any other use of `pc`, and a `movt` that may be half of an address, leave the routine to the judge.

A caller may count on more than the AAPCS promises. So if a callee in the file has changed, the
first side is read after all, to see that it takes from that callee only what a proof covers.
"""

import re
from collections.abc import Hashable
from typing import NamedTuple

from backend.binary.formats.routines import leaves
from backend.binary.image import GapError, Relocatable, Routine, Statement
from backend.binary.instructions.decoding import UNDECODED
from backend.binary.lifting.guesses import SCRATCH
from backend.binary.lifting.leftovers import is_padding
from backend.binary.lifting.lifter import Lifter
from backend.binary.provenance import Provenance
from backend.memo import cached_method

_NEAR_THE_ENTRY = 32
_FROM_PC = re.compile(r".*\[pc(?:, #(-?\w+))?\]|\w+, pc, #(-?\w+)")
_STAYS_WITHIN = re.compile(
    r"[^[]*pc\}( ?\^)?|pc, (?!.*pc).*|(pc, )?\[?pc, r\d+(, lsl #[12])?\]?|lr, pc"
)


class Fingerprint(NamedTuple):
    parts: list[Hashable]
    data: dict[str, str]
    reached: set[str]  # the routines that it calls or runs into


class _Fingerprinter:
    def __init__(self, lifter: Lifter, routine: Routine) -> None:
        namer, self.neighbours = lifter.namer, lifter.neighbours
        self.namer, self.image, self.routine = namer, namer.image, routine
        self.section, self.extent = routine.section, namer.image.extent_of(routine)
        self.provenance, self.reached = Provenance(), set[str]()

    def _datum(self, value: Relocatable) -> Hashable:
        if value.less:
            raise GapError
        found = self.namer.named_or_label(value)
        self.namer.record(found, self.provenance)
        self.neighbours.rely_on_area(found, self.provenance)
        if found.section and found.section.is_code and not self.image.is_linked:
            raise GapError  # what lies around it may count too
        return found[:3]

    def _with_what_precedes(self) -> range:
        """Hand-written code may begin above its entry, where no symbol covers it."""
        entry = self.extent.start
        listed = map(self.section.statement_at, range(entry, entry + _NEAR_THE_ENTRY))
        targets = (e.reference for e in listed if e and e.reference and not e.unrelocated)
        above = (e.offset for e in targets if entry - _NEAR_THE_ENTRY <= e.offset < entry)
        start = min((e for e in above if not self.image.routine_at(self.section, e)), default=entry)
        return range(start, self.extent.stop)

    def _target(self, value: Relocatable) -> Hashable:
        place = self.image.locate(value)
        if name := self.namer.function_at(value):
            self.reached.add(name)
            entry = place and place[0].statement_at(place[1])
            return name, entry and entry.is_thumb
        if not place or not (owner := self.image.routine_at(*place)):
            raise GapError
        self.reached.add(owner.name)
        return owner.name, place[1] - owner.start

    def _require_within(self, statement: Statement, offset: int) -> None:
        if (statement.pc & ~3) + offset not in self.extent:
            raise GapError

    def _instruction(self, statement: Statement) -> Hashable:
        mnemonic, operands, target = statement.mnemonic, statement.operands, statement.reference
        if statement.problem or mnemonic == UNDECODED:
            raise GapError
        if target:
            if target.base is self.section and target.offset in self.extent and ":" not in operands:
                return mnemonic, operands, statement.size, target.offset - self.extent.start
            named = self._datum(target) if ":" in operands else self._target(target)
            return mnemonic, operands, statement.size, named
        if "pc" in operands:
            if near := _FROM_PC.fullmatch(operands):
                offset = int(near[1] or near[2] or "0", 0)
                self._require_within(statement, -offset if mnemonic[:3] == "sub" else offset)
            elif not _STAYS_WITHIN.fullmatch(operands):
                raise GapError
        elif mnemonic[:3] == "adr":
            self._require_within(statement, int(operands.partition("#")[2], 0))
        elif mnemonic[:4] == "movt" and self.image.is_linked:
            half = int(operands.partition("#")[2], 0)
            if any(each.start >> 16 <= half <= each.end >> 16 for each in self.image.sections):
                raise GapError
        return statement.code

    def _data(self, address: int) -> tuple[int, Hashable]:
        """The size of the datum at this address, and what to compare it by."""
        section = self.section
        is_word = not address % 4 and address + 4 <= self.extent.stop
        if address in section.values or (is_word and not section.statement_at(address + 2)):
            word = self.image.read(section, address, 4)
            value = word if word.base else self.namer.address_in(word.offset, within=self.routine)
            return 4, self._datum(value) if value else word.offset
        return 1, section.bytes_at(address, 1)

    def fingerprint(self) -> Fingerprint:
        self.extent = self._with_what_precedes() if self.image.is_linked else self.extent
        section, address, end = self.section, self.extent.start, self.extent.stop
        parts: list[Hashable] = [address % 4, self.routine.start - address]
        last = None
        while address < end:
            if statement := section.statement_at(address):
                size, part = statement.size, self._instruction(statement)
                parts.append((statement.is_thumb, part))
                last = last if is_padding(statement.code) else statement
            else:
                size, part = self._data(address)
                parts.append(part)
            address += size
        if not last or self.image.call_sites(self.routine) is not None:
            raise GapError
        if not leaves(last) and section.statement_at(last.end):  # it may run into the next
            parts.append(self._target(Relocatable(section, end)))
        return Fingerprint(parts, self.provenance.data, self.reached & self.image.routines.keys())


class IdenticalCode:
    def __init__(self, before: Lifter, after: Lifter) -> None:
        self._sides = before, after
        self._have_changed_callees: set[str] = set()

    @cached_method
    def _own(self, name: str) -> set[str] | None:
        """What it reaches, if its own code is the same."""
        routines = [each.image.routines.get(name) for each in self._sides]
        images = [each.image for each in self._sides]
        if not (routines[0] and routines[1]) or images[0].target != images[1].target:
            return None
        if len({len(e.extent_of(r)) for e, r in zip(images, routines, strict=True) if r}) > 1:
            return None
        try:
            first = _Fingerprinter(self._sides[0], routines[0]).fingerprint()
            return (
                first.reached
                if first == _Fingerprinter(self._sides[1], routines[1]).fingerprint()
                else None
            )
        except (GapError, ValueError):
            return None

    def _is_same_throughout(self, name: str) -> bool:
        pending, seen = [name], {name}
        for each in pending:
            if each in self._have_changed_callees or (reached := self._own(each)) is None:
                self._have_changed_callees.add(name)
                return False
            pending += reached - seen
            seen |= reached
        return True

    def _may_be_called_alike(self, name: str) -> bool:
        old, new = (each.callees for each in self._sides)
        clobbers = old.get(name).clobbers
        keeps_as_much = clobbers == SCRATCH or clobbers == new.get(name).clobbers
        return keeps_as_much and old.returns(name) == new.returns(name)

    def is_same(self, name: str) -> bool:
        if (reached := self._own(name)) is None:
            return False
        changed = [each for each in reached if not self._is_same_throughout(each)]
        return all(map(self._may_be_called_alike, changed)) and (
            not changed or self._sides[0].is_plain_caller(name)
        )
