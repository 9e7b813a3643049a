"""What stands in an object for one instruction of a function's final MIR."""

import re
import struct
from collections.abc import Hashable
from functools import partial
from typing import NamedTuple

from backend.binary.formats import fields
from backend.binary.formats.fields import BitField
from backend.memo import memoised
from backend.mir.instruction import Operation
from backend.mir.operands import Operand
from emulator.code import places
from emulator.code.step import step_for
from emulator.encode.encoder import Request
from emulator.encode.lowering import lowering_for
from isa import it_blocks
from isa.conditions import AL, suffix
from isa.families.system import NEWER_HINTS
from isa.registers import unit_of
from isa.row import Flow


class Text(NamedTuple):
    """An instruction that names no address."""

    request: Request


class Bytes(NamedTuple):
    code: bytes  # little-endian


class Reference(NamedTuple):
    """An instruction whose field holds the distance to this operand, or a part of its address."""

    template: int  # all its other bits
    field: BitField
    operand: Operand
    less_label: int | None = None
    widened: "Reference | None" = None  # what the assembler makes of it if it cannot reach
    stub: str = ""  # ARMv4T has no `blx`, and so calls this instruction after the function


class Label(NamedTuple):
    name: Hashable


class Alignment(NamedTuple):
    size: int


class Unchecked(NamedTuple):
    """One instruction that we cannot encode."""


class InlineAsm(NamedTuple):
    """Any number of them."""


Piece = Text | Bytes | Reference | Label | Alignment | Unchecked | InlineAsm

_ARM_CONDITION, _ARM_REGISTER = {"condition": 28}, {"condition": 28, "register": 12}
_SHORT, _LONG = {"register": 8}, {"register": 12}
_CALL, _ARM_CALL = (0xF000D000, fields.FAR_BRANCH), (0x0B000000, fields.ARM_BRANCH)
_FLOAT = {"condition": 28, "float": 12}
# For opcodes: their bits, their field, and where their other operands go.
_REFERRING: dict[str, tuple[int, BitField, dict[str, int]]] = {
    opcode: form
    for opcodes, form in {
        "tB tTAILJMPdND": (0xE000, fields.SHORT_BRANCH, {}),
        "tBcc": (0xD000, fields.SHORT_CONDITIONAL_BRANCH, {"condition": 8}),
        "tCBZ": (0xB100, fields.ZERO_BRANCH, {"register": 0}),
        "tCBNZ": (0xB900, fields.ZERO_BRANCH, {"register": 0}),
        "t2B tTAILJMPd": (0xF0009000, fields.FAR_BRANCH, {}),
        "t2Bcc": (0xF0008000, fields.CONDITIONAL_BRANCH, {"condition": 22}),
        "tBL tBfar": (*_CALL, {}),
        "tBLXi": (0xF000C000, fields.FAR_BRANCH, {}),
        "B Bcc TAILJMPd BMOVPCB_CALL": (0x0A000000, fields.ARM_BRANCH, _ARM_CONDITION),
        "BL BL_pred": (*_ARM_CALL, _ARM_CONDITION),
        "t2WLS": (0xF040C001, fields.LOOP_START, {"count": 16}),
        **{
            f"MVE_WLSTP_{8 << size}": (0xF000C001 | size << 20, fields.LOOP_START, {"count": 16})
            for size in range(4)
        },
        "t2LEUpdate": (0xF00FC001, fields.LOOP_END, {}),
        "t2LE": (0xF02FC001, fields.LOOP_END, {}),
        "MVE_LETP": (0xF01FC001, fields.LOOP_END, {}),
        "tLDRpci": (0x4800, fields.SHORT_LITERAL, _SHORT),
        "t2LDRpci": (0xF85F0000, fields.LITERAL, _LONG),
        "LDRcp LDRi12": (0x051F0000, fields.LITERAL, _ARM_REGISTER),
        "VLDRH": (0x0D1F0900, fields.HALF_LITERAL, _FLOAT),
        "VLDRS": (0x0D1F0A00, fields.FLOAT_LITERAL, _FLOAT),
        "VLDRD": (0x0D1F0B00, fields.FLOAT_LITERAL, _FLOAT),
        "tLEApcrel tLEApcrelJT": (0xA000, fields.SHORT_LITERAL, _SHORT),
        "t2LEApcrel t2LEApcrelJT": (0xF20F0000, fields.THUMB_ADR, _SHORT),
        "LEApcrel LEApcrelJT": (0x020F0000, fields.ARM_ADR, _ARM_REGISTER),
        "t2MOVi16 t2MOVi16_ga_pcrel": (0xF2400000, fields.THUMB_HALF, _SHORT),
        "t2MOVTi16 t2MOVTi16_ga_pcrel": (0xF2C00000, fields.THUMB_HALF, _SHORT),
        "MOVi16 MOVi16_ga_pcrel": (0x03000000, fields.ARM_HALF, _ARM_REGISTER),
        "MOVTi16 MOVTi16_ga_pcrel": (0x03400000, fields.ARM_HALF, _ARM_REGISTER),
        "tMOVi8": (0x2000, fields.THUMB_BYTE, _SHORT),
        "tADDi8": (0x3000, fields.THUMB_BYTE, _SHORT),
    }.items()
    for opcode in opcodes.split()
}
_WIDE = {"tB": "t2B", "tTAILJMPdND": "t2B", "tBcc": "t2Bcc", "tLDRpci": "t2LDRpci"}
_WIDE |= {"tLEApcrel": "t2LEApcrel", "tLEApcrelJT": "t2LEApcrel"}
# Of ARMv8.1-M, which keystone does not know.
_SELECTS = {"t2CSEL": 0x8, "t2CSINC": 0x9, "t2CSINV": 0xA, "t2CSNEG": 0xB}
_SEQUENCES = re.compile(r"\w*(Int_\w*eh_sjlj|SpeculationBarrier|PATCHABLE|KCFI_CHECK)")
_PIC_ACCESS = re.compile(r"PIC((?:LD|ST)R(?:S?[BH])?)")


