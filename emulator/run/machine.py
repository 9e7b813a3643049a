"""Run assembled code on unicorn, in a `World`.

All memory but the code is served by callbacks: unicorn's memory hooks would corrupt IT state.
Control can only leave the code by a failed fetch, and the trap just before tells which step it
was. A call is recorded, and then given seeded effects.
"""

import threading
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Self, cast
from zlib import crc32

import unicorn

from emulator.code import places
from emulator.code.lanes import WIDEST
from emulator.code.markers import DEAD_END, END, MISSING, SPIN
from emulator.code.outlined import RETURN_ADDRESS, RETURN_TO_CALLER
from emulator.code.program import Program
from emulator.code.step import Step
from emulator.encode import addresses
from emulator.encode.assembler import AssembledCode, Trap
from emulator.encode.listing import action_text, described
from emulator.run.cpu import LEFT_THE_CODE, OK, SUPERVISOR_CALL, Cpu
from emulator.run.evaluation import Evaluation, UninterpretedError
from emulator.run.inputs import (
    FLAGS_WORD,
    FPSCR_WORD,
    LR_WORD,
    PC_WORD,
    SP_WORD,
    STACK,
    Inputs,
    field_of,
    seeded_state,
)
from emulator.run.outcome import Call, End, Fence, Outcome, Probe
from emulator.run.virtual import Registers
from emulator.run.world import World
from isa.conditions import members
from isa.registers import CORE_UNITS, FPSCR_FLAGS, SP, STATUS_BITS, STICKY_UNITS, units
from isa.row import CALL, Flow

FUEL = 4000  # instructions for one run
_COST_OF_LEAVING = 40  # in fuel, since unicorn does not say how much a run used
_COST_OF_A_VECTOR_STEP = 25  # of MVE, which Python computes
_COSTS = {Trap.BORROW: 2, Trap.GIVE_BACK: 2, Trap.LEAVING: 6, Trap.MODELLED: 6}  # or else 1
_CODE_ADDRESSES = (0xB3000000, 0xD7000000)
_SMALLEST_CODE_REGION = 1 << 16
_FLAGS = 0xF0000000
_ASM_MAY_STORE = 16
_ASM_EFFECTS = 1 | 8 | _ASM_MAY_STORE  # LLVM's other marks: it has side effects, or may load

_MARKER_ENDS = {
    DEAD_END.op: End.RAN_OFF,
    END.op: End.RAN_OFF,
    MISSING.op: End.DELETED_BLOCK,
    SPIN.op: End.ENDLESS,
}
_CUT_SHORT = (End.OUT_OF_FUEL, End.CANNOT_RUN)
_EXIT_ENDS = {Flow.RETURN: End.RETURN, Flow.JUMP: End.JUMP, Flow.TAIL_CALL: End.TAIL_CALL}


@lru_cache(maxsize=1024)
def _register_words(units: int) -> list[int]:
    return list(members(units & (1 << FLAGS_WORD) - 1))


def bytes_swapped(value: int, size: int) -> int:
    return int.from_bytes((value % 256**size).to_bytes(size, "little"), "big")


