"""Steps that run alike, but of which the result claims more than the original did.

Later passes trust such claims: `nsw` that one arm of a diamond never had, a load that is no longer
volatile, an operand that has become `undef`, an argument that a call no longer lists.
"""

from backend.mir.instruction import Instruction
from backend.mir.operands import names_of
from emulator.prove.walk import Walk, Waypoint
from emulator.run.compare import Difference
from emulator.run.input_syntax import number_text
from emulator.run.inputs import Inputs
from emulator.run.machine import machine_for
from emulator.run.outcome import Outcome, Probe
from emulator.run.pair import Pair
from emulator.search.arithmetic import POISON_FLAGS, breaks_promise, sources
from emulator.search.search import Search
from emulator.search.witness import place_text, shrunk, trace
from emulator.verdict import Judgement, Kind, Settings, miscompiled, unknown
from isa.conditions import AL
from isa.registers import SP
from isa.row import DECLARED

_MOST_SEARCHES = 4


def _is_invariant(instruction: Instruction) -> bool:
    """Several memory operands describe an access that may be any of them."""
    memory = instruction.memory
    return bool(memory) and memory.count("invariant ") > memory.count("), (")


def _lost_fact(pair: Pair, place: Waypoint) -> tuple[Kind, str] | None:
    step, other = pair.before.steps[place.before], pair.after.steps[place.after]
    before, after = pair.before.instructions[place.before], pair.after.instructions[place.after]
    if lost := other.undefined_reads & step.reads:
        return Kind.BAD_LIVENESS, f"now reads {names_of(lost)[0]} as undef"
    tracked = pair.before.function.tracks_liveness and pair.after.function.tracks_liveness
    only_kept = step.op.defs if step.condition != AL else 0
    if tracked and step.flow in DECLARED and (lost := step.reads & ~(other.reads | SP | only_kept)):
        return Kind.BAD_LIVENESS, f"no longer declares its use of {names_of(lost)[0]}"
    if before.is_volatile and after.memory and not after.is_volatile:
        return Kind.GAINED_POISON, "is no longer volatile or atomic"
    if _is_invariant(after) and before.memory and "invariant " not in before.memory:
        return Kind.GAINED_POISON, "now claims that the memory never changes"
    return None


def _overflow(
    pair: Pair,
    walk: Walk,
    place: Waypoint,
    gained: list[str],
    subject: str,
    settings: Settings,
) -> Judgement:
    def breaks(probe: Probe) -> bool:
        found = sources(pair.before, probe.position, probe.state)
        return bool(found and found.values and any(breaks_promise(flag, found) for flag in gained))

    claim = f"{subject} has gained '{' '.join(gained)}'"
    search = Search(pair, walk, place, settings.seed, breaks)
    if not (found := search.run().witness):
        return unknown(f"{claim}, and we found no input that breaks that promise")
    inputs, start = found
    image = pair.images(start, (search.probes[0], ()))[0]

    def breaking(outcome: Outcome) -> list[Probe]:
        return [each for each in outcome.probes if search.is_at_the_place(each) and breaks(each)]

    def replay(candidate: Inputs) -> list[Outcome]:
        outcome = machine_for(image, 0).run(image, candidate, start[0])
        return [outcome] if breaking(outcome) else []

    inputs = shrunk(pair, inputs, start, replay) if settings.shrinks else inputs
    probe = breaking(replay(inputs)[0])[0]
    operands = sources(pair.before, probe.position, probe.state)
    assert operands
    what = f"{operands.mnemonic} of {' and '.join(map(number_text, operands.values))}"
    witness = trace(pair, inputs, start, [Difference(what, "wraps", "is poison")])
    return miscompiled(Kind.GAINED_POISON, claim, witness)


def _gained_flags(pair: Pair, place: Waypoint) -> list[str]:
    before, after = pair.before.steps[place.before].op, pair.after.steps[place.after].op
    return [flag for flag in after.flags if flag in POISON_FLAGS and flag not in before.flags]


def claims_more(pair: Pair, place: Waypoint) -> bool:
    return bool(_lost_fact(pair, place) or _gained_flags(pair, place))


def broken_promise(pair: Pair, walk: Walk, settings: Settings) -> Judgement | None:
    doubts: list[Judgement] = []
    for place in (each for each in walk.relabelled if claims_more(pair, each)):
        lost, gained = _lost_fact(pair, place), _gained_flags(pair, place)
        opcode = pair.after.steps[place.after].op.opcode
        subject = f"{opcode} at {place_text(pair.after.place(place.after))}"
        if lost:
            return miscompiled(lost[0], f"{subject} {lost[1]}")
        if len(doubts) < _MOST_SEARCHES:
            doubts.append(_overflow(pair, walk, place, gained, subject, settings))
            if doubts[-1].kind:
                return doubts[-1]
    return doubts[0] if doubts else None
