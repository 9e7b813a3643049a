"""A routine's instructions as blocks, in the order of their addresses."""

from functools import lru_cache

from backend.binary.image import PLACE
from backend.binary.instructions.operations import named
from backend.binary.lifting.items import Item
from backend.binary.lifting.walk import RoutineWalk
from backend.binary.provenance import Line, Provenance, location
from backend.mir.instruction import Instruction, Operation
from backend.mir.model import LANDING_PAD, Block
from backend.mir.operands import Operand, block_reference
from isa.conditions import AL, opposite
from isa.row import CALL, NEXT, OPAQUE

_Run = list[tuple[Item, Operation | None]]  # what becomes one block


@lru_cache(maxsize=1 << 16)
def _numbered(op: Operation, kind: str, number: int) -> Operation:
    return op.with_operands([Operand(kind, number) if e.kind == kind else e for e in op.operands])


@lru_cache(maxsize=1 << 14)
def _branch(number: int, condition: int, is_thumb: bool) -> Operation:
    opcode = ("t2" if is_thumb else "") + "B" + ("cc" if condition != AL else "")
    return named(opcode, block_reference(number), condition=condition)


def _label(walk: RoutineWalk, item: Item) -> str:
    statement = item.statement
    if not statement.line and statement.address != walk.routine.start:
        return f"{statement.address:#x}"
    symbols = [
        e for e in walk.section.symbols_from(statement.address) if e.address == statement.address
    ]
    if statement.address == walk.routine.start:
        return walk.routine.name
    # Compilers put many labels for debuggers among those that branches name.
    useful = [each.name for each in symbols if not each.name.startswith((".LVL", ".Ltmp", ".LF"))]
    is_for_branches = [
        each for each in useful if not each.startswith((".LB", ".LP")) or "_" in each
    ]
    is_assembly = bool(statement.line) and not walk.image.hides_data
    return next(
        iter(is_for_branches),
        f"line {statement.line}" if is_assembly else f"{statement.address:#x}",
    )


def _shown(item: Item) -> str:
    """Bytes have no text of their own, so theirs is filled in with what they refer to."""
    statement, op = item.statement, item.op
    if statement.text or not statement.reference:
        return statement.shown
    symbols = [str(each.value)[1:] for each in (op.operands if op else ()) if each.kind == "s"]
    target = item.callee or "".join(symbols) or f"{statement.reference.offset:#x}"
    return statement.shown.replace(PLACE, target)


def _runs(walk: RoutineWalk, items: list[Item], ops: list[Operation | None]) -> list[_Run]:
    """The entry's comes first. An instruction whose row cannot hold its condition gets a run of its
    own, and the run before ends with the same item and no operation: the branch around it."""
    entry = next(
        at for at, each in enumerate(items) if each.statement.address == walk.routine.start
    )
    entered = {to for each in items for to in each.targets}
    runs: list[_Run] = []
    previous: Item | None = None
    for at in [*range(entry, len(items)), *range(entry)]:
        item, op = items[at], ops[at]
        address = item.statement.address
        last_op = runs[-1][-1][1] if runs else None
        goes_on = previous is not None and previous.following == address and item.statement.size
        if (
            not goes_on
            or address in entered
            or (item.site and item.targets)  # a landing pad is for all the calls of a block
            or (previous and previous.site and previous.targets)
            or (last_op and last_op.flow not in (NEXT, CALL, OPAQUE))
        ):
            runs.append([])
        if op and op.condition != item.condition and item.op is not None and op.flow is not OPAQUE:
            runs[-1].append((item, None))
            runs.append([])
        runs[-1].append((item, op))
        previous = item
    return runs


