"""Inline asm means what its instructions do, once its operands stand in their places."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from backend.binary.formats.assembly import read_assembly
from backend.binary.image import GapError
from backend.binary.instructions.operations import implicit
from backend.binary.lifting.lifter import Lifter
from backend.binary.provenance import provenance_of
from backend.binary.signatures import ARGUMENTS
from backend.errors import InputError
from backend.mir.instruction import Operation
from backend.mir.model import Function
from backend.mir.operands import Operand
from backend.rtl.accesses import VOLATILE, may_be_volatile
from backend.rtl.blocks import Blocks
from backend.rtl.modes import names_of, units_in
from backend.rtl.symbols import AsmNamer, SectionNamer
from backend.rtl.syntax import Rtx
from isa.registers import SP, units
from isa.row import EXITS, Flow

BARRIER = Operation("CompilerBarrier")
HANDED_ON = ARGUMENTS | units("r12")  # by a naked function, beside those that all must keep
END = 171  # the number of the `udf` that stands for going on after it. Those of labels follow
_LABEL = ".Lifcvt"
_NAME = "ifcvt.asm"
_PLACEHOLDER = re.compile(r"%(?:([a-zA-Z]?)(\d+)|(.))", re.S)
_PUNCTUATION = {"%": "%", "{": "{", "}": "}", "|": "", "?": "", "=": "0", "@": "@"}


class RtlAsm(NamedTuple):
    text: str
    written: int  # its outputs, and the registers that it says it clobbers
    is_barrier: bool  # so that no access may cross it
    is_volatile: bool  # and so are its own accesses, which may be to a device
    labels: tuple[Rtx, ...] = ()  # of an `asm goto`


def _symbol_text(rtx: Rtx) -> str:
    if rtx.code in ("symbol_ref", "const_int"):
        return str(rtx.operands[0])
    if rtx.code in ("const", "plus"):
        return "+".join(map(_symbol_text, rtx.operands)).replace("+-", "-")
    raise GapError(f"inline asm has an operand with the code {rtx.code}")


def _address_text(address: Rtx) -> str:
    if address.code == "reg":
        return f"[{names_of(address)[0]}]"
    if address.code == "plus" and address.operands[0].code == "reg":
        base, offset = (_operand_text(each, "", False) for each in address.operands)
        return f"[{base}, {offset}]"
    raise GapError(f"inline asm has an address with the code {address.code}")


def _operand_text(operand: Rtx, letter: str, is_big_endian: bool) -> str:
    if operand.code == "reg":
        names, by_significance = names_of(operand), names_of(operand, is_big_endian)
        chosen = {"": names[:1], "P": names[:1], "H": names[1:2]}
        chosen |= {"Q": by_significance[:1], "R": by_significance[1:2]}
        if chosen.get(letter):
            return chosen[letter][0]
    elif operand.code == "mem" and letter in ("", "A", "C"):
        return _address_text(operand.operands[0])
    elif letter == "c" or (not letter and operand.code != "const_int"):
        return _symbol_text(operand)
    elif not letter:
        return f"#{operand.operands[0]}"
    raise GapError(f"inline asm prints an operand with '%{letter}', which we do not know")


def asm_in(parts: Sequence[Rtx], *, is_big_endian: bool) -> RtlAsm | None:
    """Of an insn, if it is one."""
    sources = [each.operands[1] if each.code == "set" else each for each in parts]
    if not (found := next((each for each in sources if each.code.startswith("asm_")), None)):
        return None
    changed = [each.operands[0] for each in parts if each.code in ("set", "clobber")]
    is_barrier = any(e.code == "mem" and e.operands[0].code == "scratch" for e in changed)
    written = units_in(Rtx("", "", tuple(each for each in changed if each.code == "reg")))
    accesses = (e for each in parts for e in each.walk() if e.code == "mem" and e.mode != "BLK")
    is_volatile = any("/v" in each.flags for each in (found, *accesses))
    if found.code == "asm_input":
        return RtlAsm(found.operands[0], written, is_barrier, is_volatile)
    template, _, _, inputs, _, labels = found.operands[:6]
    operands = (*(each.operands[0] for each in parts if each.code == "set"), *inputs)

    def filled(placeholder: re.Match[str]) -> str:
        letter, number, other = placeholder.groups()
        if other in _PUNCTUATION:
            return _PUNCTUATION[other]
        if letter == "l" and 0 <= (index := int(number) - len(operands)) < len(labels):
            return f"{_LABEL}{index}"
        if other or int(number) >= len(operands):
            raise GapError(f"we cannot read '{placeholder[0]}' in inline asm")
        return _operand_text(operands[int(number)], letter, is_big_endian)

    return RtlAsm(_PLACEHOLDER.sub(filled, template), written, is_barrier, is_volatile, labels)


@lru_cache(maxsize=1 << 10)
def function_of(text: str, namer: SectionNamer, *, is_thumb: bool, is_divided: bool) -> Function:
    """Every call and exit in it may read any register that can carry an argument."""
    head = f".syntax {'divided' if is_divided else 'unified'}\n.{'thumb' if is_thumb else 'arm'}"
    whole = f"{head}\n.type {_NAME}, %function\n{_NAME}:\n{text}\n.syntax unified\nudf #{END}\n"
    for index in sorted({int(each) for each in re.findall(rf"{re.escape(_LABEL)}(\d+)", text)}):
        whole += f"{_LABEL}{index}: udf #{END + 1 + index}\n"
    try:
        image = read_assembly(whole, "inline asm", namer.image.target)
    except InputError as error:
        raise GapError(f"we cannot read its inline asm: {error.cause}") from None
    if [*image.routines] != [_NAME] or any(e.size and not e.is_code for e in image.sections):
        raise GapError("its inline asm defines functions or data of its own")
    function = Lifter(image, {}, lambda _: [], AsmNamer(image, namer)).function(_NAME, results=0)
    provenance = provenance_of(function)
    assert provenance
    if problems := provenance.gaps + provenance.doubts:
        raise GapError(f"in its inline asm, {problems[0]}")
    return function


def splice(
    code: Function, blocks: Blocks, labels: Sequence[int], *, is_naked: bool, is_volatile: bool
) -> int:
    """Add its instructions, and give the registers that they write."""
    own, written = object(), 0

    def moved(each: Operand) -> Operand:
        if each.kind == "b":
            return blocks.reference((own, each.value))
        if each.kind == "c":
            content = code.constants[int(each.value)]
            return each._replace(value=blocks.constants.setdefault(content, len(blocks.constants)))
        if each.kind == "j":
            raise GapError("its inline asm has a jump table")
        return each

    is_straight, goes_on = len(code.blocks) == 1, False
    for block in code.blocks:
        if not is_straight:
            blocks.place((own, block.number))
        for op in (each.op for each in block.instructions):
            if op.flow is Flow.TRAP and op.values[:1] == (END,):
                if not is_straight:
                    blocks.add(Operation("B", [blocks.reference(own)]))
                    goes_on = True
                continue
            if op.flow is Flow.TRAP and op.values and END < int(op.values[0]) <= END + len(labels):
                blocks.add(Operation("B", [blocks.reference(labels[int(op.values[0]) - END - 1])]))
                continue
            if op.flow in (*EXITS, Flow.CALL) and op.flow is not Flow.TRAP and not is_naked:
                raise GapError("its inline asm calls or leaves, with we know not which registers")
            if op.defs & SP and not (op.row.loads or op.row.stores or is_naked):
                raise GapError("its inline asm moves the stack pointer")
            written |= op.defs
            seen = implicit(HANDED_ON) if op.flow in EXITS else []
            memory = VOLATILE if is_volatile and may_be_volatile(op) else ""
            blocks.add(op.with_operands([*map(moved, op.operands), *seen]), memory)
        if not block.successors and block.reaches_its_end and not is_straight:
            blocks.stop()
    if goes_on:
        blocks.place(own)
    return written
