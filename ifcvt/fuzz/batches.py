"""One batch of a campaign, which is a function of the recipe, its number, and what is known."""

import math
import shlex
import tempfile
from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import cycle
from pathlib import Path
from random import Random

import yaml

from backend.mir.model import Function
from backend.mir.target import Target
from backend.mir.writer import function_text
from backend.pipeline import Pipeline
from emulator.verdict import Kind, Settings, Verdict
from ifcvt.compilers.compilation import Compilation
from ifcvt.compilers.driver import Llc
from ifcvt.compilers.portable import portable, renamed
from ifcvt.compilers.toolchain import job_of_source
from ifcvt.fuzz import c_functions
from ifcvt.fuzz.causes import Cause, cause_of, traits
from ifcvt.fuzz.generator import generate
from ifcvt.fuzz.mutations import valid_mutant
from ifcvt.fuzz.profile import random_profile
from ifcvt.fuzz.ssa_generator import generate_ssa
from ifcvt.inputs.model import Maker, Origin
from ifcvt.inputs.sources import Unread, read_input
from ifcvt.jobs.results import Result, Summary
from ifcvt.reduce.fixture_text import fixture_text, llc_flags
from ifcvt.reduce.reducer import Reducer, size
from ifcvt.reduce.trials import QUICKLY, CompilerUnderTest, Trial, symptom
from ifcvt.reports.markdown import markdown_report
from ifcvt.reports.text import input_text

BATCH_SIZE = 200
_C_BATCH_SIZE = 60
# One proved function in 32 is also run on unicorn, to check the prover.
_SETTINGS = [replace(QUICKLY, runs_when_proved=True), *[QUICKLY] * 31]
_SSA_PASSES = frozenset({"unify-exits", "split-critical-edges", "remove-dead-blocks"})


@dataclass(frozen=True)
class Recipe:
    seed: int
    target: Target
    llc: Llc | None
    pipelines: tuple[Pipeline, ...]  # each function goes through all of them, if there is no llc
    originals: tuple[Unread, ...] = ()  # to mutate
    from_c: bool = False
    ends_at: float = math.inf  # by `time.time`, which a cluster shares

    @property
    def compilers(self) -> list[CompilerUnderTest]:
        return (
            [CompilerUnderTest(self.llc)]
            if self.llc
            else [CompilerUnderTest(None, each) for each in self.pipelines]
        )


@dataclass
class Finding:
    cause: Cause
    files: dict[str, str]


@dataclass
class BatchOutcome:
    counts: Counter[str] = field(default_factory=Counter)
    shapes: Counter[str] = field(default_factory=Counter)
    finding: Finding | None = None  # a batch reduces only its most novel failure


Known = tuple[tuple[Cause, int], ...]  # each with how often a reduction has ended in it


def _from_c(recipe: Recipe, random: Random) -> list[tuple[Function, str]]:
    assert recipe.llc
    flags = c_functions.clang_flags(random, recipe.target.triple, recipe.target.cpu)
    sources = {
        f"f{index}": c_functions.c_function(f"f{index}", random) for index in range(_C_BATCH_SIZE)
    }
    with tempfile.TemporaryDirectory(prefix="ifcvt-") as folder:
        path = Path(folder, "batch.c")
        path.write_text(c_functions.PRELUDE + "".join(sources.values()))
        llc = replace(recipe.llc, seconds=60)
        job = job_of_source(llc.release, str(path), flags)
        compiled = Compilation.by_llc_after_clang(llc, job, "generated C").inputs_of(llc.stage)
    heading = f"// clang {shlex.join(flags)}\n{c_functions.PRELUDE}"
    return [
        (portable(read_input(each)), heading + sources[each.name])
        for each in compiled
        if each.name in sources
    ]


