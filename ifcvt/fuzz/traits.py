"""The features of a function by which failures are told apart."""

from backend.mir.instruction import Operation
from backend.mir.model import Block, Function
from backend.mir.operands import UNDEF
from emulator.explain.operands import POISON_FLAGS
from ifcvt.compilers.portable_frames import attributes_text
from ifcvt.reduce.edits import pointless_branch_count
from isa.conditions import AL
from isa.registers import FLOAT_UNITS, SP
from isa.row import EXITS, Flow

_OF_THE_FRAME = {"frame-setup", "frame-destroy"}
_OF_FLOWS = {
    Flow.JUMP: "indirect jump",
    Flow.TABLE: "jump table",
    Flow.ZERO_BRANCH: "cbz",
    Flow.CALL: "call",
    Flow.TAIL_CALL: "tail call",
    Flow.ASM: "inline asm",
}
_OF_OPCODES = {
    "INLINEASM_BR": "asm goto",
    "CMP_SWAP": "compare-and-swap",
    "BLXNS": "non-secure call",
}
_SWITCHES = ("execute-only", "aapcs-frame-chain")
_ATTRIBUTES = ("interrupt", "sign-return-address", "cmse")

# In a pass that moves branches, these survive a reduction only where the fault lies in them. The
# first are input that the pass does not expect, on which it may go wrong in any way.
UNEXPECTED = {"pointless branch", "branch after a conditional exit", "lane mask", "cbz"}
UNEXPECTED |= {"byval of odd size", "unaligned byval"}  # and the same of instruction selection
TELLING = {*UNEXPECTED, "two conditional branches", "nsw", "volatile", "swift"}
# In any other pass, the rest are left over by chance.
OF_LATE_PASSES = {*_SWITCHES, *_ATTRIBUTES, "Thumb-1", "floating point", "conditional exit"}
OF_LATE_PASSES |= {"jump table", "tail call", "address-taken block", *_OF_OPCODES.values()}


def _of_instruction(op: Operation) -> dict[str, object]:
    return {
        _OF_FLOWS.get(op.flow, ""): op.flow in _OF_FLOWS,
        **{name: part in op.opcode for part, name in _OF_OPCODES.items()},
        "conditional exit": op.condition != AL and op.is_terminator and op.flow is not Flow.BRANCH,
        "predicated instruction": op.condition != AL and not op.is_terminator,
        "16-bit arithmetic": op.row.sets_flags_outside_it,
        "debug instruction": op.is_debug,
        "floating point": op.flow is Flow.NEXT and (op.uses | op.defs) & FLOAT_UNITS,
        "sp": op.flow is Flow.NEXT and op.defs & SP and not _OF_THE_FRAME & set(op.flags),
        "nsw": POISON_FLAGS.intersection(op.flags),
        "undef": any(each.flags & UNDEF for each in op.operands),
    }


def _of_block(block: Block) -> dict[str, object]:
    branches = [each.op for each in block.instructions if each.op.flow is Flow.BRANCH]
    exits = any(each.op.flow in EXITS for each in block.instructions)
    return {
        "branch after a conditional exit": exits and any(op.condition != AL for op in branches),
        "two conditional branches": sum(op.condition != AL for op in branches) > 1,
        "dead end": not block.successors and block.reaches_its_end,
        "address-taken block": block.is_address_taken,
        "self-loop": block.number in block.successors,
        "lane mask": any(":" in name for name in block.live_ins.names),
        "volatile": any(each.is_volatile for each in block.instructions),
    }


def _of_the_whole(function: Function) -> dict[str, object]:
    target, attributes = function.target, attributes_text(function)
    return {
        "swift": target.cpu == "swift",
        "restrict-it": target.restrict_it,
        "isSSA: false": not function.is_ssa and not function.header,
        "Thumb-1": function.is_thumb and target.lacks_thumb2,
        "pointless branch": pointless_branch_count(function),
        **{each: f"+{each}" in target.features for each in _SWITCHES},
        **{each: each in attributes for each in _ATTRIBUTES},
    }


def traits(function: Function) -> set[str]:
    tables = [_of_instruction(each.op) for each in function.instructions()]
    tables += [*map(_of_block, function.blocks), _of_the_whole(function)]
    return {name for table in tables for name, holds in table.items() if holds}
