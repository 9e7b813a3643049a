"""Whether a field of the image holds what its relocation asks for.

Each field is read backwards, to the address that it stands for. That must be its symbol's, and for
a section that no symbol of the image names, it is how we learn where the section went.
"""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

from backend.binary.formats import elf_tables as elf
from backend.binary.formats import fields
from backend.binary.formats.elf_tables import ElfSymbol, Relocation
from backend.binary.formats.fields import BitField
from backend.binary.formats.relocations import FIXUPS, WHOLE, Fixup
from emulator.link.branches import Branches
from emulator.link.image import LOAD, ImageAddress
from emulator.link.ledger import ByteClass
from emulator.link.link import Link
from emulator.link.members import Member, is_merged, is_whole, merged_piece
from emulator.link.placings import DiffersError, Placing, Site, UnfollowedError
from emulator.link.resolving import Placer, Resolver

_GOT = "_GLOBAL_OFFSET_TABLE_"
_ALL = 2**32 - 1
_THREAD_CONTROL_BLOCK = 8
_LONGEST_SHOWN = 40


class _Reading(NamedTuple):
    """An address that a field may stand for."""

    address: int
    choice: tuple[Hashable, Hashable] | None = None
    slot: int | None = None  # of the GOT, through which it goes


def _not_followed(relocation: Relocation) -> UnfollowedError:
    return UnfollowedError(f"we do not follow R_ARM_{relocation.kind} through a linker")


def size_of_field(relocation: Relocation) -> int:
    if fixup := FIXUPS.get(relocation.kind):
        return fixup.field.size
    return 2 if relocation.kind in ("THM_PC8", "THM_JUMP6", "THM_ABS5") else 4


