"""The addresses that runs give to what a function refers to. They depend on names alone."""

from zlib import crc32

from emulator.code import places
from emulator.code.places import Base, Place

TABLES = range(0x6A000000, 0x6B000000)
ENTRY_BIAS = 0x01A50000  # each word of a jump table holds its own address plus this
TABLE_SIZE = 0x40000
CONSTANTS, CONSTANT_SIZE = range(0x64000000, 0x68000000), 64
_GLOBALS = 0x20000000
SYMBOLS = range(_GLOBALS, 0x40000000)
GOT = range(0x50000000, 0x60000000, 256)


def _hash(text: str) -> int:
    return crc32(text.encode(errors="surrogateescape")) & 0xFFFFF


def label_address(number: int, *, is_thumb: bool) -> int:
    """So that `pc` would read there as the small constant that stands in the label's place."""
    return 4 * (number % 63 + 1) - (4 if is_thumb else 8)


def base_address(base: Base, *, is_thumb: bool) -> int:
    """The address that runs give to a base outside the stack."""
    if base.kind == places.LABEL:
        return label_address(int(base.name), is_thumb=is_thumb)
    if base.kind == places.TABLE:
        return TABLES.start + int(base.name) % 64 * TABLE_SIZE
    if base.kind == places.CONSTANT:
        return CONSTANTS.start + _hash(base.name) * CONSTANT_SIZE
    if symbol := places.held_by(base):
        return base_address(symbol, is_thumb=is_thumb) - _GLOBALS + GOT.start
    sigil = "%ir-block." if base.kind == places.BLOCK else "@"
    return _GLOBALS + _hash(sigil + base.name + base.modifier) * 256


def address_of(place: Place, *, is_thumb: bool) -> int:
    address = base_address(place.base, is_thumb=is_thumb) + place.offset
    if place.less_label is not None:
        address -= label_address(place.less_label, is_thumb=is_thumb)
    return address % 2**32


def constant_bytes(content: str, *, is_thumb: bool, is_big_endian: bool) -> bytes:
    words = (
        each if isinstance(each, int) else address_of(each, is_thumb=is_thumb)
        for each in places.words_of_constant(content, is_big_endian=is_big_endian)
    )
    return b"".join(each.to_bytes(4, "big" if is_big_endian else "little") for each in words)


def got_entry(address: int, *, is_big_endian: bool) -> int:
    """Its bytes, the first lowest."""
    data = (address - GOT.start + _GLOBALS).to_bytes(4, "big" if is_big_endian else "little")
    return int.from_bytes(data, "little")


def table_entry(address: int, table: Place, *, enters: bool) -> int:
    """Which entry a jump selects: by the address or distance that it holds, or by its own."""
    start = address_of(table, is_thumb=False)
    firsts = (start,) if enters else (start + ENTRY_BIAS, 2 * start + ENTRY_BIAS)
    return min((address - each) % 2**32 for each in firsts) // 4
