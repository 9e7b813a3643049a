"""What RTL knows of each access, as MIR's memory operands."""

import re
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import NamedTuple

from backend.analysis import rtl_aliasing as aliasing
from backend.analysis.rtl_aliasing import UNADDRESSED, PointsTo, RtlAccess
from backend.rtl import gimple
from backend.rtl.gimple import GimpleFacts
from backend.rtl.modes import SP, size_of
from backend.rtl.syntax import Rtx, number

_SET_AND_EXPRESSION = re.compile(r"\) \[([1-9]\d*) ([^\n+]*(?:\+ [^\n+]*)*)\+-?\d+ S\d+ A\d+\]")
_NO_FIELD = re.compile(r"(?:\*[\w.$]+(?:\(D\))?|[\w$]+)(?:\[[^][]*\])*")  # `*p_1`, `table[i_2]`
_CLIQUE = re.compile(r" clique (\d+) base (\d+)")
_OUTGOING = RtlAccess(UNADDRESSED, 0, None, PointsTo(frozenset(["outgoing"]), "", ""), 0, 0, "")


class MemUse(NamedTuple):
    mem: Rtx
    is_store: bool
    is_aligned: bool  # on ARM, only an `unspec` may access a word that is not


def _loads(rtx: Rtx, is_aligned: bool = True) -> Iterator[MemUse]:
    if rtx.code == "mem":
        yield MemUse(rtx, False, is_aligned)
        return
    for each in rtx.operands:
        for inner in each if type(each) is tuple else (each,):
            if type(inner) is Rtx:
                yield from _loads(inner, is_aligned and rtx.code != "unspec")


def sites_in(assignments: Sequence[Rtx]) -> Iterator[MemUse]:
    for destination, source in (each.operands for each in assignments):
        yield from _loads(source)
        if destination.code == "mem":
            yield MemUse(destination, True, source.code != "unspec")


def _is_outgoing(mem: Rtx, outgoing: int) -> bool:
    address, known = mem.operands
    base, offset = address.operands if address.code == "plus" else (address, number(0))
    is_fixed = base.code == "reg" and base.operands[0] == SP and offset.code == "const_int"
    last = outgoing - size_of(mem.mode)
    return is_fixed and not known.expression and 0 <= offset.operands[0] <= last


def _access(mem: Rtx, source: GimpleFacts | None, aliased: Container[str]) -> RtlAccess:
    alias_set, annotated, offset, _ = mem.operands[1]
    traits = aliasing.POINTER if "/f" in mem.flags else ""
    is_read_only = "/u" in mem.flags or (source and source.is_in_a_vtable(annotated))
    traits += aliasing.READ_ONLY if is_read_only else ""
    if not (source and annotated) or gimple.variable_in(annotated)[0] in aliased:
        annotated = ""
    expression, reach = gimple.plain(annotated), None
    if source:
        traits += aliasing.SCALAR if expression in source.scalars else ""
        # A member that is a `char` has no alias set, but its struct has a type all the same.
        has_a_type = alias_set > 0 or (source.has_strict_aliasing and expression[-1:] != "]")
        is_typed = alias_set in source.scalar_sets or (has_a_type and source.is_field(expression))
        traits += aliasing.TYPED if is_typed else ""
        traits += UNADDRESSED if source.is_unaddressed(annotated) else ""
        if source.is_c and (uid := gimple.variable_in(annotated)[1]):
            traits += "" if annotated.startswith("MEM") else aliasing.DECLARED
            is_scalar = expression in source.scalars and expression.isidentifier()
            traits += aliasing.NO_STRUCT if is_scalar or uid in source.without_structs else ""
        reach = source.reach_of(annotated)
    clique, base = map(int, found.groups()) if (found := _CLIQUE.search(annotated)) else (0, 0)
    return RtlAccess(traits, alias_set, offset, reach, clique, base, expression)


def _is_a_scalar(expression: str, source: GimpleFacts) -> bool:
    return expression in source.scalars and (
        source.is_field(expression)
        or aliasing.is_cast_to_a_scalar(expression)
        or (not expression.startswith("MEM") and _NO_FIELD.fullmatch(expression) is not None)
    )


def with_scalar_sets(
    sources: Mapping[str, GimpleFacts], texts: Mapping[str, str]
) -> dict[str, GimpleFacts]:
    """An access through a union has the union's alias set, and no dump says which fields are
    unions. So a set is taken for a scalar's only if some access in the file shows that it is."""
    found: set[str] = set()
    strict: set[str] = set()
    for name, source in sources.items():
        for alias_set, expression in set(_SET_AND_EXPRESSION.findall(texts.get(name, ""))):
            if _is_a_scalar(gimple.plain(expression), source):
                found.add(alias_set)
                strict.add(name)
    sets = frozenset(map(int, found))
    return {
        name: source._replace(scalar_sets=sets, has_strict_aliasing=name in strict)
        for name, source in sources.items()
    }


def memory_operand(
    site: MemUse, source: GimpleFacts | None, outgoing: int, aliased: Container[str]
) -> str:
    """`outgoing` counts the bytes from `sp` up that hold the arguments of calls."""
    mem, size = site.mem, size_of(site.mem.mode)
    alignment = max(mem.operands[1].alignment, min(size, 4) if site.is_aligned else 1)
    place = _OUTGOING if _is_outgoing(mem, outgoing) else _access(mem, source, aliased)
    action = f"store (s{8 * size}) into" if site.is_store else f"load (s{8 * size}) from"
    return f"({'volatile ' if '/v' in mem.flags else ''}{action} {place}, align {alignment})"
