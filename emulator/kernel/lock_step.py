"""The first step of a proof: walk both functions in lock step.

A *state* is a position on each side, and a relation between the sides' flag values. It stands for
every pair of machine states at those positions whose flags are in the relation, and whose memory
and other registers are equal. The walk starts from equal states at the two entries.

From a state, each side passes over branches and failed predicates, and the relation is split as
conditions demand. The steps that then execute must be the same operation on the same registers,
and any flags that they read must agree. Such a step maps equal inputs to equal outputs, whatever it
computes, so its meaning is not needed. Written flags become arbitrary, and equal where both sides
write them.

Soundness. Each transition keeps the meaning of a state, and makes the same observable effects on
both sides. Each ends with a step that both sides execute, so neither can go on for ever while the
other waits; a cycle of nothing but branches is a step of its own. The states are finite. So if no
reachable state fails, the two functions behave the same from every state. Where the original is
undefined the walk stops, content.

That settles what if-conversion and branch folding do. Anything else is for `product`.
"""

from collections import deque

from backend.mir.instruction import Instruction
from emulator.code.layout import writes_prologue
from emulator.code.layout_rules import have_same_tables, layout_fault
from emulator.code.markers import DEAD_END, END, MARKERS
from emulator.code.program import Program
from emulator.code.step import Step, is_same, is_same_sum
from emulator.kernel import relation as flags
from emulator.kernel.edges import paired_successors
from emulator.kernel.proof import Proof
from emulator.kernel.relation import AFTER, BEFORE
from emulator.kernel.walk import State, Stretch, StretchEnd, Walk
from isa.conditions import FLAG_SETS
from isa.registers import PC
from isa.row import BRANCH, DECLARED, NEXT

MOST_STATES = 2_000_000
MOST_DIVERGENCES = 16


def annotations_differ(before: Instruction, after: Instruction) -> bool:
    return before.memory != after.memory or before.op.flags != after.op.flags


class _Side:
    def __init__(self, program: Program) -> None:
        self.program, self.steps = program, program.steps
        self._skips: dict[int, dict[int, int]] = {}  # by flag set, and then by position

    def settle(self, position: int, values: int) -> list[tuple[int, int, bool]]:
        """For these flag values, the next step that does something other than branch.

        Returns positions, each with the values that lead there, and with whether a predicated step
        stands there or on the way.
        """
        steps, found = self.steps, []
        if steps[position].executes:
            return [(position, values, False)]
        taken: dict[int, int] = {}
        pending = [(position, values, False)]
        while pending:
            position, values, is_predicated = pending.pop()
            while not (step := steps[position]).executes:
                holding = values & FLAG_SETS[step.condition]
                if step.flow is not BRANCH:
                    is_predicated = True
                    if not holding:
                        position = self._next_to_hold(position, values)
                        continue
                    found.append((position, holding, True))
                elif holding:
                    # With the flags fixed, to take a branch twice is to loop for ever.
                    earlier = taken.get(position, 0)
                    taken[position] = earlier | holding
                    if repeating := holding & earlier:
                        found.append((self.program.spin, repeating, is_predicated))
                    if holding != repeating:
                        target = self.program.targets[position][0]
                        pending.append((target, holding ^ repeating, is_predicated))
                if holding == values:
                    break
                values ^= holding
                position += 1
            else:
                found.append((position, values, is_predicated))
        return found

    def _next_to_hold(self, position: int, values: int) -> int:
        """Remembered, since after each of a long row of comparisons all the rest may be skipped."""
        known = self._skips.setdefault(values, {})
        start = position
        while position not in known and not values & FLAG_SETS[self.steps[position].condition]:
            position += 1
        end = known.get(position, position)
        known |= dict.fromkeys(range(start, position), end)
        return end


