"""From an input on which the sides differ to a small witness."""

from functools import partial

from emulator.explain.blame import first_wrong
from emulator.explain.shrink import shrink
from emulator.run.compare import ending_text
from emulator.run.input_syntax import settings_of
from emulator.run.inputs import Inputs
from emulator.run.outcome import Outcome
from emulator.run.pair import ENTRY, Pair, Start, executed
from emulator.witness import Difference, PathTaken, Witness, place_text

LONGEST_PATH = 2000


def trace(
    pair: Pair,
    inputs: Inputs,
    start: Start,
    differences: list[Difference],
    at_fault: tuple[int, int] | None = None,
) -> Witness:
    programs = pair.before, pair.after
    runs = pair.run_traced(inputs, start)
    outcomes = runs.before, runs.after
    before, after = (
        PathTaken(
            [(*program.place(at), held) for at, held in executed(program, outcome)[:LONGEST_PATH]],
            ending_text(outcome),
            None if wrong is None else program.place(wrong),
        )
        for program, outcome, wrong in zip(
            programs, outcomes, at_fault or first_wrong(programs, outcomes), strict=True
        )
    )
    places = (place_text(program.place(at)) for program, at in zip(programs, start, strict=True))
    start_text = "" if start == ENTRY else ",".join(places)
    return Witness(settings_of(inputs), inputs.seed, start_text, differences, before, after)


def witness_of_difference(
    pair: Pair, inputs: Inputs, start: Start, *, small: bool = True, is_in_doubt: bool = False
) -> Witness:
    """One that `is_in_doubt` is for a difference that `Pair.confirm` sets aside."""
    compare = partial(pair.run, pair.plain_images(start)) if is_in_doubt else pair.confirm

    def replay(candidate: Inputs) -> list[Outcome]:
        runs = compare(candidate, start)
        return [runs.before, runs.after] if runs.differences else []

    if small:
        inputs = shrink(inputs, replay, (pair.before, pair.after), start)
    return trace(pair, inputs, start, compare(inputs, start).differences)
