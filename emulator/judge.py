"""Do two versions of a function behave the same?

If-conversion needs only the walk in lock step, so all else is imported when it is first needed.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from backend.binary.provenance import provenance_of
from backend.mir.model import Function
from backend.verify.verifier import introduced_faults
from emulator.code.layout_rules import layout_fault
from emulator.code.markers import DEAD_END
from emulator.code.outlined import PREFIX, outlined_callee, with_all_seen
from emulator.code.program import Program, programs_of
from emulator.encode.encoder import AssemblerMissingError
from emulator.explain.directed import run_stretches
from emulator.kernel.identity import by_identity
from emulator.kernel.lock_step import walk_in_lock_step
from emulator.kernel.proof import Proof
from emulator.kernel.walk import Remarks, Walk
from emulator.machine_code import MachineComparison
from emulator.run.inputs import Inputs
from emulator.run.pair import ENTRY, Pair, Start
from emulator.surroundings import excuses_for, gaps_around
from emulator.verdict import (
    Judgement,
    Kind,
    Settings,
    Verdict,
    contradicted,
    miscompiled,
    proved,
    unknown,
)

_KIND_ORDER = list(Kind)


def _broken_promise(
    pair: Pair, walk: Walk, remarks: Remarks, settings: Settings
) -> Judgement | None:
    if pair.is_machine_code or (walk.proof and not remarks.relabelled):
        return None
    from emulator.explain.promises import broken_promise

    return broken_promise(pair, walk, remarks, settings)


def _contradiction(pair: Pair, walk: Walk, settings: Settings) -> Judgement | None:
    """Runs check the encodings, the IT blocks and the prover."""
    suspects: list[tuple[Inputs, Start]] = []
    if walk.proof:
        pair.coverage, suspects = run_stretches(pair, walk, settings.seed)
    if settings.runs or not walk.proof:
        from emulator.strategy import brief_runs, random_runs

        runs = partial(random_runs, count=settings.runs) if settings.runs else brief_runs
        suspects += [(each, ENTRY) for each in runs(pair, settings=settings)]
    if confirmed := next((each for each in suspects if pair.confirm(*each).differences), None):
        from emulator.explain.witness import witness_of_difference

        return contradicted(witness_of_difference(pair, *confirmed, small=False))
    return None


def _confirmed(pair: Pair, walk: Walk, proof: Proof, settings: Settings) -> Judgement:
    if proof.is_unchanged or not settings.runs_when_proved:
        return proved(proof)
    try:
        return _contradiction(pair, walk, settings) or proved(proof)
    except AssemblerMissingError as error:
        pair.coverage.not_run.append(str(error))
        return proved(proof, f"not run: {error}")


def _behaviour(pair: Pair, settings: Settings) -> tuple[Judgement, Remarks]:
    walk = walk_in_lock_step(pair.before, pair.after)
    try:
        outcome: Proof | Judgement | None = walk.proof
        remarks = walk.remarks
        if not outcome:
            from emulator.strategy import Strategy

            strategy = Strategy(pair, walk, settings)
            outcome, remarks = strategy.outcome(), strategy.remarks
        if isinstance(outcome, Judgement):
            return outcome, remarks
        broken = _broken_promise(pair, walk, remarks, settings)
        return broken or _confirmed(pair, walk, outcome, settings), remarks
    except AssemblerMissingError as error:
        pair.coverage.not_run.append(str(error))
        return unknown(str(error)), walk.remarks


def _static_fault(before: Program, after: Program, remarks: Remarks) -> Judgement | None:
    # The instructions in translated RTL are of our choosing, and no core has to run them.
    faults = (
        []
        if after.is_of_rtl
        else introduced_faults(before.function, after.function, after.outlined)
    )
    if first := min(faults, key=lambda each: _KIND_ORDER.index(Kind(each.kind)), default=None):
        return miscompiled(Kind(first.kind), str(first))
    if (fault := layout_fault(before, after.function)) and before.stack.are_homes_sure:
        return miscompiled(Kind.BROKEN_FRAME, fault)
    for name in (outlined_callee(each.op) for each in after.instructions) if after.outlined else ():
        if name in after.outlined and after.outlined[name].blocks[-1].reaches_its_end:
            return miscompiled(Kind.BROKEN_CFG, f"{name} runs off its end")
    for position in remarks.lost_edges:
        loss = "it has lost a successor that a jump or an exception leads to"
        if after.instructions[position] is DEAD_END:
            loss = "it has no successors, but control goes on from it"
        return miscompiled(Kind.BROKEN_CFG, f"bb.{after.block_at(position).number}: {loss}")
    return None


def judge(
    before: Function,
    after: Function,
    settings: Settings = Settings(),
    outlined: Mapping[str, Function] | None = None,
) -> Judgement:
    """`outlined` holds, by name, functions that the pass made and that `after` may call."""
    if provenance_of(before) or provenance_of(after):
        ways = (settings, replace(settings, proof_only=True))
        judges = (partial(_judge, settings=each, outlined=outlined) for each in ways)
        judgement = MachineComparison(before, after, *judges).judgement()
    else:
        if before.name.startswith(PREFIX):
            before, after = with_all_seen(before), with_all_seen(after)
        judgement = _judge(before, after, settings, outlined)
    if judgement.passed and (gap := next(gaps_around(before, after), None)):
        return unknown(gap)
    excuses = excuses_for(before, after)
    if judgement.kind is Kind.WRONG_CODE and (excuse := next(excuses, "")):
        return unknown(f"{excuse} ({judgement.reason})")
    return judgement


def _judge(
    before: Function, after: Function, settings: Settings, outlined: Mapping[str, Function] | None
) -> Judgement:
    if proof := by_identity(before, after):
        return proved(proof)
    pair = Pair(*programs_of(before, after, outlined))
    judgement, remarks = _behaviour(pair, settings)
    if pair.is_machine_code:  # which makes no claims that could be false
        if pair.doubt and not (judgement.passed or judgement.kind):
            from emulator.explain.witness import witness_of_difference

            inputs = pair.doubtful_inputs
            shown = witness_of_difference(pair, inputs, ENTRY, is_in_doubt=True) if inputs else None
            judgement = Judgement(Verdict.UNKNOWN, None, pair.doubt, shown)
    elif judgement.kind is not Kind.WRONG_CODE:
        fault = _static_fault(pair.before, pair.after, remarks)
        # Of final code, where the proof stopped says more than a fault in its annotations.
        if fault and not (settings.is_final_code and judgement.obstacle):
            judgement = replace(fault, obstacle=judgement.obstacle)
    if judgement.witness and not pair.before.stack.are_homes_sure:
        judgement = judgement.doubted(
            f"{judgement.reason}, if we guess right which objects share a place"
        )
    return replace(judgement, coverage=pair.coverage)
