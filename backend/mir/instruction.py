"""Instructions. They are immutable, so every occurrence of one line can share one object."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from sys import intern
from typing import Final

from backend.memo import memoised
from backend.mir.constants import symbol_name
from backend.mir.memory_operands import MemoryOperand, parse_memory_operands
from backend.mir.operands import DEAD, DEF, IMPLICIT, INTERNAL, KILLED, UNDEF, Operand
from isa.conditions import AL
from isa.registers import (
    CALLEE_SAVED,
    CORE_UNITS,
    CPSR,
    EVERY_UNIT,
    FLOAT_UNITS,
    PC,
    SP,
    clobbered_by,
)
from isa.row import NEXT, OPAQUE, TERMINATORS, Flow, Row, Value
from isa.table import may_have_predicate, row_for

READS_ONLY = "readonly"  # a flag of a call whose callee writes no memory
_REFERENCE_KINDS = frozenset("bjcv")
_WORDS_OF_ORDER = ("volatile", "monotonic", "acq", "release", "seq_cst")
_BARRIERS = TERMINATORS - {Flow.ZERO_BRANCH}
_USUAL_CLOBBERS = (CORE_UNITS | FLOAT_UNITS | CPSR) & ~(CALLEE_SAVED | SP | PC)


class Operation:
    """An opcode with its operands, and the facts that follow from them.

    `uses`, `defs`, `kills` and `dead` are what the operands *declare*, as masks of register
    units. What the hardware does is in `emulator.code.effects`.
    """

    __slots__ = (
        *("blocks", "clobbers", "condition", "dead", "defs", "flags", "flow", "is_debug", "kills"),
        *("kinds", "opcode", "operands", "output_count", "predicate_index", "row", "uses"),
        *("is_barrier", "is_terminator", "refers", "values"),
    )

    def __init__(
        self,
        opcode: str | Row,
        operands: Iterable[Operand] = (),
        output_count: int = 0,
        flags: tuple[str, ...] = (),
    ) -> None:
        self.row = row = opcode if isinstance(opcode, Row) else row_for(opcode)
        self.opcode = row.name  # one string for all, which stays in the CPU's cache
        self.operands = tuple(operands)
        self.output_count = output_count  # how many operands stand left of `=`
        self.flags = flags  # `nsw`, `frame-setup` and the like
        self.is_debug = row.is_debug

        uses = defs = kills = dead = clobbers = 0
        kinds = ""
        values = []
        for kind, value, marks, _, suffix, units in self.operands:
            if units:
                if marks & DEF:
                    defs |= units
                    if marks & DEAD:
                        dead |= units
                    if suffix and suffix[0] == "." and not marks & UNDEF:
                        uses |= units
                elif not marks & (UNDEF | INTERNAL):
                    uses |= units
                    if marks & KILLED:
                        kills |= units
                if marks & IMPLICIT:
                    continue
            elif marks & IMPLICIT:  # the outliner's calls have an `implicit $noreg`
                continue
            elif kind == "m":
                known = clobbered_by(str(value))
                clobbers |= _USUAL_CLOBBERS if known is None else known
                continue
            kinds += kind
            values.append(value)
        if self.is_debug:
            uses = kills = 0
        self.uses, self.defs, self.kills, self.dead = uses, defs, kills, dead
        self.clobbers = clobbers
        self.kinds = kinds = intern(kinds)  # of the explicit operands, as are the values
        if row.older and not row.accepts(kinds):
            self.row = row = row.older
        self.values: tuple[Value, ...] = tuple(values)
        self.blocks: tuple[int, ...] = ()
        # Whether it names a block, a jump table, a constant or a virtual register.
        self.refers = not _REFERENCE_KINDS.isdisjoint(kinds) or uses | defs > EVERY_UNIT
        if self.refers:
            self.blocks = tuple([int(each.value) for each in self.operands if each.kind == "b"])

        self.flow = flow = Flow.JUMP if defs & PC and row.flow is NEXT else row.flow
        index = self._find_predicate() if flow is OPAQUE else row.predicate_index
        self.predicate_index = index
        condition = values[index] if index is not None and index < len(values) else AL
        self.condition = condition if isinstance(condition, int) else AL
        self.is_terminator = flow in TERMINATORS or (flow is OPAQUE and bool(self.blocks))
        # Whether control never goes on to the next instruction.
        self.is_barrier = flow in _BARRIERS and self.condition == AL

    def _find_predicate(self) -> int | None:
        """By LLVM's convention a predicate is `14, $noreg`, or a condition and `$cpsr`."""
        if may_have_predicate(self.opcode):
            for index in range(len(self.kinds) - 1):
                pair, value = self.kinds[index : index + 2], self.values[index]
                tests_flags = pair == "iF" and not self.operands[index + 1].flags & DEF
                if (pair == "in" and value == AL) or (tests_flags and value in range(AL)):
                    return index
        return None

    def __repr__(self) -> str:
        return f"<{self.opcode} {' '.join(map(str, self.values))}>"

    @property
    def targets(self) -> tuple[int, ...]:
        """The blocks that it may go to. Those of a PHI are where control has come from."""
        return () if self.row.is_phi else self.blocks

    @property
    def is_step(self) -> bool:
        """Whether a run comes to it. A PHI acts on the edge into its block."""
        return self.flow is not Flow.NO_CODE and not self.row.is_phi

    @property
    def symbol(self) -> str:
        """The name of the first that it refers to, such as its callee. Empty if there is none."""
        at = self.kinds.find("s")
        return self.row.callee if at < 0 else symbol_name(str(self.values[at]))[0]

    @property
    def constant(self) -> int | None:
        """Its result, if it only puts a number in a core register."""
        row, at = self.row, 1 + self.row.sets_flags_outside_it
        is_move = row.operation in ("mov", "movw", "mvn") or row.yields_operand
        if not is_move or self.kinds[at : at + 1] != "i" or self.condition != AL:
            return None
        return (~int(self.values[at]) if row.operation == "mvn" else int(self.values[at])) % 2**32

    @property
    def jump_tables(self) -> list[int]:
        return [int(each.value) for each in self.operands if each.kind == "j"]

    def with_operands(self, operands: Iterable[Operand]) -> "Operation":
        opcode = self.row if self.row.is_computation else self.opcode
        return Operation(opcode, operands, self.output_count, self.flags)


