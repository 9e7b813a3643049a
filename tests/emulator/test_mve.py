"""VPT blocks and tail-predicated loops: what LLVM makes is proved, and near misses are not."""

from pathlib import Path

import pytest

import ifcvt
from tests.support import FIXTURES, function, rows, vector_code

RETURN = "tBX_RET AL, implicit $q0, implicit $q1, implicit $r0"
COMPARE = "$vpr = VCMPs32 $q2, $q3, 10, ALL"
ADD, SUBTRACT = "$q0 = VADDi32 $q2, $q3, {}, $q0", "$q1 = VSUBi32 $q2, $q3, {}, $q1"
THEN_ADD, THEN_SUBTRACT = ADD.format("THEN"), SUBTRACT.format("THEN")
SCALAR = "$r0 = t2ADDri $r0, 1, AL, $noreg"
UNBLOCKED = [COMPARE, THEN_ADD, "$vpr = VPNOT $vpr, ALL", THEN_SUBTRACT, SCALAR]
VPT = "VPTv4s32 {}, $q2, $q3, {}, implicit-def $vpr"
BLOCK = [VPT.format(12, 10), THEN_ADD, SUBTRACT.format("ELSE"), SCALAR]


def outcome(before, after):
    found = ifcvt.check(*(function(vector_code(each)) for each in (before, after)))
    return found.kind or found.verdict


def straight(lines):
    return "\n".join([*lines, RETURN])


def edited(text, old, new):
    assert old in text
    return text.replace(old, new, 1)


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        (BLOCK, "proved"),
        ([SCALAR, COMPARE, "VPST 12, implicit $vpr", *BLOCK[1:3]], "proved"),
        ([VPT.format(4, 10), THEN_ADD, THEN_SUBTRACT, SCALAR], "wrong-code"),  # no else
        ([VPT.format(12, 12), *BLOCK[1:]], "wrong-code"),  # another condition
        ([BLOCK[0].replace("v4s32", "v8s16"), *BLOCK[1:]], "wrong-code"),
        ([BLOCK[0].replace("$q2, $q3", "$q3, $q2"), *BLOCK[1:]], "wrong-code"),
        ([VPT.format(4, 10), *BLOCK[1:]], "wrong-code"),  # the mask, and not the operand, counts
        ([BLOCK[0], THEN_ADD, THEN_SUBTRACT, SCALAR], "unencodable"),
        ([VPT.format(8, 10), *BLOCK[1:]], "wrong-code"),  # too short
        ([VPT.format(14, 10), *BLOCK[1:]], "unencodable"),  # too long
        ([VPT.format(0, 10), *BLOCK[1:]], "unencodable"),
        ([BLOCK[0], THEN_ADD, SCALAR, BLOCK[2]], "unencodable"),
        ([COMPARE, "VPST 8, implicit $vpr", *UNBLOCKED[1:]], "unencodable"),  # one is left out
        ([COMPARE, "VPST 2, implicit $vpr", *UNBLOCKED[1:]], "wrong-code"),  # and one taken in
    ],
)
def test_forming_a_vpt_block(after, expected):
    assert outcome(straight(UNBLOCKED), straight(after)) == expected


def test_an_else_leaves_the_predicate_inverted():
    read = "$r0 = VMRS_P0 $vpr, AL"
    assert outcome(straight([*UNBLOCKED, read]), straight([*BLOCK, read])) == "proved"
    both = [COMPARE, THEN_ADD, "$vpr = VPNOT $vpr, ALL", THEN_SUBTRACT, "$vpr = VPNOT $vpr, ALL"]
    assert outcome(straight([*both, read]), straight([*BLOCK, read])) == "wrong-code"


def test_a_block_may_not_lose_its_only_vpst():
    formed = straight([COMPARE, "VPST 8, implicit $vpr", THEN_ADD])
    assert outcome(formed, straight([COMPARE, THEN_ADD])) == "unencodable"


