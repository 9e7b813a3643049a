"""VFP, half precision and the common NEON instructions, which both modes share."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from isa.conditions import NZCV
from isa.families.memory import multiple
from isa.registers import FPSCR_FLAGS, units
from isa.row import Guard, Row

_TWO = " {0}, {1}"
_THREE = " {0}, {1}, {2}"
_ACCUMULATING = ("VMLA", "VMLS", "VNMLA", "VNMLS", "VFMA", "VFMS", "VFNMA", "VFNMS")

# From LLVM 22 these declare `implicit $fpscr_rm`.
USES_ROUNDING_MODE = re.compile(
    r"V(ADD|SUB|N?MUL|DIV|N?ML[AS]|FN?M[AS]|SQRT|RINT[XR]|CMPE?Z?|TO[SU]IR)[SDH]|VCVT(DS|SD)"
)


def _of_precision(letter: str, register: str, data_type: str) -> Iterator[Row]:
    r, t = register, data_type
    for name in ("VADD", "VSUB", "VMUL", "VNMUL", "VDIV"):
        yield Row(name + letter, f"{r}= {r} {r} if", f"{name.lower()}.{t}{_THREE}")
    for name in _ACCUMULATING:
        syntax = f"{name.lower()}.{t} {{0}}, {{2}}, {{3}}"
        yield Row(name + letter, f"{r}= {r} {r} {r} if", syntax, tied=((0, 1),))
    for name in ("VABS", "VNEG", "VSQRT", "VRINTZ", "VRINTX", "VRINTR"):
        yield Row(name + letter, f"{r}= {r} if", f"{name.lower()}.{t}{_TWO}")
    compare = partial(Row, also_writes=FPSCR_FLAGS)
    for name in ("VCMP", "VCMPE"):
        yield compare(name + letter, f"{r} {r} if", f"{name.lower()}.{t}{_TWO}")
        yield compare(f"{name}Z{letter}", f"{r} if", f"{name.lower()}.{t} {{0}}, #0")
    yield Row("FCONST" + letter, f"{r}= float if", f"vmov.{t}{_TWO}")
    for sign in "SU":
        integer = sign.lower() + "32"
        yield Row(f"V{sign}ITO{letter}", f"{r}= s if", f"vcvt.{t}.{integer}{_TWO}")
        yield Row(f"VTO{sign}IZ{letter}", f"s= {r} if", f"vcvt.{integer}.{t}{_TWO}")
        yield Row(f"VTO{sign}IR{letter}", f"s= {r} if", f"vcvtr.{integer}.{t}{_TWO}")
    address, size = ("[mode5h]", ".16") if letter == "H" else ("[mode5]", "")
    yield Row("VLDR" + letter, f"{r}= {address} if", f"vldr{size}{_TWO}", loads=True)
    yield Row("VSTR" + letter, f"{r} {address} if", f"vstr{size}{_TWO}", stores=True)
    unconditional = partial(Row, guard=Guard.FORBIDDEN)
    for test in ("EQ", "GE", "GT", "VS"):
        syntax = f"vsel{test.lower()}.{t}{_THREE}"
        tested = {"EQ": 0b0100, "GE": 0b1001, "GT": 0b1101, "VS": 0b0001}[test]
        yield unconditional(f"VSEL{test}{letter}", f"{r}= {r} {r}", syntax, flags_read=tested)
    for name in ("VMAXNM", "VMINNM"):
        yield unconditional(f"VFP_{name}{letter}", f"{r}= {r} {r}", f"{name.lower()}.{t}{_THREE}")
    for name in ("VRINTA", "VRINTM", "VRINTN", "VRINTP"):
        yield unconditional(name + letter, f"{r}= {r}", f"{name.lower()}.{t}{_TWO}")


def _half_precision() -> Iterator[Row]:
    yield from _of_precision("H", "s", "f16")
    yield Row("VMOVRH", "r= s if", "vmov.f16" + _TWO)
    yield Row("VMOVHR", "s= r if", "vmov.f16" + _TWO)


def _moves() -> Iterator[Row]:
    yield Row("VMOVS", "s= s if", "vmov.f32" + _TWO)
    yield Row("VMOVD", "d= d if", "vmov.f64" + _TWO)
    yield Row("VMOVRS", "r= s if", "vmov" + _TWO)
    yield Row("VMOVSR", "s= r if", "vmov" + _TWO)
    yield Row("VMOVRRD", "r= r= d if", "vmov" + _THREE)
    yield Row("VMOVDRR", "d= r r if", "vmov" + _THREE)
    yield Row("VGETLNi32", "r= d number if", "vmov.32 {0}, {1}[{2}]")
    yield Row("VSETLNi32", "d= d r number if", "vmov.32 {0}[{3}], {2}", tied=((0, 1),))
    yield Row("VCVTDS", "d= s if", "vcvt.f64.f32" + _TWO)
    yield Row("VCVTSD", "s= d if", "vcvt.f32.f64" + _TWO)
    yield Row("FMSTAT", "if", "vmrs APSR_nzcv, fpscr", flags_written=NZCV, also_reads=FPSCR_FLAGS)
    yield Row("VMRS", "r= if", "vmrs {0}, fpscr", ordered=True, also_reads=units("fpscr"))
    yield Row("VMSR", "r if", "vmsr fpscr, {0}", ordered=True, also_writes=units("fpscr"))
    for name in ("VLDM", "VSTM"):
        for letter in "SD":
            registers = letter.lower() + "list"
            yield from multiple(f"{name}{letter}IA", name.lower() + "ia", registers)
            descending = multiple(f"{name}{letter}DB", name.lower() + "db", registers)
            yield from (row for row in descending if row.tied)


def _neon() -> Iterator[Row]:
    for r, bits in (("d", 64), ("q", 128)):
        three = f"{r}= {r} {r} if"
        for name in ("VAND", "VBIC", "VEOR", "VORN", "VORR"):
            yield Row(name + r, three, name.lower() + _THREE)
        for name in ("VADD", "VSUB", "VMUL"):
            yield Row(f"{name}f{r}", three, f"{name.lower()}.f32{_THREE}")
            for width in (8, 16, 32) if name == "VMUL" else (8, 16, 32, 64):
                yield Row(
                    f"{name}v{bits // width}i{width}", three, f"{name.lower()}.i{width}{_THREE}"
                )
        yield Row("VMVN" + r, f"{r}= {r} if", "vmvn" + _TWO)


def rows() -> Iterator[Row]:
    yield from _of_precision("S", "s", "f32")
    yield from _of_precision("D", "d", "f64")
    yield from (replace(row, guard=Guard.FORBIDDEN) for row in _half_precision())
    yield from _moves()
    yield from (replace(row, guard=Guard.IT_ONLY) for row in _neon())
    # These have a condition field in ARM mode too, but LLVM treats them as NEON.
    for r in "dq":
        for width in (8, 16, 32):
            yield Row(
                f"VDUP{width}{r}", f"{r}= r if", f"vdup.{width}{_TWO}", guard=Guard.DEPRECATED
            )
