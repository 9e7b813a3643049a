"""The inverse of each field's `show`: a pattern for its plain text, and the values that it spells.

A reader raises `ValueError` or `KeyError` for text that has no values.
"""

import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

from backend.binary.instructions.spelling import CONDITIONS
from isa.fields import field_for
from isa.fields.addresses import SUBTRACT_MODE2, SUBTRACT_MODE3
from isa.fields.field import Value
from isa.fields.shifters import ASR, LSL, NO_SHIFT, RRX, SHIFT_NAMES
from isa.operand_rules import Spacing
from isa.terms.operators import signed

_R = r"(?:r\d+|sp|lr|pc)"
_N = r"#-?\d+"
_SHIFT = r"(?:, (?:(?:lsl|lsr|asr|ror) #\d+|rrx))"
_KINDS = {name: kind for kind, name in SHIFT_NAMES.items()}


class FieldReader(NamedTuple):
    pattern: str  # without groups of its own
    read: Callable[[str], Sequence[Value]]


def _name(text: str) -> Sequence[Value]:
    return (text,)


def _signed(text: str) -> int:
    if not -(2**31) <= (value := int(text[1:])) < 2**32:
        raise ValueError(text)
    return signed(value)


def _number(convert: Callable[[int], int] = int) -> FieldReader:
    return FieldReader(_N, lambda text: (convert(_signed(text)),))


def _over(scale: int) -> Callable[[int], int]:
    def divided(value: int) -> int:
        if value % scale:
            raise ValueError(value)
        return value // scale

    return divided


def _right(amount: int) -> int:
    if not 0 < amount <= 32:
        raise ValueError(amount)
    return amount % 32


def _shift(text: str) -> tuple[int, int]:
    """Of `lsl #2`, `rrx` or nothing. A shift by 0 is none."""
    name, _, amount = text.partition(" #")
    if name == "rrx":
        return RRX, 0
    if not name or amount == "0":
        return NO_SHIFT, 0
    return _KINDS[name], _right(int(amount)) if name in ("lsr", "asr") else _below(32, int(amount))


def _below(limit: int, value: int) -> int:
    if not 0 <= value < limit:
        raise ValueError(value)
    return value


def _shifted(text: str) -> Sequence[Value]:
    register, _, rest = text.partition(", ")
    kind, amount = _shift(rest)
    return register, (kind or LSL) | amount << 3


def _shifted_by(text: str) -> Sequence[Value]:
    register, name, amount = text.replace(",", "").split()
    return register, amount, _KINDS[name]


def _mode2(text: str) -> Sequence[Value]:
    sign = SUBTRACT_MODE2 if text.startswith(("-", "#-")) else 0
    if text[0] == "#":
        return "", sign | _below(4096, abs(_signed(text)))
    register, _, rest = text.lstrip("-").partition(", ")
    kind, amount = _shift(rest)
    return register, kind << 13 | sign | amount


def _mode3(text: str, scale: int = 1) -> Sequence[Value]:
    sign = SUBTRACT_MODE3 if text.startswith(("-", "#-")) else 0
    if text[0] == "#":
        return "", sign | _below(256, _over(scale)(abs(_signed(text))))
    return text.lstrip("-"), sign


def _address(
    offset: str, read: Callable[[str], Sequence[Value]], optional: bool = True
) -> FieldReader:
    def with_base(text: str) -> Sequence[Value]:
        base, _, rest = text[1:-1].partition(", ")
        return base, *read(rest or "#0")

    return FieldReader(rf"\[{_R}(?:, (?:{offset})){'?' if optional else ''}\]", with_base)


def _scaled(scale: int) -> FieldReader:
    return _address(_N, lambda text: (_over(scale)(_signed(text)),))


def _index(text: str) -> Sequence[Value]:
    register, _, amount = text.partition(", lsl #")
    return register, int(amount or 0)


def _bits(text: str) -> Sequence[Value]:
    lowest, width = (_below(33, int(each[1:])) for each in text.split(", "))
    return (signed(~_below(2**32, (1 << width) - 1 << lowest)),)


def _saturate(text: str) -> Sequence[Value]:
    kind, amount = _shift(text[2:])
    return ((32 if kind == ASR else 0) | amount,)


def _doubles(text: str) -> Sequence[Value]:
    first, second = map(int, re.findall(r"\d+", text))
    if second != first + 1:
        raise ValueError(text)
    return (f"d{first}_d{second}" if first % 2 else f"q{first // 2}",)


def _spaced(count: int, stride: int, lanes: str = "") -> FieldReader:
    """MIR names just the first of three or four, and both of two."""

    def read(text: str) -> Sequence[Value]:
        names = re.findall(r"d\d+", text)
        if names != Spacing(range(count), stride).following(names[0]):
            raise ValueError(text)
        return ("_".join(names) if count == 2 else names[0],)

    return FieldReader(r"\{" + ", ".join([r"d\d+" + re.escape(lanes)] * count) + r"\}", read)


def _aligned(text: str) -> Sequence[Value]:
    base, _, bits = text[1:-1].partition(":")
    return base, _over(8)(int(bits or 0))


def _listed(member: str) -> FieldReader:
    return FieldReader(rf"\{{{member}(?:, {member})*\}}", lambda text: text[1:-1].split(", "))


def _by_search(
    word: str, count: int, pattern: str, key: Callable[[str], object] = str
) -> FieldReader:
    """For a field with few values: show them all, and look the text up."""

    @cache
    def shown() -> dict[object, int]:
        field = field_for(word)
        values = field.limits[0] if field.limits else range(count)
        valid = [
            e for e in values if isinstance(e, int) and not (field.problem and field.problem(e))
        ]
        return {key(field.show(each)): each for each in reversed(valid)}

    return FieldReader(pattern, lambda text: (shown()[key(text)],))


