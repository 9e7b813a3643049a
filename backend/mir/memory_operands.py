"""What follows ` :: ` on an instruction: which memory it touches, and what LLVM knows of it."""

import re
from typing import NamedTuple

from backend.ir.types import NAME, unquoted
from backend.memo import memoised

_BRACKETS = re.compile(r'"[^"]*"|`[^`]*`|[()]')
_ORDERINGS = frozenset(("monotonic", "acquire", "release", "acq_rel", "seq_cst"))
_PLACE = re.compile(
    rf" (?:from|into|on) (?:(%ir\.|@)({NAME})|(%(?:fixed-)?stack\.\d+)[^\s,]*|(`[^`]*`)"
    r"|(stack|constant-pool|got|jump-table)\b)?(?: ([+-]) (\d{1,20}))?"
)
_BYTES = re.compile(r" (\d{1,20})(?![^ ,])")  # until LLVM 12
_TYPE = re.compile(r" \((?:<(\d{1,9}) x )?(?:[sif](\d{1,20})|p\d+)>?\)")
_ALIGNMENT = re.compile(r", align (\d{1,10})")
_CONSTANT_AREAS = ("constant-pool", "got", "jump-table")
_METADATA = re.compile(r", !(tbaa|alias\.scope|noalias) ([^\s,]+)")


class MemoryOperand(NamedTuple):
    loads: bool = False
    stores: bool = False
    size: int | None = None  # in bytes
    is_volatile: bool = False
    is_atomic: bool = False  # with an ordering that is stronger than `unordered`
    is_invariant: bool = False
    is_dereferenceable: bool = False
    # `%ir.x`, `@g`, `%stack.0`, `%fixed-stack.0`, `stack`, `constant-pool`, `got`, `jump-table`,
    # a constant expression in backquotes, or nothing. Names are unquoted.
    base: str = ""
    offset: int = 0
    tbaa: str = ""  # this and the next two name metadata, such as `!7`
    alias_scopes: str = ""
    noalias_scopes: str = ""
    stated_alignment: int = 0  # LLVM prints none that is equal to the size

    @property
    def alignment(self) -> int:
        """Until LLVM 12, the one that is stated is that of the base."""
        multiple = (self.stated_alignment or self.size or 1) | self.offset
        return multiple & -multiple

    @property
    def can_move_freely(self) -> bool:
        return self.is_invariant and (self.is_dereferenceable or self.base in _CONSTANT_AREAS)


@memoised(1 << 16)
def parse_memory_operands(text: str) -> tuple[MemoryOperand, ...]:
    """Several describe an instruction that makes several accesses, or any one of them."""
    operands, start, depth = [], 0, 0
    for bracket in _BRACKETS.finditer(text):
        if bracket[0] == "(":
            start, depth = start if depth else bracket.end(), depth + 1
        elif bracket[0] == ")":
            depth -= 1
            if not depth:
                operands.append(_operand(text[start : bracket.start()]))
    return tuple(operands)


@memoised(1 << 16)
def can_move_freely(text: str) -> bool:
    """Whether the first can. Most are never parsed, since they lack the words for it."""
    if not any(word in text for word in ("invariant", *_CONSTANT_AREAS)):
        return False
    return any(each.can_move_freely for each in parse_memory_operands(text)[:1])


def _operand(text: str) -> MemoryOperand:
    place = _PLACE.search(text)
    head = text[: place.start()] if place else text.partition(",")[0]
    words = head.split()
    base, offset = "", 0
    if place:
        sigil, name, frame_object, expression, area, sign, distance = place.groups("")
        base = sigil + unquoted(name) or frame_object or expression or area
        offset = int(sign + distance) if sign else 0
    metadata = dict(_METADATA.findall(text, place.end() if place else 0))
    return MemoryOperand(
        "load" in words,
        "store" in words,
        _size(head),
        "volatile" in words,
        not _ORDERINGS.isdisjoint(words),
        "invariant" in words or base in _CONSTANT_AREAS,
        "dereferenceable" in words,
        base,
        offset,
        metadata.get("tbaa", ""),
        metadata.get("alias.scope", ""),
        metadata.get("noalias", ""),
        int(stated[1]) if (stated := _ALIGNMENT.search(text)) else 0,
    )


def _size(head: str) -> int | None:
    if typed := _TYPE.search(head):
        return -(-int(typed[1] or 1) * int(typed[2] or 32) // 8) or None
    size = int(plain[1]) if (plain := _BYTES.search(head)) else 0
    return size if 0 < size < 2**32 else None  # old releases print an unknown size as 0 or 2**64-1
