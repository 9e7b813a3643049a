"""Find the check lines in a file. They may stand anywhere in a line, not only in a comment."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

from backend.errors import InputError, errors_at
from ifcvt.testing.filecheck.options import FileCheckOptions
from ifcvt.testing.filecheck.patterns import Pattern, PatternParser
from ifcvt.testing.filecheck.regex_search import Subpattern
from ifcvt.testing.filecheck.regex_syntax import Anchor
from ifcvt.testing.filecheck.text import canonical

_COLON = r"(?P<literal>\{\s*LITERAL\s*(?:,\s*LITERAL\s*)*\})?:"
_SUFFIX = re.compile(
    rf"(?:-(?P<kind>NEXT|SAME|NOT|DAG|LABEL|EMPTY)|-COUNT-0*(?P<count>[1-9]\d{{0,8}}))?{_COLON}",
    re.ASCII,
)
_COUNT = r"COUNT-(?!0*[1-9]\d{0,8}[:{])"
_NEGATED = r"(?:(?:DAG|NEXT|SAME|EMPTY)-NOT|NOT-(?:DAG|NEXT|SAME|EMPTY)):"
_MISTAKES = {
    rf"[-_]{_COUNT}": "COUNT needs a number above 0, as in -COUNT-2:",
    rf"[-_]{_NEGATED}": "NOT cannot be joined with another suffix",
    rf"_(?:NEXT|SAME|NOT|DAG|LABEL|EMPTY|COUNT-\d+){_COLON}": "a suffix follows '-', not '_'",
}


class DirectiveKind(StrEnum):
    PLAIN = ""
    NEXT = "NEXT"
    SAME = "SAME"
    NOT = "NOT"
    DAG = "DAG"
    LABEL = "LABEL"
    EMPTY = "EMPTY"


@dataclass(frozen=True)
class CheckLine:
    name: str  # as it is written, such as `CHECK-NEXT`
    kind: DirectiveKind
    text: str
    pattern: Pattern
    line: int  # 0 for one from the command line
    count: int = 1


def _found(text: str, options: FileCheckOptions) -> Iterator[tuple[int, str, str]]:
    """For each line that has a check line, even a faulty one: its number, prefix and the rest."""
    longest_first = sorted(options.prefixes + options.comment_prefixes, key=len, reverse=True)
    prefix = re.compile(rf"(?<![\w-])(?:{'|'.join(longest_first)})", re.ASCII)
    for number, line in enumerate(text.split("\n"), 1):
        for match in prefix.finditer(line):
            rest = line[match.end() :]
            if match[0] in options.comment_prefixes:
                if rest.startswith(":"):
                    break
            elif _SUFFIX.match(rest) or any(re.match(each, rest) for each in _MISTAKES):
                yield number, match[0], rest
                break


def used_prefixes(text: str, options: FileCheckOptions) -> set[str]:
    return {prefix for _, prefix, _ in _found(text, options)}


def _check_line(parser: PatternParser, number: int, prefix: str, rest: str) -> CheckLine:
    options = parser.options
    if not (suffix := _SUFFIX.match(rest)):
        raise InputError(next(why for each, why in _MISTAKES.items() if re.match(each, rest)))
    name, kind, text = (
        prefix + suffix[0][:-1],
        DirectiveKind(suffix["kind"] or ""),
        rest[suffix.end() :],
    )
    if not (options.strict_whitespace and options.match_full_lines):
        text = text.strip(" \t")
    if bool(text) == (kind is DirectiveKind.EMPTY):
        raise InputError(f"{name} takes no pattern" if text else f"{name} has no pattern")
    if kind is DirectiveKind.EMPTY:
        pattern = Pattern(["\n", Subpattern((Anchor.LINE_END,))])
    elif suffix["literal"]:
        pattern = Pattern([text], options.ignore_case)
    else:
        whole_line = options.match_full_lines and kind is not DirectiveKind.NOT
        pattern = parser.parse(text, number, whole_line=whole_line)
    if kind is DirectiveKind.LABEL and pattern.has_variables:
        raise InputError(f"{name} cannot define or use a variable")
    return CheckLine(name, kind, text, pattern, number, int(suffix["count"] or 1))


def _implicit_not(parser: PatternParser, text: str) -> CheckLine:
    if not (text := text.rstrip(" \t")):
        raise InputError("--implicit-check-not has no pattern")
    pattern = parser.parse(text, 0, whole_line=False)
    return CheckLine("--implicit-check-not", DirectiveKind.NOT, text, pattern, 0)


def read_check_lines(text: str, options: FileCheckOptions) -> list[CheckLine]:
    """Those from the command line come first. An error has its line, unless it is about those."""
    parser = PatternParser(options)
    checks = [_implicit_not(parser, each) for each in options.implicit_nots]
    text = canonical(text, strict_whitespace=options.strict_whitespace)
    unused, has_matched = dict.fromkeys(options.prefixes), False
    for number, prefix, rest in _found(text, options):
        with errors_at("", number):
            check = _check_line(parser, number, prefix, rest)
            follows = check.kind in (DirectiveKind.NEXT, DirectiveKind.SAME, DirectiveKind.EMPTY)
            if follows and not has_matched:
                raise InputError(f"{check.name} needs a {prefix} line before it")
        has_matched |= check.kind not in (DirectiveKind.NOT, DirectiveKind.DAG)
        unused.pop(prefix, None)
        checks.append(check)
    if options.implicit_nots and not options.given_prefixes:
        return checks
    if len(unused) == len(options.prefixes):
        raise InputError(f"no check line has the prefix {' or '.join(unused)}")
    if unused and not options.allow_unused_prefixes:
        raise InputError(
            f"no check line has the prefix {' or '.join(unused)}; "
            "if that is meant, give FileCheck --allow-unused-prefixes"
        )
    return checks
