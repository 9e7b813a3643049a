"""A step's meaning, worked out once on variables, and then evaluated on the words of a run.

Runs need it for pseudos and system instructions, which unicorn cannot be given, and searches need
it to see what a comparison compares.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from emulator.code import places
from emulator.code.step import Step
from isa.processor import Processor
from isa.registers import PC, STATUS_BITS
from isa.terms.operators import APPLY, WORD
from isa.terms.table import Terms
from isa.terms.term import Term

# Each variable is named by one of these, and then by which one it is.
OPERAND, REGISTER, FLAG, ANSWER = "operand", "register", "flag", "answer"
BASE = "address"


class Exchange(NamedTuple):
    """A load (an answer and a size), a store (a size) or a question to the world (an answer)."""

    words: tuple[Term, ...]  # the address first
    size: int
    answer: Term | None
    happens: Term | None = None  # where a mask decides that


class StepTerms(Processor):
    def __init__(self, step: Step, *, is_thumb: bool, is_big_endian: bool) -> None:
        self.terms, self.step = Terms(), step
        self.is_thumb, self.is_big_endian = is_thumb, is_big_endian
        self.sets_flags = step.sets_flags
        self.exchanges: list[Exchange] = []
        self.results: dict[int, Sequence[Term]] = {}  # by operand
        self.registers: dict[str, Term] = {}
        self.flags: dict[int, Term] = {}
        self.target: Term | None = None
        step.op.row.execute(self, step.op.values)

    def read(self, index: int, count: int = 1) -> Sequence[Term]:
        operand = self.step.explicit[index]
        if operand.kind in "in":
            return [self.terms.constant(int(operand.value or 0))]
        width = count if operand.kind == "v" else operand.units.bit_count() or 1
        return [self.terms.variable((OPERAND, index, lane)) for lane in range(width)]

    def part_of(self, index: int, word: Term) -> Term:
        return word.field(*places.part_selected(self.step.explicit[index]))

    def write(self, index: int, words: Sequence[Term]) -> None:
        if self.step.explicit[index].units == PC:
            self.jump(words[0])
        else:
            self.results[index] = words

    def register(self, name: str) -> Term:
        return self.terms.variable((REGISTER, name), STATUS_BITS.get(name, WORD))

    def set_register(self, name: str, word: Term) -> None:
        self.registers[name] = word

    def flag(self, flag: int) -> Term:
        return self.terms.variable((FLAG, flag), 1)

    def set_flag(self, flag: int, truth: Term) -> None:
        self.flags[flag] = truth

    def _answered(self, words: tuple[Term, ...], size: int) -> Term:
        answer = self.terms.variable((ANSWER, len(self.exchanges)), 256 ** (size or 4) - 1)
        self.exchanges.append(Exchange(words, size, answer))
        return answer

    def load(self, address: Term, size: int) -> Term:
        return self._answered((address,), size)

    def store(self, address: Term, size: int, word: Term) -> None:
        self.exchanges.append(Exchange((address, word), size, None))

    def load_if(self, happens: Term, address: Term, size: int) -> Term:
        answer = self.load(address, size)
        self.exchanges[-1] = self.exchanges[-1]._replace(happens=happens)
        return answer

    def store_if(self, happens: Term, address: Term, size: int, word: Term) -> None:
        self.exchanges.append(Exchange((address, word), size, None, happens))

    def jump(self, address: Term) -> None:
        # A run cannot change its mode or its security state, and only goes there.
        self.target = address.arguments[0] if address.operator is APPLY else address

    def label(self, number: int) -> Term:
        return self.terms.variable((BASE, places.Base(places.LABEL, str(number))))

    def address_of(self, symbol: str) -> Term:
        return self.terms.variable((BASE, places.Base(places.SYMBOL, symbol)))

    def havoc(self, *words: Term) -> Term:
        return self._answered(words, 0)


@lru_cache(maxsize=1 << 12)
def trace_of(step: Step, is_thumb: bool, is_big_endian: bool) -> StepTerms:
    return StepTerms(step, is_thumb=is_thumb, is_big_endian=is_big_endian)
