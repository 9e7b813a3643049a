"""Mutations that forget what a call, a barrier, a store or a device may do to memory."""

import re
from collections.abc import Callable, Iterator
from random import Random

from backend.mir.instruction import Instruction
from backend.mir.model import Block, Function
from backend.mir.parse_instruction import parse_instruction
from ifcvt.fuzz.mutations import Mutation
from isa.conditions import AL
from isa.row import Flow

Test = Callable[[Instruction], bool]

WORD_ACCESS = re.compile(r"(t2)?(LDR|STR)i12|t(LDR|STR)(i|spi)")


def _loads(instruction: Instruction) -> bool:
    return "load" in instruction.memory and "constant-pool" not in instruction.memory


def _stores(instruction: Instruction) -> bool:
    return "store" in instruction.memory


def _is_volatile(instruction: Instruction) -> bool:
    return instruction.is_volatile


def _is_event(instruction: Instruction) -> bool:
    return instruction.op.flow in (Flow.CALL, Flow.ASM) or instruction.op.opcode.endswith("DMB")


def _written(instruction: Instruction) -> int:
    return instruction.op.defs | instruction.op.clobbers


def _can_pass(moved: Instruction, others: list[Instruction]) -> bool:
    """As far as registers go."""
    return not any(
        _written(moved) & (_written(each) | each.op.uses) or moved.op.uses & _written(each)
        for each in others
    )


def _pairs(function: Function, first: Test, second: Test) -> Iterator[tuple[Block, int, int]]:
    for block in function.blocks:
        code = block.instructions
        for late in (at for at, each in enumerate(code) if second(each)):
            yield from ((block, at, late) for at in range(late) if first(code[at]))


def _reordering(first: Test, second: Test) -> Mutation:
    """One of two instructions moves past the other, although memory forbids it."""

    def mutation(function: Function, random: Random) -> bool:
        moves = []
        for block, early, late in _pairs(function, first, second):
            code = block.instructions
            if code[late].op.is_terminator:
                continue
            if _can_pass(code[late], code[early:late]):
                moves.append((code, late, early))
            elif _can_pass(code[early], code[early + 1 : late + 1]):
                moves.append((code, early, late))
        if moves:
            code, source, destination = random.choice(moves)
            code.insert(destination, code.pop(source))
        return bool(moves)

    return mutation


def _reusing(across: Test) -> Mutation:
    """A load becomes a copy of what an earlier access had at that offset."""

    def is_word(instruction: Instruction) -> bool:
        op = instruction.op
        return bool(WORD_ACCESS.fullmatch(op.opcode)) and op.condition == AL

    def mutation(function: Function, random: Random) -> bool:
        places = []
        for block, early, late in _pairs(function, is_word, lambda e: is_word(e) and _loads(e)):
            code = block.instructions
            old, new, between = code[early].op, code[late].op, code[early + 1 : late]
            is_kept = not any(_written(each) & old.operands[0].units for each in between)
            if (
                is_kept
                and old.values[2] == new.values[2]
                and any(map(across, code[early + 1 : late + 1]))
            ):
                places.append((code, late, f"${new.values[0]} = {{}} ${old.values[0]}, 14, $noreg"))
        if places:
            code, at, copy = random.choice(places)
            text = copy.format("tMOVr") if function.is_thumb else copy.format("MOVr") + ", $noreg"
            code[at] = parse_instruction(text)
        return bool(places)

    return mutation


MEMORY_DAMAGE: dict[str, Mutation] = {
    "drop-reload-after-event": _reusing(_is_event),
    "drop-reload-after-store": _reusing(_stores),
    "merge-volatile-loads": _reusing(_is_volatile),
    "load-over-event": _reordering(_is_event, _loads),
    "store-over-event": _reordering(_stores, _is_event),
    "load-over-store": _reordering(_stores, _loads),
    "store-over-load": _reordering(_loads, _stores),
    "store-over-store": _reordering(_stores, _stores),
    "swap-volatile": _reordering(_is_volatile, _is_volatile),
}
