"""16-bit Thumb instructions, other than branches."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from isa.conditions import NZ, NZCV, C
from isa.families.memory import multiple, transfer
from isa.registers import SP
from isa.row import Guard, Mode, Row

_THREE = " {0}, {1}, {2}"
_IN_PLACE = ((0, 2),)


def _flag_setting() -> Iterator[Row]:
    arithmetic = partial(Row, flags_written=NZCV)
    logical = partial(Row, flags_written=NZ)
    for name in ("ADD", "SUB"):
        syntax = name.lower() + _THREE
        yield arithmetic(f"t{name}i3", "r= set r imm if", syntax)
        yield arithmetic(f"t{name}i8", "r= set r imm if", syntax, tied=_IN_PLACE)
        yield arithmetic(f"t{name}rr", "r= set r r if", syntax)
    for name in ("ADC", "SBC"):
        syntax = name.lower() + _THREE
        yield arithmetic("t" + name, "r= set r r if", syntax, flags_read=C, tied=_IN_PLACE)
    yield arithmetic("tRSB", "r= set r if", "rsb {0}, {1}, #0")
    for name in ("AND", "BIC", "EOR", "ORR"):
        yield logical("t" + name, "r= set r r if", name.lower() + _THREE, tied=_IN_PLACE)
    for name in ("LSL", "LSR", "ASR"):
        amount = "left" if name == "LSL" else "right"
        yield logical(f"t{name}ri", f"r= set r {amount} if", name.lower() + _THREE)
        yield logical(f"t{name}rr", "r= set r by if", name.lower() + _THREE, tied=_IN_PLACE)
    yield logical("tROR", "r= set r by if", "ror" + _THREE, tied=_IN_PLACE)
    yield logical("tMUL", "r= set r r if", "mul" + _THREE, tied=((0, 3),))
    yield logical("tMOVi8", "r= set imm if", "mov {0}, {1}")
    yield logical("tMVN", "r= set r if", "mvn {0}, {1}")
    yield logical("tMOVSr", "r= r", "movs {0}, {1}", guard=Guard.FORBIDDEN)
    yield logical("tTST", "r r if", "tst {0}, {1}")
    yield arithmetic("tCMPi8", "r imm if", "cmp {0}, {1}")
    for name, mnemonic in (("tCMPr", "cmp"), ("tCMPhir", "cmp"), ("tCMNz", "cmn")):
        yield arithmetic(name, "r r if", mnemonic + " {0}, {1}")


def _flag_keeping() -> Iterator[Row]:
    yield Row("tMOVr", "r= r if", "mov {0}, {1}")
    for name in ("tADDhirr", "tADDspr"):
        yield Row(name, "r= r r if", "add" + _THREE, tied=((0, 1),))
    yield Row("tADDrSP", "r= r r if", "add" + _THREE, tied=_IN_PLACE)
    yield Row("tADDrSPi", "r= r|stack imm*4 if", "add" + _THREE)
    yield Row("tADDspi", "r= r imm*4 if", "add" + _THREE, tied=((0, 1),))
    yield Row("tSUBspi", "r= r imm*4 if", "sub" + _THREE, tied=((0, 1),))
    for name in ("REV", "REV16", "REVSH", "SXTB", "SXTH", "UXTB", "UXTH"):
        yield Row("t" + name, "r= r if", name.lower() + " {0}, {1}")


def _memory() -> Iterator[Row]:
    for direction in ("LDR", "STR"):
        for width, address in (("", "[r+4i]"), ("H", "[r+2i]"), ("B", "[r+i]")):
            name = direction + width
            yield transfer(f"t{name}i", name.lower(), address)
            yield transfer(f"t{name}r", name.lower(), "[r+r]")
        yield transfer(f"t{direction}spi", direction.lower(), "[r+4i]")
    for name in ("LDRSB", "LDRSH"):
        yield transfer("t" + name, name.lower(), "[r+r]")
    yield from multiple("tLDMIA", "ldm")
    yield from (row for row in multiple("tSTMIA", "stm") if row.tied)
    on_stack = partial(Row, signature="if list", also_reads=SP, also_writes=SP)
    yield on_stack("tPUSH", syntax="push {0}", stores=True)
    yield on_stack("tPOP", syntax="pop {0}", loads=True)


def rows() -> Iterator[Row]:
    for family in (_flag_setting, _flag_keeping, _memory):
        yield from (replace(row, mode=Mode.THUMB, size=2) for row in family())
