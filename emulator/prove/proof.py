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
`emulator.prove.bridge` looks for a later meeting.

Soundness. Each transition keeps the meaning of a state, and makes the same observable effects on
both sides. Each ends with a step that both sides execute, so neither can go on for ever while the
other waits; a cycle of nothing but branches is a step of its own. The states are finite. So if no
reachable state fails, the two functions behave the same from every state. Where the original is
undefined the walk stops, content.

It is assumed that:
- the opcode table tells truly what each instruction reads and writes;
- an opcode outside the table, inline asm or a callee is a function of memory and of the operands
  that it declares, and changes only memory and what it declares or its register mask allows;
- such an opcode does not leave the function if it has a result or is a vector instruction;
- in an opcode outside the table, a condition followed by `$cpsr` is a predicate;
- a jump-table branch goes to the entry that its operands select, and an indirect jump either
  leaves the function or enters a successor whose address is taken;
- code neither reads its own instructions nor depends on their addresses.
"""

from collections import deque

from backend.mir.instruction import Instruction
from emulator.code.effects import Step, is_same
from emulator.code.program import DEAD_END, END, FLAG_BITS, MARKERS, SPIN, Program
from emulator.prove import relation as flags
from emulator.prove.bridge import find_meetings
from emulator.prove.constants import known_flags, repeated_comparisons
from emulator.prove.relation import AFTER, BEFORE
from emulator.prove.walk import Parting, State, Stretch, StretchEnd, Walk, Waypoint
from isa.conditions import EVERY_VALUE
from isa.registers import PC
from isa.row import DECLARED, NEXT, Flow

MOST_STATES = 2_000_000
MOST_PARTINGS = 16


def _annotations_differ(before: Instruction, after: Instruction) -> bool:
    return before is not after and (
        before.memory != after.memory or before.op.flags != after.op.flags
    )


class _Walker:
    def __init__(self, before: Program, after: Program, *, uses_values: bool) -> None:
        self.uses_values = uses_values
        self.known_flags = known_flags(before) if uses_values else {}
        self.repeated = [repeated_comparisons(each) for each in (before, after) if uses_values]
        self.before, self.after = before, after
        self.walk = Walk()
        self.pending: deque[State] = deque()
        self.seen: dict[tuple[int, int, int], int] = {}
        self.waypoints: list[Waypoint] = []
        self.joins = {target for targets in before.targets.values() for target in targets}

    def run(self) -> Walk:
        walk, pending = self.walk, self.pending
        first = Stretch(0, 0, flags.EQUAL, None)
        pending.append(State(0, 0, flags.EQUAL, 0, first, is_predicated=True))  # so that it is run
        for _ in range(MOST_STATES):
            self.settle(pending.popleft())
            if not pending or len(walk.partings) >= MOST_PARTINGS:
                break
        else:
            walk.gave_up = f"the proof needs more than {MOST_STATES:,} states"
        walk.is_cut_short = bool(pending)
        for each in self.waypoints if walk.partings or walk.relabelled else ():
            walk.partners.setdefault(each.after, set()).add(each.before)
        return walk

    def end(self, state: State, dirty: int, *, has_executed: bool = False) -> None:
        if state.is_predicated:
            place = state.before, state.after, state.relation
            self.walk.ends.append(StretchEnd(state.stretch, *place, dirty, has_executed))

    def part(self, state: State, reason: str) -> None:
        self.walk.partings.append(Parting(state.waypoint(), reason))

    def settle(self, state: State) -> None:
        """Go on to the next steps that execute, for each class of flag values."""
        before, after, relation = state.before, state.after, state.relation
        if self.before.steps[before].executes and self.after.steps[after].executes:
            self.visit(state)
            return
        for position, values, _ in self.before.settle(before, flags.values_of(BEFORE, relation)):
            some = relation & flags.where(BEFORE, values)
            for other, others, met in self.after.settle(after, flags.values_of(AFTER, some)):
                pairs = some & flags.where(AFTER, others)
                met = met or state.is_predicated
                self.visit(State(position, other, pairs, state.dirty, state.stretch, met))

    def visit(self, state: State) -> None:
        before, after = state.before, state.after
        if state.dirty:
            # To count what is dead as dirty is always safe, and makes states recur.
            state.dirty |= ~((self.before.live[before] | self.after.live[after]) >> FLAG_BITS)
        key = before, after, state.dirty
        known = self.seen.get(key, 0)
        if (now_known := known | state.relation) == known:
            self.end(state, state.dirty)
            return
        self.seen[key] = now_known
        if not state.dirty and (count := self.plain_steps(before, after)):
            state.before += count
            state.after += count
            self.pending.append(state)
        else:
            self.execute(state)

    def plain_steps(self, before: int, after: int) -> int:
        """How many steps from here, up to a join, are the same and have no bearing on the flags."""
        steps, others = self.before.steps, self.after.steps
        texts, other_texts = self.before.instructions, self.after.instructions
        start = before
        while (step := steps[before]).is_plain and (other := others[after]).is_plain:
            if step is not other and (
                step.key != other.key or step.undefined_reads != other.undefined_reads
            ):
                break
            if _annotations_differ(texts[before], other_texts[after]):
                break
            before += 1
            after += 1
            if before in self.joins:
                break
        return before - start

    def execute(self, state: State) -> None:
        step, other = self.before.steps[state.before], self.after.steps[state.after]
        if step.op in MARKERS or other.op in MARKERS:
            if step.op in (DEAD_END.op, END.op) or step.op is other.op is SPIN.op:
                self.end(state, state.dirty)
                return
        elif step is other or is_same(step, other):
            texts = self.before.instructions[state.before], self.after.instructions[state.after]
            if step is not other or texts[0] is not texts[1]:
                self.note_annotations(state, step, other, texts)
            self.execute_together(state, step, other)
            return
        self.bridge(state)

    def note_annotations(
        self, state: State, step: Step, other: Step, texts: tuple[Instruction, Instruction]
    ) -> None:
        self.walk.has_new_steps |= step is not other and step.key != other.key
        drops_a_use = step.flow in DECLARED and step.reads & ~other.reads
        if _annotations_differ(*texts) or drops_a_use or other.undefined_reads & step.reads:
            self.walk.relabelled.append(state.waypoint())

    def bridge(self, state: State) -> None:
        self.walk.has_new_steps = True
        self.waypoints.append(here := state.waypoint())
        meetings = find_meetings(self.before, self.after, *here[:4])
        if meetings is None:
            self.part(state, "they execute different instructions")
            return
        for before, after, relation, dirty, initial_relation, same_results in meetings:
            self.walk.ends.append(StretchEnd(state.stretch, before, after, initial_relation, dirty))
            self.walk.relabelled += [here._replace(before=a, after=b) for a, b in same_results]
            self.visit(
                State(before, after, relation, dirty, Stretch(before, after, relation, here))
            )

    def execute_together(self, state: State, step: Step, other: Step) -> None:
        relation, dirty, flow = state.relation, state.dirty, step.flow
        alike = not step.reads & (dirty | PC) and not (
            step.flags_read and relation & ~flags.agreeing_on(step.flags_read)
        )
        if not alike and (flow is not NEXT or step.loads or step.stores or step.ordered):
            self.part(state, "an operand may hold different values")
            return
        if flow is not NEXT and (reason := self.objection(state, step)):
            self.part(state, reason)
            return
        dirty = dirty & ~step.writes if alike else dirty | step.writes
        if step.flags_written or other.flags_written:
            relation = _flags_after(relation, step, other, alike=alike)
            if self.uses_values:
                relation &= self.possible_flags(state)
        if dirty and step.may_leave and dirty & self.before.visible_after(step):
            self.part(state, "a register that can be seen may differ")
        elif flow is NEXT and not other.flags_written:
            before, after, stretch = state.before + 1, state.after + 1, state.stretch
            self.pending.append(State(before, after, relation, dirty, stretch, state.is_predicated))
        else:
            self.end(state, dirty, has_executed=True)
            self.waypoints.append(here := state.waypoint())
            for before, after in self.continuations(state, step):
                stretch = Stretch(before, after, relation, here)
                self.pending.append(State(before, after, relation, dirty, stretch))

    def possible_flags(self, state: State) -> int:
        """What these steps can leave in the flags, going by what is known of values."""
        possible = flags.where(BEFORE, self.known_flags.get(state.before, EVERY_VALUE))
        for side, position in enumerate((state.before, state.after)):
            if position in self.repeated[side]:
                possible &= flags.where(side, flags.values_of(side, state.relation))
        return possible

    def objection(self, state: State, step: Step) -> str:
        if step.op.clobbers and not step.is_understood:
            return "its register mask is unknown"
        counts = [
            len(self.before.targets.get(state.before, ())),
            len(self.after.targets.get(state.after, ())),
        ]
        return "it has another number of targets" if counts[0] != counts[1] else ""

    def continuations(self, state: State, step: Step) -> list[tuple[int, int]]:
        if step.flow is NEXT:
            return [(state.before + 1, state.after + 1)]
        if step.flow is Flow.JUMP:
            return self.jump_targets(state)
        targets, others = self.before.following(state.before), self.after.following(state.after)
        if len(targets) > len(others):
            self.walk.lost_edges.append(state.after)  # to a landing pad
        return list(dict.fromkeys(zip(targets, others, strict=False)))

    def jump_targets(self, state: State) -> list[tuple[int, int]]:
        before, after = self.before, self.after
        reachable = {block.number for block in after.targets_of_jump(state.after)}
        pairs = []
        for block in before.targets_of_jump(state.before):
            twin = after.named_blocks.get(before.names[block.number], -1)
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
