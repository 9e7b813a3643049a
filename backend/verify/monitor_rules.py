"""A store between an exclusive load and its exclusive store may clear the monitor every time.

The M profile's monitor does not look at plain stores. Elsewhere the loop may then never end.
"""

from collections.abc import Iterator

from backend.analysis.dataflow import solve
from backend.mir.model import Block, Function
from backend.verify.faults import BROKEN_FRAME, Fault
from isa.cores import Feature
from isa.table import row_for

_Place = tuple[int, int]  # a block's number, and an index in it


def _spills_until_stored(function: Function, start: Block, index: int) -> list[Fault]:
    """On the paths from an exclusive load."""
    blocks, faults = {each.number: each for each in function.blocks}, []
    slots = {name for name, each in function.frame.objects.items() if each.is_spill_slot}

    def onward(place: _Place, spill: Fault | None) -> list[tuple[_Place, Fault | None]]:
        block, first = blocks[place[0]], place[1]
        for at, each in enumerate(block.instructions[first:], first):
            if each.op.row.is_exclusive:
                if each.op.row.stores and spill:
                    faults.append(spill)
                return []
            if any(e.stores and e.base in slots for e in each.memory_operands):
                message = "a spill between exclusive accesses may keep their loop from ending"
                spill = Fault.at(block, at, BROKEN_FRAME, "monitor", message)
        return [((each, 0), spill) for each in block.successors if each in blocks]

    solve({(start.number, index + 1): None}, onward, lambda old, new: old or new)
    return faults


def monitor_faults(before: Function, after: Function, opcodes: set[str]) -> Iterator[Fault]:
    """Of the allocator. At -O0, code that has its own exclusive accesses stores there anyway."""
    if not before.has_virtual_registers or not any(row_for(e).is_exclusive for e in opcodes):
        return
    if Feature.ARM_STATE & after.target.lacking or before.frame.objects:
        return
    for block in after.blocks:
        for index, each in enumerate(block.instructions):
            if each.op.row.is_exclusive and each.op.row.loads and not each.op.row.stores:
                yield from _spills_until_stored(after, block, index)
