"""A routine's instructions as blocks, in the order of their addresses."""

from collections import Counter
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


def blocks_of(
    walk: RoutineWalk,
    items: list[Item],
    ops: list[Operation | None],
    table_numbers: dict[int, int],
    provenance: Provenance,
) -> tuple[list[Block], dict[int, list[int]]]:
    """And the jump tables. An instruction whose row has no condition gets a branch around it."""
    entry = next(
        at for at, each in enumerate(items) if each.statement.address == walk.routine.start
    )
    order = [*range(entry, len(items)), *range(entry)]
    entered = Counter(to for each in items for to in each.targets)
    groups: list[list[tuple[Item, Operation | None]]] = []
    previous: Item | None = None
    for item, op in ((items[at], ops[at]) for at in order):
        address = item.statement.address
        last_op = groups[-1][-1][1] if groups else None
        goes_on = previous is not None and previous.following == address and item.statement.size
        if (
            not goes_on
            or address in entered
            or (item.site and item.targets)  # a landing pad is for all the calls of a block
            or (previous and previous.site and previous.targets)
            or (last_op and last_op.flow not in (NEXT, CALL, OPAQUE))
        ):
            groups.append([])
        if op and op.condition != item.condition and item.op is not None and op.flow is not OPAQUE:
            groups[-1].append((item, None))
            groups.append([])
        groups[-1].append((item, op))
        previous = item
    numbers: dict[int, int] = {}
    for number, group in enumerate(groups):
        numbers.setdefault(group[0][0].statement.address, number)
    provenance.labels = [_label(walk, group[0][0]) for group in groups]
    provenance.lines = []
    tables: dict[int, list[int]] = {}
    blocks = []
    landings: dict[int, int] = {}  # blocks that only exceptions enter, by where they go on to
    for number, group in enumerate(groups):
        block = Block(number, line=group[0][0].statement.line)
        for item, op in group:
            statement, following = item.statement, item.following
            targets = [numbers[each] for each in item.targets]
            if op is None and item.op is not None:
                assert following is not None
                op = _branch(numbers[following], opposite(item.condition), walk.is_thumb)

                block.instructions.append(Instruction(op))
                block.lines.append(statement.line)
                block.successors = [numbers[following], number + 1]
                break
            if op is None:
                continue
            if item.prelude:
                block.instructions.append(Instruction(item.prelude))
                block.lines.append(statement.line)
            if item.table is not None:
                op = _numbered(op, "j", table_numbers[item.table])
                tables[table_numbers[item.table]] = targets
            elif targets and item.site:
                targets = [landings.setdefault(targets[0], len(groups) + len(landings))]
            elif targets:
                op = _numbered(op, "b", targets[0])
            block.instructions.append(Instruction(op, "", location(len(provenance.lines))))
            block.lines.append(statement.line)
            provenance.lines.append(
                Line(statement.address, statement.line, _shown(item), op.condition)
            )
        else:
            falls = following in numbers and not (op and op.is_barrier)
            onward = [numbers[following]] if falls and following is not None else []
            block.successors = list(dict.fromkeys(targets + onward))
            if onward and onward[0] != number + 1:
                block.instructions.append(Instruction(_branch(onward[0], AL, walk.is_thumb)))
                block.lines.append(statement.line)
        blocks.append(block)
    for target, number in landings.items():
        jump = Instruction(_branch(target, AL, walk.is_thumb))
        blocks.append(Block(number, [jump], [target], attributes=(LANDING_PAD,), lines=[0]))
        provenance.labels.append("an exception")
    returning = (
        each.callee
        for each in items
        if each.callee
        and each.following is not None
        and walk.items[each.following].statement.size
        and (each.condition != AL or walk.jumps.tables.start_after(each.following) not in entered)
    )
    provenance.returning_callees = sorted(set(returning))
    return blocks, dict(sorted(tables.items()))
