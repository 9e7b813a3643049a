"""A dump of one pass, cut into functions. It is read as a stream, and only their RTL is kept."""

import re
from collections.abc import Container, Iterator
from typing import BinaryIO, NamedTuple

_CHUNK = 1 << 20
_TITLE = b"\n;; Function "
_NAME = re.compile(r"\(\*?([^\s,()]+), funcdef_no=")
_FIRST_INSN = re.compile(rb"\n\((?:note|\w*insn|code_label)\S* \d+ 0 ")
# Debug information has no part in what a function does, but each insn must still name the last.
_DEBUG = re.compile(r"(\n\(debug_insn\S* \d+ \d+ \d+)[^\n]*(?:\n [^\n]*)*")
_ELIMINATION = re.compile(rb"\nCan('t)? eliminate (\d+) to (\d+) \(offset=(-?\d+)")


class Elimination(NamedTuple):
    """How the allocator has replaced a register that points into the frame."""

    source: int
    target: int
    offset: int  # from the target up to the source
    is_possible: bool


class Dumped(NamedTuple):
    name: str  # its symbol
    text: str
    eliminations: tuple[Elimination, ...]  # none but in the allocator's own dump
    exit_uses: tuple[int, ...] | None  # the registers that are live when it returns
    scratch: tuple[int, ...] = ()  # those that no function keeps, as after -ffixed-r9
    always_live: tuple[int, ...] = ()  # `sp`, and those of global register variables


def sections_of(stream: BinaryIO, title: bytes) -> Iterator[bytes]:
    """What follows each occurrence of the title, up to the next."""
    pending, has_begun = bytearray(), False
    while chunk := stream.read(_CHUNK):
        searched = max(0, len(pending) - len(title))
        pending += chunk
        while (at := pending.find(title, searched)) >= 0:
            if has_begun:
                yield bytes(pending[:at])
            del pending[: at + len(title)]
            searched, has_begun = 0, True
    if has_begun:
        yield bytes(pending)


def _eliminations(log: bytes) -> tuple[Elimination, ...]:
    """The table is printed anew whenever it changes."""
    start = max(0, log.rfind(b"\nNew elimination table:"))
    found = (
        Elimination(int(source), int(target), int(offset), not cannot)
        for cannot, source, target, offset in _ELIMINATION.findall(log, start)
    )
    return tuple({each[:2]: each for each in found}.values())


def _registers(log: bytes, title: bytes) -> tuple[int, ...] | None:
    if (start := log.rfind(title)) < 0:
        return None
    return tuple(map(int, re.findall(rb"\s(\d+) \[", log[start : log.find(b"\n", start)])))


def titled_sections(stream: BinaryIO) -> Iterator[tuple[str, bytes]]:
    """What a pass prints for each function, with the function's symbol."""
    for section in sections_of(stream, _TITLE):
        title = section[: section.find(b"\n")].decode("utf-8", "surrogateescape")
        if name := _NAME.search(title):
            yield name[1], section


def functions_in(stream: BinaryIO, wanted: Container[str] | None = None) -> Iterator[Dumped]:
    for name, section in titled_sections(stream):
        if wanted is not None and name not in wanted:
            continue
        # A pass may print insns as it works, and the whole function comes last.
        start = max((each.start() for each in _FIRST_INSN.finditer(section)), default=len(section))
        log, text = section[:start], section[start:].decode("utf-8", "surrogateescape")
        scratch = _registers(log, b"invalidated by EH") or _registers(log, b"invalidated by call")
        uses = _registers(log, b";;  exit block uses")
        live = _registers(log, b";;  hardware regs used")
        text = _DEBUG.sub(r"\1", text)
        yield Dumped(name, text, _eliminations(log), uses, scratch or (), live or ())
