"""The shape of a program's control flow, and what is live along it."""

from collections.abc import Callable, Iterable
from functools import cached_property, reduce
from operator import or_
from typing import Protocol
from weakref import proxy

from backend.analysis.dataflow import live_around, reached, solve
from backend.analysis.graphs import DominatorTree, post_order
from backend.analysis.loops import Loop, natural_loops
from backend.mir.operands import DEF
from emulator.code.step import Step
from isa.conditions import AL, FLAGS_TESTED
from isa.registers import EXCEPTION_FLAGS, UNIT_COUNT
from isa.row import EXITS, NEXT, Flow

# A set of live locations has a bit for each register unit, and above those one for each flag.
FLAG_SHIFT = UNIT_COUNT


class Code(Protocol):
    """What a graph needs to know of a `Program`."""

    steps: list[Step]
    spin: int

    @property
    def shows_exception_flags(self) -> bool: ...

    @property
    def passed_flags(self) -> int: ...

    def following(self, position: int) -> list[int]: ...

    def ever_seen_at(self, position: int) -> int: ...

    def restored_at(self, step: Step) -> int: ...


class FlowGraph:
    """Its nodes are positions. Each part is worked out when it is first asked for."""

    def __init__(self, program: Code) -> None:
        self.program = proxy(program)  # which holds this. A cycle would wait for the collector
        self._live_virtual_registers: dict[int, set[str]] = {}
        self.successors = [
            [at + 1] if step.flow is NEXT else self._ways_on(at, step)
            for at, step in enumerate(program.steps)
        ]

    def _ways_on(self, position: int, step: Step) -> list[int]:
        skipped = [] if step.condition == AL else [position + 1]
        return list(dict.fromkeys(self.program.following(position) + skipped))

    @cached_property
    def predecessors(self) -> list[list[int]]:
        predecessors: list[list[int]] = [[] for _ in self.successors]
        for position, targets in enumerate(self.successors):
            for target in targets:
                predecessors[target].append(position)
        return predecessors

    @cached_property
    def _run_edges(self) -> dict[int, list[int]]:
        """Between straight runs of steps, which go by their starts."""
        return {start: self.successors[last][::-1] for start, last in self._run_lasts.items()}

    @cached_property
    def _loops(self) -> list[Loop]:
        """Of runs, the smallest first."""
        edges = self._run_edges
        goes_back = any(to <= start for start in edges for to in edges[start])
        return natural_loops(DominatorTree(edges, 0)) if goes_back else []

    @cached_property
    def _loop_at(self) -> dict[int, Loop]:
        return {each.header: each for each in self._loops}

    def loop_around(self, position: int, heads: Iterable[int]) -> int | None:
        """Of these heads, that of the outermost loop which holds the position."""
        loops = (self._loop_at[each] for each in heads if each in self._loop_at)
        around = [each for each in loops if self._run_starts[position] in each]
        return max(around, key=len).header if around else None

    def in_loops(self, masks: list[int]) -> dict[int, int]:
        """For the head of each loop, the union of its steps' masks."""
        runs = {at: reduce(or_, masks[at : last + 1]) for at, last in self._run_lasts.items()}
        return self._over_loops(runs, or_)

    def _over_loops(self, runs: dict[int, int], join: Callable[[int, int], int]) -> dict[int, int]:
        """For the head of each loop, what its runs have together."""
        found: dict[int, int] = {}
        for loop in self._loops:
            inner = (found[each.header] for each in loop.inner)
            found[loop.header] = reduce(join, [*map(runs.__getitem__, loop.own_blocks), *inner])
        return found

    @cached_property
    def written_in_loops(self) -> dict[int, int]:
        """By steps that stay in them."""
        return self.in_loops(
            [
                0 if e.flow in EXITS else e.writes | (e.flags_written | e.flags_maybe) << FLAG_SHIFT
                for e in self.program.steps
            ]
        )

    @cached_property
    def _depths(self) -> dict[int, int]:
        depths: dict[int, int] = {}
        for loop in reversed(self._loops):
            depth = depths[loop.outer.header] + 1 if loop.outer else 1
            depths |= dict.fromkeys(loop.own_blocks, depth)
        return depths

    def depth(self, position: int) -> int:
        """How many loops hold it."""
        return self._depths.get(self._run_starts[position], 0)

    @cached_property
    def _run_ranks(self) -> dict[int, int]:
        """In reverse post-order, with each loop before what follows it."""
        edges = self._run_edges
        if depths := self._depths:
            edges = {at: sorted(edges[at], key=lambda to: depths.get(to, 0)) for at in edges}
        return {start: rank for rank, start in enumerate(reversed(post_order(edges, [0])))}

    def is_reached(self, position: int) -> bool:
        return self._run_starts[position] in self._run_ranks

    def rank(self, position: int) -> tuple[int, int]:
        """Control comes to lower ones first, but for loops."""
        return self._run_ranks.get(self._run_starts[position], 0), position

    def last_rank_of_loop(self, one: int, other: int) -> tuple[int, int]:
        """Of the innermost that holds both positions. The lowest rank if there is none."""
        loop = self._innermost.get(self._run_starts[one])
        while loop and self._run_starts[other] not in loop:
            loop = loop.outer
        return (self._last_ranks[loop.header], len(self.successors)) if loop else (-1, 0)

    @cached_property
    def _innermost(self) -> dict[int, Loop]:
        return {start: loop for loop in self._loops for start in loop.own_blocks}

    @cached_property
    def _last_ranks(self) -> dict[int, int]:
        return self._over_loops(self._run_ranks, max)

    @cached_property
    def loop_heads(self) -> set[int]:
        """Every cycle holds one."""
        ranks = self._run_ranks
        return {to for at in ranks for to in self._run_edges[at] if ranks[to] <= ranks[at]}

    @cached_property
    def joins(self) -> set[int]:
        return {at for at, each in enumerate(self.predecessors) if len(each) > 1} | self.loop_heads

    @cached_property
    def live(self) -> list[int]:
        """What may be read from each position on."""
        program = self.program
        reads, kept = [], []
        for position, step in enumerate(program.steps):
            flags = step.flags_read | step.flags_maybe | FLAGS_TESTED[step.condition]
            if program.passed_flags and step.is_transfer:
                flags |= program.passed_flags
            seen = program.ever_seen_at(position) & ~step.writes if step.may_leave else 0
            own = step.reads | step.undefined_reads
            if step.flow is Flow.RETURN:  # an epilogue that is yet to be written comes first
                own &= ~program.restored_at(step)
            reads.append(own | seen | flags << FLAG_SHIFT)
            is_sure = step.condition == AL and not step.op.row.is_implicit_def
            kept.append(~(step.writes | step.flags_written << FLAG_SHIFT) if is_sure else -1)
        if program.shows_exception_flags:
            reads = [each | EXCEPTION_FLAGS for each in reads]
        return self.liveness(reads, kept)

    def liveness(self, reads: list[int], kept: list[int]) -> list[int]:
        """From the bits that each step reads, and those that it leaves as they are."""
        runs = [range(start, last + 1) for start, last in self._run_lasts.items()]
        return live_around(runs, self.successors, reads, kept)[0]

    @cached_property
    def _run_lasts(self) -> dict[int, int]:
        return {start: at for at, start in enumerate(self._run_starts)}

    @cached_property
    def _run_starts(self) -> list[int]:
        """For each position, where the straight run of steps that holds it begins."""
        starts: list[int] = []
        for at, sources in enumerate(self.predecessors):
            goes_on = sources == [at - 1] and self.successors[at - 1] == [at]
            starts.append(starts[-1] if goes_on else at)
        return starts

    @cached_property
    def _virtual_accesses(self) -> list[tuple[list[str], list[str]]]:
        """Of each step: the virtual registers that it reads, and those that it sets whole."""
        accesses = []
        for step in self.program.steps:
            reads: list[str] = []
            sets: list[str] = []
            for each in step.op.operands if step.op.refers else ():
                if each.kind == "v":
                    is_set = each.flags & DEF and step.condition == AL and not each.sub_register
                    (sets if is_set else reads).append(str(each.value))
            accesses.append((reads, sets))
        return accesses

    @cached_property
    def _virtual_registers_out(self) -> dict[int, set[str]]:
        """Those that are live at the end of each run. They are too many for masks."""
        starts = self._run_starts
        live_out: dict[int, set[str]] = {start: set() for start in self._run_lasts}
        defined: dict[int, set[str]] = {start: set() for start in self._run_lasts}
        pending: list[tuple[int, str]] = []
        for (reads, sets), start in zip(self._virtual_accesses, starts, strict=True):
            pending += [(start, name) for name in reads if name not in defined[start]]
            defined[start].update(sets)
        while pending:
            start, name = pending.pop()
            for source in (starts[each] for each in self.predecessors[start]):
                if name not in live_out[source]:
                    live_out[source].add(name)
                    if name not in defined[source]:
                        pending.append((source, name))
        return live_out

    def live_virtual_registers(self, position: int) -> set[str]:
        if (live := self._live_virtual_registers.get(position)) is None:
            start = self._run_starts[position]
            live = self._live_virtual_registers[position] = set(self._virtual_registers_out[start])
            for at in range(self._run_lasts[start], position - 1, -1):
                reads, sets = self._virtual_accesses[at]
                live.difference_update(sets)
                live.update(reads)
        return live

    def distances_to(self, targets: list[int]) -> dict[int, int]:
        """In steps, from each position that leads to one of these."""

        def backwards(position: int, distance: int) -> list[tuple[int, int]]:
            return [(each, distance + 1) for each in self.predecessors[position]]

        return solve(dict.fromkeys(targets, 0), backwards, min)

    @cached_property
    def after_calls(self) -> set[int]:
        """The positions that control can come to once a call has been made."""
        calls = (at for at, step in enumerate(self.program.steps) if step.flow is Flow.CALL)
        following = (each for at in calls for each in self.successors[at])
        return set(reached(following, self.successors.__getitem__))

    def never_ends(self, position: int) -> bool:
        """Whether no path from here can leave the function."""
        return position >= 0 and position not in self._can_end

    @cached_property
    def _can_end(self) -> dict[int, int]:
        ends = (*EXITS, Flow.OPAQUE, Flow.CALL, Flow.ASM)
        program = self.program
        return self.distances_to(
            [
                at
                for at, step in enumerate(program.steps)
                if step.flow in ends and at != program.spin
            ]
        )
