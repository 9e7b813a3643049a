"""VFP moves, and loads and stores of one register. All are exact."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from isa.families.bits import set_top_half
from isa.families.forms import IN_PLACE, THREE, TWO, copy
from isa.families.multiples import load_register, store_register
from isa.operand_rules import is_allocated
from isa.processor import Processor
from isa.row import Guard, Row
from isa.terms.term import Term
from isa.words import Words


def _both_words(_cpu: Processor, *words: Term) -> Words:
    return words


def _neighbours(at: int, values: Sequence[Any]) -> str:
    first, second = values[at : at + 2]
    is_apart = is_allocated(first, second) and int(second[1:]) != int(first[1:]) + 1
    return "needs two consecutive registers" if is_apart else ""


def _moves() -> Iterator[Row]:
    yield Row("VMOVS", "s= s if", "vmov.f32" + TWO, copy)
    yield Row("VMOVD", "d= d if", "vmov.f64" + TWO, copy)
    yield Row("VMOVRS", "r= s if", "vmov" + TWO, copy)
    yield Row("VMOVSR", "s= r if", "vmov" + TWO, copy)
    yield Row("VMOVRRD", "r= r= d if", "vmov" + THREE, copy)
    yield Row("VMOVDRR", "d= r r if", "vmov" + THREE, _both_words)
    four = partial(Row, syntax="vmov {0}, {1}, {2}, {3}", meaning=_both_words)
    yield four("VMOVRRS", "r= r= s s if", rules=(partial(_neighbours, 2),))
    yield four("VMOVSRR", "s= s= r r if", rules=(partial(_neighbours, 0),))


def _transfers() -> Iterator[Row]:
    yield Row("VLDRS", "s= [mode5] if", "vldr" + TWO, lambda cpu, at: cpu.load(at, 4))
    yield Row("VSTRS", "s [mode5] if", "vstr" + TWO, lambda cpu, x, at: cpu.store(at, 4, x))
    yield Row("VLDRD", "d= [mode5] if", "vldr" + TWO, lambda cpu, at: load_register(cpu, at, 2))
    yield Row("VSTRD", "d [mode5] if", "vstr" + TWO, lambda cpu, x, at: store_register(cpu, at, x))


def _halves() -> Iterator[Row]:
    row = partial(Row, guard=Guard.FORBIDDEN)
    yield row("VMOVRH", "r=:general s if", "vmov.f16" + TWO, lambda _cpu, word: word & 0xFFFF)
    yield row("VMOVHR", "s= r:general if", "vmov.f16" + TWO, lambda _cpu, word: word & 0xFFFF)
    yield row("VMOVH", "s= s", "vmovx.f16" + TWO, lambda _cpu, word: word >> 16)
    yield row("VINSH", "s= s s", "vins.f16 {0}, {2}", set_top_half, tied=IN_PLACE)
    yield row("VLDRH", "s= [mode5h] if", "vldr.16" + TWO, lambda cpu, at: cpu.load(at, 2))
    yield row("VSTRH", "s [mode5h] if", "vstr.16" + TWO, lambda cpu, x, at: cpu.store(at, 2, x))


def rows() -> Iterator[Row]:
    for family in (_moves, _transfers, _halves):
        yield from family()
