"""Shorthand for writing rows."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from isa.processor import Processor
from isa.row import Meaning, Mode, Row
from isa.terms.term import Term
from isa.words import Words

arm = partial(Row, mode=Mode.ARM)
thumb = partial(Row, mode=Mode.THUMB)
narrow = partial(Row, mode=Mode.THUMB, size=2)

TWO, THREE = " {0}, {1}", " {0}, {1}, {2}"
IN_PLACE = ((0, 1),)  # the result is tied to the first input


def both(row: Row) -> Iterator[Row]:
    """The row, and its 32-bit Thumb twin."""
    yield replace(row, mode=Mode.ARM)
    yield replace(row, name="t2" + row.name, mode=Mode.THUMB)


def on_registers(name: str, inputs: int, meaning: Meaning, outputs: int = 1) -> Row:
    """An instruction that is spelled as its name, and whose operands are all core registers."""
    shown = ", ".join(f"{{{index}}}" for index in range(outputs + inputs))
    return Row(name, "r= " * outputs + "r " * inputs + "if", f"{name.lower()} {shown}", meaning)


def copy(_cpu: Processor, value: Term | Words) -> Term | Words:
    return value
