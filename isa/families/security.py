"""What saves and restores floating-point state between secure and non-secure code."""

from collections.abc import Iterator
from functools import partial

from isa.families.forms import thumb
from isa.families.system import read_fpscr, write_fpscr
from isa.processor import Processor
from isa.row import Row
from isa.terms.function import TermFunction
from isa.terms.term import Term

CONTROL = 20  # the number of that special register

_FPSCR_OFFSET = 64
_OFFSETS = {f"s{number}": 4 * number + (8 if number >= 16 else 0) for number in range(32)}
_LOST = TermFunction("what vlstm leaves", lambda _word: 0)


def _save_lazily(cpu: Processor, address: Term) -> None:
    cpu.store(address + _FPSCR_OFFSET, 4, read_fpscr(cpu))
    for name, offset in _OFFSETS.items():
        cpu.store(address + offset, 4, cpu.register(name))
        cpu.set_register(name, _LOST(cpu.register(name)))


def _restore_lazily(cpu: Processor, address: Term) -> None:
    write_fpscr(cpu, cpu.load(address + _FPSCR_OFFSET, 4))
    for name, offset in _OFFSETS.items():
        cpu.set_register(name, cpu.load(address + offset, 4))


def _push_context(cpu: Processor, base: Term, offset: Term) -> Term:
    cpu.store(base + offset, 4, read_fpscr(cpu))
    return base + offset


def _pop_context(cpu: Processor, base: Term, offset: Term) -> Term:
    write_fpscr(cpu, cpu.load(base, 4))
    return base + offset


def rows() -> Iterator[Row]:
    row = partial(thumb, ordered=True)
    yield row("VLSTM", "nopc if *", meaning=_save_lazily)
    yield row("VLLDM", "nopc if *", meaning=_restore_lazily)
    indexed = partial(row, signature="nopc= nopc offset:-508..508/4 if", tied=((0, 1),))
    for context in ("FPCXTS", "FPCXTNS"):
        yield indexed(f"VSTR_{context}_pre", meaning=_push_context)
        yield indexed(f"VLDR_{context}_post", meaning=_pop_context)
