"""Once constant islands are placed, branches and literal loads must reach their targets."""

from collections.abc import Collection, Iterator

from backend.analysis.code_layout import CodeOffset, positions
from backend.mir.instruction import Operation
from backend.mir.model import Function
from backend.verify.faults import UNENCODABLE, Fault
from isa.names import REACH_OF_BRANCHES, Reach
from isa.row import Flow

_Place = tuple[int, int]  # a block and an index

# Only the pass that places islands, and later ones, make these.
_LATE = frozenset({"CONSTPOOL_ENTRY", *REACH_OF_BRANCHES} - {"tB", "tBcc", "t2Bcc"})
# Thumb-1 code has short branches from the start. Beside these opcodes, they are late too.
_THUMB2 = frozenset({"t2Bcc", "t2IT", "t2ADDri", "t2SUBri", "t2CMPri", "t2LDRi12", "t2STRi12"})


def range_faults(function: Function, opcodes: set[str]) -> Iterator[Fault]:
    is_narrowed = ("tB" in opcodes or "tBcc" in opcodes) and not _THUMB2.isdisjoint(opcodes)
    if _LATE.isdisjoint(opcodes) and not is_narrowed:
        return
    layout = _Layout(function)
    for block in function.blocks:
        for index, instruction in enumerate(block.instructions):
            op = instruction.op
            if op.refers and (problem := layout.problem(op, (block.number, index))):
                message = f"{op.opcode} {problem}"
                yield Fault.at(block, index, UNENCODABLE, f"range of {op.opcode}", message)


class _Layout:
    def __init__(self, function: Function) -> None:
        self.function, self.is_thumb = function, function.is_thumb
        self.positions = positions(function)
        self.order = {block.number: rank for rank, block in enumerate(function.blocks)}
        # A load names an island's entry by its label, and a jump table by the table's number.
        self.entries = {
            (op.kinds[1], op.values[op.kinds[1] == "j"]): (block.number, index)
            for block in function.blocks
            for index, op in enumerate(each.op for each in block.instructions)
            if op.row.is_island_entry and op.kinds in ("ici", "iji")
        }

    def problem(self, op: Operation, place: _Place) -> str:
        if not (reach := op.row.reach):
            return ""
        position = self._at(place)
        pc = position.offset + (4 if self.is_thumb else 8)
        if op.blocks and op.is_terminator:
            return self._blocks_problem(op.blocks, reach, place, pc)
        name = next(
            (each for each in zip(op.kinds, op.values, strict=True) if each[0] in "cj"), None
        )
        entry = self.entries.get(name) if name else None
        if op.flow is Flow.TABLE and name:
            targets = self.function.jump_tables.get(int(name[1]), ())
            # Thumb-1 has a sequence of instructions for it, of which the last reads `pc`.
            base = pc if op.opcode.startswith("t2") or not entry else self._at(entry).offset + 2
            return self._blocks_problem(targets, reach, place, base)
        if entry:
            # A literal's address is counted from `pc` rounded down to a word.
            below = (0, 2) if position.misalignment is None else (position.misalignment,) * 2
            return self._problem(
                "its constant", entry, reach, place, (pc - below[0], pc - below[1])
            )
        return ""

    def _at(self, place: _Place) -> CodeOffset:
        return self.positions[place[0]][place[1]]

    def _blocks_problem(
        self, targets: Collection[int], reach: Reach, place: _Place, pc: int
    ) -> str:
        problems = (
            self._problem(f"%bb.{number}", (number, 0), reach, place, (pc, pc))
            for number in targets
            if number in self.order
        )
        return next(filter(None, problems), "")

    def _problem(
        self, what: str, target: _Place, reach: Reach, place: _Place, pc: tuple[int, int]
    ) -> str:
        """`pc` is given as high, and then as low, as it can be."""
        is_back = (self.order[target[0]], target[1]) <= (self.order[place[0]], place[1])
        limit, way = (reach.back, "back") if is_back else (reach.forward, "forward")
        if limit is None:
            return f"cannot reach {way} to {what}"
        offset = self._at(target).offset
        distance = pc[1] - offset if is_back else offset - pc[0]
        if distance > limit:
            return f"reaches {limit} bytes {way}, but {what} is at least {distance} away"
        return ""
