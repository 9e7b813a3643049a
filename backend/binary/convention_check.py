"""Where a function breaks the calling convention, whatever it is meant to compute.

It must leave with `sp` and the callee-saved registers as it found them, and go to the address that
it found in `lr`. It may keep nothing below `sp`, where an interrupt would overwrite it.

This looks for faults, and proves nothing. A value that is loaded from anywhere but a known slot of
the stack may be the right one, as it is in `longjmp`. A store through a pointer misses the slots.
"""

import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from backend.analysis.dataflow import solve
from backend.binary.lifting.items import UNREAD
from backend.binary.pointers import Site
from backend.binary.provenance import Provenance
from backend.binary.values import NUMBER, Derived, Evaluator, Exact, Held, Inputs, State
from backend.mir.instruction import Operation
from backend.mir.model import Block, Function
from isa.conditions import AL, members
from isa.registers import CALLEE_SAVED, CORE_UNITS, FLOAT_UNITS, PC, names_of, unit_of, units
from isa.row import CALL, Flow
from isa.terms.operators import signed
from isa.terms.term import Term

SP_UNIT, LR_UNIT, PC_UNIT = map(unit_of, ("sp", "lr", "pc"))
_SLOTS = 1 << 40  # in a state, a slot goes by this plus its offset from `sp` at the entry
_LONGEST_TAIL = 3  # in blocks
_UNKNOWN, _AFTER_A_CALL = "?", "the address after a call"
# Pieces that a compiler cuts out of a function share its frame, and some helpers move `sp`.
_NO_PROCEDURE = re.compile(r"OUTLINED_FUNCTION.*|.*\.cold(\.\d+)?|\.L.*")
_MOVES_SP = re.compile(r"OUTLINED_FUNCTION.*|__gnu_mcount_nc|__chkstk|__morestack")


class Certainty(Enum):
    SURE = auto()  # on every path from some point on
    ON_SOME_PATH = auto()  # which may be one that no input takes
    IF_A_CALL_RETURNS = auto()


class Breach(NamedTuple):
    site: Site
    unit: int | None  # that is wrong as the function leaves; None for an access below `sp`
    problem: str  # worded to follow the instruction
    certainty: Certainty


class _Node(NamedTuple):
    block: int
    way: tuple[int, int] | None = None  # the edge by which its tail was entered, if it is in one
    is_in_doubt: bool = False  # since a call on the way may not return


def _at_entry(unit: int) -> Exact:
    return Exact(f"what {names_of(1 << unit)[0]} held at the entry", 0)


_ENTRY_SP, _ENTRY_LR = _at_entry(SP_UNIT), _at_entry(LR_UNIT)
_GIVEN = frozenset(_at_entry(unit).base for unit in members(CORE_UNITS))


def _spelled(held: Held) -> str:
    if not isinstance(held, Exact):
        return _AFTER_A_CALL if held - {NUMBER} == {_AFTER_A_CALL} else "another value"
    if held.base == NUMBER:
        return hex(held.offset)
    return held.base + (f", {signed(held.offset):+}" if held.offset else "")


class _Frame(Evaluator):
    unknown: Derived = frozenset([_UNKNOWN])

    def __init__(self, function: Function) -> None:
        super().__init__(function, lambda _: True)
        self.accessed: list[int] = []  # by the last instruction, as offsets from `sp` at the entry
        self._stored: dict[int, Held | None] = {}

    def _offset(self, address: Term) -> int | None:
        held = self.held_in(address)
        if not isinstance(held, Exact) or held.base != _ENTRY_SP.base:
            return None
        self.accessed.append(signed(held.offset))
        return self.accessed[-1]

    def minds_accesses_by(self, inputs: Inputs) -> bool:
        return any(isinstance(each, Exact) and each.base == _ENTRY_SP.base for each in inputs)

    def load_from_memory(self, address: Term, size: int) -> Held | None:
        offset = self._offset(address)
        return self.before.get(_SLOTS + offset) if offset is not None and size == 4 else None

    def store(self, address: Term, size: int, word: Term) -> None:
        if (offset := self._offset(address)) is not None:
            held = self.held_in(word)
            is_whole = size == 4 and not offset % 4
            self._stored[_SLOTS + offset - offset % 4] = held if is_whole else None

    def executed(self, op: Operation, before: State) -> State:
        self.accessed, self._stored = [], {}
        after = super().executed(op, before)
        for slot, held in self._stored.items():
            after.pop(slot, None)
            if held and held != self.unknown:
                after[slot] = held
        if op.flow is CALL:
            after[LR_UNIT] = frozenset([_AFTER_A_CALL])
        is_lost = op.opcode == UNREAD.opcode or (op.flow is CALL and _MOVES_SP.fullmatch(op.symbol))
        return {} if is_lost else after


def _certainty(held: Held | None, wanted: Exact) -> Certainty | None:
    if held is None or held == wanted:
        return None
    if isinstance(held, Exact):
        return Certainty.SURE
    if _UNKNOWN in held:
        return None
    return Certainty.ON_SOME_PATH if wanted.base in held else Certainty.SURE


