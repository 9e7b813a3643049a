"""The graph analyses of one function, computed when first asked for."""

from enum import Enum
from functools import cached_property

from backend.analysis.dataflow import reached
from backend.analysis.graphs import DominatorTree, post_order, reversed_edges
from backend.analysis.loops import Loop, natural_loops
from backend.mir.model import Block, Function
from isa.row import EXITS, Flow

VIRTUAL_EXIT = -2


class ExitKind(Enum):
    RETURN = "return"
    TAIL_CALL = "tail call"
    JUMP = "indirect jump"
    TRAP = "trap"
    NO_RETURN = "call that never returns"
    UNREACHABLE = "unreachable"
    ENDLESS = "endless loop"


def _exit_kind(block: Block) -> ExitKind | None:
    flows = [each.op.flow for each in block.instructions if each.op.flow in EXITS]
    if flows and not (flows == [Flow.JUMP] and block.successors):
        return ExitKind[flows[0].name]
    if block.successors:
        return None
    calls = any(each.op.flow is Flow.CALL for each in block.instructions)
    return ExitKind.NO_RETURN if calls else ExitKind.UNREACHABLE


class ControlFlow:
    def __init__(self, function: Function) -> None:
        self.entry = function.blocks[0].number
        self.blocks = {block.number: block for block in function.blocks}
        self.successors = {block.number: block.successors for block in function.blocks}

    @cached_property
    def predecessors(self) -> dict[int, list[int]]:
        return reversed_edges(self.successors)

    @cached_property
    def dominators(self) -> DominatorTree:
        return DominatorTree(self.successors, self.entry)

    @cached_property
    def loops(self) -> list[Loop]:
        return natural_loops(self.dominators)

    @cached_property
    def exits(self) -> dict[int, ExitKind]:
        """The blocks where control can end. One block stands for each endless loop."""
        exits = {number: kind for number, each in self.blocks.items() if (kind := _exit_kind(each))}
        ends = set(post_order(self.predecessors, exits))
        # Of what is left, the last to finish in a backward walk lies in a cycle with no way out.
        for node in reversed(post_order(self.predecessors, self.blocks)):
            if node not in ends:
                exits[node] = ExitKind.ENDLESS
                ends.update(reached([node], lambda each: set(self.predecessors[each]) - ends))
        return exits

    @cached_property
    def post_dominators(self) -> DominatorTree:
        """Rooted at a virtual exit, which every exit leads to."""
        return DominatorTree({**self.predecessors, VIRTUAL_EXIT: list(self.exits)}, VIRTUAL_EXIT)
