"""Follow one object into an image, from the symbols that the two share."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from backend.binary.formats import elf_tables as elf
from backend.binary.formats.elf_tables import ElfSymbol
from emulator.link.image import ImageAddress, ImageSymbol
from emulator.link.ledger import ByteClass
from emulator.link.link import Link, is_surely_global
from emulator.link.members import SECURE_ENTRY, Extent, Member, is_merged, is_whole, merged_piece
from emulator.link.placings import Extra, Flaw, Placing, Site
from emulator.link.trials import SectionTrial
from emulator.link.veneers import secure_gateway_at


class SymbolMatch(NamedTuple):
    """A symbol of the object, and one of the image that may be the same."""

    entry: ElfSymbol
    symbol: ImageSymbol

    @property
    def place(self) -> ImageAddress | None:
        """Where the image holds the entry's section."""
        output = self.symbol.output
        return ImageAddress(output, self.symbol.address - self.entry.address) if output else None


class Doubt(NamedTuple):
    """A lead that fails. Either the image differs, or it holds another object's definition."""

    lead: SymbolMatch
    placing: Placing


class Linked:
    """What has become of one object."""

    def __init__(self, link: Link, member: Member) -> None:
        self._link, self.member, self.placing = link, member, Placing()
        self.doubts: list[Doubt] = []
        self.redefined: list[SymbolMatch] = []  # the link gives the name to something else
        self.overruled: list[ElfSymbol] = []  # the image has a weak definition in its place
        self.is_present = False  # by more than code of which any object may have a copy
        whole = [at for at, each in member.built.sections.items() if is_whole(each)]
        self._follow_strong_symbols(whole)
        for is_local in (False, True):
            for index in whole:
                self._follow_other_symbols(index, is_local=is_local)

    def attempt(self, places: dict[int, ImageAddress]) -> Placing:
        return SectionTrial(self._link, self.member, self.placing.places).run(places)

    def _named(self, index: int) -> Iterator[ElfSymbol]:
        named = self.member.built.named
        return (
            each for each in self.member.symbols[index] if SECURE_ENTRY + each.name not in named
        )

    def _strong_leads(self, index: int) -> Iterator[SymbolMatch]:
        for entry in self._named(index):
            if entry.name not in self.member.strong_names:
                continue
            for symbol in filter(is_surely_global, self._link.definitions(entry.name)):
                if symbol.binding == elf.WEAK:
                    self.overruled.append(entry)
                elif symbol.output:
                    yield SymbolMatch(entry, symbol)
                else:
                    self.redefined.append(SymbolMatch(entry, symbol))

    def _is_contested(self, lead: SymbolMatch) -> bool:
        """Whether another object defines the name, or the link may have made it an alias."""
        output, address = lead.symbol.output, lead.symbol.address
        assert output
        if self._link.definers[lead.entry.name] > 1:
            return True
        own = self.member.extent_at(lead.entry.section, lead.entry.address).names
        return any(
            each.size and each.binding != elf.LOCAL and each.name not in own
            for each in self._link.image.symbols_from(output, address, address + 1)
        )

    def _follow_strong_symbols(self, whole: list[int]) -> None:
        places: dict[int, ImageAddress] = {}
        trial = SectionTrial(self._link, self.member, {})
        for index in whole:
            if not (leads := list(self._strong_leads(index))):
                continue
            counts = Counter(each.place for each in leads)
            place, count = counts.most_common(1)[0]
            assert place
            if count > 1 or not self._is_contested(leads[0]) or trial.fits(index, place):
                places[index] = place
            for lead in leads:
                if lead.place != places.get(index):
                    self._doubt_strong(lead, is_placed=index in places)
        self.placing.add(self.attempt(places))
        self.is_present = bool(places)

    def _doubt_strong(self, lead: SymbolMatch, *, is_placed: bool) -> None:
        site = Site(lead.entry.section, lead.entry.address)
        placing = Placing(flaws=[Flaw(site, f"it has another {lead.entry.name}")])
        if lead.place and not is_placed:
            tried = self.attempt({site.section: lead.place})
            placing = tried if tried.differs else placing
        self.doubts.append(Doubt(lead, placing))

    def _other_leads(self, entry: ElfSymbol) -> list[ImageSymbol]:
        if entry.binding == elf.LOCAL:
            return self._link.statics(self.member, entry.name)
        found = self._link.definitions(entry.name)
        if entry.name in self.member.strong_names:
            return [each for each in found if not is_surely_global(each)]
        return [each for each in found if (entry.binding, each.binding) != (elf.WEAK, elf.GLOBAL)]

    def _follow_other_symbols(self, index: int, *, is_local: bool) -> None:
        """Other objects may have symbols of these names, so a lead counts only if all fits."""
        if index in self.placing.places:
            return
        leads = {
            lead.place: lead
            for entry in self._named(index)
            if (entry.binding == elf.LOCAL) == is_local
            for symbol in self._other_leads(entry)
            if (lead := SymbolMatch(entry, symbol)).place
        }
        doubts = []
        for place, lead in leads.items():
            assert place
            if not (placing := self.attempt({index: place})).differs:
                self.placing.add(placing)
                is_shared = self.member.built.sections[index].flags & elf.IN_GROUP
                self.is_present |= not is_shared and lead.entry.binding != elf.WEAK
                return
            doubts.append(Doubt(lead, placing))
        self.doubts += doubts

    def follow_what_symbols_name(self) -> None:
        """Secure gateways and merged constants, to which no relocation need lead."""
        built = self.member.built
        for index, entries in self.member.symbols.items():
            header, place = built.sections[index], self.placing.places.get(index)
            for entry in entries:
                site = Site(index, entry.address)
                if place and entry.name.startswith(SECURE_ENTRY):
                    self._follow_gateway(entry, place, site)
                elif is_merged(header):
                    self._follow_constant(entry, site)

    def _follow_gateway(self, entry: ElfSymbol, place: ImageAddress, site: Site) -> None:
        body = place.address + entry.value
        for each in self._link.definitions(entry.name.removeprefix(SECURE_ENTRY)):
            found = each.output and secure_gateway_at(self._link.image, each.output, each.value)
            if found and found.destination == body:
                self.placing.extras.append(Extra(found.place, found.size, ByteClass.LINKERS, site))
            elif each.value != body:
                self.placing.flaws.append(Flaw(site, "its secure gateway does not lead to it"))

    def _follow_constant(self, entry: ElfSymbol, site: Site) -> None:
        start, piece = merged_piece(self.member.built.sections[entry.section], entry.value)
        is_strong = entry.name in self.member.strong_names
        for each in self._link.definitions(entry.name) if is_strong else self._other_leads(entry):
            address = each.value - entry.value + start
            if each.output and each.output.at(address, len(piece)) == piece:
                place = ImageAddress(each.output, address)
                self.placing.extras.append(Extra(place, len(piece), ByteClass.MATCHED, site))
            elif is_strong:
                self.placing.flaws.append(Flaw(site, f"it has another {entry.name}"))

    @property
    def is_faultless(self) -> bool:
        strong = self.member.strong_names
        return not self.placing.differs and not any(
            e.lead.entry.name in strong for e in self.doubts
        )

    @cached_property
    def flaws(self) -> dict[tuple[int, Extent], Flaw]:
        """Once all is known: the first fault of each function or variable, differences first."""
        flaws: dict[tuple[int, Extent], Flaw] = {}
        for each in sorted(
            self.placing.flaws, key=lambda each: (not each.is_difference, each.site)
        ):
            flaws.setdefault((each.site.section, self.member.extent_at(*each.site)), each)
        return flaws

    def sound_symbols(self) -> Iterator[tuple[ElfSymbol, ImageAddress]]:
        for index, place in self.placing.sound_places().items():
            yield from ((e, place.moved(e.address)) for e in self.member.symbols[index])

    def is_about_this_object(self, doubt: Doubt) -> bool:
        """Where no other object of the build accounts for the symbol, and a library's may."""
        entry, symbol = doubt.lead
        if entry.name in self.member.strong_names and is_surely_global(symbol):
            return True
        if not is_surely_global(symbol) or entry.binding == elf.LOCAL:
            # lld lists the symbols of an object that names no source under the file before it.
            is_alike = symbol.size == entry.size or entry.binding != elf.LOCAL
            return is_alike and symbol.source in self.member.listed_as
        assert symbol.output
        mapping = self._link.image.mapping_at(symbol.output, symbol.address)
        if mapping and mapping.address == symbol.address and mapping.source and self.member.sources:
            return mapping.source in self.member.sources
        return symbol.size == entry.size
