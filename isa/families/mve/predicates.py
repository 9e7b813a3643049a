"""What makes, moves and uses MVE's predicate register. Of `vpr`, only the mask P0 is state.

The rest of it says where a VPT block has got to, which the order of the instructions also tells.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from operator import eq, ge, gt, ne
from typing import Any

from isa.families.mve import masks
from isa.families.mve.elements import Element, joined
from isa.families.mve.forms import (
    FLOATS,
    INTEGERS,
    SIGNED,
    UNSIGNED,
    control_for,
    mve,
    set_sticky_flags,
)
from isa.families.mve.kernels import duplicated, typed, written
from isa.fields.vectors import FULL
from isa.processor import Processor
from isa.row import Row
from isa.terms.function import TermFunction
from isa.terms.term import Term
from isa.words import Words

# By condition code. Of floats, `lt` and `le` also hold where there is no order.
_COMPARISONS: dict[int, Callable[[Any, Any], bool]] = {0: eq, 1: ne, 2: ge, 8: gt, 10: ge, 12: gt}
_COMPARISONS |= {11: lambda a, b: not a >= b, 13: lambda a, b: not a > b}
_CONDITIONS = {"i": (0, 1), "u": (2, 8), "s": (10, 11, 12, 13), "f": (0, 1, 10, 11, 12, 13)}


def _compared(t: Element, condition: int, *words: int) -> int:
    holds = map(_COMPARISONS.get(condition, eq), t.lanes(words[:4]), t.lanes(words[4:]))
    return joined([-each for each in holds], 16)


def _compare(
    function: TermFunction,
    t: Element,
    cpu: Processor,
    left: Words,
    right: Any,
    condition: int,
    mask: Term,
) -> Term:
    right = duplicated(right, t.width) if isinstance(right, Term) else right
    words = [word for each in (left, right) for word in masks.whole_lanes(mask, each, t.width)]
    words = [cpu.terms.constant(condition), *words, *control_for(cpu, function.name)]
    if t.letter == "f":
        set_sticky_flags(cpu, function.name, mask, *words)
    return function(*words) & mask


def _condition_problem(t: Element, values: Sequence[Any]) -> str:
    return "" if values[3] in _CONDITIONS[t.letter] else f"has no condition {values[3]}"


def _comparisons() -> Iterator[Row]:
    """A VPT is a comparison and a VPST, and is written out as those."""
    for name, t in typed("{t}", INTEGERS + SIGNED + UNSIGNED + FLOATS):
        compute = partial(_compared, t) if t.is_computed else None
        meaning = partial(_compare, TermFunction("VCMP" + name, compute, ones=FULL), t)
        rules = (partial(_condition_problem, t),)
        for ending, right in (("", "v"), ("r", "r|zr")):
            yield mve(
                f"VCMP{name}{ending}", f"vpr= v {right} number:0..13 mask", meaning, rules=rules
            )
            opening = f"VPTv{128 // t.width}{name}{ending}"
            signature = f"number:1..15 v {right} number:0..13"
            yield mve(opening, signature, None, rules=rules, ordered=True, copyable=False)
    yield mve("VPST", "number:1..15", None, ordered=True, copyable=False)


def _select(cpu: Processor, if_set: Words, if_clear: Words, mask: Term) -> Words:
    """It names `vpr` as if that were its predicate, and has no operand for what it would keep."""
    chosen = masks.merged(cpu.read(4)[0] & FULL, if_set, if_clear)
    return written(mask, chosen, partial(cpu.read, 0, 4))


def _selector_problem(values: Sequence[Any]) -> str:
    return "" if values[4] == "vpr" or values[4][:1] == "%" else "selects by no predicate"


def _count(width: int, _cpu: Processor, count: Term, mask: Term) -> Term:
    return masks.first_lanes(count, width, mask)


def _with_core_registers() -> Iterator[Row]:
    def row(name: str, signature: str, meaning: Callable[..., Any]) -> Row:
        return replace(mve(name, signature + " if", meaning), name=name)

    address = "[r+i]:nopc,-508..508/4"
    yield row("VMSR_P0", "vpr= r", lambda _cpu, word: word & FULL)
    yield row("VMRS_P0", "r= vpr", lambda _cpu, mask: mask)
    yield row("VLDR_P0_off", "vpr= " + address, lambda cpu, at: cpu.load(at, 4) & FULL)
    yield row("VSTR_P0_off", "vpr " + address, lambda cpu, mask, at: cpu.store(at, 4, mask))


def rows() -> Iterator[Row]:
    yield from (*_comparisons(), *_with_core_registers())
    yield mve("VPNOT", "vpr= vpr mask", lambda _cpu, old, mask: (old ^ FULL) & mask)
    yield mve("VPSEL", "v= v v mask", _select, rules=(_selector_problem,))
    for width in masks.WIDTHS:
        yield mve(f"VCTP{width}", "vpr= r mask", partial(_count, width), masks_tail_of=width)
