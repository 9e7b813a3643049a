"""Known mistakes, each in place of one step of a correct pass, for testing tests and the judge."""

from collections.abc import Hashable

from backend import contract
from backend.analysis.control_flow import ControlFlow
from backend.analysis.recurrences import Recurrences
from backend.graph import Node
from backend.hooks import BranchAnalysis, Hooks
from backend.ifconvert.guarding import guard
from backend.ifconvert.plan import Arm, Plan
from backend.ifconvert.rewrite import Rewriter
from backend.mir.instruction import Instruction
from backend.mir.operands import Operand
from backend.passes.dead_blocks import DeadBlockRemover
from backend.passes.edges import can_redirect, gather
from backend.passes.phis import Incoming, VirtualRegisters
from backend.passes.unify_exits import ExitUnifier
from backend.pipeline import Parts
from backend.verify.ssa_rules import SsaRules
from isa.row import Flow


class _MiscountsTheTail(Rewriter):
    """Deletes as many instructions as the arms share, not counting an indirect branch among them.

    So it deletes the branch, and the first arm keeps a copy of the first shared instruction.
    """

    def predicated(self, plan: Plan, arm: Arm) -> list[Instruction]:
        tail = [twin for _, twin in plan.shared_tail if not twin.op.is_debug]
        if arm is plan.arms[0] and len(tail) > 1 and tail[-1].op.flow is Flow.JUMP:
            longer = guard(self.hooks, arm.node, arm.condition, [*arm.code, tail[0]])
            arm = longer if isinstance(longer, Arm) else arm
        return super().predicated(plan, arm)


class _RemovesIndirectBranches(Hooks):
    def remove_branch(self, analysis: BranchAnalysis) -> None:
        last = analysis.block.last_code
        if last and last.op.flow is Flow.JUMP:
            analysis.block.instructions.remove(last)
        else:
            super().remove_branch(analysis)


class _RemovesBranchesUnasked(Rewriter):
    def apply(self, plan: Plan) -> None:
        if plan.shared_tail and plan.shared_tail[-1][0].op.flow is Flow.JUMP:
            contract.remove_branch(self.hooks, BranchAnalysis(plan.arms[0].node.block))
        super().apply(plan)


class _KeepsOneArmsFlags(Rewriter):
    def merged(self, kept: Instruction, _twin: Instruction) -> Instruction:
        return kept


class _SkipsThePhi(ExitUnifier):
    def joined(self, _register_class: str, values: Incoming, _node: Node) -> Operand:
        return values[0][0]


class _ForgetsNewExits(DeadBlockRemover):
    """Splits a dead edge out of a loop, gives the loop a new dedicated exit, and overlooks that."""

    def frontier(self, dead: list[Node]) -> set[Node]:
        graph, frontier = self.graph, super().frontier(dead)
        registers = VirtualRegisters(graph.function)
        for loop in ControlFlow(self.original).loops:
            for target in sorted(frontier, key=lambda node: node.number):
                inside = [each for each in target.predecessors if each.number in loop.blocks]
                inside = [each for each in inside if can_redirect(graph, each, target)]
                first_dead = next((each for each in inside if each in dead), None)
                if target.number not in loop.blocks and first_dead and len(inside) > 2:
                    gather(graph, [first_dead], target, registers)
                    gather(
                        graph,
                        [each for each in inside if each is not first_dead],
                        target,
                        registers,
                    )
        return frontier


class _ReadsPhisInOrder(SsaRules):
    """Lets a PHI use whatever is defined above it in its own block."""

    def places_of_phi_use(self, source: int, block: int, index: int) -> list[tuple[int, int]]:
        return [*super().places_of_phi_use(source, block, index), (block, index)]


class _SharesRecords(Recurrences):
    def record_key(self, _register: str, start: str, step: str) -> Hashable:
        return start, step


FAULTS = {
    "tail-miscount": Parts(rewriter=_MiscountsTheTail),
    "remove-indirect-branch": Parts(
        hooks=_RemovesIndirectBranches, rewriter=_RemovesBranchesUnasked
    ),
    "keep-flags": Parts(rewriter=_KeepsOneArmsFlags),
    "exit-without-phi": Parts(exit_unifier=_SkipsThePhi),
    "stale-frontier": Parts(dead_block_remover=_ForgetsNewExits),
    "phi-in-order": Parts(ssa_rules=_ReadsPhisInOrder),
    "shared-recurrence": Parts(recurrences=_SharesRecords),
}
