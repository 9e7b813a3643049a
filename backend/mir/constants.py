"""Constant-pool entries and symbols, read for what they hold and not for how they are spelt."""

import re
from contextlib import suppress
from functools import lru_cache
from typing import Literal, NamedTuple

from backend.ir.model import BlockAddress, Special, Value
from backend.ir.types import (
    NAME,
    UNREADABLE,
    unquoted,
)
from backend.ir.values import ValueReader, constant_offset, members_in

BLOCK_PREFIX = "%ir-block."  # the symbol of a block's address is this and `Block.ir_name`
UNNAMED = "<unnamed"  # so begins the symbol of an address that LLVM prints no name for
MAX_SIZE = 1 << 16  # in bytes; a larger constant is not read

_LONGEST_LOAD = 16  # the size that we give a constant whose type we cannot read
_OFFSET = re.compile(r"(.*?)(?: ([+-]) (\d{1,40}))?", re.DOTALL)
_BLOCK_ADDRESS = re.compile(rf"blockaddress\(@{NAME}, %(?:ir-block\.)?({NAME})\)")
_TARGET_SPECIFIC = re.compile(
    r"(%bb\.\d+|(?!\d)[^\s()@<\[{]*?)(?:\((\w+)\))?(?:-\(LPC(\d{1,9})\+(\d)(-\.)?\))?"
)
_UNTYPED_INTEGER = re.compile(r"-?\d{1,10}")


class Address(NamedTuple):
    """`modifier(symbol) + offset`, less the address of `pc_label` and `pc_adjust` if it has one."""

    symbol: str
    offset: int = 0
    modifier: str = ""  # `GOT_PREL`, `tpoff` and the like
    pc_label: int | None = None
    pc_adjust: int = 0  # how far ahead `pc` reads at that label
    adds_own_address: bool = False  # the address of the entry itself is added


class Constant(NamedTuple):
    pieces: tuple[int | Address, ...]  # what a load of each word gives; zeros pad the last
    size: int  # in bytes


@lru_cache(maxsize=1 << 14)
def symbol_name(operand_text: str) -> tuple[str, int]:
    """The name and offset in `@g + 4`, `&g`, `@"g"`, `<mcsymbol g>` or a `blockaddress`."""
    match = _OFFSET.fullmatch(operand_text)
    assert match
    name, offset = match[1], int(match[2] + match[3]) if match[2] else 0
    if block := _BLOCK_ADDRESS.fullmatch(name):
        return BLOCK_PREFIX + unquoted(block[1]), offset
    if name.startswith("<mcsymbol "):
        return unquoted(name[10:-1]), offset
    return unquoted(name[1:] if name.startswith(("@", "&")) else name), offset


@lru_cache(maxsize=1 << 14)
def parse_constant(text: str, is_big_endian: bool = False) -> Constant:
    """Each word of what we cannot read is the address of a symbol that is named after the text."""
    text = text.strip()
    # A dump leaves out the type.
    if text.startswith(("@", "blockaddress(")):
        text = "ptr " + text
    elif _UNTYPED_INTEGER.fullmatch(text) and -(2**31) <= int(text) < 2**32:
        text = "i32 " + text
    elif entry := _TARGET_SPECIFIC.fullmatch(text):
        return Constant((_target_specific(entry),), 4)
    tokens, size = ValueReader(text), _LONGEST_LOAD
    with suppress(*UNREADABLE):
        kind = tokens.read_type()
        if 0 < kind.size <= MAX_SIZE:
            size = kind.size
            words = _words(tokens.read_value(kind), "big" if is_big_endian else "little")
            if not tokens.peek():
                return Constant(words, size)
    spelling = re.sub(r'@"([-\w.$]+)"', r"@\1", " ".join(text.split()))
    return Constant(tuple(Address(f"{spelling}[{n}]") for n in range(-(-size // 4))), size)


def _target_specific(entry: re.Match[str]) -> Address:
    name, modifier, label, adjust, own_address = entry.groups("")
    # LLVM prints no name for a block address or a numbered global. Its label tells it from others.
    name = name or f"{UNNAMED} {label}>"
    pc_label = int(label) if label else None
    return Address(name, 0, modifier, pc_label, int(adjust or 0), bool(own_address))


def _words(constant: Value, order: Literal["little", "big"]) -> tuple[int | Address, ...]:
    data = bytearray(constant.type.size + -constant.type.size % 4)
    addresses: dict[int, Address] = {}
    for at, member in members_in(constant):
        value, size = _scalar(member), member.type.size
        if isinstance(value, Address) and size == 4 and at % 4 == 0:
            addresses[at] = value
        elif isinstance(value, int) and member.type.width == 8 * size:
            data[at : at + size] = (value % 256**size).to_bytes(size, order)
        else:
            raise ValueError(value)
    return tuple(
        addresses.get(at) or int.from_bytes(data[at : at + 4], order)
        for at in range(0, len(data), 4)
    )


def _scalar(value: Value) -> int | Address:
    base, offset = constant_offset(value)
    if isinstance(base.content, Special):  # the assembly printer emits zeros for each
        return offset
    if isinstance(base.content, int):
        return base.content + offset
    if isinstance(base.content, BlockAddress):
        return Address(BLOCK_PREFIX + base.content.label[1:], offset)
    if not base.name.startswith("@"):
        raise ValueError(base)
    return Address(base.name[1:], offset)
