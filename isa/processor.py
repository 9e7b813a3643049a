"""What the meaning of an instruction may touch."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from isa.conditions import NZCV
from isa.terms.flags import condition_term
from isa.terms.table import Terms
from isa.terms.term import Term


class Processor(ABC):
    """A machine state, as one instruction whose condition holds sees it.

    Operands go by their index among the explicit operands. Reads give the state before the
    instruction, whatever it has written so far.
    """

    terms: Terms
    is_thumb: bool
    is_big_endian: bool
    sets_flags: bool  # whether an instruction that may leave the flags alone is to set them
    flags_needed = NZCV  # an instruction need not work out the others

    @abstractmethod
    def read(self, index: int, count: int = 1) -> Sequence[Term]:
        """An operand's words, the least significant first.

        An immediate gives its value. A symbol, block, frame object, pool entry or jump table gives
        its address. For `movw` and its kin that is the whole address: see `part_of`.
        """

    @abstractmethod
    def part_of(self, index: int, word: Term) -> Term:
        """The half or byte of a word that an operand's target flags select; with none, all."""

    @abstractmethod
    def write(self, index: int, words: Sequence[Term]) -> None:
        """To write `pc` is to jump."""

    @abstractmethod
    def register(self, name: str) -> Term:
        """A one-word register that no operand names, such as `sp` or `apsr_q`."""

    @abstractmethod
    def set_register(self, name: str, word: Term) -> None: ...

    @abstractmethod
    def flag(self, flag: int) -> Term:
        """`flag` is one of `isa.conditions.N`, `Z`, `C` and `V`."""

    @abstractmethod
    def set_flag(self, flag: int, truth: Term) -> None: ...

    def holds(self, condition: int) -> Term:
        """Whether a condition code other than `al` holds."""
        return condition_term(condition, self.flag)

    @abstractmethod
    def load(self, address: Term, size: int) -> Term:
        """One, two or four bytes, in the target's byte order, zero-extended."""

    @abstractmethod
    def store(self, address: Term, size: int, word: Term) -> None:
        """The word's lowest `size` bytes."""

    @abstractmethod
    def load_if(self, happens: Term, address: Term, size: int) -> Term:
        """For a lane of a vector. If it does not happen, the word may be anything."""

    @abstractmethod
    def store_if(self, happens: Term, address: Term, size: int, word: Term) -> None: ...

    def expects(self, claim: Term, otherwise: str) -> Term:
        """The same truth value. A proof is of no use unless it can show that it holds."""
        return claim

    def show_sp(self) -> None:  # noqa: B027
        """The world's answer may be `sp` by another of its names, such as `msp`."""

    # For a language that says what it takes for granted, and that has poison.

    def assume(self, truth: Term) -> None:  # noqa: B027
        """The function is undefined unless this holds."""

    def assume_equal(self, word: Term, form: Term) -> Term:
        """As `assume`, where `form` shows more of the word. Gives `form`."""
        self.assume(word.equals(form))
        return form

    def assume_copy(self, target: Term, source: Term, size: Term) -> None:  # noqa: B027
        """So many bytes at the two addresses are either the same bytes or apart."""

    def provide(self, location: int | Term, word: Term, mask: Term) -> None:  # noqa: B027
        """The call or return that comes next must have these bits in a unit or at an address."""

    def load_poison(self, address: Term, size: int) -> Term:
        """Whether these bytes are poison. It is safe for a proof to say that they are not."""
        return self.terms.zero

    def store_poison(self, address: Term, size: int, poison: Term) -> None:  # noqa: B027
        """Whether what has just been stored is."""

    def note_poison(self, truth: Term) -> None:  # noqa: B027
        """Whether the step makes poison of what is none."""

    def end_lifetime(self, address: Term) -> None:  # noqa: B027
        """The object that is there holds nothing from now on."""

    def garbage(self, ones: int) -> Term:
        """A word that may have any of these bits, and has nothing to do with any other."""
        return self.terms.variable("garbage", ones)

    def frozen(self, word: Term, poison: Term) -> Term:
        """If it is poison, any word will do. It is safe for a proof to take this one."""
        return word

    @abstractmethod
    def jump(self, address: Term) -> None:
        """Where a return, an indirect jump or call, or a jump-table branch goes."""

    @abstractmethod
    def label(self, number: int) -> Term:
        """The address of the instruction that defines this PIC label."""

    def address_of(self, symbol: str) -> Term:
        """Of a symbol that a pseudo uses without an operand for it, such as `__aeabi_read_tp`."""
        return self.terms.apply(("address of", symbol))

    @abstractmethod
    def havoc(self, *words: Term) -> Term:
        """Show these words to whatever is outside the function, and get any word back.

        For `ordered` rows only: a system register's value, or the status of an exclusive store.
        """
