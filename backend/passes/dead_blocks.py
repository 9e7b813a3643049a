"""`remove-dead-blocks`: fold branches on known conditions, and delete what nothing reaches."""

from backend.graph import Exit, Graph, Node
from backend.mir.instruction import Operation
from backend.mir.model import CERTAIN, Function
from backend.mir.operands import DEF, UNDEF, Operand
from backend.passes.cleanup import unreachable
from backend.passes.phis import drop_sources
from isa.conditions import AL, EVERY_VALUE, FLAG_SETS, flags_after
from isa.registers import CPSR

_COMPARISONS = ("cmp", "cmn", "tst", "teq")


def _writes(op: Operation, register: Operand) -> bool:
    if register.kind == "v":
        return any(each.flags & DEF and each.value == register.value for each in op.operands)
    return bool((op.defs | op.clobbers) & register.units)


class DeadBlockRemover:
    def __init__(self, graph: Graph, original: Function) -> None:
        self.graph, self.original = graph, original
        self.definitions = {
            instruction.op.values[0]: instruction.op
            for instruction in (original.instructions() if original.is_ssa else ())
            if instruction.op.output_count and instruction.op.kinds[0] == "v"
        }

    def value_of(self, operand: Operand, earlier: list[Operation]) -> int | None:
        """What a comparison's operand holds, by its one definition or by the block's own code."""
        if operand.kind == "i":
            return int(operand.value) % 2**32
        if operand.flags & UNDEF:
            return None
        op = next((op for op in reversed(earlier) if _writes(op, operand)), None)
        op = op or self.definitions.get(operand.value)
        for _ in self.definitions:
            if not op or not op.row.is_copy or op.kinds != "vv" or op.operands[1].sub_register:
                break
            op = self.definitions.get(op.values[1])
        return op.constant if op else None

    def flags_at_end(self, node: Node) -> int:
        ops = [each.op for each in node.code]
        while (
            ops and not (ops[-1].defs | ops[-1].clobbers) & CPSR and not ops[-1].row.flags_written
        ):
            ops.pop()
        comparison = ops[-1].row.operation if ops else ""
        if comparison not in _COMPARISONS or ops[-1].condition != AL:
            return EVERY_VALUE
        if ops[-1].predicate_index != 2:  # its second operand is shifted
            return EVERY_VALUE
        left, right = (self.value_of(each, ops[:-1]) for each in ops[-1].operands[:2])
        if left is None or right is None:
            return EVERY_VALUE
        return flags_after(comparison, left, right)

    def fold(self, node: Node) -> bool:
        taken, otherwise = node.exit.taken, node.exit.otherwise
        if not taken or not otherwise or len(node.edges) != 2:
            return False
        possible = self.flags_at_end(node)
        holding = possible & FLAG_SETS[node.exit.condition]
        if holding not in (0, possible):
            return False
        kept, lost = (taken, otherwise) if holding else (otherwise, taken)
        node.exit, node.is_edited = Exit(kept), True
        self.graph.set_edges(node, {kept: CERTAIN})
        drop_sources(lost.block, {node.number})
        return True

    def frontier(self, dead: list[Node]) -> set[Node]:
        """The live blocks that dead ones lead to."""
        return {target for node in dead for target in node.edges} - set(dead)

    def run(self) -> bool:
        folded = [node for node in self.graph if self.fold(node)]
        frontier = self.frontier(unreachable(self.graph))
        dead = unreachable(self.graph)
        numbers = {node.number for node in dead}
        for node in frontier:
            drop_sources(node.block, numbers)
        for node in dead:
            self.graph.delete(node)
        return bool(folded or dead)
