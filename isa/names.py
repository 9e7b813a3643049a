"""Traits that opcodes outside the table have too, and that so go by the name. Rows give them."""

import re
from typing import NamedTuple

VECTOR = re.compile(r"V|MVE_")  # or floating-point
ISLAND_ENTRY = re.compile(r"CONSTPOOL_ENTRY|JUMPTABLE_")
# Their encodings are unpredictable there, even under `al`.
NEVER_IN_IT = re.compile(
    r"t2?(Bcc|CPS|SETEND)|tMOVSr|t2(CRC32|HVC|SETPAN|SB$|CS(EL|INC|INV|NEG)|BF[Lir]|[DW]LS|LE(?!A))"
    r"|MVE_([DW]LSTP|LETP|VPS?T)|VSEL|VFP_VM(AX|IN)NM|V(RINT|CVT)[ANPM][SUDH]|AES|SHA(1|256)"
)
# ARMv8 deprecates IT blocks around these 16-bit instructions, and around all 32-bit ones.
DEPRECATED_IN_IT = frozenset(
    "tADDspi tSUBspi tPUSH tPOP tPOP_RET tLDMIA tLDMIA_UPD tSTMIA_UPD tLDRpci tLEApcrel "
    "tLEApcrelJT tBX_RET tBRIND tREV tREV16 tREVSH tSXTB tSXTH tUXTB tUXTH".split()
)
_TABLE_ENTRY_SIZES = {"TBB": 1, "TBH": 2, "ADDRS": 4, "INSTS": 4}
# What only the assembly printer expands, or is not code at all.
_UNKNOWN_SIZE = re.compile(
    r"INLINEASM|SEH_|PATCH|KCFI|SPACE|STACKMAP|LOCAL_ESCAPE|RELOC_NONE|INIT_UNDEF|ARITH_FENCE"
    r"|(?!t2TB[BH]_JT).*(Int_|Pseudo|_CALL|Barrier|_JT|32imm|_ga_|_pic)"
)
_NARROW = re.compile(r"t(?!2|BL(Xi)?$|Bfar|TAILJMPd|TPsoft)|t2IT")


class Reach(NamedTuple):
    """In bytes from `pc`. None for a way that it cannot go at all."""

    back: int | None
    forward: int | None


REACH_OF_BRANCHES = {
    "tBcc": Reach(256, 254),
    "tB": Reach(2048, 2046),
    "t2Bcc": Reach(1 << 20, (1 << 20) - 2),
    **dict.fromkeys(("tCBZ", "tCBNZ"), Reach(None, 126)),
    **dict.fromkeys(("t2LE", "t2LEUpdate", "MVE_LETP"), Reach(4094, None)),
    **dict.fromkeys(
        ("t2WLS", *(f"MVE_WLSTP_{bits}" for bits in (8, 16, 32, 64))), Reach(None, 4094)
    ),
    **dict.fromkeys(("t2TBB_JT", "tTBB_JT"), Reach(None, 510)),
    **dict.fromkeys(("t2TBH_JT", "tTBH_JT"), Reach(None, 131070)),
}
REACH_OF_LITERALS = {
    **dict.fromkeys(("tLDRpci", "tLEApcrel", "tLEApcrelJT"), Reach(None, 1020)),
    **dict.fromkeys(
        ("t2LDRpci", "t2LEApcrel", "t2LEApcrelJT", "LDRcp", "LDRi12"), Reach(4095, 4095)
    ),
    **dict.fromkeys(("VLDRS", "VLDRD"), Reach(1020, 1020)),
    "VLDRH": Reach(510, 510),
}


def size_in_an_object(opcode: str) -> int | None:
    """Of one that emits code, or of each entry of a jump table. None where that is not known."""
    if opcode.startswith("JUMPTABLE_"):
        return _TABLE_ENTRY_SIZES.get(opcode.removeprefix("JUMPTABLE_"), 0)
    if _UNKNOWN_SIZE.match(opcode):
        return None
    return 2 if _NARROW.match(opcode) else 4
