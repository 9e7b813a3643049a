"""Integer instructions of A32 and of 32-bit Thumb, which mostly differ only in a `t2` prefix."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from isa.conditions import NZ, NZCV, C
from isa.row import Mode, Row

arm = partial(Row, mode=Mode.ARM)
thumb = partial(Row, mode=Mode.THUMB)

_ARM_OPERANDS = {"ri": "arm_const", "rr": "r", "rsi": "shifted", "rsr": "shifted_by"}
_THUMB_OPERANDS = {"ri": "t2_const", "rr": "r", "rs": "shifted"}
_LOGICAL = ("AND", "BIC", "EOR", "ORR", "ORN", "TST", "TEQ")


def both(row: Row) -> Iterator[Row]:
    """The row, and its 32-bit Thumb twin."""
    yield replace(row, mode=Mode.ARM)
    yield replace(row, name="t2" + row.name, mode=Mode.THUMB)


def _data_processing() -> Iterator[Row]:
    modes = ((arm, "", _ARM_OPERANDS, "ORN"), (thumb, "t2", _THUMB_OPERANDS, "RSC"))
    for row, prefix, operands, absent in modes:
        for form, operand in operands.items():
            for name in "ADC ADD AND BIC EOR ORN ORR RSB RSC SBC SUB".split():
                if name != absent:
                    yield row(
                        prefix + name + form,
                        f"r= r|stack {operand} if set",
                        name.lower() + " {0}, {1}, {2}",
                        flags_written=NZ if name in _LOGICAL else NZCV,
                        flags_read=C if name in ("ADC", "SBC", "RSC") else 0,
                    )
            for name in ("CMP", "CMN" if form == "ri" else "CMNz", "TST", "TEQ"):
                yield row(
                    prefix + name + form,
                    f"r {operand} if",
                    name[:3].lower() + " {0}, {1}",
                    flags_written=NZ if name in _LOGICAL else NZCV,
                )
            for name in ("MOV", "MVN"):
                if prefix + name + form != "t2MOVrs":
                    signature, syntax = f"r= {operand} if set", name.lower() + " {0}, {1}"
                    yield row(prefix + name + form[1:], signature, syntax, flags_written=NZ)
    yield arm("MOVr_TC", "r= r if set", "mov {0}, {1}", flags_written=NZ)
    for name in ("ADD", "SUB"):
        syntax = name.lower() + " {0}, {1}, {2}"
        yield thumb(f"t2{name}spImm", "r= r t2_const if set", syntax, flags_written=NZCV)
        for form in ("ri12", "spImm12"):
            yield thumb(f"t2{name}{form}", "r= r|stack imm if", name.lower() + "w {0}, {1}, {2}")


def _shifts() -> Iterator[Row]:
    for name in ("LSL", "LSR", "ASR", "ROR"):
        syntax = name.lower() + " {0}, {1}, {2}"
        amount = "left" if name == "LSL" else "right"
        yield thumb(f"t2{name}ri", f"r= r {amount} if set", syntax, flags_written=NZ)
        yield thumb(f"t2{name}rr", "r= r by if set", syntax, flags_written=NZ)
    yield thumb("t2RRX", "r= r if set", "rrx {0}, {1}", flags_written=NZ | C, flags_read=C)
    for shift, old_name in (("lsr", "srl"), ("asr", "sra")):
        for name in (f"t2{shift.upper()}s1", f"t2MOV{old_name}_flag", f"t2MOV{old_name}_glue"):
            yield thumb(name, "r= r if", shift + "s.w {0}, {1}, #1", flags_written=NZ | C)


def _multiplies() -> Iterator[Row]:
    def plain(name: str, inputs: int, outputs: int = 1, *, accumulates: bool = False) -> Row:
        fields = ["r="] * outputs + ["r"] * (inputs + 2 * accumulates)
        shown = ", ".join(f"{{{index}}}" for index in range(outputs + inputs))
        tied = ((0, 4), (1, 5)) if accumulates else ()
        return Row(name, " ".join([*fields, "if"]), f"{name.lower()} {shown}", tied=tied)

    may_set_flags = [
        plain("MUL", 2),
        plain("MLA", 3),
        *(plain(name, 2, 2) for name in ("SMULL", "UMULL")),
        *(plain(name, 2, 2, accumulates=True) for name in ("SMLAL", "UMLAL")),
    ]
    for row in may_set_flags:
        yield replace(row, name="t2" + row.name, mode=Mode.THUMB)
        yield replace(row, signature=row.signature + " set", mode=Mode.ARM, flags_written=NZ)
    halves = ("BB", "BT", "TB", "TT")
    for name in ("SDIV", "UDIV", "SMMUL", "SMMULR", *("SMUL" + x for x in (*halves, "WB", "WT"))):
        yield from both(plain(name, 2))
    for name in ("MLS", "SMMLA", "SMMLAR", "SMMLS", *("SMLA" + x for x in (*halves, "WB", "WT"))):
        yield from both(plain(name, 3))
    for name in ("UMAAL", *("SMLAL" + half for half in halves)):
        yield from both(plain(name, 2, 2, accumulates=True))
    for name in ("CLZ", "RBIT", "REV", "REV16", "REVSH"):
        yield from both(plain(name, 1))


def _bit_operations() -> Iterator[Row]:
    keeps_the_rest = ((0, 1),)
    yield Row("MOVi16", "r= imm16 if", "movw {0}, {1}")
    yield Row("MOVTi16", "r= r imm16 if", "movt {0}, {2}", tied=keeps_the_rest)
    yield Row("MOVi16_ga_pcrel", "r= imm16 label", "movw {0}, {1}", copyable=False)
    yield Row(
        "MOVTi16_ga_pcrel", "r= r imm16 label", "movt {0}, {2}", tied=keeps_the_rest, copyable=False
    )
    yield Row("BFC", "r= r bits if", "bfc {0}, {2}", tied=keeps_the_rest)
    yield Row("BFI", "r= r r bits if", "bfi {0}, {2}, {3}", tied=keeps_the_rest)
    yield Row("USAT", "r= imm r saturate if", "usat {0}, {1}, {2}{3}")
    yield Row("SSAT", "r= imm+1 r saturate if", "ssat {0}, {1}, {2}{3}")
    yield Row("PKHBT", "r= r r lsl if", "pkhbt {0}, {1}, {2}{3}")
    yield Row("PKHTB", "r= r r asr if", "pkhtb {0}, {1}, {2}{3}")
    for sign in "SU":
        yield Row(f"{sign}BFX", "r= r imm imm+1 if", sign.lower() + "bfx {0}, {1}, {2}, {3}")
        for width in ("B", "H", "B16"):
            extend, add = f"{sign}XT{width}", f"{sign}XTA{width}"
            yield Row(extend, "r= r rotate if", extend.lower() + " {0}, {1}{2}")
            yield Row(add, "r= r r rotate if", add.lower() + " {0}, {1}, {2}{3}")


def rows() -> Iterator[Row]:
    yield from _data_processing()
    yield from _shifts()
    yield from _multiplies()
    for row in _bit_operations():
        yield from both(row)
