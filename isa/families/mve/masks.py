"""Masks, and vectors that a mask has merged.

Tail predication masks instructions that had no mask, so the two sides of a proof differ in lanes
that nothing goes on to use. `active` gives those vectors one term. It rests on one fact: a function
whose span is no wider than the loop's elements makes each element from that element alone.
"""

from functools import partial, reduce
from operator import and_

from isa.fields.vectors import FULL
from isa.terms.function import TermFunction, function_of
from isa.terms.operators import AND
from isa.terms.term import Term, subterms
from isa.words import Words, lanes, packed

WIDTHS = (8, 16, 32, 64)


def _merge(place: int, mask: int, new: int, old: int) -> int:
    bits = sum(0xFF << 8 * byte for byte in range(4) if mask >> 4 * place + byte & 1)
    return new & bits | old & ~bits


def _first_lanes(width: int, count: int) -> int:
    return (1 << min(count * width // 8, 16)) - 1


def _spread(width: int, mask: int) -> int:
    size = width // 8
    return sum((1 << size) - 1 << at for at in range(0, 16, size) if mask >> at & 1)


def _merge_terms(place: int, mask: Term, new: Term, old: Term) -> Term:
    bits = [mask.bit(4 * place + byte) for byte in range(4)]
    size = next(
        e for e in (4, 2, 1) if all(bit is bits[at - at % e] for at, bit in enumerate(bits))
    )
    pairs = zip(bits[::size], lanes(new, 8 * size), lanes(old, 8 * size), strict=True)
    return packed([bit.choose(one, other) for bit, one, other in pairs], 8 * size)


def _spread_terms(width: int, mask: Term) -> Term:
    places = range(0, 16, width // 8)
    return mask.terms.sum(map(mask.bit, places), [(1 << width // 8) - 1 << at for at in places])


_MERGES = [
    TermFunction(
        f"merge word {place}", partial(_merge, place), span=8, in_terms=partial(_merge_terms, place)
    )
    for place in range(4)
]
_FIRST_LANES = {
    w: TermFunction(f"first lanes.{w}", partial(_first_lanes, w), ones=FULL) for w in WIDTHS
}
_TAIL_WIDTHS = {function: width for width, function in _FIRST_LANES.items()}
_SPREADS = {
    w: TermFunction(
        f"spread.{w}", partial(_spread, w), ones=FULL, in_terms=partial(_spread_terms, w)
    )
    for w in WIDTHS
}


def first_lanes(count: Term, width: int, mask: Term) -> Term:
    """Of a mask. It is a choice, so that a path on which lanes are to spare finds it unchanged."""
    is_more = count.terms.constant(128 // width).below(count)
    return is_more.choose(mask, _FIRST_LANES[width](count) & mask)


def _factors(mask: Term) -> list[Term]:
    if mask.operator is AND:
        return [*mask.arguments, mask.terms.constant(mask.data & FULL)]
    return [mask]


def _width_of_tail(factor: Term) -> int:
    function = function_of(factor)
    return _TAIL_WIDTHS.get(function, 0) if function else 0


def by_lanes(mask: Term, width: int) -> Term:
    """Loads, stores and sums heed only the bit of each lane's lowest byte. This is its mask."""

    def spread(factor: Term) -> Term:
        if factor.value is not None:
            return factor.terms.constant(_spread(width, factor.value))
        return factor if _width_of_tail(factor) >= width else _SPREADS[width](factor)

    return mask if width == 8 else reduce(and_, map(spread, _factors(mask)))


def _merged(place: int, mask: Term, new: Term, old: Term) -> Term:
    return new if mask.value == FULL else _MERGES[place](mask, new, old)


def _within(tail: Term, place: int, word: Term) -> Term:
    width, terms = _width_of_tail(tail), word.terms

    def is_local(term: Term) -> bool:
        function = function_of(term)
        return function is not None and 0 < function.span <= width

    simpler: dict[Term, Term] = {}
    for term in subterms([word], is_local):
        arguments = [simpler.get(each, each) for each in term.arguments]
        if function_of(term) is _MERGES[place]:
            others = (each for each in _factors(arguments[0]) if each is not tail)
            mask = reduce(and_, others, terms.constant(FULL))
            simpler[term] = _merged(place, mask, *arguments[1:])
        else:
            simpler[term] = terms.rebuilt(term, arguments)
    return simpler.get(word, word)


def active(mask: Term, words: Words) -> Words:
    """A vector that is the same as this one wherever the mask is set."""
    for tail in filter(_width_of_tail, _factors(mask)):
        words = [_within(tail, place, word) for place, word in enumerate(words)]
    return words


def whole_lanes(mask: Term, words: Words, width: int) -> Words:
    """The same in every lane of this width of which the mask has any part."""
    is_too_fine = any(0 < _width_of_tail(each) < width for each in _factors(mask))
    return words if is_too_fine else active(mask, words)


def merged(mask: Term, new: Words, old: Words) -> Words:
    """Byte by byte."""
    pairs = zip(active(mask, new), old, strict=True)
    return [_merged(place, mask, *pair) for place, pair in enumerate(pairs)]
