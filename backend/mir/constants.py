"""Constant-pool entries and symbols, read for what they hold and not for how they are spelt."""

import re
from contextlib import suppress
from functools import lru_cache
from typing import Literal, NamedTuple

from backend.ir.types import (
    NAME,
    POINTER,
    UNREADABLE,
    Tokens,
    Type,
    float_bits,
    unescaped,
    unquoted,
)

BLOCK_PREFIX = "%ir-block."  # the symbol of a block's address is this and `Block.ir_name`
MAX_SIZE = 1 << 16  # in bytes; a larger constant is not read

_LONGEST_LOAD = 16  # the size that we give a constant whose type we cannot read
_OFFSET = re.compile(r"(.*?)(?: ([+-]) (\d{1,40}))?", re.DOTALL)
_BLOCK_ADDRESS = re.compile(rf"blockaddress\(@{NAME}, %(?:ir-block\.)?({NAME})\)")
_TARGET_SPECIFIC = re.compile(
    r"(%bb\.\d+|(?!\d)[^\s()@<\[{]*?)(?:\((\w+)\))?(?:-\(LPC(\d{1,9})\+(\d)(-\.)?\))?"
)
_UNTYPED_INTEGER = re.compile(r"-?\d{1,10}")
_ZEROS = ("zeroinitializer", "null", "undef", "poison")  # the assembly printer emits zeros for all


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
    tokens, size = Tokens(text), _LONGEST_LOAD
    with suppress(*UNREADABLE):
        kind = tokens.read_type()
        if 0 < kind.size <= MAX_SIZE:
            size = kind.size
            image = _Image(tokens, size, "big" if is_big_endian else "little")
            image.read(kind, 0)
            if not tokens.peek():
                return Constant(image.words(), size)
    spelling = re.sub(r'@"([-\w.$]+)"', r"@\1", " ".join(text.split()))
    return Constant(tuple(Address(f"{spelling}[{n}]") for n in range(-(-size // 4))), size)


def _target_specific(entry: re.Match[str]) -> Address:
    name, modifier, label, adjust, own_address = entry.groups("")
    # LLVM prints no name for a block address or a numbered global. Its label tells it from others.
    name = name or f"<unnamed {label}>"
    pc_label = int(label) if label else None
    return Address(name, 0, modifier, pc_label, int(adjust or 0), bool(own_address))


class _Image:
    """The memory that one constant fills."""

    def __init__(self, tokens: Tokens, size: int, order: Literal["little", "big"]) -> None:
        self.tokens, self.order = tokens, order
        self.bytes = bytearray(size + -size % 4)
        self.addresses: dict[int, Address] = {}

    def words(self) -> tuple[int | Address, ...]:
        return tuple(
            self.addresses.get(at) or int.from_bytes(self.bytes[at : at + 4], self.order)
            for at in range(0, len(self.bytes), 4)
        )

    def read(self, kind: Type, at: int) -> None:
        tokens = self.tokens
        if tokens.accept(*_ZEROS):
            return
        if not kind.members:
            self._put(_scalar(tokens, kind), kind, at)
        elif tokens.accept("splat"):
            tokens.expect("(")
            element = tokens.read_type()
            value = _scalar(tokens, element)
            tokens.expect(")")
            for index in range(kind.length):
                self._put(value, element, at + kind.member(index)[0])
        elif tokens.peek().startswith('c"'):
            data = unescaped(tokens.take()[2:-1])
            if len(data) != kind.size:
                raise ValueError(data)
            self.bytes[at : at + kind.size] = data
        else:
            is_packed = tokens.take() == "<" and kind.kind == "struct" and tokens.accept("{")
            for index in range(kind.length):
                offset, member = kind.member(index)
                if tokens.read_type() != member:
                    raise ValueError(member)
                self.read(member, at + offset)
                tokens.accept(",")
            if not tokens.accept(">", "]", "}") or (is_packed and not tokens.accept(">")):
                raise ValueError(kind)

    def _put(self, value: int | Address, kind: Type, at: int) -> None:
        if isinstance(value, int):
            data = (value % (1 << 8 * kind.size)).to_bytes(kind.size, self.order)
            self.bytes[at : at + kind.size] = data
        elif kind.size == 4 and at % 4 == 0:
            self.addresses[at] = value
        else:
            raise ValueError(value)


def _scalar(tokens: Tokens, kind: Type) -> int | Address:
    word = tokens.take()
    if word in _ZEROS:
        return 0
    if word[0] == "@":
        return Address(unquoted(word[1:]))
    if word == "blockaddress":
        _, _, _, block, _ = (tokens.take() for _ in range(5))
        return Address(BLOCK_PREFIX + unquoted(block[1:]))
    if word == "getelementptr":
        return _element_address(tokens)
    if word in ("bitcast", "ptrtoint", "inttoptr"):
        tokens.expect("(")
        source = tokens.read_type()
        value = _scalar(tokens, source)
        tokens.expect("to")
        if tokens.read_type().size != source.size:
            raise ValueError(word)
        tokens.expect(")")
        return value
    return int(word) if kind.kind == "integer" else _float_bits(word, kind.kind)


def _element_address(tokens: Tokens) -> int | Address:
    indexed = tokens.read_indexed_type()
    tokens.expect(",")
    tokens.read_type()
    base, offset = _scalar(tokens, POINTER), 0
    while tokens.accept(","):
        tokens.accept("inrange")
        tokens.read_type()
        step, indexed = indexed.member(int(tokens.take()))
        offset += step
    tokens.expect(")")
    return base + offset if isinstance(base, int) else base._replace(offset=base.offset + offset)


def _float_bits(word: str, kind: str) -> int:
    if kind == "ptr":
        raise ValueError(word)
    return float_bits(word, kind)
