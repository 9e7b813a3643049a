"""The bytes of an entry function of CMSE, spelled as the rules of secrecy know them from LLVM."""

from dataclasses import replace

from backend.binary.image import GapError, Image
from backend.binary.instructions.operations import implicit
from backend.binary.provenance import Provenance
from backend.mir.instruction import Instruction, Operation
from backend.mir.model import Block, Function
from backend.mir.parse_instruction import parse_instruction
from backend.verify.secrecy_rules import new_leaks
from isa.conditions import AL
from isa.cores import Feature
from isa.row import Flow

_OF_FLAGS = 8, 12  # the masks of `msr` for the flags, without GE and with it
# GCC borrows `r4` for a mask.
_CLEARS_FPSCR = ["push {r4}", "vmrs ip, fpscr", "movw r4, #0xff60", "movt r4, #0xfff"]
_CLEARS_FPSCR += ["and.w ip, ip, r4", "vmsr fpscr, ip", "pop {r4}"]
_BY_TWO_BICS = [
    f"$r12 = t2BICri $r12, {mask}, 14, $noreg, $noreg" for mask in (0x9F, 0xF0000000 - 2**32)
]


def _without_borrowing(block: Block, provenance: Provenance) -> None:
    texts = [line and line.text for line in map(provenance.line_of, block.instructions)]
    for at in reversed(range(len(texts))):
        if texts[at : at + len(_CLEARS_FPSCR)] == _CLEARS_FPSCR:
            _, read, *_, written, _ = block.instructions[at : at + len(_CLEARS_FPSCR)]
            new = [read, *map(parse_instruction, _BY_TWO_BICS), written]
            block.instructions[at : at + len(_CLEARS_FPSCR)] = new
            del block.lines[at + len(new) : at + len(_CLEARS_FPSCR)]


def _respelled(each: Instruction, results: int) -> Instruction:
    op = each.op
    if op.opcode == "t2MSR_AR" and op.values[0] in _OF_FLAGS and op.condition == AL:
        text = f"t2MSR_M {int(op.values[0]) << 8}, ${op.values[1]}, 14, $noreg, implicit-def $cpsr"
        return each.with_op(parse_instruction(text).op)
    if op.row.is_non_secure and op.flow is Flow.JUMP:
        return each.with_op(Operation(op.opcode, [*op.operands, *implicit(results)]))
    return each


def respell(function: Function, provenance: Provenance, results: int) -> None:
    for block in function.blocks:
        _without_borrowing(block, provenance)
        block.instructions = [_respelled(each, results) for each in block.instructions]


def require_secrecy(original: Function, code: Function, image: Image) -> None:
    """A proof is blind to the registers that the caller has no use for. Raises `GapError`."""
    features = {"+fpregs": image.is_hard_float, "+dsp": Feature.DSP not in image.lacking}
    code = code.copy()
    code.target = replace(code.target, features=",".join(filter(features.get, features)))
    if leak := next(new_leaks(original, code, {}), None):
        raise GapError(str(leak))
