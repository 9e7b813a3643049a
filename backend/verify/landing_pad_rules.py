"""With branch target identification, an indirect branch must land on a `bti` or a `pacbti`."""

from collections.abc import Iterator
from itertools import islice, zip_longest

from backend.mir.instruction import Operation
from backend.mir.model import Block, Function
from backend.verify.faults import BROKEN_CFG, Fault
from isa.families.system import NEWER_HINTS, hint_number
from isa.row import CALL, Value

_LANDING_OPCODES = frozenset({"t2BTI", "t2PACBTI", "t2HINT"})
_CALL_WITH_LANDING = "t2CALL_BTI"
_LANDING_HINTS = (NEWER_HINTS["t2PACBTI"], NEWER_HINTS["t2BTI"])


def _is_landing(op: Operation) -> bool:
    return hint_number(op.row, op.values) in _LANDING_HINTS and op.row.size == 4


def _code(block: Block) -> Iterator[tuple[int, Operation]]:
    return ((at, each.op) for at, each in enumerate(block.instructions) if each.op.row.emits_code)


def landing_faults(function: Function, opcodes: set[str]) -> Iterator[Fault]:
    """One may also follow a call, since `longjmp` comes back there."""
    if _LANDING_OPCODES.isdisjoint(opcodes):
        return
    entrances = _entrances(function)
    for block, lands in entrances.values() if entrances[""][1] else ():  # one pass adds them all
        # The targets of `asm goto` are reached by direct branches.
        if not lands and any("address-taken" in each for each in block.attributes):
            message = "its address is taken, but it does not open with a 'bti'"
            yield Fault(BROKEN_CFG, "no landing", message, block.number, block.line)
    for block in function.blocks:
        previous = None
        for index, op in _code(block):
            if previous and previous.flow is not CALL and _is_landing(op):
                message = f"{op.opcode} must open its block, but follows {previous.opcode}"
                yield Fault.at(block, index, BROKEN_CFG, "late landing", message)
            previous = op


def _entrances(function: Function) -> dict[str, tuple[Block, bool]]:
    """The blocks that can be entered from elsewhere, and whether each opens with a landing."""
    taken = {each.ir_name: each for each in function.blocks if each.is_address_taken}
    return {
        name: (block, any(_is_landing(op) for _, op in islice(_code(block), 1)))
        for name, block in (taken | {"": function.blocks[0]}).items()
    }


def _calls(function: Function) -> Iterator[tuple[Block, int, Value, bool]]:
    """Each direct call with its callee, and whether a landing follows it."""
    for block in function.blocks:
        code = list(_code(block))
        for (index, op), following in zip_longest(code, code[1:]):
            if op.opcode in ("tBL", _CALL_WITH_LANDING):
                lands = op.opcode == _CALL_WITH_LANDING or (following and _is_landing(following[1]))
                yield block, index, op.values[-1], bool(lands)


def lost_landings(before: Function, after: Function, old_opcodes: set[str]) -> Iterator[Fault]:
    if old_opcodes.isdisjoint({*_LANDING_OPCODES, _CALL_WITH_LANDING}):
        return
    calls = {(callee, lands) for _, _, callee, lands in _calls(before)}
    return_twice = {each for each, lands in calls if lands and (each, False) not in calls}
    for block, index, callee, lands in _calls(after) if return_twice else ():
        if callee in return_twice and not lands:
            message = f"the call to {callee} has lost the 'bti' that 'longjmp' must land on"
            yield Fault.at(block, index, BROKEN_CFG, "lost landing", message)
    had = {name for name, (_, lands) in _entrances(before).items() if lands}
    for name, (block, lands) in _entrances(after).items() if had else ():
        if name in had and not lands:
            message = "it no longer opens with the 'bti' that an indirect branch must land on"
            yield Fault(BROKEN_CFG, "lost landing", message, block.number, block.line)
