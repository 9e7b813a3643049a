"""MVE's arithmetic from vectors to a vector."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any

from isa.families.mve.elements import Element, fused
from isa.families.mve.forms import FLOATS, INTEGERS, SIGNED, UNSIGNED
from isa.families.mve.kernels import Kernel, each_lane, lane_rows, typed, vector_row
from isa.row import Row

_ANY_SIGN = SIGNED + UNSIGNED
_HALVES = {"b": 0, "t": 1}  # the bottom and the top of each wider lane
_Operate = Callable[..., Any]


def _shifted(number: int, amount: int, rounds: bool = False) -> int:
    """Left by the amount's lowest byte, which is signed."""
    amount = (amount + 128) % 256 - 128
    return number << amount if amount >= 0 else number + (rounds << ~amount) >> -amount


def _doubled_high(rounds: bool, t: Element, product: int, addend: int = 0) -> int:
    return t.saturated(addend + _shifted(2 * product, -t.width, rounds))


def _reversed_bits(t: Element, number: int, count: int) -> int:
    return int(f"{number:0{t.width}b}"[::-1], 2) >> max(t.width - count % 256, 0)


def _of_two() -> Iterator[Row]:
    """Those that have a twin whose second operand is a core register come first."""
    with_twins: list[tuple[str, str, _Operate]] = [
        ("VADD", INTEGERS + FLOATS, lambda _, a, b: a + b),
        ("VSUB", INTEGERS + FLOATS, lambda _, a, b: a - b),
        ("VMUL", INTEGERS + FLOATS, lambda _, a, b: a * b),
        ("VHADD", _ANY_SIGN, lambda _, a, b: a + b >> 1),
        ("VHSUB", _ANY_SIGN, lambda _, a, b: a - b >> 1),
        ("VQADD", _ANY_SIGN, lambda t, a, b: t.saturated(a + b)),
        ("VQSUB", _ANY_SIGN, lambda t, a, b: t.saturated(a - b)),
    ]
    for name, types, operate in with_twins:
        yield from lane_rows(name + "{t}", types, "v v", operate)
        yield from lane_rows(name + "_qr_{t}", types, "v r", operate)
    binary = partial(lane_rows, inputs="v v")
    yield from binary("VABD{t}", _ANY_SIGN + FLOATS, operate=lambda _, a, b: abs(a - b))
    yield from binary("VRHADD{t}", _ANY_SIGN, operate=lambda _, a, b: a + b + 1 >> 1)
    yield from binary("VAND", "u8", operate=lambda _, a, b: a & b)
    yield from binary("VBIC", "u8", operate=lambda _, a, b: a & ~b)
    yield from binary("VEOR", "u8", operate=lambda _, a, b: a ^ b)
    yield from binary("VORN", "u8", operate=lambda _, a, b: a | ~b)
    yield from lane_rows("VBRSR{w}", UNSIGNED, "v r", _reversed_bits)
    for name, pick in (("VMAX", max), ("VMIN", min)):
        yield from binary(name + "{t}", _ANY_SIGN, operate=lambda _, a, b, p=pick: p(a, b))
        yield from binary(name + "NM{t}", FLOATS, operate=None)
        yield from lane_rows(name + "NMA{t}", FLOATS, "v~0 v", None)
        yield from lane_rows(
            name + "A{t}", SIGNED, "v~0 v", lambda t, a, b, p=pick: p(a % (1 << t.width), abs(b))
        )


def _products(rounds: bool) -> Iterator[Row]:
    r, high = "R" if rounds else "", partial(_doubled_high, rounds)
    yield from lane_rows(
        f"V{r}MULH{{t}}", _ANY_SIGN, "v v", lambda t, a, b: _shifted(a * b, -t.width, rounds)
    )
    for ending, inputs in (("i{w}", "v v"), ("_qr_{t}", "v r")):
        yield from lane_rows(f"VQ{r}DMULH{ending}", SIGNED, inputs, lambda t, a, b: high(t, a * b))
    adding = partial(lane_rows, types=SIGNED, inputs="v~0 v r")
    yield from adding(f"VQ{r}DMLAH_qr{{t}}", operate=lambda t, a, b, c: high(t, b * c, a))
    yield from adding(f"VQ{r}DMLASH_qr{{t}}", operate=lambda t, a, b, c: high(t, a * b, c))

    def dual(sign: int, crosses: int, t: Element, old: Any, a: Any, b: Any) -> list[int]:
        return [
            high(t, a[at] * b[at ^ crosses] + sign * a[at ^ 1] * b[at ^ 1 ^ crosses])
            if at % 2 == crosses
            else old[at]
            for at in range(len(old))
        ]

    for (letter, sign), crosses in product((("A", 1), ("S", -1)), (0, 1)):
        for name, t in typed(f"VQ{r}DML{letter}DH{'X' * crosses}{{t}}", SIGNED):
            kernel = partial(dual, sign, crosses)
            yield vector_row(name, t, "v~0 v v", kernel, 2 * t.width, early=t.width == 32)


