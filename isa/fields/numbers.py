"""Immediates, conditions and symbols."""

import struct
from collections.abc import Callable, Sequence
from typing import Any

from isa.conditions import AL, NAMES
from isa.fields.field import PLACE, Field, read_word, show_word
from isa.processor import Processor
from isa.terms.operators import WORD, signed
from isa.terms.term import Term


def _word(name: str, convert: Callable[[int], int], *limits: range) -> Field:
    """It decodes to a constant term."""
    return Field(
        name,
        ("i",),
        lambda value: show_word(convert(value)),
        lambda cpu, values, at: cpu.terms.constant(convert(values[at])),
        limits,
    )


def number(
    name: str, show: Callable[[int], str], convert: Callable[[int], Any] = int, **more: Any
) -> Field:
    """It decodes to a Python value, such as a bit's position."""
    return Field(name, ("i",), show, lambda _cpu, values, at: convert(values[at]), **more)


def _part(cpu: Processor, _values: Sequence[Any], at: int) -> Term:
    return cpu.part_of(at, cpu.read(at)[0])


def _pc_at_label(cpu: Processor, values: Sequence[Any], at: int) -> Term:
    return cpu.label(values[at]) + (4 if cpu.is_thumb else 8)


def _part_from_label(cpu: Processor, values: Sequence[Any], at: int) -> Term:
    return cpu.part_of(at, cpu.read(at)[0] - _pc_at_label(cpu, values, at + 1))


def _holds(cpu: Processor, values: Sequence[Any], at: int) -> Term:
    return cpu.holds(values[at]) if 0 <= values[at] < AL else cpu.terms.one


def _condition(name: str, kinds: tuple[str, ...], limit: range) -> Field:
    return Field(
        name, kinds, lambda code, *_: NAMES[code], _holds, (limit,), variant=lambda code, *_: code
    )


def _bit_field(inverted_mask: int) -> tuple[int, int]:
    """The mask, and its lowest bit."""
    mask = ~inverted_mask & WORD
    return mask, max((mask & -mask).bit_length() - 1, 0)


def _bit_field_problem(inverted_mask: int) -> str:
    mask, lowest = _bit_field(inverted_mask)
    is_one_run = mask and mask >> lowest == (1 << mask.bit_count()) - 1
    return "" if is_one_run else "has a bit field that is not contiguous"


def _show_bit_field(inverted_mask: int) -> str:
    if problem := _bit_field_problem(inverted_mask):
        raise ValueError(problem)
    mask, lowest = _bit_field(inverted_mask)
    return f"#{lowest}, #{mask.bit_count()}"


def _float(packed: int) -> float:
    """A sign, three bits of exponent and four of fraction."""
    size = (16 + (packed & 15)) / 16 * 2.0 ** ((packed >> 4 & 7 ^ 4) - 3)
    return -size if packed & 0x80 else size


def float_bits(value: float, width: int) -> int:
    return int.from_bytes(struct.pack("<" + {16: "e", 32: "f", 64: "d"}[width], value), "little")


def _element(width: int, modes: Sequence[int]) -> Field:
    """A NEON immediate: a byte, and above it a mode that says how it makes up an element."""

    def element(packed: int) -> int:
        mode, byte = packed >> 8, packed & 0xFF
        if width == 64:
            return sum(0xFF << 8 * place for place in range(8) if byte >> place & 1)
        if mode in (12, 13):
            return (byte + 1 << 8 * (mode - 11)) - 1  # ones are shifted in
        return byte << 4 * (mode & 6) % width

    def problem(packed: int) -> str:
        return "" if packed >> 8 in modes else f"has no encoding for the immediate {packed}"

    return number("element", lambda packed: f"#{element(packed):#x}", element, problem=problem)


def _show_status_mask(mask: int) -> str:
    parts = "".join(letter for letter, bit in zip("fsxc", (8, 4, 2, 1), strict=True) if mask & bit)
    return f"{'spsr' if mask & 16 else 'cpsr'}_{parts}"


def _show_interrupts(mask: int) -> str:
    return "".join(each for each, bit in zip("aif", (4, 2, 1), strict=True) if mask & bit) or "none"


