"""What is learnt by following some sections of one object into an image."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from emulator.link.image import ImageAddress
from emulator.link.ledger import ByteClass


class DiffersError(Exception):
    """The image does not hold what the object and its relocations give."""


class UnfollowedError(Exception):
    """We cannot tell what the linker should have made of it."""


class Site(NamedTuple):
    """In the object."""

    section: int
    offset: int


class Flaw(NamedTuple):
    site: Site
    reason: str
    is_difference: bool = True  # or else we cannot follow it


class Extra(NamedTuple):
    """Bytes that a reference accounts for: a veneer, a slot of the GOT, or a merged string."""

    place: ImageAddress
    size: int
    kind: ByteClass
    site: Site


class Choice(NamedTuple):
    """What the linker may have done in one of several ways, but must have done alike everywhere."""

    question: Hashable
    answer: Hashable
    site: Site


@dataclass
class Placing:
    places: dict[int, ImageAddress] = field(default_factory=dict)  # by section
    flaws: list[Flaw] = field(default_factory=list)
    extras: list[Extra] = field(default_factory=list)
    choices: list[Choice] = field(default_factory=list)
    unresolved: list[tuple[str, Site]] = field(default_factory=list)  # weak symbols, left as null

    @property
    def differs(self) -> bool:
        return any(each.is_difference for each in self.flaws)

    def sound_places(self) -> dict[int, ImageAddress]:
        """Of the sections that the image holds as they are."""
        faulty = {each.site.section for each in self.flaws if each.is_difference}
        return {index: place for index, place in self.places.items() if index not in faulty}

    def add(self, other: "Placing") -> None:
        self.places.update(other.places)
        self.flaws += other.flaws
        self.extras += other.extras
        self.choices += other.choices
        self.unresolved += other.unresolved
