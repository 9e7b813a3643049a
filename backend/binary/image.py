"""What every kind of file comes down to: sections of instructions and data, and symbols in them."""

from bisect import bisect_right
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from typing import TYPE_CHECKING, NamedTuple

from backend.mir.target import Target
from isa.cores import Feature

if TYPE_CHECKING:
    from backend.binary.signatures import Prototypes

PLACE = "@"  # stands in a statement's operands for its reference
# Those without Thumb-2, by their number in the build attributes.
THUMB1_ARCHITECTURES = {"1": "4", "2": "4t", "3": "5t", "4": "5te", "5": "5te", "6": "6"}
THUMB1_ARCHITECTURES |= {"7": "6k", "9": "6k", "11": "6m", "12": "6m", "16": "8m.base"}


class GapError(Exception):
    """Something that we cannot read or model. No verdict but `unknown` may rest on it."""


def unused_name(name: str, taken: Container[str]) -> str:
    return next(each for n in count(1) if (each := name + (f"#{n}" if n > 1 else "")) not in taken)


class Relocatable(NamedTuple):
    """`modifier(base) + offset - less`. With no base it is a number."""

    base: "Section | str" = ""  # a section's start, or a symbol
    offset: int = 0
    less: "Section | None" = None  # a section's start
    modifier: str = ""  # such as `GOT`

    def moved(self, distance: int) -> "Relocatable":
        return Relocatable(self.base, self.offset + distance, self.less, self.modifier)


class Statement(NamedTuple):
    """An instruction, as text."""

    address: int
    size: int
    mnemonic: str
    operands: str
    is_thumb: bool
    reference: Relocatable | None = None
    code: bytes = b""  # little-endian, where the input has the bytes
    line: int = 0
    text: str = ""  # as the input has it, if that is not the mnemonic and the operands
    problem: str = ""  # why it cannot be trusted to be what it seems
    unrelocated: "Statement | None" = None  # what its bytes say, if a relocation changes that

    @property
    def end(self) -> int:
        return self.address + self.size

    @property
    def pc(self) -> int:
        """What `pc` reads as."""
        return self.address + (4 if self.is_thumb else 8)

    @property
    def shown(self) -> str:
        return self.text or f"{self.mnemonic} {self.operands}".strip()

    @property
    def place(self) -> str:
        return f"line {self.line}" if self.line else f"{self.address:#x}"


@dataclass(eq=False)
class Symbol:
    name: str
    section: "Section"
    address: int
    size: int = 0
    is_function: bool = False
    is_global: bool = False
    line: int = 0
    is_typed: bool = False  # as a function, so that its address says whether it is Thumb
    is_hidden: bool = False  # from other shared libraries

    @property
    def is_real(self) -> bool:
        """Whether an object would keep it."""
        return not self.name.startswith(".L") and not self.name.isdigit()


@dataclass(eq=False)
class Section:
    """Addresses are offsets into it, except in a linked image."""

    name: str
    start: int = 0
    data: bytes | bytearray = b""  # none for a section of zeros
    size: int = 0
    is_code: bool = False
    is_writable: bool = False
    is_readable: bool = True
    is_stored: bool = True  # or else nothing but its size is in the file
    alignment: int = 1
    is_merged: bool = False  # the linker may share its strings with others
    is_shown: bool = True  # false if the input only names it
    # In a listing, Thumb instructions have made-up sizes. Only labels then say where things are.
    is_exact: bool = True
    # Data that is more than its bytes, by address: its size, and its value or why it has none.
    values: dict[int, tuple[int, Relocatable | str]] = field(default_factory=dict)
    unseen: list[range] = field(default_factory=list)  # bytes that the input leaves out
    statements: dict[int, Statement] = field(default_factory=dict)
    decode: Callable[[int], None] | None = None  # adds the statements around an address
    skip_data: Callable[[int], int] | None = None  # to the first address that may hold code
    symbols: list[Symbol] = field(default_factory=list)  # by address

    def statement_at(self, address: int) -> Statement | None:
        if self.decode and address not in self.statements:
            self.decode(address)
        return self.statements.get(address)

    def statements_in(self, addresses: range) -> Iterator[Statement]:
        address, end = addresses.start, min(addresses.stop, self.end) if self.is_code else 0
        while (address := self.skip_data(address) if self.skip_data else address) < end:
            if statement := self.statement_at(address):
                yield statement
            address += max(1, statement.size if statement else 1)

    @property
    def end(self) -> int:
        return self.start + self.size

    @cached_property
    def _symbol_addresses(self) -> list[int]:
        return [each.address for each in self.symbols]

    def add_first(self, symbol: Symbol) -> None:
        self.symbols.insert(0, symbol)
        self._symbol_addresses[:] = [each.address for each in self.symbols]

    def symbols_down_from(self, address: int) -> Iterator[Symbol]:
        count = bisect_right(self._symbol_addresses, address)
        return map(self.symbols.__getitem__, reversed(range(count)))

    def symbols_from(self, address: int) -> list[Symbol]:
        """Those at the last address, up to this one, that has any."""
        last = bisect_right(self._symbol_addresses, address)
        first = (
            bisect_right(self._symbol_addresses, self.symbols[last - 1].address - 1) if last else 0
        )
        return self.symbols[first:last]

    def bytes_at(self, address: int, size: int) -> bytes:
        at = address - self.start
        return bytes(self.data[at : at + size]).ljust(min(size, self.end - address), b"\0")


