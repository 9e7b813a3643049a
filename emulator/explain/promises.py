"""Steps that run alike, but of which the result claims more than the original did.

Later passes trust such claims: `nsw` that one arm of a diamond never had, a load that is no longer
volatile, an operand that has become `undef`, an argument that a call no longer lists.
"""

from collections.abc import Iterator

from backend.mir.operands import UNDEF
from emulator import budget
from emulator.code.program import Program
from emulator.explain.operands import POISON_FLAGS, breaks_promise, computation_at
from emulator.explain.search import Search
from emulator.explain.shrink import shrink
from emulator.explain.witness import trace
from emulator.kernel import relation as flags
from emulator.kernel.product import Product
from emulator.kernel.walk import Remarks, Walk, Waypoint
from emulator.run.input_syntax import number_text
from emulator.run.inputs import Inputs
from emulator.run.machine import Machine
from emulator.run.outcome import Outcome, Probe
from emulator.run.pair import Pair
from emulator.verdict import Judgement, Kind, Settings, miscompiled, unknown
from emulator.witness import Difference, place_text
from isa.conditions import AL
from isa.registers import SP, names_of
from isa.row import DECLARED, Flow

_MOST_SEARCHES = 4


def log_what_claims_more(product: Product) -> None:
    """Have a proof by values pair the result's steps that make claims with the original's."""
    before, after = product.programs
    claiming = {
        position: step.op.row.operation
        for position, step in enumerate(after.steps)
        # A push that only makes room names registers whose values do not matter.
        if (step.undefined_reads and not step.writes & SP)
        or step.kept_as_undefined
        or not POISON_FLAGS.isdisjoint(step.op.flags)
    }
    operations = set(claiming.values())
    twins = (
        {at for at, step in enumerate(before.steps) if step.op.row.operation in operations}
        if claiming
        else ()
    )
    product.executors[0].logged, product.executors[1].logged = twins, claiming


def _lost_fact(pair: Pair, place: Waypoint) -> tuple[Kind, str] | None:
    step, other = pair.before.steps[place.before], pair.after.steps[place.after]
    before, after = pair.before.instructions[place.before], pair.after.instructions[place.after]
    # Like values may go to other registers, whose old contents the twin does not speak of.
    if lost := other.undefined_reads & step.reads & ~(other.writes & ~step.writes):
        return Kind.BAD_LIVENESS, f"now reads ${names_of(lost)[0]} as undef"
    kept = other.kept_as_undefined & step.op.uses if step.condition != AL else 0
    if lost := kept and kept & pair.after.graph.live[place.after + 1]:
        return Kind.BAD_LIVENESS, f"now calls ${names_of(lost)[0]} undef, but must keep it"
    lost_virtual = {e.value for e in other.inputs if e.flags & UNDEF and e.kind == "v"}
    if lost_virtual := lost_virtual & {e.value for e in step.inputs if not e.flags & UNDEF}:
        return Kind.BAD_LIVENESS, f"now reads {min(lost_virtual)} as undef"
    tracked = pair.before.function.tracks_liveness and pair.after.function.tracks_liveness
    only_kept = step.op.defs if step.condition != AL else 0
    if tracked and step.flow in DECLARED and (lost := step.reads & ~(other.reads | SP | only_kept)):
        return Kind.BAD_LIVENESS, f"no longer declares its use of ${names_of(lost)[0]}"
    if before.is_volatile and after.memory and not after.is_volatile:
        return Kind.GAINED_POISON, "is no longer volatile or atomic"
    # Several memory operands describe an access that may be any of them.
    is_invariant = after.memory and all(each.is_invariant for each in after.memory_operands)
    if is_invariant and before.memory and not any(e.is_invariant for e in before.memory_operands):
        return Kind.GAINED_POISON, "now claims that the memory never changes"
    old, new = (
        min((e.alignment for e in one.memory_operands), default=0) for one in (before, after)
    )
    if new > old > 0 and old < min(each.size or 1 for each in after.memory_operands):
        return Kind.GAINED_POISON, f"now claims an alignment of {new}"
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
        found = computation_at(pair.before, probe)
        return bool(found and any(breaks_promise(flag, found) for flag in gained))

    claim = f"{subject} has gained '{' '.join(gained)}'"
    search = Search(pair, walk, place, settings.seed, breaks)
    allowance = budget.PROMISE_OF_FINAL_CODE if settings.is_final_code else budget.PROMISE
    most_work = pair.work + allowance * settings.effort
    unbroken = unknown(f"{claim}, and we found no input that breaks that promise")
    if not (found := search.from_the_entry(settings.effort, most_work).witness):
        return unbroken
    inputs, start = found
    image = pair.images(start, ({place.before}, ()))[0]

    def breaking(outcome: Outcome) -> list[Probe]:
        return [each for each in outcome.probes if search.is_at_the_place(each) and breaks(each)]

    def replay(candidate: Inputs) -> list[Outcome]:
        outcome = Machine.for_image(image, 0).run(image, candidate, start[0])
        return [outcome] if breaking(outcome) else []

    if not replay(inputs):  # the search has more fuel, and other code around its probes
        return unbroken
    if settings.shrinks:
        inputs = shrink(inputs, replay, (pair.before, pair.after), start)
    probe = breaking(replay(inputs)[0])[0]
    computed = computation_at(pair.before, probe)
    assert computed
    operands = " and ".join(number_text(computed.word(each)) for each in computed.variables)
    what = f"{computed.word.step.op.row.operation} of {operands}"
    witness = trace(pair, inputs, start, [Difference(what, "wraps", "is poison")], place[:2])
    return miscompiled(Kind.GAINED_POISON, claim, witness)


