"""The low-overhead loops of ARMv8.1-M, without tail predication."""

from backend.mir.instruction import Instruction, Operation
from backend.mir.operands import IMPLICIT
from backend.mir.parse_instruction import parse_instruction
from emulator.code.expansions import ALWAYS, WITHIN
from emulator.code.markers import DEAD_END

_COUNT, _COUNT_DOWN = f"$lr = tMOVr {{count}}, {ALWAYS}", f"$lr = t2SUBri12 $lr, 1, {ALWAYS}"
_GO_ROUND = "tCBNZ $lr, %bb.{block}"
STEPS = {
    **dict.fromkeys(("t2DoLoopStartTP", "t2DLS"), (_COUNT,)),
    **dict.fromkeys(
        ("t2WhileLoopStartLR", "t2WhileLoopStartTP"), (_COUNT, "tCBZ $lr, %bb.{block}")
    ),
    "t2WLS": ("tCBZ {count}, %bb.{block}", _COUNT),
    "t2LoopEndDec": (_COUNT_DOWN, _GO_ROUND),
    "t2LoopEnd": (_GO_ROUND,),
    # It leaves a count of 0 or 1 as it is.
    "t2LEUpdate": (
        *(f"tCBZ $lr, %bb.{WITHIN - 4}", _COUNT_DOWN, _GO_ROUND),
        f"$lr = t2ADDri12 $lr, 1, {ALWAYS}",
    ),
    "t2WhileLoopStart": ("tCBZ $lr, %bb.{block}",),
    "t2LE": (f"t2B %bb.{{block}}, {ALWAYS}",),
}
_BEFORE_ALLOCATION = STEPS.keys() - {"t2DLS", "t2WLS", "t2LEUpdate", "t2LE"}


def _on_virtual_registers(op: Operation) -> list[Instruction] | None:
    """The first register stands for `lr`. If it is a result, the second is the count."""
    registers = [each for each in op.operands if each.kind in "rv" and not each.flags & IMPLICIT]
    if (
        any(each.kind != "v" or each.sub_register for each in registers)
        or op.opcode not in _BEFORE_ALLOCATION
    ):
        return None
    counter, count = (str(each.value) for each in (*registers, *registers)[:2])
    lines = (each.replace("t2SUBri12 $lr", "t2SUBri12 {count}") for each in STEPS[op.opcode])
    fields = {"count": count, "block": next(iter(op.blocks), None)}
    return [parse_instruction(each.replace("$lr", counter).format_map(fields)) for each in lines]


def expanded(op: Operation, *, trusts_the_count: bool) -> list[Instruction] | None:
    """None unless it has the usual operands. LLVM counts down only from what is not zero."""
    if "v" in op.kinds:
        return _on_virtual_registers(op)
    registers = [f"${each.value}" for each in op.operands if each.kind == "r"]
    if registers[:1] != (["$lr"] if op.opcode != "t2LE" else []):
        return None
    operands = {"count": registers[1:], "block": op.blocks}
    fields = {name: values[0] for name, values in operands.items() if values}
    try:
        steps = [parse_instruction(each.format_map(fields)) for each in STEPS[op.opcode]]
    except KeyError:
        return None
    if trusts_the_count and op.opcode == "t2LoopEndDec":
        return [parse_instruction(f"tCBNZ $lr, %bb.{WITHIN - 2}"), DEAD_END, *steps]
    return steps
