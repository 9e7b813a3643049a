"""What the symbols of one section may stand for in the image."""

from collections.abc import Hashable
from typing import NamedTuple, Protocol

from backend.binary.formats import elf_tables as elf
from backend.binary.formats import fields
from backend.binary.formats.elf_tables import ElfSymbol
from emulator.link import veneers
from emulator.link.image import ImageAddress, ImageSymbol
from emulator.link.ledger import ByteClass
from emulator.link.link import Link, is_surely_global
from emulator.link.members import SECURE_ENTRY, Member, is_merged, is_whole, merged_piece
from emulator.link.placings import Choice, Extra, Placing, Site, UnfollowedError
from emulator.link.veneers import Veneer

_IRELATIVE = "160"  # pyelftools lacks its name
_WRAP, _REAL = "__wrap_", "__real_"


class Placer(Protocol):
    def place_of(self, index: int) -> ImageAddress | None: ...

    def would_fit(self, index: int, address: int) -> bool: ...

    def locate(self, index: int, address: int, near: ImageAddress) -> bool:
        """Whether the section is there. If its place is not known yet, it now is."""


class Referent(NamedTuple):
    """A symbol of the image that a name may have been resolved to."""

    symbol: ImageSymbol
    choice: tuple[Hashable, Hashable] | None = None


class Resolver:
    """For a section at one place. What it learns goes into the placing."""

    def __init__(
        self, link: Link, member: Member, place: ImageAddress, placer: Placer, placing: Placing
    ) -> None:
        self._link, self._image, self._built = link, link.image, member.built
        self._place, self._placer, self._placing = place, placer, placing
        self.site = Site(0, 0)  # of the reference at hand

    def choose(self, choice: tuple[Hashable, Hashable] | None) -> None:
        if choice:
            self._placing.choices.append(Choice(*choice, self.site))

    def account_for(self, place: ImageAddress, size: int, kind: ByteClass) -> None:
        self._placing.extras.append(Extra(place, size, kind, self.site))

    def meanings(self, symbol: ElfSymbol) -> list[Referent]:
        """What a global symbol may stand for in the image."""
        name, definitions = symbol.name, self._link.definitions
        own = definitions(name)
        if name.startswith(_REAL) and not own:
            name = name.removeprefix(_REAL)
            return [Referent(each, (("wrap", name, False), True)) for each in definitions(name)]
        if wrappers := definitions(_WRAP + name):
            # Unlike lld, GNU ld leaves alone the references from the file that defines it.
            question = "wrap", name, self._built.is_defined(symbol)
            wrapped = [Referent(each, (question, True)) for each in wrappers]
            return wrapped + [Referent(each, (question, False)) for each in own]
        if len(own) > 1:
            return [Referent(each, (("address", name), each.value)) for each in own]
        return [Referent(each) for each in (*own, *definitions(SECURE_ENTRY + name))]

    def may_be_absent(self, symbol: ElfSymbol) -> bool:
        is_weak = symbol.binding == elf.WEAK and symbol.section == elf.UNDEFINED
        return is_weak and not any(map(is_surely_global, self._link.definitions(symbol.name)))

    def is_own(self, symbol: ElfSymbol) -> bool:
        """Whether only the object can say where it is."""
        if symbol.binding == elf.LOCAL:
            return True
        is_defined = self._built.is_defined(symbol) or symbol.section == elf.ABSOLUTE
        return is_defined and not self._link.definitions(symbol.name)

    def is_at(self, symbol: ElfSymbol, address: int, addend: int) -> bool:
        if self.is_own(symbol):
            return self._own_is_at(symbol, address, addend)
        found = [each for each in self.meanings(symbol) if each.symbol.value == address]
        if len(found) == 1:
            self.choose(found[0].choice)
        if found or (address == 0 and self.may_be_absent(symbol)):
            return True
        # The entry of the PLT stands for a function that the loader will find.
        entry = self.veneer_at(address) if self._image.dynamic else None
        if entry and entry.is_indirect and self.is_slot_of(symbol, entry.destination):
            self.take([entry])
            return True
        return False

    def _own_is_at(self, symbol: ElfSymbol, address: int, addend: int) -> bool:
        header = self._built.sections.get(symbol.section)
        if not header and symbol.section in (elf.ABSOLUTE, elf.UNDEFINED):
            return address == symbol.value
        if header and is_whole(header):
            return self._placer.locate(symbol.section, address - symbol.value, self._place)
        if not header or not is_merged(header):
            raise UnfollowedError("it refers to a section that is not loaded")
        # A section's symbol stands for whichever of its merged pieces the addend picks.
        picked = addend if symbol.kind == elf.SECTION else 0
        start, piece = merged_piece(header, symbol.value + picked)
        begins = (address - symbol.value + start) % 2**32
        output = self._image.stored_at(begins, self._place.output)
        if not piece or not output or output.at(begins, len(piece)) != piece:
            return False
        self.account_for(ImageAddress(output, begins), len(piece), ByteClass.MATCHED)
        return True

    def veneer_at(self, start: int) -> Veneer | None:
        """A function that only jumps to another is none."""
        if not (output := self._image.stored_at(start & ~1, self._place.output)):
            return None
        named = self._image.symbols_from(output, start & ~1, (start & ~1) + 1)
        if any(each.is_function and each.binding != elf.LOCAL for each in named):
            return None
        return veneers.veneer_at(self._image, output, start)

    def take(self, route: list[Veneer]) -> None:
        for each in route:
            self.account_for(each.place, each.size, ByteClass.LINKERS)

    def is_slot_of(self, symbol: ElfSymbol, slot: int) -> bool:
        kind, name = self._image.dynamic.get(slot, ("", ""))
        if kind in ("IRELATIVE", _IRELATIVE):  # its word holds the function that will choose one
            choosers = [each.symbol.value for each in self.meanings(symbol)]
            output = self._image.stored_at(slot)
            return bool(output and self._image.field_at(output, slot, fields.WORD) in choosers)
        return (kind, name) == ("JUMP_SLOT", symbol.name)
