"""The sections of a listing, and the data in them."""

import re
import struct
from functools import partial

from backend.binary.formats.statements import (
    arguments_of,
    string_bytes,
)
from backend.binary.formats.symbols import Names, Position
from backend.binary.image import (
    GapError,
    Section,
)
from backend.mir.target import Target

_MOST_BYTES = 1 << 27
_SIZES = {".byte": 1, ".2byte": 2, ".short": 2, ".hword": 2, ".4byte": 4, ".word": 4, ".long": 4}
_SIZES |= {".int": 4, ".8byte": 8, ".quad": 8, ".xword": 8}
_FLOATS = {".float": "f", ".single": "f", ".double": "d"}
_NOT_LOADED = re.compile(r"\.(debug|note|comment|stab|llvm|ARM\.(exidx|extab|attributes))")
DATA_DIRECTIVES = {*_SIZES, *_FLOATS, *".ascii .asciz .string .space .zero .skip .fill".split()}


class SectionBuilder:
    def __init__(self, names: Names, options: Target) -> None:
        self.names = names
        self.sections: dict[str, Section] = {}
        self.section = self.previous = self.section_named(".text", "ax")
        self._stack: list[Section] = []
        self._data: list[tuple[Position, int, str]] = []
        self._size = 0  # of all sections
        self.order = 0  # of the statement that is being read
        self.byte_order = options.byte_order

    @property
    def here(self) -> Position:
        return Position(self.section, self.section.size, self.order)

    def section_named(self, name: str, flags: str | None = None, key: str = "") -> Section:
        if flags is None:
            is_data = name.startswith((".data", ".bss", ".tdata", ".tbss"))
            is_code = name.startswith((".text", ".init", ".fini"))
            flags = "ax" if is_code else "aw" if is_data else "a"
        if (key := key or name) not in self.sections:
            self.sections[key] = Section(
                name,
                data=bytearray(),
                is_code="x" in flags,
                is_writable="w" in flags,
                is_stored=not name.startswith((".bss", ".tbss")),
                is_merged="M" in flags,
                is_shown=not _NOT_LOADED.match(name),
            )
        return self.sections[key]

    def emit(self, data: bytes, count: int = 1) -> None:
        section = self.section
        if not 0 <= len(data) * count <= _MOST_BYTES - self._size:
            raise GapError(f"a listing's sections may hold at most {_MOST_BYTES >> 20} MiB")
        self._size += len(data) * count
        assert isinstance(section.data, bytearray)
        section.data += data * count
        section.size = len(section.data)

    def add_data(self, head: str, rest: str) -> None:
        values = arguments_of(rest)
        number = partial(self.names.number, at=self.here)
        if head in _SIZES:
            for each in values:
                self._data.append((self.here, _SIZES[head], each))
                self.emit(bytes(_SIZES[head]))
        elif head in _FLOATS:
            layout = (">" if self.byte_order == "big" else "<") + _FLOATS[head]
            self.emit(
                b"".join(struct.pack(layout, float(re.sub("^0[fde]", "", e))) for e in values)
            )
        elif head in (".ascii", ".asciz", ".string"):
            end = b"" if head == ".ascii" else b"\0"
            self.emit(b"".join(string_bytes(each) + end for each in values))
        elif head == ".fill":
            count, size, value = [*map(number, values), *(0, 1, 0)[len(values) :]]
            self.emit(
                (value % 2**32 % 256 ** min(size, 8)).to_bytes(min(size, 8), self.byte_order), count
            )
        else:
            self.emit(bytes([number(values[1]) & 0xFF if values[1:] else 0]), number(values[0]))

    def switch(self, head: str, rest: str) -> None:
        name, *more = [each.strip('"') for each in arguments_of(rest)] or [head]
        if head == ".pushsection":
            self._stack.append(self.section)
        if head in (".previous", ".popsection"):
            chosen = self.previous if head == ".previous" else self._stack.pop()
        elif head == ".handlerdata":
            chosen = self.section_named(".ARM.extab")
        elif head in (".section", ".pushsection"):
            flags = more[0] if more and "#" not in more[0] else None
            chosen = self.section_named(
                name, flags, ",".join([name, *more[2:]]) if "G" in (flags or "") else ""
            )
            chosen.is_stored &= not any(each[1:] == "nobits" for each in more)
        else:
            chosen = self.section_named(head, key=head + rest.strip("0"))
        self.previous, self.section = self.section, chosen

    def fill_in_data(self) -> None:
        for at, size, text in self._data:
            section, address, _ = at
            try:
                value = self.names.value(text, at)
            except GapError as gap:
                section.values[address] = size, str(gap)
                continue
            if value.base or value.modifier:
                section.values[address] = size, value
            else:
                assert isinstance(section.data, bytearray)
                data = (value.offset % 256**size).to_bytes(size, self.byte_order)
                section.data[address : address + size] = data
