"""Machine code carries no `volatile`. But an address that is a plain number may be a device's."""

from dataclasses import replace

from backend.binary.pointers import uses_of_pointers
from backend.binary.values import NUMBER, Exact
from backend.mir.instruction import Instruction, Operation
from backend.mir.model import Function
from isa.registers import SP
from isa.row import NEXT

# Where Cortex-M has peripherals and the system's own registers, and where most other chips do.
_DEVICES = range(0x40000000, 0x60000000), range(0xA0000000, 0xFFFF0000)


def _as_volatile(instruction: Instruction) -> Instruction:
    access = f"(volatile {'store' if instruction.op.row.stores else 'load'} unknown-size)"
    return replace(instruction, memory=access)


def _may_be_volatile(op: Operation) -> bool:
    """Whether it is a plain load or store, of neither the stack nor a literal."""
    if op.flow is not NEXT or not (op.row.loads or op.row.stores) or op.row.ordered:
        return False
    address = op.operands[op.row.address_span or slice(op.output_count, None)]
    return "c" not in op.kinds and bool(address and address[0].units & ~SP)


def with_all_volatile(function: Function) -> Function:
    return function.rewritten(lambda e: [_as_volatile(e) if _may_be_volatile(e.op) else e])


def with_volatile_devices(function: Function) -> Function | None:
    """With a mark on each access at a fixed address, or near a device's. None if there is none."""
    uses = uses_of_pointers(function, lambda number: any(number in each for each in _DEVICES))
    sites = {
        site
        for site, pointer, size, _ in uses
        if size and NUMBER in ([pointer.base] if isinstance(pointer, Exact) else pointer)
    }
    marked = function.copy()
    for block in marked.blocks:
        for at, each in enumerate(block.instructions):
            if (block.number, at) in sites and _may_be_volatile(each.op):
                block.instructions[at] = _as_volatile(each)
    return marked if sites else None