@dataclass(eq=False)
class Routine:
    """A function that is yet to be read."""

    name: str
    section: Section
    start: int
    end: int
    next_start: int  # of another routine, or else the end of the section
    line: int = 0
    is_fragment: bool = False  # nothing says where it ends, so it returns when its lines run out


class CallSite(NamedTuple):
    """What becomes of an exception that comes out of the calls at these addresses."""

    calls: range
    landing_pad: int | None
    caught: tuple[Relocatable, ...]  # types


@dataclass(eq=False)
class Image:
    file: str
    target: Target
    sections: list[Section] = field(default_factory=list)
    symbols: dict[str, Symbol] = field(default_factory=dict)
    routines: dict[str, Routine] = field(default_factory=dict)
    weak: set[str] = field(default_factory=set)  # names that another object may define too
    numbers: dict[str, int] = field(default_factory=dict)  # global names that are no addresses
    commons: dict[str, int] = field(default_factory=dict)  # the sizes of those with no place yet
    template: bytes = b""  # of a linked image's thread-local variables
    checksum: int = 0  # of the file
    is_linked: bool = False  # so addresses are plain numbers
    hides_relocations: bool = False  # a listing of an object that may have some
    hides_data: bool = False  # a listing of code alone
    is_hard_float: bool = False  # so that floats are passed in their own registers
    states_float_abi: bool = False  # or else that is a guess
    lacking: Feature = Feature.NONE  # what its core surely does not have
    byte_order: str = ""  # where the file states it
    entry: int | None = None  # of a linked image
    states_linkage: bool = False  # so that a name which is not declared global is local
    is_elf: bool = False  # so that all its bytes and its exception tables are known
    prototypes: "Prototypes | None" = None
    call_sites: Callable[[Routine], list[CallSite] | None] = field(default=lambda _: None)

    @property
    def float_variants(self) -> list[bool]:
        """Whether floats may be passed in their own registers, the likeliest answer first."""
        usual = self.is_hard_float
        return [usual] if self.states_float_abi else [usual, not usual]

    def locate(self, value: Relocatable) -> tuple[Section, int] | None:
        """The section and address, if it is an address that this image defines."""
        if value.less or value.modifier:
            return None
        if isinstance(value.base, Section):
            is_elsewhere = self.is_linked and not value.base.start <= value.offset < value.base.end
            return (
                self.section_at(value.offset) if is_elsewhere else None
            ) or value.base, value.offset
        if symbol := self.symbols.get(value.base):
            return symbol.section, symbol.address + value.offset
        return None

    def may_misalign(self, section: Section, size: int) -> bool:
        """Whether a linker is free to put it at no multiple of `size`. Only an object says."""
        return self.is_elf and not self.is_linked and section.alignment < size

    def section_at(self, address: int) -> Section | None:
        """In a linked image."""
        return next((each for each in self.sections if each.start <= address < each.end), None)

    def extent_of(self, routine: Routine) -> range:
        """In an object, code and literals may follow the size that a function states."""
        end = routine.end if self.is_linked else max(routine.end, routine.next_start)
        return range(routine.start, end)

    @cached_property
    def routines_by_start(self) -> dict[tuple[Section, int], Routine]:
        return {(each.section, each.start): each for each in reversed(self.routines.values())}

    def routine_at(self, section: Section, address: int) -> Routine | None:
        starts = (each.address for each in section.symbols_down_from(address))
        found = next(filter(None, (self.routines_by_start.get((section, e)) for e in starts)), None)
        return found if found and address in self.extent_of(found) else None

    def read(self, section: Section, address: int, size: int) -> Relocatable:
        """The datum there."""
        found = section.values.get(address)
        if found and found[0] == size:
            if isinstance(found[1], str):
                raise GapError(found[1])
            return found[1]
        is_missing = any(
            each.start < address + size and address < each.stop for each in section.unseen
        )
        if is_missing or not section.is_shown or not section.start <= address <= section.end - size:
            raise GapError("the input does not show the data that it reads")
        for at in range(address - 3, address + size):
            if at in section.values and at + section.values[at][0] > address:
                raise GapError("it reads a part of an address")
        data = section.bytes_at(address, size)
        return Relocatable("", int.from_bytes(data, self.target.byte_order))
