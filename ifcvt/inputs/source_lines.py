"""Where in the source each instruction comes from, by the debug information of its IR module."""

import os
import re
from functools import lru_cache

from backend.mir.instruction import Instruction
from backend.mir.reader import Document

SourceLines = dict[str, str]  # such as `f.c:12`, by what follows `debug-location`

_LOCATION = re.compile(r"debug-location (!\d+|!DILocation\(.*?scope: !\d+)")
_NODE = re.compile(r"\n *(!\d+) = (?:distinct )?(!DI(?:Location|Subprogram|Lexical|File).*)")


@lru_cache(maxsize=2)
def _nodes(module: str) -> dict[str, str]:
    return dict(_NODE.findall(module))


def source_lines(unread: object) -> SourceLines:
    if not isinstance(unread, Document) or not unread.ir or "debug-location" not in unread.text:
        return {}
    nodes = _nodes(unread.ir.module.text)

    def field(name: str, node: str) -> str:
        match = re.search(rf'\b{name}: "?([^",)]*)', nodes.get(node, node))
        return match[1] if match else ""

    lines = {}
    for location in set(_LOCATION.findall(unread.text)):
        file = field("filename", field("file", field("scope", location)))
        if (line := field("line", location)) not in ("", "0"):
            lines[location] = f"{os.path.basename(file)}:{line}"
    return lines


def source_of(instruction: Instruction, lines: SourceLines) -> str:
    location = _LOCATION.search(instruction.trailer) if lines else None
    return lines.get(location[1], "") if location else ""
