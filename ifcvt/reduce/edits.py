"""Edits of one function that mind no other side. Each yields copies, the boldest first."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeVar

from backend.mir import operands as operand
from backend.mir.instruction import Instruction, Operation
from backend.mir.model import Function
from backend.mir.operands import DEF, IMPLICIT
from backend.mir.parse_instruction import parse_instruction
from backend.mir.target import Target
from backend.passes.sharing import identity
from ifcvt.compilers.portable import NEWEST, with_frame
from ifcvt.compilers.portable_frames import attributes_text, frame_text
from isa.conditions import AL
from isa.registers import CORE_UNITS, CPSR
from isa.row import DECLARED, Flow

Thing = TypeVar("Thing")
_SIMPLE_NUMBERS = ("imm", "imm16", "arm_const", "t2_const")
_SWITCHES = "+execute-only +aapcs-frame-chain +reserve-r9 +strict-align +long-calls +neon".split()
_SMALL_OBJECT = 128
_Place = tuple[int, int]  # a block's position, and an instruction's in it


def _edited(function: Function, position: int, instructions: list[Instruction]) -> Function:
    new = function.copy()
    new.blocks[position].instructions = instructions
    return new


def jump_to(function: Function, target: int) -> Instruction:
    if not function.is_thumb:
        return parse_instruction(f"B %bb.{target}")
    opcode = "tB" if function.target.lacks_thumb2 else "t2B"
    return parse_instruction(f"{opcode} %bb.{target}, 14, $noreg")


def plain_return(
    function: Function, condition: int = AL, like: Instruction | None = None
) -> Instruction:
    """With the results of the return that it is `like`, or else with `r0`."""
    results = [operand.register("r0", IMPLICIT)]
    if like:
        uses = (each for each in like.op.operands if each.flags & (IMPLICIT | DEF) == IMPLICIT)
        results = [each for each in uses if each.value not in ("sp", "lr")]
    opcode = "tBX_RET" if function.is_thumb else "BX_RET"
    return Instruction(Operation(opcode, [*operand.predicate(condition), *results]))


def _places(function: Function) -> Iterator[tuple[int, int, Instruction]]:
    for position, block in enumerate(function.blocks):
        for index, instruction in enumerate(block.instructions):
            yield position, index, instruction


def _replacing(function: Function, changes: dict[_Place, list[Instruction]]) -> Function:
    new = function.copy()
    for (position, index), instructions in sorted(changes.items(), reverse=True):
        new.blocks[position].instructions[index : index + 1] = instructions
    return new


def return_early(function: Function) -> Iterator[Function]:
    special = (  # which go with a kind of prologue
        each
        for each in function.instructions()
        if each.op.row.returns_from_exception
        or (each.op.row.is_non_secure and each.op.flow is Flow.RETURN)
    )
    returning = next(special, plain_return(function))
    for position, block in enumerate(function.blocks):
        body = [each for each in block.instructions if not each.op.is_terminator]
        for instructions in ([returning], [*body, returning]):
            new = _edited(function, position, instructions)
            new.blocks[position].successors = []
            yield new


def remove_edges(function: Function) -> Iterator[Function]:
    for position, index, instruction in _places(function):
        op, code = instruction.op, function.blocks[position].instructions
        if op.is_terminator and (not op.is_barrier or position + 1 < len(function.blocks)):
            new = _replacing(function, {(position, index): []})
            new.blocks[position].successors += [
                each.number for each in function.blocks[position + 1 :][:1]
            ]
            yield new
        tables = function.jump_tables.get(op.jump_tables[0], ()) if op.flow is Flow.TABLE else ()
        for target in dict.fromkeys([*op.blocks, *tables]) if op.is_terminator else ():
            yield _edited(function, position, [*code[:index], jump_to(function, target)])
    for position, block in enumerate(function.blocks):
        for number in set(block.successors) - set(function.written_successors(position)):
            new = function.copy()
            new.blocks[position].successors.remove(number)
            new.blocks[position].weights = None
            yield new
    for table, entries in function.jump_tables.items():
        for index in range(len(entries)) if len(entries) > 1 else ():
            shorter = entries[:index] + entries[index + 1 :]
            yield replace(function.copy(), jump_tables=function.jump_tables | {table: shorter})


def remove_blocks(function: Function) -> Iterator[Function]:
    """Send whatever led to a block on to one of its successors."""
    for position, block in enumerate(function.blocks):
        following = function.blocks[position + 1 :][:1]
        for target in block.successors:
            if target == block.number or (
                not position and target not in [each.number for each in following]
            ):
                continue

            def renumber(number: int, old: int = block.number, new: int = target) -> int:
                return new if number == old else number

            new = function.copy()
            del new.blocks[position]
            previous = new.blocks[position - 1]
            falls_in = position and previous.reaches_its_end and block.number in previous.successors
            if falls_in and [each.number for each in following] != [target]:
                previous.instructions.append(jump_to(function, target))
            for each in new.blocks:
                each.instructions = [one.retargeted(renumber) for one in each.instructions]
                each.successors, each.weights = (
                    list(dict.fromkeys(map(renumber, each.successors))),
                    None,
                )
            new.jump_tables = {table: [*map(renumber, to)] for table, to in new.jump_tables.items()}
            yield new


def merge_blocks(function: Function) -> Iterator[Function]:
    """Put a copy of a block's only successor in place of the jump to it."""
    positions = {block.number: position for position, block in enumerate(function.blocks)}
    for position, block in enumerate(function.blocks):
        if len(block.successors) == 1 and block.successors != [block.number]:
            at = positions[block.successors[0]]
            follower = function.blocks[at]
            code = [
                each for each in block.instructions if not each.op.is_terminator
            ] + follower.instructions
            if follower.reaches_its_end and follower.successors:
                code += [
                    jump_to(function, each.number) for each in function.blocks[at + 1 : at + 2]
                ]
            new = _edited(function, position, code)
            new.blocks[position].successors, new.blocks[position].weights = (
                follower.successors.copy(),
                follower.weights,
            )
            yield new


