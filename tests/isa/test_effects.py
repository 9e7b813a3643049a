"""What is derived from meanings: effects, and equal terms for equal behaviour."""

import re
from functools import partial
from random import Random

import pytest

from backend.mir.parse_instruction import parse_operation
from bench.one_instruction import Symbolic
from bench.samples import can_sample, sample_values
from isa.conditions import NZCV, C, N, V, Z
from isa.effects import Effects, trace
from isa.registers import SP, units, units_of
from isa.row import Flow
from isa.table import ROWS
from isa.terms.table import Terms


def operation(line):
    """`al` stands for the predicate, and `-` for no register."""
    return parse_operation(re.sub(r"-(?!\d)", "$noreg", line.strip().replace(" al", " 14, -")))


def test_only_what_needs_none_lacks_a_meaning():
    exempt = (Flow.BRANCH, Flow.ZERO_BRANCH, Flow.NO_CODE, Flow.ASM, Flow.OPAQUE)
    lacking = {row.name for row in ROWS.values() if not row.has_meaning and row.flow not in exempt}
    assert lacking == {name for name, row in ROWS.items() if row.is_label or row.moves_value}


def test_the_effects_of_a_variant_hold_for_all_its_operands():
    random = Random(0)
    for row in filter(can_sample, ROWS.values()):
        for attempt in range(12 if any(field.variant for field in row.fields) else 1):
            values, sets_flags = sample_values(row, random), bool(attempt % 2)
            afresh = trace(partial(row.execute, values=values), sets_flags=sets_flags)
            assert row.effects(values, sets_flags) == afresh, (row.name, values)


def test_no_number_breaks_a_meaning():
    """Effects are asked for before anyone has looked at the operands."""
    random = Random(0)
    for row in filter(can_sample, ROWS.values()):
        valid = sample_values(row, random)
        for wild in (-1, 2**40 + 37):
            values = [wild if isinstance(each, int) else each for each in valid]
            row.operand_problem(values)
            assert row.effects(values, True).loads == row.loads
            Symbolic(row, values)


@pytest.mark.parametrize(
    ("line", "sets_flags", "expected"),
    [
        ("$r0 = ANDri $r1, 255, al, -", True, Effects(flags_written=N | Z)),
        ("$r0 = ANDri $r1, 256, al, -", True, Effects(flags_written=N | Z | C)),
        ("$r0 = ANDri $r1, 256, al, -", False, Effects()),
        ("$r0 = t2LSLrr $r1, $r2, al, -", True, Effects(flags_written=N | Z, flags_maybe=C)),
        ("$r0 = ADCrsr $r1, $r2, $r3, 2, al, -", True, Effects(C, NZCV)),
        ("$r0 = LDRrs $r1, $r2, 40960, al", False, Effects(flags_read=C, loads=True)),
        ("$r0 = MOVCCr $r0, $r1, 12, $cpsr", False, Effects(flags_read=N | Z | V)),
        ("$r0 = t2SSAT 31, $r1, 0, al", False, Effects(sticky=units("apsr_q"))),
        ("$r0 = MRS al", False, Effects(NZCV, reads=units_of("apsr_q apsr_ge"))),
        ("t2MSR_M 1024, $r0, al", False, Effects(writes=units("apsr_ge"))),
        ("t2MSR_M 2064, $r0, al", False, Effects()),
        ("VMSR $r0, al", False, Effects(writes=units_of("fpscr_nzcv fpscr_rm fpscr_sticky"))),
        ("$s0 = VNEGS $s1, al", False, Effects()),
        (
            "$s0 = VADDS $s1, $s2, al",
            False,
            Effects(reads=units("fpscr_rm"), sticky=units("fpscr_sticky")),
        ),
        ("tPUSH al, $r4", False, Effects(reads=SP, writes=SP, stores=True)),
        ("$r0 = tMOVi32imm @g", False, Effects(flags_written=NZCV)),
        ("$q0 = VMAXsv4i32 $q1, $q2, al", False, Effects()),
        ("$q0 = MVE_VLDRWU32 $r0, 0, 0, -, -", False, Effects(loads=True)),
        ("$q0 = CDE_VCX1_vec 0, 1, 0, -, -, $q0", False, Effects(loads=True, stores=True)),
    ],
)
def test_effects(line, sets_flags, expected):
    op = operation(line)
    assert op.row.effects(op.values, sets_flags) == expected