def _element(word: str, width: int) -> FieldReader:
    return _by_search(word, 1 << 13, _N, lambda text: int(text[1:], 0) % 2**width)


_STATUS_NAMES = {"apsr_nzcvq": "cpsr_f", "apsr_g": "cpsr_s", "apsr_nzcvqg": "cpsr_fs"}
_STATUS_NAMES |= {"cpsr": "cpsr_fc", "spsr": "spsr_fc", "apsr": "cpsr_f"}


def _status_key(text: str) -> object:
    register, _, parts = _STATUS_NAMES.get(text, text).partition("_")
    return register, frozenset(parts)


_REGISTER = FieldReader(_R, _name)
_MODE2, _MODE3 = rf"{_N}|-?{_R}{_SHIFT}?", rf"{_N}|-?{_R}"

READERS: dict[str, FieldReader] = {
    **dict.fromkeys("r any nopc low sp lr r|stack by".split(), _REGISTER),
    **{bank: FieldReader(bank + r"\d+", _name) for bank in "sdq"},
    **dict.fromkeys("imm imm8 imm16 arm_const t2_const offset left position".split(), _number()),
    "breakpoint": _number(),
    "r|zr": FieldReader(_R + "|zr", _name),
    "imm*4": _number(_over(4)),
    "right": _number(_right),
    "width": _number(lambda width: width - 1),
    "fraction16": _number(lambda bits: 16 - bits),
    "fraction32": _number(lambda bits: 32 - bits),
    "number": FieldReader(r"\d+", lambda text: (int(text),)),
    "condition": FieldReader("[a-z]{2}", lambda text: (CONDITIONS[text],)),
    "bits": FieldReader(f"{_N}, {_N}", _bits),
    "shifted": FieldReader(_R + _SHIFT, _shifted),
    "shifted_by": FieldReader(f"{_R}, (?:lsl|lsr|asr|ror) {_R}", _shifted_by),
    "lsl": FieldReader(r"(?:, lsl #\d+)?", lambda text: (_shift(text[2:])[1],)),
    "asr": FieldReader(r", asr #[1-9]\d*", lambda text: (_shift(text[2:])[1],)),
    "rotate": FieldReader(r"(?:, ror #\d+)?", lambda text: (_over(8)(int(text[7:] or 0)),)),
    "saturate": FieldReader(r"(?:, (?:lsl|asr) #\d+)?", _saturate),
    "pair": FieldReader(f"{_R}, {_R}", lambda text: (text.replace(", ", "_"),)),
    "[r]": _address("#0", lambda _: ()),
    "[r+i]": _scaled(1),
    "[r,i]": _scaled(1),
    "[r+2i]": _scaled(2),
    "[r+4i]": _scaled(4),
    "[r+r]": _address(_R, _name, optional=False),
    "[r+r<<i]": _address(rf"{_R}(?:, lsl #\d+)?", _index, optional=False),
    "[mode2]": _address(rf"-?{_R}{_SHIFT}?", _mode2, optional=False),
    "[mode3]": _address(_MODE3, _mode3),
    "[mode5]": _address(_N, lambda text: _mode3(text, 4)[1:]),
    "[mode5h]": _address(_N, lambda text: _mode3(text, 2)[1:]),
    "mode2": FieldReader(_MODE2, _mode2),
    "mode3": FieldReader(_MODE3, _mode3),
    "post_imm8": FieldReader(_N, lambda text: (int(_mode3(text)[1]) ^ SUBTRACT_MODE3,)),
    "post_register": FieldReader(f"-?{_R}", lambda text: (text.lstrip("-"), int(text[0] != "-"))),
    "[aligned]": FieldReader(rf"\[{_R}(?::\d+)?\]", _aligned),
    "step": FieldReader(f"!|, {_R}", lambda text: (text[2:],)),
    "list": _listed(_R),
    "slist": _listed(r"s\d+"),
    "dlist": _listed(r"d\d+"),
    "list+apsr": _listed(f"(?:{_R}|apsr)"),
    "slist+vpr": _listed(r"(?:s\d+|vpr)"),
    "dlist+vpr": _listed(r"(?:d\d+|vpr)"),
    "{d}": FieldReader(r"\{d\d+\}", lambda text: (text[1:-1],)),
    "{d[]}": FieldReader(r"\{d\d+\[\]\}", lambda text: (text[1:-3],)),
    "{dd}": FieldReader(r"\{d\d+, d\d+\}", _doubles),
    "{dd[]}": FieldReader(r"\{d\d+\[\], d\d+\[\]\}", _doubles),
    "dd@02": _spaced(2, 2),
    "dd@02[]": _spaced(2, 2, "[]"),
    "d@012": _spaced(3, 1),
    "d@0123": _spaced(4, 1),
    "float": _by_search("float", 256, r"#[-+\d.e]+", lambda text: float(text[1:])),
    **{f"element{width}": _element(f"element{width}", width) for width in (8, 16, 32, 64)},
    **{f"element{width}+bare": _element(f"element{width}+bare", width) for width in (8, 16)},
    "element32+ones": _element("element32+ones", 32),
    "status_mask": _by_search("status_mask", 32, r"\w+", _status_key),
    "special": _by_search("special:0..255", 256, r"\w+"),
    "special_written": _by_search("special_written:2048..4095", 4096, r"\w+"),
    "enable": _by_search("enable", 4, "i[de]"),
    "interrupts": _by_search("interrupts", 8, "[aif]+", lambda text: "".join(sorted(text))),
}
