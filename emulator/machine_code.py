"""What a verdict is worth where a side was read from machine code, which leaves much unsaid."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from backend.binary.provenance import Provenance, provenance_of
from backend.mir.constants import symbol_name
from backend.mir.instruction import Instruction
from backend.mir.model import Function
from backend.mir.operands import DEBUG_USE
from emulator.code.step import step_for
from emulator.devices import with_all_volatile, with_volatile_devices
from emulator.kernel.failures import Obstacle
from emulator.kernel.proof import Assumption
from emulator.verdict import Judgement, Verdict, unknown
from emulator.witness import Witness
from emulator.zero_branches import comparing, ending_in_zero_branches, free_to_compare
from isa.conditions import AL
from isa.row import CALL, Flow

_INDIRECT = "an indirect callee"  # as under -mlong-calls
Judge = Callable[[Function, Function], Judgement]
_MOST_NAMED = 3


def _some(names: list[str]) -> str:
    return ", ".join(names[:_MOST_NAMED]) + " and more" * (len(names) > _MOST_NAMED)


def _against_a_pass(old: Provenance, new: Provenance) -> str:
    if differing := [name for name, each in old.data.items() if new.data.get(name, each) != each]:
        return f"it relies on data that differs: {_some(differing)}"
    return next(iter(old.doubts + new.doubts), "")


def _against_a_fault(old: Provenance, new: Provenance, callees: list[set[str]]) -> str:
    if lone := sorted(set(old.local_names) ^ set(new.local_names)):
        return f"only one side refers to {_some(lone)}, which the other may hold in another way"
    inlined = (callees[0] ^ callees[1]) & {*old.defined_callees, *new.defined_callees}
    if inlined and len(callees[0]) != len(callees[1]):
        return f"only one side calls {_some(sorted(inlined))}, which the other may have inlined"
    return ""


def _is_tail_call_and_call(what: str, *sides: str) -> bool:
    ends = [re.fullmatch(r"none: it (?:tail-calls|jumps to) (.*)", each) for each in sides]
    return what.startswith("call") and any(
        end and (end[1] in sides or end[1].startswith("0x")) for end in ends
    )


def _last_callees(function: Function) -> dict[int, str]:
    """Of the blocks that end in a call: what it calls."""
    found = {}
    for block in function.blocks:
        op = block.instructions[-1].op if block.instructions else None
        if op and op.flow is CALL and op.condition == AL:
            callee = step_for(op).callee
            found[block.number] = symbol_name(str(callee.value))[0] if callee else _INDIRECT
    return found


def _callees(function: Function) -> set[str]:
    named = (step_for(each.op).callee for each in function.instructions())
    return {symbol_name(str(each.value))[0] for each in named if each}


def _stopping_at(function: Function, callees: set[str]) -> Function:
    stopped = function.copy()
    last = _last_callees(function)
    for block in stopped.blocks:
        block.successors = [] if last.get(block.number) in callees else block.successors
    return stopped


def _after_a_last_call(before: Function, after: Function, returning: set[str], judge: Judge) -> str:
    """What follows a call that never returns is whichever block happens to stand there."""
    callees = set(_last_callees(before).values()) & set(_last_callees(after).values()) - returning
    if callees and judge(_stopping_at(before, callees), after).passed:
        advice = "; if it does not, say so, as with --signature 'NAME() -> noreturn'"
        reason = f"the sides differ only if {_some(sorted(callees))} returns"
        return reason + advice * (callees != {_INDIRECT})
    return ""


def _with_doubts_settled(function: Function, *, are_used: bool) -> Function:
    def settled(instruction: Instruction) -> Instruction:
        operands = instruction.op.operands
        kept = (each for each in operands if are_used or not each.flags & DEBUG_USE)
        return instruction.with_operands([each.flagged(remove=DEBUG_USE) for each in kept])

    changed = function.copy()
    for block in changed.blocks:
        block.instructions = [
            settled(each) if step_for(each.op).doubtful_reads else each
            for each in block.instructions
        ]
    return changed


def _question(name: str, witness: Witness) -> str:
    """Of a difference in a register that may be no argument, or no result."""
    what = witness.differences[0].what
    opening = f"the sides differ only in {what}, which may be"
    call = re.search(r"(?:at call \d+ \(|tail-calls )@?([^)]*)", f"{what}){witness.before.ending}")
    if not call:
        register = what.replace("flags", "cpsr")
        return f"{opening} a result: say so with --signature '{name}() -> {register}', or '-> void'"
    if call[1].startswith("0x"):
        return f"{opening} an argument of an indirect call"
    return f"{opening} an argument: say which are, as with --signature '{call[1]}(r0, r1) -> r0'"


def _without_guessing(before: Function, after: Function, judge: Judge) -> Judgement:
    """To pass, the sides must agree in the doubtful registers; to fail, differ in another."""
    judgement = judge(before, after)
    if judgement.kind and judgement.reason.startswith("flags:"):  # doubtful ones count at once
        strict, judgement = judgement, judge(_with_doubts_settled(before, are_used=False), after)
        if judgement.kind:
            return judgement
    elif judgement.verdict is Verdict.TESTED or judgement.obstacle is Obstacle.UNDECLARED_REGISTER:
        strict = judge(_with_doubts_settled(before, are_used=True), after)
    else:
        return judgement
    if strict.verdict is Verdict.MISCOMPILED and strict.witness:
        reason = _question(before.name, strict.witness)
        return replace(strict, verdict=Verdict.UNKNOWN, kind=None, reason=reason)
    return strict if strict.passed or judgement.verdict is Verdict.TESTED else judgement


def _with_zero_branches(before: Function, after: Function, judge: Judge, prove: Judge) -> Judgement:
    """`cbz` reaches only a little way, so other layouts get a `cmp`, and are out of lock step."""
    old, new = (Counter(ending_in_zero_branches(each).values()) for each in (before, after))
    if old != new:
        judgement = prove(*(comparing(each, free_to_compare(each)) for each in (before, after)))
        if judgement.passed:
            return replace(judgement, verdict=Verdict.PROVED)
    return judge(before, after)


def _with_devices(before: Function, after: Function, judge: Judge) -> Judgement:
    """MIR has marks of its own, so it takes two sides of machine code."""
    marked = provenance_of(before) and provenance_of(after) and with_volatile_devices(before)
    if not marked:
        return _without_guessing(before, after, judge)
    careful = _without_guessing(marked, with_volatile_devices(after) or after, judge)
    if careful.passed:
        return careful
    if not (judgement := _without_guessing(before, after, judge)).passed:
        return judgement
    reason = "the sides differ if a fixed address that they use is a device's"
    reason += f" ({careful.reason})"
    return replace(careful, verdict=Verdict.UNKNOWN, kind=None, reason=reason)


def _if_all_were_volatile(
    before: Function, after: Function, proved: Judgement, judge: Judge
) -> Judgement:
    """A result that keeps every access may well need to, and must then do the same with each."""
    rest = tuple(each for each in proved.assumptions if each is not Assumption.NO_DEVICE)
    if not (provenance_of(before) and provenance_of(after)):  # MIR has marks of its own
        return replace(proved, assumptions=rest)
    marked = with_all_volatile(before), with_all_volatile(after)
    has_marks = any(each.memory for one in marked for each in one.instructions())
    careful = judge(*marked) if has_marks else proved
    if careful.passed:
        return replace(proved, assumptions=rest)
    differences = careful.witness.differences if careful.witness else []
    if not differences or any(each.what.startswith("volatile") for each in differences):
        return proved
    reason = f"the sides differ if what they load twice is volatile ({careful.reason})"
    return replace(careful, verdict=Verdict.UNKNOWN, kind=None, reason=reason, witness=None)


def judge_machine_code(before: Function, after: Function, judge: Judge, prove: Judge) -> Judgement:
    """`prove` is as `judge`, but gives up where a solver or a search is needed."""
    judge = partial(_with_zero_branches, judge=judge, prove=prove)
    old, new = (provenance_of(each) or Provenance() for each in (before, after))
    for function, side in ((before, old), (after, new)):
        if side.gaps:
            return unknown(f"{function.file}: {side.gaps[0]}")
    judgement = _with_devices(before, after, judge)
    if judgement.passed and Assumption.NO_DEVICE in judgement.assumptions:
        judgement = _if_all_were_volatile(before, after, judgement, judge)
    if judgement.verdict is Verdict.MISCOMPILED:
        returning = {*old.returning_callees, *new.returning_callees}
        objection = _against_a_fault(old, new, [_callees(before), _callees(after)])
        if before.name != after.name and before.name in _callees(before):
            objection = objection or f"it calls itself, but its other side is named {after.name}"
        differences = judgement.witness.differences if judgement.witness else []
        if any(_is_tail_call_and_call(*each) for each in differences):
            objection = (
                objection or "one side ends in a tail call where the other calls and returns"
            )
        if any(each.op.flow is Flow.ASM for one in (before, after) for each in one.instructions()):
            objection = objection or "we cannot compare inline asm with its machine code"
        if len({"tBRIND" in each.opcodes() for each in (before, after)}) > 1:
            objection = objection or "only one side returns by 'mov pc, lr', which stays in Thumb"
        if all(re.fullmatch(r"[rsd]\d+|lr", each.what) for each in differences):
            objection = objection or next(iter(old.caveats + new.caveats), "")
        if objection := objection or _after_a_last_call(before, after, returning, judge):
            reason = f"{objection} ({judgement.reason})"
            judgement = replace(judgement, verdict=Verdict.UNKNOWN, kind=None, reason=reason)
    elif judgement.verdict is not Verdict.UNKNOWN and (objection := _against_a_pass(old, new)):
        judgement = replace(judgement, verdict=Verdict.UNKNOWN, reason=objection)
    if judgement.verdict is Verdict.UNCHANGED:
        return judgement
    return replace(judgement, assumptions=()).assuming(old.assumption, *judgement.assumptions)
