"""From the failures of a batch to a finding: choose one, reduce it, and write its folder."""

import time
from collections.abc import Sequence
from dataclasses import replace
from random import Random

import yaml

from backend.mir.writer import function_text
from emulator.verdict import Judgement, Settings
from ifcvt.compilers.portable import portable, renamed, standalone_text
from ifcvt.driver.results import Result, Summary
from ifcvt.fuzz.causes import Cause, cause_of, outline_of
from ifcvt.fuzz.recipe import Finding, Known, Recipe
from ifcvt.inputs.model import Maker, Origin
from ifcvt.reduce.fixture_text import fixture_text, llc_flags
from ifcvt.reduce.reducer import InputReducer, size
from ifcvt.reduce.source_code import Reproduction
from ifcvt.reduce.trials import CompilerUnderTest, Trial, symptom
from ifcvt.reports.markdown import markdown_report
from ifcvt.reports.text import input_text


def most_novel(outlines: Sequence[tuple[Cause, int]], known: Known, random: Random) -> int | None:
    """Of these failures and their sizes; only by chance, if it looks familiar."""

    def merit(index: int) -> tuple[float, bool, int]:
        """First, how likely a reduction is to end somewhere new."""
        outline, length = outlines[index]
        counts = [count for cause, count in known if cause.may_explain(outline)]
        return 1 / (1 + sum(counts)) ** 2, not counts, -length

    best = max(range(len(outlines)), key=merit, default=None)
    return best if best is not None and random.random() < merit(best)[0] else None


def worth_reducing(steps: Sequence[tuple[str, Trial]], known: Known, random: Random) -> int | None:
    """Of these passes and their failures."""
    outlines = [(outline_of(stage, step), size(step.before)[0]) for stage, step in steps]
    return most_novel(outlines, known, random)


def reduced(recipe: Recipe, compiler: CompilerUnderTest, failing: Trial) -> Trial:
    """As far as it gets in time, since a try may cost a solver's work or llc's time-out."""
    return InputReducer(compiler, failing).run(time.time() + recipe.seconds_to_reduce)


def is_new(cause: Cause, known: Known) -> bool:
    return not any(each.covers(cause) for each, count in known if count)


def case_text(cause: Cause, judgement: Judgement, **more: object) -> str:
    case = {"summary": str(cause), "kind": str(judgement.kind), **more}
    if judgement.witness:
        case["witness"] = f"{input_text(judgement.witness)}: {judgement.reason}"
    return yaml.safe_dump(case, sort_keys=False, width=100)


def source_report(result: Result, file: str, fault: Reproduction) -> str:
    """It names `file`, and not the temporary one that was checked."""
    moved = replace(result, file=file, arguments=(), location=None, manifest=None)
    report = markdown_report(Summary([moved]), None)
    return f"{report}\n## Commands\n\n```sh\n{fault.commands}\n```\n"


def _described(compiler: CompilerUnderTest, trial: Trial, cause: Cause) -> dict[str, str]:
    llc = compiler.llc
    case: dict[str, object] = {"llc_args": llc_flags(compiler, trial)}
    if llc:
        case |= {"fails_on": [llc.release.version], "bad_from": llc.release.version}
    result = Result.of(trial.before, trial.after, trial.judgement, with_code=True)
    ours = f"ifcvt's own {', '.join(compiler.pipeline.passes)}"
    result.origin = Origin(Maker.LLC, f"{llc.stage} of {llc}") if llc else Origin(Maker.IFCVT, ours)
    return {
        "case.yaml": case_text(cause, trial.judgement, **case),
        "report.md": markdown_report(Summary([result]), llc),
    }


def repeatable_files(compiler: CompilerUnderTest, failing: Trial, cause: Cause) -> dict[str, str]:
    """None at all if the failure does not repeat, as when a busy machine made llc seem to hang."""
    llc = compiler.llc
    patient = replace(compiler, llc=llc and replace(llc, seconds=10 * llc.seconds))
    trial = patient.trial(renamed(failing.before, "f"), Settings())
    if symptom(trial.judgement) != symptom(failing.judgement):
        return {}
    files = _described(compiler, trial, cause) | {"input.mir": fixture_text(compiler, trial)}
    if trial.after and patient.llc:
        files["bad.mir"] = patient.llc.run(files["input.mir"], llc_flags(compiler, trial)).output
    elif trial.after:
        files["bad.mir"] = function_text(replace(trial.after, name="f", header=""))
    return files


def recorded_files(compiler: CompilerUnderTest, step: Trial, cause: Cause) -> dict[str, str]:
    """Of a failure that needs more than MIR records, so that its pass cannot repeat it alone."""
    sides = {"input.mir": step.before, "bad.mir": step.after}
    return _described(compiler, step, cause) | {
        name: standalone_text([renamed(portable(each, keeps_frame=True), "f")])
        for name, each in sides.items()
        if each
    }


def finding_of(
    recipe: Recipe, compiler: CompilerUnderTest, failing: Trial, known: Known
) -> Finding:
    small = reduced(recipe, compiler, failing)
    cause = cause_of(compiler, small)
    return Finding(cause, repeatable_files(compiler, small, cause) if is_new(cause, known) else {})
