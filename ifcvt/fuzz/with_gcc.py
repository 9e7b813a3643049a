"""One batch of C, proved from GCC's register allocation to its bytes."""

import shlex
from collections import Counter
from dataclasses import replace
from random import Random

from emulator.verdict import Settings
from ifcvt.compilers.gcc import Gcc
from ifcvt.driver.options import Options
from ifcvt.driver.results import Result
from ifcvt.fuzz import findings
from ifcvt.fuzz.c.sources import random_unit
from ifcvt.fuzz.c.switches import random_switches
from ifcvt.fuzz.causes import unreduced_cause
from ifcvt.fuzz.from_c import results_of
from ifcvt.fuzz.recipe import BatchOutcome, Finding, Known, Recipe
from ifcvt.reduce.source_code import Reproduction, reduced_c
from ifcvt.reduce.trials import QUICKLY


def _first_fault(source: str, options: Options) -> Result | None:
    return next((each for each in results_of(source, options) if each.passes_at_fault), None)


def _finding(
    recipe: Recipe, gcc: Gcc, source: str, options: Options, known: Known
) -> Finding | None:
    """Of a function that is compiled again on its own."""
    options = replace(options, judging=Settings())
    if not (result := _first_fault(source, options)):
        return None
    stage, flags = result.passes_at_fault[0], options.flags
    cause = unreduced_cause(stage, result.functions()[1], result.judgement)
    if not findings.is_new(cause, known):
        return Finding(cause, {})
    fault = Reproduction.of_gcc(gcc.path, stage, cause.kind, flags)
    if (small := reduced_c(source, fault, recipe.seconds_for_c)) != source:
        source, result = small, _first_fault(small, options) or result
    case = {"gcc": str(gcc), "gcc_args": [*flags], "pass": stage}
    files = {
        "case.yaml": findings.case_text(cause, result.judgement, **case),
        "repro.c": f"// gcc {shlex.join(flags)}\n{source}",
        "report.md": findings.source_report(result, "repro.c", fault),
    }
    return Finding(cause, files)


def run_batch(recipe: Recipe, gcc: Gcc, random: Random, known: Known) -> BatchOutcome:
    switches = random_switches(random, recipe.target, is_gcc=True)
    unit = random_unit(recipe.c_sources, switches, random)
    flags = (*switches.flags, *unit.flags, *recipe.flags)
    options = Options(gcc=gcc.path, timeout=recipe.seconds, judging=QUICKLY, flags=flags)
    if not (results := results_of(unit.text(), options)):
        return BatchOutcome(Counter(batches_rejected=1))
    report = BatchOutcome()
    for result in results:
        report.count(result.judgement.verdict)
    names = {each.function.partition(".")[0] for each in results if each.judgement.kind}
    sources = sorted((unit.text([each]) for each in sorted(names)), key=len)
    found = (_finding(recipe, gcc, each, options, known) for each in sources)
    return replace(report, finding=next(filter(None, found), None))
