import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from dataclasses import replace

from backend.errors import InputError
from backend.mir.model import Function
from backend.pipeline import Pipeline
from emulator.verdict import Settings
from ifcvt.cli.commands.common import choices_of, given_of, llc_of, pipeline_of
from ifcvt.cli.progress import Progress
from ifcvt.compilers.portable import portable
from ifcvt.inputs.builds import BuildCommand
from ifcvt.inputs.files import write_text
from ifcvt.inputs.given import Given, paths_of
from ifcvt.inputs.llvm_passes import NEED_NO_FRAME, OUTLINER
from ifcvt.inputs.model import LeftOut, Step, Subject
from ifcvt.inputs.outputs import refuse_to_replace_inputs
from ifcvt.inputs.sources import read_input, size_of
from ifcvt.jobs.checker import Checker
from ifcvt.jobs.checking import Checked, check_all
from ifcvt.jobs.choices import Choices
from ifcvt.jobs.executor import executor_for
from ifcvt.jobs.results import OK
from ifcvt.jobs.subjects import subjects_of
from ifcvt.reduce.fixture_text import fixture_text
from ifcvt.reduce.outlining import fellow_callers, with_fewest_others
from ifcvt.reduce.reducer import Reducer
from ifcvt.reduce.trials import CompilerUnderTest
from ifcvt.reports.text import printable


def _size_text(function: Function) -> str:
    return (
        f"{len(function.blocks):,} blocks, {sum(1 for _ in function.instructions()):,} instructions"
    )


def _only_input(arguments: Namespace, choices: Choices) -> Given | LeftOut:
    everything = given_of(arguments, has_compiler=bool(choices.llc))
    refuse_to_replace_inputs(arguments.output, (path for e in everything for path in paths_of(e)))
    if not choices.llc and any(isinstance(each, BuildCommand) for each in everything):
        raise InputError("to reduce, name the llc of the build's compiler with --llc")
    if len(everything) != 1:
        raise InputError("reduce takes one file, or one --entry of a build", arguments.input)
    return everything[0]


def _miscompiled(checked: Iterable[Checked]) -> list[Step]:
    """The steps at fault of one pass, smallest first."""
    steps = []
    for subject, result in checked:
        if isinstance(result, LeftOut):
            raise result.error
        if result.judgement.kind and isinstance(subject, Subject):
            steps.append(subject.steps[result.deciding_step])
    steps = [each for each in steps if each.passes == steps[0].passes]
    return sorted(steps, key=lambda each: size_of(each.before))


def _attempts(
    steps: list[Step], given: Given | LeftOut, choices: Choices, pipeline: Pipeline
) -> Iterator[tuple[CompilerUnderTest, Function]]:
    """Ways to repeat a fault on a function that stands alone, plainest first."""
    passes = steps[0].passes
    if not choices.llc:
        ours = CompilerUnderTest(None, replace(pipeline, passes=passes))
        yield from ((ours, portable(read_input(each.before))) for each in steps)
        return
    all_steps = []
    if passes[0] == OUTLINER:
        subjects = subjects_of(given, replace(choices, stage=OUTLINER, function=None))
        all_steps = [step for each in subjects for step in each.steps]
    llc = replace(choices.llc, stage=passes[0], extra=steps[0].llc_flags, most_crashes=2)
    for keeps_frame in (False, True) if passes[0] in NEED_NO_FRAME else (True,):
        for step in steps:
            compiler = CompilerUnderTest(llc, pipeline, fellow_callers(step, all_steps))
            yield compiler, portable(read_input(step.before), keeps_frame=keeps_frame)


def main(arguments: Namespace) -> int:
    llc, pipeline = llc_of(arguments, arguments.llc), pipeline_of(arguments)
    choices = replace(choices_of(arguments, llc), wants_own_passes=True)
    settings = Settings(arguments.seed, runs_when_proved=False, shrinks=False)
    given = _only_input(arguments, choices)
    with executor_for(arguments.jobs) as executor:
        steps = _miscompiled(check_all([given], choices, Checker(pipeline, settings), executor))
    if not steps:
        who = llc or "our own passes (name an LLVM with --llc)"
        cause = f"nothing in it is miscompiled by {who}, so there is nothing to reduce"
        raise InputError(cause, arguments.input)
    if not steps[0].passes:
        raise InputError(f"{llc} crashes before the pass, so there is no MIR", arguments.input)
    for compiler, original in _attempts(steps, given, choices, pipeline):
        if (trial := compiler.trial(original, settings)).judgement.kind:
            break
    else:
        cause = (
            f"{steps[0].passes[0]} miscompiles {steps[0].before.name} only with its IR module, "
            "or with state that MIR does not record"
        )
        raise InputError(cause, arguments.input)
    compiler = with_fewest_others(compiler, trial)
    with Progress() as progress:
        reducer = Reducer(
            compiler, trial, on_progress=lambda now: progress.update(0, _size_text(now))
        )
        reduced = compiler.trial(reducer.run().before, Settings(arguments.seed))
    write_text(
        arguments.output,
        fixture_text(compiler, reduced if reduced.judgement.kind else reducer.best),
    )
    summary = (
        f"{_size_text(trial.before)} -> {_size_text(reduced.before)} ({reducer.tried:,} candidates)"
    )
    print(printable(f"{original.name}: {summary}"), file=sys.stderr)
    return OK
