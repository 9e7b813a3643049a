"""A function opened for editing.

Opening takes each block's analysable branches off and records where it goes as an `Exit`, so that
passes can move, merge and delete blocks without thinking about fall-through. Closing puts back the
branches that the final layout needs.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise

from backend import contract
from backend.hooks import Hooks
from backend.liveness_flags import refresh_liveness
from backend.mir import header
from backend.mir.instruction import Instruction
from backend.mir.model import CERTAIN, Block, Function, normalised
from isa.conditions import AL
from isa.row import Flow


@dataclass(slots=True)
class Exit:
    """Where control goes from the end of a block's instructions. It is replaced, never edited."""

    otherwise: "Node | None" = None  # None: it never gets there, or must not
    condition: int = AL
    taken: "Node | None" = None
    targets: "tuple[Node, ...]" = field(init=False)

    def __post_init__(self) -> None:
        self.targets = (*filter(None, (self.taken, self.otherwise)),)


_NOWHERE = Exit()


@dataclass(slots=True, eq=False)
class Node:
    block: Block
    exit: Exit = field(default_factory=lambda: _NOWHERE)
    is_analyzable: bool = True  # if not, its instructions still hold its terminators
    edges: "dict[Node, int]" = field(default_factory=dict)  # successors, with probabilities
    predecessors: "dict[Node, None]" = field(default_factory=dict)
    previous: "Node | None" = None
    next: "Node | None" = None
    removed_branches: tuple[Instruction, ...] = ()
    is_edited: bool = False  # so its `killed` and `dead` flags must be worked out again
    is_deleted: bool = False

    @property
    def number(self) -> int:
        return self.block.number

    @property
    def code(self) -> list[Instruction]:
        return [each for each in self.block.instructions if not each.op.is_debug]

    @property
    def last(self) -> Instruction | None:
        """Of `code`."""
        for instruction in reversed(self.block.instructions):
            if not instruction.op.is_debug:
                return instruction
        return None

    @property
    def is_empty(self) -> bool:
        return self.last is None

    @property
    def is_pinned(self) -> bool:
        """Whether control can enter it by a way that no branch shows."""
        return self.previous is None or self.block.is_address_taken or self.block.is_landing_pad

    @property
    def ends_in_jump(self) -> bool:
        """Whether, laid out as it is now, it needs an unconditional branch."""
        return bool(self.exit.otherwise and self.next not in self.exit.targets)


