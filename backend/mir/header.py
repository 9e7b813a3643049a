"""The YAML keys of a function. They are kept as text, and only what we need is parsed."""

import re
from functools import lru_cache
from typing import Any

from backend.errors import InputError
from backend.memo import memoised

MAX_NESTING = 64
PRINTED_BY_LLC = "exposesReturnsTwice"  # a key that nobody writes by hand
REALIGNS_FIRST = "# sp is realigned before anything is pushed"
OF_RTL = "# translated from GCC's RTL\n"

_SECTION_END = re.compile(r"\n[^ \n#-]")
_WORD = re.compile(r"[\w.$][\w.$-]*")
_PAIR = re.compile(r"([\w-]++): ++(?:'([^']*+)'|([\w.$-]*+))")
_BLOCK_MAPPING = re.compile(rf" *+(?:\n  {_PAIR.pattern})*+\n?")
_FLOW_MAPPING = re.compile(rf"\{{ *+(?:{_PAIR.pattern}(?:,\s++| *+(?=}})))*+}}\n?")
_CONSTANT = re.compile(
    r"\n  - id: ++(\d{1,9})\n    value: ++(?:'([^'\n]++)'|(\w[\w .+-]*+(?<! )))"
    r"(?:\n    \w++: ++\w++)*+"
)
_PRINTED_CONSTANTS = re.compile(rf"constants: *+(?:{_CONSTANT.pattern})++\n")
_ITEM_START = re.compile(r"\n +- ")
_FORWARDED = re.compile(r"fwdArgRegs: *+((?:\n {4,}+- \{[^{}]*+\})++)")
_BLOCK_REFERENCE = re.compile(r"%bb\.(-?\d{1,9})")


def span(header: str, key: str) -> tuple[int, int] | None:
    """Where a top-level key and its value stand, up to and including the last newline."""
    start = 0 if header.startswith(key + ":") else header.find(f"\n{key}:") + 1 or -1
    if start < 0:
        return None
    end = _SECTION_END.search(header, start)
    return start, end.start() + 1 if end else len(header)


def section(header: str, key: str) -> str:
    found = span(header, key)
    return header[found[0] : found[1]] if found else ""


def with_section(header: str, key: str, text: str) -> str:
    start, end = span(header, key) or (len(header), len(header))
    return header[:start] + text + header[end:]


@lru_cache(maxsize=256)
def _load(text: str, key: str) -> Any:
    import yaml  # slow to import, and most small files never need it

    # Built from events, since `yaml.load` recurses in C and lets aliases multiply a value's size.
    nest: list[list[Any]] = [[]]
    try:
        for event in yaml.parse(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader)):
            if isinstance(event, yaml.ScalarEvent):
                nest[-1].append(event.value)
            elif isinstance(event, yaml.CollectionStartEvent):
                nest.append([])
            elif isinstance(event, yaml.MappingEndEvent):
                items = nest.pop()
                nest[-1].append(dict(zip(items[::2], items[1::2], strict=True)))
            elif isinstance(event, yaml.SequenceEndEvent):
                nest[-2].append(nest.pop())
            if len(nest) > MAX_NESTING + 1 or isinstance(event, yaml.AliasEvent):
                raise InputError(f"'{key}' uses aliases or nests deeper than {MAX_NESTING} levels")
        return nest[0][0][key]
    except (yaml.YAMLError, UnicodeError, TypeError, KeyError) as error:
        problem = getattr(error, "problem", None) or "it is not a key and a value"
        raise InputError(f"'{key}' is not valid YAML: {problem}") from None


def value(header: str, key: str) -> Any:
    """The key's value as strings, lists and dictionaries; None if it is absent or empty."""
    text = section(header, key)
    inline = text[len(key) + 1 :].strip()
    if inline in ("", "[]", "{}"):
        return None
    return inline if _WORD.fullmatch(inline) else _load(text, key)


def _pairs(text: str) -> dict[str, str]:
    return {name: quoted or plain for name, quoted, plain in _PAIR.findall(text)}


def mapping(header: str, key: str) -> dict[str, str]:
    """The value of a key that holds a mapping. As llc prints it, it needs no YAML parser."""
    return _mapping(section(header, key), key)


@lru_cache(maxsize=1 << 10)
def _mapping(text: str, key: str) -> dict[str, str]:
    if _BLOCK_MAPPING.fullmatch(text, len(key) + 1):
        return _pairs(text)
    return dict(value(text, key) or {})


def mappings(header: str, key: str) -> list[dict[str, str]]:
    """The same for a key that holds a list of mappings."""
    first, *items = section(header, key).split("\n  - ")
    entries = list(map(_flow_mapping, items))
    if first.rstrip() == key + ":" and all(entries):
        return entries
    return list(value(header, key) or ())


@memoised(1 << 14)
def _flow_mapping(text: str) -> dict[str, str]:
    return _pairs(text) if _FLOW_MAPPING.fullmatch(text) else {}


def constants(header: str) -> dict[int, str]:
    text = section(header, "constants")
    if _PRINTED_CONSTANTS.fullmatch(text):
        return {int(id_): quoted or plain for id_, quoted, plain in _CONSTANT.findall(text)}
    try:
        return {int(each["id"]): str(each["value"]) for each in value(header, "constants") or ()}
    except (KeyError, TypeError, ValueError):
        raise InputError("each of 'constants' needs an id and a value") from None


def jump_tables(header: str) -> dict[int, list[int]]:
    try:
        return {
            int(table["id"]): [
                int(_BLOCK_REFERENCE.findall(entry)[0]) for entry in table.get("blocks") or ()
            ]
            for table in (value(header, "jumpTable") or {}).get("entries") or ()
        }
    except (AttributeError, IndexError, KeyError, TypeError, ValueError):
        raise InputError("each entry of 'jumpTable' needs an id and a list of blocks") from None


def _as_flow_list(block_list: re.Match[str]) -> str:
    return f"fwdArgRegs: [{','.join(_ITEM_START.split(block_list[1])[1:])}]"


def call_sites(header: str) -> dict[tuple[int, int], str]:
    """What `callSites` says of each call, by block number and offset."""
    # LLVM prints a list in block style inside braces, which only its own parser takes for YAML.
    text = _FORWARDED.sub(_as_flow_list, section(header, "callSites"))
    try:
        return {
            (int(site["bb"]), int(site["offset"])): "fwdArgRegs: ["
            + ", ".join(
                f"{{ arg: {each['arg']}, reg: '{each['reg']}' }}"
                for each in site.get("fwdArgRegs") or ()
            )
            + "]"
            for site in value(text, "callSites") or ()
        }
    except (AttributeError, KeyError, TypeError, ValueError):
        raise InputError("each of 'callSites' needs a block and an offset") from None


def renumbered(header: str, new_numbers: dict[int, int]) -> str:
    """Follow save points, restore points and constants to the new numbers, or to the entry."""
    for key in ("frameInfo", "constants"):
        if "%bb." in (text := section(header, key)):
            text = re.sub(
                r"%bb\.(\d+)(\.[^']*)?", lambda at: f"%bb.{new_numbers.get(int(at[1]), 0)}", text
            )
            header = with_section(header, key, text)
    return header
