"""MVE's loads and stores: contiguous, gathered and scattered, and interleaved.

A lane that the mask leaves out is not accessed, and a load makes it zero.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any, NamedTuple

from isa.families.multiples import load_quads, store_quads
from isa.families.mve import masks
from isa.families.mve.forms import mve
from isa.families.neon import LANE_WIDTHS, element
from isa.fields.vectors import FULL
from isa.processor import Processor
from isa.row import Row
from isa.terms.function import TermFunction, function_of
from isa.terms.term import Term
from isa.words import Words, lane, packed

_LETTERS = {1: "B", 2: "H", 4: "W", 8: "D"}


class _Shape(NamedTuple):
    size: int  # of an element in memory, in bytes
    width: int  # of its lane, in bits
    is_signed: bool = False

    def pieces(self, cpu: Processor, addresses: Words, mask: Term) -> list[tuple[Term, Term]]:
        """Whether each is accessed, and where. An element of 8 bytes is two, each with its mask."""
        order = (0,) if self.size < 8 else (4, 0) if cpu.is_big_endian else (0, 4)
        places = [address + offset for address in addresses for offset in order]
        return [(mask.bit(16 * index // len(places)), at) for index, at in enumerate(places)]

    def in_words(self, cpu: Processor, mask: Term) -> "_Shape":
        """The same contiguous access in fewer pieces, if there is one."""
        is_whole = mask.value == FULL and self.width == 8 * self.size and not cpu.is_big_endian
        return _Shape(4, 32) if is_whole else self

    def run_from(self, address: Term) -> Words:
        return [address + self.size * index for index in range(128 // self.width)]


def _gather(shape: _Shape, cpu: Processor, addresses: Words, mask: Term) -> Words:
    size, width = min(shape.size, 4), min(shape.width, 32)
    lanes = [cpu.load_if(happens, at, size) for happens, at in shape.pieces(cpu, addresses, mask)]
    lanes = [lane(each, 0, 8 * size, is_signed=shape.is_signed) for each in lanes]
    count = 32 // width
    words = [packed(lanes[at : at + count], width) for at in range(0, len(lanes), count)]
    return masks.merged(masks.by_lanes(mask, width), words, [cpu.terms.zero] * 4)


def _scatter(shape: _Shape, cpu: Processor, words: Words, addresses: Words, mask: Term) -> None:
    words, width = masks.whole_lanes(mask, words, shape.width), min(shape.width, 32)
    for index, (happens, at) in enumerate(shape.pieces(cpu, addresses, mask)):
        cpu.store_if(happens, at, min(shape.size, 4), element(words, index, width))


def _load(shape: _Shape, cpu: Processor, address: Term, mask: Term) -> Words:
    shape = shape.in_words(cpu, mask)
    return _gather(shape, cpu, shape.run_from(address), mask)


def _store(shape: _Shape, cpu: Processor, words: Words, address: Term, mask: Term) -> None:
    shape = shape.in_words(cpu, mask)
    _scatter(shape, cpu, words, shape.run_from(address), mask)


def _indexed(access: Callable[..., Any], is_pre: bool, cpu: Processor, *operands: Any) -> Any:
    *data, base, offset, mask = operands
    loaded = access(cpu, *data, base + offset if is_pre else base, mask)
    return base + offset if data else (base + offset, loaded)


def _offsets(shape: _Shape) -> str:
    return f"{-127 * shape.size}..{127 * shape.size}/{shape.size}"


def _shapes(sizes: Sequence[int]) -> Iterator[_Shape]:
    for size, width in product(sizes, masks.WIDTHS):
        if width == 8 * size or 8 * size < width < 64:
            yield _Shape(size, width)
        if 8 * size < width < 64:
            yield _Shape(size, width, is_signed=True)


def _load_name(shape: _Shape) -> str:
    return f"VLDR{_LETTERS[shape.size]}{'S' if shape.is_signed else 'U'}{shape.width}"


def _contiguous(shape: _Shape) -> Iterator[Row]:
    is_whole, offsets = shape.width == 8 * shape.size, _offsets(shape)
    base = "nopc" if is_whole else "low"
    loading, load, store = _load_name(shape), partial(_load, shape), partial(_store, shape)
    storing = f"VSTR{_LETTERS[shape.size]}{'U' if is_whole else ''}{shape.width}"
    rows = [mve(loading, f"v= [r+i]:{base},{offsets} mask", load)]
    rows.append(mve(storing, f"v [r+i]:{base},{offsets} mask", store))
    for ending, is_pre in (("_pre", True), ("_post", False)):
        address = f"{base}~0 offset:{offsets} mask"
        rows.append(mve(loading + ending, f"{base}= v= {address}", partial(_indexed, load, is_pre)))
        rows.append(mve(storing + ending, f"{base}= v {address}", partial(_indexed, store, is_pre)))
    yield from rows[::2] if shape.is_signed else rows  # no store has a sign


def _lanes_of(shape: _Shape, words: Words, mask: Term) -> Words:
    """Of a lane of 64 bits, only the lower word makes an address."""
    words = masks.whole_lanes(mask, words, shape.width)
    if shape.width == 64:
        return words[::2]
    return [element(words, index, shape.width) for index in range(128 // shape.width)]


def _access(shape: _Shape, cpu: Processor, data: Sequence[Words], at: Words, mask: Term) -> Any:
    return _scatter(shape, cpu, data[0], at, mask) if data else _gather(shape, cpu, at, mask)


def _by_offsets(shape: _Shape, scale: int, cpu: Processor, *operands: Any) -> Any:
    *data, base, offsets, mask = operands
    addresses = [base + each * scale for each in _lanes_of(shape, offsets, mask)]
    return _access(shape, cpu, data, addresses, mask)


def _by_bases(shape: _Shape, writes_back: bool, cpu: Processor, *operands: Any) -> Any:
    """What it writes back, it writes in every lane."""
    *data, bases, offset, mask = operands
    addresses = [each + offset for each in _lanes_of(shape, bases, mask)]
    loaded = _access(shape, cpu, data, addresses, mask)
    step = shape.width // 32
    moved = [word if place % step else word + offset for place, word in enumerate(bases)]
    return loaded if not writes_back else moved if data else (moved, loaded)


def _scattered(shape: _Shape) -> Iterator[Row]:
    loading, storing = _load_name(shape), f"VSTR{_LETTERS[shape.size]}{shape.width}"
    scales = {"_rq": shape.size, "_rq_u": 1} if shape.size > 1 else {"_rq": 1}
    for ending, scale in scales.items():
        meaning = partial(_by_offsets, shape, scale)
        yield mve(loading + ending, "v=! nopc v mask", meaning, has_lane_offsets=True)
        if not shape.is_signed:
            yield mve(storing + ending, "v nopc v mask", meaning, has_lane_offsets=True)
    if shape.size >= 4:
        rest = f"offset:{_offsets(shape)} mask"
        plain, writing_back = (partial(_by_bases, shape, each) for each in (False, True))
        yield mve(loading + "_qi", f"v=! v {rest}", plain)
        yield mve(storing + "_qi", f"v v {rest}", plain)
        yield mve(loading + "_qi_pre", f"v= v= v~0 {rest}", writing_back)
        yield mve(storing + "_qi_pre", f"v= v v~0 {rest}", writing_back)


# For two registers and for four: the words of memory that each stage transfers.
_STAGES = {
    2: ((0, 1, 6, 7), (2, 3, 4, 5)),
    4: ((0, 1, 10, 11), (2, 3, 12, 13), (4, 5, 14, 15), (6, 7, 8, 9)),
}
# A word that stages fill bit by bit keeps its lanes apart, so that in the end nothing old is left.
_OF_LANES = {
    16: TermFunction(
        "halves", lambda low, high: low | high << 16, in_terms=lambda *parts: packed(parts, 16)
    ),
    8: TermFunction(
        "bytes",
        lambda *parts: int.from_bytes(bytes(parts), "little"),
        in_terms=lambda *parts: packed(parts, 8),
    ),
}


def stage_elements(count: int, stage: int, width: int) -> Iterator[tuple[int, int]]:
    """Each one's offset in memory, and its index among the lanes of all the registers."""
    for word, byte in product(_STAGES[count][stage], range(0, 4, width // 8)):
        index, register = divmod((4 * word + byte) * 8 // width, count)
        yield 4 * word + byte, register * 128 // width + index


def _load_stage(count: int, stage: int, width: int, cpu: Processor, old: Words, at: Term) -> Words:
    words, share = list(old), 32 // width
    loaded: dict[int, dict[int, Term]] = {}
    for offset, index in stage_elements(count, stage, width):
        loaded.setdefault(index // share, {})[index % share] = cpu.load(at + offset, width // 8)
    for place, new in loaded.items():
        if width == 32:
            words[place] = new[0]
            continue
        word, join = words[place], _OF_LANES[width]
        parts = [element([word], index, width) for index in range(share)]
        parts = list(word.arguments) if function_of(word) is join else parts
        words[place] = join(*[new.get(index, part) for index, part in enumerate(parts)])
    return words


def _store_stage(count: int, stage: int, width: int, cpu: Processor, data: Words, at: Term) -> None:
    for offset, index in stage_elements(count, stage, width):
        cpu.store(at + offset, width // 8, element(data, index, width))


def _advance(access: Callable[..., Any], cpu: Processor, words: Words, base: Term) -> Any:
    loaded, after = access(cpu, words, base), base + 4 * len(words)
    return after if loaded is None else (loaded, after)


def _interleaved() -> Iterator[Row]:
    """No mask applies to these."""
    for count, width in product(_STAGES, LANE_WIDTHS):
        for stage in range(count):
            name, v = f"{count}{stage}_{width}", "v" * count
            load, store = (partial(e, count, stage, width) for e in (_load_stage, _store_stage))
            yield mve("VLD" + name, f"{v}= {v}~0 nopc", load)
            yield mve(f"VLD{name}_wb", f"{v}= r= {v}~0 r~1", partial(_advance, load))
            yield mve("VST" + name, f"{v} nopc", store)
            yield mve(f"VST{name}_wb", f"r= {v} r~0", partial(_advance, store))


def _spills() -> Iterator[Row]:
    for count in _STAGES:
        stem, v = f"M{'Q' * count}PR", "v" * count
        yield replace(mve("", f"{v}= r|stack:nopc", partial(load_quads, count)), name=stem + "Load")
        yield replace(mve("", f"{v} r|stack:nopc", store_quads), name=stem + "Store")


def rows() -> Iterator[Row]:
    for shape in _shapes((1, 2, 4)):
        yield from _contiguous(shape)
    for shape in _shapes((1, 2, 4, 8)):
        yield from _scattered(shape)
    yield from (*_interleaved(), *_spills())
