"""The symbolic state of both sides, on one path."""

from collections.abc import Hashable, Iterator, Sequence, Set
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from emulator.code.flow import FLAG_SHIFT, FlowGraph
from emulator.kernel.facts import Facts
from emulator.kernel.failures import Positions, Trouble
from emulator.kernel.memory import Memory, Overlaps, SymbolicAccess
from isa.conditions import C, N, V, Z
from isa.registers import SP
from isa.terms.operators import signed
from isa.terms.term import Term

# A register unit or a flag, as in a set of live locations; a word of a virtual register; or the
# address of a private word.
Location = int | tuple[str, int] | Term
FLAG_LOCATIONS = {flag: FLAG_SHIFT + flag.bit_length() - 1 for flag in (N, Z, C, V)}

SP_UNIT, LR_UNIT, PC_UNIT = 13, 14, 15

# In the names of variables.
CALL_RESULT, EVENT, MEMORY, UNCHANGING = "result of call", "result of event", "memory", "unchanging"
FORGOTTEN = "forgotten"


def is_below(address: Term, pointer: Term) -> bool:
    return address.base is pointer.base and signed(address.offset - pointer.offset) < 0


class PendingCondition(NamedTuple):
    """A side stands before a step that it may or may not execute."""

    condition: Term
    is_first_use: bool = False  # a branch, on flags that nothing else has used


class Provided(NamedTuple):
    """A word that a callee or the caller must find, where the original is IR."""

    location: int | Term  # a register unit, or an address on the stack
    word: Term
    mask: Term  # of the bits that matter


class Event(NamedTuple):
    """A side has done something that the world can see. Any results are already in place."""

    action: Hashable
    operands: list[Term | None]  # None for what the original leaves undefined
    is_unordered: bool = False  # so that plain accesses which it cannot overlap may cross it
    provided: tuple[Provided, ...] = ()


class LoopHead(NamedTuple):
    """A side stands where a loop begins."""

    is_new: bool = False  # it has not been round yet, and need wait only if the other is there too


class Ahead(NamedTuple):
    """The result stands before a load that the original has more to say about, once it goes on."""

    position: int


class Undefined(NamedTuple):
    """The original has run off a block without successors, so anything may follow."""


class Risk(NamedTuple):
    """A step that faults on some words."""

    word: Term  # an address, or a divisor
    size: int  # of the access; 0 for a division
    guard: Term
    position: int


class Use(NamedTuple):
    """An access to shared memory."""

    address: Term
    guard: Term
    position: int
    moves: int  # how often `sp` had moved by then, since the last event or cut


class Escape(IntEnum):
    """How much of the frame may be reached by pointers that do not show it."""

    NOTHING = 0
    LOCALS = 1
    ARGUMENTS = 2  # the room for those of calls, too


Stop = PendingCondition | Event | LoopHead | Ahead | Undefined