class Graph:
    def __init__(self, function: Function, hooks: Hooks) -> None:
        self.function = function.copy()
        self.hooks = hooks
        self.nodes = {block.number: Node(block) for block in self.function.blocks}
        layout = list(self.nodes.values())
        self.entry = layout[0]
        self._highest_number = max(self.nodes)
        for node, following in pairwise(layout):
            node.next, following.previous = following, node
        dead_ends = function.dead_ends()
        for position, node in enumerate(layout):
            block = node.block
            for number, probability in zip(block.successors, block.probabilities, strict=True):
                target = self.nodes[number]
                node.edges[target] = node.edges.get(target, 0) + probability
                target.predecessors[node] = None
            for number in function.written_successors(position):
                target = self.nodes[number]
                is_past_a_dead_end = block.number in dead_ends and target is node.next
                if target not in node.edges and not is_past_a_dead_end:
                    self.set_edges(node, node.edges | {target: 0})
            falls = block.reaches_its_end and block.number not in dead_ends
            self._open(node, node.next if falls else None)

    def __del__(self) -> None:
        """Nodes refer to each other. Parted, they are freed at once, and not by the collector."""
        for node in self.nodes.values():
            del node.exit, node.edges, node.predecessors, node.previous, node.next

    def _open(self, node: Node, falls_to: Node | None) -> None:
        analysis = contract.analyze_branch(self.hooks, node.block)
        if analysis is None or (analysis.branches and analysis.otherwise is None and not falls_to):
            node.is_analyzable, node.exit = False, Exit(falls_to)
            return
        if analysis.branches:
            contract.remove_branch(self.hooks, analysis)
        node.removed_branches = analysis.branches
        node.exit = Exit(
            falls_to if analysis.otherwise is None else self.nodes[analysis.otherwise],
            analysis.condition,
            None if analysis.taken is None else self.nodes[analysis.taken],
        )

    def __iter__(self) -> Iterator[Node]:
        node: Node | None = self.entry
        while node:
            yield node
            node = node.next

    def set_edges(self, node: Node, weights: dict[Node, int]) -> None:
        for target in node.edges:
            if target not in weights:
                del target.predecessors[node]
        for target in weights:
            target.predecessors[node] = None
        node.edges = dict(zip(weights, normalised(weights.values()), strict=True))

    def bypass(self, node: Node, absorbed: Iterable[Node]) -> None:
        """Give `node` the successors of blocks whose code it has taken in, in place of them."""
        weights = dict(node.edges)
        for each, share in [(each, weights.pop(each)) for each in absorbed]:
            for target, probability in each.edges.items():
                weights[target] = weights.get(target, 0) + share * probability // CERTAIN
        self.set_edges(node, weights)

    def redirect(self, node: Node, old: Node, new: Node) -> None:
        """Send to `new` everything by which `node` leads to `old`."""
        exit_ = node.exit
        node.exit = Exit(
            new if exit_.otherwise is old else exit_.otherwise,
            exit_.condition,
            new if exit_.taken is old else exit_.taken,
        )
        instructions = node.block.instructions
        for index in () if node.is_analyzable else range(len(instructions)):
            op = instructions[index].op
            if old.number in op.targets:
                instructions[index] = instructions[index].retargeted(
                    lambda number: new.number if number == old.number else number
                )
            elif op.flow is Flow.TABLE:
                self._redirect_table(op.jump_tables[0], node, old, new)
        weights: dict[Node, int] = {}
        for target, share in node.edges.items():
            key = new if target is old else target
            weights[key] = weights.get(key, 0) + share
        self.set_edges(node, weights)

    def _redirect_table(self, table: int, node: Node, old: Node, new: Node) -> None:
        entries = self.function.jump_tables[table]
        if old.number in entries:
            entries[:] = [new.number if each == old.number else each for each in entries]
            for other in self.users_of_table(table, old):
                if other is not node:
                    self.redirect(other, old, new)

    def users_of_table(self, table: int, target: Node) -> list[Node]:
        return [
            node
            for node in target.predecessors
            if not node.is_analyzable
            and any(
                each.op.flow is Flow.TABLE and table in each.op.jump_tables
                for each in node.block.instructions
            )
        ]

    def _unlink(self, node: Node) -> None:
        if node.previous:
            node.previous.next = node.next
        if node.next:
            node.next.previous = node.previous

    def _link(self, node: Node, after: Node) -> None:
        node.previous, node.next = after, after.next
        if after.next:
            after.next.previous = node
        after.next = node

    def move(self, node: Node, after: Node) -> None:
        self._unlink(node)
        self._link(node, after)

    def add(self, after: Node, instructions: Iterable[Instruction] = ()) -> Node:
        self._highest_number += 1
        node = self.nodes[self._highest_number] = Node(Block(self._highest_number, [*instructions]))
        self._link(node, after)
        return node

    def delete(self, node: Node) -> None:
        self.set_edges(node, {})
        self._unlink(node)
        node.is_deleted = True
        self.entry.block.comments += node.block.comments

    def _close_exit(self, node: Node) -> None:
        exit_ = node.exit
        wanted = [(exit_.condition, exit_.taken), (AL, exit_.otherwise)]
        if exit_.taken and exit_.taken is node.next and not _has_no_code(exit_.taken):
            reversed_condition = self.hooks.reverse_condition(exit_.condition)
            if reversed_condition is not None:
                wanted = [(reversed_condition, exit_.otherwise), (AL, exit_.taken)]
        if wanted[1][1] is node.next:
            del wanted[1]
        kept = {(each.op.condition, each.op.blocks[0]): each for each in node.removed_branches}
        instructions = node.block.instructions
        for condition, target in wanted:
            if target and (condition, target.number) in kept:
                instructions.append(kept[condition, target.number])
            elif target:
                contract.insert_branch(self.hooks, node.block, target.number, condition)
                for original in node.removed_branches[:1]:
                    location = original.trailer if original.trailer.startswith("debug-loc") else ""
                    instructions[-1] = replace(instructions[-1], trailer=location)

    def close(self) -> Function:
        """The edited function, with its blocks numbered in order."""
        function, layout = self.function, list(self)
        restored = function.frame.restored_units
        for node in layout:
            self._close_exit(node)
            block = node.block
            block.successors = [target.number for target in node.edges]
            block.weights, block.lists_successors = list(node.edges.values()), True
            if node.is_edited:
                live_ins = {target.number: target.block.live_ins.units for target in node.edges}
                refresh_liveness(block, live_ins, restored, tracked=function.tracks_liveness)
        function.blocks = [node.block for node in layout]
        return renumbered(function)


def _has_no_code(node: Node) -> bool:
    """An `unreachable` block. Falling into it would only hide the branch that leads there."""
    return not node.edges and node.is_empty


def renumbered(function: Function) -> Function:
    """Number the blocks in order, and empty the jump tables that nothing uses any more."""
    numbers = {block.number: position for position, block in enumerate(function.blocks)}
    used_tables = set()
    for block in function.blocks:
        block.number = numbers[block.number]
        block.successors = [numbers[each] for each in block.successors]
        for index, instruction in enumerate(block.instructions):
            if instruction.op.refers:
                block.instructions[index] = instruction.retargeted(lambda to: numbers.get(to, -1))
                used_tables.update(instruction.op.jump_tables)
    tables = {
        table: [numbers[each] for each in entries]
        if table in used_tables and numbers.keys() >= set(entries)
        else []
        for table, entries in function.jump_tables.items()
    }
    keys = header.renumbered(function.header, numbers)
    constants = function.constants if keys == function.header else header.constants(keys)
    return replace(function, jump_tables=tables, constants=constants, header=keys)
