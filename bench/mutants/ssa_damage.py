"""Mutations that model the mistakes of instruction selection. Most leave valid SSA form."""

import re
from random import Random

from backend.mir import operands as operand
from backend.mir.instruction import Instruction, Operation
from backend.mir.model import Function
from bench.mutants.damage import DAMAGE
from emulator.code.lanes import classes_in
from ifcvt.fuzz.mutations import Mutation, editing, pick
from isa.conditions import AL
from isa.row import Flow

_EXTENSION = re.compile(r"(t|t2)?([SU]XT[BH]|(AND|BIC)ri|[AL]S[LR]ri)|MOVsi")
_PACKED = re.compile(r"r?si$|rs$|LDR(S?[HB]|D)$|STR[HD]$|_P(RE|OST)|BF[CI]|^V(LD|ST)[1-4]|iv\d+i")
_SHARED = """change-opcode change-symbol change-pool-entry compare-off-by-one change-jump-table
    change-constant""".split()


def _inputs(op: Operation) -> list[int]:
    return [at for at, kind in enumerate(op.kinds) if kind == "v" and at >= op.output_count]


def _numbers(op: Operation) -> list[int]:
    """Less those that pack several fields, most of whose values mean nothing."""
    if op.flow is not Flow.NEXT or op.row.moves_value or _PACKED.search(op.opcode):
        return []
    return [at for at, kind in enumerate(op.kinds) if kind == "i" and at != op.predicate_index]


def _with(instruction: Instruction, changes: dict[int, operand.Operand]) -> list[Instruction]:
    operands = [changes.get(at, each) for at, each in enumerate(instruction.op.operands)]
    return [instruction.with_operands(operands)]


def use_another_value(function: Function, random: Random) -> bool:
    if not (place := pick(function, random, lambda op: _inputs(op) and op.opcode != "PHI")):
        return False
    block, index, instruction = place
    at, classes = random.choice(_inputs(instruction.op)), classes_in(function)
    old = instruction.op.operands[at]
    earlier = (each.op.operands[: each.op.output_count] for each in block.instructions[:index])
    names = [each.value for some in earlier for each in some if each.kind == "v"]
    alike = [each for each in names if classes.get(each) == classes.get(old.value)]
    new = old._replace(value=random.choice(alike[-6:] or [old.value]))
    block.instructions[index : index + 1] = _with(instruction, {at: new})
    return True


@editing(
    lambda op: len(_inputs(op)) > 1 and not re.match(r"PHI|(MVE_)?V(ADD|N?MUL|FM|ML)", op.opcode)
)
def swap_operands(instruction: Instruction, _: Function, random: Random) -> list[Instruction]:
    """But not those of a sum or a product of floats, which may give either one's NaN."""
    one, two = random.sample(_inputs(instruction.op), 2)
    operands = instruction.op.operands
    return _with(instruction, {one: operands[two], two: operands[one]})


@editing(_numbers)
def change_number(instruction: Instruction, _: Function, random: Random) -> list[Instruction]:
    at = random.choice(_numbers(instruction.op))
    old = int(instruction.op.values[at])
    new = random.choice((old + 1, old - 1, old + 4, old * 2, old // 2, old & old - 1))
    changed = _with(instruction, {at: operand.immediate(new)})
    return [instruction] if changed[0].op.row.operand_problem(changed[0].op.values) else changed


@editing(lambda op: op.predicate_index is not None and op.values[op.predicate_index] != AL)
def change_condition(instruction: Instruction, _: Function, random: Random) -> list[Instruction]:
    at = instruction.op.predicate_index
    old = int(instruction.op.values[at])
    alike = {2: 10, 3: 11, 8: 12, 9: 13, 10: 12, 11: 13, 12: 8, 13: 9, 4: 11, 5: 10}
    new = random.choice((old ^ 1, alike.get(old, old ^ 1), random.randrange(AL)))
    return _with(instruction, {at: operand.immediate(new)})


@editing(lambda op: _EXTENSION.fullmatch(op.opcode) and _inputs(op))
def drop_extension(instruction: Instruction, _: Function, _random: Random) -> list[Instruction]:
    op = instruction.op
    return [Instruction(Operation("COPY", [op.operands[0], op.operands[_inputs(op)[0]]], 1))]


@editing(lambda op: not op.output_count and op.flow is Flow.NEXT and "STR" in op.opcode)
def drop_store(_: Instruction, _function: Function, _random: Random) -> list[Instruction]:
    return []


def sink_access(function: Function, random: Random) -> bool:
    """Below a later one, if nothing between them needs its result."""
    moves = []
    for block in function.blocks:
        for start, moved in enumerate(block.instructions):
            made = {each.value for each in moved.op.operands[: moved.op.output_count]}
            for end in range(start + 1, len(block.instructions) if moved.memory else 0):
                other = block.instructions[end]
                if other.op.flow is not Flow.NEXT or made & set(other.op.values):
                    break
                if other.memory and "store" in moved.memory + other.memory:
                    moves.append((block, start, end))
    if moves:
        block, start, end = random.choice(moves)
        block.instructions.insert(end, block.instructions.pop(start))
    return bool(moves)


@editing(lambda op: op.opcode == "PHI" and len(op.operands) > 3)
def stale_phi(instruction: Instruction, function: Function, random: Random) -> list[Instruction]:
    """One edge brings what the entry has made."""
    op, classes = instruction.op, classes_in(function)
    at = random.choice(_inputs(op))
    made = [e.op.values[0] for e in function.blocks[0].instructions if e.op.kinds[:1] == "v"]
    alike = [each for each in made if classes.get(each) == classes.get(op.values[at])]
    return _with(instruction, {at: op.operands[at]._replace(value=random.choice(alike or made))})


SSA_DAMAGE: dict[str, Mutation] = {
    **{name: DAMAGE[name] for name in _SHARED},
    "use-another-value": use_another_value,
    "swap-operands": swap_operands,
    "change-number": change_number,
    "change-condition": change_condition,
    "drop-extension": drop_extension,
    "drop-store": drop_store,
    "sink-access": sink_access,
    "stale-phi": stale_phi,
}
