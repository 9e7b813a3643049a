"""Looks for an input on which machine code does not do what its IR says."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import islice
from random import Random
from typing import NamedTuple

from backend.ir.types import Type
from backend.mir.model import Function
from emulator.code import alignment
from emulator.code.ir.translation import Translation
from emulator.code.program import Program
from emulator.encode.assembler import AssembledCode, assemble
from emulator.encode.listing import described
from emulator.explain.frozen import FreezingInterpreter
from emulator.explain.shrink import shrink_spelled_out
from emulator.run.compare import ending_text
from emulator.run.faults import first_accesses
from emulator.run.input_syntax import number_text, settings_of
from emulator.run.inputs import Inputs, word_pool
from emulator.run.ir.concrete import UnusableInputError
from emulator.run.ir.follower import Follower, WrongResult
from emulator.run.ir.from_c import InterpreterOfC
from emulator.run.ir.interpreter import FUEL, Chooser, IrTrace
from emulator.run.ir.latitude import Latitude
from emulator.run.ir.memory import AddressMap
from emulator.run.ir.names import SharedNames
from emulator.run.outcome import Access, Outcome
from emulator.run.pair import executed
from emulator.verdict import Judgement, Kind, miscompiled
from emulator.witness import Difference, PathTaken, StepPlace, Witness
from isa.row import Flow
from isa.terms.ieee import bits_of
from isa.terms.operators import WORD

_FLOATS = (0.0, -0.0, 1.0, -1.0, 0.5, 2.0, 3.0, -2.5, 0.1, 7.75, 100.0, 255.0, -300.25, 3e9, -1e10)
_IEEE = ("half", "float", "double")
_MOST_IN_VAIN = 60  # runs of another compiler's code, of which none could be compared
_FIRST_POINTER = 0x10000000


def _extreme(type_: Type, lane: int, *, is_least: bool) -> int:
    """A word of the least or the greatest integers of that type, or of infinities or NaNs."""
    width = type_.width
    if type_.kind in _IEEE:
        bits = bits_of(-math.inf if is_least else math.nan, width)
    else:
        bits = 1 << width - 1 if is_least else (1 << width - 1) - 1
    if width > 32:
        return bits >> 32 * (lane % -(-width // 32)) & WORD
    return sum(bits << at for at in range(0, 32, width)) & WORD


def _chooser(random: Random, constants: list[int], *, ends_loops: bool) -> Chooser:
    """Each run has a style: small numbers let loops end, and pointers may be near or unaligned."""
    share_of_small, share_of_near = random.choice((0.0, 0.3, 0.6, 0.95)), random.choice((0, 0, 0.5))
    step = random.choice((64, 64, 8, 4, 4, 2, 1))
    share_of_extreme, is_least = random.choice((0, 0, 0, 0.2, 0.9)), random.random() < 0.5
    doubles: list[int] = []

    def choose(type_: Type | None, lane: int) -> int:
        if type_ and type_.kind == "ptr":
            page = 0 if random.random() < share_of_near else random.randrange(256)
            return (
                0
                if random.random() < 0.05
                else _FIRST_POINTER + (page << 16) + step * random.randrange(4)
            )
        if type_ and type_.width and not ends_loops and random.random() < share_of_extreme:
            return _extreme(type_, lane, is_least=is_least)
        if type_ and type_.kind in _IEEE and random.random() < 0.97:
            number = random.choice(_FLOATS) if random.random() < 0.7 else random.uniform(-9, 9)
            if not lane % 2 or not doubles:
                doubles.append(bits_of(number, type_.width))
            return (
                doubles[-1] >> 32 * (lane % 2) & WORD
                if type_.width == 64
                else bits_of(number, type_.width)
            )
        if ends_loops:
            return random.choice((1, 2, 3, 4, 4, 8, 8, 16))
        if random.random() < share_of_small:
            return random.randrange(9)
        if constants and random.random() < 0.3:
            return random.choice(constants) + random.choice((0, 0, 0, 1, -1)) & WORD
        return random.choice(word_pool())

    return choose


def _overlapping(trace: IrTrace, random: Random) -> Inputs | None:
    """The same arguments, with one pointer moved so that an access meets some store."""
    stored = [each for each in trace.writers if each - 1 not in trace.writers]
    accessed = [each for each in trace.readers if each - 1 not in trace.readers]
    if not stored or not accessed:
        return None
    target, moved = random.choice(stored), random.choice(accessed)
    for unit, word in trace.inputs.words.items():
        if word >> 16 == moved >> 16 != target >> 16 and word >= _FIRST_POINTER:
            return replace(trace.inputs, memory={}).with_word(unit, word + target - moved & WORD)
    return None


def _points_below_sp(trace: IrTrace) -> bool:
    """The IR has room there for the arguments that come in registers, but no caller has."""
    room = trace.memory.arguments[:16]
    used = trace.readers.keys() | trace.writers.keys()
    return any(each in room and each in used for each in trace.inputs.words.values())


class IrRun(NamedTuple):
    trace: IrTrace
    outcome: Outcome
    faults: list[WrongResult]
    has_agreed: bool


class IrRunner:
    """Of one translation, which was made for runs, against one function of machine code."""

    def __init__(
        self,
        translation: Translation,
        code: Function,
        latitude: Latitude,
        outlined: Mapping[str, Function] | None = None,
        *,
        is_from_c: bool = False,
        homes: Mapping[str, tuple[str, int]] = {},
    ) -> None:
        self.translation, self.latitude = translation, latitude
        self._interpreter = InterpreterOfC if is_from_c else FreezingInterpreter
        self.program = Program(code, outlined=outlined)
        self._names = None
        if latitude is Latitude.ANY_COMPILER:
            self._names = SharedNames(translation, self.program, homes)
        self._homes = self._names.homes if self._names else {}
        self._layout = AddressMap(translation, self._homes)
        self._fuel, self._was_endless = FUEL // 6, False  # an endless run must not take all work
        self.count = self.work = 0  # of the runs that were compared; of all steps
        self.obstacles: Counter[str] = Counter()  # to the other runs

    @cached_property
    def _plain(self) -> AssembledCode:
        return assemble(self.program)

    @cached_property
    def _traced(self) -> AssembledCode:
        return assemble(self.program, probes=range(len(self.program.steps)))

    def trace(self, inputs: Inputs, choose: Chooser | None = None) -> IrTrace:
        """Raises `UnusableInputError`."""
        interpreter = self._interpreter(self._layout, inputs, choose)
        try:
            return interpreter.run(self._fuel if choose else FUEL)
        finally:
            self._was_endless = len(interpreter.trace.steps) > self._fuel
            if self._was_endless:
                self._fuel = min(FUEL, 3 * self._fuel // 2)
            self.work += len(interpreter.trace.steps) + 20

    def follow(self, trace: IrTrace, *, is_traced: bool = False) -> IrRun:
        """Raises `UnusableInputError`."""
        image = self._traced if is_traced else self._plain
        follower = Follower.for_image(image)
        outcome, faults = follower.follow(image, trace, self.latitude)
        has_agreed = follower.has_agreed
        self.work += outcome.work + len(outcome.events)
        if has_agreed and trace.is_unaligned and self.program.may_fault:
            if not is_traced:
                return self.follow(trace, is_traced=True)
            faults = list(islice(self._alignment_faults(outcome, trace), 1))
        if faults and _points_below_sp(trace):
            raise UnusableInputError("an argument points below sp")
        if faults and self._depends_on_the_frame(trace):
            raise UnusableInputError("it computes with the address of a local, which may be any")
        if faults and self._names and (doubt := self._names.doubt(trace, outcome)):
            raise UnusableInputError(doubt)
        return IrRun(trace, outcome, faults, has_agreed and not faults)

    def _depends_on_the_frame(self, trace: IrTrace) -> bool:
        """Whether a value other than a pointer into the frame changes if the locals are moved."""
        if not self._layout.locals:
            return False
        moved = AddressMap(self.translation, self._homes, is_moved=True)
        other = self._interpreter(moved, trace.inputs, None).run()
        ours, theirs = (
            [None if one.memory.is_local(word) else word for e in one.steps for word in e.words]
            for one in (trace, other)
        )
        return ours != theirs

    def _alignment_faults(self, outcome: Outcome, trace: IrTrace) -> Iterator[WrongResult]:
        for each in first_accesses(self.program, outcome, alignment.needed):
            if each.is_misaligned and each.address in trace.readers:
                what = f"{described(self.program, each.position)}, on {each.address:#x}"
                yield WrongResult(
                    Difference(what, "no fault", "an alignment fault"),
                    trace.readers[each.address],
                    position=each.position,
                )

    def run(self, inputs: Inputs, choose: Chooser | None = None) -> IrRun | None:
        try:
            run = self.follow(self.trace(inputs, choose))
        except UnusableInputError as error:
            self.obstacles[re.sub(r"0x\w+", "an address", str(error))] += 1
            return None
        if run.has_agreed or run.faults:
            self.count += 1
        else:
            self.obstacles[
                "the code takes another course, as after inlining, which may be right"
            ] += 1
        return run

    def search(
        self, seed: int, most_runs: int, most_work: float, first: Iterable[Inputs] = ()
    ) -> IrRun | None:
        """`first` are inputs to try before those that are left to chance."""
        numbers = (e.number for each in self.translation.body.instructions() for e in each.operands)
        constants, random = sorted({each & WORD for each in numbers if each}), Random(seed)
        given, run = iter(first), None
        for count in range(most_runs):
            inputs = (
                next(given, None)
                or (run and count % 3 == 2 and _overlapping(run.trace, random))
                or Inputs(random.getrandbits(40) + 1)
            )
            run = self.run(inputs, _chooser(random, constants, ends_loops=self._was_endless))
            # It must show again with nothing left to choose.
            if run and run.faults and (again := self.run(run.trace.inputs)) and again.faults:
                return again
            is_hopeless = self._names and not self.count and count >= _MOST_IN_VAIN
            if self.work > most_work or is_hopeless:
                break
        return None

    def shrunk(self, run: IrRun) -> IrRun:
        def replay(inputs: Inputs) -> list[Outcome]:
            other = self.run(inputs)
            return [other.outcome] if other and other.faults else []

        small = self.run(shrink_spelled_out(run.trace.inputs, replay))
        return small if small and small.faults else run

    def _first_wrong(self, run: IrRun, outcome: Outcome) -> int:
        """The step of the IR from which on the machine code has none of the values that lead to
        the fault. Before it, some may be missing only because an instruction does two things."""
        words = {word for each in outcome.probes for word in each.state}
        words |= {word for each in outcome.probes for some in each.others.values() for word in some}
        words |= {*outcome.state, *(e.value for e in outcome.events if isinstance(e, Access))}
        narrow = {part for word in words for part in (word & 0xFF, word & 0xFFFF)}
        steps, at = run.trace.steps, min(run.faults[0].step, len(run.trace.steps) - 1)

        def is_missing(index: int) -> bool:
            step = steps[index]
            return bool(step.instruction.trailer) and any(
                e not in words and e not in narrow for e in step.words
            )

        while missing := [each for each in steps[at].sources if each < at and is_missing(each)]:
            at = min(missing)
        return at

    def _last_to_write(
        self, fault: WrongResult, outcome: Outcome, path: list[tuple[int, bool]]
    ) -> int | None:
        if fault.position is not None:
            return fault.position
        for probe, events in reversed(list(outcome.events_by_probe())):
            step = self.program.steps[probe.position]
            stores = (each for each in events if isinstance(each, Access) and each.is_store)
            if any(fault.address in each.addresses for each in stores):
                return probe.position
            is_plain = step.flow is Flow.NEXT and (probe.position, True) in path
            if fault.unit is not None and is_plain and step.writes >> fault.unit & 1:
                return probe.position
        return None

    def wrong_code(self, run: IrRun) -> Judgement:
        trace, program = run.trace, self.program
        outcome = self.follow(trace, is_traced=True).outcome
        places = [self.translation.place_of(each.instruction) for each in trace.steps]
        wrong = self._first_wrong(run, outcome)
        path = executed(program, outcome)
        culprit = self._last_to_write(run.faults[0], outcome, path)
        steps: list[StepPlace] = [
            e for at, e in enumerate(places) if e and (not at or e != places[at - 1])
        ]
        witness = Witness(
            settings_of(trace.inputs),
            trace.inputs.seed,
            "",
            [each.difference for each in run.faults],
            PathTaken(
                [(*each, True) for each in steps],
                "returns" if trace.events[-1].flow is Flow.RETURN else "does not return",
                places[wrong],
            ),
            PathTaken(
                [(*program.place(at), ran) for at, ran in path],
                ending_text(outcome),
                None if culprit is None else program.place(culprit),
            ),
        )
        what, wanted, found = run.faults[0].difference
        reason = f"{what}: '{wanted}' by the IR, but '{found}'"
        if isinstance(run.faults[0].position, int):
            reason = f"{what} faults for its alignment, which the IR does not promise"
        elif (
            (made := self.translation.line_of(trace.steps[wrong].instruction))
            and made.name
            and trace.steps[wrong].words
        ):
            value = ", ".join(map(number_text, trace.steps[wrong].words))
            reason += f"; the code never has {made.name}, which is {value}"
        return miscompiled(Kind.WRONG_CODE, reason, witness)
