"""`split-critical-edges`: a block of its own on each edge from a fork to a join.

Every edge that leaves a loop starts at a fork. So afterwards each loop exit that could be split
has only that loop's blocks as predecessors: the exits are dedicated.
"""

from collections.abc import Sequence

from backend.graph import Exit, Graph, Node
from backend.mir.model import CERTAIN
from backend.mir.operands import Operand
from backend.passes.phis import Incoming, VirtualRegisters, as_use, edit_phis, phi
from isa.row import Flow


def gather(
    graph: Graph, sources: Sequence[Node], target: Node, registers: VirtualRegisters
) -> Node:
    """Lead these predecessors of `target` through a new block, with PHIs where they disagree."""
    middle = graph.add(after=sources[-1])
    middle.exit, middle.block.live_ins = Exit(target), target.block.live_ins
    before = set(target.predecessors)
    for source in sources:
        graph.redirect(source, target, middle)
    moved = {node.number for node in before - set(target.predecessors)}  # a table may be shared
    graph.set_edges(middle, {target: CERTAIN})

    def through_the_middle(result: Operand, values: Incoming) -> Incoming:
        arriving = list(
            {source: (value, source) for value, source in values if source in moved}.values()
        )
        if not arriving:
            return values
        value = arriving[0][0]
        if any(other != value for other, _ in arriving):
            joined = registers.new(registers.classes.get(str(result.value), "gpr"))
            middle.block.instructions.append(phi(joined, arriving))
            value = as_use(joined)
        return [*(each for each in values if each[1] not in moved), (value, middle.number)]

    edit_phis(target.block, through_the_middle)
    return middle


def can_redirect(graph: Graph, source: Node, target: Node) -> bool:
    """Not an edge that an indirect jump, an `asm goto` or an exception takes."""
    if target.block.is_landing_pad:
        return False
    named = target in source.exit.targets
    for instruction in (
        source.block.instructions if not source.is_analyzable or target.is_pinned else ()
    ):
        op = instruction.op
        if op.flow is Flow.JUMP or (op.row.is_asm_goto and target.is_pinned):
            return False
        if op.flow is Flow.TABLE:
            named |= target.number in graph.function.jump_tables[op.jump_tables[0]]
        named |= target.number in op.targets
    return named


def split_critical_edges(graph: Graph) -> bool:
    registers = VirtualRegisters(graph.function)
    critical = [
        (source, target)
        for source in graph
        for target in source.edges
        if len(source.edges) > 1
        and len(target.predecessors) > 1
        and can_redirect(graph, source, target)
    ]
    for source, target in critical:
        if target in source.edges:
            gather(graph, [source], target, registers)
    return bool(critical)
