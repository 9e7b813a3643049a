"""Arithmetic that several families share: lanes, 64-bit values, saturation and status bits."""

from collections.abc import Iterable, Sequence

from isa.conditions import C, N, V, Z
from isa.processor import Processor
from isa.terms.flags import carry_of
from isa.terms.term import Term

Words = Sequence[Term]  # a wider value, the least significant word first


def lane(word: Term, lowest: int, width: int, *, is_signed: bool = False) -> Term:
    """Extended to a word."""
    if width == 32:
        return word
    return word.signed_field(lowest, width) if is_signed else word.field(lowest, width)


def lanes(word: Term, width: int, *, is_signed: bool = False) -> list[Term]:
    return [lane(word, lowest, width, is_signed=is_signed) for lowest in range(0, 32, width)]


def packed(parts: Words, width: int) -> Term:
    """The lowest `width` bits of each, side by side, the first lowest."""
    return parts[0].terms.packed(parts, width)


def inserted(word: Term, part: Term, lowest: int, width: int) -> Term:
    mask = (1 << width) - 1
    return word & ~(mask << lowest) | (part & mask) << lowest


def reversed_bytes(word: Term) -> Term:
    return packed(lanes(word, 8)[::-1], 8)


def sign_extended(word: Term) -> Words:
    return word, word.asr(31)


def long_product(left: Term, right: Term, *, is_signed: bool) -> Words:
    return left * right, left.high_product(right, is_signed=is_signed)


def long_sum(first: Words, *others: Words) -> Words:
    """The terms that `adds` and `adc` would give."""
    low, high = first
    for other_low, other_high in others:
        total = low + other_low
        low, high = total, high + other_high + carry_of(total, low, other_low, low.terms.zero)
    return low, high


def clamped(word: Term, lowest: int, highest: int) -> tuple[Term, Term]:
    """The nearest signed number in that range, and whether that is another."""
    is_below, is_above = word.less(lowest), word.terms.constant(highest).less(word)
    return is_below.choose(lowest, is_above.choose(highest, word)), is_below | is_above


def saturated(word: Term, width: int, *, is_signed: bool) -> tuple[Term, Term]:
    """Clamped to what `width` bits can hold."""
    if is_signed:
        return clamped(word, -(1 << width - 1), (1 << width - 1) - 1)
    return clamped(word, 0, (1 << width) - 1)


def accumulate(cpu: Processor, sticky_register: str, bits: Iterable[Term]) -> None:
    word = cpu.register(sticky_register)
    for each in bits:
        word |= each
    cpu.set_register(sticky_register, word)


def set_sign_and_zero(cpu: Processor, result: Term) -> None:
    if cpu.flags_needed & N:
        cpu.set_flag(N, result >> 31)
    cpu.set_flag(Z, result.is_zero())


def flags_word(cpu: Processor) -> Term:
    """NZCV, in the top four bits."""
    return packed([cpu.flag(flag) for flag in (V, C, Z, N)], 1) << 28


def set_flags_from(cpu: Processor, word: Term) -> None:
    for bit, flag in enumerate((V, C, Z, N), 28):
        cpu.set_flag(flag, word.bit(bit))
