"""Exclusive, acquiring and releasing accesses, and barriers. All are ordered.

The exclusive monitor belongs to the world: it is shown each exclusive access, and decides whether
a store succeeds.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from isa.families.forms import THREE, TWO, arm, both, thumb
from isa.families.system import tell_the_world
from isa.families.transfers import SIZES, load, store
from isa.processor import Processor
from isa.row import Flow, Guard, Meaning, Row
from isa.terms.term import Term
from isa.words import Words, lane


def _acquire(ending: str, cpu: Processor, address: Term) -> Term:
    return load(cpu, address, ending)[0]


def _release(ending: str, cpu: Processor, word: Term, address: Term) -> None:
    store(cpu, address, [word], ending)


def _load_exclusive(ending: str, cpu: Processor, address: Term) -> Term | Words:
    cpu.havoc(address)
    words = load(cpu, address, ending)
    return words if ending == "D" else words[0]


def _store_exclusive(ending: str, cpu: Processor, *operands: Term) -> Term:
    *data, address = operands
    width = 8 * SIZES[ending][0]
    status = cpu.havoc(address, *[lane(word, 0, width) for word in data]) & 1
    kept = load(cpu, address, ending)
    store(cpu, address, list(map(status.negated().choose, data, kept)), ending)
    return status


def _store_pair_exclusive(cpu: Processor, pair: Words, address: Term) -> Term:
    return _store_exclusive("D", cpu, *pair, address)


def _swap(ending: str, cpu: Processor, word: Term, address: Term) -> Term:
    old = load(cpu, address, ending)[0]
    store(cpu, address, [word], ending)
    return old


def _accesses() -> Iterator[Row]:
    for ending in ("", "B", "H"):
        tail = ending.lower()
        yield from both(
            Row("LDA" + ending, "r= [r] if", f"lda{tail}{TWO}", partial(_acquire, ending))
        )
        yield from both(
            Row("STL" + ending, "r [r] if", f"stl{tail}{TWO}", partial(_release, ending))
        )
    for ending in ("", "B"):
        syntax = f"swp{ending.lower()}{THREE}"
        yield arm("SWP" + ending, "r= r [r] if", syntax, partial(_swap, ending))


def _exclusives() -> Iterator[Row]:
    meaning: Meaning
    for loading, storing in (("LDREX", "STREX"), ("LDAEX", "STLEX")):
        for ending in ("", "B", "H"):
            has_offset = loading + ending == "LDREX"
            for row, prefix in ((arm, ""), (thumb, "t2")):
                address = "[r+4i]:nopc,0..255" if prefix and has_offset else "[r]"
                name, meaning = loading + ending, partial(_load_exclusive, ending)
                yield row(prefix + name, f"r= {address} if", name.lower() + TWO, meaning)
                name, meaning = storing + ending, partial(_store_exclusive, ending)
                yield row(prefix + name, f"r=! r {address} if", name.lower() + THREE, meaning)
        name, meaning = loading + "D", partial(_load_exclusive, "D")
        yield arm(name, "pair= [r] if", name.lower() + TWO, meaning)
        yield thumb("t2" + name, "r= r= [r] if", name.lower() + THREE, meaning)
        name, meaning = storing + "D", partial(_store_exclusive, "D")
        yield arm(name, "r=! pair [r] if", name.lower() + THREE, _store_pair_exclusive)
        yield thumb("t2" + name, "r=! r r [r] if", name.lower() + THREE + ", {3}", meaning)


def _pseudos() -> Iterator[Row]:
    """Once its registers are allocated, each is written out as a loop."""
    swap = partial(Row, flow=Flow.OPAQUE, ordered=True)
    for width in (8, 16, 32):
        for prefix in ("", "t"):
            yield swap(f"{prefix}CMP_SWAP_{width}", "r=! r=! r r r")
    older = swap("CMP_SWAP_64", "pair=! r=! r pair pair")
    yield swap("CMP_SWAP_64", "pair=! pair= pair pair pair", tied=((1, 2),), older=older)


def _barriers() -> Iterator[Row]:
    unconditional = partial(Row, meaning=tell_the_world, guard=Guard.FORBIDDEN)
    for name in ("DMB", "DSB", "ISB"):
        syntax = name.lower() + " {0}"
        yield arm(name, "imm:0..15", syntax, tell_the_world, guard=Guard.FORBIDDEN)
        yield thumb("t2" + name, "imm:0..15 if", syntax, tell_the_world)
    yield from both(unconditional("SB", "", "sb"))
    yield arm("CLREX", "", "clrex", tell_the_world, guard=Guard.FORBIDDEN)
    yield thumb("t2CLREX", "if", "clrex", tell_the_world)


def rows() -> Iterator[Row]:
    for family in (_accesses, _exclusives, _pseudos, _barriers):
        yield from (replace(row, ordered=True) for row in family())
