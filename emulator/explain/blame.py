"""Which instruction's result first goes wrong, in two runs that probed every step.

It starts from the first effects that differ. While both sides do the same there to different
operands, it goes back to the instructions that made those.
"""

from collections.abc import Hashable
from typing import NamedTuple

from emulator.code.markers import MARKERS
from emulator.code.program import Program
from emulator.code.step import Step
from emulator.run.inputs import FLAGS_WORD
from emulator.run.outcome import Access, Outcome, Probe
from emulator.run.stack import RunStack
from emulator.run.virtual import operand_words
from isa.conditions import holds, members
from isa.registers import CORE_UNITS, FLOAT_UNITS, PC
from isa.row import BRANCH, EXITS, Flow

_Source = int | str  # a register unit, a virtual register, or the flags
_FLAGS = "flags"


class _Done(NamedTuple):
    step: Step
    probe: Probe
    accesses: list[Access]
    has_called: bool
    flags_after: int


class _Run:
    def __init__(self, program: Program, outcome: Outcome) -> None:
        self.program, self.stack = program, RunStack(program, outcome.entry_sp)
        self.done: list[_Done] = []
        flags_after = [
            *(each.flags for each in outcome.probes[1:]),
            outcome.state[FLAGS_WORD] >> 28,
        ]
        for (probe, events), flags in zip(outcome.events_by_probe(), flags_after, strict=False):
            step = program.steps[probe.position]
            only_leads_on = step.flow in (BRANCH, Flow.ZERO_BRANCH) or step.op in MARKERS
            if holds(step.condition, probe.flags) and not only_leads_on:
                accesses = [each for each in events if isinstance(each, Access)]
                self.done.append(_Done(step, probe, accesses, len(accesses) < len(events), flags))

    def effects(self) -> list[tuple[int, object]]:
        """Shared stores, calls, ordered instructions and the exit."""
        found: list[tuple[int, object]] = []
        for index, (step, _, accesses, has_called, _) in enumerate(self.done):
            for each in accesses:
                if (each.is_store or each.is_ordered) and not self.stack.is_private(each.address):
                    found.append((index, (each.address, each.size, each.value)))
            if step.flow in EXITS or step.ordered or has_called:
                found.append((index, None))
        return found

    def inputs(self, index: int, also: int) -> list[tuple[_Source, int]]:
        step, probe = self.done[index][:2]
        found: list[tuple[_Source, int]] = []
        for each in step.inputs:
            words = operand_words(probe, each)
            sources = [str(each.value)] if each.kind == "v" else members(each.units)
            found += zip(sources, words, strict=False)
        found += [
            (unit, probe.state[unit]) for unit in members(also & (CORE_UNITS | FLOAT_UNITS) & ~PC)
        ]
        return [*found, (_FLAGS, probe.flags & step.flags_read)]

    def work(self, index: int) -> Hashable:
        """What was done to which words."""
        loaded = [each.value for each in self.done[index].accesses]
        return self.done[index].step.action, *[word for _, word in self.inputs(index, 0)], *loaded

    def maker(self, source: _Source, before: int) -> int | None:
        def makes(step: Step) -> object:
            if isinstance(source, int):
                return step.writes >> source & 1
            if source == _FLAGS:
                return step.flags_written
            return any(each.value == source for each in step.outputs)

        return next((at for at in reversed(range(before)) if makes(self.done[at].step)), None)

    def storer(self, load: Access, before: int) -> int | None:
        for at in reversed(range(before)):
            for each in self.done[at].accesses:
                if each.is_store and -each.size < each.address - load.address < load.size:
                    return at
        return None

    def comparisons(self) -> list[tuple[int, int]]:
        return [
            (index, each.flags_after)
            for index, each in enumerate(self.done)
            if each.step.flags_written and each.step.flow is Flow.NEXT
        ]


def _causes(first: _Run, second: _Run, one: int, two: int) -> tuple[int | None, int | None] | None:
    """What made the first operands that differ; None if none do, or the steps are not alike."""
    step, other = first.done[one].step, second.done[two].step
    both_leave = step.flow in EXITS and other.flow in EXITS
    if step.action != other.action and not both_leave:
        return None
    seen = first.program.seen_at(first.done[one].probe.position) & ~step.writes if both_leave else 0
    also = seen | (step.declared_reads if step.flow is not Flow.NEXT else 0)
    inputs = first.inputs(one, also), second.inputs(two, also)
    if step.action != other.action:
        inputs = inputs[0][len(step.inputs) :], inputs[1][len(other.inputs) :]
    for (source, word), (other_source, other_word) in zip(*inputs, strict=False):
        if word != other_word:
            return first.maker(source, one), second.maker(other_source, two)
    for load, other_load in zip(first.done[one].accesses, second.done[two].accesses, strict=False):
        if load.value != other_load.value:
            return first.storer(load, one), second.storer(other_load, two)
    return None


def _traced_back(first: _Run, second: _Run, one: int, two: int) -> tuple[int, int]:
    right = {first.work(index) for index in range(len(first.done))}
    while causes := _causes(first, second, one, two):
        old, new = causes
        has_result = second.done[two].step.outputs and second.done[two].step.flow not in EXITS
        if has_result and (old is None or new is None or second.work(new) in right):
            break  # this step has a result, and no wrong operand that both sides made explains it
        one, two = one if old is None else old, two if new is None else new
        if old is None or new is None:
            break  # only one side has changed the operand, and that is the fault
    return one, two


def first_wrong(
    programs: tuple[Program, Program], outcomes: tuple[Outcome, Outcome]
) -> tuple[int | None, int | None]:
    """A position on each side; None for a side that executed nothing."""
    first, second = (_Run(*each) for each in zip(programs, outcomes, strict=True))
    if not first.done or not second.done:
        return None, None
    one, two = len(first.done) - 1, len(second.done) - 1
    for (at, effect), (other_at, other) in zip(first.effects(), second.effects(), strict=False):
        is_alike = first.done[at].step.action == second.done[other_at].step.action
        if effect != other or (
            effect is None and (not is_alike or _causes(first, second, at, other_at))
        ):
            one, two = at, other_at
            break
    one, two = _traced_back(first, second, one, two)
    step, other_step = first.done[one].step, second.done[two].step
    if step.key != other_step.key and other_step.key in {each.key for each in programs[0].steps}:
        # Nothing is wrong with that instruction, but control should not have come to it.
        for (at, flags), (other_at, others) in zip(
            first.comparisons(), second.comparisons(), strict=False
        ):
            if flags != others and other_at < two:
                one, two = _traced_back(first, second, at, other_at)
                break
    return first.done[one].probe.position, second.done[two].probe.position