def test_a_comparison_is_not_folded_past_a_change_of_its_operand():
    change = "$q2 = VMVN $q2, ALL, undef $q2"
    folded = [change, VPT.format(8, 10), THEN_ADD]
    assert outcome(straight([COMPARE, change, THEN_ADD]), straight(folded)) == "wrong-code"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("$q0 = VLDRWU32 $r0, 0, THEN", "$q0 = VLDRBU8 $r0, 0, THEN"),
        ("VSTRHU16 $q0, $r0, 0, THEN", "VSTRHU16 $q0, $r0, 0, ALL"),
        ("$q0 = VPSEL $q2, $q3, 0, $vpr, $noreg", "$q0 = VPSEL $q3, $q2, 0, $vpr, $noreg"),
        ("$q0 = VSHR_imms16 $q0, 3, ALL, undef $q0", "$q0 = VSHR_imms16 $q0, 4, ALL, undef $q0"),
        ("$q0 = VORR $q2, $q2, ALL, undef $q0", "$d0 = VMOVD $d4, AL"),
        ("$q0_q1 = VLD20_16 $q0_q1, $r0", "$q0_q1 = VLD21_16 $q0_q1, $r0"),
        (  # a lane that is loaded and then masked
            "$q0 = VLDRWU32 $r0, 0, THEN",
            "$q2 = VLDRWU32 $r0, 0, ALL\n$q0 = VMOVimmi32 0, ALL, undef $q0\n"
            "$q0 = VORR $q2, $q2, THEN, $q0",
        ),
        (  # a word that an undefined register also holds is still defined
            "$r0 = VMOVRS $s1, AL\n$q0 = VMOV_q_rr undef $q0, $r0, $r0, 2, 0, AL",
            "$r0 = VMOVRS $s1, AL\n$q0 = VMOV_q_rr undef $q0, $r1, $r0, 2, 0, AL",
        ),
    ],
)
def test_another_instruction_is_wrong(before, after):
    first = "$vpr = VMSR_P0 $r2, AL"
    pair = (straight([first, each]) for each in (before, after))
    assert outcome(*pair) == "wrong-code"


ORIGINAL = """
    bb.0:
    $r12 = tMOVr $lr, AL
    $r1 = t2ANDri $r1, 15, AL, $noreg
    $r1 = t2ADDri $r1, 1, AL, $noreg
    $r3 = t2ADDri $r1, 3, AL, $noreg
    $r3 = t2LSRri $r3, 2, AL, $noreg
    $lr = t2DoLoopStartTP $r3, $r1
    bb.1:
    $vpr = VCTP32 $r1, ALL
    $r1 = t2SUBri $r1, 4, AL, $noreg
    $r0, $q2 = VLDRWU32_post $r0, 16, THEN
    {}
    $lr = t2LoopEndDec $lr, %bb.1, implicit-def dead $cpsr
    bb.2:
    $lr = tMOVr $r12, AL
    tBX_RET AL, implicit $q0, implicit $r0, implicit $r2
"""
TAIL = """
    bb.0:
    $r12 = tMOVr $lr, AL
    $r1 = t2ANDri $r1, 15, AL, $noreg
    $r1 = t2ADDri $r1, 1, AL, $noreg
    $lr = DLSTP_32 $r1
    bb.1:
    $r0, $q2 = VLDRWU32_post $r0, 16, ALL
    {}
    $lr = LETP $lr, %bb.1
    bb.2:
    $lr = tMOVr $r12, AL
    tBX_RET AL, implicit $q0, implicit $r0, implicit $r2
"""
STORE = "VSTRWU32 $q3, $r0, -16, THEN"


def loops(body):
    return ORIGINAL.format(body), TAIL.format(body.replace("THEN", "ALL"))


@pytest.mark.parametrize(
    "body",
    [
        "$q0 = VMULi32 $q0, $q2, THEN, $q0",
        "$r2 = VMLADAVas16 $r2, $q2, $q1, THEN",
        f"$q3 = VMVN $q2, ALL, undef $q3\n$q3 = VADDi8 $q3, $q1, ALL, undef $q3\n{STORE}",
        f"$q3 = VADD_qr_i32 $q3, $r2, ALL, undef $q3\n{STORE}",  # which the next iteration reads
        f"$q3 = VREV32_8 $q2, ALL, undef $q3\n{STORE}",
        "$q0 = VADDi32 $q2, $q0, ALL, undef $q0",  # of zeros
        "$q0 = nnan nsz VFMAf32 $q0, $q2, $q2, ALL",
    ],
)
def test_a_tail_is_proved_where_spare_lanes_do_not_show(body):
    assert outcome(*loops(body)) == "proved"


@pytest.mark.parametrize(
    "body",
    [
        "$q0 = VMVN $q2, ALL, undef $q0",  # which is returned
        "$q0 = VORR $q1, $q1, ALL, undef $q0\n$q0 = VADDi32 $q2, $q2, THEN, $q0",
        "$q0 = VSUBi32 $q2, $q0, ALL, undef $q0",
        "$q2 = VMVN $q2, ALL, undef $q2\n$q0 = VADDi32 $q0, $q2, ALL, undef $q0",
        "$r2 = VADDVu32acc $r2, $q1, ALL",
        "$q3 = VMVN $q2, ALL, undef $q3\n$r2 = VMOV_from_lane_32 $q3, 3, AL",
        f"$q1 = VMVN $q2, ALL, undef $q1\n$q3 = VREV64_32 $q1, ALL, undef $q3\n{STORE}",
        f"$q1 = VMVN $q2, ALL, undef $q1\n$q3 = VCADDi32 $q1, $q1, 0, ALL, undef $q3\n{STORE}",
        f"$q3 = VMVN $q2, ALL, undef $q3\n$d6 = VMOVD $d7, AL\n{STORE}",
        "$q3 = VMVN $q2, ALL, undef $q3\n$r2 = VMLADAVaxs32 $r2, $q3, $q3, THEN",
        "$q3 = VMVN $q2, ALL, undef $q3\n$q3_q4 = VLD20_32 $q3_q4, $r0\nVST21_32 $q3_q4, $r0",
        "VSTRWU32 $q2, $r0, -16, ALL",
        "$r2 = t2ADDrr $r2, $lr, AL, $noreg",  # which now counts elements
    ],
)
def test_a_tail_is_wrong_where_they_do(body):
    assert outcome(*loops(body)) == "wrong-code"


