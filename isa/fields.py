"""Operand encodings: how one or more MIR operands spell one assembly operand.

Each MIR operand has a one-letter kind:

    r S D Q F T   a register of that class (see `registers.register_class`)
    v n           a virtual register; no register
    i b c j f     an immediate; a block; a constant-pool entry; a jump table; a stack object
    s m x         a symbol; a register mask; anything else
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum

from isa.conditions import NAMES
from isa.terms.operators import signed


class Carry(Enum):
    """What a shifter operand does to the C flag of a flag-setting logical instruction."""

    KEPT = "kept"
    WRITTEN = "written"
    MAYBE = "maybe"  # a shift by a register that may hold zero
    ROTATED_IN = "rotated in"  # rrx reads it, and writes it


@dataclass(frozen=True, slots=True)
class Field:
    name: str
    kinds: tuple[str, ...]  # for each MIR operand, the kinds that it may have
    show: Callable[..., str]
    carry: Callable[..., Carry] | None = None
    is_output: bool = False
    is_list: bool = False
    fits: Callable[..., bool] | None = None  # where an assembler would pick another instruction


def _word(value: int) -> str:
    value &= 0xFFFFFFFF
    return f"#{value}" if value < 4096 else f"#{value:#x}"


_SHIFTS = {1: "asr", 2: "lsl", 3: "lsr", 4: "ror", 5: "rrx"}


def _shift(kind: int, amount: int) -> str:
    if kind == 0 or (kind == 2 and amount == 0):
        return ""
    if kind == 5:
        return ", rrx"
    return f", {_SHIFTS[kind]} #{amount or 32}"


def _shifted_by_constant(register: str, packed: int) -> str:
    return register + _shift(packed & 7, packed >> 3)


def _shift_carry(_register: str, packed: int) -> Carry:
    if packed & 7 == 5:
        return Carry.ROTATED_IN
    return Carry.WRITTEN if _shift(packed & 7, packed >> 3) else Carry.KEPT


def _arm_constant_carry(value: int) -> Carry:
    return Carry.KEPT if 0 <= value < 256 else Carry.WRITTEN


def _thumb_constant_carry(value: int) -> Carry:
    value &= 0xFFFFFFFF
    low, high = value & 0xFF, value >> 8 & 0xFF
    repeated = value in (low, low * 0x10001, low * 0x1010101, high * 0x1000100)
    return Carry.KEPT if repeated else Carry.WRITTEN


def _is_arm_constant(value: int) -> bool:
    """Eight bits, rotated by an even amount."""
    twice = value % 2**32 * (2**32 + 1)
    return any((twice >> rotation) % 2**32 < 256 for rotation in range(0, 32, 2))


def _is_thumb_constant(value: int) -> bool:
    """A repeated byte, or eight bits anywhere."""
    value %= 2**32
    return _thumb_constant_carry(value) is Carry.KEPT or value // (value & -value) < 256


def _word_offset(register: str, packed: int) -> str:
    """LLVM's addressing mode 2: twelve bits of offset or shift, a sign, and a shift kind."""
    sign = "-" if packed & 0x1000 else ""
    if not register:
        return f"#{sign}{packed & 0xFFF}"
    return sign + register + _shift(packed >> 13 & 7, packed & 0xFFF)


def _half_offset(register: str, packed: int, scale: int = 1) -> str:
    """Addressing modes 3 and 5: eight bits of offset and a sign."""
    sign = "-" if packed & 0x100 else ""
    return sign + register if register else f"#{sign}{(packed & 0xFF) * scale}"


def _address(base: str, offset: str) -> str:
    return f"[{base}]" if offset == "#0" else f"[{base}, {offset}]"


def _scaled_address(scale: int) -> Callable[[str, int], str]:
    return lambda base, offset: _address(base, f"#{signed(offset) * scale}")


def _bit_field(inverted_mask: int) -> str:
    mask = ~inverted_mask & 0xFFFFFFFF
    lowest = (mask & -mask).bit_length() - 1
    if mask == 0 or mask >> lowest != (1 << mask.bit_count()) - 1:
        raise ValueError("the bit field is not contiguous")
    return f"#{lowest}, #{mask.bit_count()}"


def _float_constant(packed: int) -> str:
    exponent = ((packed >> 4 & 7) ^ 4) - 3
    value = (16 + (packed & 15)) / 16 * 2.0**exponent
    return f"#{-value if packed & 0x80 else value:e}"


def _register_list(*names: str) -> str:
    return "{" + ", ".join(names) + "}"


