"""Machine code carries no `volatile`. But an address that is a plain number may be a device's."""

import re

from backend.analysis.dataflow import solve
from backend.mir.instruction import Instruction, Operation
from backend.mir.model import Function
from isa.conditions import AL
from isa.registers import CORE_UNITS, SP
from isa.row import NEXT

# Where Cortex-M has peripherals and the system's own registers, and where most other chips do.
_DEVICES = range(0x40000000, 0x60000000), range(0xA0000000, 0xFFFF0000)
_MAKES_ADDRESSES = re.compile(r"(t2?)?(MOV|ADD|SUB|ORR).*")


def _sets_a_device_address(op: Operation, constants: dict[int, str]) -> bool:
    if "c" in op.kinds:
        word = re.fullmatch(r"i32 (-?\d+)", constants[int(op.values[op.kinds.index("c")])])
        number = int(word[1]) if word else 0
    elif "MOV" in op.opcode and "i" in op.opcode:
        half = op.values[1 + ("MOVT" in op.opcode)]
        number = half << 16 * ("MOVT" in op.opcode) if isinstance(half, int) else 0
    else:
        return False
    return any(number % 2**32 in each for each in _DEVICES)


def _base_of(op: Operation) -> int:
    """Of a load or a store."""
    spans = [span for field, span in op.row.spans if field.name[0] == "["]
    named = op.operands[spans[0]] if spans else op.operands[op.output_count :]
    return named[0].units & ~SP if named else 0


def _as_volatile(instruction: Instruction) -> Instruction:
    access = f"(volatile {'store' if instruction.op.row.stores else 'load'} unknown-size)"
    return instruction._replace(memory=access)


def _base_of_access(op: Operation) -> int:
    """Nothing for any other instruction, or for an access of the stack."""
    is_access = op.flow is NEXT and (op.row.loads or op.row.stores) and not op.row.ordered
    return _base_of(op) if is_access and "c" not in op.kinds else 0


def with_all_volatile(function: Function) -> Function:
    marked = function.copy()
    for block in marked.blocks:
        block.instructions = [
            _as_volatile(each) if _base_of_access(each.op) else each for each in block.instructions
        ]
    return marked


def with_volatile_devices(function: Function) -> Function | None:
    """With each access marked whose base may be such a number. None if there is none."""
    ops = {each.op for each in function.instructions()}
    sources = {op for op in ops if _sets_a_device_address(op, function.constants)}
    if not sources:
        return None
    marked = function.copy()
    blocks = {each.number: each for each in marked.blocks}
    accesses: set[tuple[int, int]] = set()

    def onward(number: int, held: int) -> list[tuple[int, int]]:
        for index, op in enumerate(each.op for each in blocks[number].instructions):
            if base := _base_of_access(op) & held:
                accesses.add((number, index))
            is_derived = op in sources or (op.uses & held and _MAKES_ADDRESSES.fullmatch(op.opcode))
            if op.condition == AL:
                held &= ~(op.defs | op.clobbers) | (base if op.row.tied else 0)
            if is_derived:
                held |= op.defs & CORE_UNITS
        return [(each, held) for each in blocks[number].successors]

    solve(dict.fromkeys(blocks, 0), onward, int.__or__)
    for number, index in accesses:
        blocks[number].instructions[index] = _as_volatile(blocks[number].instructions[index])
    return marked if accesses else None
