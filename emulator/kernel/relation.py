"""Which flag values the two sides can hold at the same moment.

A relation is a 256-bit integer with bit `16 * before + after` set for each possible pair. The
sides do differ in correct code: a 16-bit Thumb instruction stops setting flags once predicated.
"""

from collections.abc import Callable
from functools import lru_cache

from isa.conditions import C, N, V, Z, members

BEFORE, AFTER = 0, 1
FLAGS = (N, Z, C, V)


def _pairs(holds: Callable[[int, int], object]) -> int:
    return sum(1 << pair for pair in range(256) if holds(*divmod(pair, 16)))


EQUAL = _pairs(int.__eq__)
_ONE_OF_EACH_ROW = _pairs(lambda _before, after: after == 0)


@lru_cache(maxsize=4096)
def where(side: int, values: int) -> int:
    """The pairs in which one side's flags are among these values."""
    if side == AFTER:
        return values * _ONE_OF_EACH_ROW
    return sum(0xFFFF << 16 * value for value in members(values))


@lru_cache(maxsize=4096)
def values_of(side: int, relation: int) -> int:
    return sum({1 << divmod(pair, 16)[side] for pair in members(relation)})


def values_with(flag: int) -> int:
    return sum(1 << value for value in range(16) if value & flag)


@lru_cache(maxsize=16)
def agreeing_on(flags: int) -> int:
    return _pairs(lambda before, after: not (before ^ after) & flags)


@lru_cache(maxsize=4096)
def forgetting(relation: int, side: int, flags: int) -> int:
    """The relation once these flags of one side have become arbitrary."""
    for flag in FLAGS:
        if flag & flags:
            distance = flag * (1 if side == AFTER else 16)
            having = where(side, values_with(flag))
            cleared = relation & ~having | (relation & having) >> distance
            relation = cleared | cleared << distance
    return relation


@lru_cache(maxsize=4096)
def after_writes(relation: int, before: int, after: int, alike: int) -> int:
    """The relation once each side has written these flags, those in `alike` to equal values."""
    relation = forgetting(forgetting(relation, BEFORE, before), AFTER, after)
    return relation & agreeing_on(alike)


def equal_values(relation: int) -> int:
    """The flag values that both sides can hold at once."""
    return values_of(AFTER, relation & EQUAL)
