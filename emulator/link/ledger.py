"""The account of an image, as plain data for reports and baselines."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple


class ByteClass(StrEnum):
    """Each loaded byte is in exactly one."""

    PROVED = "proved"  # code of a proved function, with its relocations applied
    MATCHED = "matched"  # data or assembly, equal to a fresh build of its source
    LINKERS = "linker's"  # a veneer, an unwind index or padding, checked for what it is
    UNPROVED = "unproved"  # the build's own code, with a verdict that does not pass
    FOREIGN = "foreign"  # what no object accounts for, or a link that we cannot follow
    STAMPED = "stamped"  # what the user says is written after the link
    DIFFERS = "differs"  # not what its object and its relocations give


class Fate(StrEnum):
    """Whether a function of an object is in the image."""

    HELD = "yes"
    DROPPED = "no"
    REPLACED = "replaced"  # the linker took another definition
    UNFOLLOWED = "unknown"  # it is there, with a link that we cannot follow
    DIFFERS = "differs"


class ForeignPiece(NamedTuple):
    """Of foreign code or data: a symbol's bytes, or some that lie between symbols."""

    name: str  # that no other piece has
    address: int
    size: int
    # Equal bytes share at least one of these. None if other pieces' digests cover its bytes.
    digests: tuple[str, ...]
    origin: str = ""  # the file that it came from, if the image or the link map says
    reason: str = ""  # where it is not just that no object holds it

    @property
    def is_string(self) -> bool:
        return self.name.startswith('"')


def is_nameless(name: str) -> bool:
    """Whether this is our own name for a piece, since no symbol gives it one."""
    return name.startswith(('"', "("))


class Problem(NamedTuple):
    object: str  # its path; empty if the problem is the image's own
    name: str  # of the function, the variable or the section
    reason: str


class SectionAccount(NamedTuple):
    name: str
    address: int
    load_address: int
    sizes: dict[ByteClass, int]


@dataclass
class Account:
    sections: list[SectionAccount] = field(default_factory=list)
    foreign: list[ForeignPiece] = field(default_factory=list)
    differences: list[Problem] = field(default_factory=list)
    absences: list[Problem] = field(default_factory=list)  # of what no linker drops by itself
    fates: dict[str, dict[str, Fate]] = field(default_factory=dict)  # by object, then function
    unlinked: list[str] = field(default_factory=list)  # objects of which the image holds nothing
    dropped: dict[str, list[str]] = field(default_factory=dict)  # other objects' missing sections
    stamped: list[str] = field(default_factory=list)
    is_partial: bool = False  # only some of the build was checked, so that the rest is no finding
    is_relinked: bool = False  # so that it is known to be what the link command makes now

    @property
    def sizes(self) -> dict[ByteClass, int]:
        return {kind: sum(each.sizes.get(kind, 0) for each in self.sections) for kind in ByteClass}
