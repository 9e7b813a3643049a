"""Shrink a pair while it fails in the same way, and the same instruction is to blame."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain

from backend.graph import renumbered
from backend.mir.model import Function
from backend.passes.annotate import recompute_liveness, reconnect
from backend.verify.verifier import verify
from emulator.judge import judge
from emulator.verdict import Judgement, Kind, Settings
from emulator.witness import Path
from ifcvt.reduce import reductions
from ifcvt.reduce.reducer import add_missing_live_ins
from ifcvt.reduce.trials import QUICKLY, symptom
from ifcvt.reduce.twins import PAIRED_REDUCTIONS, Key, Sides, key_of
from isa.row import NO_CODE

_BY_PROOF = Settings(runs_when_proved=False, proof_only=True)
_SMALL = 120  # instructions and blocks of one side, below which each is tidied by itself
_OF_ONE_SIDE = (
    reductions.remove_blocks,
    reductions.remove_edges,
    reductions.merge_blocks,
    reductions.remove_instructions,
)


def _size(function: Function) -> tuple[int, int]:
    instructions = sum(1 for _ in function.instructions())
    return instructions + len(function.blocks), sum(len(e.successors) for e in function.blocks)


def _total(sides: Sides) -> tuple[int, ...]:
    return tuple(map(sum, zip(*map(_size, sides), strict=True)))


def _blamed(function: Function, path: Path) -> Key | None:
    if not path.parts_at:
        return None
    block = next(each for each in function.blocks if each.number == path.parts_at[0])
    code = [each for each in block.instructions if each.op.flow is not NO_CODE]
    return next((key_of(function, each) for each in code[path.parts_at[1] :]), None)


def _culprits(sides: Sides, judgement: Judgement) -> set[tuple[int, Key]]:
    witness = judgement.witness
    keys = map(_blamed, sides, (witness.before, witness.after)) if witness else ()
    return {(side, key) for side, key in enumerate(keys) if key}


class PairReducer:
    def __init__(
        self, sides: Sides, judgement: Judgement, on_progress: Callable[[Function], None]
    ) -> None:
        self.sides, self.judgement, self.on_progress = sides, judgement, on_progress
        self.symptom, self.culprits = symptom(judgement), _culprits(sides, judgement)
        self.inherited = {fault.rule for fault in verify(sides[0])}
        self.tried = 0

    def _repaired(self, function: Function) -> Function | None:
        if not reconnect(function):
            return None
        if function.tracks_liveness and self.judgement.kind is Kind.WRONG_CODE:
            recompute_liveness(function)
        elif function.tracks_liveness:  # the fault may be in the annotations
            add_missing_live_ins(function)
        return renumbered(function)

    def _adopts(self, sides: Sides) -> bool:
        self.tried += 1
        is_deep = _size(sides[0])[0] > _SMALL
        judgement = judge(*sides, replace(QUICKLY, glance=0.5) if is_deep else QUICKLY)
        is_alike = not self.culprits or self.culprits & _culprits(sides, judgement)
        if symptom(judgement) != self.symptom or not is_alike:
            return False
        if any(not e.tolerated and e.rule not in self.inherited for e in verify(sides[0])):
            return False
        self.sides, self.judgement = sides, judgement
        self.on_progress(sides[0])
        return True

    def _paired(self, edits: Iterator[Sides]) -> Iterator[Sides]:
        for edit in edits:
            before, after = map(self._repaired, edit)
            if before and after and _total((before, after)) < _total(self.sides):
                yield before, after

    def _tidied(self) -> Iterator[Sides]:
        """With one side replaced by a smaller one that is proved to do the same."""
        for index, side in enumerate(self.sides):
            edits = (each(side) for each in _OF_ONE_SIDE if _size(side)[0] < _SMALL)
            for new in map(self._repaired, chain.from_iterable(edits)):
                if new and _size(new) < _size(side) and judge(side, new, _BY_PROOF).passed:
                    yield (self.sides[0], new) if index else (new, self.sides[1])

    def run(self) -> Sides:
        is_changing = True
        while is_changing:
            size = _total(self.sides)
            for reduction in PAIRED_REDUCTIONS:
                while any(map(self._adopts, self._paired(reduction(self.sides)))):
                    pass
            while any(map(self._adopts, self._tidied())):
                pass
            is_changing = _total(self.sides) < size
        return self.sides
