"""Wrong code that takes a search to show, and right code that runs must not fault."""

import pytest

import ifcvt
from emulator.code.program import programs_of
from emulator.encode.addresses import ENTRY_BIAS, TABLES
from emulator.judge import judge
from emulator.kernel import lock_step
from emulator.run.inputs import Inputs
from emulator.run.pair import ENTRY, Pair
from emulator.verdict import Kind, Settings, Verdict
from ifcvt.reduce.pair_files import pair_files
from tests.support import function, mir

_LITTLE_SOLVING = Settings(effort=0.3)


def listing(*lines):
    return ifcvt.loads("\n".join([".syntax unified", "f:", *lines, ""])).functions[0]


def test_a_signed_gcd_is_not_its_unsigned_predicated_form():
    branched = listing(
        *("1: cmp r0, r1", "beq 3f", "blt 2f", "sub r0, r0, r1", "b 1b"),
        *("2: sub r1, r1, r0", "b 1b", "3: bx lr"),
    )
    predicated = listing("1: cmp r0, r1", "subhi r0, r0, r1", "sublo r1, r1, r0", "bne 1b", "bx lr")
    assert ifcvt.check(branched, predicated).kind is Kind.WRONG_CODE


def test_a_store_is_reached_through_loaded_values_and_a_loop_whose_count_is_a_product():
    def keying(condition):
        bytes_agree = [
            each
            for at in range(3)
            for each in (f"ldrb r2, [r3, #{at}]", f"cmp r2, #{200 + at}", "bne 2f")
        ]
        return listing(
            *("ldr r3, [r0, #8]", "ldm r0, {r0, r1}", "mul r0, r1, r0", "cmp r0, #0", "bxeq lr"),
            *("1:", *bytes_agree, "cmp r1, #2", f"strb{condition} r1, [r3, #3]"),
            *("2: add r3, r3, #4", "subs r0, r0, #1", "bne 1b", "bx lr"),
        )

    judgement = ifcvt.check(keying("eq"), keying("ne"))
    assert (judgement.kind, judgement.witness.start) == (Kind.WRONG_CODE, "")


def behind_a_hash(ending):
    """No search finds the input that gets to `ending`, where r2 is r1 + 8."""
    return function(
        f"""
        bb.0:
        $r12 = MOVi 200, AL, $noreg
        bb.1:
        $r0 = MLA $r0, $r0, $r12, AL, $noreg
        $r0 = EORrsi $r0, $r0, 107, AL, $noreg
        $r12 = SUBri $r12, 1, AL, def $cpsr
        Bcc %bb.1, 1, $cpsr
        bb.2:
        $r2 = ADDri $r1, 8, AL, $noreg
        CMPri $r0, 65, AL, implicit-def $cpsr
        BX_RET 1, $cpsr
        CMPri $r3, 5, AL, implicit-def $cpsr
        {ending}
        BX_RET AL
        """
    )


def test_a_witness_from_an_inner_block_has_a_state_that_the_function_may_have_there():
    before, after = (behind_a_hash(f"STRi12 $r1, $r2, 0, {each}, $cpsr") for each in (0, 1))
    witness = judge(before, after, _LITTLE_SOLVING).witness
    words = dict(each.split("=") for each in witness.settings)
    assert witness.start
    assert (int(words["r2"], 0) - int(words["r1"], 0)) % 2**32 == 8


def test_code_that_has_other_instructions_gets_no_witness_from_an_inner_block():
    """The pass may know something of r0 that the prover does not."""
    before, after = (behind_a_hash(f"STRi12 {each}, $r2, 0, 0, $cpsr") for each in ("$r0", "$r1"))
    assert judge(before, after, _LITTLE_SOLVING).verdict is Verdict.UNKNOWN


def test_a_local_in_another_slot_after_a_long_loop_is_no_fault():
    before, after = (
        listing(
            *("push {r7, lr}", "sub sp, #8", f"str r1, [sp, #{at}]", "movw r2, #1500"),
            *("1: subs r2, #1", "bne 1b", "bl done"),
            *(f"ldr r0, [sp, #{at}]", "add sp, #8", "pop {r7, pc}"),
        )
        for at in (0, 4)
    )
    assert judge(before, after, Settings(glance=0.01)).kind is None


