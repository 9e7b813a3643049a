"""Condition codes, defined by the flag values under which they hold.

A flag value is the four bits NZCV. A *flag set* is a 16-bit integer with bit `v` set when the
value `v` is in the set. Implication, negation and conjunction of conditions are all derived from
these sets.
"""

from collections.abc import Iterator

N, Z, C, V = 8, 4, 2, 1
NZCV = N | Z | C | V

EQ, NE, HS, LO, MI, PL, VS, VC, HI, LS, GE, LT, GT, LE, AL = range(15)
NAMES = ("eq", "ne", "hs", "lo", "mi", "pl", "vs", "vc", "hi", "ls", "ge", "lt", "gt", "le", "al")

EVERY_VALUE = 0xFFFF


def _holds(condition: int, value: int) -> bool:
    n, z, c, v = (bool(value & flag) for flag in (N, Z, C, V))
    even_form = (z, c, n, v, c and not z, n == v, n == v and not z, True)[condition >> 1]
    return even_form != bool(condition & 1)


FLAG_SETS = tuple(
    sum(1 << value for value in range(16) if _holds(condition, value)) for condition in range(15)
)
_BY_FLAG_SET = {flag_set: condition for condition, flag_set in enumerate(FLAG_SETS)}

FLAGS_TESTED = tuple(
    sum(
        flag
        for flag in (N, Z, C, V)
        if any((values >> value ^ values >> (value ^ flag)) & 1 for value in range(16))
    )
    for values in FLAG_SETS
)


def holds(condition: int, value: int) -> bool:
    return bool(FLAG_SETS[condition] >> value & 1)


def opposite(condition: int) -> int:
    if condition == AL:
        raise ValueError("'al' has no opposite")
    return condition ^ 1


def subsumes(wider: int, narrower: int) -> bool:
    """Whether `wider` holds whenever `narrower` does."""
    return not FLAG_SETS[narrower] & ~FLAG_SETS[wider]


def condition_for(flag_set: int) -> int | None:
    """The condition that holds for exactly these values, if there is one."""
    return _BY_FLAG_SET.get(flag_set)


def suffix(condition: int) -> str:
    return "" if condition == AL else NAMES[condition]


def members(bit_set: int) -> Iterator[int]:
    """The positions of the set bits, lowest first."""
    while bit_set:
        lowest = bit_set & -bit_set
        yield lowest.bit_length() - 1
        bit_set ^= lowest


def flags_after(mnemonic: str, left: int, right: int) -> int:
    """The flag set that `cmp`, `cmn`, `tst` or `teq` of two words can leave."""
    carry_in = mnemonic == "cmp"
    right = right ^ 0xFFFFFFFF if carry_in else right
    total = {"tst": left & right, "teq": left ^ right}.get(mnemonic, left + right + carry_in)
    value = N * (total >> 31 & 1) | (Z if total % 2**32 == 0 else 0)
    if mnemonic in ("tst", "teq"):
        return 0b1111 << value
    return 1 << (value | C * (total >> 32) | V * ((left ^ total) & (right ^ total)) // 2**31 % 2)


def spell_flags(value: int) -> str:
    """`nZCv`: capitals for the flags that are set."""
    return "".join(
        letter.upper() if value & flag else letter
        for letter, flag in zip("nzcv", (N, Z, C, V), strict=True)
    )
