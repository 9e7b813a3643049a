"""What no assembler could encode. Whether an operand is in range is left to the assembler."""

from collections.abc import Iterator

from backend.analysis.faults import UNENCODABLE, Fault
from backend.mir.instruction import Operation
from backend.mir.model import Function
from isa import it_blocks
from isa.conditions import AL
from isa.registers import IT_STATE
from isa.row import BRANCH, NO_CODE, Flow, Guard, Mode

_OUTSIDE_IT = "is predicated, but stands outside any IT block"


def encoding_faults(function: Function, *, needs_it_blocks: bool = False) -> Iterator[Fault]:
    """Until a pass has formed IT blocks, a predicated Thumb instruction needs none."""
    is_thumb = function.is_thumb
    is_thumb1 = is_thumb and function.target.lacks_thumb2
    other_mode = Mode.ARM if is_thumb else Mode.THUMB
    labels: set[int | str] = set()
    for block in function.blocks:
        pending: list[int] = []  # the conditions that an IT block has yet to apply
        for index, instruction in enumerate(block.instructions):
            op, problem = instruction.op, ""
            row = op.row
            if op.opcode == "t2IT":
                unfinished = bool(pending)
                pending = it_blocks.conditions_of(int(op.values[0]), int(op.values[1]))
                problem = "stands in another IT block" if unfinished else ""
                problem = problem if pending else "has an invalid mask"
            elif pending and row.size and op.flow is not NO_CODE:
                problem = _problem_in_it_block(op, pending.pop(0), is_last=not pending)
            elif op.condition != AL and op.flow is not BRANCH and op.flow is not NO_CODE:
                problem = _predicate_problem(op, is_thumb=is_thumb, is_thumb1=is_thumb1)
                problem = problem or _OUTSIDE_IT * bool(needs_it_blocks or op.uses & IT_STATE)
            elif row.tied or len(row.output_indices) > 1:
                problem = _register_problem(op)
            if row.mode is other_mode:
                problem = f"is {'an ARM' if is_thumb else 'a Thumb'} instruction, unlike the first"
            if row.label_index is not None:
                label = op.values[row.label_index]
                problem = "defines a label that is already defined" if label in labels else problem
                labels.add(label)
            if problem:
                message, line = f"{op.opcode} {problem}", block.line_of(index)
                yield Fault(UNENCODABLE, message, message, block.number, line)
        if pending:
            message = "an IT block runs past the end of the block"
            yield Fault(UNENCODABLE, message, message, block.number, block.line)


def _register_problem(op: Operation) -> str:
    for output, source in op.row.tied:
        if op.values[output] != op.values[source] and "v" not in op.kinds:
            return "has different registers for operands that are tied"
    outputs = {op.values[index] for index in op.row.output_indices}
    is_twice = len(outputs) < len(op.row.output_indices) and "v" not in op.kinds
    return "writes one register twice" if is_twice else ""


def _predicate_problem(op: Operation, *, is_thumb: bool, is_thumb1: bool) -> str:
    if op.row.guard is Guard.FORBIDDEN or (op.row.guard is Guard.IT_ONLY and not is_thumb):
        return "cannot be conditional"
    return "cannot be conditional in Thumb-1" if is_thumb1 else _register_problem(op)


def _problem_in_it_block(op: Operation, condition: int, *, is_last: bool) -> str:
    if op.condition != condition:
        return "has another predicate than its IT block gives it"
    if not is_last and (op.is_terminator or op.flow is Flow.CALL):
        return "changes the flow of control before the end of its IT block"
    return _predicate_problem(op, is_thumb=True, is_thumb1=False)
