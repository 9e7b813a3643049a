"""VFP arithmetic, comparisons and conversions, in half, single and double precision.

What only moves bits or changes a sign is exact. The rest is an uninterpreted function of its
operands and of FPSCR's control bits, which also gives the exception flags that it raises.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import product
from typing import NamedTuple

from isa.conditions import EQ, GE, GT, NAMES, VS
from isa.families.forms import IN_PLACE, THREE, TWO
from isa.fields.numbers import float_bits
from isa.processor import Processor
from isa.registers import STATUS_BITS
from isa.row import Guard, Meaning, Row
from isa.terms.function import TermFunction
from isa.terms.operators import WORD
from isa.terms.term import Term
from isa.words import Words, accumulate, inserted, lane, set_flags_from

# From LLVM 22 these declare `implicit $fpscr_rm`.
USES_ROUNDING_MODE = re.compile(
    r"V(ADD|SUB|N?MUL|DIV|N?ML[AS]|FN?M[AS]|SQRT|RINT[XR]|CMPE?Z?|TO[SU]IR)[SDH]"
    r"|VCVT(DS|SD|[BT](H[SD]|[SD]H))"
)


class Format(NamedTuple):
    letter: str  # in opcodes
    register: str  # its field
    width: int
    name: str

    def words(self, operand: Term | Words) -> Words:
        """A half is the bottom of its register."""
        return [lane(operand, 0, self.width)] if isinstance(operand, Term) else operand

    @property
    def sign(self) -> int:
        """In its top word."""
        return 1 << (self.width - 1) % 32


HALF, SINGLE = Format("H", "s", 16, "f16"), Format("S", "s", 32, "f32")
DOUBLE = Format("D", "d", 64, "f64")
_INTEGERS = Format("S", "s", 32, "s32"), Format("U", "s", 32, "u32")


def calculated(cpu: Processor, name: str, width: int, *words: Term) -> Words:
    """The result of an operation, without the exceptions that it raises."""
    arguments = *words, cpu.register("fpscr_rm")
    return [
        cpu.terms.apply((name, word), *arguments, ones=(1 << width) - 1 & WORD)
        for word in range((width + 31) // 32)
    ]


def comparison_flags(cpu: Processor, form: str, *words: Term) -> Term:
    return _comparison(form)(*words, cpu.register("fpscr_rm"))


class Calculation:
    """The floating-point operations of one instruction."""

    def __init__(self, cpu: Processor) -> None:
        self.cpu, self.control = cpu, cpu.register("fpscr_rm")
        self.exceptions: list[Term] = []

    def of(self, name: str, width: int, *words: Term) -> Words:
        """A result of `width` bits."""
        apply, ones = self.cpu.terms.apply, STATUS_BITS["fpscr_sticky"]
        self.exceptions.append(apply((name, "exceptions"), *words, self.control, ones=ones))
        accumulate(self.cpu, "fpscr_sticky", self.exceptions)
        return calculated(self.cpu, name, width, *words)


def _function(name: str, result: Format, source: Format) -> Meaning:
    def meaning(cpu: Processor, *operands: Term | Words) -> Words:
        words = [word for each in operands for word in source.words(each)]
        return Calculation(cpu).of(name, result.width, *words)

    return meaning


def _negated(form: Format, words: Words, negates: bool = True) -> Words:
    return [*words[:-1], words[-1] ^ (form.sign if negates else 0)]


def _multiplying(form: Format, name: str) -> Meaning:
    """Those that are not fused give the terms of a `vmul` and a `vadd`."""
    negates_product = name in ("VNMUL", "VMLS", "VFMS", "VNMLA", "VFNMA")

    def meaning(cpu: Processor, *operands: Term | Words) -> Words:
        *addends, left, right = map(form.words, operands)
        addend = _negated(form, addends[0], "N" in name) if addends else []
        calculate = Calculation(cpu).of
        if "F" in name:
            left = _negated(form, left, negates_product)
            return calculate(f"vfma.{form.name}", form.width, *addend, *left, *right)
        result = calculate(f"vmul.{form.name}", form.width, *left, *right)
        result = _negated(form, result, negates_product)
        return calculate(f"vadd.{form.name}", form.width, *addend, *result) if addend else result

    return meaning


@cache
def _comparison(form: str) -> TermFunction:
    """Its flags say less, equal, greater or unordered."""
    patterns = (0b1000 << 28, 0b0110 << 28, 0b0010 << 28, 0b0011 << 28)
    return TermFunction(f"vcmp.{form}", ones=STATUS_BITS["fpscr_nzcv"], results=patterns)


def _comparing(form: Format, name: str) -> Meaning:
    """`vcmpe` differs from `vcmp` only in the exceptions that it raises."""

    def meaning(cpu: Processor, left: Term | Words, right: Term | Words = ()) -> None:
        first = form.words(left)
        words = [*first, *(form.words(right) or [cpu.terms.zero] * len(first))]
        calculation = Calculation(cpu)
        calculation.of(f"{name}.{form.name}", 0, *words)
        cpu.set_register("fpscr_nzcv", comparison_flags(cpu, form.name, *words))

    return meaning


def _selecting(form: Format, condition: int) -> Meaning:
    def meaning(cpu: Processor, first: Term | Words, second: Term | Words) -> Words:
        holds = cpu.holds(condition)
        return list(map(holds.choose, form.words(first), form.words(second)))

    return meaning


def _arithmetic(form: Format) -> Iterator[Row]:
    letter, r, _, t = form

    def plain(name: str, inputs: int, predicate: str = "if", prefix: str = "") -> Row:
        mnemonic = f"{name.lower()}.{t}"
        signature, syntax = f"{r}= {f'{r} ' * inputs}{predicate}", THREE if inputs == 2 else TWO
        row = Row(
            prefix + name + letter, signature, mnemonic + syntax, _function(mnemonic, form, form)
        )
        return row if predicate else replace(row, guard=Guard.FORBIDDEN)

    def absolute(_cpu: Processor, operand: Term | Words) -> Words:
        *rest, top = form.words(operand)
        return [*rest, top & ~form.sign]

    def constant(cpu: Processor, value: float) -> Words:
        bits = float_bits(value, form.width)
        return [cpu.terms.constant(bits >> lowest) for lowest in range(0, form.width, 32)]

    yield from (plain(name, 2) for name in ("VADD", "VSUB", "VMUL", "VDIV"))
    yield from (plain(name, 1) for name in ("VSQRT", "VRINTZ", "VRINTX", "VRINTR"))
    yield from (plain("VRINT" + rounding, 1, "") for rounding in "AMNP")
    yield from (plain(name, 2, "", "VFP_") for name in ("VMAXNM", "VMINNM"))
    yield replace(plain("VABS", 1), meaning=absolute)
    yield replace(plain("VNEG", 1), meaning=lambda _, operand: _negated(form, form.words(operand)))
    yield replace(plain("VNMUL", 2), meaning=_multiplying(form, "VNMUL"))
    for name in ("VMLA", "VMLS", "VNMLA", "VNMLS", "VFMA", "VFMS", "VFNMA", "VFNMS"):
        syntax, meaning = f"{name.lower()}.{t} {{0}}, {{2}}, {{3}}", _multiplying(form, name)
        yield Row(name + letter, f"{r}= {r} {r} {r} if", syntax, meaning, tied=IN_PLACE)
    for name in ("VCMP", "VCMPE"):
        meaning = _comparing(form, name.lower())
        yield Row(name + letter, f"{r} {r} if", f"{name.lower()}.{t}{TWO}", meaning)
        yield Row(f"{name}Z{letter}", f"{r} if", f"{name.lower()}.{t} {{0}}, #0", meaning)
    for condition in (EQ, GE, GT, VS):
        row = plain("VSEL" + NAMES[condition].upper(), 2, "")
        yield replace(row, meaning=_selecting(form, condition))
    yield Row("FCONST" + letter, f"{r}= float if", f"vmov.{t}{TWO}", constant)


def _conversion(name: str, mnemonic: str, result: Format, source: Format, tail: str = "if") -> Row:
    mnemonic += f".{result.name}.{source.name}"
    signature = f"{result.register}= {source.register} {tail}"
    guard = Guard.ALLOWED if tail else Guard.FORBIDDEN
    return Row(name, signature, mnemonic + TWO, _function(mnemonic, result, source), guard=guard)


def _fixed_point(name: str, form: Format, types: str, size: int) -> Row:
    """In place. Even for a half, the fixed-point number may take the whole register."""

    def meaning(cpu: Processor, operand: Term | Words, point: int) -> Words:
        whole = DOUBLE if form is DOUBLE else SINGLE
        return Calculation(cpu).of(f"vcvt.{types} {point}", whole.width, *whole.words(operand))

    signature = f"{form.register}= {form.register} fraction{size} if"
    return Row(name + form.letter, signature, f"vcvt.{types}{THREE}", meaning, tied=IN_PLACE)


def _with_integers(form: Format) -> Iterator[Row]:
    for integer in _INTEGERS:
        sign, letter = integer.letter, form.letter
        yield _conversion(f"V{sign}ITO{letter}", "vcvt", form, integer)
        yield _conversion(f"VTO{sign}IZ{letter}", "vcvt", integer, form)
        yield _conversion(f"VTO{sign}IR{letter}", "vcvtr", integer, form)
        for rounding in "AMNP":
            mnemonic = "vcvt" + rounding.lower()
            yield _conversion(f"VCVT{rounding}{sign}{letter}", mnemonic, integer, form, "")
        for length, size in (("H", 16), ("L", 32)):
            fixed = f"{sign.lower()}{size}"
            yield _fixed_point(f"VTO{sign}{length}", form, f"{fixed}.{form.name}", size)
            yield _fixed_point(f"V{sign}{length}TO", form, f"{form.name}.{fixed}", size)


def _with_halves(form: Format, end: str) -> Iterator[Row]:
    """The half is the bottom or the top of its register."""
    lowest, r, mnemonic = 16 if end == "T" else 0, form.register, "vcvt" + end.lower()
    widen = _function(f"vcvt.{form.name}.f16", form, HALF)
    shorten = _function(f"vcvt.f16.{form.name}", HALF, form)
    yield Row(
        f"VCVT{end}H{form.letter}",
        f"{r}= s if",
        f"{mnemonic}.{form.name}.f16{TWO}",
        lambda cpu, word: widen(cpu, word >> lowest),
    )
    name, mnemonic = f"VCVT{end}{form.letter}H", f"{mnemonic}.f16.{form.name}"

    def insert(cpu: Processor, old: Term, value: Term | Words) -> Term:
        return inserted(old, shorten(cpu, value)[0], lowest, 16)

    def insert_into_unnamed(cpu: Processor, value: Term | Words) -> Term:
        """Earlier releases have no operand for the half that is kept, and make no use of it."""
        return insert(cpu, cpu.terms.apply("a half that is kept"), value)

    older = Row(name, f"s= {r} if", mnemonic + TWO, insert_into_unnamed)
    yield Row(name, f"s= s {r} if", mnemonic + " {0}, {2}", insert, tied=IN_PLACE, older=older)


def _to_javascript(cpu: Processor, value: Words) -> Term:
    result, is_exact = Calculation(cpu).of("vjcvt", 64, *value)
    cpu.set_register("fpscr_nzcv", (is_exact & 1) << 30)
    return result


def _copy_flags(cpu: Processor) -> None:
    set_flags_from(cpu, cpu.register("fpscr_nzcv"))


def rows() -> Iterator[Row]:
    for form, family in product((HALF, SINGLE, DOUBLE), (_arithmetic, _with_integers)):
        for row in family(form):
            yield replace(row, guard=Guard.FORBIDDEN) if form is HALF else row
    for form, end in product((SINGLE, DOUBLE), "BT"):
        yield from _with_halves(form, end)
    yield _conversion("VCVTDS", "vcvt", DOUBLE, SINGLE)
    yield _conversion("VCVTSD", "vcvt", SINGLE, DOUBLE)
    yield Row("VJCVT", "s= d if", "vjcvt.s32.f64" + TWO, _to_javascript)
    yield Row("FMSTAT", "if", "vmrs APSR_nzcv, fpscr", _copy_flags)
