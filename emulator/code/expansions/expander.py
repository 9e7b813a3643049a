"""Which instructions are expanded. That can depend on what the pass has done."""

from collections.abc import Mapping
from functools import cached_property

from backend.mir.instruction import Instruction, Operation
from backend.mir.model import Function
from emulator.code.expansions import (
    Expansions,
    flag_copies,
    float_state,
    hardware_loops,
    protection,
    pseudos,
    security,
)
from emulator.code.layout import stacks_of
from emulator.code.outlined import DEEPEST_PUSH, body_for
from emulator.code.stack import Stack
from isa.conditions import AL
from isa.families.system import moves_flags
from isa.row import NO_CODE, Flow

_PROTECTION = protection.LANDINGS | protection.SIGNINGS
_OPCODES = frozenset(
    {*pseudos.SWAPS, *_PROTECTION, *protection.COMBINED, *hardware_loops.STEPS}
    | {"tBfar", "tBXNS_RET", "LOAD_STACK_GUARD"}
)


class Expander:
    """For both sides of a pair. A side is False for the original, and True for the result."""

    def __init__(self, before: Function, after: Function, outlined: Mapping[str, Function]) -> None:
        self.sides, self.outlined = (before, after), outlined
        self._opcodes = before.opcodes(), after.opcodes()
        self._flag_move = flag_copies.move_made_by(before, after, self._opcodes[1])
        self._security_added = security.added_by(*self._opcodes)
        self._candidates = _OPCODES | {"COPY"} if self._flag_move else _OPCODES
        self._candidates |= self._security_added & security.EXPANDED
        self.saves_float_state = "VMSR" in self._opcodes[1] and float_state.is_saved_by(
            before, after
        )
        self._candidates |= float_state.EXPANDED if self.saves_float_state else frozenset()
        self._has_virtual_registers = before.has_virtual_registers
        self._inlines_thread_pointer = pseudos.may_merge_thread_pointers(before, self._opcodes[0])
        has_gained_a_frame = after.frame.is_laid_out and not before.frame.is_laid_out
        self._inlines_probes = has_gained_a_frame and "windows" in before.target.triple
        self._candidates |= {"tBL"} if self._inlines_probes else set()
        self._candidates |= pseudos.LITERALS if before.target.has_indirect_symbols else frozenset()

    def blocks_to_look_at(self, side: bool) -> set[int]:
        """Of any other, each instruction is one step, unless `by_context` says otherwise."""
        blocks, candidates, jump = self.sides[side].blocks, self._candidates, Flow.JUMP
        if self.outlined or self._has_virtual_registers:
            return {block.number for block in blocks}
        return {
            block.number
            for block in blocks
            for each in block.instructions
            if (op := each.op).flow is NO_CODE or op.flow is jump or op.opcode in candidates
        }

    @cached_property
    def stacks(self) -> tuple[Stack, Stack]:
        below = DEEPEST_PUSH if self.outlined else 0
        below += security.DEEPEST_PUSH if self.writes_out_non_secure_calls else 0
        above = security.CONTEXT_SIZE if security.SAVE_CONTEXT in self._opcodes[1] else 0
        return stacks_of(*self.sides, pushed_above=above, pushed_below=below)

    @property
    def writes_out_non_secure_calls(self) -> bool:
        return "tBLXNS_CALL" in self._opcodes[0] and "tBLXNSr" in self._opcodes[1]

    def by_context(self, side: bool) -> Expansions:
        """Those that depend on where an instruction stands. An empty one leaves nothing of it."""
        if not any(each.startswith("MVE_V") or "LSTP" in each for each in self._opcodes[side]):
            return {}
        from emulator.code.expansions import vectors

        has_tails = not side and "MVE_LETP" in self._opcodes[1]
        result = self.sides[1] if has_tails else None
        return vectors.expansions_of(self.sides[side], self._opcodes[side], result)

    def steps_for(self, instruction: Instruction, side: bool) -> list[Instruction] | None:
        function, op = self.sides[side], instruction.op
        if op.flow is NO_CODE:
            moves = op.row.marks_call and op.values[0] and self.stacks[side].moves_for_calls
            return pseudos.stack_adjustment(op, function) if moves else None
        if op.flow is Flow.JUMP:
            return pseudos.exception_return(op)
        if op.condition != AL and (copy := pseudos.copy_of_kept_value(op)):
            return [copy, instruction]
        if self._inlines_thread_pointer and pseudos.reads_thread_pointer(op):
            return pseudos.thread_pointer(is_thumb=function.is_thumb)
        if self._inlines_probes and op.opcode == "tBL":
            return pseudos.stack_probe() if op.symbol == "__chkstk" else None
        if op.opcode not in self._candidates:
            body = body_for(op, self.outlined, self.sides[0]) if self.outlined else None
            return body and self._unprotected(body)
        if op.row.is_copy:
            move = flag_copies.copies_flags(op) and self._flag_move
            return flag_copies.expanded(op, move) if move else None
        if op.opcode == "LOAD_STACK_GUARD":
            return pseudos.stack_guard(instruction, function, self._opcodes[1])
        if op.opcode in pseudos.LITERALS:
            return pseudos.darwin_literal(instruction)
        if op.opcode in float_state.EXPANDED:
            is_added = float_state.is_of_the_frame(op)
            return float_state.expanded(op, is_thumb=function.is_thumb) if is_added else None
        if op.opcode == "tBfar":
            return pseudos.far_branch(instruction)
        if op.opcode in security.EXPANDED:
            return security.expanded(op)
        if op.opcode == "tBXNS_RET":
            return [*self._unprotected(security.before_return(self._opcodes[side])), instruction]
        if op.opcode in protection.COMBINED:
            return self._unprotected(protection.parts_of(instruction) or []) or None
        if op.opcode in _PROTECTION:
            return protection.expanded(op, self._protection_added)
        if op.opcode in hardware_loops.STEPS:
            trusts_the_count = not side and "t2LEUpdate" in self._opcodes[1]
            return hardware_loops.expanded(op, trusts_the_count=trusts_the_count)
        return pseudos.swap_loop(op, is_thumb=function.is_thumb)

    def _unprotected(self, code: list[Instruction]) -> list[Instruction]:
        added = self._protection_added
        return [step for each in code for step in protection.expanded(each.op, added) or [each]]

    def is_no_event(self, op: Operation) -> bool:
        """Though it is ordered: it only saves and restores state, or clears it."""
        if self.saves_float_state and float_state.is_of_the_frame(op):
            return True
        if security.is_no_event(op, self._security_added):
            return True
        return moves_flags(op.row, op.values)

    @cached_property
    def _protection_added(self) -> frozenset[str]:
        return protection.added_by(self.sides[0], (self.sides[1], *self.outlined.values()))
