"""Tail-predicated loops, and the loops that they are made from.

Such a loop counts elements, where the original counted iterations. `t2DoLoopStartTP` and
`t2WhileLoopStartTP` name both counts. So where the result has tail-predicated a loop, the original
counts elements too, from a number that gives it the same iterations as before. A proof must show
that this is the number that the pseudo names, since LLVM does not look.

Each iteration opens with a branch that goes nowhere. It lets a proof take the last iteration apart
from the others, in which no lane is masked.
"""

from collections.abc import Iterator
from typing import NamedTuple

from backend.analysis import tail_predication
from backend.mir.instruction import Instruction, Operation
from backend.mir.model import Block, Function
from backend.mir.parse_instruction import parse_instruction
from emulator.code.expansions import ALWAYS, WITHIN, Expansions
from isa.registers import LR
from isa.row import NO_CODE

_STARTS = frozenset({"t2DoLoopStartTP", "t2WhileLoopStartTP"})
_ELEMENTS = "%elements"


class TailPredicatedLoop(NamedTuple):
    """Of the original."""

    start: tuple[Block, int]
    end: tuple[Block, int]  # in the loop's one block
    width: int  # of its elements


def _parsed(*lines: str) -> list[Instruction]:
    return [*map(parse_instruction, lines)]


def _going_round(count: str, width: int, head: int, *, first: int = 0) -> list[Instruction]:
    """`first` is the place of these steps in their expansion."""
    return _parsed(
        f"BRANCH_UNLESS_ABOVE {count}, {128 // width}, %bb.{WITHIN - first - 3}",
        f"{count} = t2SUBri12 {count}, {128 // width}, {ALWAYS}",
        f"t2B %bb.{head}, {ALWAYS}",
    )


def is_usual(op: Operation) -> bool:
    """Whether an instruction of `tail_predication.OPCODES` has the operands that we can follow."""
    if op.opcode == tail_predication.CLEAR:
        return op.kinds == "in"
    if op.opcode == tail_predication.LOOP_END:
        return op.kinds == "rrb" and op.values[:2] == ("lr", "lr")
    return op.kinds == ("rrb" if "WLS" in op.opcode else "rr") and op.values[0] == "lr"


def of_hardware(op: Operation, width: int) -> list[Instruction]:
    if op.opcode == tail_predication.CLEAR:
        return []
    if op.opcode == tail_predication.LOOP_END:
        return _going_round("$lr", width, op.blocks[0])
    skips = [f"tCBZ ${op.values[1]}, %bb.{each}" for each in op.blocks]
    return _parsed(*skips, f"$lr = tMOVr ${op.values[1]}, {ALWAYS}")


def open_with_a_fork(head: Block, count: str, width: int, found: Expansions) -> None:
    own = found.setdefault(head.number, {})
    for at, instruction in enumerate(head.instructions):
        if instruction.op.flow is not NO_CODE and (steps := own.get(at, [instruction])):
            if not instruction.op.is_terminator:
                fork = f"BRANCH_UNLESS_ABOVE {count}, {128 // width}, %bb.{WITHIN - 1}"
                own[at] = [parse_instruction(fork), *steps]
            return


def _changes_lr(instructions: list[Instruction]) -> bool:
    return any((each.op.defs | each.op.clobbers) & LR for each in instructions)


def _start_of(body: Block, function: Function) -> tuple[Block, int] | None:
    """On the only way into the loop, with nothing after it that changes the count."""
    successors = [function.written_successors(at) for at in range(len(function.blocks))]
    block = body
    for _ in function.blocks:
        sources = [
            each
            for each, targets in zip(function.blocks, successors, strict=True)
            if block.number in targets and (each is not body or block is not body)
        ]
        if len(sources) != 1 or block.is_address_taken or block is function.blocks[0]:
            return None
        block = sources[0]
        for at in reversed(range(len(block.instructions))):
            op = block.instructions[at].op
            if op.opcode in _STARTS:
                is_usual = op.kinds == ("rrrb" if "While" in op.opcode else "rrr")
                return (block, at) if is_usual and op.values[0] == "lr" else None
            if _changes_lr(block.instructions[at : at + 1]):
                return None
    return None


def loops_made_into_tails(original: Function, result: Function) -> Iterator[TailPredicatedLoop]:
    """They are told by the names of their blocks. With a wrong guess, the proof only fails."""
    widths = {
        each.block.ir_name: max(each.widths)
        for each in tail_predication.places_in(result)
        if each.op.opcode == tail_predication.LOOP_END
    }
    for body in original.blocks:
        ops = [each.op for each in body.instructions]
        at = next((at for at, op in enumerate(ops) if op.opcode == "t2LoopEndDec"), None)
        counts = {op.row.masks_tail_of for op in ops} - {0}
        if at is None or counts != {widths.get(body.ir_name)}:
            continue
        is_plain = ops[at].values == ("lr", "lr", body.number) and ops[at].kinds == "rrb"
        is_plain = is_plain and not any(op.is_terminator for op in ops[:at])
        is_plain = is_plain and not _changes_lr(body.instructions[:at])
        if is_plain and (start := _start_of(body, original)):
            yield TailPredicatedLoop(start, (body, at), widths[body.ir_name])


def count_elements(loop: TailPredicatedLoop, found: Expansions) -> None:
    (entry, start), (body, end), width = loop
    op = entry.instructions[start].op
    _, iterations, elements = op.values[:3]
    fewest = 0 if op.blocks else 1
    found.setdefault(entry.number, {})[start] = _parsed(
        f"{_ELEMENTS} = ELEMENTS_IN_ITERATIONS "
        f"${iterations}, ${elements}, {128 // width}, {fewest}",
        f"$lr = tMOVr ${iterations}, {ALWAYS}",
        *(f"tCBZ {_ELEMENTS}, %bb.{each}" for each in op.blocks),
    )
    found.setdefault(body.number, {})[end] = [
        parse_instruction(f"$lr = t2SUBri12 $lr, 1, {ALWAYS}"),
        *_going_round(_ELEMENTS, width, body.number, first=1),
    ]
    open_with_a_fork(body, _ELEMENTS, width, found)
