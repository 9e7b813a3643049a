"""Small random changes to a function.

Applied to the result of a pass they are damage, which tests the judge. Applied to an input, and
followed by `valid_mutant`'s repairs, they give the fuzzer new functions that look like real ones.
"""

from collections.abc import Callable
from random import Random

from backend.graph import renumbered
from backend.mir import operands as operand
from backend.mir.instruction import Instruction, Operation
from backend.mir.model import Block, Function
from backend.mir.operands import DEF, IMPLICIT
from backend.mir.parse_instruction import parse_instruction
from backend.passes.annotate import recompute_liveness, reconnect
from backend.verify.verifier import verify
from ifcvt.fuzz.mir.definitions import define_flags_where_needed
from isa.conditions import AL, opposite
from isa.row import Flow, Guard

# Each edits the function in place, and says whether it found anything to edit.
Mutation = Callable[[Function, Random], bool]


def pick(
    function: Function, random: Random, suits: Callable[[Operation], object]
) -> tuple[Block, int, Instruction] | None:
    places = [
        (block, index, each)
        for block in function.blocks
        for index, each in enumerate(block.instructions)
        if each.op.flow is not Flow.NO_CODE and not each.bundled and suits(each.op)
    ]
    return random.choice(places) if places else None


def editing(
    suits: Callable[[Operation], object],
) -> Callable[[Callable[[Instruction, Function, Random], list[Instruction]]], Mutation]:
    """Make a mutation that replaces one suitable instruction."""

    def decorate(edit: Callable[[Instruction, Function, Random], list[Instruction]]) -> Mutation:
        def mutation(function: Function, random: Random) -> bool:
            if place := pick(function, random, suits):
                block, index, instruction = place
                block.instructions[index : index + 1] = edit(instruction, function, random)
            return bool(place)

        return mutation

    return decorate


def _predicating(
    suits: Callable[[Operation], object], new: Callable[[int, Random], int]
) -> Mutation:
    """`new` gives the condition that takes the place of the old one."""

    def edit(instruction: Instruction, _function: Function, random: Random) -> list[Instruction]:
        operands, at = list(instruction.op.operands), instruction.op.predicate_index
        assert at is not None
        operands[at : at + 2] = operand.predicate(new(instruction.op.condition, random))
        return [instruction.with_operands(operands)]

    return editing(suits)(edit)


def _is_predicated(op: Operation) -> bool:
    return op.condition != AL


def _could_be_predicated(op: Operation) -> bool:
    has_room = op.predicate_index is not None and op.condition == AL
    return has_room and op.flow is Flow.NEXT and op.row.guard is Guard.ALLOWED


def _can_be_copied(op: Operation) -> bool:
    return not op.is_terminator and op.row.copyable


@editing(lambda op: op.flow in (Flow.BRANCH, Flow.ZERO_BRANCH))
def retarget_branch(
    instruction: Instruction, function: Function, random: Random
) -> list[Instruction]:
    target = random.choice(function.blocks[1:] or function.blocks).number
    return [instruction.retargeted(lambda _: target)]


def _changeable(op: Operation) -> list[int]:
    tied = {index for pair in op.row.tied for index in pair}
    numbers = [
        span.start + (field.name[0] == "[")
        for field, span in op.row.spans
        if field.name in _NUMBERS
    ]
    registers = [
        span.start for field, span in op.row.spans if field.name in ("r", "r=", "r|stack", "[r+i]")
    ]
    registers = [
        index
        for index in registers
        if op.kinds[index] == "r" and op.values[index] not in ("sp", "pc")
    ]
    has_a_pair = op.row.operation in ("ldrd", "strd")
    return [] if has_a_pair else [index for index in numbers + registers if index not in tied]


_NUMBERS = ("arm_const", "t2_const", "imm", "[r+i]", "[r+4i]")


