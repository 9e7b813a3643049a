import sys
from argparse import Namespace
from dataclasses import replace
from itertools import repeat

from backend.errors import InputError
from backend.mir.model import Function
from emulator.verdict import Settings, Verdict
from ifcvt.cli.commands.common import pipeline_of, request_of
from ifcvt.cli.progress import Progress
from ifcvt.compilers.portable import portable
from ifcvt.inputs.files import write_text
from ifcvt.inputs.sources import read_input
from ifcvt.inputs.units import Unit
from ifcvt.jobs.checking import Checker
from ifcvt.jobs.results import OK
from ifcvt.reduce.cases import fixture_text
from ifcvt.reduce.oracle import Oracle
from ifcvt.reduce.reducer import Reducer
from ifcvt.reports.text import printable


def _size_text(function: Function) -> str:
    return (
        f"{len(function.blocks):,} blocks, {sum(1 for _ in function.instructions()):,} instructions"
    )


def main(arguments: Namespace) -> int:
    request, pipeline = request_of(arguments), pipeline_of(arguments)
    settings = Settings(arguments.seed, runs_when_proved=False, shrinks=False)
    checker = Checker(pipeline, settings)
    failing = []
    for item in request.items_of(Unit(arguments.input)):
        result = checker.check(item if request.llc else item._replace(after=None))
        if isinstance(result, InputError):
            raise result
        if result.judgement.verdict is Verdict.MISCOMPILED:
            failing.append(portable(read_input(item.before)))
    if not failing:
        raise InputError(
            "nothing in it is miscompiled, so there is nothing to reduce", arguments.input
        )

    llc = request.llc
    if llc and not arguments.input.endswith((".mir", ".txt", ".ll", "-")):
        llc = replace(llc, extra=())  # they were clang's, and are now in the function's target
    oracle = Oracle(llc and replace(llc, most_crashes=2), pipeline)
    failing.sort(key=lambda each: len(list(each.instructions())))
    trials = zip(failing, oracle.trials(failing, repeat(settings)), strict=True)
    original, trial = next((each for each in trials if each[1].judgement.kind), (failing[0], None))
    if not trial:
        cause = f"{original.name} is miscompiled only together with its IR module or its frame"
        raise InputError(cause, arguments.input)
    with Progress() as progress:
        reducer = Reducer(
            oracle, trial, on_progress=lambda now: progress.update(0, _size_text(now))
        )
        reduced = oracle.trial(reducer.run().before, Settings(arguments.seed))
    write_text(
        arguments.output, fixture_text(oracle, reduced if reduced.judgement.kind else reducer.best)
    )
    summary = (
        f"{_size_text(trial.before)} -> {_size_text(reduced.before)} ({reducer.tried:,} candidates)"
    )
    print(printable(f"{original.name}: {summary}"), file=sys.stderr)
    return OK
