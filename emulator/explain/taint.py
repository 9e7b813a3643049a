"""Which inputs each step of a run depends on, by following values through registers and memory."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

from emulator.code.program import Program
from emulator.code.stack import DEEPEST
from emulator.code.step import Step
from emulator.run.inputs import FLAGS_WORD, SP_WORD, Inputs
from emulator.run.machine import bytes_swapped
from emulator.run.outcome import Access, Call, Outcome
from isa.conditions import AL, holds, members
from isa.registers import FIRST_FLOAT_UNIT, FPSCR_FLAGS
from isa.terms.operators import signed

_FLAGS, _FLOAT_FLAGS = "flags", "floating-point flags"
_GIVEN = (*range(SP_WORD), *range(FIRST_FLOAT_UNIT, FIRST_FLOAT_UNIT + 32))
_RETURNED = (0, 1, FIRST_FLOAT_UNIT, FIRST_FLOAT_UNIT + 1)
_LARGEST_OBJECT = 1 << 16


@dataclass(frozen=True, slots=True)
class OutsideValue:
    """A value that came from outside."""

    value: int
    size: int

    def set_in(self, inputs: Inputs, word: int) -> Inputs:
        raise NotImplementedError


@dataclass(frozen=True, slots=True)
class _Register(OutsideValue):
    index: int
    call: int = 0  # that returned it, unless it is there from the start

    def set_in(self, inputs: Inputs, word: int) -> Inputs:
        if self.call:
            return inputs.with_result(self.call, self.index, word)
        return inputs.with_word(self.index, word)


@dataclass(frozen=True, slots=True)
class Loaded(OutsideValue):
    address: int
    pointer: int | None  # the origin of that address
    event: int  # that put it there, unless it is there from the start
    question: tuple[int, int] | None  # if it is volatile, and the world gave a new answer
    is_big_endian: bool

    def set_in(self, inputs: Inputs, word: int) -> Inputs:
        value = bytes_swapped(word, self.size) if self.is_big_endian else word % 256**self.size
        if self.question:
            return replace(inputs, answers=inputs.answers | {self.question: value})
        return inputs.with_memory(self.address, self.size, value, self.event)


@lru_cache(maxsize=1 << 14)
def _locations(step: Step) -> tuple[list[Hashable], list[Hashable]]:
    """Those that it reads, and those that it writes."""
    reads, writes = (
        [unit for unit in members(units) if unit < FLAGS_WORD and unit != SP_WORD]
        + [each.value for each in operands if each.kind == "v"]
        + ([_FLOAT_FLAGS] if units & FPSCR_FLAGS else [])
        + ([_FLAGS] if flags else [])
        for units, operands, flags in (
            (step.reads, step.inputs, step.flags_read or step.condition != AL),
            (step.writes, step.outputs, step.flags_written),
        )
    )
    return [*reads], [*writes]


class Trail:
    """Of a run that probed every step. A set of origins is a mask of their indices."""

    def __init__(self, program: Program, inputs: Inputs, outcome: Outcome) -> None:
        self.program, self.inputs, self.outcome = program, inputs, outcome
        self.probes = outcome.probes
        self.origins: list[OutsideValue] = []
        self.sources: list[int] = []  # for each probe, of all that its step reads
        self.pointers = 0  # the origins that it uses as addresses
        self._is_big_endian = program.function.target.is_big_endian
        self._calls = self._last_call = 0  # how many there have been, and the last one's event
        self._memory: dict[int, tuple[int, int, int]] = {}  # a byte, its sources, and `_calls` then
        state = inputs.initial_state
        self._held: dict[Hashable, int] = {
            index: self._new(_Register(state[index], 4, index)) for index in _GIVEN
        }
        for index in range(len(self.probes)):
            self._follow(index)

    def among(self, sources: int) -> Iterator[OutsideValue]:
        return (self.origins[each] for each in members(sources))

    def _new(self, origin: OutsideValue) -> int:
        self.origins.append(origin)
        return 1 << len(self.origins) - 1

    def _follow(self, index: int) -> None:
        probe, held = self.probes[index], self._held
        step = self.program.steps[probe.position]
        reads, writes = _locations(step)
        sources = 0
        for location in reads:
            sources |= held.get(location, 0)
        self.sources.append(sources)
        if not holds(step.condition, probe.flags):
            held |= {each: held.get(each, 0) | held.get(_FLAGS, 0) for each in writes}
            return
        written = dict.fromkeys(writes, sources)
        for following in self.probes[index + 1 : index + 2]:
            for event in self.outcome.events[probe.events : following.events]:
                if isinstance(event, Call):
                    written = dict.fromkeys(writes, 0) | self._returned(event, following.state)
                    continue
                pointer = self._pointer_to(event.address, reads, probe.state)
                if event.is_store:
                    holders = _holding(event, reads, probe.state, self._value_of(event))
                    self._remember(event, held.get(holders[0], 0) if holders else sources)
                else:
                    holders = _holding(event, writes, following.state, self._value_of(event))
                    written |= dict.fromkeys(holders or writes[:1], self._loaded(event, pointer))
        held |= written

    def _value_of(self, access: Access) -> int:
        return bytes_swapped(access.value, access.size) if self._is_big_endian else access.value

    def _returned(self, call: Call, state: list[int]) -> dict[Hashable, int]:
        self._calls, self._last_call = self._calls + 1, call.after_event + 1
        writes = self.program.steps[call.position].writes
        return {
            index: self._new(_Register(state[index], 4, index, self._calls))
            for index in _RETURNED
            if writes >> index & 1
        }

    def _pointer_to(self, address: int, reads: list[Hashable], state: list[int]) -> int | None:
        """Of the origins of a step's registers, the one that is nearest to its address."""
        sources = 0
        for each in reads:
            if not isinstance(each, int) or _distance(state[each], address) < _LARGEST_OBJECT:
                sources |= self._held.get(each, 0)
        words = [each for each in members(sources) if self.origins[each].size == 4]
        found = min(words, key=lambda e: _distance(self.origins[e].value, address), default=None)
        if found is None or _distance(self.origins[found].value, address) >= _LARGEST_OBJECT:
            return None
        self.pointers |= 1 << found
        return found

    def _remember(self, access: Access, sources: int) -> None:
        for address, byte in access.bytes_by_address():
            self._memory[address] = byte, sources, self._calls

    def _loaded(self, load: Access, pointer: int | None) -> int:
        address, outcome = load.address, self.outcome
        byte, sources, calls = self._memory.get(address, (None, 0, 0))
        # Only the seed may say what a callee does to the stack, since not all of it is in reach.
        lasts = address in outcome.invariant or abs(address - outcome.entry_sp) <= DEEPEST
        if byte == load.value & 0xFF and (lasts or calls == self._calls):
            return sources
        question = load.after_event + 1, 1
        origin = Loaded(
            self._value_of(load),
            load.size,
            address,
            pointer,
            0 if lasts else self._last_call,
            question if load.is_ordered and question in outcome.answers else None,
            self._is_big_endian,
        )
        self._remember(load, new := self._new(origin))
        return new


def _distance(pointer: int, address: int) -> int:
    return abs(signed((address - pointer) % 2**32))


def _holding(
    access: Access, locations: list[Hashable], state: list[int], value: int
) -> list[Hashable]:
    """The registers whose low bytes are the value of this access."""
    limit = 256**access.size
    return [each for each in locations if isinstance(each, int) and state[each] % limit == value]
