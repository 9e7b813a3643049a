"""Rows that make a vector from vectors, and merge it into their output under the mask."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from isa.families.mve import masks
from isa.families.mve.elements import Element, joined
from isa.families.mve.forms import control_for, may_set_sticky_flags, mve, set_sticky_flags
from isa.fields.vectors import FULL
from isa.processor import Processor
from isa.row import Row
from isa.terms.function import TermFunction
from isa.terms.operators import WORD
from isa.terms.term import Term
from isa.words import Words, packed

# It is given the type of the elements, a list of lanes for each vector, and then the numbers.
Kernel = Callable[..., Sequence[Any]]

_DUPLICATES = {
    width: TermFunction(
        f"duplicate.{width}",
        lambda word, n=32 // width: joined([word] * n, 32),
        in_terms=lambda word, w=width: packed([word] * (32 // w), w),
    )
    for width in (8, 16)
}


def duplicated(word: Term, width: int) -> Words:
    return [_DUPLICATES[width](word) if width < 32 else word] * 4


def each_lane(operate: Callable[..., Any]) -> Kernel:
    """`operate` is given the type, one lane of each vector, and the numbers."""

    def kernel(element: Element, *operands: Any) -> list[Any]:
        vectors = [each for each in operands if isinstance(each, list)]
        numbers = operands[len(vectors) :]
        return [operate(element, *lanes, *numbers) for lanes in zip(*vectors, strict=True)]

    return kernel


def _of_word(kernel: Kernel, element: Element, count: int, *words: int) -> int:
    vectors = [element.lanes([word]) for word in words[:count]]
    return joined(kernel(element, *vectors, *words[count:]), 32)


def _of_vector(kernel: Kernel, element: Element, count: int, place: int, *words: int) -> int:
    vectors = [element.lanes(words[4 * at : 4 * at + 4]) for at in range(count)]
    return joined(kernel(element, *vectors, *words[4 * count :]), 128) >> 32 * place & WORD


def written(mask: Term, new: Words, kept: Callable[[], Words]) -> Words:
    return new if mask.value == FULL else masks.merged(mask, new, kept())


def _meaning(function: TermFunction, width: int, cpu: Processor, *operands: Any) -> Words:
    if not callable(operands[-1]):
        return _meaning(function, width, cpu, *operands, lambda: operands[0])
    *inputs, mask, kept = operands
    vectors = [
        duplicated(each, width) if isinstance(each, Term) else each
        for each in inputs
        if not isinstance(each, int)
    ]
    numbers = [cpu.terms.constant(each & 63) for each in inputs if isinstance(each, int)]
    if not function.compute:
        numbers += control_for(cpu, function.name)
    whole = [*(word for each in vectors for word in each), *numbers]
    if may_set_sticky_flags(function.name):
        set_sticky_flags(cpu, function.name, mask, *whole)
    if function.span:
        new = [function(*words, *numbers) for words in zip(*vectors, strict=True)]
    else:
        new = [function(cpu.terms.constant(place), *whole) for place in range(4)]
    return written(mask, new, kept)


def vector_row(
    name: str, element: Element, inputs: str, kernel: Kernel | None, span: int, early: bool = False
) -> Row:
    """A first input of `v~0` is also what the output keeps. An `r` is copied into every lane.

    `span` is as for a `TermFunction`. An `early` output must differ from the inputs.
    """
    count = sum(not each.startswith("number") for each in inputs.split())
    compute = None
    if kernel and element.is_computed:
        compute = partial(_of_word if span <= 32 else _of_vector, kernel, element, count)
    function = TermFunction(name, compute, span if span <= 32 else 0)
    signature = f"v={'!' if early else ''} {inputs} mask" + (" kept" if "~" not in inputs else "")
    return mve(name, signature, partial(_meaning, function, element.width))


def typed(pattern: str, types: str) -> Iterator[tuple[str, Element]]:
    """In the pattern, `{t}` stands for a type and `{w}` for its width."""
    for name in types.split():
        yield pattern.format(t=name, w=name[1:]), Element.named(name)


def lane_rows(
    pattern: str, types: str, inputs: str, operate: Callable[..., Any] | None
) -> Iterator[Row]:
    """Each lane comes from the same lane. In `inputs`, `{w}` is the width and `{m}` one less."""
    for name, element in typed(pattern, types):
        fields = inputs.format(w=element.width, m=element.width - 1)
        yield vector_row(name, element, fields, operate and each_lane(operate), element.width)
