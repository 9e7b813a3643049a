"""The ways towards a place that no run has taken yet, each with a run that nearly did."""

from collections import Counter
from itertools import pairwise
from random import Random
from typing import NamedTuple

from emulator.code.program import Program
from emulator.run.inputs import Inputs
from emulator.run.outcome import Outcome
from isa.conditions import AL
from isa.row import EXITS, Flow

_COST_OF_A_TRY = 5  # in steps still to go
_HERE = -1  # in place of a way: the run is at the place, but has other flags


class Lead(NamedTuple):
    """A step of a run."""

    inputs: Inputs
    position: int
    occurrence: int  # how often the run had been there before


def _choices(program: Program) -> dict[int, set[int]]:
    """Where control can go from each step that chooses."""
    found = {}
    for position, step in enumerate(program.steps):
        if step.flow is not Flow.NEXT and step.flow is not Flow.CALL:
            ways = {*program.following(position), *([position + 1] if step.condition != AL else [])}
            if len(ways) > 1:
                found[position] = ways
    return found


def loops_left_at(program: Program, position: int) -> list[int]:
    """The heads of the loops that this step may leave."""
    graph, leaves = program.graph, program.steps[position].flow in EXITS
    ways = (*program.following(position), position + 1)
    return [
        head
        for head in sorted(graph.loop_heads)
        if graph.loop_around(position, [head]) is not None
        and (leaves or any(graph.loop_around(each, [head]) is None for each in ways))
    ]


class Frontier:
    def __init__(self, program: Program, target: int, random: Random) -> None:
        self._random = random
        self._distances = program.graph.distances_to([target])
        self._untaken = {
            position: near
            for position, ways in _choices(program).items()
            if (near := ways & self._distances.keys())
        }
        self._untaken.setdefault(target, set()).add(_HERE)
        self._distances[_HERE] = 0
        # The runs that it is shown must probe these.
        self.positions = {at for way in self._untaken.items() for at in (way[0], *way[1])} - {_HERE}
        self._leads: dict[tuple[int, int], Lead] = {}
        self._tries: Counter[tuple[int, int]] = Counter()

    def add(self, inputs: Inputs, outcome: Outcome) -> None:
        positions = [each.position for each in outcome.probes]
        is_new = False
        for position, following in set(pairwise(positions)):
            if following in self._untaken.get(position, ()):
                self._untaken[position].remove(following)
                self._leads.pop((position, following), None)
                is_new = True
        random = self._random
        for position, count in Counter(positions).items():
            for way in self._untaken.get(position, ()):
                # Any run may be the one in which an earlier choice leaves this one open.
                if is_new or (position, way) not in self._leads or random.random() < 0.3:
                    occurrence = min(count - 1, random.choice((0, 0, 1, 3)))
                    self._leads[position, way] = Lead(inputs, position, occurrence)

    def _cost(self, way: tuple[int, int]) -> int:
        return self._distances[way[1]] + _COST_OF_A_TRY * self._tries[way] ** 2

    def next_lead(self) -> Lead | None:
        if not self._leads:
            return None
        way = min(self._leads, key=self._cost)
        self._tries[way] += 1
        return self._leads[way]