def pic_label(number: object) -> Hashable:
    return places.LABEL, number


def table_base(number: object) -> Hashable:
    """From where a `tbb` counts."""
    return "jump", number


def _bits_of(part: str, op: Operation, *, is_thumb: bool) -> int:
    if part == "condition":
        return AL if is_thumb and not op.row.has_own_condition else op.condition
    name = str(op.values[part == "count"])
    if part != "float":
        return unit_of(name)
    number = int(name[1:])
    low, high = (number >> 1, number & 1) if name[0] == "s" else (number & 15, number >> 4)
    return low | high << 10


def _reference(op: Operation, opcode: str, operand: Operand, *, is_thumb: bool) -> Reference:
    template, field, parts = _REFERRING[opcode]
    for part, lowest in parts.items():
        template |= _bits_of(part, op, is_thumb=is_thumb) << lowest
    label = int(op.values[-1]) if opcode.endswith("_ga_pcrel") else None
    wide = _reference(op, _WIDE[opcode], operand, is_thumb=True) if opcode in _WIDE else None
    return Reference(template, field._replace(is_thumb=is_thumb), operand, label, wide)


def _narrow(*lines: str) -> list[Piece]:
    return [Text((each, 2)) for each in lines]


def _thumb1_table_jump(op: Operation) -> list[Piece]:
    base, index, table, _ = op.values
    is_byte = op.opcode == "tTBB_JT"
    load, double = "ldrb" if is_byte else "ldrh", f"lsls {index}, {index}, #1"
    fetch = _narrow(f"{load} {index}, [{base}, {index}]")
    if base == "pc":
        fetch = [Alignment(4), *_narrow(f"add {index}, pc", f"{load} {index}, [{index}, #4]")]
    jump = [Label(table_base(table)), *_narrow(f"add pc, {index}")]
    return [*(() if is_byte else _narrow(double)), *fetch, *_narrow(double), *jump]


