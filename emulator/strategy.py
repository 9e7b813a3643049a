"""Proofs and searches for a pair that does not go in lock step, the cheapest first."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from math import inf
from random import Random

from emulator import budget
from emulator.encode.encoder import AssemblerMissingError
from emulator.explain.bulk import run_from_random_states
from emulator.explain.models import inputs_for
from emulator.explain.promises import log_what_claims_more
from emulator.explain.unproved import failure_text, judge_by_searching, wrong_code
from emulator.explain.witness import witness_of_difference
from emulator.kernel import faults, stack_pointer
from emulator.kernel.cuts import Cuts
from emulator.kernel.product import Failure, Product
from emulator.kernel.walk import Remarks, Walk
from emulator.run.inputs import Inputs, random_inputs
from emulator.run.machine import FUEL
from emulator.run.outcome import Call, End
from emulator.run.pair import ENTRY, Pair
from emulator.verdict import Judgement, Settings, unknown

_BRIEF_RUNS, _BRIEF_FUEL = 3, 250  # until one of them ends
_FIRST_RUNS = 24  # most wrong code shows in these, which cost less than to start the solver
_MOST_MODELS = 12
_UNSEEN_IN_RUNS = faults.MISALIGNED, faults.DIVIDES_BY_ZERO, stack_pointer.GIVES_UP_THE_STACK


def random_runs(pair: Pair, count: int, settings: Settings) -> Iterator[Inputs]:
    """Those on which the sides seem to differ. Runs that the user asked for have no budget."""
    pair.coverage.runs += count
    most_work = inf if settings.runs else budget.RANDOM_RUNS * settings.effort
    return run_from_random_states(pair, count, settings.seed, most_work)


def brief_runs(pair: Pair, settings: Settings) -> Iterator[Inputs]:
    """The same, to check a proof. A loop whose count is left to chance would cost far more."""
    (before, after), random = pair.plain_images(ENTRY), Random(settings.seed)
    for _ in range(_BRIEF_RUNS):
        inputs = random_inputs(random)
        outcome = pair.run_one(before, 0, inputs, 0, fuel=_BRIEF_FUEL)
        has_ended = outcome.end is not End.OUT_OF_FUEL
        if has_ended or any(isinstance(each, Call) for each in outcome.events):
            pair.coverage.runs += 1
            fuel = FUEL if has_ended else _BRIEF_FUEL
            if pair.run_after(outcome, after, inputs, 0, fuel=fuel).differences:
                yield inputs
        if has_ended:
            return


class Attempts:
    def __init__(self, pair: Pair, walk: Walk, settings: Settings) -> None:
        self.pair, self.walk, self.settings = pair, walk, settings
        self.proof: Remarks | None = None
        self.failure: Failure | None = None  # of the attempt that got furthest

    def _attempt(self, cuts: Cuts, allowance: int) -> Product:
        allowance = int(allowance * self.settings.effort)
        product = Product(self.pair.before, self.pair.after, cuts, allowance)
        log_what_claims_more(product)
        return product

    def _accept(self, product: Product) -> None:
        self.proof = product.remarks
        self.proof.doubt = failure_text(self.pair, product.doubt) if product.doubt else ""

    def _prove(self, cuts: Cuts, allowance: int = 0) -> Remarks | None:
        product = self._attempt(cuts, allowance)
        if (failure := next(product.failures(), None)) is None:
            self._accept(product)
        elif cuts is Cuts.AT_JOINS and (failure.truths or not self.failure):
            self.failure = failure
        return self.proof

    def _candidates(self) -> Iterator[Inputs]:
        """Follow all paths from the entry. Where there are no loops, that may also be a proof."""
        assert self.failure
        product = self._attempt(Cuts.NONE, budget.MODELS)
        product.head_for(
            [self.failure.positions[0], *(each.before for each in self.walk.divergences)]
        )
        failure = None
        for failure in islice(product.failures(), _MOST_MODELS):
            if failure.truths and (inputs := inputs_for(product, failure)):
                # A seed fills in what the model leaves open, and may show what it left unseen.
                yield from (replace(inputs, seed=seed) for seed in range(3))
        if failure is None:
            self._accept(product)

    def _wrong_code(self, candidates: Iterator[Inputs]) -> Judgement | None:
        pair = self.pair
        for inputs in candidates:
            pair.coverage.runs += 1
            if pair.confirm(inputs, ENTRY).differences:
                small = self.settings.shrinks
                return wrong_code(pair, witness_of_difference(pair, inputs, ENTRY, small=small))
        return None

    def outcome(self) -> Remarks | Judgement:
        """What a proof has noticed, or else the verdict."""
        for cuts in (Cuts.EARLY, Cuts.AT_JOINS, Cuts.AT_LOOPS):
            if proof := self._prove(cuts):
                return proof
        assert self.failure
        if self.settings.proof_only:
            return unknown(failure_text(self.pair, self.failure))
        count = max(_FIRST_RUNS, self.settings.runs)
        suspects = random_runs(self.pair, count, self.settings)
        try:
            if found := self._wrong_code(suspects):
                return found
        except AssemblerMissingError:
            pass  # the solver may still find a proof
        has_loops = bool(self.pair.before.graph.loop_heads)
        for cuts in (Cuts.AT_JOINS, Cuts.AT_LOOPS)[: 1 + has_loops]:
            if proof := self._prove(cuts, budget.PROOF):
                return proof
        self.pair.minds_faults = self.failure.reason == faults.MISALIGNED
        if settled := self._wrong_code(self._candidates()) or self.proof:
            return settled
        if self.failure.reason in _UNSEEN_IN_RUNS:
            return unknown(failure_text(self.pair, self.failure))
        return judge_by_searching(self.pair, self.walk, self.failure, self.settings)
