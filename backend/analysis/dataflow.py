"""The one worklist: facts that flow along the edges of a graph until none changes."""

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from operator import or_
from typing import TypeVar

Node = TypeVar("Node", bound=Hashable)
Fact = TypeVar("Fact")


def solve(
    seeds: Mapping[Node, Fact],
    onward: Callable[[Node, Fact], Iterable[tuple[Node, Fact]]],
    join: Callable[[Fact, Fact], Fact],
) -> dict[Node, Fact]:
    """For each node that the seeds lead to, the join of all facts that come to it.

    `onward` says which facts a node's own fact sends where, so the flow may go either way. It is
    called again whenever that fact grows. The seeds are taken in order.
    """
    facts, pending = dict(seeds), deque(seeds)
    waiting = set(pending)
    while pending:
        waiting.remove(node := pending.popleft())
        for target, fact in onward(node, facts[node]):
            if target in facts and (fact := join(facts[target], fact)) == facts[target]:
                continue
            facts[target] = fact
            if target not in waiting:
                waiting.add(target)
                pending.append(target)
    return facts


def reached(roots: Iterable[Node], onward: Callable[[Node], Iterable[Node]]) -> list[Node]:
    """The roots and all that they lead to, the nearest first. `onward` is called once for each."""
    found = list(dict.fromkeys(roots))
    seen = set(found)
    for node in found:
        for target in onward(node):
            if target not in seen:
                seen.add(target)
                found.append(target)
    return found


def live_out(
    summaries: Mapping[Node, tuple[int, int]], successors: Mapping[Node, Iterable[Node]]
) -> dict[Node, int]:
    """The bits that are live after each node, from those that it reads and those that it keeps.

    It is quickest if later nodes come first in `summaries`.
    """
    predecessors: dict[Node, list[Node]] = {node: [] for node in summaries}
    for node in summaries:
        for target in successors[node]:
            predecessors[target].append(node)

    def backwards(node: Node, live: int) -> list[tuple[Node, int]]:
        read, kept = summaries[node]
        return [(each, live & kept | read) for each in predecessors[node]]

    return solve(dict.fromkeys(summaries, 0), backwards, or_)


def live_around(
    runs: Sequence[range],
    successors: Sequence[Iterable[int]],
    reads: Sequence[int],
    kept: Sequence[int],
) -> tuple[list[int], list[int]]:
    """What is live before each instruction, and after it. A run is entered only at its start."""
    summaries = {}
    for run in reversed(runs):
        read, passed = 0, -1
        for at in reversed(run):
            read, passed = read & kept[at] | reads[at], passed & kept[at]
        summaries[run.start] = read, passed
    at_ends = live_out(summaries, {run.start: successors[run[-1]] for run in runs})
    before, after = [0] * len(reads), [0] * len(reads)
    for run in runs:
        live = at_ends[run.start]
        for at in reversed(run):
            after[at] = live
            before[at] = live = live & kept[at] | reads[at]
    return before, after
