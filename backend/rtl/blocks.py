"""Blocks, built one instruction after another."""

from collections.abc import Hashable, Sequence

from backend.binary.image import GapError
from backend.mir.instruction import Instruction, Operation
from backend.mir.model import LANDING_PAD, Block
from backend.mir.operands import Operand, block_reference
from isa.conditions import AL
from isa.row import Flow


class Blocks:
    """Labels are of any kind, and may be used before they are placed."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}
        self.placed = [Block(self.number_of(object()))]
        self.tables: dict[int, list[int]] = {}
        self.constants: dict[str, int] = {}
        self.is_open = True  # whether control can get past what has been added
        self._has_branched = False

    def number_of(self, label: Hashable) -> int:
        return self._numbers.setdefault(label, len(self._numbers))

    def reference(self, label: Hashable) -> Operand:
        return block_reference(self.number_of(label))

    def place(self, label: Hashable) -> None:
        block = Block(self.number_of(label))
        if self.is_open:
            self._leads_to([block.number])
        self.placed.append(block)
        self.is_open, self._has_branched = True, False

    def _leads_to(self, numbers: Sequence[int]) -> None:
        last = self.placed[-1]
        last.successors = list(dict.fromkeys([*last.successors, *numbers]))

    def add(self, op: Operation, memory: str = "") -> None:
        if self._has_branched or not self.is_open:
            self.place(object())
        self.placed[-1].instructions.append(Instruction(op, memory))
        if op.flow is Flow.NEXT or op.flow is Flow.CALL:
            return
        self._leads_to([*op.blocks, *(to for each in op.jump_tables for to in self.tables[each])])
        self._has_branched = op.is_terminator
        self.is_open = not (op.is_barrier or (op.flow is Flow.TRAP and op.condition == AL))

    def add_throwing(self, call: Operation, landing_pad: Hashable) -> None:
        """A landing pad is for all the calls of a block."""
        self.place(object())
        self.add(call)
        self._leads_to([self.number_of(landing_pad)])
        self._has_branched = True

    def place_landing_pad(self, label: Hashable) -> None:
        self.place(label)
        self.placed[-1].attributes = (LANDING_PAD,)

    def stop(self) -> None:
        """Control never gets here."""
        if self._has_branched and self.is_open:
            self.place(object())
        self.is_open = False

    def finished(self) -> list[Block]:
        if {each.number for each in self.placed} != set(self._numbers.values()):
            raise GapError("it jumps to a label that the dump does not have")
        return self.placed
