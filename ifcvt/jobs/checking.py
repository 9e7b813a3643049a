"""Judging many functions: what there is to judge, and the work that is done in other processes."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from backend.contract import ContractError
from backend.errors import InputError
from backend.mir.model import Function
from backend.pipeline import Conversion, Pipeline, VerifierError
from emulator.judge import judge
from emulator.verdict import Judgement, Kind, Settings, Verdict, miscompiled, unknown
from ifcvt.inputs.given import Given
from ifcvt.inputs.llvm_passes import JUDGED
from ifcvt.inputs.model import ALL_FUNCTIONS, LeftOut, Step, Subject
from ifcvt.inputs.names import no_such_function
from ifcvt.inputs.sources import read, read_input, size_of
from ifcvt.jobs.choices import Choices
from ifcvt.jobs.executor import Executor
from ifcvt.jobs.results import Result, StepVerdict, severity, total_coverage
from ifcvt.jobs.subjects import open_all
from ifcvt.jobs.tasks import in_tasks

_DIED = "the process that judged it died (a crash in unicorn or keystone, or no memory)"
_NOT_JUDGED = "not judged: "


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

    def check_step(self, step: Step) -> Result:
        """Raises `InputError` if its "before" side cannot be read."""
        if settled := _without_reading(step):
            return Result(step.before.file, step.before.name, settled)
        try:
            before = read_input(step.before)
        except InputError:
            if isinstance(step.after, Judgement) and step.after.kind is Kind.CRASH:
                return Result(step.before.file, step.before.name, step.after)
            raise
        after = None
        try:
            other = self.other_side(before, step)
            after = other if isinstance(other, Function) else None
            judgement = (
                other if isinstance(other, Judgement) else judge(before, other, self.settings)
            )
        except InputError:  # a stack frame is read only when it is needed
            raise
        except Exception as error:  # one function must not cost the others their verdicts
            judgement = unknown(f"internal error, please report it: {error!r}")
        if step.unjudged and not judgement.passed:
            found = ": ".join(filter(None, (judgement.verdict, judgement.reason)))
            judgement = unknown(
                f"the log shows nothing between {', '.join(step.passes)}, and we do not judge "
                f"{', '.join(step.unjudged)}, so this is in doubt ({found})"
            )
        is_wanted = self.keeps_all_code and judgement.verdict is not Verdict.UNCHANGED
        return Result.of(before, after, judgement, with_code=is_wanted or not judgement.passed)

    def check(self, subject: Subject) -> Result | LeftOut:
        """The function is as bad as its worst step, and the first of those is at fault."""
        results, errors = [], []
        for step in subject.steps:
            try:
                results.append(self.check_step(step))
            except InputError as error:
                errors.append(error)
                results.append(Result(subject.file, subject.function, unknown(str(error))))
        worst = min(range(len(results)), key=lambda index: severity(results[index]))
        judgement = results[worst].judgement
        if errors and not judgement.kind:
            return LeftOut.of_error(errors[0], subject.file, subject.function)
        steps = tuple(
            StepVerdict(step.passes, each.judgement.verdict, each.judgement.reason)
            for step, each in zip(subject.steps, results, strict=True)
        )
        if len(steps) > 1:
            coverage = total_coverage([each.judgement.coverage for each in results])
            reason = _doubts(steps) if judgement.verdict is Verdict.UNKNOWN else judgement.reason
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


def _without_reading(step: Step) -> Judgement | None:
    """Where no pass is one that we judge, the code may be of a form that we cannot even read."""
    if not step.passes or step.after is None or any(each in JUDGED for each in step.passes):
        return None
    if step.after is step.before:
        return Judgement(Verdict.UNCHANGED)
    return unknown(_NOT_JUDGED + ", ".join(step.unjudged)) if step.unjudged else None


def _doubts(steps: tuple[StepVerdict, ...]) -> str:
    doubtful = [each for each in steps if each.verdict is Verdict.UNKNOWN]
    unjudged = [each for each in doubtful if each.reason.startswith(_NOT_JUDGED)]
    names = dict.fromkeys(name for each in unjudged for name in each.passes)
    reasons = [
        each.reason
        if all(name in each.reason for name in each.passes)
        else f"{', '.join(each.passes)}: {each.reason}"
        for each in doubtful
        if each not in unjudged
    ]
    return "; ".join(reasons + [_NOT_JUDGED + ", ".join(names)] * bool(names))


def _check_each(checker: Checker, parts: list[Subject | LeftOut]) -> list[Result | LeftOut]:
    return [each if isinstance(each, LeftOut) else checker.check(each) for each in parts]


def _size_of(part: Subject | LeftOut) -> int:
    return 0 if isinstance(part, LeftOut) else sum(size_of(each.before) for each in part.steps)


def _check_parts(
    parts: Iterable[Subject | LeftOut], checker: Checker, executor: Executor
) -> Iterator[Result | LeftOut]:
    """In order. A function that kills its worker is `unknown`, and the rest are still judged."""
    work = partial(_check_each, checker)
    for task, results in executor.map(work, in_tasks(parts, _size_of)):
        if results is not None:
            yield from results
            continue
        for (part,), alone in executor.map(work, ([each] for each in task)):
            if alone:
                yield from alone
            elif isinstance(part, LeftOut):
                yield part
            else:
                yield Result(part.file, part.function, unknown(_DIED), origin=part.origin)


def check_all(
    everything: list[Given | LeftOut], choices: Choices, checker: Checker, executor: Executor
) -> Iterator[Result | LeftOut]:
    """Raises `InputError` at the end if the chosen function is nowhere."""
    names: set[str] = set()

    def parts() -> Iterator[Subject | LeftOut]:
        for found in open_all(everything, choices, executor):
            names.update(found.names)
            yield from found.parts

    yield from _check_parts(parts(), checker, executor)
    if choices.function is not None and names and not {choices.function, ALL_FUNCTIONS} & names:
        raise no_such_function(choices.function, sorted(names))
