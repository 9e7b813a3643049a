"""Declare the arguments of calls and the results of returns, which machine code does not state.

With no signature, a pass must hold for every signature that fits. So each register that could carry
an argument or a result is declared: as a use if a signature or a guess names it, and otherwise as a
`debug-use`. Sides that differ only in such a *doubtful* register are neither proved nor blamed.
"""

from collections.abc import Callable, Container
from functools import lru_cache
from typing import NamedTuple

from backend.binary.instructions.operations import FLAGS, implicit
from backend.binary.lifting import guesses
from backend.binary.lifting.callees import Callee
from backend.binary.lifting.guesses import R0, SCRATCH
from backend.binary.lifting.items import Item
from backend.binary.lifting.register_flow import EVERYTHING, Holding, RegisterFlow
from backend.binary.lifting.walk import RoutineWalk
from backend.binary.provenance import Provenance
from backend.binary.signatures import ARGUMENTS, CORE_ARGUMENTS, Signature, StatedBy, spelled
from backend.mir.instruction import Operation
from backend.mir.operands import DEAD, DEBUG_USE, DEF, Operand
from isa.conditions import AL
from isa.registers import CORE_UNITS, CPSR, FLOAT_UNITS, LR, PC, SP, names_of, units, units_of
from isa.row import CALL, Flow

_NO_RESULTS = units_of("r2 r3 r12")  # so to read one after a call is to rely on the callee
_STATIC_CHAIN = units("r12")  # of a nested function
_MOST_NAMED = 4


class _Passed(NamedTuple):
    sure: int
    doubtful: int
    is_guessed: bool = False


def _arguments(state: Holding, callee: Callee, signature: Signature, unexplained: int) -> _Passed:
    """`unexplained` are set just before the call, and read by nothing."""
    stated = signature.arguments
    is_open = stated is None or signature.is_variadic
    sure, doubtful = stated or 0, signature.possible_arguments & state.meant | (stated or 0)
    if is_open:
        sure |= guesses.arguments(state, callee.reads) & (CORE_ARGUMENTS if stated else -1)
    if stated is None:
        doubtful |= state.just_set & EVERYTHING & ~LR | state.spare & _STATIC_CHAIN | callee.borrows
    elif signature.source is not StatedBy.USER:
        doubtful |= unexplained
    is_guessed = stated is None or any(e.arguments != stated for e in signature.alternatives)
    if callee.may_read is not None and signature.source is not StatedBy.USER:
        sure &= callee.may_read
        doubtful, is_guessed = callee.may_read & state.meant | callee.borrows, False
    sure &= state.held
    if callee.reads & FLAGS:
        sure |= CPSR
    return _Passed(sure, doubtful & ~sure, is_guessed)


@lru_cache(maxsize=1 << 12)
def call_mask(clobbers: int) -> Operand:
    if clobbers == SCRATCH:
        return Operand("m", "csr_aapcs")
    kept = names_of((CORE_UNITS | FLOAT_UNITS) & ~(clobbers | SP | PC))
    return Operand("m", f"CustomRegMask({','.join('$' + each for each in kept)})")


