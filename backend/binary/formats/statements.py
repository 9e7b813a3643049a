"""Cutting assembly text into labels, directives and instructions."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from backend.binary.formats.expressions import NAME
from backend.binary.formats.pastes import CUT, INSTRUCTION_LINE
from backend.errors import InputError

LABEL = ":"
ASSEMBLE_IT = "assemble it, and give the object"

_STRING = r'"(?:[^"\\\n]|\\.)*"' + r"|'\\?[^\n]'|#'[^\n]"
_COMMENT = re.compile(
    rf"({_STRING})|/\*(?s:.*?)(?:\*/|\Z)|(?:@|//|(?<=[\w\]}}])[ \t]+# +[A-Za-z]{{2}}).*"
)
_SEMICOLON = re.compile(rf"{_STRING}|(;)")
_PREPROCESSOR = re.compile(
    r"\s*#\s*(include\s*[<\"]|define\s|ifn?def\s|if\s+[!(A-Z\d_]|if\s+defined)"
)
_UNREAD = {
    r"\s*+(ENTRY|SYM_\w+)\(\w+\)\s*": f"it needs the preprocessor: {ASSEMBLE_IT}",
    r"\s++AREA\s.*|\S++\s++(PROC|ENDP)\s*(;.*)?": f"it is in armasm's syntax: {ASSEMBLE_IT}",
    r"@@ -\d.*": "it is a diff: give each side in a file of its own",
    CUT.pattern: "some lines are left out here, so the code is not whole",
}
_ANY_UNREAD = re.compile("|".join(_UNREAD))
_LABEL = re.compile(rf"\s*({NAME}|\d+)\s*:(?!lower|upper|:)")
_DEMANGLED_LABEL = re.compile(r"([^\s.\"#].*(?:\(|::|<).*):\s*")
_ASSIGNMENT = re.compile(rf"({NAME})\s*=\s*(.*)")
_ALIAS = re.compile(r"(\w+)\s+\.req\s+(\w+)")
_ESCAPES = {b"b": b"\b", b"f": b"\f", b"n": b"\n", b"r": b"\r", b"t": b"\t", b"v": b"\v"}


class Clause(NamedTuple):
    line: int
    head: str  # `LABEL`, or a directive or a mnemonic in lower case
    rest: str


def _without_comments(lines: list[str]) -> list[str]:
    text = "\n".join(lines)
    return _COMMENT.sub(lambda at: at[1] or " " + "\n" * at[0].count("\n"), text).split("\n")


def _at_semicolons(line: str) -> list[str]:
    cuts = [each.start() for each in _SEMICOLON.finditer(line) if each[1]]
    return [line[a + 1 : b] for a, b in zip([-1, *cuts], [*cuts, len(line)], strict=True)]


def _is_statement(text: str) -> bool:
    return bool(INSTRUCTION_LINE.match(text) or re.match(r"\s*($|\.[a-z]|[\w.$]+:\s*$)", text))


def pieces(lines: list[str], file: str) -> Iterator[Clause]:
    """To GNU as, `;` parts statements. If prose follows any, all of them begin comments."""
    is_in_a_comment = False
    for number, line in enumerate(lines, 1):
        if "/*" in line or "*/" in line:
            is_in_a_comment = "/*" in line.rpartition("*/")[2]
        if "#" in line and _PREPROCESSOR.match(line):
            raise InputError(f"it needs the preprocessor: {ASSEMBLE_IT}", file, number)
        if not is_in_a_comment and _ANY_UNREAD.fullmatch(line):
            cause = next(why for pattern, why in _UNREAD.items() if re.fullmatch(pattern, line))
            raise InputError(cause, file, number)
    lines = _without_comments(["" if each.lstrip()[:1] == "#" else each for each in lines])
    parted = {n: _at_semicolons(line) for n, line in enumerate(lines, 1) if ";" in line}
    are_comments = any(
        (parts[1:] and not parts[0].strip()) or not all(map(_is_statement, parts[1:]))
        for parts in parted.values()
    )
    for number, line in enumerate(lines, 1):
        parts = parted.get(number) or [line]
        if are_comments and parts[1:]:
            if parts[0][-1:].strip() and INSTRUCTION_LINE.match(parts[1]):
                cause = "';' begins comments in this file, but here an instruction follows it"
                raise InputError(f"{cause}: give each a line of its own", file, number)
            del parts[1:]
        for part in parts:
            yield from _pieces_of(part, number)


def _pieces_of(text: str, number: int) -> Iterator[Clause]:
    if ":" in text:
        if text.rstrip()[-1] == ":" and (demangled := _DEMANGLED_LABEL.fullmatch(text)):
            yield Clause(number, LABEL, demangled[1])
            return
        while label := _LABEL.match(text):
            yield Clause(number, LABEL, label[1].strip('"'))
            text = text[label.end() :]
    if not (words := text.split(None, 1)):
        return
    if "=" in text and (assigned := _ASSIGNMENT.fullmatch(text.strip())):
        yield Clause(number, ".set", f"{assigned[1]}, {assigned[2]}")
    elif ".req" in text and (alias := _ALIAS.fullmatch(text.strip())):
        yield Clause(number, ".req", f"{alias[1]}, {alias[2]}")
    else:
        head, brace, rest = words[0].partition("{")
        yield Clause(number, head.lower(), (brace + rest + "".join(words[1:])).strip())


def arguments_of(text: str) -> list[str]:
    """Parted at the commas that are in no string and no brackets."""
    if not re.search(r"""["'(<]""", text):
        return [each.strip() for each in text.split(",")] if text else []
    parts, depth = [""], 0
    for token in re.findall(rf"{_STRING}|.", text):
        depth += (token == "(") - (token == ")")
        if token == "," and not depth:
            parts.append("")
        else:
            parts[-1] += token
    return [each.strip() for each in parts]


def string_bytes(literal: str) -> bytes:
    if len(literal) < 2 or literal[0] != '"' or literal[-1] != '"':
        raise ValueError(literal)

    def unescaped(match: re.Match[bytes]) -> bytes:
        code = match[1]
        if code[:1].isdigit() or code[1:]:
            return bytes([(int(code[1:], 16) if code[:1] == b"x" else int(code, 8)) & 0xFF])
        return _ESCAPES.get(code, code)

    raw = literal[1:-1].encode("utf-8", "surrogateescape")
    return re.sub(rb"\\([0-7]{1,3}|x[\da-fA-F]+|.)", unescaped, raw)