def _newer(op: Operation) -> list[Piece] | None:
    def wide(first: int, second: int) -> list[Piece]:
        return [Bytes(struct.pack("<HH", first, second))]

    if op.opcode in NEWER_HINTS:
        return wide(0xF3AF, 0x8000 | NEWER_HINTS[op.opcode])
    if op.opcode == "t2DLS":
        return wide(0xF040 | unit_of(str(op.values[1])), 0xE001)
    if op.opcode not in _SELECTS:
        return None
    result, first, second = (15 if each == "zr" else unit_of(str(each)) for each in op.values[:3])
    return wide(
        0xEA50 | first, _SELECTS[op.opcode] << 12 | result << 8 | int(op.values[3]) << 4 | second
    )


def _expansion(op: Operation) -> list[Piece] | None:
    """Of a pseudo that lasts until the assembly printer."""
    values, condition = op.values, suffix(op.condition)
    if access := _PIC_ACCESS.fullmatch(op.opcode):
        text = f"{access[1].lower()}{condition} {values[0]}, [pc, {values[1]}]"
        return [Label(pic_label(values[2])), Text((text, 4))]
    match op.opcode:
        case "t2IT":
            conditions = it_blocks.conditions_of(int(values[0]), int(values[1]))
            return [Bytes(it_blocks.encode(conditions))] if conditions else None
        case "PICADD":
            text = f"add{condition} {values[0]}, pc, {values[1]}"
            return [Label(pic_label(values[2])), Text((text, 4))]
        case "tPICADD":
            return [Label(pic_label(values[2])), *_narrow(f"add {values[0]}, pc")]
        case "t2TBB_JT":
            return [Label(table_base(values[2])), Text((f"tbb [{values[0]}, {values[1]}]", 4))]
        case "t2TBH_JT":
            text = f"tbh [{values[0]}, {values[1]}, lsl #1]"
            return [Label(table_base(values[2])), Text((text, 4))]
        case "tTBB_JT" | "tTBH_JT":
            return _thumb1_table_jump(op)
        case "BX_CALL" | "BMOVPCRX_CALL":
            jump = "bx" if op.opcode == "BX_CALL" else "mov pc,"
            return [Text(("mov lr, pc", 4)), Text((f"{jump} {values[0]}", 4))]
        case "tBX_CALL":
            register = str(values[0])  # whose stub goes by a number that no block has
            return [Reference(*_CALL, Operand("b", -2 - unit_of(register)), stub=f"bx {register}")]
        case "SUBS_PC_LR":
            return [Text((f"subs{condition} pc, lr, #{values[0]}", 4))]
        case "t2SUBS_PC_LR":
            return [Text((f"subs pc, lr, #{values[0]}", 4))]
    return None


def _pieces(op: Operation, *, is_thumb: bool) -> list[Piece] | None:
    if expansion := _expansion(op) or _newer(op):
        return expansion
    if op.flow is Flow.ASM or _SEQUENCES.match(op.opcode):
        return [InlineAsm()]
    if not op.row.emits_code:
        return []
    step = step_for(op)
    named = [each for each in step.explicit if each.kind in "bscj"]
    if named and op.flow is not Flow.TABLE:
        if op.opcode not in _REFERRING or (op.row.address_span and op.values[2]):
            return None
        reference = _reference(op, op.opcode, named[0], is_thumb=is_thumb)
        return [Text(("mov lr, pc", 4)), reference] if op.opcode == "BMOVPCB_CALL" else [reference]
    lowered = lowering_for(is_thumb=is_thumb, is_big_endian=False)(step)
    if lowered and not (lowered.literal or lowered.borrowed):
        return [Text(lowered.request)]
    return None if lowered or op.row.operand_problem(op.values) else [Unchecked()]


# None for an operation of which we do not know what stands for it.
arm_pieces = memoised(1 << 16)(partial(_pieces, is_thumb=False))
thumb_pieces = memoised(1 << 16)(partial(_pieces, is_thumb=True))
