"""Whether a branch gets to its target, by itself or through veneers."""

from collections.abc import Iterator

from backend.binary.formats import elf_tables as elf
from backend.binary.formats import fields
from backend.binary.formats.elf_tables import ElfSymbol
from backend.binary.formats.fields import BitField
from emulator.link import veneers
from emulator.link.image import ImageAddress
from emulator.link.link import Link
from emulator.link.members import Member, is_whole
from emulator.link.placings import DiffersError, UnfollowedError
from emulator.link.resolving import Placer, Resolver
from emulator.link.veneers import Veneer, branch_form, branch_target

_THUMB_NO_OPERATIONS = (0xF3AF8000, 0xE000BF00)
_ARM_NO_OPERATIONS = (0x0320F000, 0x01A00000)  # less the condition
_THUMB_B = 0xF0009000
_MOST_VENEERS = 3  # in a row
PAGE = 0x1000


class Branches:
    """Those of one section, at one place."""

    def __init__(
        self, link: Link, member: Member, place: ImageAddress, placer: Placer, resolver: Resolver
    ) -> None:
        self._image, self._built = link.image, member.built
        self._place, self._placer, self._resolver = place, placer, resolver

    def leads_to(
        self, symbol: ElfSymbol, addend: int, offset: int, field: BitField, old: int, new: int
    ) -> bool:
        address = self._place.address + offset
        if self._resolver.may_be_absent(symbol) and self._does_nothing(address, field, old, new):
            return True
        start, passed = self._first_step(address, field, old, new)
        beyond = addend + (4 if field.is_thumb else 8)  # the symbol
        usual_state = branch_target(old, field, address) & 1
        for end, route in self._routes(start, passed):
            if route and route[-1].is_indirect:
                arrives = beyond == 0 and self._resolver.is_slot_of(symbol, end)
            else:
                arrives = self._arrives(symbol, end - beyond, usual_state, is_direct=not route)
            if arrives:
                self._resolver.take(route)
                return True
        self._refuse_unknown_veneer(symbol, start)
        return False

    def is_rerouted(self, offset: int, field: BitField, old: int, new: int) -> bool:
        """Whether a branch with no relocation gets to its target by a veneer, as on a Cortex-A8."""
        address = self._place.address + offset
        try:
            routes = self._routes(*self._first_step(address, field, old, new))
        except DiffersError:
            return False
        for end, route in routes:
            if route and not route[-1].is_indirect and end == branch_target(old, field, address):
                self._resolver.take(route)
                return True
        return False

    def _routes(self, start: int, passed: tuple[Veneer, ...]) -> Iterator[tuple[int, list[Veneer]]]:
        """Each address that control comes to from `start`, with the veneers on the way."""
        route = list(passed)
        yield start, list(route)
        while len(route) < _MOST_VENEERS and (veneer := self._resolver.veneer_at(start)):
            route.append(veneer)
            start = veneer.destination
            yield start, list(route)
            if veneer.is_indirect:
                return

    def _first_step(
        self, address: int, field: BitField, old: int, new: int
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

    def _does_nothing(self, address: int, field: BitField, old: int, new: int) -> bool:
        if field.is_thumb and new in _THUMB_NO_OPERATIONS:
            return True
        if not field.is_thumb and (new ^ old & 0xF0000000) in _ARM_NO_OPERATIONS:
            return True
        is_alike = branch_form(new, field) == branch_form(old, field)
        return (
            is_alike and branch_target(new, field, address) == address + field.size | field.is_thumb
        )

    def _arrives(self, symbol: ElfSymbol, end: int, usual_state: int, *, is_direct: bool) -> bool:
        """Only for a function does the linker choose the instruction set."""

        def is_entry(value: int, is_function: bool) -> bool:
            if is_function or (not is_direct and end == value):
                return end == value
            return end == value & ~1 | usual_state

        if not self._resolver.is_own(symbol):
            meanings = self._resolver.meanings(symbol)
            found = [e for e in meanings if is_entry(e.symbol.value, e.symbol.is_function)]
            if len(found) == 1:
                self._resolver.choose(found[0].choice)
            return bool(found)
        header = self._built.sections.get(symbol.section)
        if not header or not is_whole(header):
            return symbol.section == elf.ABSOLUTE and is_entry(symbol.value, symbol.is_function)
        base = (end & ~1) - (symbol.value & ~1)
        if not is_entry(base + symbol.value, symbol.is_function):
            return False
        if not self._placer.place_of(symbol.section) and self._resolver.veneer_at(end):
            is_itself = self._placer.would_fit(symbol.section, base)
            return is_itself and self._placer.locate(symbol.section, base, self._place)
        return self._placer.locate(symbol.section, base, self._place)

    def _refuse_unknown_veneer(self, symbol: ElfSymbol, start: int) -> None:
        """Linkers name a veneer after its target."""
        output = self._image.stored_at(start & ~1, self._place.output)
        if not output or not symbol.name or self._resolver.veneer_at(start):
            return
        for each in self._image.symbols_from(output, start & ~1, (start & ~1) + 1):
            rest = each.name.replace(symbol.name, "").lower()
            if symbol.name in each.name and any(
                word in rest for word in ("veneer", "thunk", "ven$")
            ):
                raise UnfollowedError(f"it goes through {each.name}, whose form we do not know")