def _gained_flags(pair: Pair, place: Waypoint) -> list[str]:
    before, after = pair.before.steps[place.before].op, pair.after.steps[place.after].op
    return [flag for flag in after.flags if flag in POISON_FLAGS and flag not in before.flags]


def _claims(pair: Pair, walk: Walk, remarks: Remarks) -> Iterator[Waypoint]:
    """The steps that claim more than each of the original's that compute the same."""
    for twins, position in remarks.relabelled:
        places = [
            walk.routes.get((each, position)) or Waypoint(each, position, flags.EQUAL, None)
            for each in twins
        ]
        if all(_lost_fact(pair, each) or _gained_flags(pair, each) for each in places):
            yield places[0]


def _needed_but_declared_undefined(before: Program, after: Program) -> Judgement | None:
    """An IMPLICIT_DEF makes no code, but tells later passes that the value is not needed."""
    declared = [at for at, each in enumerate(after.steps) if each.op.row.is_implicit_def]
    if len(declared) <= sum(each.op.row.is_implicit_def for each in before.steps):
        return None
    # Where liveness is no sure guide: after a predicated write, and at a jump, which shows all.
    excused = 0
    for step in before.steps:
        excused |= step.undefined_reads
        if step.op.row.is_implicit_def:
            excused |= step.writes
    for step in after.steps:
        if step.flow is Flow.JUMP:
            excused = -1
        elif step.condition != AL:
            excused |= step.writes
    for position in declared:
        if lost := after.steps[position].writes & after.graph.live[position + 1] & ~excused:
            where = place_text(after.place(position))
            reason = (
                f"the IMPLICIT_DEF at {where} makes ${names_of(lost)[0]} undefined, but it is used"
            )
            return miscompiled(Kind.BAD_LIVENESS, reason)
    return None


def broken_promise(
    pair: Pair, walk: Walk, remarks: Remarks, settings: Settings
) -> Judgement | None:
    if not walk.proof and (fault := _needed_but_declared_undefined(pair.before, pair.after)):
        return fault
    doubts: list[Judgement] = []
    for place in _claims(pair, walk, remarks):
        lost, gained = _lost_fact(pair, place), _gained_flags(pair, place)
        opcode = pair.after.steps[place.after].op.opcode
        subject = f"{opcode} at {place_text(pair.after.place(place.after))}"
        if lost:
            return miscompiled(lost[0], f"{subject} {lost[1]}")
        if len(doubts) < _MOST_SEARCHES:
            doubts.append(_overflow(pair, walk, place, gained, subject, settings))
            if doubts[-1].kind:
                return doubts[-1]
    return doubts[0] if doubts and not settings.is_final_code else None
