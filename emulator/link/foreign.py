"""Cut the bytes that no object accounts for into padding and pieces, each with a lasting name."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from enum import Enum, auto
from itertools import pairwise
from typing import NamedTuple

from backend.binary.formats import elf_tables as elf
from backend.binary.formats import fields
from emulator.link.image import ImageAddress, ImageSymbol, OutputSection
from emulator.link.link import Link
from emulator.link.marks import FILL, Marks

TEXT = rb"[\t\n\r\x1b -~]"
_STRING = re.compile(rb"(%b+\0)\0*\xd4*" % TEXT)
_STRINGS_BACKWARDS = re.compile(rb"\xd4*(?:\0+%b+(?=\0))*" % TEXT)
_LEADING_FILL = re.compile(rb"\0*\xd4*")
# With which an assembler fills up a function's section.
_NOPS = re.compile(rb"(?:\0\xbf|\xc0\x46|\xaf\xf3\0\x80|\0\xf0\x20\xe3|\0\0\xa0\xe1)*")
_LONGEST_NAME = 60


class SpanKind(Enum):
    NAMED = auto()  # by a symbol
    STRING = auto()
    TABLE = auto()  # any other bytes


class ForeignSpan(NamedTuple):
    place: ImageAddress
    size: int
    name: str
    shape: SpanKind
    source: str = ""
    reason: str = ""


def lasting_name(link: Link, symbol: ImageSymbol) -> str:
    """One that no other symbol has, and that does not change when other code comes or goes."""
    if symbol.binding != elf.LOCAL or symbol.is_hidden:
        return symbol.name
    name = f"{symbol.name} ({symbol.source})" if symbol.source else symbol.name
    alike = [each.value for each in link.listed_under(symbol.source, symbol.name)]
    return f"{name} #{alike.index(symbol.value) + 1}" if len(alike) > 1 else name


def without_padding(data: bytes) -> int:
    """The size less any fill at the end."""
    return len(data.rstrip(b"\xd4").rstrip(b"\0"))


class _Cutter:
    def __init__(self, link: Link, marks: Marks) -> None:
        self._link, self._image, self._marks = link, link.image, marks
        self._counts = Counter[str]()
        self._unwind_tables = {
            table: each.start for each in link.index.entries if (table := each.table) is not None
        }
        self._table_starts = sorted(self._unwind_tables)

    def spans(self) -> Iterator[ForeignSpan]:
        for (output, start), size in self._marks.gaps():
            yield from self._in_gap(output, start, start + size)

    def _source_at(self, output: OutputSection, address: int) -> str:
        mapping = self._image.mapping_at(output, address)
        if not mapping or not self._marks.is_free(ImageAddress(output, mapping.address), 1):
            return ""
        return mapping.source

    def _in_gap(self, output: OutputSection, start: int, end: int) -> Iterator[ForeignSpan]:
        image, reaches = self._image, dict[int, int]()
        for each in image.symbols_from(output, start, end):
            if each.size or each.is_function:
                reaches[each.address] = max(reaches.get(each.address, 0), each.address + each.size)
        done = reach = start
        for address, following in pairwise([*reaches, end]):
            yield from self._nameless(output, done, address)
            reach = max(reach, reaches[address])  # one function may run on through another
            done = min(reach, following)
            if done == address:  # it has no size
                done += without_padding(output.at(address, following - address))
            symbol = image.symbol_over(output, address)
            assert symbol
            if symbol.is_function and (
                nops := _NOPS.match(output.at(done, min(following - done, 64)))
            ):
                done += nops.end()
            name = lasting_name(self._link, symbol)
            source = symbol.source or self._source_at(output, address)
            yield ForeignSpan(
                ImageAddress(output, address), done - address, name, SpanKind.NAMED, source
            )
        yield from self._nameless(output, done, end)

    def _nameless(self, output: OutputSection, start: int, end: int) -> Iterator[ForeignSpan]:
        """Mapping symbols and the unwind index mark where some input sections begin."""
        if FILL.fullmatch(output.at(start, end - start)):
            return
        cuts = {each.address for each in self._image.mappings_from(output, start, end)}
        tables = self._table_starts
        cuts.update(tables[bisect_left(tables, start) : bisect_left(tables, end)])
        for begins, ends in pairwise(sorted({start, *cuts, end})):
            data = output.at(begins, ends - begins)
            if not FILL.fullmatch(data):
                yield from self._tokens(output, begins, data, is_marked=begins in cuts)

    def _is_jump_table(self, output: OutputSection, address: int) -> bool:
        """Near address 0, a pointer may look like a short string."""
        image, targets = self._image, []
        for at in (address, address + 4):
            word = image.field_at(output, at, fields.WORD)
            home = image.stored_at(word)
            targets.append(image.symbol_over(home, word) if home else None)
        return address % 4 == 0 and targets[0] == targets[1] and bool(targets[0])

    def _tokens(
        self, output: OutputSection, start: int, data: bytes, *, is_marked: bool
    ) -> Iterator[ForeignSpan]:
        """Strings, then at most one table, then strings again."""
        at = done = 0
        if not is_marked and (fill := _LEADING_FILL.match(data)):
            at = fill.end()
        if start not in self._unwind_tables:
            for string in self._strings(output, start, data, at):
                yield self._string(output, start + string.start(), string[1])
                at, done = string.end(), string.end(1)
        if at == len(data):
            return
        word = at - (start + at) % 4
        if word >= done and not any(data[word:at]):  # a table of words may begin with a zero
            at = word
        tail = _STRINGS_BACKWARDS.match(data[at:][::-1])
        assert tail
        end = len(data) - tail.end()
        if (start + end) % 4 == 0 and self._is_jump_table(output, start + end - 4):
            end = len(data)
        yield self._table(output, start + at, without_padding(data[at:end]) or end - at)
        for string in _STRING.finditer(data, end):
            yield self._string(output, start + string.start(), string[1])

    def _strings(
        self, output: OutputSection, start: int, data: bytes, at: int
    ) -> Iterator[re.Match[bytes]]:
        while (string := _STRING.match(data, at)) and not self._is_jump_table(output, start + at):
            at = string.end()
            if at < len(data) and (start + at) % 4 and not _STRING.match(data, at):
                return
            yield string

    def _numbered(self, name: str) -> str:
        self._counts[name] += 1
        return name if self._counts[name] == 1 else f"{name} #{self._counts[name]}"

    def _string(self, output: OutputSection, address: int, text: bytes) -> ForeignSpan:
        shown = ascii(text[:-1][:_LONGEST_NAME].decode())[1:-1]
        return ForeignSpan(
            ImageAddress(output, address), len(text), self._numbered(f'"{shown}"'), SpanKind.STRING
        )

    def _table(self, output: OutputSection, address: int, size: int) -> ForeignSpan:
        source = self._source_at(output, address)
        name = f"({output.name} of {source})" if source else f"({output.name})"
        code = self._unwind_tables.get(address)
        home = None if code is None else self._image.stored_at(code)
        if code is not None and home and (symbol := self._image.symbol_over(home, code)):
            name = f"(the unwind table of {lasting_name(self._link, symbol)})"
        return ForeignSpan(
            ImageAddress(output, address), size, self._numbered(name), SpanKind.TABLE, source
        )


def foreign_spans(link: Link, marks: Marks) -> list[ForeignSpan]:
    """Whatever they leave of the gaps is fill."""
    return list(_Cutter(link, marks).spans())
