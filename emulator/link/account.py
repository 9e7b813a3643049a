"""Put each loaded byte of an image in one class.

Nothing is taken to be the build's unless an object is shown to lie there. So a section that we fail
to find can only leave foreign bytes behind, and never a pass.

    linking     each object is followed from its symbols, and through its relocations
    selection   the objects of other programs are set aside
    searching   what has no symbol is looked for in the bytes that are left
    foreign     what is still left is padding, or is cut into pieces that a baseline can accept
    outcomes    each object is told what became of it
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import islice

from backend.binary.formats import elf_tables as elf
from backend.errors import InputError
from emulator.link import selection
from emulator.link.digests import Digests
from emulator.link.flash import Flash, Flashed
from emulator.link.foreign import ForeignSpan, SpanKind, foreign_spans
from emulator.link.headers import entry_point
from emulator.link.image import ImageAddress, LinkedImage, OutputSection
from emulator.link.ledger import Account, ByteClass, ForeignPiece, Problem, SectionAccount
from emulator.link.link import Link
from emulator.link.linking import Linked
from emulator.link.loading import Loading
from emulator.link.maps import LinkMap
from emulator.link.marks import Marks
from emulator.link.members import Member
from emulator.link.outcomes import Outcomes
from emulator.link.output_sections import out_of_order
from emulator.link.placings import Flaw
from emulator.link.relinked import differences_from, other_headers
from emulator.link.searching import SectionSearch
from emulator.link.unwinding import CANNOT_UNWIND, ENTRY_SIZE, IndexEntry

# Where objects share bytes, the later class wins.
_ORDER = (ByteClass.LINKERS, ByteClass.MATCHED, ByteClass.UNPROVED, ByteClass.PROVED)


def _require_stampable(image: LinkedImage, members: Sequence[Member], name: str) -> None:
    outputs = [each for each in image.outputs if each.name == name]
    inputs = [(e, at) for e in members for at, own in e.built.sections.items() if own.name == name]
    if not outputs and not inputs:
        raise InputError(f"--stamped names {name}, and it has no such section", image.path)
    functions = [each.name for e in outputs for each in image.symbols[e] if each.is_function]
    functions += [each.name for e, at in inputs for each in e.symbols[at] if each.is_function]
    states = [each.state for e in outputs for each in image.mappings[e]]
    states += [state for e, at in inputs for _, state in e.states[at]]
    if functions or set(states) - {"d"}:
        what = f"the function {functions[0]}" if functions else "code"
        raise InputError(f"{name} holds {what}, and --stamped is only for data", image.path)


class _Accountant:
    def __init__(self, link: Link, members: Sequence[Member], link_map: LinkMap | None) -> None:
        self._link, self._image, self._map = link, link.image, link_map
        self._marks = Marks(link.image)
        self.account = Account(stamped=sorted(link.stamped))
        self._everything = [Linked(link, each) for each in members]
        self._chosen, self._displaced = selection.selected(link, self._everything)
        selection.settle_doubts(self._chosen)
        self._search = SectionSearch(link, self._chosen, link_map)
        self._search.run()
        selection.refuse_mixed_choices(self._chosen)
        selection.refuse_unresolved(self._chosen)
        selection.refuse_overlaps(link, self._chosen)
        self._unfollowed: list[ForeignSpan] = []
        self.stamped: dict[OutputSection, list[range]] = defaultdict(list)

    def run(self, loading: Loading) -> None:
        self._paint_objects()
        self._paint_stamps()
        self._paint_the_rest()
        account = self.account
        outcomes = Outcomes(self._link, self._chosen, self._search, self._marks, account)
        for each in self._everything:
            outcomes.record(each, is_displaced=each.member.path in self._displaced)
        for output, address in loading.addresses.items():
            sizes = self._marks.sizes(output)
            account.sections.append(SectionAccount(output.name, output.address, address, sizes))
        account.sections.sort(key=lambda each: each.load_address)
        account.sections += loading.outside
        account.differences += loading.problems
        account.foreign += loading.foreign
        account.foreign += out_of_order(
            (linked.member.built.sections[index], place)
            for linked in self._chosen
            for index, place in linked.placing.places.items()
        )
        account.differences += self._renamed_sections()

    def _renamed_sections(self) -> Iterator[Problem]:
        """An edit may change no byte, and only the section that something is put in."""
        for linked in self._chosen:
            sections = linked.member.built.sections
            names = {each.name for each in sections.values()}
            for index, place in linked.placing.places.items():
                header = sections[index]
                old = self._map and header.size and self._map.section_at(place, linked.member)
                if old and old not in names:
                    reason = f"the image is stale: the link map shows that it was linked as {old}"
                    yield Problem(linked.member.path, header.name, reason)

    def _paint_objects(self) -> None:
        sound: dict[ByteClass, list[tuple[ImageAddress, int]]] = defaultdict(list)
        flawed = []
        for linked in self._chosen:
            member, flaws = linked.member, linked.flaws
            for place, size, kind, _ in linked.placing.extras:
                sound[kind].append((place, size))
            for index, place in linked.placing.places.items():
                for extent in member.extents(index):
                    where = place.moved(extent.start), extent.end - extent.start
                    if fault := flaws.get((index, extent)):
                        flawed.append((member, where, fault))
                    else:
                        sound[member.class_of(index, extent)].append(where)
        for _, where, fault in flawed:
            if fault.is_difference:  # which may reach over its neighbours, if its size is another
                self._marks.paint(*where, ByteClass.DIFFERS)
        for kind in _ORDER:
            for where in sound[kind]:
                self._marks.paint(*where, kind)
        for member, where, fault in flawed:
            if not fault.is_difference:
                self._marks.paint(*where, ByteClass.FOREIGN)
                self._unfollowed.append(self._unfollowed_span(member, *where, fault))

    def _unfollowed_span(
        self, member: Member, place: ImageAddress, size: int, fault: Flaw
    ) -> ForeignSpan:
        extent = member.extent_at(*fault.site)
        name, distance = member.name_at(fault.site.section, extent.start)
        source = min(member.listed_as)
        name = f"{name}+{distance:#x} ({source})" if distance else f"{name} ({source})"
        size = size if place.output.data else 0
        return ForeignSpan(place, size, name, SpanKind.NAMED, source, fault.reason)

    def _paint_stamps(self) -> None:
        stamps = [
            (ImageAddress(each, each.address), each.size)
            for each in self._image.outputs
            if each.name in self._link.stamped
        ]
        for linked in self._chosen:
            for index, place in linked.placing.places.items():
                header = linked.member.built.sections[index]
                if header.name in self._link.stamped:
                    stamps.append((place, header.size))
        for place, size in stamps:
            self._marks.paint(place, size, ByteClass.STAMPED)
            start = place.address - place.output.address
            self.stamped[place.output].append(range(start, start + size))

    def _paint_the_rest(self) -> None:
        marks = self._marks
        entries = self._link.index.entries
        others = [each for each in entries if marks.is_free(each.place, ENTRY_SIZE)]
        for entry in others:
            marks.paint(entry.place, ENTRY_SIZE, ByteClass.LINKERS)
        spans = [*self._unfollowed, *foreign_spans(self._link, marks)]
        for span in spans:
            marks.paint(span.place, span.size, ByteClass.FOREIGN)
        self._check_unwind_index({each.place for each in others}, spans)
        for place, size in marks.gaps():
            marks.paint(place, size, ByteClass.LINKERS)
        digests = Digests(self._link, marks, spans)
        found = [digests.of(each) for each in spans]
        for span, own in zip(spans, found, strict=True):
            is_covered = span.shape is SpanKind.STRING and span.place.address in digests.covered
            origin = self._map.origin_at(span.place) if self._map else ""
            self.account.foreign.append(
                ForeignPiece(
                    span.name,
                    span.place.address,
                    span.size,
                    () if is_covered else own,
                    origin or span.source,
                    span.reason,
                )
            )

    def _boundaries(self, spans: list[ForeignSpan]) -> set[int]:
        """Where code begins or ends, so that a linker may add an entry which ends the unwinding."""
        found = {address for each in self._image.outputs for address in (each.address, each.end)}
        for span in spans:
            found.update((span.place.address, span.place.address + span.size))
        for linked in self._chosen:
            sections = linked.member.built.sections
            for index, place in linked.placing.places.items():
                found.update((place.address, place.address + sections[index].size))
            for place, size, _, _ in linked.placing.extras:
                found.update((place.address, place.address + size))
        return found

    def _check_unwind_index(self, unexplained: set[ImageAddress], spans: list[ForeignSpan]) -> None:
        """An entry for foreign code is a part of that code's digests."""
        boundaries = self._boundaries(spans) if unexplained else set()
        foreign: list[IndexEntry] = []
        for entry in self._link.index.entries:
            if entry.is_well_formed and entry.place not in unexplained:
                continue
            homes = [
                ImageAddress(each, entry.start) for each in self._image.outputs_at(entry.start)
            ]
            ends_code = entry.word == CANNOT_UNWIND and entry.start in boundaries
            if entry.is_well_formed and ends_code:
                continue
            kind = ByteClass.DIFFERS
            if entry.is_well_formed and any(
                each.output.flags & elf.CODE and self._marks.has(each, ByteClass.FOREIGN)
                for each in homes
            ):
                kind = ByteClass.FOREIGN
            elif not any(self._marks.has(each, ByteClass.DIFFERS) for each in homes):
                reason = (
                    f"its entry at {entry.place.address:#x} belongs to no code, or is out of order"
                )
                self.account.differences.append(Problem("", entry.place.output.name, reason))
            self._marks.paint(entry.place, ENTRY_SIZE, kind)
            if kind is ByteClass.FOREIGN:
                foreign.append(entry)
        if foreign:
            name, address = "(entries of the unwind index)", foreign[0].place.address
            self.account.foreign.append(ForeignPiece(name, address, ENTRY_SIZE * len(foreign), ()))


def account_for(
    image: LinkedImage,
    members: Sequence[Member],
    stamped: Collection[str] = (),
    flash: Flash | None = None,
    link_map: LinkMap | None = None,
    fresh: LinkedImage | None = None,
) -> Account:
    """`fresh` is what the link command makes now, if that is known."""
    for name in stamped:
        _require_stampable(image, members, name)
    accountant = _Accountant(Link(image, members, stamped), members, link_map)
    accountant.run(loading := Loading(image, stamped))
    account = accountant.account
    if fresh and not account.differences:
        # One change moves all that follows, so the first says it all.
        account.differences += islice(
            differences_from(fresh, image, loading, accountant.stamped), 1
        )
        if loading.has_usual_headers and not account.differences:
            account.foreign += other_headers(fresh, image)
    account.is_relinked = fresh is not None
    if flash:
        flashed = Flashed(flash, loading.addresses, accountant.stamped, entry_point(image))
        account.differences += flashed.problems
        account.foreign += flashed.foreign
    return account
