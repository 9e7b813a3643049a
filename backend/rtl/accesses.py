"""What RTL knows of each access, as MIR's memory operands."""

import re
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import NamedTuple

from backend.analysis import rtl_aliasing as aliasing
from backend.rtl.gimple import GimpleFacts
from backend.rtl.modes import SP, size_of
from backend.rtl.syntax import Attributes, Rtx, number

_SET_AND_EXPRESSION = re.compile(r"\) \[(\d+) ([^\n+]*(?:\+ [^\n+]*)*)\+-?\d+ S\d+ A\d+\]")
# Such as `*p_1`, `table[i_2]` and `MEM[(int *)p_1 + 4B]`.
_NO_FIELD = re.compile(
    r"(?:\*[\w.$]+(?:\(D\))?|[\w$]+)(?:\[[^][]*\])*"
    r"|MEM\[\((?![^)]*\b(?:struct|union)\b)[\w *]+\)[^][]*\]"
)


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


class FrameReach(NamedTuple):
    registers: Container[int]  # that point into it
    outgoing: int  # the bytes from `sp` up that hold the arguments of calls, and no variable


def _is_outgoing(mem: Rtx, frame: FrameReach) -> bool:
    address, known = mem.operands
    base, offset = address.operands if address.code == "plus" else (address, number(0))
    is_fixed = base.code == "reg" and base.operands[0] == SP and offset.code == "const_int"
    last = frame.outgoing - size_of(mem.mode)
    return is_fixed and not known.expression and 0 <= offset.operands[0] <= last


def _traits(mem: Rtx, source: GimpleFacts | None, frame: FrameReach) -> str:
    if _is_outgoing(mem, frame):
        return aliasing.UNADDRESSED
    address, known = mem.operands
    traits = aliasing.POINTER if "/f" in mem.flags else ""
    traits += aliasing.READ_ONLY if "/u" in mem.flags else ""
    if not source:
        return traits
    traits += aliasing.SCALAR if known.expression in source.scalars else ""
    is_outside_unions = known.alias_set in source.scalar_sets or source.is_field(known.expression)
    traits += aliasing.OUTSIDE_UNIONS if is_outside_unions else ""
    base = address.operands[0] if address.code == "plus" else address
    if base.code == "reg" and base.operands[0] in frame.registers:
        name = aliasing.variable_in(known.expression).partition(".")[0]
        traits += aliasing.LOCAL if name else ""
        traits += aliasing.UNADDRESSED if name and name not in source.addressed else ""
    return traits


def with_scalar_sets(
    sources: Mapping[str, GimpleFacts], texts: Mapping[str, str]
) -> dict[str, GimpleFacts]:
    """An access through a union has the union's alias set, and no dump says which fields are
    unions. So a set is taken for a scalar's only if some access in the file shows that it is."""
    found = frozenset(
        int(alias_set)
        for name, source in sources.items()
        for alias_set, expression in set(_SET_AND_EXPRESSION.findall(texts.get(name, "")))
        if expression in source.scalars
        and (source.is_field(expression) or _NO_FIELD.fullmatch(expression))
    )
    return {name: source._replace(scalar_sets=found) for name, source in sources.items()}


def memory_operand(
    site: MemUse, source: GimpleFacts | None, frame: FrameReach, aliased: Container[str]
) -> str:
    known: Attributes = site.mem.operands[1]
    if aliasing.variable_in(known.expression) in aliased:
        known = known._replace(expression="")
    size = size_of(site.mem.mode)
    alignment = max(known.alignment, min(size, 4) if site.is_aligned else 1)
    traits = _traits(site.mem, source, frame)
    place = aliasing.RtlAccess(traits, known.alias_set, known.offset, known.expression)
    action = f"store (s{8 * size}) into" if site.is_store else f"load (s{8 * size}) from"
    return f"({'volatile ' if '/v' in site.mem.flags else ''}{action} {place}, align {alignment})"
