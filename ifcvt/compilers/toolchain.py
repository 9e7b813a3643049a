"""Which clang compiles a source file or an entry of a build, and with which arguments."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from backend.errors import InputError
from backend.mir.target import Target
from ifcvt.compilers.clang import Clang, Job, clang_at, job_of, with_headers_as_text
from ifcvt.compilers.compilation import DEFAULT_TRIPLE
from ifcvt.compilers.releases import Release
from ifcvt.inputs.builds import BuildCommand
from ifcvt.inputs.kinds import BY_SUFFIX, FileKind
from ifcvt.inputs.model import LeftOutError

# Without a GCC for the default target, clang would take the host's C library for its own.
_CROSS_HEADERS = "/usr/arm-linux-gnueabihf/include"
_NEWLIB = "/usr/lib/arm-none-eabi/include"  # which clang does not look for
_MAY_BE_SOFT = re.compile(r"-mfloat-abi=soft|-msoft-float")
_CHOOSES_HEADERS = re.compile(r"--?(target|sysroot|isysroot|nostd(lib)?inc)")


def clang_of(release: Release, file: str) -> Clang:
    if clang := release.clang and clang_at(release.clang):
        return clang
    remedy = f"install clang-{release.major}, or run 'ifcvt llvm install {release.major} --clang'"
    raise InputError(f"no clang goes with {release.llc}: {remedy}", file)


def clang_flags(options: Target) -> list[str]:
    flags = [f"--target={options.triple}"] if options.triple else []
    if options.cpu:
        flags.append(f"-mcpu={options.cpu}")
    return flags + (["-mrestrict-it"] if options.restrict_it else [])


def job_of_source(release: Release, path: str, flags: Sequence[str]) -> Job:
    """A file that comes with no command gets a usual one."""
    clang = clang_of(release, path)
    words = (f"--target={DEFAULT_TRIPLE}", "-O2", *flags, "-c", os.path.join(".", path))
    if os.path.isdir(_CROSS_HEADERS) and not any(map(_CHOOSES_HEADERS.match, flags)):
        words += ("-isystem", _CROSS_HEADERS)
        if any(map(_MAY_BE_SOFT.match, flags)):  # they lack a file for that, with no declaration
            stubs = f"{_CROSS_HEADERS}/gnu/stubs"
            words += ("-Xclang", "-remap-file", "-Xclang", f"{stubs}-soft.h;{stubs}-hard.h")
    elif os.path.isdir(_NEWLIB) and any("none-eabi" in each for each in flags):
        words += () if "-nostdinc" in flags else ("-idirafter", _NEWLIB)
    command = BuildCommand(path, os.getcwd(), (clang.path, *words))
    return with_headers_as_text(job_of(clang, command, command.arguments()), all_of_them=False)


def job_of_entry(command: BuildCommand, flags: Sequence[str], release: Release | None) -> Job:
    """`flags` overrule the entry's own. With a `release`, the job makes IR for its llc."""
    if BY_SUFFIX.get(Path(command.name).suffix) is FileKind.ASSEMBLY:
        raise LeftOutError("it is assembly, so no compiler changes it", command.name)
    arguments = command.arguments()
    end = arguments.index("--") if "--" in arguments else len(arguments)
    arguments[end:end] = flags
    path = command.compiler_path()
    own = clang_at(path) if path else None
    if own and (not release or own.major == release.major):
        return with_headers_as_text(job_of(own, command, arguments), all_of_them=False)
    # Only clang takes a target as an option, whatever the database calls it.
    names_target = any(re.match("--target=|-target$", each) for each in command.arguments())
    if release and (own or names_target):
        implied = [f"--target={own.default_triple}"] if own else []
        if "++" in os.path.basename(command.compiler):
            implied.append("--driver-mode=g++")
        job = job_of(clang_of(release, command.name), command, [*implied, *arguments])
        return with_headers_as_text(job, all_of_them=True)
    problem = "is neither clang nor GCC" if path else "is not on this machine"
    raise LeftOutError(f"its compiler, {command.compiler}, {problem}", command.name)
