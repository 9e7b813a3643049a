"""The proof: walk both functions in lock step.

A *state* is a position on each side, a relation between the sides' flag values, and a set of
*dirty* register units. It stands for every pair of machine states at those positions whose flags
are in the relation and whose memory and other registers are equal. The walk starts from equal
states at the two entries.

From a state, each side passes over branches and failed predicates, and the relation is split as
conditions demand. The steps that then execute must be the same operation on the same registers.
Such a step maps equal inputs to equal outputs, whatever it computes, so it needs no semantics.
With a dirty input its outputs become dirty, and that is allowed only if nothing can observe the
step: not for an access to memory, a call, a choice of target or an exit. Written flags become
arbitrary, and equal where both sides write them from equal inputs. An exit also needs every
visible register clean. A comparison with zero, of registers that always hold the same constants,
or that repeats the one before it, leaves only the flags that it can. Where the steps differ,
`emulator.bridge` looks for a later meeting.

Soundness. Each transition keeps the meaning of a state, and makes the same observable effects on
both sides. Each ends with a step that both sides execute, so neither can go on for ever while the
other waits; a cycle of nothing but branches is a step of its own. The states are finite. So if no
reachable state fails, the two functions behave the same from every state. Where the original is
undefined the walk stops, content.

It is assumed that:
- the opcode table tells truly what each instruction reads and writes;
- an opcode outside the table, inline asm or a callee is a function of memory and of the operands
  that it declares, and changes only memory and what it declares or its register mask allows;
- in an opcode outside the table, a condition followed by `$cpsr` is a predicate;
- a jump-table branch goes to the entry that its operands select, and an indirect jump either
  leaves the function or enters a successor whose address is taken;
- code neither reads its own instructions nor depends on their addresses.
"""

from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

from backend.mir.instruction import Instruction
from emulator import relation as flags
from emulator.bridge import find_meetings
from emulator.constants import known_flags, repeated_comparisons
from emulator.effects import Step, is_same
from emulator.program import DEAD_END, END, FLAG_BITS, MARKERS, SPIN, Program
from emulator.relation import AFTER, BEFORE
from isa.registers import PC
from isa.row import DECLARED, EXITS, Flow

MOST_STATES = 2_000_000
MOST_PARTINGS = 16


class Waypoint(NamedTuple):
    """A pair of steps that execute together and after which the flags or the path are chosen anew.

    Waypoints lead back to the entry, and so tell a search how to get somewhere.
    """

    before: int
    after: int
    relation: int
    dirty: int
    previous: "Waypoint | None"


class Stretch(NamedTuple):
    """A place from which, for given flags, both sides run without making any other choice."""

    before: int
    after: int
    relation: int
    waypoint: Waypoint | None


class State(NamedTuple):
    before: int
    after: int
    relation: int
    dirty: int
    stretch: Stretch
    is_predicated: bool = False  # whether the stretch has met a predicate on the after side
    has_executed: bool = False  # at the end of a stretch: whether these steps are part of it

    @property
    def waypoint(self) -> Waypoint:
        return Waypoint(self.before, self.after, self.relation, self.dirty, self.stretch.waypoint)


class Parting(NamedTuple):
    place: Waypoint
    reason: str


@dataclass
class Walk:
    partings: list[Parting] = field(default_factory=list)
    ends: list[State] = field(default_factory=list)  # of the stretches worth running
    relabelled: list[Waypoint] = field(default_factory=list)  # same step, other annotations
    lost_edges: list[int] = field(default_factory=list)  # jumps and calls, on the after side
    partners: dict[int, set[int]] = field(default_factory=dict)  # of each waypoint's after side
    has_new_steps: bool = False  # whether the after side ran any that the original does not hold
    gave_up: str = ""
    is_cut_short: bool = False  # whether there are states that were not looked at

    @property
    def is_proof(self) -> bool:
        return not self.partings and not self.gave_up


def _annotations_differ(before: Instruction, after: Instruction) -> bool:
    return before.memory != after.memory or before.op.flags != after.op.flags


