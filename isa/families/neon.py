"""NEON's bitwise instructions, immediates and lane moves, which are exact, and its plain sums."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from operator import add, and_, mul, or_, sub, xor

from isa.cores import Feature
from isa.families.floating import Calculation
from isa.families.forms import IN_PLACE, THREE, TWO, copy, thumb
from isa.fields.numbers import float_bits
from isa.processor import Processor
from isa.row import Guard, Meaning, Row
from isa.terms.term import Term
from isa.words import Words, inserted, lane, packed

_REGISTERS = {"d": 2, "q": 4}  # and their words
LANE_WIDTHS = (8, 16, 32)


def element(words: Words, index: int, width: int, *, is_signed: bool = False) -> Term:
    word, lowest = divmod(index * width, 32)
    return lane(words[word % len(words)], lowest, width, is_signed=is_signed)


def with_element(words: Words, index: int, width: int, value: Term) -> Words:
    word, lowest = divmod(index * width, 32)
    return [
        inserted(each, value, lowest, width) if place == word else each
        for place, each in enumerate(words)
    ]


def duplicated(value: Term, width: int, count: int) -> Words:
    """In every lane of `count` words."""
    return [packed([value] * (32 // width), width)] * count


def lane_number(width: int, count: int = 2) -> str:
    return f"number:0..{32 * count // width - 1}"


def _word_by_word(operate: Callable[..., Term]) -> Meaning:
    return lambda _cpu, *operands: list(map(operate, *operands))


def _chosen_bits(mask: Term, if_set: Term, if_clear: Term) -> Term:
    return if_set & mask | if_clear & ~mask


def _and_not(left: Term, right: Term) -> Term:
    return left & ~right


def _bitwise(r: str) -> Iterator[Row]:
    binary = {"VAND": and_, "VEOR": xor, "VORR": or_, "VBIC": _and_not}
    for name, operate in (binary | {"VORN": lambda left, right: left | ~right}).items():
        yield Row(name + r, f"{r}= {r} {r} if", name.lower() + THREE, _word_by_word(operate))
    yield Row("VMVN" + r, f"{r}= {r} if", "vmvn" + TWO, _word_by_word(Term.__invert__))
    selects: dict[str, Callable[..., Term]] = {
        "VBSL": _chosen_bits,
        "VBIT": lambda old, new, mask: _chosen_bits(mask, new, old),
        "VBIF": lambda old, new, mask: _chosen_bits(mask, old, new),
    }
    signature = f"{r}= {r} {r} {r} if"
    for name, select in selects.items():
        syntax = name.lower() + " {0}, {2}, {3}"
        yield Row(name + r, signature, syntax, _word_by_word(select), tied=IN_PLACE)
    yield Row("VBSP" + r, signature, "", _word_by_word(_chosen_bits))


def with_immediate(operate: Callable[..., Term], width: int, count: int) -> Meaning:
    def meaning(cpu: Processor, value: int | float, *old: Words) -> Words:
        bits = float_bits(value, 32) if isinstance(value, float) else value
        whole = sum(bits << lowest for lowest in range(0, 32 * count, width))
        words = [cpu.terms.constant(whole >> 32 * place) for place in range(count)]
        return list(map(operate, *old, words))

    return meaning


def _immediates(r: str) -> Iterator[Row]:
    count = _REGISTERS[r]
    for width in (*LANE_WIDTHS, 64):
        shape, syntax = f"v{32 * count // width}i{width}", f".i{width}{TWO}"
        meaning = partial(with_immediate, width=width, count=count)
        others = {8: "+bare", 16: "+bare", 32: "+ones"}.get(width, "")
        moved = f"{r}= element{width}{others} if"
        yield Row("VMOV" + shape, moved, "vmov" + syntax, meaning(lambda word: word))
        if width in (16, 32):
            yield Row("VMVN" + shape, moved, "vmvn" + syntax, meaning(Term.__invert__))
            in_place = partial(Row, signature=f"{r}= element{width} {r} if", tied=((0, 2),))
            yield in_place("VORRi" + shape, syntax="vorr" + syntax, meaning=meaning(or_))
            yield in_place("VBICi" + shape, syntax="vbic" + syntax, meaning=meaning(_and_not))
    move = with_immediate(lambda word: word, 32, count)
    yield Row(f"VMOVv{count}f32", f"{r}= float if", "vmov.f32" + TWO, move)
    yield Row(f"VMOV{r.upper()}0", f"{r}=", "vmov.i32 {0}, #0", lambda cpu: move(cpu, 0))


def _duplicate_lane(width: int, count: int, _cpu: Processor, words: Words, index: int) -> Words:
    return duplicated(element(words, index, width), width, count)


def _extract(width: int, _cpu: Processor, low: Words, high: Words, index: int) -> Words:
    first, lowest = divmod(index * width % (32 * len(low)), 32)
    words = [*low, *high][first:]
    return [words[at] >> lowest | words[at + 1] << 32 - lowest for at in range(len(low))]


def _permutations(r: str) -> Iterator[Row]:
    count = _REGISTERS[r]
    for width in LANE_WIDTHS:
        signature, syntax = f"{r}= d {lane_number(width)} if", f"vdup.{width}{TWO}[{{2}}]"
        yield Row(f"VDUPLN{width}{r}", signature, syntax, partial(_duplicate_lane, width, count))
    for width in (*LANE_WIDTHS, 64) if r == "q" else LANE_WIDTHS:
        signature = f"{r}= {r} {r} {lane_number(width, count)} if"
        syntax = f"vext.{width}{THREE}, #{{3}}"
        yield Row(f"VEXT{r}{width}", signature, syntax, partial(_extract, width))


def _in_lanes(mnemonic: str, width: int) -> Meaning:
    """Named for a word or a lane, so that the D and the Q form give the same terms."""
    step = max(width // 32, 1)

    def meaning(cpu: Processor, left: Words, right: Words) -> Words:
        pieces = [
            [*left[at : at + step], *right[at : at + step]] for at in range(0, len(left), step)
        ]
        if "f32" in mnemonic:  # it flushes to zero, so it is not the VFP instruction
            calculate = Calculation(cpu).of
            return [calculate("neon " + mnemonic, 32, *piece)[0] for piece in pieces]
        return [cpu.terms.apply((mnemonic, at), *piece) for piece in pieces for at in range(step)]

    return meaning


def _sums(r: str) -> Iterator[Row]:
    signature = f"{r}= {r} {r} if"
    for name, operate in (("VADD", add), ("VSUB", sub), ("VMUL", mul)):
        mnemonic = name.lower() + ".f32"
        yield Row(f"{name}f{r}", signature, mnemonic + THREE, _in_lanes(mnemonic, 32))
        for width in LANE_WIDTHS if name == "VMUL" else (*LANE_WIDTHS, 64):
            mnemonic, shape = f"{name.lower()}.i{width}", f"v{32 * _REGISTERS[r] // width}i{width}"
            meaning = _word_by_word(operate) if width == 32 else _in_lanes(mnemonic, width)
            yield Row(name + shape, signature, mnemonic + THREE, meaning)


def get_lane(width: int, is_signed: bool, _cpu: Processor, words: Words, index: int) -> Term:
    return element(words, index, width, is_signed=is_signed)


def set_lane(width: int, _cpu: Processor, old: Words, value: Term, index: int) -> Words:
    return with_element(old, index, width, value)


def _duplicate(width: int, count: int, _cpu: Processor, value: Term) -> Words:
    return duplicated(value, width, count)


def _with_core_registers() -> Iterator[Row]:
    """All have a condition field in ARM mode too, but LLVM treats most of them as NEON."""
    for width in LANE_WIDTHS:
        index, guard = lane_number(width), Guard.ALLOWED if width == 32 else Guard.DEPRECATED
        for kind in "i" if width == 32 else "su":
            syntax = f"vmov.{kind.strip('i')}{width} {{0}}, {{1}}[{{2}}]"
            meaning: Meaning = partial(get_lane, width, kind == "s")
            yield Row(f"VGETLN{kind}{width}", f"r= d {index} if", syntax, meaning, guard=guard)
        syntax, meaning = f"vmov.{width} {{0}}[{{3}}], {{2}}", partial(set_lane, width)
        yield Row(
            f"VSETLNi{width}", f"d= d r {index} if", syntax, meaning, tied=IN_PLACE, guard=guard
        )
        for r, count in _REGISTERS.items():
            syntax, meaning = f"vdup.{width}{TWO}", partial(_duplicate, width, count)
            yield Row(f"VDUP{width}{r}", f"{r}= r if", syntax, meaning, guard=Guard.DEPRECATED)


def rows() -> Iterator[Row]:
    for r, family in product(_REGISTERS, (_bitwise, _immediates, _permutations, _sums)):
        yield from (replace(row, guard=Guard.IT_ONLY, extension=Feature.NEON) for row in family(r))
    for row in _with_core_registers():
        yield row if row.name.endswith("i32") else replace(row, extension=Feature.NEON)
    yield thumb("MQPRCopy", "q= q", "vorr {0}, {1}, {1}", copy, extension=Feature.MVE)
