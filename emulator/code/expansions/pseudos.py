"""Pseudos that one meaning cannot describe."""

from backend.mir.header import OF_RTL
from backend.mir.instruction import Instruction, Operation
from backend.mir.model import Function
from backend.mir.operands import IMPLICIT, Operand
from backend.mir.parse_instruction import parse_instruction
from emulator.code.expansions import ALWAYS, WITHIN
from emulator.code.stack import call_alignment
from emulator.code.step import step_for
from isa.conditions import AL
from isa.families.control import READ_THREAD_POINTER
from isa.registers import PC
from isa.row import CALL

_THREAD_POINTERS = frozenset({"TPsoft", "tTPsoft"})
_WIDTHS = {"8": "B", "16": "H", "32": "", "64": "D"}
SWAPS = frozenset(f"{prefix}CMP_SWAP_{width}" for prefix in ("", "t") for width in _WIDTHS)
LITERALS = frozenset(
    {
        "LDRLIT_ga_pcrel_ldr",
        *(f"{t}LDRLIT_ga_{e}" for t in ("", "t", "t2") for e in ("abs", "pcrel")),
    }
)


def far_branch(branch: Instruction) -> list[Instruction]:
    """It is a `bl`."""
    return [parse_instruction("$lr = t2MOVi32imm &far_branch"), branch]


def copy_of_kept_value(op: Operation) -> Instruction | None:
    """In SSA form, a predicated instruction that is skipped gives its tied operand."""
    if not op.output_count or op.operands[0].kind != "v":
        return None
    result = op.operands[0]
    for each in op.operands:
        if each.flags & IMPLICIT and "tied-def 0" in each.suffix and each.value != result.value:
            source = each.flagged(remove=IMPLICIT)._replace(
                suffix=each.suffix.partition("(tied")[0]
            )
            return Instruction(Operation("COPY", [result, source], 1))
    return None


def may_merge_thread_pointers(before: Function, opcodes: set[str]) -> bool:
    """GCC and passes over SSA form do. With long calls, the result would not show what it calls."""
    if OF_RTL in before.header:
        return any(reads_thread_pointer(each.op) for each in before.instructions())
    is_named = "+long-calls" not in before.target.features
    return is_named and not _THREAD_POINTERS.isdisjoint(opcodes) and before.has_virtual_registers


def reads_thread_pointer(op: Operation) -> bool:
    return op.flow is CALL and op.condition == AL and op.symbol == READ_THREAD_POINTER


def _helper(result: str, t2: str) -> list[Instruction]:
    """One that has no other effect than to spoil `r12`, `lr` and the flags."""
    lines = [f"${register} = {t2}MOVi32imm &spoiled_{register}" for register in ("r12", "lr")]
    return [*map(parse_instruction, [result, *lines, f"{t2}CMPrr $r12, $lr, {ALWAYS}"])]


def thread_pointer(*, is_thumb: bool) -> list[Instruction]:
    t2 = "t2" if is_thumb else ""
    return _helper(f"$r0 = {t2}MOVi32imm &thread_pointer", t2)


def stack_probe() -> list[Instruction]:
    """`__chkstk`, which a prologue may call too. It turns words into bytes."""
    return _helper(f"$r4 = t2LSLri $r4, 2, {ALWAYS}, $noreg", "t2")


def exception_return(op: Operation) -> list[Instruction] | None:
    """Arithmetic on `pc` that sets the flags also restores the mode."""
    if not (op.defs & PC and op.row.set_flags_index is not None and step_for(op).sets_flags):
        return None
    if op.opcode not in ("SUBri", "MOVr") or op.values[1] != "lr":
        return [Instruction(Operation("EXCEPTION_RETURN_BY_" + op.opcode, op.operands, 1))]
    offset = op.values[2] if op.opcode == "SUBri" else 0
    predicate = ALWAYS if op.condition == AL else f"{op.condition}, $cpsr"
    return [parse_instruction(f"SUBS_PC_LR {offset}, {predicate}")]