class _Walker:
    def __init__(self, before: Program, after: Program, *, uses_values: bool) -> None:
        self.known_flags = known_flags(before) if uses_values else {}
        self.repeated = [
            repeated_comparisons(each) if uses_values else set() for each in (before, after)
        ]
        self.before, self.after = before, after
        self.walk = Walk()
        self.pending: deque[State] = deque()
        self.seen: dict[tuple[int, int, int], int] = {}
        self.choices: list[tuple[int, int]] = []  # the positions of all waypoints
        self.joins = {target for targets in before.targets.values() for target in targets}

    def run(self) -> Walk:
        self.start(0, 0, flags.EQUAL, 0, None)
        self.pending[0] = self.pending[0]._replace(is_predicated=True)  # always run the first
        visits = 0
        while self.pending and len(self.walk.partings) < MOST_PARTINGS:
            self.settle(self.pending.popleft())
            visits += 1
            if visits > MOST_STATES:
                self.walk.gave_up = f"the proof needs more than {MOST_STATES:,} states"
                break
        self.walk.is_cut_short = bool(self.pending)
        for before, after in self.choices if self.walk.partings or self.walk.relabelled else ():
            self.walk.partners.setdefault(after, set()).add(before)
        return self.walk

    def start(
        self, before: int, after: int, relation: int, dirty: int, via: Waypoint | None
    ) -> None:
        stretch = Stretch(before, after, relation, via)
        self.pending.append(State(before, after, relation, dirty, stretch))

    def end(self, state: State) -> None:
        if state.is_predicated:
            self.walk.ends.append(state)

    def part(self, state: State, reason: str) -> None:
        self.walk.partings.append(Parting(state.waypoint, reason))

    def settle(self, state: State) -> None:
        """Go on to the next steps that execute, for each class of flag values."""
        before, after, relation, dirty, stretch, is_predicated, _ = state
        for position, values in self.before.settle(before, flags.values_of(BEFORE, relation)):
            some = relation & flags.where(BEFORE, values)
            for other, other_values in self.after.settle(after, flags.values_of(AFTER, some)):
                pairs = some & flags.where(AFTER, other_values)
                met = is_predicated or self.after.meets_predicate(after, other_values)
                self.visit(State(position, other, pairs, dirty, stretch, met))

    def visit(self, state: State) -> None:
        before, after, relation, dirty = state[:4]
        if dirty:
            # To count what is dead as dirty is always safe, and makes states recur.
            dirty |= ~((self.before.live[before] | self.after.live[after]) >> FLAG_BITS)
            state = state._replace(dirty=dirty)
        known = self.seen.get((before, after, dirty), 0)
        if relation & ~known:
            self.seen[before, after, dirty] = known | relation
            self.execute(state if dirty else self.skip_plain_steps(state))
        else:
            self.end(state)

    def skip_plain_steps(self, state: State) -> State:
        """Pass equal steps that leave the flags alone, stopping at the last of them."""
        steps, others = self.before.steps, self.after.steps
        texts, other_texts = self.before.instructions, self.after.instructions
        before, after = state.before, state.after
        while True:
            step, other = steps[before], others[after]
            if not (step.is_plain and other.is_plain) or before + 1 in self.joins:
                break
            if (step is not other or texts[before] is not other_texts[after]) and (
                step.key != other.key
                or step.undefined_reads != other.undefined_reads
                or _annotations_differ(texts[before], other_texts[after])
            ):
                break
            if step.reads & PC or not (steps[before + 1].executes and others[after + 1].executes):
                break
            before += 1
            after += 1
        return state if before == state.before else State(before, after, *state[2:])

    def execute(self, state: State) -> None:
        step, other = self.before.steps[state.before], self.after.steps[state.after]
        if step.op in MARKERS or other.op in MARKERS:
            if step.op in (DEAD_END.op, END.op) or step.op is other.op is SPIN.op:
                self.end(state)
                return
        elif step is other or is_same(step, other):
            texts = self.before.instructions[state.before], self.after.instructions[state.after]
            if step is not other or _annotations_differ(*texts):
                self.note_annotations(state, step, other, texts)
            self.execute_together(state, step, other)
            return
        self.bridge(state)

    def note_annotations(
        self, state: State, step: Step, other: Step, texts: tuple[Instruction, Instruction]
    ) -> None:
        self.walk.has_new_steps |= step.key != other.key
        drops_a_use = step.flow in DECLARED and step.reads & ~other.reads
        if _annotations_differ(*texts) or drops_a_use or other.undefined_reads & step.reads:
            self.walk.relabelled.append(state.waypoint)

    def bridge(self, state: State) -> None:
        self.walk.has_new_steps = True
        self.choices.append(state[:2])
        meetings = find_meetings(self.before, self.after, *state[:4])
        if meetings is None:
            self.part(state, "they execute different instructions")
            return
        for meeting in meetings:
            place = State(*meeting[:4], state.stretch, is_predicated=True)
            self.walk.ends.append(place._replace(relation=meeting.initial_relation))
            self.walk.relabelled += [
                state.waypoint._replace(before=one, after=other)
                for one, other in meeting.same_results
            ]
            stretch = Stretch(*meeting[:3], state.waypoint)
            self.visit(State(*meeting[:4], stretch))

    def execute_together(self, state: State, step: Step, other: Step) -> None:
        before, after, relation, dirty, stretch, is_predicated, _ = state
        flow = step.flow
        read_flags = step.flags_read
        alike = not step.reads & (dirty | PC) and not (
            read_flags and relation & ~flags.agreeing_on(read_flags)
        )
        if not alike and (flow is not Flow.NEXT or step.loads or step.stores or step.ordered):
            self.part(state, "an operand may hold different values")
            return
        if flow is not Flow.NEXT and (reason := self.objection(state, step)):
            self.part(state, reason)
            return
        dirty = dirty & ~step.writes if alike else dirty | step.writes
        if step.flags_written or other.flags_written:
            written = _flags_after(relation, step, other, alike=alike)
            for side, position in enumerate((before, after)):
                if position in self.repeated[side]:
                    written &= flags.where(side, flags.values_of(side, relation))
            relation = written
            if before in self.known_flags:
                relation &= flags.where(BEFORE, self.known_flags[before])
        if flow in EXITS and dirty & self.before.visible_after(step):
            self.part(state, "a register that can be seen may differ")
        elif flow is Flow.NEXT and not other.flags_written:
            self.pending.append(
                State(before + 1, after + 1, relation, dirty, stretch, is_predicated)
            )
        else:
            self.end(state._replace(dirty=dirty, has_executed=True))
            via = state.waypoint
            self.choices.append((before, after))
            for pair in self.continuations(state, step):
                self.start(*pair, relation, dirty, via)

    def objection(self, state: State, step: Step) -> str:
        if step.op.clobbers and not step.is_understood:
            return "its register mask is unknown"
        counts = [
            len(self.before.targets.get(state.before, ())),
            len(self.after.targets.get(state.after, ())),
        ]
        return "it has another number of targets" if counts[0] != counts[1] else ""

    def continuations(self, state: State, step: Step) -> list[tuple[int, int]]:
        if step.flow is Flow.NEXT:
            return [(state.before + 1, state.after + 1)]
        if step.flow is Flow.JUMP:
            return self.jump_targets(state)
        targets, others = self.before.following(state.before), self.after.following(state.after)
        if len(targets) > len(others):
            self.walk.lost_edges.append(state.after)  # to a landing pad
        return list(dict.fromkeys(zip(targets, others, strict=False)))

    def jump_targets(self, state: State) -> list[tuple[int, int]]:
        """Blocks whose address is taken pair by name, and those without a name by order."""
        before, after = self.before, self.after
        nameless = [
            [each.number for each in side.jump_targets if not each.ir_name]
            for side in (before, after)
        ]
        twins = dict(zip(*nameless, strict=False))
        reachable = {block.number for block in after.targets_of_jump(state.after)}
        pairs = []
        for block in before.targets_of_jump(state.before):
            twin = (
                after.named_blocks.get(block.ir_name, -1)
                if block.ir_name
                else twins.get(block.number, -1)
            )
            if twin not in reachable:
                self.walk.lost_edges.append(state.after)
            pairs.append((before.starts[block.number], after.starts.get(twin, after.missing)))
        return pairs


def _flags_after(relation: int, step: Step, other: Step, *, alike: bool) -> int:
    surely = step.flags_written & other.flags_written if alike else 0
    relation = flags.after_writes(relation, step.flags_written, other.flags_written, surely)
    if step.flags_maybe or other.flags_maybe:
        together = step.flags_maybe & other.flags_maybe if alike else 0
        relation |= flags.after_writes(relation, step.flags_maybe, other.flags_maybe, together)
    return relation


def prove(before: Program, after: Program, *, uses_values: bool = False) -> Walk:
    """What is known of values costs as much again, and few proofs need it."""
    walk = _Walker(before, after, uses_values=uses_values).run()
    return prove(before, after, uses_values=True) if walk.partings and not uses_values else walk
