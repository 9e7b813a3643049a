"""Hints that are worth nothing. With them the kernel must still prove only what is true."""

from random import Random
from unittest.mock import patch

from emulator.kernel.hints import Cuts, Hints
from isa.terms.term import Term


class RandomHints(Hints):
    def __init__(self, random, allowance=0):
        super().__init__(random.choice([Cuts.EARLY, Cuts.AT_JOINS, Cuts.AT_LOOPS]), allowance)
        self.random = random
        self.keeps_formulas, self._guesses_privacy = self._toss(), self._toss(0.7)
        # Most attempts would fail if every answer were wild, and so would test nothing.
        self.wildness = random.choice([0.02, 0.1, 0.5])

    def _toss(self, chance=0.5):
        return self.random.random() < chance

    def _some(self, things):
        return [each for each in things if self._toss(self.wildness)]

    @property
    def guesses_privacy(self):
        return self._guesses_privacy

    @guesses_privacy.setter
    def guesses_privacy(self, _advice):
        """The strategy's own guess is not taken."""

    def cost_of(self, path):
        return self.random.randrange(4)

    def needs_the_solver(self, cut):
        return self._toss()

    def cut_to_solve(self, failed, cuts):
        return self.random.choice(list(cuts.values())) if self._toss() else None

    def side_behind(self, path):
        return self.random.randrange(2) if self._toss(self.wildness) else None

    def stand_alike(self, path):
        return self._toss()

    def may_pause(self, path):
        return self._toss()

    def is_ahead(self, path, origin):
        return self._toss(self.wildness)

    def dead_slots(self, side, state):
        return set(self._some(each for each in state.values if isinstance(each, Term)))

    def equal_locations(self, path):
        old, new = (list(each.values) for each in path.sides)
        return [(each, self.random.choices(old, k=2)) for each in self._some(new)]

    def choices(self, path):
        """For any virtual register. A word that only the result has is the likeliest to tell."""
        steps = path.overlaps.addresses.programs[0].steps
        defined = {str(one.value) for e in steps for one in e.outputs if one.kind == "v"}
        old, new = (each.values for each in path.sides)
        places = [at for at in new if new[at] not in old.values() or self._toss(self.wildness)]
        chosen = [each for each in sorted(defined) if places and self._toss(0.7)]
        return [((each, 0), self.random.choice(places)) for each in chosen]

    def constants(self, path):
        return [(each, self.random.randrange(3)) for each in self._some(path.sides[1].values)]

    def cut_to_undo(self, failed, cuts, work):
        return self.random.choice(list(cuts.values())) if self._toss(0.7) else None

    def next_iterations(self, cut):
        """A real arrival, with some of its values given to other locations."""
        guess = self.random.choice([e for some in cut.arrivals.values() for e in some]).copy()
        words = [each for side in guess.sides for each in side.values.values()]
        for side in guess.sides:
            for location in self._some(side.values):
                side.values[location] = self.random.choice(words)
        return [guess] if self._toss() else []

    widening = next_iterations


def with_random_hints(seed):
    """A context in which the judge is given these in place of its heuristics."""
    random = Random(seed)
    return patch(
        "emulator.strategy.Heuristics", lambda _, allowance: RandomHints(random, allowance)
    )
