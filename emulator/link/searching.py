"""Search the bytes that are left for sections that nothing leads to, such as `.init_array`."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice, pairwise

from backend.binary.formats import elf_tables as elf
from backend.binary.formats.elf_tables import Header
from emulator.link.image import ImageAddress, OutputSection
from emulator.link.ledger import ByteClass
from emulator.link.link import Link
from emulator.link.linking import Linked
from emulator.link.maps import LinkMap
from emulator.link.marks import FILL, Marks
from emulator.link.members import has_usual_name, is_merged, is_whole, merged_piece
from emulator.link.output_sections import ARRAYS, is_home_of
from emulator.link.placings import Extra, Placing, Site
from emulator.link.references import size_of_field
from emulator.link.trials import as_linked
from emulator.link.unwinding import ENTRY_SIZE

_LONGEST_PADDING = 16
_MOST_ATTEMPTS = 256  # for one section
_STRING = re.compile(rb"\xd4*([^\0]+\0)")


class SectionSearch:
    def __init__(self, link: Link, chosen: list[Linked], link_map: LinkMap | None) -> None:
        self._link, self._chosen = link, chosen
        self._mapped = link_map.places([each.member for each in chosen]) if link_map else {}
        self._marks = Marks(link.image)
        for each in chosen:
            self._take(each, each.placing)
        for output in link.image.outputs:
            for symbol in link.image.symbols[output]:
                self._marks.paint(
                    ImageAddress(output, symbol.address), symbol.size, ByteClass.FOREIGN
                )
        for entry in link.index.entries:
            self._marks.paint(entry.place, ENTRY_SIZE, ByteClass.LINKERS)
        self._gaps: dict[OutputSection, list[tuple[int, int]]] = defaultdict(list)
        self._large_gaps: dict[OutputSection, list[tuple[int, int]]] = defaultdict(list)
        for (output, start), size in self._marks.gaps():
            self._gaps[output].append((start, start + size))
            if size > _LONGEST_PADDING or not FILL.fullmatch(output.at(start, size)):
                self._large_gaps[output].append((start, start + size))
        lacking = [each for each in chosen if self._lacks_a_symbol_of(each)]
        self._may_have_collected = bool(lacking)  # or some object was never linked
        self._has_collected = any(each.is_present for each in lacking)

    def _lacks_a_symbol_of(self, linked: Linked) -> bool:
        symbols = (each for row in linked.member.symbols.values() for each in row)
        return any(e.binding != elf.LOCAL and not self._link.definitions(e.name) for e in symbols)

    def _take(self, linked: Linked, placing: Placing) -> None:
        for index, place in placing.places.items():
            self._marks.paint(place, linked.member.built.sections[index].size, ByteClass.MATCHED)
        for each in placing.extras:
            self._marks.paint(each.place, each.size, each.kind)

    def run(self) -> None:
        for each in self._chosen:
            if self.may_be_present(each):
                self._find_sections(each)
        self._find_merged_pieces()

    def may_be_present(self, linked: Linked) -> bool:
        sources = linked.member.sources
        if linked.is_present:
            return True
        if self._link.lists_sources and sources:
            return any(self._link.image.sources[each] for each in sources)
        return True

    def has_room_for(self, header: Header) -> bool:
        """Whether the section that it belongs in has so many bytes that nothing accounts for."""
        homes = [each for each in self._gaps if is_home_of(each, header)]
        return any(size >= header.size for _, size in self._marks.gaps(homes))

    def _find_sections(self, linked: Linked) -> None:
        member = linked.member
        lost = [
            (index, header)
            for index, header in member.built.sections.items()
            if index not in linked.placing.places
            and is_whole(header)
            and header.data
            and (not header.flags & elf.IN_GROUP or header.kind in ARRAYS)
        ]
        # Code first, since it leads to its data.
        for index, header in sorted(lost, key=lambda each: not each[1].flags & elf.CODE):
            is_named = any(each.name in member.strong_names for each in member.symbols[index])
            if index in linked.placing.places or is_named:
                continue
            if placing := self._by_the_map(linked, index) or self._by_its_bytes(
                linked, index, header
            ):
                linked.placing.add(placing)
                linked.is_present |= not header.flags & elf.IN_GROUP
                self._take(linked, placing)

    def _by_the_map(self, linked: Linked, index: int) -> Placing | None:
        header = linked.member.built.sections[index]
        place = self._mapped.get((linked.member, header.name, header.size))
        return linked.attempt({index: place}) if place else None

    def _by_its_bytes(self, linked: Linked, index: int, header: Header) -> Placing | None:
        is_doubtful = self._has_collected if linked.is_present else self._may_have_collected
        if is_doubtful and has_usual_name(header):
            return None
        places = (
            each
            for each in self._candidates(linked, index, header)
            if each.address % max(1, header.alignment) == 0
            and self._marks.is_free(each, header.size)
        )
        placings = (linked.attempt({index: each}) for each in islice(places, _MOST_ATTEMPTS))
        return next((each for each in placings if not each.differs), None)

    def _candidates(self, linked: Linked, index: int, header: Header) -> Iterator[ImageAddress]:
        offset, needle = self._known_bytes(linked, index, header)
        homes = {e: gaps for e, gaps in self._gaps.items() if is_home_of(e, header)}
        # Anything fits where the bytes are stamped, so there the needle is all the evidence.
        is_vague = header.kind in ARRAYS or len(needle) < min(4, header.size)
        others = {
            output: gaps
            for output, gaps in self._large_gaps.items()
            if not is_vague or output.name not in self._link.stamped
        }
        for output, gaps in (*homes.items(), *others.items()):
            for start, end in gaps:
                at, last = start - output.address + offset, end - output.address
                while (at := output.data.find(needle, at, last)) >= 0:
                    yield ImageAddress(output, output.address + at - offset)
                    at += 1

    def _known_bytes(self, linked: Linked, index: int, header: Header) -> tuple[int, bytes]:
        """The longest stretch that no relocation changes, or else a pointer that is known."""
        built = linked.member.built
        relocations = sorted(built.relocations[index].values())
        fields = [(0, 0), *((e.address, e.address + size_of_field(e)) for e in relocations)]
        stretches = [(one[1], other[0]) for one, other in pairwise([*fields, (header.size, 0)])]
        start, end = max(stretches, key=lambda each: each[1] - each[0])
        for each in relocations if end - start < 4 else ():
            symbol = built.symbols[each.symbol]
            place = linked.placing.places.get(symbol.section)
            if place and symbol.binding == elf.LOCAL and each.kind in ("ABS32", "TARGET1"):
                held = int.from_bytes(header.data[each.address :][:4], built.order)
                value = (place.address + symbol.value + held) % 2**32
                return each.address, value.to_bytes(4, built.order)
        return start, bytes(as_linked(self._link, linked.member, index)[start:end])

    def _unreferenced_pieces(self) -> dict[bytes, tuple[Linked, Site]]:
        pieces = {}
        for each in self._chosen:
            for index, header in each.member.built.sections.items():
                at = 0
                while each.is_present and is_merged(header) and at < len(header.data):
                    piece = merged_piece(header, at)[1]
                    pieces[piece] = each, Site(index, at)
                    at += len(piece)
        for each in self._chosen:
            for place, size, _, _ in each.placing.extras:
                pieces.pop(place.output.at(place.address, size), None)
        return {piece: owner for piece, owner in pieces.items() if any(piece)}

    def _find_merged_pieces(self) -> None:
        """A linker may keep strings and constants to which nothing refers."""
        pieces = self._unreferenced_pieces()
        sizes: dict[bytes, set[int]] = defaultdict(set)  # of those that are no plain strings
        for piece in pieces:
            if 0 in piece[:-1] or piece[-1]:
                sizes[piece[:4]].add(len(piece))
        for (output, start), size in list(self._marks.gaps()) if pieces else ():
            first = start - output.address
            # A string may end in one that a reference has accounted for.
            last = output.data.find(0, first + size - 1) + 1 or first + size
            spans = [each.span(1) for each in _STRING.finditer(output.data, first, last)]
            for at in range(first + first % 2, first + size, 2) if sizes else ():
                spans += [(at, at + each) for each in sizes.get(output.data[at : at + 4], ())]
            for at, end in spans:
                place = ImageAddress(output, output.address + at)
                if self._marks.is_free(place, 1) and (
                    owner := pieces.pop(output.data[at:end], None)
                ):
                    owner[0].placing.extras.append(
                        Extra(place, end - at, ByteClass.MATCHED, owner[1])
                    )
                    self._marks.paint(place, end - at, ByteClass.MATCHED)
