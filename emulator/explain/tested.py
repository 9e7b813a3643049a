"""What `tested` promises: each changed instruction has run, and its result has shown."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

from emulator.code.markers import MARKERS
from emulator.code.program import Program
from emulator.encode.assembler import assemble
from emulator.encode.listing import assembly_text
from emulator.run.compare import differences
from emulator.run.inputs import Inputs
from emulator.run.machine import Machine
from emulator.run.pair import ENTRY, Pair, executed
from emulator.witness import place_text
from isa.row import NEXT

_MOST_CHANGED = 200
_MOST_STEPS = 4000  # to look for the changes among
_MOST_INPUTS, _MOST_TRIES = 200, 12
_DISTURBANCES = (0xFFFFFFFF, 1)


def _changed(pair: Pair) -> Iterator[tuple[int, int]]:
    """Sides and positions."""
    programs = pair.before, pair.after
    keys = [
        [(step.key, step.condition, step.flags_written) for step in each.steps] for each in programs
    ]
    for kind, *bounds in SequenceMatcher(None, keys[0], keys[1], autojunk=False).get_opcodes():
        for side, program in enumerate(programs) if kind != "equal" else ():
            for position in range(*bounds[2 * side : 2 * side + 2]):
                step = program.steps[position]
                if step.op not in MARKERS and program.graph.is_reached(position):
                    yield side, position


def _shows(pair: Pair, side: int, position: int, tries: list[Inputs]) -> bool:
    """Whether to change the step's result changes what some run does."""
    program: Program = (pair.before, pair.after)[side]
    step = program.steps[position]
    if step.flow is not NEXT or step.stores or step.ordered:
        return True
    image = assemble(program, disturbed=position)
    run = Machine.for_image(image, side).run
    return any(
        differences(program, run(image, inputs), run(image, inputs, disturbance=each))
        for inputs in tries
        for each in _DISTURBANCES
    )


def untested_change(pair: Pair, samples: Sequence[Inputs]) -> str:
    """`samples` are inputs on which the sides agree. Empty if they test every change."""
    programs = pair.before, pair.after
    changed = list(_changed(pair)) if max(len(e.steps) for e in programs) <= _MOST_STEPS else None
    if changed is None or len(changed) > _MOST_CHANGED:
        return "too much has changed to test"
    tries: dict[tuple[int, int], list[Inputs]] = {each: [] for each in changed}
    for inputs in samples[:_MOST_INPUTS]:
        runs = pair.run_traced(inputs, ENTRY)
        for side, outcome in enumerate((runs.before, runs.after)):
            for position in {at for at, held in executed(programs[side], outcome) if held}:
                tries.get((side, position), []).append(inputs)
    for (side, position), some in tries.items():
        program = programs[side]
        where = f"{place_text(program.place(position))} ({('before', 'after')[side]})"
        subject = f"'{assembly_text(program.instructions[position])}' at {where}"
        if not some:
            return f"no run executed {subject}"
        if not _shows(pair, side, position, some[:_MOST_TRIES]):
            return f"in no run did the result of {subject} show"
    return ""
