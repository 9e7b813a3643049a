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
from emulator.run.outcome import Access, Call, Outcome, Probe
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
    events: list[Access | Call]
    state_after: list[int]


class _Run:
    def __init__(self, program: Program, outcome: Outcome) -> None:
        self.program, self.stack = program, RunStack(program, outcome.entry_sp)
        later = [
            *((e.events, e.state) for e in outcome.probes[1:]),
            (len(outcome.events), outcome.state),
        ]
        self.done = [
            _Done(step, probe, outcome.events[probe.events : end], state)
            for probe, (end, state) in zip(outcome.probes, later, strict=False)
            if holds(
                (step := program.steps[probe.position]).condition, probe.state[FLAGS_WORD] >> 28
            )
            and step.flow not in (BRANCH, Flow.ZERO_BRANCH)
            and step.op not in MARKERS
        ]

    def effects(self) -> list[tuple[int, object]]:
        """Shared stores, calls, ordered instructions and the exit."""
        found: list[tuple[int, object]] = []
        for index, (step, _, events, _) in enumerate(self.done):
            stores = [
                e[1:4] for e in events if isinstance(e, Access) and (e.is_store or e.is_ordered)
            ]
            found += [(index, each) for each in stores if not self.stack.is_private(each[0])]
            if step.flow in EXITS or step.ordered or any(isinstance(e, Call) for e in events):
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
        return [*found, (_FLAGS, probe.state[FLAGS_WORD] >> 28 & step.flags_read)]

    def work(self, index: int) -> Hashable:
        """What was done to which words."""
        loaded = [each.value for each in self.done[index].events if isinstance(each, Access)]
        return self.done[index].step.action, *[word for _, word in self.inputs(index, 0)], *loaded

    def maker(self, source: _Source, before: int) -> int | None:
        def makes(step: Step) -> object:
            if isinstance(source, int):
                return step.writes >> source & 1
            return (
                step.flags_written
                if source == _FLAGS
                else source in [e.value for e in step.outputs]
            )

        return next((at for at in reversed(range(before)) if makes(self.done[at].step)), None)

    def storer(self, load: Access, before: int) -> int | None:
        for at in reversed(range(before)):
            for each in self.done[at].events:
                if (
                    isinstance(each, Access)
                    and each.is_store
                    and -each.size < each.address - load.address < load.size
                ):
                    return at
        return None

    def comparisons(self) -> list[tuple[int, int]]:
        return [
            (index, each.state_after[FLAGS_WORD] >> 28)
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
    for load, other_load in zip(first.done[one].events, second.done[two].events, strict=False):
        if (
            isinstance(load, Access)
            and isinstance(other_load, Access)
            and load.value != other_load.value
        ):
            return first.storer(load, one), second.storer(other_load, two)
    return None


def _traced_back(first: _Run, second: _Run, one: int, two: int) -> tuple[int, int]:
    right = {first.work(index) for index in range(len(first.done))}
    while causes := _causes(first, second, one, two):
        has_result = second.done[two].step.outputs and second.done[two].step.flow not in EXITS
        if has_result and causes[1] is not None and second.work(causes[1]) in right:
            break  # the operand is a right result in a wrong place
        if causes[0] is None or causes[1] is None:
            # Only one side has changed it. That is the fault, unless this step has a result too.
            if not has_result:
                return one if causes[0] is None else causes[0], two if causes[
                    1
                ] is None else causes[1]
            break
        one, two = causes[0], causes[1]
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
