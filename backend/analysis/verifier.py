"""The verifier: do a function's annotations agree with its instructions?

Checked: control flow, liveness, encodings and, with virtual registers, SSA form. Each set of rules
has a module of its own. Not checked: register classes, stack frames and debug information.
"""

from backend.analysis.edge_rules import control_flow_faults
from backend.analysis.encoding_rules import encoding_faults
from backend.analysis.faults import BAD_LIVENESS, Fault
from backend.analysis.liveness_rules import liveness_faults, reserved_registers
from backend.analysis.ssa import SsaRules
from backend.mir.instruction import Operation
from backend.mir.model import Function
from isa.registers import CPSR, RESERVED


def verify(function: Function, ssa_rules: type[SsaRules] = SsaRules) -> list[Fault]:
    faults = [*control_flow_faults(function), *encoding_faults(function)]
    if function.tracks_liveness:
        faults += _unless_reserved(list(liveness_faults(function)), function)
    if function.is_ssa and function.has_virtual_registers:
        faults += ssa_rules(function).faults()
    return faults


def introduced_faults(before: Function, after: Function) -> list[Fault]:
    """The faults of `after` of which `before` has no like."""
    faults = _unless_reserved(verify(after), before)
    if after.has_it_blocks and not before.has_it_blocks:
        faults += [e for e in encoding_faults(after, needs_it_blocks=True) if e not in faults]
    inherited = {fault.rule for fault in verify(before)} if faults else set()
    if not before.tracks_liveness:
        faults = [fault for fault in faults if fault.kind != BAD_LIVENESS]
    faults = [fault for fault in faults if fault.rule not in inherited]
    if any(fault.op for fault in faults):
        known = {_what_it_keeps(each.op) for each in before.instructions()}
        return [fault for fault in faults if not fault.op or _what_it_keeps(fault.op) not in known]
    return faults


def _what_it_keeps(op: Operation) -> tuple[int, int, int]:
    written = op.defs & ~(RESERVED | CPSR)
    return op.condition, written, op.uses & written


def _unless_reserved(faults: list[Fault], function: Function) -> list[Fault]:
    reserved = reserved_registers(function) if faults else set()
    return [fault for fault in faults if fault.register not in reserved]
