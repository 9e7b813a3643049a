"""Instructions that stand for several steps."""

from collections import Counter

from backend.mir.instruction import Instruction, Operation
from backend.mir.model import Function
from backend.mir.parse_instruction import parse_instruction
from backend.mir.target import Target
from emulator.code.stack import CALL_ALIGNMENT
from emulator.code.step import step_for
from isa.conditions import AL
from isa.registers import PC

# A branch to block `WITHIN - n` goes to step `n` of the expansion that it is part of.
WITHIN = -1000

_WIDTHS = {"8": "B", "16": "H", "32": "", "64": "D"}
SWAPS = frozenset(f"{prefix}CMP_SWAP_{width}" for prefix in ("", "t") for width in _WIDTHS)
_ALWAYS = "14, $noreg"


LANDINGS, SIGNINGS = frozenset({"t2BTI", "t2PACBTI"}), frozenset({"t2PAC", "t2PACBTI", "t2AUT"})
_SIGN = f"$r12 = t2EORrr $lr, $sp, {_ALWAYS}, $noreg"
_MIX = (f"$lr = t2EORrr $lr, $r12, {_ALWAYS}, $noreg", f"$lr = t2EORrr $lr, $sp, {_ALWAYS}, $noreg")
_AUTHENTICATE = (*_MIX, f"$lr = t2RORri $lr, 1, {_ALWAYS}, $noreg", *_MIX)

_COUNT, _COUNT_DOWN = f"$lr = tMOVr {{count}}, {_ALWAYS}", f"$lr = t2SUBri12 $lr, 1, {_ALWAYS}"
_GO_ROUND = "tCBNZ $lr, %bb.{block}"
HARDWARE_LOOPS = {
    **dict.fromkeys(("t2DoLoopStartTP", "t2DLS"), (_COUNT,)),
    **dict.fromkeys(
        ("t2WhileLoopStartLR", "t2WhileLoopStartTP"), (_COUNT, "tCBZ $lr, %bb.{block}")
    ),
    "t2WLS": ("tCBZ {count}, %bb.{block}", _COUNT),
    "t2LoopEndDec": (_COUNT_DOWN, _GO_ROUND),
    "t2LoopEnd": (_GO_ROUND,),
    # It leaves a count of 0 or 1 as it is.
    "t2LEUpdate": (
        *(f"tCBZ $lr, %bb.{WITHIN - 4}", _COUNT_DOWN, _GO_ROUND),
        f"$lr = t2ADDri12 $lr, 1, {_ALWAYS}",
    ),
    "t2LE": (f"t2B %bb.{{block}}, {_ALWAYS}",),
}


def protection_added(before: Function, after: Function) -> frozenset[str]:
    """The opcodes of the kinds of branch protection that a pass brings in."""
    old, new = (Counter(each.op.opcode for each in one.instructions()) for one in (before, after))
    has_more_landings = sum(map(new.__getitem__, LANDINGS)) > sum(map(old.__getitem__, LANDINGS))
    added = LANDINGS if has_more_landings else frozenset()
    return added | SIGNINGS if SIGNINGS.isdisjoint(old) else added


def protection(op: Operation, added: frozenset[str]) -> list[Instruction] | None:
    """What a pass brings in must do no harm, and so is no event. A wrong signature spoils `lr`."""
    if op.opcode in SIGNINGS and added >= SIGNINGS:
        return [*map(parse_instruction, _AUTHENTICATE if op.opcode == "t2AUT" else [_SIGN])]
    if op.opcode == "t2PACBTI" and added >= LANDINGS:
        return [Instruction(Operation("t2PAC", op.operands))]
    if op.opcode == "t2BTI" and added >= LANDINGS:
        return [parse_instruction(f"$r12 = tMOVr $r12, {_ALWAYS}")]
    return None


def hardware_loop(op: Operation) -> list[Instruction] | None:
    """Without tail predication. None unless it has the usual operands."""
    registers = [f"${each.value}" for each in op.operands if each.kind == "r"]
    if "v" in op.kinds or registers[:1] != ["$lr"] * (op.opcode != "t2LE"):
        return None
    operands = {"count": registers[1:], "block": op.blocks}
    fields = {name: values[0] for name, values in operands.items() if values}
    try:
        return [parse_instruction(each.format_map(fields)) for each in HARDWARE_LOOPS[op.opcode]]
    except KeyError:
        return None


def unless_the_count_is_zero(undefined: Instruction) -> list[Instruction]:
    """LLVM makes a `t2LoopEndDec` only where it knows that."""
    return [parse_instruction(f"tCBNZ $lr, %bb.{WITHIN - 2}"), undefined]


