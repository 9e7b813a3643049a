"""Run assembled code on unicorn, in a world made from `Inputs`.

All memory but the code is served by callbacks: unicorn's memory hooks would corrupt IT state.
Control can only leave the code by a failed fetch, and the trap just before tells which step it
was. A call is recorded, and then given seeded effects.
"""

from functools import cache, lru_cache
from typing import Any

from backend.mir.operands import DEF
from emulator.code import symbols
from emulator.code.effects import Step, formula, is_label
from emulator.code.program import DEAD_END, END, MISSING, SPIN
from emulator.encode.assembler import Image, Trap
from emulator.run.cpu import LEFT_THE_CODE, OK, SUPERVISOR_CALL, Cpu, describe
from emulator.run.homes import WIDEST, Homes
from emulator.run.inputs import FLAGS_WORD, FPSCR_WORD, PC_WORD, STACK, Inputs, seeded_word
from emulator.run.outcome import Access, Call, End, Fence, Outcome, Probe
from isa.conditions import members
from isa.registers import FPSCR_FLAGS, SP
from isa.row import Flow

FUEL = 4000  # instructions for one run
GARBAGE = 0x0BADF00D
_COST_OF_LEAVING = 40  # in fuel, since unicorn does not say how much a run used
_CODE_ADDRESSES = (0xB3000000, 0xD7000000)
_SMALLEST_CODE_REGION = 1 << 16
_STACK_REACH = 1 << 24

_MARKER_ENDS = {
    DEAD_END.op: End.RAN_OFF,
    END.op: End.RAN_OFF,
    MISSING.op: End.DELETED_BLOCK,
    SPIN.op: End.ENDLESS,
}
_CUT_SHORT = (End.OUT_OF_FUEL, End.CANNOT_RUN)
_EXIT_ENDS = {Flow.RETURN: End.RETURN, Flow.JUMP: End.JUMP, Flow.TAIL_CALL: End.TAIL_CALL}


@lru_cache(maxsize=1024)
def _words_changed(units: int, *, flags_too: bool) -> list[int]:
    words = list(members(units & ~SP & (1 << FLAGS_WORD) - 1))
    return words + [FLAGS_WORD] * flags_too + [FPSCR_WORD] * bool(units & FPSCR_FLAGS)


