"""Where a core would fault for the alignment of an access. unicorn does not."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from emulator.code import alignment
from emulator.code.program import Program
from emulator.encode.listing import described
from emulator.run.evaluation import Evaluation
from emulator.run.outcome import UNFINISHED, Outcome
from emulator.run.virtual import operand_words
from emulator.witness import Difference
from isa.conditions import holds


class _Access(NamedTuple):
    position: int
    address: int
    is_misaligned: bool


def first_accesses(
    program: Program, outcome: Outcome, least: Callable[[Program, int, int], int]
) -> Iterator[_Access]:
    for probe in outcome.probes:
        position, step = probe.position, program.steps[probe.position]
        executes = holds(step.condition, probe.flags)
        if executes and (step.loads or step.stores) and step.op.row.has_meaning:
            word = Evaluation(program, position, probe.state, partial(operand_words, probe))
            for each in [each for each in word.trace.exchanges if each.size][:1]:
                address = word(each.words[0])
                yield _Access(position, address, address % least(program, position, each.size) > 0)


def new_faults(
    programs: tuple[Program, Program], before: Outcome, after: Outcome
) -> list[Difference]:
    """Of traced runs: the first, if the original's memory operands allow it that address."""
    original, result = programs
    made = first_accesses(result, after, alignment.needed)
    if not (fault := next((each for each in made if each.is_misaligned), None)):
        return []
    allowed = list(first_accesses(original, before, alignment.promised))
    if before.end in UNFINISHED or any(each.is_misaligned for each in allowed):
        return []
    twins = [original.instructions[e.position] for e in allowed if e.address == fault.address]
    what = f"{described(result, fault.position)}, on {fault.address:#x}"
    is_stated = bool(twins) and all(each.memory for each in twins)
    return [Difference(what, "no fault", "an alignment fault")] if is_stated else []
