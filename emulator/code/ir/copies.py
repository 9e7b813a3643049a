"""`llvm.memcpy`, `llvm.memmove` and `llvm.memset`: as loads and stores, or as a library call."""

import re
from collections.abc import Sequence
from dataclasses import replace

from backend.ir import model as ir
from backend.ir.model import UnsupportedError
from backend.ir.types import POINTER, integer
from emulator.code.ir import accesses
from emulator.code.ir.builder import Builder, Effect, Purpose, Scalar
from emulator.code.ir.calls import Calls, library_signature
from emulator.code.ir.operators import comparison, pure, resizing
from isa.processor import Processor
from isa.terms.integer import Integer
from isa.terms.term import Term

LIBRARY_FUNCTION = re.compile(r"(__aeabi_)?(memcpy|memmove|memset|memclr)([48]?)")
_LARGEST_IN_LINE = 512
_REPEATED = pure("repeated byte", 32, lambda byte: Integer([byte.word * 0x01010101], 32))


def _aligned(
    cpu: Processor, _poisons: Sequence[Term], pointer: Integer, alignment: Integer
) -> accesses.Outputs:
    cpu.assume((pointer.word & alignment.word - 1).is_zero())
    return [], cpu.terms.zero


_ALIGNED = Effect("aligned", (), _aligned)


class Copy:
    def __init__(self, builder: Builder, call: ir.Instruction, kind: str) -> None:
        assert call.signature
        self.builder, self.call, self.kind = builder, call, kind
        self.target, self.source, self.size, *rest, _ = call.operands
        self.is_volatile = bool(rest[-1].number)
        # Until LLVM 7 the alignment was an operand.
        shared = rest[0].number or 1 if len(rest) > 1 else 1
        self.alignments = [
            int(each.attributes.get("align", shared)) for each in call.signature.parameters[:2]
        ]

    def _fits(self, name: str, size: int | None) -> bool:
        """Whether this library function does the same."""
        found = LIBRARY_FUNCTION.fullmatch(name)
        if not found or (size is not None and size != self.size.number):
            return False
        is_clearing = found[2] == "memclr" and self.kind == "memset" and self.source.number == 0
        does_it = found[2] == self.kind or (found[2], self.kind) == ("memmove", "memcpy")
        alignment = min(self.alignments[: 1 if self.kind == "memset" else 2])
        return (does_it or is_clearing) and int(found[3] or 1) <= alignment

    def library_function(self) -> str:
        """The one that the backend seems to call for this; empty if it calls none."""
        if self.builder.purpose is Purpose.RUN:
            return self.kind
        calls = self.builder.choices.library_calls.get(self.builder.label, [])
        if (
            calls
            and self._fits(*calls[0])
            and (calls[0][1] is not None or self.size.number is None or self.size.number > 64)
        ):
            return calls.pop(0)[0]
        return (
            ""
            if self.size.number is not None and self.size.number <= _LARGEST_IN_LINE
            else self.kind
        )

    def as_call(self, calls: Calls, name: str, returned: ir.Value | None, *, is_last: bool) -> bool:
        """Returns whether it is a tail call."""
        operands = [self.target, self.source, self.size]
        for pointer, alignment in zip(operands, self.alignments, strict=False):
            if self.builder.is_for_a_run and alignment > 1:
                self.builder.perform(_ALIGNED, [self.builder.scalar(pointer), Scalar.of(alignment)])
        if "memclr" in name:
            del operands[1]
        elif name.startswith("__aeabi_memset"):
            operands = [self.target, self.size, self.source]
        signature = library_signature(len(operands), returns_first=not name.startswith("__aeabi"))
        types = [each.type if each.type.width < 32 else integer(32) for each in operands]
        parameters = [
            replace(e, type=t) for e, t in zip(signature.parameters[1:], types[1:], strict=True)
        ]
        signature = replace(signature, parameters=(signature.parameters[0], *parameters))
        operands = [self._as_word(each) for each in operands]
        is_last = is_last and calls.may_be_last(self.call, signature, returned)
        calls.call(signature, [*operands, ir.Value(POINTER, "@" + name)], is_last=is_last)
        return is_last

    def _as_word(self, value: ir.Value) -> ir.Value:
        if value.type.width <= 32:
            return value
        return ir.Value(integer(32), ir.Instruction("trunc", "", integer(32), [value]))

    def in_line(self) -> None:
        builder, size = self.builder, self.size.number or 0
        if self.is_volatile:
            raise UnsupportedError(f"a volatile llvm.{self.kind} that is written out")
        target, source = builder.scalar(self.target), builder.scalar(self.source)
        pieces = list(accesses.pieces_of(size))
        if self.kind == "memset":
            if source.is_undefined:
                return
            (word,) = builder.apply(_REPEATED, source)
            values = [word._replace(width=8 * piece) for _, piece in pieces]
        else:
            if self.kind == "memcpy":
                builder.perform(accesses.SEPARATING, [target, source, Scalar.of(size)])
            alignment = self.alignments[1]
            values = [accesses.load_at(builder, self.source, *each, alignment) for each in pieces]
        for value, (at, _) in zip(values, pieces, strict=True):
            accesses.store_at(builder, self.target, at, value, self.alignments[0])


def compare_memory(builder: Builder, call: ir.Instruction) -> list[Scalar]:
    """1 if the bytes differ, and otherwise 0."""
    size = call.operands[2].number or 0
    loaded = [accesses.load_at(builder, each, 0, size, 1) for each in call.operands[:2]]
    (differ,) = builder.apply(comparison(frozenset({"ne"})), *loaded)
    return builder.apply(resizing(call.type.width, is_signed=False), differ)