def in_ever_smaller_parts(things: list[Thing]) -> Iterator[list[Thing]]:
    size = len(things)
    while size:
        yield from (things[start : start + size] for start in range(0, len(things), size))
        size //= 2


def _removing(function: Function, is_spare: Callable[[Operation], bool]) -> Iterator[Function]:
    places = [(position, index) for position, index, e in _places(function) if is_spare(e.op)]
    for some in in_ever_smaller_parts(places):
        yield _replacing(function, {place: [] for place in some})


def remove_instructions(function: Function) -> Iterator[Function]:
    return _removing(function, lambda op: not op.is_terminator)


def remove_vector_instructions(function: Function) -> Iterator[Function]:
    def is_spare(op: Operation) -> bool:
        return op.opcode.startswith("MVE_") and not (op.row.masks_tail_of or op.defs & CORE_UNITS)

    return _removing(function, is_spare)


def _groups(function: Function) -> list[list[tuple[_Place, Instruction]]]:
    """Equal instructions together: what both arms share must change in both to stay shared."""
    groups: dict[str, list[tuple[_Place, Instruction]]] = {}
    for position, index, instruction in _places(function):
        groups.setdefault(identity(instruction.op), []).append(((position, index), instruction))
    return list(groups.values())


def _simpler(function: Function, instruction: Instruction) -> Iterator[Instruction]:
    op = instruction.op
    if op.flags or instruction.memory:
        yield Instruction(Operation(op.opcode, op.operands, op.output_count))
    if (
        op.condition != AL
        and op.flow is Flow.NEXT
        and op.predicate_index is not None
        and not op.row.sets_flags_outside_it
    ):
        at = op.predicate_index
        rest = [
            each
            for each in op.operands[at + 2 :]
            if each.flags & (IMPLICIT | DEF) != IMPLICIT or not each.units & op.defs
        ]
        yield instruction.with_operands([*op.operands[:at], *operand.predicate(AL), *rest])
    has_stand_ins = not (function.is_thumb and function.target.lacks_thumb2)
    if (
        has_stand_ins
        and op.flow in (Flow.NEXT, Flow.CALL, Flow.ASM)
        and not op.opcode.endswith(("CMPri", "MOVi"))
    ):
        prefix = "t2" if function.is_thumb else ""
        if (op.defs | op.clobbers) & CPSR:
            yield parse_instruction(f"{prefix}CMPri $r1, 0, 14, $noreg, implicit-def $cpsr")
        yield parse_instruction(f"$r0 = {prefix}MOVi 1, 14, $noreg, $noreg")
        yield parse_instruction(f"$r0 = {prefix}ADDri $r0, 1, 14, $noreg, $noreg")
        yield parse_instruction(f"{prefix}STRi12 $r1, $r2, 0, 14, $noreg")
    for index, each in enumerate(op.operands):
        if (
            op.flow in DECLARED
            and each.flags & (IMPLICIT | DEF) == IMPLICIT
            and each.kind in "rSD"
            and each.value != "sp"
        ):
            yield instruction.with_operands(op.operands[:index] + op.operands[index + 1 :])
    for field, span in op.row.spans:
        index = span.start + (field.name == "[r+i]")
        value = op.values[index] if field.name in (*_SIMPLE_NUMBERS, "[r+i]") else None
        for number in (0, 1) if isinstance(value, int) and value > 1 else ():
            yield instruction.with_operands(
                [*op.operands[:index], operand.immediate(number), *op.operands[index + 1 :]]
            )


