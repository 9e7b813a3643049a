"""Carry out a plan. The matcher has checked everything, so nothing here can fail."""

from backend import contract
from backend.graph import Exit, Graph
from backend.ifconvert.plan import Arm, Plan
from backend.mir.instruction import Instruction
from backend.passes import sharing


class Rewriter:
    """Each step is a method, so that `backend.faults` can swap one for a known mistake."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.hooks = graph.hooks

    def merged(self, kept: Instruction, twin: Instruction) -> Instruction:
        return sharing.merged(kept, twin)

    def predicated(self, _plan: Plan, arm: Arm) -> list[Instruction]:
        return [
            each if condition == each.op.condition else self.hooks.predicate(each, condition)
            for each, condition in arm.guarded
        ]

    def apply(self, plan: Plan) -> None:
        head, graph = plan.head, self.graph
        code = [self.merged(*twins) for twins in plan.shared_head]
        for arm in plan.arms:
            code += self.predicated(plan, arm)
        code += [self.merged(*twins) for twins in plan.shared_tail]
        head.block.instructions += code

        last = plan.arms[-1]
        for target, condition in last.branches:
            contract.insert_branch(self.hooks, head.block, target.number, condition)
        head.is_analyzable = last.node.is_analyzable and not last.branches
        head.exit, head.is_edited = plan.exit, True
        if not head.is_analyzable and plan.exit.taken:
            # Behind other terminators, this branch could not be analysed again.
            taken = plan.exit.taken.number
            contract.insert_branch(self.hooks, head.block, taken, plan.exit.condition)
            head.exit = Exit(plan.exit.otherwise)

        absorbed = [arm.node for arm in plan.arms]
        graph.bypass(head, absorbed)
        for node in absorbed:
            if not node.predecessors and not node.is_pinned:
                graph.delete(node)
