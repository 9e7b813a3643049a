"""All that the kernel can be told. Any answer is safe: a wrong one can only lose a proof.

The comment on each says why. `emulator.hints` has the answers that are worth giving.
"""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence, Set
from enum import Enum
from math import inf

from emulator.kernel.addresses import Addresses
from emulator.kernel.cuts import Cut
from emulator.kernel.state import Location, Path, Side
from isa.terms.term import Term

_WORK_FOR_A_STEP, _LEAST_WORK = 60, 20_000


class Cuts(Enum):
    """Where paths are cut. The argument for soundness holds wherever that is."""

    EARLY = "as the next, but also at loop heads"
    AT_JOINS = "few paths, but each forgets how it came"
    AT_LOOPS = "all paths between loop heads"
    NONE = "all paths from the entry, so that each failure may give an input"

    @property
    def are_at_joins(self) -> bool:
        return self is Cuts.EARLY or self is Cuts.AT_JOINS


class Hints:
    """These say nothing."""

    def __init__(self, cuts: Cuts, allowance: int = 0) -> None:
        self.cuts = cuts
        self.allowance = allowance  # the solver's. Without one, only equal terms count
        self.guesses_privacy = False  # of a whole frame with no table. That is checked
        self.keeps_formulas = False  # at cuts, which costs time
        self.landmarks: Collection[int] = ()  # positions of the original to be told of

    def begin(self, addresses: Addresses) -> None:
        """Before anything else is asked."""

    def most_work(self, steps: int) -> int:
        """For two programs of so many steps. A proof that needs more fails."""
        return _LEAST_WORK + (_WORK_FOR_A_STEP * steps if self.cuts.are_at_joins else 0)

    def most_work_from_a_cut(self) -> float:
        """Beyond that, the cut has failed."""
        return inf

    def needs_the_solver(self, cut: Cut) -> bool:
        """Whether to spend of the allowance on the paths from there."""
        return True

    def on_landmark(self, path: Path) -> None:
        """The original has come to one."""

    def cost_of(self, path: Path) -> int:
        """The cheapest path is explored first. All are explored in the end."""
        return 0

    def stand_alike(self, path: Path) -> bool:
        """Whether two branches whose conditions are decided are one. It only places a cut."""
        return True

    def side_behind(self, path: Path) -> int | None:
        """Of two at loop heads, one that is to go on alone. That only puts off a cut."""
        return None

    def may_pause(self, path: Path) -> bool:
        """Whether the result may wait for the original's decision. Either may go first."""
        return False

    def is_ahead(self, path: Path, origin: Path | None) -> bool:
        """Whether to put off a cut. A path that is never cut runs out of work, and so fails."""
        return False

    def dead_slots(self, side: int, state: Side) -> Set[Term]:
        """Private words to forget at a cut. What is forgotten equals nothing."""
        return frozenset()

    def equal_locations(self, path: Path) -> Iterable[tuple[Location, Iterable[Location]]]:
        """Of the result, each with some of the original that may hold the same. That is proved."""
        return ()

    def choices(self, path: Path) -> Iterable[tuple[tuple[str, int], Location]]:
        """Virtual registers of the original, each with the result's location whose word it is to
        hold if it is undefined. Then it may hold any."""
        return ()

    def constants(self, path: Path) -> Iterable[tuple[Location, int]]:
        """Of the result, each with the number that a decision may have shown it to hold. That is
        proved."""
        return ()

    def cut_to_undo(self, failed: Cut, cuts: Mapping[Hashable, Cut], work: int) -> Cut | None:
        """One that may have forgotten what the paths from `failed` need. None gives up."""
        return None

    def cut_to_solve(self, failed: Cut, cuts: Mapping[Hashable, Cut]) -> Cut | None:
        """One to explore again, since it now needs the solver. None gives up."""
        return None

    def widening(self, cut: Cut) -> Sequence[Path]:
        """How paths may come back to a cut. More arrivals can only make it hold less."""
        return ()

    def next_iterations(self, cut: Cut) -> Sequence[Path]:
        """The same, but these stand in for the paths that really do. They never do in the end."""
        return ()
