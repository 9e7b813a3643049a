"""Lay a program out as machine code, forming IT blocks for Thumb.

Wherever the emulator must step in, the code holds an `svc` and `AssembledCode.traps` says why. A
literal stands right behind the instruction that loads it, with a branch around it, so it is never
out of range.
"""

from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from enum import Enum
from functools import cache, cached_property

from emulator.code.markers import DEAD_END, MARKERS
from emulator.code.outlined import RETURN_TO_CALLER, outlined_callee
from emulator.code.program import Program
from emulator.code.step import Step
from emulator.encode import encoder
from emulator.encode.encoder import NoEncoding
from emulator.encode.lowering import Lowered, lowering_for
from isa import it_blocks
from isa.conditions import AL, opposite
from isa.cores import Feature
from isa.registers import LOW
from isa.row import BRANCH, EXITS, NEXT, Flow, Row

OUTSIDE = -16  # where direct calls and tail calls go: just before the code
_ARM_TRAP, _THUMB_TRAP, _THUMB_NOP = 0x0F000000, b"\x00\xdf", b"\x00\xbf"
_MOST_BYTES_FOR_A_STEP = 48
_CONDITIONAL_BRANCH_RANGE = 1 << 20

_NOT_IN_UNICORN = Feature.V8M | Feature.V8_1M | Feature.MVE | Feature.HALF | Feature.HALF_REGISTERS


class Trap(Enum):
    PROBE = "note the state"
    CHECKPOINT = "stop, if asked to stop here"
    LEAVING = "the next instruction leaves the code"
    MODELLED = "the emulator carries out this step"
    VOLATILE = "a volatile access begins"
    INVARIANT = "a load of what never changes begins"
    ACCESSED = "and has ended"
    ARM_DISTURBANCE = "the step to disturb is about to execute"
    DISTURB = "flip bits of its results"
    BORROW = "move virtual registers into scratch ones"
    GIVE_BACK = "and back"
    HALT = "the run ends here"


@dataclass
class AssembledCode:
    program: Program
    code: bytearray = field(default_factory=bytearray)
    entries: dict[int, int] = field(default_factory=dict)  # position -> offset to jump to
    starts: dict[int, int] = field(default_factory=dict)  # the same, but past a checkpoint
    traps: dict[int, tuple[Trap, int]] = field(default_factory=dict)  # by the offset behind each
    pieces: dict[int, tuple[int, int]] = field(default_factory=dict)  # a step's own instruction
    literals: dict[int, int] = field(default_factory=dict)  # offset -> size of what is not code
    borrowed: dict[int, Lowered] = field(default_factory=dict)
    refused: dict[int, NoEncoding] = field(default_factory=dict)

    def position_at(self, offset: int) -> int:
        """The step whose code holds this offset; -1 if it is outside."""
        positions, offsets = self._in_order
        return positions[bisect_right(offsets, offset) - 1] if 0 <= offset < len(self.code) else -1

    @cached_property
    def _in_order(self) -> tuple[list[int], list[int]]:
        return list(self.entries), list(self.entries.values())


def _is_for_unicorn(step: Step) -> bool:
    """The world answers an ordered step or a trap, as unicorn's CPU is but one of many."""
    return not (step.ordered or step.flow is Flow.TRAP or _unicorn_lacks(step.op.row))


@cache
def _unicorn_lacks(row: Row) -> bool:
    return bool(row.needs & _NOT_IN_UNICORN) and Feature.NEON not in row.needs


def lower_steps(program: Program, positions: Iterable[int]) -> dict[int, Lowered]:
    """For the steps that an assembler encodes, what to ask it."""
    is_big_endian, steps = program.function.target.is_big_endian, program.steps
    lower = lowering_for(is_thumb=program.is_thumb, is_big_endian=is_big_endian)
    return {position: lowered for position in positions if (lowered := lower(steps[position]))}


