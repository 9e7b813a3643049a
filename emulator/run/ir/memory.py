"""Memory as the IR has it: objects with bounds, bytes that may be poison, and promises to keep."""

from bisect import bisect_right
from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

from backend.analysis.aliasing import Aliasing
from backend.ir.model import BlockAddress, Value
from backend.ir.values import constant_offset, members_in
from backend.memo import cached_method
from backend.mir.memory_operands import parse_memory_operands
from emulator.code import places
from emulator.code.ir.builder import ARGUMENTS, LOCALS
from emulator.code.ir.constants import initial_bytes
from emulator.code.ir.translation import Translation
from emulator.encode.addresses import address_of, base_address
from emulator.run.inputs import STACK, seeded_word
from emulator.run.ir.concrete import UnusableInputError

HEAP = range(0x1000, 0x20000000)
_DEVICES = range(0x40000000, 0x50000000), range(0xE0000000, 0xF0000000)
FIRST_SP = LOCALS.start + 0x1000000  # below it lies what an `alloca` takes as it runs
_SPACING = 0x1000
_SIZE_IF_UNKNOWN = 256  # of an array that is only declared
_MOST_VARARGS = 256  # in bytes


class Object(NamedTuple):
    start: int
    size: int
    name: str
    is_constant: bool = False


class AddressMap:
    """Where a function's objects lie in every run, and what its constants hold."""

    def __init__(
        self,
        translation: Translation,
        homes: Mapping[str, tuple[str, int]] = {},
        *,
        is_moved: bool = False,
    ) -> None:
        """`homes` are for variables that the code reaches by another name, and an offset.

        `is_moved` gives the locals another order, and other bits wherever their alignment allows.
        """
        self.translation, self._homes = translation, homes
        self.aliasing = Aliasing(translation)
        self.locals: dict[str, Object] = {}
        start = FIRST_SP + (0x1FFE if is_moved else 1) * _SPACING
        for name, each in [*translation.frame.objects.items()][:: -1 if is_moved else 1]:
            if name != ARGUMENTS:
                offset = -each.alignment % _SPACING if is_moved else 0
                self.locals[name] = Object(start + offset, each.size, name)
                start += each.size + -each.size % _SPACING + _SPACING
        self.end_of_locals = start
        variables = {
            name: translation.reader.variable(name) for name in sorted(translation.symbols)
        }
        found = [
            Object(
                self.address_of(name), each.type.size or _SIZE_IF_UNKNOWN, name, each.is_constant
            )
            for name, each in variables.items()
            if each
        ]
        self._known = {name for name, each in variables.items() if each and each.initial}
        self.objects = sorted([*found, *self.locals.values()])
        pairs = zip(self.objects, self.objects[1:], strict=False)
        self.is_usable = start < STACK - 0x2000000 and all(
            a.start + a.size <= b.start for a, b in pairs
        )

    def moved_home(self, place: places.Place) -> places.Place:
        if place.base.kind != places.SYMBOL or place.base.name not in self._homes:
            return place
        area, offset = self._homes[place.base.name]
        return place._replace(base=places.Base(places.SYMBOL, area), offset=place.offset + offset)

    def address_of(self, name: str) -> int:
        place = self.moved_home(places.Place(places.Base(places.SYMBOL, name[1:])))
        return address_of(place, is_thumb=self.translation.is_thumb)

    def object_at(self, address: int) -> Object | None:
        """Its end counts as a part of it."""
        index = bisect_right(self.objects, address, key=lambda each: each.start) - 1
        found = self.objects[index] if index >= 0 else None
        return found if found and address <= found.start + found.size else None

    @cached_property
    def constants(self) -> dict[int, int]:
        """Bytes, by address."""
        reader, is_big_endian = self.translation.reader, self.translation.target.is_big_endian
        found: dict[int, int] = {}
        for start, _, name, _ in (each for each in self.objects if each.is_constant):
            found |= {
                start + at: e
                for at, e in initial_bytes(reader, name, is_big_endian=is_big_endian).items()
            }
            variable = reader.variable(name)
            for at, member in members_in(variable.initial) if variable and variable.initial else ():
                if (word := self._pointer(member)) is not None:
                    found.update(
                        enumerate(
                            word.to_bytes(4, "big" if is_big_endian else "little"), start + at
                        )
                    )
        return found

    def is_fixed(self, address: int) -> bool:
        """Whether it lies in a constant whose contents the compiler knows, even if we do not."""
        found = self.object_at(address)
        return (
            found is not None and address < found.start + found.size and found.name in self._known
        )

    def _pointer(self, value: Value) -> int | None:
        if isinstance(value.content, BlockAddress):
            label = places.Base(places.BLOCK, value.content.label[1:])
            return base_address(label, is_thumb=self.translation.is_thumb)
        base, offset = constant_offset(value)
        return (self.address_of(base.name) + offset) % 2**32 if base.name[:1] == "@" else None


