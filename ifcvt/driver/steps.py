"""The verdict on one function, from the verdicts on its steps."""

from contextlib import suppress
from dataclasses import dataclass, replace

from backend.contract import ContractError
from backend.errors import InputError
from backend.mir.model import Function
from backend.pipeline import Conversion, Pipeline, VerifierError
from emulator.judge import judge
from emulator.verdict import Judgement, Kind, Settings, Verdict, miscompiled, unknown
from ifcvt.driver.claims import without_claims
from ifcvt.driver.results import Result, StepVerdict, severity, total_coverage
from ifcvt.inputs.llvm_passes import PROLOGUE
from ifcvt.inputs.model import LeftOut, Step, Subject
from ifcvt.inputs.sources import have_same_bytes, read, read_input, size_of

# Faults that mislead only later passes, and so do no harm if those still make the right code.
_OF_ANNOTATIONS = (Kind.BAD_LIVENESS, Kind.GAINED_POISON, Kind.BROKEN_CFG)
_LARGE = 20_000  # characters of MIR, or some 200 instructions
_FEWEST_STEPS_TOGETHER = 3


def run_passes(pipeline: Pipeline, function: Function) -> Conversion | Judgement:
    try:
        return pipeline.run(function)
    except ContractError as error:
        return miscompiled(Kind.BROKEN_CONTRACT, str(error))
    except VerifierError as error:
        return miscompiled(Kind(error.fault.kind), str(error))


def invalid_result(error: InputError) -> Judgement:
    """What would be bad input is, in the result of a pass, that pass's fault."""
    is_structural = "bb." in error.cause or "cut off" in error.cause
    return miscompiled(
        Kind.BROKEN_CFG if is_structural else Kind.UNENCODABLE,
        f"the result is not valid MIR: {error}",
    )


def needs_details(subject: Subject, result: Result | LeftOut) -> bool:
    """Whether it has only been tried in one leap, and that has failed."""
    steps = result.steps if isinstance(result, Result) else ()
    return subject.steps[0].is_leap and not (steps and steps[0].judgement.passed)


def as_input_of(passes: tuple[str, ...], function: Function) -> Function:
    """MIR does not always show that it awaits its prologue or VPT blocks, but here we know it."""
    if PROLOGUE in passes and not function.frame.is_laid_out and function.header:
        function.frame = replace(function.frame, awaits_prologue=True)
    function.awaits_vpt_blocks = "arm-mve-vpt" in passes
    return function


