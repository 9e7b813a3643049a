"""`RUN:`, `XFAIL:`, `REQUIRES:` and `UNSUPPORTED:` lines, as lit reads them.

No shell runs a command, so only `llc` and `FileCheck` may stand in one.
"""

import os
import platform
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from backend.errors import InputError
from ifcvt.testing.filecheck.options import FileCheckOptions, parse_options

# lit takes the first keyword in a line, wherever it stands.
_KEYWORDS = ("RUN:", "XFAIL:", "REQUIRES:", "UNSUPPORTED:", "REDEFINE:", "DEFINE:", "END.")
_KEYWORD = re.compile(f"({'|'.join(map(re.escape, _KEYWORDS))})(.*)")
# Those of lit's features that we can tell. Others, such as `asserts`, depend on how llc was built.
_FEATURES = {"arm-registered-target": True, "default_triple": True, "shell": True, "true": True}
_FEATURES |= {f"system-{e}": e == platform.system().lower() for e in ("linux", "darwin", "windows")}
_LLC = re.compile(r"llc(-[\d.]+)?")
_FILECHECK = re.compile(r"filecheck(-[\d.]+)?", re.IGNORECASE)
_DIAGNOSTICS = re.compile(r"(?<=\s)2>(&1|\s*/dev/null)")


class CheckCommand(NamedTuple):
    """One run of FileCheck."""

    options: FileCheckOptions
    line: int
    gets_output: bool = True  # else it reads a pipe that nothing writes to


@dataclass
class FixtureRun:
    line: int
    flags: list[str]  # llc's, less its input and its output
    checks: list[CheckCommand]


class Command(NamedTuple):
    first_line: int
    last_line: int
    text: str


def _keywords(text: str) -> Iterator[tuple[int, str, str]]:
    if not any(each in text for each in _KEYWORDS):
        return
    for number, line in enumerate(text.split("\n"), 1):
        if match := _KEYWORD.search(line):
            if match[0].rstrip() == "END.":
                return
            yield number, match[1], match[2].strip()


def commands(text: str, file: str) -> Iterator[Command]:
    first, command = 0, ""
    for number, keyword, rest in _keywords(text):
        if keyword == "RUN:":
            first, command = first or number, f"{command} {rest}"
            if command.endswith("\\"):
                command = command[:-1]
            else:
                yield Command(first, number, command)
                first, command = 0, ""
    if first:
        raise InputError("this RUN line ends in a backslash, and no other follows", file, first)


def xfail_line(text: str, file: str) -> int:
    """The line that says that the fixture must fail, or 0."""
    lines = {number: rest for number, keyword, rest in _keywords(text) if keyword == "XFAIL:"}
    for number, conditions in lines.items():
        if "*" in map(str.strip, conditions.split(",")):
            return number
    if lines:
        cause = "cannot honour this XFAIL line: only lit knows its features, so write 'XFAIL: *'"
        raise InputError(cause, file, min(lines))
    return 0


def unmet_condition(text: str, file: str) -> str:
    """Why lit may not run this fixture at all; empty if it would."""
    for number, keyword, rest in _keywords(text):
        for condition in rest.split(",") if keyword in ("REQUIRES:", "UNSUPPORTED:") else ():
            feature = condition.strip().removeprefix("!").strip()
            is_wanted = (keyword == "REQUIRES:") != condition.strip().startswith("!")
            if feature and _FEATURES.get(feature) is not is_wanted:
                return f"{file}:{number}: lit may not run it here ({keyword} {condition.strip()})"
    return ""


def _stages(command: str) -> list[list[str]]:
    lexer = shlex.shlex(_DIAGNOSTICS.sub("", command), posix=True, punctuation_chars="|<>&;")
    lexer.whitespace_split, lexer.commenters = True, ""
    stages: list[list[str]] = [[]]
    for word in lexer:
        if word == "|":
            stages.append([])
        elif word in ("&&", "||", ";", "&", ">>", "&>", ">&", "|&"):
            raise InputError(f"'{word}' needs a shell")
        else:
            stages[-1].append(word)
    return stages


def _take(words: list[str], *options: str) -> str:
    """Remove an option with its value, and return the value."""
    for index, word in enumerate(words):
        name, has_value, value = word.partition("=")
        if name in options:
            value = value if has_value else "".join(words[index + 1 : index + 2])
            del words[index : index + (1 if has_value else 2)]
            return value
    return ""


def _destination(words: list[str]) -> str:
    """Take the input and output out of llc's arguments. Say where it prints; `-` is the pipe."""
    output, redirection = _take(words, "-o", "--o"), _take(words, ">")
    if _take(words, "<") == "%s":
        output = output or "-"
    elif "%s" in words:
        words.remove("%s")
    else:
        raise InputError("llc must read %s")
    return redirection or "-" if output in ("-", "/dev/stdout") else output


def _substituted(word: str) -> str:
    if match := re.search(r"%(?:[sSptT{(/:]|basename_t)", word.replace("%%", "")):
        raise InputError(f"lit would replace {match[0]} in {word}; for a percent sign, write %%")
    return word.replace("%%", "%")


def _add(command: Command, runs: list[FixtureRun], files: dict[str, FixtureRun]) -> None:
    run, is_piped = None, False
    for words in _stages(command.text):
        program, *words = (words[1:] if words[:2] == ["ifcvt", "llc"] else words) or [""]
        program = os.path.basename(program)
        if _LLC.fullmatch(program) and not run:
            runs.append(run := FixtureRun(command.first_line, words, []))
            destination = _destination(words)
            is_piped = destination == "-"
            if destination not in ("-", "/dev/null"):
                files[destination] = run
        elif _FILECHECK.fullmatch(program):
            source = _take(words, "<", "--input-file", "-input-file")
            source = "" if source == "-" else source
            if not (producer := files.get(source) if source else run) or "%s" not in words:
                raise InputError("FileCheck must check llc's output against %s")
            words.remove("%s")
            options = parse_options([_substituted(each) for each in words])
            producer.checks.append(
                CheckCommand(options, command.first_line, bool(source) or is_piped)
            )
            is_piped = False
        else:
            raise InputError(f"we can run 'llc ... | FileCheck ...', but not '{program}' here")


def run_lines(text: str, file: str) -> list[FixtureRun]:
    runs: list[FixtureRun] = []
    files: dict[str, FixtureRun] = {}
    for command in commands(text, file):
        try:
            _add(command, runs, files)
        except (InputError, ValueError) as error:
            cause = f"cannot honour this RUN line: {error}"
            raise InputError(cause, file, command.first_line) from None
    return runs
