"""FileCheck's command line."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from backend.errors import InputError
from ifcvt.testing.filecheck.errors import UnsupportedCheckError
from ifcvt.testing.filecheck.text import as_bytes

_SWITCHES = (
    "allow-deprecated-dag-overlap allow-empty allow-unused-prefixes enable-var-scope ignore-case "
    "match-full-lines strict-whitespace"
).split()
_TRUTH = dict.fromkeys(("", "1", "true", "True", "TRUE"), True) | dict.fromkeys(
    ("0", "false", "False", "FALSE"), False
)
# These change only what FileCheck prints.
_IDLE_SWITCHES = ("v", "vv", "color")
_IDLE_VALUES = {
    "dump-input": "always|fail|never",
    "dump-input-context": r"\d+",
    "dump-input-filter": "all|annotation-full|annotation|error",
}
_LISTS = ("check-prefix", "check-prefixes", "comment-prefixes", "implicit-check-not", "D")


@dataclass
class FileCheckOptions:
    given_prefixes: list[str] = field(default_factory=list)
    given_comment_prefixes: list[str] = field(default_factory=list)
    implicit_nots: list[str] = field(default_factory=list)
    definitions: dict[str, str] = field(default_factory=dict)
    allow_deprecated_dag_overlap: bool = False
    allow_empty: bool = False
    allow_unused_prefixes: bool = False
    enable_var_scope: bool = False
    ignore_case: bool = False
    match_full_lines: bool = False
    strict_whitespace: bool = False

    @property
    def prefixes(self) -> list[str]:
        return self.given_prefixes or ["CHECK"]

    @property
    def comment_prefixes(self) -> list[str]:
        return self.given_comment_prefixes or ["COM", "RUN"]


def _define(options: FileCheckOptions, definition: str) -> None:
    if definition.startswith("#"):
        raise UnsupportedCheckError(f"cannot honour the numeric definition -D{definition}")
    if not (match := re.fullmatch(r"(\$?[A-Za-z_]\w*)=(.*)", definition, re.ASCII)):
        raise InputError(f"-D{definition}: expected -DNAME=VALUE")
    options.definitions.setdefault(match[1], as_bytes(match[2]))


def _add(options: FileCheckOptions, name: str, value: str) -> None:
    if name == "D":
        _define(options, value)
    elif name == "implicit-check-not":
        options.implicit_nots.append(as_bytes(value))
    elif name == "comment-prefixes":
        options.given_comment_prefixes += value.split(",")
    else:
        options.given_prefixes += value.split(",") if name == "check-prefixes" else [value]


def parse_options(words: Sequence[str]) -> FileCheckOptions:
    """The arguments, less the check file and the input."""
    options, remaining = FileCheckOptions(), iter(words)
    for word in remaining:
        name, has_value, value = re.sub("^--?", "", word).partition("=")
        if not word.startswith("-"):
            raise InputError(f"FileCheck takes one check file, and '{word}' is a second")
        if name.startswith("D") and word != "-D":
            name, has_value, value = "D", "=", word.partition("D")[2]
        if not has_value and (name in _LISTS or name in _IDLE_VALUES):
            value = next(remaining, "")
        if name in _SWITCHES and value in _TRUTH:
            setattr(options, name.replace("-", "_"), _TRUTH[value])
        elif name in _LISTS:
            _add(options, name, value)
        elif not (
            (name in _IDLE_SWITCHES and value in _TRUTH)
            or (name in _IDLE_VALUES and re.fullmatch(_IDLE_VALUES[name], value))
        ):
            raise UnsupportedCheckError(f"cannot honour FileCheck's option {word}")
    prefixes = options.prefixes + options.comment_prefixes
    for prefix in prefixes:
        if not re.fullmatch(r"[\w-]+", prefix, re.ASCII):
            raise InputError(f"the prefix '{prefix}' must be letters, digits, '-' and '_'")
        if prefixes.count(prefix) > 1:
            raise InputError(f"{prefix} is a check or comment prefix twice")
    return options
