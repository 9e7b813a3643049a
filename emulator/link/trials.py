"""Suppose that a section lies at some place, and see what follows from that.

A section is there if the image holds its bytes, with each relocation applied. Its relocations
and its unwind entries then say where other sections of its object went, and those are tried too.
"""

import re

from backend.binary.formats import elf_tables as elf
from backend.binary.formats import fields
from backend.binary.instructions.decoding import swapped
from emulator.link.branches import PAGE
from emulator.link.image import ImageAddress
from emulator.link.ledger import ByteClass
from emulator.link.link import Link
from emulator.link.members import Member, has_usual_name
from emulator.link.objects import first_difference
from emulator.link.output_sections import why_misplaced
from emulator.link.placings import DiffersError, Extra, Flaw, Placing, Site, UnfollowedError
from emulator.link.references import References, size_of_field
from emulator.link.unwinding import CANNOT_UNWIND, ENTRY_SIZE
from emulator.link.veneers import wide_branch

_OTHER_BYTES = "it has other bytes"
_AFTER_A_SPLIT_LOAD = re.compile(r"__stm32l4xx_veneer_[0-9a-f]+_r")
_LOAD_MULTIPLE, _LOAD_MULTIPLE_MASK = 0xE8100000, 0xFA100000  # of core or floating-point registers


def as_linked(link: Link, member: Member, index: int) -> bytearray:
    """The section's bytes before relocation. A BE8 link turns the instructions round."""
    data = member.built.sections[index].data
    wanted = bytearray(data)
    if member.built.code_order != link.image.file.code_order:
        for start, end, state in member.stretches(index):
            if state != "d":
                wanted[start:end] = swapped(data[start:end], is_thumb=state == "t")
    return wanted


