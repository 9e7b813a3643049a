"""POSIX extended regular expressions, in the dialect that FileCheck takes.

Unlike in Python's, `\\d` is the letter d, a backslash in brackets is itself, and `a+?` and `(a|)`
are errors. Neither `.` nor `[^a]` matches a line's end.
"""

import re
import string
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum

from backend.errors import InputError
from ifcvt.testing.filecheck.errors import UnsupportedCheckError
from ifcvt.testing.filecheck.text import readable

ANY = frozenset(map(chr, range(256))) - {"\n"}
_GRAPHIC = string.ascii_letters + string.digits + string.punctuation
_CLASSES = {
    "alnum": string.ascii_letters + string.digits,
    "alpha": string.ascii_letters,
    "blank": " \t",
    "cntrl": "".join(map(chr, [*range(1, 32), 127])),
    "digit": string.digits,
    "graph": _GRAPHIC,
    "lower": string.ascii_lowercase,
    "print": _GRAPHIC + " ",
    "punct": string.punctuation,
    "space": string.whitespace,
    "upper": string.ascii_uppercase,
    "xdigit": string.hexdigits,
}
_REPETITION = r"[*+?]|\{(?=[0-9])"
_MOST_REPEATS = 255
_DEEPEST = 50


class Anchor(Enum):
    LINE_START = "^"
    LINE_END = "$"
    WORD_START = "[[:<:]]"
    WORD_END = "[[:>:]]"


@dataclass(frozen=True)
class Repeat:
    body: "Nodes"
    least: int
    most: int | None


@dataclass(frozen=True)
class Alternation:
    branches: "tuple[Nodes, ...]"


Node = frozenset[str] | Anchor | Repeat | Alternation  # a set stands for one of its characters
Nodes = tuple[Node, ...]


def leaves(nodes: Nodes) -> Iterator[frozenset[str] | Anchor]:
    for node in nodes:
        if isinstance(node, Repeat):
            yield from leaves(node.body)
        elif isinstance(node, Alternation):
            for branch in node.branches:
                yield from leaves(branch)
        else:
            yield node


def _in_either_case(characters: set[str]) -> set[str]:
    return characters | {each.swapcase() for each in characters if each.isascii()}


def literal(text: str, *, ignore_case: bool) -> Nodes:
    return tuple(frozenset(_in_either_case({each}) if ignore_case else each) for each in text)


class RegexParser:
    def __init__(self, text: str, *, ignore_case: bool) -> None:
        self._text, self._at, self._ignore_case = text, 0, ignore_case
        self.group_count = 0

    def parse(self) -> Nodes:
        nodes = self._choice(0)
        if self._at < len(self._text):
            raise self._bad("a ')' closes nothing")
        return nodes

    def _bad(self, cause: str) -> InputError:
        return InputError(f"bad regular expression '{readable(self._text)}': {cause}")

    def _unsupported(self, what: str) -> UnsupportedCheckError:
        return UnsupportedCheckError(f"cannot honour {what} in '{readable(self._text)}'")

    def _sees(self, pattern: str) -> re.Match[str] | None:
        return re.compile(pattern).match(self._text, self._at)

    def _take(self, pattern: str) -> re.Match[str] | None:
        if match := self._sees(pattern):
            self._at = match.end()
        return match

    def _choice(self, depth: int) -> Nodes:
        branches: list[Nodes] = []
        while not branches or self._take(r"\|"):
            start, nodes = self._at, list[Node]()
            while not self._sees(r"[|)]|\Z"):
                nodes += self._repeated(depth)
            if self._at == start:
                raise self._bad("it has an empty alternative")
            branches.append(tuple(nodes))
        return branches[0] if len(branches) == 1 else (Alternation(tuple(branches)),)

    def _repeated(self, depth: int) -> Nodes:
        is_caret = self._sees(r"\^")
        atom = self._atom(depth)
        if is_caret or not (sign := self._take(_REPETITION)):
            return atom
        if sign[0] != "{":
            return (Repeat(atom, int(sign[0] == "+"), 1 if sign[0] == "?" else None),)
        if not (bounds := self._take(r"0*([0-9]{1,3})(?:(,)(?:0*([0-9]{1,3}))?)?\}")):
            raise self._bad("expected {N}, {N,} or {N,M}; before '}}', put it in parentheses")
        least = int(bounds[1])
        most = int(bounds[3]) if bounds[3] else None if bounds[2] else least
        if not least <= (_MOST_REPEATS if most is None else most) <= _MOST_REPEATS:
            raise self._bad(f"counts must rise, to {_MOST_REPEATS} at most")
        return (Repeat(atom, least, most),)

    def _atom(self, depth: int) -> Nodes:
        if self._sees(_REPETITION):
            raise self._bad(f"'{self._text[self._at]}' has nothing to repeat")
        if self._take(r"\("):
            if depth == _DEEPEST:
                raise self._unsupported(f"more than {_DEEPEST} nested groups")
            self.group_count += 1
            nodes = () if self._sees(r"\)") else self._choice(depth + 1)
            if not self._take(r"\)"):
                raise self._bad("a '(' is not closed")
            return nodes
        if anchor := self._take(r"[$^]|\[\[:[<>]:\]\]"):
            return (Anchor(anchor[0]),)
        if self._take(r"\["):
            return (self._bracket(),)
        if self._take(r"\."):
            return (ANY,)
        if self._sees(r"\\[1-9]"):
            raise self._unsupported("a numbered back-reference")
        if not (character := self._take(r"\\.|[^\\]")):
            raise self._bad("it ends in a backslash")
        return literal(character[0][-1], ignore_case=self._ignore_case)

    def _bracket(self) -> frozenset[str]:
        is_negated = self._take(r"\^")
        first = self._take(r"[]-]")
        members = set(first[0] if first else "")
        while not (end := self._take(r"(-?)\]")):
            members.update(self._bracket_term())
        members.update(end[1])
        members = _in_either_case(members) if self._ignore_case else members
        return ANY - members if is_negated else frozenset(members)

    def _bracket_term(self) -> str:
        if self._sees(r"\[[.=]|[^-]-\[\."):
            raise self._unsupported("a collating element")
        if self._take(r"\[:"):
            if not (name := self._take(r"(\w+):\]")) or name[1] not in _CLASSES:
                raise self._bad(f"the classes are {', '.join(_CLASSES)}")
            return _CLASSES[name[1]]
        if not (span := self._take(r"([^-])(?:-([^]]))?")):
            raise self._bad("a '[' is not closed, or a '-' in it is in no range")
        if span[2] and not span[0].isascii():
            raise self._unsupported("a range beyond ASCII")
        low, high = ord(span[1]), ord(span[2] or span[1])
        if low > high:
            raise self._bad(f"the range {span[0]} is backwards")
        return "".join(map(chr, range(low, high + 1)))
