"""Addresses as terms, and what kind of memory each one points at."""

from collections.abc import Hashable, Iterable
from enum import Enum

from emulator.code import places
from emulator.code.places import Base, Place
from emulator.code.program import Program
from emulator.code.stack import AT_ENTRY, DEEPEST, Span, realignment
from emulator.code.symbols import extent_of
from isa.terms.operators import SUM, VARIABLE, WORD, signed
from isa.terms.table import Terms
from isa.terms.term import Term, subterms

ENTRY = "entry"  # a variable named `(ENTRY, location)` is what the function is given there


class Region(Enum):
    PRIVATE = "a spill slot or a saved register"
    FRAME = "the rest of the function's own frame"
    UNCHANGING = "an argument on the stack that nothing writes"
    CONSTANT = "a constant-pool entry"
    TABLE = "a jump table"
    ELSEWHERE = "anything else"
    UNCLEAR = "perhaps private, perhaps not"


_OWN = Region.FRAME, Region.PRIVATE, Region.CONSTANT, Region.TABLE  # where no symbol points


def given_in(word: Term) -> Hashable | None:
    """The location in which the function was given this word, if it was."""
    # What a callee returns on the first path is named after the entry too, but at more length.
    is_given = word.operator is VARIABLE and word.data[0][:-1] == (ENTRY,)
    return word.data[0][-1] if is_given else None


