"""The bytes of a function, with what the listing hints at. A wrong hint can only lose a proof."""

import re
from dataclasses import replace

from backend.binary.image import GapError
from backend.binary.instructions.operations import implicit, named
from backend.binary.lifting.conventions import call_mask
from backend.binary.lifting.walk import RoutineWalk
from backend.binary.provenance import Provenance
from backend.mir import operands as operand
from backend.mir.instruction import Instruction, Operation
from backend.mir.model import Block, Function
from backend.mir.operands import DEF, UNDEF
from backend.rtl.accesses import VOLATILE, may_be_volatile
from backend.rtl.emitter import Interface
from backend.rtl.frames import FrameSizes
from backend.rtl.inline_asm import BARRIER
from backend.rtl.listing import Barrier, ListedFunction
from isa import registers
from isa.computations import computation
from isa.families.system import hint_number
from isa.row import CALL, Flow
from isa.terms import intervals
from isa.terms.function import TermFunction

_LINK = TermFunction("the link of a branch", lambda _: 0x0BADC0DF)
_SPOIL_LR = Operation(
    computation(
        "(clobber {0}); by a branch with a link", [1], [], lambda cpu: [[_LINK(cpu.terms.zero)]]
    ),
    [operand.register("lr", DEF)],
    1,
)
_THREAD_POINTER = TermFunction("the thread pointer", lambda _: 0x6F000000)
_READ_THREAD_POINTER = computation(
    "(set {0} tp); by mrc", [1], [], lambda cpu: [[_THREAD_POINTER(cpu.terms.zero)]]
)
_BY_MRC = re.compile(r"mrc p15, #0, \w+, c13, c0, #3")
_PROFILERS = ("__gnu_mcount_nc", "mcount", "_mcount")
_GUARD_IN_THE_GOT = re.compile(r"__stack_chk_guard.*\(GOT")


def reading_thread_pointer(register: str) -> Operation:
    """To GCC it is a constant, and no event as any other `mrc` is."""
    return Operation(_READ_THREAD_POINTER, [operand.register(register, DEF)], 1)


def _making_room(push: Operation, layout: FrameSizes) -> Operation:
    """To save bytes, GCC lets a push make room for variables. What it puts there is garbage."""
    listed = range(push.row.spans[-1][1].start, len(push.values))
    garbage = listed[: max(0, len(listed) - len(layout.saved) // 4)]
    is_of_arguments = not push.uses & ~registers.units_of("r0 r1 r2 r3 sp")
    if not garbage or is_of_arguments:
        return push
    return push.with_operands(
        [e.flagged(add=UNDEF) if at in garbage else e for at, e in enumerate(push.operands)]
    )


def _with_barrier(function: Function, block: Block, index: int, barrier: Barrier) -> None:
    if index or not barrier.precedes_label:
        block.instructions.insert(index, Instruction(BARRIER))
        block.lines.insert(index, block.line_of(index))
        return
    position = function.blocks.index(block)
    new = Block(max(e.number for e in function.blocks) + 1, [Instruction(BARRIER)], [block.number])
    if position:
        above = function.blocks[position - 1]
        branches_there = any(block.number in each.op.blocks for each in above.instructions)
        kept = [e for e in above.successors if e != block.number or branches_there]
        above.successors = [*kept, new.number]
    function.blocks.insert(position, new)


def keep_nops(walk: RoutineWalk, listed: ListedFunction) -> None:
    """Those of inline asm, which are dropped like any other, hold the place of its barrier."""
    for item in (walk.items[e.address] for e in listed.barriers if e.address in walk.items):
        if not item.op and item.statement.mnemonic.startswith("nop"):
            item.op = named("tHINT" if walk.is_thumb else "HINT", 0, condition=item.condition)


def _add_barriers(function: Function, provenance: Provenance, listed: ListedFunction) -> None:
    places = {
        line.address: (block, each)
        for block in reversed(function.blocks)
        for each in reversed(block.instructions)
        if (line := provenance.line_of(each))
    }
    for barrier in listed.barriers:
        is_between_labels = barrier.precedes_label and barrier.follows_label
        onwards = () if barrier.address is None else [e for e in places if e >= barrier.address]
        if not onwards or is_between_labels:
            raise GapError("we cannot find the place of a barrier among its instructions")
        block, instruction = places[min(onwards)]
        _with_barrier(function, block, block.instructions.index(instruction), barrier)
    for block in function.blocks if listed.barriers else ():
        hints = [hint_number(each.op.row, each.op.values) for each in block.instructions]
        for index in reversed([at for at, hint in enumerate(hints) if hint == 0]):
            del block.instructions[index], block.lines[index]


def _sharing(call: Operation, global_registers: int) -> Operation:
    mask = call_mask(call.clobbers | global_registers)
    operands = [mask if each.kind == "m" else each for each in call.operands]
    return call.with_operands([*operands, *implicit(global_registers)])


def annotate(function: Function, provenance: Provenance, entry: Interface, rtl: str) -> None:
    if (reads_thread_pointer := "load_tp_hard" in rtl) and "c13," in rtl.lower():
        raise GapError("its inline asm may change the thread pointer, which it also reads")
    if "UNSPEC_SP_SET" in rtl and any(map(_GUARD_IN_THE_GOT.search, function.constants.values())):
        raise GapError("RTL does not show how position-independent code finds the stack's guard")
    if any(each.symbol in _PROFILERS and each.symbol not in rtl for each in function.operations()):
        raise GapError("the call that -pg adds is not shown")
    listed, layout = entry.listed, entry.layout
    if listed.probes_stack:
        raise GapError("the probe of the stack that its prologue adds is not shown")
    for block in function.blocks:
        instructions, lines = [], []
        for index, each in enumerate(block.instructions):
            op, line = each.op, provenance.line_of(each)
            # The listing has no note on Thumb-1's epilogue, which seems part of the insn before.
            if line and intervals.holds(listed.volatile, line.address) and may_be_volatile(op):
                each = replace(each, memory=VOLATILE)
            elif op.row.operation in ("push", "stmdb") and op.defs & registers.SP:
                each = each.with_op(_making_room(op, layout))
            elif reads_thread_pointer and line and _BY_MRC.fullmatch(line.text):
                each = each.with_op(reading_thread_pointer(registers.names_of(op.defs)[0]))
            elif op.flow is CALL and entry.global_registers:
                each = each.with_op(_sharing(op, entry.global_registers))
            elif line and line.text.startswith("bl ") and op.flow not in (CALL, Flow.TAIL_CALL):
                instructions.append(Instruction(_SPOIL_LR))
                lines.append(block.line_of(index))
            instructions.append(each)
            lines.append(block.line_of(index))
        block.instructions, block.lines = instructions, lines
    _add_barriers(function, provenance, listed)
