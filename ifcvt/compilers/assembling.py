"""Whether the object of an assembly file is what its command makes now."""

import os
import re

from backend.errors import InputError
from emulator.link.objects import ObjectFile
from ifcvt.compilers.gcc import Gcc, GccJob, gcc_at
from ifcvt.compilers.rebuilding import rebuilt
from ifcvt.inputs.builds import BuildCommand
from ifcvt.inputs.files import read_bytes
from ifcvt.inputs.model import LeftOutError, UnshippedError

# clang's driver takes GCC's options, and has these outputs besides.
_OUTPUTS_OF_CLANG = ("-MJ", "--serialize-diagnostics")


def _without_outputs_of_clang(arguments: list[str]) -> list[str]:
    kept, words = [], iter(arguments)
    for word in words:
        if word in _OUTPUTS_OF_CLANG:
            next(words, None)
        elif not word.startswith(_OUTPUTS_OF_CLANG) and not word.startswith("-flto"):
            kept.append(word)
    return kept


def _is_clang_or_gcc(path: str) -> bool:
    """To ask it would take longer than to assemble the file."""
    if re.search(r"clang|gcc|g\+\+", os.path.basename(path)):
        return True
    from ifcvt.compilers.clang import clang_at

    return bool(clang_at(path) or gcc_at(path))


def match_assembly(command: BuildCommand, seconds: float) -> None:
    """The command's `reading` gets the object. Raises `LeftOutError` unless that is up to date."""
    path = command.compiler_path()
    if not path or not _is_clang_or_gcc(path):
        problem = "is neither clang nor GCC" if path else "is not on this machine"
        raise LeftOutError(f"its assembler, {command.compiler}, {problem}", command.name)
    arguments = _without_outputs_of_clang(command.arguments())
    where = command.folder, command.environment, command.reading
    job = GccJob(Gcc(path, "", ""), arguments, command.name, seconds, *where)
    if not job.object:
        raise LeftOutError("its command keeps no object", command.name)
    command.reading.output = job.object
    if problem := rebuilt(job.object, [job], (command.name, path)).problem:
        raise UnshippedError(problem, command.name)
    try:
        ObjectFile(read_bytes(job.object), os.path.basename(job.object))
    except InputError as error:
        raise LeftOutError(f"we cannot read its object: {error.cause}", command.name) from None