@lru_cache(maxsize=1 << 14)
def _declaring(op: Operation, sure: int, doubtful: int, clobbers: int) -> Operation:
    declared = [call_mask(clobbers), *implicit(LR, DEF | DEAD), *implicit(SP)] if clobbers else []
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
        self, walk: RoutineWalk, callee_of: Callable[[Item], Callee], provenance: Provenance
    ) -> None:
        self.walk, self.callee_of, self.provenance = walk, callee_of, provenance
        self.flow = RegisterFlow(walk, lambda item: callee_of(item).clobbers)
        flows = [each.op and each.op.flow for each in self.flow.items]
        self.calls = [at for at, each in enumerate(flows) if each in (CALL, Flow.TAIL_CALL)]
        self.returns = [at for at, each in enumerate(flows) if each is Flow.RETURN]
        self.live = self.flow.live_after({})
        self.results = 0  # sure or doubtful
        self._stated: dict[int, int] = {}  # what signatures say that calls and returns read
        self._stated_results = 0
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
            tests_flags = CPSR if self.callee_of(self.flow.items[at]).reads & FLAGS else 0
            self._declare(at, ARGUMENTS | units("r12") | tests_flags, 0)
        for at in self.returns:
            self._declare(at, results, 0)

    def _holdings(self, live: list[int], wanted: list[int], own: Signature) -> dict[int, Holding]:
        items = self.flow.items
        results = {at: self.callee_of(items[at]).signature.possible_results for at in self.calls}
        given = EVERYTHING & ~ARGUMENTS | own.possible_arguments | self.live[-1] & EVERYTHING
        return self.flow.holdings(live, wanted, given, results) if wanted else {}

    def declare(self, signature: Signature) -> None:
        passed, guessed = self._declare_calls(signature)
        live = self.flow.live_after(passed) if passed else self.live
        results = self._declare_returns(signature, live)
        assumed = [f"{name} takes {spelled(mask)}" for name, mask in guessed.items()]
        if len(assumed) > _MOST_NAMED:
            assumed[_MOST_NAMED:] = ["and so on"]
        if results.is_guessed and results.sure:
            assumed.insert(0, f"the result is in {spelled(results.sure)}")
        self.provenance.guess = "; ".join(assumed)

    def _declare_calls(self, own: Signature) -> tuple[dict[int, int], dict[str, int]]:
        """What each likely passes, and by name what is only guessed to be passed."""
        flow, passed, guessed = self.flow, dict[int, int](), dict[str, int]()
        states = self._holdings(self.live, self.calls, own)
        idle = guesses.loaded_for_nothing(flow, self.live) if states else 0
        # What one call shows of a callee holds for the others.
        take_r0 = {
            flow.items[at].callee for at, e in states.items() if guesses.arguments(e, 0) & R0
        }
        for at, state in states.items():
            item = flow.items[at]
            callee = self.callee_of(item)
            if item.callee and item.callee in take_r0:
                callee = callee._replace(reads=callee.reads | R0)
            signature = callee.signature.fitting(state.just_set, self.live[at] & callee.clobbers)
            unexplained = state.just_set & ARGUMENTS & ~idle
            sure, doubtful, is_guessed = _arguments(state, callee, signature, unexplained)
            # What it reads after the call and is no result, it counts on the callee to keep.
            doubtful |= self.live[at] & callee.clobbers & state.meant & ~signature.possible_results
            if item.op and item.op.flow is Flow.TAIL_CALL:
                doubtful |= own.possible_results & state.meant & ~callee.clobbers
            if item.callee.startswith(".L"):  # a label that the listing leaves out
                doubtful = SCRATCH
            self._declare(at, sure, doubtful & ~(sure | LR))
            passed[at] = sure | doubtful & state.spare
            if is_guessed and sure:
                name = item.callee or "an indirect callee"
                guessed[name] = guessed.get(name, 0) | sure
            elif not is_guessed:
                self._stated[at] = sure
        return passed, guessed

    def _declare_returns(self, signature: Signature, live: list[int]) -> _Passed:
        flow, states = self.flow, self._holdings(live, self.returns, signature)
        spare = written = 0
        for state in states.values():
            spare, written = spare | state.spare, written | state.written
        if signature.alternatives:
            signature = signature.fitting(flow.live_after({}, surely=True)[-1], spare)
        sure, doubtful = signature.results, signature.possible_results
        is_guessed = sure is None or sure != doubtful
        if self.walk.routine.name.startswith("OUTLINED_FUNCTION") and sure is None:
            sure, doubtful = 0, SCRATCH & ~LR
        elif sure is None:
            sure = guesses.results(flow, live, spare, is_fragment=self.walk.runs_out)
            doubtful |= written & SCRATCH & ~LR if self.walk.runs_out else 0
        for at, state in states.items():
            unsure = doubtful & (state.meant | flow.accesses[at].writes)
            if signature.results is None and spare & FLAGS:
                unsure |= CPSR
            self._declare(at, sure, unsure & ~sure)
            self.results |= sure | unsure
        if not self.returns:
            self.results = EVERYTHING
        if signature.results is not None:
            self._stated |= dict.fromkeys(self.returns, sure)
            self._stated_results = sure
        return _Passed(sure, doubtful, is_guessed)

    def taken_from(self, known: Container[str]) -> dict[str, int]:
        """What it reads, or returns, of the registers that each of these callees may set."""
        flow, taken = self.flow, dict[str, int]()
        calls = [at for at in self.calls if flow.items[at].callee in known]
        live = flow.live_after(self._stated, surely=True) if calls else []
        for at in calls:
            item = flow.items[at]
            if item.op and item.op.flow is Flow.TAIL_CALL:
                read = self._stated_results & self.callee_of(item).clobbers
            else:
                read = live[at] & flow.clobbers[at] & EVERYTHING & ~LR
                read |= CPSR if self._tests_flags_after(at) else 0
            if read:
                taken[item.callee] = taken.get(item.callee, 0) | read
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
