"""Link an image again. A compilation database has no link command, but the build tool knows it."""

import os
import re
import shlex
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import groupby, pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

from backend.errors import InputError
from ifcvt.compilers import process
from ifcvt.compilers.confinement import refusable_writes
from ifcvt.inputs.builds import BuildCommand
from ifcvt.inputs.files import read_bytes, read_text

# What a linker writes beside the image. The path may be in the same word, or in the next.
_OTHER_OUTPUT = re.compile(
    r"((?:^|,)--?(?:Map|dependency-file|out-implib|why-extract))([=,][^,]+)?"
)
_FOR_A_LINKER = re.compile(r"\.(o|obj|a|lib)$|(^|,)@")  # objects, archives and lists of them
_OPERATORS = ("&&", ";", "||", "|", ">", ">>")


def _commands_in(script: str) -> Iterator[tuple[str, ...]]:
    for line in script.replace("\\\n", " ").splitlines():
        try:
            words = shlex.split(line)
        except ValueError:
            continue
        for is_operator, command in groupby(words, _OPERATORS.__contains__):
            if not is_operator:
                yield tuple(command)


def _target(image: str, folder: str) -> str:
    return os.path.relpath(os.path.realpath(image), os.path.realpath(folder))


def _scripts(folder: str, image: str, seconds: float) -> Iterator[str]:
    """Those of CMake's makefiles, and of any build for Ninja."""
    yield from map(read_text, map(str, sorted(Path(folder).glob("CMakeFiles/*.dir/link.txt"))))
    if os.path.isfile(os.path.join(folder, "build.ninja")) and (ninja := shutil.which("ninja")):
        command = [ninja, "-t", "commands", "-s", _target(image, folder)]
        yield process.run(command, seconds, folder=folder).output


def typed_command(text: str, image: str) -> BuildCommand:
    commands = list(_commands_in(text))
    if len(commands) != 1:
        raise InputError("--link takes one command, and runs no shell")
    return BuildCommand(image, os.getcwd(), commands[0])


def _linking(image: str, folder: str, script: str) -> Iterator[BuildCommand]:
    """Not a step after the link, such as `strip`, whose input may be as stale as the image."""
    for words in (e for e in _commands_in(script) if any(map(_FOR_A_LINKER.search, e))):
        outputs = (os.path.join(folder, path) for word, path in pairwise(words) if word == "-o")
        if os.path.realpath(image) in map(os.path.realpath, outputs):
            yield BuildCommand(image, folder, words)


def _by_make(image: str, folder: str, entries: Iterable[BuildCommand], seconds: float) -> str:
    """What `make` would run if the sources were new.

    Empty unless it would compile one as its entry does, since the user may have given variables.
    Even `make -n` runs some commands, so it is asked only where their writes can be refused.
    """
    has_makefile = any(Path(folder, each).is_file() for each in ("Makefile", "makefile"))
    if not has_makefile or not refusable_writes() or not (make := shutil.which("make")):
        return ""
    own = [each for each in entries if each.folder == folder]
    as_new = [f"-W{word}" for e in own for word in e.words if Path(word).name == Path(e.name).name]
    with TemporaryDirectory(prefix="ifcvt-") as scratch:
        command = [make, "-n", *as_new, _target(image, folder)]
        script = process.run(command, seconds, folder=folder, scratch=scratch).output
    printed = [set(each) for each in _commands_in(script)]
    return script if any(words.issuperset(e.words[1:]) for e in own for words in printed) else ""


def fresh_link(image: str, entries: Sequence[BuildCommand], seconds: float) -> bytes | None:
    """By the command with which the build links this very file. None if that is not known."""
    folders = dict.fromkeys(each.folder for each in entries)
    for folder in folders:
        for script in _scripts(folder, image, seconds):
            for command in _linking(image, folder, script):
                return linked_again(command, seconds)
    for folder in folders:
        for command in _linking(image, folder, _by_make(image, folder, entries, seconds)):
            with suppress(InputError):  # a variable may bear on the link alone
                return linked_again(command, seconds)
    return None


def _writing_in(scratch: str, arguments: list[str]) -> Iterator[str]:
    other = os.path.join(scratch, "other")
    words = iter(arguments)
    for word in words:
        found = _OTHER_OUTPUT.search(word)
        if word == "-o":
            next(words, None)
            continue
        if found and not found[2] and found.end() == len(word) and next(words, "") == "-Xlinker":
            next(words, None)
        yield _OTHER_OUTPUT.sub(lambda option: f"{option[1]}={other}", word)


def linked_again(command: BuildCommand, seconds: float) -> bytes:
    """Raises `InputError`. Nothing of the build is written."""
    if not (linker := command.compiler_path()):
        raise InputError(f"{command.compiler} is not on this machine")
    with TemporaryDirectory(prefix="ifcvt-") as scratch:
        image = os.path.join(scratch, os.path.basename(command.name))
        words = [linker, *_writing_in(scratch, command.arguments()), "-o", image]
        done = process.run(
            words, seconds, folder=command.folder, environment=command.environment, scratch=scratch
        )
        if done.status != 0:
            raise InputError(f"{command.compiler} {done.how_it_failed}".replace(scratch, "..."))
        return read_bytes(image)
