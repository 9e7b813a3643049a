"""Witnesses: an input, the paths that it takes on both sides, and what differs. Plain data."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING

from backend.errors import InputError

if TYPE_CHECKING:
    from backend.mir.instruction import Instruction
    from backend.mir.model import Function
    from emulator.code.program import Program

StepPlace = tuple[int, int]  # a block, and how many of its steps come before


@dataclass(frozen=True)
class Difference:
    """It unpacks as its three texts, which are only to be shown."""

    what: str
    before: str
    after: str
    _: KW_ONLY
    call: int = 0  # the number of the call at which it shows; 0 if it shows elsewhere
    values: tuple[int, ...] = ()  # on each side, of a register or a whole word

    def __iter__(self) -> Iterator[str]:
        return iter((self.what, self.before, self.after))


@dataclass(frozen=True)
class OfRegister(Difference):
    register: str
    callee: str | None  # that it is passed to, empty if that is indirect; None where it returns


@dataclass(frozen=True)
class OfMemory(Difference):
    address: int  # of the word
    changed: tuple[int, ...] = ()  # for each of its bytes, the bits that may differ


class OfNewLoad(Difference):
    """Only the result loads from there."""


class OfControl(Difference):
    """The sides call different functions, or leave in different ways."""


class OfTermination(OfControl):
    """Only the original has come to an end."""


class OfTailCall(OfControl):
    """One side calls a function, where the other ends in a jump that may well be to it."""


class OfVolatileAccesses(Difference):
    """Of their number or their order."""


@dataclass(frozen=True)
class PathTaken:
    steps: list[tuple[int, int, bool]]  # places, and whether each executed or was skipped
    ending: str
    parts_at: StepPlace | None  # the instruction whose result first goes wrong

    def culprit_in(self, function: "Function") -> "Instruction | None":
        """The instruction at `parts_at`."""
        number, index = self.parts_at or (None, 0)
        blocks = (block for block in function.blocks if block.number == number)
        code = [each for block in blocks for each in block.instructions if each.op.is_step]
        return code[index] if index < len(code) else None


@dataclass(frozen=True)
class Witness:
    settings: list[str]
    seed: int  # of whatever is not set; 0 means that it is zero
    start: str  # empty for the entry
    differences: list[Difference]
    before: PathTaken
    after: PathTaken

    @property
    def arguments(self) -> list[str]:
        """For `ifcvt run`."""
        arguments = [word for setting in self.settings for word in ("--set", setting)]
        if self.seed:
            arguments += ["--seed", str(self.seed)]
        return arguments + (["--start", self.start] if self.start else [])


def place_text(place: StepPlace) -> str:
    return f"bb.{place[0]}+{place[1]}" if place[1] else f"bb.{place[0]}"


def position_of(program: "Program", text: str) -> int:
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
