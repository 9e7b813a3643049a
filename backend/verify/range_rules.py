"""Once constant islands are placed, branches and literal loads must reach their targets."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from backend.analysis.code_layout import CodeOffset, positions
from backend.mir.instruction import Operation
from backend.mir.model import Function
from backend.verify.faults import UNENCODABLE, Fault

_Place = tuple[int, int]  # a block and an index


class _Reach(NamedTuple):
    """In bytes from `pc`. None for a way that it cannot go at all."""

    back: int | None
    forward: int | None


_BRANCHES = {
    "tBcc": _Reach(256, 254),
    "tB": _Reach(2048, 2046),
    "t2Bcc": _Reach(1 << 20, (1 << 20) - 2),
    **dict.fromkeys(("tCBZ", "tCBNZ"), _Reach(None, 126)),
    **dict.fromkeys(("t2LE", "t2LEUpdate", "MVE_LETP"), _Reach(4094, None)),
    **dict.fromkeys(
        ("t2WLS", *(f"MVE_WLSTP_{bits}" for bits in (8, 16, 32, 64))), _Reach(None, 4094)
    ),
}
_LITERALS = {
    **dict.fromkeys(("tLDRpci", "tLEApcrel", "tLEApcrelJT"), _Reach(None, 1020)),
    **dict.fromkeys(
        ("t2LDRpci", "t2LEApcrel", "t2LEApcrelJT", "LDRcp", "LDRi12"), _Reach(4095, 4095)
    ),
    **dict.fromkeys(("VLDRS", "VLDRD"), _Reach(1020, 1020)),
    "VLDRH": _Reach(510, 510),
}
_TABLES = {
    **dict.fromkeys(("t2TBB_JT", "tTBB_JT"), _Reach(None, 510)),
    **dict.fromkeys(("t2TBH_JT", "tTBH_JT"), _Reach(None, 131070)),
}
# Only the pass that places islands, and later ones, make these.
_LATE = frozenset({"CONSTPOOL_ENTRY", *_TABLES, *_BRANCHES} - {"tB", "tBcc", "t2Bcc"})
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
        position = self.positions[place[0]][place[1]]
        pc = position.offset + (4 if self.is_thumb else 8)
        if op.opcode in _BRANCHES:
            return self._blocks_problem(op.blocks, _BRANCHES[op.opcode], place, pc)
        name = next(
            (each for each in zip(op.kinds, op.values, strict=True) if each[0] in "cj"), None
        )
        entry = self.entries.get(name) if name else None
        if op.opcode in _TABLES and name:
            targets = self.function.jump_tables.get(int(name[1]), ())
            # Thumb-1 has a sequence of instructions for it, of which the last reads `pc`.
            base = pc if op.opcode.startswith("t2") or not entry else self._at(entry).offset + 2
            return self._blocks_problem(targets, _TABLES[op.opcode], place, base)
        if op.opcode in _LITERALS and entry:
            # A literal's address is counted from `pc` rounded down to a word.
            below = (0, 2) if position.misalignment is None else (position.misalignment,) * 2
            reach = _LITERALS[op.opcode]
            return self._problem(
                "its constant", entry, reach, place, (pc - below[0], pc - below[1])
            )
        return ""

    def _at(self, place: _Place) -> CodeOffset:
        return self.positions[place[0]][place[1]]

    def _blocks_problem(
        self, targets: Collection[int], reach: _Reach, place: _Place, pc: int
    ) -> str:
        problems = (
            self._problem(f"%bb.{number}", (number, 0), reach, place, (pc, pc))
            for number in targets
            if number in self.order
        )
        return next(filter(None, problems), "")

    def _problem(
        self, what: str, target: _Place, reach: _Reach, place: _Place, pc: tuple[int, int]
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
