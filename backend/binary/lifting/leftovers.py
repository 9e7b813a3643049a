"""The bytes that are neither a judged instruction nor a literal or a jump table that one reads.

Nothing says what they are for, so two sides must simply agree on them.
"""

import re
from collections.abc import Callable, Iterable, Iterator

from backend.binary.image import Image, Routine, Section
from backend.binary.lifting.naming import Namer

_LITERAL_REACH = 4100
# Zeros, the kinds of `nop` in both byte orders, and what linkers fill gaps with.
_PADDING = re.compile(
    rb"(?:[\0\xbf\xd4\xff]++|\xc0\x46|\x46\xc0|\xf0\x20\xe3|\xe3\x20\xf0|\xa0\xe1|\xe1\xa0"
    rb"|\xaf\xf3\0\x80|\xf3\xaf\x80)*+"
)


def is_padding(code: bytes) -> bool:
    return bool(_PADDING.fullmatch(code))


def holes(whole: range, covered: Iterable[range]) -> Iterator[range]:
    start = whole.start
    for each in sorted(covered, key=lambda each: each.start):
        if start < each.start:
            yield from filter(None, [range(start, min(each.start, whole.stop))])
        start = max(start, each.stop)
    yield from filter(None, [range(start, whole.stop)])


class Leftovers:
    """`read_by` gives the literals and the tables of a routine."""

    def __init__(self, image: Image, namer: Namer, read_by: Callable[[str], list[range]]) -> None:
        self.image, self.namer, self.read_by = image, namer, read_by

    def _less(self, section: Section, runs: list[range], covered: list[range]) -> list[range]:
        return [
            each
            for run in runs
            for each in holes(run, covered)
            if not is_padding(section.bytes_at(each.start, len(each)))
            or not section.is_code
            or self.namer.values_in(section, each.start, each.stop)
        ]

    def digest(self, section: Section, whole: range, covered: list[range]) -> str:
        """Empty if nothing is left over. Routines may share a pool of literals."""
        runs = self._less(section, [whole], covered)
        for each in self.image.routines.values() if section.is_code else ():
            near = range(each.start - _LITERAL_REACH, each.end + _LITERAL_REACH)
            if each.section is section and any(e.start in near or e[-1] in near for e in runs):
                runs = self._less(section, runs, self.read_by(each.name))
        return " ".join(
            self.namer.with_the_unnamed(section, each.start, each.stop)
            for each in runs
            if section.bytes_at(each.start, len(each)).strip(b"\0")
            or self.namer.values_in(section, each.start, each.stop)
        )

    def within(self, routine: Routine) -> str:
        whole = self.image.extent_of(routine)
        covered = [range(each.address, each.end) for each in routine.section.statements_in(whole)]
        covered += self.read_by(routine.name)
        return self.digest(routine.section, whole, covered)
