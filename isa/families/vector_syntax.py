"""The mnemonics of `vector_functions`, worked out from LLVM's names for them.

Those that unicorn lacks get none, and nor do those that take a rotation.
"""

import re
from typing import NamedTuple

_TOO_NEW = re.compile(r"h2x?[su]|2h[dq]|[^2]h[dq]?$|f16|BF16|(US|SU)DOT|MMLA|VCADD|VCMLA")
_IRREGULAR = {
    r"VCVTf2h": "vcvt.f16.f32",
    r"VCVTh2f": "vcvt.f32.f16",
    r"VCVT([AMNP])N([SU])[DQ]f": r"vcvt\1.\g<2>32.f32",
    r"VCVTx?([su])2f[dq]": r"vcvt.f32.\g<1>32",
    r"VCVTf2x?([su])[dq]": r"vcvt.\g<1>32.f32",
    r"(?:NEON_)?(VRINT.|VM..NM)N[DQ]f": r"\1.f32",
    r"(VRECPE|VRSQRTE)[dq]": r"\1.u32",
    r"(VCNT|VTB[LX])[dq1-4](Pseudo)?": r"\1.8",
    r"VMULp[dq]": "vmul.p8",
    r"V([SU])DOT[DQ]I?": r"v\1dot.\g<1>8",
    r"VSWP[dq]": "vswp",
    r"(VREV\d\d|VTRN|VUZP|VZIP)[dq](\d+)": r"\1.\2",
    r"(V[A-Z]+)([fipsu]\d+)[dq]?": r"\1.\2",
    r"(V[A-Z]+)(sl|zv\d)?f(32|[dq])?": r"\1.f32",
    r"(AES\w+)": r"\1.8",
    r"(SHA\w+)": r"\1.32",
}
_INTEGER = re.compile(r"(V[A-Z]+)(sl|z)?([su]?)([iu]?)v\d+i(\d+)")
_SIGNLESS = re.compile(r"V(CEQ|MUL|ML[AS]|CLZ|SHL|MOVN|R?SHRN|R?(ADD|SUB)HN)")
_UNTYPED = ("VTST", "VSLI", "VSRI")


class Spelling(NamedTuple):
    mnemonic: str  # with its data type
    number: range = range(0)  # what its lane or its immediate may be, if it has one
    is_lane: bool = False


def _of_integers(opcode: str, *, narrows: bool, widens: bool) -> str:
    """The opcode gives the width of its result, but for a product with one lane."""
    parts = _INTEGER.fullmatch(opcode)
    assert parts, opcode
    stem, scalar, sign, result, bits = parts.groups()
    width = int(bits) * 2 if narrows else int(bits) // 2 if widens and scalar != "sl" else int(bits)
    if sign and result == "u":
        stem = "VQMOVUN" if narrows else stem + "U"
    usual = "" if stem in _UNTYPED else "i" if _SIGNLESS.fullmatch(stem) else "s"
    return f"{stem}.{sign or usual}{width}"


def _mnemonic(opcode: str, banks: str) -> str:
    for pattern, replacement in _IRREGULAR.items():
        if match := re.fullmatch(pattern, opcode):
            return match.expand(replacement)
    return _of_integers(opcode, narrows=banks[:2] == "dq", widens=banks[0] + banks[-1] == "qd")


def spelling_of(opcode: str, banks: str) -> Spelling | None:
    """`banks` has the letter of each register operand, the result first."""
    if _TOO_NEW.search(opcode):
        return None
    mnemonic = _mnemonic(opcode, banks).lower()
    width = int(re.sub(r".*\D", "", mnemonic) or 0)
    if "DOT" in opcode:
        return Spelling(mnemonic, range(2), is_lane=True)
    if "sl" in opcode:
        return Spelling(mnemonic, range(64 // width), is_lane=True)
    if opcode.startswith("VSHLLi"):
        return Spelling(mnemonic, range(width, width + 1))
    if "SHL" in opcode or "SLI" in opcode:
        return Spelling(mnemonic, range("SHLL" in opcode, width))
    return Spelling(mnemonic, range(1, width // (2 if banks[:2] == "dq" else 1) + 1))
