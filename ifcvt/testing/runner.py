"""Run one fixture: its RUN lines, its expectations, and the judge."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from backend.errors import InputError, errors_at
from backend.mir.target import Target
from backend.pipeline import Pipeline
from emulator.judge import judge
from emulator.verdict import Kind, Settings, Verdict
from ifcvt.compilers.releases import Release
from ifcvt.inputs.files import read_text, write_text
from ifcvt.inputs.model import ALL_FUNCTIONS
from ifcvt.inputs.unread import read_input
from ifcvt.reports import text
from ifcvt.testing import check_lines, expectations
from ifcvt.testing.filecheck.directives import CheckLine, read_check_lines, used_prefixes
from ifcvt.testing.filecheck.options import FileCheckOptions
from ifcvt.testing.fixture import Fixture
from ifcvt.testing.run_lines import CheckCommand, FixtureRun, unmet_condition, xfail_line
from ifcvt.testing.subjects import JudgedFunction, by_llc, by_our_passes
from ifcvt.testing.update import Printed, updated_text

_DEFAULT_PASS = "-run-pass=if-converter"


@dataclass
class FixtureOutcome:
    file: str
    name: str
    problems: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)  # reports of `unknown` and `tested` verdicts
    notes: list[str] = field(default_factory=list)

    @property
    def report(self) -> str:
        return text.printable("\n".join(dict.fromkeys(self.problems + self.doubts + self.notes)))


@dataclass(frozen=True)
class Runner:
    target: Target = Target()
    function: str | None = None
    release: Release | None = None
    fault: str | None = None
    seed: int = 0
    update: bool = False
    accepts_tested: bool = False

    def _weigh(self, fixture: Fixture, conversion: JudgedFunction, outcome: FixtureOutcome) -> None:
        before, after, judgement = conversion.before, conversion.after, conversion.judgement
        name, problems = before.name, outcome.problems
        # The verdict that a fixture expects, like its shapes, describes our passes.
        is_foreseen = not self.release and bool(fixture.expected(name, "VERDICT"))
        unmet = list(expectations.verdict_problems(fixture, name, judgement)) if is_foreseen else []
        problems += unmet
        is_asked_for = self.accepts_tested or any(
            Verdict.TESTED in each.text for each in fixture.expected(name, "VERDICT")
        )
        passes = judgement.passed or (judgement.verdict is Verdict.TESTED and is_asked_for)
        if not passes and (unmet or not is_foreseen or self.update):
            listed = problems if judgement.kind else outcome.doubts
            listed.append(text.report_of(before, after, judgement).rstrip())
        if not self.release and fixture.directives[name]:
            problems += expectations.decision_problems(fixture, name, conversion.decisions)
            parts = fixture.pipeline(name, Pipeline(), self.fault).parts
            problems += expectations.input_problems(fixture, before, parts)
        sides = {"input": before} | ({"output": after} if after and passes else {})
        problems += expectations.result_problems(fixture, name, sides)

    def _match(
        self,
        fixture: Fixture,
        check: CheckCommand,
        output: str,
        outcomes: dict[str, FixtureOutcome],
    ) -> None:
        try:
            with errors_at(fixture.file, check.line):
                lines = read_check_lines(fixture.text, check.options)
        except InputError:
            if self.update:
                return  # they are about to be replaced
            raise
        for name, complaint in check_lines.failures(fixture, lines, check.options, output).items():
            excuse = unmet_condition(fixture.text, fixture.file)
            listed = outcomes[name].doubts if excuse else outcomes[name].problems
            if not self.update:
                listed.append(f"{complaint}\n{excuse}".rstrip())
            outcomes[name].notes += _wrong_expectation(fixture, lines, name)

    def _runs(self, fixture: Fixture, flags: list[str]) -> Iterator[FixtureRun]:
        plain = CheckCommand(FileCheckOptions(), 1)
        runs = fixture.runs
        if not runs:
            has_checks = "CHECK" in fixture.text and used_prefixes(fixture.text, FileCheckOptions())
            runs = [FixtureRun(1, flags or [_DEFAULT_PASS], [plain] if has_checks else [])]
        if self.update and not any(run.checks for run in runs):
            runs = [replace(runs[0], checks=[plain]), *runs[1:]]
        # With options of ours, the check lines describe what llc cannot be asked to do.
        is_ours = any(fixture.expected(name, "OPTIONS") for name in fixture.source.functions)
        if self.release and is_ours and self.update:
            raise InputError("it has OPTIONS, so llc cannot update it", fixture.file)
        return (replace(run, checks=[]) if self.release and is_ours else run for run in runs)

    def outcomes(self, path: str, flags: list[str]) -> list[FixtureOutcome]:
        """One for each function. `flags` stand in for a missing RUN line."""
        try:
            fixture = Fixture.of_file(path, self.target)
            return self._outcomes(fixture, flags)
        except InputError as error:
            excuse = os.path.isfile(path) and unmet_condition(read_text(path), path)
            if not excuse or self.update:
                raise
            return [FixtureOutcome(path, ALL_FUNCTIONS, doubts=[f"{error}\n{excuse}"])]

    def _outcomes(self, fixture: Fixture, flags: list[str]) -> list[FixtureOutcome]:
        outcomes = {name: FixtureOutcome(fixture.file, name) for name in fixture.source.functions}
        printed: Printed = []
        xfail = xfail_line(fixture.text, fixture.file)
        settings = Settings(self.seed)
        for run in self._runs(fixture, flags):
            if self.release:
                conversions, output = by_llc(fixture, run, self.target, settings, self.release)
            else:
                conversions, output = by_our_passes(fixture, run, self.target, settings, self.fault)
            for each in conversions:
                self._weigh(fixture, each, outcomes[each.before.name])
            for check in run.checks:
                printed.append((check.options, given := (output if check.gets_output else "")))
                self._match(fixture, check, given, outcomes)
        if self.update:
            _update(fixture, printed, list(outcomes.values()))
        elif xfail:
            _expect_failure(f"{fixture.file}:{xfail}", list(outcomes.values()))
        return [each for name, each in outcomes.items() if self.function in (None, name)]


def _wrong_expectation(fixture: Fixture, lines: list[CheckLine], name: str) -> Iterator[str]:
    before = read_input(fixture.source.functions[name])
    expected = check_lines.spelled_out(fixture, lines, before)
    if expected and (judgement := judge(before, expected)).kind is Kind.WRONG_CODE:
        report = text.report_of(before, expected, judgement).rstrip()
        yield f"The check lines expect wrong code:\n{report}"


def _expect_failure(place: str, outcomes: list[FixtureOutcome]) -> None:
    """As for lit, it is the file as a whole that must fail."""
    if failed := [each for each in outcomes if each.problems]:
        for each in failed:
            each.problems, each.notes = [], [f"{place}: it fails, as XFAIL expects"]
    elif not any(each.doubts for each in outcomes):
        for each in outcomes:
            each.problems.append(f"{place}: XFAIL expects a failure, but all of the file passes")


def _update(fixture: Fixture, printed: Printed, outcomes: list[FixtureOutcome]) -> None:
    if failed := [each for each in outcomes if each.problems or each.doubts]:
        failed[0].notes.append(
            f"{fixture.file} was not updated: only code that passes is recorded."
        )
    elif not all("\nbody:" in output for _, output in printed) or not os.path.isfile(fixture.file):
        raise InputError("--update needs a file whose RUN lines print MIR", fixture.file)
    else:
        write_text(fixture.file, updated_text(fixture, printed))
        for each in outcomes:
            if each.notes:
                each.notes.append("They have been replaced.")
