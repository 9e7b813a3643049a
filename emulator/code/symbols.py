"""Which symbols are shown to name distinct objects. Any other may be an alias, or mark a place."""

from backend.binary.provenance import provenance_of
from backend.mir.model import Function


def extent_of(symbol: str, function: Function) -> int:
    """How many bytes from there belong to no other symbol that has an extent."""
    if provenance := provenance_of(function):
        return provenance.extents.get(symbol, 0)
    return function.ir.module.size_of_variable("@" + symbol) if function.ir else 0
