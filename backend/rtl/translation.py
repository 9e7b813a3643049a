"""A function's insns, as steps.

Before the prologue is written, the function means what RTL says it does, between an entry that
makes its frame and exits that put back every register that the caller may rely on. Those are kept
in virtual registers, so nothing is said of how or where a prologue saves them.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple

from backend.binary.image import GapError
from backend.binary.instructions.operations import implicit, named
from backend.binary.lifting.conventions import call_mask
from backend.binary.lifting.naming import quoted
from backend.mir import operands as operand
from backend.mir.instruction import READS_ONLY, Instruction, Operation
from backend.mir.model import Function
from backend.mir.operands import DEF, Operand
from backend.mir.target import Target
from backend.rtl import inline_asm
from backend.rtl.accesses import Site, memory_operand, sites_in
from backend.rtl.assignments import mapped, operation_of, without_side_effects
from backend.rtl.blocks import Blocks
from backend.rtl.conditions import INTEGER_TESTS, condition_of
from backend.rtl.gimple import Source
from backend.rtl.listing import Kind, Listed
from backend.rtl.meanings import unknown
from backend.rtl.modes import FLAGS, LR, PC, SP, is_flags, names_of, size_of
from backend.rtl.spellings import instruction, spelled
from backend.rtl.symbols import SectionNamer
from backend.rtl.syntax import Attributes, Insn, Rtx, assignment, number, parse, plus, register
from isa import registers
from isa.computations import computation
from isa.conditions import AL, HI, members, opposite
from isa.row import Row

_NO_EFFECT = ("use", "clobber", "prefetch")
_MARKERS = ("VUNSPEC_BLOCKAGE", "UNSPEC_PRLG_STK", "UNSPEC_REGISTER_USE", "UNSPEC_STACK_TIE")
_RETURN_OFFSETS = {Kind.INTERRUPT: 4, Kind.FAST_INTERRUPT: 4, Kind.EXCEPTION: 0}
_EH_REGION = re.compile(r"REG_EH_REGION \(const_int (-?\d+)")
_SUCCESSORS = re.compile(r"\n;;  succ: +(\d+)[^\n]*(?:\n;; +(\d+))?")
_USED_REGISTER = re.compile(r"\(use (\(reg)")
_THREAD_POINTER = Rtx("unspec", "SI", ((number(0),), "UNSPEC_TLS"))
_SCRATCH = registers.units_of("r0 r1 r2 r3 r12 lr")
BARRIER = Operation("CompilerBarrier")
NOTHING_KNOWN = Attributes(0, "", None, 4)


@dataclass(frozen=True, eq=False)
class Context:
    """What the functions of one file share."""

    namer: SectionNamer
    clobbers_of: Callable[[str], int]  # of a callee, as its bytes show
    pool: Mapping[str, Rtx]  # what the entries of GCC's constant pool hold
    steps: dict[tuple[Rtx, ...], tuple[Operation, list[Site]]] = field(default_factory=dict)


@dataclass(frozen=True)
class Entry:
    """What a function is given, and what it owes."""

    listed: Listed
    source: Source | None
    target: Target
    is_thumb: bool
    results: int
    size: int  # of its frame
    frame_pointer: tuple[int, int] | None
    has_prologue: bool


class Call(NamedTuple):
    instruction: Instruction
    callee: str  # empty if it is indirect
    results: int  # with those that an exception brings


@cache
def _copy(count: int) -> Row:
    text = " ".join(f"(set {{{at}}} {{{count + at}}})" for at in range(count))
    return computation(f"{text}; copies", [1] * count, [1] * count, lambda _, *words: words)


def _moves(outputs: Sequence[str], inputs: Sequence[str]) -> Operation:
    named_ones = [*(operand.register(e, DEF) for e in outputs), *map(operand.register, inputs)]
    return Operation(_copy(len(outputs)), named_ones, len(outputs))


def _units_of(rtx: Rtx) -> int:
    if rtx.code == "reg":
        return 0 if rtx.operands[0] >= FLAGS else registers.units_of(" ".join(names_of(rtx)))
    return sum(_units_of(each) for each in rtx.walk() if each.code == "reg")


def parts_of(pattern: Rtx) -> tuple[Rtx, ...]:
    parts: tuple[Rtx, ...] = pattern.operands[0] if pattern.code == "parallel" else (pattern,)
    return parts


def _is_marker(part: Rtx) -> bool:
    inner = part.operands[1] if part.code == "set" else part
    return inner.code.startswith("unspec") and inner.operands[-1] in _MARKERS


def _lr_for_pc(rtx: Rtx) -> Rtx:
    return register(LR) if rtx == register(PC) else rtx


def _label_in(rtx: Rtx) -> int:
    label = next((each for each in rtx.walk() if each.code == "label_ref"), None)
    if not label:
        raise GapError("we do not follow a computed goto")
    if not isinstance(target := label.operands[0], int):
        raise GapError("it refers to a label that has been deleted")
    return target


class Translation:
    def __init__(self, insns: Sequence[Insn], entry: Entry, context: Context) -> None:
        self.insns, self.entry, self.context = insns, entry, context
        self.is_thumb, self.is_big_endian = entry.is_thumb, entry.target.is_big_endian
        self.blocks = Blocks()
        self.calls: list[Call] = []
        self._tables: dict[int, int] = {}  # by label
        self._pads: dict[int, int] = {}  # labels, by GCC's number for their blocks
        self._exits: list[tuple[list[Instruction], int]] = []  # where registers are put back
        self._find_labels()

    def _find_labels(self) -> None:
        for before, insn in zip(self.insns, self.insns[1:], strict=False):
            if insn.code == "jump_table_data":
                labels = next(each for each in insn.pattern.operands if type(each) is tuple)
                number_of_table = self._tables.setdefault(before.number, len(self._tables))
                entries = [self.blocks.number_of(_label_in(each)) for each in labels]
                self.blocks.tables[number_of_table] = entries
            elif insn.code == "code_label" and "/s" in insn.flags:
                self._pads[insn.block] = insn.number

    # Assignments.

    def _name_of(self, address: Rtx) -> Operand:
        if address.code != "label_ref":
            return self.context.namer.operand(address)
        if (label := _label_in(address)) not in self._tables:
            raise GapError("it takes the address of a label")
        return Operand("j", self._tables[label])

    def _with_constants(self, rtx: Rtx) -> Rtx:
        """In the place of loads from the constant pool."""
        if rtx.code != "mem":
            return mapped(rtx, self._with_constants) if rtx.code != "reg" else rtx
        symbol = rtx.operands[0]
        if symbol.code != "symbol_ref" or "/u" not in symbol.flags:
            return rtx
        if (value := self.context.pool.get(symbol.operands[0])) is None:
            raise GapError(f"the dump does not say what the constant {symbol.operands[0]} is")
        return value if value.mode else value._replace(mode=rtx.mode)

    def _step(self, assignments: tuple[Rtx, ...]) -> tuple[Operation, list[Site]]:
        if step := self.context.steps.get(assignments):
            return step
        if len(assignments) == 1 and (op := spelled(assignments[0], is_thumb=self.is_thumb)):
            return op, []
        plain = without_side_effects([*map(self._with_constants, assignments)])
        op = operation_of(plain, self._name_of, is_big_endian=self.is_big_endian)
        step = op, [*sites_in(plain)]
        if "j" not in op.kinds:
            self.context.steps[assignments] = step
        return step

    def _assign(self, *assignments: Rtx) -> None:
        if assignments:
            op, sites = self._step(assignments)
            source, pointers = self.entry.source, (SP, *(self.entry.frame_pointer or ())[:1])
            self.blocks.add(op, ", ".join([memory_operand(e, source, pointers) for e in sites]))

    def _push(self, parts: Sequence[Rtx]) -> None:
        """The first register stands in an `unspec`, and the others are uses."""
        place, first = parts[0].operands
        pushed = [first.operands[0][0], *(each.operands[0] for each in parts[1:])]
        move = place.operands[0].operands[1]
        offset, stores = move.operands[1].operands[0], []
        for each in pushed:
            slot = Rtx("mem", each.mode, (plus(register(SP), offset), place.operands[1]))
            stores.append(assignment(slot, each))
            offset += size_of(each.mode)
        self._assign(*stores, assignment(register(SP), move))

    def _insn(self, parts: Sequence[Rtx]) -> None:
        first = parts[0]
        if asm := inline_asm.asm_in(parts, is_big_endian=self.is_big_endian):
            self._asm(asm, parts)
        elif first.code == "clobber" and len(parts) == 1 and first.operands[0].code == "reg":
            for name in names_of(first.operands[0]) if _units_of(first.operands[0]) else ():
                self.blocks.add(Operation("IMPLICIT_DEF", [operand.register(name, DEF)], 1))
        elif first.code == "trap_if" and first.operands[0] == number(1):
            self._spelled("udf #255" if self.is_thumb else "udf #0")
        elif first.code == "set" and first.operands[1].operands[-1:] == ("UNSPEC_PUSH_MULT",):
            self._push(parts)
        elif first.code == "set" and first.operands[1] == _THREAD_POINTER:
            self._thread_pointer(first.operands[0], is_called=len(parts) > 1)
        elif first.code == "const_int":
            self._spelled("nop")
        else:
            self._assign(*self._assignments(parts))

    @staticmethod
    def _assignments(parts: Sequence[Rtx]) -> list[Rtx]:
        """A register that is clobbered may hold anything, and so may keep what it holds."""
        kept = [each for each in parts if each.code not in _NO_EFFECT and not _is_marker(each)]
        if strange := next((each for each in kept if each.code != "set"), None):
            raise unknown(strange)
        return kept

    def _spelled(self, text: str) -> None:
        if not (op := instruction(text, self.is_thumb)):
            raise GapError(f"we have no meaning for '{text}'")
        self.blocks.add(op)

    def _thread_pointer(self, destination: Rtx, *, is_called: bool) -> None:
        if is_called:
            self.blocks.add(self._call_to("__aeabi_read_tp", [call_mask(_SCRATCH & ~0b1110)]))
        else:
            self._spelled(f"mrc p15, 0, {names_of(destination)[0]}, c13, c0, 3")

    def _asm(self, asm: inline_asm.Asm, parts: Sequence[Rtx]) -> None:
        clobbered = (each.operands[0] for each in parts if each.code == "clobber")
        is_barrier = any(each.code == "mem" and each.mode == "BLK" for each in clobbered)
        if is_barrier and self.entry.listed.barriers is not None:
            self.blocks.add(BARRIER)
        if asm.text.strip():
            is_divided = self.is_thumb and self.entry.target.lacks_thumb2
            code = inline_asm.function_of(
                asm.text, self.context.namer, is_thumb=self.is_thumb, is_divided=is_divided
            )
            inline_asm.splice(code, self.blocks, is_naked=self.entry.listed.kind is Kind.NAKED)

    # Control.

    def _branch(self, label: object, condition: int = AL) -> None:
        opcode = ("t2B" if self.is_thumb else "B") + ("cc" if condition != AL else "")
        self.blocks.add(named(opcode, self.blocks.reference(label), condition=condition))

    def _test(self, test: Rtx, others: Sequence[Rtx] = ()) -> int:
        """Carry out the other assignments of its insn, and leave its outcome in the flags."""
        if is_flags(test.operands[0]):
            if others:
                raise GapError("we do not know a test of the flags that also sets a register")
            return condition_of(test)
        if test.code not in INTEGER_TESTS:
            raise unknown(test)
        flags = register(FLAGS, "CC")
        self._assign(assignment(flags, Rtx("compare", "CC", test.operands)), *others)
        return INTEGER_TESTS[test.code]

    def _jump(self, parts: Sequence[Rtx]) -> None:
        if any(each.code in ("return", "simple_return") for each in parts):
            self._return(parts)
            return
        if parts[0].code == "unspec_volatile" and parts[0].operands[-1] == "VUNSPEC_EPILOGUE":
            self._return([Rtx("return")])
            return
        if inline_asm.asm_in(parts, is_big_endian=self.is_big_endian):
            raise GapError("we do not follow asm goto")
        jump, *others = self._assignments(parts)
        destination, source = jump.operands
        if destination.code != "pc":
            raise unknown(jump)
        if source.code == "if_then_else":
            clobbers_flags = any(e.code == "clobber" and is_flags(e.operands[0]) for e in parts)
            is_direct = not is_flags(source.operands[0].operands[0])
            if is_direct and not clobbers_flags and not self.entry.target.lacks_thumb2:
                raise GapError("we do not know a comparison and a branch that keep the flags")
            self._choice(source, others)
        elif others:
            raise unknown(jump)
        elif source.code == "label_ref":
            self._branch(_label_in(source))
        elif source.code == "unspec" and source.operands[-1] == "UNSPEC_THUMB1_CASESI":
            self._switch(*source.operands[0])
        elif source.code == "reg":
            table = self._name_of(Rtx("label_ref", "", (_label_in(Rtx("", "", tuple(parts))),)))
            self.blocks.add(named("tBR_JTr", names_of(source)[0], table))
        else:
            raise unknown(source)

    def _switch(self, index: Rtx, table: Rtx) -> None:
        self.blocks.add(named("JUMP_TO_ENTRY", names_of(index)[0], self._name_of(table)))

    def _choice(self, choice: Rtx, others: Sequence[Rtx]) -> None:
        test, taken, otherwise = choice.operands
        match taken:
            case Rtx("mem", _, (Rtx("plus", _, (Rtx("mult", _, (index, scale)), table)), _)):
                if (test.code, test.operands[0], scale) != ("leu", index, number(4)) or others:
                    raise GapError("we do not know this form of a jump table")
                self._test(test)
                self._branch(_label_in(otherwise), HI)
                self._switch(index, table)
                return
        if "pc" not in (taken.code, otherwise.code):
            raise unknown(choice)
        if test.code in ("uneq", "ltgt") and otherwise.code == "pc":
            for code in ("eq", "unordered") if test.code == "uneq" else ("lt", "gt"):
                self._choice(choice.with_operands(test._replace(code=code), taken, otherwise), ())
            return
        condition = self._test(test, others)
        if taken.code == "pc":
            taken, condition = otherwise, opposite(condition)
        if taken.code == "label_ref":
            self._branch(_label_in(taken), condition)
        else:
            self._only_if(condition, lambda: self._jump([taken]))

    def _only_if(self, condition: int, translate: Callable[[], None]) -> None:
        onwards = object()
        self._branch(onwards, opposite(condition))
        translate()
        self.blocks.place(onwards)

    def _call_to(self, callee: str | Rtx, declared: Sequence[Operand]) -> Operation:
        if isinstance(callee, str):
            op = named("tBL" if self.is_thumb else "BL", Operand("s", quoted(callee)))
        else:
            op = named("tBLXr" if self.is_thumb else "BLX", names_of(callee)[0])
        return op.with_operands([*op.operands, *declared])

    def _call(self, insn: Insn, parts: Sequence[Rtx]) -> None:
        call = parts[0].operands[1] if parts[0].code == "set" else parts[0]
        address = call.operands[0].operands[0] if call.code == "call" else call
        if address.code not in ("symbol_ref", "reg"):
            raise unknown(address)
        strange = [e for e in parts[1:] if e.code not in ("use", "clobber", "return")]
        if strange or "REG_SETJMP" in insn.rest:
            raise unknown(strange[0]) if strange else GapError("it calls what may return twice")
        name = self.context.namer.callee(address.operands[0]) if address.code != "reg" else ""
        arguments = 0
        for use in _USED_REGISTER.finditer(insn.rest):
            arguments |= _units_of(parse(insn.rest, use.start(1))[0])
        if "/j" in insn.flags:
            self._tail_call(name or address, arguments)
            return
        declared = [call_mask(self.context.clobbers_of(name)), *implicit(arguments)]
        op = self._call_to(name or address, declared)
        if "/u" in insn.flags or "/i" in insn.flags:
            op = Operation(op.opcode, op.operands, op.output_count, (READS_ONLY,))
        if pad := self._landing_pad(insn):
            self.blocks.add_throwing(op, pad)
        else:
            self.blocks.add(op)
        results = _units_of(parts[0].operands[0]) if parts[0].code == "set" else 0
        results |= registers.units_of("r0 r1") if pad else 0
        self.calls.append(Call(self.blocks.placed[-1].instructions[-1], name, results))

    def _landing_pad(self, insn: Insn) -> int | None:
        region = _EH_REGION.search(insn.rest) if "REG_EH_REGION" in insn.rest else None
        if not region or int(region[1]) <= 0:
            return None
        successors = _SUCCESSORS.search(insn.rest) if insn.code == "call_insn" else None
        blocks = map(int, filter(None, successors.groups() if successors else ()))
        pads = [self._pads[each] for each in blocks if each in self._pads]
        if len(pads) != 1:
            raise GapError("we cannot tell where an exception leads")
        return pads[0]

    def _tail_call(self, callee: str | Rtx, arguments: int) -> None:
        if isinstance(callee, str):
            op = named("TCRETURNdi", Operand("s", quoted(callee)))
        else:
            self.blocks.add(_moves(["%callee"], names_of(callee)))
            op = named("TCRETURNri", "%callee")
        if not self.entry.has_prologue:
            self._put_back()
        self.blocks.add(op.with_operands([*op.operands, *implicit(arguments)]))

    def _return(self, parts: Sequence[Rtx]) -> None:
        """A plain `return` is all of an epilogue."""
        pops = self._assignments([each for each in parts if "return" not in each.code])
        kind = self.entry.listed.kind
        if pops:
            self._assign(*(mapped(each, _lr_for_pc) for each in pops))
        elif parts[0].code == "return":
            self._put_back()
        if kind in _RETURN_OFFSETS:
            opcode = "t2SUBS_PC_LR" if self.is_thumb else "SUBS_PC_LR"
            self.blocks.add(named(opcode, 0 if pops else _RETURN_OFFSETS[kind]))
            return
        op = named("tBX_RET" if self.is_thumb else "BX_RET")
        self.blocks.add(op.with_operands([*op.operands, *implicit(self.entry.results)]))

    def _put_back(self) -> None:
        """Which registers those are is known only at the end."""
        self.blocks.add(BARRIER)
        instructions = self.blocks.placed[-1].instructions
        self._exits.append((instructions, len(instructions) - 1))

    # The whole.

    def _pattern(self, insn: Insn, pattern: Rtx) -> None:
        if pattern.code == "cond_exec":
            test, inner = pattern.operands
            self._only_if(self._test(test), lambda: self._pattern(insn, inner))
        elif insn.code == "call_insn":
            self._call(insn, parts_of(pattern))
        elif insn.code == "jump_insn":
            self._jump(parts_of(pattern))
        else:
            self._landing_pad(insn)
            self._insn(parts_of(pattern))

    def _make_the_frame(self) -> None:
        entry, sp = self.entry, register(SP)
        if entry.listed.kind is Kind.REALIGNING:
            self._assign(assignment(sp, Rtx("and", "SI", (sp, number(-8)))))
        self._assign(assignment(sp, plus(sp, -entry.size)))
        spilled = entry.listed.spilled_arguments // 4 if entry.listed.is_variadic else 0
        for regno in range(4 - spilled, 4):
            address = plus(sp, entry.size - 4 * (4 - regno))
            self._assign(assignment(Rtx("mem", "SI", (address, NOTHING_KNOWN)), register(regno)))
        if entry.frame_pointer:
            regno, distance = entry.frame_pointer
            self._assign(assignment(register(regno), plus(sp, entry.size - distance)))

    def _keep_for_the_caller(self) -> None:
        written = registers.SP | registers.LR
        for op in (each.op for block in self.blocks.placed for each in block.instructions):
            written |= op.defs | op.clobbers & registers.CORE_UNITS
        owed = registers.CALLEE_SAVED | registers.SP | registers.LR
        if self.entry.listed.kind in _RETURN_OFFSETS:
            owed |= registers.CORE_UNITS & ~registers.PC
        units = members(written & owed & ~self.entry.results)
        names = [name for unit in units for name in registers.names_of(1 << unit)]
        kept = [f"%{name}" for name in names]
        self.blocks.placed[0].instructions.insert(0, Instruction(_moves(kept, names)))
        for instructions, index in self._exits:
            is_first = instructions is self.blocks.placed[0].instructions
            instructions[index + is_first] = Instruction(_moves(names, kept))

    def function(self, name: str) -> Function:
        blocks, kind = self.blocks, self.entry.listed.kind
        if kind is Kind.SECURE_ENTRY:
            raise GapError("we do not know what an entry function of CMSE must clear")
        if not self.entry.has_prologue and kind is not Kind.NAKED:
            self._make_the_frame()
        for insn in self.insns:
            if insn.code == "barrier":
                blocks.stop()
            elif insn.code == "code_label" and insn.number in self._pads.values():
                blocks.place_landing_pad(insn.number)
            elif insn.code == "code_label":
                if insn.number not in self._tables:
                    blocks.place(insn.number)
            elif insn.code != "jump_table_data":
                self._pattern(insn, insn.pattern)
        if blocks.is_open and kind is not Kind.NAKED:
            self._return([Rtx("return")])
        if self._exits:
            self._keep_for_the_caller()
        return Function(
            name,
            blocks.finished(),
            blocks.tables,
            {number: text for text, number in blocks.constants.items()},
            replace(self.entry.target, is_fast_interrupt=kind is Kind.FAST_INTERRUPT),
            is_ssa=False,
        )
