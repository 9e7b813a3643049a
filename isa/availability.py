"""What a core needs to have an instruction. As in ARM's manuals, that goes by the mnemonic.

A row gives the answer as `Row.needs`. A pseudo with no text of its own needs nothing.
"""

import re
from collections.abc import Sequence

from isa.cores import Feature as F
from isa.cores import looked_up
from isa.registers import LOW

_PARALLEL = r"(s|u|q|uq|sh|uh)((add|sub)(8|16)|asx|sax)"
_DSP_OF_V5 = r"qd?(add|sub)|sm(ul|la)[btw][bt]|smlal[bt][bt]"
_DSP_OF_V6 = (
    rf"{_PARALLEL}|sel|usada?8|umaal|smm(ul|la|ls)r?|sm(u[as]|l[as]l?)dx?|pkh(bt|tb)|[su]sat16"
    r"|[su]xt(a[bh]|a?b16)"
)
_ACQUIRING = r"(lda|stl)(ex)?[bh]?"

# The first pattern that fits counts.
_IN_ARM = {
    r"bx": F.V4T,
    r"blx|clz|bkpt|(cdp|mcr|mrc)2": F.V5T,
    rf"{_DSP_OF_V5}|ldrd|strd|pld|mcrr|mrrc": F.V5TE,
    rf"{_DSP_OF_V6}|[su]xt[bh]|[su]sat|rev(16|sh)?|(ld|st)rex|cps|(mcrr|mrrc)2|hint": F.V6,
    r"(ld|st)rex[bhd]|clrex|smc": F.V6K,
    r"mov[wt]|bf[ci]|[su]bfx|rbit|mls": F.V6T2,
    r"pldw|pli|dbg|hvc": F.V7,
    r"[di]sb|dmb": F.BARRIERS,
    r"[su]div": F.ARM_DIVIDE,
    rf"{_ACQUIRING}|(lda|stl)exd|crc32.*|hlt|sb": F.V8,
}
_IN_16_BITS = {
    r"blx|bkpt": F.V5T,
    r"[su]xt[bh]|rev(16|sh)?|cps": F.V6,
    r"hint": F.V6K,
    r"cbn?z": F.BASELINE,
    r"bl?xns": F.V8M,
    r"hlt": F.V8,
}
_IN_32_BITS = {
    r"bl|udf": F.NONE,
    r"blx": F.V5T | F.ARM_STATE,
    r"[di]sb|dmb": F.BARRIERS,
    r"mov[wt]|(ld|st)rex[bh]?|clrex": F.BASELINE,
    r"[su]div": F.THUMB_DIVIDE,
    _ACQUIRING: F.ACQUIRE,
    r"(ld|st)rexd|smc|cps": F.V6T2 | F.ARM_STATE,
    r"pldw|hvc": F.V7 | F.ARM_STATE,
    r"pli|dbg": F.V7,
    r"(lda|stl)exd|crc32.*|sb": F.V8,
    r"sg|tta?t?": F.V8M,
    r"cs(el|in[cv]|neg)|clrm|vscclrm|dls|pacg|autg": F.V8_1M,
    rf"{_DSP_OF_V5}|{_DSP_OF_V6}": F.V6T2 | F.DSP,
    r".*": F.V6T2,
}
_OF_FLOATS = {
    r"v(ldr|str|ldm..|stm..|mrs|msr|mov)(\.(f?32|f64))?": F.FLOAT_REGISTERS,
    r"v(ldr|str|mov|movx|ins)\.f?16": F.HALF_REGISTERS,
    r"v(rint.|sel..|m(ax|in)nm|cvt[amnp])\..*|vcvt[bt]\..*f64.*": F.FLOAT | F.FPV5,
    r"vjcvt.*": F.FLOAT | F.V8,
    r"vfn?m[as]\..*": F.FLOAT | F.VFP4,
    r"vcvt[bt]\..*": F.FLOAT | F.VFP3,
    r".*": F.FLOAT,
}
# Encodings that differ from the others of their mnemonic.
_BY_OPCODE = {
    "t2B": F.BASELINE,
    "t2MRSsys_AR": F.V6T2 | F.ARM_STATE,
    "FCONSTH": F.FLOAT | F.HALF,
    "FCONSTS": F.FLOAT | F.VFP3,
    "FCONSTD": F.FLOAT | F.VFP3 | F.DOUBLE,
}
# For the flags, all profiles have one encoding.
_BY_OPCODE |= dict.fromkeys(["t2MRS_AR", "t2MSR_AR", "t2MRS_M", "t2MSR_M"], F.V6K)
# Pseudos whose text is only the nearest to what they become, which depends on the core.
_STAND_INS = re.compile(
    r".*(_CALL|32imm)|.*(TAILJMP|TCRETURN|M[OV][VN]CC|Loop|_ga_|LEApcrel).*|tBfar|tTB[BH]_JT|tPICADD"
)
_UPPER_BANK = re.compile(r"([dq]\d+_)*(d(1[6-9]|[23]\d)|q([89]|1\d))")
# Before ARMv6, these are unpredictable if their first so many operands are all low registers.
_NEED_A_HIGH_REGISTER = {"tMOVr": 2, "tADDhirr": 3}


def _of_a_float(mnemonic: str) -> F:
    found = looked_up(_OF_FLOATS, mnemonic) or F.NONE
    if F.FLOAT in found and "f64" in mnemonic:
        found |= F.DOUBLE
    if F.FLOAT in found and "f16" in mnemonic and not mnemonic.startswith(("vcvtb", "vcvtt")):
        found |= F.HALF
    return found


def needed_for(opcode: str, mnemonic: str, thumb_size: int) -> F:
    """`mnemonic` has its data type. `thumb_size` is 0 in ARM state."""
    if opcode in _BY_OPCODE:
        return _BY_OPCODE[opcode]
    if not mnemonic or _STAND_INS.fullmatch(opcode):
        return F.NONE
    if mnemonic[0] == "v" and mnemonic != "vscclrm":
        return _of_a_float(mnemonic)
    table = {0: _IN_ARM, 2: _IN_16_BITS, 4: _IN_32_BITS}[thumb_size]
    return looked_up(table, mnemonic.partition(".")[0]) or F.NONE


def needed_for_operands(opcode: str, values: Sequence[int | str]) -> F:
    if opcode in _NEED_A_HIGH_REGISTER and LOW.issuperset(values[: _NEED_A_HIGH_REGISTER[opcode]]):
        return F.V6
    names = (each for each in values if isinstance(each, str))
    return F.D32 if any(map(_UPPER_BANK.fullmatch, names)) else F.NONE
