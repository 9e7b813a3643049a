"""The IR module that a `.mir` file embeds. It can be megabytes long and is seldom needed.

So nothing is read until it is asked for, and what travels to another process with a function is
its own definition, and one short digest of the module that all its functions share.
"""

import re
import zlib
from dataclasses import dataclass
from functools import cached_property

from backend.ir.types import NAME, UNREADABLE, DataLayout, Tokens, unquoted

_TUPLE = re.compile(r"(!\d+) = (?:distinct )?!\{(.*)\}")
_ITEM = re.compile(r'!"[^"]*"|[^,\s][^,]*')
_GLOBAL = rf"@({NAME}) = (?:[\w()]+ )*?(global|constant) "
_LONGEST_VARIABLE = 400  # an initialiser can be very long
_AFTER_INITIALISER = re.compile(r", (?:align \d|section \"|comdat|!dbg )[^\]}]*$")
_ALIAS = rf"@({NAME}) = (?:[\w()]+ )*?alias (.*)"
_TYPE = rf"(%{NAME}) = type (.*)"
_SHARED = re.compile(
    rf"\n *(!\d+ = (?:distinct )?!\{{.*|{_GLOBAL}.*|{_ALIAS}"
    rf"|{_TYPE}|target (?:datalayout|triple).*)"
)
_NAMED_LINE = re.compile(
    rf"\n *((?:(?:declare|define) [^@\n]*(@{NAME})\(|(@{NAME}) = |attributes (#\d+) = ).*)"
)
_SYMBOL, _GROUP = re.compile(f"@{NAME}"), re.compile(r"#\d+")  # apart, they are found far faster
_DEFINE = re.compile(r'\n *define [^@\n]*@("[^"]*"|[^(\s]+)\(([^\n]*)')
_END_OF_DEFINITION = "\n  }"  # as llc indents it
_NULL_IS_VALID = "null_pointer_is_valid"

Metadata = dict[str, list[str]]


def metadata_in(text: str) -> Metadata:
    """The items of each tuple, such as `{"!5": ['!"int"', "!6", "i64 0"]}`."""
    return {name: _ITEM.findall(items) for name, items in _TUPLE.findall(text)}


def _key(mention: str) -> str:
    return mention[0] + unquoted(mention[1:])


def symbols_in(text: str) -> list[str]:
    return ["@" + unquoted(name) for name in re.findall(f"@({NAME})", text)]


def _brief(variable: str) -> str:
    """Its line up to the end of its initialiser. Of a long one, the start and a checksum."""
    line = _AFTER_INITIALISER.sub("", variable)
    if len(line) <= _LONGEST_VARIABLE + 20:
        return line
    return f"{line[:_LONGEST_VARIABLE]} ; {zlib.crc32(line.encode(errors='replace'))}"


