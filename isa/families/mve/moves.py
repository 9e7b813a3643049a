"""MVE's copies, immediates and moves of lanes."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from operator import or_
from typing import Any

from isa.families import neon
from isa.families.mve import masks
from isa.families.mve.forms import mve
from isa.families.mve.kernels import duplicated, written
from isa.processor import Processor
from isa.row import Row
from isa.terms.function import TermFunction
from isa.terms.term import Term
from isa.words import Words

_OR, _AND_NOT = (
    TermFunction(name, operate, span=8, in_terms=operate)
    for name, operate in (("VORR", or_), ("VBIC", lambda a, b: a & ~b))
)


def _or(_cpu: Processor, left: Words, right: Words, mask: Term, kept: Any) -> Words:
    """`vorr` of a register with itself is a copy."""
    new = [a if a is b else _OR(a, b) for a, b in zip(left, right, strict=True)]
    return written(mask, new, kept)


def _duplicate(width: int, _cpu: Processor, word: Term, mask: Term, kept: Any) -> Words:
    return written(mask, duplicated(word, width), kept)


def _immediate(make: Callable[..., Words], cpu: Processor, value: Any, *masking: Any) -> Words:
    return written(masking[0], make(cpu, value), masking[1])


def _in_place(make: Callable[..., Words], cpu: Processor, old: Words, *operands: Any) -> Words:
    value, mask = operands
    return masks.merged(mask, make(cpu, value, old), old)


def _immediates() -> Iterator[Row]:
    def row(name: str, field: str, width: int, operate: Callable[[Term], Term]) -> Row:
        make = neon.with_immediate(operate, width, 4)
        return mve(name, f"v= {field} mask kept", partial(_immediate, make))

    yield row("VMOVimmf32", "float", 32, lambda word: word)
    for width in masks.WIDTHS:
        field = f"element{width}" + ("+ones" if width == 32 else "")
        yield row(
            f"VMOVimmi{width}", field + ("+bare" if width < 32 else ""), width, lambda word: word
        )
        if width in (16, 32):
            yield row(f"VMVNimmi{width}", field, width, Term.__invert__)
            for function in (_OR, _AND_NOT):
                meaning = partial(_in_place, neon.with_immediate(function, width, 4))
                yield mve(f"{function.name}immi{width}", f"v= v~0 element{width} mask", meaning)


def _set_two(_cpu: Processor, old: Words, low: Term, high: Term, _upper: int, at: int) -> Words:
    return (old[0], low, old[2], high) if at else (low, old[1], high, old[3])


def _get_two(_cpu: Processor, words: Words, _upper: int, at: int) -> Words:
    return words[at & 1 :: 2]


def _pair_problem(at: int, values: Sequence[Any]) -> str:
    return "" if values[at] == values[at + 1] + 2 else "needs lanes that are two apart"


def _lanes() -> Iterator[Row]:
    """No mask applies to these."""
    for width in neon.LANE_WIDTHS:
        index = neon.lane_number(width, 4)
        yield mve(f"VMOV_to_lane_{width}", f"v= v~0 r {index} if", partial(neon.set_lane, width))
        for kind in ("",) if width == 32 else "su":
            meaning = partial(neon.get_lane, width, kind == "s")
            yield mve(f"VMOV_from_lane_{kind}{width}", f"r= v {index} if", meaning)
    lanes = "number:2..3 number:0..1 if"
    yield mve("VMOV_q_rr", f"v= v~0 r r {lanes}", _set_two, rules=(partial(_pair_problem, 4),))
    yield mve("VMOV_rr_q", f"r= r= v {lanes}", _get_two, rules=(partial(_pair_problem, 3),))


def rows() -> Iterator[Row]:
    yield mve("VORR", "v= v v mask kept", _or)
    for width in neon.LANE_WIDTHS:
        yield mve(f"VDUP{width}", "v= r mask kept", partial(_duplicate, width))
    yield from (*_immediates(), *_lanes())