class _BlockBuilder:
    def __init__(self, runs: list[_Run], table_numbers: dict[int, int], *, is_thumb: bool) -> None:
        self.runs, self.table_numbers, self.is_thumb = runs, table_numbers, is_thumb
        self.numbers: dict[int, int] = {}  # of the blocks, by address
        for number, run in enumerate(runs):
            self.numbers.setdefault(run[0][0].statement.address, number)
        self.tables: dict[int, list[int]] = {}
        self.landing_pads: dict[int, int] = {}  # their numbers, by the block that each goes on to
        self.lines: list[Line] = []

    def _add_branch(self, block: Block, target: int, condition: int, line: int) -> None:
        block.instructions.append(Instruction(_branch(target, condition, self.is_thumb)))
        block.lines.append(line)

    def _add(self, block: Block, item: Item, op: Operation) -> list[int]:
        """Returns the blocks that it may jump to."""
        statement = item.statement
        targets = [self.numbers[each] for each in item.targets]
        if item.prelude:
            block.instructions.append(Instruction(item.prelude))
            block.lines.append(statement.line)
        if item.table is not None:
            op = _numbered(op, "j", self.table_numbers[item.table])
            self.tables[self.table_numbers[item.table]] = targets
        elif targets and item.site:
            unused = len(self.runs) + len(self.landing_pads)
            targets = [self.landing_pads.setdefault(targets[0], unused)]
        elif targets:
            op = _numbered(op, "b", targets[0])
        block.instructions.append(Instruction(op, "", location(len(self.lines))))
        block.lines.append(statement.line)
        self.lines.append(Line(statement.address, statement.line, _shown(item), op.condition))
        return targets

    def _block(self, number: int, run: _Run) -> Block:
        block = Block(number, line=run[0][0].statement.line)
        for item, op in run:
            if op is not None:
                targets = self._add(block, item, op)
            elif item.op is None:
                targets = [self.numbers[each] for each in item.targets]
            else:
                assert item.following is not None
                beyond = self.numbers[item.following]
                self._add_branch(block, beyond, opposite(item.condition), item.statement.line)
                block.successors = [beyond, number + 1]
                return block
        if (
            item.following is not None
            and item.following in self.numbers
            and not (op and op.is_barrier)
        ):
            targets = [*targets, self.numbers[item.following]]
            if targets[-1] != number + 1:
                self._add_branch(block, targets[-1], AL, item.statement.line)
        block.successors = list(dict.fromkeys(targets))
        return block

    def blocks(self) -> list[Block]:
        blocks = [self._block(number, run) for number, run in enumerate(self.runs)]
        for target, number in self.landing_pads.items():
            blocks.append(Block(number, [], [target], attributes=(LANDING_PAD,)))
            self._add_branch(blocks[-1], target, AL, line=0)
        return blocks


def _returning_callees(walk: RoutineWalk, items: list[Item]) -> set[str]:
    """Those that the compiler took to return: code follows the call that nothing else leads to."""
    entered = {to for each in items for to in each.targets}
    return {
        each.callee
        for each in items
        if each.callee
        and each.following is not None
        and walk.items[each.following].statement.size
        and (each.condition != AL or walk.jumps.tables.start_after(each.following) not in entered)
    }


def blocks_of(
    walk: RoutineWalk,
    items: list[Item],
    ops: list[Operation | None],
    table_numbers: dict[int, int],
    provenance: Provenance,
) -> tuple[list[Block], dict[int, list[int]]]:
    """The blocks and the jump tables. Where each came from is noted in `provenance`."""
    runs = _runs(walk, items, ops)
    builder = _BlockBuilder(runs, table_numbers, is_thumb=walk.is_thumb)
    blocks = builder.blocks()
    provenance.labels = [_label(walk, run[0][0]) for run in runs]
    provenance.labels += ["an exception"] * len(builder.landing_pads)
    provenance.lines = builder.lines
    provenance.returning_callees = sorted(_returning_callees(walk, items))
    provenance.entering = {
        str(table_numbers[each.table]): each.enters_table
        for each in items
        if each.table is not None and each.enters_table is not None
    }
    return blocks, dict(sorted(builder.tables.items()))
