"""Ways to make the sides that are given smaller: one function, or a pair.

To edit one side of a pair would make a difference of its own. So most reductions give a new meaning
to an instruction that all sides have, wherever it stands and whatever its predicate. The `edits` of
one function serve a pair too, where the edited side is proved to do what it did.
"""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from functools import partial

from backend.analysis.dataflow import solve
from backend.mir.instruction import Instruction
from backend.mir.model import Block, Function
from backend.passes.annotate import reconnect
from emulator.code.step import step_for, step_in_context
from emulator.judge import judge
from emulator.verdict import Settings
from ifcvt.reduce import edits
from ifcvt.reduce.edits import in_ever_smaller_parts, jump_to, plain_return
from isa.conditions import AL, holds
from isa.registers import SP
from isa.row import BRANCH, CALL, NEXT, Flow

Sides = tuple[Function, ...]
Reducing = Callable[[Sides], Iterator[Sides]]
Key = tuple[Hashable, ...]
_Edit = Callable[[Function, Instruction], list[Instruction] | None]  # None leaves it as it is
_SOME_FLAGS = (0b0110, 0b0010, 0b1000)  # equal, higher and lower
_AT_ENTRY: Key = ()
_BY_PROOF = Settings(runs_when_proved=False, proof_only=True)
_MOST_TO_PROVE = 120  # instructions and blocks


def key_of(function: Function, instruction: Instruction) -> Key:
    op = instruction.op
    if "c" not in op.kinds:
        return step_for(op).key
    return step_in_context(op, function.constants[int(op.values[op.kinds.index("c")])]).key


def _twins(sides: Sides) -> dict[Key, list[Instruction]]:
    """With their instances on all sides. What is within an IT block must stay there."""
    found: list[dict[Key, list[Instruction]]] = [{} for _ in sides]
    for function, own in zip(sides, found, strict=True):
        for each in function.instructions():
            if each.op.flow in (NEXT, CALL) and not each.op.is_debug:
                own.setdefault(key_of(function, each), []).append(each)
    has_it = any(each.has_it_blocks for each in sides)
    shared = [key for key in found[0] if all(key in own for own in found)]
    instances = {key: [each for own in found for each in own[key]] for key in shared}
    return {
        key: each
        for key, each in instances.items()
        if not (has_it and any(e.op.condition != AL or e.op.row.is_it for e in each))
    }


def _edited(sides: Sides, edit: _Edit) -> Sides:
    def edited(function: Function) -> Function:
        new = function.copy()
        for block in new.blocks:
            code: list[Instruction] = []
            for each in block.instructions:
                replacement = edit(function, each)
                code += [each] if replacement is None else replacement
                if replacement and code[-1].op.is_barrier:
                    break
            block.instructions = code
        return new

    return tuple(map(edited, sides))


def _replacing(sides: Sides, keys: set[Key], replacement: list[Instruction]) -> Sides:
    return _edited(sides, lambda side, each: replacement if key_of(side, each) in keys else None)


def _moves_sp(instructions: list[Instruction]) -> bool:
    return instructions[0].op.flow is NEXT and bool(instructions[0].op.defs & SP)


def drop_it_blocks(sides: Sides) -> Iterator[Sides]:
    def edit(_side: Function, each: Instruction) -> list[Instruction]:
        is_marker = each.op.row.is_it or each.op.row.is_bundle or each.op.is_debug
        return [] if is_marker else [Instruction(each.op, each.memory, each.trailer)]

    yield _edited(sides, edit)


def drop_frames(sides: Sides) -> Iterator[Sides]:
    def edit(side: Function, each: Instruction) -> list[Instruction] | None:
        if each.op.flow is Flow.RETURN and each.op.row.loads:
            return [plain_return(side, each.op.condition, like=each)]
        return [] if _moves_sp([each]) else None

    yield _edited(sides, edit)


def start_later(sides: Sides) -> Iterator[Sides]:
    def from_there(function: Function, key: Key) -> Function:
        new = function.copy()
        position, index = next(
            (position, index)
            for position, block in enumerate(new.blocks)
            for index, each in enumerate(block.instructions)
            if key_of(function, each) == key
        )
        old, number = new.blocks[position], max(each.number for each in new.blocks) + 1
        rest = Block(number, old.instructions[index:], old.successors, old.weights)
        old.instructions, old.successors, old.weights = old.instructions[:index], [number], None
        new.blocks.insert(position + 1, rest)
        new.blocks.insert(0, Block(number + 1, [jump_to(new, number)], [number]))
        return new

    for key, each in reversed(_twins(sides).items()):
        if len(each) == len(sides) and all(one.op.condition == AL for one in each):
            yield tuple(from_there(side, key) for side in sides)