@dataclass(frozen=True)
class Checker:
    pipeline: Pipeline = Pipeline()
    settings: Settings = Settings()
    keeps_all_code: bool = False  # and not only that of failures

    def other_side(self, before: Function, step: Step) -> Function | Judgement:
        """The function after the step, or why there is none."""
        if isinstance(step.after, Judgement):
            return step.after
        if step.after is None:
            conversion = run_passes(replace(self.pipeline, passes=step.passes), before)
            return conversion if isinstance(conversion, Judgement) else conversion.function
        if step.after is step.before:
            return before
        try:
            return read(step.after, before)
        except InputError as error:
            return invalid_result(error)

    def _judge(self, before: Function, after: Function, step: Step) -> Judgement:
        outlined = {each.name: read(each) for each in step.outlined}
        if not step.is_leap:
            return judge(before, after, self.settings, outlined)
        settings = replace(self.settings, proof_only=True, shrinks=False)
        judgement = judge(before, after, settings, outlined)
        if judgement.doubts_a_promise:
            judgement = judge(before, without_claims(after), settings, outlined)
        return judgement if judgement.passed else unknown(judgement.reason)

    def judged(self, step: Step) -> tuple[Function, Function | None, Judgement]:
        """With both sides. Raises `InputError` if the "before" side cannot be read."""
        before, after = as_input_of(step.passes, read_input(step.before)), None
        try:
            other = self.other_side(before, step)
            after = other if isinstance(other, Function) else None
            judgement = other if isinstance(other, Judgement) else self._judge(before, other, step)
        except InputError:  # a stack frame is read only when it is needed
            raise
        except Exception as error:  # one function must not cost the others their verdicts
            judgement = unknown(f"internal error, please report it: {error!r}")
        if step.doubt and judgement.kind not in (None, Kind.CRASH):
            judgement = unknown(f"{step.doubt}, so this is in doubt: {judgement.reason}")
        return before, after, judgement

    def check_step(self, step: Step) -> Result:
        if have_same_bytes(step.before, step.after):
            return Result(step.before.file, step.before.name, Judgement(Verdict.UNCHANGED))
        try:
            before, after, judgement = self.judged(step)
        except InputError:
            if isinstance(step.after, Judgement) and step.after.kind is Kind.CRASH:
                return Result(step.before.file, step.before.name, step.after)
            raise
        is_wanted = self.keeps_all_code and judgement.verdict is not Verdict.UNCHANGED
        is_wanted = is_wanted or not (judgement.passed or step.is_leap)
        result = Result.of(before, after, judgement, with_code=is_wanted)
        return replace(result, source_lines=step.source_lines) if is_wanted else result

    def _as_shipped(self, leap: Step, *, tries_hard: bool) -> Judgement | None:
        """Of the last form, less what it only claims, against the first."""
        settings = replace(self.settings, proof_only=not tries_hard, shrinks=False)
        try:
            before = as_input_of(leap.passes, read_input(leap.before))
            after = self.other_side(before, leap)
            outlined = {each.name: read(each) for each in leap.outlined}
            if isinstance(after, Function):
                return judge(before, without_claims(after), settings, outlined)
        except Exception:  # the steps' own verdicts then stand
            pass
        return None

    def _proved_together(self, steps: list[tuple[int, Step]]) -> dict[int, Judgement]:
        """Of numbered steps that one proof does not cover, those that a proof of a half does."""
        quick = replace(self, settings=replace(self.settings, proof_only=True, shrinks=False))
        proved: dict[int, Judgement] = {}
        for half in (steps[: len(steps) // 2], steps[len(steps) // 2 :]):
            if len(half) < _FEWEST_STEPS_TOGETHER:
                continue
            passes = tuple(name for _, step in half for name in step.passes)
            together = half[-1][1]._replace(before=half[0][1].before, passes=passes)
            with suppress(InputError):
                if quick.judged(together)[2].passed:
                    reason = f"in one proof, from {passes[0]} to {passes[-1]}"
                    proved |= {at: Judgement(Verdict.PROVED, reason=reason) for at, _ in half}
                else:
                    proved |= self._proved_together(half)
        return proved

    def _check_steps(self, subject: Subject) -> tuple[list[Result], list[InputError]]:
        results, errors = [], []
        changes = [(at, e) for at, e in enumerate(subject.steps) if e.after is not e.before]
        is_large = size_of(subject.steps[0].before) > _LARGE
        saves_time = subject.leap and is_large and not self.keeps_all_code
        proved = self._proved_together(changes) if saves_time else {}
        for index, step in enumerate(subject.steps):
            try:
                if step.after is step.before and len(subject.steps) > 1:
                    results.append(Result("", "", Judgement(Verdict.UNCHANGED)))
                elif index in proved:
                    results.append(Result("", "", proved[index]))
                else:
                    results.append(self.check_step(step))
            except InputError as error:
                errors.append(error)
                results.append(Result("", "", unknown(str(error))))
        return results, errors

    def _kept_sides(self, result: Result) -> tuple[str, ...]:
        return tuple(filter(None, (result.before, result.after))) * self.keeps_all_code

    def check(self, subject: Subject) -> Result | LeftOut:
        result = self._check_passes(subject)
        if not subject.shipment or isinstance(result, LeftOut) or needs_details(subject, result):
            return result
        from ifcvt.driver.object_check import with_shipment

        leap = subject.leap or subject.steps[0]
        return with_shipment(result, leap, subject.shipment, self.settings)

    def _check_passes(self, subject: Subject) -> Result | LeftOut:
        """The function is as bad as its worst step, and the first of those is at fault."""
        results, errors = self._check_steps(subject)
        worst = min(range(len(results)), key=lambda index: severity(results[index]))
        judgement = results[worst].judgement
        steps = tuple(
            StepVerdict(step.passes, each.judgement, self._kept_sides(each))
            for step, each in zip(subject.steps, results, strict=True)
        )
        kinds = {each.judgement.kind for each in results} - {None}
        may_be_harmless = bool(kinds) and kinds <= set(_OF_ANNOTATIONS)
        is_settled = judgement.passed or (subject.has_failed_its_leap and not kinds)
        leap = None if is_settled else subject.leap
        shipped = leap and self._as_shipped(leap, tries_hard=may_be_harmless)
        if (shipped and shipped.passed) or (subject.leap and judgement.verdict is Verdict.PROVED):
            judgement = Judgement(Verdict.PROVED)
        elif shipped and may_be_harmless and not shipped.kind:
            judgement = unknown(shipped.reason or "its last form is only tested")
        elif errors and not judgement.kind:
            return LeftOut.of_error(errors[0], subject.file, subject.function)
        if len(steps) > 1:
            coverage = total_coverage([each.judgement.coverage for each in results])
            is_open = not judgement.passed and not kinds
            reason = _doubts(steps) if is_open else judgement.reason
            judgement = replace(judgement, coverage=coverage, reason=reason)
        return replace(
            results[worst],
            file=subject.file,
            function=subject.function,
            judgement=judgement,
            arguments=subject.arguments,
            origin=subject.origin,
            steps=steps,
            deciding_step=worst,
            llc_flags=subject.steps[worst].llc_flags,
        )


def _doubts(steps: tuple[StepVerdict, ...]) -> str:
    passes_by_reason: dict[str, list[str]] = {}
    for each in steps:
        if not each.judgement.passed:
            reason = each.judgement.reason or each.judgement.verdict
            passes_by_reason.setdefault(reason, []).extend(each.passes)
    return "; ".join(
        reason if all(name in reason for name in passes) else f"{', '.join(passes)}: {reason}"
        for reason, passes in passes_by_reason.items()
    )