class _Assembler:
    def __init__(self, program: Program, positions: list[int], *, with_traps: bool) -> None:
        self.program, self.is_thumb = program, program.is_thumb
        self.image = AssembledCode(program)
        self.code = self.image.code
        self.with_traps = with_traps
        self.disturbed = -1
        self.instead_of_exit: Callable[[int], bytes] | None = None
        if with_traps:
            self.lowered = lower_steps(
                program, (e for e in positions if _is_for_unicorn(program.steps[e]))
            )
        else:
            self.lowered = lower_steps(program, positions)
        requests = [each.request for each in self.lowered.values()]
        self.encoded = encoder.encode(requests, is_thumb=self.is_thumb)
        self.encode_branch = encoder.thumb_branch if self.is_thumb else encoder.arm_branch
        self.is_large = len(positions) * _MOST_BYTES_FOR_A_STEP > _CONDITIONAL_BRANCH_RANGE
        self.branches: list[tuple[int, int, int]] = []  # offset, target position, condition
        self.it_offset = 0
        self.it_conditions: list[int] = []

    def trap(self, kind: Trap, position: int, condition: int = AL) -> None:
        if not self.with_traps:
            return
        self.it_conditions = []
        if not self.is_thumb:
            self.code += (condition << 28 | _ARM_TRAP).to_bytes(4, "little")
        elif condition == AL:
            self.code += _THUMB_TRAP
        else:
            self.code += encoder.thumb_skip(2, opposite(condition)) + _THUMB_TRAP
        self.image.traps[len(self.code)] = kind, position

    def put(self, position: int, piece: bytes, condition: int = AL) -> None:
        """Append a step's own instruction, in Thumb under an IT instruction if it needs one."""
        code, conditions = self.code, self.it_conditions
        if condition == AL or not self.is_thumb:
            if conditions:
                self.it_conditions = []
        else:
            if not 0 < len(conditions) < it_blocks.LONGEST or conditions[0] | 1 != condition | 1:
                conditions = self.it_conditions = []
                self.it_offset = len(code)
                code += _THUMB_NOP
            conditions.append(condition)
            code[self.it_offset : self.it_offset + 2] = it_blocks.encode(conditions)
        self.image.pieces[position] = len(code), len(piece)
        code += piece

    def branch(self, position: int, target: int, condition: int) -> None:
        under_it = self.is_thumb and self.is_large
        self.put(position, bytes(4), condition if under_it else AL)
        self.branches.append((len(self.code) - 4, target, AL if under_it else condition))

    def control_step(self, position: int, step: Step) -> None:
        if step.flow is BRANCH:
            self.branch(position, self.program.targets[position][0], step.condition)
        elif step.op.row.operation in ("cbz", "cbnz") and step.op.values[0] in LOW:
            # cbz reaches only 126 bytes ahead, so it is reversed to skip a branch.
            register, if_zero = int(str(step.op.values[0])[1]), step.op.row.branches_if_nonzero
            self.code += encoder.thumb_skip_on_zero(4, register, if_zero=if_zero)
            self.branch(position, self.program.targets[position][0], AL)
        elif step.callee and not (self.with_traps and outlined_callee(step.op)):
            self.trap(Trap.LEAVING, position, step.condition)
            self.put(position, bytes(4), step.condition)
            condition, at = AL if self.is_thumb else step.condition, len(self.code) - 4
            self.code[at:] = self.encode_branch(
                OUTSIDE - at, condition, link=step.flow is Flow.CALL
            )
        else:
            self.without_bytes(position, step)

    def without_bytes(self, position: int, step: Step) -> None:
        op = step.op
        if op is DEAD_END.op and self.program.is_result:
            return
        is_modelled = (
            op.row.has_meaning
            or step.flow in (Flow.ASM, Flow.ZERO_BRANCH)
            or op.row.moves_value
            or op.row.is_label
        )
        is_modelled = (is_modelled or op is RETURN_TO_CALLER.op) and not outlined_callee(op)
        if not is_modelled and op not in MARKERS:
            self.image.refused.setdefault(position, NoEncoding("we have no assembly form for it"))
        self.trap(Trap.MODELLED if is_modelled else Trap.HALT, position, step.condition)

    def replace_exit(self, code: bytes, condition: int) -> None:
        self.it_conditions = []
        if condition != AL:
            self.code += self.encode_branch(4 + len(code), opposite(condition))
        self.code += code

    def literal_load(self, position: int, piece: bytes, lowered: Lowered) -> None:
        self.it_conditions = []
        if self.is_thumb and (len(self.code) + (2 if lowered.condition != AL else 0)) % 4:
            self.code += _THUMB_NOP
        self.put(position, piece, lowered.condition)
        self.it_conditions = []
        self.image.literals[len(self.code)] = 4 + len(lowered.literal)
        self.code += self.encode_branch(4 + len(lowered.literal), AL) + lowered.literal

    def manner_of_access(self, position: int) -> Trap | None:
        if self.program.is_volatile(position):
            return Trap.VOLATILE
        return Trap.INVARIANT if self.program.is_invariant(position) else None

    def step(self, position: int, *, is_probed: bool) -> None:
        step = self.program.steps[position]
        if self.instead_of_exit and step.flow in EXITS:
            self.replace_exit(self.instead_of_exit(position), step.condition)
            return
        lowered = self.lowered.get(position)
        piece = self.encoded[lowered.request] if lowered else None
        if is_probed:
            self.trap(Trap.PROBE, position)
        if not lowered or not isinstance(piece, bytes):
            self.it_conditions = []
            if isinstance(piece, NoEncoding):
                self.image.refused[position] = piece
            self.control_step(position, step)
            self.it_conditions = []
            return
        if lowered.borrowed:
            self.image.borrowed[position] = lowered
            self.trap(Trap.BORROW, position)
        access = self.manner_of_access(position) if step.loads or step.stores else None
        if step.flow is not NEXT:
            self.trap(Trap.LEAVING, position, step.condition)
        elif access:
            self.trap(access, position, step.condition)
        if lowered.literal:
            self.literal_load(position, piece, lowered)
        else:
            self.put(position, piece, lowered.condition)
        if step.flow is not NEXT or step.flags_written:
            self.it_conditions = []
        if access and step.flow is NEXT:
            self.trap(Trap.ACCESSED, position)
        if lowered.borrowed:
            self.trap(Trap.GIVE_BACK, position)

    def lay_out(
        self, positions: list[int], probes: Collection[int], checkpoints: Collection[int]
    ) -> AssembledCode:
        image, code = self.image, self.code
        labels = {*self.program.starts.values(), *checkpoints} if self.is_thumb else ()
        expected = None
        for position in positions:
            if position != expected and expected is not None:
                self.trap(Trap.HALT, -1)
            if position in labels or position != expected:
                self.it_conditions = []
            image.entries[position] = len(code)
            if position in checkpoints:
                self.trap(Trap.CHECKPOINT, position)
                image.starts[position] = len(code)
            if position == self.disturbed:
                self.trap(Trap.ARM_DISTURBANCE, position, self.program.steps[position].condition)
            self.step(position, is_probed=position in probes)
            if position == self.disturbed:
                self.trap(Trap.DISTURB, position)
            expected = position + 1
        elsewhere = len(code)
        self.trap(Trap.HALT, -1)
        for offset, target, condition in self.branches:
            distance = image.entries.get(target, elsewhere) - offset
            code[offset : offset + 4] = self.encode_branch(distance, condition)
        return image


def assemble(
    program: Program,
    *,
    only: Collection[int] | None = None,
    probes: Collection[int] = (),
    checkpoints: Collection[int] = (),
    with_traps: bool = True,
    disturbed: int = -1,
    instead_of_exit: Callable[[int], bytes] | None = None,
) -> AssembledCode:
    """Code for all positions, or `only` for some. A run may start at a block or a checkpoint."""
    positions = list(range(len(program.steps))) if only is None else sorted(only)
    assembler = _Assembler(program, positions, with_traps=with_traps)
    assembler.instead_of_exit, assembler.disturbed = instead_of_exit, disturbed
    return assembler.lay_out(positions, probes, checkpoints)
