"""What the IR says that its constant variables hold."""

from backend.ir.reader import Reader
from backend.ir.values import members_in

_LARGEST = 1 << 20  # in bytes


def initial_bytes(reader: Reader, name: str, *, is_big_endian: bool) -> dict[int, int]:
    """By offset, those that are plain numbers."""
    variable = reader.variable(name)
    if not variable or not variable.initial or variable.type.size > _LARGEST:
        return {}
    found: dict[int, int] = {}
    for offset, each in members_in(variable.initial):
        if each.number is not None and each.type.width == 8 * each.type.size:
            data = each.number.to_bytes(each.type.size, "big" if is_big_endian else "little")
            found.update(enumerate(data, offset))
    return found
