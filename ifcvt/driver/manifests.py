"""The manifest of whatever was given."""

import os
import shutil
from contextlib import suppress

from backend.errors import InputError
from ifcvt.compilers.identity import program_at
from ifcvt.driver.options import Options
from ifcvt.inputs.builds import BuildCommand
from ifcvt.inputs.given import File, FilePair, Given
from ifcvt.inputs.kinds import BY_SUFFIX, FileKind
from ifcvt.inputs.manifests import Compiler, HashedFile, Manifest, hashed, of_bytes
from ifcvt.inputs.model import BuiltObject, LeftOut, Omission


def _hashed(role: str, file: File) -> HashedFile:
    return hashed(role, file.path) if file.piped is None else of_bytes(role, file.name, file.piped)


def _compilers(*paths: str | None) -> tuple[Compiler, ...]:
    try:
        return tuple(program_at(each).compiler for each in paths if each)
    except InputError:  # which the attempt to compile reports
        return ()


def _of_entry(
    command: BuildCommand, options: Options, chosen: str | None, built: BuiltObject | None
) -> Manifest:
    files, arguments = [hashed("source", command.name)], tuple(options.flags)
    with suppress(InputError):  # a response file is missing, as the attempt to compile reports
        arguments = (*command.arguments(), *arguments)
        if built and built.data:  # the very bytes that were judged
            files.append(of_bytes("object", built.path, built.data))
        elif options.follows_objects and command.reading.output:  # even if it holds only data
            files.append(hashed("object", command.reading.output))
    compilers = _compilers(command.compiler_path(), chosen)
    is_rebuilt = files[-1].role == "object" and files[-1].sha256 == command.reading.rebuilt
    return Manifest(tuple(files), compilers, arguments, command.folder, is_rebuilt)


def manifest_of(
    given: Given | LeftOut, options: Options, built: BuiltObject | None
) -> Manifest | None:
    if isinstance(given, LeftOut):
        return Manifest((hashed("input", given.file),)) if given.why is Omission.SKIPPED else None
    if isinstance(given, FilePair):
        return Manifest((_hashed("before", given.before), _hashed("after", given.after)))
    release = llc.release if (llc := options.find_llc()) else None
    chosen = release.llc if release else options.gcc and shutil.which(options.gcc)
    if isinstance(given, BuildCommand):
        return _of_entry(given, options, chosen, built)
    is_c = BY_SUFFIX.get(os.path.splitext(given.path)[1]) is FileKind.C
    compilers = _compilers(release.clang if release and is_c else None, chosen)
    file = _hashed("source" if is_c else "input", given)
    return Manifest((file,), compilers, tuple(options.flags))
