"""Rewrite a fixture's check lines from what the passes print, and leave all else as it is."""

import re

from backend.errors import InputError
from backend.mir.reader import split_documents
from backend.mir.target import Target
from ifcvt.inputs.files import read_text
from ifcvt.testing.check_lines import directive_pattern
from ifcvt.testing.fixture import Fixture

Printed = list[tuple[list[str], str]]  # for each FileCheck, its prefixes and the MIR that it reads


def _bodies(output: str, file: str) -> dict[str, list[str]]:
    bodies = {}
    for document in split_documents(output, file, Target())[1]:
        body = document.text.partition("\nbody:")[2].partition("\n...")[0]
        bodies[document.name] = [line[2:].rstrip() for line in body.rstrip().split("\n")[1:]]
    return bodies


def _literal(text: str) -> str:
    return re.sub(r"\{\{|\[\[", lambda at: "{{(" + re.escape(at[0]) + ")}}", text)


def _check_lines(prefix: str, name: str, body: list[str]) -> list[str]:
    quote = "{{'?}}" * (not re.fullmatch(r"\w+", name))
    lines = [f"{prefix}-LABEL: name: {quote}{_literal(name)}{quote}{{{{$}}}}"]
    for index, line in enumerate(body):
        lines.append(f"{prefix}{'-NEXT' * bool(index)}: {_literal(line) or '{{  $}}'}")
    return lines


def _new_lines(fixture: Fixture, printed: Printed) -> dict[str, list[str]]:
    """Each output is recorded under its first prefix on which all outputs that have it agree."""
    outputs = [(prefixes, _bodies(output, fixture.file)) for prefixes, output in printed]
    new: dict[str, list[str]] = {}
    for name in fixture.source.functions:
        chosen: dict[str, list[str]] = {}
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
        new[name] = [
            line for prefix, body in chosen.items() for line in _check_lines(prefix, name, body)
        ]
    return new


def updated_text(fixture: Fixture, printed: Printed) -> str:
    old = read_text(fixture.file, verbatim=True)
    newline = "\r\n" if "\r\n" in old else "\n"
    pattern = directive_pattern({prefix for prefixes, _ in printed for prefix in prefixes})
    new = _new_lines(fixture, printed)
    lines = re.split(r"\r\n|\r|\n", old)
    if fixture.runs and not any(run.checks for run in fixture.runs):
        last = fixture.runs[0].line - 1
        while lines[last].rstrip().endswith("\\"):
            last += 1
        lines[last] += " | FileCheck %s"
    kept = []
    for number, line in enumerate(lines, 1):
        match = pattern.search(line)
        if not match or line[: match.start()].strip("\ufeff \t"):
            kept.append(line[: match.start()].rstrip() if match else line)
        if line.startswith("body:"):
            following = next(each for each in lines[number:] if each.strip())
            indent = following[: len(following) - len(following.lstrip())]
            kept += [f"{indent}; {each}" for each in new[fixture.function_at(number)]]
    return newline.join(kept)
