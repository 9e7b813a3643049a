"""Which lines of a pasted text are code, and which a mailer has wrapped.

An instruction that is taken for prose is lost on both sides, and the rest might then be proved.
So only the operands themselves can mark a line as prose, and never what follows or is bracketed.
"""

import re
from collections.abc import Iterator

from backend.memo import memoised
from isa.table import ROWS

LABEL = re.compile(r"(?:BB#|bb\.)(\d++)\S*?(?: \(.*\))?:(?:\s|$)")
IGNORED = re.compile(r"Predecessors according|; predecessors|Function Live Ins|Frame Objects|fi#")
TABLE = re.compile(r"(?:%jump-table\.|jt#)(\d+):")
CONSTANT = re.compile(r"cp#(\d+): (.*?)(?:, align=\d+)?$")
FUNCTION = re.compile(r"^(?>.*?# Machine code for function )(.+?):(?: (.*))?$")
END_OF_FUNCTION = "End machine code"
SIDE = re.compile(r"\b(before|after)\b", re.IGNORECASE)
ELLIPSIS = re.compile(r"\[?(\.\.\.+|…)\]?")
INSTRUCTION = re.compile(
    r"(?:\* )?(?:[^=;\"%$]*+[%$][^=;\"]*+(?<= )= )?(?:[a-z-]+ )*((?:t2?|sys)?[A-Z]\w*|t__\w+)(.*)"
)

_DECORATION = re.compile(r"(?:\s*>)*\s*(?:\d+B\s+)?")
_STRUCTURE = re.compile(
    rf"(Live Ins|liveins|successors|Successors according to CFG):|(}}|{ELLIPSIS.pattern})$|"
    + "|".join(each.pattern for each in (LABEL, IGNORED, TABLE, CONSTANT))
)
_CUT_SHORT = re.compile(r"bb\.\d\S* \([^)]*|# Machine code for function(?: .*,)?")
_MOST_WRAPS, _MOST_WRAPS_OF_A_HEADING = 200, 3
_MARK = "implicit|internal|killed|dead|undef|renamable|def|early-clobber|debug-use"
_OPERAND = rf"[%$<@&]\S|[!-]?\d|(?:mem|pred|opt):|({_MARK}|target-flags|blockaddress)\b"
_FIRST_OPERAND = re.compile(rf" +(?:{_OPERAND})")
_FRAGMENT = re.compile(rf"{_OPERAND}|[(\[`:=;/*!<-]|(dbg|flags):|BB#|CC::|csr_|debug-location")
# Lowercase words before an opcode are flags, such as `nnan ninf nsz`.
_FLAG = "n[a-z]{2,3}|arcp|contract|afn|reassoc|exact|disjoint|samesign|inbounds|nofpexcept|nomerge"
_LACKS_ITS_OPCODE = re.compile(rf"[^=(;%$]*+[%$][^=(;]*+(?<= )=(?: (?:{_FLAG}|frame-\w+))*$")
_SENTENCE = re.compile(rf"(?:(?<![\w-])(?!(?:{_MARK}|{_FLAG})\b)[A-Za-z][a-z']+,? ){{3}}")
_PAST_THE_OPERANDS = re.compile(r' ::|[;"`(\[]|<es:|<regmask')
_OPCODE_LIKE = re.compile(r"t[2A-Z]|(?!BB)\w+[A-Z_]")
_ALONE = re.compile(r"(?:\* |frame-\w+ )*(\w+) ?(?:$|;|debug-location)")
_QUOTED = re.compile(r'"[^"]*"')


def is_prose(text: str) -> bool:
    return bool(_SENTENCE.search(_PAST_THE_OPERANDS.split(text, 1)[0]))


@memoised(1 << 17)
def _starts_instruction(text: str) -> bool:
    match = INSTRUCTION.fullmatch(text)
    if not match or is_prose(text[: match.start(1)]) or is_prose(match[2]):
        return False
    opcode, rest = match.groups()
    has_operands = _FIRST_OPERAND.match(rest) or "=" in text[: match.start(1)]
    return opcode in ROWS or bool(_OPCODE_LIKE.match(opcode) and has_operands)


def _is_lone_opcode(text: str) -> bool:
    """One that we do not know. Only between a function's heading and its end can we tell."""
    match = _ALONE.match(text)
    return bool(match and _OPCODE_LIKE.match(match[1]) and not SIDE.match(text))


def _has_open_bracket(text: str) -> bool:
    text = _QUOTED.sub("", text) if '"' in text else text
    pairs = ("(", ")"), ("<", ">"), ("[", "]"), ("/*", "*/")
    return '"' in text or any(text.count(opening) > text.count(end) for opening, end in pairs)


def _continues(previous: str, line: str, *, is_instruction: bool) -> bool:
    if previous.endswith((",", "::")) or _LACKS_ITS_OPCODE.match(previous):
        return True
    if is_instruction:
        return False
    starts_another = _LACKS_ITS_OPCODE.match(line) or line.startswith("***")
    is_rest = _FRAGMENT.match(line) and not (starts_another or is_prose(line))
    return bool(is_rest) or _has_open_bracket(previous)


def _unquoted(text: str) -> Iterator[tuple[int, str]]:
    """With labels and headings whole again, since nothing would show where they go on."""
    start, held = 0, ""
    for number, raw in enumerate(text.replace("\xa0", " ").split("\n"), 1):
        decoration = _DECORATION.match(raw)
        line = raw[decoration.end() if decoration else 0 :].rstrip()
        start, line = (start, f"{held} {line}") if held else (number, line)
        is_cut = number - start < _MOST_WRAPS_OF_A_HEADING and _CUT_SHORT.fullmatch(line)
        held = line if is_cut else ""
        if not held:
            yield start, line


def logical_lines(text: str) -> list[tuple[int, str, bool]]:
    """Each line with its number and whether it is code, unquoted and unwrapped."""
    lines: list[tuple[int, str, bool]] = []
    follows_code = is_in_function = False
    for number, line in _unquoted(text):
        is_structure = bool(_STRUCTURE.match(line))
        is_code = is_structure or _starts_instruction(line)
        is_code = is_code or (is_in_function and _is_lone_opcode(line))
        if follows_code and line and not is_structure:
            first, previous, _ = lines[-1]
            if number - first < _MOST_WRAPS and _continues(previous, line, is_instruction=is_code):
                lines[-1] = (first, f"{previous} {line}", True)
                continue
        follows_code = is_code or bool(_LACKS_ITS_OPCODE.match(line))
        if line:
            lines.append((number, line, follows_code))
        if not follows_code and (FUNCTION.search(line) or END_OF_FUNCTION in line):
            is_in_function = END_OF_FUNCTION not in line
    return lines
