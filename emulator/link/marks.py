"""The class of each byte of an image's sections, as far as it is known."""

import re
from collections.abc import Iterable, Iterator

from emulator.link.image import ImageAddress, LinkedImage, OutputSection
from emulator.link.ledger import ByteClass

_CODES = {kind: number for number, kind in enumerate(ByteClass, 1)}
_GAP = re.compile(rb"\0+")
# Zeros, erased flash, and the trap that lld puts between functions.
FILL = re.compile(rb"\0*|\xff*|\xd4*")


class Marks:
    def __init__(self, image: LinkedImage) -> None:
        self._marks = {each: bytearray(each.size) for each in image.outputs if each.data}

    def _bounds(self, place: ImageAddress, size: int) -> tuple[int, int]:
        start = place.address - place.output.address
        return max(0, start), max(0, min(start + size, len(place.output.data)))

    def paint(self, place: ImageAddress, size: int, kind: ByteClass) -> None:
        start, end = self._bounds(place, size)
        if start < end:
            self._marks[place.output][start:end] = bytes([_CODES[kind]]) * (end - start)

    def is_free(self, place: ImageAddress, size: int) -> bool:
        start, end = self._bounds(place, size)
        return start < end and self._marks[place.output].count(0, start, end) == size

    def has(self, place: ImageAddress, kind: ByteClass) -> bool:
        start, end = self._bounds(place, 1)
        return start < end and self._marks[place.output][start] == _CODES[kind]

    def gaps(
        self, outputs: Iterable[OutputSection] | None = None
    ) -> Iterator[tuple[ImageAddress, int]]:
        """The stretches that have no class yet, with their sizes."""
        for output in self._marks if outputs is None else outputs:
            for start, end in [each.span() for each in _GAP.finditer(self._marks[output])]:
                yield ImageAddress(output, output.address + start), end - start

    def sizes(self, output: OutputSection) -> dict[ByteClass, int]:
        counts = {kind: self._marks[output].count(code) for kind, code in _CODES.items()}
        return {kind: count for kind, count in counts.items() if count}
