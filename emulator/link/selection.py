"""Which objects the image was linked from, and whether their places agree with each other.

A database may hold the entries of several programs, such as a bootloader and its application.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from itertools import pairwise

from backend.binary.formats import elf_tables as elf
from emulator.link.image import OutputSection
from emulator.link.ledger import ByteClass
from emulator.link.link import Link
from emulator.link.linking import Linked
from emulator.link.marks import Marks
from emulator.link.placings import Choice, Flaw, Site


def _size_placed(linked: Linked) -> int:
    return sum(linked.member.built.sections[index].size for index in linked.placing.places)


def selected(link: Link, everything: list[Linked]) -> tuple[list[Linked], set[str]]:
    """Those that may be in the image, and the paths of those whose place another has taken."""
    chosen: set[Linked] = set()
    displaced: set[str] = set()
    owned: set[str] = set()
    unclaimed = Counter(link.image.sources)
    for each in sorted(everything, key=lambda each: (not each.is_faultless, -_size_placed(each))):
        member = each.member
        has_own_code = any(
            entry.name in member.strong_names and link.definers[entry.name] == 1
            for entry, _ in each.sound_symbols()
        )
        is_unlisted = link.lists_sources and not any(unclaimed[e] > 0 for e in member.sources)
        if not has_own_code and not owned.isdisjoint(member.strong_names):
            displaced.add(member.path)
        elif has_own_code or each.is_faultless or not (member.sources and is_unlisted):
            chosen.add(each)
            if each.is_faultless and each.is_present:
                owned |= member.strong_names
                unclaimed.subtract(member.sources)
    return [each for each in everything if each in chosen], displaced


def settle_doubts(chosen: list[Linked]) -> None:
    """A lead that failed is a difference, unless another definition explains the image's bytes."""
    held = {place for each in chosen for _, place in each.sound_symbols()}
    for each in chosen:
        for doubt in each.doubts:
            entry, symbol = doubt.lead
            is_strong = entry.name in each.member.strong_names
            if (symbol.output, symbol.address) in held:
                if is_strong and each.is_present and symbol.binding != elf.LOCAL:
                    each.redefined.append(doubt.lead)
            elif (is_strong or entry.section not in each.placing.places) and (
                each.is_about_this_object(doubt)
            ):
                each.placing.add(doubt.placing)
                each.is_present = True
        if each.is_present:
            each.follow_what_symbols_name()
            reason = "it has a weak definition in its place"
            each.placing.flaws += [Flaw(Site(e.section, e.address), reason) for e in each.overruled]


def refuse_mixed_choices(chosen: list[Linked]) -> None:
    made: dict[Hashable, list[tuple[Linked, Choice]]] = defaultdict(list)
    for each in chosen:
        for choice in each.placing.choices:
            made[choice.question].append((each, choice))
    for alike in made.values():
        usual = Counter(choice.answer for _, choice in alike).most_common(1)[0][0]
        for each, choice in alike:
            if choice.answer != usual:
                reason = "it is resolved otherwise than the like references elsewhere"
                each.placing.flaws.append(Flaw(choice.site, reason, is_difference=False))


def refuse_unresolved(chosen: list[Linked]) -> None:
    """A weak reference would have kept its definition from being collected."""
    defined = {name for each in chosen if each.is_present for name in each.member.strong_names}
    for each in chosen:
        for name, site in each.placing.unresolved:
            if name in defined:
                each.placing.flaws.append(Flaw(site, f"it does not refer to {name} as it should"))


def _may_share(one: tuple[Linked, int], other: tuple[Linked, int]) -> bool:
    """The same bytes may serve twice: if they are constant, or two objects each have a copy."""
    headers = [each.member.built.sections[index] for each, index in (one, other)]
    if not any(each.flags & elf.WRITE for each in headers):
        return True
    return one[0] is not other[0] and any(
        each.member.built.sections[index].flags & elf.IN_GROUP
        or not each.is_present
        or any(entry.binding == elf.WEAK for entry in each.member.symbols[index])
        or not one[0].member.sources.isdisjoint(other[0].member.sources)
        for each, index in (one, other)
    )


def _sound_sections(
    chosen: list[Linked],
) -> Iterator[tuple[OutputSection, int, int, tuple[Linked, int]]]:
    for each in chosen:
        for index, (output, address) in each.placing.sound_places().items():
            if size := each.member.built.sections[index].size:
                yield output, address, address + size, (each, index)


def refuse_overlaps(link: Link, chosen: list[Linked]) -> None:
    """Zeros match anywhere, so a changed pointer could otherwise lay one variable over another."""
    rows: dict[OutputSection, list[tuple[int, int, tuple[Linked, int]]]] = defaultdict(list)
    marks = Marks(link.image)
    for output, start, end, (each, index) in _sound_sections(chosen):
        rows[output].append((start, end, (each, index)))
        marks.paint(each.placing.places[index], end - start, ByteClass.MATCHED)
        if each.member.built.sections[index].flags & elf.WRITE:
            _refuse_others_variables(link, each, index)
    for row in rows.values():
        row.sort(key=lambda each: each[:2])
        for one, other in pairwise(row):
            if other[0] < one[1] and (one[:2] != other[:2] or not _may_share(one[2], other[2])):
                for each, index in (one[2], other[2]):
                    each.placing.flaws.append(Flaw(Site(index, 0), "it overlaps another section"))
    for each in chosen:
        for extra in each.placing.extras:
            if not marks.is_free(extra.place, extra.size):
                each.placing.flaws.append(Flaw(extra.site, "it refers into another section"))


def _refuse_others_variables(link: Link, linked: Linked, index: int) -> None:
    built, (output, start) = linked.member.built, linked.placing.places[index]
    if any(link.definitions(each.name) for each in linked.member.symbols[index]):
        return
    covering = link.image.symbol_over(output, start)
    inside = link.image.symbols_from(output, start, start + built.sections[index].size)
    for each in filter(None, (covering, *inside)):
        if each.size and each.name not in built.named:
            linked.placing.flaws.append(Flaw(Site(index, 0), f"it overlaps {each.name}"))
            return
