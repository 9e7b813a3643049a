"""MVE's two kinds of predication, made explicit in the operands of what they govern.

The hardware obeys a VPT block's mask, whatever its members' operands say, and inverts the predicate
between a *then* and an *else*. In a tail-predicated loop, each vector instruction is given a mask
of the elements that are left.
"""

import re

from backend.analysis import tail_predication
from backend.analysis.tail_predication import TailState
from backend.analysis.vpt_blocks import OPENINGS, predicate_code, vpt_blocks_in
from backend.mir import operands as operand
from backend.mir.instruction import Instruction, Operation
from backend.mir.model import Block, Function
from backend.mir.parse_instruction import parse_instruction
from emulator.code.abi import FLOAT_CONTROL
from emulator.code.expansions import ALWAYS, Expansions, tail_loops, zero_lanes
from isa.fields.vectors import BY_TAIL, THEN
from isa.row import NO_CODE, OPAQUE, Flow

_UNMASKED = "0, $noreg, $noreg"
_TAIL = "%tail"


def _with_mask(instruction: Instruction, code: int) -> Instruction:
    op = instruction.op
    at = op.row.mask_index
    assert at is not None
    has_counter = op.row.older is not None
    predicate = operand.register("vpr") if code & THEN else op.operands[at + 1]
    tail = operand.register(_TAIL) if code & BY_TAIL else operand.NO_REGISTER
    rest = op.operands[at + 2 + has_counter :]
    return instruction.with_operands(
        [*op.operands[:at], operand.immediate(code), predicate, tail, *rest]
    )


def _comparison_in(opening: Instruction) -> list[Instruction]:
    op = opening.op
    if op.opcode == "MVE_VPST":
        return []
    operands = [operand.register("vpr", operand.DEF), *op.operands[1:4], operand.immediate(0)]
    opcode = re.sub(r"VPTv\d+", "VCMP", op.opcode)
    return [Instruction(Operation(opcode, [*operands, *[operand.NO_REGISTER] * 2], 1))]


def _of_vpt_blocks(block: Block) -> dict[int, list[Instruction]]:
    found: dict[int, list[Instruction]] = {}
    for start, codes, members in vpt_blocks_in(block):
        if block.instructions[start].op.flow is OPAQUE or len(members) < len(codes) or not codes:
            continue  # it stays an event
        found[start] = _comparison_in(block.instructions[start])
        for index, code, earlier in zip(members, codes, [THEN, *codes], strict=False):
            member = block.instructions[index]
            if member.op.row.mask_index is None and member.op.flow is not OPAQUE:
                del found[start]
                break
            inversion = [parse_instruction(f"$vpr = MVE_VPNOT $vpr, {_UNMASKED}")]
            masked = member if member.op.flow is OPAQUE else _with_mask(member, THEN)
            found[index] = [*(inversion if code != earlier else []), masked]
    return found


def _is_unclear(place: TailState) -> bool:
    """Whether we cannot say what it does, with the tail predication that may be in force."""
    op = place.op
    if tail_predication.problem_at(place) or op.opcode in tail_predication.OPCODES:
        return bool(tail_predication.problem_at(place)) or not tail_loops.is_usual(op)
    if not any(place.widths):
        return False
    # Among the control bits is the width of the tail's elements.
    is_about_control = op.row.ordered and (op.row.also_reads | op.row.also_writes) & FLOAT_CONTROL
    return op.flow in (OPAQUE, Flow.ASM) or op.opcode == "MQPRCopy" or bool(is_about_control)


def _as_event(instruction: Instruction) -> Instruction:
    op = instruction.op
    return instruction.with_op(Operation(op.opcode + "_UNDER_A_TAIL", op.operands, op.output_count))


def _under_tails(function: Function, found: Expansions) -> None:
    places = [each for each in tail_predication.places_in(function) if each.op.flow is not NO_CODE]
    is_unclear = any(map(_is_unclear, places))
    for block, at, op, widths in places:
        own = found.setdefault(block.number, {})
        steps, width = own.get(at, [block.instructions[at]]), max(widths)
        if not steps:
            continue
        *before, last = steps
        if is_unclear:
            if last.op.row.mask_index is not None:
                own[at] = [*before, _as_event(last)]
        elif op.opcode in tail_predication.OPCODES:
            own[at] = tail_loops.of_hardware(op, width)
        elif width and last.op.row.mask_index is not None:
            tail = parse_instruction(f"{_TAIL} = MVE_VCTP{width} $lr, {_UNMASKED}")
            own[at] = [*before, tail, _with_mask(last, predicate_code(last.op) & THEN | BY_TAIL)]
    ends = (each for each in places if each.op.opcode == tail_predication.LOOP_END)
    heads = {} if is_unclear else {each.op.blocks[0]: max(each.widths) for each in ends}
    for block in function.blocks:
        if block.number in heads:
            tail_loops.open_with_a_fork(block, "$lr", heads[block.number], found)


def expansions_of(function: Function, opcodes: set[str], result: Function | None) -> Expansions:
    """`result` is the other side, if this is the original and that has tail-predicated loops."""
    found: Expansions = {}
    if any(each.startswith(OPENINGS) for each in opcodes):
        found = {block.number: _of_vpt_blocks(block) for block in function.blocks}
    for block in function.blocks if "COPY" in opcodes else ():
        for at, op in enumerate(each.op for each in block.instructions):
            if op.row.is_copy and "vpr" in op.values and "r" in op.kinds:
                opcode = "VMSR_P0" if op.values[0] == "vpr" else "VMRS_P0"
                move = parse_instruction(f"${op.values[0]} = {opcode} ${op.values[1]}, {ALWAYS}")
                found.setdefault(block.number, {})[at] = [move]
    if not tail_predication.OPCODES.isdisjoint(opcodes):
        _under_tails(function, found)
    elif result:
        for loop in tail_loops.loops_made_into_tails(function, result):
            body = loop.end[0]
            for at in zero_lanes.sums_of_zeros(body, loop.width):
                own = found.setdefault(body.number, {})
                own.setdefault(at, [_with_mask(body.instructions[at], THEN)])
            tail_loops.count_elements(loop, found)
    return found
