"""The verifier: do a function's annotations agree with its instructions?

Checked: control flow, liveness, encodings, the stack frame, the reach of branches and, with virtual
registers, SSA form. Each set of rules has a module of its own. Not checked: debug information.
"""

from collections.abc import Container, Mapping
from functools import partial

from backend.mir.instruction import Operation
from backend.mir.model import Function
from backend.verify.edge_rules import control_flow_faults
from backend.verify.encoding_rules import encoding_faults
from backend.verify.faults import BAD_LIVENESS, UNENCODABLE, Fault
from backend.verify.frame_rules import frame_faults
from backend.verify.it_rules import must_keep_it_blocks
from backend.verify.landing_pad_rules import landing_faults, lost_landings
from backend.verify.liveness_rules import liveness_faults, reserved_registers
from backend.verify.monitor_rules import monitor_faults
from backend.verify.preexisting import new_faults
from backend.verify.range_rules import range_faults
from backend.verify.signing_rules import signing_faults
from backend.verify.ssa_rules import SsaRules
from backend.verify.vector_rules import has_vpt_blocks, vector_faults
from isa.registers import CPSR, EVERY_UNIT, RESERVED
from isa.table import row_for


def verify(
    function: Function,
    ssa_rules: type[SsaRules] = SsaRules,
    *,
    needs_it_blocks: bool = False,
    needs_vpt_blocks: bool = False,
    excused: Container[Operation] = (),
) -> list[Fault]:
    operations = function.operations()
    opcodes = {each.opcode for each in operations}
    faults = [
        *control_flow_faults(function),
        *encoding_faults(function, needs_it_blocks=needs_it_blocks, excused=excused),
        *range_faults(function, opcodes),
        *frame_faults(function, operations),
        *landing_faults(function, opcodes),
        *signing_faults(function, opcodes),
        *vector_faults(function, opcodes, needs_vpt_blocks=needs_vpt_blocks),
    ]
    if function.tracks_liveness:
        faults += _unless_reserved(list(liveness_faults(function)), function)
    if function.is_ssa and function.has_virtual_registers:
        faults += ssa_rules(function).faults()
    return faults


def introduced_faults(
    before: Function, after: Function, outlined: Mapping[str, Function] | None = None
) -> list[Fault]:
    """The faults of `after` that it did not take over from `before`.

    `outlined` holds, by name, the outliner's functions that either may call.
    """
    needs_it_blocks = must_keep_it_blocks(before, after)
    old_operations = before.operations()
    old_opcodes = {each.opcode for each in old_operations}
    excused = old_operations if before.target == after.target else set()
    needs_vpt_blocks = before.awaits_vpt_blocks or has_vpt_blocks(old_opcodes)
    check = partial(verify, needs_it_blocks=needs_it_blocks, needs_vpt_blocks=needs_vpt_blocks)
    faults = check(after, excused=excused)
    if any(each.kind == UNENCODABLE for each in faults):
        faults = check(after)  # since all of them are weighed against the original's
    faults = _unless_reserved(faults, before)
    if after.frame.awaits_prologue and before.has_virtual_registers:
        # The allocator may leave an odd pair, which is split only after the prologue is made.
        faults = [each for each in faults if not (each.tolerated and each.kind == UNENCODABLE)]
    if not before.tracks_liveness:
        faults = [fault for fault in faults if fault.kind != BAD_LIVENESS]
    if faults:
        old = verify(before, needs_it_blocks=needs_it_blocks and before.has_it_blocks)
        faults = new_faults(before, old, after, faults)
    if any(fault.op for fault in faults):
        known = {_what_it_keeps(each.op) for each in before.instructions()}
        faults = [each for each in faults if not each.op or _what_it_keeps(each.op) not in known]
    if any(row_for(each).is_non_secure for each in old_opcodes):
        from backend.verify.secrecy_rules import new_leaks

        faults += new_leaks(before, after, outlined or {})
    return [
        *faults,
        *lost_landings(before, after, old_opcodes),
        *monitor_faults(before, after, old_opcodes),
    ]


def _what_it_keeps(op: Operation) -> tuple[int, int, int]:
    written = op.defs & EVERY_UNIT & ~(RESERVED | CPSR)
    return op.condition, written, op.uses & written


def _unless_reserved(faults: list[Fault], function: Function) -> list[Fault]:
    reserved = reserved_registers(function) if faults else set()
    return [fault for fault in faults if fault.register not in reserved]
