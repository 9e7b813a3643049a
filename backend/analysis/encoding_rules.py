"""What no assembler could encode. Whether an operand is in range is left to the assembler."""

from collections.abc import Iterator

from backend.analysis.faults import UNENCODABLE, Fault
from backend.analysis.it_rules import it_problems
from backend.mir.instruction import Operation
from backend.mir.model import Function
from isa.conditions import AL
from isa.row import Mode


def encoding_faults(function: Function, *, needs_it_blocks: bool = False) -> Iterator[Fault]:
    """Until a pass has formed IT blocks, a predicated Thumb instruction needs none."""
    is_thumb = function.is_thumb
    is_thumb1 = is_thumb and function.target.lacks_thumb2
    other_mode = Mode.ARM if is_thumb else Mode.THUMB
    labels: set[int | str] = set()
    for block in function.blocks:
        problems: dict[int, str] = {}
        has_conditions = False
        for index, instruction in enumerate(block.instructions):
            op = instruction.op
            row = op.row
            if (op.condition != AL and not op.opcode.endswith("Bcc")) or op.opcode == "t2IT":
                has_conditions = True
            if (row.tied or len(row.output_indices) > 1) and (problem := _register_problem(op)):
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
            yield Fault.at(block, index, UNENCODABLE, message, message)


def _register_problem(op: Operation) -> str:
    for output, source in op.row.tied:
        if op.values[output] != op.values[source] and "v" not in op.kinds:
            return "has different registers for operands that are tied"
    outputs = {op.values[index] for index in op.row.output_indices}
    is_twice = len(outputs) < len(op.row.output_indices) and "v" not in op.kinds
    return "writes one register twice" if is_twice else ""
