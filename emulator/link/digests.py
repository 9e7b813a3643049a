"""Digests of foreign bytes, which stay the same when an edit elsewhere only moves them.

We have no relocations for foreign code. So each branch and each word that is an address counts as
the name of what it leads to. Two different values never get one name, but for pointers to equal
strings, and so any change to a byte changes the digests.

A word may also be a constant that only looks like an address, and its name would then change with
the layout. So there is a second digest, which takes such words as they are. Where several symbols
share an address, there is a digest for each. It is enough that one of them is as before.
"""

import hashlib
import re
import struct
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice, pairwise, product
from typing import NamedTuple

from backend.binary.formats import elf_tables as elf
from backend.binary.formats import fields
from backend.binary.formats.fields import BitField
from backend.binary.instructions.decoding import swapped
from emulator.link.foreign import TEXT, ForeignSpan, SpanKind, lasting_name, without_padding
from emulator.link.image import ImageAddress, ImageSymbol, OutputSection
from emulator.link.ledger import ByteClass, ForeignPiece
from emulator.link.link import Link, is_surely_global
from emulator.link.marks import Marks
from emulator.link.unwinding import CANNOT_UNWIND, IndexEntry
from emulator.link.veneers import branch_target, wide_branch

# The next Thumb instruction that may be a wide branch, `movw` or `movt`.
_THUMB = re.compile(rb"(?:.[\0-\xe7]|.[\xe8-\xef\xf8-\xff]..)*+(.[\xf0-\xf7]..)", re.DOTALL)
_STRING = re.compile(TEXT + rb"*\0")
_CHARACTER = re.compile(TEXT)
_LONGEST_HOST = 256  # of the string whose end serves as an empty one
_DIGITS = _MOST_DIGESTS = 16

_Name = tuple[object, ...]


class _Reference(NamedTuple):
    address: int
    rest: int  # the bits that are not a part of the address
    names: tuple[_Name, ...]  # that its target goes by
    is_sure: bool = False


def _digests(data: bytes, start: int, references: list[_Reference], more: object) -> Iterator[str]:
    masked = bytearray(data)
    for each in references:
        masked[each.address - start : each.address - start + 4] = bytes(4)
    targets = list(dict.fromkeys(each.names for each in references))
    for choice in islice(product(*targets), _MOST_DIGESTS):
        chosen = dict(zip(targets, choice, strict=True))
        named = [(each.address - start, each.rest, chosen[each.names]) for each in references]
        yield hashlib.sha256(ascii((named, more)).encode() + masked).hexdigest()[:_DIGITS]


def raw_digest(data: bytes) -> tuple[str, ...]:
    return tuple(_digests(data, 0, [], None))


def remark(name: str, address: int, reason: str) -> ForeignPiece:
    """A piece of no bytes, for something that the link has done and that we cannot vouch for."""
    return ForeignPiece(name, address, 0, raw_digest(ascii(reason).encode()), reason=reason)


