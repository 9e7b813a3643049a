"""Calls, the entry and the exits.

Until its prologue is written, a function's entry makes its frame, and each exit puts back every
register that the caller may rely on. Those are kept in virtual registers, so nothing is said of how
or where a prologue saves them.
"""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

from backend.binary.image import GapError
from backend.binary.instructions.operations import implicit, named
from backend.binary.lifting.conventions import call_mask
from backend.binary.lifting.naming import quoted
from backend.mir import operands as operand
from backend.mir.instruction import READS_ONLY, Instruction, Operation
from backend.mir.operands import DEF, Operand
from backend.rtl.assignments import mapped
from backend.rtl.call_sites import EH_REGION
from backend.rtl.emitter import Emitter, assignments_in, undefining
from backend.rtl.inline_asm import HANDED_ON
from backend.rtl.listing import FunctionKind
from backend.rtl.meanings import unknown
from backend.rtl.modes import FLOAT_REGISTERS, LR, PC, SP, names_of, units_in
from backend.rtl.syntax import (
    Attributes,
    Insn,
    Rtx,
    assignment,
    number,
    parse,
    plus,
    register,
    unspec_name,
)
from isa import registers
from isa.computations import computation
from isa.conditions import members
from isa.cores import Feature
from isa.row import Row

_RETURN_OFFSETS = {
    FunctionKind.INTERRUPT: 4,
    FunctionKind.FAST_INTERRUPT: 4,
    FunctionKind.EXCEPTION: 0,
}
_SUCCESSORS = re.compile(r"\n;;  succ: +(\d+)[^\n]*(?:\n;; +(\d+))?")
_USED_REGISTER = re.compile(r"\(use (\(reg)")
_FROM_AN_EXCEPTION = registers.units_of("r0 r1")
_NON_SECURE_CALL, _ONE_AS_A_FLOAT = "__gnu_cmse_nonsecure_call", number(0x3F800000)
_NOTHING_KNOWN = Attributes(0, "", None, 4)


class RtlCall(NamedTuple):
    instruction: Instruction
    callee: str  # empty if it is indirect
    results: int  # with those that an exception brings


@cache
def _copy(count: int) -> Row:
    text = " ".join(f"(set {{{at}}} {{{count + at}}})" for at in range(count))
    return computation(f"{text}; copies", [1] * count, [1] * count, lambda _, *words: words)


def _moves(outputs: Sequence[str], inputs: Sequence[str]) -> Operation:
    operands = [*(operand.register(e, DEF) for e in outputs), *map(operand.register, inputs)]
    return Operation(_copy(len(outputs)), operands, len(outputs))


def _lr_for_pc(rtx: Rtx) -> Rtx:
    return register(LR) if rtx == register(PC) else rtx


def may_throw_locally(insn: Insn) -> bool:
    """Whether its own function has a landing pad for it."""
    region = EH_REGION.search(insn.rest) if "REG_EH_REGION" in insn.rest else None
    return region is not None and int(region[1]) > 0


