"""Two programs, run side by side."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

from backend.mir.instruction import Instruction, Operation
from backend.mir.model import Function
from backend.mir.operands import DEF, IMPLICIT, UNDEF
from emulator.code.program import MARKERS, Program
from emulator.encode.assembler import Image, assemble
from emulator.run.compare import Difference, differences, ending_text
from emulator.run.inputs import FLAGS_WORD, SP_WORD, Inputs
from emulator.run.machine import FUEL, machine_for
from emulator.run.outcome import LEAVES, Access, Call, End, Outcome
from emulator.run.overlap import overlap_objection
from emulator.run.stack import RunStack
from emulator.run.virtual import GARBAGE
from isa.conditions import holds

Start = tuple[int, int]  # a position on each side
ENTRY: Start = (0, 0)

# A side is taken never to end if it is still running after this many times the other's fuel.
PATIENCE = 25


@dataclass
class Runs:
    before: Outcome
    after: Outcome
    differences: list[Difference]


def _with_undefined_reads_scrambled(function: Function) -> Function:
    """Before each `undef` read, the register is given the garbage value."""
    scrambled = function.copy()
    for block in scrambled.blocks:
        instructions = []
        for instruction in block.instructions:
            for each in instruction.op.operands if not instruction.op.is_debug else ():
                if each.flags & (UNDEF | DEF) == UNDEF and each.kind != "v" and each.units:
                    output = each.flagged(add=DEF, remove=UNDEF | IMPLICIT)
                    instructions.append(Instruction(Operation("IMPLICIT_DEF", [output], 1)))
            instructions.append(instruction)
        block.instructions = instructions
    return scrambled


def executed(program: Program, outcome: Outcome) -> list[tuple[int, bool]]:
    """From a run that probed every step: each position, and whether its condition held."""
    return [
        (each.position, holds(program.steps[each.position].condition, each.state[FLAGS_WORD] >> 28))
        for each in outcome.probes
        if program.steps[each.position].op not in MARKERS
    ]


class Pair:
    def __init__(self, before: Program, after: Program) -> None:
        self.before, self.after = before, after
        self._plain: dict[Start, tuple[Image, Image]] = {}
        self._traced: dict[Start, tuple[Image, Image]] = {}
        self.doubt = ""  # a difference that was seen, and may or may not be a fault

    def images(
        self, start: Start, probes: tuple[Collection[int], Collection[int]] = ((), ())
    ) -> tuple[Image, Image]:
        return (
            assemble(self.before, probes=probes[0], checkpoints=start[:1]),
            assemble(self.after, probes=probes[1], checkpoints=start[1:]),
        )

    def plain_images(self, start: Start) -> tuple[Image, Image]:
        if start not in self._plain:
            self._plain[start] = self.images(start)
        return self._plain[start]

    def traced_images(self, start: Start) -> tuple[Image, Image]:
        """With a probe at every step."""
        if start not in self._traced:
            everywhere = range(len(self.before.steps)), range(len(self.after.steps))
            self._traced[start] = self.images(start, everywhere)
        return self._traced[start]

    def run(
        self, images: tuple[Image, Image], inputs: Inputs, start: Start, *, elsewhere: bool = False
    ) -> Runs:
        first = 2 * elsewhere
        before = machine_for(images[0], first).run(images[0], inputs, start[0])
        return self.run_after(before, images[1], inputs, start[1], first + 1)

    def run_after(
        self, before: Outcome, image: Image, inputs: Inputs, start: int, slot: int = 1
    ) -> Runs:
        machine = machine_for(image, slot)
        after = machine.run(image, inputs, start, original=before)
        if after.end is End.OUT_OF_FUEL and before.end in LEAVES:
            after = machine.run(image, inputs, start, fuel=FUEL * PATIENCE, original=before)
            if after.end is End.OUT_OF_FUEL:
                found = differences(self.before, before, after)
                endless = f"is still running after {FUEL * PATIENCE:,} instructions"
                return Runs(
                    before,
                    after,
                    found or [Difference("how it leaves", ending_text(before), endless)],
                )
        return Runs(before, after, differences(self.before, before, after))

    def confirm(self, inputs: Inputs, start: Start) -> Runs:
        """Run both sides, and keep the differences that are real.

        They must show on the plain code, show again with the code at another address (so they do
        not come from a wild pointer into it), and not depend on what the original leaves undefined
        or promises never to happen.
        """
        images = self.plain_images(start)
        runs = self.run(images, inputs, start)
        if runs.differences:
            again = self.run(images, inputs, start, elsewhere=True).differences
            found = [each for each in runs.differences if each in again]
            is_real = found and not (start == ENTRY and self._abuses_the_frame(inputs, runs))
            found = self._defined_only(found, runs, inputs, start) if is_real else []
            runs.differences = found if found and not self._overlaps(inputs, start) else []
        return runs

    def _abuses_the_frame(self, inputs: Inputs, runs: Runs) -> bool:
        """Whether an input points into the frame, or the original reads garbage from it."""
        stack = RunStack(self.before, runs.before.entry_sp)
        given = [word for at, word in inputs.words.items() if at != SP_WORD]
        spoiled: set[int] = set()  # by the result's prologue
        for event in takewhile(lambda each: not isinstance(each, Call), runs.after.events):
            if isinstance(event, Access) and event.is_store and stack.is_own(event.address):
                spoiled.update(range(event.address, event.address + event.size))
        written: set[int] = set()
        for event in (each for each in runs.before.events if isinstance(each, Access)):
            address = event.address
            if event.is_store:
                written.update(range(address, address + event.size))
            elif address in written:
                continue
            elif not stack.is_own(address):
                given.append(event.value)
            elif address in spoiled or stack.is_private(address):
                return True
        return any(stack.is_own(each) and stack.is_in_use(each) for each in given)

    def _overlaps(self, inputs: Inputs, start: Start) -> bool:
        if not any(each.memory for each in self.before.instructions):
            return False
        traced = self.run(self.traced_images(start), inputs, start)
        objection = overlap_objection(self.before, traced.before, traced.after)
        self.doubt = self.doubt or objection or ""
        return objection is not None

    @cached_property
    def _scrambled(self) -> Program | None:
        steps = self.before.steps
        if not any(step.undefined_reads or step.op.opcode == "IMPLICIT_DEF" for step in steps):
            return None
        return Program(
            _with_undefined_reads_scrambled(self.before.function),
            other=self.after.function,
            outlined=self.before.outlined,
        )

    def _defined_only(
        self, found: list[Difference], runs: Runs, inputs: Inputs, start: Start
    ) -> list[Difference]:
        if not (program := self._scrambled):
            return found
        block, index = self.before.place(start[0])
        wanted = self.before.instructions[start[0]]
        position = program.starts[block] + index
        while program.instructions[position] != wanted and position < program.missing:
            position += 1
        while (
            position > program.starts[block] + index
            and program.steps[position - 1].op.opcode == "IMPLICIT_DEF"
        ):
            position -= 1
        image = assemble(program, checkpoints=[position])
        for garbage in (0, ~GARBAGE % 2**32, 1):
            other = machine_for(image, 0).run(image, inputs, position, garbage=garbage)
            unstable = {each.what for each in differences(self.before, runs.before, other)}
            if other.end is not runs.before.end or any(
                what.startswith(("how", "call")) for what in unstable
            ):
                return []
            found = [each for each in found if each.what not in unstable]
        return found
