"""Which instructions of one side are expanded. That can depend on what the pass has done."""

from functools import cached_property
from typing import TYPE_CHECKING

from backend.mir.instruction import Instruction, Operation
from backend.mir.model import Function
from emulator.code.expansions import flag_copies, hardware_loops, protection, pseudos
from emulator.code.outlined import body_for
from isa.row import NO_CODE, Flow

if TYPE_CHECKING:
    from emulator.code.program import Program

_PROTECTION = protection.LANDINGS | protection.SIGNINGS
# Nothing else is ever expanded, but calls to outlined code.
FLOWS = (NO_CODE, Flow.JUMP)
OPCODES = {*pseudos.SWAPS, *_PROTECTION, *hardware_loops.STEPS, "tBfar", "LOAD_STACK_GUARD", "COPY"}


class Expander:
    def __init__(self, program: "Program", before: Function, after: Function) -> None:
        self._program, self._before, self._after = program, before, after

    def steps_for(self, instruction: Instruction) -> list[Instruction] | None:
        program, op = self._program, instruction.op
        if op.flow is NO_CODE:
            moves = "ADJCALLSTACK" in op.opcode and op.values[0] and program.stack.moves_for_calls
            return pseudos.stack_adjustment(op, is_thumb=program.is_thumb) if moves else None
        if op.flow is Flow.JUMP:
            return pseudos.exception_return(op)
        if op.opcode not in OPCODES:
            return body_for(op, program.outlined, self._before) if program.outlined else None
        if op.opcode == "COPY":
            move = flag_copies.copies_flags(op) and self._flag_move
            return flag_copies.expanded(op, move) if move else None
        if op.opcode == "LOAD_STACK_GUARD":
            return pseudos.stack_guard(instruction, program.function.target)
        if op.opcode == "tBfar":
            return pseudos.far_branch(instruction)
        if op.opcode in _PROTECTION:
            return protection.expanded(op, self._protection_added)
        if op.opcode in hardware_loops.STEPS:
            return hardware_loops.expanded(op, trusts_the_count=self._gets_hardware_loops)
        return None if "v" in op.kinds else pseudos.swap_loop(op, is_thumb=program.is_thumb)

    def only_copies_flags(self, op: Operation) -> bool:
        """Then it is no event."""
        return flag_copies.moves_flags(op) and bool(self._flag_move)

    @cached_property
    def _flag_move(self) -> Operation | None:
        return flag_copies.move_made_by(self._before, self._after)

    @cached_property
    def _protection_added(self) -> frozenset[str]:
        return protection.added_by(self._before, self._after)

    @cached_property
    def _gets_hardware_loops(self) -> bool:
        opcodes = (each.op.opcode for each in self._after.instructions())
        return not self._program.is_result and "t2LEUpdate" in opcodes