class Machine:
    """Holds one image at a time."""

    def __init__(self, address: int, size: int, *, is_big_endian: bool) -> None:
        self.address, self.size = address, size
        self.cpu = Cpu(is_big_endian=is_big_endian)
        self.cpu.map_code(address, size)
        for start, end in ((0, address), (address + size, 2**32)):
            self.cpu.engine.mmio_map(start, end - start, self._load, start, self._store, start)
        self.cpu.on_exception(self._exception)
        self._image: Image | None = None
        self._begin(Inputs(), GARBAGE, -1, FUEL)

    def _begin(self, inputs: Inputs, garbage: int, checkpoint: int, fuel: int) -> None:
        self._inputs, self._checkpoint, self._fuel = inputs, checkpoint, fuel
        self._outcome = Outcome()
        self._memory = dict(inputs.memory)
        self._homes = Homes(inputs.seed, garbage)
        self._saved: list[int] = []
        self._calls = 0
        self._is_ordered = self._has_ended = False
        self._leaving = self._resume = -1

    def _load(self, _engine: Any, offset: int, size: int, start: int) -> int:
        address = start + offset
        if address >> 24 == symbols.TABLES >> 24:
            value = address
        else:
            # Calls change all memory that the function has not written itself, but for the stack.
            calls = self._calls if abs(address - STACK) > _STACK_REACH else 0
            word = seeded_word(self._inputs.seed, (address >> 2) + calls * 0x1234567)
            value = word >> 8 * (address & 3)
        value &= (1 << 8 * size) - 1
        for index in range(size) if self._memory else ():
            if (byte := self._memory.get(address + index)) is not None:
                value = value & ~(0xFF << 8 * index) | byte << 8 * index
        self._outcome.events.append(Access(False, address, size, value, self._is_ordered))
        return value

    def _store(self, _engine: Any, offset: int, size: int, value: int, start: int) -> None:
        address = start + offset
        value &= (1 << 8 * size) - 1
        self._memory.update(enumerate(value.to_bytes(size, "little"), address))
        self._outcome.events.append(Access(True, address, size, value, self._is_ordered))

    def _end(self, end: End, position: int, target: str = "") -> None:
        outcome = self._outcome
        outcome.end, outcome.position, outcome.target = end, position, target
        self._has_ended = True
        self.cpu.stop()

    def _exception(self, _engine: Any, number: int, _data: Any) -> None:
        assert self._image
        cpu, outcome = self.cpu, self._outcome
        trap = self._image.traps.get(cpu.pc - self.address) if number == SUPERVISOR_CALL else None
        if trap is None:
            self._end(End.FAULT, -1, f"CPU exception {number}")
            return
        kind, position = trap
        if kind is Trap.CHECKPOINT:
            if position == self._checkpoint:
                self._end(End.CHECKPOINT, position)
        elif kind is Trap.PROBE:
            outcome.probes.append(Probe(position, cpu.read(), len(outcome.events)))
            if len(outcome.probes) > self._fuel:
                self._end(End.OUT_OF_FUEL, position)
        elif kind is Trap.LEAVING:
            self._leaving = position
        elif kind is Trap.ORDERED:
            self._is_ordered = not self._is_ordered
        elif kind is Trap.FENCE:
            self._fence(self._image.program.steps[position])
        elif kind is Trap.HALT:
            self._halt(position)
        else:
            state = cpu.read()
            self._move_values(kind, position, state)
            cpu.write(state)

    def _fence(self, step: Step) -> None:
        text, state = formula(step), self.cpu.read()
        for each in () if step.loads or step.stores else step.inputs:
            text += f" of {self._homes.get(each, state)[0]:#x}"
        text += f" after call {self._calls}" * bool(self._calls)
        self._outcome.fences.append(Fence(text, len(self._outcome.events)))

    def _halt(self, position: int) -> None:
        assert self._image
        if position < 0:
            self._end(End.CANNOT_RUN, position, "it left the part that was assembled")
            return
        op = self._image.program.steps[position].op
        if op in _MARKER_ENDS or op.flow is Flow.TRAP:
            self._end(_MARKER_ENDS.get(op, End.TRAP), position)
        else:
            self._end(End.CANNOT_RUN, position, f"{op.opcode}: {self._image.refused[position]}")

    def _move_values(self, kind: Trap, position: int, state: list[int]) -> None:
        assert self._image
        program = self._image.program
        step = program.steps[position]
        if kind is Trap.BORROW:
            self._saved = state.copy()
            self._homes.borrow(self._image.borrowed[position].borrowed, state)
        elif kind is Trap.GIVE_BACK:
            self._homes.give_back(self._image.borrowed[position].borrowed, state, self._saved)
        elif step.flow is not Flow.ASM:
            self._homes.move(step.op, state)
        else:
            virtual = [each for each in step.op.operands if each.kind == "v"]
            inputs = [self._homes.get(each, state)[0] for each in virtual if not each.flags & DEF]
            fixed = [each for each in step.op.operands if not is_label(step.op, each)]
            text = [symbols.canonical(str(each.value)) for each in fixed if each.kind in "si"]
            results = self._call(position, step, " ".join(["asm", *text]), state, tuple(inputs))
            for index, each in enumerate(each for each in virtual if each.flags & DEF):
                self._homes.put(each, results[index : index + WIDEST], state)
            if labels := program.targets.get(position):
                choices = (position + 1, *labels)
                self._resume = choices[results[0] % len(choices)]
                self.cpu.stop()

    def _call(
        self,
        position: int,
        step: Step,
        callee: str,
        state: list[int],
        operands: tuple[int, ...] = (),
    ) -> list[int]:
        self._outcome.events.append(Call(position, callee, state.copy(), operands))
        self._calls += 1
        results = self._inputs.state_after_call(self._calls)
        for index in _words_changed(step.writes, flags_too=bool(step.flags_written)):
            state[index] = results[index]
        return results

    def _after_leaving(self, position: int) -> int:
        """Act on the step that left the code. Returns where to go on, unless the run has ended."""
        assert self._image
        program, state = self._image.program, self.cpu.read()
        step = program.steps[position]
        address = state[PC_WORD] | self.cpu.is_in_thumb
        if lowered := self._image.borrowed.get(position):
            self._homes.give_back(lowered.borrowed, state, self._saved)
        target = str(step.key[1]) if step.is_direct else f"{address:#x}"
        if step.flow is Flow.TAIL_CALL and any(step.key[2:]):
            target += f", moving sp by {step.key[2]}"
        onwards = position + 1
        if step.flow is Flow.CALL:
            self._call(position, step, target, state)
        elif step.flow is Flow.TABLE:
            entries = program.targets[position]
            onwards = entries[symbols.table_entry(address, len(entries))]
        elif step.flow is Flow.JUMP and address & ~1 in program.block_addresses:
            onwards = program.block_addresses[address & ~1]
        else:
            self._end(_EXIT_ENDS[step.flow], position, target)
        self.cpu.write(state)
        return onwards

    def run(
        self,
        image: Image,
        inputs: Inputs,
        start: int = 0,
        *,
        checkpoint: int = -1,
        fuel: int = FUEL,
        garbage: int = GARBAGE,
    ) -> Outcome:
        cpu, base = self.cpu, self.address
        if image is not self._image:
            cpu.write_code(base, image.code)
            self._image = image
        self._begin(inputs, garbage, checkpoint, fuel)
        cpu.reset()
        cpu.write(inputs.initial_state)
        offset = image.starts.get(start, image.entries[start])
        for _ in range(fuel // _COST_OF_LEAVING):
            self._leaving = self._resume = -1
            error = cpu.run(base + offset | image.program.is_thumb, base + self.size - 4, fuel)
            if error == LEFT_THE_CODE and self._leaving >= 0:
                self._resume = self._after_leaving(self._leaving)
            elif error != OK:
                self._end(End.FAULT, -1, describe(error))
            if self._has_ended or self._resume < 0:
                break
            if self._resume not in image.entries:
                self._halt(-1)
                break
            offset = image.entries[self._resume]
        outcome = self._outcome
        outcome.state = cpu.read()
        if not self._has_ended and self._resume < 0:
            outcome.position = image.position_at(outcome.state[PC_WORD] - base)
        if outcome.end in _CUT_SHORT and image.program.never_ends(outcome.position):
            outcome.end = End.ENDLESS
        return outcome


def machine_for(image: Image, slot: int) -> Machine:
    """Slots 0 and 1 hold their code at one address, and slots 2 and 3 at another."""
    size = max(_SMALLEST_CODE_REGION, 1 << (len(image.code) + 16).bit_length())
    is_big_endian = image.program.function.target.is_big_endian
    return _machine(slot, size, is_big_endian)


@cache
def _machine(slot: int, size: int, is_big_endian: bool) -> Machine:
    return Machine(_CODE_ADDRESSES[slot // 2], size, is_big_endian=is_big_endian)
