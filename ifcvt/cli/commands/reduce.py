import sys
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace
from itertools import repeat

from backend.errors import InputError
from backend.mir.model import Function
from emulator.verdict import Settings
from ifcvt.cli.commands.common import choices_of, given_of, llc_of, pipeline_of
from ifcvt.cli.progress import Progress
from ifcvt.compilers.portable import portable
from ifcvt.inputs.builds import BuildCommand
from ifcvt.inputs.files import write_text
from ifcvt.inputs.given import paths_of
from ifcvt.inputs.model import LeftOut, Step, Subject
from ifcvt.inputs.outputs import refuse_to_replace_inputs
from ifcvt.inputs.sources import read_input
from ifcvt.jobs.checker import Checker
from ifcvt.jobs.checking import check_all
from ifcvt.jobs.choices import Choices
from ifcvt.jobs.executor import executor_for
from ifcvt.jobs.results import OK
from ifcvt.reduce.fixture_text import fixture_text
from ifcvt.reduce.reducer import Reducer
from ifcvt.reduce.trials import CompilerUnderTest
from ifcvt.reports.text import printable


def _size_text(function: Function) -> str:
    return (
        f"{len(function.blocks):,} blocks, {sum(1 for _ in function.instructions()):,} instructions"
    )


def _miscompiled(arguments: Namespace, choices: Choices, checker: Checker) -> Iterator[Step]:
    """The first step at fault, of each function that has one."""
    everything = given_of(arguments, has_compiler=bool(choices.llc))
    refuse_to_replace_inputs(arguments.output, (path for e in everything for path in paths_of(e)))
    if not choices.llc and any(isinstance(each, BuildCommand) for each in everything):
        raise InputError("to reduce, name the llc of the build's compiler with --llc")
    if len(everything) != 1:
        raise InputError("reduce takes one file, or one --entry of a build", arguments.input)
    with executor_for(arguments.jobs) as executor:
        for subject, result in check_all(everything, choices, checker, executor):
            if isinstance(result, LeftOut):
                raise result.error
            if result.judgement.kind and isinstance(subject, Subject):
                yield subject.steps[result.deciding_step]


def main(arguments: Namespace) -> int:
    llc, pipeline = llc_of(arguments, arguments.llc), pipeline_of(arguments)
    choices = replace(choices_of(arguments, llc), wants_own_passes=True)
    settings = Settings(arguments.seed, runs_when_proved=False, shrinks=False)
    steps = list(_miscompiled(arguments, choices, Checker(pipeline, settings)))
    if not steps:
        who = llc or "our own passes (name an LLVM with --llc)"
        cause = f"nothing in it is miscompiled by {who}, so there is nothing to reduce"
        raise InputError(cause, arguments.input)
    passes = steps[0].passes
    if not passes:
        raise InputError(f"{llc} crashes before the pass, so there is no MIR", arguments.input)
    failing = [portable(read_input(each.before)) for each in steps if each.passes == passes]
    if llc:
        llc = replace(llc, stage=passes[0], extra=steps[0].llc_flags, most_crashes=2)
    compiler = CompilerUnderTest(llc, pipeline if llc else replace(pipeline, passes=passes))
    failing.sort(key=lambda each: len(list(each.instructions())))
    trials = zip(failing, compiler.trials(failing, repeat(settings)), strict=True)
    original, trial = next((each for each in trials if each[1].judgement.kind), (failing[0], None))
    if not trial:
        cause = f"{original.name} is miscompiled only together with its IR module or its frame"
        raise InputError(cause, arguments.input)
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
