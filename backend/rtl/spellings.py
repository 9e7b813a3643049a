"""The RTL that stands for one instruction of ARM, and means just what that does.

That is all floating-point arithmetic, which proofs do not interpret, a division, which may trap,
and each `unspec` that is an instruction.
"""

import math
import re
from functools import lru_cache

from backend.binary.instructions.matching import match
from backend.mir.instruction import Operation
from backend.rtl.modes import FLAGS, FLOAT_FLAGS, float_of, is_status, names_of
from backend.rtl.syntax import Rtx
from backend.rtl.vectors import vector_text

# In a shape, `F` is the one floating-point mode that it has, and `_` is a register. In the text,
# `{t}` is that mode's type, and the numbers count the registers, the destination being 0.
_FLOATS = {
    "(plus:F _ _)": "vadd.{t} {0}, {1}, {2}",
    "(minus:F _ _)": "vsub.{t} {0}, {1}, {2}",
    "(mult:F _ _)": "vmul.{t} {0}, {1}, {2}",
    "(div:F _ _)": "vdiv.{t} {0}, {1}, {2}",
    "(sqrt:F _)": "vsqrt.{t} {0}, {1}",
    "(smax:F _ _)": "vmaxnm.{t} {0}, {1}, {2}",
    "(smin:F _ _)": "vminnm.{t} {0}, {1}, {2}",
    "(unspec:F [_ _] UNSPEC_VMAXNM)": "vmaxnm.{t} {0}, {1}, {2}",
    "(unspec:F [_ _] UNSPEC_VMINNM)": "vminnm.{t} {0}, {1}, {2}",
    "(mult:F (neg:F _) _)": "vnmul.{t} {0}, {1}, {2}",
    "(neg:F (mult:F _ _))": "vnmul.{t} {0}, {1}, {2}",
    "(float:F _)": "vcvt.{t}.s32 {0}, {1}",
    "(unsigned_float:F _)": "vcvt.{t}.u32 {0}, {1}",
    "(fix:SI (fix:F _))": "vcvt.s32.{t} {0}, {1}",
    "(unsigned_fix:SI (fix:F _))": "vcvt.u32.{t} {0}, {1}",
    "(compare:CCFP _ _)": "vcmp.{t} {1}, {2}",
    "(compare:CCFPE _ _)": "vcmpe.{t} {1}, {2}",
    "(compare:CCFP _ 2^0)": "vcmp.{t} {1}, #0",
    "(compare:CCFPE _ 2^0)": "vcmpe.{t} {1}, #0",
    **{
        f"(unspec:F [_] UNSPEC_VRINT{each.upper()})": f"vrint{each}.{{t}} {{0}}, {{1}}"
        for each in "amnprxz"
    },
    **{
        f"({code}:SI (unspec:F [_] UNSPEC_VRINT{each.upper()}))": f"vcvt{each}.{sign}32.{{t}} "
        "{0}, {1}"
        for code, sign in (("fix", "s"), ("unsigned_fix", "u"))
        for each in "amp"
    },
}
# These also read their destination, which must be the register with this number.
_IN_PLACE = {
    "(plus:F (mult:F _ _) _)": (3, "vmla.{t} {0}, {1}, {2}"),
    "(minus:F _ (mult:F _ _))": (1, "vmls.{t} {0}, {2}, {3}"),
    "(minus:F (mult:F _ _) _)": (3, "vnmls.{t} {0}, {1}, {2}"),
    "(minus:F (mult:F (neg:F _) _) _)": (3, "vnmla.{t} {0}, {1}, {2}"),
    "(fma:F _ _ _)": (3, "vfma.{t} {0}, {1}, {2}"),
    "(fma:F (neg:F _) _ _)": (3, "vfms.{t} {0}, {1}, {2}"),
    "(fma:F _ _ (neg:F _))": (3, "vfnms.{t} {0}, {1}, {2}"),
    "(fma:F (neg:F _) _ (neg:F _))": (3, "vfnma.{t} {0}, {1}, {2}"),
    "(mult:F (float:F _) 2^-)": (1, "vcvt.{t}.s32 {0}, {0}, #{n}"),
    "(fix:SI (fix:F (mult:F _ 2^+)))": (1, "vcvt.s32.{t} {0}, {0}, #{n}"),
}
_OTHERS = {
    "(float_extend:DF _)": "vcvt.f64.f32 {0}, {1}",
    "(float_truncate:SF _)": "vcvt.f32.f64 {0}, {1}",
    "(div:SI _ _)": "sdiv {0}, {1}, {2}",
    "(udiv:SI _ _)": "udiv {0}, {1}, {2}",
    "(unspec_volatile:SI [0] VUNSPEC_GET_FPSCR)": "vmrs {0}, fpscr",
    "(unspec_volatile: [_] VUNSPEC_SET_FPSCR)": "vmsr fpscr, {1}",
    "(unspec:SI [] UNSPEC_APSR_READ)": "mrs {0}, apsr",
    "(unspec_volatile:CC [_] VUNSPEC_APSR_WRITE)": "msr apsr_nzcvq, {1}",
    "(float_extend:SF _)": "vcvtb.f32.f16 {0}, {1}",
    "(float_truncate:HF _)": "vcvtb.f16.f32 {0}, {1}",
    "(ss_plus:SI _ _)": "qadd {0}, {1}, {2}",
    "(ss_minus:SI _ _)": "qsub {0}, {1}, {2}",
}
# The intrinsics of the DSP extension, whose unspecs have the names of their instructions.
_DSP = re.compile(
    r"\(unspec:[SD]I \[_( _)*\] UNSPEC_((?:U?Q|[SU]H?)(?:(?:ADD|SUB)(?:8|16)|ASX|SAX)"
    r"|USADA?8|SM(?:UAD|USD|LAL?D|LSL?D)X?|SMLAW[BT]|[SU]XTA?B16|SEL|CRC32C?[BHW])\)"
)
_LONG_SHIFTS = {"ashift": "lsll", "lshiftrt": "lsrl", "ashiftrt": "asrl"}
_LONG_SHIFT = re.compile(rf"\(({'|'.join(_LONG_SHIFTS)}):DI _ (_|\d+)\)")
_WITH_NUMBERS = {
    r"\(unspec:SI \[_ (\d+)\] UNSPEC_([SU]SAT16)\)": r"\2 {0}, #\1, {1}",
    r"\(unspec_volatile:SI \[(\d+) (\d+) (\d+) (\d+) (\d+)\] VUNSPEC_(MRC2?)\)": (
        r"\6 p\1, #\2, {0}, c\3, c\4, #\5"
    ),
    r"\(unspec_volatile: \[(\d+) (\d+) _ (\d+) (\d+) (\d+)\] VUNSPEC_(MCR2?)\)": (
        r"\6 p\1, #\2, {1}, c\3, c\4, #\5"
    ),
}
_TYPES = {"SF": "f32", "DF": "f64"}
_OF_INTEGERS = (
    "div",
    "udiv",
    "fix",
    "unsigned_fix",
    "ss_plus",
    "ss_minus",
    "unspec",
    "unspec_volatile",
)
_NO_RESULT = Rtx("reg", "CC", (FLAGS,))
_SPELLED = re.compile(r"[HSD]F|CCFPE?")


