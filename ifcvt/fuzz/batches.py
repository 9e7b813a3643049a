"""One batch of MIR, which is a function of the recipe, its number, and what is known."""

import shlex
from collections import Counter
from dataclasses import replace
from itertools import cycle, islice
from random import Random

from backend.mir.model import Function
from emulator.verdict import Verdict, unknown
from ifcvt.compilers.llc import Llc, target_flags
from ifcvt.compilers.portable import file_text, portable, portable_for, renamed
from ifcvt.fuzz import findings
from ifcvt.fuzz.aims import ALL_PASSES, aim_at
from ifcvt.fuzz.causes import cause_of
from ifcvt.fuzz.mir.generator import generate
from ifcvt.fuzz.mir.profile import Phase, random_profile
from ifcvt.fuzz.mutations import valid_mutant
from ifcvt.fuzz.recipe import BatchOutcome, Finding, Known, Recipe
from ifcvt.fuzz.stretches import PassStretch
from ifcvt.inputs.llvm_passes import IF_CONVERTER, NEED_NO_FRAME, OUTLINER, THUMB2_IT
from ifcvt.inputs.unread import read_input
from ifcvt.reduce.reducer import size
from ifcvt.reduce.trials import QUICKLY, CompilerUnderTest, Trial

_BATCH_SIZE, _ALLOCATED_BATCH_SIZE = 200, 40
_OUTLINED_BATCH_SIZE = 10  # since each function is then compiled by itself
_MOST_TO_BLAME = 4  # of the functions of a batch that one proof over all passes does not settle
# One proved function in 32 is also run on unicorn, to check the prover.
_SETTINGS = [replace(QUICKLY, runs_when_proved=True), *[QUICKLY] * 31]
_SSA_PASSES = frozenset({"unify-exits", "split-critical-edges", "remove-dead-blocks"})


def _functions(recipe: Recipe, random: Random) -> list[Function]:
    stage = recipe.llc.stage if recipe.llc else IF_CONVERTER
    if recipe.originals:
        chosen = random.choices(recipe.originals, k=4)
        originals = [portable_for(read_input(each), stage) for each in chosen]
        count = max(8, _BATCH_SIZE * 20 // max(20, *(size(each)[0] for each in originals)))
        mutants = (valid_mutant(random.choice(originals), random) for _ in range(count))
        return [*filter(None, mutants)]
    wants_ssa = any(_SSA_PASSES.intersection(each.passes) for each in recipe.pipelines)
    phases = (Phase.LATE, Phase.SSA) if wants_ssa and not recipe.llc else (Phase.LATE,)
    only_thumb = stage == THUMB2_IT
    profiles = [random_profile(random, e, recipe.target, only_thumb=only_thumb) for e in phases]
    return [generate(each, random) for each in islice(cycle(profiles), _BATCH_SIZE)]


def _is_changed(trial: Trial) -> bool:
    verdict = trial.judgement.verdict
    return verdict is not Verdict.UNCHANGED and bool(trial.after or verdict is Verdict.MISCOMPILED)


def _of_one_pass(recipe: Recipe, random: Random, known: Known) -> BatchOutcome:
    functions, llc = _functions(recipe, random), recipe.llc
    ours = [CompilerUnderTest(None, each) for each in recipe.pipelines]
    report = BatchOutcome(Counter(functions=len(functions)))
    failures, converted = [], set()
    for compiler in [CompilerUnderTest(llc)] if llc else ours:
        for index, trial in enumerate(compiler.trials(functions, cycle(_SETTINGS))):
            report.counts[trial.judgement.verdict] += 1
            report.shapes.update(trial.shapes)
            if _is_changed(trial):
                converted.add(index)
            if trial.judgement.kind:
                failures.append((compiler, trial))
    report.counts["converted"] = len(converted)
    steps = [(llc.stage if llc else "", trial) for _, trial in failures]
    if (chosen := findings.worth_reducing(steps, known, random)) is not None:
        report.finding = findings.finding_of(recipe, *failures[chosen], known)
    return report


def _finding_in(
    recipe: Recipe, stretch: PassStretch, function: Function, known: Known
) -> Finding | None:
    """The allocated function is reduced, so that the pass's input stays one that LLVM can make."""
    if not (failing := stretch.trial(function)).judgement.kind:
        return None
    small = renamed(findings.reduced(recipe, stretch, failing).before, "f")
    if not (step := next(stretch.steps([small], [QUICKLY]))).judgement.kind:
        return None
    compiler = CompilerUnderTest(stretch.llc)
    cause = cause_of(compiler, step)
    if not findings.is_new(cause, known):
        return Finding(cause, {})
    alone = step._replace(before=portable(step.before, keeps_frame=True))
    alone.before.ir = small.ir
    files = findings.repeatable_files(compiler, alone, cause)
    flags = stretch.llc_up_to_its_stage.flags(target_flags(small.target, is_thumb=small.is_thumb))
    origin = f"# llc {shlex.join(flags)}\n"
    origin += file_text([stretch.spelled(small)], stretch.llc.release.major)
    files = files or findings.recorded_files(compiler, step, cause)
    return Finding(cause, files | {"allocated.mir.txt": origin})


def _from_allocation(recipe: Recipe, llc: Llc, random: Random, known: Known) -> BatchOutcome:
    is_whole = llc.stage == ALL_PASSES
    outlines = llc.stage == OUTLINER or (is_whole and random.random() < 0.15)
    aim = aim_at(OUTLINER if outlines else llc.stage)
    profile = random_profile(random, Phase.ALLOCATED, recipe.target, aim.mir.split())
    count = _OUTLINED_BATCH_SIZE if outlines else _ALLOCATED_BATCH_SIZE
    functions = [generate(profile, random) for _ in range(count)]
    stretch = PassStretch(llc, has_outliner=outlines)
    trials = (
        stretch.end_to_end(functions) if is_whole else stretch.steps(functions, cycle(_SETTINGS))
    )
    steps = [(llc.stage, each) for each in trials]
    if is_whole:
        unsettled = [at for at, (_, each) in enumerate(steps) if not each.judgement.passed]
        doubt = unknown("one proof over all passes does not settle it")
        for at in unsettled:
            steps[at] = "", steps[at][1]._replace(judgement=doubt)
        few = sorted(unsettled, key=lambda at: size(functions[at]))[:_MOST_TO_BLAME]
        for at, step in zip(few, stretch.pass_by_pass([functions[at] for at in few]), strict=True):
            steps[at] = step
    report = BatchOutcome()
    for _, each in steps:
        report.count(each.judgement.verdict, is_changed=_is_changed(each))
    failing = [at for at, (_, each) in enumerate(steps) if each.judgement.kind]
    if (
        chosen := findings.worth_reducing([steps[at] for at in failing], known, random)
    ) is not None:
        stretch = replace(stretch, llc=replace(llc, stage=steps[failing[chosen]][0]))
        report.finding = _finding_in(recipe, stretch, functions[failing[chosen]], known)
    return report


def run_batch(recipe: Recipe, random: Random, known: Known) -> BatchOutcome:
    if recipe.llc and recipe.llc.stage not in NEED_NO_FRAME and not recipe.originals:
        return _from_allocation(recipe, recipe.llc, random, known)
    return _of_one_pass(recipe, random, known)