def return_early(sides: Sides) -> Iterator[Sides]:
    model = next((e for e in sides[0].instructions() if e.op.flow is Flow.RETURN), None)
    for key, each in _twins(sides).items():
        if all(one.op.condition == AL for one in each):
            yield _replacing(sides, {key}, [plain_return(sides[0], like=model)])


def remove_twins(sides: Sides) -> Iterator[Sides]:
    """Those that set the flags go last, since `decide_branches` tells branches apart by them."""
    twins = [(key, e) for key, e in _twins(sides).items() if len(e) > 1 and not _moves_sp(e)]
    keys = [key for key, each in twins if not any(step_for(e.op).flags_written for e in each)]
    yield from (_replacing(sides, set(some), []) for some in in_ever_smaller_parts(keys))
    yield from (_replacing(sides, {key}, []) for key, _ in twins if key not in keys)


def _flag_sources(function: Function) -> dict[tuple[int, int], set[Key]]:
    """For each conditional instruction, by its block and index: what may have set its flags."""
    blocks, found = {each.number: each for each in function.blocks}, {}

    def onward(number: int, sources: set[Key]) -> list[tuple[int, set[Key]]]:
        for index, each in enumerate(blocks[number].instructions):
            if each.op.condition != AL:
                found[number, index] = sources
            if step_for(each.op).flags_written:
                kept = sources if each.op.condition != AL else set()
                sources = kept | {key_of(function, each)}
        return [(each, sources) for each in blocks[number].successors]

    solve({function.blocks[0].number: {_AT_ENTRY}}, onward, set.union)
    return found


def _with_flags(function: Function, source: Key, flags: int) -> Function | None:
    """None unless all that depends on that source can be decided."""
    new, sources = function.copy(), _flag_sources(function)
    for block in new.blocks:
        code = []
        for index, each in enumerate(block.instructions):
            if source not in (own := sources.get((block.number, index), set())):
                code.append(each)
            elif len(own) > 1:
                return None
            elif holds(each.op.condition, flags):
                if each.op.flow is not BRANCH:
                    return None
                code.append(jump_to(new, each.op.blocks[0]))
                break
        block.instructions = code
    return new


def decide_branches(sides: Sides) -> Iterator[Sides]:
    for source in dict.fromkeys(key for each in _flag_sources(sides[0]).values() for key in each):
        for flags in _SOME_FLAGS:
            decided = tuple(filter(None, (_with_flags(each, source, flags) for each in sides)))
            if len(decided) == len(sides):
                yield decided
    tested = (e.op.values[0] for e in sides[0].instructions() if e.op.flow is Flow.ZERO_BRANCH)
    for register in dict.fromkeys(tested):
        for is_nonzero in (False, True):
            yield _with_zero_branches_decided(sides, str(register), is_nonzero)


def _with_zero_branches_decided(sides: Sides, register: str, is_nonzero: bool) -> Sides:
    def edit(side: Function, each: Instruction) -> list[Instruction] | None:
        if each.op.flow is not Flow.ZERO_BRANCH or each.op.values[0] != register:
            return None
        is_taken = each.op.row.branches_if_nonzero == is_nonzero
        return [jump_to(side, each.op.blocks[0])] if is_taken else []

    return _edited(sides, edit)


def _length(function: Function) -> int:
    return sum(1 + len(each.instructions) for each in function.blocks)


def _of_one_side(edit: Callable[[Function], Iterator[Function]], sides: Sides) -> Iterator[Sides]:
    if len(sides) == 1:
        yield from ((each,) for each in edit(sides[0]))
        return
    for side in sides:
        for new in edit(side) if _length(side) < _MOST_TO_PROVE else ():
            # Liveness is repaired later.
            if (
                reconnect(new)
                and judge(side, replace(new, tracks_liveness=False), _BY_PROOF).passed
            ):
                yield tuple(new if each is side else each.copy() for each in sides)


def reductions_for(sides: Sides) -> list[Reducing]:
    def each_side(*some: Callable[[Function], Iterator[Function]]) -> list[Reducing]:
        return [partial(_of_one_side, each) for each in some]

    of_the_shape = edits.remove_edges, edits.remove_blocks, edits.merge_blocks
    if len(sides) > 1:
        shared = [drop_it_blocks, drop_frames, start_later, return_early, remove_twins]
        return [*shared, decide_branches, *each_side(*of_the_shape, edits.remove_instructions)]
    # A hardware loop's count of rounds must agree with its count of elements, and with the test
    # before it. Nothing in MIR says so, and without that any such loop goes wrong.
    if any("LoopStart" in each.op.opcode for each in sides[0].instructions()):
        return each_side(edits.remove_vector_instructions, edits.simplify_settings)
    return [
        start_later,
        *each_side(edits.return_early, edits.remove_instructions, *of_the_shape),
        remove_twins,
        *each_side(edits.simplify_settings, edits.remove_frame_objects, edits.simplify_frame),
        *each_side(edits.simplify_instructions),
    ]
