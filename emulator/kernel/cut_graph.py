"""The cuts of one proof, where the paths from each arrive, and which must be explored again.

Only the last exploration of a cut counts. Its arrivals and its failure replace those of the one
before, and a cut that the entry no longer leads to is dropped.
"""

import heapq
from collections.abc import Callable, Hashable
from itertools import count

from emulator.kernel.addresses import ENTRY
from emulator.kernel.cuts import Cut, Rank
from emulator.kernel.failures import Failure
from emulator.kernel.state import Path

Arrivals = dict[Hashable, list[Path]]  # by the name of a cut
# After so many changes of where its paths lead, a cut keeps its old arrivals too. More arrivals do
# no harm, and without them two cuts could undo each other's work for ever.
_MOST_DEPARTURES = 1


class CutGraph:
    def __init__(self, entry: Path, make_cut: Callable[[Hashable, Path], Cut]) -> None:
        self.cuts: dict[Hashable, Cut] = {ENTRY: Cut(ENTRY, ((-1, 0), (-1, 0)), {None: [entry]})}
        self.undone: set[Hashable] = set()  # names of places where no cut is made
        self._make_cut = make_cut
        self._due: list[tuple[Rank, int, Cut]] = []
        self._numbers = count()
        self._make_due(self.cuts[ENTRY])

    def _make_due(self, cut: Cut) -> None:
        if not cut.is_due:
            cut.is_due = True
            heapq.heappush(self._due, (cut.rank, next(self._numbers), cut))

    def next_due(self) -> Cut | None:
        while self._due:
            cut = heapq.heappop(self._due)[2]
            if self.cuts.get(cut.name) is cut:
                return cut
        return None

    def record(self, origin: Cut, arrivals: Arrivals, failure: Failure | None) -> None:
        """What an exploration has come to."""
        left = [self.cuts[name] for name in origin.targets if name not in arrivals]
        origin.departures += bool(left)
        if origin.departures > _MOST_DEPARTURES:
            left = [each for each in left if each.name in self.undone]
        kept = [name for name in origin.targets if self.cuts[name] not in left]
        origin.targets, origin.failure = list(dict.fromkeys([*arrivals, *kept])), failure
        for name, paths in arrivals.items():
            if not (cut := self.cuts.get(name)):
                cut = self.cuts[name] = self._make_cut(name, paths[0])
            cut.arrivals[origin.name] = paths
            if origin.rank >= cut.rank:
                cut.is_in_a_loop, cut.guess = True, None
            self._make_due(cut)
        for cut in left:
            del cut.arrivals[origin.name]
            self._make_due(cut)
        if left:
            self._drop_the_unreached()

    def _drop_the_unreached(self) -> None:
        reached: set[Hashable] = {ENTRY}
        pending = [self.cuts[ENTRY]]
        for cut in pending:
            pending += [self.cuts[name] for name in cut.targets if name not in reached]
            reached.update(cut.targets)
        for cut in [each for each in self.cuts.values() if each.name not in reached]:
            del self.cuts[cut.name]
            for name in (each for each in cut.targets if each in reached):
                del self.cuts[name].arrivals[cut.name]
                self._make_due(self.cuts[name])

    @property
    def failed(self) -> list[Cut]:
        """Those nearest to the entry first."""
        return sorted((e for e in self.cuts.values() if e.failure), key=lambda each: each.rank)

    def drop_the_guesses(self) -> bool:
        """Whether there were any."""
        guessing = [each for each in self.cuts.values() if each.guess]
        for cut in guessing:
            cut.guess = None
            self._make_due(cut)
        return bool(guessing)

    def undo(self, cut: Cut) -> None:
        """Let the paths that arrive there go on, each with all that it knows."""
        self.undone.add(cut.name)
        for source in (self.cuts[name] for name in cut.arrivals if name in self.cuts):
            source.state = None
            self._make_due(source)