class IrModule:
    def __init__(self, text: str) -> None:
        self.text = text

    def __reduce__(self) -> tuple[type["IrModule"], tuple[str]]:
        return IrModule, (self._digest,)

    @cached_property
    def defines(self) -> list[tuple[re.Match[str], int]]:
        """The first line of each function, as its name and the rest, with where its body ends."""
        text, heads = self.text, list(_DEFINE.finditer(self.text))
        limits = [*(each.start() for each in heads[1:]), len(text)]
        return [
            (
                head,
                end if (end := text.find(_END_OF_DEFINITION, head.start(), limit)) > 0 else limit,
            )
            for head, limit in zip(heads, limits, strict=False)
        ]

    @cached_property
    def without_bodies(self) -> str:
        """Most of the text is in them, so all else is looked for here."""
        text, kept, start = self.text, [], 0
        for head, end in self.defines:
            if text.startswith(_END_OF_DEFINITION, end):
                kept.append(text[start : head.end()])
                start = end
        return "".join([*kept, text[start:]])

    @cached_property
    def _digest(self) -> str:
        lines = [_brief(e[1]) if e[2] else e[1] for e in _SHARED.finditer(self.without_bodies)]
        return "\n".join(["", *lines, _NULL_IS_VALID if self.null_is_valid else ""])

    @cached_property
    def lines(self) -> dict[str, str]:
        """The line that declares each symbol, and each group of attributes."""
        found = _NAMED_LINE.findall(self.without_bodies)
        return {
            _key(function or variable or group): line for line, function, variable, group in found
        }

    @cached_property
    def null_is_valid(self) -> bool:
        """Whether any function may keep an object at address 0."""
        return _NULL_IS_VALID in self.text or "null-pointer-is-valid" in self.text

    @cached_property
    def metadata(self) -> Metadata:
        return metadata_in(self._digest)

    @cached_property
    def variables(self) -> dict[str, bool]:
        """Whether each global variable is constant. An alias is no variable."""
        found = re.findall("\n" + _GLOBAL, self._digest)
        return {"@" + unquoted(name): kind == "constant" for name, kind in found}

    @cached_property
    def aliases(self) -> dict[str, str]:
        """For each, the symbol that it points into."""
        found = re.findall("\n" + _ALIAS, self._digest)
        return {"@" + unquoted(name): e for name, rest in found for e in symbols_in(rest)[:1]}

    @cached_property
    def _types_of_variables(self) -> dict[str, str]:
        found = re.findall(f"\n{_GLOBAL}(.*)", self._digest)
        return {"@" + unquoted(name): rest for name, _, rest in found}

    def constants_unlike(self, other: "IrModule") -> set[str]:
        """Those that both define, with other contents."""
        if self is other or self.text == other.text:
            return set()
        ours, theirs = self._types_of_variables, other._types_of_variables
        shared = (each for each in ours.keys() & theirs.keys() if self.variables[each])
        return {each for each in shared if ours[each] != theirs[each]}

    def size_of_variable(self, name: str) -> int:
        """0 if it is no variable, or its type cannot be read. An array of no length has no end."""
        try:
            return Tokens(self._types_of_variables[name], self.layout).read_type().size or 1 << 31
        except UNREADABLE:
            return 0

    @cached_property
    def stack_alignment(self) -> int:
        """In bytes; 0 if the module does not say."""
        overruled = re.search(r'"override-stack-alignment", i32 (\d+)', self._digest)
        stated = re.search(r"\ntarget datalayout.*-S(\d+)", self._digest)
        return int(overruled[1]) if overruled else int(stated[1]) // 8 if stated else 0

    @cached_property
    def guard_in_thread(self) -> int | None:
        """How far from the thread pointer the stack guard lies, if it is kept there."""
        offset = re.search(r'"stack-protector-guard-offset", i32 (-?\d{1,10})', self._digest)
        is_there = '!"stack-protector-guard", !"tls"' in self._digest
        return (int(offset[1]) if offset else 0) if is_there else None

    @cached_property
    def triple(self) -> str:
        stated = re.search(r'\ntarget triple = "(.*)"', self._digest)
        return stated[1] if stated else ""

    @cached_property
    def layout(self) -> DataLayout:
        stated = re.search(r"\ntarget datalayout.*", self._digest)
        definitions = dict(re.findall("\n" + _TYPE, self._digest))
        return DataLayout(stated[0] if stated else "", definitions)


@dataclass(frozen=True, slots=True, eq=False)
class Definition:
    """The `define` of one function, which stands from `start` to `end` in `source`."""

    module: IrModule
    source: str
    start: int
    end: int
    attributes: str = ""  # with their groups spelt out
    mentioned: dict[str, str] | None = None  # in another process: the module's lines that it needs

    def __reduce__(self) -> tuple[type["Definition"], tuple[object, ...]]:
        text = self.text
        mentions = dict.fromkeys(_SYMBOL.findall(text) + _GROUP.findall(text))
        lines = {each: self.line_of(each) for each in map(_key, mentions)}
        groups = re.findall(r" (#\d+)", " ".join(lines.values()))
        lines |= {each: self.line_of(each) for each in groups}
        return Definition, (self.module, text, 0, len(text), self.attributes, lines)

    def line_of(self, name: str) -> str:
        """Of a symbol or a group of attributes that it names. Empty if there is none."""
        return (self.module.lines if self.mentioned is None else self.mentioned).get(name, "")

    def __repr__(self) -> str:
        return "<Definition>"

    @property
    def text(self) -> str:
        return self.source[self.start : self.end]
