"""`vld1` to `vld4` and their stores: of whole registers, of one lane, and to all lanes.

Memory holds structures of one to four members. The registers are shared out evenly among the
members, so that `vld2.8 {d0, d1, d2, d3}` puts the even bytes in `d0` and `d1`.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from typing import Any, NamedTuple

from isa.cores import Feature
from isa.families.neon import LANE_WIDTHS, duplicated, element, lane_number, with_element
from isa.families.transfers import store
from isa.operand_rules import Rule, Spacing
from isa.processor import Processor
from isa.row import Guard, Row
from isa.terms.term import Term
from isa.words import Words, packed, reversed_bytes

_ALL_WIDTHS = (*LANE_WIDTHS, 64)
# How opcodes end: without write-back, and then with it, by the field that holds the step.
_Endings = tuple[tuple[str, str | None], ...]
_WB: _Endings = ("", None), ("wb_fixed", ""), ("wb_register", "step:general")
_PSEUDO_WB: _Endings = ("", None), ("WB_fixed", ""), ("WB_register", "step:general")
_UPD: _Endings = ("", None), ("_UPD", "step")
_FIXED_UPD: _Endings = ("", None), ("_UPD", "step:none")


def _shared_out(words: Words, count: int) -> list[Words]:
    share = len(words) // count
    return [words[at : at + share] for at in range(0, len(words), share)]


def _reordered(cpu: Processor, words: Words, width: int) -> Words:
    """From words as memory holds them to lanes, or back. The first element is the lowest lane."""
    if not cpu.is_big_endian or width == 32:
        return words
    if width == 64:
        return [words[place ^ 1] for place in range(len(words))]
    return [reversed_bytes(word) if width == 8 else word.ror(16) for word in words]


def _transposed(words: Words, width: int, columns: int) -> Words:
    """Its elements, which stand in rows of so many, column by column."""
    count = 32 * len(words) // width
    if columns in (1, count):
        return words
    order = [at for first in range(columns) for at in range(first, count, columns)]
    elements = [element(words, at, width) for at in order]
    return [packed(each, width) for each in _shared_out(elements, len(words))]


class _Shape(NamedTuple):
    members: int
    width: int  # of each
    words: int  # in all its registers

    def load(self, cpu: Processor, address: Term, _old: Words) -> Words:
        held = [cpu.load(address + 4 * place, 4) for place in range(self.words)]
        return _transposed(_reordered(cpu, held, self.width), self.width, self.members)

    def store(self, cpu: Processor, address: Term, words: Words) -> None:
        structures = 32 * self.words // self.width // self.members
        store(cpu, address, _reordered(cpu, _transposed(words, self.width, structures), self.width))

    def _structure(self, cpu: Processor, address: Term) -> Words:
        size = self.width // 8
        return [cpu.load(address + size * place, size) for place in range(self.members)]

    def load_to_all(self, cpu: Processor, address: Term, _old: Words) -> Words:
        share, members = self.words // self.members, self._structure(cpu, address)
        return [word for each in members for word in duplicated(each, self.width, share)]

    def load_lane(self, cpu: Processor, address: Term, old: Words, lane: int) -> Words:
        pairs = zip(_shared_out(old, self.members), self._structure(cpu, address), strict=True)
        return [word for kept, new in pairs for word in with_element(kept, lane, self.width, new)]

    def store_lane(self, cpu: Processor, address: Term, words: Words, lane: int) -> None:
        size = self.width // 8
        for place, each in enumerate(_shared_out(words, self.members)):
            cpu.store(address + size * place, size, element(each, lane, self.width))


class _Registers(NamedTuple):
    """How an opcode's operands name them."""

    field: str
    doubles: int
    stride: int = 0  # if each D register is an operand of its own
    is_pseudo: bool = False
    is_kept: bool = False  # whether a load of whole registers takes the old tuple too

    @property
    def fields(self) -> list[str]:
        return [self.field] * (self.doubles if self.stride else 1)

    def text(self, first: int, lanes: str) -> str:
        if not self.stride:
            return f"{{{first}}}"
        return "{{" + ", ".join(f"{{{first + at}}}{lanes}" for at in range(self.doubles)) + "}}"


def _singly(count: int, stride: int = 1) -> _Registers:
    return _Registers("d", count, stride)