def _shape(rtx: Rtx, registers: list[Rtx], powers: list[int]) -> str:
    if is_status(rtx):
        return ""
    if rtx.code == "reg":
        registers.append(rtx)
        return "_"
    if rtx.code == "mem":
        return "*"
    if rtx.code == "const_double":
        fraction, exponent = math.frexp(float_of(rtx))
        powers.append(abs(exponent - 1))
        if fraction == 0.5 and exponent != 1:
            return "2^+" if exponent > 1 else "2^-"
        return "?" if fraction else "2^0"

    def part(each: object) -> str:
        if type(each) is tuple:
            return f"[{' '.join(filter(None, map(part, each)))}]"
        return _shape(each, registers, powers) if isinstance(each, Rtx) else str(each)

    if rtx.code == "const_int":
        return str(rtx)
    return f"({' '.join([f'{rtx.code}:{rtx.mode}', *map(part, rtx.operands)])})"


def _of_an_intrinsic(shape: str, registers: list[Rtx], *, is_big_endian: bool) -> str | None:
    """Or of a long shift. One that gives 64 bits works on them in place."""
    destination, dsp, shift = registers[0], _DSP.fullmatch(shape), _LONG_SHIFT.fullmatch(shape)
    if destination.mode == "DI":
        halves = ", ".join(names_of(destination, is_big_endian))
        if shift and registers[1] == destination:
            amount = "{2}" if shift[2] == "_" else f"#{shift[2]}"
            return f"{_LONG_SHIFTS[shift[1]]} {halves}, {amount}"
        is_in_place = registers[-1] == destination
        return f"{dsp[2].lower()} {halves}, {{1}}, {{2}}" if dsp and is_in_place else None
    if dsp:
        return f"{dsp[2].lower()} " + ", ".join(f"{{{at}}}" for at in range(len(registers)))
    for pattern, template in _WITH_NUMBERS.items():
        if found := re.fullmatch(pattern, shape):
            return found.expand(template).lower()
    return None


def _text(destination: Rtx, source: Rtx, *, is_big_endian: bool) -> str | None:
    if destination.operands[:1] == (FLAGS,) and source.operands[:1] == (FLOAT_FLAGS,):
        return "vmrs APSR_nzcv, fpscr"
    registers, powers = [destination], list[int]()
    shape = _shape(source, registers, powers)
    modes = {each.mode for each in registers} & _TYPES.keys()
    text, mode = _OTHERS.get(shape), min(modes, default="")
    if ("HF" in (each.mode for each in registers)) != ("f16" in (text or "")):
        return None
    text = text or _of_an_intrinsic(shape, registers, is_big_endian=is_big_endian)
    if not text and len(modes) == 1:
        shape = shape.replace(f":{mode} ", ":F ")
        kept, text = _IN_PLACE.get(shape, (0, _FLOATS.get(shape)))
        if registers[kept].operands != destination.operands:
            return None
    if not text:
        return None
    names = [names_of(each)[0] if f"{{{at}}}" in text else "" for at, each in enumerate(registers)]
    return text.format(*names, t=_TYPES.get(mode), n=max(powers, default=0))


@lru_cache(maxsize=1 << 14)
def instruction(text: str, is_thumb: bool) -> Operation | None:
    mnemonic, _, operands = text.partition(" ")
    return match(mnemonic, operands, is_thumb=is_thumb)


def spelled(each: Rtx, *, is_thumb: bool, is_big_endian: bool) -> Operation | None:
    """Of a `set`, or of an `unspec` alone. None if it is not one of these."""
    destination, source = each.operands if each.code == "set" else (_NO_RESULT, each)
    if destination.code == "reg" and (text := vector_text(destination, source)):
        return None if is_big_endian else instruction(text, is_thumb)
    is_long_shift = source.code in _LONG_SHIFTS and source.mode == "DI"
    is_candidate = source.code in _OF_INTEGERS or is_long_shift
    if not is_candidate and not _SPELLED.fullmatch(destination.mode):
        return None
    if destination.code != "reg":
        return None
    text = _text(destination, source, is_big_endian=is_big_endian)
    return instruction(text, is_thumb) if text else None
