"""Fuzzing GCC: generated C, compiled without conditional execution and with it."""

import shlex
import tempfile
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random

import yaml

from backend.mir.target import Target
from emulator.verdict import Settings, Verdict
from ifcvt.compilers.gcc import Gcc, GccJob
from ifcvt.fuzz import c_functions
from ifcvt.fuzz.batches import BatchOutcome, Finding, Known
from ifcvt.fuzz.causes import Cause
from ifcvt.inputs.model import Maker, Origin
from ifcvt.jobs.checker import Checker
from ifcvt.jobs.choices import Choices
from ifcvt.jobs.gcc import histories_of
from ifcvt.jobs.results import Result, Summary
from ifcvt.reduce.trials import QUICKLY
from ifcvt.reports.markdown import markdown_report
from ifcvt.reports.text import input_text
from isa.row import NO_CODE

BATCH_SIZE = 60
_CPUS = ("cortex-a8", "cortex-a9", "cortex-a15", "cortex-r5", "cortex-m4", "cortex-m7")


@dataclass(frozen=True)
class GccRecipe:
    seed: int
    target: Target
    gcc: Gcc
    extra: tuple[str, ...]
    seconds: float

    def flags(self, random: Random) -> list[str]:
        cpu, triple = self.target.cpu or random.choice(_CPUS), self.target.triple
        is_thumb = triple.startswith("thumb") if triple else random.random() < 0.65
        mode = "-mthumb" if is_thumb or cpu.startswith("cortex-m") else "-marm"
        floats = ["-mfloat-abi=hard"] * (cpu in _CPUS)
        return [f"-mcpu={cpu}", mode, *floats, random.choice(("-O1", "-O2", "-Os")), *self.extra]

    def results(self, source: str, flags: list[str], settings: Settings) -> list[Result]:
        with tempfile.TemporaryDirectory(prefix="ifcvt-") as folder:
            Path(folder, "repro.c").write_text(c_functions.PRELUDE + source)
            job = GccJob(self.gcc, [*flags, "-w", "repro.c"], "repro.c", self.seconds, folder)
            histories = histories_of(job, Choices())
        checker = Checker(settings=settings)
        arguments = ("repro.c", "--gcc", self.gcc.path, "--", *flags)
        return [
            replace(
                checker.check_step(step), origin=Origin(Maker.GCC, str(job)), arguments=arguments
            )
            for (step,) in histories.values()
        ]


def _cause(result: Result) -> Cause:
    """Failures are grouped by the instruction whose result first goes wrong."""
    witness, traits = result.judgement.witness, []
    if witness and (place := witness.after.parts_at):
        block = next(each for each in result.functions()[1].blocks if each.number == place[0])
        code = [each.op for each in block.instructions if each.op.flow is not NO_CODE]
        traits = [each.row.operation for each in code[place[1] :][:1]]
    return Cause(str(result.judgement.kind), (), tuple(traits))


def _finding(recipe: GccRecipe, source: str, flags: list[str]) -> Finding | None:
    """Of one function, compiled again on its own."""
    results = recipe.results(source, flags, Settings())
    if not (result := next((each for each in results if each.judgement.kind), None)):
        return None
    cause, judgement = _cause(result), result.judgement
    case = {"summary": str(cause), "kind": cause.kind, "gcc": str(recipe.gcc), "gcc_args": flags}
    if judgement.witness:
        case["witness"] = f"{input_text(judgement.witness)}: {judgement.reason}"
    files = {
        "case.yaml": yaml.safe_dump(case, sort_keys=False, width=100),
        "repro.c": f"// gcc {shlex.join(flags)}\n{c_functions.PRELUDE}{source}",
        "input.mir": result.before,
        "bad.mir": result.after,
        "report.md": markdown_report(Summary([result]), None),
    }
    return Finding(cause, files)


def run_batch(recipe: GccRecipe, task: tuple[int, Known]) -> BatchOutcome:
    random = Random(f"{recipe.seed}/{task[0]}")
    flags = recipe.flags(random)
    sources = {f"f{n}": c_functions.c_function(f"f{n}", random) for n in range(BATCH_SIZE)}
    results = recipe.results("".join(sources.values()), flags, QUICKLY)
    counts: Counter[str] = Counter(each.judgement.verdict for each in results)
    counts.update(functions=len(results), converted=len(results) - counts[Verdict.UNCHANGED])
    failing = [
        sources.get(each.function.partition(".")[0], "") for each in results if each.judgement.kind
    ]
    findings = (_finding(recipe, each, flags) for each in sorted(filter(None, failing), key=len))
    return BatchOutcome(counts, finding=next(filter(None, findings), None))
