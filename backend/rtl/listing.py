"""The assembler's listing of GCC's code, where `-dP` puts each insn before its instructions.

Two things come from it. The comment that opens a function says what kind of function it is, which
belongs to the original. All else is a hint at what the bytes stand for, which a proof checks.
"""

import re
from collections.abc import Iterator
from enum import Enum
from typing import BinaryIO, NamedTuple

from backend.rtl.dumps import sections_of

_TITLE = b"\t.type\t"
_ARGUMENTS = re.compile(r"\t@ args = (\d+), pretend = (\d+), frame = \d+\n.*anonymous_args = (\d)")
_INSN = re.compile(r"\t@\(\w*insn")
_VOLATILE = re.compile(r"\(mem(?:/[a-z])*/v[/a-z]*:(?!BLK)")
_CLOBBERS_MEMORY = "(clobber (mem:BLK (scratch)"
_ASM = re.compile(r"\(asm_(?:operands|input)")
_BYTES = re.compile(r"^ *\d+ ([0-9a-f]{4,8}) [0-9A-F]", re.M)
_BYTES_OR_LABEL = re.compile(r"^ *\d+ (?:([0-9a-f]{4,8}) [0-9A-F]| +\t\.L\d+:$)", re.M)


class Kind(Enum):
    """By the words of the comment."""

    ORDINARY = ""
    UNKNOWN = None
    NAKED = "Naked Function"
    FAST_INTERRUPT = "Fast Interrupt Service Routine"
    INTERRUPT = "Interrupt Service Routine"
    EXCEPTION = "ARM Exception Handler"
    REALIGNING = "Stack Align"  # a handler for Cortex-M
    SECURE_ENTRY = "Non-secure entry function"


class Barrier(NamedTuple):
    """Inline asm that clobbers memory, so that no access may cross it."""

    address: int  # of the next instruction
    precedes_label: bool  # so that only the way from above passes it


class Listed(NamedTuple):
    kind: Kind
    stack_arguments: int  # their bytes, with the next
    spilled_arguments: int  # the bytes beneath them, for those that come in registers
    is_variadic: bool
    volatile: frozenset[int]  # the addresses of instructions
    barriers: tuple[Barrier, ...] | None  # None if one has no place among the instructions


UNLISTED = Listed(Kind.UNKNOWN, 0, 0, False, frozenset(), None)


def _barrier(text: str, start: int, earlier: str) -> Barrier | None:
    marks = (each[1] for each in _BYTES_OR_LABEL.finditer(text, start))
    first = next(marks, None)
    address = first or next(filter(None, marks), None)
    follows_label = _BYTES_OR_LABEL.findall(earlier)[-1:] in ([""], [])
    if not address or (not first and follows_label):
        return None
    return Barrier(int(address, 16), not first)


def _listed(text: str) -> Listed | None:
    starts = [each.start() for each in _INSN.finditer(text)]
    head = text[: starts[0]] if starts else text
    if not (arguments := _ARGUMENTS.search(head)):
        return None
    kinds = [each for each in Kind if each.value and f"\t@ {each.value}" in head]
    volatile: set[int] = set()
    barriers: list[Barrier | None] = []
    for start, end in zip(starts, [*starts[1:], len(text)], strict=False):
        insn = text[start:end]
        if "/v" not in insn and _CLOBBERS_MEMORY not in insn:
            continue
        if _VOLATILE.search(insn) and not _ASM.search(insn) and "VUNSPEC" not in insn:
            volatile.update(int(each, 16) for each in _BYTES.findall(insn))
        if _CLOBBERS_MEMORY in insn and _ASM.search(insn):
            barriers.append(_barrier(text, start, text[max(0, start - 4096) : start]))
    return Listed(
        kinds[0] if kinds else Kind.ORDINARY,
        int(arguments[1]),
        int(arguments[2]),
        arguments[3] == "1",
        frozenset(volatile),
        None,
    )


def functions_in(stream: BinaryIO) -> Iterator[tuple[str, Listed]]:
    """Those that GCC has compiled, by name."""
    name, parts = "", list[str]()
    for section in (each.decode("latin-1") for each in sections_of(stream, _TITLE)):
        symbol, _, kind = section[: section.find("\n")].rpartition(", ")
        if "\t@ args = " in section and kind == "%function":
            name, parts = symbol.encode("latin-1").decode("utf-8", "surrogateescape"), []
        body, end, _ = section.partition("\t.size\t")
        parts += [body] if name else []
        if end and name:
            if listed := _listed("".join(parts)):
                yield name, listed
            name = ""
