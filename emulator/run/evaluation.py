"""A step's `StepTerms`, as words of one machine state."""

from collections.abc import Callable

from backend.mir.operands import Operand
from emulator.code.program import Program
from emulator.encode.addresses import address_of, base_address
from emulator.run import trace as traces
from emulator.run.inputs import FLAGS_WORD, field_of
from isa.terms.function import function_of
from isa.terms.operators import APPLY
from isa.terms.term import Term, evaluate


class UninterpretedError(Exception):
    """The meaning does not say what the result is."""


class Evaluation:
    """`words_of` gives those of a register or a frame object."""

    def __init__(
        self,
        program: Program,
        position: int,
        state: list[int],
        words_of: Callable[[Operand], list[int]],
    ) -> None:
        self.program, self.state, self.words_of = program, state, words_of
        self.step = step = program.steps[position]
        self.trace = traces.trace_of(step, program.is_thumb, program.function.target.is_big_endian)
        self.words: dict[Term, int] = {}

    def __call__(self, term: Term) -> int:
        return evaluate(term, self.words, self._unknown)

    def _unknown(self, term: Term, *arguments: int) -> int:
        if (function := function_of(term)) and function.compute:
            return function.compute(*arguments)
        is_thumb = self.program.is_thumb
        match None if term.operator is APPLY else term.data[0]:
            case traces.OPERAND, int(index), int(lane):
                operand = self.step.explicit[index]
                if operand.units or operand.kind == "f":
                    return [*self.words_of(operand), 0][lane]
                return address_of(self.step.place_of(index), is_thumb=is_thumb)
            case traces.REGISTER, name:
                index, mask, shift = field_of(name)
                return (self.state[index] & mask) >> shift if mask else 0
            case traces.FLAG, flag:
                return bool(self.state[FLAGS_WORD] >> 28 & flag)
            case traces.BASE, base:
                return base_address(base, is_thumb=is_thumb)
        raise UninterpretedError
