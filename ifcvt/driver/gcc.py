"""The steps of each function, where GCC makes both sides."""

import os
from concurrent.futures import ThreadPoolExecutor

from backend.errors import InputError
from backend.mir.target import Target
from emulator.verdict import unknown
from ifcvt.compilers.gcc import GccJob, find_gcc, gcc_at, gcc_flags
from ifcvt.driver.choices import Choices, Found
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
    Omission,
    Origin,
    Step,
    UnshippedError,
)


def histories_of(job: GccJob, choices: Choices) -> Histories:
    with ThreadPoolExecutor(1 + choices.has_spare_cores) as pool:
        objects = list(pool.map(job.compile, job.choices))
    before, after = (
        MachineFile(each, job.file, signatures=choices.signatures).functions() for each in objects
    )
    if not before:
        raise NoCodeError("it holds no function", job.file)
    alone = unknown(f"it exists only with one of {' and '.join(job.choices)}")
    return {
        name: [Step(each, after[name] if name in before and name in after else alone, (job.stage,))]
        for name, each in (after | before).items()
    }


def _found(job: GccJob, choices: Choices) -> Found:
    if choices.stage:
        raise InputError(f"--stage chooses a pass of LLVM; of GCC we judge {job.stage}", job.file)
    if job.level in ("-O0", "-Og"):
        raise LeftOutError(f"at {job.level}, GCC has no conditional execution to judge", job.file)
    if job.is_for_thumb_1():
        raise LeftOutError("its core has no conditional execution to judge", job.file)
    untied = LeftOut(Omission.SKIPPED, job.file, "we cannot tie GCC's code to the image")
    origin = Origin(Maker.GCC, str(job))
    return Found(histories_of(job, choices), origin, left_out=(untied,) * bool(choices.image))


def _with_its_object(job: GccJob, choices: Choices) -> Found:
    """No proof is about that. But if it is not this source's, the verdicts would mislead."""
    from ifcvt.compilers.rebuilding import rebuilt

    def problem() -> str:
        assert job.reading
        return rebuilt(job.object, [job], (*job.reading.files, job.gcc.path)).problem

    try:
        found = _found(job, choices)
    except LeftOutError:
        if reason := problem():
            raise UnshippedError(reason, job.file) from None
        raise
    if reason := problem():
        unshipped = LeftOut.of_error(UnshippedError(reason), job.file)
        return found._replace(left_out=(*found.left_out, unshipped))
    return found


def of_source(content: Content, choices: Choices) -> Found:
    assert choices.gcc
    if content.kind is not Kind.C:
        raise LeftOutError(f"it is {content.kind.value}, and --gcc takes C or C++", content.file)
    flags = ["-O2", *gcc_flags(choices.target), *choices.compiler_arguments]
    arguments = [*flags, os.path.join(".", content.file)]
    return _found(GccJob(find_gcc(choices.gcc), arguments, content.file, choices.seconds), choices)


def of_entry(command: BuildCommand, choices: Choices) -> Found | None:
    """None unless GCC is to compile it."""
    path = command.compiler_path()
    is_assembly = BY_SUFFIX.get(os.path.splitext(command.name)[1]) is Kind.ASSEMBLY
    seems_clang = "clang" in os.path.basename(command.compiler)
    if choices.llc or is_assembly or not (choices.gcc or (path and not seems_clang)):
        return None
    if not (gcc := find_gcc(choices.gcc) if choices.gcc else gcc_at(path or "")):
        return None
    if not Target(gcc.machine).is_arm:
        raise LeftOutError(f"its compiler, {command.compiler}, is for {gcc.machine}", command.name)
    arguments = [*command.arguments(), *gcc_flags(choices.target), *choices.compiler_arguments]
    where = command.folder, command.environment, command.reading
    job = GccJob(gcc, arguments, command.name, choices.seconds, *where)
    command.reading.output = job.object
    if choices.follows_objects and os.path.isfile(job.object):
        return _with_its_object(job, choices)
    return _found(job, choices)
