"""The steps of each function, where a real compiler makes the other side."""

import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from backend.errors import InputError
from backend.mir.reader import Document
from backend.mir.target import Target
from emulator.verdict import unknown
from ifcvt.compilers.backends import ByClang
from ifcvt.compilers.clang import Job
from ifcvt.compilers.compilation import Compilation
from ifcvt.compilers.histories import PassTimeline, of_passes
from ifcvt.compilers.llc import Llc
from ifcvt.compilers.toolchain import clang_flags, job_of_entry, job_of_source
from ifcvt.driver.options import Options
from ifcvt.driver.units import Unit
from ifcvt.inputs.builds import BuildCommand
from ifcvt.inputs.commands import RunLine, target_of_flags
from ifcvt.inputs.given import Content
from ifcvt.inputs.kinds import FileKind
from ifcvt.inputs.llvm_passes import (
    IF_CONVERTER,
    NEED_NO_FRAME,
    OUTLINER,
    SELECTION,
    named,
    require_stage,
)
from ifcvt.inputs.logs import Log
from ifcvt.inputs.model import (
    BuiltObject,
    Histories,
    LeftOutError,
    Maker,
    NoCodeError,
    Origin,
    PassSpan,
    UnshippedError,
)
from ifcvt.inputs.sources import Source
from ifcvt.inputs.unread import Pasted, Unread


def _of_compilation(
    compilation: Compilation, flags: Sequence[str], options: Options, origin: Origin
) -> Unit:
    """`origin` describes the compiler, and gains the passes."""
    require_stage(options.stage)
    compilation = replace(compilation, start=options.start)
    histories = of_passes(
        compilation, options.stage, at_once=options.has_spare_cores, runs=options.settings.runs
    )
    for steps in histories.values():
        steps[:] = (each._replace(llc_flags=tuple(flags)) for each in steps)
    passes = options.stage or options.start.passes
    description = f"{passes} of {origin.description}"
    origin = Origin(origin.maker, description, not options.stage, options.start)
    return Unit(histories, origin, partial(PassTimeline, compilation))


def _for(target: Target) -> str:
    named = " ".join(filter(None, (target.triple, target.cpu)))
    return f", for {named}" if named else ""


def _who(llc: Llc, target: Target) -> str:
    flags = f", with {shlex.join(llc.extra)}" if llc.extra else ""
    return f"{llc}{_for(target)}{flags}"


def _down_to_the_object(backend: ByClang, file: str, options: Options, origin: Origin) -> Unit:
    from ifcvt.compilers.rebuilding import rebuilt
    from ifcvt.driver.object_check import built_object

    job = backend.job
    path = job.object
    recipes, inputs = (backend, ByClang(job, backend.seconds)), (*job.reading.files, job.clang.path)
    backend, data, problem = rebuilt(path, recipes, inputs)
    origin = origin._replace(description=f"{origin.description}, down to its objects")
    try:
        compilation = Compilation.by_clang(backend, file)
        found = _of_compilation(compilation, backend.job.flags_for_mir(), options, origin)
    except NoCodeError:
        if problem:  # its data ships all the same
            raise (UnshippedError if path else LeftOutError)(problem, file) from None
        raise
    if problem:
        return replace(found, built=BuiltObject(path, problem=problem))
    return replace(found, built=built_object(path, data, found.histories))


def _of_job(
    job: Job, file: str, options: Options, note: str, backend: ByClang | None = None
) -> Unit:
    description = f"{_for(job.target)} at {job.level}{note}"
    if llc := options.find_llc():
        compilation = Compilation.by_llc_after_clang(llc, job, file)
        origin = Origin(Maker.LLC, f"{llc} on IR from {job.clang}{description}")
    else:
        backend = backend or ByClang(job, options.seconds).from_bitcode()
        origin = Origin(Maker.CLANG, f"{job.clang}{description}")
        if options.follows_objects:
            return _down_to_the_object(backend, file, options, origin)
        compilation = Compilation.by_clang(backend, file)
    return _of_compilation(compilation, job.flags_for_mir(), options, origin)


def _added_flags(options: Options) -> list[str]:
    return [*clang_flags(options.target), *options.flags]


def as_bitcode(command: BuildCommand, options: Options) -> ByClang | None:
    """The first step of `of_entry`, if the build's own clang is to compile it and can."""
    if not options.has_compiler:
        with suppress(InputError):  # which the whole of it meets again, and reports
            job = job_of_entry(command, _added_flags(options), None)
            return ByClang(job, options.seconds).from_bitcode()
    return None


