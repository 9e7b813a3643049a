"""Functions that are the same in all that the kernel reads of them."""

from operator import attrgetter

from backend.mir.model import Function
from emulator.kernel.proof import Proof

_contents = attrgetter("number", "ir_name", "attributes", "instructions", "successors", "live_ins")


def by_identity(before: Function, after: Function) -> Proof | None:
    is_identical = before is after or (
        len(before.blocks) == len(after.blocks)
        and (before.jump_tables, before.constants) == (after.jump_tables, after.constants)
        and all(
            _contents(one) == _contents(two)
            for one, two in zip(before.blocks, after.blocks, strict=True)
        )
        and (before.header == after.header or before.frame == after.frame)
    )
    return Proof(is_unchanged=True) if is_identical else None