def test_an_alloca_of_a_wild_size_does_not_contradict_a_proof(llvm, tmp_path):
    (source := tmp_path / "f.c").write_text(
        "void use(void *);\n"
        "int f(int n) {\n"
        "  int b[n]; use(b);\n"
        "  for (int i = 0; i < n; i++) use(__builtin_alloca(i));\n"
        "  return b[n / 2];\n"
        "}\n"
    )
    (change,) = ifcvt.compile(
        source, llc=llvm("22").llc, flags=["--target=thumbv6m-none-eabi", "-Os"]
    )
    assert ifcvt.check(change.before, change.after, runs=40).passed


@pytest.mark.parametrize(("other", "is_wrong"), [("b", False), ("c", True)])
def test_a_name_and_its_alias_are_not_taken_for_two_objects(other, is_wrong):
    ir = "--- |\n  @a = global i32 0\n  @b = alias i32, ptr @a\n  @c = global i32 0\n"
    ir += "  define ptr @f() { ret ptr @a }\n...\n"
    before, after = (
        ifcvt.loads(ir + mir(f"$r0 = MOVi32imm @{each}\nBX_RET AL, implicit $r0")).functions[0]
        for each in ("a", other)
    )
    assert (ifcvt.check(before, after).verdict is Verdict.MISCOMPILED) == is_wrong


def test_a_stretch_that_has_run_before_counts_the_same_and_hides_no_other(monkeypatch):
    def adding(number):
        return function(f"$r0 = ADDri $r0, {number}, 0, $cpsr, $noreg\nBX_RET AL, implicit $r0")

    branched = function(
        "bb.0:\nBcc %bb.2, 1, $cpsr\nbb.1:\n$r0 = ADDri $r0, 1, AL, $noreg\n"
        "bb.2:\nBX_RET AL, implicit $r0"
    )
    first, again = (ifcvt.check(branched, adding(1)).coverage for _ in range(2))
    assert first == again
    assert first.both_ways == 1
    monkeypatch.setattr(lock_step, "is_same", lambda *_: True)
    assert not ifcvt.check(branched, adding(2)).passed


def switching(jump, *, last_case=6, bound=None):
    check = f"t2CMPri $r0, {bound}, AL, implicit-def $cpsr\nt2Bcc %bb.4, 8, $cpsr" if bound else ""
    cases = "".join(
        f"bb.{number}:\n$r0 = t2MOVi {value}, AL, $noreg\ntBX_RET AL, implicit $r0\n"
        for number, value in enumerate((4, 5, last_case, 9), 1)
    )
    table = "jumpTable:\n  entries:\n    - id: 0\n      blocks: [ '%bb.1', '%bb.2', '%bb.3' ]\n"
    body = f"bb.0:\n{check}\nbb.5:\nsuccessors: %bb.1, %bb.2, %bb.3\n{jump}\n{cases}"
    return function(body, table)


BY_HALFWORDS = "t2TBH_JT $pc, $r0, %jump-table.0, 0"
BY_ADDRESSES = """
$r1 = t2LEApcrelJT %jump-table.0, AL
$r1 = t2LDRs $r1, $r0, 2, AL
tBR_JTr $r1, %jump-table.0
"""


BY_DISTANCES = BY_ADDRESSES.replace("$r1 = t2LDRs", "$r0 = t2LDRs").replace(
    "tBR_JTr", "$r1 = t2ADDrr $r1, $r0, AL, $noreg\ntBR_JTr"
)


@pytest.mark.parametrize("jump", [BY_ADDRESSES, BY_DISTANCES])
def test_an_index_past_a_jump_table_leaves_the_original_undefined(jump):
    pair = Pair(*programs_of(switching(jump), switching(BY_HALFWORDS)))
    assert not pair.confirm(Inputs(0, {0: 2**32 - 1}), ENTRY).differences
    first_entry = (TABLES.start + ENTRY_BIAS).to_bytes(4, "little")
    rewritten = Inputs(0, {0: 2}, dict(enumerate(first_entry, TABLES.start + 8)))
    assert not pair.confirm(rewritten, ENTRY).differences
    judgement = judge(switching(jump), switching(BY_HALFWORDS), Settings(runs=200))
    assert judgement.verdict is Verdict.PROVED