_PROGRAM_STATUS = ("apsr", "iapsr", "eapsr", "xpsr")
_BANKED = {8: "msp", 9: "psp", 10: "msplim", 11: "psplim", 16: "primask", 17: "basepri"}
_BANKED |= {19: "faultmask", 20: "control"}
SPECIAL = dict(enumerate(_PROGRAM_STATUS)) | {5: "ipsr", 6: "epsr", 7: "iepsr", 18: "basepri_max"}
SPECIAL |= _BANKED | {128 + code: name + "_ns" for code, name in _BANKED.items()} | {152: "sp_ns"}


def _show_special(packed: int) -> str:
    return SPECIAL.get(packed & 0xFF, str(packed & 0xFF))


def _show_special_written(packed: int) -> str:
    parts = packed >> 10 & 3 if packed & 0xFF < len(_PROGRAM_STATUS) else 0
    return _show_special(packed) + ("", "_g", "_nzcvq", "_nzcvqg")[parts]


_BYTE, _HALF = (range(256),), (range(65536),)

FIELDS = {
    "imm": _word("imm", int),
    "imm*4": _word("imm*4", lambda value: 4 * value),
    # Either may be a part of an address.
    "imm8": Field("imm", ("i" + PLACE,), show_word, _part, _BYTE),
    "imm16": Field("imm16", ("i" + PLACE,), show_word, _part, _HALF),
    "imm16-label": Field("imm16", (PLACE, "i"), lambda half, _: show_word(half), _part_from_label),
    "offset": Field(
        "offset",
        ("i",),
        lambda value: f"#{signed(value)}",
        lambda cpu, values, at: cpu.terms.constant(values[at]),
    ),
    "number": number("number", str),
    "position": number("imm", show_word, lambda bit: bit & 31, limits=(range(32),)),
    "width": number(
        "imm+1", lambda less: show_word(less + 1), lambda less: less % 32 + 1, limits=(range(32),)
    ),
    "bits": number("bits", _show_bit_field, _bit_field, problem=_bit_field_problem),
    "float": number("float", lambda packed: f"#{_float(packed):e}", _float, limits=_BYTE),
    "fraction16": number("fraction", lambda rest: f"#{16 - rest}", limits=(range(17),)),
    "fraction32": number("fraction", lambda rest: f"#{32 - rest}", limits=(range(32),)),
    "element8": _element(8, [14]),
    "element16": _element(16, [8, 10]),
    # LLVM also gives MVE's `vmov` a bare byte, and leaves the mode to the opcode.
    "element8+bare": _element(8, [14, 0]),
    "element16+bare": _element(16, [8, 10, 0]),
    "element32": _element(32, [0, 2, 4, 6]),
    "element32+ones": _element(32, [0, 2, 4, 6, 12, 13]),
    "element64": _element(64, [30]),
    "select": _condition("select", ("i", "Fn"), range(AL + 1)),
    "condition": _condition("condition", ("i",), range(AL)),
    "status_mask": number(
        "status_mask", _show_status_mask, limits=(range(1, 32),), variant=int, example=(12,)
    ),
    "breakpoint": number("imm", show_word, variant=bool),
    "special": number("special", _show_special, limits=(range(4096),), variant=int),
    "special_written": number(
        "special",
        _show_special_written,
        limits=(range(0x400, 4096),),
        variant=int,
        example=(0xC00,),
    ),
    "enable": number("enable", lambda code: "id" if code & 1 else "ie", limits=(range(2, 4),)),
    "interrupts": number("interrupts", _show_interrupts, limits=(range(8),)),
    "block": Field("block", ("b",), str, read_word),
    "table": Field("table", ("j",), str, read_word),
    "symbol": Field("symbol", ("sxi",), str, read_word),
    "value": Field("value", ("i" + PLACE,), str, read_word),
    # It decodes to what `pc` reads as there. Its text is a small fixed address, so that layout
    # cannot change a value.
    "label": Field("label", ("i",), lambda label: show_word(4 * (label % 63 + 1)), _pc_at_label),
}
