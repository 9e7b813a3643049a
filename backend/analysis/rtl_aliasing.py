"""Which accesses cannot overlap, by the rules of C and C++ and what RTL says of each.

GCC knows more than its dumps show. They number alias sets, but do not say which hold which others.
So two sets part only scalars, which hold nothing. And a store may give memory a new type, so
types part a store only from a load that comes after it, unless one of them names a variable of C.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from backend.mir.memory_operands import MemoryOperand

PREFIX = "`rtl "  # of the base of a memory operand that `RtlAccess` spells
SCALAR, POINTER, READ_ONLY, UNADDRESSED = "spru"
DECLARED = "d"  # it is of a variable of C, which keeps its type for good
NO_STRUCT = "n"  # it is of a variable that is no struct and holds none
OUTSIDE_THE_FRAME = "o"
TYPED = "t"  # C's rules of types hold for it, and it is not made through a union
GLOBAL, ESCAPED = "ge"  # the objects that outlive the function; those that others can reach

_SUBSCRIPTS = r"(?:\[[^][]*\](?:\{[^{}]*\})?)*"
_MEMBER = re.compile(rf"(?:->|[\w\])]\.)([A-Za-z_][\w$]*){_SUBSCRIPTS}$")
_OF_A_STRUCT = re.compile(r"MEM\[\((struct \w+) \*\)[^][]*\]$")
_CAST = re.compile(r"MEM(?: <.*> )?\[\((.*) \*\)[^][()]*(?:\(D\)[^][()]*)*\]")
_NO_SCALAR = re.compile(r"[^*]*\b(?:struct|union|void|complex)\b[^*]*")
_NUMBER = re.compile(r"(?:\w+ )*(?:int|char|float|double|u?int\d+_t)")


class PointsTo(NamedTuple):
    """The objects that an access may lie in, as GCC's analysis of pointers has found them."""

    objects: frozenset[str]
    all_of: str  # the kinds of which it also holds every object
    some_of: str  # the kinds that some of its `objects` are of

    def __str__(self) -> str:
        return f"{','.join(sorted(self.objects))}/{self.all_of}/{self.some_of}"

    def meets(self, other: "PointsTo") -> bool:
        return (
            not self.objects.isdisjoint(other.objects)
            or any(kind in other.all_of + other.some_of for kind in self.all_of)
            or any(kind in self.some_of for kind in other.all_of)
        )


class RtlAccess(NamedTuple):
    traits: str
    alias_set: int  # 0 may overlap any, as for `char`
    offset: int | None
    reach: PointsTo | None
    # From `restrict`: accesses of one clique that have different bases are apart. 0 is no clique.
    clique: int
    base: int
    expression: str

    def __str__(self) -> str:
        numbers = f"{self.alias_set} {self.offset} {self.reach} {self.clique} {self.base}"
        return f"{PREFIX}{self.traits or '-'} {numbers} {self.expression.replace('`', '?')}`"


class _Known(NamedTuple):
    access: RtlAccess
    member: str  # the innermost
    may_be_pointer: bool
    has_its_own_set: bool  # that of the scalar that it is, and not that of something around it


def is_cast_to_a_scalar(expression: str) -> bool:
    """As `MEM[(int *)p_1 + 4B]` is. That type gives it its alias set, whatever its own may be."""
    cast = _CAST.fullmatch(expression)
    return cast is not None and not _NO_SCALAR.fullmatch(cast[1])


def _reach(text: str) -> PointsTo | None:
    if text == "None":
        return None
    objects, all_of, some_of = text.split("/")
    return PointsTo(frozenset(filter(None, objects.split(","))), all_of, some_of)


@lru_cache(maxsize=1 << 12)
def _known(text: str) -> _Known:
    traits, alias_set, offset, reach, clique, base, expression = text[len(PREFIX) : -1].split(
        " ", 6
    )
    distance = None if offset == "None" else int(offset)
    access = RtlAccess(
        traits, int(alias_set), distance, _reach(reach), int(clique), int(base), expression
    )
    member = _MEMBER.search(expression)
    is_plain = (member or "MEM" not in expression) and "<" not in expression
    has_its_own_set = (SCALAR in traits and is_plain) or is_cast_to_a_scalar(expression)
    # RTL marks a pointer only where it is accessed as one, and not as a part of a vector.
    cast = _CAST.fullmatch(expression)
    may_be_pointer = POINTER in traits or (cast is not None and not _NUMBER.fullmatch(cast[1]))
    return _Known(access, member[1] if member else "", may_be_pointer, bool(has_its_own_set))


def _by_objects(one: RtlAccess, other: RtlAccess) -> bool:
    if one.reach and other.reach:
        return not one.reach.meets(other.reach)
    pairs = (one, other), (other, one)
    return any(UNADDRESSED in first.traits and second.expression for first, second in pairs)


def _by_types(one: _Known, other: _Known) -> bool:
    first, second = one.access, other.access
    if TYPED not in first.traits or TYPED not in second.traits:
        return False
    are_scalars = one.has_its_own_set and other.has_its_own_set
    if one.member and other.member and one.member != other.member:
        return are_scalars or first.alias_set == second.alias_set > 0
    are_pointers = one.may_be_pointer and other.may_be_pointer  # `void *` overlaps all
    have_other_sets = 0 != first.alias_set != second.alias_set != 0
    return are_scalars and have_other_sets and not are_pointers


def _is_no_member(variable: _Known, other: _Known) -> bool:
    return (
        NO_STRUCT in variable.access.traits and TYPED in other.access.traits and bool(other.member)
    )


def _by_offsets(a: MemoryOperand, first: RtlAccess, b: MemoryOperand, second: RtlAccess) -> bool:
    """Two structs of one type are the same, or do not overlap at all."""
    one, other = (_OF_A_STRUCT.match(each.expression) for each in (first, second))
    if not (one and other and one[1] == other[1] and first.alias_set == second.alias_set > 0):
        return False
    if first.offset is None or second.offset is None or not (a.size and b.size):
        return False
    return not -b.size < second.offset - first.offset < a.size


def are_apart(a: MemoryOperand, b: MemoryOperand) -> bool:
    one, other = _known(a.base), _known(b.base)
    return (
        (READ_ONLY in one.access.traits and b.stores and not a.stores)
        or (READ_ONLY in other.access.traits and a.stores and not b.stores)
        or _by_objects(one.access, other.access)
        or _is_no_member(one, other)
        or _is_no_member(other, one)
        or (DECLARED in one.access.traits + other.access.traits and _by_types(one, other))
    )


def avoids_the_frame(access: MemoryOperand) -> bool:
    return OUTSIDE_THE_FRAME in _known(access.base).access.traits


def are_apart_in_one_block(a: MemoryOperand, b: MemoryOperand) -> bool:
    """The `restrict` of an inlined function says nothing of two calls of it."""
    one, other = _known(a.base).access, _known(b.base).access
    return (one.clique == other.clique != 0 and one.base != other.base) or are_apart(a, b)


def is_unread_by(store: MemoryOperand, later: MemoryOperand) -> bool:
    """Whether the later one is a load of a type that cannot read what was stored."""
    if not store.stores or later.stores:
        return False
    one, other = _known(store.base), _known(later.base)
    return _by_types(one, other) or _by_offsets(store, one.access, later, other.access)