class Machine:
    """Holds one image at a time."""

    _image: AssembledCode
    _program: Program
    _visits_left: dict[int, int]
    _saved: list[int]  # the state before scratch registers were borrowed

    def __init__(self, address: int, size: int, *, is_big_endian: bool) -> None:
        self.address, self.size, self.is_big_endian = address, size, is_big_endian
        self.cpu = Cpu(is_big_endian=is_big_endian)
        self.cpu.map_code(address, size)
        for start, end in ((0, address), (address + size, 2**32)):
            self.cpu.engine.mmio_map(start, end - start, self._load, start, self._store, start)
        self.cpu.engine.hook_add(unicorn.UC_HOOK_INTR, self._exception)
        self._loaded: AssembledCode | None = None

    @classmethod
    def for_image(cls, image: AssembledCode, slot: int = 0) -> Self:
        """Slots 0 and 1 hold their code at one address, and slots 2 and 3 at another."""
        size = max(_SMALLEST_CODE_REGION, 1 << (len(image.code) + 16).bit_length())
        is_big_endian = image.program.function.target.is_big_endian
        if (key := (cls, slot, size, is_big_endian)) not in _machines.made:
            _machines.made[key] = cls(_CODE_ADDRESSES[slot // 2], size, is_big_endian=is_big_endian)
        return cast(Self, _machines.made[key])

    def _load(self, _engine: Any, offset: int, size: int, start: int) -> int:
        return self._world.load(start + offset, size)

    def _store(self, _engine: Any, offset: int, size: int, value: int, start: int) -> None:
        self._world.store(start + offset, size, value)

    def _end(self, end: End, position: int, target: str = "", address: int = -1) -> None:
        outcome = self._outcome
        outcome.end, outcome.position = end, position
        outcome.target, outcome.address = target, address
        self._has_ended = True
        self.cpu.stop()

    def _exception(self, _engine: Any, number: int, _data: Any) -> None:
        cpu, world = self.cpu, self._world
        trap = self._image.traps.get(cpu.pc - self.address) if number == SUPERVISOR_CALL else None
        if trap is None:
            self._end(End.FAULT, -1, f"CPU exception {number}")
            return
        kind, position = trap
        self._outcome.work += _COSTS.get(kind, 1)
        if kind is Trap.CHECKPOINT:
            if position == self._checkpoint:
                self._end(End.CHECKPOINT, position)
        elif kind is Trap.PROBE:
            self._probe(position)
        elif kind is Trap.LEAVING:
            self._leaving = position
        elif kind is Trap.VOLATILE:
            world.is_ordered = True
        elif kind is Trap.INVARIANT:
            world.is_invariant = True
        elif kind is Trap.ACCESSED:
            if world.is_ordered:
                world.end_event()
            world.is_ordered = world.is_invariant = False
        elif kind is Trap.HALT:
            self._halt(position)
        elif kind is Trap.ARM_DISTURBANCE:
            self._is_armed = True
        else:
            state = cpu.read()
            self._change_state(kind, position, state)
            cpu.write(state)

    def _probe(self, position: int) -> None:
        outcome, state, step = self._outcome, self.cpu.read(), self._program.steps[position]
        named = (
            [each for each in step.explicit if each.kind in "vf"]
            if step.op.refers or "f" in step.op.kinds
            else ()
        )
        others = {each: self._registers.get(each, state) for each in named}
        outcome.probes.append(Probe(position, state, len(outcome.events), others))
        if position in self._visits_left:
            self._visits_left[position] -= 1
        if len(outcome.probes) > self._fuel or self._visits_left.get(position) == 0:
            self._end(End.OUT_OF_FUEL, position)

    def _halt(self, position: int) -> None:
        if position < 0:
            self._end(End.CANNOT_RUN, position, "it left the part that was assembled")
            return
        step = self._program.steps[position]
        if step.op in _MARKER_ENDS:
            self._end(_MARKER_ENDS[step.op], position)
        else:
            why = self._image.refused.get(position, "its meaning is not exact")
            self._end(End.CANNOT_RUN, position, f"{described(self._program, position)}: {why}")

    def _change_state(self, kind: Trap, position: int, state: list[int]) -> None:
        step, registers = self._program.steps[position], self._registers
        if kind is Trap.BORROW:
            self._saved = state.copy()
            registers.borrow(self._image.borrowed[position].borrowed, state)
        elif kind is Trap.GIVE_BACK:
            registers.give_back(self._image.borrowed[position].borrowed, state, self._saved)
        elif kind is Trap.DISTURB:
            self._disturb(step, state)
        elif step.op.row.moves_value:
            registers.move(step.op, state)
        elif step.op is RETURN_TO_CALLER.op:
            if state[LR_WORD] != addresses.base_address(RETURN_ADDRESS, is_thumb=False):
                self._end(End.JUMP, position, f"{state[LR_WORD]:#x}", state[LR_WORD])
        elif step.flow is Flow.ZERO_BRANCH:
            bound, if_above = step.bound
            if (registers.get(step.inputs[0], state)[0] > bound) == if_above:
                self._resume = self._program.targets[position][0]
                self.cpu.stop()
        elif step.flow is Flow.ASM:
            self._asm(position, step, state)
        elif not step.op.row.has_meaning:  # a label
            if not self._program.is_of_machine_code:  # which has none
                self._fence(position, [])
                self._world.end_event()
        else:
            try:
                self._by_its_meaning(position, step, state)
            except UninterpretedError:
                self._halt(position)

    def _disturb(self, step: Step, state: list[int]) -> None:
        if self._is_armed:
            for each in step.outputs:
                words = self._registers.get(each, state)
                self._registers.put(each, [word ^ self._disturbance for word in words], state)
            state[FLAGS_WORD] ^= step.flags_written << 28 & (self._disturbance | 1 << 30)
            state[FPSCR_WORD] ^= _FLAGS if step.writes & FPSCR_FLAGS else 0
        self._is_armed = False

    def _fence(self, position: int, words: list[int]) -> None:
        program, step = self._program, self._program.steps[position]
        text = " ".join([action_text(step), *(f"of {each:#x}" for each in words)])
        if self._calls:
            text += f" after call {self._calls}"
        # Its own text says all, unless it hands over what a register holds.
        shown = (
            described(program, position) if program.is_of_machine_code and not step.inputs else text
        )
        self._outcome.fences.append(Fence(text, len(self._outcome.events), shown))

    def _by_its_meaning(self, position: int, step: Step, state: list[int]) -> None:
        world, registers = self._world, self._registers
        cost = _COST_OF_A_VECTOR_STEP if step.op.row.mask_index is not None else 0
        self._vector_fuel -= cost
        self._outcome.work += cost
        if self._vector_fuel < 0:
            self._end(End.OUT_OF_FUEL, position)
            return
        word = Evaluation(self._program, position, state.copy(), lambda e: registers.get(e, state))
        trace, asked = word.trace, []
        in_order = bytes_swapped if self.is_big_endian else lambda value, _size: value
        if step.flow is Flow.TRAP:
            self._end(End.TRAP, position, f"with {word(trace.exchanges[0].words[0])}")
            return
        if step.ordered:
            asked = [word(e) for each in trace.exchanges if not each.size for e in each.words]
            self._fence(
                position, asked + [word(e) for n, e in trace.registers.items() if n in STATUS_BITS]
            )
        world.is_ordered = step.ordered or self._program.is_volatile(position)
        world.is_invariant = self._program.is_invariant(position)
        for words, size, answer, happens in trace.exchanges:
            if happens is not None and not word(happens):
                if answer is not None:
                    word.words[answer] = 0
            elif answer is None:
                world.store_unaligned(word(words[0]), size, in_order(word(words[1]), size))
            elif size:
                word.words[answer] = in_order(world.load_unaligned(word(words[0]), size), size)
            else:
                word.words[answer] = world.answer() if step.ordered else 0
        results = {index: [*map(word, words)] for index, words in trace.results.items()}
        target = None if trace.target is None else word(trace.target)
        for name, term in trace.registers.items():
            if units(name) & STICKY_UNITS and not self._program.reads_sticky_flags:
                continue  # which an uninterpreted function may have given
            index, mask, shift = field_of(name)
            state[index] = state[index] & ~mask | word(term) << shift & mask
        for flag, term in trace.flags.items():
            state[FLAGS_WORD] = state[FLAGS_WORD] & ~(flag << 28) | word(term) * flag << 28
        for index, found_words in results.items():
            registers.put(step.explicit[index], found_words, state)
        if step.ordered:
            world.change_memory(state, asked)
        if world.is_ordered:
            world.end_event()
        world.is_ordered = world.is_invariant = False
        if target is not None:
            self._resume = self._transfer(position, target, state)
            self.cpu.stop()

    def _asm(self, position: int, step: Step, state: list[int]) -> None:
        registers = self._registers
        inputs = [each for each in step.explicit if each.kind == "f" or each in step.inputs]
        words = tuple(
            word
            for each in inputs
            for word in registers.get(each, state)[: self._program.width_of(each)]
        )
        call = Call(
            position, "asm " + action_text(step).replace("\n", "\\n"), -1, state.copy(), words
        )
        is_plain = step.flow is Flow.ASM and not step.op.row.is_asm_goto
        marks = step.op.values[1] if is_plain and step.op.values[1:] else ""
        marks = marks if isinstance(marks, int) else _ASM_EFFECTS
        if not marks & _ASM_EFFECTS:
            # It only computes, so it may be moved or dropped.
            results = seeded_state(self._inputs.seed, crc32(repr((call.callee, words)).encode()))
            for index in _register_words(step.writes & ~SP):
                state[index] = results[index]
        else:
            # LLVM sinks loads past one that is only volatile.
            results = self._call(call, state, only_reads=not marks & _ASM_MAY_STORE)
        if (self._program.original or self._program).has_virtual_registers:
            for index, each in enumerate(step.outputs):  # by their order, on both sides
                registers.put(each, results[index : index + WIDEST], state)
        if labels := self._program.targets.get(position):
            choices = (position + 1, *labels)
            self._resume = choices[results[0] % len(choices)]
            self.cpu.stop()

    def _call(self, call: Call, state: list[int], *, only_reads: bool) -> list[int]:
        step, world = self._program.steps[call.position], self._world
        self._outcome.events.append(call._replace(after_event=world.events))
        self._calls += 1
        arguments = _register_words(step.declared_reads & CORE_UNITS & ~SP)
        self._outcome.arguments.append([*call.operands, *(state[each] for each in arguments)])
        # The callee is the original's, whatever else the result may seem to pass it.
        same = self._original.arguments[self._calls - 1 : self._calls] if self._original else []
        if only_reads:
            self._outcome.reading_calls.add(self._calls)
        if may_store := self._calls not in (self._original or self._outcome).reading_calls:
            world.change_memory(state, (same or self._outcome.arguments)[-1])
        world.end_event(may_store=may_store)
        results = self._inputs.state_after_call(self._calls)
        for index in _register_words(step.writes & ~SP):
            state[index] = results[index]
        for index, is_changed in (
            (FLAGS_WORD, step.flags_written),
            (FPSCR_WORD, step.writes & FPSCR_FLAGS),
        ):
            if is_changed:
                state[index] = state[index] & ~_FLAGS | results[index] & _FLAGS
        return results

    def _transfer(self, position: int, address: int, state: list[int]) -> int:
        """Act on a step that leaves the code. Returns where to go on, unless the run has ended."""
        program = self._program
        step = program.steps[position]
        target = f"{address:#x}"
        if callee := step.callee:
            place = places.place_of(callee, "")
            target, address = (
                str(callee.value),
                addresses.address_of(place, is_thumb=program.is_thumb),
            )
        if step.flow is CALL:
            has_pushed = program.may_have_pushed(position)
            call = Call(position, target, address, state.copy(), (), has_pushed)
            self._call(call, state, only_reads=step.only_reads_memory)
            return position + 1
        if step.flow is Flow.TABLE:
            self._world.end_event()
            entries = program.targets[position]
            table = step.place_of(step.op.kinds.index("j"))
            entry = addresses.table_entry(address, table, enters=program.enters_its_table(position))
            if entry < len(entries):
                return entries[entry]
            self._end(End.RAN_OFF, position, "by an index past its jump table")
            return -1
        for name, block in program.blocks_by_address.items() if step.flow is Flow.JUMP else ():
            if address & ~1 == addresses.base_address(
                places.Base(places.BLOCK, name), is_thumb=False
            ):
                return program.entry_by_jump(position, block)
        if restored := program.restored_at(step):
            if step.flow is not Flow.TAIL_CALL:
                address = (address - state[LR_WORD] + self._inputs.initial_state[LR_WORD]) % 2**32
                target = f"{address:#x}"
            for index in _register_words(restored):
                state[index] = self._inputs.initial_state[index]
            state[SP_WORD] = (state[SP_WORD] + step.popped_arguments) % 2**32
        if unpopped := program.unpopped_at(step):
            target, address = f"{target}, moving sp by {unpopped}", -1
        self._end(_EXIT_ENDS[step.flow], position, target, address)
        return -1

    def _after_leaving(self, position: int) -> int:
        state = self.cpu.read()
        address = state[PC_WORD] | self.cpu.is_in_thumb
        if lowered := self._image.borrowed.get(position):
            self._registers.give_back(lowered.borrowed, state, self._saved)
        onwards = self._transfer(position, address, state)
        self.cpu.write(state)
        return onwards

    def _begin(
        self,
        image: AssembledCode,
        inputs: Inputs,
        start: int,
        garbage: int | None,
        original: Outcome | None,
    ) -> None:
        if image is not self._loaded:
            self.cpu.write_code(self.address, image.code)
            self._image = self._loaded = image
            self._program = image.program
        state = inputs.initial_state
        self._inputs = inputs
        self._outcome = Outcome(entry_sp=STACK if start else state[SP_WORD])
        self._original = original
        self._world = world = World(image.program, inputs, self._outcome, original)
        self._registers = Registers(world, garbage)
        self._calls = 0
        self._has_ended = self._is_armed = False
        self._leaving = self._resume = -1
        if image.program.awaits_prologue:
            state = list(state)
            for unit, place in image.program.stack.given.items():
                state[unit] = world.stack.address_of(place)
        self.cpu.reset()
        self.cpu.write(state)

    def run(
        self,
        image: AssembledCode,
        inputs: Inputs,
        start: int = 0,
        *,
        checkpoint: int = -1,
        fuel: int = FUEL,
        most_visits: Mapping[int, int] | None = None,
        garbage: int | None = None,
        disturbance: int = 0,
        original: Outcome | None = None,
    ) -> Outcome:
        """`garbage` is what an IMPLICIT_DEF leaves, if it is to do more than on the hardware.

        `disturbance` flips these bits in the results of the step that the image is to disturb.
        `most_visits` cuts the run short once it has come so often to one of these probes.
        """
        cpu, base = self.cpu, self.address
        self._checkpoint, self._fuel, self._disturbance = checkpoint, fuel, disturbance
        self._vector_fuel = fuel
        self._visits_left = dict(most_visits or {})
        self._begin(image, inputs, start, garbage, original)
        offset = image.starts.get(start, image.entries[start])
        for _ in range(fuel // _COST_OF_LEAVING):
            self._leaving = self._resume = -1
            error = cpu.run(base + offset | image.program.is_thumb, base + self.size - 4, fuel)
            if error == LEFT_THE_CODE and self._leaving >= 0:
                self._resume = self._after_leaving(self._leaving)
            elif error != OK:
                self._end(End.FAULT, -1, str(unicorn.UcError(error)))
            if self._has_ended or self._resume < 0:
                break
            if self._resume not in image.entries:
                self._halt(-1)
                break
            offset = image.entries[self._resume]
        outcome = self._outcome
        outcome.state = cpu.read()
        outcome.work += fuel // 100 if not self._has_ended else 0
        if not self._has_ended and self._resume < 0:
            outcome.position = image.position_at(outcome.state[PC_WORD] - base)
        if outcome.end in _CUT_SHORT and image.program.graph.never_ends(outcome.position):
            outcome.end = End.ENDLESS
        return outcome


class _Machines(threading.local):
    """An engine is costly to make, and only one run can use it at a time."""

    def __init__(self) -> None:
        self.made: dict[tuple[type, int, int, bool], Machine] = {}


_machines = _Machines()
