"""Tail merging: blocks that end in the same instructions and go the same way keep one copy."""

from collections.abc import Callable
from functools import reduce

from backend.analysis.liveness import defined_at_end, handed_back, live_before
from backend.graph import Exit, Graph, Node
from backend.mir.instruction import Instruction
from backend.mir.model import CERTAIN, LiveIns
from backend.passes import sharing
from isa.conditions import AL, opposite
from isa.registers import CPSR, RESERVED
from isa.row import Flow

SHORTEST_TAIL = 3  # a shorter one does not pay for the branch that leads to it
MOST_CANDIDATES = 150  # compared with each other, in pairs

Merge = Callable[[Instruction, Instruction], Instruction]
_Destination = tuple[Node | None, int, Node | None]


def _destination(node: Node) -> _Destination | None:
    """Equal for blocks that go the same way. None for a block that we leave alone."""
    exit_ = node.exit
    if len(node.edges) != len(exit_.targets) or (node.edges and not node.is_analyzable):
        return None
    if node in node.edges or node.block.is_landing_pad:
        return None
    if exit_.condition != AL and exit_.condition & 1:
        return exit_.taken, opposite(exit_.condition), exit_.otherwise
    return exit_.otherwise, exit_.condition, exit_.taken


def _tail_length(first: list[Instruction], second: list[Instruction]) -> int:
    length = sharing.shared_length(first[::-1], second[::-1])
    for index, instruction in enumerate(reversed(first[len(first) - length :])):
        if instruction.op.flow is Flow.ASM:
            return index
    return length


def _is_worthwhile(
    pair: tuple[Node, Node], sizes: tuple[int, int], length: int, small: bool
) -> bool:
    first, second = pair
    whole = [node for node, size in zip(pair, sizes, strict=True) if size == length]
    if not length or (not first.is_analyzable and not whole and length < SHORTEST_TAIL - small):
        return False
    if first.edges and not (first.ends_in_jump and second.ends_in_jump):
        # One falls into the common successor and the other jumps there: the jump only moves.
        falls = [node for node in pair if not node.ends_in_jump]
        if not first.exit.taken or len(falls) == 1 or first.next is not second.next:
            return True
    if any(node.previous in pair for node in whole):
        return True
    if len(whole) == 2 and not first.edges and first.is_analyzable:
        return True
    saved = length + bool(first.exit.taken) + bool(first.edges)
    return saved >= SHORTEST_TAIL or (small and saved >= 2 and bool(whole))


def _cut(node: Node, length: int) -> list[Instruction]:
    """Take the last `length` instructions off the block, with the debug instructions among them."""
    instructions = node.block.instructions
    start = len(instructions)
    while length:
        start -= 1
        length -= not instructions[start].op.is_debug
    tail, instructions[start:] = instructions[start:], []
    return tail


def _merge(graph: Graph, nodes: list[Node], length: int, merge: Merge) -> None:
    def preference(node: Node) -> tuple[bool, bool]:
        return node.ends_in_jump or not node.edges, len(node.code) != length or node.is_pinned

    keeper = min(nodes, key=preference)
    tail = _cut(keeper, length)
    for other in nodes:
        if other is not keeper:
            twins = (each for each in _cut(other, length) if not each.op.is_debug)
            tail = [each if each.op.is_debug else merge(each, next(twins)) for each in tail]
    common = graph.add(keeper, tail)
    common.exit, common.is_analyzable = keeper.exit, keeper.is_analyzable
    common.removed_branches, common.is_edited = keeper.removed_branches, True
    graph.set_edges(common, {to: sum(node.edges[to] for node in nodes) for to in keeper.edges})
    if graph.function.tracks_liveness:
        restored = graph.function.frame.restored_units
        live = reduce(int.__or__, (handed_back(each.op, restored) for each in tail))
        for target in common.edges:
            live |= target.block.live_ins.units
        live = live_before(tail, live | (CPSR if common.exit.taken else 0))
        defined = reduce(int.__or__, (defined_at_end(node.block) for node in nodes))
        common.block.live_ins = LiveIns().including(live & defined & ~RESERVED)
    for node in nodes:
        node.exit, node.is_analyzable, node.removed_branches = Exit(common), True, ()
        node.is_edited = True
        graph.set_edges(node, {common: CERTAIN})


def _merge_group(graph: Graph, group: list[Node], small: bool, merge: Merge) -> bool:
    codes = {node: node.code for node in group}
    found: list[tuple[int, Node, Node]] = []
    for index, first in enumerate(codes):
        for second in list(codes)[:index]:
            length = _tail_length(codes[first], codes[second])
            sizes = len(codes[first]), len(codes[second])
            kept = [
                code[-length - 1] for code in (codes[first], codes[second]) if len(code) > length
            ]
            splits_ending = any(each.op.is_terminator for each in kept)
            if not splits_ending and _is_worthwhile((first, second), sizes, length, small):
                found.append((length, first, second))
    found.sort(key=lambda each: each[0])
    used: set[Node] = set()
    for length, first, second in reversed(found):
        if first not in used and second not in used:
            nodes = [
                first,
                *(b for n, a, b in found if a is first and n == length and b not in used),
            ]
            used.update(nodes)
            _merge(graph, nodes, length, merge)
    return bool(used)


def merge_tails(graph: Graph, *, small: bool, merge: Merge = sharing.merged) -> bool:
    """One round. `small` says to optimise for size. Returns whether anything changed."""
    groups: dict[tuple[_Destination, str], list[Node]] = {}
    for node in graph:
        if (last := node.last) and (destination := _destination(node)):
            groups.setdefault((destination, sharing.identity(last.op)), []).append(node)
    merged = [
        _merge_group(graph, group[start : start + MOST_CANDIDATES], small, merge)
        for group in groups.values()
        for start in range(0, len(group) - 1, MOST_CANDIDATES)
    ]
    return any(merged)
