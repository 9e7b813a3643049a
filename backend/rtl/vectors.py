"""The arithmetic of NEON that GCC's vectoriser makes, as the text of its instructions."""

import re

from backend.rtl.modes import names_of, size_of
from backend.rtl.syntax import Rtx

# In a shape, `_` is a register, or the half of one that is a register too, and `n` is a number that
# every lane has. In the text, the numbers count those, the destination being 0. The names are for
# the result's lanes: `{i}` is `i16` or `f32`, `{s}` is `s16` or `f32`, and the others are widths.
_TEXTS = {
    "plus(_ _)": "vadd.{i} {0}, {1}, {2}",
    "minus(_ _)": "vsub.{i} {0}, {1}, {2}",
    "mult(_ _)": "vmul.{i} {0}, {1}, {2}",
    "neg(_)": "vneg.{s} {0}, {1}",
    "abs(_)": "vabs.{s} {0}, {1}",
    "smin(_ _)": "vmin.{s} {0}, {1}, {2}",
    "smax(_ _)": "vmax.{s} {0}, {1}, {2}",
    "umin(_ _)": "vmin.u{bits} {0}, {1}, {2}",
    "umax(_ _)": "vmax.u{bits} {0}, {1}, {2}",
    "ss_plus(_ _)": "vqadd.{s} {0}, {1}, {2}",
    "ss_minus(_ _)": "vqsub.{s} {0}, {1}, {2}",
    "ashift(_ n)": "vshl.{i} {0}, {1}, #{2}",
    "ashiftrt(_ n)": "vshr.{s} {0}, {1}, #{2}",
    "lshiftrt(_ n)": "vshr.u{bits} {0}, {1}, #{2}",
    "VSHLQ_U(_ n)": "vshl.{i} {0}, {1}, #{2}",
    "VSHLQ_S(_ n)": "vshl.{i} {0}, {1}, #{2}",
    "neg(eq(_ _))": "vceq.{i} {0}, {1}, {2}",
    "neg(gt(_ _))": "vcgt.{s} {0}, {1}, {2}",
    "neg(ge(_ _))": "vcge.{s} {0}, {1}, {2}",
    "neg(gtu(_ _))": "vcgt.u{bits} {0}, {1}, {2}",
    "neg(geu(_ _))": "vcge.u{bits} {0}, {1}, {2}",
    "float(_)": "vcvt.f32.s32 {0}, {1}",
    "unsigned_float(_)": "vcvt.f32.u32 {0}, {1}",
    "fix(_)": "vcvt.s32.f32 {0}, {1}",
    "unsigned_fix(_)": "vcvt.u32.f32 {0}, {1}",
    "truncate(_)": "vmovn.i{double} {0}, {1}",
    "UNSPEC_VPADD(_)": "vpadd.{i} {0}, {1}, {1}",
    **{f"UNSPEC_VREV{n}(_)": f"vrev{n}.{{bits}} {{0}}, {{1}}" for n in (16, 32, 64)},
    "UNSPEC_VPADD(_ _)": "vpadd.{i} {0}, {1}, {2}",
    **{
        shape.replace("E", f"{code}_extend"): text.replace("T", f".{sign}{{half}}")
        for code, sign in (("sign", "s"), ("zero", "u"))
        for shape, text in {
            "E(_)": "vmovlT {0}, {1}",
            "plus(E(_) _)": "vaddwT {0}, {2}, {1}",
            "minus(_ E(_))": "vsubwT {0}, {1}, {2}",
            "plus(E(_) E(_))": "vaddlT {0}, {1}, {2}",
            "minus(E(_) E(_))": "vsublT {0}, {1}, {2}",
            "mult(E(_) E(_))": "vmullT {0}, {1}, {2}",
        }.items()
    },
}
# These also read their destination, which must be the register with this number.
_IN_PLACE = {
    "plus(mult(_ _) _)": (3, "vmla.{i} {0}, {1}, {2}"),
    "minus(_ mult(_ _))": (1, "vmls.{i} {0}, {2}, {3}"),
    "fma(_ _ _)": (3, "vfma.{i} {0}, {1}, {2}"),
    "fma(neg(_) _ _)": (3, "vfms.{i} {0}, {1}, {2}"),
}
_MODE = re.compile(r"V\d+([QHSD][IF])")


def _name(register: Rtx) -> str:
    names = names_of(register)
    is_quad = len(names) == 2 and names[0][0] == "d" and int(names[0][1:]) % 2 == 0
    return f"q{int(names[0][1:]) // 2}" if is_quad else "_".join(names)


def _half(selection: Rtx) -> str:
    """Empty unless it selects the low or the high half of a register of 128 bits."""
    whole, lanes = selection.operands[0], [e.operands[0] for e in selection.operands[1].operands[0]]
    if whole.code != "reg" or (size_of(whole.mode), size_of(selection.mode)) != (16, 8):
        return ""
    halves = [list(range(first, first + len(lanes))) for first in (0, len(lanes))]
    return names_of(whole)[halves.index(lanes)] if lanes in halves else ""


def _shape(rtx: Rtx, operands: list[str]) -> str:
    if rtx.code == "const_vector":
        lanes = set(rtx.operands[0])
        operands.append(str(lanes.pop()))
        return "?" if lanes else "n"
    if rtx.code in ("reg", "vec_select"):
        operands.append(_name(rtx) if rtx.code == "reg" else _half(rtx))
        return "_" if operands[-1] and _MODE.fullmatch(rtx.mode) else "?"
    code, parts = (rtx.operands[-1], rtx.operands[0]) if rtx.code == "unspec" else rtx[::2]
    return f"{code}({' '.join(_shape(e, operands) if type(e) is Rtx else '?' for e in parts)})"


def vector_text(destination: Rtx, source: Rtx) -> str | None:
    """None if it is no such arithmetic."""
    if not (mode := _MODE.fullmatch(destination.mode)) or source.code in ("reg", "mem"):
        return None
    operands = [_name(destination)]
    shape = _shape(source, operands)
    if shape == "UNSPEC_VPADD(_)" and destination.mode == "V2DI":  # which leaves its top lane open
        return f"vadd.i64 {names_of(destination)[0]}, {', '.join(names_of(source.operands[0][0]))}"
    kept, text = _IN_PLACE.get(shape, (0, _TEXTS.get(shape)))
    if not text or operands[kept] != operands[0]:
        return None
    # A comparison has the type of what it compares.
    is_comparison = source.code == "neg" and source.operands[0].code != "reg"
    lane = source.operands[0].operands[0].mode[-2:] if is_comparison else mode[1]
    bits = 8 * size_of(lane)
    plain, signed = (f"{'f' if lane[1] == 'F' else each}{bits}" for each in "is")
    return text.format(*operands, i=plain, s=signed, bits=bits, half=bits // 2, double=2 * bits)
