"""Multiplication and division, the DSP extension's included."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import product

from isa.conditions import N, Z
from isa.families.forms import THREE, both, narrow, on_registers
from isa.processor import Processor
from isa.row import Meaning, Mode, Row
from isa.terms.operators import SIGN
from isa.terms.term import Term
from isa.words import (
    Words,
    accumulate,
    lane,
    lanes,
    long_product,
    long_sum,
    set_sign_and_zero,
    sign_extended,
)

Products = Callable[[Term, Term], Words]  # signed words, which are to be added up


def _long(name: str, meaning: Meaning) -> Row:
    """It adds to the 64 bits in its two outputs."""
    row = on_registers(name, 2, meaning, outputs=2)
    return replace(row, signature="r= r= r r r r if", tied=((0, 4), (1, 5)))


def _multiply_long(is_signed: bool, _cpu: Processor, left: Term, right: Term, *old: Term) -> Words:
    result = long_product(left, right, is_signed=is_signed)
    return long_sum(result, old) if old else result


def _with_flags(meaning: Meaning) -> Meaning:
    def setting_flags(cpu: Processor, *operands: Term) -> Term | Words:
        result: Term | Words = meaning(cpu, *operands)
        if cpu.sets_flags and isinstance(result, Term):
            set_sign_and_zero(cpu, result)
        elif cpu.sets_flags and not isinstance(result, Term):
            cpu.set_flag(N, result[1] >> 31)
            cpu.set_flag(Z, (result[0] | result[1]).is_zero())
        return result

    return setting_flags


def _multiply(_cpu: Processor, left: Term, right: Term) -> Term:
    return left * right


def _umaal(cpu: Processor, left: Term, right: Term, *addends: Term) -> Words:
    result = long_product(left, right, is_signed=False)
    return long_sum(result, *[(each, cpu.terms.zero) for each in addends])


def _basic() -> Iterator[Row]:
    with_flags_in_arm = [
        on_registers("MUL", 2, _multiply),
        on_registers("MLA", 3, lambda _cpu, left, right, addend: addend + left * right),
    ]
    for sign in "SU":
        meaning = partial(_multiply_long, sign == "S")
        with_flags_in_arm += [on_registers(sign + "MULL", 2, meaning, 2)]
        with_flags_in_arm += [_long(sign + "MLAL", meaning)]
    for row in with_flags_in_arm:
        assert row.meaning
        yield replace(row, name="t2" + row.name, mode=Mode.THUMB)
        row = replace(row, signature=row.signature + " set", meaning=_with_flags(row.meaning))
        yield replace(row, mode=Mode.ARM)
        yield replace(row, name=row.name + "v5", mode=Mode.ARM)
    yield narrow("tMUL", "r= set r r if", "mul" + THREE, _with_flags(_multiply), tied=((0, 3),))
    for row in (
        on_registers("MLS", 3, lambda _cpu, left, right, minuend: minuend - left * right),
        _division("SDIV", is_signed=True),
        _division("UDIV", is_signed=False),
        _long("UMAAL", _umaal),
    ):
        yield from both(row)


def _division(name: str, *, is_signed: bool) -> Row:
    row = on_registers(name, 2, lambda _cpu, left, right: left.quotient(right, is_signed=is_signed))
    return replace(row, divides=True)


def _upper_word(*, rounds: bool, subtracts: bool = False) -> Meaning:
    def meaning(cpu: Processor, left: Term, right: Term, addend: Term | int = 0) -> Term:
        low, high = long_product(left, right, is_signed=True)
        if subtracts:
            borrow = cpu.terms.constant(SIGN if rounds else 0).below(low)
            return -high - borrow + addend
        return high + addend + (low >> 31 if rounds else 0)

    return meaning


def _of_halves(first: str, second: str) -> Products:
    """`B` is an operand's bottom half, `T` its top half, and `W` all of it."""

    def half(word: Term, which: str) -> Term:
        return lane(word, 16 if which == "T" else 0, 16, is_signed=True)

    def products(left: Term, right: Term) -> Words:
        if first != "W":
            return [half(left, first) * half(right, second)]
        low, high = long_product(left, half(right, second), is_signed=True)
        return [low >> 16 | high << 16]  # the upper 32 of 48 bits

    return products


def _dual(*, subtracts: bool, exchanges: bool) -> Products:
    def products(left: Term, right: Term) -> Words:
        bottom, top = lanes(left, 16, is_signed=True)
        first, second = lanes(right, 16, is_signed=True)[:: -1 if exchanges else 1]
        return [bottom * first - top * second] if subtracts else [bottom * first, top * second]

    return products


def _sum(products: Products, cpu: Processor, left: Term, right: Term, *addend: Term) -> Term:
    """It wraps round, and sets Q if it does."""
    parts = [*products(left, right), *addend]
    if len(parts) == 1:
        return parts[0]
    low, high = long_sum(*map(sign_extended, parts))
    accumulate(cpu, "apsr_q", [high.equals(low.asr(31)).negated()])
    return low


def _sum_long(products: Products, _cpu: Processor, left: Term, right: Term, *old: Term) -> Words:
    return long_sum(old, *map(sign_extended, products(left, right)))


def _dsp() -> Iterator[Row]:
    for ending, rounds in (("", False), ("R", True)):
        yield on_registers("SMMUL" + ending, 2, _upper_word(rounds=rounds))
        yield on_registers("SMMLA" + ending, 3, _upper_word(rounds=rounds))
        yield on_registers("SMMLS" + ending, 3, _upper_word(rounds=rounds, subtracts=True))
    for first, second in product("BTW", "BT"):
        products = _of_halves(first, second)
        yield on_registers(f"SMUL{first}{second}", 2, partial(_sum, products))
        yield on_registers(f"SMLA{first}{second}", 3, partial(_sum, products))
        if first != "W":
            yield _long(f"SMLAL{first}{second}", partial(_sum_long, products))
    for how, x in product("AS", ("", "X")):
        products = _dual(subtracts=how == "S", exchanges=x == "X")
        yield on_registers(f"SMU{how}D{x}", 2, partial(_sum, products))
        yield on_registers(f"SML{how}D{x}", 3, partial(_sum, products))
        yield _long(f"SML{how}LD{x}", partial(_sum_long, products))


def rows() -> Iterator[Row]:
    yield from _basic()
    for row in _dsp():
        yield from both(row)
