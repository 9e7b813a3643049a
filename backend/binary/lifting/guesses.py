"""Which registers carry arguments and results, where no signature says.

A register is *sure* to if the code sets it and never reads it. One that only may is *doubtful*:
sides that differ in it are neither proved nor blamed.
"""

import re
from typing import NamedTuple

from backend.binary.instructions.operations import FLAGS
from backend.binary.lifting.dataflow import EVERYTHING, Dataflow, Holding
from backend.binary.signatures import ARGUMENTS, CORE_ARGUMENTS, FLOAT_ARGUMENTS
from isa.registers import CALLEE_SAVED, CORE_UNITS, CPSR, FLOAT_UNITS, LR, PC, SP, units, units_of
from isa.row import CALL, OPAQUE, Flow

SCRATCH = (CORE_UNITS | FLOAT_UNITS) & ~(CALLEE_SAVED | SP | PC)
R0, R1 = units("r0"), units("r1")
_D0, _FIRST_FLOATS = units("d0"), units("q0")
_SELDOM_RESULTS = units_of("r2 r3")
_CARRIES = re.compile(r"(t2?)?(ADC|SBC|RSC).*")


class Guess(NamedTuple):
    sure: int
    doubtful: int


def _up_to_the_last(mask: int, bank: int) -> int:
    return (1 << (mask & bank).bit_length()) - 1 & bank


def sure_arguments(state: Holding, read_by_callee: int) -> int:
    sure = state.just_set & ARGUMENTS | read_by_callee
    sure |= R0 * bool(sure & CORE_ARGUMENTS)
    return sure | _up_to_the_last(sure, CORE_ARGUMENTS) & ~state.written


def arguments(state: Holding, read_by_callee: int) -> Guess:
    sure = sure_arguments(state, read_by_callee)
    doubtful = R0 | state.spare & ARGUMENTS | state.just_set & EVERYTHING & ~LR
    doubtful |= _up_to_the_last(sure | state.spare, CORE_ARGUMENTS)
    doubtful |= _up_to_the_last(sure | state.spare, FLOAT_ARGUMENTS) | _FIRST_FLOATS
    is_next = True
    for unit in (1 << number for number in range(4)):
        if not unit & (sure | doubtful):
            if not unit & state.held or (unit & state.written and not is_next):
                break
            is_next &= bool(unit & state.written)
            doubtful |= unit
    return Guess(sure, doubtful)


def _is_there_for_r0(flow: Dataflow) -> bool:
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


def _sets_an_upper_half(flow: Dataflow, live: list[int]) -> bool:
    """Whether `r1` gets one, as from `adc`, `umull` or `ldrd r0, r1`."""
    for at, item in enumerate(flow.items):
        writes = flow.accesses[at].writes
        if item.op and writes & R1 and not writes & SP:
            is_a_comparison = writes & live[at] & FLAGS and not live[at] & R1
            if writes & R0 or (_CARRIES.fullmatch(item.op.opcode) and not is_a_comparison):
                return True
    return False


def _loaded_for_nothing(flow: Dataflow, live: list[int]) -> int:
    """Drivers read a device's register only to clear it."""
    found = 0
    for at, item in enumerate(flow.items):
        if item.op and item.op.row.loads and not item.place:
            found |= flow.accesses[at].writes & ~live[at]
    return found


def results(flow: Dataflow, live: list[int], returns: list[int], *, is_fragment: bool) -> Guess:
    """`live` counts the arguments of calls as read."""
    states = flow.holdings(live, returns).values()
    spare = written = 0
    for state in states:
        spare, written = spare | state.spare, written | state.written
    if is_fragment:
        sure, doubtful = spare & SCRATCH & ~LR, R0 | written & SCRATCH & ~LR
    else:
        unclear = spare & _SELDOM_RESULTS and _SELDOM_RESULTS & _loaded_for_nothing(flow, live)
        sure, doubtful = spare & ARGUMENTS & ~unclear, R0 | _D0 | unclear
    doubtful |= CPSR * bool(spare & FLAGS)
    if sure & R1 or (not sure and _is_there_for_r0(flow)):
        sure |= R0
    # What a callee gives, and the function hands on untouched, may have 64 bits.
    hands_on = any(flow.clobbers) and any(not each.written & (R0 | R1) for each in states)
    if hands_on or (written & R1 and _sets_an_upper_half(flow, live)):
        doubtful |= R1
    return Guess(sure, doubtful & ~sure)
