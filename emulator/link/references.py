"""Whether a field of the image holds what its relocation asks for.

Each field is read backwards, to the address that it stands for. That must be its symbol's, and for
a section that no symbol of the image names, it is how we learn where the section went.
"""

from collections.abc import Hashable, Iterator
from typing import NamedTuple, Protocol

from backend.binary.formats import elf_tables as elf
from backend.binary.formats import fields
from backend.binary.formats.elf_tables import Entry, Relocation
from backend.binary.formats.fields import Field
from backend.binary.formats.relocations import FIXUPS, WHOLE, Fixup
from emulator.link import veneers
from emulator.link.image import LOAD, Place, Symbol
from emulator.link.ledger import ByteClass
from emulator.link.link import Link, is_surely_global
from emulator.link.members import SECURE_ENTRY, Member, is_merged, is_whole, merged_piece
from emulator.link.traces import Choice, DiffersError, Extra, Site, Trace, UnfollowedError
from emulator.link.veneers import Veneer, branch_form, branch_target

_ALL = 2**32 - 1
_THUMB_NO_OPERATIONS = (0xF3AF8000, 0xE000BF00)
_ARM_NO_OPERATIONS = (0x0320F000, 0x01A00000)  # less the condition
_THUMB_B = 0xF0009000
_MOST_VENEERS = 3  # in a row
_THREAD_CONTROL_BLOCK = 8
_IRELATIVE = "160"  # for a pyelftools that lacks its name
_LONGEST_SHOWN = 40
_WRAP, _REAL = "__wrap_", "__real_"
PAGE = 0x1000


class Placer(Protocol):
    def place_of(self, index: int) -> Place | None: ...

    def would_fit(self, index: int, address: int) -> bool: ...

    def locate(self, index: int, address: int, near: Place) -> bool:
        """Whether the section is there. If its place is not known yet, it now is."""


class _Reading(NamedTuple):
    """An address that a field may stand for."""

    address: int
    choice: tuple[Hashable, Hashable] | None = None
    slot: int | None = None  # of the GOT, through which it goes


class _Meaning(NamedTuple):
    """A symbol of the image that a name may have been resolved to."""

    symbol: Symbol
    choice: tuple[Hashable, Hashable] | None = None


def _not_followed(relocation: Relocation) -> UnfollowedError:
    return UnfollowedError(f"we do not follow R_ARM_{relocation.kind} through a linker")


def size_of_field(relocation: Relocation) -> int:
    if fixup := FIXUPS.get(relocation.kind):
        return fixup.field.size
    return 2 if relocation.kind in ("THM_PC8", "THM_JUMP6", "THM_ABS5") else 4


