"""The evidence that every passing verdict carries."""

from dataclasses import dataclass
from enum import StrEnum


class Assumption(StrEnum):
    """What machine code cannot say of itself. Each is worded to follow "assuming that"."""

    NO_FENV = "nothing outside it tests or sets the floating-point environment"
    NO_DEVICE = "nothing that it accesses is volatile"


@dataclass(frozen=True)
class Proof:
    """That a result does all that its original does, and takes no other risk."""

    is_unchanged: bool = False  # whether they are the same instructions in the same order
    assumptions: frozenset[Assumption] = frozenset()

    def then(self, other: "Proof") -> "Proof":
        """Of two steps, of which the second begins where the first ends."""
        return Proof(self.is_unchanged and other.is_unchanged, self.assumptions | other.assumptions)


def by_equality(before: object, after: object) -> Proof | None:
    """Of two values that each hold all there is to say of one side, such as its text."""
    return Proof(is_unchanged=True) if before is after or before == after else None
