"""Rewrite a fixture's check lines from what the passes print, and leave all else as it is."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from backend.errors import InputError
from backend.mir.reader import split_documents
from backend.mir.target import Target
from ifcvt.inputs.files import read_text
from ifcvt.testing.filecheck.directives import read_check_lines, used_prefixes
from ifcvt.testing.filecheck.matcher import mismatches
from ifcvt.testing.filecheck.options import FileCheckOptions
from ifcvt.testing.filecheck.text import escaped
from ifcvt.testing.fixture import Fixture
from ifcvt.testing.run_lines import commands, run_lines

Printed = list[
    tuple[FileCheckOptions, str]
]  # for each FileCheck, its options and the MIR that it reads
_ANY_QUOTE = "{{['\"]?}}"  # releases differ in how they quote a name


class PrintedFunction(NamedTuple):
    name: str  # as YAML spells it
    body: list[str]


def printed_functions(output: str, file: str) -> dict[str, PrintedFunction]:
    functions = {}
    for document in split_documents(output, file, Target())[1]:
        name = re.findall(r"^name:(.*)", document.text, re.MULTILINE)[0].strip()
        body = document.text.partition("\nbody:")[2].partition("\n...")[0]
        lines = [line[2:].rstrip() for line in body.rstrip().split("\n")[1:]]
        functions[document.name] = PrintedFunction(name, lines)
    return functions


def _check_lines(prefix: str, function: PrintedFunction) -> list[str]:
    name = function.name
    if not re.fullmatch(r"\w+", name, re.ASCII):
        name = _ANY_QUOTE + escaped(name[1:-1] if name[0] in "'\"" else name) + _ANY_QUOTE
    lines = [f"{prefix}-LABEL: name: {name}{{{{$}}}}"]
    for index, line in enumerate(function.body):
        lines.append(f"{prefix}{'-NEXT' if index else ''}: {escaped(line) or '{{  $}}'}")
    return lines


def _new_lines(fixture: Fixture, printed: Printed) -> dict[str, list[str]]:
    """Each output is recorded under its first prefix on which all outputs that have it agree."""
    outputs = [
        (options.prefixes, printed_functions(output, fixture.file)) for options, output in printed
    ]
    new: dict[str, list[str]] = {}
    for name in fixture.source.functions:
        chosen: dict[str, PrintedFunction] = {}
        for prefixes, bodies in outputs:
            agreed = [
                p for p in prefixes if all(b[name] == bodies[name] for ps, b in outputs if p in ps)
            ]
            if not agreed:
                raise InputError(
                    f"RUN lines that print {name} differently need a check prefix each",
                    fixture.file,
                )
            if not chosen.keys() & set(prefixes):
                chosen[agreed[0]] = bodies[name]
        new[name] = [line for prefix, each in chosen.items() for line in _check_lines(prefix, each)]
    return new


def _comment_pattern(prefixes: Iterable[str]) -> re.Pattern[str]:
    """Matches a comment that is a check line, or a faulty one."""
    kinds = r"NEXT|SAME|NOT|DAG|LABEL|EMPTY|COUNT-\d+"
    return re.compile(rf"[#;]+\s*(?:{'|'.join(prefixes)})(?:[-_](?:{kinds}))*(?:\{{LITERAL\}})?:")


def _with_new_checks(fixture: Fixture, printed: Printed, lines: list[str]) -> list[str]:
    pattern = _comment_pattern({each for options, _ in printed for each in options.prefixes})
    new, kept = _new_lines(fixture, printed), []
    for number, line in enumerate(lines, 1):
        match = pattern.search(line)
        if not match or line[: match.start()].strip("\ufeff \t"):
            kept.append(line[: match.start()].rstrip() if match else line)
        if line.startswith("body:"):
            following = next(each for each in lines[number:] if each.strip())
            indent = following[: len(following) - len(following.lstrip())]
            kept += [f"{indent}; {each}" for each in new[fixture.function_at(number)]]
    return kept


def _use_every_prefix(file: str, printed: Printed, lines: list[str]) -> None:
    """FileCheck rejects a prefix that has no line, as one does on which no two outputs agree."""
    text, unused = "\n".join(lines), set()
    for options, _ in printed:
        if not options.allow_unused_prefixes:
            unused |= set(options.prefixes) - used_prefixes(text, options)
    if unused:
        at = next(commands(text, file)).first_line - 1
        at += lines[at].startswith("\ufeff")
        lines[at:at] = [f"# {each}: {{{{.*}}}}" for each in sorted(unused)]


def _must_pass(file: str, printed: Printed, text: str) -> None:
    for options, output in printed:
        try:
            failed = [
                e.message for e in mismatches(read_check_lines(text, options), options, output)
            ]
        except InputError as error:
            failed = [error.cause]
        if failed:
            raise InputError(
                f"not updated, since the new check lines would fail: {failed[0]}", file
            )


def updated_text(fixture: Fixture, printed: Printed) -> str:
    old = read_text(fixture.file, verbatim=True)
    lines = re.split(r"\r\n|\r|\n", old)
    if fixture.runs and not any(run.checks for run in fixture.runs):
        first = next(commands(fixture.text, fixture.file))
        if (
            not run_lines(f"RUN: {first.text} | FileCheck %s", fixture.file)[0]
            .checks[0]
            .gets_output
        ):
            raise InputError("--update needs '-o -' here", fixture.file, first.first_line)
        lines[first.last_line - 1] += " | FileCheck %s"
    lines = _with_new_checks(fixture, printed, lines)
    _use_every_prefix(fixture.file, printed, lines)
    _must_pass(fixture.file, printed, "\n".join(lines))
    return ("\r\n" if "\r\n" in old else "\n").join(lines)
