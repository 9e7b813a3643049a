"""Which faults of a pass's result it only took over from its input.

A pass may move, copy, predicate or rewrite faulty code, and is not to blame for that. So faults of
one rule are compared by the code that they harm. One is new if code that was sound is now harmed,
or if more kinds of code are harmed than were before.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from functools import cached_property

from backend.mir.instruction import Operation
from backend.mir.model import Block, Function
from backend.verify.faults import UNENCODABLE, Fault
from isa import registers
from isa.conditions import AL

_Place = tuple[int, int | None]  # a block, and an instruction unless the whole block is meant
_RENUMBERED_OR_OPTIONAL = "bcjFn"


def new_faults(
    before: Function, old: list[Fault], after: Function, new: list[Fault]
) -> list[Fault]:
    """Of the faults `new` of `after`, those that none of `old` accounts for."""
    first, second = _Side(before, old), _Side(after, new)
    introduced: set[Fault] = set()
    for rule, faults in second.by_rule.items():
        is_known = rule in first.by_rule
        if is_known and faults[0].tolerated and faults[0].kind == UNENCODABLE:
            continue  # the pass that mends them is yet to run, and until then they may multiply
        introduced.update(_unaccounted(first, second, rule) if is_known else faults)
    return [fault for fault in new if fault in introduced]


def _unaccounted(before: "_Side", after: "_Side", rule: str) -> Iterator[Fault]:
    old, new = before.harm(rule), after.harm(rule)
    was_harmed, is_harmed = Counter(map(before.code_at, old)), Counter(map(after.code_at, new))
    old_kinds, new_kinds = before.kinds(old), after.kinds(new)
    if len(new_kinds) > len(old_kinds):
        yield from (fault for kind, fault in new_kinds.items() if kind not in old_kinds)
    for place, faults in new.items():
        code = after.code_at(place)
        more_harmed = is_harmed[code] - was_harmed[code]
        more_copies = after.census[code] - before.census[code]
        # Many blocks look alike, so a block's fault must also add to the total.
        if more_harmed > max(more_copies, 0) and (place[1] is not None or len(new) > len(old)):
            yield from faults


def _code(op: Operation) -> Hashable:
    """The same for an instruction, its copies, and their predicated forms."""
    values = (
        value
        for index, (kind, value) in enumerate(zip(op.kinds, op.values, strict=True))
        if kind not in _RENUMBERED_OR_OPTIONAL and index != op.predicate_index
    )
    return op.row.conditional_twin or op.opcode, *values


def _block_code(block: Block) -> Hashable:
    return tuple(_code(each.op) for each in block.instructions)


class _Side:
    def __init__(self, function: Function, faults: list[Fault]) -> None:
        self.blocks = {block.number: block for block in function.blocks}
        self.by_rule: dict[str, list[Fault]] = defaultdict(list)
        for fault in faults:
            self.by_rule[fault.rule].append(fault)

    @cached_property
    def census(self) -> Counter[Hashable]:
        blocks = self.blocks.values()
        instructions = Counter(_code(each.op) for block in blocks for each in block.instructions)
        return instructions + Counter(map(_block_code, blocks))

    def code_at(self, place: _Place) -> Hashable:
        block, index = self.blocks[place[0]], place[1]
        return _block_code(block) if index is None else _code(block.instructions[index].op)

    def harm(self, rule: str) -> dict[_Place, list[Fault]]:
        """Where the faults of a rule do harm. A live-in with no value harms those who read it."""
        harmed: dict[_Place, list[Fault]] = defaultdict(list)
        entered: set[int] = set()
        for fault in self.by_rule[rule]:
            if fault.successor is None:
                harmed[fault.block, fault.index].append(fault)
            for place in self._readers(fault, entered):
                harmed[place].append(fault)
        return harmed

    def kinds(self, harmed: dict[_Place, list[Fault]]) -> dict[Hashable, Fault]:
        """A block changes as it is copied or merged, but its fault still names the same target."""
        return {
            fault.message if place[1] is None else self.code_at(place): fault
            for place, faults in harmed.items()
            for fault in faults
        }

    def _readers(self, fault: Fault, entered: set[int]) -> Iterator[_Place]:
        if fault.successor is None:
            return
        units, pending = registers.units(fault.register.partition(":")[0]), [fault.successor]
        while pending:
            block = self.blocks.get(pending.pop())
            if not block or block.number in entered or not block.live_ins.units & units:
                continue
            entered.add(block.number)
            for index, instruction in enumerate(block.instructions):
                op = instruction.op
                if op.uses & units:
                    yield block.number, index
                if (op.defs | op.clobbers) & units and op.condition == AL:
                    break
            else:
                pending += block.successors
