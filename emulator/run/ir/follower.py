"""Runs machine code on unicorn, and holds it to the trace of the IR.

A callee changes no memory that the function has set, and a library function that stands for an
operation does what it should. The IR's locals lie wherever the machine code says that they do.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from backend.mir.constants import symbol_name
from emulator.code.ir.builder import LOCALS
from emulator.code.ir.copies import LIBRARY_FUNCTION
from emulator.code.ir.runtime import helper
from emulator.encode.assembler import AssembledCode
from emulator.run.compare import ending_text
from emulator.run.input_syntax import number_text
from emulator.run.inputs import FLAGS_WORD, LR_WORD, SP_WORD, seeded_state
from emulator.run.ir.concrete import Calculator
from emulator.run.ir.interpreter import LARGEST_COPY, IrEvent, IrTrace, Wanted
from emulator.run.ir.latitude import Latitude, is_built_in, is_known_to_compilers, is_opaque
from emulator.run.machine import FUEL, Machine, bytes_swapped
from emulator.run.outcome import Access, Call, End, Outcome
from emulator.run.world import World
from emulator.witness import Difference
from isa.conditions import members
from isa.registers import CALLEE_SAVED, SP, clobbered_by, names_of, units
from isa.row import CALL, Flow
from isa.terms.ieee import OpenResultError
from isa.terms.operators import WORD

_FUEL = 25 * FUEL  # which is far more than the IR had
_SCRATCH = clobbered_by("csr_aapcs") or 0
_KEPT = [*members(CALLEE_SAVED & ~units("r9") | SP)]
_WRONG_ENDS = End.RAN_OFF, End.DELETED_BLOCK, End.ENDLESS, End.TRAP, End.RETURN, End.OUT_OF_FUEL


class WrongResult(NamedTuple):
    difference: Difference
    step: int  # of the IR, whose result it concerns
    address: int | None = None  # if it is in memory
    unit: int | None = None
    position: int | None = None  # of an instruction that faults


class _StillWorld(World):
    def answer(self, with_a_seed: int | None = None, without: int = 0) -> int:
        return without

    def change_memory(self, state: list[int], pointers: Iterable[int]) -> None:
        pass

    def end_event(self, *, may_store: bool = True) -> None:
        """The IR's interpreter counts no events, so none may change what the inputs give."""

    def peek(self, address: int, size: int = 1) -> int:
        """A load that leaves no trace."""
        count = len(self.outcome.events)
        value = self.load(address % 2**32, size)
        del self.outcome.events[count:]
        return value


