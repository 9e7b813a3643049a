"""A processor on which every term is a constant."""

from collections.abc import Hashable, Sequence

from emulator.code import places
from emulator.encode.addresses import base_address
from isa.processor import Processor
from isa.terms import ieee
from isa.terms.function import TermFunction
from isa.terms.table import Terms
from isa.terms.term import Term


class UnusableInputError(Exception):
    """On this input the IR is undefined, or leaves so much open that a run shows nothing."""


class ConstantTerms(Terms):
    def apply(self, name: Hashable, *arguments: Term, ones: int = 0xFFFFFFFF) -> Term:
        """Raises `OpenResultError` for a function that we cannot compute."""
        words = [each.offset for each in arguments]
        match name:
            case TermFunction(compute=compute) if compute:
                return self.constant(compute(*words) & ones)
            case TermFunction(name=function):
                return self.constant(ieee.result_of(function, words[:-1]) & ones)
            case str(function), int(word):
                return self.constant(ieee.result_of(function, words[:-1]) >> 32 * word & ones)
        raise ieee.OpenResultError


class Calculator(Processor):
    """For meanings that only compute. It has the usual rounding mode, and nothing else."""

    def __init__(self, *, is_thumb: bool, is_big_endian: bool) -> None:
        self.terms, self.is_thumb, self.is_big_endian = ConstantTerms(), is_thumb, is_big_endian
        self.sets_flags = False

    def register(self, name: str) -> Term:
        if name != "fpscr_rm":
            raise UnusableInputError(name)
        return self.terms.zero

    def address_of(self, symbol: str) -> Term:
        base = places.Base(places.SYMBOL, symbol)
        return self.terms.constant(base_address(base, is_thumb=self.is_thumb))

    def part_of(self, index: int, word: Term) -> Term:
        return word

    def _refuse(self, *_: object) -> Term:
        raise UnusableInputError

    def read(self, index: int, count: int = 1) -> Sequence[Term]:
        return [self._refuse()]

    def write(self, index: int, words: Sequence[Term]) -> None:
        self._refuse()

    def set_register(self, name: str, word: Term) -> None:
        self._refuse()

    def flag(self, flag: int) -> Term:
        return self._refuse()

    def set_flag(self, flag: int, truth: Term) -> None:
        self._refuse()

    def load(self, address: Term, size: int) -> Term:
        return self._refuse()

    def store(self, address: Term, size: int, word: Term) -> None:
        self._refuse()

    def load_if(self, happens: Term, address: Term, size: int) -> Term:
        return self.load(address, size) if happens.value else self.terms.zero

    def store_if(self, happens: Term, address: Term, size: int, word: Term) -> None:
        if happens.value:
            self.store(address, size, word)

    def jump(self, address: Term) -> None:
        self._refuse()

    def label(self, number: int) -> Term:
        return self._refuse()

    def havoc(self, *words: Term) -> Term:
        return self._refuse()
