"""The lines of a listing as people paste it: quoted, fenced, annotated, and among prose."""

import re
from itertools import groupby

from backend.errors import InputError

_LONGEST_LINE = 8000
_DIRECTIVE = re.compile(r"\s{0,80}\.(asci[iz]|string|byte|h?word|short|long|quad|[248]byte)\s")
_QUOTE = re.compile(r"[ \t]*(?:>[ \t]?)+")
FENCE = re.compile(r"\s*(```|~~~)")
_PROMPT = re.compile(r"(?:[\w.-]++[@:]\S*(?: \S+)?)?\$(?: |$)|\((?:gdb|lldb)\)")
_LOOK_ALIKES = dict.fromkeys([0xA0, *range(0x2000, 0x200B), 0x202F], " ") | {0x2212: "-"}
# What a reporter writes beside an instruction, as in `mov r0, #1  <-- here`. No operand begins so.
_NOTE = re.compile(
    r"[ \t](?:<[-=]+(?![-=]*\d)|<{3}|[←⟵⇐⬅]|[!?*]{3}|[-=]+>[ \t])"
    r"|(?<=[\w\]}!])(?:\t|  )[ \t]*+"
    r"(?:(?:--|\*\*|!!)[ \t]*[A-Za-z]+ [A-Za-z]|\([A-Za-z]+(?:[!?]| [a-z]))"
)
_POINTER = re.compile(r"^[ \t]*(?:[-=]+>|[→⇒➜]|[!*]{3})(?=[ \t]+[a-z\d])")  # in front of one
_UNDERLINE = re.compile(r"[ \t]*\^[\^~-]*(?:[ \t].*)?")  # beneath one
_ANGLED_LABEL = re.compile(r"^[ \t]*(?:(?:0x)?[\da-f]+ )?<([\w.$]+)>:")
_ANGLED_TARGET = re.compile(r"(?<=[ \t])(?:(?:0x)?[\da-f]+ )?<([\w.$]+(?:\+0x[\da-f]+)?)(?:@plt)?>")
_REGISTER = r"(?:[rsdqav]\d+|sp|lr|pc|ip|fp|sl|sb)\b"
_BARE = r"nop|wf[ie]|sev|yield|clrex|eret|[di][ms]b(?:[ \t]+\w+)?"
_INSTRUCTION = (
    rf"[a-z][\w.]*[ \t]+(?:{_REGISTER}!?[ \t]*(?:,|$|[@;/])|\{{[ \t]*{_REGISTER}|#\d)"
    r"|(?:bl?x?(?:eq|ne|[chlv]s|[cv]c|lo|mi|pl|hi|[gl][et])?(?:\.[nw])?[ \t]+[\w.$]+(?:\(.*\))?"
    rf"|it[te]{{0,3}}[ \t]+\w\w|{_BARE}|cpsi[de][ \t]+\w+|svc[ \t]+\d\w*)"
    r"[ \t]*(?:$|[@;/])"
)
INSTRUCTION_LINE = re.compile(rf"^[ \t>]*(?:[\w.$]+:[ \t]*)?(?:{_INSTRUCTION})", re.I | re.M)
_LABEL = r"""(?:[\w.$]+|"[^"]*"|[^\s(]*+\([^)]*+\).*):"""
_OTHER_CODE = re.compile(rf"[ \t]|\.[a-z]|[@;#]|/[/*]|{_LABEL}|\w+ *=", re.I)
_MAY_BE_CODE = re.compile(
    rf"([a-z\d_.]+|[A-Z\d_.]+)(\s*$|\s+\[|\s+\w+,\s*({_REGISTER}|(?i:fpscr)))"
)
CUT = re.compile(r"\s*+(?:[\[<(]?\s*+(?:\.\.\.+|…|snip\w*)\s*+[\]>)]?|\.\.\. .* \.\.\.)\s*")
_MAIL_HEADER = re.compile(r"(From|To|Cc|Subject|Date|Sent): \S")
_FOR_THE_ASSEMBLER = re.compile(
    rf"\s*(?:{_LABEL}\s*)?(?:$|\.[a-z]|[@#]|//|ENTRY\(|[\w.$]+\s*(?:=[^;]*$|\.req\b))|.*(?:/\*|\*/)",
    re.I,
)
_WITH_AN_OPERAND = re.compile(r"([a-z.]+|[A-Z.]+)\s+[\w[]+[,\]].*\b[rR]\d")
_OPENS_A_FUNCTION = re.compile(rf"(?![\d.]){_LABEL}")
_LEAVES = re.compile(r".*\b(bx?(\.[nw])?\s+[\w.]+|pc\s*\}|mov\s+pc\s*,\s*lr)\s*([@;/].*)?", re.I)


