"""Loads and stores of A32 and of 32-bit Thumb."""

from collections.abc import Iterator
from dataclasses import replace
from enum import Enum
from functools import partial

from isa.families.arithmetic import arm, both, thumb
from isa.row import Guard, Mode, Row


class Indexing(Enum):
    OFFSET = "offset"
    PRE = "pre"
    POST = "post"


_PRE, _POST = Indexing.PRE, Indexing.POST


def transfer(
    name: str, mnemonic: str, address: str, indexing: Indexing = Indexing.OFFSET, *, count: int = 1
) -> Row:
    """A load or store of `count` registers. An address that writes back adds an output."""
    loads = mnemonic.startswith("ld")
    data = ["r=" if loads else "r"] * count
    updated = [] if indexing is Indexing.OFFSET else ["r="]
    fields = data + updated if loads else updated + data
    first_data = 0 if loads else len(updated)
    shown = [*range(first_data, first_data + count)]
    shown += range(len(fields), len(fields) + len(address.split()))
    operands = ", ".join(f"{{{index}}}" for index in shown) + "!" * (indexing is _PRE)
    return Row(
        name,
        " ".join([*fields, address, "if"]),
        f"{mnemonic} {operands}",
        loads=loads,
        stores=not loads,
        tied=((count if loads else 0, len(fields)),) if updated else (),
    )


def _arm_transfers() -> Iterator[Row]:
    for name in ("LDR", "LDRB", "STR", "STRB"):
        mnemonic = name.lower()
        yield transfer(name + "i12", mnemonic, "[r+i]")
        yield transfer(name + "rs", mnemonic, "[mode2]")
        yield transfer(name + "_PRE_IMM", mnemonic, "[r,i]", _PRE)
        yield transfer(name + "_PRE_REG", mnemonic, "[mode2]", _PRE)
        yield transfer(name + "_POST_IMM", mnemonic, "[r] mode2", _POST)
        yield transfer(name + "_POST_REG", mnemonic, "[r] mode2", _POST)
    yield transfer("LDRcp", "ldr", "[r+i]")
    for name in ("LDRH", "LDRSH", "LDRSB", "STRH", "LDRD", "STRD"):
        form = partial(transfer, count=2 if name.endswith("D") else 1)
        yield form(name, name.lower(), "[mode3]")
        yield form(name + "_PRE", name.lower(), "[mode3]", _PRE)
        yield form(name + "_POST", name.lower(), "[r] mode3", _POST)
    for name in ("LDR", "LDRB", "LDRH", "LDRSB", "LDRSH", "STR", "STRB", "STRH"):
        loads = name.startswith("LDR")
        signature = "r= r label if" if loads else "r r label if"
        syntax = name.lower() + " {0}, [{1}, {2}]"
        row = Row("PIC" + name, signature, syntax, loads=loads, stores=not loads)
        yield replace(row, copyable=False, label_index=2)


def _thumb_transfers() -> Iterator[Row]:
    for name in ("LDR", "LDRB", "LDRH", "LDRSB", "LDRSH", "STR", "STRB", "STRH", "LDRD", "STRD"):
        form = partial(transfer, count=2 if name.endswith("D") else 1)
        yield form(f"t2{name}i8", name.lower(), "[r+i]")
        yield form(f"t2{name}_PRE", name.lower(), "[r,i]", _PRE)
        yield form(f"t2{name}_POST", name.lower(), "[r] offset", _POST)
        if not name.endswith("D"):
            yield form(f"t2{name}i12", name.lower(), "[r+i]")
            yield form(f"t2{name}s", name.lower(), "[r+r<<i]")


def multiple(name: str, mnemonic: str, registers: str = "list") -> Iterator[Row]:
    """A load or store of a register list, with and without write-back."""
    loads = "ld" in mnemonic
    row = partial(Row, loads=loads, stores=not loads)
    yield row(name, f"r if {registers}", mnemonic + " {0}, {1}")
    yield row(name + "_UPD", f"r= r if {registers}", mnemonic + " {1}!, {2}", tied=((0, 1),))


def _synchronisation() -> Iterator[Row]:
    load = partial(Row, loads=True, ordered=True)
    store = partial(Row, stores=True, ordered=True)
    for width in ("", "B", "H"):
        for name in ("LDREX", "LDAEX", "LDA"):
            yield load(name + width, "r= [r] if", (name + width).lower() + " {0}, {1}")
        for name in ("STREX", "STLEX"):
            yield store(name + width, "r= r [r] if", (name + width).lower() + " {0}, {1}, {2}")
        yield store("STL" + width, "r [r] if", f"stl{width.lower()} {{0}}, {{1}}")


def rows() -> Iterator[Row]:
    yield from (replace(row, mode=Mode.ARM) for row in _arm_transfers())
    yield from (replace(row, mode=Mode.THUMB) for row in _thumb_transfers())
    for name in ("LDM", "STM"):
        for order in ("IA", "DB", "IB", "DA"):
            for row in multiple(name + order, name.lower() + order.lower().removeprefix("ia")):
                yield from both(row) if order in ("IA", "DB") else [replace(row, mode=Mode.ARM)]
    for row in _synchronisation():
        arm_form, thumb_form = both(row)
        if row.name in ("LDREX", "STREX"):
            thumb_form = replace(thumb_form, signature=row.signature.replace("[r]", "[r+4i]"))
        yield from (arm_form, thumb_form)
    yield arm("LDREXD", "pair= [r] if", "ldrexd {0}, {1}", loads=True, ordered=True)
    yield arm("STREXD", "r= pair [r] if", "strexd {0}, {1}, {2}", stores=True, ordered=True)
    yield thumb("t2LDREXD", "r= r= [r] if", "ldrexd {0}, {1}, {2}", loads=True, ordered=True)
    yield thumb("t2STREXD", "r= r r [r] if", "strexd {0}, {1}, {2}, {3}", stores=True, ordered=True)
    for name in ("PLD", "PLI"):
        syntax = name.lower() + " {0}"
        yield arm(name + "i12", "[r+i]", syntax, guard=Guard.FORBIDDEN)
        yield arm(name + "rs", "[mode2]", syntax, guard=Guard.FORBIDDEN)
        for form, address in (("i12", "[r+i]"), ("i8", "[r+i]"), ("s", "[r+r<<i]")):
            yield thumb(f"t2{name}{form}", address + " if", syntax)
    for name in ("DMB", "DSB", "ISB"):
        syntax = name.lower() + " {0}"
        yield arm(name, "imm", syntax, ordered=True, guard=Guard.FORBIDDEN)
        yield thumb("t2" + name, "imm if", syntax, ordered=True)
    yield arm("CLREX", "", "clrex", ordered=True, guard=Guard.FORBIDDEN)
    yield thumb("t2CLREX", "if", "clrex", ordered=True)
