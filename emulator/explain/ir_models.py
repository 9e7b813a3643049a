"""Asks the solver for inputs on which machine code may not do what its IR says.

The two sides are followed from the entry with no cut, through a few rounds of each loop. Nothing is
proved here, and only a run can make an input a witness.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from emulator.explain.models import inputs_for
from emulator.kernel.addresses import ENTRY
from emulator.kernel.failures import Failure, Obligation, Obstacle
from emulator.kernel.relation import BEFORE
from emulator.kernel.selection.product import RESUME, SelectionProduct
from emulator.kernel.selection.questions import PRODUCTS
from emulator.kernel.state import LoopHead, Path
from emulator.run.inputs import Inputs
from emulator.run.ir.memory import HEAP
from isa.terms.term import Term, subterms

_MOST_FAILURES, _MOST_ROUNDS = 6, 2
_MOST_PRODUCTS = 8
_SEEN_IN_RUNS = (
    Obstacle.ACTION,
    Obstacle.TARGET,
    Obstacle.OPERAND,
    Obstacle.REGISTER,
    Obstacle.STORES,
)


def _is_worth_asking(failure: Failure) -> bool:
    """Z3 does not count what products cost it, and runs are good at finding faults in them."""
    terms = subterms([term for term, _ in failure.truths], lambda each: each.arguments)
    return bool(failure.truths) and sum(e.operator in PRODUCTS for e in terms) <= _MOST_PRODUCTS


class Unrolling(SelectionProduct):
    _usable: Term  # that the pointers of the path which has just failed are those of a run

    def inputs(self) -> Iterator[Inputs]:
        self._usable = self.terms.one
        failures = self._explore_from(self._graph.cuts[ENTRY], self._entry())
        for failure in islice(failures, _MOST_FAILURES):
            usable = failure._replace(truths=[*failure.truths, (self._usable, True)])
            if _is_worth_asking(failure) and (found := inputs_for(self, usable)):
                # No event changes memory in these runs, so what it was to put there must be there.
                later = {address: byte for (_, address), byte in found.changes.items()}
                yield replace(found, memory=later | found.memory, changes={})

    def _first_unmet(self, path: Path, wanted: Iterator[Obligation]) -> Obligation | None:
        unmet = super()._first_unmet(path, (e for e in wanted if e.obstacle in _SEEN_IN_RUNS))
        state, self._usable = path.sides[BEFORE], self.terms.one
        for each in (*state.loads, *state.memory.stores) if unmet else ():
            if each.address.base not in self.addresses.bases and each.address.value is None:
                self._usable &= (each.address - HEAP.start).below(len(HEAP) // 2)
                self._usable &= (each.address.base & 2 * each.size - 1).is_zero()
        return unmet

    def _meet(self, path: Path) -> Iterator[Failure]:
        waiting = [each for each in path.sides if isinstance(each.stop, LoopHead)]
        path.delays += 1
        if waiting and path.delays <= 2 * _MOST_ROUNDS:
            for side in waiting:
                side.stop = RESUME
            self._push(path)
        yield from ()
