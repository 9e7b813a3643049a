"""Saturating arithmetic, and parallel arithmetic on the halves or bytes of a core register."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product

from isa.families.forms import THREE, both, on_registers
from isa.fields.shifters import shift_by_constant, value_of
from isa.processor import Processor
from isa.row import Meaning, Row
from isa.terms.flags import overflow_of
from isa.terms.operators import SIGN
from isa.terms.term import Term
from isa.words import accumulate, lanes, packed, saturated


def _saturate(
    is_signed: bool, cpu: Processor, width: int, word: Term, shift: tuple[int, int]
) -> Term:
    kind, amount = shift
    word = value_of(shift_by_constant(cpu, kind, word, amount))
    result, is_changed = saturated(word, width, is_signed=is_signed)
    accumulate(cpu, "apsr_q", [is_changed])
    return result


def _saturate_halves(is_signed: bool, cpu: Processor, width: int, word: Term) -> Term:
    halves = [
        saturated(half, width, is_signed=is_signed) for half in lanes(word, 16, is_signed=True)
    ]
    accumulate(cpu, "apsr_q", [is_changed for _, is_changed in halves])
    return packed([half for half, _ in halves], 16)


def _saturating_sum(left: Term, right: Term, *, subtracts: bool = False) -> tuple[Term, Term]:
    """An overflow is always in the direction of the left operand's sign."""
    addend, carry = ~right if subtracts else right, left.terms.constant(subtracts)
    total = left + addend + carry
    overflow = overflow_of(total, left, addend, carry)
    return overflow.choose(left.asr(31) ^ SIGN - 1, total), overflow


def _saturating(*, doubles: bool, subtracts: bool) -> Meaning:
    def meaning(cpu: Processor, left: Term, right: Term) -> Term:
        right, overflow = _saturating_sum(right, right) if doubles else (right, cpu.terms.zero)
        result, second_overflow = _saturating_sum(left, right, subtracts=subtracts)
        accumulate(cpu, "apsr_q", [overflow, second_overflow])
        return result

    return meaning


def _whole_words() -> Iterator[Row]:
    for name, width in (("SSAT", "width"), ("USAT", "position")):
        meaning = partial(_saturate, name == "SSAT")
        in_arm, in_thumb = both(
            Row(name, f"r= {width} r saturate if", name.lower() + THREE + "{3}", meaning)
        )
        yield in_arm
        yield replace(
            in_thumb, rules=(lambda values: "cannot shift by 32" if values[3] == 32 else "",)
        )
        syntax, meaning = name.lower() + "16" + THREE, partial(_saturate_halves, name == "SSAT")
        yield from both(Row(name + "16", f"r= {width}:0..15 r if", syntax, meaning))
    for d, name in product(("", "D"), ("ADD", "SUB")):
        doing = _saturating(doubles=d == "D", subtracts=name == "SUB")
        yield from both(on_registers(f"Q{d}{name}", 2, doing))


# What is done in each lane, from the lowest. The last two also exchange the right operand's halves.
_SIGNS = {"ADD16": "++", "SUB16": "--", "ADD8": "++++", "SUB8": "----", "ASX": "-+", "SAX": "+-"}


def _parallel(prefix: str, name: str) -> Meaning:
    """In the prefix, `U` is unsigned, `Q` saturates and `H` halves. The others wrap, and set GE."""
    signs, is_signed = _SIGNS[name], prefix[0] != "U"
    width = 32 // len(signs)

    def is_greater_or_equal(result: Term, sign: str) -> Term:
        return result.bit(width) if sign == "+" and not is_signed else result.bit(31).negated()

    def meaning(cpu: Processor, left: Term, right: Term) -> Term:
        firsts, seconds = (lanes(each, width, is_signed=is_signed) for each in (left, right))
        operands = zip(firsts, signs, seconds[::-1] if "X" in name else seconds, strict=True)
        exact = [
            first + second if sign == "+" else first - second for first, sign, second in operands
        ]
        if "Q" in prefix:
            return packed([saturated(each, width, is_signed=is_signed)[0] for each in exact], width)
        if "H" in prefix:
            return packed([each >> 1 for each in exact], width)
        flags = list(map(is_greater_or_equal, exact, signs))
        cpu.set_register("apsr_ge", packed([flags[8 * byte // width] for byte in range(4)], 1))
        return packed(exact, width)

    return meaning


def _select_bytes(cpu: Processor, first: Term, second: Term) -> Term:
    flags = cpu.register("apsr_ge")
    pairs = enumerate(zip(lanes(first, 8), lanes(second, 8), strict=True))
    return packed([flags.bit(byte).choose(*pair) for byte, pair in pairs], 8)


def _sum_of_differences(cpu: Processor, left: Term, right: Term, *addend: Term) -> Term:
    pairs = zip(lanes(left, 8), lanes(right, 8), strict=True)
    distances = [one.below(other).choose(other - one, one - other) for one, other in pairs]
    return sum([*distances, *addend], cpu.terms.zero)


def _in_lanes() -> Iterator[Row]:
    for prefix, name in product(("S", "U", "Q", "UQ", "SH", "UH"), _SIGNS):
        yield on_registers(prefix + name, 2, _parallel(prefix, name))
    yield on_registers("SEL", 2, _select_bytes)
    yield on_registers("USAD8", 2, _sum_of_differences)
    yield on_registers("USADA8", 3, _sum_of_differences)


def rows() -> Iterator[Row]:
    yield from _whole_words()
    for row in _in_lanes():
        yield from both(row)
