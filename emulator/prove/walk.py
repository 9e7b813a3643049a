"""What an attempt at a proof leaves behind, for the runs and the searches to go by."""

from dataclasses import dataclass, field
from typing import NamedTuple


class Waypoint(NamedTuple):
    """A pair of steps that execute together and after which the flags or the path are chosen anew.

    Waypoints lead back to the entry, and so tell a search how to get somewhere.
    """

    before: int
    after: int
    relation: int
    dirty: int
    previous: "Waypoint | None"


@dataclass(slots=True)
class Stretch:
    """A place from which, for given flags, both sides run without making any other choice."""

    before: int
    after: int
    relation: int
    waypoint: Waypoint | None


@dataclass(slots=True)
class State:
    before: int
    after: int
    relation: int
    dirty: int
    stretch: Stretch
    is_predicated: bool = False  # whether the stretch has met a predicate on the after side

    def waypoint(self) -> Waypoint:
        return Waypoint(self.before, self.after, self.relation, self.dirty, self.stretch.waypoint)


class StretchEnd(NamedTuple):
    stretch: Stretch
    before: int
    after: int
    relation: int  # of the flags that lead here from its start
    dirty: int
    has_executed: bool = False  # whether the steps at these positions are part of it


class Parting(NamedTuple):
    place: Waypoint
    reason: str


@dataclass
class Walk:
    partings: list[Parting] = field(default_factory=list)
    ends: list[StretchEnd] = field(default_factory=list)  # of the stretches worth running
    relabelled: list[Waypoint] = field(default_factory=list)  # same step, other annotations
    lost_edges: list[int] = field(default_factory=list)  # jumps and calls, on the after side
    partners: dict[int, set[int]] = field(default_factory=dict)  # of each waypoint's after side
    has_new_steps: bool = False  # whether the after side ran any that the original does not hold
    gave_up: str = ""
    is_cut_short: bool = False  # whether there are states that were not looked at

    @property
    def is_proof(self) -> bool:
        return not self.partings and not self.gave_up
