"""Where the accesses of a function go, as far as its symbols and constants decide that."""

from collections.abc import Callable
from functools import reduce
from operator import or_
from typing import NamedTuple

from backend.analysis.dataflow import solve
from backend.binary.values import Evaluator, Held, State
from backend.mir.instruction import Operation
from backend.mir.model import Function
from backend.mir.operands import DEBUG_USE, DEF
from isa.conditions import members
from isa.row import CALL, EXITS, NEXT
from isa.terms.term import Term

Site = tuple[int, int]  # a block's number, and an index in it


class PointerUse(NamedTuple):
    site: Site
    pointer: Held
    size: int  # of an access; 0 where the pointer is handed to a callee or to the caller
    is_stored: bool = False  # the pointer itself, so that we lose sight of it


class _Follower(Evaluator):
    site: Site
    uses: list[PointerUse]

    def _note(self, term: Term, size: int, *, is_stored: bool = False) -> None:
        if pointer := self.held_in(term):
            self.uses.append(PointerUse(self.site, pointer, size, is_stored))

    def load_from_memory(self, address: Term, size: int) -> Held | None:
        self._note(address, size)
        return None

    def store(self, address: Term, size: int, word: Term) -> None:
        self._note(address, size)
        self._note(word, 0, is_stored=True)

    def note_operands(self, op: Operation, before: State) -> None:
        """Of an instruction whose meaning does not say what becomes of them."""
        if op.flow is CALL or op.flow in EXITS:
            named = (each.units for each in op.operands if not each.flags & (DEF | DEBUG_USE))
            passed = reduce(or_, named, 0)
            self.uses += [
                PointerUse(self.site, held, 0)
                for unit, held in before.items()
                if passed >> unit & 1
            ]
        elif op.flow is not NEXT or not op.row.has_meaning:
            held = filter(None, map(before.get, members(op.uses)))
            self.uses += [PointerUse(self.site, self.bases_of(pointer), 1) for pointer in held]


def uses_of_pointers(
    function: Function, is_of_interest: Callable[[int], bool] = lambda _: False
) -> list[PointerUse]:
    """What is computed from a number is followed only if that number `is_of_interest`."""
    follower = _Follower(function, is_of_interest)
    blocks = {block.number: block for block in function.blocks}
    uses: dict[int, list[PointerUse]] = {}

    def onward(number: int, state: State) -> list[tuple[int, State]]:
        follower.uses = uses[number] = []
        for index, instruction in enumerate(blocks[number].instructions):
            follower.site = number, index
            follower.note_operands(instruction.op, state)
            state = follower.step(instruction.op, state)
        return [(each, state) for each in blocks[number].successors]

    entry: dict[int, State] = {each.number: {} for each in function.blocks[:1]}
    solve(entry, onward, follower.joined)
    return [each for found in uses.values() for each in found]
