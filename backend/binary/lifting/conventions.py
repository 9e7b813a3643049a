"""Declare the arguments of calls and the results of returns, which machine code does not state.

A register that only may be one (see `guesses`) is declared as a `debug-use`.
"""

from collections.abc import Callable, Container
from functools import lru_cache

from backend.binary.instructions.operations import FLAGS, implicit
from backend.binary.lifting import guesses
from backend.binary.lifting.callees import Callee
from backend.binary.lifting.dataflow import EVERYTHING, Dataflow, Holding
from backend.binary.lifting.guesses import R0, R1, SCRATCH, Guess
from backend.binary.lifting.items import Item
from backend.binary.lifting.walk import Walk
from backend.binary.provenance import Provenance
from backend.binary.signatures import ARGUMENTS, CORE_ARGUMENTS, Signature, spelled
from backend.mir.instruction import Operation
from backend.mir.operands import DEAD, DEBUG_USE, DEF, Operand
from isa.conditions import AL
from isa.registers import CORE_UNITS, CPSR, FLOAT_UNITS, LR, PC, SP, names_of, units, units_of
from isa.row import CALL, Flow

_NO_RESULTS = units_of("r2 r3 r12")  # so to read one after a call is to rely on the callee
_USUAL_RESULTS = units_of("r0 d0 lr")
_MOST_NAMED = 4


def _arguments(state: Holding, callee: Callee) -> Guess:
    known = callee.signature.arguments
    sure, doubtful = guesses.arguments(state, callee.reads)
    if known is not None and callee.signature.is_variadic:
        sure, doubtful = (sure | known) & CORE_ARGUMENTS, doubtful & CORE_ARGUMENTS
    elif known is not None:
        sure, doubtful = known, 0
    if callee.may_read is not None and callee.signature.source != "--signature":
        sure, doubtful = sure & (callee.may_read | R0), callee.may_read
    doubtful |= callee.borrows * (callee.signature.arguments is None)
    tests_flags = CPSR * bool(callee.reads & FLAGS)
    return Guess(sure & state.held | tests_flags, doubtful & state.held & ~sure)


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
        self.results = 0  # sure or doubtful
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
        states = flow.holdings(self.live, self.calls) if self.calls else {}
        # What one call shows of a callee holds for the others.
        take_r0 = {
            flow.items[at].callee for at, e in states.items() if guesses.sure_arguments(e, 0) & R0
        }
        for at, state in states.items():
            item = flow.items[at]
            callee = self.callee_of(item)
            if item.callee and item.callee in take_r0:
                callee = callee._replace(reads=callee.reads | R0)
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
                guessed[name] = guessed.get(name, 0) | sure | doubtful & R0
        stated = signature.results
        results, doubtful = self._results(passed) if stated is None else (stated, 0)
        for at in self.returns:
            self._declare(at, results, doubtful)
        self.results = results | doubtful if self.returns else EVERYTHING
        named = spelled(results or doubtful & (R0 | R1))
        assumed = [f"{'the' if results else 'any'} result is in {named}"]
        assumed *= bool(stated is None and self.returns)
        assumed += [f"{name} takes {spelled(mask)}" for name, mask in guessed.items()][:_MOST_NAMED]
        assumed += ["and so on"] * (len(guessed) > _MOST_NAMED)
        self.provenance.assumption = "; ".join(assumed)

    def taken_from(self, known: Container[str]) -> dict[str, int]:
        """What it reads after calls that these callees set, beyond the usual results."""
        flow, taken = self.flow, dict[str, int]()
        unusual = {
            at: flow.clobbers[at] & ~_USUAL_RESULTS
            for at in self.calls
            if flow.items[at].callee in known
        }
        if any(self.live[at] & mask for at, mask in unusual.items()):
            live = flow.live_after({}, surely=True)
            for at, mask in unusual.items():
                if read := live[at] & mask & EVERYTHING | CPSR * self._tests_flags_after(at):
                    taken[flow.items[at].callee] = taken.get(flow.items[at].callee, 0) | read
        return taken

    def _tests_flags_after(self, at: int) -> bool:
        """Liveness will not do: a shift by a register seems to read the carry that it may keep."""
        flow = self.flow
        while flow.successors[at][:1] == [at + 1]:
            at += 1
            if flow.items[at].condition != AL:
                return True
            if (flow.accesses[at].writes | flow.clobbers[at]) & FLAGS:
                break
        return False

    def _less_what_was_never_given(self, at: int, state: Holding, given: int) -> Holding:
        results = units_of("r0 r1 q0") * any(each != at for each in self.calls)
        return state._replace(held=state.held & (~ARGUMENTS | state.written | given | results))

    def _results(self, passed: dict[int, int]) -> Guess:
        if self.walk.routine.name.startswith("OUTLINED_FUNCTION"):
            return Guess(0, SCRATCH & ~LR)
        live = self.flow.live_after(passed) if passed else self.live
        return guesses.results(self.flow, live, self.returns, is_fragment=self.walk.runs_out)
