"""The steps of each function, where a real compiler makes the other side."""

import shlex
from collections.abc import Sequence
from dataclasses import replace

from backend.mir.target import Target
from emulator.verdict import unknown
from ifcvt.compilers.clang import Job
from ifcvt.compilers.compilation import Compilation
from ifcvt.compilers.driver import Llc
from ifcvt.compilers.toolchain import clang_flags, job_of_entry, job_of_source
from ifcvt.inputs.builds import BuildCommand
from ifcvt.inputs.commands import RunLine, target_of_flags
from ifcvt.inputs.given import Content
from ifcvt.inputs.kinds import Kind
from ifcvt.inputs.llvm_passes import IF_CONVERTER, JUDGED
from ifcvt.inputs.logs import Log
from ifcvt.inputs.model import ALL_FUNCTIONS, LeftOutError, Maker, Origin, Step
from ifcvt.inputs.sources import Source
from ifcvt.jobs.choices import Choices, Histories, described


def _of_compilation(compilation: Compilation, flags: Sequence[str], choices: Choices) -> Histories:
    return {
        before.name: [
            Step(
                before,
                after,
                (compilation.stage,) * (before.name != ALL_FUNCTIONS),
                llc_flags=tuple(flags),
            )
        ]
        for before, after in compilation.pairs(at_once=choices.has_spare_cores)
    }


def _for(target: Target) -> str:
    named = " ".join(filter(None, (target.triple, target.cpu)))
    return f", for {named}" * bool(named)


def _who(llc: Llc, target: Target) -> str:
    return f"{llc}{_for(target)}" + f", with {shlex.join(llc.extra)}" * bool(llc.extra)


def _of_job(job: Job, file: str, choices: Choices, note: str) -> tuple[Histories, Origin]:
    stage = choices.stage or IF_CONVERTER
    if llc := choices.llc:
        compilation = Compilation.by_llc_after_clang(replace(llc, stage=stage), job, file)
        maker, who = Maker.LLC, f"{llc} on IR from {job.clang}"
    else:
        compilation = Compilation.by_clang(job, stage, file, choices.seconds)
        maker, who = Maker.CLANG, str(job.clang)
    description = f"{stage} of {who}{_for(job.target)} at {job.level}{note}"
    return _of_compilation(compilation, job.values("-mllvm"), choices), Origin(maker, description)


def of_entry(command: BuildCommand, choices: Choices) -> tuple[Histories, Origin]:
    flags = [*clang_flags(choices.target), *choices.compiler_arguments]
    job = job_of_entry(command, flags, choices.llc.release if choices.llc else None)
    note = ", in place of the build's own compiler" if choices.llc else ", as the build runs it"
    note += f", but with {shlex.join(flags)}" * bool(flags)
    return _of_job(job, command.name, choices, note)


def _of_mir(
    content: Content, llc: Llc, target: Target, choices: Choices
) -> tuple[Histories, Origin]:
    run_line = RunLine.of_text(content.text)
    stage, *later = (choices.stage,) if choices.stage else run_line.passes or (IF_CONVERTER,)
    if stage not in JUDGED:
        reason = f"its RUN line runs {stage}, which we do not judge: choose a pass with --stage"
        raise LeftOutError(reason, content.file)
    source = Source.of_text(content.text, content.file, target)
    histories: Histories = {name: [] for name in source.functions}
    unrun = unknown(f"its RUN line also runs {', '.join(later)}: choose one pass with --stage")
    if choices.function in (None, *histories):
        for before, after in replace(llc, stage=stage).on_mir(source, choices.function):
            rest = [Step(before, unrun, tuple(later))] * bool(later)
            histories[before.name] = [Step(before, after, (stage,), llc_flags=llc.extra), *rest]
    description = f"{stage} of {_who(llc, run_line.target.overridden_by(target))}"
    return histories, described(Maker.LLC, description, run_line)


def _to_repeat(log: Log, name: str, stage: str | None, source: Source) -> list[Step]:
    """Each pass that we judge is run again on what the log shows that it was given."""
    shown = list(log.inputs_of_passes(name))
    steps = [each for each in shown if each.passes[:1] and each.passes[0] in JUDGED]
    if chosen := [each for each in steps if stage in (None, each.passes[0])]:
        return chosen
    if stage or not any(each.pass_title for each in log.dumps[name]):
        return [Step(source.functions[name], None, (stage or IF_CONVERTER,))]
    reason = "the log does not show it before a pass that we judge: choose one with --stage"
    return [Step(source.functions[name], unknown(reason))]


def _of_log(
    content: Content, llc: Llc, target: Target, choices: Choices
) -> tuple[Histories, Origin]:
    log = Log(content.text, content.file, target)
    source = log.source()
    histories: Histories = {name: [] for name in log.dumps}
    # One run of llc takes one pass, and each function once.
    runs: dict[tuple[int, str], Source] = {}
    for name in (each for each in log.dumps if choices.function in (None, each)):
        for index, step in enumerate(_to_repeat(log, name, choices.stage, source)):
            if step.passes:
                run = runs.setdefault((index, step.passes[0]), Source(log.file, "", {}))
                run.functions[name] = step.before
            else:
                histories[name].append(step)
    for (_, stage), some in sorted(runs.items()):
        for before, after in replace(llc, stage=stage).on_mir(some, None):
            histories[before.name].append(Step(before, after, (stage,), llc_flags=llc.extra))
    stages = ", ".join(dict.fromkeys(stage for _, stage in sorted(runs))) or "no pass"
    description = f"{stages} of {_who(llc, log.target)}, run again on the log's input"
    return histories, Origin(Maker.LLC, description)


def by_llc(content: Content, choices: Choices) -> tuple[Histories, Origin]:
    llc = choices.llc
    assert llc
    if content.kind is Kind.C:
        flags = [*clang_flags(choices.target), *choices.compiler_arguments]
        return _of_job(job_of_source(llc.release, content.file, flags), content.file, choices, "")
    llc = replace(llc, extra=choices.compiler_arguments)
    target = choices.target.overridden_by(target_of_flags(" ".join(llc.extra)))
    if content.kind in (Kind.MIR, Kind.LOG):
        return (_of_mir if content.kind is Kind.MIR else _of_log)(content, llc, target, choices)
    run_line = RunLine.of_text(content.text) if content.kind is Kind.IR else RunLine()
    judged = [each for each in run_line.passes if each in JUDGED]
    llc = replace(llc, stage=choices.stage or [*judged, IF_CONVERTER][0])
    if content.kind is Kind.IR:
        compilation = Compilation.of_ir(llc, content.text, content.file, choices.target)
    else:
        compilation = Compilation.of_bitcode(llc, content.data, content.file, choices.target)
    description = f"{llc.stage} of {_who(llc, compilation.target)}"
    return _of_compilation(compilation, llc.extra, choices), described(
        Maker.LLC, description, run_line
    )
