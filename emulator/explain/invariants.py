"""What holds whenever a function gets to a place, as the proof of its equality to itself finds."""

from collections.abc import Collection, Hashable

from emulator import budget
from emulator.code.program import Program
from emulator.hints.heuristics import Heuristics
from emulator.kernel.facts import Facts
from emulator.kernel.hints import Cuts
from emulator.kernel.product import Product
from emulator.kernel.relation import BEFORE
from emulator.kernel.state import Location, Path
from isa.terms.term import Term

_State = tuple[Facts, dict[Location, Term]]


class Invariants(Heuristics):
    def __init__(self, original: Program, positions: Collection[int]) -> None:
        super().__init__(Cuts.AT_JOINS)
        self.guesses_privacy = original.stack.seems_all_private
        self.landmarks = set(positions)
        self.product = Product(original, original, self)
        # For each place, by the cut that it was reached from, and the exploration that did it.
        self._states: dict[int, dict[Hashable, tuple[int, list[_State]]]] = {}
        self.is_complete = next(self.product.failures(), None) is None

    def on_landmark(self, path: Path) -> None:
        side, exploration = path.sides[BEFORE], self.product.explorations
        by_origin = self._states.setdefault(side.position, {})
        if by_origin.get(path.origin, (-1,))[0] != exploration:
            by_origin[path.origin] = exploration, []
        by_origin[path.origin][1].append((path.facts, side.values.copy()))

    def _at(self, position: int) -> list[_State]:
        return [each for _, some in self._states.get(position, {}).values() for each in some]

    def fixed(self, position: int) -> dict[Location, Term]:
        """The locations that have one term there, however it is reached."""
        first, *others = [values for _, values in self._at(position)] or [{}]
        return {at: term for at, term in first.items() if all(e.get(at) is term for e in others)}

    def nearest(self, position: int, words: dict[int, int]) -> dict[int, int] | None:
        """What these registers and flags can hold there, with as many of these words as fit."""
        from emulator.kernel.solver import Solver

        solver = Solver(budget.INNER_STATE, is_big_endian=self.product.addresses.is_big_endian)
        states = [
            ([*facts.truths.items()], {at: values[at] for at in words if at in values})
            for facts, values in (self._at(position) if self.is_complete else ())
        ]
        for truths, terms in states:
            claims = [(term.equals(words[at]), True) for at, term in terms.items()]
            if solver.solve([*truths, *claims]) is not None:
                return words
        for truths, terms in states[:1]:
            model = solver.solve(truths)
            # Inputs go first, so that what is computed from them gives way.
            for at, term in sorted(terms.items(), key=lambda each: each[1].number):
                claim = term.equals(words[at]), True
                if (found := solver.solve([*truths, claim])) is not None:
                    model, truths = found, [*truths, claim]
            if model is not None and not solver.gave_up:
                evaluated = {at: model.eval(solver.word(e), True) for at, e in terms.items()}
                return words | {at: each.as_long() for at, each in evaluated.items()}
        return None
