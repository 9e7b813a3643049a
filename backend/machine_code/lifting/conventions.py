"""Declare the arguments of calls and the results of returns, which machine code does not state.

Where no signature is known, a register is an argument or a result if it is `r0`, or if the code
sets it and never reads it. One that only may be is declared as a `debug-use`: if the sides differ
there, the verdict is `unknown`.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from backend.machine_code.instructions.operations import FLAGS, implicit
from backend.machine_code.lifting.dataflow import Dataflow, Holding
from backend.machine_code.lifting.items import Item
from backend.machine_code.lifting.walk import Walk
from backend.machine_code.provenance import Provenance
from backend.machine_code.signatures import (
    ARGUMENTS,
    CORE_ARGUMENTS,
    FLOAT_ARGUMENTS,
    Signature,
    spelled,
)
from backend.mir.instruction import Operation
from backend.mir.operands import DEAD, DEBUG_USE, DEF, Operand
from isa.registers import (
    CALLEE_SAVED,
    CORE_UNITS,
    CPSR,
    FLOAT_UNITS,
    LR,
    PC,
    SP,
    names_of,
    units,
    units_of,
)
from isa.row import CALL, Flow

SCRATCH = (CORE_UNITS | FLOAT_UNITS) & ~(CALLEE_SAVED | SP | PC)
_R0, _D0 = units("r0"), units("d0")
_NO_RESULTS = units_of("r2 r3 r12")  # so to read one after a call is to rely on the callee
_FIRST_FLOATS = units("q0")
_MOST_NAMED = 4


class Callee(NamedTuple):
    """What is known of one."""

    signature: Signature = Signature()
    clobbers: int = SCRATCH
    reads: int = 0  # surely, by its own code
    may_read: int | None = None  # None unless all its code is known


def _up_to_the_last(mask: int, bank: int) -> int:
    return (1 << (mask & bank).bit_length()) - 1 & bank


def _guessed_arguments(state: Holding, callee: Callee) -> tuple[int, int]:
    """Those that are sure, and those that are doubtful."""
    sure = _R0 | state.just_set & ARGUMENTS | callee.reads
    sure |= _up_to_the_last(sure, CORE_ARGUMENTS) & ~state.written
    doubtful = state.spare & ARGUMENTS | _up_to_the_last(sure | state.spare, CORE_ARGUMENTS)
    doubtful |= _up_to_the_last(sure | state.spare, FLOAT_ARGUMENTS) | _FIRST_FLOATS
    is_next = True
    for unit in (1 << number for number in range(4)):
        if not unit & (sure | doubtful):
            if not unit & state.held or (unit & state.written and not is_next):
                break
            is_next &= bool(unit & state.written)
            doubtful |= unit
    return sure, doubtful


def _arguments(state: Holding, callee: Callee) -> tuple[int, int]:
    known = callee.signature.arguments
    sure, doubtful = _guessed_arguments(state, callee)
    if known is not None and callee.signature.is_variadic:
        sure, doubtful = (sure | known) & CORE_ARGUMENTS, doubtful & CORE_ARGUMENTS
    elif known is not None:
        sure, doubtful = known, 0
    if callee.may_read is not None and callee.signature.source != "--signature":
        sure, doubtful = sure & (callee.may_read | _R0), callee.may_read
    tests_flags = CPSR * bool(callee.reads & FLAGS)
    return sure & state.held | tests_flags, doubtful & state.held & ~sure


@lru_cache(maxsize=1 << 12)
def _mask(clobbers: int) -> Operand:
    if clobbers == SCRATCH:
        return Operand("m", "csr_aapcs")
    kept = names_of((CORE_UNITS | FLOAT_UNITS) & ~(clobbers | SP | PC))
    return Operand("m", f"CustomRegMask({','.join('$' + each for each in kept)})")


@lru_cache(maxsize=1 << 14)
def _declaring(op: Operation, sure: int, doubtful: int, clobbers: int) -> Operation:
    declared = [_mask(clobbers), *implicit(LR, DEF | DEAD), *implicit(SP)] if clobbers else []
    return op.with_operands(
        [*op.operands, *declared, *implicit(sure), *implicit(doubtful, DEBUG_USE)]
    )


@lru_cache(maxsize=1 << 16)
def _with_dead_flags(op: Operation) -> Operation:
    return op.with_operands(
        [e.flagged(add=DEAD) if e.units == CPSR and e.flags & DEF else e for e in op.operands]
    )


class Conventions:
    def __init__(
        self, walk: Walk, callee_of: Callable[[Item], Callee], provenance: Provenance
    ) -> None:
        self.walk, self.callee_of, self.provenance = walk, callee_of, provenance
        self.flow = Dataflow(walk, lambda item: callee_of(item).clobbers)
        flows = [each.op and each.op.flow for each in self.flow.items]
        self.calls = [at for at, each in enumerate(flows) if each in (CALL, Flow.TAIL_CALL)]
        self.returns = [at for at, each in enumerate(flows) if each is Flow.RETURN]
        self.live = self.flow.live_after({})
        self.ops = [each.op for each in self.flow.items]
        for at, op in enumerate(self.ops):
            if op and op.row.sets_flags_outside_it and op.defs & CPSR and not self.live[at] & FLAGS:
                self.ops[at] = _with_dead_flags(op)

    def _declare(self, at: int, sure: int, doubtful: int) -> None:
        item, op = self.flow.items[at], self.ops[at]
        assert op
        clobbers = self.callee_of(item).clobbers if op.flow is CALL else 0
        if item.callee in self.walk.image.routines and self.live[at] & _NO_RESULTS:
            self.provenance.data[f"what {item.callee} leaves alone"] = spelled(
                _NO_RESULTS & ~clobbers
            )
        self.ops[at] = _declaring(op, sure, doubtful, clobbers)

    def declare_as_result(self, results: int) -> None:
        """The original says what must be equal. This side only has to keep all that it may name."""
        for at in self.calls:
            tests_flags = CPSR * bool(self.callee_of(self.flow.items[at]).reads & FLAGS)
            self._declare(at, ARGUMENTS | units("r12") | tests_flags, 0)
        for at in self.returns:
            self._declare(at, results, 0)

    def declare(self, signature: Signature) -> None:
        flow, passed = self.flow, {}
        guessed: dict[str, int] = {}
        for at, state in (flow.holdings(self.live, self.calls) if self.calls else {}).items():
            item = flow.items[at]
            callee = self.callee_of(item)
            if signature.arguments is not None and not signature.is_variadic:
                state = self._less_what_was_never_given(at, state, signature.arguments)
            sure, doubtful = _arguments(state, callee)
            doubtful |= self.live[at] & _NO_RESULTS & callee.clobbers & state.held & ~sure
            if item.callee.startswith(".L"):  # a label that the listing leaves out
                doubtful = SCRATCH & ~(sure | LR)
            self._declare(at, sure, doubtful)
            passed[at] = sure | doubtful & state.spare
            if callee.signature.arguments is None and callee.may_read is None:
                name = item.callee or "an indirect callee"
                guessed[name] = guessed.get(name, 0) | sure
        results, doubtful = (
            (signature.results, 0) if signature.results is not None else self._results(passed)
        )
        for at in self.returns:
            self._declare(at, results, doubtful)
        assumed = [f"the result is in {spelled(results)}"] * bool(
            signature.results is None and self.returns
        )
        assumed += [f"{name} takes {spelled(mask)}" for name, mask in guessed.items()][:_MOST_NAMED]
        assumed += ["and so on"] * (len(guessed) > _MOST_NAMED)
        self.provenance.assumption = "; ".join(assumed)

    def _less_what_was_never_given(self, at: int, state: Holding, given: int) -> Holding:
        results = units_of("r0 r1 q0") * any(each != at for each in self.calls)
        return state._replace(held=state.held & (~ARGUMENTS | state.written | given | results))

    def _results(self, passed: dict[int, int]) -> tuple[int, int]:
        live = self.flow.live_after(passed) if passed else self.live
        spare = written = 0
        for state in self.flow.holdings(live, self.returns).values():
            spare, written = spare | state.spare, written | state.written
        if self.walk.routine.name.startswith("OUTLINED_FUNCTION"):
            return _R0, SCRATCH & ~(_R0 | LR)
        if self.walk.runs_out:
            return _R0 | spare & SCRATCH & ~LR, written & SCRATCH & ~(_R0 | spare | LR)
        results = spare & ARGUMENTS
        if results & FLOAT_ARGUMENTS and not results & CORE_ARGUMENTS:
            return results, (_R0 | _D0) & ~results
        return results | _R0, _D0 & ~results
