"""Registers and their overlaps.

Every register is a set of 32-bit *units*, held as a bit mask: `d0` is `s0 | s1`, and `q8` is four
units that have no names of their own. Two registers overlap when their masks do.
"""

from functools import cache

from isa.conditions import members

CORE = (*(f"r{number}" for number in range(13)), "sp", "lr", "pc")
LOW = frozenset(CORE[:8])
FIRST_FLOAT_UNIT = 16
FLOAT_UNIT_COUNT = 64

_STATUS = (
    *("cpsr", "fpscr_nzcv", "fpscr", "fpscr_rm", "itstate", "vpr", "p0", "zr", "apsr"),
    *("apsr_nzcv", "spsr", "fpscr_nzcvqc", "fpexc", "fpsid", "fpinst", "fpinst2", "mvfr0"),
    *("mvfr1", "mvfr2", "fpcxtns", "fpcxts", "ra_auth_code"),
    # These are ours. LLVM has no names for the Q flag, the GE flags or FPSCR's cumulative flags.
    *("apsr_q", "apsr_ge", "fpscr_sticky"),
)
FIRST_STATUS_UNIT = FIRST_FLOAT_UNIT + FLOAT_UNIT_COUNT
UNIT_COUNT = FIRST_STATUS_UNIT + len(_STATUS)

_UNITS = {
    **{name: 1 << number for number, name in enumerate(CORE)},
    **{f"s{number}": 0b1 << FIRST_FLOAT_UNIT + number for number in range(32)},
    **{f"d{number}": 0b11 << FIRST_FLOAT_UNIT + 2 * number for number in range(32)},
    **{f"q{number}": 0b1111 << FIRST_FLOAT_UNIT + 4 * number for number in range(16)},
    **{name: 1 << FIRST_STATUS_UNIT + number for number, name in enumerate(_STATUS)},
}
_UNITS["fpscr"] |= _UNITS["fpscr_nzcv"] | _UNITS["fpscr_rm"] | _UNITS["fpscr_sticky"]

# The bits that the parts of status registers may have set. Those of FPSCR stand where they do in
# it, and `fpscr_rm` is all of its control bits.
STATUS_BITS = {"apsr_q": 1, "apsr_ge": 0xF}
STATUS_BITS |= {"fpscr_nzcv": 0xF0000000, "fpscr_sticky": 0x0800009F, "fpscr_rm": 0x07FF9F00}


def is_register(name: str) -> bool:
    return name in _UNITS or all(part in _UNITS and part not in _STATUS for part in name.split("_"))


@cache
def units(name: str) -> int:
    """The units of a register or of a tuple such as `r0_r1` or `d0_d2_d4`."""
    if name in _UNITS:
        return _UNITS[name]
    mask = 0
    for part in name.split("_"):
        mask |= _UNITS[part]
    return mask


def unit_of(name: str) -> int:
    """The number of a one-word register's unit."""
    return units(name).bit_length() - 1


def units_of(names: str) -> int:
    """The units of several registers, separated by spaces."""
    mask = 0
    for name in names.split():
        mask |= units(name)
    return mask


def lanes(name: str, lane_mask: int) -> int:
    """The units that an LLVM lane mask selects: bits 0-1 are core halves, 2 up are S lanes."""
    whole = units(name)
    if whole.bit_count() == 1:
        return whole
    first = (whole & -whole).bit_length() - 1
    selected = lane_mask & 0b11 if whole & CORE_UNITS else lane_mask >> 2
    return selected << first & whole


def register_class(name: str) -> str:
    """One letter: `r` core, `S`, `D` or `Q` floating-point, `F` the flags, `T` anything else."""
    if name in CORE:
        return "r"
    if name == "cpsr":
        return "F"
    if name in _UNITS and name not in _STATUS:
        return name[0].upper()
    return "T"


def names_of(mask: int) -> list[str]:
    """Registers that cover the mask. A lone lane of `d16` or above is named by its D register."""
    names: dict[str, None] = {}
    for unit in members(mask & EVERY_UNIT):
        lane = unit - FIRST_FLOAT_UNIT
        if unit < FIRST_FLOAT_UNIT:
            names[CORE[unit]] = None
        elif unit >= FIRST_STATUS_UNIT:
            names[_STATUS[unit - FIRST_STATUS_UNIT]] = None
        elif lane >= 32 or mask >> (unit ^ 1) & 1:
            names[f"d{lane // 2}"] = None
        else:
            names[f"s{lane}"] = None
    return list(names)


EVERY_UNIT = (1 << UNIT_COUNT) - 1
CORE_UNITS = (1 << len(CORE)) - 1
FLOAT_UNITS = (1 << FLOAT_UNIT_COUNT) - 1 << FIRST_FLOAT_UNIT
SP, LR, PC, CPSR = map(units, ("sp", "lr", "pc", "cpsr"))
STICKY_UNITS = units_of("apsr_q fpscr_sticky")  # flags that are only ever set, until written whole
EXCEPTION_FLAGS = units("fpscr_sticky")
FPSCR_FLAGS, IT_STATE, VPR = map(units, ("fpscr_nzcv", "itstate", "vpr"))

# LLVM does not track the liveness of these.
RESERVED = SP | PC | units_of("fpscr zr apsr_nzcv apsr_q apsr_ge itstate") & ~FPSCR_FLAGS

CALLEE_SAVED = units_of("r4 r5 r6 r7 r8 r9 r10 r11 q4 q5 q6 q7")

# What a call preserves, by the name of its register mask.
_IOS = CALLEE_SAVED & ~units("r9")
_PRESERVED = {
    "csr_noregs": 0,
    "csr_fpregs": FLOAT_UNITS,
    "csr_aapcs": CALLEE_SAVED,
    "csr_aapcs_thisreturn": CALLEE_SAVED | units("r0"),
    "csr_aapcs_swifterror": CALLEE_SAVED & ~units("r8"),
    "csr_aapcs_swifttail": CALLEE_SAVED & ~units("r10"),
    "csr_ios": _IOS,
    "csr_ios_thisreturn": _IOS | units("r0"),
    "csr_ios_swifterror": _IOS & ~units("r8"),
    "csr_ios_swifttail": _IOS & ~units("r10"),
    "csr_ios_tlscall": CORE_UNITS & ~units_of("r0 r9 r12") | FLOAT_UNITS,
    "csr_ios_cxx_tls": CORE_UNITS & ~units("r0") | FLOAT_UNITS,
    "csr_win_aapcs_cfguard_check": CALLEE_SAVED | units_of("q0 q1 q2 q3"),
}


def clobbered_by(register_mask: str) -> int | None:
    """The units that a call with this mask may change, or None for a mask that we do not know."""
    if register_mask.startswith("CustomRegMask("):
        kept = [name.strip(" $%") for name in register_mask[14:-1].split(",")]
        preserved: int | None = units_of(" ".join(filter(is_register, kept)))
    else:
        preserved = _PRESERVED.get(register_mask)
    if preserved is None:
        return None
    return (CORE_UNITS | FLOAT_UNITS | CPSR | FPSCR_FLAGS | VPR) & ~(preserved | SP | PC) | LR
