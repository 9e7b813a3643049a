"""Which legal plans to carry out.

With the cost model `none`, all of them. The other models aim to decide as LLVM does, so besides
weighing costs they leave alone what LLVM's pass does not attempt.
"""

from backend.cost import Candidate, CostModel
from backend.graph import Graph, Node
from backend.ifconvert.plan import (
    UNANALYZABLE_DIAMOND,
    Arm,
    ConversionOptions,
    Plan,
    Refusal,
    Refused,
    Shape,
)
from isa.conditions import AL
from isa.row import Flow

_RANK = {shape: rank for rank, shape in enumerate(Shape)}
_HINT = " (--cost none converts it)"


class Policy:
    def __init__(self, graph: Graph, options: ConversionOptions) -> None:
        self.hooks = graph.hooks
        self.options = options
        self.target = graph.function.target
        self.is_thorough = options.cost is CostModel.NONE
        self._converted: dict[Node, list[int]] = {}  # the conditions that each head has taken in
        self._finished: set[Node] = set()  # blocks that take no further part

    def objection(self, plan: Plan) -> Refused | None:
        disabled = self.options.disabled
        if disabled and plan.shape.value in disabled:
            return Refused(Refusal.DISABLED, f"the shape {plan.shape.value} is switched off")
        is_diamond = len(plan.arms) == 2
        if is_diamond and not plan.arms[0].node.is_analyzable and UNANALYZABLE_DIAMOND in disabled:
            return Refused(Refusal.DISABLED, "diamonds with unanalyzable arms are switched off")
        if self.is_thorough:
            return None
        for arm in plan.arms:
            if refused := self._beyond_llvm(plan, arm):
                return Refused(refused.refusal, refused.detail + _HINT)
        if not self.hooks.is_profitable(self._candidate(plan)):
            return Refused(
                Refusal.UNPROFITABLE, f"a {plan.shape.value} would cost more than it saves"
            )
        return None

    def _beyond_llvm(self, plan: Plan, arm: Arm) -> Refused | None:
        node, code = arm.node, arm.code
        name = f"bb.{node.number}"
        if plan.shape is Shape.SIDE_EXIT:
            return Refused(Refusal.NO_SHAPE, f"{name} goes on elsewhere")
        if node.is_analyzable and not node.edges and node.next is not plan.exit.otherwise:
            return Refused(Refusal.NO_SHAPE, f"{name} never ends, and stands apart")
        if node in self._finished or plan.head in self._finished:
            return Refused(Refusal.ALREADY_PREDICATED, f"{name} has been through a conversion")
        earlier = self._converted.get(node, [])
        if any(each.op.condition != AL and not earlier for each in code) or (
            earlier and (len(earlier) > 1 or not self.hooks.subsumes(arm.condition, earlier[0]))
        ):
            return Refused(Refusal.ALREADY_PREDICATED, f"{name} holds predicated instructions")
        for instruction in code:
            if instruction.op.flow is Flow.CALL and instruction.op.predicate_index is None:
                detail = f"{instruction.op.opcode} in {name} has no predicate"
                return Refused(Refusal.UNPREDICABLE, detail)
        if plan.copies and not self.hooks.is_profitable_to_copy(len(code)):
            return Refused(Refusal.NEEDS_COPY, f"{name} has other predecessors")
        return None

    def _candidate(self, plan: Plan) -> Candidate:
        head = plan.head
        arms = sorted(plan.arms, key=lambda arm: arm.node is not head.exit.taken)
        shared = [each for each, _ in plan.shared_head + plan.shared_tail if not each.op.is_debug]
        small, smallest = self.options.cost.applied_to(self.target)
        tester = next(iter(arms[0].node.predecessors))
        return Candidate(
            head=tester.block.instructions if tester.exit.taken and not tester.ends_in_jump else (),
            head_branches=1 + head.ends_in_jump,
            arms=tuple(arm.code for arm in arms),
            jumps=tuple(arm.node.ends_in_jump for arm in arms),
            shared=shared,
            probability=head.edges[arms[0].node],
            copies=plan.copies,
            is_forked=plan.shape is Shape.FORKED_DIAMOND,
            is_thumb=self.hooks.is_thumb,
            restrict_it=self.target.restrict_it,
            optimise_for_size=small,
            minimise_size=smallest,
        )

    def priority(self, plan: Plan) -> tuple[bool, int, bool, int, int]:
        """Highest first: least copying and most sharing, then by shape, then later blocks."""
        growth = len(plan.arms[0].code) if plan.copies else 0
        growth -= sum(not each.op.is_debug for each, _ in plan.shared_head + plan.shared_tail)
        nests = any(arm.node in self._converted for arm in plan.arms)
        return (
            plan.shape is not Shape.SIDE_EXIT,
            -growth,
            nests,
            _RANK[plan.shape],
            plan.head.number,
        )

    def record(self, plan: Plan) -> None:
        """Take note of a plan that has been carried out."""
        head = plan.head
        conditions = self._converted.setdefault(head, [])
        for arm in plan.arms:
            conditions += [*self._converted.get(arm.node, ()), arm.condition][:2]
            self._finished.add(arm.node)
        if len(plan.arms) == 2 or head.next is not head.exit.otherwise:
            self._finished.add(head)
