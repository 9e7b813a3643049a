"""Selection's output as a proof from IR takes it. Its form does not depend on that IR.

A call to a library function that only computes becomes that computation, inline asm takes the form
that the IR's has, and the labels around an `invoke` become a mark on its call. A branch
that only chooses between words becomes a select.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache

from backend.analysis.ssa import incoming
from backend.ir.model import UnsupportedError
from backend.ir.types import unquoted
from backend.mir.constants import symbol_name
from backend.mir.instruction import Instruction, Operation
from backend.mir.model import Block, Function
from backend.mir.operands import (
    DEF,
    IMPLICIT,
    VIRTUAL_UNIT,
    Operand,
    block_reference,
    immediate,
    predicate,
    register,
)
from emulator.code.expansions.pseudos import SWAPS
from emulator.code.ir.asm import selected_asm
from emulator.code.ir.asm_forms import AsmForm
from emulator.code.ir.atomics import selected_swap
from emulator.code.ir.builder import block_address, thread_pointer
from emulator.code.ir.lanes import in_lanes
from emulator.code.ir.runtime import Helper, helper
from emulator.code.lanes import classes_in
from emulator.code.stack import moves_for_calls
from emulator.code.step import Step, step_for
from isa.computations import computation
from isa.conditions import AL, C, N, V, Z, members
from isa.families.mve.transfers import stage_elements
from isa.processor import Processor
from isa.registers import (
    CORE_UNITS,
    CPSR,
    FIRST_FLOAT_UNIT,
    FPSCR_FLAGS,
    SP,
    names_of,
)
from isa.row import CALL, Flow, Row
from isa.terms.operators import WORD
from isa.terms.term import Term

INVOKES = "invokes"  # the trailer of a call from which an exception leads to a landing pad
_NAMED_UNITS = CORE_UNITS | (1 << 32) - 1 << FIRST_FLOAT_UNIT | FPSCR_FLAGS
_PRELOADS = ("pld", "pldw", "pli")
_ON_FLOAT_LANES = re.compile(
    r"MVE_V(?!NEG|ABS|MOV).*f(16|32)|V(ADD|SUB|MUL|F?M[LAS]+)(sl)?[fh][dq]$"
)
_SECOND_STAGE = re.compile(r"MVE_V(?:LD|ST)([24])([123])_(\d+)")
_IR_POINTER = re.compile(r"%ir\.[\w.]+(?=[,)])")
_TO_INTEGER = re.compile(r"__aeabi_[fdh]2u?[il]z?")
_SATURATING = re.compile(r"@llvm\.fpto[su]i\.sat\.")
# It goes with an ADJCALLSTACK that moves `sp`. Its operand is the room that there is from here on.
MAKE_ROOM = computation("make room for arguments", [], [1], lambda _cpu, _size: [])
_CHOSEN, _IS_EQUAL = (Operand("v", e, 0, "", "", VIRTUAL_UNIT) for e in ("%#label", "%#equal"))
_EQUALS = computation("equals", [1], [1, 1], lambda _cpu, one, other: [[one[0].equals(other[0])]])
_READ_THREAD_POINTER = computation("thread pointer", [1], [], lambda cpu: [[thread_pointer(cpu)]])


def _spoil(cpu: Processor, units: int) -> None:
    for unit in members(units & _NAMED_UNITS & ~SP):
        cpu.set_register(names_of(1 << unit)[0], cpu.garbage(WORD))
    for flag in (N, Z, C, V) if units & CPSR else ():
        cpu.set_flag(flag, cpu.garbage(1))


@cache
def _spoiling(units: int) -> Instruction:
    def compute(cpu: Processor) -> list[list[Term]]:
        _spoil(cpu, units)
        return []

    return Instruction(Operation(computation(f"spoil {units:#x}", [], [], compute)))


@cache
def _computing(name: str, found: Helper) -> Instruction:
    def compute(cpu: Processor, *operands: list[Term]) -> list[list[Term]]:
        return [[each] for each in found.compute(cpu, *(word for (word,) in operands))]

    row: Row = computation(
        "call " + name, [1] * len(found.outputs), [1] * len(found.inputs), compute
    )
    outputs = [register(names_of(1 << each)[0], DEF) for each in found.outputs]
    inputs = [register(names_of(1 << each)[0]) for each in found.inputs]
    return Instruction(Operation(row, outputs + inputs, len(outputs)))


def library_callee(step: Step) -> str:
    """The function that the backend has chosen to call, if the IR has not named it."""
    callee = str(step.callee.value) if step.callee else ""
    return symbol_name(callee)[0] if callee.startswith("&") else step.op.row.callee


def helpers_of(function: Function) -> set[str]:
    calls = (e.op for e in function.instructions() if e.op.flow in (CALL, Flow.TAIL_CALL))
    return {library_callee(step_for(each)) for each in calls}


def asm_forms_in(function: Function) -> list[AsmForm]:
    asms = [each.op for each in function.instructions() if each.op.flow is Flow.ASM]
    classes = classes_in(function) if asms else {}
    return [selected_asm(each, classes, _CHOSEN)[0] for each in asms]


def _written_out(step: Step, function: Function, *, is_thumb: bool) -> list[Instruction] | None:
    name = library_callee(step)
    if not name or not (found := helper(name, function.target, is_thumb=is_thumb)):
        return None
    # It is written out as `vcvt`, which saturates, but the ABI promises that of no helper.
    if _TO_INTEGER.fullmatch(name) and function.ir and _SATURATING.search(function.ir.text):
        raise UnsupportedError(f"a saturating conversion beside a call to {name}")
    inputs, outputs = (sum(1 << each for each in some) for some in found[:2])
    if inputs & ~step.declared_reads or step.condition != AL:
        raise UnsupportedError(f"a call to {name} that does not declare its arguments")
    if step.flow is Flow.TAIL_CALL:
        uses = [register(each, IMPLICIT) for each in names_of(outputs)]
        leave = Operation("tBX_RET" if is_thumb else "BX_RET", [*predicate(AL), *uses])
        return [_computing(name, found), _spoiling(found.changes & ~outputs), Instruction(leave)]
    if found.changes & ~(step.op.clobbers | step.op.defs):
        raise UnsupportedError(f"a call to {name} that does not declare what it changes")
    return [
        _computing(name, found),
        _spoiling((step.writes | step.op.defs | step.op.clobbers) & ~outputs),
    ]


def _branch_if_equal(one: Operand, other: Operand, block: int) -> Iterator[Instruction]:
    yield Instruction(Operation(_EQUALS, [_IS_EQUAL.flagged(DEF), one._replace(flags=0), other], 1))
    yield Instruction(Operation("BRANCH_IF_NONZERO", [_IS_EQUAL, block_reference(block)]))


def _label_of(block: Block) -> str:
    """Under which the IR takes its address."""
    named = (each.partition("taken %ir-block.")[2] for each in block.attributes)
    return "%" + unquoted(next(filter(None, named), block.ir_name))


def _thread_register(function: Function) -> tuple[int, ...]:
    """As `mrc` names it."""
    features = function.target.features
    last = 2 if "+read-tp-tpidrurw" in features else 4 if "+read-tp-tpidrprw" in features else 3
    return 15, 0, 13, 0, last


def _is_computed_goto(op: Operation, *, is_thumb: bool) -> bool:
    is_plain = op.row.flow is Flow.JUMP and not op.row.returns_from_exception and op.condition == AL
    return is_plain and (op.row.stays_in_thumb or not is_thumb)


def _replaced(
    instructions: list[Instruction], successors: list[int], function: Function, *, is_thumb: bool
) -> Iterator[Instruction]:
    is_between_labels = False
    for each in instructions:
        op = each.op
        if op.row.is_eh_label:
            is_between_labels = not is_between_labels
        elif op.flow is CALL or op.flow is Flow.TAIL_CALL:
            marked = replace(each, trailer=INVOKES if is_between_labels else "")
            yield from _written_out(step_for(op), function, is_thumb=is_thumb) or [marked]
        elif op.flow is Flow.ASM:
            form, asm = selected_asm(op, classes_in(function), _CHOSEN)
            yield from (asm, _spoiling(form.clobbers))
            for number, label in enumerate(op.blocks, 1):
                yield from _branch_if_equal(_CHOSEN, immediate(number), label)
        elif op.opcode in SWAPS:
            yield selected_swap(op, is_big_endian=function.target.is_big_endian)
            yield _spoiling(CPSR)
        elif _is_computed_goto(op, is_thumb=is_thumb):
            targets = [e for e in function.blocks if e.number in successors and e.is_address_taken]
            for target in sorted(targets, key=_label_of):
                address = block_address(_label_of(target))
                yield from _branch_if_equal(op.operands[0], address, target.number)
            yield Instruction(Operation("TRAP"))
        elif op.row.marks_call and moves_for_calls(function):
            size = int(op.values[0]) if op.row.begins_call else 0
            yield Instruction(Operation(MAKE_ROOM, [immediate(size)]))
            yield each
        elif op.row.operation in _PRELOADS:  # which can neither fault nor change anything
            continue
        elif op.row.operation == "mrc" and op.values[1:6] == _thread_register(function):
            yield Instruction(Operation(_READ_THREAD_POINTER, op.operands[:1], 1))
        else:
            yield each


def _lane_by_lane(instructions: list[Instruction], width: int) -> Iterator[Instruction]:
    for each in instructions:
        op = each.op
        if not op.row.is_vector:
            yield each
        elif _ON_FLOAT_LANES.match(op.opcode):
            raise UnsupportedError("arithmetic on vectors of floats, which flushes to zero")
        elif op.opcode.startswith(("VLD", "VST")) and not op.row.has_meaning:
            raise UnsupportedError(f"{op.opcode} on a virtual register")
        elif found := _SECOND_STAGE.match(op.opcode):
            # Its memory operand is that of all stages, and the first access is further on.
            distance = next(stage_elements(*map(int, found.groups())))[0]
            yield replace(each, memory=_IR_POINTER.sub(rf"\g<0> + {distance}", each.memory))
        elif row := in_lanes(op.row, width):
            yield each.with_op(Operation(row, op.operands, op.output_count, op.flags))
        else:
            yield each


def _as_selects(first: Block, empty: Block, join: Block, sources: Counter[int]) -> None:
    """Thumb-1 chooses between two words by a branch round an empty block, and a phi."""
    branch = first.instructions[-1].op if first.instructions else None
    if (
        not branch
        or branch.opcode != "tBcc"
        or branch.blocks != (join.number,)
        or empty.instructions
    ):
        return
    is_closed = (sources[empty.number], sources[join.number]) == (1, 2)
    phis = [each.op for each in join.instructions if each.op.row.is_phi]
    if (
        not is_closed
        or join.is_address_taken
        or empty.is_address_taken
        or any(len(e.operands) != 5 for e in phis)
    ):
        return
    selects = []
    for phi in phis:
        values = {block: value for value, block in incoming(phi)}
        operands = [
            phi.operands[0],
            values[empty.number],
            values[first.number],
            *predicate(branch.condition),
        ]
        selects.append(Instruction(Operation("tMOVCCr_pseudo", operands, 1)))
    first.instructions.pop()
    first.successors, first.weights = [empty.number], None
    join.instructions = [*selects, *(e for e in join.instructions if not e.op.row.is_phi)]


def as_selected(function: Function, lane_widths: Mapping[int, int]) -> Function:
    copy, is_thumb = function.copy(), function.is_thumb
    sources = Counter(to for each in copy.blocks for to in each.successors)
    for blocks in zip(copy.blocks, copy.blocks[1:], copy.blocks[2:], strict=False):
        _as_selects(*blocks, sources)
    for block in copy.blocks:
        instructions = [*_lane_by_lane(block.instructions, lane_widths.get(block.number, 32))]
        if block.is_landing_pad:  # whose first label is its own
            first = next((at for at, e in enumerate(instructions) if e.op.row.is_eh_label), None)
            instructions = [each for at, each in enumerate(instructions) if at != first]
        block.instructions = [
            *_replaced(instructions, block.successors, function, is_thumb=is_thumb)
        ]
        if not any(each.op.is_step for each in block.instructions):
            block.instructions.append(_spoiling(0))  # so that it has a position of its own
    return copy
