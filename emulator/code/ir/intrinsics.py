"""The intrinsics that only compute, and that do so lane by lane."""

from collections.abc import Callable, Sequence
from functools import cache, partial, reduce
from itertools import pairwise
from operator import add, mul, sub

from emulator.code.ir.operators import (
    Operator,
    compared,
    is_too_far,
    loses_bits,
    overflows,
    pure,
    shift,
    truth,
)
from isa.terms.integer import Integer

_OPERATIONS: dict[str, Callable[[Integer, Integer], Integer]] = {"add": add, "sub": sub, "mul": mul}
EXTREMES = {"smin": "slt", "smax": "sgt", "umin": "ult", "umax": "ugt"}


def extreme(predicate: str, a: Integer, b: Integer) -> Integer:
    is_signed, whole = predicate[0] == "s", max(a.width, 32)
    left, right = (each.extended(whole, is_signed=is_signed) for each in (a, b))
    result = right.unless(compared(predicate, left, right), left).extended(a.width)
    if a.width > 32:
        return result
    return Integer([a.terms.extreme((predicate, a.width), a.word, b.word, result.word)], a.width)


def absolute(value: Integer, *_is_poison: Integer) -> Integer:
    whole = value.extended(max(value.width, 32), is_signed=True)
    return whole.unless(whole.sign, -whole).extended(value.width)


def _trailing_zeros(value: Integer, is_poison: Integer) -> Integer:
    """A narrow one is counted in a whole word, as compiled code does."""
    whole = value.extended(max(value.width, 32))
    if value.width < 32 and not is_poison.number:
        whole |= whole.like(1 << value.width)
    return whole.reversed(1).leading_zeros().extended(value.width)


def _population(value: Integer) -> Integer:
    """By adding neighbours, as compiled code does."""
    counts = []
    for word in value.words:
        word -= word >> 1 & 0x55555555
        word = (word & 0x33333333) + (word >> 2 & 0x33333333)
        counts.append((word + (word >> 4) & 0x0F0F0F0F) * 0x01010101 >> 24)
    return Integer([reduce(add, counts)], value.width)


def _funnel(is_left: bool, high: Integer, low: Integer, amount: Integer) -> Integer:
    width = high.width
    if width == 32 and high.word is low.word:
        return Integer([low.word.ror(-amount.word if is_left else amount.word)], 32)
    count = amount.remainder(amount.like(width), is_signed=False) if width > 1 else amount.like(0)
    if count.number is not None:
        kept = count.number if is_left else width - count.number
        return high.left(kept) | low.right(width - kept)
    if width == 64:  # one bit of the amount chooses the words, and the others shift them
        words, is_far = [*low.words, *high.words], amount.word.bit(5)
        is_upper = is_far.negated() if is_left else is_far
        chosen = [Integer([is_upper.choose(b, a)], 32) for a, b in pairwise(words)]
        parts = (_funnel(is_left, b, a, amount.extended(32)) for a, b in pairwise(chosen))
        return Integer([each.word for each in parts], 64)
    rest = count.like(width - 1) - count  # so that no shift is by the whole width
    if is_left:
        return shift("shl", high, count) | shift("lshr", low.right(1), rest)
    return shift("shl", high.left(1), rest) | shift("lshr", low, count)


def _limit(like: Integer, *, is_signed: bool, is_up: bool = True) -> Integer:
    """Where a result saturates. A signed one goes the way of this value's sign."""
    if not is_signed:
        return like.like(-1 if is_up else 0)
    return like.right(like.width - 1, is_signed=True) ^ like.like((1 << like.width - 1) - 1)


def saturating(name: str, a: Integer, b: Integer) -> Integer:
    is_signed, operate = name[0] == "s", _OPERATIONS.get(name[1:])
    if operate:
        result, overflow = operate(a, b), overflows(operate, is_signed, a, b)
    else:
        result, overflow = (
            shift("shl", a, b),
            loses_bits("shl", "ashr" if is_signed else "lshr", a, b),
        )
    return result.unless(overflow, _limit(a, is_signed=is_signed, is_up=operate is not sub))


def _three_way(sign: str, width: int, a: Integer, b: Integer) -> Integer:
    above, below = (truth(compared(sign + each, a, b)).extended(width) for each in ("gt", "lt"))
    return above - below


_PURE: dict[str, Callable[..., Integer]] = {
    **{name: partial(extreme, predicate) for name, predicate in EXTREMES.items()},
    **{f"{each}.sat": partial(saturating, each) for each in ("sadd", "uadd", "ssub", "usub")},
    "ctpop": _population,
    "bswap": lambda value: value.reversed(8),
    "bitreverse": lambda value: value.reversed(1),
    "fshl": partial(_funnel, True),
    "fshr": partial(_funnel, False),
    "ptrmask": lambda pointer, mask: pointer & mask.extended(32),
}


@cache
def integer_intrinsic(name: str, width: int) -> Operator | None:
    """`name` lacks `llvm.` and the types. `width` is that of its first result."""
    full = f"{name} i{width}"
    if name in _PURE:
        return pure(full, width, _PURE[name])
    if name in ("scmp", "ucmp"):
        return pure(full, width, partial(_three_way, name[0], width))
    if name in ("sshl.sat", "ushl.sat"):
        return Operator(
            full,
            (width,),
            lambda _cpu, a, b: saturating(name[:4], a, b),
            lambda _cpu, a, b: is_too_far(a, b),
        )
    if name.endswith(".with.overflow"):
        operate = _OPERATIONS[name[1:4]]

        def both(_cpu: object, a: Integer, b: Integer) -> Sequence[Integer]:
            return operate(a, b), truth(overflows(operate, name[0] == "s", a, b))

        return Operator(full, (width, 1), both)
    # The second operand of these says whether one value gives poison.
    partial_functions: dict[str, tuple[Callable[..., Integer], int]] = {
        "abs": (absolute, 1 << width - 1),
        "ctlz": (lambda value, _: value.leading_zeros(), 0),
        "cttz": (_trailing_zeros, 0),
    }
    if name not in partial_functions:
        return None
    compute, excluded = partial_functions[name]
    return Operator(
        full,
        (width,),
        lambda _cpu, *operands: compute(*operands),
        lambda _cpu, value, is_poison: is_poison.word & value.equals(value.like(excluded)),
    )