def test_a_wrong_case_of_an_unchecked_switch_is_shown_with_its_own_index():
    judgement = judge(switching(BY_ADDRESSES), switching(BY_HALFWORDS, last_case=7))
    assert (judgement.kind, judgement.witness.settings) == (Kind.WRONG_CODE, ["r0=2"])


def test_a_result_may_not_run_past_its_jump_table():
    judgement = judge(switching(BY_HALFWORDS, bound=2), switching(BY_HALFWORDS, bound=3))
    assert "past its jump table" in judgement.witness.after.ending


def test_labels_are_no_events_beside_machine_code_which_has_none():
    labelled = function("""
        EH_LABEL <mcsymbol .Ltmp0>
        EH_LABEL <mcsymbol .Ltmp1>
        $r0 = LDRi12 $r0, 0, AL
        BX_RET AL, implicit $r0
    """)
    pair = Pair(*programs_of(labelled, listing("ldr r0, [r0]", "bx lr")))
    inputs = Inputs(0, {0: 0x1000}, changes={(2, 0x1000): 7})
    assert not pair.confirm(inputs, ENTRY).differences


@pytest.mark.parametrize(("marks", "verdict"), [(1, Verdict.TESTED), (25, Verdict.MISCOMPILED)])
def test_a_load_is_sunk_past_asm_that_may_or_may_not_store(marks, verdict):
    load, asm = "$r0 = LDRi12 $r0, 0, AL", f'INLINEASM &"nop", {marks}'
    orders = (load, asm), (asm, load)
    sides = (function("\n".join([*each, "BX_RET AL, implicit $r0"])) for each in orders)
    assert judge(*sides, _LITTLE_SOLVING).verdict is verdict


@pytest.mark.parametrize(("number", "verdict"), [(0, Verdict.PROVED), (171, Verdict.MISCOMPILED)])
def test_only_semihosting_takes_registers_at_a_breakpoint(number, verdict):
    stop, move = f"BKPT {number}", "$r1 = MOVi 1, AL, $noreg"
    orders = (stop, move), (move, stop)
    sides = (function("\n".join([*each, "BX_RET AL, implicit $r1"])) for each in orders)
    assert judge(*sides).verdict is verdict


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("t2LDRs $r1, $r0, 2, AL", "t2ADDrs $r1, $r0, 18, AL, $noreg"),
        ("tBR_JTr $r1,", "t2BR_JT $r1, $r0,"),
    ],
)
def test_a_table_is_entered_only_if_it_holds_branches(right, wrong):
    assert not judge(switching(BY_HALFWORDS), switching(BY_ADDRESSES.replace(right, wrong))).passed


@pytest.mark.parametrize("mode", ["arm", "thumb"])
@pytest.mark.parametrize(("entry", "other"), [(".word", "b.w"), ("b.w", ".word")])
def test_a_listing_enters_a_table_only_if_that_holds_branches(mode, entry, other):
    ways = {".word": "ldr r1, [r1, r0, lsl #2]", "b.w": "add r1, r1, r0, lsl #2"}

    def switch(way):
        entries = (f"{entry if mode == 'thumb' else entry.removesuffix('.w')} {n}f" for n in "23")
        return listing(
            *(f".{mode}", "and r0, r0, #1", "adr r1, 1f", way, "mov pc, r1", ".p2align 2", "1:"),
            *(*entries, "2: mov r0, #4", "bx lr", "3: mov r0, #5", "bx lr"),
        )

    right = switch(ways[entry])
    assert ifcvt.check(right, switch(f"mov r2, r2\n{ways[entry]}")).passed
    wrong = switch(ways[other])
    judgement = ifcvt.check(right, wrong)
    assert judgement.verdict is Verdict.MISCOMPILED

    # As `reduce` stores them, with none of their lines.
    files = pair_files((right, wrong), judgement)
    stored = [ifcvt.loads(files[name]).functions[0] for name in ("before.mir", "after.mir")]
    assert ifcvt.check(*stored).verdict is Verdict.MISCOMPILED