def stack_guard(
    instruction: Instruction, function: Function, new_opcodes: set[str]
) -> list[Instruction] | None:
    """Its row has the usual meaning. Only the IR module says if the guard is the thread's own."""
    op, offset = instruction.op, function.ir.module.guard_in_thread if function.ir else None
    if (
        offset is not None
        and 0 <= offset < 4096
        and op.kinds == "r"
        and op.opcode not in new_opcodes
    ):
        t2, guard = "t2" if function.is_thumb else "", f"${op.values[0]}"
        pointer = f"{guard} = {t2}MRC 15, 0, 13, 0, 3, {ALWAYS}"
        load = f"{guard} = {t2}LDRi12 {guard}, {offset}, {ALWAYS} :: {instruction.memory}"
        return [parse_instruction(pointer), parse_instruction(load)]
    may_be_in_thread = (offset is not None or not function.ir) and {"MRC", "t2MRC"} & new_opcodes
    may_be_elsewhere = function.target.has_indirect_symbols or may_be_in_thread
    if "@__stack_chk_guard" in instruction.memory and not may_be_elsewhere:
        return None
    return [Instruction(Operation("LOAD_OTHER_STACK_GUARD", instruction.op.operands, 1))]


def darwin_literal(instruction: Instruction) -> list[Instruction]:
    """There every literal may stand for a pointer to its symbol, and a pool does not say so."""
    operands = instruction.op.operands
    return [
        instruction.with_operands(
            e._replace(prefix="") if "nonlazy" in e.prefix else e for e in operands
        )
    ]


def stack_adjustment(op: Operation, function: Function) -> list[Instruction]:
    """For an ADJCALLSTACK in a function whose frame has no room for outgoing arguments."""
    alignment = call_alignment(function)
    size = -(-int(op.values[0]) // alignment) * alignment
    name = "SUB" if op.row.begins_call else "ADD"
    opcode = f"t2{name}spImm" if function.is_thumb else f"{name}ri"
    return [parse_instruction(f"$sp = {opcode} $sp, {size}, {ALWAYS}, $noreg")]


def _halves(register: Operand, *, is_pair: bool) -> list[str]:
    if register.kind != "v":
        return [f"${each}" for each in str(register.value).split("_")]
    if is_pair:
        return [f"{register.value}.gsub_0", f"{register.value}.gsub_1"]
    return [str(register.value)]


def swap_loop(op: Operation, *, is_thumb: bool) -> list[Instruction]:
    """A compare-and-swap, as the loop of exclusive accesses that the architecture gives it."""
    t2, ending = "t2" if is_thumb else "", _WIDTHS[op.opcode.rpartition("_")[2]]
    found, status, address, expected, new = (
        _halves(each, is_pair=ending == "D") for each in op.operands[:5]
    )
    at = address[0] + (", 0" if is_thumb and not ending else "")

    def whole(registers: list[str]) -> str:
        if is_thumb:
            return ", ".join(registers)
        if registers[0][0] == "%":
            return registers[0].partition(".")[0]
        return "$" + "_".join(each[1:] for each in registers)

    lines = []
    if ending in ("B", "H"):  # it only reads what it expects, and is free to use the status
        lines, expected = [f"{status[0]} = {t2}UXT{ending} {expected[0]}, 0, {ALWAYS}"], status
    end = WITHIN - len(lines) - len(found) - 5
    lines.append(f"{whole(found)} = {t2}LDREX{ending} {at}, {ALWAYS}")
    for one, two, predicate in zip(found, expected, (ALWAYS, "0, $cpsr"), strict=False):
        lines.append(f"{t2}CMPrr {one}, {two}, {predicate}")
    lines += [
        f"{t2}Bcc %bb.{end}, 1, $cpsr",
        f"{status[-1]} = {t2}STREX{ending} {whole(new)}, {at}, {ALWAYS}",
        f"{t2}CMPri {status[-1]}, 0, {ALWAYS}",
        f"{t2}Bcc %bb.{WITHIN}, 1, $cpsr",
    ]
    return [*map(parse_instruction, lines)]