class IrMemory:
    """Of one run. A byte that is None is poison, or has never been set."""

    def __init__(self, layout: AddressMap, given: dict[int, int], seed: int, entry_sp: int) -> None:
        self.layout, self.given, self.seed = layout, given, seed
        size = layout.translation.stack_arguments
        is_variadic = layout.translation.body.signature.is_variadic
        self.arguments = range(
            entry_sp - 16, entry_sp + size + (_MOST_VARARGS if is_variadic else 0)
        )
        self.sp = FIRST_SP
        self.written: dict[int, int | None] = {}
        self._users: dict[int, set[str]] = {}  # the memory operands of all accesses to each byte

    def is_fresh(self, address: int, size: int) -> bool:
        """Whether nothing yet says what is there."""
        if address in range(LOCALS.start, self.arguments.start + 16) or self.layout.is_fixed(
            address
        ):
            return False
        span = range(address, address + size)
        return not any(at in self.given or at in self.written or at in self._users for at in span)

    def byte(self, address: int) -> int | None:
        if address in self.written:
            return self.written[address]
        return self.initial_byte(address)

    def is_local(self, address: int) -> bool:
        """Whether it points into the frame, which the machine code lays out otherwise."""
        is_argument = self.arguments.start <= address <= self.arguments.stop
        return is_argument or LOCALS.start <= address < self.layout.end_of_locals

    def initial_byte(self, address: int) -> int | None:
        if address in range(LOCALS.start, self.arguments.start + 16):
            return None
        if self.layout.is_fixed(address):
            return self.layout.constants.get(address)
        known = self.given.get(address)
        return (
            seeded_word(self.seed, address >> 2) >> 8 * (address & 3) & 0xFF
            if known is None
            else known
        )

    def check(self, address: int, size: int, operand: str, *, is_store: bool) -> None:
        """That the IR is defined for this access."""
        last, found = address + size - 1, self.layout.object_at(address)
        areas = HEAP, *_DEVICES, self.arguments, range(self.sp, FIRST_SP)
        if found:
            is_allowed = last < found.start + found.size and not (is_store and found.is_constant)
        else:
            is_allowed = any(address in each and last in each for each in areas)
        if not is_allowed:
            raise UnusableInputError(f"it accesses {address:#x}, which lies in no object")
        for at in range(address, last + 1):
            users = self._users.setdefault(at, set())
            if operand not in users:
                if any(self._is_promised_apart(operand, each) for each in users):
                    raise UnusableInputError(
                        f"accesses overlap at {address:#x}, which is promised not to happen"
                    )
                users.add(operand)

    @cached_method
    def _is_promised_apart(self, one: str, other: str) -> bool:
        first, second = map(parse_memory_operands, (one, other))
        is_change = any(each.stores for each in (*first, *second))
        are_apart = self.layout.aliasing.are_promised_apart
        return is_change and any(are_apart(a, b) for a in first for b in second)

    def end_lifetime(self, address: int) -> None:
        if found := self.layout.object_at(address):
            for at in [e for e in self.written if found.start <= e < found.start + found.size]:
                del self.written[at]
                self._users.pop(at, None)
