"""A report in Markdown, whose fenced blocks may hold a source, MIR or a listing."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from backend.binary.formats.pastes import FENCE
from ifcvt.inputs.kinds import FileKind, is_objdump, text_kind

_QUOTE = re.compile(r"[ \t]*>[ \t]?")
_OPENS_A_BODY, _CLOSES_A_BODY = re.compile(r"\)\s*+\{"), re.compile(r";\s*+\}")
_RUST = re.compile(r'(?m)^[\w ":]*?\b(fn \w+[(<]|asm!\()')
_DIRECTIVE_OR_LABEL = re.compile(r"\s*+\.[a-zL]")
_BEFORE_A_LISTING = (FileKind.MIR, FileKind.IR, FileKind.C)


class _Block(NamedTuple):
    lines: range
    kind: FileKind | None  # None for a source that we do not read, and `LOG` for anything else


def _kind_of(block: str) -> FileKind | None:
    """People tag blocks at random, so only their text counts."""
    kind = text_kind(block, "")
    if kind is FileKind.IR or (kind is FileKind.MIR and "body:" in block) or is_objdump(block):
        return kind
    if _RUST.search(block):
        return None
    if _OPENS_A_BODY.search(block) and _CLOSES_A_BODY.search(block):
        return FileKind.C
    return FileKind.ASSEMBLY if kind is FileKind.ASSEMBLY else FileKind.LOG


def _blocks(lines: list[str]) -> Iterator[_Block]:
    fences = [at for at, line in enumerate(lines) if FENCE.match(line)]
    for opening, closing in zip(fences[::2], [*fences[1::2], len(lines)], strict=False):
        yield _Block(range(opening + 1, closing), _kind_of("\n".join(lines[opening + 1 : closing])))


def _only(lines: list[str], kept: set[int]) -> str:
    """Other lines are blank, so that each keeps its number."""
    return "\n".join(line if at in kept else "" for at, line in enumerate(lines))


def excerpts_of(text: str) -> dict[FileKind, str]:
    """At most two: the MIR or the source, and then the listing."""
    raw = text.split("\n")
    lines = [line[at.end() :] if (at := _QUOTE.match(line)) else line for line in raw]
    by_kind: dict[FileKind | None, set[int]] = {}
    for block in _blocks(lines):
        by_kind.setdefault(block.kind, set()).update(block.lines)
    first = next((each for each in _BEFORE_A_LISTING if each in by_kind), None)
    found = {first: _only(lines, by_kind[first])} if first else {}
    if FileKind.ASSEMBLY in by_kind:
        # Only what is surely no part of the listing is dropped. It may go on outside its fence.
        kept = by_kind[FileKind.ASSEMBLY] | by_kind.get(FileKind.LOG, set())
        outside = set(range(len(lines))).difference(*by_kind.values())
        if text_kind(_only(lines, outside), "") is FileKind.ASSEMBLY or any(
            _DIRECTIVE_OR_LABEL.match(lines[at]) for at in outside
        ):
            kept |= outside
        found[FileKind.ASSEMBLY] = _only(raw, kept)
    return found
