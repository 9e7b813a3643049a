"""What a pass did wrong, in words that do not depend on the opcodes that it did it with."""

from collections import Counter
from functools import reduce
from operator import or_

from backend.mir.instruction import Operation
from backend.mir.model import Function
from backend.verify.liveness_rules import liveness_faults
from isa.registers import CPSR, FLOAT_UNITS, LR, SP, VPR
from isa.row import Flow

USES_A_DEAD_REGISTER = "uses a dead register"


def _uses_a_dead_register(function: Function) -> bool:
    faults = liveness_faults(function) if function.tracks_liveness else ()
    return any(each.rule.startswith("undefined") for each in faults)


def _only_in(one: Function, other: Function) -> list[Operation]:
    """Kill flags and other annotations do not count."""
    own, others = (
        [each.op for each in side.instructions() if each.op.flow is not Flow.NO_CODE]
        for side in (one, other)
    )
    extra = Counter((op.opcode, op.values) for op in own)
    extra -= Counter((op.opcode, op.values) for op in others)
    return [op for op in own if (op.opcode, op.values) in extra]


def possible_mistakes(before: Function, after: Function) -> tuple[str, ...]:
    """The most telling comes first. In a reduced failure, that is taken for the real one."""
    added, removed = _only_in(after, before), _only_in(before, after)
    now, once = (reduce(or_, (op.defs for op in each), 0) for each in (added, removed))
    overwritten = now & ~once & ~SP
    signs = {
        USES_A_DEAD_REGISTER: _uses_a_dead_register(after) and not _uses_a_dead_register(before),
        "overwrites lr": overwritten & LR,
        "overwrites a register": overwritten & ~CPSR,
        "overwrites the flags": overwritten & CPSR,
        "rewrites code": added,
        "deletes code": removed,
        "moves code": True,
    }
    return tuple(mistake for mistake, sign in signs.items() if sign)


def role_of(op: Operation) -> str:
    """Of the instruction whose result first goes wrong."""
    if op.flow is not Flow.NEXT:
        return "a wrong transfer of control"
    if op.defs & SP:
        return "a wrong push or pop"
    is_float = (op.uses | op.defs) & (FLOAT_UNITS | VPR)
    return "a wrong vector or float" if is_float else "a wrong integer"