def outcome(lines, terms, is_thumb):
    registers, stored = {}, []
    for op in map(operation, lines.split(";")):
        cpu = Symbolic(op.row, op.values, known=registers, terms=terms, is_thumb=is_thumb)
        registers, stored = registers | cpu.written, stored + cpu.stored
    return registers, stored


@pytest.mark.parametrize(
    "spellings",
    [
        ["$r0, - = tADDi8 $r0, 9, al", "$r0 = t2ADDri12 $r0, 9, al", "$r0 = SUBri $r0, -9, al, -"],
        ["$r0 = MOVsi $r1, 26, al, -", "$r0 = t2LSLri $r1, 3, al, -", "$r0, - = tLSLri $r1, 3, al"],
        ["$r0 = tUXTB $r1, al", "$r0 = ANDri $r1, 255, al, -", "$r0 = t2UBFX $r1, 0, 7, al"],
        ["$r0 = tSXTH $r1, al", "$r0 = t2LSLri $r1, 16, al, -; $r0 = t2ASRri $r0, 16, al, -"],
        ["tCMPi8 $r0, 5, al", "t2CMNri $r0, -5, al"],
        [
            "LDMIB $r0, al, def $r2, def $r1",
            "$r1 = LDRi12 $r0, 4, al; $r2 = tLDRi $r0, 2, al",
            "$r1, $r2 = t2LDRDi8 $r0, 4, al",
        ],
        ["tPUSH al, $r4", "$sp = t2STMDB_UPD $sp, al, $r4", "$sp = STR_PRE_IMM $r4, $sp, -4, al"],
        [
            "$d0 = VMOVD $d1, al",
            "$d0 = VORRd $d1, $d1, al",
            "$s0 = VMOVS $s2, al; $s1 = VMOVS $s3, al",
        ],
        ["$d0 = VLDRD $r0, 0, al", "VLDMDIA $r0, al, def $d0", "$d0 = VLD1d8 $r0, 0, al"],
        ["$r0 = MOVi32imm 65539", "$r0 = MOVi16 3, al; $r0 = MOVTi16 $r0, 1, al"],
        ["$s0 = VNMULS $s1, $s2, al", "$s0 = VMULS $s1, $s2, al; $s0 = VNEGS $s0, al"],
    ],
)
def test_equal_behaviour_gives_the_same_terms(spellings):
    terms = Terms()
    first, *others = (outcome(each, terms, True) for each in spellings)
    assert others == [first] * len(others)


@pytest.mark.parametrize(
    ("pseudo", "expansion", "is_thumb"),
    [
        ("$r0 = MOV_ga_pcrel @g", "$r0 = MOVi16_ga_pcrel @g, 3; $r0 = PICADD $r0, 3, al", False),
        ("$r0 = t2MOV_ga_pcrel @g", "$r0 = t2MOVi16_ga_pcrel @g, 3; $r0 = tPICADD $r0, 3", True),
        (
            "$r0 = MOV_ga_pcrel_ldr @g",
            "$r0 = MOVi16_ga_pcrel @g, 3; $r0 = PICLDR $r0, 3, al",
            False,
        ),
        ("$r0 = t2LDRpci_pic @g, 3", "$r0 = t2LDRpci @g, al; $r0 = tPICADD $r0, 3", True),
    ],
)
def test_labels_cancel(pseudo, expansion, is_thumb):
    """Here a `movw` takes the whole of its operand."""
    terms = Terms()
    assert outcome(pseudo, terms, is_thumb) == outcome(expansion, terms, is_thumb)


@pytest.mark.parametrize(
    ("first", "second", "is_same"),
    [
        ("DMB 11", "t2DMB 11, al", True),
        ("DMB 11", "DMB 15", False),
        ("DMB 11", "DSB 11", False),
        ("tHINT 3, al", "t2HINT 3, al", True),
        ("tTRAP", "tUDF 254", True),
        ("tUDF 1", "tUDF 2", False),
        ("tCPS 3, 2", "t2CPS2p 3, 2", True),
        ("$r0 = LDREX $r1, al", "$r0 = t2LDREX $r1, 0, al", True),
        ("$r0 = VMRS_FPEXC al", "$r0 = VMRS_FPSID al", False),
    ],
)
def test_ordered_operations_are_told_apart_by_name_and_what_they_show(first, second, is_same):
    terms = Terms()
    one, other = (
        (op.row.operation, Symbolic(op.row, op.values, terms=terms).shown)
        for op in map(operation, (first, second))
    )
    assert (one == other) == is_same
