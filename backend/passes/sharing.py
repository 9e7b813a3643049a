"""When two instructions may become one, and what that one may still claim."""

from collections.abc import Sequence

from backend.memo import memoised
from backend.mir.instruction import Instruction, Operation
from backend.mir.operands import DEF, IMPLICIT, UNDEF
from isa.registers import IT_STATE


@memoised(1 << 17)
def identity(op: Operation) -> str:
    """Equal for operations that differ at most in liveness flags and in promises such as `nsw`."""
    operands = [
        f"{kind}{marks & (DEF | IMPLICIT | UNDEF)}{prefix}{value}{'' if units else suffix}"
        for kind, value, marks, prefix, suffix, units in op.operands
    ]
    return " ".join([op.opcode, *operands])


def can_share(first: Instruction, second: Instruction) -> bool:
    op = first.op
    return (
        (op is second.op or (op.values == second.op.values and identity(op) == identity(second.op)))
        and first.is_volatile == second.is_volatile
        and not (first.bundled or second.bundled or (op.uses | op.defs) & IT_STATE)
        and not op.row.is_label
        and not op.row.is_bundle
        and "instr-" not in first.trailer + second.trailer  # a symbol or number of its own
    )


def shared_length(first: Sequence[Instruction], second: Sequence[Instruction]) -> int:
    """How many instructions at the start of both can be shared."""
    for length, pair in enumerate(zip(first, second, strict=False)):
        if not can_share(*pair):
            return length
    return min(len(first), len(second))


def merged(first: Instruction, second: Instruction) -> Instruction:
    """One instruction for both. It promises only what both promised."""
    op = first.op
    flags = tuple(flag for flag in op.flags if flag in second.op.flags)
    if flags != op.flags:
        op = Operation(op.opcode, op.operands, op.output_count, flags)
    memory = first.memory
    if memory != second.memory:
        # Several memory operands describe an access that may be any of them.
        memory = f"{memory}, {second.memory}" if memory and second.memory else ""
    return Instruction(
        op,
        memory,
        first.trailer if first.trailer == second.trailer else "",
        call_site=first.call_site if first.call_site == second.call_site else "",
    )
