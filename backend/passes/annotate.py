"""Work out a whole function's successors and liveness afresh, as after generating or cutting it."""

from backend.analysis.dataflow import live_out
from backend.analysis.graphs import post_order
from backend.analysis.liveness import live_before
from backend.liveness_flags import refresh_liveness
from backend.mir.model import Function, LiveIns
from isa.registers import EVERY_UNIT, RESERVED
from isa.row import Flow


def _recompute_successors(function: Function) -> None:
    """What a jump or an exception leads to is kept, and so is the lack of any successor."""
    blocks = {block.number: block for block in function.blocks}
    for position, block in enumerate(function.blocks):
        is_dead_end = not block.successors and not any(
            each.op.blocks for each in block.instructions
        )
        written = [] if is_dead_end else function.written_successors(position)
        jumps = any(each.op.flow in (Flow.JUMP, Flow.ASM) for each in block.instructions)
        unwritten = [
            each
            for each in block.successors
            if each in blocks
            and (
                blocks[each].is_landing_pad
                or (jumps and (blocks[each].is_address_taken or not block.reaches_its_end))
            )
        ]
        successors = list(dict.fromkeys(written + unwritten))
        weights_fit = not block.weights or len(block.weights) == len(successors)
        if sorted(successors) != sorted(block.successors) or not weights_fit:
            block.successors, block.weights = successors, None
        block.lists_successors = True


def reconnect(function: Function) -> bool:
    """Set successors by the branches, and drop what is then unused. False if a target is gone."""
    numbers = {block.number for block in function.blocks}
    targets = [each.op.blocks for each in function.instructions()]
    if not all(map(numbers.issuperset, [*targets, *function.jump_tables.values()])):
        return False
    _recompute_successors(function)
    edges = {block.number: block.successors for block in function.blocks}
    roots = [
        function.blocks[0].number,
        *(each.number for each in function.blocks if each.is_address_taken),
    ]
    reached = set(post_order(edges, roots))
    function.blocks = [block for block in function.blocks if block.number in reached]
    used = {
        (each.kind, each.value)
        for one in function.instructions()
        for each in one.op.operands
        if each.kind in "cj"
    }
    function.jump_tables = {
        table: to for table, to in function.jump_tables.items() if ("j", table) in used
    }
    function.constants = {
        number: value for number, value in function.constants.items() if ("c", number) in used
    }
    return True


def live_units(function: Function) -> dict[int, int]:
    """For each block, what its code and the code after it read before writing."""
    summaries = {
        each.number: (live_before(each.instructions, 0), live_before(each.instructions, EVERY_UNIT))
        for each in reversed(function.blocks)
    }
    after = live_out(summaries, {each.number: each.successors for each in function.blocks})
    return {
        number: (after[number] & kept | read) & EVERY_UNIT & ~RESERVED
        for number, (read, kept) in summaries.items()
    }


def recompute_liveness(function: Function) -> None:
    live = live_units(function)
    for block in function.blocks:
        block.live_ins = LiveIns().including(live[block.number])
        refresh_liveness(block, {each: live[each] for each in block.successors}, 0, tracked=True)
    function.tracks_liveness = True