@dataclass(slots=True, unsafe_hash=True)
class Instruction:
    """A slot is read several times as fast as a field of a named tuple."""

    op: Final[Operation]
    memory: Final[str] = ""  # what follows ` :: `
    trailer: Final[str] = ""  # `debug-location !7` and the like
    bundled: Final[bool] = False  # with the instruction before it
    call_site: Final[str] = ""  # its entry in the function's `callSites`, less the position

    @property
    def memory_operands(self) -> tuple[MemoryOperand, ...]:
        return parse_memory_operands(self.memory)

    @property
    def is_volatile(self) -> bool:
        """Whether its access must stay in order: volatile or atomic."""
        return _is_ordered(self.memory)

    def with_op(self, op: Operation) -> "Instruction":
        return Instruction(op, self.memory, self.trailer, self.bundled, self.call_site)

    def with_operands(self, operands: Iterable[Operand]) -> "Instruction":
        return self.with_op(self.op.with_operands(operands))

    def retargeted(self, new_number: Callable[[int], int]) -> "Instruction":
        blocks = tuple(map(new_number, self.op.blocks))
        return self if blocks == self.op.blocks else self.with_op(_with_blocks(self.op, blocks))


def may_be_ordered(memory: str) -> bool:
    """Most memory operands are never parsed, since this rules them out."""
    return any(map(memory.__contains__, _WORDS_OF_ORDER))


@memoised(1 << 16)
def _is_ordered(memory: str) -> bool:
    return may_be_ordered(memory) and any(
        each.is_volatile or each.is_atomic for each in parse_memory_operands(memory)
    )


@lru_cache(maxsize=1 << 16)
def _with_blocks(op: Operation, blocks: tuple[int, ...]) -> Operation:
    numbers = iter(blocks)
    return op.with_operands(
        [Operand("b", next(numbers)) if each.kind == "b" else each for each in op.operands]
    )
