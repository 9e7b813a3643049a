"""What a proof about the instructions of a pair of MIR functions leaves out."""

from collections.abc import Iterator
from itertools import takewhile

from backend.mir.model import Block, Function
from backend.mir.reader import Document
from isa.row import NO_CODE

_PAD_LABEL = "EH_LABEL"


def _has_code_before_its_label(pad: Block) -> bool:
    ahead = list(takewhile(lambda each: each.op.opcode != _PAD_LABEL, pad.instructions))
    has_label = len(ahead) < len(pad.instructions)
    return has_label and any(e.op.flow is not NO_CODE and e.op.opcode != "PHI" for e in ahead)


def module_differences(before: Function | Document, after: Function | Document) -> Iterator[str]:
    """What gives the same instructions another meaning."""
    old, new = before.target, after.target
    if old.triple and new.triple and old.is_big_endian != new.is_big_endian:
        yield "one side is big-endian, and the other little-endian"
    if before.ir and after.ir and (names := before.ir.module.constants_unlike(after.ir.module)):
        yield f"the constant {min(names)} differs between the sides"


def gaps_around(before: Function, after: Function) -> Iterator[str]:
    if before is after:
        return
    yield from module_differences(before, after)
    for block in (*before.blocks, *after.blocks):
        if block.is_landing_pad and _has_code_before_its_label(block):
            yield f"the unwinder skips the code before the label of bb.{block.number}"
