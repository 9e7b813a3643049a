"""Each row's meaning, against unicorn or qemu, on states with corner values."""

import os
import re
import tempfile
from collections import Counter
from contextlib import closing
from functools import partial
from itertools import islice
from random import Random
from typing import NamedTuple

from bench.agreement import Case, code_for, states
from bench.llc_bytes import llc_bytes
from bench.qemu_step import Qemu
from bench.samples import can_sample, line_for, sample_values
from ifcvt.compilers import releases
from isa import it_blocks
from isa.conditions import AL
from isa.families.system import switches_registers
from isa.row import Flow, Mode, Row
from isa.table import ROWS, neon_rows, row_for

STATES = int(os.environ.get("STATES", 1000))  # for each row, in twenties
# Where the bytes come from, and what runs them.
OURS = "our bytes on unicorn"
LLC = "llc's bytes on unicorn"
EXPANDED = "llc's expansion on unicorn"
ON_QEMU = "llc's bytes on qemu"

_HALF_PRECISION = re.compile(r"v(?!cvt[bt])\w+(\.\w+)?\.f16")
_NEWER_THAN_UNICORN = re.compile(r"VJCVT|h(2|[dq]?$)|f16|BF16|V.*MMLA$|V(US|SU)DOT")
# unicorn sets Q if the two products overflow, even where the addend brings the sum back in range.
_WRONG_Q_IN_UNICORN = re.compile(r"(t2)?SMLADX?$")
_V8_1_M = re.compile(r"t2CS|MVE_|t2CLRM|VSCCLRM|t2DLS|t2BTI|t2PAC|t2AUT")
_EXPANDS = re.compile(r"(t2)?M..CC|VMOV.cc|MEMCPY|VBSP|V.*Pseudo")
# Their only effects are on the world.
_COPROCESSOR = re.compile(r"(t2)?(MR+C|MCR+|CDP|M..banked)|VM.._FPINST")


class Instance(NamedTuple):
    row: Row
    values: list
    is_thumb: bool
    sets_flags: bool
    is_big_endian: bool


def instances(row, count):
    """In each mode and byte order that it has, with and without setting flags."""
    random, found = Random(row.name), []
    while len(found) < count:
        values, is_even = sample_values(row, random), len(found) % 2 == 0
        is_thumb = row.mode is Mode.THUMB or (row.mode is Mode.EITHER and is_even)
        sets_flags = row.set_flags_index is not None and (row.sets_flags_outside_it or is_even)
        is_big_endian = (row.loads or row.stores) and len(found) % 3 == 1
        if not switches_registers(row, values):
            found.append(Instance(row, values, is_thumb, sets_flags, is_big_endian))
    return found


def method_for(row):
    """How it is checked, or why it is not."""
    if not row.has_meaning:
        return "not run: it needs no meaning"
    if not can_sample(row) or row.name in ("LDRcp", "tADDframe", "LOAD_STACK_GUARD"):
        return "not run: it names an address or a label"
    if row.flow is Flow.TRAP or row.operation.startswith(
        ("svc", "smc", "hvc", "bkpt", "hlt", "cps")
    ):
        return "not run: it raises an exception or changes mode"
    if _COPROCESSOR.match(row.name):
        return "not run: it accesses a coprocessor or a banked register"
    if _V8_1_M.match(row.name):
        return "not run: it is ARMv8.1-M's"
    if row.name == "t2SG":
        return "not run: to a core without ARMv8-M's security extension, its bytes are an `ldrd`"
    if _EXPANDS.match(row.name):
        return EXPANDED
    if _HALF_PRECISION.match(row.syntax) or _NEWER_THAN_UNICORN.search(row.name):
        return ON_QEMU
    if (row.name not in ROWS and not row.syntax) or row.name.endswith("_M"):
        return LLC
    return OURS if row.syntax else "not run: it has no fixed expansion"


def every_row():
    return [*ROWS.values(), *neon_rows().values()]


def _it_for(instance):
    """What a conditional move needs before its expansion."""
    row, values = instance[:2]
    is_conditional = instance.is_thumb and "select" in row.signature and values[-2] != AL
    return it_blocks.encode([values[-2]]) if is_conditional else b""


def _codes(method, cases, llc):
    if method == OURS:
        return [code_for(each.row, each.values, each.sets_flags, each.is_thumb) for each in cases]
    by_mode = {}
    for is_thumb in {each.is_thumb for each in cases}:
        lines = [line_for(each.row, each.values) for each in cases if each.is_thumb == is_thumb]
        codes = llc_bytes(llc, lines, is_thumb=is_thumb, expands=method == EXPANDED)
        by_mode[is_thumb] = iter(codes)
    return [_it_for(each) + next(by_mode[each.is_thumb]) for each in cases]


def check(method, rows, *, instance_count, state_count, llc=None, processor=None):
    """For each row, on how many states it ran; and a text for each disagreement."""
    cases = [each for row in rows for each in instances(row, instance_count)]
    cases = [each._replace(is_thumb=True) for each in cases] if method == ON_QEMU else cases
    random, ran, found = Random(0), Counter(), []
    for (row, values, *mode), code in zip(cases, _codes(method, cases, llc), strict=True):
        if not isinstance(code, bytes):
            continue
        options = dict(zip(Instance._fields[2:], mode, strict=True))
        case = Case(row, values, code, processor, **options)
        excused = {"apsr_q"} if method == OURS and _WRONG_Q_IN_UNICORN.match(row.name) else set()
        results = (case.differences(*random.choices(states(), k=2)) for _ in range(9 * state_count))
        for wrong in islice((each for each in results if each is not None), state_count):
            ran[row.name] += 1
            if set(wrong) - excused:
                found.append(f"{row.name} {values} {options}: {' '.join(wrong)}")
                break
    return ran, found


def _outcomes(llc, names):
    rows = list(map(row_for, names))
    method = method_for(rows[0])
    run = partial(check, method, rows, instance_count=20, state_count=STATES // 20, llc=llc)
    if method.startswith("not run"):
        return [method] * len(rows)
    if method == ON_QEMU:
        with tempfile.TemporaryDirectory() as folder, closing(Qemu(folder)) as qemu:
            ran, found = run(processor=qemu)
    else:
        ran, found = run()
    agreed = [name for name in names if not any(each.startswith(name + " ") for each in found)]
    return [f"DISAGREES: {each}" for each in found] + [
        f"agree: {method}"
        if ran[name] == STATES
        else "not run in full: keystone or unicorn refuses it"
        for name in agreed
    ]


def measure(_corpus, pool):
    by_method = {}
    for row in every_row():
        by_method.setdefault(method_for(row), []).append(row.name)
    batches = [each[at : at + 40] for each in by_method.values() for at in range(0, len(each), 40)]
    outcomes = pool.map(partial(_outcomes, str(releases.find("22").llc)), batches)
    yield "rows", len(every_row())
    for outcome, count in sorted(Counter(each for batch in outcomes for each in batch).items()):
        yield f"  {outcome}", count
