"""Jumps within a function, and its tables."""

from collections.abc import Sequence

from backend.binary.image import GapError
from backend.binary.instructions.operations import loop_branch, named
from backend.rtl.calls import CallTranslator
from backend.rtl.emitter import Emitter, assignments_in, label_in
from backend.rtl.meanings import unknown
from backend.rtl.modes import LR, is_flags, names_of, scratch_of
from backend.rtl.syntax import Rtx, assignment, number, plus, register, unspec_name, volatile
from isa.conditions import HI, opposite

_GOES_ROUND = Rtx("ne", "", (register(LR), number(1)))
_COUNTS_DOWN = assignment(register(LR), plus(register(LR), -1))
_IN_TWO = {"uneq": ("eq", "unordered"), "ltgt": ("lt", "gt")}  # which no one condition code tests


class JumpTranslator:
    def __init__(self, emitter: Emitter, calls: CallTranslator) -> None:
        self._emitter, self._calls = emitter, calls

    def jump(self, parts: Sequence[Rtx]) -> None:
        if any(each.code in ("return", "simple_return") for each in parts):
            self._calls.return_(parts)
            return
        if unspec_name(parts[0]) == "VUNSPEC_EPILOGUE":
            self._calls.return_([Rtx("return")])
            return
        jump, *others = assignments_in(parts)
        destination, source = jump.operands
        if destination.code != "pc" or (others and source.code != "if_then_else"):
            raise unknown(source)
        if source.operands[::2] == (_GOES_ROUND, Rtx("pc")) and others == [_COUNTS_DOWN]:
            target = self._emitter.blocks.reference(label_in(source))
            self._emitter.blocks.add(loop_branch("t2LoopEndDec", ["lr"], target))
        elif source.code == "if_then_else":
            source = self._with_the_guard_loaded(source, parts)
            self._require_free_flags(source.operands[0], parts)
            self._choice(source, others, parts[-1].operands[0] if parts[1:] else source)
        elif source.code == "label_ref":
            self._emitter.branch(label_in(source))
        elif unspec_name(source) == "UNSPEC_THUMB1_CASESI":
            self._switch("JUMP_TO_ENTRY", *source.operands[0])
        elif source.code == "reg" and parts[-1].code == "use":
            self._switch("tBR_JTr", source, parts[-1].operands[0])
        else:
            raise GapError("we do not follow a computed goto")

    def _with_the_guard_loaded(self, choice: Rtx, parts: Sequence[Rtx]) -> Rtx:
        """If it is the stack protector's test."""
        test, *ways = choice.operands
        if unspec_name(test.operands[1]) != "UNSPEC_SP_TEST":
            return choice
        (canary, unspec), (first, second) = test.operands, scratch_of(parts)
        self._emitter.assign(assignment(first, volatile(unspec.operands[0][0])))
        self._emitter.assign(assignment(second, volatile(canary)))
        return choice.with_operands(test.with_operands(second, first), *ways)

    def _require_free_flags(self, test: Rtx, parts: Sequence[Rtx]) -> None:
        """We compare by way of the flags. In Thumb-1, RTL keeps nothing in them."""
        are_clobbered = any(e.code == "clobber" and is_flags(e.operands[0]) for e in parts)
        is_thumb_1 = self._emitter.is_thumb and self._emitter.entry.target.lacks_thumb2
        if not (is_flags(test.operands[0]) or are_clobbered or is_thumb_1):
            raise GapError("we do not know a comparison and a branch that keep the flags")

    def _switch(self, opcode: str, index: Rtx, table: Rtx) -> None:
        self._emitter.blocks.add(named(opcode, names_of(index)[0], self._emitter.name_of(table)))

    def _choice(self, choice: Rtx, others: Sequence[Rtx], label: Rtx) -> None:
        """`label` is that of its table, if it has one."""
        emitter, (test, taken, otherwise) = self._emitter, choice.operands
        match taken:
            case Rtx("mem", _, (Rtx("plus", _, (Rtx("mult", _, (index, scale)), table)), _)):
                if (test.code, test.operands[0], scale) != ("leu", index, number(4)) or others:
                    raise GapError("we do not know this form of a jump table")
                emitter.test(test)
                emitter.branch(label_in(otherwise), HI)
                if table.code == "reg":
                    operands = names_of(table)[0], names_of(index)[0], 2, emitter.name_of(label)
                    emitter.blocks.add(named("JUMP_THROUGH_ENTRY", *operands))
                else:
                    self._switch("JUMP_TO_ENTRY", index, table)
                return
        if "pc" not in (taken.code, otherwise.code):
            raise unknown(choice)
        if test.code in _IN_TWO:
            if taken.code == "pc":
                codes, taken = _IN_TWO["ltgt" if test.code == "uneq" else "uneq"], otherwise
            else:
                codes = _IN_TWO[test.code]
            for code in codes:
                self._go(emitter.test(test._replace(code=code), others), taken)
        elif taken.code == "pc":
            self._go(opposite(emitter.test(test, others)), otherwise)
        else:
            self._go(emitter.test(test, others), taken)

    def _go(self, condition: int, where: Rtx) -> None:
        if where.code == "label_ref":
            self._emitter.branch(label_in(where), condition)
        else:
            self._emitter.only_if(condition, lambda: self.jump([where]))
