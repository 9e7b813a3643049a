"""What the matcher answers: a plan, or the reason that there is none."""

from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

from backend.cost import CostModel
from backend.graph import Exit, Node
from backend.mir.instruction import Instruction


class Shape(Enum):
    """From the least to the most preferred. `false` is the arm that the branch does not take."""

    SIDE_EXIT = "side-exit"
    SIMPLE_FALSE = "simple-false"
    SIMPLE = "simple"
    TRIANGLE_FALSE_REVERSED = "triangle-false-rev"
    TRIANGLE_REVERSED = "triangle-rev"
    TRIANGLE_FALSE = "triangle-false"
    TRIANGLE = "triangle"
    DIAMOND = "diamond"
    FORKED_DIAMOND = "forked-diamond"


class Refusal(Enum):
    """From the least to the most telling. Of several, the last is the one reported."""

    THUMB1 = "thumb1"
    VIRTUAL_REGISTERS = "virtual-registers"
    UNANALYZABLE_HEAD = "unanalyzable-head"
    SAME_TARGET = "same-target"
    LOOP = "loop"
    NO_SHAPE = "no-shape"
    ADDRESS_TAKEN = "address-taken"
    NEEDS_COPY = "needs-copy"
    UNPREDICABLE = "unpredicable"
    JUMP_TABLE = "jump-table"
    ALREADY_PREDICATED = "already-predicated"
    FLAGS_CLOBBERED = "flags-clobbered"
    DISABLED = "disabled"
    UNPROFITABLE = "unprofitable"


UNANALYZABLE_DIAMOND = "unanalyzable-diamond"
SWITCHES = (*(shape.value for shape in Shape), UNANALYZABLE_DIAMOND, "cleanup", "final-cleanup")


@dataclass(frozen=True)
class ConversionOptions:
    cost: CostModel = CostModel.AUTO
    disabled: frozenset[str] = frozenset()  # of `SWITCHES`


class Refused(NamedTuple):
    refusal: Refusal
    detail: str


@dataclass(slots=True)
class Arm:
    """The part of a block that will run under a condition."""

    node: Node
    condition: int
    guarded: list[tuple[Instruction, int]] = field(default_factory=list)  # with new conditions
    branches: list[tuple[Node, int]] = field(default_factory=list)  # exits that become conditional
    clobbers_flags: bool = False

    @property
    def code(self) -> list[Instruction]:
        return [each for each, _ in self.guarded if not each.op.is_debug]


Twins = list[tuple[Instruction, Instruction]]  # each shared instruction, from either arm


@dataclass(slots=True)
class Plan:
    shape: Shape
    head: Node
    arms: list[Arm]  # in the order in which they will run
    exit: Exit
    copies: bool = False
    shared_head: Twins = field(default_factory=list)
    shared_tail: Twins = field(default_factory=list)


@dataclass(frozen=True)
class Decision:
    """What became of one conditional branch. Blocks are numbered as in the input."""

    block: int
    line: int
    outcome: Shape | Refusal
    detail: str

    def __str__(self) -> str:
        verb = "converted" if isinstance(self.outcome, Shape) else "refused"
        return f"bb.{self.block}: {verb}: {self.outcome.value}: {self.detail}"