def _accumulating() -> Iterator[Row]:
    types = INTEGERS + _ANY_SIGN  # until LLVM 15 they had a sign, which made no difference
    yield from lane_rows("VMLA_qr_{t}", types, "v~0 v r", lambda _, a, b, c: a + b * c)
    yield from lane_rows("VMLAS_qr_{t}", types, "v~0 v r", lambda _, a, b, c: a * b + c)
    yield from lane_rows("VFMA{t}", FLOATS, "v~0 v v", lambda _, a, b, c: fused(b, c, a))
    yield from lane_rows("VFMS{t}", FLOATS, "v~0 v v", lambda _, a, b, c: fused(-b, c, a))
    yield from lane_rows("VFMA_qr_{t}", FLOATS, "v~0 v r", lambda _, a, b, c: fused(b, c, a))
    yield from lane_rows("VFMA_qr_S{t}", FLOATS, "v~0 v r", lambda _, a, b, c: fused(a, b, c))


def _shifts(rounds: bool) -> Iterator[Row]:
    r = "R" if rounds else ""
    for ending, inputs in (("_by_vec{t}", "v v"), ("_qr{t}", "v~0 r")):
        shift = partial(lane_rows, types=_ANY_SIGN, inputs=inputs)
        yield from shift(f"V{r}SHL{ending}", operate=lambda _, a, n: _shifted(a, n, rounds))
        yield from shift(
            f"VQ{r}SHL{ending}", operate=lambda t, a, n: t.saturated(_shifted(a, n, rounds))
        )
    yield from lane_rows(
        f"V{r}SHR_imm{{t}}", _ANY_SIGN, "v number:1..{w}", lambda _, a, n: _shifted(a, -n, rounds)
    )


def _shifts_left() -> Iterator[Row]:
    left = partial(lane_rows, inputs="v number:0..{m}")
    yield from left("VSHL_imm{t}", INTEGERS, operate=lambda _, a, n: a << n)
    yield from left("VQSHLimm{t}", _ANY_SIGN, operate=lambda t, a, n: t.saturated(a << n))
    yield from left(
        "VQSHLU_imm{t}", SIGNED, operate=lambda t, a, n: Element("u", t.width).saturated(a << n)
    )
    yield from lane_rows(
        "VSLIimm{w}", UNSIGNED, "v~0 v number:0..{m}", lambda _, old, a, n: a << n | old % (1 << n)
    )
    yield from lane_rows(
        "VSRIimm{w}",
        UNSIGNED,
        "v~0 v number:1..{w}",
        lambda t, old, a, n: a >> n | old & -1 << max(t.width - n, 0),
    )


def _of_one() -> Iterator[Row]:
    unary = partial(lane_rows, inputs="v")
    yield from unary("VMVN", "u8", operate=lambda _, a: ~a)
    yield from unary("VABS{t}", SIGNED, operate=lambda _, a: abs(a))
    yield from unary("VNEG{t}", SIGNED, operate=lambda _, a: -a)
    yield from unary("VABSf{w}", "u16 u32", operate=lambda t, a: a % (1 << t.width - 1))
    yield from unary("VNEGf{w}", "u16 u32", operate=lambda t, a: a ^ 1 << t.width - 1)
    yield from unary("VQABS{t}", SIGNED, operate=lambda t, a: t.saturated(abs(a)))
    yield from unary("VQNEG{t}", SIGNED, operate=lambda t, a: t.saturated(-a))
    yield from unary("VCLZs{w}", UNSIGNED, operate=lambda t, a: t.width - a.bit_length())
    yield from unary("VCLS{t}", SIGNED, operate=lambda t, a: t.width - 1 - max(a, ~a).bit_length())
    for span, width in ((16, 8), (32, 8), (32, 16), (64, 8), (64, 16), (64, 32)):
        flip = span // width - 1
        yield vector_row(
            f"VREV{span}_{width}",
            Element("u", width),
            "v",
            lambda _, a, flip=flip: [a[at ^ flip] for at in range(len(a))],
            span,
            early=span == 64,
        )


def _to_integer(letter: str, _t: Element, number: float, fraction: int = 0) -> int:
    scaled = 0 if math.isnan(number) else max(-(2.0**32), min(number * 2.0**fraction, 2.0**32))
    return Element(letter, 32).saturated(int(scaled))


def _conversions() -> Iterator[Row]:
    for letter, (ending, inputs) in product("su", (("", "v"), ("_fix", "v number:1..{w}"))):
        to_float = "VCVTf{w}{t}" + (ending or "n")
        yield from lane_rows(to_float, letter + "16", inputs, None)
        yield from lane_rows(to_float, letter + "32", inputs, lambda _, a, n=0: a / 2**n)
        to_integer = f"VCVT{letter}{{w}}{{t}}"
        yield from lane_rows(
            to_integer + (ending or "z"), FLOATS, inputs, partial(_to_integer, letter)
        )
        for rounding in "" if ending else "amnp":
            yield from lane_rows(to_integer + rounding, FLOATS, inputs, None)
    for rounding in "AMNPXZ":
        yield from lane_rows("VRINT{t}" + rounding, FLOATS, "v", None)
    for half in _HALVES:
        yield from lane_rows(f"VCVTf32f16{half}h", "f32", "v", None)
        yield from lane_rows(f"VCVTf16f32{half}h", "f32", "v~0 v", None)


