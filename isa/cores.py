"""Which parts of the instruction set a core may have.

An optional part counts unless something rules it out, so that what a core is said to lack it
surely lacks. Nothing is said of a name that is not known here.
"""

import re
from enum import Flag, auto
from functools import lru_cache


class Feature(Flag):
    NONE = 0
    ARM_STATE = auto()  # and all else that the M profile lacks
    M_PROFILE = auto()
    V4T = auto()
    V5T = auto()
    V5TE = auto()
    V6 = auto()
    V6K = auto()
    V6T2 = auto()  # and so Thumb-2
    V7 = auto()
    V8 = auto()  # of the A and R profiles
    BASELINE = auto()  # what ARMv8-M Baseline takes from Thumb-2
    BARRIERS = auto()
    ACQUIRE = auto()
    V8M = auto()
    V8_1M = auto()
    DSP = auto()
    THUMB_DIVIDE = auto()
    ARM_DIVIDE = auto()
    FLOAT_REGISTERS = auto()
    FLOAT = auto()
    DOUBLE = auto()
    VFP3 = auto()
    VFP4 = auto()
    FPV5 = auto()
    HALF = auto()  # arithmetic, and not only conversions
    HALF_REGISTERS = auto()
    D32 = auto()
    NEON = auto()
    MVE = auto()


F = Feature
EVERYTHING = ~F.NONE
_DESCRIPTIONS = {
    F.ARM_STATE: "the A or R profile",
    F.M_PROFILE: "the M profile",
    F.V4T: "ARMv4T",
    F.V5T: "ARMv5T",
    F.V5TE: "ARMv5TE",
    F.V6: "ARMv6",
    F.V6K: "ARMv6K",
    F.V6T2: "Thumb-2",
    F.V7: "ARMv7",
    F.V8: "ARMv8-A or ARMv8-R",
    F.BASELINE: "Thumb-2 or ARMv8-M",
    F.BARRIERS: "ARMv7 or ARMv6-M",
    F.ACQUIRE: "ARMv8",
    F.V8M: "ARMv8-M",
    F.V8_1M: "ARMv8.1-M",
    F.DSP: "the DSP extension",
    F.THUMB_DIVIDE: "a divider",
    F.ARM_DIVIDE: "a divider in ARM state",
    F.FLOAT_REGISTERS: "floating-point registers",
    F.FLOAT: "a floating-point unit",
    F.DOUBLE: "double precision",
    F.VFP3: "VFPv3",
    F.VFP4: "VFPv4",
    F.FPV5: "FPv5",
    F.HALF: "half precision",
    F.HALF_REGISTERS: "half precision or MVE",
    F.D32: "32 double registers",
    F.NEON: "NEON",
    F.MVE: "MVE",
}

_VFP2 = F.FLOAT_REGISTERS | F.FLOAT | F.DOUBLE
_VFP3, _VFP4 = _VFP2 | F.VFP3, _VFP2 | F.VFP3 | F.VFP4
_FPV5 = _VFP4 | F.FPV5
_NEON = F.NEON | F.D32
_DIVIDE = F.THUMB_DIVIDE | F.ARM_DIVIDE
_HALF = F.HALF | F.HALF_REGISTERS
_OPTIONAL = _FPV5 | _HALF | _NEON | F.MVE | F.DSP | _DIVIDE

_V4T = F.ARM_STATE | F.V4T
_V5TE = _V4T | F.V5T | F.V5TE | F.DSP | _VFP2
_V6K = _V5TE | F.V6 | F.V6K
_V6T2 = _V6K | F.V6T2 | F.BASELINE
_V7 = _V6T2 | F.V7 | F.BARRIERS | _DIVIDE | _VFP4 | _NEON
_V8 = _V7 | F.V8 | F.ACQUIRE | _FPV5 | _HALF
_V6M = F.M_PROFILE | F.V4T | F.V5T | F.V5TE | F.V6 | F.V6K | F.BARRIERS
_V7M = _V6M | F.V6T2 | F.V7 | F.BASELINE | F.THUMB_DIVIDE
_V7EM = _V7M | F.DSP | _FPV5
_V8M_BASE = _V6M | F.BASELINE | F.THUMB_DIVIDE | F.ACQUIRE | F.V8M
_V8M_MAIN = _V7EM | _V8M_BASE
_V8_1M = _V8M_MAIN | F.V8_1M | _HALF | F.MVE

