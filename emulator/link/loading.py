"""What the program headers load: the sections, and whatever lies between them."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import pairwise

from backend.binary.formats import elf_tables as elf
from emulator.link.digests import raw_digest, remark
from emulator.link.headers import are_usual, entry_point, has_usual_entry, size_of_headers
from emulator.link.image import LOAD, LinkedImage, OutputSection, Segment
from emulator.link.ledger import ByteClass, ForeignPiece, Problem, SectionAccount
from emulator.link.marks import FILL

OUTSIDE = "(outside the sections)"
_NEXT_TO = 256  # bytes of padding between two sections of one memory
# What the usual linker scripts call the place from which start-up code copies `.data`.
_SOURCE_OF_DATA = re.compile(r"_sidata|_+data_(load\w*|source|lma\w*)|__data_rom_start")


class Loading:
    def __init__(self, image: LinkedImage, stamped: Collection[str]) -> None:
        self._image = image
        self.addresses: dict[OutputSection, int] = {}  # at which each section is loaded
        self.problems: list[Problem] = []
        self.foreign: list[ForeignPiece] = []
        self.outside: list[SectionAccount] = []
        self.has_usual_headers = False  # among what is loaded
        self._stored = sorted((e for e in image.outputs if e.data), key=lambda each: each.offset)
        self._labels = [each for row in image.symbols.values() for each in row if not each.size]
        self._offsets = [each.offset for each in self._stored]
        segments = [each for each in image.segments if each.kind == LOAD and each.stored_size]
        for segment in segments:
            self._load(segment)
        for output in self._stored:
            if output not in self.addresses and output.name not in stamped:
                self._refuse(output.name, f"no program header loads it at {output.address:#x}")
        for one, other in pairwise(sorted(segments, key=lambda each: each.load_address)):
            if other.load_address < one.load_address + one.stored_size:
                self._refuse(OUTSIDE, f"two segments are loaded at {other.load_address:#x}")
        for each in image.file.sections.values():
            if each.address and not each.flags & elf.ALLOC and any(each.data):
                reason = "it has an address, but its contents are not loaded"
                self.foreign.append(remark(f"section {each.name}", each.address, reason))
        self._doubt_load_addresses()
        self._doubt_the_source_of_data()
        if not has_usual_entry(image):
            entry = entry_point(image)
            self.foreign.append(remark("the entry point", entry, f"no symbol is at {entry:#x}"))

    def _doubt_load_addresses(self) -> None:
        """The objects say nothing of these, so the rest of the image must bear them out."""
        image = self._image
        entry = entry_point(image)
        constant = [e for e in image.outputs if e in self.addresses and not e.flags & elf.WRITE]
        moved = {each for each, address in self.addresses.items() if address != each.address}
        doubted = [each for each in constant if each in moved and each.holds(entry, 1)]
        for pair in pairwise(constant):
            if 0 <= pair[1].address - pair[0].end < _NEXT_TO and len(moved.intersection(pair)) == 1:
                doubted += moved.intersection(pair)
        doubted += self._without_a_reason_to_move()
        for each in dict.fromkeys(doubted):
            reason = f"it is loaded {self._distance(each):#x} from where it runs"
            self.foreign.append(remark(f"section {each.name}", each.address, reason))

    def _distance(self, output: OutputSection) -> int:
        return self.addresses[output] - output.address

    def _without_a_reason_to_move(self) -> Iterator[OutputSection]:
        """A section that runs elsewhere is loaded at a symbol, or straight after another."""
        named = {each.value for each in self._labels}
        row = sorted(self.addresses, key=self.addresses.__getitem__)
        for before, each in zip([None, *row], row, strict=False):
            address = self.addresses[each]
            if address == each.address or address in named:
                continue
            if before:
                end = self.addresses[before] + before.size
                if address in (end, end + -end % each.alignment):
                    continue
                if self._distance(before) == self._distance(each):
                    continue
            # A script must choose where a row of overlays begins.
            if len([e for e in self._image.outputs_at(each.address) if e.data]) == 1:
                yield each

    def _doubt_the_source_of_data(self) -> None:
        """Other sections may be copied with it, if they all move by the same distance."""
        named = [each for each in self._labels if _SOURCE_OF_DATA.fullmatch(each.name)]
        data = next((each for each in self.addresses if each.name == ".data"), None)
        if not data or not named:
            return
        alike = [each for each in self.addresses if self._distance(each) == self._distance(data)]
        if {self.addresses[each] for each in alike}.isdisjoint(each.value for each in named):
            reason = f".data is loaded {self.addresses[data] - named[0].value:#x} from it"
            self.foreign.append(remark(f"symbol {named[0].name}", named[0].value, reason))

    def _refuse(self, name: str, reason: str) -> None:
        self.problems.append(Problem("", name, reason))

    def _sections_in(self, segment: Segment) -> Iterator[OutputSection]:
        end = segment.offset + segment.stored_size
        first, last = (bisect_left(self._offsets, each) for each in (segment.offset, end))
        for each in self._stored[first:last]:
            is_in_place = each.address - segment.address == each.offset - segment.offset
            if is_in_place and each.offset + each.size <= end and each not in self.addresses:
                yield each

    def _load(self, segment: Segment) -> None:
        end = segment.offset + segment.stored_size
        if end > len(self._image.data) or segment.stored_size > segment.size:
            self._refuse(OUTSIDE, f"the segment at {segment.address:#x} has impossible sizes")
        sizes, done = Counter[ByteClass](), segment.offset
        for each in self._sections_in(segment):
            self.addresses[each] = segment.load_address + each.offset - segment.offset
            if each.offset < done:
                self._refuse(each.name, "it overlaps another section")
            sizes += self._between(segment, done, each.offset)
            done = each.offset + each.size
        sizes += self._between(segment, done, end)
        if sizes:
            self.outside.append(
                SectionAccount(OUTSIDE, segment.address, segment.load_address, dict(sizes))
            )

    def _between(self, segment: Segment, start: int, end: int) -> Counter[ByteClass]:
        sizes = Counter[ByteClass]()
        if start == 0 and end >= (size := size_of_headers(self._image)):
            self.has_usual_headers = are_usual(self._image)
            if self.has_usual_headers:
                sizes[ByteClass.LINKERS] += size
            else:
                digests = raw_digest(self._image.data[:size])
                reason = "they are not as a linker writes them"
                self.foreign.append(
                    ForeignPiece("the ELF headers", segment.address, size, digests, "", reason)
                )
                sizes[ByteClass.FOREIGN] += size
            start = size
        data = self._image.data[start:end]
        # lld ends a page of code with traps, and what follows is zeros.
        if FILL.fullmatch(data) or not data.lstrip(b"\xd4").strip(b"\0"):
            sizes[ByteClass.LINKERS] += len(data)
        else:
            address = segment.address + start - segment.offset
            name = f"(between the sections, at {address:#x})"
            self.foreign.append(ForeignPiece(name, address, len(data), raw_digest(data)))
            sizes[ByteClass.FOREIGN] += len(data)
        return sizes
