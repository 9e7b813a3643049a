"""What the IR says that its constant variables hold."""

from backend.ir.reader import Reader
from backend.ir.values import constant_offset, members_in

_LARGEST = 1 << 20  # in bytes


def initial_bytes(reader: Reader, name: str, *, is_big_endian: bool) -> dict[int, int]:
    """By offset, those that are plain numbers."""
    variable = reader.variable(name)
    if not variable or not variable.initial or variable.type.size > _LARGEST:
        return {}
    found: dict[int, int] = {}
    for offset, each in members_in(variable.initial):
        (base, distance), size = constant_offset(each), each.type.size
        if base.number is not None and each.type.width == 8 * size:
            number = (base.number + distance) % 256**size
            data = number.to_bytes(size, "big" if is_big_endian else "little")
            found.update(enumerate(data, offset))
    return found