def simplify_instructions(function: Function) -> Iterator[Function]:
    for group in _groups(function):
        for simpler in _simpler(function, group[0][1]):
            yield _replacing(function, {place: [simpler] for place, _ in group})


def simplify_settings(function: Function) -> Iterator[Function]:
    target = function.target
    plain = Target(target.triple, is_fast_interrupt=target.is_fast_interrupt)
    features = [each for each in _SWITCHES if each in target.features.split(",")]
    for simpler in (
        replace(plain, triple=""),
        plain,
        replace(target, cpu="", features=""),
        replace(target, features=""),
        replace(target, optimise_for_size=False, minimise_size=False),
        replace(target, minimise_size=False),
        replace(target, restrict_it=False),
        replace(target, features=",".join(features)),
        *(
            replace(target, features=",".join(e for e in features if e != gone))
            for gone in features
        ),
    ):
        # Thumb-1 has a frame and pseudos of its own.
        changes_frame = function.header and simpler.lacks_thumb2 != target.lacks_thumb2
        # Only its triple says that a core has the security extension or MVE.
        loses_extensions = "m.main" in target.triple and simpler.triple != target.triple
        if simpler != target and not (changes_frame or (function.header and loses_extensions)):
            yield replace(function.copy(), target=simpler)
    yield replace(function.copy(), is_ssa=True)
    for positions in (
        range(len(function.blocks)),
        *([each] for each in range(len(function.blocks))),
    ):
        new = function.copy()
        for position in positions:
            new.blocks[position].weights = None
        yield new
    for position, block in enumerate(function.blocks):
        if block.attributes:
            new = function.copy()
            new.blocks[position].attributes, new.blocks[position].name = (), ""
            yield new


def remove_frame_objects(function: Function) -> Iterator[Function]:
    """Those that hold nothing that we know of: all at once, or one of them."""
    objects = list(function.frame.objects.values())
    named = {e.base for one in function.instructions() for e in one.memory_operands}
    named |= {str(e.value) for one in function.instructions() for e in one.op.operands}
    unnamed = [each for each in objects if each.name not in named and not each.saved_register]
    for gone in [unnamed, *([each] for each in unnamed)] if unnamed else ():
        kept = [each for each in objects if each not in gone]
        yield with_frame(function.copy(), frame_text(function, NEWEST, kept))


def simplify_frame(function: Function) -> Iterator[Function]:
    """Of a function that awaits its prologue: its attributes, and its objects' sizes."""
    if function.frame.is_laid_out or not function.header:
        return
    attributes = attributes_text(function).split()
    for gone in (each for each in attributes if not re.search("interrupt|cmse", each)):
        assert function.ir
        rest = " ".join(each for each in attributes if each != gone)
        yield replace(function.copy(), ir=replace(function.ir, attributes=rest))
    objects = list(function.frame.objects.values())
    for old in objects:
        for new in (old._replace(size=_SMALL_OBJECT), old._replace(alignment=4)):
            if new.size + new.alignment < old.size + old.alignment and not old.is_spill_slot:
                kept = [new if each is old else each for each in objects]
                yield with_frame(function.copy(), frame_text(function, NEWEST, kept))


def pointless_branch_count(function: Function) -> int:
    """Conditional branches that lead, through empty blocks at most, where control goes anyway."""
    empty = {
        block.number: block.successors[0]
        for block in function.blocks
        if len(block.successors) == 1
        and all(each.op.flow is Flow.BRANCH for each in block.instructions)
    }
    count = 0
    for block, following in zip(function.blocks, [*function.blocks[1:], None], strict=True):
        targets = [each.op.blocks[0] for each in block.instructions if each.op.flow is Flow.BRANCH]
        if following and block.reaches_its_end:
            targets.append(following.number)
        if len(targets) > 1:
            first, second = ({each, empty.get(each, each)} for each in targets[-2:])
            count += bool(first & second)
    return count
