"""Run one function by itself."""

from dataclasses import dataclass
from functools import cached_property

from emulator.code.program import Program
from emulator.encode.assembler import assemble
from emulator.run.compare import ending_text, written_bytes
from emulator.run.input_syntax import word_indices
from emulator.run.inputs import Inputs
from emulator.run.machine import FUEL, Machine
from emulator.run.outcome import UNFINISHED, Outcome
from emulator.run.pair import PATIENCE, executed


@dataclass
class Run:
    program: Program
    inputs: Inputs
    outcome: Outcome

    @property
    def ending(self) -> str:
        """Such as `returns to 0xf00c`."""
        return ending_text(self.outcome)

    @property
    def finished(self) -> bool:
        return self.outcome.end not in UNFINISHED

    def register(self, name: str) -> int:
        """Its value at the end. `nzcv` is the flags."""
        indices = word_indices(name)
        value = sum(self.outcome.state[index] << 32 * lane for lane, index in enumerate(indices))
        return value >> 28 if name.endswith("nzcv") else value

    @cached_property
    def written(self) -> dict[int, int]:
        """The bytes that it stored, by address."""
        return written_bytes(self.outcome.accesses)

    def word(self, address: int) -> int:
        """What the run stored there, or else was given there, or else zero."""
        memory = self.inputs.memory | self.written
        return int.from_bytes(bytes(memory.get(address + each, 0) for each in range(4)), "little")

    @property
    def calls(self) -> list[str]:
        return [each.callee for each in self.outcome.calls]

    @property
    def path(self) -> list[tuple[int, bool]]:
        """If it was traced: each position, and whether its step executed."""
        return executed(self.program, self.outcome)


def run_program(program: Program, inputs: Inputs, start: int = 0, *, trace: bool = False) -> Run:
    image = assemble(program, probes=range(len(program.steps) if trace else 0), checkpoints=[start])
    return Run(
        program, inputs, Machine.for_image(image, 0).run(image, inputs, start, fuel=FUEL * PATIENCE)
    )
