"""What an instruction reads and writes beyond its operands, found by running its meaning."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from isa.processor import Processor
from isa.registers import units
from isa.terms.operators import CHOOSE, OR, VARIABLE, WORD
from isa.terms.table import Terms
from isa.terms.term import Term


class Effects(NamedTuple):
    """Flags are masks of NZCV. Registers are masks of units, of those that no operand names."""

    flags_read: int = 0
    flags_written: int = 0
    flags_maybe: int = 0  # written or kept, depending on what its registers hold; not read
    reads: int = 0
    writes: int = 0
    sticky: int = 0  # it only sets more of their bits, and they are neither read nor written
    loads: bool = False
    stores: bool = False


def trace(execute: Callable[[Processor], None], *, sets_flags: bool) -> Effects:
    tracer = Tracer(sets_flags)
    execute(tracer)
    return Effects(
        tracer.flags_read & ~tracer.flags_maybe,
        tracer.flags_written,
        tracer.flags_maybe,
        tracer.reads & ~tracer.sticky,
        tracer.writes,
        tracer.sticky,
        tracer.loads,
        tracer.stores,
    )


def only_moves(execute: Callable[[Processor], None]) -> bool:
    """Whether each word that it writes or stores could be any word, if those that it reads can."""
    tracer = Tracer()
    execute(tracer)
    return all(each.base.operator is VARIABLE and each.ones == WORD for each in tracer.given)


class Tracer(Processor):
    """Everything in it is unknown, so a meaning touches all that it ever could."""

    def __init__(self, sets_flags: bool = False) -> None:
        self.terms, self.sets_flags = Terms(), sets_flags
        self.is_thumb = self.is_big_endian = self.loads = self.stores = False
        self.flags_read = self.flags_written = self.flags_maybe = 0
        self.reads = self.writes = self.sticky = 0
        self.given: list[Term] = []  # to registers and to memory
        self.byte_count = 0  # loaded and stored

    def _unknown(self) -> Term:
        return self.terms.variable(len(self.terms))

    def read(self, index: int, count: int = 1) -> Sequence[Term]:
        return [self._unknown() for _ in range(count)]

    def part_of(self, index: int, word: Term) -> Term:
        return word

    def write(self, index: int, words: Sequence[Term]) -> None:
        self.given += words

    def register(self, name: str) -> Term:
        self.reads |= units(name)
        return self.terms.variable(name)

    def set_register(self, name: str, word: Term) -> None:
        self.given.append(word)
        old = self.terms.variable(name)
        if word is old or (word.operator is OR and old in word.arguments):
            self.sticky |= units(name)
        else:
            self.writes |= units(name)

    def flag(self, flag: int) -> Term:
        self.flags_read |= flag
        return self.terms.variable(("flag", flag), ones=1)

    def set_flag(self, flag: int, truth: Term) -> None:
        old = self.terms.variable(("flag", flag), ones=1)
        if truth.operator is CHOOSE and old in truth.arguments[1:]:
            self.flags_maybe |= flag
        else:
            self.flags_written |= flag

    def load(self, address: Term, size: int) -> Term:
        self.loads = True
        self.byte_count += size
        return self._unknown()

    def store(self, address: Term, size: int, word: Term) -> None:
        self.stores = True
        self.byte_count += size
        self.given.append(word)

    def load_if(self, happens: Term, address: Term, size: int) -> Term:
        return self.load(address, size)

    def store_if(self, happens: Term, address: Term, size: int, word: Term) -> None:
        self.store(address, size, word)

    def jump(self, address: Term) -> None:
        pass

    def label(self, number: int) -> Term:
        return self._unknown()

    def havoc(self, *words: Term) -> Term:
        return self._unknown()
