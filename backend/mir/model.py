"""Blocks and functions."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

from backend.errors import errors_at
from backend.ir.module import Definition
from backend.memo import memoised
from backend.mir.frame import Frame, read_frame
from backend.mir.instruction import Instruction, Operation
from backend.mir.operands import VIRTUAL_UNIT
from backend.mir.target import Target
from isa import registers
from isa.row import NO_CODE, OPAQUE, Flow, Mode

CERTAIN = 1 << 31  # the denominator of an edge's probability
LANDING_PAD = "landing-pad"

_instructions_of = attrgetter("instructions")


class LiveIns(NamedTuple):
    names: tuple[str, ...] = ()  # `r0`, or `q1:0x00000008` for some lanes
    units: int = 0

    def including(self, units: int) -> "LiveIns":
        missing = units & ~self.units
        return live_ins((*self.names, *registers.names_of(missing))) if missing else self


NO_LIVE_INS = LiveIns()


@memoised(1 << 16)
def live_ins(names: tuple[str, ...]) -> LiveIns:
    units = 0
    for entry in names:
        name, _, lane_mask = entry.partition(":")
        units |= registers.lanes(name, int(lane_mask, 0)) if lane_mask else registers.units(name)
    return LiveIns(names, units)


def normalised(weights: Iterable[int]) -> list[int]:
    """Probabilities in proportion to the weights; equal ones if the weights are all zero."""
    shares = list(weights)
    if sum(shares) == CERTAIN:
        return shares
    if not any(shares):
        shares = [1] * len(shares)
    total = sum(shares)
    return [(share * CERTAIN + total // 2) // total for share in shares]


@memoised(1 << 12)
def _takes_address(attributes: tuple[str, ...]) -> bool:
    return any("address-taken" in each or "indirect-target" in each for each in attributes)


@dataclass(slots=True, eq=False)
class Block:
    number: int
    instructions: list[Instruction] = field(default_factory=list)
    successors: list[int] = field(default_factory=list)
    weights: list[int] | None = None  # one for each successor, where the input gave them
    live_ins: LiveIns = NO_LIVE_INS
    name: str = ""  # of the IR block
    attributes: tuple[str, ...] = ()
    lists_successors: bool = True  # False where they were inferred
    comments: tuple[str, ...] = ()  # those that stand before and in it
    line: int = 0
    lines: list[int] = field(default_factory=list)  # of the instructions, until a pass edits them

    def copy(self) -> "Block":
        return Block(
            self.number,
            self.instructions.copy(),
            self.successors.copy(),
            None if self.weights is None else self.weights.copy(),
            self.live_ins,
            self.name,
            self.attributes,
            self.lists_successors,
            self.comments,
            self.line,
        )

    @property
    def probabilities(self) -> list[int]:
        return normalised(self.weights or [1] * len(self.successors))

    @property
    def is_address_taken(self) -> bool:
        return _takes_address(self.attributes)

    @property
    def is_landing_pad(self) -> bool:
        return LANDING_PAD in self.attributes

    @property
    def ir_name(self) -> str:
        """The name by which a `blockaddress` refers to this block, if it has one."""
        for attribute in self.attributes:
            if "%ir-block." in attribute:
                return attribute.partition("%ir-block.")[2]
        return self.name

    @property
    def last_code(self) -> Instruction | None:
        for instruction in reversed(self.instructions):
            if instruction.op.flow is not NO_CODE:
                return instruction
        return None

    @property
    def reaches_its_end(self) -> bool:
        """Whether control can get past the last instruction."""
        for instruction in reversed(self.instructions):
            op = instruction.op
            if op.is_barrier:
                return False
            if not op.is_terminator and op.flow is not NO_CODE and op.flow is not OPAQUE:
                break
        return True

    def line_of(self, index: int) -> int:
        return self.lines[index] if 0 <= index < len(self.lines) else self.line


@dataclass(frozen=True, slots=True)
class Dialect:
    """How one LLVM release spells MIR. The default is the newest, without operand comments."""

    sigil: str = "$"
    no_register: str = "$noreg"
    condition_comments: bool = False
    named_block_references: bool = False
    predicated_defs_keep_cpsr: bool = False
    old_it_masks: bool = False


@dataclass(eq=False)
class Function:
    name: str
    blocks: list[Block]
    jump_tables: dict[int, list[int]] = field(default_factory=dict)
    constants: dict[int, str] = field(default_factory=dict)
    target: Target = Target()
    dialect: Dialect = Dialect()
    tracks_liveness: bool = False
    is_ssa: bool = True
    header: str = ""  # the YAML keys other than `body`, as they were written
    ending: str = "...\n"  # what stands after its body
    file: str = ""
    line: int = 0
    ir: Definition | None = None  # in the IR module of its file
    awaits_vpt_blocks: bool = False  # whether the passes that it is given to must form them

    def copy(self) -> "Function":
        return replace(
            self,
            blocks=[block.copy() for block in self.blocks],
            jump_tables={table: entries.copy() for table, entries in self.jump_tables.items()},
        )

    def rewritten(self, change: Callable[[Instruction], Iterable[Instruction]]) -> "Function":
        """A copy, with what `change` gives in the place of each instruction."""
        changed = self.copy()
        for block in changed.blocks:
            block.instructions = [new for old in block.instructions for new in change(old)]
        return changed

    def instructions(self) -> Iterator[Instruction]:
        return chain.from_iterable(map(_instructions_of, self.blocks))

    def operations(self) -> set[Operation]:
        return {each.op for block in self.blocks for each in block.instructions}

    def opcodes(self) -> set[str]:
        return {each.op.opcode for block in self.blocks for each in block.instructions}

    @property
    def is_thumb(self) -> bool:
        """The opcodes decide, since a function's attributes can overrule the triple."""
        for instruction in self.instructions():
            if instruction.op.row.mode is not Mode.EITHER:
                return instruction.op.row.mode is Mode.THUMB
        return self.target.architecture.startswith("thumb")

    @property
    def has_it_blocks(self) -> bool:
        return self.is_thumb and "t2IT" in self.opcodes()

    @cached_property
    def frame(self) -> Frame:
        with errors_at(self.file, self.line):
            return read_frame(self.header, self.instructions())

    @property
    def has_virtual_registers(self) -> bool:
        named = 0
        for block in self.blocks:
            for each in block.instructions:
                if each.op.refers:
                    named |= each.op.uses | each.op.defs
        return bool(named & VIRTUAL_UNIT)

    def landing_pads(self) -> set[int]:
        return {block.number for block in self.blocks if LANDING_PAD in block.attributes}

    def dead_ends(self) -> set[int]:
        """Blocks whose end must not be reached, as after a call that never returns."""
        pads = self.landing_pads()
        return {block.number for block in self.blocks if pads.issuperset(block.successors)}

    def written_successors(self, position: int) -> list[int]:
        """Where the instructions of the block at this position say that control can go."""
        block = self.blocks[position]
        targets: list[int] = []
        for instruction in block.instructions:
            op = instruction.op
            if not op.refers:
                continue
            if op.blocks and op.targets:
                targets += op.blocks
            elif op.flow is Flow.TABLE:
                targets += self.jump_tables.get(op.jump_tables[0], ())
        if position + 1 < len(self.blocks) and block.reaches_its_end:
            targets.append(self.blocks[position + 1].number)
        return list(dict.fromkeys(targets)) if len(targets) > 1 else targets


@dataclass(eq=False)
class Module:
    """A `.mir` file."""

    functions: list[Function]
    preamble: str = ""  # comments, and the embedded IR module
