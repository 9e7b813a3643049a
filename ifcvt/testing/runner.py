"""Run one fixture: its RUN lines, its expectations, and the judge."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from backend.analysis.verifier import verify
from backend.errors import InputError
from backend.ifconvert.plan import Decision
from backend.mir.model import Function
from backend.mir.target import Target
from backend.pipeline import Pipeline
from emulator.judge import judge
from emulator.verdict import Judgement, Kind, Settings, Verdict, unknown
from ifcvt.checking import Checker, Item, run_passes
from ifcvt.files import write_text
from ifcvt.llvm.driver import STAGES, Llc
from ifcvt.llvm.releases import Release
from ifcvt.llvm.stand_in import parse_invocation
from ifcvt.reports import text
from ifcvt.results import Result
from ifcvt.sources import Source, read_input, target_of_flags
from ifcvt.testing import check_lines, expectations
from ifcvt.testing.fixture import Fixture
from ifcvt.testing.run_lines import RunLine
from ifcvt.testing.update import Printed, updated_text

_DEFAULT_PASS = "-run-pass=if-converter"


@dataclass
class Outcome:
    file: str
    name: str
    problems: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)  # reports of `unknown` verdicts
    notes: list[str] = field(default_factory=list)

    @property
    def report(self) -> str:
        return text.printable("\n".join(dict.fromkeys(self.problems + self.doubts + self.notes)))


@dataclass
class _Conversion:
    before: Function
    after: Function | None
    judgement: Judgement
    decisions: list[Decision] = field(default_factory=list)


def report_of(before: Function, after: Function | None, judgement: Judgement) -> str:
    return text.plain(
        text.result_lines(Result.of(before, after, judgement, with_code=True))
    ).rstrip()


@dataclass(frozen=True)
class Runner:
    target: Target = Target()
    function: str | None = None
    release: Release | None = None
    fault: str | None = None
    seed: int = 0
    update: bool = False

    def _by_our_passes(self, fixture: Fixture, run: RunLine) -> tuple[list[_Conversion], str]:
        try:
            invocation = parse_invocation(run.flags)
            of_the_run = invocation.pipeline()
        except InputError as error:
            raise InputError(error.cause, fixture.file, run.line) from None
        source = Source.of_text(
            fixture.text, fixture.file, invocation.target.overridden_by(self.target)
        )
        conversions = []
        for before in source.module().functions:
            pipeline = fixture.pipeline(before.name, of_the_run, self.fault)
            conversions.append(self._convert(fixture, before, pipeline))
        invocation.input = fixture.file
        functions = [each.after or each.before for each in conversions]
        return conversions, invocation.output(source.preamble, functions) if run.checks else ""

    def _convert(self, fixture: Fixture, before: Function, pipeline: Pipeline) -> _Conversion:
        if any(each.text != "none" for each in fixture.expected(before.name, "FAULT")):
            return _Conversion(before, before, Judgement(Verdict.UNCHANGED))  # invalid on purpose
        for fault in verify(before) if pipeline.verify_each else ():
            if not fault.tolerated:
                reason = f"the verifier rejects the input: {fault}"
                return _Conversion(
                    before, None, Judgement(Verdict.MISCOMPILED, Kind(fault.kind), reason)
                )
        done = run_passes(pipeline, before)
        if isinstance(done, Judgement):
            return _Conversion(before, None, done)
        judgement = judge(before, done.function, Settings(self.seed))
        return _Conversion(before, done.function, judgement, done.decisions)

    def _by_llc(
        self, fixture: Fixture, run: RunLine, release: Release
    ) -> tuple[list[_Conversion], str]:
        """The RUN line gives the output to check, and a second run of llc the pair to judge."""
        ours = target_of_flags(" ".join(run.flags))
        triple = (
            []
            if ours.triple or "target triple" in fixture.text
            else ["-mtriple=armv7-linux-gnueabihf"]
        )
        done = Llc(release).run(fixture.text, [*run.flags, *triple]) if run.checks else None
        if done and done.status and not done.died:
            raise InputError(f"llc {release.version} {done.how_it_failed}", fixture.file, run.line)
        named = " ".join(run.flags)
        stage = next(
            (
                each
                for each in reversed(STAGES)
                if f"pass={each}" in named.replace("pass ", "pass=")
            ),
            "if-converter",
        )
        stage = "thumb2-it" if "start-after=if-converter" in named else stage
        switches = tuple(each for each in run.flags if "ifcvt" in each)
        source = Source.of_text(fixture.text, fixture.file, ours.overridden_by(self.target))
        conversions = []
        for given, converted in Llc(release, stage, switches).on_mir(source, None):
            before = read_input(given)
            other = Checker().other_side(before, Item(given, converted, []))
            if isinstance(other, Judgement):
                conversions.append(_Conversion(before, None, other))
            else:
                conversions.append(
                    _Conversion(before, other, judge(before, other, Settings(self.seed)))
                )
        return conversions, done.output if done else ""

    def _weigh(self, fixture: Fixture, conversion: _Conversion, outcome: Outcome) -> None:
        before, after, judgement = conversion.before, conversion.after, conversion.judgement
        name, problems = before.name, outcome.problems
        # The verdict that a fixture expects, like its shapes, describes our passes.
        is_foreseen = not self.release and bool(fixture.expected(name, "VERDICT"))
        unmet = list(expectations.verdict_problems(fixture, name, judgement)) if is_foreseen else []
        problems += unmet
        if not judgement.passed and (unmet or not is_foreseen or self.update):
            listed = outcome.doubts if judgement.verdict is Verdict.UNKNOWN else problems
            listed.append(report_of(before, after, judgement))
        if not self.release:
            problems += expectations.decision_problems(fixture, name, conversion.decisions)
            parts = fixture.pipeline(name, Pipeline(), self.fault).parts
            problems += expectations.input_problems(fixture, before, parts)
        sides = {"input": before} | ({"output": after} if after and judgement.passed else {})
        problems += expectations.result_problems(fixture, name, sides)

    def _runs(self, fixture: Fixture, flags: list[str]) -> Iterator[RunLine]:
        has_checks = bool(check_lines.directive_pattern(["CHECK"]).search(fixture.text))
        runs = fixture.runs or [RunLine(1, flags or [_DEFAULT_PASS], [[]] * has_checks)]
        if self.update and not any(run.checks for run in runs):
            runs = [replace(runs[0], checks=[[]]), *runs[1:]]
        # With options of ours, the check lines describe what llc cannot be asked to do.
        is_ours = any(fixture.expected(name, "OPTIONS") for name in fixture.source.functions)
        if self.release and is_ours and self.update:
            raise InputError("it has OPTIONS, so llc cannot update it", fixture.file)
        return (replace(run, checks=[]) if self.release and is_ours else run for run in runs)

    def outcomes(self, path: str, flags: list[str]) -> list[Outcome]:
        """One for each function. `flags` stand in for a missing RUN line."""
        fixture = Fixture.of_file(path, self.target)
        outcomes = {name: Outcome(fixture.file, name) for name in fixture.source.functions}
        printed: Printed = []
        for run in self._runs(fixture, flags):
            if self.release:
                conversions, output = self._by_llc(fixture, run, self.release)
            else:
                conversions, output = self._by_our_passes(fixture, run)
            for each in conversions:
                self._weigh(fixture, each, outcomes[each.before.name])
            for words in run.checks:
                options = check_lines.options_of(words, fixture.file, run.line)
                printed.append((options.check_prefixes, output))
                for name, complaint in check_lines.failures(fixture, options, output).items():
                    outcomes[name].problems += [complaint] * (not self.update)
                    before = read_input(fixture.source.functions[name])
                    expected = check_lines.spelled_out(fixture, options, before)
                    judgement = judge(before, expected) if expected else unknown("")
                    if judgement.kind is Kind.WRONG_CODE:
                        heading = f"The {'old ' * self.update}check lines expect wrong code:\n"
                        outcomes[name].notes.append(
                            heading + report_of(before, expected, judgement)
                        )
        if self.update:
            _update(fixture, printed, list(outcomes.values()))
        return [each for name, each in outcomes.items() if self.function in (None, name)]


def _update(fixture: Fixture, printed: Printed, outcomes: list[Outcome]) -> None:
    if failed := [each for each in outcomes if each.problems or each.doubts]:
        failed[0].notes.append(
            f"{fixture.file} was not updated: only code that passes is recorded."
        )
    elif not all("\nbody:" in output for _, output in printed) or not os.path.isfile(fixture.file):
        raise InputError("--update needs a file whose RUN lines print MIR", fixture.file)
    else:
        write_text(fixture.file, updated_text(fixture, printed))
