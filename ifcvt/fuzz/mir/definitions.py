"""Make random code read only what has been written."""

from collections.abc import Callable

from backend.analysis.liveness import live_before
from backend.mir.instruction import Instruction
from backend.mir.model import Function
from backend.passes.annotate import live_units
from isa.conditions import NZCV
from isa.registers import CPSR, RESERVED, units_of

_RESULT = units_of("r0")


def define_where_needed(
    function: Function, defining: Callable[[int], list[Instruction]], units: int, given: int = 0
) -> None:
    """Insert code for those of `units` that a call, or the caller, has left undefined.

    The same after an instruction that sets only some flags, since MIR cannot say which.
    """
    units &= ~RESERVED
    live = live_units(function)
    for block in function.blocks:
        needed = 0
        for successor in block.successors:
            needed |= live[successor]
        code = block.instructions
        for index in reversed(range(len(code))):
            op = code[index].op
            garbage = op.clobbers & ~(op.defs & _RESULT)
            if op.clobbers or (op.defs & CPSR and op.row.flags_written != NZCV):
                garbage |= CPSR
            if lacking := needed & garbage & units:
                ends_call = any(e.op.row.ends_call for e in code[index + 1 : index + 2])
                code[index + 1 + ends_call : index + 1 + ends_call] = defining(lacking)
            needed = live_before(code[index : index + 1], needed)
    if lacking := live[function.blocks[0].number] & units & ~given:
        function.blocks[0].instructions[:0] = defining(lacking)


def define_flags_where_needed(function: Function, comparison: Instruction) -> None:
    define_where_needed(function, lambda _: [comparison], CPSR)
