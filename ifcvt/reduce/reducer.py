"""Shrink a function, or a pair, while it stays valid and fails in the same way."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import reduce
from itertools import chain, islice, repeat
from operator import or_

from backend.analysis.dataflow import solve
from backend.graph import renumbered
from backend.mir.model import Function
from backend.passes.annotate import live_units, recompute_liveness, reconnect
from backend.verify.verifier import verify
from emulator.judge import judge
from emulator.verdict import Kind, Settings
from ifcvt.compilers.portable_frames import attributes_text
from ifcvt.reduce.edits import pointless_branch_count
from ifcvt.reduce.reductions import Key, Sides, key_of, reductions_for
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
            len(op.flags) + (op.condition != AL) + (0 if op.flow is Flow.NEXT else len(op.operands))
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
    entry, lost = {function.blocks[0].number: function.frame.saved_units & LR}, 0

    def onward(number: int, changed: int) -> list[tuple[int, int]]:
        nonlocal lost
        for op in (each.op for each in blocks[number].instructions):
            after = changed if op.flow in EXITS else changed | op.defs
            if op.row.loads and op.defs & SP:
                after &= ~(saved & (op.defs | LR if op.defs & PC else op.defs))
            if op.flow in (Flow.RETURN, Flow.TAIL_CALL):
                lost |= after
            changed = changed if op.flow in EXITS else after
        return [(each, changed) for each in blocks[number].successors]

    solve(entry, onward, or_)
    return (lost & (CALLEE_SAVED | LR)).bit_count()


def _oddities(function: Function) -> tuple[int, ...]:
    """What would make a case less like real code, and might trade its fault for another."""
    dead_ends, entering = function.dead_ends(), function.blocks[0].live_ins.units
    unfinished = sum(each.number in dead_ends and each.reaches_its_end for each in function.blocks)
    return (
        bool(entering & CPSR),
        (entering & CALLEE_SAVED).bit_count() if function.frame.awaits_prologue else 0,
        unfinished,
        pointless_branch_count(function),
        _registers_not_handed_back(function),
    )


def _add_missing_live_ins(function: Function) -> None:
    live = live_units(function)
    for block in function.blocks:
        block.live_ins = block.live_ins.including(live[block.number])


def _total_size(sides: Sides) -> tuple[int, ...]:
    return tuple(map(sum, zip(*map(size, sides), strict=True)))


class Reducer(ABC):
    """It edits the sides that are given: the original alone, if a compiler makes the other."""

    most_in_a_batch = 1

    def __init__(self, failing: Trial, on_progress: Callable[[Function], None] | None) -> None:
        self.best, self.on_progress = failing, on_progress
        self.symptom = symptom(failing.judgement)
        self.preexisting = {fault.rule for fault in verify(failing.before)}
        self.tried, self.until = 0, math.inf
        self.repair_liveness: Callable[[Function], None] = recompute_liveness

    @property
    @abstractmethod
    def sides(self) -> Sides:
        """Those of the best trial so far that are edited."""

    @abstractmethod
    def trials(self, candidates: list[Sides]) -> Iterator[Trial]: ...

    def is_alike(self, trial: Trial) -> bool:
        return symptom(trial.judgement) == self.symptom

    def is_valid(self, original: Function) -> bool:
        return all(each.tolerated or each.rule in self.preexisting for each in verify(original))

    def _repaired(self, sides: Sides) -> Sides | None:
        if not all(map(reconnect, sides)):
            return None
        for each in sides:
            if each.tracks_liveness:
                self.repair_liveness(each)
        return tuple(map(renumbered, sides)) if self.is_valid(sides[0]) else None

    def _adopt_first(self, candidates: list[Sides]) -> bool:
        for trial in self.trials(candidates):
            self.tried += 1
            if self.is_alike(trial):
                self.best = trial
                if self.on_progress:
                    self.on_progress(trial.before)
                return True
            if time.time() > self.until:
                break
        return False

    def _improve(self, edits: Iterable[Sides]) -> bool:
        limit = _total_size(self.sides)
        candidates = (e for e in map(self._repaired, edits) if e and _total_size(e) < limit)
        count = min(self.most_in_a_batch, max(4, _INSTRUCTIONS_IN_A_BATCH // limit[0]))
        while time.time() < self.until and (batch := list(islice(candidates, count))):
            if self._adopt_first(sorted(batch, key=_total_size)):
                return True
        return False

    def run(self, until: float = math.inf) -> Trial:
        """`until` is by `time.time`."""
        if any(each.tracks_liveness for each in self.sides):
            tidy = self._repaired(tuple(each.copy() for each in self.sides))
            if not tidy or not self._adopt_first([tidy]):
                # The fault needs its annotations as they are.
                self.repair_liveness = _add_missing_live_ins
        self.until = until
        first, reductions = 0, reductions_for(self.sides)
        while True:
            # Go on with the reduction that last worked. A small function tries all at once.
            order, sides = reductions[first:] + reductions[:first], self.sides
            if _total_size(sides)[0] < _SMALL:
                if not self._improve(chain.from_iterable(each(sides) for each in reductions)):
                    return self.best
            elif worked := next((each for each in order if self._improve(each(sides))), None):
                first = reductions.index(worked)
            else:
                return self.best


class InputReducer(Reducer):
    """Of what a compiler is given."""

    most_in_a_batch = 48

    def __init__(
        self,
        compiler: CompilerUnderTest,
        failing: Trial,
        on_progress: Callable[[Function], None] | None = None,
    ) -> None:
        super().__init__(failing, on_progress)
        self.compiler, self.is_plain_to_see = compiler, False

    @property
    def sides(self) -> Sides:
        return (self.best.before,)

    def is_valid(self, original: Function) -> bool:
        pairs = zip(_oddities(original), _oddities(self.best.before), strict=True)
        return all(new <= old for new, old in pairs) and super().is_valid(original)

    def _settings(self) -> Settings:
        """Most candidates are right, and the more they are searched the longer each takes."""
        if self.symptom != Kind.WRONG_CODE:
            return QUICKLY
        if not self.is_plain_to_see:
            hasty = self.compiler.trial(self.best.before, _HASTILY)
            self.is_plain_to_see = bool(hasty.judgement.kind)
        if self.is_plain_to_see:
            return _HASTILY
        is_large = size(self.best.before)[0] > 2 * _SMALL
        return _SEARCHINGLY if is_large else QUICKLY

    def trials(self, candidates: list[Sides]) -> Iterator[Trial]:
        return self.compiler.trials([each[0] for each in candidates], repeat(self._settings()))


def _culprits(trial: Trial) -> set[tuple[int, Key]]:
    """Of each side, the instruction at which the witness parts from the other."""
    witness, found = trial.judgement.witness, set()
    sides = [(trial.before, witness.before), (trial.after, witness.after)] if witness else []
    for side, (function, path) in enumerate(sides):
        if function and (culprit := path.culprit_in(function)):
            found.add((side, key_of(function, culprit)))
    return found


class PairReducer(Reducer):
    """Of both sides, where no compiler can make one from the other. The blame must not move."""

    def __init__(self, failing: Trial, on_progress: Callable[[Function], None]) -> None:
        super().__init__(failing, on_progress)
        self.culprits = _culprits(failing)

    @property
    def sides(self) -> Sides:
        assert self.best.after
        return self.best.before, self.best.after

    def is_alike(self, trial: Trial) -> bool:
        has_moved = bool(self.culprits) and not self.culprits & _culprits(trial)
        return super().is_alike(trial) and not has_moved

    def trials(self, candidates: list[Sides]) -> Iterator[Trial]:
        for before, after in candidates:
            settings = _SEARCHINGLY if size(before)[0] > 3 * _SMALL else QUICKLY
            yield Trial(before, after, judge(before, after, settings))
