"""With `-mlong-calls`, selection reaches the library through a register. That is the same call."""

import re
from collections.abc import Iterator

from backend.ir.module import symbols_in
from backend.mir.instruction import Instruction, Operation
from backend.mir.model import Block, Function
from backend.mir.operands import DEF, IMPLICIT, UNDEF, Operand, predicate
from isa.conditions import AL
from isa.row import CALL, Flow


def _address_taken_by(op: Operation, function: Function) -> str:
    """As `&name`, if it puts the address of a library function in its output."""
    if op.condition != AL or op.kinds[:2] not in ("vs", "vc"):
        return ""
    result, source = op.operands[:2]
    if result.sub_register or source.prefix or source.suffix:
        return ""
    if source.kind == "s":
        name = str(source.value) if op.row.yields_operand else ""
    else:
        is_at_its_start = not op.row.address_span or op.row.offset(op.values) == 0
        loads_it = op.row.loads and op.row.access_size == 4 and is_at_its_start
        name = "&" + function.constants.get(int(source.value), "") if loads_it else ""
    return name if re.fullmatch(r"&[A-Za-z_]\w*", name) else ""


def _directly(op: Operation, name: str, *, is_thumb: bool) -> Operation:
    at, callee = next(at for at, e in enumerate(op.operands) if e.kind == "v"), Operand("s", name)
    if op.flow is Flow.TAIL_CALL:
        return Operation("TCRETURNdi", [callee, *op.operands[at + 1 :]])
    declared = [each for each in op.operands if each.kind == "m" or each.flags & IMPLICIT]
    if is_thumb:
        return Operation("tBL", [*predicate(AL), callee, *declared])
    return Operation("BL", [callee, *declared])


def _in_block(block: Block, function: Function, own: set[str]) -> Iterator[Instruction]:
    held: dict[int | str, str] = {}  # by virtual register
    for each in block.instructions:
        op = each.op
        is_plain = op.condition == AL and not op.row.is_non_secure and op.kinds.count("v") == 1
        if held and is_plain and (op.row.flow is CALL or op.row.pops_arguments):
            target = next(one for one in op.operands if one.kind == "v")
            if target.value in held and not (target.flags & UNDEF or target.sub_register):
                each = each.with_op(_directly(op, held[target.value], is_thumb=function.is_thumb))
        for output in (one for one in op.operands if one.kind == "v" and one.flags & DEF):
            held.pop(output.value, None)
        if (name := _address_taken_by(op, function)) and "@" + name[1:] not in own:
            held[op.values[0]] = name
        yield each


def with_direct_library_calls(function: Function) -> Function:
    """A pool does not tell the IR's own callees from the library's, so those are left alone."""
    calls = (each for each in function.operations() if each.flow in (CALL, Flow.TAIL_CALL))
    if not function.ir or all("v" not in each.kinds for each in calls):
        return function
    copy, own = function.copy(), set(symbols_in(function.ir.text))
    for block in copy.blocks:
        block.instructions = list(_in_block(block, function, own))
    return copy
