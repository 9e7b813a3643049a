"""Witnesses: an input, the paths that it takes on both sides, and what differs. Plain data."""

from dataclasses import dataclass

from backend.errors import InputError
from emulator.code.program import Program
from emulator.run.compare import Difference, ending_text
from emulator.run.input_syntax import settings_of
from emulator.run.inputs import Inputs
from emulator.run.outcome import Outcome
from emulator.run.pair import ENTRY, Pair, Start, executed
from emulator.search.blame import first_wrong
from emulator.search.shrink import Replay, shrink

LONGEST_PATH = 2000

Place = tuple[int, int]  # a block, and how many instructions that make code come before


@dataclass(frozen=True)
class Path:
    steps: list[tuple[int, int, bool]]  # places, and whether each executed or was skipped
    ending: str
    parts_at: Place | None  # the instruction whose result first goes wrong


@dataclass(frozen=True)
class Witness:
    settings: list[str]
    seed: int  # of whatever is not set; 0 means that it is zero
    start: str  # empty for the entry
    differences: list[Difference]
    before: Path
    after: Path

    @property
    def arguments(self) -> list[str]:
        """For `ifcvt run`."""
        arguments = [word for setting in self.settings for word in ("--set", setting)]
        arguments += ["--seed", str(self.seed)] * bool(self.seed)
        return arguments + ["--start", self.start] * bool(self.start)


def place_text(place: Place) -> str:
    return f"bb.{place[0]}+{place[1]}" if place[1] else f"bb.{place[0]}"


def position_of(program: Program, text: str) -> int:
    """The inverse of `place_text`."""
    block, _, offset = text.strip().removeprefix("%").removeprefix("bb.").partition("+")
    try:
        place = int(block), int(offset or 0)
        position = program.starts[place[0]] + place[1]
        while position in program.expansions and program.place(position) != place:
            position += 1  # past the rest of an expansion
    except (KeyError, ValueError):
        position = -1
    if not 0 <= position < program.missing or (place[1] and program.place(position) != place):
        raise InputError(f"{program.function.name} has no place '{text}': expected bb.N or bb.N+K")
    return position


def trace(
    pair: Pair,
    inputs: Inputs,
    start: Start,
    differences: list[Difference],
    at_fault: tuple[int, int] | None = None,
) -> Witness:
    programs = pair.before, pair.after
    runs = pair.run(pair.traced_images(start), inputs, start)
    outcomes = runs.before, runs.after
    before, after = (
        Path(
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


def shrunk(pair: Pair, inputs: Inputs, start: Start, replay: Replay) -> Inputs:
    return shrink(inputs, replay, (pair.before, pair.after), start)


def witness_of_doubt(pair: Pair, inputs: Inputs) -> Witness:
    """Of a difference that `Pair.confirm` sets aside."""

    def replay(candidate: Inputs) -> list[Outcome]:
        runs = pair.run(pair.plain_images(ENTRY), candidate, ENTRY)
        return [runs.before, runs.after] if runs.differences else []

    inputs = shrunk(pair, inputs, ENTRY, replay)
    return trace(pair, inputs, ENTRY, pair.run(pair.plain_images(ENTRY), inputs, ENTRY).differences)


def witness_of_difference(
    pair: Pair, inputs: Inputs, start: Start, *, small: bool = True
) -> Witness:
    def replay(candidate: Inputs) -> list[Outcome]:
        runs = pair.confirm(candidate, start)
        return [runs.before, runs.after] if runs.differences else []

    if small:
        inputs = shrunk(pair, inputs, start, replay)
    return trace(pair, inputs, start, pair.confirm(inputs, start).differences)
