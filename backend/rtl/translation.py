"""A function's insns, as steps."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from backend.binary.image import GapError
from backend.mir.model import Function
from backend.rtl import inline_asm
from backend.rtl.atomics import Atomics
from backend.rtl.calls import CallTranslator, may_throw_locally
from backend.rtl.emitter import Context, Emitter, Interface, assignments_in, label_in, undefining
from backend.rtl.jumps import JumpTranslator
from backend.rtl.listing import FunctionKind
from backend.rtl.modes import FLAGS, SP, names_of, scratch_of, size_of, units_in
from backend.rtl.shipped import reading_thread_pointer
from backend.rtl.syntax import Insn, Rtx, assignment, number, plus, register, unspec_name, volatile
from isa.conditions import opposite

_THREAD_POINTER = Rtx("unspec", "SI", ((number(0),), "UNSPEC_TLS"))
_CHOOSING = {"smax": "ge", "smin": "le", "umax": "geu", "umin": "leu"}  # when its first operand
_CLOBBERS_FLAGS = (Rtx("clobber", "", (register(FLAGS, "CC"),)),)


def _as_stores(push: Sequence[Rtx]) -> list[Rtx]:
    """Its first register stands in an `unspec`, and the others are uses."""
    place, first = push[0].operands
    pushed = [first.operands[0][0], *(each.operands[0] for each in push[1:])]
    move = place.operands[0].operands[1]
    offset, stores = move.operands[1].operands[0], []
    for each in pushed:
        slot = Rtx("mem", each.mode, (plus(register(SP), offset), place.operands[1]))
        stores.append(assignment(slot, each))
        offset += size_of(each.mode)
    return [*stores, assignment(register(SP), move)]


class RtlTranslator:
    def __init__(self, insns: Sequence[Insn], entry: Interface, context: Context) -> None:
        self._insns, self.emitter = insns, Emitter(entry, context)
        labels = (each for each in insns if each.code == "code_label" and each.block >= 0)
        self._pads = {each.block: each.number for each in labels if "/s" in each.flags}
        self.calls = CallTranslator(self.emitter, self._pads)
        self._jumps, self._atomics = (
            JumpTranslator(self.emitter, self.calls),
            Atomics(self.emitter),
        )
        self._undeclared = 0  # registers that inline asm writes, and does not say so

    def _add_tables(self) -> None:
        blocks, numbers = self.emitter.blocks, self.emitter.tables
        for label, insn in zip(self._insns, self._insns[1:], strict=False):
            if insn.code == "jump_table_data":
                entries = next(each for each in insn.pattern.operands if type(each) is tuple)
                table = numbers.setdefault(label.number, len(numbers))
                blocks.tables[table] = [blocks.number_of(label_in(each)) for each in entries]

    def _asm(self, asm: inline_asm.RtlAsm) -> None:
        emitter = self.emitter
        if asm.is_barrier:
            emitter.blocks.add(inline_asm.BARRIER)
        if asm.text.strip():
            is_divided = emitter.is_thumb and emitter.entry.target.lacks_thumb2
            code = inline_asm.function_of(
                asm.text, emitter.context.namer, is_thumb=emitter.is_thumb, is_divided=is_divided
            )
            is_naked = emitter.entry.listed.kind is FunctionKind.NAKED
            labels = [*map(label_in, asm.labels)]
            written = inline_asm.splice(
                code, emitter.blocks, labels, is_naked=is_naked, is_volatile=asm.is_volatile
            )
            self._undeclared |= written & ~asm.written

    def _store_either(self, place: Rtx, choice: Rtx) -> None:
        """As two stores under opposite conditions, which is how the bytes have it."""
        emitter = self.emitter
        first = emitter.test(Rtx(_CHOOSING[choice.code], "", choice.operands))
        for condition, value in zip((first, opposite(first)), choice.operands, strict=True):
            emitter.only_if(condition, partial(emitter.assign, assignment(place, value)))

    def _absolute(self, destination: Rtx, source: Rtx) -> Rtx:
        """As the bytes have it."""
        (word,), emitter = source.operands, self.emitter
        sign = Rtx("ashiftrt", "SI", (word, number(31)))
        if emitter.is_thumb and emitter.entry.target.lacks_thumb2:
            return Rtx("xor", "SI", (Rtx("plus", "SI", (word, sign)), sign))
        flipped = Rtx("xor", "SI", (word, sign))
        return source if word == destination else Rtx("minus", "SI", (flipped, sign))

    def _plain(self, insn: Insn, parts: Sequence[Rtx]) -> None:
        emitter, first = self.emitter, parts[0]
        destination, source = first.operands if first.code == "set" else (first, first)
        if may_throw_locally(insn):
            raise GapError("we do not follow an exception that comes from no call")
        if first.code == "clobber" and len(parts) == 1 and first.operands[0].code == "reg":
            for name in names_of(first.operands[0]) if units_in(first) else ():
                emitter.blocks.add(undefining(name))
        elif first.code == "trap_if" and first.operands[0] == number(1):
            emitter.instruction("udf #255" if emitter.is_thumb else "udf #0")
        elif first.code == "const_int":
            pass  # a `nop`
        elif unspec_name(source) == "UNSPEC_PUSH_MULT":
            emitter.assign(*_as_stores(parts))
        elif (
            destination.code == "mem" and source.code in _CHOOSING and parts[1:] == _CLOBBERS_FLAGS
        ):
            self._store_either(destination, source)
        elif unspec_name(source) == "UNSPEC_SP_SET" and (scratch := scratch_of(parts)):
            emitter.assign(assignment(scratch[0], volatile(source.operands[0][0])))
            emitter.assign(assignment(volatile(destination), scratch[0]))
        elif unspec_name(source) == "UNSPEC_MEMORY_BARRIER":
            emitter.barrier()
        elif first.code == "unspec_volatile" and (op := emitter.spelled(first)):
            emitter.blocks.add(op)
        elif source.code == "abs" and source.mode == "SI":
            emitter.assign(assignment(destination, self._absolute(destination, source)))
        elif source == _THREAD_POINTER and parts[1:]:
            self.calls.add_call("__aeabi_read_tp", 0, units_in(destination), insn)
        elif source == _THREAD_POINTER:
            emitter.blocks.add(reading_thread_pointer(names_of(destination)[0]))
        elif not self._atomics.translate(parts):
            emitter.assign(*assignments_in(parts))

    def _pattern(self, insn: Insn, pattern: Rtx) -> None:
        emitter = self.emitter
        parts = pattern.operands[0] if pattern.code == "parallel" else (pattern,)
        if pattern.code == "cond_exec":
            test, inner = pattern.operands
            emitter.only_if(emitter.test(test), lambda: self._pattern(insn, inner))
        elif asm := inline_asm.asm_in(parts, is_big_endian=emitter.is_big_endian):
            self._asm(asm)
        elif insn.code == "call_insn":
            self.calls.call(insn, parts)
        elif insn.code == "jump_insn":
            self._jumps.jump(parts)
        else:
            self._plain(insn, parts)

    def function(self, name: str) -> Function:
        """Raises `GapError`."""
        blocks, entry = self.emitter.blocks, self.emitter.entry
        self._add_tables()
        self.calls.enter()
        for insn in self._insns:
            if insn.code == "barrier":
                blocks.stop()
            elif insn.code == "code_label" and self._pads.get(insn.block) == insn.number:
                blocks.place_landing_pad(insn.number)
            elif insn.code == "code_label" and insn.number not in self.emitter.tables:
                blocks.place(insn.number)
            elif insn.code.endswith("insn"):
                self._pattern(insn, insn.pattern)
        for insn in self._insns if self._undeclared else ():
            self._undeclared &= ~units_in(insn.pattern)  # the prologue saves it for that insn
        self.calls.finish(self._undeclared)
        is_fast_interrupt = entry.listed.kind is FunctionKind.FAST_INTERRUPT
        return Function(
            name,
            blocks.finished(),
            blocks.tables,
            {number: text for text, number in blocks.constants.items()},
            replace(entry.target, is_fast_interrupt=is_fast_interrupt),
            is_ssa=False,
        )
