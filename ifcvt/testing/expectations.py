"""Compare what happened to a function with what its `EXPECT-` comments say."""

from collections.abc import Iterator

from backend.errors import InputError, errors_at
from backend.ifconvert.plan import Decision, Refusal, Shape
from backend.mir.model import Function
from backend.pipeline import Parts
from backend.verify.verifier import verify
from emulator.code.program import Program
from emulator.run.input_syntax import parse_settings, settings_of
from emulator.run.inputs import Inputs
from emulator.run.single import Run, run_program
from emulator.verdict import Judgement, Kind, Verdict
from ifcvt.reports.analysis import analysis_text
from ifcvt.testing.fixture import Directive, Fixture

_NAMES = {
    "VERDICT": [*Verdict, *Kind],
    "SHAPE": [each.value for each in Shape],
    "REFUSAL": [each.value for each in Refusal],
}


def _words(fixture: Fixture, directive: Directive) -> list[str]:
    words = directive.text.replace(",", " ").split()
    for word in words or [""]:
        if word not in _NAMES[directive.name]:
            choices = ", ".join(_NAMES[directive.name])
            cause = f"unknown {directive.name.lower()} '{word}': choose from {choices}"
            raise InputError(cause, fixture.file, directive.line)
    return words


def _unmet(fixture: Fixture, directive: Directive, found: str) -> str:
    return f"{fixture.file}:{directive.line}: expected {directive.text}, but {found}"


def verdict_problems(fixture: Fixture, name: str, judgement: Judgement) -> Iterator[str]:
    for directive in fixture.expected(name, "VERDICT"):
        if not {judgement.verdict, judgement.kind}.issuperset(_words(fixture, directive)):
            yield _unmet(
                fixture, directive, f"it is {judgement.verdict} {judgement.kind or ''}".rstrip()
            )


def decision_problems(fixture: Fixture, name: str, decisions: list[Decision]) -> Iterator[str]:
    outcomes = [each.outcome.value for each in decisions]
    for directive in fixture.expected(name, "SHAPE") + fixture.expected(name, "REFUSAL"):
        words = _words(fixture, directive)
        if any(outcomes.count(word) < words.count(word) for word in words):
            found = "; ".join(map(str, decisions)) or "it has no conditional branch"
            yield _unmet(fixture, directive, found)


def input_problems(fixture: Fixture, function: Function, parts: Parts) -> Iterator[str]:
    """Of the verifier and the analyses, which look at the input alone."""
    for directive in fixture.expected(function.name, "FAULT"):
        faults = [
            f"{each.kind}: {each}"
            for each in verify(function, parts.ssa_rules)
            if not each.tolerated
        ]
        is_met = (
            not faults if directive.text == "none" else any(directive.text in e for e in faults)
        )
        if not is_met:
            yield _unmet(fixture, directive, f"the verifier finds {'; '.join(faults) or 'nothing'}")
    for directive in fixture.expected(function.name, "ANALYSIS"):
        analysis = analysis_text(function, parts)
        if directive.text not in map(str.strip, analysis.split("\n")):
            yield _unmet(fixture, directive, f"that is no line of the analysis of {analysis}")


def _as_it_came_out(run: Run, wanted: Inputs) -> Inputs:
    """The same places as in `wanted`, with the values that the run left there."""
    state = run.outcome.state
    memory = {address: run.word(address) & 0xFF for address in wanted.memory}
    return Inputs(0, {index: state[index] for index in wanted.words}, memory)


def result_problems(fixture: Fixture, name: str, sides: dict[str, Function]) -> Iterator[str]:
    for directive in fixture.expected(name, "RESULT"):
        given, _, results = directive.text.replace(",", " ").partition("->")
        with errors_at(fixture.file, directive.line):
            inputs, wanted = parse_settings(given.split()), parse_settings(results.split())
            if wanted.results or wanted == Inputs():
                raise InputError(
                    "expected inputs, '->' and outputs, as in 'r0=1 -> r0=2 [0x1000]=7'"
                )
        for side, function in sides.items():
            run = run_program(Program(function), inputs)
            found = _as_it_came_out(run, wanted)
            if not run.finished:
                yield _unmet(fixture, directive, f"the {side} {run.ending}")
            elif found != wanted:
                yield _unmet(fixture, directive, f"the {side} gives {' '.join(settings_of(found))}")