class References:
    """Those of one section, at one place."""

    def __init__(
        self, link: Link, member: Member, index: int, place: Place, placer: Placer, trace: Trace
    ) -> None:
        self._link, self._image, self._built = link, link.image, member.built
        self._index, self._place, self._placer, self._trace = index, place, placer, trace
        self._site = Site(index, 0)
        self._halves: dict[Hashable, tuple[int, int]] | None = None

    def check(self, relocation: Relocation, site: Site) -> None:
        """Raises `DiffersError` or `UnfollowedError`."""
        self._site = site
        if not (fixup := FIXUPS.get(relocation.kind)):
            raise _not_followed(relocation)
        symbol = self._built.symbols[relocation.symbol]
        old, new, addend = self._words(relocation, fixup.field)
        if fixup.is_branch:
            is_right = self._branches_to(symbol, addend, relocation.address, fixup.field, old, new)
        elif (old ^ new) & ~fixup.field.mask:
            raise DiffersError("it has other bytes")
        else:
            is_right = self._refers_to(symbol, relocation, fixup, new, addend)
        if self._may_be_absent(symbol) and not self._meanings(symbol):
            self._trace.unresolved.append((symbol.name, site))
        if not is_right:
            section = self._built.sections.get(symbol.section)
            name = section.name if section and symbol.kind == elf.SECTION else symbol.name
            if section and is_merged(section) and section.flags & elf.STRINGS:
                offset = symbol.value + (addend if symbol.kind == elf.SECTION else 0)
                text = merged_piece(section, offset)[1].replace(b"\0", b"")[:_LONGEST_SHOWN]
                name = f"the string {text.decode('latin-1')!a}"
            raise DiffersError(f"it does not refer to {name} as it should")

    def _words(self, relocation: Relocation, field: Field) -> tuple[int, int, int]:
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

    def _choose(self, choice: tuple[Hashable, Hashable] | None) -> None:
        if choice:
            self._trace.choices.append(Choice(*choice, self._site))

    def _account_for(self, place: Place, size: int, kind: ByteClass) -> None:
        self._trace.extras.append(Extra(place, size, kind, self._site))

    # Symbols

    def _meanings(self, symbol: Entry) -> list[_Meaning]:
        """Of a global symbol."""
        name, definitions = symbol.name, self._link.definitions
        own = definitions(name)
        if name.startswith(_REAL) and not own:
            name = name.removeprefix(_REAL)
            return [_Meaning(each, (("wrap", name, False), True)) for each in definitions(name)]
        if wrappers := definitions(_WRAP + name):
            # Unlike lld, GNU ld leaves alone the references from the file that defines it.
            question = "wrap", name, self._built.is_defined(symbol)
            wrapped = [_Meaning(each, (question, True)) for each in wrappers]
            return wrapped + [_Meaning(each, (question, False)) for each in own]
        if len(own) > 1:
            return [_Meaning(each, (("address", name), each.value)) for each in own]
        return [_Meaning(each) for each in (*own, *definitions(SECURE_ENTRY + name))]

    def _may_be_absent(self, symbol: Entry) -> bool:
        is_weak = symbol.binding == elf.WEAK and symbol.section == elf.UNDEFINED
        return is_weak and not any(map(is_surely_global, self._link.definitions(symbol.name)))

    def _is_own(self, symbol: Entry) -> bool:
        """Whether only the object can say where it is."""
        if symbol.binding == elf.LOCAL:
            return True
        is_defined = self._built.is_defined(symbol) or symbol.section == elf.ABSOLUTE
        return is_defined and not self._link.definitions(symbol.name)

    def _is_at(self, symbol: Entry, address: int, addend: int) -> bool:
        if self._is_own(symbol):
            return self._own_is_at(symbol, address, addend)
        found = [each for each in self._meanings(symbol) if each.symbol.value == address]
        if len(found) == 1:
            self._choose(found[0].choice)
        if found or (address == 0 and self._may_be_absent(symbol)):
            return True
        # The entry of the PLT stands for a function that the loader will find.
        entry = self._veneer_at(address) if self._image.dynamic else None
        if entry and entry.is_indirect and self._is_slot_of(symbol, entry.destination):
            self._take([entry])
            return True
        return False

    def _own_is_at(self, symbol: Entry, address: int, addend: int) -> bool:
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
        self._account_for(Place(output, begins), len(piece), ByteClass.MATCHED)
        return True

    # Addresses and distances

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
        self, symbol: Entry, relocation: Relocation, fixup: Fixup, held: int, shift: int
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

    def _known_addresses(self, symbol: Entry) -> list[int]:
        if not self._is_own(symbol):
            return [each.symbol.value for each in self._meanings(symbol)]
        place = self._placer.place_of(symbol.section)
        return [place.address + symbol.value] if place else []

    def _refers_to(
        self, symbol: Entry, relocation: Relocation, fixup: Fixup, new: int, addend: int
    ) -> bool:
        shift, value = self._shift(relocation, fixup, addend), fixup.field.number(new) or 0
        if (fixup.is_relative or fixup.modifier == "sbrel") and self._may_be_absent(symbol):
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
                    self._choose(reading.choice)
                return True
        return False

    def _reads_as(self, symbol: Entry, reading: _Reading, addend: int, *, is_only: bool) -> bool:
        header = self._built.sections.get(symbol.section)
        is_open = self._is_own(symbol) and header and is_whole(header)
        # A wrong reading must not get to say where a section is.
        if is_open and not is_only:
            base = reading.address - symbol.value
            if not self._placer.would_fit(symbol.section, base):
                return False
        if reading.slot is None:
            return self._is_at(symbol, reading.address, addend)
        if self._image.dynamic.get(reading.slot) == ("GLOB_DAT", symbol.name):
            is_right = reading.address == 0
        else:
            is_right = self._is_at(symbol, reading.address, 0)
        if is_right and (output := self._image.stored_at(reading.slot)):
            self._account_for(Place(output, reading.slot), 4, ByteClass.LINKERS)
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
        elif not modifier:
            yield _Reading(value)
        elif modifier == "got":
            yield from self._through_slot(value)
        elif modifier == "GOT":
            yield from self._through_slot(value + self._origin_of_got(relocation))
        elif modifier == "GOTOFF":
            yield _Reading((value + self._origin_of_got(relocation)) % 2**32)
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

    def _origin_of_got(self, relocation: Relocation) -> int:
        for each in self._link.definitions("_GLOBAL_OFFSET_TABLE_"):
            return each.value
        raise _not_followed(relocation)

    def _static_bases(self) -> list[int]:
        """lld counts from the start of a segment, and GNU ld from that of a section or from 0."""
        starts = [each.address for each in self._image.segments if each.kind == LOAD]
        starts += [each.address for each in self._image.outputs if each.flags & elf.WRITE]
        return sorted({0, *starts})

    # Branches

    def _routes(self, start: int, passed: tuple[Veneer, ...]) -> Iterator[tuple[int, list[Veneer]]]:
        """Each address that control comes to from `start`, with the veneers on the way."""
        route = list(passed)
        yield start, list(route)
        while len(route) < _MOST_VENEERS and (veneer := self._veneer_at(start)):
            route.append(veneer)
            start = veneer.destination
            yield start, list(route)
            if veneer.is_indirect:
                return

    def _veneer_at(self, start: int) -> Veneer | None:
        """A function that only jumps to another is none."""
        if not (output := self._image.stored_at(start & ~1, self._place.output)):
            return None
        named = self._image.symbols_from(output, start & ~1, (start & ~1) + 1)
        if any(each.is_function and each.binding != elf.LOCAL for each in named):
            return None
        return veneers.veneer_at(self._image, output, start)

    def _first_step(
        self, address: int, field: Field, old: int, new: int
    ) -> tuple[int, tuple[Veneer, ...]]:
        if branch_form(new, field) == branch_form(old, field):
            return branch_target(new, field, address), ()
        is_jump = new & ~fields.FAR_BRANCH.mask == _THUMB_B
        if field == fields.CONDITIONAL_BRANCH and is_jump and address % PAGE == PAGE - 2:
            start = branch_target(new, fields.FAR_BRANCH, address)
            if output := self._image.stored_at(start & ~1, self._place.output):
                where = self._image, output, start
                if veneer := veneers.conditional_veneer_at(*where, old >> 22 & 15, address + 5):
                    return veneer.destination, (veneer,)
        raise DiffersError("it has other bytes")

    def _take(self, route: list[Veneer]) -> None:
        for each in route:
            self._account_for(each.place, each.size, ByteClass.LINKERS)

    def is_rerouted(self, offset: int, field: Field, old: int, new: int) -> bool:
        """Whether a branch with no relocation gets to its target by a veneer, as on a Cortex-A8."""
        self._site, address = Site(self._index, offset), self._place.address + offset
        try:
            routes = self._routes(*self._first_step(address, field, old, new))
        except DiffersError:
            return False
        for end, route in routes:
            if route and not route[-1].is_indirect and end == branch_target(old, field, address):
                self._take(route)
                return True
        return False

    def _does_nothing(self, address: int, field: Field, old: int, new: int) -> bool:
        if field.is_thumb and new in _THUMB_NO_OPERATIONS:
            return True
        if not field.is_thumb and (new ^ old & 0xF0000000) in _ARM_NO_OPERATIONS:
            return True
        is_alike = branch_form(new, field) == branch_form(old, field)
        return (
            is_alike and branch_target(new, field, address) == address + field.size | field.is_thumb
        )

    def _branches_to(
        self, symbol: Entry, addend: int, offset: int, field: Field, old: int, new: int
    ) -> bool:
        address = self._place.address + offset
        if self._may_be_absent(symbol) and self._does_nothing(address, field, old, new):
            return True
        start, passed = self._first_step(address, field, old, new)
        beyond = addend + (4 if field.is_thumb else 8)  # the symbol
        usual_state = branch_target(old, field, address) & 1
        for end, route in self._routes(start, passed):
            if route and route[-1].is_indirect:
                arrives = beyond == 0 and self._is_slot_of(symbol, end)
            else:
                arrives = self._arrives(symbol, end - beyond, usual_state, is_direct=not route)
            if arrives:
                self._take(route)
                return True
        self._refuse_unknown_veneer(symbol, start)
        return False

    def _arrives(self, symbol: Entry, end: int, usual_state: int, *, is_direct: bool) -> bool:
        """Only for a function does the linker choose the instruction set."""

        def is_entry(value: int, is_function: bool) -> bool:
            if is_function or (not is_direct and end == value):
                return end == value
            return end == value & ~1 | usual_state

        if not self._is_own(symbol):
            meanings = self._meanings(symbol)
            found = [e for e in meanings if is_entry(e.symbol.value, e.symbol.is_function)]
            if len(found) == 1:
                self._choose(found[0].choice)
            return bool(found)
        header = self._built.sections.get(symbol.section)
        if not header or not is_whole(header):
            return symbol.section == elf.ABSOLUTE and is_entry(symbol.value, symbol.is_function)
        base = (end & ~1) - (symbol.value & ~1)
        if not is_entry(base + symbol.value, symbol.is_function):
            return False
        if not self._placer.place_of(symbol.section) and self._veneer_at(end):
            is_itself = self._placer.would_fit(symbol.section, base)
            return is_itself and self._placer.locate(symbol.section, base, self._place)
        return self._placer.locate(symbol.section, base, self._place)

    def _is_slot_of(self, symbol: Entry, slot: int) -> bool:
        kind, name = self._image.dynamic.get(slot, ("", ""))
        if kind in ("IRELATIVE", _IRELATIVE):  # its word holds the function that will choose one
            choosers = [each.symbol.value for each in self._meanings(symbol)]
            return any(each.address in choosers for each in self._through_slot(slot))
        return (kind, name) == ("JUMP_SLOT", symbol.name)

    def _refuse_unknown_veneer(self, symbol: Entry, start: int) -> None:
        """Linkers name a veneer after its target."""
        output = self._image.stored_at(start & ~1, self._place.output)
        if not output or not symbol.name or self._veneer_at(start):
            return
        for each in self._image.symbols_from(output, start & ~1, (start & ~1) + 1):
            rest = each.name.replace(symbol.name, "").lower()
            if symbol.name in each.name and any(
                word in rest for word in ("veneer", "thunk", "ven$")
            ):
                raise UnfollowedError(f"it goes through {each.name}, whose form we do not know")