@dataclass(slots=True)
class Side:
    position: int
    values: dict[Location, Term]  # at least of all that is live
    memory: Memory
    undefined: int = 0  # register units that the original is free to take for anything
    forgotten: frozenset[Location] = frozenset()  # without a value, these still hold something
    loads: tuple[SymbolicAccess, ...] = ()  # of shared memory, since the last event or cut
    stop: Stop | None = None
    outcome: bool | None = None  # of the decision that it has just stood before
    joins: frozenset[int] = frozenset()  # that it has passed since the last cut
    has_used_the_flags: bool = False  # in a value or a predicate, since they were last set
    trouble: Trouble | None = None  # something that it did, and that a proof cannot follow
    is_below_sp: bool = False  # whether it has used its frame below the stack pointer
    dead_ends: tuple[int, ...] = ()  # that the result has run on from
    computed: tuple[tuple[Term, int], ...] = ()  # results with their positions, if they are wanted
    risks: tuple[Risk, ...] = ()  # since the last event or cut, if the result takes any
    stack_pointers: tuple[Term, ...] = ()  # that it has had since then, if it has had several
    atomics: tuple[SymbolicAccess, ...] = ()  # the original's unordered ones since then
    # Loads from before a cut, which the result is yet to make.
    spare_loads: frozenset[SymbolicAccess] = frozenset()
    may_have_arguments: bool = False  # whether it may have put any on the stack since the last call
    watched: tuple[
        tuple[Memory, SymbolicAccess], ...
    ] = ()  # by unordered events, with what they found
    uses: tuple[Use, ...] = ()  # since the last event or cut
    escaped: Escape = Escape.NOTHING  # from the original, by then
    had_risen: bool = False  # whether the result's `sp` had then gone up past the original's

    def copy(self) -> "Side":
        return Side(
            self.position,
            self.values.copy(),
            self.memory,
            self.undefined,
            self.forgotten,
            self.loads,
            self.stop,
            self.outcome,
            self.joins,
            self.has_used_the_flags,
            self.trouble,
            self.is_below_sp,
            self.dead_ends,
            self.computed,
            self.risks,
            self.stack_pointers,
            self.atomics,
            self.spare_loads,
            self.may_have_arguments,
            self.watched,
            self.uses,
            self.escaped,
            self.had_risen,
        )

    def go_to(self, position: int) -> None:
        self.position, self.stop = position, None

    def begin_version(self, version: Term) -> None:
        self.memory = Memory(version)
        self.loads = self.risks = self.stack_pointers = self.atomics = self.watched = self.uses = ()
        self.spare_loads = frozenset()

    def forget(self, slots: Set[Location]) -> None:
        if slots:
            for each in self.values.keys() & slots:
                del self.values[each]
            self.forgotten |= slots

    def forget_below(self, sp: Term) -> None:
        self.forget({e for e in self.values if isinstance(e, Term) and is_below(e, sp)})

    def keep_only_the_live(self, graph: FlowGraph) -> None:
        live, values = graph.live[self.position] | SP, self.values
        for location in [each for each in values if not isinstance(each, Term)]:
            if isinstance(location, int):
                if not live >> location & 1:
                    del values[location]
            elif location[0] not in graph.live_virtual_registers(self.position):
                del values[location]
        self.undefined &= live

    def resolve(self, facts: Facts) -> None:
        """Drop the choices that are now decided."""
        values, resolve = self.values, facts.resolve
        for location in [each for each, term in values.items() if term.has_choice]:
            values[location] = resolve(values[location])

        def settled(accesses: tuple[SymbolicAccess, ...]) -> tuple[SymbolicAccess, ...]:
            kept = []
            for each in accesses:
                if each.guard.value is None or each.value.has_choice or each.address.has_choice:
                    each = each.mapped(resolve)
                    if (happens := facts.decide(each.guard)) is False:
                        continue
                    each = each._replace(guard=each.guard.terms.one) if happens else each
                kept.append(each)
            return tuple(kept)

        self.loads = self.loads and settled(self.loads)
        self.atomics = self.atomics and settled(self.atomics)
        if self.risks and any(each.word.has_choice for each in self.risks):
            self.risks = tuple([each._replace(word=resolve(each.word)) for each in self.risks])
        if self.memory.stores:
            self.memory = Memory(self.memory.version, settled(self.memory.stores))


@dataclass(slots=True)
class Path:
    origin: Hashable  # the cut where it began. It names the variables that arise on the way
    sides: tuple[Side, Side]
    facts: Facts
    overlaps: Overlaps
    events: int = 0
    calls: int = 0
    blocks: int = 0  # how many the original has entered
    lifetimes: int = 0  # how often the original has left memory for another object to take
    iterations: int = 0  # how many loop heads the original has passed
    delays: int = 0  # how often it could not be cut where it should have been
    waits: int = 0  # how often it was not cut, so that one side might catch up
    pauses: int = 0  # how often the result has been `Ahead`
    unknowns: int = 0  # how many forgotten words it has read
    has_passed_a_landmark: bool = False

    def copy(self) -> "Path":
        return Path(
            self.origin,
            (self.sides[0].copy(), self.sides[1].copy()),
            self.facts,
            self.overlaps.copy(),
            self.events,
            self.calls,
            self.blocks,
            self.lifetimes,
            self.iterations,
            self.delays,
            self.waits,
            self.pauses,
            self.unknowns,
            self.has_passed_a_landmark,
        )

    def going_to(self, places: Sequence[Positions]) -> Iterator["Path"]:
        """A path for each. The last is this one."""
        for index, (before, after) in enumerate(places, 1):
            branch = self if index == len(places) else self.copy()
            branch.sides[0].go_to(before)
            branch.sides[1].go_to(after)
            yield branch

    @property
    def positions(self) -> tuple[int, int]:
        return self.sides[0].position, self.sides[1].position
