"""What no assembler could encode."""

from collections.abc import Container, Iterator
from dataclasses import replace

from backend.binary.provenance import provenance_of
from backend.memo import memoised
from backend.mir.inline_asm import class_problem
from backend.mir.instruction import Operation
from backend.mir.model import Function
from backend.verify.faults import UNENCODABLE, Fault
from backend.verify.it_rules import it_problems
from isa.conditions import AL
from isa.cores import Feature, lack_of
from isa.families.transfers import NOT_A_PAIR
from isa.row import Flow, Mode


def encoding_faults(
    function: Function, *, needs_it_blocks: bool = False, excused: Container[Operation] = ()
) -> Iterator[Fault]:
    """Until a pass has formed IT blocks, a predicated Thumb instruction needs none.

    The operands of the `excused` are not looked at.
    """
    is_thumb = function.is_thumb
    is_thumb1 = is_thumb and function.target.lacks_thumb2
    other_mode = Mode.ARM if is_thumb else Mode.THUMB
    # What is read from machine code has some opcodes only for their meaning. Its reader checks it.
    lacking = Feature.NONE if provenance_of(function) else function.target.lacking
    labels: set[int | str] = set()
    for block in function.blocks:
        problems: dict[int, str] = {}
        has_conditions = False
        for index, instruction in enumerate(block.instructions):
            op = instruction.op
            row = op.row
            if (op.condition != AL and not op.row.has_own_condition) or op.row.is_it:
                has_conditions = True
            if op not in excused and (problem := instruction_problem(op, lacking)):
                problems[index] = problem
            if row.mode is other_mode:
                other = "an ARM" if is_thumb else "a Thumb"
                problems[index] = f"is {other} instruction, unlike the first"
            if row.label_index is not None:
                if op.values[row.label_index] in labels:
                    problems[index] = "defines a label that is already defined"
                labels.add(op.values[row.label_index])
        if not (problems or has_conditions):
            continue
        found = list(problems.items())
        if has_conditions:
            found += it_problems(
                block, is_thumb=is_thumb, is_thumb1=is_thumb1, needs_it_blocks=needs_it_blocks
            ).items()
        for index, problem in sorted(found):
            message = f"{block.instructions[index].op.opcode} {problem}"
            # The register allocator only tries for a pair, and a later pass splits the others.
            is_early = problem == NOT_A_PAIR
            yield replace(Fault.at(block, index, UNENCODABLE, message, message), tolerated=is_early)


def unencodable_instructions(function: Function) -> Iterator[Fault]:
    """Each on its own. In code that ships these are faults, whichever pass made them."""
    lacking = function.target.lacking
    for block in function.blocks if not provenance_of(function) else ():
        for index, instruction in enumerate(block.instructions):
            if problem := instruction_problem(instruction.op, lacking):
                message = f"{instruction.op.opcode} {problem}"
                yield Fault.at(block, index, UNENCODABLE, message, message)


def instruction_problem(op: Operation, lacking: Feature) -> str:
    """Worded to follow its name. Empty if a core that is `lacking` these can execute it."""
    problem, needs = _operand_problem_and_needs(op)
    if problem or not needs & lacking._value_:
        return problem
    lack = lack_of(Feature(needs) & lacking)
    return lack if op.row.needs & lacking else f"with these registers {lack}"


@memoised(1 << 18)
def _operand_problem_and_needs(op: Operation) -> tuple[str, int]:
    """Plain numbers are ten times as quick as flags."""
    if op.flow is Flow.ASM:
        return class_problem(op), 0
    return op.row.operand_problem(op.values), op.row.needs_for(op.values).value
