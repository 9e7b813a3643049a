"""One batch of C, through clang and LLVM's passes."""

import shlex
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path
from random import Random

from ifcvt.compilers.llc import Llc
from ifcvt.driver.executor import Answer, Executor, Task
from ifcvt.driver.judging import Checked, judge_all
from ifcvt.driver.options import Options
from ifcvt.driver.results import Result
from ifcvt.fuzz import findings
from ifcvt.fuzz.aims import ALL_PASSES, aim_at
from ifcvt.fuzz.c.shrinking import shrunk
from ifcvt.fuzz.c.sources import CFile, random_unit
from ifcvt.fuzz.c.switches import random_switches
from ifcvt.fuzz.causes import unreduced_cause
from ifcvt.fuzz.known import case_like
from ifcvt.fuzz.recipe import BatchOutcome, Finding, Known, Recipe
from ifcvt.inputs.given import File
from ifcvt.inputs.llvm_passes import OUTLINER, Start
from ifcvt.inputs.model import LeftOut, Subject
from ifcvt.reduce.reducing import repeated_alone
from ifcvt.reduce.source_code import Reproduction, reduced_c
from ifcvt.reduce.trials import QUICKLY, CompilerUnderTest, Trial, symptom

_Failure = tuple[Subject, Result]


class _InThisProcess(Executor):
    """A batch already has a process of its own."""

    def submit(self, work: Callable[[Task], Answer], task: Task) -> "Future[Answer]":
        future: Future[Answer] = Future()
        future.set_result(work(task))
        return future

    def recover(self) -> None: ...

    def close(self) -> None: ...


def _step_of(result: Result) -> tuple[str, Trial]:
    before, *after = result.functions()
    return result.passes_at_fault[0], Trial(before, next(iter(after), None), result.judgement)


def _reproducer(
    recipe: Recipe, unit: CFile, result: Result, options: Options, *, is_known: bool
) -> str:
    """What the outliner does to one function depends on the others."""
    llc = options.find_llc()
    assert llc and result.judgement.kind
    stage, flags = result.passes_at_fault[0], options.flags
    text = unit.text(None if stage == OUTLINER else [result.function])
    seconds = 0 if is_known else recipe.seconds_for_c
    fault = Reproduction.of_llvm(llc.release, stage, result.judgement.kind, flags)
    return f"// clang {shlex.join(flags)}\n{reduced_c(text, fault, seconds)}"


def _finding(
    recipe: Recipe, unit: CFile, failure: _Failure, options: Options, known: Known
) -> Finding:
    llc = options.find_llc()
    assert llc
    subject, result = failure
    stage, step = _step_of(result)
    steps = [subject.steps[result.deciding_step]]
    alone = repeated_alone(steps, File(subject.file), options)
    if alone and symptom(alone[1].judgement) == symptom(result.judgement):
        finding = findings.finding_of(recipe, *alone, known)
    else:
        cause = unreduced_cause(stage, step.after, step.judgement)
        compiler = CompilerUnderTest(replace(llc, stage=stage, extra=()))
        is_new = findings.is_new(cause, known)
        finding = Finding(cause, findings.recorded_files(compiler, step, cause) if is_new else {})
    if finding.files:
        is_known = bool(case_like(finding.cause, recipe.gallery))
        finding.files["repro.c"] = _reproducer(recipe, unit, result, options, is_known=is_known)
    return finding


def checked_in(folder: str, source: str, options: Options, name: str = "batch.c") -> list[Checked]:
    path = Path(folder, name)
    path.write_text(source, errors="surrogateescape")
    return [*judge_all([File(str(path))], options, _InThisProcess())]


def results_of(source: str, options: Options, name: str = "batch.c") -> list[Result]:
    """None if the compiler refuses it."""
    with tempfile.TemporaryDirectory(prefix="ifcvt-") as folder:
        checked = checked_in(folder, source, options, name)
    return [each for _, each in checked if isinstance(each, Result)]


def _failures(checked: list[Checked]) -> list[_Failure]:
    return [
        (subject, result)
        for subject, result in checked
        if isinstance(subject, Subject) and isinstance(result, Result)
        if result.passes_at_fault and result.before
    ]


def _shrunk(
    recipe: Recipe, unit: CFile, failure: _Failure, options: Options, folder: str
) -> tuple[CFile, _Failure]:
    """What the outliner does to one function depends on the others, so they all stay."""
    result = failure[1]
    name, stage = result.function, result.passes_at_fault[0]
    if name not in unit.functions or stage == OUTLINER:
        return unit, failure

    def alike(functions: dict[str, str]) -> dict[str, _Failure]:
        checked = checked_in(
            folder, replace(unit, functions=functions).text(), replace(options, stage=stage)
        )
        failures = (e for e in _failures(checked) if e[1].judgement.kind is result.judgement.kind)
        return {each[1].function: each for each in failures}

    until = time.time() + recipe.seconds_to_reduce
    small = {name: shrunk(name, unit.functions[name], lambda some: set(alike(some)), until)}
    found = alike(small).get(name)
    return (replace(unit, functions=small), found) if found else (unit, failure)


def run_batch(recipe: Recipe, llc: Llc, random: Random, known: Known) -> BatchOutcome:
    aim = aim_at(llc.stage)
    switches = random_switches(random, recipe.target, *aim.needs.split())
    unit = random_unit(recipe.c_sources, switches, random, aim.c.split())
    options = Options(
        stage=None if llc.stage == ALL_PASSES else llc.stage,
        llc=llc.release.llc,
        timeout=recipe.seconds,
        from_=Start.ALLOCATED,
        judging=QUICKLY,
        flags=(*switches.flags, *aim.flags.split(), *unit.flags, *recipe.flags),
    )
    report = BatchOutcome()
    with tempfile.TemporaryDirectory(prefix="ifcvt-") as folder:
        checked = checked_in(folder, unit.text(), options)
        for _, result in checked:
            # A crash before register allocation leaves no pass to blame, and no function.
            if isinstance(result, LeftOut) or (result.judgement.kind and not result.before):
                report.counts["batches_rejected"] = 1
            else:
                report.count(result.judgement.verdict)
        failures = _failures(checked)
        steps = [_step_of(result) for _, result in failures]
        if (chosen := findings.worth_reducing(steps, known, random)) is not None:
            unit, failure = _shrunk(recipe, unit, failures[chosen], options, folder)
            report.finding = _finding(recipe, unit, failure, options, known)
    return report