class SectionTrial:
    def __init__(self, link: Link, member: Member, known: dict[int, ImageAddress]) -> None:
        self._link, self._image, self._member = link, link.image, member
        self._built, self._known = member.built, known
        self._pending: list[int] = []
        self.placing = Placing()

    def run(self, places: dict[int, ImageAddress]) -> Placing:
        self.placing.places.update(places)
        self._pending += reversed(places)
        while self._pending:
            self._verify(self._pending.pop())
        return self.placing

    def place_of(self, index: int) -> ImageAddress | None:
        return self._known.get(index) or self.placing.places.get(index)

    def _places_at(self, index: int, address: int) -> list[ImageAddress]:
        """Those that the image's symbols do not rule out."""
        member, header = self._member, self._built.sections[index]
        for each in member.symbols[index][:1]:
            if each.binding == elf.LOCAL and member.sources:
                named = self._link.statics(member, each.name)
                if named and all(other.value != address + each.value for other in named):
                    return []
        return [
            ImageAddress(output, address)
            for output in self._image.outputs_at(address, header.size)
            if not (output.flags ^ header.flags) & elf.THREAD_LOCAL
        ]

    def would_fit(self, index: int, address: int) -> bool:
        address %= 2**32
        if place := self.place_of(index):
            return place.address == address
        return any(self.fits(index, each) for each in self._places_at(index, address))

    def fits(self, index: int, place: ImageAddress) -> bool:
        wanted, found = self._sides(index, place)
        return wanted == found

    def locate(self, index: int, address: int, near: ImageAddress) -> bool:
        address %= 2**32
        if place := self.place_of(index):
            return place.address == address
        if not (places := self._places_at(index, address)):
            return False
        if len(places) > 1:
            places.sort(key=lambda each: (not self.fits(index, each), each.output != near.output))
        self.placing.places[index] = places[0]
        self._pending.append(index)
        if not self._built.sections[index].size and not self._is_named(index, address):
            raise UnfollowedError("it refers to an empty section, which no symbol names")
        return True

    def _is_named(self, index: int, address: int) -> bool:
        return any(
            other.value == address + each.value
            for each in self._member.symbols[index]
            for other in self._link.statics(self._member, each.name)
        )

    def _sides(self, index: int, place: ImageAddress) -> tuple[bytearray, bytes]:
        """What the image should hold, with the fields of relocations as it has them, and does."""
        header = self._built.sections[index]
        if not header.data and not place.output.data:
            return bytearray(), b""
        wanted = as_linked(self._link, self._member, index) or bytearray(header.size)
        found = place.output.at(place.address, header.size) or bytes(header.size)
        for at, each in self._built.relocations[index].items():
            end = at + size_of_field(each)
            wanted[at:end] = found[at:end]
        return wanted, found

    def _fault(self, index: int, offset: int, reason: str, *, differs: bool = True) -> None:
        self.placing.flaws.append(Flaw(Site(index, offset), reason, differs))

    def _verify(self, index: int) -> None:
        header, place = self._built.sections[index], self.placing.places[index]
        self._verify_symbols(index, place)
        # A stamp may change the size of a whole section of the image.
        if place.output.name in self._link.stamped and not self._has_code(index):
            return
        if not place.output.holds(place.address, header.size):
            self._fault(index, 0, f"it does not fit in {place.output.name}")
        elif header.name in self._link.stamped:
            return
        elif header.data and not place.output.data:
            if any(header.data) or self._built.relocations[index]:
                reason = f"its contents are lost, since {place.output.name} is not loaded"
                self._fault(index, 0, reason, differs=has_usual_name(header))
        else:
            if reason := why_misplaced(self._link, header, place):
                self._fault(index, 0, reason, differs=False)
            self._verify_contents(index, place)

    def _has_code(self, index: int) -> bool:
        """By its mapping symbols, since a vector table is often marked as executable."""
        return any(state != "d" for _, state in self._member.states[index])

    def _verify_symbols(self, index: int, place: ImageAddress) -> None:
        """Where the bytes are zeros, only its size shows that a variable is not this one."""
        for own in self._member.symbols[index]:
            address = place.address + own.address
            for each in self._image.symbols_from(place.output, address, address + 1):
                if each.name == own.name and each.value != place.address + own.value:
                    self._fault(index, own.address, "it is of the other instruction set")
                elif each.name == own.name and each.size not in (0, own.size):
                    self._fault(index, own.address, f"it has {each.size:,} bytes, not {own.size:,}")

    def _verify_contents(self, index: int, place: ImageAddress) -> None:
        header, member = self._built.sections[index], self._member
        references = References(self._link, member, index, place, self, self.placing)
        wanted, found = self._sides(index, place)
        if wanted != found:
            self._allow_for_erratum(index, place, references, wanted)
            self._set_aside_split_loads(index, place, wanted)
        wrong = set()
        for extent in member.extents(index) if wanted != found else ():
            own, held = wanted[extent.start : extent.end], found[extent.start : extent.end]
            if own != held:
                self._fault(index, extent.start + first_difference(own, held), _OTHER_BYTES)
                wrong.add(extent)
        if not wrong and place.address % max(1, header.alignment):
            self._fault(index, 0, "it is misaligned", differs=False)
        for each in self._built.relocations[index].values():
            if not wrong or member.extent_at(index, each.address) not in wrong:
                self._follow(references, each, Site(index, each.address))
        if header.flags & elf.CODE and header.size and self._link.index.entries and not wrong:
            self._verify_unwinding(index, place)

    def _follow(self, references: References, relocation: elf.Relocation, site: Site) -> None:
        try:
            references.check(relocation, site)
        except (DiffersError, UnfollowedError) as error:
            self._fault(*site, str(error), differs=isinstance(error, DiffersError))

    def _allow_for_erratum(
        self, index: int, place: ImageAddress, references: References, wanted: bytearray
    ) -> None:
        """For the Cortex-A8, a Thumb branch that spans two pages goes through a veneer."""
        data = self._built.sections[index].data
        for start, end, state in self._member.stretches(index):
            first = start + (PAGE - 2 - place.address - start) % PAGE
            for at in range(first, end - 3, PAGE) if state == "t" else ():
                old = self._built.word_in(data[at : at + 4], fields.FAR_BRANCH)
                new = self._image.field_at(place.output, place.address + at, fields.FAR_BRANCH)
                field = None if at in self._built.relocations[index] else wide_branch(old)
                if field and old != new and references.is_rerouted(at, field, old, new):
                    wanted[at : at + 4] = place.output.at(place.address + at, 4)

    def _set_aside_split_loads(self, index: int, place: ImageAddress, wanted: bytearray) -> None:
        """For the STM32L4, GNU ld turns a long load into a branch, and names the place after it."""
        data = self._built.sections[index].data
        end = place.address + len(data)
        for each in self._image.symbols_from(place.output, place.address + 4, end + 1):
            if _AFTER_A_SPLIT_LOAD.fullmatch(each.name):
                at = each.address - 4 - place.address
                old = self._built.word_in(data[at : at + 4], fields.FAR_BRANCH)
                if old & _LOAD_MULTIPLE_MASK == _LOAD_MULTIPLE:
                    wanted[at : at + 4] = place.output.at(place.address + at, 4)
                    reason = "--fix-stm32l4xx-629360 has replaced one of its loads"
                    self._fault(index, at, reason, differs=False)

    def _verify_unwinding(self, index: int, place: ImageAddress) -> None:
        """The linker drops an entry that says the same as the one before it."""
        if (table := self._member.unwind_indices.get(index)) is None:
            covering = self._link.index.covering(place.address)
            near = [each for each in covering if place.output.holds(each.start, 1)]
            if near and all(each.word != CANNOT_UNWIND for each in near):
                self._fault(index, 0, "the unwind entry of other code covers it", differs=False)
            return
        data, relocations = self._built.sections[table].data, self._built.relocations[table]
        for at in range(0, len(data) - ENTRY_SIZE + 1, ENTRY_SIZE):
            if not (relocation := relocations.get(at)):
                continue
            held = self._built.word_in(data[at : at + 4], fields.WORD)
            addend = relocation.addend or fields.WORD_OF_31_BITS.number(held) or 0
            offset = self._built.symbols[relocation.symbol].address + addend
            self._verify_entry(table, at, Site(index, offset), place.address + offset)

    def _verify_entry(self, table: int, at: int, site: Site, address: int) -> None:
        word = self._built.word_in(self._built.sections[table].data[at + 4 : at + 8], fields.WORD)
        relocation = self._built.relocations[table].get(at + 4)
        covering = self._link.index.covering(address)
        if relocation:
            alike = [each for each in covering if each.start == address and each.table is not None]
        else:
            alike = [each for each in covering if each.word == word]
        if not alike:
            if any(each.word != CANNOT_UNWIND for each in covering):
                self._fault(*site, "its entry in the unwind index is another")
            elif relocation or word != CANNOT_UNWIND:
                self._fault(*site, "the unwind index has no entry for it", differs=False)
            return
        if relocation:
            where = table, alike[-1].place.moved(-at)
            references = References(self._link, self._member, *where, self, self.placing)
            self._follow(references, relocation, site)
        for each in alike[-1:] if relocation else alike:
            if each.start == address:
                self.placing.extras.append(Extra(each.place, ENTRY_SIZE, ByteClass.LINKERS, site))