def _carryless(_t: Element, left: int, right: int) -> int:
    total = 0
    for bit in range(right.bit_length()):
        total ^= left * (right & 1 << bit)
    return total


def _doubled(t: Element, left: int, right: int) -> int:
    return Element("s", 2 * t.width).saturated(2 * left * right)


def _widening(half: str) -> Iterator[Row]:
    def rows(pattern: str, types: str, inputs: str, operate: _Operate) -> Iterator[Row]:
        def kernel(*operands: Any) -> Any:
            return each_lane(operate)(*operands)[_HALVES[half] :: 2]

        for name, t in typed(pattern, types):
            fields = inputs.format(m=t.width - 1)
            yield vector_row(name, t, fields, kernel, 2 * t.width, early=t.width == 32)

    narrow, ending = "s8 s16 u8 u16", f"{{t}}{half}h"
    yield from rows("VMOVL" + ending, narrow, "v", lambda _, a: a)
    yield from rows("VSHLL_lw" + ending, narrow, "v", lambda t, a: a << t.width)
    yield from rows("VSHLL_imm" + ending, narrow, "v number:1..{m}", lambda _, a, n: a << n)
    yield from rows(f"VMULL{half.upper()}{{t}}", _ANY_SIGN, "v v", lambda _, a, b: a * b)
    yield from rows(f"VMULL{half.upper()}{{t}}", "p8 p16", "v v", _carryless)
    yield from rows("VQDMULL" + ending, "s16 s32", "v v", _doubled)
    yield from rows("VQDMULL_qr_" + ending, "s16 s32", "v r", _doubled)


def _narrowed(top: int, rounds: bool, letter: str, t: Element, old: int, a: int, n: int = 0) -> int:
    """With a letter, it saturates to a number of that kind."""
    width, number = t.width // 2, _shifted(a, -n, rounds)
    number = Element(letter, width).saturated(number) if letter else number
    bits = (1 << width) - 1 << width * top
    return old & ~bits | number << width * top & bits


def _narrowing(half: str) -> Iterator[Row]:
    for width, rounds in product((16, 32), (False, True)):
        r, s, u, i = "R" if rounds else "", f"s{width}", f"u{width}", f"i{width}"
        shifts = [(f"V{r}SHRN{i}{half}h", i, ""), (f"VQ{r}SHRUN{s}{half}h", s, "u")]
        shifts += [(f"VQ{r}SHRN{half}h{t}", t, t[0]) for t in (s, u)]
        moves = [(f"VMOVN{i}{half}h", i, ""), (f"VQMOVUN{s}{half}h", s, "u")]
        moves += [(f"VQMOVN{t}{half}h", t, t[0]) for t in (s, u)]
        for some, amount in ((shifts, f"number:1..{width // 2}"), ([] if rounds else moves, "")):
            for name, t, letter in some:
                operate = partial(_narrowed, _HALVES[half], rounds, letter)
                yield from lane_rows(name, t, f"v~0 v {amount}", operate)


def _turned(lanes: list[Any], quarters: int) -> list[Any]:
    """Complex numbers, times a power of i."""
    for _ in range(quarters % 4):
        lanes = [lanes[at - 1] if at % 2 else -lanes[at + 1] for at in range(len(lanes))]
    return lanes


def _complex_sum(_t: Element, a: list[Any], b: list[Any], turn: int) -> list[Any]:
    return [x + y for x, y in zip(a, _turned(b, 2 * turn + 1), strict=True)]


def _complex_product(_t: Element, old: Any, a: Any, b: Any, turn: int) -> list[float]:
    return [fused(a[at & ~1 | turn & 1], y, old[at]) for at, y in enumerate(_turned(b, turn))]


def _complex() -> Iterator[Row]:
    families: list[tuple[str, str, str, Kernel]] = [
        ("VCADD", INTEGERS + FLOATS, "v v number:0..1", _complex_sum),
        ("VHCADD", SIGNED, "v v number:0..1", lambda *all: [e >> 1 for e in _complex_sum(*all)]),
        ("VCMLA", FLOATS, "v~0 v v number:0..3", _complex_product),
        ("VCMUL", FLOATS, "v v number:0..3", lambda t, *all: _complex_product(t, [-0.0] * 4, *all)),
    ]
    for stem, types, inputs, kernel in families:
        for name, t in typed(stem + "{t}", types):
            yield vector_row(name, t, inputs, kernel, 2 * t.width, early=t.width == 32)


def rows() -> Iterator[Row]:
    for family in (_of_two, _accumulating, _shifts_left, _of_one, _conversions, _complex):
        yield from family()
    for rounds in (False, True):
        yield from (*_products(rounds), *_shifts(rounds))
    for half in _HALVES:
        yield from (*_widening(half), *_narrowing(half))
