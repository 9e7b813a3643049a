"""Two programs, run side by side."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

from backend.mir.instruction import Instruction, Operation
from backend.mir.model import Function
from backend.mir.operands import DEF, IMPLICIT, UNDEF
from emulator.code.program import Program
from emulator.encode.assembler import Image, assemble
from emulator.run.compare import Difference, differences, ending_text
from emulator.run.inputs import Inputs
from emulator.run.machine import FUEL, GARBAGE, machine_for
from emulator.run.outcome import LEAVES, End, Outcome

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


class Pair:
    def __init__(self, before: Program, after: Program) -> None:
        self.before, self.after = before, after
        self._plain: dict[Start, tuple[Image, Image]] = {}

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
        after = machine.run(image, inputs, start)
        if after.end is End.OUT_OF_FUEL and before.end in LEAVES:
            after = machine.run(image, inputs, start, fuel=FUEL * PATIENCE)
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
        not come from a wild pointer into it), and not depend on what the original leaves undefined.
        """
        images = self.plain_images(start)
        runs = self.run(images, inputs, start)
        if runs.differences:
            again = self.run(images, inputs, start, elsewhere=True).differences
            found = [each for each in runs.differences if each in again]
            runs.differences = self._defined_only(found, runs, inputs, start) if found else []
        return runs

    @cached_property
    def _scrambled(self) -> Program | None:
        steps = self.before.steps
        if not any(step.undefined_reads or step.op.opcode == "IMPLICIT_DEF" for step in steps):
            return None
        return Program(_with_undefined_reads_scrambled(self.before.function))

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
