"""`unify-exits`: one block for each kind of return, which all returns of that kind branch to.

Returns are of one kind when they are the same instruction with the same results. Calls that never
return, traps and endless loops are not returns, and stay as they are.
"""

from functools import reduce

from backend import contract
from backend.analysis.control_flow import ControlFlow, ExitKind
from backend.analysis.liveness import defined_at_end, handed_back, live_before
from backend.graph import Exit, Graph, Node
from backend.mir import operands as operand
from backend.mir.instruction import Instruction, Operation
from backend.mir.model import CERTAIN, Function, LiveIns
from backend.mir.operands import DEF, IMPLICIT, UNDEF, Operand
from backend.passes import sharing
from backend.passes.phis import Incoming, VirtualRegisters, as_use, phi
from isa.conditions import AL
from isa.registers import RESERVED
from isa.row import Flow

_CLASSES = {"r": "gpr", "S": "spr", "D": "dpr", "Q": "qpr"}
_NOT_RETURNING = (None, ExitKind.NO_RETURN, ExitKind.ENDLESS)


def _copy(result: Operand, source: Operand) -> Instruction:
    return Instruction(Operation("COPY", [result, source], 1))


class ExitUnifier:
    def __init__(self, graph: Graph, original: Function) -> None:
        self.graph = graph
        self.exits = ControlFlow(original).exits
        self.registers = VirtualRegisters(graph.function)
        self.is_ssa = original.is_ssa and original.has_virtual_registers

    def unconditional(self, instruction: Instruction) -> Instruction:
        op = instruction.op
        if op.condition == AL:
            return instruction
        plain = self.graph.hooks.predicate(instruction, AL)
        # What a skipped return would keep, it declares by implicit operands that are now untrue.
        only_kept = op.defs & ~RESERVED
        return plain.with_operands(
            each
            for each in plain.op.operands
            if not (
                each.flags & IMPLICIT
                and each.units & only_kept
                and (each.flags & DEF or op.flow is Flow.RETURN)
            )
        )

    def returns(self) -> dict[str, list[tuple[Node, Instruction]]]:
        kinds: dict[str, list[tuple[Node, Instruction]]] = {}
        for node in self.graph:
            is_real = self.exits.get(node.number) not in _NOT_RETURNING
            code = node.code if is_real and not any(each.bundled for each in node.code) else []
            for index, instruction in enumerate(code):
                op = instruction.op
                ends_block = all(each.op.is_terminator for each in code[index:])
                if op.flow in (Flow.RETURN, Flow.TAIL_CALL) and "v" not in op.kinds and ends_block:
                    identity = sharing.identity(self.unconditional(instruction).op)
                    kinds.setdefault(identity, []).append((node, instruction))
        return kinds

    def joined(self, register_class: str, values: Incoming, node: Node) -> Operand:
        """The value, in `node`, of whichever of these came."""
        result = self.registers.new(register_class)
        node.block.instructions.insert(0, phi(result, values))
        return as_use(result)

    def carry_results(self, returning: Instruction, sources: list[Node], common: Node) -> None:
        """Before register allocation, only virtual registers may live across an edge."""
        for each in returning.op.operands:
            if (
                each.kind in _CLASSES
                and not each.flags & (DEF | UNDEF)
                and not each.units & RESERVED
            ):
                values = []
                for node in sources:
                    saved = self.registers.new(_CLASSES[each.kind])
                    code = node.block.instructions
                    end = next(index for index, other in enumerate(code) if other.op.is_terminator)
                    code.insert(end, _copy(saved, operand.register(str(each.value))))
                    values.append((as_use(saved), node.number))
                value = self.joined(_CLASSES[each.kind], values, common)
                common.block.instructions.insert(
                    -1, _copy(operand.register(str(each.value), DEF), value)
                )

    def unify(self, returns: list[tuple[Node, Instruction]]) -> None:
        graph = self.graph
        sources = list(dict.fromkeys(node for node, _ in returns))
        returning = reduce(sharing.merged, (self.unconditional(each) for _, each in returns))
        common = graph.add(sources[-1], [returning])
        common.is_analyzable, common.is_edited = False, True
        if self.is_ssa:
            self.carry_results(returning, sources, common)
        elif graph.function.tracks_liveness:
            defined = reduce(int.__or__, (defined_at_end(node.block) for node in sources))
            live = live_before(
                [returning], handed_back(returning.op, graph.function.frame.restored_units)
            )
            common.block.live_ins = LiveIns().including(live & defined & ~RESERVED)
        for node, instruction in returns:
            code = node.block.instructions
            index = code.index(instruction)
            rest, code[index:] = code[index + 1 :], []
            if instruction.op.condition == AL:
                node.exit = Exit(common)
            else:
                contract.insert_branch(
                    graph.hooks, node.block, common.number, instruction.op.condition
                )
            code += rest
            node.is_edited = True
            graph.set_edges(node, node.edges | {common: node.edges.get(common, CERTAIN)})

    def run(self) -> bool:
        changed = False
        for returns in self.returns().values():
            if len(returns) > 1 or returns[0][1].op.condition != AL:
                self.unify(returns)
                changed = True
        return changed
