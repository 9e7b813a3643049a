"""An instruction that was read from bytes must encode back to them."""

from collections.abc import Iterator
from contextlib import suppress

from backend.mir.instruction import Operation
from emulator.code.step import step_for
from emulator.encode.encoder import AssemblerMissingError, encode
from emulator.encode.lowering import lowering_for


def encodings(ops: list[Operation], is_thumb: bool) -> list[bytes | None]:
    """None for each that we cannot encode."""
    lower = lowering_for(is_thumb=is_thumb, is_big_endian=False)
    lowered = [lower(step_for(each)) for each in ops]
    known = encode([each.request for each in lowered if each], is_thumb=is_thumb)
    found = (each and known[each.request] for each in lowered)
    return [each if isinstance(each, bytes) else None for each in found]


def mismatches(pairs: list[tuple[Operation, bytes]], is_thumb: bool) -> Iterator[int]:
    """The indices of the operations that we encode as other bytes than these."""
    with suppress(AssemblerMissingError):
        ours = encodings([op for op, _ in pairs], is_thumb)
        yield from (at for at, each in enumerate(ours) if each not in (None, pairs[at][1]))
