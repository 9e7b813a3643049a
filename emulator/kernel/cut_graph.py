"""The cuts of one proof, where the paths from each arrive, and which must be explored again.

Only the last exploration of a cut counts. Its arrivals and its failure replace those of the one
before, and a cut that the entry no longer leads to is dropped.
"""

import heapq
from collections.abc import Hashable
from itertools import count

from backend.analysis import dataflow
from emulator.kernel.addresses import ENTRY
from emulator.kernel.cuts import Cut, Rank
from emulator.kernel.failures import Failure
from emulator.kernel.hints import Hints
from emulator.kernel.relation import BEFORE
from emulator.kernel.state import Path

Arrivals = dict[Hashable, list[Path]]  # by the name of a cut
# After so many changes of where its paths lead, a cut keeps its old arrivals too. More arrivals do
# no harm, and without them two cuts could undo each other's work for ever.
_MOST_DEPARTURES = 1
_MOST_GUESSES = 2  # at a loop, each time that it is entered anew


class CutGraph:
    def __init__(self, entry: Path, hints: Hints) -> None:
        self.cuts: dict[Hashable, Cut] = {ENTRY: Cut(ENTRY, ((-1, 0), (-1, 0)), {None: [entry]})}
        self.undone: set[Hashable] = set()  # names of places where no cut is made
        self._unwidened: set[Hashable] = set()
        self._failed: set[Cut] = set()
        self.work = 0
        self._hints = hints
        self._flow = [each.graph for each in entry.overlaps.addresses.programs]
        self._due: list[tuple[Rank, bool, int, Cut]] = []
        self._numbers = count()
        self._make_due(self.cuts[ENTRY])

    def _make_due(self, cut: Cut, *, after_its_loop: bool = False) -> None:
        cut.is_due = True
        rank = self._end_of_loop(cut) if after_its_loop else cut.rank
        heapq.heappush(self._due, (rank, after_its_loop, next(self._numbers), cut))

    def _end_of_loop(self, cut: Cut) -> Rank:
        """So that all its latches have arrived, and it need not learn from them one by one."""
        last = max([cut.rank, *(self.cuts[name].rank for name in cut.latches)])
        end = self._flow[BEFORE].last_rank_of_loop(cut.rank[BEFORE][1], last[BEFORE][1])
        return max(last, (end, end))

    def _lies_past_a_failure(self, cut: Cut) -> bool:
        """Then it cannot mend that, and whatever does will change it again."""
        return any(
            each.rank < cut.rank
            and self._flow[BEFORE].last_rank_of_loop(each.rank[BEFORE][1], cut.rank[BEFORE][1])[0]
            < 0
            for each in self._failed
        )

    def next_changed(self) -> tuple[Cut, Path] | None:
        """With what now holds there. If there is none, either some cut has failed, or each state
        covers all its arrivals."""
        while self._due and not self._lies_past_a_failure(self._due[0][-1]):
            cut = heapq.heappop(self._due)[-1]
            if not cut.is_due or self.cuts.get(cut.name) is not cut:
                continue
            can_guess = cut.guesses_left and not cut.latches.issuperset(cut.arrivals)
            if can_guess and cut.guesses_left == _MOST_GUESSES and cut.name not in self._unwidened:
                cut.widening = self._hints.widening(cut)
            cut.guesses = self._hints.next_iterations(cut) if can_guess and cut.latches else ()
            cut.guesses_left -= bool(can_guess)
            self.work += len(cut.arrivals)
            path = cut.update()
            if cut.guesses:
                self._make_due(cut, after_its_loop=True)
            if path:
                return cut, path
        return None

    def _new_cut(self, name: Hashable, first: Path) -> Cut:
        before, after = (e.rank(at) for e, at in zip(self._flow, first.positions, strict=True))
        return Cut(name, (before, after), keeps_formulas=self._hints.keeps_formulas)

    def _leave(self, origin: Cut, cut: Cut) -> None:
        del cut.arrivals[origin.name]
        cut.latches.discard(origin.name)
        self._make_due(cut)

    def record(self, origin: Cut, arrivals: Arrivals, failure: Failure | None) -> None:
        """What an exploration has come to."""
        left = [self.cuts[name] for name in origin.targets if name not in arrivals]
        origin.departures += bool(left)
        if origin.departures > _MOST_DEPARTURES:
            left = [each for each in left if each.name in self.undone]
        kept = [name for name in origin.targets if self.cuts[name] not in left]
        origin.targets, origin.failure = list(dict.fromkeys([*arrivals, *kept])), failure
        (self._failed.add if failure else self._failed.discard)(origin)
        for name, paths in arrivals.items():
            if not (cut := self.cuts.get(name)):
                cut = self.cuts[name] = self._new_cut(name, paths[0])
            cut.arrivals[origin.name] = paths
            if is_latch := origin.rank >= cut.rank:
                cut.latches.add(origin.name)
            else:
                cut.guesses_left = _MOST_GUESSES
            self._make_due(cut, after_its_loop=is_latch)
        for cut in left:
            self._leave(origin, cut)
        if left:
            self._drop_the_unreached()

    def _drop_the_unreached(self) -> None:
        roots: list[Hashable] = [ENTRY]
        reached = set(dataflow.reached(roots, lambda name: self.cuts[name].targets))
        for cut in [each for each in self.cuts.values() if each.name not in reached]:
            del self.cuts[cut.name]
            self._failed.discard(cut)
            for name in (each for each in cut.targets if each in reached):
                self._leave(cut, self.cuts[name])

    @property
    def failed(self) -> list[Cut]:
        """Those nearest to the entry first."""
        return sorted((e for e in self.cuts.values() if e.failure), key=lambda each: each.rank)

    def stop_widening(self) -> bool:
        """Whether any cut was widened."""
        widened = [each for each in self.cuts.values() if each.widening]
        for cut in widened:
            cut.guesses_left, cut.widening = _MOST_GUESSES, ()
            self._unwidened.add(cut.name)
            self._make_due(cut)
        return bool(widened)

    def undo(self, cut: Cut) -> None:
        """Let the paths that arrive there go on, each with all that it knows."""
        self.undone.add(cut.name)
        self.work += len(self.cuts)
        for source in (self.cuts[name] for name in cut.arrivals if name in self.cuts):
            self.explore_again(source)

    def explore_again(self, cut: Cut) -> None:
        cut.state = None
        self.work += 1
        self._make_due(cut)
