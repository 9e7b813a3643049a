"""Dominators and dominance frontiers of a directed graph."""

from collections.abc import Iterable, Mapping, Sequence

Edges = Mapping[int, Sequence[int]]


def reversed_edges(edges: Edges) -> dict[int, list[int]]:
    backwards: dict[int, list[int]] = {node: [] for node in edges}
    for source, targets in edges.items():
        for target in dict.fromkeys(targets):
            backwards.setdefault(target, []).append(source)
    return backwards


def post_order(edges: Edges, roots: Iterable[int]) -> list[int]:
    """The nodes that the roots reach, each after the nodes that a depth-first walk finds below."""
    order: list[int] = []
    seen: set[int] = set()
    for root in roots:
        stack = [] if root in seen else [(root, iter(edges.get(root, ())))]
        seen.add(root)
        while stack:
            node, targets = stack[-1]
            target = next((each for each in targets if each not in seen), None)
            if target is None:
                order.append(node)
                stack.pop()
            else:
                seen.add(target)
                stack.append((target, iter(edges.get(target, ()))))
    return order


def _pre_order(edges: Edges, root: int) -> tuple[list[int], list[int]]:
    """The nodes as a depth-first walk finds them, and for each the index of its finder."""
    nodes: list[int] = []
    finders: list[int] = []
    seen: set[int] = set()
    stack = [(root, 0)]
    while stack:
        node, finder = stack.pop()
        if node not in seen:
            seen.add(node)
            stack += [(each, len(nodes)) for each in edges.get(node, ())]
            nodes.append(node)
            finders.append(finder)
    return nodes, finders


def _immediate_dominators(edges: Edges, predecessors: Edges, root: int) -> dict[int, int]:
    """By the method of Lengauer and Tarjan, on the nodes' indices in a depth-first walk."""
    nodes, finders = _pre_order(edges, root)
    index = {node: number for number, node in enumerate(nodes)}
    semi, least, dominator = (list(range(len(nodes))) for _ in range(3))
    ancestor: dict[int, int] = {}
    waiting: list[list[int]] = [[] for _ in nodes]

    def least_above(start: int) -> int:
        """The node of least semi-dominator on the way up from this one. It shortens that way."""
        path, node = [], start
        while ancestor.get(node) in ancestor:
            path.append(node)
            node = ancestor[node]
        for node in reversed(path):
            above = ancestor[node]
            if semi[least[above]] < semi[least[node]]:
                least[node] = least[above]
            ancestor[node] = ancestor[above]
        return least[start]

    for node in range(len(nodes) - 1, 0, -1):
        sources = (index[each] for each in predecessors[nodes[node]] if each in index)
        semi[node] = min(semi[least_above(each)] for each in sources)
        waiting[semi[node]].append(node)
        finder = ancestor[node] = finders[node]
        while waiting[finder]:
            below = waiting[finder].pop()
            best = least_above(below)
            dominator[below] = best if semi[best] < semi[below] else finder
    for node in range(1, len(nodes)):
        if dominator[node] != semi[node]:
            dominator[node] = dominator[dominator[node]]
    return {nodes[node]: nodes[dominator[node]] for node in range(1, len(nodes))}


class DominatorTree:
    """It omits unreachable nodes."""

    def __init__(self, edges: Edges, root: int) -> None:
        self.root, self._edges = root, edges
        self.predecessors = reversed_edges(edges)
        self.parent = _immediate_dominators(edges, self.predecessors, root)
        children = reversed_edges({node: [parent] for node, parent in self.parent.items()})
        self._last = {node: index for index, node in enumerate(post_order(children, [root]))}
        self._first = dict(self._last)
        for node in self._last:
            if node != root:
                parent = self.parent[node]
                self._first[parent] = min(self._first[parent], self._first[node])

    def __contains__(self, node: int) -> bool:
        return node in self._last

    def bottom_up(self) -> Iterable[int]:
        """Each node after those that it dominates."""
        return self._last.keys()

    def dominates(self, above: int, below: int) -> bool:
        if above not in self or below not in self:
            return False
        return self._first[above] <= self._last[below] <= self._last[above]

    def frontiers(self, limit: int | None = None) -> dict[int, set[int]]:
        """They can be quadratic in all, as in nested loops. `limit` cuts each to that many."""
        # A node leaves the frontiers at its own dominator, so keep those that last longest.
        depths = {node: -self._last[parent] for node, parent in self.parent.items()}
        depths[self.root] = -len(self._last)
        frontiers: dict[int, set[int]] = {node: set() for node in self._last}
        for node in self.bottom_up():
            found = frontiers[node].union(self._edges.get(node, ()))
            lasting = sorted(
                (x for x in found if self.parent.get(x) != node), key=depths.__getitem__
            )
            frontiers[node] = set(lasting[:limit])
            if node != self.root:
                frontiers[self.parent[node]] |= frontiers[node]
        return frontiers
