"""The steps of each function, where GCC makes both sides."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from backend.errors import InputError
from backend.mir.target import Target
from emulator.verdict import unknown
from ifcvt.compilers.gcc import GccJob, find_gcc, gcc_at, gcc_flags
from ifcvt.driver.options import Options
from ifcvt.driver.units import Unit
from ifcvt.inputs.builds import BuildCommand
from ifcvt.inputs.given import Content
from ifcvt.inputs.kinds import BY_SUFFIX, Kind
from ifcvt.inputs.machine_code import MachineFile
from ifcvt.inputs.model import (
    Histories,
    LeftOut,
    LeftOutError,
    Maker,
    NoCodeError,
    Origin,
    Step,
    UnshippedError,
)


def histories_of(job: GccJob, options: Options) -> Histories:
    with ThreadPoolExecutor(1 + options.has_spare_cores) as pool:
        objects = list(pool.map(job.compile, job.choices))
    before, after = (
        MachineFile(each, job.file, signatures=tuple(options.signatures)).functions()
        for each in objects
    )
    if not before:
        raise NoCodeError("it holds no function", job.file)
    alone = unknown(f"it exists only with one of {' and '.join(job.choices)}")
    return {
        name: [Step(each, after[name] if name in before and name in after else alone, (job.stage,))]
        for name, each in (after | before).items()
    }


def _found(job: GccJob, options: Options) -> Unit:
    if options.stage:
        raise InputError(f"--stage chooses a pass of LLVM; of GCC we judge {job.stage}", job.file)
    if job.level in ("-O0", "-Og"):
        raise LeftOutError(f"at {job.level}, GCC has no conditional execution to judge", job.file)
    if job.is_for_thumb_1():
        raise LeftOutError("its core has no conditional execution to judge", job.file)
    origin = Origin(Maker.GCC, str(job))
    return Unit(histories_of(job, options), origin)


def _with_its_object(job: GccJob, options: Options) -> Unit:
    """No proof is about that. But if it is not this source's, the verdicts would mislead."""
    from ifcvt.compilers.rebuilding import rebuilt

    def problem() -> str:
        assert job.reading
        return rebuilt(job.object, [job], (*job.reading.files, job.gcc.path)).problem

    try:
        found = _found(job, options)
    except LeftOutError:
        if reason := problem():
            raise UnshippedError(reason, job.file) from None
        raise
    if reason := problem():
        unshipped = LeftOut.of_error(UnshippedError(reason), job.file)
        return replace(found, left_out=(*found.left_out, unshipped))
    return found


def of_source(content: Content, options: Options) -> Unit:
    assert options.gcc
    if content.kind is not Kind.C:
        raise LeftOutError(f"it is {content.kind.value}, and --gcc takes C or C++", content.file)
    flags = ["-O2", *gcc_flags(options.target), *options.flags]
    arguments = [*flags, os.path.join(".", content.file)]
    return _found(GccJob(find_gcc(options.gcc), arguments, content.file, options.seconds), options)


def of_entry(command: BuildCommand, options: Options) -> Unit | None:
    """None unless GCC is to compile it."""
    path = command.compiler_path()
    is_assembly = BY_SUFFIX.get(os.path.splitext(command.name)[1]) is Kind.ASSEMBLY
    seems_clang = "clang" in os.path.basename(command.compiler)
    if options.llc or is_assembly or not (options.gcc or (path and not seems_clang)):
        return None
    if not (gcc := find_gcc(options.gcc) if options.gcc else gcc_at(path or "")):
        return None
    if not Target(gcc.machine).is_arm:
        raise LeftOutError(f"its compiler, {command.compiler}, is for {gcc.machine}", command.name)
    arguments = [*command.arguments(), *gcc_flags(options.target), *options.flags]
    where = command.folder, command.environment, command.reading
    job = GccJob(gcc, arguments, command.name, options.seconds, *where)
    command.reading.output = job.object
    if options.follows_objects and os.path.isfile(job.object):
        return _with_its_object(job, options)
    return _found(job, options)