class Follower(Machine):
    _world: _StillWorld

    def follow(
        self, image: AssembledCode, trace: IrTrace, latitude: Latitude
    ) -> tuple[Outcome, list[WrongResult]]:
        """There are no faults if it agrees, or if it has done something that we cannot judge."""
        self._trace, self._latitude, self._events = trace, latitude, list(trace.events)
        self._faults: list[WrongResult] = []
        self._homes: dict[int, int] = {}  # where it keeps each of the IR's locals
        self._is_settled = self.has_agreed = False
        outcome = self.run(image, trace.inputs, fuel=_FUEL)
        state = list(outcome.state)
        if outcome.end is End.TAIL_CALL and not self._is_settled:
            self._called(outcome.target, outcome.address, state)
        if not self._is_settled:
            self._ended(outcome, state)
        return outcome, self._faults

    def _begin(self, image: AssembledCode, *arguments: Any) -> None:
        super()._begin(image, *arguments)
        self._world.__class__ = _StillWorld

    def _settle(self, faults: Iterable[WrongResult] = ()) -> None:
        self._faults, self._is_settled = list(faults), True

    def _call(self, call: Call, state: list[int], *, only_reads: bool) -> list[int]:
        self._outcome.events.append(call)
        if call.address < 0:  # inline asm
            self._settle()
        else:
            self._called(call.callee, call.address, state)
        if self._is_settled:
            self._end(End.CHECKPOINT, call.position)
        return state

    def _spoil(self, state: list[int], results: list[int], changes: int = _SCRATCH) -> None:
        for each in members(changes & (1 << FLAGS_WORD) - 1):
            state[each] = results[each]
        state[FLAGS_WORD] = state[FLAGS_WORD] & 0x0FFFFFFF | results[FLAGS_WORD] & 0xF0000000

    def _is_opaque(self, name: str) -> bool:
        translation = self._trace.memory.layout.translation
        return self._latitude is Latitude.ANY_COMPILER and is_opaque(translation, name)

    def _is_never_called(self, name: str) -> bool:
        """From here on, in whichever order the IR's calls are made and whatever is inlined."""
        to_come = {each.name for each in self._events if each.flow is not Flow.RETURN}
        return name not in to_come and all(map(self._is_opaque, {name, *to_come}))

    def _called(self, callee: str, address: int, state: list[int]) -> None:
        name, event = symbol_name(callee)[0], self._events[0]
        if event.flow is not CALL or event.target & ~1 != address & ~1:
            if not self._as_a_library(name, state):
                is_plain = self._latitude is Latitude.NONE and callee[0] != "&"
                is_plain = is_plain and not is_built_in(event.name)
                is_wrong = is_plain or self._is_never_called(name)
                self._settle([self._other_event(event, f"calls {name}")] if is_wrong else [])
            return
        faults = [*self._of_words(event, state), *self._of_memory(event)]
        if self._latitude is Latitude.ANY_COMPILER:
            # C leaves the order of calls open, and a compiler may know what a callee does.
            is_repeated = sum(each.target == event.target for each in self._trace.events) > 1
            translation = self._trace.memory.layout.translation
            self._is_settled |= is_repeated or is_known_to_compilers(translation, event.name)
        if self._is_settled:
            faults = []
        del self._events[0]
        if faults or not self._events or self._is_settled:
            self.has_agreed = not faults and not self._is_settled
            self._settle(faults)
            return
        for at, byte in event.filled.items():
            if (home := self._home_of(at)) is not None:
                self._world.store(home, 1, byte)
        results = self._trace.inputs.state_after_call(len(self._trace.events) - len(self._events))
        self._spoil(state, [state[0], *results[1:]] if event.returns_its_argument else results)

    def _as_a_library(self, name: str, state: list[int]) -> bool:
        program, before = self._program, list(state)
        garbage = seeded_state(self._trace.inputs.seed, len(self._outcome.events) + 1000)
        if found := LIBRARY_FUNCTION.fullmatch(name):
            target, source, size = before[:3]
            if found[1] and found[2] in ("memset", "memclr"):
                source, size = (size if found[2] == "memset" else 0), source
            if size > LARGEST_COPY:
                return False
            is_copy = found[2] in ("memcpy", "memmove")
            for at, byte in enumerate(
                [self._world.load(source + e & WORD, 1) if is_copy else source for e in range(size)]
            ):
                self._world.store((target + at) % 2**32, 1, byte)
            self._spoil(state, garbage if found[1] else [target, *garbage[1:]])
            return True
        target_ = self._trace.memory.layout.translation.target
        if not (computing := helper(name, target_, is_thumb=program.is_thumb)):
            return False
        cpu = Calculator(is_thumb=program.is_thumb, is_big_endian=self.is_big_endian)
        try:
            results = computing.compute(
                cpu, *(cpu.terms.constant(before[e]) for e in computing.inputs)
            )
        except OpenResultError:
            return False
        self._spoil(state, garbage, computing.changes)
        for unit, word in zip(computing.outputs, results, strict=True):
            state[unit] = word.offset
        return True

    @staticmethod
    def _other_event(event: IrEvent, instead: str) -> WrongResult:
        wanted = (
            f"calls {event.name or hex(event.target)}"
            if event.flow is CALL
            else "traps"
            if event.flow is Flow.TRAP
            else "returns"
        )
        return WrongResult(Difference("what it does next", wanted, instead), event.step)

    def _ended(self, outcome: Outcome, state: list[int]) -> None:
        event = self._events[0]
        has_left = outcome.end in (End.RETURN, End.TAIL_CALL, End.JUMP)
        if event.flow is Flow.RETURN and has_left:
            faults = [
                *self._of_words(event, state),
                *self._of_memory(event),
                *self._of_what_is_kept(event, outcome),
            ]
            self.has_agreed = not faults and not self._is_settled
            self._settle([] if self._is_settled else faults)
        elif event.flow is Flow.JUMP and has_left:  # from an exception
            faults = [*self._of_memory(event)]
            if not self._program.steps[outcome.position].op.row.returns_from_exception:
                difference = Difference("what it returns from", "an exception", "a call")
                faults.append(WrongResult(difference, event.step))
            self.has_agreed = not faults
            self._settle(faults)
        elif event.flow in (Flow.TRAP, Flow.JUMP) or is_built_in(event.name):
            self._settle()
        elif outcome.end in _WRONG_ENDS and (
            self._latitude is Latitude.NONE
            or (event.flow is Flow.RETURN and outcome.end is not End.OUT_OF_FUEL)
            or (outcome.end is End.RETURN and self._is_opaque(event.name))
        ):
            is_tired = outcome.end is End.OUT_OF_FUEL
            if not is_tired or not any(
                each.op.row.mask_index is not None for each in self._program.steps
            ):
                self._settle([self._other_event(event, ending_text(outcome))])

    def _of_what_is_kept(self, event: IrEvent, outcome: Outcome) -> Iterator[WrongResult]:
        initial, state = self._trace.inputs.initial_state, outcome.state
        for unit in _KEPT:
            if initial[unit] != state[unit]:
                values = number_text(initial[unit]), number_text(state[unit])
                yield WrongResult(
                    Difference(f"{names_of(1 << unit)[0]}, which it must keep", *values),
                    event.step,
                    None,
                    unit,
                )
        address = state[LR_WORD] if outcome.end is End.TAIL_CALL else outcome.address
        is_plain = (
            "cmse_nonsecure_entry"
            not in self._trace.memory.layout.translation.body.signature.attributes
        )
        if is_plain and address & ~1 != initial[LR_WORD] & ~1:
            yield WrongResult(
                Difference("where it returns to", hex(initial[LR_WORD]), hex(address)), event.step
            )

    def _home_of(self, address: int) -> int | None:
        found = self._trace.memory.layout.object_at(address)
        return (
            self._homes[found.start] + address - found.start
            if found and found.start in self._homes
            else None
        )

    def _is_local_pointer(self, wanted: Wanted, word: int) -> bool:
        """If so, it says where the machine code keeps that object, and is not compared."""
        if not self._trace.memory.is_local(wanted.word) or wanted.mask != 0xFFFFFFFF:
            return False
        if word not in LOCALS:
            self._is_settled = self._is_settled or self._latitude is not Latitude.NONE
            return self._is_settled
        if found := self._trace.memory.layout.object_at(wanted.word):
            home = self._homes.setdefault(found.start, word - (wanted.word - found.start))
            self._is_settled = self._is_settled or (
                home + wanted.word - found.start != word and self._latitude is not Latitude.NONE
            )
            return self._is_settled or home + wanted.word - found.start == word
        return True

    def _of_words(self, event: IrEvent, state: list[int]) -> Iterator[WrongResult]:
        where = (
            f"at the call to {event.name or hex(event.target)}"
            if event.flow is CALL
            else "at the return"
        )
        for wanted in event.wanted:
            if wanted.unit is None:
                name, word = (
                    f"[sp + {wanted.offset}]",
                    self._world.peek(state[SP_WORD] + wanted.offset, 4),
                )
                word = bytes_swapped(word, 4) if self.is_big_endian else word
            else:
                name, word = names_of(1 << wanted.unit)[0], state[wanted.unit]
            if not self._is_local_pointer(wanted, word) and (word ^ wanted.word) & wanted.mask:
                expected = self._home_of(wanted.word) if wanted.word in LOCALS else None
                values = (
                    number_text(each & wanted.mask) for each in (expected or wanted.word, word)
                )
                address = state[SP_WORD] + wanted.offset if wanted.unit is None else None
                yield WrongResult(
                    Difference(f"{name} {where}", *values), wanted.step, address, wanted.unit
                )

    def _of_memory(self, event: IrEvent) -> Iterator[WrongResult]:
        """Of what the world can see, the first word that differs."""
        memory, written = self._trace.memory, event.written
        stores = (e for e in self._outcome.events if isinstance(e, Access) and e.is_store)
        shared = {at for each in stores for at in each.addresses}
        if self._latitude is Latitude.ANY_COMPILER:  # which may treat padding otherwise
            shared = written.keys() - (self._trace.copied - shared)
        else:
            shared.update(written)
        is_compared = event.flow is not CALL or self._latitude is Latitude.NONE
        pairs = [(at, at) for at in sorted(shared) if at not in LOCALS] if is_compared else []
        passed = (
            {memory.layout.object_at(each.word) for each in event.wanted}
            if event.flow is CALL
            else set()
        )
        for at in sorted(
            each for each in written if each in LOCALS and memory.layout.object_at(each) in passed
        ):
            if (home := self._home_of(at)) is not None:
                pairs.append((at, home))

        def expected(address: int) -> int | None:
            return written[address] if address in written else memory.initial_byte(address)

        for at, home in pairs:
            if expected(at) in (None, self._world.peek(home)) or self._holds_a_local_pointer(
                at, written
            ):
                continue
            span = range(-(at & 3), 4 - (at & 3))
            one = " ".join(
                "??" if (byte := expected(at + e)) is None else f"{byte:02x}" for e in span
            )
            other = " ".join(f"{self._world.peek(home + e):02x}" for e in span)
            yield WrongResult(
                Difference(f"the bytes at {home + span[0]:#x}", one, other),
                self._trace.writers.get(at, event.step),
                home,
            )
            return

    def _holds_a_local_pointer(self, address: int, written: dict[int, int | None]) -> bool:
        for start in range(address - 3, address + 1):
            data = [written.get(start + at) for at in range(4)]
            word = int.from_bytes(
                bytes(e or 0 for e in data), "big" if self.is_big_endian else "little"
            )
            if None not in data and self._trace.memory.is_local(word):
                return True
        return False
