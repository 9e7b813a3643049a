"""Which registers most likely carry arguments and results, where no signature says.

A guess lets a difference in those registers be reported as a fault. It never lets one in any other
register pass.
"""

from backend.binary.lifting.register_flow import Holding, RegisterFlow
from backend.binary.signatures import ARGUMENTS, CORE_ARGUMENTS, FLOAT_ARGUMENTS
from isa.registers import CALLEE_SAVED, CORE_UNITS, FLOAT_UNITS, LR, PC, SP, units, units_of
from isa.row import CALL, OPAQUE, Flow

SCRATCH = (CORE_UNITS | FLOAT_UNITS) & ~(CALLEE_SAVED | SP | PC)
R0, R1 = units("r0"), units("r1")
_SELDOM_RESULTS = units_of("r2 r3")


def arguments(state: Holding, read_by_callee: int) -> int:
    """Those that it sets and never reads, and those below them that it hands on untouched."""
    likely = state.just_set & ARGUMENTS | read_by_callee
    if core := likely & CORE_ARGUMENTS:
        likely |= R0 | (1 << core.bit_length()) - 1 & ~state.written
    return likely


def _is_there_for_r0(flow: RegisterFlow) -> bool:
    """Whether it has no other effect, and is no loop that only waits."""
    computes = False
    for item, (reads, writes) in zip(flow.items, flow.accesses, strict=True):
        if not (op := item.op):
            continue
        row = op.row
        acts = row.ordered or op.flow in (CALL, Flow.TAIL_CALL, OPAQUE)
        if acts or (row.stores and not reads & SP) or writes & FLOAT_ARGUMENTS:
            return False
        # A delay counts by a constant, and a poll loads through a pointer that stays.
        computes |= bool(writes & R0 and reads & (R0 if row.loads else CORE_UNITS & ~R0))
    return computes or not any(to <= at for at, each in enumerate(flow.successors) for to in each)


def loaded_for_nothing(flow: RegisterFlow, live: list[int]) -> int:
    """Drivers read a device's register only to clear it."""
    found = 0
    for at, item in enumerate(flow.items):
        if item.op and item.op.row.loads and not item.place:
            found |= flow.accesses[at].writes & ~live[at]
    return found


def results(flow: RegisterFlow, live: list[int], spare: int, *, is_fragment: bool) -> int:
    """`live` counts the arguments of calls as read, and `spare` is what no return path reads."""
    if is_fragment:
        likely = spare & SCRATCH & ~LR
    else:
        likely = spare & ARGUMENTS & ~(_SELDOM_RESULTS & loaded_for_nothing(flow, live))
    if likely & R1 or (not likely and _is_there_for_r0(flow)):
        likely |= R0
    return likely