def _of_tuple(name: str, picks: range, *, is_kept: bool = False) -> _Registers:
    field = f"{name}@{''.join(map(str, picks))}"
    return _Registers(field, len(picks), is_pseudo=name[0] == "q", is_kept=is_kept)


class _Transfer(NamedTuple):
    """Whatever does not depend on how it writes back."""

    shape: _Shape
    registers: _Registers
    action: Callable[..., Words | None]  # a method of the shape

    @property
    def _loads(self) -> bool:
        return self.action.__name__.startswith("load")

    @property
    def _has_lane(self) -> bool:
        return self.action.__name__.endswith("lane")

    @property
    def _size(self) -> int:
        """In bytes."""
        members, width, words = self.shape
        return 4 * words if self.action in (_Shape.load, _Shape.store) else members * width // 8

    def row(self, name: str, step: str | None) -> Row:
        (members, width, words), registers = self.shape, self.registers
        results = [each + "=" for each in registers.fields] if self._loads else []
        addressing = (
            (["nopc="] if step is not None else []) + ["[aligned]"] + ([step] if step else [])
        )
        data = registers.fields if self._has_lane or registers.is_kept or not self._loads else []
        lane = [lane_number(width, words // members)] if self._has_lane else []
        first_datum = len(results) + len(addressing)
        address = first_datum - 1 - bool(step)

        lanes = (
            f"[{{{first_datum + len(data)}}}]" if lane else ("[]" if self._size < 4 * words else "")
        )
        listed = registers.text(first_datum if data else 0, lanes)
        syntax = f"v{name[1:4].lower()}.{width} {listed}"
        syntax += f", {{{address}}}" + (
            f"{{{address + 1}}}" if step else ("!" if step == "" else "")
        )

        # An address is two operands, so those of the data stand one later than their fields.
        tied = [(address - 1, address)] if step is not None else []
        tied += [(at, first_datum + 1 + at) for at in range(min(len(results), len(data)))]
        first = 0 if results else first_datum + 1
        rules: list[Rule] = [partial(self._alignment_problem, address + 1)]
        if registers.stride:
            rules.append(Spacing(range(first, first + registers.doubles), registers.stride))
        return Row(
            name,
            " ".join([*results, *addressing, *data, *lane, "if"]),
            "" if registers.is_pseudo else syntax,
            partial(self._carry_out, step),
            guard=Guard.IT_ONLY,
            tied=tuple(tied),
            extension=Feature.NEON,
            rules=tuple(rules),
        )

    def _carry_out(self, step: str | None, cpu: Processor, address: Term, *operands: Any) -> Any:
        """Without a register to step by, the base moves past what it has accessed."""
        rest = list(operands)
        distance = rest.pop(0) if step else None
        lane = [rest.pop()] if self._has_lane else []
        data = [word for each in rest for word in each]
        loaded = self.action(self.shape, cpu, address, data, *lane)
        results: list[Any] = _shared_out(loaded, len(self.registers.fields)) if loaded else []
        if step is not None:
            results.append(address + (self._size if distance is None else distance))
        return results[0] if len(results) == 1 else results

    def _alignment_problem(self, at: int, values: Sequence[Any]) -> str:
        size = self._size
        allowed = {
            0,
            *(each for each in (size, 8, 16) if not size % each and each.bit_count() == 1),
        }
        return "" if values[at] in allowed else f"cannot promise an alignment of {values[at]}"


_WHOLE, _LANE = (_Shape.load, _Shape.store), (_Shape.load_lane, _Shape.store_lane)
_TO_ALL = (_Shape.load_to_all,)


def _family(
    name: str,
    actions: Sequence[Callable[..., Words | None]],
    registers: _Registers,
    endings: _Endings,
    widths: Sequence[int] = LANE_WIDTHS,
) -> Iterator[Row]:
    """`name` follows `VLD` or `VST`, and has `{}` for the width."""
    for (stem, action), width, (ending, step) in product(
        zip(("VLD", "VST"), actions, strict=False), widths, endings
    ):
        shape = _Shape(int(name[0]), width, 2 * registers.doubles)
        yield _Transfer(shape, registers, action).row(stem + name.format(width) + ending, step)


def rows() -> Iterator[Row]:
    """`vld1` and `vst1` of one or two registers, which most vector code makes do with."""
    for r, doubles in (("d", 1), ("q", 2)):
        listed = "d" * doubles
        yield from _family(
            f"1{r}{{}}", _WHOLE, _Registers(f"{{{listed}}}", doubles), _WB, _ALL_WIDTHS
        )
        yield from _family(f"1DUP{r}{{}}", _TO_ALL, _Registers(f"{{{listed}[]}}", doubles), _WB)
    yield from _family("1LNd{}", _LANE, _singly(1), _UPD)
    yield from _family("1LNq{}Pseudo", _LANE, _Registers("q", 2, is_pseudo=True), _UPD)


def _longer_runs() -> Iterator[Row]:
    for letter, count in (("T", 3), ("Q", 4)):
        run, family = range(count), partial(_family, widths=_ALL_WIDTHS)
        yield from family("1d{}" + letter, _WHOLE, _of_tuple("d", run), _WB)
        yield from family(f"1d{{}}{letter}Pseudo", _WHOLE, _of_tuple("qq", run), _PSEUDO_WB)
        low, high = (_of_tuple("qqqq", range(at, at + count), is_kept=True) for at in (0, count))
        yield from family(f"1q{{}}Low{letter}Pseudo", _WHOLE, low, _FIXED_UPD[1:])
        yield from family(f"1q{{}}High{letter}Pseudo", _WHOLE, high, _FIXED_UPD)


def _pairs() -> Iterator[Row]:
    even, odd = (_of_tuple("qq", range(first, 4, 2), is_kept=True) for first in (0, 1))
    yield from _family("2d{}", _WHOLE, _Registers("{dd}", 2), _WB)
    yield from _family("2b{}", _WHOLE, _Registers("dd@02", 2), _WB)
    yield from _family("2q{}", _WHOLE, _of_tuple("d", range(4)), _WB)
    yield from _family("2q{}Pseudo", _WHOLE, _of_tuple("qq", range(4)), _PSEUDO_WB)
    yield from _family("2DUPd{}", _TO_ALL, _Registers("{dd[]}", 2), _WB)
    yield from _family("2DUPd{}x2", _TO_ALL, _Registers("dd@02[]", 2), _WB)
    yield from _family("2DUPq{}EvenPseudo", _TO_ALL, even, _UPD[:1])
    yield from _family("2DUPq{}OddPseudo", _TO_ALL, odd, _PSEUDO_WB)


def _triples_and_quadruples(count: int) -> Iterator[Row]:
    even, odd = (_of_tuple("qqqq", range(at, 2 * count, 2), is_kept=True) for at in (0, 1))
    for name, actions in ((f"{count}", _WHOLE), (f"{count}DUP", _TO_ALL)):
        yield from _family(name + "d{}", actions, _singly(count), _UPD)
        yield from _family(name + "q{}", actions, _singly(count, 2), _UPD)
        yield from _family(name + "d{}Pseudo", actions, _of_tuple("qq", range(count)), _UPD)
    yield from _family(f"{count}q{{}}Pseudo", _WHOLE, even, _UPD[1:])
    yield from _family(f"{count}q{{}}oddPseudo", _WHOLE, odd, _UPD)
    yield from _family(f"{count}DUPq{{}}EvenPseudo", _TO_ALL, even, _UPD[:1])
    yield from _family(f"{count}DUPq{{}}OddPseudo", _TO_ALL, odd, _UPD)


def _lanes(count: int) -> Iterator[Row]:
    """A lane of Q registers is a pseudo, for one of every other D register."""
    for r, stride, widths in (("d", 1, LANE_WIDTHS), ("q", 2, LANE_WIDTHS[1:])):
        name, whole = f"{count}LN{r}{{}}", "q" * stride * (1 if count == 2 else 2)
        yield from _family(name, _LANE, _singly(count, stride), _UPD, widths)
        yield from _family(
            name + "Pseudo", _LANE, _of_tuple(whole, range(count * stride)), _UPD, widths
        )


def further_rows() -> Iterator[Row]:
    yield from (
        *_longer_runs(),
        *_pairs(),
        *_triples_and_quadruples(3),
        *_triples_and_quadruples(4),
    )
    for count in (2, 3, 4):
        yield from _lanes(count)