class Addresses:
    """For both sides of a proof."""

    def __init__(
        self, terms: Terms, programs: tuple[Program, Program], *, guesses_privacy: bool
    ) -> None:
        self.terms, self.programs = terms, programs
        self.is_big_endian = programs[0].function.target.is_big_endian
        self.bases: dict[Term, Base] = {}
        self._terms: dict[Base, Term] = {}
        self._regions: dict[tuple[int, Term, int], Region] = {}
        self.entry_sp = self.of(AT_ENTRY)
        # Whether the whole frame is taken for private, which `privacy` then checks.
        self.is_all_private = guesses_privacy and not programs[0].stack.has_table
        whole = [Span(AT_ENTRY.moved(-DEEPEST), DEEPEST)] if self.is_all_private else []
        self._spans = [
            [self._by_base(each) for each in (one.stack.private or whole, one.stack.unchanging)]
            for one in programs
        ]
        self._made_from_sp = {self.entry_sp: True}
        self.frame_pointers: dict[Term, bool] = {}  # what `escapes` has found of each term

    def _by_base(self, spans: Iterable[Span]) -> dict[Term, list[range]]:
        ranges: dict[Term, list[range]] = {}
        for start, size in spans:
            whole = range(start.offset, start.offset + size)
            ranges.setdefault(self.of_base(start.base), []).append(whole)
        return ranges

    def of_base(self, base: Base) -> Term:
        if base not in self._terms:
            if base.kind == places.ALIGNED_SP:
                size, alignment = realignment(base)
                term = self.entry_sp - size & -alignment
            else:
                term = self.terms.variable(base, self.ones_of(base))
            self._terms[base], self.bases[term] = term, base
        return self._terms[base]

    def ones_of(self, base: Base) -> int:
        """An exception may leave `sp` aligned to no more than a word."""
        return WORD - 3 if base.kind == places.ENTRY_SP else WORD

    def of(self, place: Place) -> Term:
        term = self.of_base(place.base) + place.offset
        return term if place.less_label is None else term - self.label(place.less_label)

    def label(self, number: int) -> Term:
        return self.of_base(Base(places.LABEL, str(number)))

    def is_made_from_sp(self, term: Term) -> bool:
        known = self._made_from_sp
        for each in subterms([term], lambda each: each not in known):
            known[each] = any(known[one] for one in each.arguments)
        return known[term]

    def is_lost(self, term: Term) -> bool:
        """Whether it may point into a frame that is all private, and we cannot say where."""
        return self.is_all_private and term.base is not self.entry_sp and self.is_made_from_sp(term)

    def region(self, side: int, address: Term, size: int) -> Region:
        key = side, address, size
        if key not in self._regions:
            self._regions[key] = self._region(side, address.base, signed(address.offset), size)
        return self._regions[key]

    def _region(self, side: int, base: Term, offset: int, size: int) -> Region:
        if self.is_lost(base):
            return Region.UNCLEAR
        if base.operator is SUM:
            kinds = [self.bases[each].kind for each in base.arguments if each in self.bases]
            return Region.TABLE if places.TABLE in kinds else Region.ELSEWHERE
        for region, spans in zip(
            (Region.PRIVATE, Region.UNCHANGING), self._spans[side], strict=True
        ):
            inside = [
                any(at in each for each in spans.get(base, ()))
                for at in (offset, offset + size - 1)
            ]
            if all(inside) and (region is Region.UNCHANGING or offset % 4 + size <= 4):
                return region
            if any(inside) and region is Region.PRIVATE:
                return Region.UNCLEAR
        kind = self.bases[base].kind if base in self.bases else ""
        if kind in (places.ENTRY_SP, places.ALIGNED_SP):
            # A realignment may skip much or nothing, so either base may reach the other's slots.
            span, private = (
                Span(Place(self.bases[base], offset), size),
                self.programs[side].stack.private,
            )
            if any(map(span.may_overlap, private)):
                return Region.UNCLEAR
        if kind in (places.OBJECT, places.ALIGNED_SP):
            return Region.FRAME
        if kind == places.ENTRY_SP and -DEEPEST <= offset <= -size:
            return Region.FRAME
        regions = {places.CONSTANT: Region.CONSTANT, places.TABLE: Region.TABLE}
        return regions.get(kind, Region.ELSEWHERE)

    def holds_unchanging(self, side: int, address: Term, size: int) -> bool:
        """Whether any of these bytes is of an argument that nothing is to write."""
        start = signed(address.offset)
        spans = self._spans[side][1].get(address.base, ())
        return any(each.start - size < start < each.stop for each in spans)

    def constant_at(self, address: Term) -> Term | None:
        """The aligned word of a pool entry that holds this address; None if that is outside it."""
        content = self.bases[address.base].name
        words = places.words_of_constant(content, is_big_endian=self.is_big_endian)
        if address.offset // 4 >= len(words):
            return None
        word = words[address.offset // 4]
        return self.terms.constant(word) if isinstance(word, int) else self.of(word)

    def held_at(self, address: Term) -> Term | None:
        """What is there, if it is an entry of the global offset table."""
        symbol = places.held_by(self.bases[address]) if address in self.bases else None
        return self.of_base(symbol) if symbol else None

    def _is_inside(self, address: Term, size: int) -> bool:
        """Whether it is shown to stay within the object that its base names."""
        base = self.bases[address.base]
        if base.kind != places.SYMBOL or base.modifier:
            return True
        return address.offset + size <= extent_of(base.name, self.programs[0].function)

    def are_apart(
        self, first: Term, first_size: int, second: Term, second_size: int
    ) -> bool | None:
        """None where the addresses alone do not tell."""
        if first.base is second.base:
            return not -second_size < signed(second.offset - first.offset) < first_size
        if first.base in self.bases and second.base in self.bases:
            accesses = (first, first_size), (second, second_size)
            if not any(self.region(0, *each) in _OWN for each in accesses):
                return all(self._is_inside(*each) for each in accesses) or None
            kinds = {self.bases[each.base].kind for each in (first, second)}
            # A realigned frame lies below the saved registers, and so below any argument.
            offset = signed((first if first.base is self.entry_sp else second).offset)
            return True if kinds != {places.ENTRY_SP, places.ALIGNED_SP} or offset >= 0 else None
        for one, size, other in ((first, first_size, second), (second, second_size, first)):
            if given_in(other.base) is not None and self.region(0, one, size) is Region.FRAME:
                return True  # nothing could point there before the function began
        return None
