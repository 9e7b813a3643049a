"""Branch clean-up: unreachable and empty blocks, pointless branches, chains, and layout."""

from collections.abc import Iterable

from backend.analysis.dataflow import reached
from backend.graph import Exit, Graph, Node


def unreachable(graph: Graph) -> list[Node]:
    roots = [graph.entry, *(node for node in graph if node.block.is_address_taken)]
    alive = set(reached(roots, lambda node: node.edges))
    return [node for node in graph if node not in alive]


def _fold_pointless_branch(node: Node) -> bool:
    if not node.exit.taken or node.exit.taken is not node.exit.otherwise:
        return False
    node.exit, node.is_edited = Exit(node.exit.otherwise), True
    return True


def _forward_empty_block(graph: Graph, node: Node) -> bool:
    target = node.exit.otherwise
    if not target or target is node or node.exit.taken or node.is_pinned or not node.is_empty:
        return False
    for predecessor in list(node.predecessors):
        if node in predecessor.edges:
            graph.redirect(predecessor, node, target)
    graph.delete(node)
    return True


def _absorb_successor(graph: Graph, node: Node) -> bool:
    follower = node.exit.otherwise
    if not follower or not node.is_analyzable or node.exit.taken or len(node.edges) != 1:
        return False
    if follower is node or follower.is_pinned or len(follower.predecessors) != 1:
        return False
    node.block.instructions += follower.block.instructions
    node.exit, node.is_analyzable = follower.exit, follower.is_analyzable
    node.removed_branches = follower.removed_branches
    node.is_edited = True
    graph.set_edges(node, dict(follower.edges))
    graph.delete(follower)
    return True


def simplify(graph: Graph, nodes: Iterable[Node]) -> dict[Node, None]:
    """Simplify these blocks, and those that this affects. Returns the blocks that changed."""
    pending = list(nodes)[::-1]
    changed: dict[Node, None] = {}
    while pending:
        node = pending.pop()
        if node.is_deleted:
            continue
        if not node.exit.otherwise or (node.exit.taken not in (None, node.exit.otherwise)):
            continue  # most blocks: each of the steps below needs a single way on
        predecessors = list(node.predecessors)
        if _forward_empty_block(graph, node):
            changed |= dict.fromkeys(predecessors)
            pending += predecessors
        elif _fold_pointless_branch(node) or _absorb_successor(graph, node):
            changed[node] = None
            pending.append(node)
    return changed


def improve_layout(graph: Graph) -> bool:
    """Move a block that leaves the function up behind a jump to it, if nothing falls into it."""
    moved = False
    for node in list(graph):
        target = node.exit.otherwise
        if not target or target is node.next or target.edges or target.is_pinned:
            continue
        only_one_way_in = len(target.predecessors) == 1 and not target.is_empty
        is_fallen_into = target.previous and target in target.previous.exit.targets
        if only_one_way_in and not is_fallen_into:
            graph.move(target, after=node)
            moved = True
    return moved


def clean_up(graph: Graph) -> bool:
    """Returns whether anything changed."""
    removed = unreachable(graph)
    for node in removed:
        graph.delete(node)
    simplified = bool(simplify(graph, graph))
    return improve_layout(graph) or bool(removed) or simplified
