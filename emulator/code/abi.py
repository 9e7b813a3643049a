"""Which registers the world outside a function can see."""

from backend.mir.model import Function
from backend.mir.operands import RENAMABLE
from emulator.code.step import Step
from isa.registers import CALLEE_SAVED, CORE_UNITS, FLOAT_UNITS, LR, PC, SP, units, units_of
from isa.row import CALL, OPAQUE, Flow

EVERYTHING = CORE_UNITS & ~PC | FLOAT_UNITS
_ARGUMENTS = units_of("r0 r1 r2 r3")
_BANKED = units_of("r8 r9 r10 r11 r12")
_UPPER_HALF = units_of("q8 q9 q10 q11 q12 q13 q14 q15")
FLOAT_CONTROL = units("fpscr_rm")


class Abi:
    def __init__(self, function: Function) -> None:
        self.function = function
        self.callee_saved = CALLEE_SAVED & ~(units("r9") if function.target.is_r9_scratch else 0)
        self.callee_saved |= function.frame.restored_units & ~LR

    @property
    def float_units(self) -> int:
        """Those that the core has. A register mask names all that any core may."""
        said = [each for each in self.function.target.features.split(",") if each[1:] == "d32"]
        return FLOAT_UNITS & ~(_UPPER_HALF if said[-1:] == ["-d32"] else 0)

    def seen_after(self, step: Step) -> int:
        """Once this step has left the function."""
        if step.op.row.returns_from_exception:  # to code that has an `lr` of its own
            return EVERYTHING & ~(LR | (_BANKED if self.function.target.is_fast_interrupt else 0))
        if step.op.opcode == "tBX" and self.function.frame.saved_units & LR:
            # Thumb-1 returns so, having popped the address elsewhere.
            is_listed = not _is_hand_written(self.function)
            return self.callee_saved | SP | step.declared_reads if is_listed else EVERYTHING & ~LR
        if step.flow in (Flow.JUMP, OPAQUE):
            return EVERYTHING | (FLOAT_CONTROL if step.op.row.is_non_secure else 0)
        if step.op.row.is_non_secure:  # which clears `r12` and FPSCR's flags, even if saved
            return self.callee_saved & ~units("r12") | SP | step.declared_reads | FLOAT_CONTROL
        if step.flow is Flow.TRAP:
            return 0
        return_address = LR if step.flow is Flow.TAIL_CALL else 0
        return self.callee_saved | SP | step.declared_reads | return_address

    def restored_at(self, step: Step) -> int:
        """What an epilogue that is yet to be written would put back when this step leaves."""
        returns = step.flow in (Flow.RETURN, Flow.TAIL_CALL) or step.op.row.returns_from_exception
        if not returns or step.loads:
            return 0
        if step.flow is Flow.JUMP:
            return CORE_UNITS & ~(PC | (_BANKED if self.function.target.is_fast_interrupt else 0))
        return self.seen_after(step) & ~(step.declared_reads | FLOAT_CONTROL) | SP | LR

    def perhaps_seen_at(self, step: Step) -> int:
        """What the author of hand-written MIR may have forgotten to declare as used."""
        if step.flow in (Flow.RETURN, CALL, Flow.TAIL_CALL) and (doubtful := step.doubtful_reads):
            return doubtful
        declared = step.declared_reads & ~(SP | LR)
        if declared or step.flow not in (Flow.RETURN, CALL, Flow.TAIL_CALL):
            return 0
        if step.op.clobbers or not _is_hand_written(self.function):
            return 0
        return units("r0") if step.flow is Flow.RETURN else _ARGUMENTS


def _is_hand_written(function: Function) -> bool:
    """A dump has no header, and llc prints keys and marks that nobody writes."""
    if not function.header or "frameInfo:" in function.header:
        return False
    operands = (each for one in function.instructions() for each in one.op.operands)
    return not any(each.flags & RENAMABLE for each in operands)
