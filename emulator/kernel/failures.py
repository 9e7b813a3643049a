"""Why a proof did not go through. That does not show that the sides differ."""

from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

from isa.terms.term import Term

Positions = tuple[int, int]  # one on each side


class Obstacle(Enum):
    """Each with its wording, in which `{}` stands for the failure's subject."""

    # The sides may differ.
    ACTION = "they do different things"
    TARGET = "the target may differ"
    OPERAND = "an operand may differ"
    REGISTER = "{} may differ"
    STORES = "they may write different memory"
    NO_MEETING = "they do not meet again"
    EXPECTATION = "{}"

    # The result may take a risk.
    NEW_LOAD = "the result may load from where the original does not"
    NEW_INVARIANT = "the result calls other memory invariant"
    MEMORY_OPERAND = "a memory operand says more than the IR does"
    MISALIGNED = "the result needs an alignment that the original does not promise"
    DIVIDES_BY_ZERO = "the result may divide by zero, which can trap, where the original does not"
    MISALIGNED_SP = "sp may be misaligned"
    TORN = "the result may split or repeat an atomic access"
    RETURNS_TWICE = "a word of the frame is overwritten, which a second return may need"
    BELOW_SP = "the result uses its frame below the stack pointer"
    GIVES_UP_THE_STACK = "the result moves sp past what an interrupt must not overwrite"

    # The sides differ in what may or may not be seen.
    UNDECLARED_REGISTER = "{} may differ, and may or may not be used"
    UNDECLARED_ARGUMENT = "{} may differ, and may or may not be an argument"
    EXCEPTION_FLAGS = "it is strictfp, and the sides may raise other floating-point exceptions"

    # A side does something that the kernel cannot follow.
    UNKNOWN_MASK = "its register mask is unknown"
    OUTLINED_RETURN = "outlined code may not return to its caller"
    OUTLINED_MISSING = "the outlined code that it calls is not to be had"
    FRAME_ESCAPES = "something else may reach what was taken for a private part of the frame"
    LAYOUT = "its frame is not what the original needs: {}"
    MIXED_WIDTHS = (
        "the IR loads a value that does not fill its bytes, and uses them as another type"
    )
    UNCLEAR_ACCESS = "an access may or may not be to a private part of the frame"
    WRITES_IMMUTABLE = "it writes an argument that the frame's table calls immutable"
    OUTSIDE_A_CONSTANT = "it loads from outside a constant"

    # The kernel has spent what it may.
    TOO_MANY_PATHS = "there are too many paths"
    SOLVER_GAVE_UP = "the solver gave up"


# These are reported only when all else holds, so no other attempt would do better.
DOUBTS = Obstacle.UNDECLARED_REGISTER, Obstacle.UNDECLARED_ARGUMENT, Obstacle.EXCEPTION_FLAGS


class Trouble(NamedTuple):
    obstacle: Obstacle
    subject: str = ""

    def __str__(self) -> str:
        return self.obstacle.value.format(self.subject)


class Obligation(NamedTuple):
    claim: Term  # a truth value. Zero says that no state may take this path
    obstacle: Obstacle  # if it does not hold
    subject: str = ""


class Failure(NamedTuple):
    positions: Positions
    trouble: Trouble
    truths: Sequence[tuple[Term, bool]] = ()  # under which it happens; none if the proof gave up

    @property
    def obstacle(self) -> Obstacle:
        return self.trouble.obstacle
