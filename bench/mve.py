"""MVE's meanings, against qemu's Cortex-M55: each row without a predicate, and under a VPST.

Where a function is not computed, the run without a predicate gives its value. A result that still
cannot be evaluated must stay the same when all that its term does not mention changes. And a lane
of a function with a span must stay the same when all other lanes change.
"""

import os
import re
from collections import Counter
from functools import partial
from random import Random

from bench import cortex_m55
from bench.agreement import states
from bench.cortex_m55 import MEMORY, MEMORY_SIZE, SEED
from bench.llc_bytes import llc_bytes
from bench.one_instruction import NOWHERE, Symbolic, byte_at
from bench.samples import line_for, sample_values
from ifcvt.compilers import releases
from isa.families import mve
from isa.fields.vectors import THEN
from isa.registers import FIRST_FLOAT_UNIT, unit_of, units
from isa.table import ROWS
from isa.terms.function import function_of
from isa.terms.operators import APPLY, VARIABLE, WORD
from isa.terms.table import Terms
from isa.terms.term import evaluate, subterms

_NOT_IN_LLVM_22 = re.compile(r"MVE_VMLAS?_qr_[su]")
_VPST = bytes.fromhex("71fe4d0f")
_LANES = [f"s{number}" for number in range(32)]

STATES = int(os.environ.get("STATES", 300))  # for each row, in tens


def every_row():
    """But for VPT and VPST, which have no meaning of their own, and the spill pseudos."""
    rows = [*mve.rows().values(), *(row for name, row in ROWS.items() if name.startswith("MVE_"))]
    wanted = (each for each in rows if each.has_meaning and not each.name.startswith("MQ"))
    return [each for each in wanted if not _NOT_IN_LLVM_22.match(each.name)]


def _lanes_of(register):
    first = unit_of(register) - FIRST_FLOAT_UNIT - 3
    return _LANES[first : first + 4] if units(register).bit_count() == 4 else []


def _state_for(row, values, random):
    """With addresses that lie in the memory."""
    words = dict(random.choice(states()).words)
    words["vpr"] = random.choice((0xFFFF, 0, 0xFF, 0xF0F, *[random.getrandbits(16)] * 6))
    if row.loads or row.stores:
        address = MEMORY + MEMORY_SIZE // 2
        words |= {
            each: address for each in values if isinstance(each, str) and each[:1] in ("r", "l")
        }
        if "_rq" in row.name:
            offsets = _lanes_of(values[2])
            words |= {each: random.getrandbits(32) & 0x38 for each in offsets}
            if not re.search(r"(32|64)_rq", row.name):
                bits = 0x3F3F3F3F if "8_rq" in row.name else 0x003E003E
                words |= {each: random.getrandbits(32) & bits for each in offsets}
        elif "_qi" in row.name:
            bases = _lanes_of(values[row.mask_index - 2])
            words |= {each: address + 8 * random.randrange(64) for each in bases}
    return words


class _UnknownError(Exception):
    """A function that we cannot compute."""


class Trial:
    """One instruction on one state, with the further runs that show what it depends on."""

    def __init__(self, row, values, code, is_predicated, random):
        self.row, self.values, terms = row, list(values), Terms()
        self.plain = self.cpu = Symbolic(row, values, terms=terms)
        if is_predicated:
            self.values[row.mask_index : row.mask_index + 2] = THEN, "vpr"
            self.cpu = Symbolic(row, self.values, terms=terms)
        self.words, other = (_state_for(row, values, random) for _ in range(2))
        parts = subterms(self.cpu.written.values(), lambda _: True)
        mentioned = {each.data[0] for each in parts if each.operator is VARIABLE}
        functions = filter(None, map(function_of, self.plain.written.values()))
        span = max((each.span for each in functions), default=0)
        self.lane = (1 << span) - 1 << span * random.randrange(32 // span) if span else WORD
        mixed = {e: self.words[e] & self.lane | other[e] & ~self.lane for e in _LANES}
        self.pieces = [(_VPST * is_predicated + code, self.words, row.stores)]
        if not (row.loads or row.stores):
            self.pieces += [
                (code, self.words, False),
                (self.pieces[0][0], other | {each: self.words[each] for each in mentioned}, False),
                (code, self.words | mixed, False),
            ]

    def _unknown(self, given, term, *arguments):
        if term.operator is not APPLY:
            return self.words[term.data[0]]
        if term.data[0] == "byte":
            return byte_at(SEED, *arguments)
        if (function := function_of(term)) and function.compute:
            return function.compute(*arguments)
        if term not in given:
            raise _UnknownError
        return given[term]

    def differences(self, seen, plain=None, again=None, mixed=None):
        given = {term: plain.words[name] for name, term in self.plain.written.items() if plain}
        word = partial(evaluate, words={}, unknown=partial(self._unknown, given))
        expected = dict(self.words)
        for name, term in self.cpu.written.items():
            try:
                expected[name] = word(term)
            except _UnknownError:
                expected[name] = again.words[name]
            if name in _LANES and plain and (plain.words[name] ^ mixed.words[name]) & self.lane:
                yield name + " depends on other lanes"
        yield from (name for name, value in seen.words.items() if expected[name] != value)
        stored = {word(address): word(byte) for address, byte in self.cpu.stored}
        stored = {at: byte for at, byte in stored.items() if at < NOWHERE}
        if {at: byte for at, byte in stored.items() if byte != byte_at(SEED, at)} != seen.stored:
            yield "memory"


def check(llc, rows, *, instance_count, state_count):
    """For each row, on how many states it ran; and a text for each that disagrees."""
    random = Random(0)
    cases = [(row, sample_values(row, random)) for row in rows for _ in range(instance_count)]
    lines = [line_for(*each) for each in cases]
    codes = llc_bytes(llc, lines, is_thumb=True, target=cortex_m55.TARGET)
    trials = [
        Trial(row, values, code, row.mask_index is not None and index % 3 < 2, random)
        for (row, values), code in zip(cases, codes, strict=True)
        for index in range(state_count)
    ]
    outcomes = cortex_m55.run_all([piece for each in trials for piece in each.pieces])
    found = {}
    for each in trials:
        if wrong := list(each.differences(*[next(outcomes) for _ in each.pieces])):
            found[each.row.name] = f"{each.row.name} {each.values}: {', '.join(wrong)}"
    return Counter(each.row.name for each in trials), list(found.values())


def _disagreements(llc, first):
    return check(llc, every_row()[first : first + 20], instance_count=10, state_count=STATES // 10)[
        1
    ]


def measure(_corpus, pool):
    count = len(every_row())
    batches = pool.map(partial(_disagreements, str(releases.find("22").llc)), range(0, count, 20))
    found = [each for batch in batches for each in batch]
    yield "MVE rows", count
    yield f"  agree with qemu on {STATES} states", count - len(found)
    yield from (("  DISAGREES", each) for each in found)
