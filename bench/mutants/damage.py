"""Mutations that model the mistakes of passes after register allocation.

Unlike those of `mutations`, they may leave a function that cannot be encoded, so they serve only
to test the judge.
"""

import re
from random import Random

from backend.mir import operands as operand
from backend.mir.instruction import Instruction, Operation
from backend.mir.model import Function
from backend.mir.operands import DEF, Operand
from backend.mir.parse_instruction import parse_instruction
from bench.mutants.memory_damage import MEMORY_DAMAGE, WORD_ACCESS
from ifcvt.fuzz.mutations import MUTATIONS, Mutation, editing, pick
from isa.conditions import AL, NAMES
from isa.row import Flow

_SMALL_IMMEDIATE = re.compile(r"t(ADD|SUB)i[38]|t(MOV|CMP)i8|t(LDR|STR)[BH]?i|\w+(i12|i16)|ADDri")
_ALIKE = [
    pair.split("/")
    for pair in """ADD/SUB ADC/SBC ORR/EOR AND/BIC ASR/LSR SXT/UXT CMPr/TEQr SMULL/UMULL MLA/MLS
    t2LDRSB/t2LDRB t2LDRSH/t2LDRH t2STRH/t2STRB tSTRHi/tSTRBi STRi12/STRBi12 SSAT/USAT SBFX/UBFX
    SMUAD/SMUSD SMLAD/SMLSD SMLABB/SMLABT SMLATB/SMLATT UADD8/UQADD8 USUB8/SSUB8 SDIV/UDIV
    VNEG/VABS VMUL/VNMUL""".split()
]
_KNOWN_TWINS = re.compile(
    r"(t|t2)?((ADD|SUB|ADC|SBC|ORR|EOR|AND|BIC)(r[ris]|rsi|i[38])?|[AL]SRr[ri]|[SU]XT[BH]|[SU]MULL"
    r"|Q(ADD|SUB)(16)?|[SU](SAT|BFX|DIV)|SM[UL][AS]D|SMLA[BT]{2}|UQ?ADD8|[SU]SUB8|V(ADD|SUB|NEG|ABS|N?MUL)[SD])"
    r"|t2(LDRS?[BH]|STR[BH])i12|tSTR[BH]i|STRB?i12|t2ML[AS]|(t2)?(CMP|TEQ)r[ri]"
)


def _with(instruction: Instruction, index: int, new: Operand) -> list[Instruction]:
    operands = list(instruction.op.operands)
    operands[index] = new
    return [instruction.with_operands(operands)]


def _immediate(op: Operation) -> int | None:
    """The index of the first number that is not the predicate."""
    found = (at for at, kind in enumerate(op.kinds) if kind == "i" and at != op.predicate_index)
    return next(found, None)


def _plus(instruction: Instruction, amount: int) -> list[Instruction]:
    at = _immediate(instruction.op)
    assert at is not None
    return _with(instruction, at, operand.immediate(int(instruction.op.values[at]) + amount))


@editing(lambda op: _SMALL_IMMEDIATE.fullmatch(op.opcode) and _immediate(op))
def immediate_out_of_range(
    instruction: Instruction, _: Function, random: Random
) -> list[Instruction]:
    opcode = instruction.op.opcode
    limit = 1 << 16 if opcode.endswith("16") else 256 if re.match("t[A-Z]", opcode) else 4096
    return _plus(instruction, limit + random.randrange(1, 8))


@editing(
    lambda op: re.fullmatch(r"t((ADD|SUB)(i3|rr)|(LDR|STR)[BH]?i|LS[LR]ri|MOVi8)|LDRD", op.opcode)
)
def register_out_of_range(
    instruction: Instruction, _: Function, random: Random
) -> list[Instruction]:
    op = instruction.op
    at = random.choice([at for at, kind in enumerate(op.kinds) if kind == "r"])
    high = operand.register(f"r{random.randrange(8, 13)}", op.operands[at].flags & DEF)
    return _with(instruction, at, high)


@editing(lambda op: op.opcode == "t2IT")
def damage_it(instruction: Instruction, _: Function, random: Random) -> list[Instruction]:
    at = random.randrange(3)
    if at == 2:
        return []
    choices = [each for each in (range(AL), range(1, 16))[at] if each != instruction.op.values[at]]
    return _with(instruction, at, operand.immediate(random.choice(choices)))


