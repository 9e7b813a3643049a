"""One batch of C, compiled by GCC without one of its late passes and with it."""

import shlex
import tempfile
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random

from backend.errors import InputError
from emulator.verdict import Settings, Verdict
from ifcvt.compilers.gcc import CONDITIONAL_EXECUTION, Gcc, GccJob
from ifcvt.driver.gcc import histories_of
from ifcvt.driver.options import Options
from ifcvt.driver.results import Result, Summary
from ifcvt.driver.steps import result_of_step
from ifcvt.fuzz import findings
from ifcvt.fuzz.c.sources import Unit, random_unit
from ifcvt.fuzz.c.switches import random_switches
from ifcvt.fuzz.causes import unreduced_cause
from ifcvt.fuzz.recipe import BatchOutcome, Finding, Known, Recipe
from ifcvt.inputs.model import Maker, Origin
from ifcvt.reduce.source_code import Fault, reduced_c
from ifcvt.reduce.trials import QUICKLY
from ifcvt.reports.markdown import markdown_report

# Those after register allocation that have a switch. Conditional execution gets half the batches.
# Two are left out, since they go by facts that machine code does not keep: the scheduler by which
# accesses overlap, and the renaming of registers by which ones are arguments and results.
_OTHERS = ("peephole2", "cprop-registers", "shrink-wrap")
_PASSES = (*_OTHERS, *[CONDITIONAL_EXECUTION] * len(_OTHERS))


@dataclass(frozen=True)
class _Batch:
    recipe: Recipe
    gcc: Gcc
    flags: tuple[str, ...]
    stage: str

    def job(self, folder: str | None = None) -> GccJob:
        arguments = [*self.flags, "-w", "repro.c"]
        return GccJob(self.gcc, arguments, "repro.c", self.recipe.seconds, folder, stage=self.stage)

    def results(self, source: str, settings: Settings) -> list[Result]:
        with tempfile.TemporaryDirectory(prefix="ifcvt-") as folder:
            Path(folder, "repro.c").write_text(source, errors="surrogateescape")
            histories = histories_of(self.job(folder), Options())
        origin, options = Origin(Maker.GCC, str(self.job())), Options(judging=settings)
        return [
            replace(result_of_step(step, options), origin=origin) for (step,) in histories.values()
        ]

    def finding(self, source: str, known: Known) -> Finding | None:
        """Of a function that is compiled again on its own."""
        results = self.results(source, Settings())
        if not (result := next((each for each in results if each.judgement.kind), None)):
            return None
        cause = unreduced_cause(self.stage, result.functions()[1], result.judgement)
        if not findings.is_new(cause, known):
            return Finding(cause, {})
        fault = Fault.of_gcc(self.job(), cause.kind)
        source = reduced_c(source, fault, self.recipe.seconds_for_c)
        result = next((e for e in self.results(source, Settings()) if e.judgement.kind), result)
        case = {"gcc": str(self.gcc), "gcc_args": [*self.flags], "pass": self.stage}
        commands = f"\n## Commands\n\n```sh\n{fault.commands}\n```\n"
        files = {
            "case.yaml": findings.case_text(cause, result.judgement, **case),
            "repro.c": f"// gcc {shlex.join(self.flags)}\n{source}",
            "input.mir": result.before,
            "bad.mir": result.after,
            "report.md": markdown_report(Summary([result]), None) + commands,
        }
        return Finding(cause, files)


def _alone(unit: Unit, result: Result) -> str:
    return unit.text([result.function.partition(".")[0]])


def run_batch(recipe: Recipe, gcc: Gcc, random: Random, known: Known) -> BatchOutcome:
    switches = random_switches(random, recipe.target, is_gcc=True)
    unit = random_unit(recipe.c_sources, switches, random)
    batch = _Batch(
        recipe, gcc, (*switches.flags, *unit.flags, *recipe.flags), random.choice(_PASSES)
    )
    try:
        results = batch.results(unit.text(), QUICKLY)
    except InputError:
        return BatchOutcome(Counter(batches_rejected=1))
    counts: Counter[str] = Counter(each.judgement.verdict for each in results)
    counts.update(functions=len(results), converted=len(results) - counts[Verdict.UNCHANGED])
    failing = sorted({_alone(unit, each) for each in results if each.judgement.kind}, key=len)
    found = (batch.finding(each, known) for each in failing)
    return BatchOutcome(counts, finding=next(filter(None, found), None))
