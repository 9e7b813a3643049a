"""What a verdict is worth where a side was read from machine code, which leaves much unsaid.

The pair is judged once, for every signature that fits. All that follows can only lower that
verdict: a proof by what it does not cover, and a fault by what may explain it.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from backend.binary.provenance import Provenance, provenance_of
from backend.binary.signatures import INDIRECT_CALLEE
from backend.mir.instruction import Instruction, Operation
from backend.mir.model import Function
from backend.mir.operands import DEBUG_USE
from emulator.code.step import step_for
from emulator.devices import with_all_volatile, with_volatile_devices
from emulator.kernel.proof import Assumption
from emulator.surroundings import module_differences
from emulator.verdict import Judgement, Kind, Verdict, miscompiled, unknown
from emulator.witness import Difference, OfRegister, OfTailCall, OfVolatileAccesses
from isa.conditions import AL
from isa.row import CALL, Flow

Judge = Callable[[Function, Function], Judgement]
_MOST_NAMED = 3


def _some(names: Iterable[str]) -> str:
    shown = ["an indirect callee" if each == INDIRECT_CALLEE else each for each in sorted(names)]
    return ", ".join(shown[:_MOST_NAMED]) + (" and more" if shown[_MOST_NAMED:] else "")


def _lowered(judgement: Judgement, reason: str) -> Judgement:
    return replace(judgement, verdict=Verdict.UNKNOWN, kind=None, reason=reason, proof=None)


def _differences(judgement: Judgement) -> list[Difference]:
    return judgement.witness.differences if judgement.witness else []


def _callee(op: Operation) -> str:
    return op.symbol or INDIRECT_CALLEE


def _calls(function: Function) -> Counter[str]:
    ops = (each.op for each in function.instructions())
    return Counter(_callee(each) for each in ops if each.flow in (CALL, Flow.TAIL_CALL))


def _with_doubts_settled(function: Function, *, are_used: bool) -> Function:
    """With all the registers that may be arguments or results taken for such, or with none."""

    def settled(instruction: Instruction) -> list[Instruction]:
        if not step_for(instruction.op).doubtful_reads:
            return [instruction]
        kept = (each for each in instruction.op.operands if are_used or not each.flags & DEBUG_USE)
        return [instruction.with_operands([each.flagged(remove=DEBUG_USE) for each in kept])]

    has_doubts = any(step_for(each.op).doubtful_reads for each in function.instructions())
    return function.rewritten(settled) if has_doubts else function


def _question(name: str, difference: OfRegister) -> str:
    opening = f"the sides differ only in {difference.what}, which may be"
    if difference.callee is None:
        results = {"r1": "r0, r1", "r2": "r0-r3", "r3": "r0-r3"}.get(difference.register)
        if results:
            advice = f"--signature '{name}() -> r0', or '-> {results}'"
        else:
            advice = f"--signature '{name}() -> {difference.register}', or '-> void'"
        return f"{opening} a result: say what is returned, as with {advice}"
    callee = difference.callee or INDIRECT_CALLEE
    return f"{opening} an argument: say which are, as with --signature '{callee}(r0, r1) -> r0'"


def _stopping_at(function: Function, callees: set[str]) -> Function:
    stopped = function.copy()
    for block in stopped.blocks:
        if _last_callees([block.instructions]) & callees:
            block.successors = []
    return stopped


def _last_callees(blocks: Iterable[list[Instruction]]) -> set[str]:
    ends = (each[-1].op for each in blocks if each)
    return {_callee(op) for op in ends if op.flow is CALL and op.condition == AL}


class MachineComparison:
    """`prove` is as `judge`, but gives up where a solver or a search is needed."""

    def __init__(self, before: Function, after: Function, judge: Judge, prove: Judge) -> None:
        self.before, self.after, self.judge, self.prove = before, after, judge, prove
        self.old, self.new = (provenance_of(each) or Provenance() for each in (before, after))
        self.is_all_machine_code = bool(provenance_of(before) and provenance_of(after))
        self.strict = _with_doubts_settled(before, are_used=True)

    def judgement(self) -> Judgement:
        known = {each.problem for each in self.old.illegal}
        if illegal := [each for each in self.new.illegal if each.problem not in known]:
            return miscompiled(Kind.UNENCODABLE, str(illegal[0]))
        for function, side in ((self.before, self.old), (self.after, self.new)):
            if side.gaps:
                return unknown(f"{function.file}: {side.gaps[0]}")
        judgement = self.judge(self.strict, self.after)
        if judgement.passed:
            judgement = self._minding_devices(judgement)
        else:
            judgement = self._minding_signatures(judgement)
        if judgement.verdict is Verdict.MISCOMPILED:
            if excuse := next(self._excuses(judgement), None):
                return _lowered(judgement, f"{excuse} ({judgement.reason})")
            is_guessed = any(isinstance(each, OfRegister) for each in _differences(judgement)[:1])
            return judgement.assuming(self.old.guess if is_guessed else "", self.old.assumption)
        if judgement.verdict is not Verdict.UNKNOWN and (gap := next(self._uncovered(), None)):
            return _lowered(judgement, gap)
        is_proved = judgement.verdict is Verdict.PROVED
        return judgement.assuming(self.old.assumption) if is_proved else judgement

    def _uncovered(self) -> Iterator[str]:
        """What a proof of the code leaves out."""
        old, new = self.old, self.new
        if differing := [
            name for name, each in old.data.items() if new.data.get(name, each) != each
        ]:
            yield f"it relies on data that differs: {_some(differing)}"
        yield from module_differences(self.before, self.after)
        yield from old.doubts + new.doubts

    def _minding_devices(self, proved: Judgement) -> Judgement:
        """Machine code marks no access as volatile, but some are likely to be."""
        if Assumption.NO_DEVICE not in proved.assumptions:
            return proved
        rest = tuple(each for each in proved.assumptions if each is not Assumption.NO_DEVICE)
        if not self.is_all_machine_code:  # MIR has marks of its own
            return replace(proved, assumptions=rest)
        marked = with_all_volatile(self.strict), with_all_volatile(self.after)
        has_marks = any(each.memory for one in marked for each in one.instructions())
        if not has_marks or (careful := self.judge(*marked)).passed:
            return replace(proved, assumptions=rest)
        devices = with_volatile_devices(self.strict), with_volatile_devices(self.after)
        if any(devices):
            judgement = self.judge(devices[0] or self.strict, devices[1] or self.after)
            if not judgement.passed:
                reason = "the sides differ if a fixed address that they use is a device's"
                return _lowered(judgement, f"{reason} ({judgement.reason})")
        # A result that keeps every access may well need to, and must then do the same with each.
        differences = _differences(careful)
        if differences and not any(isinstance(each, OfVolatileAccesses) for each in differences):
            reason = f"the sides differ if what they load twice is volatile ({careful.reason})"
            return _lowered(replace(careful, witness=None), reason)
        return proved

    def _minding_signatures(self, failed: Judgement) -> Judgement:
        """A fault must show in a register that is surely passed, or else in something other."""
        registers = [each for each in _differences(failed) if isinstance(each, OfRegister)]
        if self.strict is self.before or (failed.kind and not registers):
            return failed
        lenient = _with_doubts_settled(self.before, are_used=False)
        if failed.kind:
            judgement = self.judge(lenient, self.after)
            question = _question(self.before.name, registers[0])
            return judgement if judgement.kind else _lowered(failed, question)
        if self.old.unstated and self.prove(lenient, self.after).passed:
            return _lowered(
                failed,
                "the sides may differ in a register that may be passed: say which are, with a "
                f"--signature for {_some(self.old.unstated)}",
            )
        return failed

    def _excuses(self, fault: Judgement) -> Iterator[str]:
        """Why the sides may be the same after all, though a run shows a difference."""
        before, after, old, new = self.before, self.after, self.old, self.new
        if lone := set(old.local_names) ^ set(new.local_names):
            yield f"only one side refers to {_some(lone)}, which the other may hold in another way"
        if names := self._reaching_other_data():
            yield f"other data may be reached through {_some(names)}"
        calls = _calls(before), _calls(after)
        if before.name != after.name and before.name in calls[0]:
            yield f"it calls itself, but its other side is named {after.name}"
        defined = {*old.defined_callees, *new.defined_callees}
        if inlined := [each for each in defined if calls[0][each] != calls[1][each]]:
            yield f"one side calls {_some(inlined)} where the other may have inlined it"
        if unread := {*old.unread_callees, *new.unread_callees}:
            yield f"we cannot tell which registers {_some(unread)} leaves alone"
        if any(isinstance(each, OfTailCall) for each in _differences(fault)):
            yield "one side ends in a tail call where the other calls and returns"
        if any(each.op.flow is Flow.ASM for one in (before, after) for each in one.instructions()):
            yield "we cannot compare inline asm with its machine code"
        if ("tBRIND" in before.opcodes()) != ("tBRIND" in after.opcodes()):
            yield "only one side returns by 'mov pc, lr', which stays in Thumb"
        if all(isinstance(each, OfRegister) and not each.callee for each in _differences(fault)):
            yield from old.caveats + new.caveats
        yield from self._never_returning()

    def _reaching_other_data(self) -> set[str]:
        """A run gives each name an address of its own, however close together they really lie."""
        old, new = self.old.placements, self.new.placements
        every = [*old.items(), *new.items()]
        lone = old.keys() ^ new.keys()
        return {
            name
            for name, place in every
            if place.strays
            and self.is_all_machine_code
            and any(
                place[:2] != other[:2]
                if name == each
                else each in lone or other.layout == place.layout
                for each, other in every
            )
        }

    def _never_returning(self) -> Iterator[str]:
        """What follows a call that never returns is whichever block happens to stand there."""
        old, new = (
            _last_callees(each.instructions for each in side.blocks)
            for side in (self.before, self.after)
        )
        callees = old & new - {*self.old.returning_callees, *self.new.returning_callees}
        lenient = _with_doubts_settled(self.before, are_used=False)
        if callees and self.judge(_stopping_at(lenient, callees), self.after).passed:
            yield (
                f"the sides differ only if {_some(callees)} returns; if it does not, say so, "
                f"as with --signature '{max(callees)}() -> noreturn'"
            )
