"""Calls and returns to non-secure code, in a pair whose passes write out their pseudos.

What they bring in saves, clears and restores registers. It is no event, since it need only do no
harm. That it clears enough is for `backend.verify.secrecy_rules`.
"""

from backend.mir.instruction import Instruction, Operation
from backend.mir.parse_instruction import parse_instruction
from emulator.code.expansions import ALWAYS
from isa.conditions import AL
from isa.families.security import CONTROL
from isa.row import Flow

_PSEUDOS = frozenset({"tBXNS_RET", "tBLXNS_CALL"})
SAVE_CONTEXT, _RESTORE_CONTEXT = "VSTR_FPCXTNS_pre", "VLDR_FPCXTNS_post"
CONTEXT_SIZE = 4  # which the prologue pushes first, and the frame table leaves out
DEEPEST_PUSH = 32 + 136  # around a call: eight core registers, and all that `vlstm` saves
EXPANDED = frozenset({"t2MRS_M", "INLINEASM"})
_IDLE_MOVE = '&".inst.w 0xeeb00a40"'  # `vmov s0, s0`, for an erratum, where there may be no FPU
_HELPERS = frozenset(
    {"VMRS", "VMSR", "t2MRS_M", "t2MSR_M", "VLSTM", "VLLDM", "VSTR_FPCXTS_pre", "VLDR_FPCXTS_post"}
)


def added_by(old_opcodes: set[str], new_opcodes: set[str]) -> frozenset[str]:
    """The opcodes that the passes have brought in for that."""
    # An entry function saves the context even if it never returns.
    added = (
        frozenset() if _PSEUDOS.isdisjoint(old_opcodes) else _HELPERS & new_opcodes - old_opcodes
    )
    saves_context = SAVE_CONTEXT in new_opcodes - old_opcodes
    if "VLLDM" in added:
        added |= {"INLINEASM"}
    return added | {SAVE_CONTEXT, _RESTORE_CONTEXT} if saves_context else added


def is_no_event(op: Operation, added: frozenset[str]) -> bool:
    """Of the special registers, only the APSR, which is number 0."""
    return op.opcode in added and not op.row.special_register(op.values)


def expanded(op: Operation) -> list[Instruction] | None:
    """Of one of `EXPANDED`. A read of CONTROL gives a word that nothing is known of."""
    if op.flow is Flow.ASM:
        is_idle = op.values[0] == _IDLE_MOVE and not op.defs
        return [parse_instruction(f"$r12 = tMOVr $r12, {ALWAYS}")] if is_idle else None
    if op.row.special_register(op.values) != CONTROL or op.condition != AL or "v" in op.kinds:
        return None
    return [parse_instruction(f"${op.values[0]} = t2MOVi32imm &control_register")]


def before_return(opcodes: set[str]) -> list[Instruction]:
    """What a `tBXNS_RET` undoes of the prologue, in a function with these opcodes."""
    lines = []
    if SAVE_CONTEXT in opcodes:
        lines.append(f"$sp = {_RESTORE_CONTEXT} $sp, {CONTEXT_SIZE}, {ALWAYS}")
    if not {"t2PAC", "t2PACBTI"}.isdisjoint(opcodes):
        lines.append("t2AUT")
    return [*map(parse_instruction, lines)]
