"""Where both sides go on, once they have executed steps that do the same."""

from emulator.code.program import Program
from emulator.kernel.failures import Positions
from emulator.kernel.walk import Remarks
from isa.row import CALL, NEXT, Flow


def paired_successors(
    before: Program, after: Program, at: Positions, remarks: Remarks
) -> list[Positions]:
    flow = before.steps[at[0]].flow
    if flow is NEXT or (flow is CALL and not before.pads):
        return [(at[0] + 1, at[1] + 1)]
    if flow is not Flow.JUMP:
        targets, others = before.following(at[0]), after.following(at[1])
        if len(targets) > len(others):
            remarks.lost_edges.append(at[1])  # to a landing pad
        return list(dict.fromkeys(zip(targets, others, strict=False)))
    reachable = {block.number for block in after.targets_of_jump(at[1])}
    pairs = []
    for block in before.targets_of_jump(at[0]):
        twin = after.named_blocks.get(before.names[block.number], -1)
        if twin not in reachable:
            remarks.lost_edges.append(at[1])
        pairs.append((before.entry_by_jump(at[0], block.number), after.entry_by_jump(at[1], twin)))
    return pairs
