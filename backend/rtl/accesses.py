"""What RTL knows of each access, as MIR's memory operands."""

import re
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import NamedTuple

from backend.analysis import rtl_aliasing as aliasing
from backend.analysis.rtl_aliasing import UNADDRESSED, PointsTo, RtlAccess
from backend.mir.instruction import Operation
from backend.rtl import gimple
from backend.rtl.gimple import GimpleFacts
from backend.rtl.modes import SP, base_and_offset, size_of
from backend.rtl.syntax import Rtx, register
from isa import registers

VOLATILE = "(volatile load store on unknown-address)"
_SET_AND_EXPRESSION = re.compile(r"\) \[([1-9]\d*) ([^\n+]*(?:\+ [^\n+]*)*)\+-?\d+ S\d+ A\d+\]")
_NO_FIELD = re.compile(r"(?:\*[\w.$]+(?:\(D\))?|[\w$]+)(?:\[[^][]*\])*")  # `*p_1`, `table[i_2]`
_CLIQUE = re.compile(r" clique (\d+) base (\d+)")
_FLAGS = {"/f": aliasing.POINTER, "/u": aliasing.READ_ONLY}
_ANY_GLOBAL = PointsTo(frozenset(), aliasing.GLOBAL, "")
_OUTGOING = RtlAccess(UNADDRESSED, 0, None, PointsTo(frozenset(["outgoing"]), "", ""), 0, 0, "")


class MemUse(NamedTuple):
    mem: Rtx
    is_store: bool
    is_aligned: bool  # on ARM, only an `unspec` may access a word that is not


def may_be_volatile(op: Operation) -> bool:
    """Whether an instruction accesses memory, other than the pool or by a push or a pop."""
    is_own = "c" not in op.kinds and not op.defs & (registers.SP | registers.PC)
    return is_own and (op.row.loads or op.row.stores)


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
    base, offset = base_and_offset(address)
    last = outgoing - size_of(mem.mode)
    return base == register(SP) and not known.expression and 0 <= offset <= last


def _traits_by_gimple(source: GimpleFacts, alias_set: int, annotated: str) -> dict[str, object]:
    expression, (name, uid) = gimple.plain(annotated), gimple.variable_in(annotated)
    is_scalar, is_variable_of_c = expression in source.scalars, uid and source.is_c
    # A member that is a `char` has no alias set, but its struct has a type all the same.
    has_a_type = alias_set > 0 or (source.has_strict_aliasing and expression[-1:] != "]")
    holds_no_struct = (is_scalar and expression == name) or uid in source.without_structs
    is_global = (name and uid not in source.homes) or source.reach_of(annotated) == _ANY_GLOBAL
    return {
        aliasing.SCALAR: is_scalar,
        aliasing.TYPED: alias_set in source.scalar_sets
        or (has_a_type and source.is_field(expression)),
        aliasing.UNADDRESSED: uid in source.homes and source.homes[uid] not in source.addressed,
        aliasing.DECLARED: is_variable_of_c and not annotated.startswith("MEM"),
        aliasing.NO_STRUCT: is_variable_of_c and holds_no_struct,
        aliasing.OUTSIDE_THE_FRAME: is_global,
        aliasing.READ_ONLY: source.is_in_a_vtable(annotated),
    }


def _access(mem: Rtx, source: GimpleFacts | None, aliased: Container[str]) -> RtlAccess:
    alias_set, annotated, offset, _ = mem.operands[1]
    traits = "".join(trait for flag, trait in _FLAGS.items() if flag in mem.flags)
    if not source:
        return RtlAccess(traits, alias_set, offset, None, 0, 0, "")
    if gimple.variable_in(annotated)[0] in aliased:
        annotated = ""
    known = _traits_by_gimple(source, alias_set, annotated)
    traits += "".join(trait for trait, holds in known.items() if holds)
    clique, base = map(int, found.groups()) if (found := _CLIQUE.search(annotated)) else (0, 0)
    reach, expression = source.reach_of(annotated), gimple.plain(annotated)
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
