"""The unwind index of an image, which the linker sorts, thins out and adds to."""

from bisect import bisect_left, bisect_right
from typing import NamedTuple

from backend.binary.formats import elf_tables as elf
from backend.binary.formats import fields
from emulator.link.image import ImageAddress, LinkedImage

ENTRY_SIZE = 8
CANNOT_UNWIND = 1


class IndexEntry(NamedTuple):
    start: int  # of the code that it covers, up to that of the next entry
    word: int
    place: ImageAddress
    is_well_formed: bool  # and in its order

    @property
    def table(self) -> int | None:
        """The address of its entry in `.ARM.extab`, unless the word says it all."""
        if self.word == CANNOT_UNWIND or self.word >> 31:
            return None
        return _relative(self.word, self.place.address + 4)


def _relative(word: int, address: int) -> int:
    return (address + (fields.WORD_OF_31_BITS.number(word) or 0)) % 2**32


def _tables(image: LinkedImage) -> list[tuple[ImageAddress, int]]:
    """With their sizes. A script may put the index into a section of another kind."""
    own = [each for each in image.outputs if each.kind == elf.UNWIND_INDEX]
    if own:
        return [(ImageAddress(each, each.address), each.size) for each in own]
    bounds = [
        symbol.value
        for name in ("__exidx_start", "__exidx_end")
        for symbol in (image.globals.get(name), *image.locals.get(name, ()))
        if symbol
    ]
    output = image.stored_at(bounds[0]) if len(bounds) == 2 else None
    if output and output.holds(bounds[0], bounds[1] - bounds[0]):
        return [(ImageAddress(output, bounds[0]), bounds[1] - bounds[0])]
    return []


class UnwindIndex:
    def __init__(self, image: LinkedImage) -> None:
        self.entries: list[IndexEntry] = []
        for (output, start), size in _tables(image):
            last = 0
            for at in range(start, start + size - ENTRY_SIZE + 1, ENTRY_SIZE):
                first, second = (image.field_at(output, e, fields.WORD) for e in (at, at + 4))
                code = _relative(first, at)
                is_well_formed = code >= last and not first >> 31
                self.entries.append(
                    IndexEntry(code, second, ImageAddress(output, at), is_well_formed)
                )
                last = code
        self.entries.sort(key=lambda each: each.start)
        self._starts = [each.start for each in self.entries]

    def covering(self, address: int) -> list[IndexEntry]:
        """Several may begin at one address, for overlays or after a function of no bytes."""
        end = bisect_right(self._starts, address)
        return self.entries[bisect_left(self._starts, self._starts[end - 1]) : end] if end else []

    def between(self, start: int, end: int) -> list[IndexEntry]:
        return self.entries[bisect_left(self._starts, start) : bisect_left(self._starts, end)]
