"""What one run did."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

from backend.mir.operands import Operand
from emulator.run.inputs import FLAGS_WORD


class End(Enum):
    RETURN = "returns"
    JUMP = "jumps"
    TAIL_CALL = "tail-calls"
    TRAP = "traps"
    ENDLESS = "never ends"
    RAN_OFF = "runs off the end of its code"
    DELETED_BLOCK = "jumps to a deleted block"
    CHECKPOINT = "reaches the checkpoint"
    OUT_OF_FUEL = "is still running"
    CANNOT_RUN = "reaches an instruction that we cannot run"
    FAULT = "faults"

    __hash__ = object.__hash__  # as for `Flow`


LEAVES = frozenset({End.RETURN, End.JUMP, End.TAIL_CALL, End.TRAP})
# We do not know what the function would have gone on to do.
UNFINISHED = frozenset({End.CHECKPOINT, End.OUT_OF_FUEL, End.CANNOT_RUN, End.FAULT})


class Access(NamedTuple):
    is_store: bool
    address: int
    size: int
    value: int
    is_ordered: bool
    is_invariant: bool = False
    after_event: int = 0

    @property
    def addresses(self) -> range:
        return range(self.address, self.address + self.size)

    def bytes_by_address(self) -> Iterator[tuple[int, int]]:
        return enumerate(self.value.to_bytes(self.size, "little"), self.address)


class Call(NamedTuple):
    """A call, or inline asm."""

    position: int
    callee: str
    address: int  # -1 for asm
    state: list[int]
    operands: tuple[int, ...] = ()  # the words that an asm is given
    may_have_pushed: bool = False
    after_event: int = 0


class Fence(NamedTuple):
    """A barrier, an exclusive or acquiring access, a label or a system instruction."""

    text: str  # by which it is compared
    events: int  # how many came before
    shown: str = "none"


class Probe(NamedTuple):
    """The state just before a step, whether or not its condition then holds."""

    position: int
    state: list[int]
    events: int  # how many came before
    others: dict[Operand, list[int]]  # the words of its virtual registers and frame objects

    @property
    def flags(self) -> int:
        return self.state[FLAGS_WORD] >> 28


@dataclass(slots=True)
class Outcome:
    end: End = End.OUT_OF_FUEL
    position: int = -1  # of the step where it ended, if that is known
    target: str = ""  # where it went, or what went wrong
    address: int = -1  # that it went to, if that is all there is to say
    entry_sp: int = 0
    work: int = 0  # how often Python had to step in, other than for an access
    state: list[int] = field(default_factory=list)
    events: list[Access | Call] = field(default_factory=list)
    arguments: list[list[int]] = field(default_factory=list)  # of each call
    reading_calls: set[int] = field(default_factory=set)  # which write no memory, by number
    fences: list[Fence] = field(default_factory=list)
    probes: list[Probe] = field(default_factory=list)
    answers: dict[tuple[int, int], int] = field(default_factory=dict)  # as in `Inputs`
    invariant: set[int] = field(default_factory=set)  # addresses that it loaded as such

    @property
    def accesses(self) -> list[Access]:
        return [each for each in self.events if isinstance(each, Access)]

    @property
    def calls(self) -> list[Call]:
        return [each for each in self.events if isinstance(each, Call)]

    def events_by_probe(self) -> Iterator[tuple[Probe, list[Access | Call]]]:
        """Each probe, with what happened between it and the next."""
        ends = [*(each.events for each in self.probes[1:]), len(self.events)]
        for probe, end in zip(self.probes, ends, strict=False):
            yield probe, self.events[probe.events : end]
