"""Shrink a function while it stays valid and fails in the same way."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import reduce
from itertools import chain, islice, repeat
from operator import or_

from backend.graph import renumbered
from backend.mir.model import Function
from backend.passes.annotate import live_units, recompute_liveness, reconnect
from backend.verify.verifier import verify
from emulator.verdict import Kind, Settings
from ifcvt.compilers.portable_frames import attributes_text
from ifcvt.reduce.reductions import pointless_branch_count, reductions_for
from ifcvt.reduce.trials import QUICKLY, CompilerUnderTest, Trial, symptom
from isa.conditions import AL
from isa.registers import CALLEE_SAVED, CPSR, LR, PC, SP
from isa.row import EXITS, Flow

_INSTRUCTIONS_IN_A_BATCH = 6000
_SMALL = 40
_HASTILY, _SEARCHINGLY = replace(QUICKLY, effort=0.1), replace(QUICKLY, glance=0.5)
_PLAIN_OPCODES = ("CMPri", "MOVi", "ADDri", "STRi12", "BX_RET", "B", "Bcc")


def size(function: Function) -> tuple[int, ...]:
    """What "smaller" means. Each step must lower it, so reduction ends."""
    ops = [each.op for each in function.instructions()]
    target = function.target
    settings = (
        target.triple,
        target.cpu,
        target.features,
        target.optimise_for_size,
        target.minimise_size,
        target.restrict_it,
    )
    return (
        len(ops) + len(function.blocks),
        sum(len(block.successors) for block in function.blocks)
        + sum(map(len, function.jump_tables.values())),
        sum(not op.opcode.endswith(_PLAIN_OPCODES) or bool(op.defs & SP) for op in ops),
        sum(map(bool, settings)) + (not function.is_ssa) + len(function.frame.objects),
        len(target.features + attributes_text(function)),
        sum(each.size + each.alignment for each in function.frame.objects.values()),
        sum(
            len(op.flags) + (op.condition != AL) + len(op.operands) * (op.flow is not Flow.NEXT)
            for op in ops
        ),
        sum(bool(block.weights) + len(block.attributes) for block in function.blocks),
        sum(bool(each.memory) for each in function.instructions()),
        sum(
            abs(value)
            for op in ops
            for value in op.values
            if isinstance(value, int) and not op.blocks
        ),
    )


def _registers_not_handed_back(function: Function) -> int:
    """Of a function that has its prologue: those that some path changes and does not restore."""
    if not function.header or function.frame.awaits_prologue:
        return 0
    ops = (each.op for each in function.instructions())
    saved = reduce(or_, (op.uses for op in ops if op.row.stores and op.defs & SP), 0)
    blocks = {block.number: block for block in function.blocks}
    # Where the frame says that `lr` is saved, passes take it for free.
    arrivals, lost = {function.blocks[0].number: function.frame.saved_units & LR}, 0
    pending = list(arrivals)
    while pending:
        block = blocks[pending.pop()]
        changed = arrivals[block.number]
        for op in (each.op for each in block.instructions):
            restored = (op.defs | LR * bool(op.defs & PC)) * bool(op.row.loads and op.defs & SP)
            after = (changed | op.defs * (op.flow not in EXITS)) & ~(restored & saved)
            lost |= after * (op.flow in (Flow.RETURN, Flow.TAIL_CALL))
            changed = changed if op.flow in EXITS else after
        for number in block.successors:
            if number not in arrivals or changed & ~arrivals[number]:
                arrivals[number] = changed | arrivals.get(number, 0)
                pending.append(number)
    return (lost & (CALLEE_SAVED | LR)).bit_count()


def _oddities(function: Function) -> tuple[int, ...]:
    """What would make a case less like real code, and might trade its fault for another."""
    dead_ends, entering = function.dead_ends(), function.blocks[0].live_ins.units
    unfinished = sum(each.number in dead_ends and each.reaches_its_end for each in function.blocks)
    return (
        bool(entering & CPSR),
        (entering & CALLEE_SAVED).bit_count() * function.frame.awaits_prologue,
        unfinished,
        pointless_branch_count(function),
        _registers_not_handed_back(function),
    )


def add_missing_live_ins(function: Function) -> None:
    live = live_units(function)
    for block in function.blocks:
        block.live_ins = block.live_ins.including(live[block.number])


class Reducer:
    def __init__(
        self,
        compiler: CompilerUnderTest,
        failing: Trial,
        *,
        on_progress: Callable[[Function], None] | None = None,
    ) -> None:
        self.compiler, self.best, self.on_progress = compiler, failing, on_progress
        self.symptom = symptom(failing.judgement)
        self.inherited = {fault.rule for fault in verify(failing.before)}
        self.tried, self.is_plain_to_see = 0, False
        self.until = math.inf
        self.repair_liveness: Callable[[Function], None] = recompute_liveness
        if not failing.before.tracks_liveness:
            self.repair_liveness = lambda _function: None
            return
        tidy = self._repaired(failing.before.copy())
        if not tidy or not self._adopt_first([tidy]):
            # The fault needs its annotations as they are.
            self.repair_liveness = add_missing_live_ins

    def _repaired(self, function: Function) -> Function | None:
        if not reconnect(function):
            return None
        self.repair_liveness(function)
        odder = any(
            a > b for a, b in zip(_oddities(function), _oddities(self.best.before), strict=True)
        )
        if odder or any(not f.tolerated and f.rule not in self.inherited for f in verify(function)):
            return None
        return renumbered(function)

    def _settings(self) -> Settings:
        """Most candidates are right, and the more they are searched the longer each takes."""
        if self.symptom != Kind.WRONG_CODE:
            return QUICKLY
        if not self.is_plain_to_see:
            self.is_plain_to_see = bool(
                self.compiler.trial(self.best.before, _HASTILY).judgement.kind
            )
        is_large = size(self.best.before)[0] > 2 * _SMALL
        return _HASTILY if self.is_plain_to_see else _SEARCHINGLY if is_large else QUICKLY

    def _adopt_first(self, candidates: list[Function]) -> bool:
        settings = repeat(self._settings())
        for trial in self.compiler.trials(candidates, settings) if candidates else ():
            self.tried += 1
            if symptom(trial.judgement) == self.symptom:
                self.best = trial
                if self.on_progress:
                    self.on_progress(trial.before)
                return True
            if time.time() > self.until:
                break
        return False

    def _smaller(self, edits: Iterable[Function]) -> Iterator[Function]:
        limit = size(self.best.before)
        return (each for each in map(self._repaired, edits) if each and size(each) < limit)

    def _improve(self, edits: Iterable[Function]) -> bool:
        candidates = self._smaller(edits)
        count = max(4, min(48, _INSTRUCTIONS_IN_A_BATCH // size(self.best.before)[0]))
        while time.time() < self.until and (batch := list(islice(candidates, count))):
            if self._adopt_first(sorted(batch, key=size)):
                return True
        return False

    def run(self, until: float = math.inf) -> Trial:
        """`until` is by `time.time`."""
        self.until = until
        first, reductions = 0, reductions_for(self.best.before)
        while True:
            # Go on with the reduction that last worked. A small function tries all at once.
            order = reductions[first:] + reductions[:first]
            function = self.best.before
            if size(function)[0] < _SMALL:
                if not self._improve(chain.from_iterable(each(function) for each in reductions)):
                    return self.best
            elif worked := next((each for each in order if self._improve(each(function))), None):
                first = reductions.index(worked)
            else:
                return self.best
