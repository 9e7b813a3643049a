"""The commands that clang's driver makes of a command line, as it prints them under `-###`.

To start clang costs as much as to compile a small file, and most entries of a build differ only in
the names of their files. So one entry's expansion serves the others, where that is plainly safe.
"""

import multiprocessing
import os
import re
import shlex
import tempfile
from itertools import pairwise
from pathlib import PurePath
from typing import NamedTuple

from backend.errors import InputError
from ifcvt.compilers import process
from ifcvt.inputs.builds import BuildCommand
from ifcvt.inputs.files import path_from

_SECONDS_TO_ANSWER = 60
_NAME_AN_OUTPUT = ("-o", "-MF", "-MT")


class Expansion(NamedTuple):
    commands: list[list[str]]
    said: str


# With the names that each was made for. Only a worker keeps any, since it ends with its check.
_known: dict[object, tuple[list[str], Expansion]] = {}


def _by_the_driver(path: str, who: str, command: BuildCommand, arguments: list[str]) -> Expansion:
    """Even under `-###` the driver deletes two outputs, unless a later option renames them."""
    end = arguments.index("--") if "--" in arguments else len(arguments)
    # With these, several jobs would hand files to each other, to the same end.
    options = [each for each in arguments[:end] if not re.match("--?save-temps", each)]
    with tempfile.TemporaryDirectory(prefix="ifcvt-") as scratch:
        ours = ["-###", "-Qunused-arguments", "-MJ", os.path.join(scratch, "entry")]
        ours += ["--serialize-diagnostics", os.path.join(scratch, "diagnostics")]
        done = process.run(
            [path, *options, *ours, *arguments[end:]],
            _SECONDS_TO_ANSWER,
            folder=command.folder,
            environment=command.environment | {"TMPDIR": scratch},
        )
    if done.status != 0 or re.search(r"(?m)^\S+: error: ", done.errors):
        raise InputError(f"{who} {done.how_it_failed}", command.name)
    # Inside quotes the driver escapes `$`, which shlex would keep escaped.
    lines = re.findall(r'(?m)^ "(?:[^"\\]|\\.)*"(?: "(?:[^"\\]|\\.)*")*$', done.errors)
    commands = [shlex.split(re.sub(r"(\\\\)|\\(\$)", r"\1\2", each)) for each in lines]
    return Expansion(commands, done.errors)


def _own_names(command: BuildCommand, arguments: list[str]) -> list[str]:
    """Of its source and its outputs. None unless it names them all, and its source exists."""
    sources = [each for each in arguments if path_from(command.folder, each) == command.name]
    outputs = [value for option, value in pairwise(arguments) if option in _NAME_AN_OUTPUT]
    if len(sources) != 1 or "-o" not in arguments or not os.path.isfile(command.name):
        return []
    names = [*sources, os.path.basename(command.name), *outputs]
    return names if all(PurePath(each).suffix and each[0] != "-" for each in names) else []


def _serves_others(expansion: Expansion, path: str, names: list[str]) -> bool:
    """A wrapper may treat each file differently, and an option may derive a name from another."""
    if len(expansion.commands) != 1:
        return False
    program, *words = expansion.commands[0]
    stems = {PurePath(each).name.partition(".")[0] for each in names}
    derived = re.compile(rf"(?<![^\W_])({'|'.join(map(re.escape, stems))})[.-]")
    is_wrapped = os.path.realpath(program) != os.path.realpath(path)
    return not is_wrapped and not any(derived.search(e) for e in words if e not in names)


def expansion_of(path: str, who: str, command: BuildCommand, arguments: list[str]) -> Expansion:
    if not (names := _own_names(command, arguments)):
        return _by_the_driver(path, who, command, arguments)
    shape = tuple(
        (names.index(each), PurePath(each).suffix) if each in names else each
        for each in (*arguments, *names)
    )
    key = path, command.folder, tuple(command.environment.items()), shape
    if key in _known:
        old_names, expansion = _known[key]
        renamed = dict(zip(old_names, names, strict=True))
        words = [renamed.get(each, each) for each in expansion.commands[0]]
        return expansion._replace(commands=[words])
    expansion = _by_the_driver(path, who, command, arguments)
    if multiprocessing.parent_process() and _serves_others(expansion, path, names):
        _known[key] = names, expansion
    return expansion
