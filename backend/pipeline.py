"""The passes by name, and running several in a row."""

from collections.abc import Callable
from dataclasses import dataclass, field

from backend.analysis.recurrences import Recurrences
from backend.graph import Graph
from backend.hooks import Hooks
from backend.ifconvert.converter import fold_branches, if_convert
from backend.ifconvert.plan import ConversionOptions, Decision
from backend.ifconvert.rewrite import Rewriter
from backend.mir.model import Function
from backend.passes.dead_blocks import DeadBlockRemover
from backend.passes.edges import split_critical_edges
from backend.passes.it_blocks import form_it_blocks
from backend.passes.unify_exits import ExitUnifier
from backend.verify.faults import Fault
from backend.verify.range_rules import range_faults
from backend.verify.ssa_rules import SsaRules
from backend.verify.verifier import introduced_faults


@dataclass(frozen=True)
class Parts:
    """The classes that do the work. Users replace the hooks, and `backend.faults` the others."""

    hooks: Callable[[Function], Hooks] = Hooks
    rewriter: type[Rewriter] = Rewriter
    exit_unifier: type[ExitUnifier] = ExitUnifier
    dead_block_remover: type[DeadBlockRemover] = DeadBlockRemover
    ssa_rules: type[SsaRules] = SsaRules
    recurrences: type[Recurrences] = Recurrences


class VerifierError(Exception):
    def __init__(self, pass_name: str, fault: Fault) -> None:
        super().__init__(f"after {pass_name}: {fault}")
        self.fault = fault


@dataclass
class Conversion:
    function: Function  # the input itself, if no pass changed it
    decisions: list[Decision] = field(default_factory=list)


@dataclass(frozen=True)
class Pipeline:
    passes: tuple[str, ...] = ("if-converter",)
    options: ConversionOptions = field(default_factory=ConversionOptions)
    parts: Parts = Parts()
    explain: bool = False
    verify_each: bool = False

    def run(self, function: Function) -> Conversion:
        conversion = Conversion(function)
        for name in self.passes:
            before = conversion.function
            decided = len(conversion.decisions)
            conversion.function = PASSES[name](self, conversion)
            if conversion.function is not before and _strands_a_branch(before, conversion.function):
                conversion.function = before
                del conversion.decisions[decided:]
            if self.verify_each and (faults := introduced_faults(before, conversion.function)):
                raise VerifierError(name, faults[0])
        return conversion


def _strands_a_branch(before: Function, after: Function) -> bool:
    """Our passes move code freely, as LLVM's do before it has chosen short branches and islands."""
    return any(range_faults(after, after.opcodes())) and not any(
        range_faults(before, before.opcodes())
    )


_Pass = Callable[[Pipeline, Conversion], Function]


def _if_converter(pipeline: Pipeline, conversion: Conversion) -> Function:
    function, parts = conversion.function, pipeline.parts
    converted, decisions = if_convert(
        function, pipeline.options, parts.hooks(function), parts.rewriter, explain=pipeline.explain
    )
    conversion.decisions += decisions
    return converted


def _on_the_graph(edit: Callable[[Pipeline, Graph, Function], bool]) -> _Pass:
    def run(pipeline: Pipeline, conversion: Conversion) -> Function:
        function = conversion.function
        graph = Graph(function, pipeline.parts.hooks(function))
        return graph.close() if edit(pipeline, graph, function) else function

    return run


@_on_the_graph
def _branch_folder(pipeline: Pipeline, graph: Graph, function: Function) -> bool:
    rewriter = pipeline.parts.rewriter(graph)
    return not function.has_virtual_registers and fold_branches(graph, pipeline.options, rewriter)


PASSES: dict[str, _Pass] = {
    "if-converter": _if_converter,
    "branch-folder": _branch_folder,
    "thumb2-it": lambda _, conversion: form_it_blocks(conversion.function),
    "unify-exits": _on_the_graph(
        lambda p, graph, function: p.parts.exit_unifier(graph, function).run()
    ),
    "split-critical-edges": _on_the_graph(lambda _, graph, _function: split_critical_edges(graph)),
    "remove-dead-blocks": _on_the_graph(
        lambda p, graph, function: p.parts.dead_block_remover(graph, function).run()
    ),
}
