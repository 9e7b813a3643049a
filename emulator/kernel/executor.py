"""Run one side on terms, up to where it needs the other: a decision, an event or a loop."""

from collections.abc import Collection, Hashable, Sequence
from functools import cached_property

from backend.mir.operands import DEF, UNDEF, Operand
from emulator.code import places
from emulator.code.flow import FLAG_SHIFT
from emulator.code.lanes import lanes_of
from emulator.code.markers import DEAD_END, END, MARKERS
from emulator.code.outlined import RETURN_ADDRESS, RETURN_TO_CALLER, outlined_callee
from emulator.code.step import Step
from emulator.kernel.addresses import Addresses
from emulator.kernel.failures import Obstacle, Trouble
from emulator.kernel.hints import Cuts, Hints
from emulator.kernel.memory import FURTHEST
from emulator.kernel.processor import (
    STATUS_LOCATIONS,
    AheadError,
    SymbolicProcessor,
    locations_of,
    ones_of,
    units_in,
)
from emulator.kernel.relation import BEFORE
from emulator.kernel.state import (
    LR_UNIT,
    SP_UNIT,
    Ahead,
    Event,
    Location,
    LoopHead,
    Path,
    PendingCondition,
    Stop,
    Undefined,
)
from isa.conditions import AL, NZCV
from isa.registers import CPSR, EVERY_UNIT, SP
from isa.row import BRANCH, EXITS, NEXT, OPAQUE, ZERO_BRANCH, Flow
from isa.terms.flags import condition_term
from isa.terms.operators import APPLY
from isa.terms.term import Term

_COMPUTING = NEXT, OPAQUE


