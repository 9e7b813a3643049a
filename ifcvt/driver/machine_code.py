"""The steps of each function, where a side is machine code."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

from backend.errors import InputError
from ifcvt.inputs.machine_code import Lifted, MachineFile, signatures_in
from ifcvt.inputs.model import LeftOut, Omission
from ifcvt.inputs.unread import Unread, read_input

_MOST_NAMED = 5


def informed(before: Unread, after: Unread | None) -> Unread:
    """With what the other side says of signatures, and of the layout of data."""
    if not isinstance(before, Lifted) or after is None:
        return before
    if isinstance(after, Lifted):
        return replace(before, other=after)
    with suppress(InputError):  # which is reported when that side is judged
        return replace(before, hints=tuple(signatures_in(read_input(after)).items()))
    return before


def _holder(functions: Mapping[str, Unread]) -> MachineFile | None:
    first = next(iter(functions.values()), None)
    return first.holder if isinstance(first, Lifted) else None


def differing_data(before: Mapping[str, Unread], after: Mapping[str, Unread]) -> Iterator[LeftOut]:
    """Data may matter although no function refers to it, as a table of vectors does."""
    if (first := _holder(before)) and (second := _holder(after)):
        inventories = first.inventory(), second.inventory()
        old, new = (each.optional | each.required for each in inventories)
        names = [name for name, digest in old.items() if new.get(name, digest) != digest]
        if not any(e.image.hides_data for each in (first, second) for e in each.lifters.values()):
            names += sorted(
                (old.keys() ^ new.keys()) & {e for one in inventories for e in one.required}
            )
        if names:
            listed = ", ".join(names[:_MOST_NAMED]) + (
                " and more" if len(names) > _MOST_NAMED else ""
            )
            yield LeftOut(
                Omission.SKIPPED, first.name, f"we judge only code, and data differs: {listed}"
            )
