"""The build attributes of an ELF file, which say what core and what convention it is for."""

import struct

from backend.binary.image import THUMB1_ARCHITECTURES

CPU_NAME, ARCHITECTURE, PROFILE, FLOAT_ARGUMENTS = 5, 6, 7, 28
_FILE_SCOPE, _COMPATIBILITY = 1, 32
_VENDOR = b"aeabi\0"
_LONGEST_NUMBER = 5
_ARCHITECTURES = THUMB1_ARCHITECTURES | {"8": "6t2", "10": "7", "13": "7em"}
_ARCHITECTURES |= {"14": "8a", "15": "8r", "17": "8m.main", "21": "8.1m.main", "22": "9a"}
_PROFILES = {str(ord(each)): each.lower() for each in "ARM"}

Attributes = dict[int, int | str]


def _number(data: bytes, at: int) -> tuple[int, int]:
    """A number in ULEB128, and the position after it."""
    value = 0
    for index, byte in enumerate(data[at : at + _LONGEST_NUMBER]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, at + index + 1
    raise ValueError


def _values(data: bytes) -> Attributes:
    found: Attributes = {}
    at = 0
    while at < len(data):
        tag, at = _number(data, at)
        is_text = tag in (4, CPU_NAME) or (tag > _COMPATIBILITY and tag % 2)
        if not is_text:
            found[tag], at = _number(data, at)
        if is_text or tag == _COMPATIBILITY:
            end = data.index(0, at)
            found[tag], at = data[at:end].decode("latin-1"), end + 1
    return found


def _parts(data: bytes, order: str, lead: int) -> list[bytes]:
    """Each gives its whole length, after `lead` bytes."""
    parts, at = [], 0
    while at < len(data):
        (length,) = struct.unpack_from(order + "I", data, at + lead)
        if not lead + 4 <= length <= len(data) - at:
            raise ValueError
        parts.append(data[at : at + length])
        at += length
    return parts


def read_attributes(section: bytes, order: str) -> Attributes:
    """Those of the whole file. Damage raises `ValueError` or `struct.error`."""
    found: Attributes = {}
    for vendor in _parts(section[1:], order, 0):
        if vendor.startswith(_VENDOR, 4):
            for scope in _parts(vendor[4 + len(_VENDOR) :], order, 1):
                if scope[0] == _FILE_SCOPE:
                    found |= _values(scope[5:])
    return found


def architecture_of(number: object, profile: object) -> str:
    """From the values of `ARCHITECTURE` and `PROFILE`. Empty if they are not known."""
    name = _ARCHITECTURES.get(str(number), "")
    if name == "7":
        name += _PROFILES.get(str(profile), "")
    return name and "armv" + name