class SymbolicExecutor:
    processor_type = SymbolicProcessor

    def __init__(self, addresses: Addresses, side: int, hints: Hints) -> None:
        self.cpu = self.processor_type(addresses, side)
        self.side, self.program, self.terms = side, self.cpu.program, addresses.terms
        self.hints, self.cuts = hints, hints.cuts
        self.logged: Collection[int] = ()  # the steps whose results `Side.computed` is to list
        self._may_share_volatile = side != BEFORE and self.program.liberties.shares_volatile
        self._sees_no_volatile = False
        self.work = 0  # in steps, and in stores that a load had to look at
        self._block_starts = set(self.program.starts.values())

    @cached_property
    def _notable(self) -> set[int]:
        """Where `_arrive` has something to do."""
        own = (
            {*self._block_starts, *self.hints.landmarks, *self.program.reuses_memory_at}
            if self.side == BEFORE
            else set()
        )
        return own | self.program.graph.joins

    def run(self, path: Path, awaited: Stop | None) -> Stop:
        """`awaited` is where the other side stands."""
        cpu, steps, graph = self.cpu, self.program.steps, self.program.graph
        cpu.enter(path)
        state = cpu.state
        is_resuming = isinstance(state.stop, LoopHead | Ahead) or state.outcome is not None
        notable = self._notable
        may_pause = isinstance(awaited, PendingCondition) and self.hints.may_pause(path)
        # While the original waits at another kind of event, this path has no volatile access.
        self._sees_no_volatile = (
            self._may_share_volatile and isinstance(awaited, Event) and not awaited.is_unordered
        )
        while True:
            position = state.position
            step = steps[position]
            if position in notable and not is_resuming and (head := self._arrive(path, position)):
                return head
            is_resuming = False
            self.work += 1
            guard = self.terms.one
            if state.outcome is not None:
                guard, state.outcome = self.terms.constant(state.outcome), None
            elif step.condition != AL or step.flow is ZERO_BRANCH:
                guard = self._condition(step, path)
                truth = path.facts.decide(guard)
                if step.flow is BRANCH or step.flow is ZERO_BRANCH:
                    # A loop that counts from a constant would otherwise be unrolled to its end.
                    if truth is None or not state.joins.isdisjoint(graph.loop_heads):
                        return PendingCondition(guard, not state.has_used_the_flags)
                elif truth is None and (
                    not self._is_silent(position)
                    or step.writes & SP
                    or _is_decided_with(guard, awaited)
                ):
                    return PendingCondition(guard)
                guard = guard if truth is None else self.terms.constant(truth)
            if guard.value == 0:
                state.position += 1
            elif step.flow is BRANCH or step.flow is ZERO_BRANCH:
                state.position = self.program.targets[position][0]
            else:
                live_flags = graph.live[position + 1] >> FLAG_SHIFT if step.flow is NEXT else NZCV
                cpu.sets_flags, cpu.flags_needed = step.sets_flags and live_flags != 0, live_flags
                if step.flags_written or step.flags_read or guard.value is None:
                    state.has_used_the_flags = not step.flags_written or guard.value is None
                if step.loads and self.cuts is Cuts.NONE:  # where a loop piles its stores up
                    self.work += len(state.memory.stores)
                cpu.may_pause = may_pause and step.loads and not step.stores
                loads = state.loads
                try:
                    if (stop := self._execute(position, guard)) is not None:
                        return stop
                except AheadError:
                    state.loads, path.pauses = loads, path.pauses + 1
                    return Ahead(position)
                state.position += 1

    def _arrive(self, path: Path, position: int) -> LoopHead | None:
        """Whether to stop for a loop. One with no cut in it is seen on its second iteration."""
        graph = self.program.graph
        if self.side == BEFORE:
            path.blocks += position in self._block_starts
            path.lifetimes += position in self.program.reuses_memory_at
            if position in self.hints.landmarks:
                path.has_passed_a_landmark = True
                self.hints.on_landmark(path)
        if position not in graph.joins:
            return None
        state, is_head = self.cpu.state, position in graph.loop_heads
        path.iterations += is_head and self.side == BEFORE
        if not self.cuts.are_at_joins:
            return LoopHead() if is_head else None
        is_again = position in state.joins
        state.joins |= {position}
        stops = is_again or (is_head and self.cuts is Cuts.EARLY)
        return LoopHead(is_new=not is_again) if stops else None

    def condition_at(self, path: Path) -> Term:
        self.cpu.enter(path)
        return self._condition(self.program.steps[self.cpu.state.position], path)

    def _condition(self, step: Step, path: Path) -> Term:
        cpu = self.cpu
        cpu.begin(step, END, self.terms.one, is_seen=False)
        if step.flow is ZERO_BRANCH:
            bound, if_above = step.bound
            return path.facts.resolve(
                self.terms.constant(bound).below(cpu.read(0)[0]) ^ (not if_above)
            )
        return path.facts.resolve(condition_term(step.condition, cpu.flag))

    def _is_silent(self, position: int) -> bool:
        """Whether it only computes, loads and stores, so that it is no event."""
        step = self.program.steps[position]
        if step.ordered or step.flow not in _COMPUTING or not step.op.row.has_meaning:
            return False
        if not (step.loads or step.stores) or self._sees_no_volatile:
            return True
        return position not in self.program.volatile

    def _execute(self, position: int, guard: Term) -> Stop | None:
        cpu, step = self.cpu, self.program.steps[position]
        instruction = self.program.instructions[position]
        if self._is_silent(position):
            if step.loads or step.stores:
                self.work += min(len(cpu.state.memory.stores), FURTHEST) >> 2
            cpu.begin(step, instruction, guard, is_seen=False)
            step.op.row.execute(cpu, step.op.values)
            if position in self.logged:
                self._log_result(position)
            cpu.commit()
            return None
        is_seen = step.flow is NEXT or step.flow is OPAQUE
        cpu.begin(step, instruction, guard, is_seen=is_seen)
        if instruction is RETURN_TO_CALLER:
            if cpu.value(LR_UNIT) is not cpu.addresses.of_base(RETURN_ADDRESS):
                cpu.state.trouble = Trouble(Obstacle.OUTLINED_RETURN)
            return None
        if outlined_callee(step.op):
            cpu.state.trouble = Trouble(Obstacle.OUTLINED_MISSING)
        if step.op in MARKERS:
            return self._marker(position, step)
        if step.op.row.moves_value and self._move(step):
            return None
        if not step.is_understood:
            cpu.state.trouble = Trouble(Obstacle.UNKNOWN_MASK)
        if step.is_transfer:
            return self._transfer(step)
        if not step.op.row.has_meaning:
            return self._opaque(step)
        cpu.is_unordered = self.program.liberties.crosses_volatile and not step.ordered
        step.op.row.execute(cpu, step.op.values)
        # What it puts in a status register outlasts the function.
        cpu.shown += [word for at, word in cpu.writes if at in STATUS_LOCATIONS]
        cpu.commit()
        action = step.action if step.ordered else "volatile"
        return Event((action, *cpu.sizes), cpu.shown, cpu.is_unordered)

    def _log_result(self, position: int) -> None:
        cpu = self.cpu
        results = [word for _, word in cpu.writes if word is not None]
        results += [each.address for each in cpu.state.memory.stores[-1:] if cpu.step.stores]
        cpu.state.computed += tuple((each, position) for each in results[:1])

    def _marker(self, position: int, step: Step) -> Stop | None:
        if self.side == BEFORE and step.op in (DEAD_END.op, END.op):
            return Undefined()
        if step.op is DEAD_END.op:
            self.cpu.state.dead_ends += (position,)
            return None
        return Event((step.op.opcode, self.side), [])

    def _locations(self, register: Operand) -> Sequence[Location]:
        return locations_of(register, self.program.width_of(register))

    def _move(self, step: Step) -> bool:
        """Carry out a COPY or its kin. False for one that converts what it moves."""
        cpu, op = self.cpu, step.op
        result, sources = op.operands[0], step.explicit[op.output_count :]
        if op.row.is_implicit_def:
            # It makes no code. The original may still take the register for anything.
            if result.kind == "v":
                cpu.writes += [(each, None) for each in self._locations(result)]
            elif self.side == BEFORE:
                cpu.state.undefined |= result.units & ~CPSR
        elif op.row.is_copy or op.row.is_phi:
            for output, source in zip(op.operands, sources, strict=False):
                is_physical = "v" not in (output.kind, source.kind)
                if (output.units | source.units) & CPSR or (
                    is_physical and output.units.bit_count() != source.units.bit_count()
                ):
                    return False
                self._copy(self._locations(output), step.explicit.index(source))
        else:
            name, inserts = str(result.value), op.row.inserts
            cpu.writes += [(each, None) for each in self._locations(result)]
            if inserts:
                self._copy(self._locations(result), 1)
            for index in range(1 + inserts, len(step.explicit), 2):
                lanes = lanes_of(str(step.explicit[index + 1].value))
                self._copy([(name, lane) for lane in lanes], index)
        cpu.commit()
        return True

    def _copy(self, outputs: Collection[Location], index: int) -> None:
        cpu = self.cpu
        source = cpu.step.explicit[index]
        words: list[Term | None] = [*cpu.read(index, len(outputs))] if source.kind != "v" else []
        if source.kind == "v":
            pairs = enumerate(zip(self._locations(source), outputs, strict=False))
            for lane, (location, output) in pairs:
                is_needed = not lane or isinstance(output, int) or location in cpu.state.values
                words.append(cpu.words(source, lane + 1)[lane] if is_needed else None)
        cpu.writes += zip(outputs, words, strict=False)

    def _transfer(self, step: Step) -> Event:
        """A call, an exit or a jump-table branch. Its registers are compared later."""
        cpu, op = self.cpu, step.op
        units = self.program.restored_at(step)
        restored: dict[Location, Term] = {each: cpu.at_entry(each) for each in units_in(units)}
        if units & SP:
            restored[SP_UNIT] += step.popped_arguments
        cpu.state.undefined &= ~units
        if units & SP:  # so that it is still known where the frame lay
            cpu.state.stack_pointers = cpu.state.stack_pointers or (cpu.value(SP_UNIT),)
        if step.flow is not Flow.TAIL_CALL:
            cpu.state.values.update(restored)
        if op.row.has_meaning:
            op.row.execute(cpu, op.values)
            cpu.commit()
        if step.flow is Flow.TAIL_CALL:
            cpu.state.values.update(restored)
        action: Hashable = "leaves" if step.flow in EXITS else step.flow
        if cpu.target is None or op.row.stays_in_thumb:
            action = step.action
        elif unpopped := self.program.unpopped_at(step):
            action = action, unpopped
        if cpu.target is None:
            return Event(action, cpu.shown if op.row.has_meaning else self._inputs(step))
        if step.flow is Flow.TABLE:
            table = cpu.addresses.of(step.place_of(op.kinds.index("j")))
            return Event(action, [self._entry_selected(cpu.target, table)])
        return Event(action, [cpu.target])

    def _entry_selected(self, target: Term, table: Term) -> Term:
        """The offset in a jump table, whether that holds branches, addresses or distances."""
        if self.program.enters_its_table(self.cpu.state.position):
            return target - table
        for loaded in (target, target - table):
            if loaded.operator is APPLY and loaded.data[0] == places.TABLE:
                return loaded.arguments[0] - table
        return self.terms.apply("no entry", target - table)

    def _inputs(self, step: Step) -> list[Term | None]:
        cpu = self.cpu
        words: list[Term | None] = []
        for index, each in enumerate(step.explicit):
            if each.kind == "f" or (each.units & ~CPSR and not each.flags & DEF):
                found = cpu.read(index, self.program.width_of(each))
                is_undef = each.flags & UNDEF
                words += [None if is_undef or cpu.is_undefined(one) else one for one in found]
        return words

    def _opaque(self, step: Step) -> Event:
        """Inline asm or an unknown opcode: any function of memory and of what it declares."""
        cpu = self.cpu
        implicit = step.declared_reads & step.reads | step.flags_read << FLAG_SHIFT
        operands = self._inputs(step) + [cpu.value(each) for each in units_in(implicit)]
        named = [each for output in step.outputs for each in self._locations(output)]
        unnamed = step.writes & EVERY_UNIT | step.flags_written << FLAG_SHIFT
        unnamed &= ~sum(1 << each for each in set(named) if isinstance(each, int))
        unnamed &= ~(SP if step.op.clobbers else 0)
        cpu.writes += [(each, cpu.result(("named", index))) for index, each in enumerate(named)]
        cpu.writes += [
            (each, cpu.result(("unit", each), ones_of(each))) for each in units_in(unnamed)
        ]
        if step.may_leave:
            operands += [cpu.value(each) for each in units_in(self.program.abi.seen_after(step))]
        cpu.commit()
        return Event((step.action, implicit, unnamed), operands)


def _is_decided_with(guard: Term, awaited: Stop | None) -> bool:
    """Whether the other side branches on this. To keep in step with it avoids many paths."""
    if not isinstance(awaited, PendingCondition) or not awaited.is_first_use:
        return False
    return guard is awaited.condition or guard is awaited.condition.negated()
