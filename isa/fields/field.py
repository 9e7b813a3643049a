"""What a field is, and the ways of reading an operand that many fields share."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from isa.processor import Processor
from isa.terms.term import Term

Value = int | str  # of an explicit operand: a number, or a name. No register is the empty string
Limit = range | str  # the numbers that an operand may be, or a class of `registers.CLASSES`

CORE = "rv"  # the kinds of a core register
PLACE = "scjbx"  # and of whatever stands for an address that is not yet known


@dataclass(frozen=True, slots=True)
class Field:
    """`show`, `problem` and `variant` are given the values of the field's own operands."""

    name: str
    kinds: tuple[str, ...]  # for each MIR operand, the kinds that it may have
    show: Callable[..., str]
    # What a meaning is given for it, from all the values and the index of its first operand.
    decode: Callable[[Processor, Sequence[Any], int], Any] | None
    limits: tuple[Limit, ...] = ()  # of its first operands
    problem: Callable[..., str] | None = None  # what limits cannot say
    # Where its values decide what an instruction reads or writes: equal for equal effects.
    variant: Callable[..., Hashable] | None = None
    example: tuple[Value, ...] = ()  # values that show a row's usual effects, if zeros do not
    is_output: bool = False
    is_early: bool = False  # an output that must differ from the inputs that are not tied to it
    is_list: bool = False  # it takes all further operands
    # The registers that it stands for, if those are not the ones that its operand names.
    meant: Callable[[str], str] | None = None

    @property
    def is_address(self) -> bool:
        return self.name.startswith("[")


def read_word(cpu: Processor, _values: Sequence[Any], at: int) -> Term:
    return cpu.read(at)[0]


def show_word(value: int) -> str:
    value &= 0xFFFFFFFF
    return f"#{value}" if value < 4096 else f"#{value:#x}"
