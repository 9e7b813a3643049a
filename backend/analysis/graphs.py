"""Dominators, post-dominators, dominance frontiers and natural loops of a directed graph."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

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


class DominatorTree:
    """Built by the iterative method of Cooper, Harvey and Kennedy. It omits unreachable nodes."""

    def __init__(self, edges: Edges, root: int) -> None:
        self.root = root
        self.predecessors = reversed_edges(edges)
        self.parent = self._immediate_dominators(post_order(edges, [root]))
        children = reversed_edges({node: [parent] for node, parent in self.parent.items()})
        self._last = {node: index for index, node in enumerate(post_order(children, [root]))}
        self._first = dict(self._last)
        for node in self._last:
            if node != root:
                parent = self.parent[node]
                self._first[parent] = min(self._first[parent], self._first[node])

    def _immediate_dominators(self, order: list[int]) -> dict[int, int]:
        rank = {node: index for index, node in enumerate(order)}
        parent = {self.root: self.root}
        changed = True
        while changed:
            changed = False
            for node in reversed(order[:-1]):
                common, *others = (each for each in self.predecessors[node] if each in parent)
                for other in others:
                    while common != other:
                        if rank[common] < rank[other]:
                            common = parent[common]
                        else:
                            other = parent[other]
                if parent.get(node) != common:
                    parent[node], changed = common, True
        del parent[self.root]
        return parent

    def __contains__(self, node: int) -> bool:
        return node in self._last

    def dominates(self, above: int, below: int) -> bool:
        if above not in self or below not in self:
            return False
        return self._first[above] <= self._last[below] <= self._last[above]

    def frontiers(self) -> dict[int, set[int]]:
        frontiers: dict[int, set[int]] = {node: set() for node in self._last}
        for node in self._last:
            for predecessor in self.predecessors.get(node, ()):
                runner = predecessor if predecessor in self else None
                while runner is not None and runner != self.parent.get(node):
                    if node in frontiers[runner]:
                        break
                    frontiers[runner].add(node)
                    runner = self.parent.get(runner)
        return frontiers


@dataclass(frozen=True)
class Loop:
    header: int
    latches: tuple[int, ...]
    blocks: frozenset[int]


def natural_loops(dominators: DominatorTree) -> list[Loop]:
    """One loop for each header, innermost first. An irreducible cycle has no header."""
    loops = []
    for header, predecessors in dominators.predecessors.items():
        latches = tuple(each for each in predecessors if dominators.dominates(header, each))
        blocks, pending = {header}, list(latches)
        while pending:
            node = pending.pop()
            if node not in blocks and node in dominators:
                blocks.add(node)
                pending += dominators.predecessors[node]
        if latches:
            loops.append(Loop(header, latches, frozenset(blocks)))
    return sorted(loops, key=lambda loop: len(loop.blocks))
