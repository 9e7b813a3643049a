"""The text of RTL, as trees."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from backend.binary.image import GapError

SPILL_SLOTS = "%sfp"  # the expression that they are parts of


class Rtx(NamedTuple):
    """An expression. A vector among its operands is a plain tuple."""

    code: str
    mode: str = ""
    operands: tuple[Any, ...] = ()
    flags: str = ""  # such as `/v`

    def __str__(self) -> str:
        if self.code == "const_int":
            return str(self.operands[0])
        head = f"{self.code}:{self.mode}" if self.mode else self.code
        return f"({' '.join([head, *map(_text, self.operands)])})"

    def with_operands(self, *operands: Any) -> "Rtx":
        return Rtx(self.code, self.mode, operands, self.flags)

    def walk(self) -> Iterator["Rtx"]:
        pending: list[Any] = [self]
        while pending:
            each = pending.pop()
            if type(each) is Rtx:
                yield each
                pending += each.operands
            elif type(each) is tuple:
                pending += each


class Attributes(NamedTuple):
    """What GCC knows of a `mem`. It is the operand after the address."""

    alias_set: int
    expression: str  # such as `p_2->count`; empty if it is not known
    offset: int | None  # from the start of that
    alignment: int  # in bytes


class Insn(NamedTuple):
    """Or a label, a barrier or a jump table."""

    code: str
    flags: str
    number: int
    pattern: Rtx
    rest: str  # its place in the source, its notes, and what a call uses
    block: int  # -1 outside any
    may_spill: bool = False  # whether its text names a spill slot


def _text(operand: Any) -> str:
    return f"[{' '.join(map(_text, operand))}]" if type(operand) is tuple else str(operand)


def number(value: int) -> Rtx:
    return Rtx("const_int", "", (value,))


def register(regno: int, mode: str = "SI") -> Rtx:
    return Rtx("reg", mode, (regno,))


def plus(base: Rtx, offset: int) -> Rtx:
    return Rtx("plus", "SI", (base, number(offset))) if offset else base


def assignment(destination: Rtx, source: Rtx) -> Rtx:
    return Rtx("set", "", (destination, source))


def volatile(mem: Rtx) -> Rtx:
    return mem._replace(flags=mem.flags + "/v")


def unspec_name(rtx: Rtx) -> str:
    """Empty if it is none."""
    return str(rtx.operands[-1]) if rtx.code.startswith("unspec") else ""


# Names from the source stand in brackets, and may hold brackets and parentheses of their own.
_TOKEN = re.compile(
    r"""\s*+(?:
      \(reg[/a-z]*+:(\w++)\ (\d++)(?:\ [\w?]++)?(?:(?:\ \[\d+\])?|\ \[.*?\ \](?:\ \[\d+\])?)\)()
    | \(const_int\ (-?\d++)\ \[\w++\]\)
    | (\)|\])
    | \(symbol_ref([/a-z]*+):\w++\ \("(.*?)"\)(?:\ \[flags\ \w+\])?(?:\s+<.*?>)?\)()
    | \(([a-z_]++)([/a-z]*+)(?::(\w++))?()
    | \[(-?\d++)\ (.*?)(?:\+(-?\d+))?(?:\ S\d+)?\ A(\d+)(?:\ AS\d+)?\](?=\))
    | \("((?s:.*?))"\)(?=\ \("|\)|\ \d+\ \[|\ [^\n"]*:\d+\))
    | \[(-?0x[^\]]*+|[+-]?\w*(?:Inf|NaN))\]
    | (\[)
    | repeated\ x(\d{1,3})
    | ([^\s()\]]++)
    )""",
    re.X,
)
_REGISTER, _NUMBER, _CLOSE, _SYMBOL, _OPEN, _ATTRIBUTES = 3, 4, 5, 8, 12, 16
_STRING, _EXACT_FLOAT, _VECTOR, _REPEATS = 17, 18, 19, 20
_DEEPEST = 100


def parse(text: str, start: int = 0) -> tuple[Rtx, int]:
    """The expression that begins there, and where it ends."""
    operands: list[Any] = []
    open_ones: list[tuple[tuple[str, str, str] | None, list[Any]]] = []
    for token in iter(_TOKEN.scanner(text, start).match, None):  # type: ignore[attr-defined]
        kind = token.lastindex
        if kind == _REGISTER:
            operands.append(Rtx("reg", token[1], (int(token[2]),)))
        elif kind == _NUMBER:
            operands.append(Rtx("const_int", "", (int(token[4]),)))
        elif kind in (_OPEN, _VECTOR):
            head = (token[9], token[11] or "", token[10]) if kind == _OPEN else None
            open_ones.append((head, operands))
            operands = []
            if len(open_ones) > _DEEPEST:
                break
        elif kind == _CLOSE:
            if not open_ones:
                break
            inner = tuple(operands)
            head, operands = open_ones.pop()
            if (head is None) != (token[5] == "]"):
                break
            operands.append(Rtx(head[0], head[1], inner, head[2]) if head else inner)
        elif kind == _SYMBOL:
            operands.append(Rtx("symbol_ref", "SI", (token[7].removeprefix("*"),), token[6]))
        elif kind == _ATTRIBUTES:
            offset = int(token[15]) if token[15] else None
            operands.append(Attributes(int(token[13]), token[14], offset, int(token[16]) // 8))
        elif kind == _REPEATS:
            operands += operands[-1:] * (int(token[kind]) - 1)
        elif kind in (_STRING, _EXACT_FLOAT):
            operands.append(token[kind])
        else:
            operands.append(int(token[kind]) if token[kind].isdigit() else token[kind])
        if not open_ones:
            if type(operands[0]) is not Rtx:
                break
            return operands[0], token.end()
    raise GapError(f"we cannot read the RTL '{' '.join(text[start : start + 80].split())}'")


_HEAD = re.compile(
    r"^\((insn|jump_insn|call_insn|debug_insn|code_label|barrier|note|jump_table_data)"
    r"([/a-z]*+)(?::\w+)? (\d+) (\d+) (\d+)(?: (\d+))?",
    re.M,
)
# A block may fall through to the exit from anywhere. Each kind of dump says so in its own way.
_FALLS_ELSEWHERE = re.compile(r"; (?:pc falls through to BB (\d+)| succ: +EXIT[^\n]*\n(?!;; {4}))")
_EXIT_BLOCK = "1"
_NOTHING = Rtx("nil")


def texts_of_insns(text: str) -> Iterator[tuple[str, int, str]]:
    """The code, number and text of each."""
    heads = list(_HEAD.finditer(text))
    for head, end in zip(heads, [*(each.start() for each in heads[1:]), len(text)], strict=False):
        yield head[1], int(head[3]), text[head.end() : end]


def insns_in(text: str) -> list[Insn]:
    """Of one function. Each names the one before it, which shows that none was missed."""
    heads = list(_HEAD.finditer(text))
    insns, previous, following = [], "0", ""
    for head, end in zip(heads, [*(each.start() for each in heads[1:]), len(text)], strict=False):
        code, flags, own, before, following, block = head.groups("-1")
        if before != previous:
            raise GapError(f"insn {before} is missing from the dump")
        previous = own
        if code == "note" and "NOTE_INSN_DELETED_LABEL" in text[head.end() : end]:
            code = "code_label"
        if code in ("code_label", "barrier"):
            insns.append(Insn(code, flags, int(own), _NOTHING, text[head.end() : end], int(block)))
        elif code not in ("note", "debug_insn"):
            pattern, rest = parse(text, head.end())
            spills = text.find(SPILL_SLOTS, head.end(), rest) >= 0
            insns.append(Insn(code, flags, int(own), pattern, text[rest:end], int(block), spills))
        edge = _FALLS_ELSEWHERE.search(text, head.end(), end)
        if edge and edge[1] not in (None, _EXIT_BLOCK):
            raise GapError(f"insn {own} falls through to a block that does not follow it")
        leaves = code == "jump_insn" or (code == "call_insn" and "/j" in flags)
        if edge and (edge[1] or not leaves) and text.find("NOTE_INSN_BASIC_BLOCK", end) >= 0:
            insns.append(Insn("jump_insn", "", int(own), Rtx("return"), "", int(block)))
    if following != "0":
        raise GapError("the dump of its RTL is cut off")
    return insns