@editing(lambda op: WORD_ACCESS.fullmatch(op.opcode) and op.values[1] == "sp")
def change_stack_slot(instruction: Instruction, _: Function, random: Random) -> list[Instruction]:
    step = 1 if instruction.op.opcode.endswith("spi") else 4
    return _plus(instruction, random.choice((step, -step)) if instruction.op.values[2] else step)


@editing(lambda op: "c" in op.kinds)
def change_pool_entry(
    instruction: Instruction, function: Function, random: Random
) -> list[Instruction]:
    at = instruction.op.kinds.index("c")
    old = instruction.op.operands[at]
    if instruction.op.opcode == "LDRcp" and random.random() < 0.3:
        return _plus(instruction, 4)
    others = [each for each in function.constants if each != old.value]
    return _with(instruction, at, old._replace(value=random.choice(others or [old.value])))


@editing(lambda op: "s" in op.kinds and op.flow is not Flow.ASM)
def change_symbol(
    instruction: Instruction, function: Function, random: Random
) -> list[Instruction]:
    at = instruction.op.kinds.index("s")
    alike = [e.op for e in function.instructions() if e.op.opcode == instruction.op.opcode]
    other = random.choice([op.operands[at] for op in alike if op.kinds[at : at + 1] == "s"])
    return _with(instruction, at, other)


@editing(lambda op: _KNOWN_TWINS.fullmatch(op.opcode) and "sp" not in op.values[:1])
def change_opcode(instruction: Instruction, _: Function, random: Random) -> list[Instruction]:
    op = instruction.op
    twins = [
        op.opcode.replace(one, other)
        for pair in _ALIKE
        for one, other in (pair, pair[::-1])
        if one in op.opcode
    ]
    opcode = random.choice([each for each in twins if _KNOWN_TWINS.fullmatch(each)] or [op.opcode])
    return [instruction.with_op(Operation(opcode, op.operands, op.output_count))]


@editing(lambda op: re.fullmatch(r"(t2)?(ADD|SUB|AND|ORR|EOR|RSB|MOV)(r[ri]?|i)", op.opcode))
def toggle_flag_setting(
    instruction: Instruction, _: Function, _random: Random
) -> list[Instruction]:
    at = len(instruction.op.kinds) - 1
    sets_flags = instruction.op.kinds[at] == "F"
    return _with(
        instruction, at, operand.NO_REGISTER if sets_flags else operand.register("cpsr", DEF)
    )


@editing(lambda op: re.fullmatch(r"(t|t2)?CMP(ri|i8)", op.opcode) and op.values[1] in range(255))
def compare_off_by_one(instruction: Instruction, _: Function, random: Random) -> list[Instruction]:
    return _plus(instruction, random.choice((1, -1)) if instruction.op.values[1] else 1)


@editing(lambda op: op.flow is Flow.BRANCH and op.condition == NAMES.index("eq"))
def delete_rare_branch(_: Instruction, _function: Function, _random: Random) -> list[Instruction]:
    return []


def spoil_one_value(function: Function, random: Random) -> bool:
    """Just before a comparison, where the flags are free, one value of its operand is changed."""
    if function.has_it_blocks or (function.is_thumb and function.target.lacks_thumb2):
        return False
    place = pick(
        function, random, lambda op: re.match("(t2)?CMPr", op.opcode) and op.condition == AL
    )
    if place:
        block, at, comparison = place
        name, t2 = comparison.op.values[0], "t2" * function.is_thumb
        value = random.randrange(1, 256) << random.randrange(0, 24, 2)
        block.instructions[at:at] = map(
            parse_instruction,
            (
                f"{t2}CMPri ${name}, {value}, 14, $noreg, implicit-def $cpsr",
                f"${name} = {t2}MOVi {random.randrange(2)}, 0, $cpsr, $noreg, implicit ${name}",
            ),
        )
    return bool(place)


DAMAGE: dict[str, Mutation] = {
    **MUTATIONS,
    **MEMORY_DAMAGE,
    "immediate-out-of-range": immediate_out_of_range,
    "register-out-of-range": register_out_of_range,
    "damage-it": damage_it,
    "change-stack-slot": change_stack_slot,
    "change-pool-entry": change_pool_entry,
    "change-symbol": change_symbol,
    "change-opcode": change_opcode,
    "toggle-flag-setting": toggle_flag_setting,
    "compare-off-by-one": compare_off_by_one,
    "delete-rare-branch": delete_rare_branch,
    "spoil-one-value": spoil_one_value,
}
