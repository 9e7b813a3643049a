"""The if-conversion pass: match, choose and rewrite, until nothing changes."""

from collections.abc import Iterable

from backend.graph import Graph, Node
from backend.hooks import Hooks
from backend.ifconvert.match import candidates
from backend.ifconvert.plan import ConversionOptions, Decision, Plan, Refusal, Refused, Shape
from backend.ifconvert.policy import Policy
from backend.ifconvert.rewrite import Rewriter
from backend.mir.model import Block, Function
from backend.passes.cleanup import clean_up, simplify
from backend.passes.tail_merge import merge_tails
from isa.conditions import AL, NAMES
from isa.row import Flow

_REFUSAL_RANK = {refusal: rank for rank, refusal in enumerate(Refusal)}


def fold_branches(graph: Graph, options: ConversionOptions, rewriter: Rewriter) -> bool:
    """Clean up and merge tails until neither finds anything. Returns whether anything changed."""
    small, _ = options.cost.applied_to(graph.function.target)
    changed = clean_up(graph)
    while merge_tails(graph, small=small, merge=rewriter.merged):
        clean_up(graph)
        changed = True
    return changed


class _Converter:
    def __init__(self, graph: Graph, options: ConversionOptions, rewriter: Rewriter) -> None:
        self.graph = graph
        self.policy = Policy(graph, options)
        self.rewriter = rewriter
        self.decisions: list[Decision] = []

    def answers(self, head: Node) -> list[Plan | Refused]:
        return [
            each if isinstance(each, Refused) else self.policy.objection(each) or each
            for each in candidates(self.graph.hooks, head)
        ]

    def best(self, head: Node) -> Plan | None:
        plans = [each for each in self.answers(head) if isinstance(each, Plan)]
        return max(plans, key=self.policy.priority) if plans else None

    def convert_round(self, heads: Iterable[Node]) -> dict[Node, None]:
        """Convert what can be, and return the heads that are worth another look."""
        found = (self.best(head) for head in heads if head.exit.taken and not head.is_deleted)
        plans = [each for each in found if each]
        plans.sort(key=self.policy.priority, reverse=True)
        # A side exit can spoil a better shape, so those wait until nothing else is left.
        urgent = [plan for plan in plans if plan.shape is not Shape.SIDE_EXIT] or plans
        again = dict.fromkeys(plan.head for plan in plans)
        changed: dict[Node, None] = {}
        for plan in urgent:
            involved = [plan.head, *plan.head.exit.targets]
            if any(each.is_deleted or each in changed for each in involved):
                continue
            if plan.copies or any(len(arm.node.predecessors) > 1 for arm in plan.arms):
                if not (current := self.best(plan.head)):
                    continue
                plan = current
            self.decisions.append(_decision(plan.head, plan.shape, _description(plan)))
            self.rewriter.apply(plan)
            self.policy.record(plan)
            changed[plan.head] = None
        if self.policy.is_thorough:
            changed |= simplify(self.graph, sorted(changed, key=lambda node: node.number))
        neighbours = dict(changed)
        for node in changed:
            neighbours |= {target: None for target in node.edges if len(target.predecessors) < 3}
        for node in neighbours:
            again |= {node: None, **node.predecessors}
        return again if changed else {}

    def run(self) -> None:
        heads = dict.fromkeys(self.graph)
        while heads:
            heads = self.convert_round(heads)

    def explain_what_is_left(self) -> None:
        for node in self.graph:
            if node.exit.taken or (not node.is_analyzable and _branches_on_a_condition(node.block)):
                answers = self.answers(node)
                refusals = [each for each in answers if isinstance(each, Refused)]
                if len(refusals) == len(answers):
                    most_telling = max(refusals, key=lambda each: _REFUSAL_RANK[each.refusal])
                    self.decisions.append(_decision(node, *most_telling))


def _branches_on_a_condition(block: Block) -> bool:
    return any(
        each.op.flow is Flow.ZERO_BRANCH
        or (each.op.flow is Flow.BRANCH and each.op.condition != AL)
        for each in block.instructions
    )


def _decision(head: Node, outcome: Shape | Refusal, detail: str) -> Decision:
    return Decision(head.number, head.block.line, outcome, detail)


def _description(plan: Plan) -> str:
    arms = " and ".join(f"bb.{arm.node.number} if {NAMES[arm.condition]}" for arm in plan.arms)
    shared = sum(not each.op.is_debug for each, _ in plan.shared_head + plan.shared_tail)
    return arms + (", copied" if plan.copies else "") + (f", {shared} shared" if shared else "")


def _whole_function_refusal(function: Function) -> Refused | None:
    if function.target.lacks_thumb2 and function.is_thumb:
        return Refused(Refusal.THUMB1, "Thumb-1 has no IT instruction")
    if function.has_virtual_registers:
        return Refused(Refusal.VIRTUAL_REGISTERS, "if-conversion runs after register allocation")
    return None


def if_convert(
    function: Function,
    options: ConversionOptions,
    hooks: Hooks,
    rewriter_class: type[Rewriter] = Rewriter,
    *,
    explain: bool = False,
) -> tuple[Function, list[Decision]]:
    """The converted function (the same object if nothing changed), and what was decided."""
    if refused := _whole_function_refusal(function):
        return function, [
            Decision(block.number, block.line, refused.refusal, refused.detail)
            for block in function.blocks
            if _branches_on_a_condition(block)
        ]
    graph = Graph(function, hooks)
    rewriter = rewriter_class(graph)
    cleans_up = "cleanup" not in options.disabled
    # As in LLVM, a function that claims to be in SSA form is not folded first.
    folded = cleans_up and not function.is_ssa and fold_branches(graph, options, rewriter)
    converter = _Converter(graph, options, rewriter)
    converter.run()
    converted = bool(converter.decisions)
    if explain:
        converter.explain_what_is_left()
    if converted and cleans_up and "final-cleanup" not in options.disabled:
        clean_up(graph)
    return graph.close() if converted or folded else function, converter.decisions
