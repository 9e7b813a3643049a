"""Calls to the functions that the outliner makes. They follow no calling convention, and share
their caller's frame. So a program holds their bodies in the calls' places.
"""

from collections.abc import Mapping

from backend.mir import operands as operand
from backend.mir.instruction import Instruction, Operation
from backend.mir.model import Function
from backend.mir.operands import DEF, IMPLICIT
from backend.mir.parse_instruction import parse_instruction
from emulator.code.places import SYMBOL, Base
from emulator.code.step import step_for
from isa.conditions import AL
from isa.registers import CORE_UNITS, CPSR, FLOAT_UNITS, LR, PC, names_of, units_of
from isa.row import CALL, NO_CODE, Flow

PREFIX = "OUTLINED_FUNCTION_"
RETURN_ADDRESS = Base(SYMBOL, "return_from_outlined_code")
# It goes on if `lr` holds that address, and otherwise leaves for wherever `lr` points.
RETURN_TO_CALLER = Instruction(Operation("RETURN_TO_CALLER"))
DEEPEST_PUSH = 32  # how far below its caller's frame such code may keep `lr`

_ARGUMENTS = units_of("r0 r1 r2 r3 q0 q1 q2 q3")
_EVERY_REGISTER = CORE_UNITS & ~(PC | LR) | FLOAT_UNITS | CPSR
_LEAVING = Flow.RETURN, Flow.TAIL_CALL


def outlined_callee(op: Operation) -> str:
    """The name of the outlined function that it calls or jumps to; empty if there is none."""
    name = op.symbol if op.flow is CALL or op.flow is Flow.TAIL_CALL else ""
    return name if name.startswith(PREFIX) else ""


def with_all_seen(function: Function) -> Function:
    """An outlined function that is judged by itself. Its callers may use any register after it."""
    seen = [operand.register(each, IMPLICIT) for each in names_of(_EVERY_REGISTER)]
    return function.rewritten(
        lambda e: [e.with_operands([*e.op.operands, *seen]) if e.op.flow in _LEAVING else e]
    )


def _as_call(jump: Operation, arguments: int, original: Function) -> Instruction:
    """The tail call that ends an outlined body returns to the body's caller."""
    target, is_thumb = step_for(jump).explicit[0], original.is_thumb
    direct, indirect = ("tBL", "tBLXr") if is_thumb else ("BL", "BLX")
    calls = (step_for(each.op) for each in original.instructions() if each.op.flow is CALL)
    model = next((each.op for each in calls if each.callee == target), None)
    operands = [*(operand.predicate(AL) if is_thumb else ()), target]
    if model:
        operands += [e for e in model.operands if e.kind == "m" or e.flags & DEF]
    else:
        operands.append(operand.Operand("m", "csr_aapcs"))
    operands += [operand.register(name, IMPLICIT) for name in names_of(arguments & _ARGUMENTS)]
    return Instruction(Operation(indirect if target.units else direct, operands))


def body_for(
    call: Operation, outlined: Mapping[str, Function], original: Function
) -> list[Instruction] | None:
    """What executes in the place of this call. None if that is not to be had, or not plain."""
    callee = outlined.get(outlined_callee(call))
    if not callee or len(callee.blocks) > 1 or call.condition != AL:
        return None
    code = [each for each in callee.instructions() if each.op.flow is not NO_CODE]
    last = code.pop() if code else None
    if not last or any(e.op.is_terminator or e.op.condition != AL or e.op.refers for e in code):
        return None
    if last.op.condition != AL or last.op.flow not in _LEAVING:
        return None
    if call.flow is not CALL:
        uses = [operand.register(each, IMPLICIT) for each in names_of(call.uses & _ARGUMENTS)]
        is_bare = not step_for(last.op).declared_reads & _ARGUMENTS
        return [*code, last.with_operands([*last.op.operands, *uses]) if is_bare else last]
    mode = "t2" if original.is_thumb else ""
    link = parse_instruction(f"$lr = {mode}MOVi32imm &{RETURN_ADDRESS.name}")
    if last.op.flow is Flow.RETURN:
        return None if step_for(last.op).loads else [link, *code, RETURN_TO_CALLER]
    arguments = call.uses
    for each in code:
        arguments |= each.op.defs
    return [link, *code, RETURN_TO_CALLER, _as_call(last.op, arguments, original)]
