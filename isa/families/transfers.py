"""Loads and stores of one or two core registers."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from enum import Enum
from functools import partial
from typing import Any

from isa.families.forms import arm, narrow, thumb
from isa.operand_rules import Apart, Rule, is_allocated
from isa.processor import Processor
from isa.registers import CORE
from isa.row import Guard, Meaning, Mode, Row
from isa.terms.term import Term
from isa.words import Words

# By the ending of the mnemonic: the bytes for each register, and how many registers.
SIZES = {"": (4, 1), "B": (1, 1), "H": (2, 1), "SB": (1, 1), "SH": (2, 1), "D": (4, 2)}
_NAMES = [*("LDR" + ending for ending in SIZES), "STR", "STRB", "STRH", "STRD"]
NOT_A_PAIR = "needs an even register and the one after it"


class Indexing(Enum):
    OFFSET = "offset"
    PRE = "pre"  # the address is written back
    POST = "post"  # the offset is added only to what is written back


def load(cpu: Processor, address: Term, ending: str = "") -> list[Term]:
    size, count = SIZES[ending]
    words = [cpu.load(address + size * place, size) for place in range(count)]
    return [words[0].signed_field(0, 8 * size)] if "S" in ending else words


def store(cpu: Processor, address: Term, words: Words, ending: str = "") -> None:
    size, _ = SIZES[ending]
    for place, word in enumerate(words):
        cpu.store(address + size * place, size, word)


def _meaning(name: str, indexing: Indexing) -> Meaning:
    loads, ending = name.startswith("LDR"), name[3:]
    stored = 0 if loads else SIZES[ending][1]
    writes_back, is_post_indexed = indexing is not Indexing.OFFSET, indexing is Indexing.POST

    def meaning(cpu: Processor, *operands: Term) -> Term | Words:
        address = operands[stored]
        results = load(cpu, address, ending) if loads else []
        store(cpu, address, operands[:stored], ending)
        if writes_back:
            results.append(address + operands[-1] if is_post_indexed else address)
        return results[0] if len(results) == 1 else results

    return meaning


def _even_pair(at: int, values: Sequence[Any]) -> str:
    first, second = values[at : at + 2]
    is_pair = (first, second) in zip(CORE[:13:2], CORE[1::2], strict=False)
    return "" if is_pair or not is_allocated(first, second) else NOT_A_PAIR


def _transfer(
    mode: Mode,
    name: str,
    opcode: str,
    address: str,
    indexing: Indexing = Indexing.OFFSET,
    *,
    data: str = "",
) -> Row:
    """`name` is the mnemonic in capitals. An address that writes back adds an output."""
    loads, count = name.startswith("LDR"), SIZES[name[3:]][1]
    data = data or ("r" if name[3:] else "any" if loads or mode is Mode.ARM else "nopc")
    registers = [data + "=" if loads else data] * count
    updated = [] if indexing is Indexing.OFFSET else ["nopc="]
    fields = registers + updated if loads else updated + registers
    first = 0 if loads else len(updated)
    shown = [*range(first, first + count), *range(len(fields), len(fields) + len(address.split()))]
    operands = ", ".join(f"{{{index}}}" for index in shown) + (
        "!" if indexing is Indexing.PRE else ""
    )
    stored = range(1, 1 + count) if updated and not loads else ()
    rules: list[Rule] = [Apart(0, at, "stores the base that it writes back") for at in stored]
    if count == 2 and mode is Mode.ARM:
        rules.append(partial(_even_pair, first))
    return Row(
        opcode,
        " ".join([*fields, address, "if"]),
        f"{name.lower()} {operands}",
        _meaning(name, indexing),
        mode=mode,
        tied=((count if loads else 0, len(fields)),) if updated else (),
        rules=tuple(rules),
    )


def _unprivileged(row: Row) -> Row:
    """It may fault where the plain instruction would not, so neither can stand for the other."""
    return replace(row, syntax=row.syntax.replace(" ", "t ", 1), ordered=True)


def _arm() -> Iterator[Row]:
    pre, post = Indexing.PRE, Indexing.POST
    for name in _NAMES:
        form = partial(_transfer, Mode.ARM, name)
        if name[3:] in ("", "B"):
            yield form(name + "i12", "[r+i]:any,-4095..4095")
            yield form(name + "rs", "[mode2]")
            yield form(name + "_PRE_IMM", "[r,i]:nopc,-4095..4095", pre)
            yield form(name + "_PRE_REG", "[mode2]", pre)
            for kind, offset in (("IMM", "mode2:none,0..262143"), ("REG", "mode2")):
                yield form(f"{name}_POST_{kind}", "[r] " + offset, post)
                yield _unprivileged(form(f"{name}T_POST_{kind}", "[r] " + offset, post))
        else:
            yield form(name, "[mode3]")
            yield form(name + "_PRE", "[mode3]", pre)
            yield form(name + "_POST", "[r] mode3", post)
            if name[3:] != "D":
                yield _unprivileged(form(name + "Ti", "[r] post_imm8", post))
                yield _unprivileged(form(name + "Tr", "[r] post_register", post))
    yield _transfer(Mode.ARM, "LDR", "LDRcp", "[r+i]:pc,-4095..4095")
    yield arm("LOADDUAL", "pair= [mode3]", "ldrd {0}, {1}", lambda cpu, at: load(cpu, at, "D"))
    yield arm("STOREDUAL", "pair [mode3]", "strd {0}, {1}", lambda cpu, x, at: store(cpu, at, x))


def _wide() -> Iterator[Row]:
    for name in _NAMES:
        form = partial(_transfer, Mode.THUMB, name)
        base = "any" if name.startswith("LDR") else "nopc"
        reach = "-1020..1020/4" if name[3:] == "D" else "-255..255"
        yield form(f"t2{name}_PRE", f"[r,i]:nopc,{reach}", Indexing.PRE)
        yield form(f"t2{name}_POST", f"[r] offset:{reach}", Indexing.POST)
        if name[3:] == "D":
            yield form(f"t2{name}i8", f"[r+i]:{base},{reach}")
        else:
            yield form(f"t2{name}i8", "[r+i]:nopc,-255..-1")
            yield form(f"t2{name}i12", f"[r+i]:{base},0..4095")
            yield form(f"t2{name}s", "[r+r<<i]")
            yield _unprivileged(form(f"t2{name}T", "[r+i]:nopc,0..255", data="r"))


def _narrow() -> Iterator[Row]:
    for name in _NAMES:
        form = partial(_transfer, Mode.THUMB, name, data="r")
        if name[3:] in ("SB", "SH"):
            yield form("t" + name, "[r+r]")
        elif name[3:] != "D":
            scaled = {"": "[r+4i]", "H": "[r+2i]", "B": "[r+i]"}[name[3:]]
            yield form(f"t{name}i", scaled + ":low,0..31")
            yield form(f"t{name}r", "[r+r]")
        if not name[3:]:
            yield form(f"t{name}spi", "[r+4i]:sp,0..255")


def _pc_relative() -> Iterator[Row]:
    def from_label(name: str) -> Meaning:
        plain = _meaning(name, Indexing.OFFSET)
        return lambda cpu, *operands: plain(cpu, *operands[:-2], operands[-2] + operands[-1])

    for name in (name for name in _NAMES if name[3:] != "D"):
        loads = name.startswith("LDR")
        signature, syntax = (
            f"{'r=' if loads else 'r'} r label if",
            name.lower() + " {0}, [{1}, {2}]",
        )
        labelled = partial(arm, copyable=False, label_index=2, loads_by_label=name == "LDR")
        yield labelled("PIC" + name, signature, syntax, from_label(name))
        if loads:
            yield _transfer(Mode.THUMB, name, f"t2{name}pci", "value")
    yield narrow("tLDRpci", "r= value if", "ldr {0}, {1}", _meaning("LDR", Indexing.OFFSET))


def _preloads() -> Iterator[Row]:
    def nothing(_cpu: Processor, _address: Term) -> None:
        pass

    for name in ("PLD", "PLDW", "PLI"):
        syntax = name.lower() + " {0}"
        for form, address in (("i12", "[r+i]:any,-4095..4095"), ("rs", "[mode2]")):
            yield arm(name + form, address, syntax, nothing, guard=Guard.FORBIDDEN)
        forms = {"i12": "[r+i]:nopc,0..4095", "i8": "[r+i]:nopc,-255..-1", "s": "[r+r<<i]"}
        for form, address in forms.items():
            yield thumb(f"t2{name}{form}", address + " if", syntax, nothing)


def rows() -> Iterator[Row]:
    for family in (_arm, _wide, _pc_relative, _preloads):
        yield from family()
    yield from (replace(row, size=2) for row in _narrow())
