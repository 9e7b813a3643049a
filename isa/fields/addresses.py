"""Addressing modes. One in brackets decodes to its address, and one without to its offset."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from isa.fields.field import CORE, Field, read_word
from isa.fields.registers import USUAL
from isa.fields.shifters import LSL, RRX, shift_by_constant, shift_problem, show_shift, value_of
from isa.processor import Processor
from isa.terms.operators import signed
from isa.terms.term import Term

_BASE = "rvfc"
_OPTIONAL = "rvn"
# LLVM packs an offset with its sign, and above those whether it is pre- or post-indexed.
SUBTRACT_MODE2, SUBTRACT_MODE3 = 0x1000, 0x100


def _bracketed(base: str, offset: str) -> str:
    return f"[{base}]" if offset == "#0" else f"[{base}, {offset}]"


def _scaled(name: str, scale: int) -> Field:
    return Field(
        name,
        (_BASE, "i"),
        lambda base, offset: _bracketed(base, f"#{signed(offset) * scale}"),
        lambda cpu, values, at: cpu.read(at)[0] + values[at + 1] * scale,
    )


def _mode2_shift(packed: int) -> tuple[int, int]:
    return packed >> 13 & 7, packed & 0xFFF


def _show_mode2(register: str, packed: int) -> str:
    sign = "-" if packed & SUBTRACT_MODE2 else ""
    if not register:
        return f"#{sign}{packed & 0xFFF}"
    return sign + register + show_shift(*_mode2_shift(packed))


def _mode2(cpu: Processor, values: Sequence[Any], at: int) -> Term:
    """Twelve bits of offset, or a shifted register."""
    kind, amount = _mode2_shift(values[at + 1])
    if values[at]:
        offset = value_of(shift_by_constant(cpu, kind, cpu.read(at)[0], amount))
    else:
        offset = cpu.terms.constant(amount)
    return -offset if values[at + 1] & SUBTRACT_MODE2 else offset


def _show_mode3(register: str, packed: int, scale: int = 1) -> str:
    sign = "-" if packed & SUBTRACT_MODE3 else ""
    return sign + register if register else f"#{sign}{(packed & 0xFF) * scale}"


def _mode3(cpu: Processor, values: Sequence[Any], at: int) -> Term:
    """Eight bits of offset, or a register."""
    offset = cpu.read(at)[0] if values[at] else cpu.terms.constant(values[at + 1] & 0xFF)
    return -offset if values[at + 1] & SUBTRACT_MODE3 else offset


def _mode5(name: str, scale: int) -> Field:
    """Eight bits of offset, in words or halves. For 0, the fast selector may write `$noreg`."""

    def decode(cpu: Processor, values: Sequence[Any], at: int) -> Term:
        packed: int = values[at + 1] or 0
        offset = (packed & 0xFF) * scale
        return cpu.read(at)[0] + (-offset if packed & SUBTRACT_MODE3 else offset)

    return Field(
        name,
        (_BASE, "in"),
        lambda base, packed: _bracketed(base, _show_mode3("", packed or 0, scale)),
        decode,
        ("any", range(2 * SUBTRACT_MODE3)),
    )


def _from_base(offset: Field) -> Field:
    decode, problem, variant = offset.decode, offset.problem, offset.variant
    assert decode
    return Field(
        f"[{offset.name}]",
        (_BASE, *offset.kinds),
        lambda base, *rest: f"[{base}, {offset.show(*rest)}]",
        lambda cpu, values, at: cpu.read(at)[0] + decode(cpu, values, at + 1),
        ("any", *offset.limits),
        problem and (lambda _base, *rest: problem(*rest)),
        variant and (lambda _base, *rest: variant(*rest)),
    )


_MODE2 = Field(
    "mode2",
    (_OPTIONAL, "i"),
    _show_mode2,
    _mode2,
    ("nopc", range(1 << 18)),
    problem=lambda register, packed: register and shift_problem(*_mode2_shift(packed)),
    variant=lambda register, packed: bool(register) and packed >> 13 & 7 == RRX,
)
_MODE3 = Field("mode3", (_OPTIONAL, "i"), _show_mode3, _mode3, ("optional", range(1 << 11)))

_ALL = (
    Field("[r]", (CORE,), "[{}]".format, read_word, ("nopc",)),
    _scaled("[r+i]", 1),
    _scaled("[r+2i]", 2),
    _scaled("[r+4i]", 4),
    # Before a `!`, even an offset of 0 is written out.
    replace(_scaled("[r,i]", 1), show=lambda base, offset: f"[{base}, #{signed(offset)}]"),
    Field(
        "[r+r]",
        (CORE, CORE),
        "[{}, {}]".format,
        lambda cpu, _values, at: cpu.read(at)[0] + cpu.read(at + 1)[0],
        (USUAL, USUAL),
    ),
    Field(
        "[r+r<<i]",
        (CORE, CORE, "i"),
        lambda base, index, amount: f"[{base}, {index}{show_shift(LSL, amount)}]",
        lambda cpu, values, at: cpu.read(at)[0] + (cpu.read(at + 1)[0] << values[at + 2]),
        ("nopc", USUAL, range(4)),
    ),
    _MODE2,
    _MODE3,
    _from_base(_MODE2),
    _from_base(_MODE3),
    # The unprivileged forms of mode 3, whose bit says to add.
    Field(
        "post_imm8",
        ("i",),
        lambda packed: _show_mode3("", packed ^ SUBTRACT_MODE3),
        lambda cpu, values, at: _mode3(cpu, ("", values[at] ^ SUBTRACT_MODE3), 0),
        (range(2 * SUBTRACT_MODE3),),
    ),
    Field(
        "post_register",
        (CORE, "i"),
        lambda register, adds: register if adds else "-" + register,
        lambda cpu, values, at: cpu.read(at)[0] * (1 if values[at + 1] else -1),
        ("nopc", range(2)),
    ),
    _mode5("[mode5]", 4),
    _mode5("[mode5h]", 2),
    # NEON's, with the alignment in bytes that the address is promised to have.
    Field(
        "[aligned]",
        ("rvf", "i"),
        lambda base, alignment: f"[{base}:{8 * alignment}]" if alignment > 1 else f"[{base}]",
        read_word,
        ("nopc",),
    ),
    # What NEON adds to a base that it writes back. It decodes to None if there is no register.
    Field(
        "step",
        (_OPTIONAL,),
        lambda register: f", {register}" if register else "!",
        lambda cpu, values, at: cpu.read(at)[0] if values[at] else None,
        ("optional general",),
    ),
)
FIELDS = {field.name: field for field in _ALL}
