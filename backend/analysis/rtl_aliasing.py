"""Which accesses cannot overlap, by the rules of C and C++ and what RTL says of each.

GCC knows more than its dumps show. They number alias sets, but do not say which hold which others.
So two sets part only scalars, which hold nothing. And a store may give memory a new type, so
types part a store only from a load that comes after it.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from backend.mir.memory_operands import MemoryOperand

PREFIX = "`rtl "  # of the base of a memory operand that `RtlAccess` spells
SCALAR, POINTER, READ_ONLY, LOCAL, UNADDRESSED, OUTSIDE_UNIONS = "sprluo"

_SUBSCRIPTS = r"(?:\[[^][]*\](?:\{[^{}]*\})?)*"
_VARIABLE = re.compile(r"(?:MEM(?: <[^>]*>)? ?\[\([^()]*\)&)?(D\.\d+|[A-Za-z_][\w$]*)(?![\w$(])")
_THROUGH_A_PARAMETER = re.compile(
    r"(?:\(?\*|MEM(?: <[^>]*>)? ?\[\([^()]*\))?[\w$]+_\d+\(D\)(?! \+ [^\d])"
)
_MEMBER = re.compile(rf"(?:->|[\w\])]\.)([A-Za-z_][\w$]*){_SUBSCRIPTS}$")
_OF_A_STRUCT = re.compile(r"MEM\[\((struct \w+) \*\)[^][]*\]$")
_OF_ITS_OWN_TYPE = re.compile(r"MEM\[\((?!(?:const |volatile )*(?:struct|union|void)\b)[\w *]+\)")


class RtlAccess(NamedTuple):
    traits: str
    alias_set: int  # 0 may overlap any, as for `char`
    offset: int | None
    expression: str

    def __str__(self) -> str:
        text = self.expression.replace("`", "?")
        return f"{PREFIX}{self.traits or '-'} {self.alias_set} {self.offset} {text}`"


def variable_in(expression: str) -> str:
    """That it is a part of; empty if it is reached through a pointer."""
    found = _VARIABLE.match(expression)
    is_indirect = "->" in expression or (found and found[1] in ("MEM", "BIT_FIELD_REF"))
    return found[1] if found and not is_indirect and "_EXPR" not in found[1] else ""


class _Known(NamedTuple):
    access: RtlAccess
    variable: str
    member: str  # the innermost
    has_its_own_set: bool  # that of the scalar that it is, and not that of something around it


@lru_cache(maxsize=1 << 12)
def _known(base: str) -> _Known:
    traits, alias_set, offset, expression = base[len(PREFIX) : -1].split(" ", 3)
    access = RtlAccess(
        traits, int(alias_set), None if offset == "None" else int(offset), expression
    )
    member = _MEMBER.search(expression)
    is_plain = member or "MEM" not in expression or _OF_ITS_OWN_TYPE.match(expression)
    has_its_own_set = SCALAR in traits and bool(is_plain) and "<" not in expression
    return _Known(access, variable_in(expression), member[1] if member else "", has_its_own_set)


def _by_objects(one: _Known, other: _Known) -> bool:
    if one.variable and other.variable:
        return one.variable != other.variable
    if LOCAL in one.access.traits and _THROUGH_A_PARAMETER.match(other.access.expression):
        return True  # which is older than the variable
    return UNADDRESSED in one.access.traits and bool(other.access.expression)


def _by_types(one: _Known, other: _Known) -> bool:
    first, second = one.access, other.access
    if min(first.alias_set, second.alias_set) <= 0:
        return False
    if OUTSIDE_UNIONS not in first.traits or OUTSIDE_UNIONS not in second.traits:
        return False
    are_scalars = one.has_its_own_set and other.has_its_own_set
    if one.member and other.member and one.member != other.member:
        return are_scalars or first.alias_set == second.alias_set
    are_pointers = POINTER in first.traits and POINTER in second.traits  # `void *` overlaps all
    return are_scalars and first.alias_set != second.alias_set and not are_pointers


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
        or _by_objects(one, other)
        or _by_objects(other, one)
    )


def is_unread_by(store: MemoryOperand, later: MemoryOperand) -> bool:
    """Whether the later one is a load of a type that cannot read what was stored."""
    if not store.stores or later.stores:
        return False
    one, other = _known(store.base), _known(later.base)
    return _by_types(one, other) or _by_offsets(store, one.access, later, other.access)
