"""Without a proof: look for a witness, and failing that for complete coverage."""

from collections.abc import Iterator
from itertools import pairwise

from emulator import budget
from emulator.encode.listing import described
from emulator.explain import bulk
from emulator.explain.coverage import TIED, Way, possible_ways
from emulator.explain.inner import has_same_instructions
from emulator.explain.search import Findings, Search
from emulator.explain.tested import untested_change
from emulator.explain.witness import witness_of_difference
from emulator.kernel import relation as flags
from emulator.kernel.failures import Failure
from emulator.kernel.walk import Walk, Waypoint
from emulator.run.inputs import Inputs
from emulator.run.pair import ENTRY, Pair, Start
from emulator.verdict import Judgement, Kind, Settings, Verdict, miscompiled, unknown
from emulator.witness import Witness

_MOST_FIRST_SEARCHES = 4
_PLAIN_RUNS, _SCREENED_RUNS = 400, 100_000
_BRIEF_EFFORT, _USUAL_EFFORT = 0.25, 1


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


class _Searches:
    """One for each divergence, made when it is first needed."""

    def __init__(self, pair: Pair, walk: Walk, settings: Settings) -> None:
        self.pair, self.walk, self.settings = pair, walk, settings
        self.most_work = pair.work + budget.SEARCH * settings.effort
        self.made: dict[tuple[int, ...], Search] = {}

    def at(self, place: Waypoint) -> Search:
        if place[:3] not in self.made:
            self.made[place[:3]] = Search(self.pair, self.walk, place, self.settings.seed)
        return self.made[place[:3]]

    def from_the_entry(self, place: Waypoint, effort: float) -> Findings:
        return self.at(place).from_the_entry(effort * self.settings.effort, self.most_work)

    def in_turns(
        self, places: list[Waypoint], effort: float
    ) -> Iterator[tuple[Inputs, Start] | None]:
        """From the entry. Any of the places may be the one that is easy to reach."""
        for share in (1 / 8, 1 / 3, 1):
            each_gets = share * effort / max(1, len(places) / 2)
            yield from (self.from_the_entry(each, each_gets).witness for each in places)

    def witnesses(self, places: list[Waypoint]) -> Iterator[tuple[Inputs, Start] | None]:
        pair, settings = self.pair, self.settings
        effort = settings.glance or _USUAL_EFFORT
        yield from self.in_turns(places, effort)
        if not settings.glance:
            # Steering can dwell on a route that plain luck would pass by.
            allowed = budget.RANDOM_RUNS * settings.effort
            count = _SCREENED_RUNS if bulk.can_screen(pair) else _PLAIN_RUNS
            pair.coverage.runs += count
            suspects = bulk.run_from_random_states(pair, count, settings.seed + 1, allowed)
            yield from ((e, ENTRY) for e in suspects if pair.confirm(e, ENTRY).differences)
        for place in places:
            yield self.at(place).from_within(effort * settings.effort, self.most_work).witness

    def examined(self, place: Waypoint, effort: float) -> tuple[Findings, set[Way]]:
        """With the ways that runs must take for the place to count as tested."""
        # Sides that compare in different ways part for pairs of outcomes that no state may give.
        # Then each side must go all its own ways from the comparison, and meet each boundary.
        may_be_impossible = place.previous and place.relation & ~flags.EQUAL
        findings = self.from_the_entry(place, _BRIEF_EFFORT if may_be_impossible else effort)
        wants_ties = False
        if may_be_impossible and place.previous and not (findings.witness or findings.passes):
            place, wants_ties = place.previous, True
            findings = self.from_the_entry(place, effort)
        needed: set[Way] = set()
        for side, program in enumerate((self.pair.before, self.pair.after)):
            values = flags.values_of(side, place.relation)
            ways = possible_ways(side, program, (place.before, place.after)[side], values)
            needed |= {way for way in ways if wants_ties or way[2] != TIED}
        return findings, needed

    @property
    def findings(self) -> list[Findings]:
        return [each.findings for each in self.made.values()]

    def gap_in_coverage(self, places: list[Waypoint], effort: float, share: float) -> str:
        """Empty if runs from the entry take this share of the ways on from the places."""
        needed: set[Way] = set()
        for place in places:
            findings, ways = self.examined(place, effort)
            if findings.witness or findings.doubt or not findings.passes:
                return findings.doubt or "no run from the entry got through"
            needed |= ways
        taken = len(needed) - len(needed.difference(*(each.ways for each in self.findings)))
        if taken < share * len(needed):
            return f"runs took only {taken} of the {len(needed)} ways on from there"
        return ""

    def why_untested(self, first: list[Waypoint]) -> str:
        gap = self.gap_in_coverage(first, _BRIEF_EFFORT, 0.75)
        if gap := gap or self.gap_in_coverage(self.walk.divergences, _USUAL_EFFORT, 1):
            return gap
        if self.walk.is_cut_short:
            return "there are too many such places to test"
        return untested_change(self.pair, [e for each in self.findings for e in each.samples])


def _first_places(walk: Walk) -> list[Waypoint]:
    return list({each[:2]: each for each in walk.divergences}.values())[:_MOST_FIRST_SEARCHES]


def search_briefly(pair: Pair, walk: Walk, settings: Settings) -> Iterator[Inputs]:
    """Where only conditions have changed, this is more likely to settle it than the solver is."""
    if has_same_instructions(pair):
        searches = _Searches(pair, walk, settings)
        for witness in searches.in_turns(_first_places(walk), _BRIEF_EFFORT):
            if witness:
                yield witness[0]


def judge_by_searching(pair: Pair, walk: Walk, reason: str, settings: Settings) -> Judgement:
    if not walk.divergences:
        return unknown(reason)
    searches, first = _Searches(pair, walk, settings), _first_places(walk)
    witness, gap = next(filter(None, searches.witnesses(first)), None), ""
    if not (witness or pair.doubt or settings.glance):
        gap = searches.why_untested(first)
        witness = next(filter(None, (each.witness for each in searches.findings)), None)
    pair.coverage.runs += sum(each.runs for each in searches.findings)
    if witness:
        return wrong_code(pair, witness_of_difference(pair, *witness, small=settings.shrinks))
    if pair.doubt or settings.glance:
        return unknown(pair.doubt or reason)
    return unknown(f"{reason}; {gap}") if gap else Judgement(Verdict.TESTED, reason=reason)