class _Search:
    def __init__(self, function: Function, provenance: Provenance) -> None:
        self.function, self.provenance, self.frame = function, provenance, _Frame(function)
        self.blocks = {block.number: block for block in function.blocks}
        self.saved = CALLEE_SAVED & ~(units("r9") if function.target.is_r9_scratch else 0)
        self.found: dict[_Node, list[Breach]] = {}
        # From these, control leaves with no further decision, so each way into them is kept apart.
        plain = [e for e in function.blocks if all(i.op.condition == AL for i in e.instructions)]
        predecessors: dict[int, list[int]] = {number: [] for number in self.blocks}
        for block in (each for each in plain if len(each.successors) == 1):
            predecessors[block.successors[0]].append(block.number)
        self.tails = {each.number for each in plain if not each.successors}
        for _ in range(_LONGEST_TAIL - 1):
            self.tails |= {each for number in self.tails for each in predecessors[number]}

    def _goes_back(self, op: Operation, after: State) -> tuple[Held | None, str] | None:
        """Of an instruction that hands control back to the caller: where to, and in what words."""
        if op.flow is Flow.RETURN and not op.row.returns_from_exception:
            target = after.get(PC_UNIT)
            if after.get(LR_UNIT) == _ENTRY_LR and self.frame.bases_of(target).isdisjoint(_GIVEN):
                return _ENTRY_LR, ""  # a tail call by way of the stack
            return target, "returns to {}, and not to its caller"
        if op.flow not in (Flow.TAIL_CALL, Flow.JUMP):
            return None
        lost = "leaves {} in lr, and not the return address"
        if callee := op.symbol:
            is_apart = callee not in self.provenance.defined_callees
            is_procedure = is_apart and not _NO_PROCEDURE.fullmatch(callee)
            return (after.get(LR_UNIT), lost) if is_procedure else None
        target = after.get(op.operands[0].units.bit_length() - 1) if not op.row.loads else None
        if target == _ENTRY_LR:
            return target, ""
        is_unwound = after.get(SP_UNIT) == _ENTRY_SP and after.get(LR_UNIT) == _ENTRY_LR
        return (_ENTRY_LR, "") if is_unwound else None

    def _on_leaving(self, site: Site, op: Operation, after: State) -> Iterator[Breach]:
        sp = after.get(SP_UNIT)
        has_own_stack = sp is None or _ENTRY_SP.base not in self.frame.bases_of(sp)
        if has_own_stack or not (way := self._goes_back(op, after)):
            return
        if certainty := _certainty(sp, _ENTRY_SP):
            distance = signed(sp.offset) if isinstance(sp, Exact) else 0
            where = f"{abs(distance)} bytes {'above' if distance > 0 else 'below'} where"
            problem = f"leaves sp {where if distance else 'elsewhere than'} it was"
            yield Breach(site, SP_UNIT, problem, certainty)
        if way[0] and (certainty := _certainty(way[0], _ENTRY_LR)):
            unit = PC_UNIT if op.flow is Flow.RETURN else LR_UNIT
            yield Breach(site, unit, way[1].format(_spelled(way[0])), certainty)
        for unit in members(self.saved):
            if (held := after.get(unit)) and (certainty := _certainty(held, _at_entry(unit))):
                problem = f"leaves {_spelled(held)} in {names_of(1 << unit)[0]}, which must be kept"
                yield Breach(site, unit, problem, certainty)

    def _below_sp(self, site: Site, before: State, after: State) -> Iterator[Breach]:
        tops = [each.get(SP_UNIT) for each in (before, after)]
        offsets = [
            signed(e.offset) for e in tops if isinstance(e, Exact) and e.base == _ENTRY_SP.base
        ]
        if len(offsets) == 2 and (depth := min(offsets) - min(self.frame.accessed)) > 0:
            problem = f"uses memory {depth} bytes below sp, which an interrupt may overwrite"
            yield Breach(site, None, problem, Certainty.SURE)

    def _may_not_return(self, block: Block) -> bool:
        op = block.instructions[-1].op if block.instructions else None
        is_call = op is not None and op.flow is CALL and op.condition == AL
        return bool(op and is_call and op.symbol not in self.provenance.returning_callees)

    def _onward(self, node: _Node, state: State) -> Iterator[tuple[_Node, State]]:
        number, way, is_in_doubt = node
        block, found = self.blocks[number], list[Breach]()
        for index, instruction in enumerate(block.instructions):
            op = instruction.op
            after = self.frame.executed(op, state)
            found += self._on_leaving((number, index), op, after)
            if self.frame.accessed:
                found += self._below_sp((number, index), state, after)
            if op.flow not in (Flow.RETURN, Flow.TAIL_CALL, Flow.JUMP):
                state = after if op.condition == AL else self.frame.joined(state, after)
        if is_in_doubt:
            found = [each._replace(certainty=Certainty.IF_A_CALL_RETURNS) for each in found]
        self.found[node] = found
        is_in_doubt = is_in_doubt or self._may_not_return(block)
        for successor in block.successors:
            onward = (way or (number, successor)) if successor in self.tails else None
            yield _Node(successor, onward, is_in_doubt), state

    def breaches(self) -> list[Breach]:
        entry: State = {unit: _at_entry(unit) for unit in members((CORE_UNITS | FLOAT_UNITS) & ~PC)}
        solve({_Node(self.function.blocks[0].number): entry}, self._onward, self.frame.joined)
        order = list(Certainty)
        every = sorted(
            (each for found in self.found.values() for each in found),
            key=lambda each: (order.index(each.certainty), each.site),
        )
        surest: dict[object, Breach] = {}
        for each in every:
            surest.setdefault((each.site, each.unit), each)
        return list(surest.values())


def breaches_of(function: Function, provenance: Provenance) -> list[Breach]:
    """The surest first."""
    if not provenance.is_whole or not function.blocks or _NO_PROCEDURE.fullmatch(function.name):
        return []
    return _Search(function, provenance).breaches()
