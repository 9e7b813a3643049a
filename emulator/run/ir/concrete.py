"""A processor on which every term is a constant."""

from collections.abc import Hashable
from typing import Any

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
        if any(each.value is None for each in arguments):
            raise ieee.OpenResultError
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

    def _refuse(self, *_: Any, **_named: Any) -> Any:
        raise UnusableInputError

    read = write = set_register = flag = set_flag = load = store = _refuse
    jump = label = havoc = _refuse

    def load_if(self, happens: Term, address: Term, size: int) -> Term:
        return self.load(address, size) if happens.value else self.terms.zero

    def store_if(self, happens: Term, address: Term, size: int, word: Term) -> None:
        if happens.value:
            self.store(address, size, word)