def test_to_add_a_zero_may_change_a_float():
    assert outcome(*loops("$q0 = VADDf32 $q0, $q2, ALL, undef $q0")) == "wrong-code"


def test_a_wider_lane_sees_elements_that_are_masked():
    body = "$q3 = VMVN $q2, ALL, undef $q3\n$q3 = VSHR_immu32 $q3, 8, ALL, undef $q3\n"
    before, after = loops(body + "VSTRBU8 $q3, $r0, -16, THEN")
    for old, new in (
        ("CTP32", "CTP8"),
        ("$r1, 3,", "$r1, 15,"),
        ("3, 2,", "3, 4,"),
        ("1, 4,", "1, 16,"),
    ):
        before = edited(before, old, new)
    assert outcome(before, edited(after, "DLSTP_32", "DLSTP_8")) == "wrong-code"


@pytest.mark.parametrize(
    ("side", "old", "new", "expected"),
    [
        (1, "DLSTP_32", "DLSTP_16", "wrong-code"),
        (1, "DLSTP_32 $r1", "DLSTP_32 $r2", "wrong-code"),
        (1, "$r1, 1,", "$r1, 2,", "wrong-code"),
        (1, "DLSTP_32", "t2DLS", "broken-cfg"),
        (1, "LETP", "t2LEUpdate", "broken-cfg"),
        (1, "bb.1:", "LCTP AL\nbb.1:", "broken-cfg"),
        (1, "$r0, $q2 =", "tCBZ $r2, %bb.2\nbb.3:\n$r0, $q2 =", "broken-cfg"),
        (0, "$r1, 3,", "$r1, 7,", "wrong-code"),  # an iteration too many for its elements
        (0, "$r1, 3,", "$r1, 4,", "wrong-code"),  # but only for some
        (0, "$r1, 4,", "$r1, 8,", "wrong-code"),
        (0, "VCTP32 $r1", "VCTP32 $r2", "wrong-code"),
    ],
)
def test_a_tail_must_count_as_the_original_did(side, old, new, expected):
    pair = list(loops("$q0 = VMULi32 $q0, $q2, THEN, $q0"))
    pair[side] = edited(pair[side], old, new)
    assert outcome(*pair) == expected


def test_a_tail_begins_at_the_dlstp():
    before, after = loops("$q0 = VMULi32 $q0, $q2, THEN, $q0")
    start = "$q0 = VMOVimmi32 1, ALL, undef $q0\n"
    before = edited(before, "bb.1:", start + "bb.1:")
    assert outcome(before, edited(after, "$lr = DLSTP", start + "$lr = DLSTP")) == "proved"
    assert outcome(before, edited(after, "bb.1:", start + "bb.1:")) == "wrong-code"


@pytest.mark.slow
def test_what_llvm_makes_of_intrinsics_and_plain_loops(cli, llvm):
    words = ["check", FIXTURES / "helium.c", "--llc", llvm("22").llc, "--json", "-j1"]
    words += ["--from", "allocated", "--"]
    flags = "--target=arm-none-eabi -mcpu=cortex-m55 -mfloat-abi=hard -ffreestanding -Os"
    found = {each["function"]: each for each in rows(cli(*words, *flags.split(), status=1))}
    faulty = found.pop("laps_apart_from_elements")
    assert (faulty["kind"], faulty["pass"]) == ("wrong-code", "arm-low-overhead-loops")
    assert [each["verdict"] for each in found.values()] == ["proved"] * 7


def test_the_reported_copy_under_a_tail():
    folder = Path(__file__).parent / "tail-predication-masks-copy"
    given, good, bad = (
        ifcvt.load(folder / f"{e}.mir").functions[0] for e in ("input", "good", "bad")
    )
    assert (ifcvt.check(given, good).verdict, ifcvt.check(given, bad).kind) == (
        "proved",
        "wrong-code",
    )
