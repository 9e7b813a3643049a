"""Names for what code refers to, such that two builds of one source agree on them.

A name says nothing of contents. So each use of data also records a digest, and where the digests of
two sides differ, no proof counts.
"""

import hashlib
import re
from bisect import bisect_left
from contextlib import suppress
from typing import NamedTuple

from backend.analysis.dataflow import reached
from backend.binary.formats.routines import behind_veneer
from backend.binary.image import GapError, Image, Relocatable, Routine, Section, Symbol
from backend.binary.provenance import Provenance
from backend.memo import cached_method

_LONGEST_SHOWN = 24
_TEXT = re.compile(rb"[^\0-\x06\x0e-\x1a]+\0")
_RAM = 0x20  # the top byte of its addresses, on Cortex-M
_NEAR = 1 << 24
_LOWEST_ADDRESS = 0x100
_Extent = tuple[Section, int, int]


class Named(NamedTuple):
    name: str
    offset: int = 0
    modifier: str = ""
    section: Section | None = None  # the extent of the data that may be reached through it
    start: int = 0
    end: int = 0
    is_local: bool = False
    own: range = range(0)  # the addresses of the object that has the name
    is_sized: bool = True  # or else it only is a label

    @property
    def symbol_text(self) -> str:
        return quoted(f"{self.name}({self.modifier})" if self.modifier else self.name)

    @property
    def text(self) -> str:
        """As an operand of MIR."""
        sign = "+" if self.offset > 0 else "-"
        return f"{self.symbol_text} {sign} {abs(self.offset)}" if self.offset else self.symbol_text


def quoted(name: str) -> str:
    """As MIR spells a symbol."""
    if re.fullmatch(r"[A-Za-z_.][\w.]*", name, re.ASCII):
        return "@" + name
    data = name.encode("utf-8", "surrogateescape")
    escaped = re.sub(rb"[^\w .#()+*<>-]", lambda each: b"\\%02X" % each[0][0], data)
    return f'@"{escaped.decode()}"'


def is_clone(name: str) -> bool:
    """Whether it has a number or a file's name added, which another build may choose otherwise."""
    return bool(re.match(r"\.L|.*(\.\d+|#\d+| \(.*\.\w+\))$", name))


def digest_of(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=8).hexdigest()


