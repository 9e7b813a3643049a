"""`vld1` and `vst1`: of one or two D registers, of one lane, and to all lanes.

Those of more registers, and `vld2` to `vld4`, name some only implicitly, and are outside the table.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product
from string import Template
from typing import Any, NamedTuple

from isa.families.neon import LANE_WIDTHS, duplicated, element, lane_number, with_element
from isa.families.transfers import store
from isa.processor import Processor
from isa.row import Guard, Meaning, Row
from isa.terms.term import Term
from isa.words import Words, reversed_bytes


def _reordered(cpu: Processor, words: Words, width: int) -> Words:
    """From words as memory holds them to lanes, or back. The first element is the lowest lane."""
    if not cpu.is_big_endian or width == 32:
        return words
    if width == 64:
        return [words[place ^ 1] for place in range(len(words))]
    return [reversed_bytes(word) if width == 8 else word.ror(16) for word in words]


def _load(width: int, count: int, cpu: Processor, address: Term) -> Words:
    return _reordered(cpu, [cpu.load(address + 4 * place, 4) for place in range(count)], width)


def _store(width: int, cpu: Processor, address: Term, words: Words) -> None:
    store(cpu, address, _reordered(cpu, words, width))


def _load_to_all(width: int, count: int, cpu: Processor, address: Term) -> Words:
    return duplicated(cpu.load(address, width // 8), width, count)


def _load_lane(width: int, cpu: Processor, address: Term, old: Words, index: int) -> Words:
    return with_element(old, index, width, cpu.load(address, width // 8))


def _store_lane(width: int, cpu: Processor, address: Term, words: Words, index: int) -> None:
    cpu.store(address, width // 8, element(words, index, width))


class _Transfer(NamedTuple):
    """Whatever does not depend on how it writes back."""

    syntax: str  # up to the address; `$result`, `$data` and `$lane` stand for fields
    meaning: Meaning
    size: int  # in bytes
    result: str = ""  # the fields of what it loads,
    data: str = ""  # of what it stores or partly keeps,
    lane: str = ""  # and of the lane

    def row(self, name: str, *, writes_back: bool = False, step: str = "") -> Row:
        roles = {"result": self.result, "updated": "nopc=" * writes_back, "address": "[aligned]"}
        roles |= {"step": step, "data": self.data, "lane": self.lane}
        fields = {role: field for role, field in roles.items() if field}
        places = {role: f"{{{place}}}" for place, role in enumerate(fields)}
        syntax = self.syntax + ", $address" + ("$step" if step else "!" * writes_back)
        address = list(fields).index("address")
        tied = [(address - 1, address)] * writes_back
        if self.result and self.data:
            tied.append((0, address + 2 + bool(step)))
        return Row(
            name,
            " ".join([*fields.values(), "if"]),
            Template(syntax).substitute(places) if self.syntax else "",
            partial(self._advance, bool(step)) if writes_back else self.meaning,
            guard=Guard.IT_ONLY,
            tied=tuple(tied),
            rules=(partial(self._alignment_problem, address + 1),),
        )

    def _advance(self, has_step: bool, cpu: Processor, address: Term, *operands: Any) -> Any:
        """Without a register to step by, the base moves past what it has accessed."""
        step, *rest = operands if has_step else (None, *operands)
        loaded = self.meaning(cpu, address, *rest)
        after = address + (self.size if step is None else step)
        return (loaded, after) if self.result else after

    def _alignment_problem(self, at: int, values: Sequence[Any]) -> str:
        allowed = {0, self.size} | ({8} if self.size > 8 else set())
        return "" if values[at] in allowed else f"cannot promise an alignment of {values[at]}"


def _whole_registers() -> Iterator[tuple[str, _Transfer]]:
    for (r, field, count), width in product(
        (("d", "{d}", 2), ("q", "{dd}", 4)), (*LANE_WIDTHS, 64)
    ):
        load = partial(_Transfer, result=field + "=")
        syntax = f"vld1.{width} $result"
        yield f"VLD1{r}{width}", load(syntax, partial(_load, width, count), 4 * count)
        if width < 64:
            to_all = partial(_load_to_all, width, count)
            yield f"VLD1DUP{r}{width}", load(syntax, to_all, width // 8, result=field[:-1] + "[]}=")
        syntax = f"vst1.{width} $data"
        yield f"VST1{r}{width}", _Transfer(syntax, partial(_store, width), 4 * count, data=field)


def _lanes() -> Iterator[tuple[str, _Transfer]]:
    """A lane of a Q register is a pseudo, for one of a D register."""
    for (r, count), width in product((("d", 2), ("q", 4)), LANE_WIDTHS):
        ending = f"LN{r}{width}" + "Pseudo" * (r == "q")
        transfer = partial(_Transfer, size=width // 8, data=r, lane=lane_number(width, count))
        operands = f".{width} " + "{{$data[$lane]}}"
        loading, storing = (("v" + each + operands) * (r == "d") for each in ("ld1", "st1"))
        yield "VLD1" + ending, transfer(loading, partial(_load_lane, width), result=r + "=")
        yield "VST1" + ending, transfer(storing, partial(_store_lane, width))


def rows() -> Iterator[Row]:
    for name, transfer in _whole_registers():
        yield transfer.row(name)
        yield transfer.row(name + "wb_fixed", writes_back=True)
        yield transfer.row(name + "wb_register", writes_back=True, step="step:general")
    for name, transfer in _lanes():
        yield transfer.row(name)
        yield transfer.row(name + "_UPD", writes_back=True, step="step")