@editing(lambda op: op.flow is Flow.NEXT and _changeable(op))
def change_operand(
    instruction: Instruction, _function: Function, random: Random
) -> list[Instruction]:
    operands = list(instruction.op.operands)
    index = random.choice(_changeable(instruction.op))
    old = operands[index]
    if isinstance(old.value, int):
        operands[index] = old._replace(value=old.value ^ 1 if 0 <= old.value < 256 else 4)
    else:
        names = [f"r{number}" for number in range(8) if f"r{number}" != old.value]
        operands[index] = operand.register(random.choice(names), old.flags & (DEF | IMPLICIT))
    return [instruction.with_operands(operands)]


def swap_instructions(function: Function, random: Random) -> bool:
    place = pick(function, random, lambda op: not op.is_terminator)
    if not place:
        return False
    block, index, _ = place
    code = block.instructions
    other = next(
        (at for at in range(index + 1, len(code)) if code[at].op.flow is not Flow.NO_CODE), index
    )
    if other == index or code[other].op.is_terminator:
        return False
    code[index], code[other] = code[other], code[index]
    return True


def reorder_blocks(function: Function, random: Random) -> bool:
    blocks = function.blocks
    if len(blocks) > 2:
        blocks.insert(
            random.randrange(1, len(blocks)), blocks.pop(random.randrange(1, len(blocks)))
        )
    return len(blocks) > 2


def change_jump_table(function: Function, random: Random) -> bool:
    tables = [entries for entries in function.jump_tables.values() if len(set(entries)) > 1]
    if tables:
        entries = random.choice(tables)
        index = random.randrange(len(entries))
        entries[index] = random.choice([each for each in entries if each != entries[index]])
    return bool(tables)


def change_constant(function: Function, random: Random) -> bool:
    if function.constants:
        number = random.choice(list(function.constants))
        kind = function.constants[number].partition(" ")[0]
        value = (
            f"{kind} {random.randrange(2, 99)}.5"
            if kind in ("float", "double")
            else f"i32 {random.getrandbits(31)}"
        )
        function.constants = function.constants | {number: value}
    return bool(function.constants)


def copy_instruction(function: Function, random: Random) -> bool:
    """To the end of two blocks, so that arms come to share it."""
    place = pick(function, random, _can_be_copied)
    start = random.randrange(len(function.blocks))
    for block in function.blocks[start : start + 2] if place else ():
        body = [each for each in block.instructions if not each.op.is_terminator]
        block.instructions[len(body) : len(body)] = [place[2]] if place else []
    return bool(place)


MUTATIONS: dict[str, Mutation] = {
    "invert-predicate": _predicating(_is_predicated, lambda old, _: opposite(old)),
    "change-predicate": _predicating(
        _is_predicated, lambda old, random: (old + random.randrange(1, AL)) % AL
    ),
    "drop-predicate": _predicating(
        lambda op: op.condition != AL and op.flow in (Flow.NEXT, Flow.CALL), lambda *_: AL
    ),
    "add-predicate": _predicating(_could_be_predicated, lambda _, random: random.randrange(AL)),
    "delete-instruction": editing(lambda _op: True)(lambda *_: []),
    "repeat-instruction": editing(_can_be_copied)(lambda each, *_: [each, each]),
    "swap-instructions": swap_instructions,
    "copy-instruction": copy_instruction,
    "retarget-branch": retarget_branch,
    "reorder-blocks": reorder_blocks,
    "change-operand": change_operand,
    "change-jump-table": change_jump_table,
    "change-constant": change_constant,
}


def mutant(function: Function, random: Random) -> tuple[str, Function] | None:
    """The function with one change, and its name. None if no mutation applies."""
    for name in random.sample(list(MUTATIONS), len(MUTATIONS)):
        changed = function.copy()
        if MUTATIONS[name](changed, random):
            return name, changed
    return None


def valid_mutant(function: Function, random: Random) -> Function | None:
    """A portable function with a few changes, and its annotations made to fit."""
    for _ in range(random.randint(1, 4)):
        function = (mutant(function, random) or ("", function.copy()))[1]
    if not reconnect(function):
        return None
    comparison = f"{'t2' if function.is_thumb else ''}CMPri $r0, 0, 14, $noreg, implicit-def $cpsr"
    define_flags_where_needed(function, parse_instruction(comparison))
    recompute_liveness(function)
    return None if any(not fault.tolerated for fault in verify(function)) else renumbered(function)