def functions_of(recipe: Recipe, random: Random) -> list[tuple[Function, str]]:
    """Each with the C that it came from, if any."""
    if recipe.from_c:
        return _from_c(recipe, random)
    if recipe.originals:
        originals = [portable(read_input(each)) for each in random.choices(recipe.originals, k=4)]
        count = max(8, BATCH_SIZE * 20 // max(20, *(size(each)[0] for each in originals)))
        mutants = (valid_mutant(random.choice(originals), random) for _ in range(count))
        return [(each, "") for each in mutants if each]
    profile = random_profile(
        random, recipe.target, only_thumb=bool(recipe.llc and recipe.llc.stage == "thumb2-it")
    )
    wants_ssa = not recipe.llc and any(
        _SSA_PASSES.intersection(each.passes) for each in recipe.pipelines
    )
    generators = cycle([generate, generate_ssa] if wants_ssa else [generate])
    return [(next(generators)(profile, random), "") for _ in range(BATCH_SIZE)]


def _files(
    compiler: CompilerUnderTest, reduced: Trial, cause: Cause, source: str
) -> dict[str, str]:
    """None at all if the failure does not repeat, as when a busy machine made llc seem to hang."""
    patient = replace(
        compiler, llc=compiler.llc and replace(compiler.llc, seconds=10 * compiler.llc.seconds)
    )
    trial = patient.trial(renamed(reduced.before, "f"), Settings())
    if not trial.judgement.kind:
        return {}
    judgement, llc = trial.judgement, compiler.llc
    case = {
        "summary": str(cause),
        "kind": str(judgement.kind),
        "llc_args": llc_flags(compiler, trial),
    }
    if llc:
        case |= {"fails_on": [llc.release.version], "bad_from": llc.release.version}
    if judgement.witness:
        case["witness"] = f"{input_text(judgement.witness)}: {judgement.reason}"
    result = Result.of(trial.before, trial.after, judgement, with_code=True)
    ours = f"ifcvt's own {', '.join(compiler.pipeline.passes)}"
    result.origin = Origin(Maker.LLC, f"{llc.stage} of {llc}") if llc else Origin(Maker.IFCVT, ours)
    files = {
        "case.yaml": yaml.safe_dump(case, sort_keys=False, width=100),
        "input.mir": fixture_text(compiler, trial),
        "report.md": markdown_report(Summary([result]), llc),
    }
    if trial.after:
        files["bad.mir"] = function_text(replace(trial.after, name="f", header=""))
    return files | {"repro.c": source} if source else files


def _novelty(trial: Trial, known: Known) -> float:
    """How likely a reduction is to end somewhere new."""
    how, features = symptom(trial.judgement), traits(trial.before)
    seen = sum(count for cause, count in known if cause.may_explain(how, features))
    return 1 / (1 + seen) ** 2


def run_batch(recipe: Recipe, task: tuple[int, Known]) -> BatchOutcome:
    number, known = task
    random = Random(f"{recipe.seed}/{number}")
    made = functions_of(recipe, random)
    functions = [function for function, _ in made]
    report = BatchOutcome(Counter(functions=len(made)))
    failures = []
    converted = set()
    for compiler in recipe.compilers:
        for index, trial in enumerate(compiler.trials(functions, cycle(_SETTINGS))):
            verdict = trial.judgement.verdict
            report.counts[verdict] += 1
            report.shapes.update(trial.shapes)
            if verdict is not Verdict.UNCHANGED and (trial.after or verdict is Verdict.MISCOMPILED):
                converted.add(index)
            if verdict is Verdict.MISCOMPILED:
                failures.append((compiler, trial, made[index][1]))
    report.counts["converted"] = len(converted)
    if failures:
        compiler, trial, source = max(
            failures, key=lambda each: (_novelty(each[1], known), -size(each[1].before)[0])
        )
        if random.random() < _novelty(trial, known):
            # Each try may cost a time-out, so a hang is kept as it is when the time is up.
            until = recipe.ends_at if trial.judgement.kind is Kind.CRASH else math.inf
            reduced = Reducer(compiler, trial).run(until)
            cause = cause_of(compiler, reduced)
            is_new = not any(each.is_like(cause) for each, _ in known)
            files = _files(compiler, reduced, cause, source) if is_new else {}
            report.finding = Finding(cause, files)
    return report