# As they are spelt in a triple, in `.arch` and among LLVM's features, less any hyphens.
_ARCHITECTURES = {
    r"v4": F.ARM_STATE,
    r"v4t": _V4T,
    r"v5t?": _V5TE & ~(F.V5TE | F.DSP),
    r"v5t?ej?": _V5TE,
    r"v6j?": _V6K & ~F.V6K,
    r"v6(kz?|zk?|l|hl)": _V6K,
    r"v6t2": _V6T2,
    r"v6s?m": _V6M,
    r"v7(a|ve|s|k|l|hl|r)": _V7,
    r"v7": _V7 | _V7EM,  # of any profile
    r"v7m": _V7M | _FPV5,
    r"v7em": _V7EM,
    r"v8m(\.base)?": _V8M_BASE,
    r"v8m\.main": _V8M_MAIN,
    r"v8\.1m\.main": _V8_1M,
    r"v[89](\.\d)?[arl]?": _V8,
}
_CORES = {
    r"strongarm\d*|arm8(10)?": F.ARM_STATE,
    r"arm7tdmi(-s)?|arm7[12]0t|arm9(tdmi|20t?|22t|40t)?": _V4T,
    r"arm9(e|26ej-s|[46][68]e-s)|arm10(e|2[02]e)|xscale|iwmmxt": _V5TE,
    r"arm1136jf?-s": _V6K,  # as its later revisions are
    r"arm1176jzf?-s|mpcore(novfp)?": _V6K,
    r"arm1156t2f?-s": _V6T2,
    r"cortex-m(0|0plus|1)|sc000": _V6M,
    r"cortex-m3|sc300": _V7M,
    r"cortex-m4": _V7EM & ~(F.DOUBLE | F.FPV5),
    r"cortex-m7": _V7EM,
    r"cortex-m23": _V8M_BASE,
    r"cortex-m3(3|5p)|star-mc1": _V8M_MAIN & ~F.DOUBLE,
    r"cortex-m(52|55|85)": _V8_1M,
    r"cortex-r4f?": _V7 & ~(F.ARM_DIVIDE | F.VFP4 | _NEON),
    r"cortex-r[578]": _V7 & ~(F.VFP4 | _NEON),
    r"cortex-a[89]": _V7 & ~(_DIVIDE | F.VFP4),
    r"cortex-a5": _V7 & ~_DIVIDE,
    r"cortex-a(7|12|15|17)|krait|swift": _V7,
    r"cortex-(a[357]\d\w*|x\d\w*|r52\w*)|neoverse-\w+": _V8,
}
# What one of LLVM's features may bring with it, and what surely goes with its absence.
_ADDED = {
    r"thumb2": _V6T2 & ~(_OPTIONAL | F.ARM_STATE),
    r"dsp": F.DSP,
    r"hwdiv": F.THUMB_DIVIDE,
    r"hwdiv-arm|virtualization": _DIVIDE,
    r"db": F.BARRIERS,
    r"acquire-release": F.ACQUIRE,
    r"crc": F.V8,
    r"8msecext": F.V8M,
    r"lob|pacbti": F.V8_1M,
    r"mve(\.fp)?|cde.*": _V8_1M & ~(F.DOUBLE | F.THUMB_DIVIDE),
    r"vfp2sp": _VFP2 & ~F.DOUBLE,
    r"vfp3d16sp|fp16": _VFP3 & ~F.DOUBLE,
    r"vfp4d16sp": _VFP4 & ~F.DOUBLE,
    r"fp-armv8d16sp": _FPV5 & ~F.DOUBLE,
    r"fullfp16": (_FPV5 | _HALF) & ~F.DOUBLE,
    r"fpregs(16|64)?": F.FLOAT_REGISTERS | F.HALF_REGISTERS,
    r"vfp2|fp64": _VFP2,
    r"vfp3d16": _VFP3,
    r"vfp4d16": _VFP4,
    r"fp-armv8d16": _FPV5,
    r"vfp[34](sp)?|fp-armv8(sp)?|d32|fp16fml": _FPV5 | F.D32 | _HALF,
    r"neon|crypto|aes|sha2|dotprod|bf16|i8mm": _V8 & _OPTIONAL & ~(F.DSP | _DIVIDE),
}
_REMOVED = {
    "hwdiv": F.THUMB_DIVIDE,
    "hwdiv-arm": F.ARM_DIVIDE,
    "fp64": F.DOUBLE | F.NEON,
    "d32": _NEON,
    "neon": F.NEON,
    "mve": F.MVE,
    "fullfp16": F.HALF,
    "fpregs": _FPV5 | _HALF | _NEON | F.MVE,
}


def looked_up(table: dict[str, Feature], name: str) -> Feature | None:
    return next((each for pattern, each in table.items() if re.fullmatch(pattern, name)), None)


def _of_architecture(name: str) -> Feature | None:
    plain = re.sub(r"^(arm|thumb)?(eb)?|eb$|-", "", name)
    return looked_up(_ARCHITECTURES, plain)


@lru_cache(maxsize=256)
def features_of(architecture: str, cpu: str, features: str) -> Feature:
    """`features` are LLVM's, such as `+neon,-d32`."""
    found = _of_architecture(architecture)
    if cpu not in ("", "generic"):
        if (core := looked_up(_CORES, cpu)) is None:
            return EVERYTHING
        # A compiler that is given another architecture than its core's may use both.
        profiles = F.M_PROFILE | F.ARM_STATE
        open_ones = _OPTIONAL | profiles if found and profiles in found else _OPTIONAL
        is_alike = found is None or not found & ~(core | open_ones)
        found = core if found is None or is_alike else core | found
    if found is None:
        return EVERYTHING
    for feature in filter(None, features.split(",")):
        name = feature[1:]
        if feature[0] == "-":
            found &= ~_REMOVED.get(name, F.NONE)
            if name == "dsp" and F.M_PROFILE in found:
                found &= ~(F.DSP | F.MVE)
        elif (added := looked_up(_ADDED, name)) is not None:
            found |= added
        elif (added := _of_architecture(name)) is not None:
            found |= added if added & ~(found | _OPTIONAL) else F.NONE
    return found


def lack_of(missing: Feature) -> str:
    """Worded to follow the name of an instruction. Empty if nothing is missing."""
    return f"needs {_DESCRIPTIONS[next(iter(missing))]}, which its core lacks" if missing else ""
