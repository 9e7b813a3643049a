"""What has become of each object: its functions, its differences, and what the image lacks."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from backend.binary.formats import elf_tables as elf
from backend.binary.formats.elf_tables import ElfSymbol, Header
from emulator.link.digests import remark
from emulator.link.image import ImageAddress, ImageSymbol
from emulator.link.ledger import Account, ByteClass, Fate, ForeignPiece, Problem
from emulator.link.link import Link, is_surely_global
from emulator.link.linking import Linked
from emulator.link.marks import Marks
from emulator.link.members import SECURE_ENTRY, has_usual_name, is_merged, is_whole
from emulator.link.output_sections import ARRAYS
from emulator.link.placings import Flaw
from emulator.link.searching import SectionSearch

_RETAINED = 0x200000
_NEVER_COLLECTED = re.compile(r"\.(ctors|dtors|init|fini|(pre)?init_array|fini_array)(\.\d+)?")
_VECTOR_TABLE = re.compile("vector|intvec", re.IGNORECASE)
_DIFFERS = "the image differs from the object"


def _is_never_collected(header: Header) -> bool:
    is_marked = header.kind in ARRAYS or header.flags & _RETAINED
    return bool(is_marked or _NEVER_COLLECTED.fullmatch(header.name))


def _differences(linked: Linked) -> Iterator[Problem]:
    """One for each section, since a change of size makes all that follows differ."""
    by_section: dict[int, list[Flaw]] = defaultdict(list)
    for each in linked.flaws.values():
        if each.is_difference:
            by_section[each.site.section].append(each)
    for index, (first, *others) in by_section.items():
        name, distance = linked.member.name_at(*first.site)
        where = f"for {name}+{distance:#x}"
        if place := linked.placing.places.get(index):
            where = f"at {place.address + first.site.offset:#x}, {where}"
        reason = f"{_DIFFERS}: {where}, {first.reason}"
        if others:
            section = linked.member.built.sections[index].name
            reason += f"; and it differs in {len(others):,} more parts of {section}"
        yield Problem(linked.member.path, name, reason)


def _unreferenced_sections(linked: Linked) -> Iterator[Header]:
    """Those in the image to which neither this object refers, nor any other can."""
    built = linked.member.built
    relocations = (each for row in built.relocations.values() for each in row.values())
    referenced = {built.symbols[each.symbol].section for each in relocations}
    for index in linked.placing.places.keys() - referenced:
        if all(each.binding == elf.LOCAL for each in linked.member.symbols[index]):
            yield built.sections[index]


class Outcomes:
    def __init__(
        self,
        link: Link,
        chosen: list[Linked],
        search: SectionSearch,
        marks: Marks,
        account: Account,
    ) -> None:
        self._link, self._search, self._marks, self._account = link, search, marks, account
        self._doubted: set[str] = set()  # weak symbols, which many objects may define
        self._chosen = set(chosen)
        self._unresolved = {name for each in chosen for name, _ in each.placing.unresolved}

    def record(self, linked: Linked, *, is_displaced: bool) -> None:
        """An object `is_displaced` if the image holds another that defines the same symbols."""
        member, account = linked.member, self._account
        is_chosen = linked in self._chosen
        is_present = is_chosen and linked.is_present
        account.fates[member.path] = {
            each.name: self._fate(linked, each) if is_chosen else Fate.DROPPED
            for symbols in member.symbols.values()
            for each in symbols
            if each.is_function
        }
        if is_chosen:
            account.differences += _differences(linked)
            account.differences += self._other_numbers(linked)
            account.foreign += self._unexplained_replacements(linked)
        if is_present:
            account.foreign += (self._replacement(linked, *each) for each in linked.redefined)
            account.absences += self._lost_constructors(linked)
        else:
            account.unlinked.append(member.path)
            if not is_displaced:
                account.absences += self._wanted_symbols(linked)[:1]
        for index, header in () if is_displaced else member.built.sections.items():
            is_stored = is_whole(header) and header.data and not header.flags & elf.IN_GROUP
            is_placed = is_chosen and index in linked.placing.places
            if is_stored and not is_placed and header.name not in account.stamped:
                self._record_loss(linked, index, is_present=is_present)

    def _fate(self, linked: Linked, entry: ElfSymbol) -> Fate:
        place = linked.placing.places.get(entry.section)
        extent = linked.member.extent_at(entry.section, entry.address)
        if fault := linked.flaws.get((entry.section, extent)):
            return Fate.DIFFERS if fault.is_difference else Fate.UNFOLLOWED
        if entry.binding != elf.LOCAL:
            found = self._link.definitions(SECURE_ENTRY + entry.name)
            found = found or self._link.definitions(entry.name)
            own = place and place.address + entry.value
            if found and all(each.value != own for each in found):
                return Fate.REPLACED
        return Fate.HELD if place else Fate.DROPPED

    def _other_numbers(self, linked: Linked) -> Iterator[Problem]:
        """Absolute and common symbols lie in no section, and references take the image's word."""
        for own in linked.member.built.symbols:
            if own.binding != elf.GLOBAL or own.section not in (elf.ABSOLUTE, elf.COMMON):
                continue
            for each in filter(is_surely_global, self._link.definitions(own.name)):
                if own.section == elf.COMMON and linked.is_present and 0 < each.size < own.size:
                    what = f"it has {each.size:,} bytes, not {own.size:,}"
                elif own.section == elf.ABSOLUTE and (own.name, each.value) not in self._numbers:
                    what = f"it is {each.value:#x}, not {own.value:#x}"
                else:
                    continue
                yield Problem(linked.member.path, own.name, f"{_DIFFERS}: for {own.name}, {what}")

    @cached_property
    def _numbers(self) -> set[tuple[str, int]]:
        symbols = (each for linked in self._chosen for each in linked.member.built.symbols)
        return {(each.name, each.value) for each in symbols if each.section == elf.ABSOLUTE}

    def _replacement(self, linked: Linked, entry: ElfSymbol, symbol: ImageSymbol) -> ForeignPiece:
        """As by `--defsym`, by a linker that allows several definitions, or before an edit."""
        what = f"{symbol.value:#x}"
        if symbol.output:
            there = self._link.image.symbols_from(symbol.output, symbol.address, symbol.address + 1)
            sized = [each for each in there if each.size and each.name != entry.name]
            # The other weak aliases of a default handler come and go.
            names = [each.name for each in sized if each.binding != elf.WEAK]
            what = min(names, default=f"a definition of {symbol.size:,} bytes")
        name = f"{entry.name} ({min(linked.member.listed_as)})"
        return remark(name, symbol.address, f"the link has replaced it with {what}")

    def _unexplained_replacements(self, linked: Linked) -> Iterator[ForeignPiece]:
        """References take the image's word for a weak symbol, so some object must have given it."""
        built = linked.member.built
        for entry in built.symbols:
            header = built.sections.get(entry.section)
            if entry.binding != elf.WEAK or entry.section == elf.UNDEFINED:
                continue
            if (header and is_merged(header)) or SECURE_ENTRY + entry.name in built.named:
                continue
            for symbol in filter(is_surely_global, self._link.definitions(entry.name)):
                if entry.name not in self._doubted and not self._is_explained(symbol):
                    self._doubted.add(entry.name)
                    yield self._replacement(linked, entry, symbol)

    def _is_explained(self, symbol: ImageSymbol) -> bool:
        """By an object, by the script, or by bytes that are a finding in themselves."""
        definition = symbol.name, symbol.value
        if definition in self._definitions or definition in self._numbers:
            return True
        if symbol.binding != elf.WEAK and not symbol.size and not symbol.is_function:
            return True
        if not symbol.output:
            return False
        if not symbol.output.data:
            return symbol.name in self._common_names
        place = ImageAddress(symbol.output, symbol.address)
        return any(self._marks.has(place, each) for each in (ByteClass.FOREIGN, ByteClass.DIFFERS))

    @cached_property
    def _definitions(self) -> set[tuple[str, int]]:
        return {
            (each.name, place.address + each.value)
            for linked in self._chosen
            for index, place in linked.placing.places.items()
            for each in linked.member.symbols[index]
        }

    @cached_property
    def _common_names(self) -> set[str]:
        symbols = (each for linked in self._chosen for each in linked.member.built.symbols)
        return {each.name for each in symbols if each.section == elf.COMMON}

    def _lost_constructors(self, linked: Linked) -> Iterator[Problem]:
        """Of inline and template variables. The image must hold some object's copy."""
        member = linked.member
        for index, group in member.groups.items():
            header = member.built.sections.get(index)
            if header and header.kind in ARRAYS and group not in self._constructed:
                yield Problem(member.path, header.name, f"the image does not construct {group}")

    @cached_property
    def _constructed(self) -> set[str]:
        return {
            group
            for linked in self._chosen
            for index, group in linked.member.groups.items()
            if index in linked.placing.places and linked.member.built.sections[index].kind in ARRAYS
        }

    def _wanted_symbols(self, linked: Linked) -> list[Problem]:
        """Those of a missing object that would have made a difference, had it been linked."""
        problems = []
        for name in sorted(linked.member.strong_names):
            found = [each for each in self._link.definitions(name) if is_surely_global(each)]
            if found:
                which = "a weak" if found[0].binding == elf.WEAK else "another"
                reason = f"the image lacks this object, and has {which} definition of {name}"
                problems.append(Problem(linked.member.path, name, reason))
            elif name in self._unresolved:
                reason = f"the image lacks this object, and leaves {name} undefined"
                problems.append(Problem(linked.member.path, name, reason))
        return problems

    def _record_loss(self, linked: Linked, index: int, *, is_present: bool) -> None:
        member, account = linked.member, self._account
        header = member.built.sections[index]
        is_kept = _is_never_collected(header)
        if not is_kept and has_usual_name(header):
            return
        if is_present:
            account.dropped.setdefault(member.path, []).append(header.name)
        is_expected = is_present if is_kept else not member.symbols[index]
        may_be_present = linked in self._chosen and self._search.may_be_present(linked)
        if is_expected and may_be_present and self._search.has_room_for(header):
            reason = f"{_DIFFERS}: it has other bytes for {header.name}"
            account.differences.append(Problem(member.path, header.name, reason))
        elif why := self._why_it_is_missed(header):
            what = "this section" if is_present else "this object"
            account.absences.append(
                Problem(member.path, header.name, f"the image lacks {what}: {why}")
            )

    def _why_it_is_missed(self, header: Header) -> str:
        if _is_never_collected(header):
            return f"no linker collects {header.name}"
        if header.name in self._kept_names:
            return f"the linker keeps other objects' {header.name}, though nothing refers to them"
        if _VECTOR_TABLE.search(header.name) and header.name not in self._placed_names:
            return f"{header.name} seems to be the vector table, which a script must KEEP"
        return ""

    @cached_property
    def _placed_names(self) -> set[str]:
        return {e.member.built.sections[at].name for e in self._chosen for at in e.placing.places}

    @cached_property
    def _kept_names(self) -> set[str]:
        return {header.name for each in self._chosen for header in _unreferenced_sections(each)}
