"""A link map of GNU ld or lld. It says where to look for a section, and whose foreign code is."""

import os
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from backend.errors import InputError
from emulator.link.image import ImageAddress, LinkedImage, OutputSection
from emulator.link.members import Member

_GNU_START = "Linker script and memory map"
# Output sections start in the first column, and their inputs in the second. A long name wraps.
_GNU_ROW = re.compile(r"^( ?)([^\s*]\S*)\s+0x([\da-f]+) +0x([\da-f]+)(?: (.*))?$", re.MULTILINE)
_LLD_ROW = re.compile(r"^ *([\da-f]+) +[\da-f]+ +([\da-f]+) +\d+ ( {8})?(\S.*)$", re.MULTILINE)


class _Row(NamedTuple):
    name: str
    address: int
    size: int
    file: str  # empty for an output section

    @property
    def object(self) -> str:
        """Without the name of its archive."""
        return self.file.removesuffix(")").rpartition("(")[2]


def _rows(text: str) -> Iterator[_Row]:
    if _GNU_START in text:
        for indent, name, address, size, file in _GNU_ROW.findall(text.partition(_GNU_START)[2]):
            if file or not indent:
                yield _Row(name, int(address, 16), int(size, 16), file.strip() if indent else "")
        return
    for address, size, indent, what in _LLD_ROW.findall(text):
        file, is_input, name = what.removesuffix(")").rpartition(":(")
        if is_input or not indent:
            yield _Row(name if is_input else what, int(address, 16), int(size, 16), file)


def _is_named_by(path: str, file: str) -> bool:
    """The map has the path that the linker was given, from a folder that we do not know."""
    parts = [each for each in os.path.normpath(file).split(os.sep) if each not in ("", "..")]
    return path.split(os.sep)[-len(parts) :] == parts


class LinkMap:
    def __init__(self, text: str, path: str, image: LinkedImage) -> None:
        """Raises `InputError` unless it has every section of the image as it is."""
        outputs = {(each.name, each.address, each.size): each for each in image.outputs}
        self._inputs: dict[OutputSection, list[_Row]] = {}
        current: list[_Row] = []
        for row in _rows(text.replace("\r\n", "\n")):
            if not row.file:
                current = []
                if output := outputs.get(row[:3]):
                    self._inputs[output] = current
            elif row.size:
                current.append(row)
        for each in image.outputs:
            if each.data and each not in self._inputs:
                cause = f"it is not a link map of {image.path}: it lacks {each.name} as that has it"
                raise InputError(cause, path)
        for rows in self._inputs.values():
            rows.sort(key=lambda each: each.address)

    def places(self, members: Sequence[Member]) -> dict[tuple[Member, str, int], ImageAddress]:
        """By object, and the name and size of a section, where those tell it from all others."""
        by_name: dict[str, list[Member]] = defaultdict(list)
        for member in members:
            by_name[os.path.basename(member.path)].append(member)
        found: dict[tuple[Member, str, int], list[ImageAddress]] = defaultdict(list)
        for output, rows in self._inputs.items():
            for row in rows:
                file = row.object
                owners = [e for e in by_name[os.path.basename(file)] if _is_named_by(e.path, file)]
                if len(owners) == 1:
                    found[owners[0], row.name, row.size].append(ImageAddress(output, row.address))
        return {key: places[0] for key, places in found.items() if len(places) == 1}

    def _row_at(self, place: ImageAddress) -> _Row | None:
        rows = self._inputs.get(place.output, [])
        at = bisect_right(rows, place.address, key=lambda each: each.address)
        is_inside = at and place.address < rows[at - 1].address + rows[at - 1].size
        return rows[at - 1] if is_inside else None

    def origin_at(self, place: ImageAddress) -> str:
        row = self._row_at(place)
        folder, bracket, member = (row.file if row else "").partition("(")
        return os.path.basename(folder) + bracket + member

    def section_at(self, place: ImageAddress, member: Member) -> str:
        """The name that this object's section there had when it was linked, if the map says."""
        row = self._row_at(place)
        return row.name if row and _is_named_by(member.path, row.object) else ""
