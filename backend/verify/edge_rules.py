"""Successor lists against branches, jump tables and fall-through; the place of terminators."""

from collections.abc import Iterator

from backend.mir.model import Block, Function
from backend.verify.faults import BROKEN_CFG, Fault
from isa.conditions import AL
from isa.row import BRANCH, NO_CODE, TERMINATORS, Flow


def control_flow_faults(function: Function) -> Iterator[Fault]:
    blocks = {block.number: block for block in function.blocks}
    numbers, dead_ends = set(blocks), function.dead_ends()
    for position, block in enumerate(function.blocks):
        written = function.written_successors(position)
        runs_off = position + 1 == len(blocks) and block.reaches_its_end
        is_as_listed = written == block.successors or sorted(written) == sorted(block.successors)
        if runs_off or not is_as_listed or not numbers.issuperset(written):
            for rule, message in _edge_faults(function, position, blocks, dead_ends):
                tolerated = rule == "edge of an indirect jump"
                yield Fault(BROKEN_CFG, rule, message, block.number, block.line, tolerated)
        first = None
        for index, instruction in enumerate(block.instructions):
            op = instruction.op
            if op.flow in TERMINATORS:
                # Until LLVM 11, a predicated return or jump could stand anywhere in a block.
                first = op if op.condition == AL or op.flow is BRANCH else first
            elif first and op.flow not in (NO_CODE, Flow.OPAQUE):  # which may be a terminator
                message = f"{op.opcode} follows the terminator {first.opcode}"
                yield Fault.at(block, index, BROKEN_CFG, "late code", message)
                break


def _edge_faults(
    function: Function, position: int, blocks: dict[int, Block], dead_ends: set[int]
) -> Iterator[tuple[str, str]]:
    block = function.blocks[position]
    written = function.written_successors(position)
    ops = [each.op for each in block.instructions]
    named = {to for op in ops for to in op.targets}
    is_last = position + 1 == len(function.blocks)
    falls_to = (
        None if is_last or not block.reaches_its_end else function.blocks[position + 1].number
    )
    # An opcode that we do not know may be one that never comes back.
    may_stop = block.number in dead_ends or (bool(ops) and ops[-1].flow is Flow.OPAQUE)
    if is_last and block.reaches_its_end and not may_stop:
        yield "fall-through", "control falls off the end of the function"
    listed = set(block.successors)
    for target in written:
        if target not in blocks:
            yield "missing block", f"it branches to %bb.{target}, which does not exist"
        elif target not in listed and (target != falls_to or target in named):
            yield "unlisted target", f"it branches to %bb.{target}, which is not a successor"
        elif target not in listed and not may_stop:
            yield "fall-through", f"it falls into %bb.{target}, which is not a successor"
    if len(listed) < len(block.successors):
        twice = next(each for each in listed if block.successors.count(each) > 1)
        yield "repeated successor", f"%bb.{twice} is listed as a successor twice"
    jumps = any(op.flow in (Flow.JUMP, Flow.OPAQUE) for op in ops)
    for target in listed.difference(written):
        if target not in blocks:
            yield "missing block", f"its successor %bb.{target} does not exist"
        elif blocks[target].is_landing_pad:
            continue
        elif not jumps and not any(op.row.is_asm_goto for op in ops):
            yield "stale edge", f"nothing in it leads to its successor %bb.{target}"
        elif not blocks[target].is_address_taken:
            message = f"no jump can reach its successor %bb.{target}, whose address is not taken"
            yield "edge of an indirect jump", message
