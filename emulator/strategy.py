"""Proofs and searches for a pair that does not go in lock step, the cheapest first."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from math import inf
from random import Random

from backend.binary.provenance import provenance_of
from emulator import budget
from emulator.encode.encoder import AssemblerMissingError
from emulator.explain.bulk import run_from_random_states
from emulator.explain.models import inputs_for
from emulator.explain.promises import log_what_claims_more
from emulator.explain.unproved import failure_text, judge_by_searching, search_briefly, wrong_code
from emulator.explain.witness import witness_of_difference
from emulator.hints.heuristics import HeadingFor, Heuristics
from emulator.kernel.failures import DOUBTS, Failure, Obstacle
from emulator.kernel.hints import Cuts, Hints
from emulator.kernel.product import Product
from emulator.kernel.proof import Proof
from emulator.kernel.walk import Walk
from emulator.run.inputs import Inputs, random_inputs
from emulator.run.machine import FUEL
from emulator.run.outcome import Call, End
from emulator.run.pair import ENTRY, Pair
from emulator.verdict import Judgement, Settings, unknown

_BRIEF_RUNS, _BRIEF_FUEL = 3, 250  # until one of them ends
_BRIEF_FUEL_IN_RTL = 100  # each of whose steps is evaluated in Python
_FIRST_RUNS = 24  # most wrong code shows in these, which cost less than to start the solver
_MOST_MODELS = 12
_UNSEEN_IN_RUNS = Obstacle.MISALIGNED, Obstacle.DIVIDES_BY_ZERO, Obstacle.GIVES_UP_THE_STACK
_OF_PRIVACY = Obstacle.FRAME_ESCAPES, Obstacle.UNCLEAR_ACCESS


def random_runs(pair: Pair, count: int, settings: Settings) -> Iterator[Inputs]:
    """Those on which the sides seem to differ. Runs that the user asked for have no budget."""
    pair.coverage.runs += count
    most_work = inf if settings.runs else budget.RANDOM_RUNS * settings.effort
    return run_from_random_states(pair, count, settings.seed, most_work)


def brief_runs(pair: Pair, settings: Settings) -> Iterator[Inputs]:
    """The same, to check a proof. A loop whose count is left to chance would cost far more."""
    (before, after), random = pair.plain_images(ENTRY), Random(settings.seed)
    brief = _BRIEF_FUEL_IN_RTL if pair.before.is_of_rtl else _BRIEF_FUEL
    for _ in range(_BRIEF_RUNS):
        inputs = random_inputs(random)
        outcome = pair.run_one(before, 0, inputs, 0, fuel=brief)
        has_ended = outcome.end is not End.OUT_OF_FUEL
        if has_ended or any(isinstance(each, Call) for each in outcome.events):
            pair.coverage.runs += 1
            fuel = FUEL if has_ended else _BRIEF_FUEL
            if pair.run_after(outcome, after, inputs, 0, fuel=fuel).differences:
                yield inputs
        if has_ended:
            return


class Strategy:
    def __init__(self, pair: Pair, walk: Walk, settings: Settings) -> None:
        self.pair, self.walk, self.settings = pair, walk, settings
        self.remarks = walk.remarks
        self.guesses_privacy = pair.before.stack.seems_all_private
        self.settled: Proof | Judgement | None = None
        self.failure: Failure | None = None  # of the attempt that got furthest

    def _failures(self, hints: Hints) -> Iterator[tuple[Product, Failure]]:
        """One attempt. If it goes through, or leaves only a doubt, the matter is settled."""
        hints.guesses_privacy = self.guesses_privacy
        product = Product(self.pair.before, self.pair.after, hints)
        log_what_claims_more(product)
        for failure in product.failures():
            if failure.obstacle in DOUBTS:
                self.settled, self.remarks = self._in_doubt(failure), product.remarks
                return
            yield product, failure
        if product.proof:
            self.settled, self.remarks = product.proof, product.remarks

    def _in_doubt(self, failure: Failure) -> Judgement:
        if failure.obstacle is Obstacle.EXCEPTION_FLAGS:
            reason = str(failure.trouble)
        elif provenance_of(self.pair.before.function):
            reason = f"{failure_text(self.pair, failure)}; say which with --signature"
        elif failure.obstacle is Obstacle.UNDECLARED_ARGUMENT:
            reason = f"{failure_text(self.pair, failure)}; say which with maxCallFrameSize"
        else:
            reason = f"{failure_text(self.pair, failure)}; if it is, say so, as with 'implicit $r0'"
        return replace(unknown(reason), obstacle=failure.obstacle)

    def _unproved(self, failure: Failure) -> Judgement:
        return replace(unknown(failure_text(self.pair, failure)), obstacle=failure.obstacle)

    def _prove(self, cuts: Cuts, allowance: int = 0) -> Proof | Judgement | None:
        hints = Heuristics(cuts, int(allowance * self.settings.effort))
        for _, failure in islice(self._failures(hints), 1):
            if self.guesses_privacy and failure.obstacle in _OF_PRIVACY:
                self.guesses_privacy = False
                return self._prove(cuts, allowance)
            # That the solver gave up says less than where the proof stopped without it.
            is_telling = cuts is Cuts.AT_JOINS and (failure.truths or not allowance)
            if is_telling or not self.failure:
                self.failure = failure
        return self.settled

    def _candidates(self, first: Failure) -> Iterator[Inputs]:
        """Follow all paths from the entry. Where there are no loops, that may also be a proof."""
        positions = [first.positions[0], *(each.before for each in self.walk.divergences)]
        hints = HeadingFor(positions, int(budget.MODELS * self.settings.effort))
        for product, failure in islice(self._failures(hints), _MOST_MODELS):
            if failure.truths and (inputs := inputs_for(product, failure)):
                # A seed fills in what the model leaves open, and may show what it left unseen.
                yield from (replace(inputs, seed=seed) for seed in range(3))

    def _wrong_code(self, candidates: Iterator[Inputs]) -> Judgement | None:
        pair = self.pair
        for inputs in map(pair.obeying, candidates):
            pair.coverage.runs += 1
            if pair.confirm(inputs, ENTRY).differences:
                small = self.settings.shrinks
                return wrong_code(pair, witness_of_difference(pair, inputs, ENTRY, small=small))
        return None

    def _by_first_runs(self) -> Judgement | None:
        count = max(_FIRST_RUNS, self.settings.runs)
        suspects = chain(
            random_runs(self.pair, count, self.settings),
            search_briefly(self.pair, self.walk, self.settings),
        )
        try:
            return self._wrong_code(suspects)
        except AssemblerMissingError:
            return None  # the solver may still find a proof

    def outcome(self) -> Proof | Judgement:
        settings = self.settings
        if settings.runs_only:
            found, reason = self._by_first_runs(), "a few runs show no difference"
            if settings.glance and not found:
                found = judge_by_searching(self.pair, self.walk, reason, settings)
            return found or unknown(reason)
        # A search shows most wrong code for less than it costs to start the solver.
        allowance = budget.FIRST_PROOF if settings.proof_only else 0
        ways = (Cuts.EARLY, 0), (Cuts.AT_JOINS, allowance), (Cuts.AT_LOOPS, 0)
        # The failure at joins tells the search where to look, and is quick to find again.
        for way in ways[1:2] if settings.is_second_try else ways:
            if settled := self._prove(*way):
                return settled
        assert self.failure
        is_adrift = self.failure.obstacle is Obstacle.LAYOUT and self.pair.is_machine_code
        if self.settings.proof_only or is_adrift:
            return self._unproved(self.failure)
        if found := self._by_first_runs():
            return found
        has_loops = bool(self.pair.before.graph.loop_heads)
        for cuts in (Cuts.AT_JOINS, Cuts.AT_LOOPS) if has_loops else (Cuts.AT_JOINS,):
            if settled := self._prove(cuts, budget.PROOF):
                return settled
        self.pair.minds_faults = self.failure.obstacle is Obstacle.MISALIGNED
        if settled := self._wrong_code(self._candidates(self.failure)) or self.settled:
            return settled
        if self.failure.obstacle in _UNSEEN_IN_RUNS:
            return self._unproved(self.failure)
        reason = failure_text(self.pair, self.failure)
        return judge_by_searching(self.pair, self.walk, reason, settings)
