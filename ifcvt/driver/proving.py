"""The verdict on one function: from one proof end to end, or from the verdicts on its steps."""

from dataclasses import replace
from functools import reduce
from typing import NamedTuple

from backend.errors import InputError
from emulator.kernel.proof import Proof
from emulator.verdict import Judgement, Kind, Verdict, accident, proved
from ifcvt.driver.options import Options
from ifcvt.driver.results import Result, StepVerdict, proved_from, severity, total_coverage
from ifcvt.driver.steps import cannot_ship, judged, proof_only, result_of_step, unchanged
from ifcvt.inputs.model import LeftOut, PassSpan, Subject

# Faults that mislead only later passes, and so do no harm if those still make the right code.
OF_ANNOTATIONS = {Kind.BAD_LIVENESS, Kind.GAINED_POISON, Kind.BROKEN_CFG}
_MOST_NAMED = 5


class Judged(NamedTuple):
    step: PassSpan
    result: Result
    error: InputError | None = None  # if its "before" side cannot be read


def judged_step(step: PassSpan, options: Options, *, keeps_code: bool, is_alone: bool) -> Judged:
    """A step that is alone is read even if it changes nothing, so that bad input is seen."""
    if step.is_idle and not is_alone:
        return Judged(step, Result("", "", unchanged(step)))
    try:
        return Judged(step, result_of_step(step, options, keeps_code=keeps_code))
    except InputError as error:
        return Judged(step, Result("", "", accident(str(error))), error)


def _end_to_end(step: PassSpan, options: Options) -> Judged:
    """Only a proof is tried. What it does not settle is left for `explaining`."""
    settings = replace(proof_only(options.settings), is_final_code=True)
    try:
        before, after, judgement = judged(step, options, settings)
    except InputError as error:
        return Judged(step, Result("", "", accident(str(error))), error)
    if not judgement.passed:
        unproved = replace(
            judgement.doubted(judgement.reason),
            obstacle=judgement.obstacle,
            is_of_selection=judgement.is_of_selection,
        )
        judgement = (after and cannot_ship(after)) or unproved
    return Judged(step, Result.of(before, after, judgement, with_code=False))


def _of_final_code(step: PassSpan, options: Options, *, tries_hard: bool) -> Judgement:
    """End to end, less what the final MIR only claims for the sake of later passes."""
    settings = replace(options.settings, proof_only=not tries_hard, shrinks=False)
    try:
        return judged(step, options, settings, minds_claims=False)[2]
    except InputError as error:
        return accident(str(error))


def result_of(subject: Subject, options: Options) -> Result | LeftOut:
    if subject.can_be_split:
        return concluded(subject, [_end_to_end(subject.steps[0], options)], options)
    keeps_code = options.keeps_all_code and not subject.is_brief
    is_alone = len(subject.steps) == 1
    steps = [
        judged_step(each, options, keeps_code=keeps_code, is_alone=is_alone)
        for each in subject.steps
    ]
    return concluded(subject, steps, options)


def _naming(passes: list[str]) -> str:
    return ", ".join(passes) if len(passes) <= _MOST_NAMED else f"{passes[0]} to {passes[-1]}"


def _doubts(steps: tuple[StepVerdict, ...]) -> str:
    passes_by_reason: dict[str, list[str]] = {}
    for each in steps:
        if not each.judgement.passed:
            reason = each.judgement.reason or each.judgement.verdict
            passes_by_reason.setdefault(reason, []).extend(each.passes)
    doubts = "; ".join(
        reason if all(name in reason for name in passes) else f"{_naming(passes)}: {reason}"
        for reason, passes in passes_by_reason.items()
    )
    start = proved_from(steps)
    return f"proved from {start.place} on, but not before: {doubts}" if start else doubts


def _of_all_steps(steps: tuple[StepVerdict, ...], worst: Judgement) -> Judgement:
    if len(steps) == 1:
        return worst
    judgements = [each.judgement for each in steps]
    proofs = [each.proof for each in judgements if each.passed and each.proof]
    if len(proofs) == len(steps):
        assumptions = (each for one in judgements for each in one.assumptions)
        worst = proved(reduce(Proof.then, proofs)).assuming(*assumptions)
    elif not worst.kind:
        worst = replace(worst, reason=_doubts(steps))
    return replace(worst, coverage=total_coverage([each.coverage for each in judgements]))


def _in_the_end(
    subject: Subject,
    of_steps: Judgement,
    kinds: set[Kind],
    options: Options,
    tried: Judgement | None,
) -> Judgement:
    """A fault on the way is no verdict on a function whose final code is right, or may be."""
    if of_steps.passed or not subject.end_to_end:
        return of_steps
    may_be_harmless = bool(kinds) and kinds <= OF_ANNOTATIONS
    if not tried or (kinds and not tried.passed):
        tried = _of_final_code(subject.end_to_end, options, tries_hard=may_be_harmless)
    if tried.passed:
        return replace(tried, verdict=Verdict.PROVED, coverage=of_steps.coverage)
    if may_be_harmless and not tried.kind:
        reason = tried.reason or "its final MIR is only tested"
        return replace(tried.doubted(reason), coverage=of_steps.coverage)
    return of_steps


def concluded(
    subject: Subject, steps: list[Judged], options: Options, tried: Judgement | None = None
) -> Result | LeftOut:
    """The function is as bad as its worst step, and the first of those is at fault.

    `tried` is the verdict on its end-to-end step, if there has been one.
    """
    verdicts = tuple(
        StepVerdict(step.passes, result.judgement, result.sides if options.keeps_all_code else ())
        for step, result, _ in steps
    )
    worst = min(range(len(steps)), key=lambda index: severity(steps[index].result))
    kinds = {each.judgement.kind for each in verdicts if each.judgement.kind}
    judgement = _of_all_steps(verdicts, verdicts[worst].judgement)
    judgement = _in_the_end(subject, judgement, kinds, options, tried)
    error = next((each.error for each in steps if each.error), None)
    if error and not (judgement.passed or kinds):
        return LeftOut.of_error(error, subject.file, subject.function)
    return replace(
        steps[worst].result,
        file=subject.file,
        function=subject.function,
        judgement=judgement,
        arguments=subject.arguments,
        origin=subject.origin,
        steps=verdicts,
        deciding_step=worst,
        llc_flags=steps[worst].step.llc_flags,
    )


def finished(subject: Subject, result: Result | LeftOut, options: Options) -> Result | LeftOut:
    """With its object check, and with what a finding needs, while its code is still at hand."""
    if isinstance(result, LeftOut):
        return result
    if subject.built:
        from ifcvt.driver.object_check import with_object_check

        last = subject.end_to_end or subject.steps[0]
        result = with_object_check(result, last, subject.built, options.settings)
    if result.judgement.passed:
        return result.without_code() if subject.is_brief else result
    from ifcvt.driver.findings import as_finding

    return as_finding(subject, result, options)