class _Walker:
    def __init__(self, before: Program, after: Program) -> None:
        self.before, self.after = before, after
        self.steps, self.others = before.steps, after.steps
        self.settle_before, self.settle_after = _Side(before).settle, _Side(after).settle
        self.walk = Walk()
        self.pending: deque[State] = deque()
        self.seen: dict[tuple[int, int], int] = {}
        self.visits = 0
        self.joins = {target for targets in before.targets.values() for target in targets}

    def run(self) -> Walk:
        walk, pending = self.walk, self.pending
        pending.append(State(0, 0, flags.EQUAL, Stretch(0, 0, flags.EQUAL, None)))
        if not has_same_frame(self.before, self.after):
            walk.divergences.append(pending.pop().waypoint())
        while pending and self.visits < MOST_STATES and len(walk.divergences) < MOST_DIVERGENCES:
            self.settle(pending.popleft())
        walk.is_cut_short = bool(pending)
        if not walk.divergences and not walk.is_cut_short:
            walk.proof = Proof(_have_same_steps(self.before, self.after))
        return walk

    def end(self, state: State, *, has_executed: bool = False) -> None:
        if state.is_predicated or not state.stretch.waypoint:
            place = state.before, state.after, state.relation
            self.walk.ends.append(StretchEnd(state.stretch, *place, has_executed))

    def settle(self, state: State) -> None:
        """Go on to the next steps that execute, for each class of flag values."""
        before, after, relation = state.before, state.after, state.relation
        if self.steps[before].executes and self.others[after].executes:
            self.follow(state)
            return
        for position, values, _ in self.settle_before(before, flags.values_of(BEFORE, relation)):
            some = relation & flags.where(BEFORE, values)
            for other, others, met in self.settle_after(after, flags.values_of(AFTER, some)):
                pairs = some & flags.where(AFTER, others)
                met = met or state.is_predicated
                self.follow(State(position, other, pairs, state.stretch, met))

    def follow(self, state: State) -> None:
        """Execute the steps here, and those after them up to one that depends on the flags."""
        steps, others, seen = self.steps, self.others, self.seen
        while True:
            self.visits += 1
            key = state.before, state.after
            known = seen.get(key, 0)
            if (now_known := known | state.relation) == known:
                self.end(state)
                return
            seen[key] = now_known
            is_plain = steps[state.before].is_plain and self.pass_plain_steps(state)
            if not (is_plain or self.execute(state)):
                return
            if not (steps[state.before].executes and others[state.after].executes):
                self.pending.append(state)
                return

    def pass_plain_steps(self, state: State) -> bool:
        """Those up to a join that are the same and have no bearing on the flags, if any are."""
        steps, others, joins = self.steps, self.others, self.joins
        texts, other_texts = self.before.instructions, self.after.instructions
        before, after = state.before, state.after
        while (step := steps[before]).is_plain and (other := others[after]).is_plain:
            if step is not other and (
                step.key != other.key or step.undefined_reads != other.undefined_reads
            ):
                break
            text, other_text = texts[before], other_texts[after]
            if text is not other_text and annotations_differ(text, other_text):
                break
            before += 1
            after += 1
            if before in joins:
                break
        has_moved = before != state.before
        state.before, state.after = before, after
        return has_moved

    def execute(self, state: State) -> bool:
        """Whether the stretch goes on, in which case the state has been moved on."""
        step, other = self.steps[state.before], self.others[state.after]
        if step.op in MARKERS or other.op in MARKERS:
            self.at_marker(state, step, other)
            return False
        if not self.acts_alike(state, step, other):
            self.walk.divergences.append(state.waypoint())
            return False
        texts = self.before.instructions[state.before], self.after.instructions[state.after]
        if step is not other or texts[0] is not texts[1]:
            self.note_annotations(state, step, other, texts)
        relation = state.relation
        if step.flags_written or other.flags_written:
            relation = _flags_after(relation, step, other)
        if step.flow is NEXT and not other.flags_written:
            state.before, state.after, state.relation = state.before + 1, state.after + 1, relation
            return True
        self.end(state, has_executed=True)
        self.walk.waypoints.append(here := state.waypoint())
        for before, after in paired_successors(
            self.before, self.after, (state.before, state.after), self.walk.remarks
        ):
            stretch = Stretch(before, after, relation, here)
            self.pending.append(State(before, after, relation, stretch))
        return False

    def at_marker(self, state: State, step: Step, other: Step) -> None:
        both_spin = (state.before, state.after) == (self.before.spin, self.after.spin)
        if both_spin or step.op in (DEAD_END.op, END.op):
            self.end(state)
        elif other.op is DEAD_END.op:
            self.walk.remarks.lost_edges.append(state.after)
            state.after += 1
            self.pending.append(state)
        else:
            self.walk.divergences.append(state.waypoint())

    def acts_alike(self, state: State, step: Step, other: Step) -> bool:
        if not (step is other or is_same(step, other) or is_same_sum(step, other)):
            return False
        if step.reads & PC:
            return False
        if step.flags_read and state.relation & ~flags.agreeing_on(step.flags_read):
            return False
        return step.flow is NEXT or (
            step.is_understood
            and len(self.before.targets.get(state.before, ()))
            == len(self.after.targets.get(state.after, ()))
        )

    def note_annotations(
        self, state: State, step: Step, other: Step, texts: tuple[Instruction, Instruction]
    ) -> None:
        drops_a_use = step.flow in DECLARED and step.reads & ~other.reads
        is_undefined = other.undefined_reads & step.reads or other.kept_as_undefined & step.op.uses
        if annotations_differ(*texts) or drops_a_use or is_undefined:
            self.walk.remarks.relabelled[(state.before,), state.after] = None
            self.walk.routes.setdefault((state.before, state.after), state.waypoint())


def _flags_after(relation: int, step: Step, other: Step) -> int:
    surely = step.flags_written & other.flags_written
    relation = flags.after_writes(relation, step.flags_written, other.flags_written, surely)
    if step.flags_maybe or other.flags_maybe:
        together = step.flags_maybe & other.flags_maybe
        relation |= flags.after_writes(relation, step.flags_maybe, other.flags_maybe, together)
    return relation


def _have_same_steps(before: Program, after: Program) -> bool:
    """Whether only numbers and annotations have changed."""
    return (
        len(before.steps) == len(after.steps)
        and before.targets == after.targets
        and [op.opcode for _, op in before.expansions.values()]
        == [op.opcode for _, op in after.expansions.values()]
        and all(
            (one.key, one.condition, one.callee) == (two.key, two.condition, two.callee)
            for one, two in zip(before.steps, after.steps, strict=True)
        )
    )


def has_same_frame(before: Program, after: Program) -> bool:
    """Whether equal steps name the same frame objects, and equal exits restore the same."""
    old, new = before.function, after.function
    if have_same_tables(old, new):
        return True
    if writes_prologue(old, new) or layout_fault(before, new):
        return False
    names_objects = any("f" in step.op.kinds for step in before.steps)
    return not names_objects or before.stack.objects == after.stack.objects


def walk_in_lock_step(before: Program, after: Program) -> Walk:
    return _Walker(before, after).run()
