"""Runs a function of IR, step by step, and notes all that the machine code must then do.

An input that nothing has set is asked of a `Chooser` when it is first read, and by then its type is
known. So a run makes its own input: pointers point somewhere, and floats are ordinary numbers.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from random import Random
from typing import NamedTuple

from backend.ir.types import Type
from backend.mir.instruction import Instruction
from backend.mir.operands import Operand
from emulator.code import places
from emulator.code.ir.builder import ARGUMENTS, LOCALS
from emulator.code.ir.translation import Translation
from emulator.encode.addresses import address_of
from emulator.run.inputs import LR_WORD, SP_WORD, Inputs
from emulator.run.ir.concrete import Calculator, UnusableInputError
from emulator.run.ir.memory import FIRST_SP, AddressMap, IrMemory
from isa.registers import unit_of
from isa.row import BRANCH, CALL, EXITS, Flow
from isa.terms.ieee import OpenResultError
from isa.terms.term import Term

FUEL = 3000  # in steps
LARGEST_COPY = 1 << 12
_UNDISTURBED = re.compile(r"(?i)ld|st|dmb|dsb|isb|clrex|hint")
# It is given the type of a value, and which of its words is wanted.
Chooser = Callable[[Type | None, int], int]


class Wanted(NamedTuple):
    """Some bits of a register, or of a word on the stack."""

    unit: int | None
    offset: int  # from `sp`
    word: int
    mask: int
    step: int  # which of the run's steps asks for it


@dataclass
class IrEvent:
    """A call, or how the function ends."""

    flow: Flow
    target: int
    name: str
    wanted: list[Wanted]
    written: dict[int, int | None]  # so far
    step: int
    returns_its_argument: bool = False
    filled: dict[int, int] = field(default_factory=dict)  # by the callee, in the caller's frame


class Executed(NamedTuple):
    instruction: Instruction
    sources: list[int]  # the steps whose results it takes
    words: list[int]  # its results


@dataclass
class IrTrace:
    inputs: Inputs
    memory: IrMemory
    events: list[IrEvent] = field(default_factory=list)
    steps: list[Executed] = field(default_factory=list)
    writers: dict[int, int] = field(default_factory=dict)  # the step that last stored each byte
    readers: dict[int, int] = field(default_factory=dict)  # the step that last accessed each byte
    copied: set[int] = field(default_factory=set)  # the bytes that `memcpy` or its kin has stored
    is_unaligned: bool = False  # whether any access of it is less aligned than it could be
    named: set[str] = field(default_factory=set)  # the symbols whose addresses it has used


class Interpreter(Calculator):
    def __init__(self, layout: AddressMap, inputs: Inputs, choose: Chooser | None = None) -> None:
        self.translation: Translation = layout.translation
        super().__init__(
            is_thumb=self.translation.is_thumb, is_big_endian=self.translation.target.is_big_endian
        )
        inputs = replace(
            inputs,
            words=dict(inputs.words),
            memory=dict(inputs.memory),
            results=dict(inputs.results),
        )
        self.layout, self.inputs, self._choose = layout, inputs, choose
        self._state = list(replace(inputs).initial_state)
        self._entry_sp, self._calls = self._state[SP_WORD], 0
        self.memory = IrMemory(layout, inputs.memory, inputs.seed, self._entry_sp)
        self.trace = IrTrace(inputs, self.memory)
        self._values: dict[str, tuple[Term, int]] = {}  # with the step that made each
        self._status: dict[str, Term] = {"fpscr_rm": self.terms.zero, "apsr_q": self.terms.zero}
        self._wanted: list[Wanted] = []
        self._has_accessed = False  # in the step that is under way

    # What the meanings see.

    def _address(self, operand: Operand) -> int:
        place = places.place_of(operand, "")
        if operand.kind == "s" and self._instruction.op.flow is not CALL:
            self.trace.named.add(place.base.name)
        if operand.kind != "f":
            place = self.layout.moved_home(place)
            return address_of(place, is_thumb=self.is_thumb)
        start = (
            self._entry_sp
            if operand.value == ARGUMENTS
            else self.layout.locals[str(operand.value)].start
        )
        return start + place.offset

    def _chosen(self, lane: int) -> int:
        assert self._choose
        result = self._instruction.op.operands[0]
        return self._choose(self.translation.types.get(str(result.value)), lane)

    def _set_input(self, unit: int, word: int) -> None:
        self._state[unit] = word
        if self._calls:
            self.inputs.results[self._calls, unit] = word
        else:
            self.inputs.words[unit] = word

    def _input(self, unit: int) -> int:
        is_set = (
            (self._calls, unit) in self.inputs.results if self._calls else unit in self.inputs.words
        )
        if self._choose and not is_set and unit != LR_WORD:
            self._set_input(unit, self._chosen(len(self._fresh)))
            self._fresh.append(lambda word: self._set_input(unit, word))
        return self._state[unit]

    def read(self, index: int, count: int = 1) -> Sequence[Term]:
        operand = self._instruction.op.operands[index]
        if operand.kind == "v":
            word, source = self._values[str(operand.value)]
            self._sources.append(source)
            return [word]
        if operand.units:
            name = str(operand.value)
            return [
                self.register(name)
                if name == "sp"
                else self.terms.constant(self._input(unit_of(name)))
            ]
        return [
            self.terms.constant(
                int(operand.value) if operand.kind == "i" else self._address(operand)
            )
        ]

    def write(self, index: int, words: Sequence[Term]) -> None:
        self._results.append((str(self._instruction.op.operands[index].value), words[0]))

    def register(self, name: str) -> Term:
        if name == "sp":
            return self.terms.constant(self.memory.sp)
        return self._status[name] if name in self._status else super().register(name)

    def set_register(self, name: str, word: Term) -> None:
        if name == "sp":
            self.assume(self.terms.constant(LOCALS.start < word.offset <= FIRST_SP))
            self.memory.sp = word.offset
        elif name == "r0":  # of a callee that returns its argument
            if self.trace.events and self.trace.events[-1].step == len(self.trace.steps) - 1:
                self.trace.events[-1].returns_its_argument = True
        elif name.startswith("apsr"):
            self._status[name] = word
        else:
            super().set_register(name, word)

    def _check(self, address: int, size: int, *, is_store: bool) -> None:
        operands = self._instruction.memory_operands
        if not self._has_accessed and address % (
            operands[0].stated_alignment if operands else size
        ):
            raise UnusableInputError(
                f"it accesses {address:#x}, which is less aligned than it says"
            )
        self._has_accessed = True
        self.trace.readers.update(
            dict.fromkeys(range(address, address + size), len(self.trace.steps))
        )
        self.trace.is_unaligned |= address % 32 > 0 and address not in LOCALS
        self.memory.check(address, size, self._instruction.memory, is_store=is_store)

    def _set_bytes(self, address: int, size: int, word: int) -> None:
        self.inputs.memory.update(enumerate(self._bytes(word, size), address))

    def _bytes(self, word: int, size: int) -> bytes:
        return (word % (1 << 8 * size)).to_bytes(size, "big" if self.is_big_endian else "little")

    def _loaded(self, address: int, size: int) -> list[int | None]:
        span = range(address, address + size)
        self.inputs.memory.update(
            {at: self.layout.constants[at] for at in span if at in self.layout.constants}
        )
        self._sources += [self.trace.writers[at] for at in span if at in self.trace.writers]
        return [*map(self.memory.byte, span)]

    def load(self, address: Term, size: int) -> Term:
        at = address.offset
        if self._choose and self.memory.is_fresh(at, size):
            lane = len(self._fresh)
            self._set_bytes(at, size, self._chosen(1 - lane if self.is_big_endian else lane))
            self._fresh.append(lambda word: self._set_bytes(at, size, word))
        self._check(at, size, is_store=False)
        data = bytes(each or 0 for each in self._loaded(at, size))
        return self.terms.constant(int.from_bytes(data, "big" if self.is_big_endian else "little"))

    def load_poison(self, address: Term, size: int) -> Term:
        return self.terms.constant(
            None in map(self.memory.byte, range(address.offset, address.offset + size))
        )

    def _put(self, address: int, data: Sequence[int | None]) -> None:
        self.memory.written.update(enumerate(data, address))
        self.trace.writers.update(
            dict.fromkeys(range(address, address + len(data)), len(self.trace.steps))
        )

    def store(self, address: Term, size: int, word: Term) -> None:
        self._check(address.offset, size, is_store=True)
        self._put(address.offset, self._bytes(word.offset, size))

    def store_poison(self, address: Term, size: int, poison: Term) -> None:
        if poison.value:
            self._put(address.offset, [None] * size)

    def end_lifetime(self, address: Term) -> None:
        self.memory.end_lifetime(address.offset)

    def assume(self, truth: Term) -> None:
        if not truth.value:
            raise UnusableInputError("it does what the IR leaves undefined")

    def assume_equal(self, word: Term, form: Term) -> Term:
        """What has only just been chosen can be chosen again."""
        if word is not form and len(self._fresh) == 1:
            self._fresh[0](form.offset)
            return form
        return super().assume_equal(word, form)

    def frozen(self, word: Term, poison: Term) -> Term:
        if poison.value:
            raise UnusableInputError("it freezes poison, which may give any value")
        return word

    def provide(self, location: int | Term, word: Term, mask: Term) -> None:
        unit, offset = (
            (None, location.offset - self.memory.sp)
            if isinstance(location, Term)
            else (location, 0)
        )
        self._wanted.append(Wanted(unit, offset, word.offset, mask.offset, len(self.trace.steps)))

    def havoc(self, *words: Term) -> Term:
        """Barriers do nothing, and an exclusive store succeeds."""
        if not _UNDISTURBED.match(name := self._instruction.op.opcode):
            raise UnusableInputError(f"it has {name.split()[0]}, whose effect we do not know")
        return self.terms.zero

    # Control.

    def _copy(self, name: str) -> None:
        if any(each.mask & 0xFF != 0xFF for each in self._wanted):
            raise UnusableInputError(f"it calls {name} with poison")
        target, source, size = (each.word for each in self._wanted)
        self._sources += [each.step for each in self._wanted]
        if size > LARGEST_COPY or (name == "memcpy" and 0 < abs(target - source) < size):
            raise UnusableInputError(f"it calls {name} on too much, or on bytes that overlap")
        data: list[int | None] = [source & 0xFF] * size
        if size and name != "memset":
            self.memory.check(source, size, "", is_store=False)
            data = self._loaded(source, size)
        if size:
            self.memory.check(target, size, "", is_store=True)
        self._put_copy(target, data, None if name == "memset" else source)

    def _put_copy(self, target: int, data: Sequence[int | None], source: int | None) -> None:
        self._put(target, data)
        self.trace.copied.update(range(target, target + len(data)))

    def _note_event(self, flow: Flow, target: int = 0, name: str = "") -> IrEvent:
        event = IrEvent(
            flow, target, name, self._wanted, dict(self.memory.written), len(self.trace.steps)
        )
        self.trace.events.append(event)
        self._wanted = []
        return event

    def _call(self) -> None:
        """The callee gives values to those bytes of the caller's objects that have none."""
        op = self._instruction.op
        index = next(at for at, each in enumerate(op.operands) if each.kind in "sv")
        operand = op.operands[index]
        name = places.place_of(operand, "").base.name if operand.kind == "s" else ""
        if name in ("memcpy", "memmove", "memset") and len(self._wanted) == 3:
            self._copy(name)
            self._wanted = []
            return
        event = self._note_event(CALL, self.read(index)[0].offset, name)
        self._calls += 1
        self._state = self.inputs.state_after_call(self._calls)
        random = Random(self._calls)
        for found in (self.layout.object_at(each.word) for each in event.wanted):
            if found and found.start in LOCALS and found.size <= LARGEST_COPY:
                empty = (
                    e
                    for e in range(found.start, found.start + found.size)
                    if self.memory.byte(e) is None
                )
                event.filled |= {at: random.choice((0, 0, 0, 0, 1, 2, 8)) for at in empty}
        self.memory.written.update(event.filled)

    def _execute(self, instruction: Instruction) -> int | None:
        """Gives the block to go to, if it branches."""
        op = instruction.op
        self._instruction, self._has_accessed = instruction, False
        self._sources: list[int] = []
        self._results: list[tuple[str, Term]] = []
        self._fresh: list[Callable[[int], None]] = []  # each sets a word that this step has chosen
        target = None
        if op.flow is BRANCH or op.flow is Flow.ZERO_BRANCH:
            target = op.blocks[0] if op.flow is BRANCH or self.read(0)[0].value else None
        elif op.flow is CALL:
            self._call()
        elif op.flow in EXITS:
            self._note_event(op.flow)
        elif op.row.has_meaning:
            op.row.execute(self, op.values)
        self._values.update((name, (word, len(self.trace.steps))) for name, word in self._results)
        self.trace.steps.append(
            Executed(
                instruction,
                self._sources,
                [e.offset for _, e in self._results[:-1] or self._results],
            )
        )
        return target

    def run(self, fuel: int = FUEL) -> IrTrace:
        """Raises `UnusableInputError`."""
        if not self.layout.is_usable:
            raise UnusableInputError("its variables would overlap")
        blocks = {each.number: each for each in self.translation.blocks}
        number: int | None = 0
        while number is not None:
            if len(self.trace.steps) > fuel:
                raise UnusableInputError("it is still running")
            for instruction in blocks[number].instructions:
                try:
                    number = self._execute(instruction)
                except OpenResultError:
                    raise UnusableInputError("the result of an operation is open") from None
                if instruction.op.flow in EXITS:
                    return self._finished()
                if number is not None:
                    break
            else:
                number = None
        # It has come to `unreachable`, which is right only if the last call does not return.
        if (
            not self.trace.steps
            or self.trace.steps[-1].instruction.op.flow is not CALL
            or not self.trace.events
        ):
            raise UnusableInputError("it comes to 'unreachable'")
        return self._finished()

    def _finished(self) -> IrTrace:
        self.trace.inputs = replace(self.inputs)
        return self.trace