class Digests:
    def __init__(self, link: Link, marks: Marks, spans: list[ForeignSpan]) -> None:
        self._link, self._image, self._marks = link, link.image, marks
        self._spans = sorted(spans, key=lambda each: each.place.address)
        self._starts = [each.place.address for each in self._spans]
        self._labels: dict[int, list[ImageSymbol]] = {}  # such as a linker script defines
        symbols = (each for row in self._image.symbols.values() for each in row)
        labels = (each for each in symbols if not each.size and not each.is_function)
        for each in sorted(labels, key=lambda each: each.name):
            self._labels.setdefault(each.value, []).append(each)
        self._bounds: dict[int, list[_Name]] = defaultdict(list)  # of sections, for want of labels
        for output in self._image.outputs:
            self._bounds[output.address].append((output.name, "start"))
            self._bounds[output.end + -output.end % 4].append((output.name, "end"))
        self._pages = {
            page
            for start, end in (
                *((each.address, each.end) for each in self._image.outputs),
                *((each, each) for each in (*self._labels, *self._bounds)),
            )
            for page in range(start >> 16, (end >> 16) + 1)
        }
        self.covered: set[int] = set()  # the addresses of strings that are a part of some digest

    def of(self, span: ForeignSpan) -> tuple[str, ...]:
        output, start = span.place
        data = output.at(start, span.size)
        if span.shape is SpanKind.STRING:
            return raw_digest(data)
        references = list(self._references(span))
        symbol = self._image.symbol_over(output, start)
        if symbol and symbol.is_function:  # whose size may take in some of the padding after it
            data = data[: without_padding(data)]
        unwinding = self._unwinding(span) if output.flags & elf.CODE else None
        sure = [each for each in references if each.is_sure]
        both = (_digests(data, start, each, unwinding) for each in (references, sure))
        return tuple(dict.fromkeys(each for some in both for each in some))

    def _span_at(self, address: int) -> ForeignSpan | None:
        at = bisect_right(self._starts, address)
        span = self._spans[at - 1] if at else None
        return span if span and address < span.place.address + span.size else None

    def _inside(self, address: int) -> _Name | None:
        """The piece, function or variable that holds the address, and the distance into that."""
        if span := self._span_at(address):
            return span.name, address - span.place.address
        for output in self._image.outputs_at(address):
            if symbol := self._image.symbol_over(output, address):
                return lasting_name(self._link, symbol), address - symbol.address
        return None

    def _labels_at(self, value: int, span: ForeignSpan) -> tuple[_Name, ...]:
        """One that is local to a file can be meant only there, and there it is likely to be."""
        labels = self._labels.get(value, [])
        own = [each for each in labels if each.source == span.source and not is_surely_global(each)]
        labels = own or list(filter(is_surely_global, labels))
        return tuple((lasting_name(self._link, each), 0) for each in labels)

    def _pointer(self, value: int, span: ForeignSpan) -> tuple[tuple[_Name, ...], bool] | None:
        """What a word points to, and whether that can hardly be an accident."""
        if not value or value >> 16 not in self._pages:
            return None
        labels = self._labels_at(value, span) or tuple(self._bounds.get(value, ()))
        if not (found := self._content_at(value, span)):
            return (labels, False) if labels else None
        return (found[0], *labels), found[1]

    def _content_at(self, value: int, span: ForeignSpan) -> tuple[_Name, bool] | None:
        target = self._span_at(value)
        outputs = self._image.outputs_at(value)
        symbol = self._image.symbol_over(outputs[0], value) if outputs else None
        if symbol and symbol.is_function and value != symbol.value:
            # Only its own jump tables point into a function.
            if not target or (target is not span and span.shape is SpanKind.NAMED):
                return None
        elif target and target.shape is SpanKind.STRING:
            return self._string(target.place.output, value, target.place.address == value)
        if name := self._inside(value):
            return name, False
        return self._string(outputs[0], value) if outputs and outputs[0].data else None

    def _string(
        self, output: OutputSection, address: int, is_start: bool = False
    ) -> tuple[_Name, bool] | None:
        """The linker may have merged it with one of the build's, or made it the end of another."""
        at = address - output.address
        if not (text := _STRING.match(output.data, at)):
            return None
        if text[0] == b"\0":
            host = output.data[max(0, at - _LONGEST_HOST) : at].rpartition(b"\0")[2]
            return ("", host, 0 if host else address % 4), False
        is_start = is_start or not at or not _CHARACTER.match(output.data, at - 1)
        if is_start:
            self.covered.add(address)
        return (text[0],), is_start

    def _stretches(self, span: ForeignSpan) -> Iterator[tuple[int, int, str]]:
        output, start = span.place
        end, first = start + span.size, self._image.mapping_at(output, start)
        if first and (
            first.address == start
            or self._marks.has(ImageAddress(output, first.address), ByteClass.FOREIGN)
        ):
            states = [(start, first.state)]
            states += [each[:2] for each in self._image.mappings_from(output, start + 1, end)]
            yield from ((at, to, state) for (at, state), (to, _) in pairwise([*states, (end, "")]))
            return
        if (symbol := self._image.symbol_over(output, start)) and symbol.is_function:
            yield start, end, "t" if symbol.value & 1 else "a"
        yield start, end, "d"

    def _references(self, span: ForeignSpan) -> Iterator[_Reference]:
        for start, end, state in self._stretches(span):
            if state == "d":
                yield from self._in_data(span, start + -start % 4, end)
            else:
                yield from self._in_code(span, start, end, is_thumb=state == "t")

    def _in_data(self, span: ForeignSpan, start: int, end: int) -> Iterator[_Reference]:
        # Zeros that were taken for padding may be a part of the last word.
        is_open = span.shape is SpanKind.TABLE or span.place.output.flags & elf.CODE
        if is_open and not any(span.place.output.at(end, -end % 4)):
            end += -end % 4
        data = span.place.output.at(start, max(0, end - start))
        words = struct.iter_unpack(self._image.file.tables.order + "I", data[: len(data) & -4])
        is_unwinding = span.shape is SpanKind.TABLE and (
            span.name.startswith("(the unwind") or span.place.output.name == ".eh_frame"
        )
        for at, (word,) in zip(range(start, end, 4), words, strict=False):
            if is_unwinding and (name := self._counted_from(at, word)):
                yield _Reference(at, word >> 30, (("relative", *name),), True)
            elif word >> 16 in self._pages and (found := self._pointer(word, span)):
                yield _Reference(at, 0, *found)

    def _counted_from(self, address: int, word: int) -> _Name | None:
        """The function or variable at this distance, of 31 bits or of 32."""
        target = (address + (fields.WORD_OF_31_BITS.number(word) or 0)) % 2**32
        for output in self._image.outputs_at(target):
            if (symbol := self._image.symbol_over(output, target)) and symbol.value == target:
                return (lasting_name(self._link, symbol),)
        return None

    def _instructions(
        self, output: OutputSection, start: int, end: int, *, is_thumb: bool
    ) -> Iterator[tuple[int, int]]:
        code = output.at(start, end - start)
        if self._image.file.code_order == "big":
            code = swapped(code, is_thumb=is_thumb)
        if not is_thumb:
            words = struct.iter_unpack("<I", code[: len(code) & -4])
            yield from zip(range(start, end, 4), (each for (each,) in words), strict=False)
            return
        at = 0
        while found := _THUMB.match(code, at):
            high, low = struct.unpack("<2H", found[1])
            yield start + found.start(1), high << 16 | low
            at = found.end()

    def _in_code(
        self, span: ForeignSpan, start: int, end: int, *, is_thumb: bool
    ) -> Iterator[_Reference]:
        half: BitField = fields.THUMB_HALF if is_thumb else fields.ARM_HALF
        lower: dict[int, tuple[int, int]] = {}  # by register, the `movw` that awaits its `movt`
        for at, word in self._instructions(span.place.output, start, end, is_thumb=is_thumb):
            if is_thumb:
                branch, opcode, register = wide_branch(word), word & 0xFBF08000, word >> 8 & 15
            else:
                branch = fields.ARM_BRANCH if word >> 25 & 7 == 5 else None
                opcode, register = word & 0x0FF00000, word >> 12 & 15
            if branch:
                target = branch_target(word, branch, at) & ~1
                is_away = not 0 <= target - span.place.address < span.size
                name = self._inside(target) if is_away else None
                if is_away and (names := (name,) if name else self._labels_at(target, span)):
                    yield _Reference(at, word & ~branch.mask, names, True)
            elif opcode in (0xF2400000, 0x03000000):
                lower[register] = at, word
            elif opcode in (0xF2C00000, 0x03400000) and register in lower:
                pair = lower.pop(register), (at, word)
                low, high = ((half.number(each) or 0) & 0xFFFF for _, each in pair)
                if found := self._pointer(high << 16 | low, span):
                    yield from (_Reference(where, e & ~half.mask, *found) for where, e in pair)

    def _unwinding(self, span: ForeignSpan) -> object:
        """The linker drops an entry that repeats the one before, so what is in force counts."""
        start, index = span.place.address, self._link.index
        symbol = self._image.symbol_over(span.place.output, start)
        first = [self._meaning(each) for each in index.covering(start)]
        if not (symbol and symbol.is_function) and not index.between(start, start + 1):
            first = []
        rest = index.between(start + 1, start + span.size)
        first = [each for each in first if each != CANNOT_UNWIND]
        return first, [(each.start - start, self._meaning(each)) for each in rest]

    def _meaning(self, entry: IndexEntry) -> object:
        table = entry.table
        return entry.word if table is None else self._inside(table) or table
