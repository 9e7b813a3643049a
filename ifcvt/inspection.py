"""One whole `check`, from paths and options to reports. The command and the API both run this."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from backend.errors import InputError
from emulator.link.ledger import Fate
from ifcvt.driver.baseline import Baseline
from ifcvt.driver.checking import Check
from ifcvt.driver.options import Options
from ifcvt.driver.results import Result, Summary
from ifcvt.inputs.files import write_text
from ifcvt.inputs.given import Given, paths_of, with_all_run_lines
from ifcvt.inputs.manifests import hashed
from ifcvt.inputs.model import LeftOut
from ifcvt.inputs.problems import explained
from ifcvt.reports import formats

_MOST_CODE_KEPT = 30 << 20  # characters, of functions that passed. A page draws less than that


class Listener:
    """Hears what becomes of each part of the input, as soon as that is known."""

    def add(self, part: Result | LeftOut) -> None:
        pass

    def advance(self, opened: int, done: int, inputs: int) -> None:
        """So many of the inputs have been read or compiled, and so many wholly judged."""


def _is_of_another_program(summary: Summary) -> bool:
    """Its code would all be foreign, and no baseline is to make a pass of that."""
    is_failed = any(not each.can_be_accepted for each in summary.findings)
    is_dropped = all(each.in_image in (Fate.DROPPED, Fate.REPLACED) for each in summary.results)
    return (
        bool(summary.results)
        and not summary.in_image
        and (is_dropped or summary.passed)
        and not is_failed
    )


class Inspection:
    def __init__(self, options: Options, listener: Listener | None = None) -> None:
        self.summary = Summary(accept=options.accept, options=options.bearing_on_verdicts())
        self._options, self._listener = options, listener or Listener()
        self._baseline: Baseline | None = None
        self._room = _MOST_CODE_KEPT

    def _add(self, part: Result | LeftOut) -> None:
        if isinstance(part, Result) and part.judgement.passed:
            self._room -= part.size_of_code
            part = part if self._room > 0 else part.without_code()
        if self._baseline and not self.summary.passes(part):
            part = self._baseline.applied_to(part)
        self.summary.add(part)
        self._listener.add(part)

    @contextmanager
    def keeping_verdicts(self, file: str) -> Iterator[None]:
        """What goes wrong later must not hide a miscompile that is already found."""
        try:
            yield
        except BrokenPipeError:
            raise
        except Exception as error:
            with suppress(OSError):
                self._add(LeftOut.of_error(explained(error), file))

    def _given(self, first: str, second: str | None) -> list[Given | LeftOut]:
        try:
            return with_all_run_lines(self._options.given(first, second))
        except InputError as error:
            if not error.file:
                raise
            return [LeftOut.of_error(error, error.file)]

    def _settle(self, baseline: Baseline, everything: list[Given | LeftOut]) -> None:
        options, summary = self._options, self.summary
        files = [paths_of(each)[-1] for each in everything] if options.entry else None
        image = options.image if summary.account and not summary.account.is_partial else None
        summary.stale = baseline.stale(options.function, files, image) if summary.results else []
        if options.update_baseline and summary.results:
            write_text(baseline.path, baseline.text_without(summary.stale))
            summary.is_baseline_updated = True
        summary.files.append(hashed("baseline", baseline.path))

    def run(self, first: str, second: str | None = None) -> Summary:
        """Raises `InputError` for options that make no sense. Bad input is in the summary."""
        options = self._options
        named = (first, second, options.image, options.flash, options.map, options.baseline)
        inputs = list(filter(None, named))
        formats.remove_earlier_reports(options, inputs)
        if options.update_baseline and not options.baseline:
            raise InputError("--update-baseline needs the file's name: give --baseline FILE")
        everything = self._given(first, second)
        formats.protect_files(options, inputs + [e for each in everything for e in paths_of(each)])
        try:
            if options.baseline:
                self._baseline = Baseline(options.baseline, is_updated=options.update_baseline)
            check = Check(everything, options)
        except InputError as error:
            self.summary.add(LeftOut.of_error(error, first))
            self._write_reports()
            raise
        self._judge(check, everything, first)
        if self._baseline:
            with self.keeping_verdicts(self._baseline.path):
                self._settle(self._baseline, everything)
        self._write_reports()
        return self.summary

    def _write_reports(self) -> None:
        for name, path in formats.wanted(self._options).items():
            with self.keeping_verdicts(path):
                write_text(path, formats.render(name, self.summary, self._options))

    def _judge(self, check: Check, everything: list[Given | LeftOut], first: str) -> None:
        options, summary = self._options, self.summary
        if check.shipped:
            summary.files += check.shipped.files
        summary.from_cache = opened = check.from_cache
        done = 0

        def on_opened() -> None:
            nonlocal opened
            opened += 1
            self._listener.advance(opened, done, len(everything))

        with self.keeping_verdicts(first), closing(check.units(on_opened)) as units:
            for done, unit in enumerate(units):
                summary.account = unit.account
                for part in unit.results:
                    self._add(part)
                    self._listener.advance(opened, done, len(everything))
            if not summary.results and not summary.left_out:
                raise InputError("there is nothing to judge in it")
            if options.image and _is_of_another_program(summary):
                raise InputError("none of the functions that were judged is in it", options.image)
