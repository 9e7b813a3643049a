import textwrap
from argparse import Namespace
from collections import Counter
from functools import partial

from backend.errors import InputError
from ifcvt.cli.commands.common import options_of
from ifcvt.cli.errors import complain
from ifcvt.cli.progress import Progress
from ifcvt.compilers import releases
from ifcvt.compilers.pipelines import parts_with
from ifcvt.driver.executor import executor_for
from ifcvt.driver.results import BAD_INPUT, FAILED, OK, UNSURE
from ifcvt.inputs.files import files_under
from ifcvt.inputs.names import counted, no_such_function
from ifcvt.inputs.sources import Source
from ifcvt.reports import text
from ifcvt.testing.recorded import run_file
from ifcvt.testing.runner import FixtureOutcome, Runner

_STYLES = {"passed": "green", "failed": "bold red", "unknown": "yellow"}


def _show(outcome: FixtureOutcome, status: str) -> None:
    heading = [
        (f"{outcome.file}: ", ""),
        (outcome.name, "bold"),
        (": ", ""),
        (status, _STYLES[status]),
    ]
    text.show(
        [heading, *([[(textwrap.indent(outcome.report, "  "), "")], []] if outcome.report else [])]
    )


def main(arguments: Namespace) -> int:
    if arguments.fault and arguments.llc:
        raise InputError("--fault changes our own passes, which do not run here")
    parts_with(arguments.fault)
    release = releases.find(arguments.llc) if arguments.llc else None
    runner = Runner(
        options_of(arguments).target,
        arguments.function,
        release,
        arguments.fault,
        arguments.seed,
        arguments.update,
        accepts_tested=bool(arguments.accept),
    )
    files = list(
        dict.fromkeys(each for path in arguments.paths for each in files_under(path, (".mir",)))
    )
    counts: Counter[str] = Counter()
    errors = 0
    with executor_for(arguments.jobs) as executor, Progress(len(files)) as progress:
        for done, (file, answer) in enumerate(executor.map(partial(run_file, runner), files), 1):
            if isinstance(answer, InputError):
                progress.clear()
                complain(answer)
                errors += 1
                continue
            died = [
                FixtureOutcome(file, "(all functions)", doubts=["the process that ran it died"])
            ]
            for outcome in died if answer is None else answer:
                status = "failed" if outcome.problems else "unknown" if outcome.doubts else "passed"
                counts[status] += 1
                if outcome.report or arguments.verbose:
                    progress.clear()
                    _show(outcome, status)
            progress.update(done, f"{counts.total():,} functions")
    if not counts and not errors:
        sources = (Source.of_file(each, runner.target) for each in files if each != "-")
        raise no_such_function(arguments.function, (name for e in sources for name in e.functions))
    totals = [f"{counts[each]:,} {each}" for each in _STYLES if counts[each]]
    if errors:
        totals.append(f"{counted(errors, 'file')} could not be run")
    print(", ".join(totals))
    if counts["failed"]:
        return FAILED
    return BAD_INPUT if errors else UNSURE if counts["unknown"] else OK
