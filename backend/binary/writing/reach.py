"""Whether short references still reach. An assembler widens branches, but not these."""

from bisect import bisect_left

from backend.binary.lifting.items import Item
from backend.binary.lifting.walk import RoutineWalk
from isa.row import BRANCH, Flow

_NEAR = 240  # so that a branch surely takes 16 bits
_MOST_PADDING = 6


def _is_narrow(item: Item) -> bool:
    op, statement = item.op, item.statement
    if not op or statement.mnemonic.endswith(".w"):
        return statement.mnemonic.startswith("it")
    if op.flow is BRANCH:
        return abs(item.targets[0] - statement.address) < _NEAR
    return op.row.size == 2


def _reach(item: Item) -> range | None:
    """From the instruction's own address."""
    mnemonic = item.statement.mnemonic
    if item.op and item.op.flow is Flow.ZERO_BRANCH:
        return range(4, 131)
    if mnemonic in ("tbb", "tbh"):
        return range(4, 515 if mnemonic == "tbb" else 1 << 17)
    if not item.place or ":" in item.statement.operands:
        return None
    if mnemonic.startswith("ldrd") or (mnemonic.startswith("adr") and not item.statement.is_thumb):
        return (
            range(-1012, 1020)
            if item.statement.is_thumb or mnemonic[0] == "a"
            else range(-244, 256)
        )
    return range(-1012, 1020) if mnemonic[0] in "vf" else range(-4084, 4092)


def overreach(walk: RoutineWalk) -> dict[str, int]:
    """By their text, the instructions that may not reach, and how far they may have to."""
    items = walk.in_order()
    narrow = [each.statement.address for each in items if walk.is_thumb and _is_narrow(each)]
    found: dict[str, int] = {}
    for item in items:
        if (reach := _reach(item)) is None:
            continue
        start, place = item.statement.address, item.place and walk.image.locate(item.place)
        ends = item.targets or [
            place[1] if place and "=" not in item.statement.operands else start + 4
        ]
        for end in ends:
            span = end - start - 2 * (bisect_left(narrow, end) - bisect_left(narrow, start))
            crosses_data = item.place is not None or item.table is not None or span > _NEAR // 4
            if not (span in reach and span + (_MOST_PADDING if crosses_data else 0) in reach):
                worst = abs(span) if span > 0 or reach[0] < 0 else 1 << 30
                found[item.statement.shown] = max(worst, found.get(item.statement.shown, 0))
    return found