def far_branch(branch: Instruction) -> list[Instruction]:
    """It is a `bl`."""
    return [parse_instruction("$lr = t2MOVi32imm &far_branch"), branch]


def exception_return(op: Operation) -> list[Instruction] | None:
    """Arithmetic on `pc` that sets the flags also restores the mode."""
    if not (op.defs & PC and op.row.set_flags_index is not None and step_for(op).sets_flags):
        return None
    if op.opcode not in ("SUBri", "MOVr") or op.values[1] != "lr":
        return [Instruction(Operation("EXCEPTION_RETURN_BY_" + op.opcode, op.operands, 1))]
    offset = op.values[2] if op.opcode == "SUBri" else 0
    predicate = _ALWAYS if op.condition == AL else f"{op.condition}, $cpsr"
    return [parse_instruction(f"SUBS_PC_LR {offset}, {predicate}")]


def stack_guard(instruction: Instruction, target: Target) -> list[Instruction] | None:
    """Its row has the usual meaning. Where else a guard is kept, only LLVM knows."""
    if "@__stack_chk_guard" in instruction.memory and not target.has_indirect_symbols:
        return None
    return [Instruction(Operation("LOAD_OTHER_STACK_GUARD", instruction.op.operands, 1))]


def moves_flags(op: Operation) -> bool:
    """Whether it is an `mrs` or `msr` of the APSR alone."""
    if op.opcode in ("t2MRS_M", "t2MSR_M"):
        return not int(op.values[op.opcode == "t2MRS_M"]) & 0xFF
    return op.opcode in ("MRS", "t2MRS_AR") or (
        op.opcode in ("MSR", "t2MSR_AR") and op.values[0] == 8
    )


def copies_flags(op: Operation) -> bool:
    return op.opcode == "COPY" and "cpsr" in op.values and "v" not in op.kinds


def flag_copy(op: Operation, like: Operation) -> list[Instruction]:
    """With the instructions of the same profile as `like`."""
    result, source = op.values
    is_m = like.opcode.endswith("_M")
    opcode = like.opcode.replace("MSR", "MRS")
    if source == "cpsr":
        return [parse_instruction(f"${result} = {opcode} {'2048, ' * is_m}{_ALWAYS}")]
    opcode = opcode.replace("MRS", "MSR")
    return [parse_instruction(f"{opcode} {2048 if is_m else 8}, ${source}, {_ALWAYS}")]


def stack_adjustment(op: Operation, *, is_thumb: bool) -> list[Instruction]:
    """For an ADJCALLSTACK in a function whose frame has no room for outgoing arguments."""
    size = -(-int(op.values[0]) // CALL_ALIGNMENT) * CALL_ALIGNMENT
    name = "SUB" if op.opcode.endswith("DOWN") else "ADD"
    opcode = f"t2{name}spImm" if is_thumb else f"{name}ri"
    return [parse_instruction(f"$sp = {opcode} $sp, {size}, {_ALWAYS}, $noreg")]


def swap_loop(op: Operation, *, is_thumb: bool) -> list[Instruction]:
    """A compare-and-swap, as the loop of exclusive accesses that the architecture gives it."""
    t2, ending = "t2" * is_thumb, _WIDTHS[op.opcode.rpartition("_")[2]]
    found, status, address, expected, new = (
        [f"${e}" for e in str(v).split("_")] for v in op.values
    )
    at = address[0] + ", 0" * (is_thumb and not ending)

    def whole(registers: list[str]) -> str:
        return ", ".join(registers) if is_thumb else "$" + "_".join(e[1:] for e in registers)

    lines = [f"{expected[0]} = {t2}UXT{ending} {expected[0]}, 0, {_ALWAYS}"] * (
        ending in ("B", "H")
    )
    start, end = WITHIN - len(lines), WITHIN - len(lines) - len(found) - 5
    lines.append(f"{whole(found)} = {t2}LDREX{ending} {at}, {_ALWAYS}")
    for one, two, predicate in zip(found, expected, (_ALWAYS, "0, $cpsr"), strict=False):
        lines.append(f"{t2}CMPrr {one}, {two}, {predicate}")
    lines += [
        f"{t2}Bcc %bb.{end}, 1, $cpsr",
        f"{status[-1]} = {t2}STREX{ending} {whole(new)}, {at}, {_ALWAYS}",
        f"{t2}CMPri {status[-1]}, 0, {_ALWAYS}",
        f"{t2}Bcc %bb.{start}, 1, $cpsr",
    ]
    return [*map(parse_instruction, lines)]
