"""What follows a check line's colon: text, `{{regex}}`, `[[NAME:regex]]` and `[[NAME]]`."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from backend.errors import InputError
from ifcvt.testing.filecheck.errors import NoValueError, UnsupportedCheckError
from ifcvt.testing.filecheck.numeric import DIGITS, NAME, Number, parse_number
from ifcvt.testing.filecheck.options import FileCheckOptions
from ifcvt.testing.filecheck.quirks import refuse_quirks
from ifcvt.testing.filecheck.regex_search import Match, Regex, Subpattern
from ifcvt.testing.filecheck.regex_syntax import RegexParser, literal
from ifcvt.testing.filecheck.text import readable

Values = dict[str, str | int]

_OPENING = re.compile(r"\{\{|\[\[(?!\[)|\Z")
_LAST_REPEATABLE_GROUP = 9


class VariableUse(NamedTuple):
    name: str


Piece = str | Subpattern | VariableUse | Number


@dataclass
class Pattern:
    pieces: list[Piece]
    ignore_case: bool = False

    @property
    def has_variables(self) -> bool:
        return any(
            isinstance(each, VariableUse)
            or (isinstance(each, Subpattern) and each.defines)
            or (isinstance(each, Number) and each.terms)
            for each in self.pieces
        )

    def _filled_in(self, piece: Piece, values: Values) -> str | Subpattern:
        if isinstance(piece, VariableUse):
            if not isinstance(value := values.get(piece.name), str):
                raise NoValueError(f"the variable {piece.name} has no value here")
            return value
        if isinstance(piece, Number):
            regex = piece.text(values) if piece.terms else DIGITS[piece.format]
            return Subpattern(
                RegexParser(regex, ignore_case=self.ignore_case).parse(), piece.defines
            )
        return piece

    def search(self, text: str, start: int, end: int, values: Values) -> Match | None:
        """A match gives the variables that the pattern defines their values."""
        pieces = [self._filled_in(each, values) for each in self.pieces]
        if not any(pieces):
            return None  # only variables that are empty: FileCheck finds that nowhere
        if not self.ignore_case and all(isinstance(each, str) for each in pieces):
            wanted = "".join(map(str, pieces))
            at = text.find(wanted, start, end)
            return Match(at, at + len(wanted), {}) if at >= 0 else None
        parts = [
            Subpattern(literal(each, ignore_case=self.ignore_case))
            if isinstance(each, str)
            else each
            for each in pieces
        ]
        if match := Regex(parts).search(text, start, end):
            values.update(match.captured)
            for each in self.pieces:
                if isinstance(each, Number) and each.defines:
                    values[each.defines] = each.value_of(match.captured[each.defines])
        return match


def _block_end(text: str, start: int) -> int:
    """The `]]` that closes a `[[`, past any brackets of a regular expression."""
    depth = 0
    for token in re.compile(r"\\.|[][]").finditer(text, start):
        if not depth and text.startswith("]]", token.start()):
            return token.start()
        depth += (token[0] == "[") - (token[0] == "]")
        if depth < 0:
            raise InputError("a ']' in a variable closes nothing")
    raise InputError("a '[[' is not closed; for the brackets themselves, write {{\\[\\[}}")


@dataclass
class PatternParser:
    """For one check file, in which a name is a string's or a number's, but not both."""

    options: FileCheckOptions
    _strings: set[str] = field(default_factory=set)
    _formats: dict[str, str] = field(default_factory=dict)
    # Of the pattern in hand: its count of groups, and which of them defines each variable.
    _groups: int = 0
    _defined: dict[str, int] = field(default_factory=dict)

    def _regex(self, text: str, defines: str = "") -> Subpattern:
        parser = RegexParser(text, ignore_case=self.options.ignore_case)
        part = Subpattern(parser.parse() if text or not defines else (), defines)
        self._groups += parser.group_count
        return part

    def _number(self, text: str, line: int) -> Number:
        number = parse_number(text, line, self._formats)
        for _, term in number.terms:
            if term in self._defined:
                raise UnsupportedCheckError(f"{term} is used on the line that defines it")
        if number.defines in self._strings or number.defines in self.options.definitions:
            raise InputError(f"{number.defines} is a string variable already")
        if number.defines:
            self._groups += 1
            self._defined[number.defines] = self._groups
        return number

    def _variable(self, text: str, line: int) -> Piece:
        if text.startswith("#"):
            return self._number(text[1:], line)
        if re.fullmatch(r"@LINE([-+][0-9]+)?", text):
            return self._number(text, line)
        if not (match := re.fullmatch(rf"({NAME})(?::(.*))?", text)):
            raise InputError(f"[[{readable(text)}]] is neither [[NAME]] nor [[NAME:regex]]")
        name, regex = match.groups()
        if regex is not None:
            if name in self._formats:
                raise InputError(f"{name} is a numeric variable already")
            self._strings.add(name)
            self._groups += 1
            self._defined[name] = self._groups
            return self._regex(regex, name)
        if name not in self._defined or name in self._formats:
            return VariableUse(name)
        if self._defined[name] > _LAST_REPEATABLE_GROUP:
            raise InputError(f"{name} is used on its own line, but is not in its first nine groups")
        return Subpattern((), repeats=name)

    def parse(self, text: str, line: int, *, whole_line: bool) -> Pattern:
        """`line` is 0 for a pattern from the command line."""
        self._groups, self._defined = 0, {}
        pieces: list[Piece] = []
        at = 0
        while opening := _OPENING.search(text, at):
            pieces.append(text[at : opening.start()])
            if not opening[0]:
                break
            if opening[0] == "[[":
                end = _block_end(text, opening.end())
                pieces.append(self._variable(text[opening.end() : end], line))
            elif (end := text.find("}}", opening.end())) < 0:
                raise InputError("a '{{' is not closed")
            else:
                regex = text[opening.end() : end]
                if re.search(r"(?<!\\)\{$", regex):  # it would take what follows for a count
                    raise UnsupportedCheckError(
                        "write the '{' that ends a regular expression as '\\{'"
                    )
                self._groups += "|" in regex
                pieces.append(self._regex(regex))
            at = end + 2
        if whole_line:
            margin = "" if self.options.strict_whitespace else " *"
            pieces = [self._regex(f"^{margin}"), *pieces, self._regex(f"{margin}$")]
        pieces = [each for each in pieces if each != ""]
        refuse_quirks(pieces)
        return Pattern(pieces, self.options.ignore_case)
