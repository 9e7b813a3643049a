"""Without a proof: look for a witness, and failing that for complete coverage."""

from dataclasses import dataclass, field
from itertools import pairwise

from emulator import budget
from emulator.encode.listing import described
from emulator.explain import bulk
from emulator.explain.search import Findings, Search
from emulator.explain.tested import untested_change
from emulator.explain.ways import TIED, Way, possible_ways
from emulator.explain.witness import witness_of_difference
from emulator.kernel import relation as flags
from emulator.kernel.failures import Failure
from emulator.kernel.walk import Walk, Waypoint
from emulator.run.pair import ENTRY, Pair
from emulator.verdict import Judgement, Kind, Settings, Verdict, miscompiled, unknown
from emulator.witness import Witness

_MOST_FIRST_SEARCHES = 4
_PLAIN_RUNS, _SCREENED_RUNS = 400, 100_000
_USUAL_EFFORT, _EFFORT_BEFORE_TESTED = 1, 3


def wrong_code(pair: Pair, witness: Witness) -> Judgement:
    blocks = {block.number: block for block in pair.before.function.blocks}
    for (source, _, _), (target, index, _) in pairwise(witness.before.steps):
        listed = blocks[source].successors
        is_entered = target != source and not index and not blocks[target].is_address_taken
        if is_entered and target not in listed and all(blocks[each].last_code for each in listed):
            return unknown(
                f"in the input, bb.{source} leads to bb.{target}, which is not its successor"
            )
    what, before, after = witness.differences[0]
    if pair.after.guesses_what_is_volatile:
        return unknown(
            f"the sides differ in {what}, but the result no longer says which of its accesses "
            "stand for the volatile ones"
        )
    return miscompiled(Kind.WRONG_CODE, f"{what}: {before} before, {after} after", witness)


def failure_text(pair: Pair, failure: Failure) -> str:
    before, after = (
        described(program, at)
        for program, at in zip((pair.before, pair.after), failure.positions, strict=True)
    )
    return f"no proof past {before} (before) and {after} (after), where {failure.trouble}"


@dataclass
class _Round:
    """Searches at some divergences, with one effort."""

    pair: Pair
    walk: Walk
    seed: int
    effort: float
    most_work: float
    doubt: str = ""
    needed: set[Way] = field(default_factory=set)
    searches: dict[tuple[int, ...], Findings] = field(default_factory=dict)

    def search(self, place: Waypoint, effort: float) -> Findings:
        if place[:3] not in self.searches:
            self.searches[place[:3]] = Search(self.pair, self.walk, place, self.seed).run(
                effort, self.most_work
            )
        return self.searches[place[:3]]

    def examine(self, place: Waypoint) -> Findings:
        # Sides that compare in different ways part for pairs of outcomes that no state may give.
        # Then each side must go all its own ways from the comparison, and meet each boundary.
        may_be_impossible = place.previous and place.relation & ~flags.EQUAL
        findings = self.search(
            place, min(self.effort, _USUAL_EFFORT) if may_be_impossible else self.effort
        )
        wants_ties = False
        if may_be_impossible and place.previous and not (findings.witness or findings.passes):
            place, wants_ties = place.previous, True
            findings = self.search(place, self.effort)
        self.doubt = self.doubt or findings.doubt
        if not (self.doubt or findings.passes):
            self.doubt = "no run from the entry got through"
        for side, program in enumerate((self.pair.before, self.pair.after)):
            values = flags.values_of(side, place.relation)
            ways = possible_ways(side, program, (place.before, place.after)[side], values)
            self.needed |= {way for way in ways if wants_ties or way[2] != TIED}
        return findings

    @property
    def missing(self) -> int:
        return len(self.needed.difference(*(each.ways for each in self.searches.values())))


def judge_by_searching(pair: Pair, walk: Walk, failure: Failure, settings: Settings) -> Judgement:
    distinct = list({divergence[:2]: divergence for divergence in walk.divergences}.values())
    reason = failure_text(pair, failure)
    if not distinct:
        return unknown(reason)
    rounds = [
        (_USUAL_EFFORT, distinct[:_MOST_FIRST_SEARCHES]),
        (_EFFORT_BEFORE_TESTED, walk.divergences),
    ]
    most_work = pair.work + budget.SEARCH * settings.effort
    for effort, divergences in [(settings.glance, distinct[:2])] if settings.glance else rounds:
        this = _Round(pair, walk, settings.seed + int(effort), effort, most_work)
        witness = next(filter(None, (this.examine(each).witness for each in divergences)), None)
        pair.coverage.runs += sum(each.runs for each in this.searches.values())
        if not witness and not settings.glance and effort == _USUAL_EFFORT:
            # Steering can dwell on a route that plain luck would pass by.
            allowed = budget.RANDOM_RUNS * settings.effort
            count = _SCREENED_RUNS if bulk.can_screen(pair) else _PLAIN_RUNS
            suspects = bulk.run_from_random_states(pair, count, settings.seed + 1, allowed)
            witness = next(
                ((e, ENTRY) for e in suspects if pair.confirm(e, ENTRY).differences), None
            )
            pair.coverage.runs += count
        if witness:
            return wrong_code(pair, witness_of_difference(pair, *witness, small=settings.shrinks))
        if pair.doubt:
            return unknown(pair.doubt)
        if settings.glance:
            return unknown(reason)
        needed = len(this.needed)
        if this.doubt or this.missing > (needed // 4 if effort == _USUAL_EFFORT else 0):
            doubt = (
                this.doubt
                or f"runs took only {needed - this.missing} of the {needed} ways on from there"
            )
            return unknown(f"{reason}; {doubt}")
    if walk.is_cut_short:
        return unknown(f"{reason}; there are too many such places to test")
    samples = [each for findings in this.searches.values() for each in findings.samples]
    if untested := untested_change(pair, samples):
        return unknown(f"{reason}; {untested}")
    return Judgement(Verdict.TESTED, reason=reason)
