"""The lines of a listing as people paste it: quoted, fenced, and among prose."""

import re
from itertools import groupby

_QUOTE = re.compile(r"[ \t]*(?:>[ \t]?)+")
_FENCE = re.compile(r"\s*(```|~~~)")
_REGISTER = r"(?:[rsdqav]\d+|sp|lr|pc|ip|fp|sl|sb)\b"
_INSTRUCTION = (
    rf"[a-z][\w.]*[ \t]+(?:{_REGISTER}!?[ \t]*(?:,|$|[@;/])|\{{[ \t]*{_REGISTER}|#\d)"
    r"|(?:bl?x?(?:eq|ne|[chlv]s|[cv]c|lo|mi|pl|hi|[gl][et])?(?:\.[nw])?[ \t]+[\w.$]+(?:\(.*\))?"
    r"|it[te]{0,3}[ \t]+\w\w|nop|wf[ie]|sev|[di][ms]b(?:[ \t]+\w+)?"
    r"|cpsi[de][ \t]+\w+|svc[ \t]+\d\w*)"
    r"[ \t]*(?:$|[@;/])"
)
INSTRUCTION_LINE = re.compile(rf"^[ \t>]*(?:[\w.$]+:[ \t]*)?(?:{_INSTRUCTION})", re.I | re.M)
_OTHER_CODE = re.compile(
    r"""[ \t]|\.[a-z]|[@;#]|/[/*]|([\w.$]+|"[^"]*"|\S*\(.*\).*):|\w+ *=""", re.I
)
_MAY_BE_CODE = re.compile(
    rf"([a-z\d_.]+|[A-Z\d_.]+)(\s*$|\s+\[|\s+\w+,\s*({_REGISTER}|(?i:fpscr)))"
)
_MAIL_HEADER = re.compile(r"(From|To|Cc|Subject|Date|Sent): \S")


def unquoted(text: str) -> list[str]:
    lines = text.replace("\xa0", " ").split("\n")
    return [line[at.end() :] if (at := _QUOTE.match(line)) else line for line in lines]


def _is_code(line: str) -> bool:
    is_prose = _MAIL_HEADER.match(line) or line.rstrip().endswith("wrote:")
    return not is_prose and any(
        e.match(line) for e in (INSTRUCTION_LINE, _OTHER_CODE, _MAY_BE_CODE)
    )


def code_lines(text: str) -> list[str]:
    """One for each line of the text. A paragraph that holds no code at all becomes blank."""
    lines, raw = unquoted(text), text.split("\n")

    def paragraph(index: int) -> int:
        if not lines[index].strip() or _FENCE.match(lines[index]):
            return -1
        return at[0].count(">") if (at := _QUOTE.match(raw[index])) else 0

    kept = [""] * len(lines)
    for depth, group in groupby(range(len(lines)), paragraph):
        indices = list(group)
        if depth >= 0 and any(_is_code(lines[each]) for each in indices):
            kept[indices[0] : indices[-1] + 1] = lines[indices[0] : indices[-1] + 1]
    return kept