class CallTranslator:
    """`pads` holds the label of each landing pad, by GCC's number for its block."""

    def __init__(self, emitter: Emitter, pads: Mapping[int, int]) -> None:
        self._emitter, self._pads = emitter, pads
        self._blocks, self._entry = emitter.blocks, emitter.entry
        self.made: list[RtlCall] = []
        self._exits: list[tuple[list[Instruction], int]] = []  # where registers are put back

    def add_call(self, callee: str | Rtx, arguments: int, results: int, insn: Insn) -> None:
        is_thumb, name = self._emitter.is_thumb, callee if isinstance(callee, str) else ""
        if isinstance(callee, str):
            plain = named("tBL" if is_thumb else "BL", Operand("s", quoted(callee)))
        else:
            plain = named("tBLXr" if is_thumb else "BLX", names_of(callee)[0])
        shared = self._entry.global_registers
        clobbers = self._emitter.context.clobbers_of(name) | shared
        declared = [call_mask(clobbers), *implicit(arguments | shared)]
        is_pure = "/u" in insn.flags or "/i" in insn.flags or insn.code != "call_insn"
        flags = (READS_ONLY,) if is_pure else ()
        op = Operation(plain.opcode, [*plain.operands, *declared], 0, flags)
        if may_throw_locally(insn):
            self._blocks.add_throwing(op, self._landing_pad(insn))
            results |= _FROM_AN_EXCEPTION
        else:
            self._blocks.add(op)
        self.made.append(RtlCall(self._blocks.placed[-1].instructions[-1], name, results | shared))

    def call(self, insn: Insn, parts: Sequence[Rtx]) -> None:
        call = parts[0].operands[1] if parts[0].code == "set" else parts[0]
        address = call.operands[0] if call.code == "call" else call
        if is_non_secure := unspec_name(address) == "UNSPEC_NONSECURE_MEM":
            address = address.operands[0][0]
        address = address.operands[0] if address.code == "mem" else address
        strange = [each for each in parts[1:] if each.code not in ("use", "clobber", "return")]
        if strange or address.code not in ("symbol_ref", "reg"):
            raise unknown([*strange, address][0])
        namer = self._emitter.context.namer
        callee = address if address.code == "reg" else namer.callee(address.operands[0])
        arguments = 0
        for use in _USED_REGISTER.finditer(insn.rest):
            arguments |= units_in(parse(insn.rest, use.start(1))[0])
        if is_non_secure:
            callee, arguments = _NON_SECURE_CALL, arguments | self._cleared(address, arguments)
        if "/j" in insn.flags:
            self._tail_call(callee, arguments)
        else:
            results = units_in(parts[0].operands[0]) if parts[0].code == "set" else 0
            self.add_call(callee, arguments, results, insn)

    def _cleared(self, target: Rtx, arguments: int) -> int:
        """For the helper that calls non-secure code, which clears the other registers itself."""
        image, assign = self._emitter.context.namer.image, self._emitter.assign
        if target != register(4) or Feature.V8_1M not in image.lacking:
            raise GapError("we know a call of non-secure code only by way of its helper")
        for shift in ("lshiftrt", "ashift"):
            assign(assignment(target, Rtx(shift, "SI", (target, number(1)))))
        cleared = [(register(each), target) for each in range(4)]
        if image.is_hard_float:
            cleared += [(register(each), _ONE_AS_A_FLOAT) for each in FLOAT_REGISTERS[:16]]
        shown = units_in(target)
        for each, value in cleared:
            if not units_in(each) & arguments:
                assign(assignment(each, value))
                shown |= units_in(each)
        return shown

    def _landing_pad(self, insn: Insn) -> int:
        successors = _SUCCESSORS.search(insn.rest)
        blocks = map(int, filter(None, successors.groups() if successors else ()))
        pads = [self._pads[each] for each in blocks if each in self._pads]
        if len(pads) != 1:
            raise GapError("we cannot tell where an exception leads")
        return pads[0]

    def _leave(self, op: Operation, seen: int) -> None:
        self._blocks.add(op.with_operands([*op.operands, *implicit(seen)]))

    def _tail_call(self, callee: str | Rtx, arguments: int) -> None:
        if isinstance(callee, str):
            op = named("TCRETURNdi", Operand("s", quoted(callee)))
        else:
            self._blocks.add(_moves(["%callee"], names_of(callee)))
            op = named("TCRETURNri", "%callee")
        if not self._entry.has_prologue:
            self._put_back()
        self._leave(op, arguments)

    def return_(self, parts: Sequence[Rtx]) -> None:
        """A `return` that pops nothing is all of an epilogue, and a `simple_return` is none."""
        pops = assignments_in([each for each in parts if "return" not in each.code])
        kind, is_thumb = self._entry.listed.kind, self._emitter.is_thumb
        if pops:
            self._emitter.assign(*(mapped(each, _lr_for_pc) for each in pops))
        elif parts[0].code == "return":
            self._put_back()
        if kind in _RETURN_OFFSETS:
            opcode = "t2SUBS_PC_LR" if is_thumb else "SUBS_PC_LR"
            self._leave(named(opcode, 0 if pops else _RETURN_OFFSETS[kind]), 0)
        elif kind is FunctionKind.SECURE_ENTRY:
            self._leave(named("tBXNS_RET"), self._entry.results)
        else:
            self._leave(named("tBX_RET" if is_thumb else "BX_RET"), self._entry.results)

    def _put_back(self) -> None:
        """Which registers those are is known only at the end."""
        self._blocks.add(_moves(["%sp"], ["sp"]))
        instructions = self._blocks.placed[-1].instructions
        self._exits.append((instructions, len(instructions) - 1))

    def enter(self) -> None:
        entry, sp, assign = self._entry, register(SP), self._emitter.assign
        listed, (size, _, frame_pointer) = entry.listed, entry.layout
        if entry.has_prologue or listed.kind is FunctionKind.NAKED:
            return
        if listed.kind is FunctionKind.REALIGNING:
            assign(assignment(sp, Rtx("and", "SI", (sp, number(-8)))))
        if size:
            assign(assignment(sp, plus(sp, -size)))
        for regno in range(4 - listed.spilled_arguments // 4, 4) if listed.is_variadic else ():
            place = Rtx("mem", "SI", (plus(sp, size - 4 * (4 - regno)), _NOTHING_KNOWN))
            assign(assignment(place, register(regno)))
        if frame_pointer:
            assign(assignment(register(frame_pointer[0]), plus(sp, size - frame_pointer[1])))

    def finish(self, undeclared: int) -> None:
        """Inline asm writes the `undeclared` registers, and no insn names them."""
        if self._blocks.is_open and self._entry.listed.kind is FunctionKind.NAKED:
            following = Operand("s", quoted(self._emitter.context.namer.what_follows))
            self._leave(named("TCRETURNdi", following), HANDED_ON)
        elif self._blocks.is_open:
            self.return_([Rtx("return")])
        if self._exits:
            self._keep_for_the_caller(undeclared)

    def _left_open(self) -> Sequence[str]:
        """GCC warns that a handler may change floating-point registers, and saves only some."""
        if self._entry.listed.kind not in _RETURN_OFFSETS:
            return ()
        written = 0
        for op in (each.op for block in self._blocks.placed for each in block.instructions):
            written |= op.defs | op.clobbers
        return registers.names_of(written & registers.FLOAT_UNITS & ~registers.CALLEE_SAVED)

    def _keep_for_the_caller(self, undeclared: int) -> None:
        written = 0
        for op in (each.op for block in self._blocks.placed for each in block.instructions):
            written |= op.defs & ~undeclared | op.clobbers & registers.CORE_UNITS
        owed = self._entry.kept
        if self._entry.listed.kind in _RETURN_OFFSETS:
            owed |= registers.CORE_UNITS & ~registers.PC
        units = written & owed & ~self._entry.results | registers.SP | registers.LR
        names = [name for unit in members(units) for name in registers.names_of(1 << unit)]
        kept, left_open = [f"%{name}" for name in names], self._left_open()
        for instructions, index in self._exits:
            instructions[index] = Instruction(_moves(names, kept))
            instructions[index:index] = (Instruction(undefining(each)) for each in left_open)
        self._blocks.placed[0].instructions.insert(0, Instruction(_moves(kept, names)))
