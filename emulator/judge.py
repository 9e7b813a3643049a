"""Do two versions of a function behave the same?"""

from dataclasses import replace
from operator import attrgetter
from typing import NamedTuple

from backend.analysis.verifier import introduced_faults
from backend.mir.model import Function
from emulator.code.program import DEAD_END, Program
from emulator.encode import encoder
from emulator.prove.proof import prove
from emulator.prove.walk import Walk
from emulator.run.outcome import End
from emulator.run.pair import ENTRY, Pair
from emulator.search.bulk import run_from_random_states
from emulator.search.directed import run_stretches
from emulator.search.promises import broken_promise, claims_more
from emulator.search.unproved import judge_by_searching, wrong_code
from emulator.search.witness import Witness, witness_of_difference
from emulator.verdict import Coverage, Judgement, Kind, Settings, Verdict, miscompiled, unknown

_KIND_ORDER = list(Kind)
_contents = attrgetter("number", "ir_name", "attributes", "instructions", "successors", "live_ins")


def _shows_no_fault(judgement: Judgement) -> bool:
    return judgement.passed or judgement.verdict is Verdict.TESTED


def _is_identical(before: Function, after: Function) -> bool:
    return (
        len(before.blocks) == len(after.blocks)
        and (before.jump_tables, before.constants) == (after.jump_tables, after.constants)
        and all(
            _contents(one) == _contents(two)
            for one, two in zip(before.blocks, after.blocks, strict=True)
        )
    )


def _has_same_steps(pair: Pair) -> bool:
    """Whether only numbers and annotations have changed. It tells `unchanged` from `proved`."""
    before, after = pair.before, pair.after
    return (
        len(before.steps) == len(after.steps)
        and before.targets == after.targets
        and all(
            (one.key, one.condition) == (two.key, two.condition)
            for one, two in zip(before.steps, after.steps, strict=True)
        )
    )


def _static_fault(before: Function, after: Function) -> Judgement | None:
    faults = introduced_faults(before, after)
    first = min(faults, key=lambda fault: _KIND_ORDER.index(Kind(fault.kind)), default=None)
    return miscompiled(Kind(first.kind), str(first)) if first else None


def _by_running(pair: Pair, walk: Walk, settings: Settings) -> Judgement:
    coverage, suspects = run_stretches(pair, walk, settings.seed)
    if settings.runs:
        suspects += run_from_random_states(pair, settings.runs, settings.seed)
        coverage.runs += settings.runs
    confirmed = next((each for each in suspects if pair.confirm(*each).differences), None)
    if walk.is_proof and confirmed:
        witness = witness_of_difference(pair, *confirmed)
        reason = "internal error: a run contradicts the proof; please report this"
        return Judgement(Verdict.UNKNOWN, None, reason, witness, coverage)
    if walk.is_proof:
        return Judgement(Verdict.PROVED, coverage=coverage)
    if confirmed and confirmed[1] == ENTRY:
        witness = witness_of_difference(pair, *confirmed, small=settings.shrinks)
        return replace(wrong_code(pair, witness), coverage=coverage)
    if not walk.partings:
        return replace(unknown(walk.gave_up), coverage=coverage)
    return replace(judge_by_searching(pair, walk, settings, coverage), coverage=coverage)


def _walked(before: Function, after: Function) -> tuple[Pair, Walk, Judgement | None]:
    """The attempt at a proof, and any edge that it showed the result to have lost."""
    pair = Pair(Program(before), Program(after))
    walk = prove(pair.before, pair.after)
    if any(claims_more(pair, each) for each in walk.relabelled):
        walk = prove(pair.before, pair.after, uses_values=True)  # the place may be out of reach
    losses = []
    if not walk.is_proof and after.dead_ends() - {after.blocks[-1].number}:
        for position in (each.place.after for each in walk.partings):
            if pair.after.instructions[position] is DEAD_END:
                block = pair.after.block_at(position).number
                losses.append(f"bb.{block}: it has no successors, but control goes on from it")
        pair = Pair(pair.before, Program(after, stops_at_dead_ends=False))
        walk = prove(pair.before, pair.after)
    for block in (pair.after.block_at(each).number for each in walk.lost_edges):
        losses.append(f"bb.{block}: it has lost a successor that a jump or an exception leads to")
    return pair, walk, miscompiled(Kind.BROKEN_CFG, losses[0]) if losses else None


class _Behaviour(NamedTuple):
    judgement: Judgement  # of what runs
    lesser: Judgement | None  # a fault or a doubt that came to light on the way


def _behaviour(before: Function, after: Function, settings: Settings) -> _Behaviour:
    pair, walk, lesser = _walked(before, after)
    try:
        if walk.is_proof and _has_same_steps(pair):
            judgement = Judgement(Verdict.UNCHANGED)
        elif walk.is_proof and not settings.runs_when_proved:
            judgement = Judgement(Verdict.PROVED)
        else:
            judgement = _by_running(pair, walk, settings)
        return _Behaviour(judgement, lesser or broken_promise(pair, walk, settings))
    except encoder.AssemblerMissingError as error:
        judgement = unknown(str(error))
        if walk.is_proof and not any(claims_more(pair, each) for each in walk.relabelled):
            judgement = Judgement(Verdict.PROVED, reason=f"not run: {error}")
        return _Behaviour(replace(judgement, coverage=Coverage(not_run=[str(error)])), lesser)


def _without_implicit_defs(function: Function) -> Function | None:
    """As the hardware runs it. None if that is no different."""
    plain = function.copy()
    for block in plain.blocks:
        block.instructions = [
            e for e in block.instructions if e.op.opcode != "IMPLICIT_DEF" or e.op.kinds == "v"
        ]
    return None if _is_identical(function, plain) else plain


def _if_only_declared(
    before: Function, after: Function, witness: Witness, settings: Settings
) -> _Behaviour | None:
    """An IMPLICIT_DEF makes no code. So if the difference goes with them, it is not wrong code."""
    if not (plain := _without_implicit_defs(after)):
        return None
    on_hardware = _behaviour(_without_implicit_defs(before) or before, plain, settings)
    if not _shows_no_fault(on_hardware.judgement):
        return None
    # A jump shows every register, but a pass may still declare the unused ones undefined.
    if witness.before.ending.startswith(End.JUMP.value):
        return on_hardware
    reason = f"an IMPLICIT_DEF makes undefined what shows in {witness.differences[0].what}"
    return _Behaviour(miscompiled(Kind.BAD_LIVENESS, reason), None)


def judge(before: Function, after: Function, settings: Settings = Settings()) -> Judgement:
    if before is after or _is_identical(before, after):
        return Judgement(Verdict.UNCHANGED)
    judgement, lesser = found = _behaviour(before, after, settings)
    if judgement.kind and judgement.witness:
        judgement, lesser = _if_only_declared(before, after, judgement.witness, settings) or found
    if judgement.kind:
        return judgement
    worse = _static_fault(before, after) or lesser
    if worse and (worse.kind or _shows_no_fault(judgement)):
        return replace(worse, coverage=judgement.coverage)
    return judgement
