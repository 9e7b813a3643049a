"""MVE's instructions that work across lanes, and its saturating shifts of core registers."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any

from isa.families.mve import masks
from isa.families.mve.elements import Element, joined
from isa.families.mve.forms import (
    EVEN,
    FLOATS,
    ODD,
    SIGNED,
    UNSIGNED,
    control_for,
    may_set_sticky_flags,
    mve,
    set_sticky_flags,
)
from isa.families.mve.kernels import typed, written
from isa.processor import Processor
from isa.registers import STATUS_BITS
from isa.row import Row
from isa.terms.function import TermFunction
from isa.terms.operators import WORD
from isa.terms.term import Term
from isa.words import Words, accumulate

# It is given the total so far, the index of an active lane, and each vector's lanes.
_Fold = Callable[..., int]
_TOTALS = {"r": ("r",), "even": (EVEN,), "pair": (EVEN, ODD)}


def _folded(fold: _Fold, t: Element, size: int, place: int, mask: int, *words: int) -> int:
    total = joined(words[:size], 32 * size)
    vectors = [t.lanes(words[at : at + 4]) for at in range(size, len(words), 4)]
    if fold in (_largest, _smallest):
        total = t.lanes([total])[0]
    elif fold in (_largest_size, _smallest_size):
        total %= 1 << t.width
    for index in range(128 // t.width):
        if mask >> index * t.width // 8 & 1:
            total = fold(total, index, *vectors)
    return total >> 32 * place & WORD


def _largest(total: int, at: int, a: list[int]) -> int:
    return max(total, a[at])


def _smallest(total: int, at: int, a: list[int]) -> int:
    return min(total, a[at])


def _largest_size(total: int, at: int, a: list[int]) -> int:
    return max(total, abs(a[at]))


def _smallest_size(total: int, at: int, a: list[int]) -> int:
    return min(total, abs(a[at]))


def _reduction(
    name: str, t: Element, total: str, count: int, fold: _Fold | None, *, adds: bool = True
) -> Row:
    """Of `count` vectors. Unless it `adds` to its outputs, it starts from zero."""
    fields = _TOTALS[total]
    function = TermFunction(name, fold and partial(_folded, fold, t, len(fields)))
    span = t.width * (2 if "x" in name else 1)  # one that exchanges looks at a lane's neighbour

    def meaning(cpu: Processor, *operands: Any) -> Term | Words:
        start = operands[: len(fields)] if adds else [cpu.terms.zero] * len(fields)
        mask = masks.by_lanes(operands[-1], t.width)
        vectors = (masks.whole_lanes(mask, each, span) for each in operands[-1 - count : -1])
        words = [mask, *start, *(word for each in vectors for word in each)]
        words += control_for(cpu, name)
        if may_set_sticky_flags(name):
            set_sticky_flags(cpu, name, *words)
        return [function(cpu.terms.constant(place), *words) for place in range(len(fields))]

    outputs = [each.replace("r", "r=", 1) for each in fields]
    tied = [f"{each}~{place}" for place, each in enumerate(fields)] if adds else []
    return mve(name, " ".join([*outputs, *tied, *["v"] * count, "mask"]), meaning)


def _product(sign: int, crosses: int, shift: int, total: int, at: int, a: Any, b: Any) -> int:
    term: int = a[at ^ crosses] * b[at] * (sign if at % 2 else 1)
    return total + (term + (1 << shift >> 1) >> shift)


def _dot_products() -> Iterator[Row]:
    forms = (("VML{}DAV", "even", (8, 16, 32), 0), ("VML{}LDAV", "pair", (16, 32), 0))
    for (stem, total, widths, shift), (letter, sign), adds, crosses in product(
        (*forms, ("VRML{}LDAVH", "pair", (32,), 8)), (("A", 1), ("S", -1)), (False, True), (0, 1)
    ):
        for kind, width in product("s" if crosses or sign < 0 else "su", widths):
            name = (
                f"{stem.format(letter)}{'a' if adds else ''}{'x' if crosses else ''}{kind}{width}"
            )
            fold = partial(_product, sign, crosses, shift)
            yield _reduction(name, Element(kind, width), total, 2, fold, adds=adds)


def _reductions() -> Iterator[Row]:
    for (stem, total, types), adds in product(
        (("VADDV", "even", SIGNED + UNSIGNED), ("VADDLV", "pair", "s32 u32")), (False, True)
    ):
        for name, t in typed(stem + ("{t}acc" if adds else "{t}no_acc"), types):
            yield _reduction(name, t, total, 1, lambda total, at, a: total + a[at], adds=adds)
    for name, t in typed("VABAV{t}", SIGNED + UNSIGNED):
        yield _reduction(name, t, "r", 2, lambda total, at, a, b: total + abs(a[at] - b[at]))
    for stem, plain, by_size in (
        ("VMAX", _largest, _largest_size),
        ("VMIN", _smallest, _smallest_size),
    ):
        for ending, types, fold in (
            ("V", SIGNED + UNSIGNED, plain),
            ("AV", SIGNED, by_size),
            ("NMV", FLOATS, None),
            ("NMAV", FLOATS, None),
        ):
            for name, t in typed(stem + ending + "{t}", types):
                yield _reduction(name, t, "r", 1, fold)


def _counted(sign: int, width: int, place: int, start: int, step: int, *wrap: int) -> int:
    """A word of the vector, or in the fifth place where the count has got to."""
    counts = [start]
    for _ in range(128 // width):
        after = counts[-1] + sign * step & WORD
        if wrap and sign > 0 and after == wrap[0]:
            after = 0
        elif wrap and sign < 0 and not counts[-1]:
            after = wrap[0] - step & WORD
        counts.append(after)
    return counts[-1] if place == 4 else joined(counts[:-1], 128) >> 32 * place & WORD


def _count(function: TermFunction, stride: int, cpu: Processor, start: Term, *operands: Any) -> Any:
    *wrap, step, mask, kept = operands
    constant = cpu.terms.constant
    *new, after = (function(constant(place), start, constant(step), *wrap) for place in range(5))
    return written(mask, new, kept), after if wrap else start + stride * step


def _counters() -> Iterator[Row]:
    def problem(at: int, values: Any) -> str:
        return "" if values[at] in (1, 2, 4, 8) else f"cannot count in steps of {values[at]}"

    for (letter, sign), wraps in product((("I", 1), ("D", -1)), (False, True)):
        for name, t in typed(f"V{letter}{'W' if wraps else ''}DUP{{t}}", UNSIGNED):
            function = TermFunction(name, partial(_counted, sign, t.width))
            signature = f"v= r=:even {EVEN}~1 {ODD if wraps else ''} number:1..8 mask kept"
            meaning = partial(_count, function, sign * 128 // t.width)
            yield mve(name, signature, meaning, rules=(partial(problem, 3 + wraps),))


def _with_carry(name: str, cpu: Processor, left: Words, right: Words, *operands: Any) -> Any:
    *carry, mask, kept = operands
    words = (*left, *right, *carry, mask)
    flags = cpu.terms.apply((name, "flags"), *words, ones=STATUS_BITS["fpscr_nzcv"])
    new = [cpu.terms.apply((name, place), *words) for place in range(4)]
    return written(mask, new, kept), flags


def _shift_with_carry(cpu: Processor, old: Words, carry: Term, amount: int, mask: Term) -> Any:
    out, *new = (cpu.terms.apply(("VSHLC", amount, at), *old, carry, mask) for at in range(5))
    return out, masks.merged(mask, new, old)


def _carries() -> Iterator[Row]:
    for name, carry in (("VADC", "fpscr"), ("VSBC", "fpscr"), ("VADCI", ""), ("VSBCI", "")):
        yield mve(name, f"v= fpscr= v v {carry} mask kept", partial(_with_carry, name))
    yield mve("VSHLC", "r= v= v~1 r~0 number:1..32 mask", _shift_with_carry)


def _scalar_shift(name: str, size: int, cpu: Processor, *operands: Term | int) -> Words:
    words = [cpu.terms.zero + each for each in operands]
    if "Q" in name:
        accumulate(cpu, "apsr_q", [cpu.terms.apply((name, "saturates"), *words, ones=1)])
    return [cpu.terms.apply((name, place), *words) for place in range(size)]


def _scalar_shifts() -> Iterator[Row]:
    one, two = "r=! r~0 {} if", f"r=!:even r=!:odd {EVEN}~0 {ODD}~1 {{}} if"
    for name in ("SQSHL", "SRSHR", "UQSHL", "URSHR", "SQRSHR", "UQRSHL"):
        by_register = "QR" in name
        amount = "r" if by_register else "number:1..32"
        syntax = name.lower() + (" {0}, {2}" if by_register else " {0}, #{2}")
        yield mve(name, one.format(amount), partial(_scalar_shift, name, 1), syntax=syntax)
        amount += " number:0..1" if by_register else ""  # whether it saturates at 48 bits
        syntax = "" if by_register else name.lower() + "l {0}, {1}, #{4}"
        yield mve(
            name + "L", two.format(amount), partial(_scalar_shift, name + "L", 2), syntax=syntax
        )


def rows() -> Iterator[Row]:
    for family in (_dot_products, _reductions, _counters, _carries, _scalar_shifts):
        yield from family()
