"""What the IR says that its constant variables hold."""

from backend.ir.model import Special, Value
from backend.ir.reader import Reader
from backend.ir.types import Type

_LARGEST = 1 << 20  # in bytes


def members_in(value: Value, offset: int = 0) -> list[tuple[int, Value]]:
    """The scalars of a constant, with their offsets."""
    type_, content = value
    if isinstance(content, list):
        places = (type_.member(at)[0] for at in range(type_.length))
        return [
            one
            for at, each in zip(places, content, strict=True)
            for one in members_in(each, offset + at)
        ]
    return [(at, Value(each, content)) for at, each in type_.scalars(offset)]


def _is_in_bytes(type_: Type) -> bool:
    return type_.width == 8 * type_.size


def initial_bytes(reader: Reader, name: str, *, is_big_endian: bool) -> dict[int, int]:
    """By offset, those that are plain numbers."""
    variable = reader.variable(name)
    if not variable or not variable.initial or variable.type.size > _LARGEST:
        return {}
    found: dict[int, int] = {}
    for offset, each in members_in(variable.initial):
        if (
            each.number is not None
            and _is_in_bytes(each.type)
            and each.content is not Special.UNDEF
        ):
            data = each.number.to_bytes(each.type.size, "big" if is_big_endian else "little")
            found.update(enumerate(data, offset))
    return found
