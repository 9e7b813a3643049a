"""Meanings agree with unicorn and qemu. This is a sample: `bench/meanings.py` runs 1,000 states."""

from contextlib import closing
from dataclasses import replace
from itertools import product

import pytest

from bench import meanings
from bench.agreement import Case, code_for, states
from bench.one_instruction import Symbolic
from bench.qemu_step import Qemu
from isa.conditions import AL, holds
from isa.table import ROWS
from isa.terms.operators import WORD, signed


def rows_checked_by(method):
    return [row for row in meanings.every_row() if meanings.method_for(row) == method]


@pytest.mark.parametrize(
    ("method", "instance_count", "state_count", "at_least"),
    [(meanings.OURS, 2, 2, 2084), (meanings.EXPANDED, 2, 3, 250), (meanings.LLC, 1, 2, 7)],
)
def test_on_unicorn(request, method, instance_count, state_count, at_least):
    llc = None if method == meanings.OURS else request.getfixturevalue("llvm")("22").llc
    counts = {"instance_count": instance_count, "state_count": state_count}
    ran, found = meanings.check(method, rows_checked_by(method), llc=llc, **counts)
    assert found == []
    assert len(ran) >= at_least


@pytest.mark.slow
def test_what_unicorn_lacks_on_qemu(llvm, programs, tmp_path):
    programs("clang-22", "ld.lld-22", "qemu-arm")
    rows, counts = rows_checked_by(meanings.ON_QEMU), {"instance_count": 2, "state_count": 5}
    with closing(Qemu(tmp_path)) as qemu:
        ran, found = meanings.check(
            meanings.ON_QEMU, rows, llc=llvm("22").llc, processor=qemu, **counts
        )
    assert (found, len(ran)) == ([], len(rows))


@pytest.mark.parametrize("name", ["t2SMLAD", "t2SMLADX"])
def test_q_of_a_dual_multiply_is_qemus_and_not_unicorns(programs, tmp_path, name):
    programs("clang-22", "ld.lld-22", "qemu-arm")
    row, values = ROWS[name], ["r0", "r1", "r2", "r3", AL, ""]
    code, first = code_for(row, values, False, True), states()[0]
    words = {"r1": 0x80008000, "r2": 0x80008000, "r3": WORD, "apsr_q": 0}
    corner = first._replace(words=first.words | words)
    assert Case(row, values, code, None).differences(corner, first) == ["apsr_q"]
    with closing(Qemu(tmp_path)) as qemu:
        case = Case(row, values, code, qemu)
        assert not any(case.differences(state, first) for state in [corner, *states()[:300]])


@pytest.mark.parametrize(
    ("name", "other"),
    [
        ("ADCrr", "ADDrr"),  # the result
        ("CMPrr", "TEQrr"),  # only flags
        ("STRBi12", "STRi12"),  # the size of an access
        ("VLD1d16", "VLD1d8"),  # only in big-endian memory
        ("SADD8", "UADD8"),  # only GE
        ("VMLAS", "VFMAS"),  # two uninterpreted functions
        ("VCMPS", "VCMPES"),  # only exception flags
    ],
)
def test_a_wrong_meaning_is_caught(name, other):

    wrong = replace(ROWS[name], meaning=ROWS[other].meaning)
    assert meanings.check(meanings.OURS, [wrong], instance_count=6, state_count=50)[1]


@pytest.mark.parametrize("ending", ["", "B", "H", "D"])
def test_an_exclusive_store_that_succeeds(ending):
    """Alone, it always fails."""
    data, loaded = ("r2_r3", "r4_r5") if ending == "D" else ("r2", "r4")
    load = code_for(ROWS["LDREX" + ending], [loaded, "r1"], 0, 0)
    row, values = ROWS["STREX" + ending], ["r0", data, "r1", AL, ""]
    case = Case(row, values, load + code_for(row, values, 0, 0), None, is_thumb=False)
    for state in states()[:20]:
        state = state._replace(words=state.words | {"r1": state.words["r1"] & ~7})
        assert case.run(state).stored
        assert set(case.differences(state, state)) <= {"r4", "r5"}


def results(name, values, **known):
    written = Symbolic(ROWS[name], values, known=known).written
    return [term.value for term in written.values()]


# Neither processor runs ARMv8.1-M, so these follow its manual.


def test_conditional_selects():
    for flags, condition in product(range(16), range(AL)):
        known = {name: flags >> 3 - place & 1 for place, name in enumerate("NZCV")}
        for name, otherwise in (("CSEL", 9), ("CSINC", 10), ("CSINV", ~9), ("CSNEG", -9)):
            found = results("t2" + name, ["r0", "zr", "r2", condition], r2=9, **known)
            assert found == [0 if holds(condition, flags) else otherwise & WORD]


@pytest.mark.parametrize("opcode", ["ASRLi", "ASRLr", "LSLLi", "LSLLr", "LSRL"])
def test_long_shifts(opcode):
    by_register = opcode.endswith("r")
    amounts = range(-128, 128) if by_register else range(1, 33)
    for amount, high in product(amounts, (0x12345678, 0x9ABCDEF1)):
        whole = (signed(high) if opcode[0] == "A" else high) << 32 | 0x87654321
        left = amount if opcode.startswith("LSLL") else -amount
        whole = whole << left if left > 0 else whole >> -left
        values = ["r0", "r1", "r0", "r1", "r2" if by_register else amount]
        found = results("MVE_" + opcode, values, r0=0x87654321, r1=high, r2=amount ^ 0x500)
        assert found == [whole & WORD, whole >> 32 & WORD]


def test_clearing():
    assert results("t2CLRM", [AL, "", "r1", "apsr"]) == [0] * 7
    assert results("VSCCLRMD", [AL, "", "d1", "d2", "vpr"]) == [0] * 5
