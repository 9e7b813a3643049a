import json
import sys
from argparse import Namespace
from collections import Counter

from backend.errors import InputError
from emulator.verdict import Coverage, Settings, Verdict
from ifcvt.cli.commands.common import pipeline_of, request_of
from ifcvt.cli.main import complain
from ifcvt.cli.progress import Progress
from ifcvt.inputs.files import write_text
from ifcvt.inputs.units import units_of
from ifcvt.jobs.checking import Checker, check_all
from ifcvt.jobs.executor import executor_for
from ifcvt.jobs.results import BAD_INPUT, Result, exit_status
from ifcvt.reports import text

_FEW = 10  # so few functions that all are listed


def _totals(results: list[Result]) -> list[text.Line]:
    coverage = Coverage()
    for each in (result.judgement.coverage for result in results):
        coverage.predicated += each.predicated
        coverage.both_ways += each.both_ways
        coverage.runs += each.runs
    return text.totals_lines(Counter(each.judgement.verdict for each in results), coverage)


def main(arguments: Namespace) -> int:
    request = request_of(arguments)
    checker = Checker(
        pipeline_of(arguments), Settings(arguments.seed, arguments.runs), bool(arguments.html)
    )
    units = units_of(arguments.input, arguments.after, compiles=bool(request.llc))
    numbers = {unit.path: index for index, unit in enumerate(units)}
    prints = "-" not in (arguments.markdown, arguments.html)
    results: list[Result] = []
    unlisted: list[Result] = []
    errors = 0
    with (
        executor_for(arguments.jobs, arguments.scheduler) as executor,
        Progress(len(units) if len(units) > 1 else None) as progress,
    ):
        for result in check_all(request.items(units, executor), checker, executor):
            if isinstance(result, InputError):
                progress.clear()
                complain(result)
                errors += 1
                continue
            results.append(
                result if arguments.html or arguments.markdown else result.without_code()
            )
            is_routine = result.judgement.verdict in (Verdict.PROVED, Verdict.UNCHANGED)
            if prints and (arguments.json or arguments.verbose or not is_routine):
                if sys.stdout.isatty():
                    progress.clear()
                if arguments.json:
                    print(json.dumps(result.as_json()))
                else:
                    text.show(text.result_lines(result))
            elif len(results) <= _FEW:
                unlisted.append(result)
            progress.update(numbers.get(result.file, 0), f"{len(results):,} functions judged")
    if not results and not errors and arguments.function:
        raise InputError(f"there is no function named {arguments.function}", arguments.input)
    if prints and not arguments.json and (results or not errors):
        for result in unlisted if len(results) <= _FEW else ():
            text.show(text.result_lines(result))
        text.show(_totals(results))
    if arguments.markdown and results:
        from ifcvt.reports.markdown import markdown_report

        write_text(arguments.markdown, markdown_report(results, request.llc))
    if arguments.html and results:
        from ifcvt.reports.html import html_report

        write_text(arguments.html, html_report(results))
    verdicts = {each.judgement.verdict for each in results}
    return BAD_INPUT if errors else exit_status(verdicts, arguments.accept)
