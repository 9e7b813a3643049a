"""Loads and stores of register lists, core and floating-point."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product

from isa.families.forms import IN_PLACE, narrow
from isa.families.transfers import load, store
from isa.fields.registers import Listed
from isa.operand_rules import Rule, is_allocated
from isa.processor import Processor
from isa.row import Flow, Meaning, Mode, Row, Value
from isa.terms.term import Term
from isa.words import Words


def load_register(cpu: Processor, address: Term, count: int) -> Words:
    """A D register is one 64-bit number in memory, so byte order decides which word is first."""
    words = load(cpu, address, "D" if count == 2 else "")
    return words[::-1] if cpu.is_big_endian else words


def store_register(cpu: Processor, address: Term, words: Words) -> None:
    store(cpu, address, words[::-1] if cpu.is_big_endian else words)


def _multiple(order: str, *, loads: bool, count: int = 1) -> Meaning:
    """The order is to increment or decrement, after or before. Each register has `count` words."""

    def meaning(cpu: Processor, base: Term, registers: Sequence[Listed]) -> Term:
        size = 4 * count * len(registers)
        lowest = base + {"IA": 0, "IB": 4, "DA": 4 - size, "DB": -size}[order]
        for place, (at, _) in enumerate(registers):
            if loads:
                cpu.write(at, load_register(cpu, lowest + 4 * count * place, count))
            else:
                store_register(cpu, lowest + 4 * count * place, cpu.read(at, count))
        return base + (size if order[0] == "I" else -size)

    return meaning


_LOAD_UP, _STORE_UP = _multiple("IA", loads=True), _multiple("IA", loads=False)


def _on_stack(meaning: Meaning) -> Meaning:
    return lambda cpu, listed: cpu.set_register("sp", meaning(cpu, cpu.register("sp"), listed))


def _base_not_listed(values: Sequence[Value]) -> str:
    return "writes back to a register of its list" if values[1] in values[4:] else ""


def _base_listed(values: Sequence[Value]) -> str:
    """The base must be in the list, or else the same encoding writes it back."""
    is_missing = values[0] not in values[3:] and is_allocated(values[0])
    return "needs its base in its list, or write-back" if is_missing else ""


def _not_lr_and_pc(values: Sequence[Value]) -> str:
    return "cannot load both lr and pc" if {"lr", "pc"}.issubset(values[3:]) else ""


def _forms(
    name: str, mnemonic: str, registers: str, meaning: Meaning, mode: Mode, *rules: Rule
) -> tuple[Row, Row]:
    """Without write-back, and with it."""
    row = partial(Row, meaning=meaning, mode=mode)
    # In ARM mode, and in 16 bits, a store may list the base that it writes back.
    may_list_base = mnemonic.startswith("stm") and not name.startswith("t2")
    base = "r|stack:nopc" if mnemonic in ("ldm", "stm", "vldmia", "vstmia") else "nopc"  # spills
    return (
        row(name, f"{base} if {registers}", mnemonic + " {0}, {1}", rules=rules),
        row(
            name + "_UPD",
            f"nopc= nopc if {registers}",
            mnemonic + " {1}!, {2}",
            tied=IN_PLACE,
            rules=rules if may_list_base else (*rules, _base_not_listed),
        ),
    )


def _core() -> Iterator[Row]:
    for name, order in product(("LDM", "STM"), ("IA", "DB", "IB", "DA")):
        mnemonic = name.lower() + order.lower().removeprefix("ia")
        meaning = _multiple(order, loads=name == "LDM")
        rows = [*_forms(name + order, mnemonic, "list", meaning, Mode.ARM)]
        if order in ("IA", "DB"):
            listed = "list:nosp" if name == "LDM" else "list:general"
            rows += _forms(
                f"t2{name}{order}", mnemonic, listed, meaning, Mode.THUMB, _not_lr_and_pc
            )
        for row in rows:
            yield row
            if row.name.endswith("LDMIA_UPD"):
                yield replace(row, name=row.name.replace("UPD", "RET"), flow=Flow.RETURN)


def _narrow() -> Iterator[Row]:
    yield narrow("tLDMIA", "r if list:low", "ldm {0}, {1}", _LOAD_UP, rules=(_base_listed,))
    updating = partial(narrow, signature="r= r if list:low", tied=IN_PLACE)
    yield updating(
        "tLDMIA_UPD", syntax="ldm {1}!, {2}", meaning=_LOAD_UP, rules=(_base_not_listed,)
    )
    yield updating("tSTMIA_UPD", syntax="stm {1}!, {2}", meaning=_STORE_UP)
    yield narrow("tPUSH", "if list:low+lr", "push {0}", _on_stack(_multiple("DB", loads=False)))
    yield narrow("tPOP", "if list:low+pc", "pop {0}", _on_stack(_LOAD_UP))
    yield narrow("tPOP_RET", "if list:low+pc", "pop {0}", _on_stack(_LOAD_UP), Flow.RETURN)
    yield narrow(
        "tLDR_postidx",
        "r= r= r if",
        "ldm {2}!, {{{0}}}",
        lambda cpu, base: (cpu.load(base, 4), base + 4),
        tied=((1, 2),),
    )


def _floating() -> Iterator[Row]:
    for name, letter, order in product(("VLDM", "VSTM"), "SD", ("IA", "DB")):
        meaning = _multiple(order, loads=name == "VLDM", count=2 if letter == "D" else 1)
        mnemonic, registers = (name + order).lower(), letter.lower() + "list"
        plain, updating = _forms(name + letter + order, mnemonic, registers, meaning, Mode.EITHER)
        yield from (plain, updating) if order == "IA" else (updating,)
    yield Row("VLDMQIA", "{dd}= r|stack if", "vldmia {1}, {0}", partial(load_quads, 1))
    yield Row("VSTMQIA", "{dd} r|stack if", "vstmia {1}, {0}", store_quads)


def load_quads(count: int, cpu: Processor, at: Term) -> Words:
    return [word for place in range(2 * count) for word in load_register(cpu, at + 8 * place, 2)]


def store_quads(cpu: Processor, words: Words, at: Term) -> None:
    for place in range(0, len(words), 2):
        store_register(cpu, at + 4 * place, words[place : place + 2])


def _copy_memory(
    cpu: Processor, target: Term, source: Term, _count: int, scratch: Sequence[Listed]
) -> Words:
    """It becomes an `ldm` and an `stm` of its scratch registers."""
    words = [cpu.load(source + 4 * place, 4) for place in range(len(scratch))]
    for (at, _), word in zip(scratch, words, strict=True):
        cpu.write(at, [word])
    store(cpu, target, words)
    return target + 4 * len(words), source + 4 * len(words)


def rows() -> Iterator[Row]:
    for family in (_core, _narrow, _floating):
        yield from family()
    yield Row("MEMCPY", "r= r= r r number list", "", _copy_memory, tied=((0, 2), (1, 3)))