class References:
    """Those of one section, at one place."""

    def __init__(
        self,
        link: Link,
        member: Member,
        index: int,
        place: ImageAddress,
        placer: Placer,
        placing: Placing,
    ) -> None:
        self._link, self._image, self._built = link, link.image, member.built
        self._index, self._place, self._placer, self._placing = index, place, placer, placing
        self._resolver = Resolver(link, member, place, placer, placing)
        self._branches = Branches(link, member, place, placer, self._resolver)
        self._halves: dict[Hashable, tuple[int, int]] | None = None

    def check(self, relocation: Relocation, site: Site) -> None:
        """Raises `DiffersError` or `UnfollowedError`."""
        self._resolver.site = site
        if not (fixup := FIXUPS.get(relocation.kind)):
            raise _not_followed(relocation)
        symbol = self._built.symbols[relocation.symbol]
        old, new, addend = self._words(relocation, fixup.field)
        if fixup.is_branch:
            is_right = self._branches.leads_to(
                symbol, addend, relocation.address, fixup.field, old, new
            )
        elif (old ^ new) & ~fixup.field.mask:
            raise DiffersError("it has other bytes")
        else:
            is_right = self._refers_to(symbol, relocation, fixup, new, addend)
        if self._resolver.may_be_absent(symbol) and not self._resolver.meanings(symbol):
            self._placing.unresolved.append((symbol.name, site))
        if not is_right:
            section = self._built.sections.get(symbol.section)
            name = section.name if section and symbol.kind == elf.SECTION else symbol.name
            if section and is_merged(section) and section.flags & elf.STRINGS:
                offset = symbol.value + (addend if symbol.kind == elf.SECTION else 0)
                text = merged_piece(section, offset)[1].replace(b"\0", b"")[:_LONGEST_SHOWN]
                name = f"the string {text.decode('latin-1')!a}"
            raise DiffersError(f"it does not refer to {name} as it should")

    def is_rerouted(self, offset: int, field: BitField, old: int, new: int) -> bool:
        self._resolver.site = Site(self._index, offset)
        return self._branches.is_rerouted(offset, field, old, new)

    def _words(self, relocation: Relocation, field: BitField) -> tuple[int, int, int]:
        """What the object and the image hold there, and the addend."""
        at = relocation.address
        data = self._built.sections[self._index].data
        old = self._built.word_in(data[at : at + field.size], field)
        addend = (field.number(old) or 0) if relocation.addend is None else relocation.addend
        return (
            old,
            self._image.field_at(self._place.output, self._place.address + at, field),
            addend,
        )

    def _shift(self, relocation: Relocation, fixup: Fixup, addend: int) -> int:
        """What the linker adds to the symbol's address."""
        return addend - (self._place.address + relocation.address if fixup.is_relative else 0)

    def _joined_halves(self) -> dict[Hashable, tuple[int, int]]:
        """For each value that is built in parts: the first of each part, and the bits known."""
        joined: dict[Hashable, tuple[int, int]] = {}
        for each in self._built.relocations[self._index].values():
            if (fixup := FIXUPS.get(each.kind)) and fixup.part != WHOLE:
                _, new, addend = self._words(each, fixup.field)
                key = each.symbol, self._shift(each, fixup, addend), fixup.modifier
                value, known = joined.get(key, (0, 0))
                bits = (1 << fixup.part[1]) - 1 << fixup.part[0] & ~known
                held = (fixup.field.number(new) or 0) << fixup.part[0]
                joined[key] = value | held & bits, known | bits
        return joined

    def _whole_value(
        self, symbol: ElfSymbol, relocation: Relocation, fixup: Fixup, held: int, shift: int
    ) -> int:
        """That of which this field holds a part."""
        if self._halves is None:
            self._halves = self._joined_halves()
        value, known = self._halves[relocation.symbol, shift, fixup.modifier]
        if known != _ALL:
            if fixup.modifier or not (addresses := self._known_addresses(symbol)):
                raise UnfollowedError("it holds only a part of an address")
            value = addresses[0] + shift
        bits = (1 << fixup.part[1]) - 1 << fixup.part[0]
        return value & ~bits | held << fixup.part[0] & bits

    def _known_addresses(self, symbol: ElfSymbol) -> list[int]:
        if not self._resolver.is_own(symbol):
            return [each.symbol.value for each in self._resolver.meanings(symbol)]
        place = self._placer.place_of(symbol.section)
        return [place.address + symbol.value] if place else []

    def _refers_to(
        self, symbol: ElfSymbol, relocation: Relocation, fixup: Fixup, new: int, addend: int
    ) -> bool:
        shift, value = self._shift(relocation, fixup, addend), fixup.field.number(new) or 0
        if (fixup.is_relative or fixup.modifier == "sbrel") and self._resolver.may_be_absent(
            symbol
        ):
            lowest, width = fixup.part
            # lld takes a weak symbol that nothing defines to be at no distance.
            if (value - (addend >> lowest)) % 2**width == 0:
                return True
        if fixup.part != WHOLE:
            value = self._whole_value(symbol, relocation, fixup, value, shift)
        here = self._place.address + relocation.address
        if self._image.dynamic.get(here) == ("ABS32", symbol.name):
            return value == addend
        readings = list(self._readings(relocation, fixup, (value - shift) % 2**32))
        for reading in readings:
            if self._reads_as(symbol, reading, addend, is_only=len(readings) == 1):
                if sum(each.address == reading.address for each in readings) == 1:
                    self._resolver.choose(reading.choice)
                return True
        return False

    def _reads_as(
        self, symbol: ElfSymbol, reading: _Reading, addend: int, *, is_only: bool
    ) -> bool:
        header = self._built.sections.get(symbol.section)
        is_open = self._resolver.is_own(symbol) and header and is_whole(header)
        # A wrong reading must not get to say where a section is.
        if is_open and not is_only:
            base = reading.address - symbol.value
            if not self._placer.would_fit(symbol.section, base):
                return False
        if reading.slot is None:
            return self._resolver.is_at(symbol, reading.address, addend)
        if self._image.dynamic.get(reading.slot) == ("GLOB_DAT", symbol.name):
            is_right = reading.address == 0
        else:
            is_right = self._resolver.is_at(symbol, reading.address, 0)
        if is_right and (output := self._image.stored_at(reading.slot)):
            self._resolver.account_for(ImageAddress(output, reading.slot), 4, ByteClass.LINKERS)
        return is_right

    def _through_slot(
        self, slot: int, origin: int = 0, choice: tuple[Hashable, Hashable] | None = None
    ) -> Iterator[_Reading]:
        slot %= 2**32
        if slot % 4 == 0 and (output := self._image.stored_at(slot)):
            held = self._image.field_at(output, slot, fields.WORD)
            yield _Reading((held + origin) % 2**32, choice, slot)

    def _readings(self, relocation: Relocation, fixup: Fixup, value: int) -> Iterator[_Reading]:
        kind, modifier = relocation.kind, fixup.modifier
        if kind in ("TARGET1", "TARGET2"):  # whose meaning is an option of the linker
            relative = (value + self._place.address + relocation.address) % 2**32
            yield _Reading(value, (kind, "absolute"))
            yield _Reading(relative, (kind, "relative"))
            if kind == "TARGET2":
                yield from self._through_slot(relative, choice=(kind, "through the GOT"))
        elif not modifier and self._built.symbols[relocation.symbol].name == _GOT:
            origins = self._origins_of_got()
            for origin in origins if kind in ("BASE_PREL", "GOTPC") else origins[:1]:
                yield _Reading((value + origins[0] - origin) % 2**32, (_GOT, origin))
        elif not modifier:
            yield _Reading(value)
        elif modifier == "got":
            yield from self._through_slot(value)
        elif modifier == "GOT":
            for origin in self._origins_of_got():
                yield from self._through_slot(value + origin, choice=(_GOT, origin))
        elif modifier == "GOTOFF":
            for origin in self._origins_of_got():
                yield _Reading((value + origin) % 2**32, (_GOT, origin))
        elif modifier == "sbrel":
            for base in self._static_bases():
                yield _Reading((value + base) % 2**32, ("static base", base))
        elif modifier in ("tpoff", "gottpoff", "tlsldo") and (tls := self._image.thread_segment):
            origin = tls.address
            if modifier != "tlsldo":
                origin -= max(_THREAD_CONTROL_BLOCK, tls.alignment)
            if modifier == "gottpoff":
                yield from self._through_slot(value, origin)
            else:
                yield _Reading((value + origin) % 2**32)
        else:
            raise _not_followed(relocation)

    def _origins_of_got(self) -> list[int]:
        """lld counts from its symbol, and GNU ld from the start of the section that holds it."""
        for each in self._link.definitions(_GOT):
            home = self._image.stored_at(each.value)
            starts = (e.address for e in self._image.outputs if e is home or e.name == ".got")
            return list(dict.fromkeys([each.value, *starts]))
        # lld defines the symbol only if something refers to it.
        if starts_of_got := [e.address for e in self._image.outputs if e.name == ".got"]:
            return starts_of_got
        raise UnfollowedError(f"neither {_GOT} nor a section .got shows where the GOT begins")

    def _static_bases(self) -> list[int]:
        """lld counts from the start of a segment, and GNU ld from that of a section or from 0."""
        starts = [each.address for each in self._image.segments if each.kind == LOAD]
        starts += [each.address for each in self._image.outputs if each.flags & elf.WRITE]
        return sorted({0, *starts})
