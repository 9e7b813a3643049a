"""The integer instructions of NEON and MVE lane by lane, in the terms that the IR's lanes have.

Between two forms of machine code it is enough, and far cheaper, to leave most of them
uninterpreted, as their own rows do.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial, reduce
from operator import add
from typing import Any

from backend.ir.model import UnsupportedError
from emulator.code.ir.intrinsics import absolute, extreme, saturating
from emulator.code.ir.operators import compared, truth
from isa.families.mve.kernels import written
from isa.processor import Processor
from isa.row import Row
from isa.terms.integer import Integer
from isa.terms.operators import SIGN
from isa.terms.term import Term
from isa.words import Words

Lanes = list[Integer]
Exact = Callable[..., Any]  # of a row's inputs


def lanes_in(words: Words, width: int) -> Lanes:
    if width >= 32:
        return [Integer(words[at:], width) for at in range(0, len(words), width // 32)]
    return [Integer([word.field(at, width)], width) for word in words for at in range(0, 32, width)]


def words_of(lanes: Sequence[Integer]) -> Words:
    if lanes[0].width > 32:
        return [word for each in lanes for word in each.words]
    return Integer.joined(lanes).words


# Each operation is given `s` or `u`, then its lanes, all as wide as the widest, and then a number.


def _left(sign: str, value: Integer, amount: Integer | int) -> Integer:
    """In a register the amount is a signed byte."""
    if isinstance(amount, int):
        return value.left(amount)
    whole, count = value.extended(max(value.width, 32), is_signed=sign == "s"), amount.word & 0xFF
    if whole.width == 32:
        right = whole.word.asr(-count & 0xFF) if sign == "s" else whole.word >> (-count & 0xFF)
        return Integer([count.bit(7).choose(right, whole.word << count)], value.width)
    back, fill = -count & 0xFF, _right(sign, value, 64)
    left = value.like(0).unless(count.below(64), value.shifted(count, is_left=True))
    shifted = value.shifted(back, is_left=False, is_signed=sign == "s")
    return left.unless(count.bit(7), fill.unless(back.below(64), shifted))


def _right(sign: str, value: Integer, count: int) -> Integer:
    return value.right(count, is_signed=sign == "s")


def _halved(sign: str, a: Integer, b: Integer, rounding: int = 0) -> Integer:
    a, b = (each.extended(2 * each.width, is_signed=sign == "s") for each in (a, b))
    return (a + b + a.like(rounding)).right(1)


def _distance(sign: str, a: Integer, b: Integer) -> Integer:
    return (b - a).unless(compared(sign + "gt", a, b), a - b)


def _clamped(sign: str, value: Integer, to: str = "") -> Integer:
    """To half its width."""
    half, is_to_signed = value.width // 2, (to or sign) == "s"
    value = extreme(sign + "lt", value, value.like((1 << half - is_to_signed) - 1))
    lowest = value.like(-1 << half - 1 if is_to_signed else 0)
    return extreme("sgt", value, lowest) if sign == "s" else value


def _all_if(relation: str, sign: str, a: Integer, b: Integer | None = None) -> Integer:
    predicate = relation if relation in ("eq", "ne") else (sign or "s") + relation
    holds = compared(predicate, a, a.like(0) if b is None else b)
    return truth(holds).extended(a.width, is_signed=True)


_OPERATIONS: dict[str, Callable[..., Integer]] = {
    "ADD ADDL ADDW": lambda _, a, b: a + b,
    "SUB SUBL SUBW": lambda _, a, b: a - b,
    "MUL MULL": lambda _, a, b: a * b,
    "MLA MLAL": lambda _, a, b, c: a + b * c,
    "MLS MLSL": lambda _, a, b, c: a - b * c,
    "MLAS": lambda _, a, b, c: a * b + c,
    "AND": lambda _, a, b: a & b,
    "ORR": lambda _, a, b: a | b,
    "BSP": lambda _, mask, a, b: a & mask | b & ~mask,
    "EOR": lambda _, a, b: a ^ b,
    "BIC": lambda _, a, b: a & ~b,
    "ORN": lambda _, a, b: a | ~b,
    "MVN": lambda _, a: ~a,
    "NEG": lambda _, a: -a,
    "ABS": lambda _, a: absolute(a),
    "CLZ": lambda _, a: a.leading_zeros(),
    "MOVL MOVN": lambda _, a: a,
    "MIN": lambda sign, a, b: extreme(sign + "lt", a, b),
    "MAX": lambda sign, a, b: extreme(sign + "gt", a, b),
    "ABD ABDL": _distance,
    "ABA ABAL": lambda sign, a, b, c: a + _distance(sign, b, c),
    "HADD": _halved,
    "RHADD": partial(_halved, rounding=1),
    "QADD": lambda sign, a, b: saturating(sign + "add", a, b),
    "QSUB": lambda sign, a, b: saturating(sign + "sub", a, b),
    "QNEG": lambda _, a: saturating("ssub", a.like(0), a),
    "QMOVN": _clamped,
    "QMOVUN": partial(_clamped, to="u"),
    "QSHRN": lambda sign, a, count: _clamped(sign, _right(sign, a, count)),
    "QSHRUN": lambda _, a, count: _clamped("s", _right("s", a, count), to="u"),
    "SHL SHLL": _left,
    "SHR SHRN": _right,
    "SRA": lambda sign, a, b, count: a + _right(sign, b, count),
    "ADDHN": lambda _, a, b: (a + b).right(a.width // 2),
    "SUBHN": lambda _, a, b: (a - b).right(a.width // 2),
    "TST": lambda _, a, b: _all_if("ne", "", a & b),
    **{f"C{each.upper()}": partial(_all_if, each) for each in ("eq", "ge", "gt", "le", "lt")},
}
OPERATIONS = {stem: each for stems, each in _OPERATIONS.items() for stem in stems.split()}


def lane_result(stem: str, sign: str, width: int, *operands: Integer | int) -> Integer:
    widest = max(width, *(each.width for each in operands if isinstance(each, Integer)))
    extended = (
        e if isinstance(e, int) else e.extended(widest, is_signed=sign == "s") for e in operands
    )
    return OPERATIONS[stem](sign, *extended).extended(width)


def _in_lanes(stem: str, sign: str, width: int, *operands: Lanes | int) -> Lanes:
    vectors = [each for each in operands if isinstance(each, list)]
    numbers = [each for each in operands if isinstance(each, int)]
    return [lane_result(stem, sign, width, *each, *numbers) for each in zip(*vectors, strict=True)]


def _of_the_sign(stem: str, floats: Words) -> Words:
    return [each ^ SIGN if stem == "NEG" else each & ~SIGN for each in floats]


# NEON.


def _neon(stem: str, sign: str, count: int, width: int, *operands: Words | int) -> Words:
    """Its name says what lanes the result has, and each operand has as many."""
    lanes = (e if isinstance(e, int) else lanes_in(e, 32 * len(e) // count) for e in operands)
    return words_of(_in_lanes(stem, sign, width, *lanes))


def _by_scalar(stem: str, sign: str, count: int, width: int, *operands: Any) -> Words:
    *vectors, scalars, index = operands
    repeated = words_of([lanes_in(scalars, width)[index]] * count)
    return _neon(stem, sign, count, 2 * width if stem[3:] == "L" else width, *vectors, repeated)


def _pairwise(stem: str, sign: str, width: int, *operands: Words) -> Words:
    lanes = lanes_in([word for each in operands for word in each], width)
    return words_of(_in_lanes(stem, sign, width, lanes[::2], lanes[1::2]))


def _long_pairs(sign: str, width: int, *operands: Words) -> Words:
    lanes = lanes_in(operands[-1], width)
    sums = _in_lanes("ADD", sign, 2 * width, lanes[::2], lanes[1::2])
    for each in operands[:-1]:
        sums = _in_lanes("ADD", sign, 2 * width, lanes_in(each, 2 * width), sums)
    return words_of(sums)


def _reversed(span: int, width: int, words: Words) -> Words:
    lanes = lanes_in(words, width)
    return words_of([lanes[at ^ span // width - 1] for at in range(len(lanes))])


def _permuted(stem: str, width: int, first: Words, second: Words) -> list[Words]:
    one, other = lanes_in(first, width), lanes_in(second, width)
    zipped = [each for pair in zip(one, other, strict=True) for each in pair]
    if stem == "ZIP":
        return [words_of(zipped[: len(one)]), words_of(zipped[len(one) :])]
    if stem == "UZP":
        return [words_of((one + other)[at::2]) for at in (0, 1)]
    return [words_of([e for at, e in enumerate(zipped) if at >> 1 & 1 == odd]) for odd in (0, 1)]


def _looked_up(table: Words, indices: Words) -> Words:
    entries, found = lanes_in(table, 8), []
    for index in lanes_in(indices, 8):
        found.append(index.like(0))
        for at, each in enumerate(entries):
            found[-1] = found[-1].unless(index.word.equals(at), each)
    return words_of(found)


def _of_neon(name: str, any_width: int) -> Exact | None:
    if found := re.fullmatch(r"V(AND|ORR|EOR|BIC|ORN|MVN|BSP)([dq])", name):
        return partial(
            _neon, found[1], "u", (64 if found[2] == "d" else 128) // any_width, any_width
        )
    name = name.replace("QMOVNsu", "QMOVUNs")
    if found := re.fullmatch(r"V([A-Z]+)(sl)?([su]?)[iz]?v(\d+)i(\d+)", name):
        stem, is_by_scalar, sign, count, width = found.groups()
        if stem in ("PADDL", "PADAL"):
            return partial(_long_pairs, sign, int(width))
        if stem in OPERATIONS and stem not in ("MVN", "BIC", "ORR"):  # which are of an immediate
            return partial(
                _by_scalar if is_by_scalar else _neon, stem, sign, int(count), int(width)
            )
    elif found := re.fullmatch(r"VNEGs(\d+)[dq]", name):
        width = int(found[1])
        return lambda words: _neon("NEG", "s", 32 * len(words) // width, width, words)
    elif found := re.fullmatch(r"V(NEG|ABS)f(?:32)?[dq]", name):
        return partial(_of_the_sign, found[1])
    elif found := re.fullmatch(r"VP(ADD|MAX|MIN)([isu])(\d+)", name):
        return partial(_pairwise, found[1], found[2], int(found[3]))
    elif found := re.fullmatch(r"VREV(\d+)[dq](\d+)", name):
        return partial(_reversed, int(found[1]), int(found[2]))
    elif found := re.fullmatch(r"V(ZIP|UZP|TRN)[dq](\d+)", name):
        return partial(_permuted, found[1], int(found[2]))
    return _looked_up if name in ("VTBL1", "VTBL2") else None


# MVE. A mask has a bit for each byte.

_PREDICATES = {0: "eq", 1: "ne", 2: "uge", 8: "ugt", 10: "sge", 11: "slt", 12: "sgt", 13: "sle"}


def _vector(operand: Words | Term, width: int) -> Lanes:
    """A core register goes to every lane."""
    if isinstance(operand, Term):
        return [Integer([operand], width)] * (128 // width)
    return lanes_in(operand, width)


def _masked(make: Callable[..., Words], *operands: Any) -> Words:
    """Unless it has an operand for what the mask keeps, that is its first."""
    if not callable(operands[-1]):
        return _masked(make, *operands, lambda: operands[0])
    *inputs, mask, kept = operands
    return written(mask, make(*inputs), kept)


def _mve(stem: str, sign: str, width: int, half: str, *operands: Any) -> Words:
    """One that widens or narrows takes or gives only the `b`ottom or the `t`op of each pair."""
    lanes = [each if isinstance(each, int) else _vector(each, width) for each in operands]
    if not half:
        return words_of(_in_lanes(stem, sign, width, *lanes))
    chosen = slice(half == "t", None, 2)
    if not stem.endswith("N"):
        halves = (each if isinstance(each, int) else each[chosen] for each in lanes)
        return words_of(_in_lanes(stem, sign, 2 * width, *halves))
    result = lanes_in(operands[0], width // 2)
    result[chosen] = _in_lanes(stem, sign, width // 2, *lanes[1:])
    return words_of(result)


def _mask_of(truths: Sequence[Term]) -> Term:
    size = 16 // len(truths)
    return truths[0].terms.sum(truths, [(1 << size) - 1 << at for at in range(0, 16, size)])


def _comparison(width: int, left: Words, right: Words | Term, condition: int, mask: Term) -> Term:
    if condition not in _PREDICATES:
        raise UnsupportedError(f"a comparison of vectors by the condition {condition}")
    holds = map(
        partial(compared, _PREDICATES[condition]), lanes_in(left, width), _vector(right, width)
    )
    return _mask_of([*holds]) & mask


def _first_lanes(width: int, count: Term, mask: Term) -> Term:
    return _mask_of([count.below(at + 1).negated() for at in range(128 // width)]) & mask


def _sum_across(sign: str, width: int, total_width: int, *operands: Any) -> Term | Words:
    """Of the lanes of one vector or the products of two, and then of any total so far."""
    *inputs, mask = operands
    start = [each for each in inputs if isinstance(each, Term)]
    vectors = [lanes_in(each, width) for each in inputs[len(start) :]]
    parts = _in_lanes("MUL" if vectors[1:] else "MOVL", sign, total_width, *vectors)
    parts = [e.like(0).unless(mask.bit(at * width // 8), e) for at, e in enumerate(parts)]
    total = reduce(add, [*parts, Integer(start or [mask.terms.zero], total_width)])
    return total.words if total_width > 32 else total.word


def _extreme_across(
    stem: str, sign: str, width: int, start: Term, words: Words, mask: Term
) -> Term:
    first = Integer([start], width)
    lanes = (
        first.unless(mask.bit(at * width // 8), e) for at, e in enumerate(lanes_in(words, width))
    )
    found = reduce(partial(OPERATIONS[stem], sign), [*lanes, first])
    return found.extended(32, is_signed=sign == "s").word


def _counted(sign: int, width: int, start: Term, step: int, mask: Term, kept: Any) -> Any:
    counts = [Integer([start + sign * step * at], width) for at in range(128 // width)]
    return written(mask, words_of(counts), kept), start + sign * step * len(counts)


def _of_mve(name: str, any_width: int) -> Exact | None:
    name = re.sub(r"VMULL([BT])(.*)", lambda found: f"VMULL{found[2]}{found[1].lower()}h", name)
    name = re.sub(r"(VQSHRN)([bt]h)(.*)", r"\1\3\2", name)
    if found := re.fullmatch(r"VCMP[isu](\d+)r?", name):
        return partial(_comparison, int(found[1]))
    if found := re.fullmatch(r"V(NEG|ABS)f32", name):
        return partial(_masked, partial(_of_the_sign, found[1]))
    if found := re.fullmatch(r"VCTP(\d+)", name):
        return partial(_first_lanes, int(found[1]))
    if found := re.fullmatch(r"V(?:ADD|MLA)(L?)(?:DA)?Va?([su])(\d+)(?:no_acc|acc)?", name):
        return partial(_sum_across, found[2], int(found[3]), 64 if found[1] else 32)
    if found := re.fullmatch(r"V(MAX|MIN)V([su])(\d+)", name):
        return partial(_extreme_across, found[1], found[2], int(found[3]))
    if found := re.fullmatch(r"V([ID])DUPu(\d+)", name):
        return partial(_counted, 1 if found[1] == "I" else -1, int(found[2]))
    if found := re.fullmatch(r"VREV(\d+)_(\d+)", name):
        return partial(_masked, partial(_reversed, int(found[1]), int(found[2])))
    found = re.fullmatch(r"V([A-Z]+)(?:_qr_?|_imm|_by_vec)?(?:([isu])(\d+))?(?:([bt])h)?", name)
    if found and found[1] in OPERATIONS:
        stem, sign, width, half = found.groups("")
        return partial(_masked, partial(_mve, stem, sign, int(width or any_width), half))
    return None


@cache
def in_lanes(row: Row, width: int = 32) -> Row | None:
    """The same row with that meaning, if we have it. Any `width` will do for a bitwise one."""
    name = row.name
    exact = _of_mve(name[4:], width) if name.startswith("MVE_") else _of_neon(name, width)
    if not exact or not row.has_meaning:
        return None

    def meaning(cpu: Processor, *operands: Any) -> Any:
        assert row.meaning
        if "VQ" in name:
            row.meaning(cpu, *operands)  # for the flag that says that it has saturated
        return exact(*operands)

    return replace(row, meaning=meaning, older=row.older and in_lanes(row.older, width))
