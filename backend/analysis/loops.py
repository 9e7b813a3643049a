"""The natural loops of a graph, as a forest. Each block is stored once, however deep it lies."""

from dataclasses import dataclass, field
from functools import cached_property

from backend.analysis.dataflow import reached
from backend.analysis.graphs import DominatorTree, post_order


@dataclass(eq=False, repr=False)
class Loop:
    header: int
    latches: tuple[int, ...]
    own_blocks: list[int]  # those that are in no inner loop
    inner: list["Loop"] = field(default_factory=list)
    outer: "Loop | None" = None
    # All loops share one order of their blocks, in which each loop is an unbroken span.
    rank: dict[int, int] = field(default_factory=dict)
    span: range = range(0)

    def __contains__(self, block: int) -> bool:
        return self.rank.get(block, -1) in self.span

    def __len__(self) -> int:
        return len(self.span)

    @cached_property
    def blocks(self) -> frozenset[int]:
        nest = reached([self], lambda loop: loop.inner)
        return frozenset(block for loop in nest for block in loop.own_blocks)


def natural_loops(dominators: DominatorTree) -> list[Loop]:
    """One loop for each header, the smallest first. An irreducible cycle has no header."""
    loops: dict[int, Loop] = {}
    merged_into: dict[int, int] = {}  # a loop that is found stands in the graph as its header

    def representative(node: int) -> int:
        path = []
        while node in merged_into:
            path.append(node)
            node = merged_into[node]
        merged_into.update(dict.fromkeys(path, node))
        return node

    for header in dominators.bottom_up():
        predecessors = dominators.predecessors[header]
        if latches := tuple(each for each in predecessors if dominators.dominates(header, each)):
            loop = loops[header] = Loop(header, latches, [header])
            pending = list(latches)
            while pending:
                if (node := representative(pending.pop())) == header or node not in dominators:
                    continue
                merged_into[node] = header
                pending += dominators.predecessors[node]
                if node in loops:
                    loop.inner.append(loops[node])
                    loops[node].outer = loop
                else:
                    loop.own_blocks.append(node)
    _give_spans(loops)
    return sorted((loops[each] for each in dominators.predecessors if each in loops), key=len)


def _give_spans(loops: dict[int, Loop]) -> None:
    nesting = {header: [each.header for each in loop.inner] for header, loop in loops.items()}
    rank: dict[int, int] = {}
    for header in post_order(nesting, [each for each in loops if loops[each].outer is None]):
        loop = loops[header]
        start = loop.inner[0].span.start if loop.inner else len(rank)
        for block in loop.own_blocks:
            rank[block] = len(rank)
        loop.rank, loop.span = rank, range(start, len(rank))