def of_entry(command: BuildCommand, options: Options, backend: ByClang | None) -> Unit:
    flags, llc = _added_flags(options), options.find_llc()
    job = backend.job if backend else job_of_entry(command, flags, llc.release if llc else None)
    note = ", in place of the build's own compiler" if options.llc else ", as the build runs it"
    if flags:
        note += f", but with {shlex.join(flags)}"
    return _of_job(job, command.name, options, note, backend)


def _of_mir(content: Content, llc: Llc, target: Target, options: Options) -> Unit:
    run_line = RunLine.of_text(content.text)
    passes = (options.stage,) if options.stage else run_line.passes or (IF_CONVERTER,)
    for name in passes:
        if not named(name) or name == SELECTION:
            who = "--stage names" if options.stage else "its RUN line runs"
            reason = f"{who} {name}, which is none of the passes on MIR that we know"
            raise LeftOutError(reason, content.file)
    source = Source.of(content, target)
    histories: Histories = {name: [] for name in source.functions}
    # What is outlined from one function depends on the others.
    chosen = None if OUTLINER in passes else options.function
    for index, stage in enumerate(passes if options.function in (None, *histories) else ()):
        for step in replace(llc, stage=stage, earlier=passes[:index]).on_mir(source, chosen):
            steps = histories[step.before.name]
            before = steps[-1].after if steps else step.before
            if isinstance(before, Document | Pasted):  # or else an earlier pass has crashed
                steps.append(step._replace(before=before))
    description = f"{', '.join(passes)} of {_who(llc, run_line.target.overridden_by(target))}"
    return Unit(histories, Origin(Maker.LLC, run_line.credited(description)))


def _to_repeat(log: Log, name: str, stage: str | None, first: Unread) -> list[PassSpan]:
    """Each pass that needs no frame is run again on what the log shows that it was given."""
    shown = [each for each in log.inputs_of_passes(name) if each.passes]
    wanted = (stage,) if stage else NEED_NO_FRAME
    if chosen := [each for each in shown if each.passes[0] in wanted]:
        return chosen
    if stage or not any(each.pass_title for each in log.dumps[name]):
        return [PassSpan(first, None, (stage or IF_CONVERTER,))]
    reason = "the log does not show it before a pass that runs on a dump: give --stage"
    return [PassSpan(first, unknown(reason))]


def _of_log(content: Content, llc: Llc, target: Target, options: Options) -> Unit:
    log = Log(content.text, content.file, target)
    shown = log.functions()
    histories: Histories = {name: [] for name in log.dumps}
    # One run of llc takes one pass, and each function once.
    runs: dict[tuple[int, str], Source] = {}
    for name in (each for each in log.dumps if options.function in (None, each)):
        for index, step in enumerate(_to_repeat(log, name, options.stage, shown[name])):
            if step.passes:
                run = runs.setdefault((index, step.passes[0]), Source(log.file, "", {}))
                run.functions[name] = step.before
            else:
                histories[name].append(step)
    for (_, stage), some in sorted(runs.items()):
        for step in replace(llc, stage=stage).on_mir(some, None):
            histories[step.before.name].append(step)
    stages = ", ".join(dict.fromkeys(stage for _, stage in sorted(runs))) or "no pass"
    description = f"{stages} of {_who(llc, log.target)}, run again on the log's input"
    return Unit(histories, Origin(Maker.LLC, description))


def by_llc(content: Content, options: Options) -> Unit:
    llc = options.find_llc()
    assert llc
    if content.kind is FileKind.C:
        job = job_of_source(llc.release, content.file, _added_flags(options))
        return _of_job(job, content.file, options, "")
    target = options.target.overridden_by(target_of_flags(" ".join(llc.extra)))
    if content.kind in (FileKind.MIR, FileKind.LOG):
        return (_of_mir if content.kind is FileKind.MIR else _of_log)(content, llc, target, options)
    run_line = RunLine.of_text(content.text) if content.kind is FileKind.IR else RunLine()
    if content.kind is FileKind.IR:
        compilation = Compilation.of_ir(llc, content.text, content.file, options.target)
    else:
        compilation = Compilation.of_bitcode(llc, content.data, content.file, options.target)
    origin = Origin(Maker.LLC, run_line.credited(_who(llc, compilation.target)))
    return _of_compilation(compilation, llc.extra, options, origin)
