"""The graph analyses against networkx, on random graphs. Most of those are irreducible."""

from random import Random

import networkx
import pytest

import ifcvt
from backend.analysis.control_flow import VIRTUAL_EXIT, ControlFlow
from backend.analysis.graphs import DominatorTree
from backend.analysis.loops import natural_loops
from backend.mir.model import Block, Function
from backend.pipeline import Parts
from bench.scaling import nested_loops
from ifcvt.reports.analysis import analysis_text


def random_edges(seed):
    random = Random(seed)
    size = random.randint(2, 25)
    return {
        node: random.sample(range(size), random.choice((0, 1, 2, 2, 2))) for node in range(size)
    }


def parents(graph, root):
    return {
        node: parent
        for node, parent in networkx.immediate_dominators(graph, root).items()
        if node != root
    }


@pytest.fixture(scope="module")
def graphs():
    return [(edges, networkx.DiGraph(edges)) for edges in map(random_edges, range(600))]


def test_dominators_and_frontiers(graphs):
    for edges, graph in graphs:
        tree = DominatorTree(edges, 0)
        assert tree.parent == parents(graph, 0)
        # A start of its own, since networkx's releases disagree on edges into the root.
        frontiers = networkx.dominance_frontiers(networkx.DiGraph({**edges, -1: [0]}), -1)
        assert tree.frontiers() == {node: each for node, each in frontiers.items() if node != -1}
        for node, cut in tree.frontiers(limit=2).items():
            assert cut <= frontiers[node]
            assert len(cut) == min(2, len(frontiers[node]))


def test_post_dominators(graphs):
    for edges, graph in graphs:
        flow = ControlFlow(
            Function("f", [Block(node, [], targets) for node, targets in edges.items()])
        )
        sinks = list(networkx.attracting_components(graph))
        assert sorted(len(sink & flow.exits.keys()) for sink in sinks) == [1] * len(flow.exits)
        backwards = graph.reverse()
        backwards.add_edges_from((VIRTUAL_EXIT, each) for each in flow.exits)
        assert flow.post_dominators.parent == parents(backwards, VIRTUAL_EXIT)


def test_natural_loops(graphs):
    irreducible = 0
    for edges, graph in graphs:
        graph = graph.subgraph({0} | networkx.descendants(graph, 0))
        tree = networkx.DiGraph([(parent, node) for node, parent in parents(graph, 0).items()])
        tree.add_node(0)
        back_edges = [
            (latch, header)
            for latch, header in graph.edges
            if networkx.has_path(tree, header, latch)
        ]
        expected = {}
        for latch, header in back_edges:
            rest = graph.subgraph(set(graph) - {header})
            expected.setdefault(header, {header}).update(
                {latch} | networkx.ancestors(rest, latch) if latch != header else ()
            )
        loops = natural_loops(DominatorTree(edges, 0))
        assert {loop.header: loop.blocks for loop in loops} == expected
        assert {loop.header: {x for x in edges if x in loop} for loop in loops} == expected
        irreducible += not networkx.is_directed_acyclic_graph(
            networkx.restricted_view(graph, [], back_edges)
        )
    assert irreducible > 50


def test_deeply_nested_loops_are_described_in_linear_space():
    lengths = []
    for depth in (300, 600):
        text = analysis_text(ifcvt.loads(nested_loops(depth)).functions[0], Parts())
        assert f"loop bb.1: blocks bb.1 bb.{2 * depth} and the loops bb.2, latches" in text
        assert text.count("recurrence") == 2 * depth
        lengths.append(len(text))
    assert lengths[1] < 2.4 * lengths[0]
