"""Runs IR that stands in for C, which leaves more to a compiler than the IR does.

The IR is clang's, with no optimisation. There every access to a scalar of C has a `!tbaa` tag. One
with none is to a bit-field, to padding, or to a whole structure that is passed in registers.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache

from backend.ir import model as ir
from emulator.code.ir.builder import LOCALS
from emulator.code.ir.translation import Translation, static_allocas
from emulator.run.inputs import Inputs
from emulator.run.ir.concrete import UnusableInputError
from emulator.run.ir.interpreter import Chooser, Interpreter, IrEvent, IrTrace
from emulator.run.ir.memory import HEAP, AddressMap
from isa.row import Flow
from isa.terms.term import Term

_REACH = 1 << 15  # of a pointer that an input chooses


@lru_cache(maxsize=4)
def _scalar_locals(translation: Translation) -> set[str]:
    return {each.name for each in static_allocas(translation.body) if each.subject.width}


@lru_cache(maxsize=4)
def _unclear_accesses(translation: Translation) -> set[ir.Instruction]:
    """To a member of a union or an array, or a bit-field. GCC tells their types apart better."""
    nodes, instructions = (
        translation.reader.definition.module.metadata,
        translation.body.instructions,
    )
    elements = {e.name for e in instructions() if e.subject.kind == "array" and e.operands}

    def is_unclear(access: ir.Instruction) -> bool:
        tag = nodes.get(access.metadata.get("tbaa", ""))
        if not tag or access.operands[-1].name in elements:
            return True
        accessed = access.type if access.opcode == "load" else access.operands[0].type
        return accessed.size > 1 and nodes[tag[1]][0] == '!"omnipotent char"'

    return {e for e in instructions() if e.opcode in ("load", "store") and is_unclear(e)}


class InterpreterOfC(Interpreter):
    def __init__(self, layout: AddressMap, inputs: Inputs, choose: Chooser | None = None) -> None:
        super().__init__(layout, inputs, choose)
        self._may_be_padding: set[int] = set()
        self._unshared: set[int] = set()  # addresses that no second pointer may come near
        self._bit_field = -1  # the address of the last access, if that was a load with no tag

    def _check(self, address: int, size: int, *, is_store: bool) -> None:
        super()._check(address, size, is_store=is_store)
        if self.translation.line_of(self._instruction) in _unclear_accesses(self.translation):
            self._unshared.add(address)

    def _has_no_tag(self) -> bool:
        line = self.translation.line_of(self._instruction)
        if not line or line.opcode not in ("load", "store") or "tbaa" in line.metadata:
            return False
        return line.operands[-1].name not in _scalar_locals(self.translation)

    def load_poison(self, address: Term, size: int) -> Term:
        span, has_no_tag = range(address.offset, address.offset + size), self._has_no_tag()
        self._bit_field = address.offset if has_no_tag else -1
        if has_no_tag and any(at in self._may_be_padding or at in self.trace.copied for at in span):
            return self.terms.constant(True)
        return super().load_poison(address, size)

    def store(self, address: Term, size: int, word: Term) -> None:
        super().store(address, size, word)
        span = range(address.offset, address.offset + size)
        self.trace.copied.difference_update(span)
        if self._has_no_tag() and address.offset != self._bit_field:
            self._may_be_padding.update(span)
        else:
            self._may_be_padding.difference_update(span)

    def _put_copy(self, target: int, data: Sequence[int | None], source: int | None) -> None:
        """A compiler may take a local structure apart, and then loses its padding."""
        if 0 in (target, source):
            raise UnusableInputError("it copies no bytes, but with a null pointer")
        self._unshared.update((target, source or target))
        origin = None if source is None else self.layout.object_at(source)
        is_lost = target in LOCALS or (origin is not None and origin.is_constant)
        span = range(target, target + len(data))
        sources = span if source is None else range(source, source + len(data))
        lost = [
            at
            for at, its_source in zip(span, sources, strict=True)
            if is_lost or (source is not None and its_source in self._may_be_padding)
        ]
        self._may_be_padding.difference_update(span)
        self._may_be_padding.update(lost)
        super()._put_copy(target, data, source)

    def note_poison(self, truth: Term) -> None:
        if truth.value:
            raise UnusableInputError("it makes poison, which in C is undefined at once")

    def _note_event(self, flow: Flow, target: int = 0, name: str = "") -> IrEvent:
        if flow is Flow.TRAP:  # as do the checks that clang has been asked to add
            raise UnusableInputError("it does what C leaves undefined")
        event = super()._note_event(flow, target, name)
        event.written.update(dict.fromkeys(self._may_be_padding & event.written.keys()))
        return event

    def _restricted(self) -> Iterator[int]:
        """With no optimisation, the IR does not show which accesses such a pointer makes."""
        for each in self.translation.body.signature.parameters:
            if "noalias" in each.attributes:
                register = str(self.translation.values[each.name][0].words[0].value)
                yield self._values[register][0].offset if register in self._values else 0

    def _finished(self) -> IrTrace:
        inputs, order = self.inputs, self.translation.target.byte_order
        unshared = {e & ~0xFF for e in (*self._unshared, *self._restricted()) if e in HEAP}
        given = [*inputs.words.values(), *inputs.results.values()]
        for at in (each for each in inputs.memory if unshared and not each % 4):
            given.append(int.from_bytes([inputs.memory.get(at + e, 0) for e in range(4)], order))
        if any(sum(abs(each - place) < _REACH for each in given) > 1 for place in unshared):
            raise UnusableInputError("two pointers may overlap in a way that C forbids")
        return super()._finished()
