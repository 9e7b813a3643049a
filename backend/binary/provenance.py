"""What a function that was read from machine code knows beyond its instructions.

It travels as a comment in the function's header, so it lasts wherever the function is kept as MIR.
Each instruction's `debug-location` is its index in `Provenance.lines`.
"""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from backend.binary.signatures import Narrow, Signature
from backend.errors import InputError
from backend.mir.instruction import Instruction
from backend.mir.model import Function

_MARK = "# machine code: "
_LOCATION = "debug-location !"


class Line(NamedTuple):
    address: int
    number: int  # 0 in an object
    text: str
    condition: int


class Placement(NamedTuple):
    """Of data that the function names."""

    layout: str  # a digest of all the names in its area, with their places
    offset: int  # into that area
    strays: bool  # whether the function may reach other data through this name


class Typed(NamedTuple):
    """Memory whose type DWARF gives."""

    base: str  # the register of an argument, or `@` and a symbol
    offset: int
    size: int
    padding: int  # its bits, from the first byte up


class Illegal(NamedTuple):
    """An instruction that its core cannot execute."""

    text: str
    place: str
    line: int
    problem: str

    def __str__(self) -> str:
        return f"'{self.text}' at {self.place} {self.problem}"


@dataclass
class Provenance:
    labels: list[str] = field(default_factory=list)  # by block number
    lines: list[Line] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)  # what could not be read
    illegal: list[Illegal] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)  # why no proof would cover all of it
    caveats: list[str] = field(default_factory=list)  # why a register may not matter
    # By the number of a jump table, whether it holds branches. One opcode is read for either kind,
    # and baselines rest on opcodes.
    entering: dict[str, bool] = field(default_factory=dict)
    # A digest of each thing outside it that it relies on, by a name that both sides would give it.
    data: dict[str, str] = field(default_factory=dict)
    local_names: list[str] = field(default_factory=list)  # another build may do without these
    defined_callees: list[str] = field(default_factory=list)  # which another build may inline
    unread_callees: list[str] = field(default_factory=list)  # of those, the ones with gaps
    returning_callees: list[str] = field(default_factory=list)  # as the code after a call shows
    is_whole: bool = True  # or else it is some lines with no label, which may begin anywhere
    assumption: str = ""  # that any verdict rests on
    byte_order: str = ""  # where its file states that
    # The function and its callees, if they have no signature.
    unstated: list[str] = field(default_factory=list)
    guess: str = ""  # at signatures, which only a fault may rest on
    # For a symbol that it names, the size of an object that is shown to be none of the others here.
    extents: Mapping[str, int] = field(default_factory=dict)
    placements: dict[str, Placement] = field(default_factory=dict)
    joined: list[str] = field(default_factory=list)  # the layouts of areas that go by one name
    # For a callee or the function itself, the bytes of arguments on the stack, if a signature says.
    stack_arguments: Mapping[str, int] = field(default_factory=dict)
    # What the convention extends to a word: its arguments, and by name what callees return.
    narrow_arguments: list[Narrow] = field(default_factory=list)
    narrow_results: dict[str, Narrow] = field(default_factory=dict)
    # The bits of a register that may be anything: in its result, and by callee in the arguments.
    result_padding: dict[str, int] = field(default_factory=dict)
    argument_padding: dict[str, dict[str, int]] = field(default_factory=dict)
    typed: list[Typed] = field(default_factory=list)

    def note_signatures(self, name: str, own: Signature, callees: Mapping[str, Signature]) -> None:
        stacks = {each: stated.certain_stack for each, stated in {name: own, **callees}.items()}
        self.stack_arguments = {each: size for each, size in stacks.items() if size is not None}
        self.unstated = [name] if own.results is None else []
        self.unstated += [each for each, stated in callees.items() if stated.arguments is None]
        self.result_padding = dict(own.result_padding)
        self.typed = [Typed(register, 0, size, padding) for register, size, padding in own.behind]
        self.argument_padding = {
            each: dict(e.argument_padding) for each, e in callees.items() if e.argument_padding
        }
        self.narrow_arguments = list(own.narrow_arguments)
        self.narrow_results = {
            each: stated.narrow_result for each, stated in callees.items() if stated.narrow_result
        }

    def comment(self) -> str:
        return f"{_MARK}{json.dumps(vars(self))}\n"

    def line_of(self, instruction: Instruction) -> Line | None:
        number = instruction.trailer.removeprefix(_LOCATION)
        return self.lines[int(number)] if number.isdigit() else None

    def label(self, block: int) -> str:
        return (self.labels[block:][:1] or [""])[0] or f"bb.{block}"

    def relabelled(self, text: str) -> str:
        return re.sub(r"%?\bbb\.(\d+)", lambda block: self.label(int(block[1])), text)


def location(index: int) -> str:
    return f"{_LOCATION}{index}"


@lru_cache(maxsize=64)
def _parsed(header: str) -> Provenance:
    found = Provenance(**json.loads(header.partition(_MARK)[2].partition("\n")[0]))
    found.lines = list(map(Line._make, found.lines))
    found.typed = list(map(Typed._make, found.typed))
    found.illegal = list(map(Illegal._make, found.illegal))
    found.placements = {name: Placement(*each) for name, each in found.placements.items()}
    found.narrow_arguments = list(map(Narrow._make, found.narrow_arguments))
    found.narrow_results = {name: Narrow(*each) for name, each in found.narrow_results.items()}
    return found


def provenance_of(function: Function) -> Provenance | None:
    return _parsed(function.header) if _MARK in function.header else None


def in_its_own_labels(function: Function, text: str) -> str:
    provenance = provenance_of(function)
    return provenance.relabelled(text) if provenance else text


def require_understood(function: Function) -> Function:
    """Refuse a function that was read only in part, for commands that have no `unknown`."""
    if (provenance := provenance_of(function)) and provenance.gaps:
        raise InputError(f"{function.name}: {provenance.gaps[0]}", function.file)
    return function