class Namer:
    what_follows = ""  # a name for all that control may run into at the end of a routine

    def __init__(self, image: Image) -> None:
        self.image = image
        self._real: dict[Section, list[Symbol]] = {}
        self._outlines: dict[Routine, str] = {}
        self._valued: dict[Section, list[int]] = {}

    def covering(self, section: Section, address: int) -> Symbol | None:
        if section not in self._real:
            real = [each for each in section.symbols if each.is_real]
            # A linker's marks, such as `__data_start`, have no size.
            self._real[section] = sorted(
                real, key=lambda e: (-e.address, not e.size, not e.is_global, e.name)
            )
        real = self._real[section]
        index = bisect_left(real, -address, key=lambda each: -each.address)
        found = real[index : index + 1]
        if found and (address == found[0].address or address < found[0].address + found[0].size):
            return found[0]
        return None

    def _end_of(self, section: Section, address: int) -> int:
        """Of data that has no size: the next label, or the next instruction."""
        index = bisect_left(section.symbols, address + 1, key=lambda each: each.address)
        end = section.symbols[index].address if index < len(section.symbols) else section.end
        return next((each.address for each in section.statements_in(range(address, end))), end)

    def end_of(self, symbol: Symbol) -> int:
        size = symbol.size
        return symbol.address + size if size else self._end_of(symbol.section, symbol.address)

    def values_in(
        self, section: Section, start: int, end: int
    ) -> dict[int, tuple[int, Relocatable | str]]:
        if section not in self._valued:
            self._valued[section] = sorted(section.values)
        valued = self._valued[section]
        within = valued[bisect_left(valued, start) : bisect_left(valued, end)]
        return {at: section.values[at] for at in within}

    def _by_content(self, section: Section, start: int, end: int, offset: int) -> Named:
        data = section.bytes_at(start, end - start)
        values = (value for _, value in self.values_in(section, start, end).values())
        pointers = [
            (getattr(e[0], "name", e[0]), e[1]) for e in values if isinstance(e, Relocatable)
        ]
        if self.image.is_linked and not section.is_writable:  # where code stands is no content
            words = self._addresses_in(section, range(start + -start % 4, end - 3, 4))
            for at, each in words.items():
                if isinstance(each.base, Section) and each.base.statement_at(each.offset & ~1):
                    data = data[: at - start] + bytes(4) + data[at - start + 4 :]
                    pointers.append(self.named_or_label(each)[:2])
        digest = digest_of(data + (repr(pointers).encode() if pointers else b""))
        shown = re.sub(
            r"[^\w ]", ".", data.rstrip(b"\0")[:_LONGEST_SHOWN].decode("latin-1"), flags=re.A
        )
        name = f"{shown}#{digest[:6]}"
        return Named(name, offset, "", section, start, end, is_local=True, own=range(start, end))

    def _constant(self, section: Section, address: int) -> Named:
        """One that has no name, such as a string."""
        labels = section.symbols_from(address)
        is_string = self.image.is_linked or ".str" in section.name
        if not is_string and (labels or not section.is_code):
            start = labels[0].address if labels else address
            return self._by_content(section, start, self._end_of(section, start), address - start)
        if not is_string:
            return self._by_content(section, address, self._end_of(section, address), 0)
        unit = int(width[1]) if (width := re.search(r"\.str([24])", section.name)) else 1
        ends = range(address, section.end, unit)
        end = next((at + unit for at in ends if not any(section.bytes_at(at, unit))), section.end)
        if self.image.is_linked and not _TEXT.fullmatch(section.bytes_at(address, end - address)):
            end = self._end_of(section, address)  # no string after all
        return self._by_content(section, address, end, 0)

    def function_at(self, value: Relocatable) -> str | None:
        """The name of the function that begins there, or that it names."""
        if value.less or value.modifier:
            return None
        if not (place := self.image.locate(value)) or value.base in self.image.weak:
            return behind_veneer(str(value.base)) if value.base and not value.offset else None
        section, address = place[0], place[1] & ~1
        if routine := self.image.routines_by_start.get((section, address)):
            return routine.name
        symbol = self.covering(section, address)
        if symbol and symbol.is_function and symbol.address == address:
            return behind_veneer(symbol.name)
        return None

    def _wrong_state(self, value: Relocatable, section: Section, address: int) -> int:
        """How far a pointer to a function is from the one that enters it in the right state."""
        entry = section.statement_at(address & ~1)
        is_by_name = isinstance(value.base, str) or not section.is_exact
        is_typed = is_by_name and any(each.is_typed for each in section.symbols_from(address))
        if not entry or not entry.is_thumb:
            return address % 2 if entry else 0
        return 0 if address % 2 or is_typed else -1

    def named(self, value: Relocatable) -> Named:
        """The symbol and offset for an address. It must not be a distance between two."""
        place = self.image.locate(value._replace(modifier=""))
        if not place:
            name = str(value.base)
            return Named(name, value.offset, value.modifier, is_local=name.startswith(".L"))
        return self._named(value, *place)._replace(modifier=value.modifier)

    def named_or_label(self, value: Relocatable) -> Named:
        """A label in code is named by all its routine's instructions, and its distance in them."""
        section, address = self.image.locate(value) or (None, 0)
        routine = section and self.image.routine_at(section, address)
        if not (section and routine and section.statement_at(address & ~1)):
            return self.named(value)
        if address & ~1 == routine.start:
            return self.named(value)
        if routine not in self._outlines:
            listed = section.statements_in(self.image.extent_of(routine))
            outline = repr([(each.size, each.mnemonic, each.operands) for each in listed])
            self._outlines[routine] = digest_of(outline.encode())
        return Named(f"{routine.name}#{self._outlines[routine]}", address - routine.start)

    def _named(self, value: Relocatable, section: Section, address: int) -> Named:
        if not section.is_shown:
            return Named(section.name, address, is_local=True)
        symbol = self.image.symbols[value.base] if isinstance(value.base, str) else None
        if section.is_code and (name := self.function_at(Relocatable(section, address))):
            name = str(value.base) if value.base in self.image.weak else name
            return Named(name, self._wrong_state(value, section, address), is_local=is_clone(name))
        if section.is_code and section.statement_at(address & ~1) and not symbol:
            statement = section.statement_at(address & ~1)
            if statement and statement.mnemonic != "nop":
                raise GapError("it takes the address of a label in code")
        is_by_name = symbol is not None or self.image.is_linked or section.is_code
        symbol = symbol or self.covering(section, address)
        if symbol and not symbol.is_function and not section.is_merged:
            own = range(symbol.address, self.end_of(symbol))
            # Through an anchor, code may reach all the data of its section.
            start, end = (own.start, own.stop) if is_by_name else (section.start, section.end)
            is_local = (
                not symbol.is_global or not isinstance(value.base, str) or not section.is_writable
            )
            found = Named(symbol.name, address - own.start, "", section, start, end, is_local, own)
            return found._replace(is_sized=bool(symbol.size))
        is_constant = not section.is_writable and (self.image.is_linked or section.is_code)
        if (section.is_merged or is_constant) and 0 <= address - section.start < len(section.data):
            return self._constant(section, address)
        whole = range(section.start, section.end)
        offset = address - whole.start
        return Named(section.name, offset, "", section, whole.start, whole.stop, True, whole)

    def address_in(self, number: int, within: Routine | None = None) -> Relocatable | None:
        """In a linked image, a number that points into it is taken for an address.

        Of instructions, that holds only for the first of a function, and for any `within` this one.
        """
        image = self.image
        if not image.is_linked or number < _LOWEST_ADDRESS:
            return None
        if not (section := image.section_at(number)):
            section = image.section_at(number - 1)  # as for `end` and `__bss_end__`
            is_marked = section and any(e.address == number for e in section.symbols_from(number))
            return Relocatable(section, number) if section and is_marked else None
        if section.is_code and not self.function_at(Relocatable(section, number)):
            statement = section.statement_at(number & ~1) or section.statement_at((number & ~1) - 2)
            is_in_code = statement and number < statement.end
            if is_in_code and not (within and number in image.extent_of(within)):
                return None
        return Relocatable(section, number)

    def _addresses_in(self, section: Section, words: range) -> dict[int, Relocatable]:
        """Two labels of one function in a row are taken for a jump table."""
        numbers = {}
        for at in (each for each in words if each not in section.values):
            with suppress(GapError):
                numbers[at] = self.image.read(section, at, 4).offset
        found = {}
        for at, number in numbers.items():
            if home := self.image.section_at(number) or self.image.section_at(number - 1):
                routine = self.image.routine_at(home, number) if home.is_code else None
                extent = self.image.extent_of(routine) if routine else ()
                is_table = any(numbers.get(each, -1) in extent for each in (at - 4, at + 4))
                if value := self.address_in(number, routine if is_table else None):
                    found[at] = value
        return found

    def may_be_address(self, number: int) -> bool:
        """One that `address_in` cannot place, such as what a listing leaves out."""
        if not self.image.is_linked or number < _LOWEST_ADDRESS:
            return False
        starts = (each.start for each in self.image.sections)
        return number >> 24 == _RAM or any(0 <= number - each < _NEAR for each in starts)

    @cached_method
    def contents(self, section: Section, start: int, end: int) -> tuple[str, list[Named]]:
        """A digest, and the data that this data points to."""
        start = max(start, section.start)
        data = bytearray(
            section.bytes_at(start, min(end, section.start + len(section.data)) - start)
        )
        places = self.values_in(section, start, end)
        if self.image.is_linked:
            words = range(start + -start % 4, start + len(data) - 3, 4)
            places |= {at: (4, each) for at, each in self._addresses_in(section, words).items()}
        spelled, targets = [], []
        for at, (size, value) in sorted(places.items()):
            data[at - start : at - start + size] = bytes(size)
            try:
                if isinstance(value, str) or value.less not in (None, section):
                    raise GapError
                place = value._replace(less=None).moved(at if value.less else 0)
                targets.append(self.named_or_label(place))
                spelled.append((at - start, *targets[-1][:3], bool(value.less)))
            except GapError:
                # Equal to nothing else, unless the input is the very same.
                spelled.append((at - start, "", self.image.checksum, "", False))
        return digest_of(bytes(data).rstrip(b"\0") + repr(spelled).encode()), targets

    @cached_method
    def _unnamed_targets(self, extent: _Extent) -> list[_Extent]:
        found: dict[_Extent, None] = {}
        for each in self.contents(*extent)[1]:
            symbol = self.image.symbols.get(each.name)
            is_inside = 0 <= each.offset <= len(each.own)
            if each.section and not is_inside:
                found[each.section, each.section.start, each.section.end] = None
            elif each.section and not (symbol and symbol.is_real):
                found[each.section, each.start, each.end] = None
        return list(found)

    def with_the_unnamed(self, section: Section, start: int, end: int) -> str:
        """A digest of this data, and of what it leads to that has no symbol to be compared by."""
        extents = reached([(section, start, end)], self._unnamed_targets)
        return digest_of("".join(self.contents(*each)[0] for each in extents).encode())

    def record(self, named: Named, provenance: Provenance) -> None:
        """That the function may read this data, and all that it leads to."""
        if named.is_local and named.name not in provenance.local_names:
            provenance.local_names.append(named.name)
        pending, followed = [named], set[_Extent]()
        while pending:
            name, _, _, section, start, end, *_ = pending.pop()
            if section and name not in provenance.data:
                provenance.data[name], targets = self.contents(section, start, end)
                if (section, start, end) not in followed:
                    followed.add((section, start, end))
                    pending += targets
