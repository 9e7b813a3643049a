"""What the architecture asks of MVE's VPT blocks and tail-predicated loops."""

from collections.abc import Iterator

from backend.analysis import tail_predication
from backend.analysis.vpt_blocks import OPENINGS, predicate_code, vpt_blocks_in
from backend.mir.instruction import Operation
from backend.mir.model import Block, Function
from backend.verify.faults import BROKEN_CFG, UNENCODABLE, Fault
from isa.fields.vectors import ELSE
from isa.row import OPAQUE

# Only passes that run after the one that forms VPT blocks make these.
_LATE = tail_predication.OPCODES | {"t2DLS", "t2WLS", "t2LE", "t2LEUpdate", "CONSTPOOL_ENTRY"}


def has_vpt_blocks(opcodes: set[str]) -> bool:
    return any(each.startswith(OPENINGS) for each in opcodes)


def vector_faults(
    function: Function, opcodes: set[str], *, needs_vpt_blocks: bool
) -> Iterator[Fault]:
    """Until a pass has formed VPT blocks, a predicated instruction needs none."""
    if "MVE_" not in " ".join(opcodes):
        return
    needs_vpt_blocks = needs_vpt_blocks or has_vpt_blocks(opcodes) or not _LATE.isdisjoint(opcodes)
    for block in function.blocks:
        for index, problem in _vpt_problems(block, needs_vpt_blocks=needs_vpt_blocks):
            message = f"{block.instructions[index].op.opcode} {problem}"
            yield Fault.at(block, index, UNENCODABLE, message, message)
    if not tail_predication.OPCODES.isdisjoint(opcodes):
        for place in tail_predication.places_in(function):
            if problem := tail_predication.problem_at(place):
                message = f"{place.op.opcode} {problem}"
                yield Fault.at(place.block, place.at, BROKEN_CFG, problem, message)


def _vpt_problems(block: Block, *, needs_vpt_blocks: bool) -> Iterator[tuple[int, str]]:
    governed: set[int] = set()
    for start, codes, members in vpt_blocks_in(block):
        governed.update(members)
        if len(members) < len(codes):
            yield start, f"governs {len(codes)} instructions, but its block has {len(members)}"
        for index, code in zip(members, codes, strict=False):
            if problem := _problem_inside(block.instructions[index].op, code):
                yield index, problem
    for index, instruction in enumerate(block.instructions):
        code = predicate_code(instruction.op)
        if code and index not in governed and (needs_vpt_blocks or code == ELSE):
            yield index, "is predicated, but stands outside any VPT block"


def _problem_inside(op: Operation, code: int) -> str:
    if op.row.mask_index is None:
        may_have_a_mask = op.flow is OPAQUE and "vpr" in op.values
        return "" if may_have_a_mask else "cannot stand in a VPT block"
    return "" if predicate_code(op) == code else "has another predicate than its VPT block gives it"
