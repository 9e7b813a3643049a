"""What a walk in lock step leaves behind, for the runs and the searches to go by."""

from dataclasses import dataclass, field
from typing import NamedTuple

from emulator.kernel.failures import Positions
from emulator.kernel.proof import Proof


class Waypoint(NamedTuple):
    """A pair of steps that execute together and after which the flags or the path are chosen anew.

    Waypoints lead back to the entry, and so tell a search how to get somewhere.
    """

    before: int
    after: int
    relation: int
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
    stretch: Stretch
    is_predicated: bool = False  # whether the stretch has met a predicate on the after side

    def waypoint(self) -> Waypoint:
        return Waypoint(self.before, self.after, self.relation, self.stretch.waypoint)


class StretchEnd(NamedTuple):
    stretch: Stretch
    before: int
    after: int
    relation: int  # of the flags that lead here from its start
    has_executed: bool = False  # whether the steps at these positions are part of it


@dataclass
class Remarks:
    """What a proof notices that is not behaviour."""

    # A step of the result, after the steps of the original that compute the same on some path.
    relabelled: dict[tuple[tuple[int, ...], int], None] = field(default_factory=dict)
    # Steps of the result from which control goes to a block that is not listed as a successor.
    lost_edges: list[int] = field(default_factory=list)


@dataclass
class Walk:
    divergences: list[Waypoint] = field(default_factory=list)  # where the sides do different things
    ends: list[StretchEnd] = field(default_factory=list)  # of the stretches worth running
    waypoints: list[Waypoint] = field(default_factory=list)
    routes: dict[Positions, Waypoint] = field(default_factory=dict)  # to relabelled steps
    remarks: Remarks = field(default_factory=Remarks)
    is_cut_short: bool = False  # whether there are states that were not looked at
    proof: Proof | None = None
