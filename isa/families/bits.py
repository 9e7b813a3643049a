"""Instructions that pick, extend, insert, reverse or count bits."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

from isa.cores import Feature
from isa.families.forms import IN_PLACE, THREE, TWO, both, copy, narrow, on_registers, thumb
from isa.processor import Processor
from isa.row import Guard, Meaning, Row
from isa.terms.term import Term
from isa.words import Words, inserted, lane, lanes, packed, reversed_bytes


def set_top_half(_cpu: Processor, old: Term, half: Term) -> Term:
    return inserted(old, half, 16, 16)


def _halves() -> Iterator[Row]:
    move_top = partial(Row, syntax="movt {0}, {2}", meaning=set_top_half, tied=IN_PLACE)
    yield Row("MOVi16", "r= imm16 if", "movw" + TWO, copy)
    yield move_top("MOVTi16", "r= r imm16 if")
    yield Row("MOVi16_ga_pcrel", "r= imm16-label", "movw" + TWO, copy, copyable=False)
    yield move_top("MOVTi16_ga_pcrel", "r= r imm16-label", copyable=False)
    yield Row(
        "PKHBT",
        "r= r r lsl if",
        "pkhbt {0}, {1}, {2}{3}",
        lambda _cpu, bottom, top, amount: bottom & 0xFFFF | top << amount & 0xFFFF0000,
    )
    yield Row(
        "PKHTB",
        "r= r r asr if",
        "pkhtb {0}, {1}, {2}{3}",
        lambda _cpu, top, bottom, amount: top & 0xFFFF0000 | bottom.asr(amount) & 0xFFFF,
    )


def _insert(_cpu: Processor, old: Term, source: Term, bits: tuple[int, int]) -> Term:
    mask, lowest = bits
    return inserted(old, source, lowest, mask.bit_count())


def _extract(is_signed: bool, _cpu: Processor, word: Term, lowest: int, width: int) -> Term:
    return lane(word, lowest, width, is_signed=is_signed)


def _field_fits(values: Sequence[Any]) -> str:
    return "has a bit field that runs past bit 31" if values[2] + values[3] > 31 else ""


def _bit_fields() -> Iterator[Row]:
    in_place = partial(Row, tied=IN_PLACE)
    yield in_place("BFC", "r= r bits if", "bfc {0}, {2}", lambda _cpu, old, bits: old & ~bits[0])
    yield in_place("BFI", "r= r r bits if", "bfi {0}, {2}, {3}", _insert)
    for sign in "SU":
        syntax, meaning = sign.lower() + "bfx {0}, {1}, {2}, {3}", partial(_extract, sign == "S")
        yield Row(sign + "BFX", "r= r position width if", syntax, meaning, rules=(_field_fits,))


def _extending(size: str, *, is_signed: bool) -> tuple[Meaning, Meaning]:
    """Without an addend, and with one. `B16` extends a byte into each half."""

    def parts(word: Term, rotation: int) -> list[Term]:
        width = 16 if size == "H" else 8
        if rotation + width > 32:
            word, rotation = word.ror(rotation), 0
        starts = (rotation, rotation ^ 16) if size == "B16" else (rotation,)
        return [lane(word, start, width, is_signed=is_signed) for start in starts]

    def extend(_cpu: Processor, word: Term, rotation: int = 0) -> Term:
        return packed(parts(word, rotation), 16) if size == "B16" else parts(word, rotation)[0]

    def extend_and_add(_cpu: Processor, addend: Term, word: Term, rotation: int) -> Term:
        if size != "B16":
            return addend + parts(word, rotation)[0]
        return packed(list(map(Term.__add__, lanes(addend, 16), parts(word, rotation))), 16)

    return extend, extend_and_add


def _extensions() -> Iterator[Row]:
    for sign, size in product("SU", ("B", "H", "B16")):
        extend, extend_and_add = _extending(size, is_signed=sign == "S")
        name, adding = f"{sign}XT{size}", f"{sign}XTA{size}"
        yield from both(Row(name, "r= r rotate if", name.lower() + TWO + "{2}", extend))
        syntax = adding.lower() + THREE + "{3}"
        yield from both(Row(adding, "r= r r rotate if", syntax, extend_and_add))
        if size != "B16":
            yield narrow("t" + name, "r= r if", name.lower() + TWO, extend)


def _swapped(word: Term, distance: int, mask: int) -> Term:
    """The bits of the mask change places with those that are `distance` above them."""
    return word >> distance & mask | (word & mask) << distance


def reverse_bits(_cpu: Processor, word: Term) -> Term:
    for distance, mask in ((1, 0x55555555), (2, 0x33333333), (4, 0x0F0F0F0F)):
        word = _swapped(word, distance, mask)
    return reversed_bytes(word)


BYTE_ORDERS: dict[str, Meaning] = {
    "REV": lambda _cpu, word: reversed_bytes(word),
    "REV16": lambda _cpu, word: _swapped(word, 8, 0x00FF00FF),
    "REVSH": lambda _cpu, word: _swapped(word, 8, 0xFF).signed_field(0, 16),
}


def _crc(polynomial: int, width: int, _cpu: Processor, remainder: Term, data: Term) -> Term:
    remainder ^= lane(data, 0, width)
    for _ in range(width):
        remainder = remainder >> 1 ^ (remainder & 1) * polynomial
    return remainder


def _whole_words() -> Iterator[Row]:
    yield on_registers("CLZ", 1, lambda _cpu, word: word.leading_zeros())
    yield on_registers("RBIT", 1, reverse_bits)
    yield from (on_registers(name, 1, meaning) for name, meaning in BYTE_ORDERS.items())
    for name, polynomial in (("CRC32", 0xEDB88320), ("CRC32C", 0x82F63B78)):
        for size, width in (("B", 8), ("H", 16), ("W", 32)):
            row = on_registers(name + size, 2, partial(_crc, polynomial, width))
            yield replace(row, signature="r= r r", guard=Guard.FORBIDDEN)


def _long_left(low: Term, high: Term, amount: Term) -> Words:
    """A shift by a negative amount gives 0, so no choice is needed."""
    return low << amount, high << amount | low >> 32 - amount | low << amount - 32


def _long_right(low: Term, high: Term, amount: Term, *, is_signed: bool) -> Words:
    shifted = high.asr if is_signed else high.__rshift__
    within_a_word = low >> amount | high << 32 - amount
    return amount.below(32).choose(within_a_word, shifted(amount - 32)), shifted(amount)


def _long_shift(name: str, _cpu: Processor, low: Term, high: Term, operand: Term) -> Words:
    """The amount is a signed byte. A negative one shifts the other way."""
    amount = operand.signed_field(0, 8) * (1 if name == "LSLL" else -1)
    left = _long_left(low, high, amount)
    right = _long_right(low, high, -amount, is_signed=name == "ASRL")
    return list(map(amount.less(0).choose, right, left))


def _long_shifts() -> Iterator[Row]:
    """They come with MVE, but work on two core registers."""
    for opcode in ("ASRLi", "ASRLr", "LSLLi", "LSLLr", "LSRL"):
        name, amount = opcode[:4], "r" if opcode.endswith("r") else "imm:1..32"
        yield thumb(
            "MVE_" + opcode,
            f"r=!:even r=!:odd r r {amount} if",
            name.lower() + " {0}, {1}, {4}",
            partial(_long_shift, name),
            tied=((0, 2), (1, 3)),
            extension=Feature.MVE,
        )


def rows() -> Iterator[Row]:
    for row in (*_halves(), *_bit_fields(), *_whole_words()):
        yield from both(row)
    yield from _extensions()
    yield from _long_shifts()
    for name, meaning in BYTE_ORDERS.items():
        yield narrow("t" + name, "r= r if", name.lower() + TWO, meaning)
