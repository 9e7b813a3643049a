import json
import sys
from argparse import Namespace
from collections import Counter
from itertools import islice

from backend.errors import InputError
from ifcvt.cli.commands.common import options_of
from ifcvt.cli.errors import complain
from ifcvt.cli.progress import Progress
from ifcvt.driver.options import Options
from ifcvt.driver.results import Result, Summary
from ifcvt.inputs.model import LeftOut, Maker, Omission
from ifcvt.inputs.names import counted
from ifcvt.inspection import Inspection, Listener
from ifcvt.reports import formats, text

_FEW_DIFFERENCES = 3
_FEW = 10  # so few functions that all are listed


def _suits_a_baseline(finding: Result | LeftOut) -> bool:
    is_of_a_build = bool(finding.manifest and finding.manifest.folder)
    is_foreign = isinstance(finding, LeftOut) and finding.why is Omission.FOREIGN
    return (is_of_a_build or is_foreign) and finding.can_be_accepted


def _may_be_one_of_many(result: Result) -> bool:
    """All functions of a stale object have one reason, and so have most of a lone listing."""
    is_alone = result.origin is not None and result.origin.maker is Maker.LISTING
    return (result.is_unshipped or is_alone) and not result.judgement.kind


class _Printer(Listener):
    def __init__(self, options: Options, progress: Progress, *, as_json: bool) -> None:
        self._options, self._progress, self._as_json = options, progress, as_json
        self._prints = "-" not in formats.wanted(options).values()
        self._is_terse = not (as_json or options.verbose)
        self._judged = self._unsaid = 0
        self._said: tuple[str, str] | None = None
        self._differences = Counter[str]()  # by file
        self._unlisted: list[Result] = []

    def add(self, part: Result | LeftOut) -> None:
        self._judged += isinstance(part, Result)
        if isinstance(part, LeftOut) and part.why is Omission.ERROR:
            self._progress.clear()
            complain(part.error)
        if isinstance(part, LeftOut) and part.why.is_harmless and self._is_terse:
            return  # the totals count it
        is_routine = isinstance(part, Result) and part.judgement.passed and not part.notes
        if isinstance(part, Result) and is_routine and self._is_terse:
            if self._judged <= _FEW:
                self._unlisted.append(part)
        elif self._prints:
            if sys.stdout.isatty():
                self._progress.clear()
            if not self._repeats(part):
                self._print(part)
            sys.stdout.flush()

    def advance(self, opened: int, done: int, inputs: int) -> None:
        self._progress.total = 2 * inputs if inputs > 1 else None
        files = f"{opened:,} of {inputs:,} files read, " if inputs > 1 else ""
        self._progress.update(opened + done, f"{files}{self._judged:,} functions judged")

    def _repeats(self, part: Result | LeftOut) -> bool:
        """What holds for many functions alike is said once for each file."""
        if not self._is_terse:
            return False
        said = None
        if isinstance(part, Result) and _may_be_one_of_many(part):
            said = part.file, part.judgement.reason
        elif isinstance(part, LeftOut) and part.why is Omission.DIFFERS:
            self._differences[part.file] += 1
            if self._differences[part.file] >= _FEW_DIFFERENCES:
                said = part.file, part.why
        if said and said == self._said:
            self._unsaid += 1
            return True
        self._count_the_unsaid()
        self._said = said
        return False

    def _count_the_unsaid(self) -> None:
        if self._unsaid:
            text.show([[(f"  and likewise for {self._unsaid:,} more of its functions", "yellow")]])
        self._unsaid = 0

    def _print(self, part: Result | LeftOut) -> None:
        is_verbose = self._options.verbose
        if self._as_json:
            from ifcvt.reports.rows import as_json

            print(json.dumps(as_json(part)))
        elif part.is_accepted and not is_verbose:
            text.show([[(text.accepted_text(part), "dim")]])
        elif isinstance(part, Result):
            text.show(text.result_lines(part) + (text.step_lines(part) if is_verbose else []))
        elif part.why is not Omission.ERROR:
            text.show([[(text.left_out_text(part), "yellow")]])

    def finish(self, summary: Summary) -> None:
        if not self._prints or self._as_json:
            sys.stderr.write(text.plain(text.baseline_lines(summary)))
        elif not summary.results:
            harmless = (e for e in summary.left_out if e.why.is_harmless and self._is_terse)
            for part in islice(harmless, _FEW):
                self._print(part)
        else:
            self._count_the_unsaid()
            for result in self._unlisted if self._judged <= _FEW else ():
                self._print(result)
            text.show(text.totals_lines(summary) + text.baseline_lines(summary))
            if not summary.has_baseline and any(map(_suits_a_baseline, summary.findings)):
                text.show([[("to accept findings, give --baseline FILE --update-baseline", "dim")]])
            if count := summary.from_cache:
                sys.stdout.flush()
                print(f"from the cache: {counted(count, 'file')}", file=sys.stderr)


def main(arguments: Namespace) -> int:
    options = options_of(arguments)
    if arguments.json and "-" in formats.wanted(options).values():
        raise InputError("--json takes standard output, so give the other report a file")
    with Progress() as progress:
        printer = _Printer(options, progress, as_json=arguments.json)
        inspection = Inspection(options, printer)
        summary = inspection.run(arguments.input, arguments.after)
    if not summary.results and not summary.omissions[Omission.ERROR]:
        complain(InputError("nothing in it could be judged", arguments.input))
    with inspection.keeping_verdicts(arguments.input):
        printer.finish(summary)
    return summary.status
