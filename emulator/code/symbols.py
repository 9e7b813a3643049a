"""Addresses and contents for what a function refers to but does not contain.

They depend only on names and contents, never on layout, so both sides of a pair get the same.
"""

import re
import struct
from contextlib import suppress
from functools import lru_cache
from zlib import crc32

from backend.mir.operands import Operand

TABLES = 0x6A000000  # each word of a jump table holds its own address
TABLE_SIZE = 0x40000
_GLOBALS = 0x20000000
_STACK_OBJECTS = 0x7F800000

_OFFSET = re.compile(r"(.*?)(?: ([+-]) (\d+))?")
_INTEGER = re.compile(r"i(?:8|16|32|64) (-?\d{1,40})")
_FLOAT = re.compile(r"(float|double) (0x[0-9A-Fa-f]{1,16}|-?\d+(?:\.\d*)?(?:e[+-]?\d+)?)")
_TYPED_POINTER = re.compile(r'[^@]*\* (@(?:[\w.$-]+|"[^"]*"))')
_ESCAPE = re.compile(r"\\(?:\\|([0-9A-Fa-f]{2}))")


def _hash(text: str) -> int:
    return crc32(text.encode(errors="surrogateescape"))


@lru_cache(maxsize=1 << 14)
def canonical(text: str) -> str:
    """One spelling for a symbol or a constant, which llc may print otherwise than it was given."""
    if integer := _INTEGER.fullmatch(text):
        kind = text.partition(" ")[0]
        return f"{kind} {int(integer[1]) % 2 ** int(kind[1:])}"
    if number := _FLOAT.fullmatch(text):
        return f"{number[1]} {_double_bits(number[2]):#018x}"
    if pointer := _TYPED_POINTER.fullmatch(text):
        text = "ptr " + pointer[1]  # pointers have had no type since LLVM 15
    return re.sub(r'"([^"]*)"', lambda at: _unquoted(at[1]), text) if '"' in text else text


def _double_bits(number: str) -> int:
    if number.startswith("0x"):
        return int(number, 16)
    return int.from_bytes(struct.pack("<d", float(number)), "little")


def _unquoted(name: str) -> str:
    if re.fullmatch(r"[\w.$-]+", name):
        return name
    return '"' + _ESCAPE.sub(lambda at: _escaped(int(at[1] or "5C", 16)), name) + '"'


def _escaped(code: int) -> str:
    return chr(code) if 32 <= code < 127 and chr(code) not in '"\\' else f"\\{code:02X}"


def block_name(block_address_operand: str) -> str:
    return block_address_operand.partition("%ir-block.")[2].rpartition(")")[0]


def block_address(name: str) -> int:
    return address_of("%ir-block." + name)


def address_of(name: str) -> int:
    if name.startswith("blockaddress("):
        return block_address(block_name(name))
    return _GLOBALS + (_hash(name) & 0xFFFFF) * 256


def stack_object_address(name: str) -> int:
    return _STACK_OBJECTS + (_hash(name) & 0xFFF) * 1024


def table_entry(address: int, length: int) -> int:
    """Which entry a jump-table branch to this address selects."""
    return address % TABLE_SIZE // 4 % length


def value_of(operand: Operand, constant: str) -> int:
    """The number that an operand stands for. `constant` is as for a `Step`."""
    match = _OFFSET.fullmatch(f"{operand.value}{operand.suffix if operand.kind != 'i' else ''}")
    assert match
    if operand.kind == "i":
        value = int(operand.value)
    elif operand.kind == "j":
        value = TABLES + int(operand.value) % 64 * TABLE_SIZE
    else:
        value = address_of(constant if operand.kind in "bc" else canonical(match[1]))
    value += int(match[2] + match[3]) if match[2] else 0
    if "lo16" in operand.prefix:
        return value & 0xFFFF
    return value >> 16 & 0xFFFF if "hi16" in operand.prefix else value & 0xFFFFFFFF


def contents_of(constant: str) -> int:
    """The bits of a constant-pool entry. One that is not a plain number gets made-up bits."""
    if integer := _INTEGER.fullmatch(constant):
        return int(integer[1]) % 2**64
    if number := _FLOAT.fullmatch(constant):
        double = _double_bits(number[2]).to_bytes(8, "little")
        with suppress(OverflowError):
            single = (
                struct.pack("<f", *struct.unpack("<d", double)) if number[1] == "float" else b""
            )
            return int.from_bytes(single or double, "little")
    return address_of(constant.removeprefix("ptr ")) | _hash(constant) << 32
