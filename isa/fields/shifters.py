"""Operands that pass through the barrel shifter, which also gives logical instructions a carry."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from isa.conditions import C
from isa.fields.field import CORE, Field, show_word
from isa.fields.numbers import number
from isa.fields.registers import USUAL
from isa.processor import Processor
from isa.terms.operators import WORD
from isa.terms.term import Term

NO_SHIFT, ASR, LSL, LSR, ROR, RRX = range(6)  # LLVM's numbers
SHIFT_NAMES = {ASR: "asr", LSL: "lsl", LSR: "lsr", ROR: "ror", RRX: "rrx"}
_SHIFT: dict[int, Callable[[Term, Term], Term]] = {
    ASR: Term.asr,
    LSL: Term.__lshift__,
    LSR: Term.__rshift__,
    ROR: Term.ror,
}


class Shifted(NamedTuple):
    value: Term
    carry: Callable[[], Term]  # worked out only for the few instructions that want it


def shift(cpu: Processor, kind: int, word: Term, amount: Term) -> Term | Shifted:
    """A bare term stands for a shift that leaves the carry flag alone."""
    if kind == RRX:
        return Shifted(word >> 1 | cpu.flag(C) << 31, lambda: word & 1)
    if kind not in _SHIFT or amount.value == 0:
        return word
    result = _SHIFT[kind](word, amount)

    def last_bit_out() -> Term:
        if kind == ROR:
            return result >> 31
        one_short = _SHIFT[kind](word, amount - 1)
        return one_short >> 31 if kind == LSL else one_short & 1

    if amount.value is None:
        return Shifted(result, lambda: amount.is_zero().choose(cpu.flag(C), last_bit_out()))
    return Shifted(result, last_bit_out)


def value_of(operand: Term | Shifted) -> Term:
    return operand if isinstance(operand, Term) else operand.value


def shift_by_constant(cpu: Processor, kind: int, word: Term, amount: int) -> Term | Shifted:
    return shift(cpu, kind, word, cpu.terms.constant(_distance(kind, amount)))


def _distance(kind: int, amount: int) -> int:
    """No right shift is by 0, so that stands for 32."""
    return amount if kind == LSL else amount or 32


def show_shift(kind: int, amount: int) -> str:
    if kind == RRX:
        return ", rrx"
    is_none = kind == NO_SHIFT or not _distance(kind, amount)
    return "" if is_none else f", {SHIFT_NAMES[kind]} #{_distance(kind, amount)}"


_AMOUNTS = {NO_SHIFT: range(1), ASR: range(33), LSL: range(32), LSR: range(33)}
_AMOUNTS |= {ROR: range(1, 32), RRX: range(1)}


def shift_problem(kind: int, amount: int) -> str:
    if amount in _AMOUNTS.get(kind, ()):
        return ""
    return f"has no encoding for {SHIFT_NAMES.get(kind, 'this shift')} by {amount}"


def _by_constant(cpu: Processor, values: Sequence[Any], at: int) -> Term | Shifted:
    return shift_by_constant(cpu, values[at + 1] & 7, cpu.read(at)[0], values[at + 1] >> 3)


def _by_register(cpu: Processor, values: Sequence[Any], at: int) -> Term | Shifted:
    return shift(cpu, values[at + 2] & 7, cpu.read(at)[0], cpu.read(at + 1)[0] & 0xFF)


def _is_byte(value: int) -> bool:
    return 0 <= value < 256


def _is_repeated_byte(value: int) -> bool:
    low, high = value & 0xFF, value >> 8 & 0xFF
    return value & WORD in (low, low * 0x10001, low * 0x1010101, high * 0x1000100)


def _is_arm_constant(value: int) -> bool:
    """Eight bits, rotated by an even amount."""
    twice = (value & WORD) * (2**32 + 1)
    return _is_byte(value) or any(twice >> turn & WORD < 256 for turn in range(0, 32, 2))


def _is_thumb_constant(value: int) -> bool:
    """A repeated byte, or eight bits anywhere."""
    value &= WORD
    return _is_repeated_byte(value) or value // (value & -value) < 256


def _constant(name: str, fits: Callable[[int], bool], is_plain: Callable[[int], bool]) -> Field:
    """One that is not plain is encoded by a rotation, which carries out its top bit."""

    def decode(cpu: Processor, values: Sequence[Any], at: int) -> Term | Shifted:
        word = cpu.terms.constant(values[at])
        return word if is_plain(values[at]) else Shifted(word, lambda: word >> 31)

    def problem(value: int) -> str:
        return "" if fits(value) else f"has no encoding for the constant {value}"

    return Field(name, ("i",), show_word, decode, problem=problem, variant=is_plain)


def _amount(name: str, kind: int, show: Callable[[int], str]) -> Field:
    """It decodes to the distance, as a term."""
    return Field(
        name,
        ("i",),
        show,
        lambda cpu, values, at: cpu.terms.constant(_distance(kind, values[at])),
        (_AMOUNTS[kind],),
        variant=bool,
    )


def _saturation_shift(packed: int) -> tuple[int, int]:
    return ASR if packed & 32 else LSL, packed & 31


FIELDS = {
    "arm_const": _constant("arm_const", _is_arm_constant, _is_byte),
    "t2_const": _constant("t2_const", _is_thumb_constant, _is_repeated_byte),
    "shifted": Field(
        "shifted",
        (CORE, "i"),
        lambda register, packed: register + show_shift(packed & 7, packed >> 3),
        _by_constant,
        (USUAL,),
        problem=lambda _register, packed: shift_problem(packed & 7, packed >> 3),
        variant=lambda _register, packed: (packed & 7, not packed >> 3),
    ),
    "shifted_by": Field(
        "shifted_by",
        (CORE, CORE, "i"),
        lambda register, amount, packed: f"{register}, {SHIFT_NAMES[packed & 7]} {amount}",
        _by_register,
        (USUAL, USUAL, range(ASR, ROR + 1)),
        example=("", "", LSL),
    ),
    # The amounts of instructions that name their shift.
    "left": _amount("left", LSL, show_word),
    "right": _amount("right", LSR, lambda amount: show_word(amount or 32)),
    "by": Field("by", (CORE,), str, lambda cpu, _values, at: cpu.read(at)[0] & 0xFF, (USUAL,)),
    "lsl": _amount("lsl", LSL, lambda amount: show_shift(LSL, amount)),
    "asr": _amount("asr", ASR, lambda amount: show_shift(ASR, amount)),
    "rotate": number(
        "rotate",
        lambda count: f", ror #{8 * count}" if count else "",
        lambda count: 8 * (count & 3),
        limits=(range(4),),
    ),
    "saturate": number(
        "saturate",
        lambda packed: show_shift(*_saturation_shift(packed)),
        _saturation_shift,
        limits=(range(64),),
    ),
}