def _without_notes(line: str) -> str:
    if _UNDERLINE.fullmatch(line) or _PROMPT.match(line):
        return ""
    if (note := _NOTE.search(line)) and '"' not in line[: note.start()]:
        line = line[: note.start()]
    return _POINTER.sub(" ", line)


def refuse_long_lines(text: str, file: str) -> None:
    """Only data needs one. To tell code from prose there would take quadratic time."""
    for number, line in enumerate(text.split("\n"), 1):
        if len(line) > _LONGEST_LINE and not _DIRECTIVE.match(line):
            raise InputError(f"a line may have at most {_LONGEST_LINE:,} characters", file, number)


def unquoted(text: str) -> list[str]:
    lines = (text if text.isascii() else text.translate(_LOOK_ALIKES)).split("\n")
    lines = [line[at.end() :] if (at := _QUOTE.match(line)) else line for line in lines]
    return list(map(_without_notes, lines))


def _with_plain_labels(line: str) -> str:
    """objdump writes them as `<f>`, also where it is told to leave out the addresses."""
    if "<" not in line or '"' in line:
        return line
    return _ANGLED_TARGET.sub(r"\1", _ANGLED_LABEL.sub(r"\1:", line))


def _is_code(line: str) -> bool:
    is_prose = _MAIL_HEADER.match(line) or line.rstrip().endswith("wrote:")
    return not is_prose and bool(
        any(e.match(line) for e in (INSTRUCTION_LINE, _OTHER_CODE, _MAY_BE_CODE))
        or CUT.fullmatch(line)
        or line.startswith("ENTRY(")
    )


def _may_be_an_instruction(line: str) -> bool:
    is_indented = line[:1].isspace() and line.rstrip()[-1:] not in ";{}.,:?"
    return is_indented or bool(_WITH_AN_OPERAND.match(line))


def _drop_prose_around(lines: list[str]) -> None:
    """No path leads through what stands above the first function, or below the last return."""
    first = next((at for at, line in enumerate(lines) if INSTRUCTION_LINE.match(line)), None)
    if first is None:
        return
    start = next((at for at in range(first + 1) if _OPENS_A_FUNCTION.match(lines[at])), 0)
    for at in () if any(line.lstrip()[:1] == "." for line in lines[:start]) else range(start):
        if not (_FOR_THE_ASSEMBLER.match(lines[at]) or _may_be_an_instruction(lines[at])):
            lines[at] = ""
    last = next(at for at in reversed(range(len(lines))) if INSTRUCTION_LINE.match(lines[at]))
    for at in range(last + 1, len(lines)) if _LEAVES.fullmatch(lines[last]) else ():
        if lines[at].strip() and _FOR_THE_ASSEMBLER.match(lines[at]):
            break
        lines[at] = lines[at] if lines[at][:1].isspace() else ""


def code_lines(text: str) -> list[str]:
    """One for each line of the text. A paragraph that holds no code at all becomes blank."""
    lines, raw = list(map(_with_plain_labels, unquoted(text))), text.split("\n")

    def paragraph(index: int) -> int:
        if not lines[index].strip() or FENCE.match(lines[index]):
            return -1
        return at[0].count(">") if (at := _QUOTE.match(raw[index])) else 0

    kept = [""] * len(lines)
    for depth, group in groupby(range(len(lines)), paragraph):
        indices = list(group)
        if depth >= 0 and any(_is_code(lines[each]) for each in indices):
            kept[indices[0] : indices[-1] + 1] = lines[indices[0] : indices[-1] + 1]
    _drop_prose_around(kept)
    return kept
