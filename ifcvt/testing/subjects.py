"""Carry out one RUN line: by our passes, or by a real llc."""

from dataclasses import dataclass, field

from backend.errors import InputError, errors_at
from backend.ifconvert.plan import Decision
from backend.mir.model import Function
from backend.mir.target import Target
from backend.pipeline import Pipeline
from backend.verify.verifier import verify
from emulator.judge import judge
from emulator.verdict import Judgement, Kind, Settings, miscompiled
from ifcvt.compilers.llc import Llc, target_flags
from ifcvt.compilers.releases import Release
from ifcvt.compilers.stand_in import parse_invocation
from ifcvt.driver.options import Options
from ifcvt.driver.steps import judged, run_passes
from ifcvt.inputs.commands import passes_of_flags, target_of_flags
from ifcvt.inputs.llvm_passes import IF_CONVERTER
from ifcvt.inputs.sources import Source
from ifcvt.testing.fixture import Fixture
from ifcvt.testing.run_lines import FixtureRun


@dataclass
class JudgedFunction:
    before: Function
    after: Function | None
    judgement: Judgement
    decisions: list[Decision] = field(default_factory=list)


def _convert(
    fixture: Fixture, before: Function, pipeline: Pipeline, settings: Settings
) -> JudgedFunction:
    if any(each.text != "none" for each in fixture.expected(before.name, "FAULT")):
        return JudgedFunction(before, before, judge(before, before))  # invalid on purpose
    for fault in verify(before) if pipeline.verify_each else ():
        if not fault.tolerated:
            reason = f"the verifier rejects the input: {fault}"
            return JudgedFunction(before, None, miscompiled(Kind(fault.kind), reason))
    done = run_passes(pipeline, before)
    if isinstance(done, Judgement):
        return JudgedFunction(before, None, done)
    return JudgedFunction(
        before, done.function, judge(before, done.function, settings), done.decisions
    )


def by_our_passes(
    fixture: Fixture, run: FixtureRun, options: Target, settings: Settings, fault: str | None
) -> tuple[list[JudgedFunction], str]:
    """Each function, and the output for FileCheck."""
    with errors_at(fixture.file, run.line):
        invocation = parse_invocation([*run.flags, "-"])
        of_the_run = invocation.pipeline()
    invocation.input = fixture.file
    source = fixture.source
    if fixture.runs or invocation.target != Target():  # which may overrule that of the first
        source = Source.of_text(
            fixture.text, fixture.file, invocation.target.overridden_by(options)
        )
    pairs = [
        _convert(fixture, each, fixture.pipeline(each.name, of_the_run, fault), settings)
        for each in source.module().functions
    ]
    functions = [each.after or each.before for each in pairs]
    return pairs, invocation.output(source.preamble, functions) if run.checks else ""


def _printed_by(release: Release, fixture: Fixture, run: FixtureRun, first: Function) -> str:
    # With no triple anywhere, llc would take the machine's own.
    triple = [] if first.target.triple else target_flags(Target(), is_thumb=first.is_thumb)
    done = Llc(release).run(fixture.text, [*run.flags, *triple])
    if done.status and not done.died:
        raise InputError(f"llc {release.version} {done.how_it_failed}", fixture.file, run.line)
    return done.output


def by_llc(
    fixture: Fixture, run: FixtureRun, options: Target, settings: Settings, release: Release
) -> tuple[list[JudgedFunction], str]:
    """A RUN line may print assembly, so the pairs to judge come from a run of their own."""
    flags = " ".join(run.flags)
    source = Source.of_text(
        fixture.text, fixture.file, target_of_flags(flags).overridden_by(options)
    )
    passes = passes_of_flags(flags)
    stage = IF_CONVERTER if IF_CONVERTER in passes or not passes else passes[0]
    bearing = ("ifcvt", "-target-abi=", "-relocation-model=")  # on what the pass does
    llc = Llc(release, stage, tuple(e for e in run.flags if any(word in e for word in bearing)))
    pairs = [
        JudgedFunction(*judged(step, Options(), settings)) for step in llc.on_mir(source, None)
    ]
    return pairs, _printed_by(release, fixture, run, pairs[0].before) if run.checks else ""
