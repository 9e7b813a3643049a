"""`RUN:` lines. No shell runs them, so only `llc` and `FileCheck` may stand there."""

import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from backend.errors import InputError

_RUN = re.compile(r"[#;]\s*RUN:(.*)")
_LLC = re.compile(r"llc(-[\d.]+)?")


@dataclass
class RunLine:
    line: int
    flags: list[str]  # llc's, less its input and its output
    checks: list[list[str]]  # the arguments of each FileCheck that reads its output


def _commands(text: str) -> Iterator[tuple[int, str]]:
    first, command = 0, ""
    for number, line in enumerate(text.split("\n"), 1):
        if "RUN:" in line and (match := _RUN.fullmatch(line.strip())):
            first, command = first or number, command + match[1]
            if command.endswith("\\"):
                command = command[:-1]
            else:
                yield first, command
                first, command = 0, ""
    if command:
        yield first, command


def _stages(command: str) -> list[list[str]]:
    lexer = shlex.shlex(command.replace("2>&1", ""), posix=True, punctuation_chars="|<>&;")
    lexer.whitespace_split, lexer.commenters = True, ""
    stages: list[list[str]] = [[]]
    for word in lexer:
        if word == "|":
            stages.append([])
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


def _add(command: str, number: int, runs: list[RunLine], outputs: dict[str, RunLine]) -> None:
    run = None
    for words in _stages(command):
        program, *words = (words[1:] if words[:2] == ["ifcvt", "llc"] else words) or [""]
        program = os.path.basename(program)
        if _LLC.fullmatch(program) and not run:
            run = RunLine(number, words, [])
            runs.append(run)
            outputs[_take(words, "-o", "--o")] = outputs[_take(words, ">")] = run
            if _take(words, "<") != "%s":
                if "%s" not in words:
                    raise ValueError("llc must read %s")
                words.remove("%s")
        elif program.lower() == "filecheck":
            source = _take(words, "<", "--input-file", "-input-file")
            if not (producer := outputs.get(source) if source else run) or "%s" not in words:
                raise ValueError("FileCheck must check llc's output against %s")
            producer.checks.append([each for each in words if each != "%s"])
        else:
            raise ValueError(f"we can run 'llc ... | FileCheck ...', but not '{program}' here")


def run_lines(text: str, file: str) -> list[RunLine]:
    runs: list[RunLine] = []
    outputs: dict[str, RunLine] = {}
    for number, command in _commands(text):
        try:
            _add(command, number, runs, outputs)
        except ValueError as error:
            raise InputError(f"cannot honour this RUN line: {error}", file, number) from None
    return runs
