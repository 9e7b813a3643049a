"""The tables by which C++ finds the landing pad of a call: `.ARM.exidx`, and then `.ARM.extab`."""

from collections.abc import Iterator
from functools import cached_property

from backend.binary.image import CallSite, GapError, Image, Relocatable, Routine, Section
from isa.terms.operators import sign_extended

_OMITTED, _LEB128, _WORDS = 0xFF, 1, 3  # how a field is encoded
_CANNOT_UNWIND = 1
_MOST_ACTIONS = 256
_UNREAD = "we cannot read its exception table"


class _Cursor:
    def __init__(self, image: Image, section: Section, address: int) -> None:
        self.image, self.section, self.address = image, section, address

    def number(self, size: int) -> int:
        self.address += size
        return self.image.read(self.section, self.address - size, size).offset

    def leb128(self, *, is_signed: bool = False) -> int:
        number = shift = 0
        while (byte := self.number(1)) & 0x80 and shift < 35:
            number, shift = number | (byte & 0x7F) << shift, shift + 7
        return number | (sign_extended(byte, 7) if is_signed else byte) << shift


class ExceptionTables:
    def __init__(self, image: Image, indices: list[Section]) -> None:
        self.image, self.indices = image, indices

    def _pointer(self, section: Section, address: int) -> Relocatable | None:
        """One that counts from its own place, in 31 bits. None for a word that is none."""
        word = self.image.read(section, address, 4)
        if word.base:
            return word._replace(less=None, modifier="").moved(address if word.less else 0)
        target = address + sign_extended(word.offset, 31)
        home = self.image.section_at(target) if self.image.is_linked else None
        return Relocatable(home, target) if home else None

    def _is_compact(self, section: Section, address: int) -> bool:
        word = self.image.read(section, address, 4)
        return not word.base and (word.offset == _CANNOT_UNWIND or word.offset >= 2**31)

    @cached_property
    def _entries(self) -> dict[tuple[Section, int], tuple[Section, int]]:
        """For each function that has a personality routine of its own, where that is named."""
        found = {}
        for index in self.indices:
            for at in range(index.start, index.end - 7, 8):
                if not self._is_compact(index, at + 4):
                    pointers = (self._pointer(index, each) for each in (at, at + 4))
                    function, table = (each and self.image.locate(each) for each in pointers)
                    if function and table and not self._is_compact(*table):
                        found[function[0], function[1] & ~1] = table
        return found

    def _caught(self, cursor: _Cursor, types: int) -> Iterator[Relocatable]:
        """Along a chain of actions. A number stands for a clean-up, or for any type."""
        for _ in range(_MOST_ACTIONS):
            if (index := cursor.leb128(is_signed=True)) < 0:
                raise GapError(_UNREAD)
            at = types - 4 * index
            is_typed = index and self.image.read(cursor.section, at, 4) != Relocatable()
            yield (is_typed and self._pointer(cursor.section, at)) or Relocatable("", bool(index))
            link = cursor.address
            if not (distance := cursor.leb128(is_signed=True)):
                return
            cursor.address = link + distance
        raise GapError(_UNREAD)

    def __call__(self, routine: Routine) -> list[CallSite] | None:
        if not (entry := self._entries.get((routine.section, routine.start))):
            return None
        cursor = _Cursor(self.image, entry[0], entry[1] + 4)
        more_words = cursor.number(4) >> 24  # that say how to unwind
        cursor.address += 4 * more_words
        if cursor.number(1) != _OMITTED:
            raise GapError(_UNREAD)
        types = cursor.leb128() + cursor.address if cursor.number(1) != _OMITTED else 0
        encoding, actions = cursor.number(1), cursor.leb128() + cursor.address
        if encoding not in (_LEB128, _WORDS):
            raise GapError(_UNREAD)
        sites = []
        while cursor.address < actions:
            start, size, pad = (
                cursor.leb128() if encoding == _LEB128 else cursor.number(4) for _ in range(3)
            )
            chain = _Cursor(self.image, cursor.section, actions + cursor.leb128() - 1)
            caught = tuple(self._caught(chain, types)) if chain.address >= actions else ()
            calls = range(routine.start + start, routine.start + start + size)
            sites.append(CallSite(calls, routine.start + pad if pad else None, caught))
        return sites
