"""Where in the source a function or an instruction comes from."""

import os
import re
from collections.abc import Callable
from functools import cache, lru_cache, partial

from backend.errors import InputError
from backend.ir.module import IrModule
from backend.mir.instruction import Instruction
from backend.mir.reader import Document
from ifcvt.inputs.files import read_text
from ifcvt.inputs.ir import Ir
from ifcvt.inputs.model import SourceLines, SourceLocation
from ifcvt.inputs.names import source_name

_LOCATION = re.compile(r"debug-location (!\d+|!DILocation\(.*?scope: !\d+)")
_NODE = re.compile(r"\n *(!\d+) = (?:distinct )?(!DI(?:Location|Subprogram|Lexical|File).*)")
_LINE_AND_SCOPE = re.compile(r"\bline: 0*([1-9]\d{0,9}).*?scope: (!\d+)")
_SUBPROGRAM = re.compile(r"\n.* !dbg (!\d+)")
COMMENT_OR_LITERAL = r"""//.*|/\*(?s:.*?)\*/|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'"""
_PARAMETERS = r"\((?:[^(){};]|\((?:[^(){};]|\([^(){};]*+\))*+\))*+\)"
_DEFINITION = rf"\b(\w++)\s*+{_PARAMETERS}[^(){{}};]*+\{{"


@lru_cache(maxsize=2)
def _nodes(module: IrModule) -> dict[str, str]:
    return dict(_NODE.findall(module.without_bodies))


def _path(nodes: dict[str, str], scope: str) -> str:
    file = nodes.get(_field(nodes, "file", scope), "")
    return os.path.join(*(_field(nodes, each, file) for each in ("directory", "filename")))


def _field(nodes: dict[str, str], name: str, node: str) -> str:
    match = re.search(rf'\b{name}: (?:"([^"]*)"|([^,)]*))', nodes.get(node, node))
    text = match[1] or match[2] or "" if match else ""
    escapes = r"(?:\\[\dA-F]{2})+"  # as for all that is not ASCII
    return re.sub(escapes, lambda at: os.fsdecode(bytes.fromhex(at[0].replace("\\", ""))), text)


@lru_cache(maxsize=2)
def _locator(module: IrModule) -> Callable[[str], SourceLocation | None]:
    """Both sides of a pair name the same places, and many places have one scope."""
    nodes = _nodes(module)
    path_of = cache(partial(_path, nodes))

    @cache
    def locate(node: str) -> SourceLocation | None:
        place = _LINE_AND_SCOPE.search(nodes.get(node, node))
        return SourceLocation(path_of(place[2]), int(place[1])) if place else None

    return locate


def source_lines(unread: object) -> SourceLines:
    if not isinstance(unread, Document) or not unread.ir or not _nodes(unread.ir.module):
        return {}
    locate = _locator(unread.ir.module)
    found = {each: locate(each) for each in set(_LOCATION.findall(unread.text))}
    return {name: each for name, each in found.items() if each}


def source_of(instruction: Instruction, lines: SourceLines) -> SourceLocation | None:
    location = _LOCATION.search(instruction.trailer) if lines else None
    return lines.get(location[1]) if location else None


def definition_by_debug_information(unread: object) -> SourceLocation | None:
    if not isinstance(unread, Document | Ir):
        place = getattr(unread, "definition", None)  # RTL has places of its own
        return SourceLocation(*place) if place else None
    if not unread.ir:
        return None
    subprogram = _SUBPROGRAM.match(unread.ir.source, unread.ir.start)
    if not subprogram:
        return None
    nodes = _nodes(unread.ir.module)
    line = _field(nodes, "line", subprogram[1])
    is_known = line.isdigit() and int(line)
    return SourceLocation(_path(nodes, subprogram[1]), int(line)) if is_known else None


def definition_by_name(path: str, symbol: str) -> SourceLocation | None:
    """In C, C++ or IR. None where a header or a macro defines it."""
    try:
        text = read_text(path) if os.path.isfile(path) else ""
    except InputError:
        return None
    name = source_name(symbol).rpartition("::")[2].partition(".")[0]  # GCC's `f.part.0` is of `f`
    lines = _definitions(text)
    line = lines.get(symbol) or lines.get(name)
    return SourceLocation(path, line) if line else None


@lru_cache(maxsize=1)
def _definitions(text: str) -> dict[str, int]:
    code = re.sub(COMMENT_OR_LITERAL, lambda match: "\n" * match[0].count("\n"), text)
    lines: dict[str, int] = {}
    line, counted = 1, 0
    for match in re.finditer(_DEFINITION, code):
        line, counted = line + code.count("\n", counted, match.start()), match.start()
        lines.setdefault(match[1], line)
    return lines
