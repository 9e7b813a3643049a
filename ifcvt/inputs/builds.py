"""A compilation database: the commands of a build."""

import json
import os
import re
import shlex
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from backend.errors import InputError
from ifcvt.inputs.files import display_name, path_from, read_text
from ifcvt.inputs.model import LeftOut, Omission
from ifcvt.inputs.readings import Reading

DATABASE = "compile_commands.json"
# Programs that only pass a command on. A cache would answer for the compiler, and write files.
_LAUNCHERS = re.compile(r"(ccache|sccache|buildcache|distcc|icecc|env)(\.exe)?")
_ASSIGNMENT = re.compile(r"\w+=")
_PART = re.compile(r"""'((?:\\.|[^'])*+)'?|"((?:\\.|[^"])*+)"?|(\\.)""", re.DOTALL)
_WORD = re.compile(rf"(?:{_PART.pattern}|[^ \t\r\n])++", re.DOTALL)
_MOST_RESPONSE_FILES = 1000


@dataclass(frozen=True)
class BuildCommand:
    name: str  # of its source file
    folder: str
    words: tuple[str, ...]
    database: str = ""
    number: int = 0  # of its entry there, from 1
    reading: Reading = field(default_factory=Reading, compare=False)  # once it is compiled

    def _from_the_compiler_on(self) -> tuple[dict[str, str], list[str]]:
        words = list(self.words)
        environment: dict[str, str] = {}
        while words[1:] and (
            _ASSIGNMENT.match(words[0]) or _LAUNCHERS.fullmatch(os.path.basename(words[0]))
        ):
            name, is_setting, value = words.pop(0).partition("=")
            if is_setting:
                environment[name] = value
        return environment, words

    @property
    def environment(self) -> dict[str, str]:
        return self._from_the_compiler_on()[0]

    @property
    def compiler(self) -> str:
        return self._from_the_compiler_on()[1][0]

    @property
    def naming(self) -> list[str]:
        """The arguments that choose it for `check` or `run`."""
        return [self.database, "--entry", str(self.number)]

    def compiler_path(self) -> str | None:
        """None unless it is on this machine."""
        name = self.compiler
        if os.sep in name and not is_launcher(named := os.path.join(self.folder, name)):
            return shutil.which(named)
        searched = (os.path.join(each, os.path.basename(name)) for each in os.get_exec_path())
        return next((e for e in searched if shutil.which(e) and not is_launcher(e)), None)

    def arguments(self) -> list[str]:
        """The compiler's arguments, with the contents of each `@file` in its place."""
        pending, arguments = self._from_the_compiler_on()[1][:0:-1], []
        expanded = 0
        while pending:
            if not (word := pending.pop()).startswith("@"):
                arguments.append(word)
                continue
            if (expanded := expanded + 1) > _MOST_RESPONSE_FILES:
                raise InputError(f"the response file {word[1:]} includes itself", self.name)
            try:
                pending += reversed(_words_in(read_text(os.path.join(self.folder, word[1:]))))
            except InputError as error:
                cause = f"the response file {word[1:]}: {error.cause}"
                raise InputError(cause, self.name) from None
        return arguments


def _words_in(text: str) -> list[str]:
    """Of a response file. Unlike in a shell, a backslash escapes anything, inside any quotes."""

    def unquoted(part: re.Match[str]) -> str:
        return re.sub(r"(?s)\\(.)", r"\1", part[1] or part[2] or part[3] or "")

    return [_PART.sub(unquoted, each[0]) for each in _WORD.finditer(text)]


def _split(text: str) -> list[str]:
    """shlex is slow enough to matter where the cache has every entry."""
    return shlex.split(text) if re.search(r"""["'\\]""", text) else re.findall(r"[^ \t\r\n]+", text)


def is_launcher(program: str) -> bool:
    """Also under a compiler's name, as in ccache's folder of links."""
    return bool(_LAUNCHERS.fullmatch(os.path.basename(os.path.realpath(program))))


def _command(entry: Any, database: str, number: int) -> BuildCommand:
    words = entry.get("arguments") or _split(entry["command"] + "")
    texts = [entry["directory"], entry["file"], *words]
    are_words = all(isinstance(each, str) and "\0" not in each for each in texts)
    if not (words and isinstance(words, list) and are_words):
        raise TypeError
    beside = os.path.dirname(path_from(os.getcwd(), database))
    folder = path_from(beside, os.path.join(entry["directory"], ""))
    return BuildCommand(path_from(folder, entry["file"]), folder, tuple(words), database, number)


def commands_in(text: str, database: str) -> Iterator[BuildCommand | LeftOut]:
    name = display_name(database)
    try:
        entries = json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"not JSON: {error.msg}", name, error.lineno) from None
    except (RecursionError, ValueError):
        entries = None
    if not isinstance(entries, list):
        raise InputError("not a compilation database, which is a list of entries", name)
    for number, entry in enumerate(entries, 1):
        try:
            yield _command(entry, database, number)
        except (AttributeError, KeyError, TypeError, ValueError):
            reason = f"entry {number} needs a directory, a file, and a command or arguments"
            yield LeftOut(Omission.ERROR, name, reason)
