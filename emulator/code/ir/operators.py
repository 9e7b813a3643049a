"""What the IR's instructions mean on scalars. On vectors they act lane by lane.

Where a result is poison any value will do, so each meaning gives what ARM code usually does.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial, reduce
from operator import add, and_, mul, or_, sub, xor

from isa.processor import Processor
from isa.terms.integer import Integer
from isa.terms.term import Term


@dataclass(frozen=True, eq=False)
class Operator:
    """Each function is given the processor, and then each operand as an `Integer`.

    Its results are poison if an operand is, or if `poison` holds.
    """

    name: str
    widths: tuple[int, ...]  # of its results
    compute: Callable[..., Integer | Sequence[Integer]]
    poison: Callable[..., Term] | None = None
    # For the few that do not pass poison on. It is given the operands' poison before them, and
    # gives that of the results.
    own_poison: Callable[..., Term] | None = None
    is_defined: Callable[..., Term] | None = None  # or else the program is not
    is_poison_used: bool = False  # whether backends often choose their code by what is poison
    is_only_open: bool = False  # whether `poison` only marks what a run must not rely on
    is_inexact: bool = False  # whether the IR allows other results too


def pure(name: str, width: int, compute: Callable[..., Integer]) -> Operator:
    return Operator(name, (width,), lambda _cpu, *operands: compute(*operands))


def truth(term: Term) -> Integer:
    return Integer([term], 1)


def any_of(checks: Sequence[Callable[..., Term]]) -> Callable[..., Term] | None:
    if not checks:
        return None
    return lambda _cpu, *operands: reduce(or_, (each(*operands) for each in checks))


def overflows(operate: Callable[..., Integer], is_signed: bool, a: Integer, b: Integer) -> Term:
    if operate is mul and a.width == 64 and not is_signed:
        (a_low, a_high), (b_low, b_high) = a.words, b.words
        crossed = a_high * b_low + b_high * a_low
        carries = (crossed + a_low.high_product(b_low, is_signed=False)).below(crossed)
        fit = [
            x.high_product(y, is_signed=False).is_zero()
            for x, y in ((a_high, b_low), (b_high, a_low))
        ]
        return carries | (fit[0] & fit[1] & (a_high.is_zero() | b_high.is_zero())).negated()
    result = operate(a, b)
    if operate is mul or a.width < 32:
        width = 2 * a.width if operate is mul else 32
        exact = operate(*(each.extended(width, is_signed=is_signed) for each in (a, b)))
        if width == 32:
            lowest = -1 << a.width - 1 if is_signed else 0
            return (exact.word - lowest).below(1 << a.width).negated()
        return exact.equals(result.extended(width, is_signed=is_signed)).negated()
    if not is_signed:
        return result.below(a) if operate is add else a.below(b)
    if operate is sub:
        return result.sign ^ a.less(b)
    return ((a ^ result) & (b ^ result)).sign


def shift(opcode: str, value: Integer, amount: Integer) -> Integer:
    return value.shifted(amount.word, is_left=opcode == "shl", is_signed=opcode == "ashr")


def is_too_far(value: Integer, amount: Integer) -> Term:
    return amount.below(amount.like(value.width)).negated()


def loses_bits(there: str, back: str, value: Integer, amount: Integer) -> Term:
    return shift(back, shift(there, value, amount), amount).equals(value).negated()


def _division(opcode: str, name: str, width: int, flags: frozenset[str]) -> Operator:
    is_signed = opcode[0] == "s"
    divide = Integer.quotient if opcode.endswith("div") else Integer.remainder

    def is_defined(_cpu: Processor, a: Integer, b: Integer) -> Term:
        overflow = a.equals(a.like(1 << width - 1)) & b.equals(b.like(-1)) if is_signed else 0
        return (b.is_zero() | overflow).negated()

    def is_inexact(_cpu: Processor, a: Integer, b: Integer) -> Term:
        is_of_bits = (b.number or 0).bit_count() == 1  # so that no sign matters
        return a.remainder(b, is_signed=is_signed and not is_of_bits).is_zero().negated()

    def compute(_cpu: Processor, a: Integer, b: Integer) -> Integer:
        number = b.number
        if "exact" not in flags or not number or b.sign.value:
            return divide(a, b, is_signed=is_signed)
        # To divide exactly by an odd number is to multiply by its inverse.
        twos = (number & -number).bit_length() - 1
        return a.right(twos, is_signed=is_signed) * a.like(pow(number >> twos, -1, 1 << width))

    return Operator(
        name,
        (width,),
        compute,
        is_inexact if "exact" in flags else None,
        is_defined=is_defined,
        is_poison_used="exact" in flags,
    )


_ARITHMETIC = {"add": add, "sub": sub, "mul": mul, "and": and_, "or": or_, "xor": xor}


@cache
def binary(opcode: str, width: int, flags: frozenset[str] = frozenset()) -> Operator:
    name = " ".join([opcode, *sorted(flags), f"i{width}"])
    if opcode[1:] in ("div", "rem"):
        return _division(opcode, name, width, flags)
    checks: dict[str, Callable[..., Term]]
    if operate := _ARITHMETIC.get(opcode):
        checks = {"nuw": partial(overflows, operate, False)}
        checks["nsw"] = partial(overflows, operate, True)
        checks["disjoint"] = lambda a, b: (a & b).is_zero().negated()
        poison = any_of([checks[each] for each in sorted(flags)])
        return Operator(name, (width,), lambda _cpu, a, b: operate(a, b), poison)
    checks = {"nuw": partial(loses_bits, "shl", "lshr"), "nsw": partial(loses_bits, "shl", "ashr")}
    checks["exact"] = partial(loses_bits, opcode, "shl")
    poison = any_of([is_too_far, *(checks[each] for each in sorted(flags))])
    is_exact = "exact" in flags  # as of the distance between two pointers
    return Operator(
        name, (width,), lambda _cpu, a, b: shift(opcode, a, b), poison, is_poison_used=is_exact
    )


_ORDERS: dict[str, Callable[[Integer, Integer], Term]] = {"u": Integer.below, "s": Integer.less}


def compared(predicate: str, a: Integer, b: Integer) -> Term:
    if predicate in ("eq", "ne"):
        return a.equals(b) ^ (predicate == "ne")
    is_less, relation = _ORDERS[predicate[0]], predicate[1:]
    return (is_less(a, b) if relation in ("lt", "ge") else is_less(b, a)) ^ (relation[1] == "e")


@cache
def comparison(flags: frozenset[str]) -> Operator:
    (predicate,) = flags - {"samesign"}
    return Operator(
        " ".join(["icmp", *sorted(flags)]),
        (1,),
        lambda _cpu, a, b: truth(compared(predicate, a, b)),
        (lambda _cpu, a, b: a.sign ^ b.sign) if "samesign" in flags else None,
    )


@cache
def resizing(width: int, *, is_signed: bool, flags: frozenset[str] = frozenset()) -> Operator:
    def is_changed(as_signed: bool, value: Integer) -> Term:
        return value.extended(width).extended(value.width, is_signed=as_signed).equals(value) ^ 1

    checks: dict[str, Callable[..., Term]] = {"nneg": lambda value: value.sign}
    checks |= {"nuw": partial(is_changed, False), "nsw": partial(is_changed, True)}
    return Operator(
        " ".join(["sext" if is_signed else "zext", *sorted(flags), f"to i{width}"]),
        (width,),
        lambda _cpu, value: value.extended(width, is_signed=is_signed),
        any_of([checks[each] for each in sorted(flags)]),
        is_poison_used=width == 1 and bool(flags),
    )


@cache
def exposing(width: int, unknown: range) -> Operator:
    """`ptrtoint` for a run, in which the machine code keeps some objects at other addresses."""
    return Operator(
        f"ptrtoint to i{width}",
        (width,),
        lambda _cpu, pointer: pointer.extended(width),
        lambda _cpu, pointer: (pointer.word - unknown.start).below(len(unknown)),
        is_only_open=True,
    )


@cache
def selection(width: int) -> Operator:
    return Operator(
        "select",
        (width,),
        lambda _cpu, condition, a, b: b.unless(condition.word, a),
        own_poison=lambda _cpu, poisons, condition, *_: (
            poisons[0] | condition.word.choose(*poisons[1:])
        ),
    )


@cache
def element_pointer(scales: tuple[int, ...], flags: frozenset[str]) -> Operator:
    """Of a base, a constant offset, and an index for each scale.

    The objects behind pointers are not known. So of all that `inbounds` promises, only that the
    address does not wrap round is used. `nuw` alone takes offsets as unsigned, and is not used.
    """

    def address(_cpu: Processor, base: Integer, offset: Integer, *indices: Integer) -> Integer:
        word = base.word + offset.word
        for index, scale in zip(indices, scales, strict=True):
            word += index.signed_words[0] * scale
        return Integer([word], 32)

    def wraps(_cpu: Processor, base: Integer, offset: Integer, *indices: Integer) -> Term:
        distance = offset.extended(64, is_signed=True)
        for index, scale in zip(indices, scales, strict=True):
            whole = index.extended(32, is_signed=True).extended(64, is_signed=True)
            distance += whole * distance.like(scale)
        is_backwards = distance.sign if "nuw" in flags else 0
        return (base.extended(64) + distance).words[1].is_zero().negated() | is_backwards

    return Operator(
        " ".join(["getelementptr", *sorted(flags), *map(str, scales)]),
        (32,),
        address,
        wraps if flags & {"inbounds", "nusw"} else None,
    )


@cache
def regrouping(widths: tuple[int, ...], *, is_big_endian: bool) -> Operator:
    """A `bitcast` between vectors: as if it were stored, and loaded as lanes of these widths."""
    order = -1 if is_big_endian else 1

    def compute(_cpu: Processor, *parts: Integer) -> list[Integer]:
        whole, width = Integer.joined(parts[::order]), widths[0]
        return [whole.field(at, width) for at in range(0, whole.width, width)][::order]

    return Operator(f"bitcast {widths} {order}", widths, compute)


@cache
def lane_at(width: int) -> Operator:
    """Of an index, and then all lanes."""

    def chosen(index: Integer, lanes: Sequence[Integer]) -> Integer:
        result = lanes[0]
        for at, each in enumerate(lanes[1 : 1 << min(index.width, 16)], 1):
            result = result.unless(index.equals(index.like(at)), each)
        return result

    def own_poison(_cpu: Processor, poisons: Sequence[Term], index: Integer, *_: Integer) -> Term:
        is_inside = index.extended(64).below(Integer.of(index.terms, len(poisons) - 1, 64))
        return poisons[0] | is_inside.negated() | chosen(index, [*map(truth, poisons[1:])]).word

    return Operator(
        "extractelement", (width,), lambda _cpu, at, *lanes: chosen(at, lanes), None, own_poison
    )


@cache
def membership(cases: tuple[int, ...]) -> Operator:
    """Of the cases of a `switch` that go to one block."""
    return pure(
        f"switch {cases}",
        1,
        lambda value: truth(reduce(or_, (value.equals(value.like(each)) for each in cases))),
    )
