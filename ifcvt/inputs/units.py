"""From the paths on a command line to the files, and the pairs of files, that they stand for."""

import json
import os
import shlex
from typing import Any, NamedTuple

from backend.errors import InputError
from ifcvt.inputs.files import files_under, read_text

C_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".i", ".ii")
_DATABASE = "compile_commands.json"
# Of a recorded command, what would write files or name the output.
_DROPPED = {"-c": 0, "-S": 0, "-o": 1, "-MD": 0, "-MMD": 0, "-MP": 0, "-MF": 1, "-MT": 1, "-MQ": 1}
_DROPPED |= {"-save-temps": 0, "-flto": 0, "-flto=thin": 0, "-flto=full": 0, "--": 0}


class Unit(NamedTuple):
    """One file, or one pair of files."""

    path: str
    other: str = ""
    compiler_arguments: tuple[str, ...] = ()  # from a compilation database
    folder: str | None = None


def _recorded_unit(entry: Any, database: str) -> Unit:
    words = iter((entry.get("arguments") or shlex.split(entry["command"]))[1:])
    folder = os.path.join(os.path.dirname(os.path.abspath(database)), entry["directory"])
    file = os.path.normpath(os.path.join(folder, entry["file"]))
    arguments = []
    for word in words:
        if _DROPPED.get(word):
            next(words, None)
        elif word not in _DROPPED and not word.startswith(("-o", "-MF", "-Wp,-M")):
            is_source = os.path.normpath(os.path.join(folder, word)) == file
            arguments.append(file if is_source else word)
    return Unit(file, "", tuple(arguments), folder)


def _database_units(path: str) -> list[Unit]:
    try:
        units = [_recorded_unit(entry, path) for entry in json.loads(read_text(path))]
    except json.JSONDecodeError as error:
        raise InputError(f"not JSON: {error.msg}", path, error.lineno) from None
    except (AttributeError, KeyError, TypeError, ValueError, RecursionError):
        cause = "each entry needs a directory, a file, and a command or arguments"
        raise InputError(cause, path) from None
    return [each for each in units if each.path.endswith(C_SUFFIXES)]


def _units_of_one(path: str, *, compiles: bool) -> list[Unit]:
    database = os.path.join(path, _DATABASE) if compiles and os.path.isdir(path) else path
    if database.endswith(".json") and os.path.isfile(database):
        return _database_units(database)
    suffixes = (".mir", ".ll", ".c") if compiles else (".mir",)
    return [Unit(each) for each in files_under(path, suffixes)]


def units_of(first: str, second: str | None, *, compiles: bool) -> list[Unit]:
    if second is None:
        return _units_of_one(first, compiles=compiles)
    if compiles:
        raise InputError("with --llc, give one input: llc makes the other side")
    if os.path.isdir(first) != os.path.isdir(second):
        for path in (first, second):
            if path != "-" and not os.path.exists(path):
                raise InputError("it does not exist", path)
        raise InputError("give two files, or two folders")
    if not os.path.isdir(first):
        return [Unit(first, second)]
    return [
        Unit(each, os.path.join(second, os.path.relpath(each, first)))
        for each in files_under(first, (".mir",))
    ]