def _unshown(*_values: object) -> str:
    return ""


_CORE = "rv"
_BASE = "rvfc"
_OPTIONAL = "rvn"

_FIELDS = (
    *(
        Field(name + "=" * is_output, (kinds,), str, is_output=is_output)
        for name, kinds in (("r", _CORE), ("s", "Sv"), ("d", "Dv"), ("q", "Qv"))
        for is_output in (False, True)
    ),
    Field("r|stack", ("rvf",), str),
    Field("pair", ("Tv",), lambda pair: pair.replace("_", ", ")),
    Field("pair=", ("Tv",), lambda pair: pair.replace("_", ", "), is_output=True),
    Field("if", ("i", "Fni"), _unshown),
    Field("set", ("Fn",), _unshown),
    Field("select", ("i", "Fn"), lambda condition, _flags: NAMES[condition]),
    Field("list", ("rv",), _register_list, is_list=True),
    Field("slist", ("S",), _register_list, is_list=True),
    Field("dlist", ("D",), _register_list, is_list=True),
    Field("block", ("b",), str),
    Field("table", ("j",), str),
    Field("symbol", ("sxi",), str),
    Field("value", ("iscjbx",), str),
    Field("number", ("i",), str),
    Field("imm", ("i",), _word),
    Field("imm16", ("is",), _word),
    Field("imm*4", ("i",), lambda value: _word(4 * value)),
    Field("imm+1", ("i",), lambda value: _word(value + 1)),
    Field("offset", ("i",), lambda value: f"#{signed(value)}"),
    Field("arm_const", ("i",), _word, _arm_constant_carry, fits=_is_arm_constant),
    Field("t2_const", ("i",), _word, _thumb_constant_carry, fits=_is_thumb_constant),
    Field("float", ("i",), _float_constant),
    # A PIC label stands for a small fixed address, so that layout cannot change a value.
    Field("label", ("i",), lambda label: _word(4 * (label % 63 + 1))),
    Field("left", ("i",), _word, lambda amount: Carry.WRITTEN if amount else Carry.KEPT),
    Field("right", ("i",), lambda amount: _word(amount or 32), lambda _amount: Carry.WRITTEN),
    Field("by", (_CORE,), str, lambda _register: Carry.MAYBE),
    Field("shifted", (_CORE, "i"), _shifted_by_constant, _shift_carry),
    Field(
        "shifted_by",
        (_CORE, _CORE, "i"),
        lambda register, amount, packed: f"{register}, {_SHIFTS[packed & 7]} {amount}",
        lambda *_values: Carry.MAYBE,
    ),
    Field("rotate", ("i",), lambda count: f", ror #{8 * count}" if count else ""),
    Field("lsl", ("i",), lambda amount: _shift(2, amount)),
    Field("asr", ("i",), lambda amount: _shift(1, amount)),
    Field("saturate", ("i",), lambda packed: _shift(1 if packed & 32 else 2, packed & 31)),
    Field("bits", ("i",), _bit_field),
    Field("[r]", (_CORE,), "[{}]".format),
    Field("[r+i]", (_BASE, "i"), _scaled_address(1)),
    Field("[r+2i]", (_BASE, "i"), _scaled_address(2)),
    Field("[r+4i]", (_BASE, "i"), _scaled_address(4)),
    Field("[r+r]", (_CORE, _CORE), "[{}, {}]".format),
    Field(
        "[r+r<<i]",
        (_CORE, _CORE, "i"),
        lambda base, index, amount: f"[{base}, {index}{_shift(2, amount)}]",
    ),
    Field("[r,i]", (_BASE, "i"), lambda base, offset: f"[{base}, #{signed(offset)}]"),
    Field(
        "[mode2]",
        (_BASE, _OPTIONAL, "i"),
        lambda base, index, packed: f"[{base}, {_word_offset(index, packed)}]",
    ),
    Field(
        "[mode3]",
        (_BASE, _OPTIONAL, "i"),
        lambda base, index, packed: f"[{base}, {_half_offset(index, packed)}]",
    ),
    Field("[mode5]", (_BASE, "i"), lambda base, at: _address(base, _half_offset("", at, 4))),
    Field("[mode5h]", (_BASE, "i"), lambda base, at: _address(base, _half_offset("", at, 2))),
    Field("mode2", (_OPTIONAL, "i"), _word_offset),
    Field("mode3", (_OPTIONAL, "i"), _half_offset),
)
FIELDS = {field.name: field for field in _FIELDS}
