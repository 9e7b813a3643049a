"""Where tail predication is in force: from a DLSTP or a WLSTP until its LETP ends, or an LCTP.

There, a vector instruction acts on only as many elements as `lr` says are left.
"""

from collections.abc import Iterator
from typing import NamedTuple

from backend.analysis.dataflow import solve
from backend.mir.instruction import Operation
from backend.mir.model import Block, Function
from isa.row import CALL, EXITS, Flow

# The width of the elements that each counts.
STARTS = {f"MVE_{kind}LSTP_{width}": width for kind in "DW" for width in (8, 16, 32, 64)}
LOOP_END, CLEAR = "MVE_LETP", "MVE_LCTP"
OPCODES = frozenset({*STARTS, LOOP_END, CLEAR})
_NONE = frozenset({0})


class TailState(NamedTuple):
    block: Block
    at: int
    op: Operation
    widths: frozenset[int]  # of the elements, on the ways that lead here; 0 for no predication


def _widths_after(op: Operation, widths: frozenset[int]) -> frozenset[int]:
    """If it does not branch."""
    if op.opcode in STARTS:
        return frozenset({STARTS[op.opcode]})
    if op.opcode == LOOP_END:
        return _NONE
    if op.opcode == CLEAR:
        return widths | _NONE if op.uses else _NONE
    return widths


def places_in(function: Function) -> Iterator[TailState]:
    """Every instruction, in order."""
    positions = {block.number: position for position, block in enumerate(function.blocks)}
    entered = {block.number: _NONE for block in function.blocks if block.is_address_taken}
    entered |= dict.fromkeys((function.blocks[0].number, *function.landing_pads()), _NONE)

    def onward(number: int, widths: frozenset[int]) -> list[tuple[int, frozenset[int]]]:
        block, *following = function.blocks[positions[number] : positions[number] + 2]
        edges = []
        for op in (each.op for each in block.instructions):
            tables = (function.jump_tables.get(each, ()) for each in op.jump_tables)
            targets = [to for each in tables for to in each] if op.flow is Flow.TABLE else op.blocks
            edges += [(target, widths) for target in targets if target in positions]
            widths = _widths_after(op, widths)
        if block.reaches_its_end:
            edges += [(each.number, widths) for each in following]
        return edges

    entered = solve(entered, onward, frozenset.union)
    for block in function.blocks:
        widths = entered.get(block.number, _NONE)
        for at, instruction in enumerate(block.instructions):
            yield TailState(block, at, instruction.op, widths)
            widths = _widths_after(instruction.op, widths)


def problem_at(place: TailState) -> str:
    """Worded to follow the opcode. Empty if there is none."""
    op, widths = place.op, place.widths
    if op.opcode == LOOP_END and 0 in widths:
        return "may be reached where no DLSTP or WLSTP has begun tail predication"
    if widths == _NONE:
        return ""
    if op.flow is CALL or (op.flow in EXITS and op.flow is not Flow.TRAP):
        return "leaves the function while tail predication is in force"
    if op.opcode in ("t2LE", "t2LEUpdate"):
        return "faults, since tail predication is in force"
    if len(widths) > 1 and (op.opcode == LOOP_END or op.row.mask_index is not None):
        return "is reached with different kinds of tail predication"
    return ""
