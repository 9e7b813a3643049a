"""A function of IR, as `reader` gives it. Names keep their `%` or `@`, and lose any quotes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

from backend.ir.types import VOID, Type

# By name, with what stands in the brackets or after the `=`. `byval` has the size of its type.
Attributes = Mapping[str, str]


class UnsupportedError(Exception):
    """Names a part of the IR that cannot be read, or that has no meaning here."""


class Special(Enum):
    ZERO = "zeroinitializer"
    UNDEF = "undef"
    POISON = "poison"


class Asm(NamedTuple):
    text: str
    constraints: str
    has_side_effects: bool
    aligns_the_stack: bool


class BlockAddress(NamedTuple):
    label: str


class Value(NamedTuple):
    """An operand: a name, a scalar's bits, an aggregate's members, or a constant expression.

    Metadata is given as its text.
    """

    type: Type
    content: "str | int | list[Value] | Instruction | Special | Asm | BlockAddress"

    @property
    def name(self) -> str:
        return self.content if isinstance(self.content, str) else ""

    @property
    def number(self) -> int | None:
        """Unsigned."""
        if self.content is Special.ZERO and self.type.width:
            return 0
        return self.content if isinstance(self.content, int) else None

    @property
    def signed_number(self) -> int | None:
        sign = 1 << self.type.width >> 1
        return None if self.number is None else (self.number ^ sign) - sign


@dataclass(frozen=True)
class Parameter:
    type: Type
    attributes: Attributes = field(default_factory=dict)
    name: str = ""


@dataclass(frozen=True)
class Prototype:
    """Of a function or a call. That of a call has a parameter for each argument."""

    result: Parameter
    parameters: tuple[Parameter, ...]
    is_variadic: bool = False
    convention: str = "ccc"
    attributes: Attributes = field(default_factory=dict)


@dataclass(slots=True, eq=False)
class Instruction:
    opcode: str
    name: str = ""
    type: Type = VOID  # of its result
    operands: list[Value] = field(default_factory=list)  # the last of a call's is the callee
    # Such as `nsw`, `volatile` and `tail`, and also predicates and orderings.
    flags: frozenset[str] = frozenset()
    labels: list[str] = field(default_factory=list)  # successors, or a phi's predecessors
    indices: list[int] = field(default_factory=list)  # into an aggregate
    subject: Type = VOID  # what an `alloca` holds, or a `getelementptr` indexes
    alignment: int = 0  # if it is stated
    metadata: dict[str, str] = field(default_factory=dict)  # such as `{"tbaa": "!7"}`
    signature: Prototype | None = None
    text: str = ""
    place: tuple[int, int] | None = None  # which block it is in, and where

    @property
    def callee(self) -> str:
        """The name of the function that it calls, if it calls one by name."""
        if not self.signature:
            return ""
        target = self.operands[-1].content
        while isinstance(target, Instruction) and target.opcode == "bitcast":
            target = target.operands[0].content
        return target if isinstance(target, str) and target[0] == "@" else ""


class Block(NamedTuple):
    label: str
    instructions: list[Instruction]

    @property
    def successors(self) -> list[str]:
        return self.instructions[-1].labels


class Body(NamedTuple):
    name: str
    signature: Prototype
    blocks: list[Block]

    def instructions(self) -> Iterator[Instruction]:
        for block in self.blocks:
            yield from block.instructions


class Variable(NamedTuple):
    type: Type
    alignment: int  # that its address is known to have
    is_constant: bool
    is_thread_local: bool
    initial: Value | None  # unless the linker may choose another
    is_local: bool  # to its module
