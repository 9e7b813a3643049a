"""Frames, pseudos and outlined code: what LLVM makes is proved, and near misses are not."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import ifcvt
from emulator.judge import judge
from emulator.verdict import Settings
from tests.support import FIXTURES, function, mir, rows

RETURN, THUMB_RETURN = "BX_RET AL, implicit $r0", "tBX_RET AL, implicit $r0"
GUARD = "(dereferenceable invariant load (s32) from @__stack_chk_guard)"
CLOBBER = "CMPri $r0, 0, 14, $noreg, implicit-def $cpsr"
SELECT = f"$r0 = MOVi 5, 0, $cpsr, $noreg, implicit $r0\n{RETURN}"
CALL = "BL @g, csr_aapcs, implicit-def $lr, implicit $sp, implicit $r2, implicit-def $sp"


def verdict(before, after):
    return ifcvt.check(function(before), function(after)).verdict


@pytest.mark.parametrize(
    "flags",
    [
        "--target=armv7a-linux-gnueabihf -O2 -fPIC -fstack-protector-strong",
        "--target=armv5te-none-eabi -O0",
        "--target=thumbv6m-none-eabi -Oz",
        "--target=thumbv4t-none-eabi -Os -mabi=apcs-gnu",
        "--target=thumbv7em-none-eabihf -mcpu=cortex-m4 -Oz",
        "--target=thumb-none-eabi -mcpu=cortex-m85+nomve -O2 -mbranch-protection=standard",
    ],
)
def test_every_kind_of_frame_is_proved(cli, llvm, flags):
    words = ["check", FIXTURES / "frames.c", "--llc", llvm("22").llc, "--json", "-j1"]
    results = rows(cli(*words, "--from", "allocated", "--", "-w", *flags.split(), status=0))
    assert [each["verdict"] for each in results] == ["proved"] * 11


@pytest.mark.parametrize(
    ("before", "right", "wrong"),
    [
        pytest.param(
            "SUBS_PC_LR 4, 14, $noreg",
            "$pc = SUBri $lr, 4, 14, $noreg, undef $cpsr",
            "$pc = SUBri $lr, 8, 14, $noreg, undef $cpsr",
            id="exception return",
        ),
        pytest.param(
            f"$r0 = LOAD_STACK_GUARD :: {GUARD}\n{RETURN}",
            f"""$r0 = LDRLIT_ga_pcrel_ldr target-flags(arm-got) @__stack_chk_guard
            $r0 = LDRi12 $r0, 0, 14, $noreg :: {GUARD}\n{RETURN}""",
            f"$r0 = LDRLIT_ga_pcrel_ldr target-flags(arm-got) @__stack_chk_guard\n{RETURN}",
            id="global offset table",
        ),
        pytest.param(
            f"$r0 = t2ADDri $r0, 1, 14, $noreg, $noreg\n{THUMB_RETURN}",
            f"t2PACBTI\n$r0 = t2ADDri $r0, 1, 14, $noreg, $noreg\nt2AUT\n{THUMB_RETURN}",
            f"t2PACBTI\n$r12 = t2ADDri $r0, 1, 14, $noreg, $noreg\n$r0 = tMOVr $r12, 14, $noreg\n"
            f"t2AUT\n{THUMB_RETURN}",
            id="added signature",
        ),
        pytest.param(
            f"$r1 = COPY $cpsr\n{CLOBBER}\n$cpsr = COPY $r1\n{SELECT}",
            f"$r1 = MRS AL\n{CLOBBER}\nMSR 8, $r1, 14, $noreg\n{SELECT}",
            f"{CLOBBER}\n$r1 = MRS AL\nMSR 8, $r1, 14, $noreg\n{SELECT}",
            id="copy of the flags",
        ),
        pytest.param(
            f"$r0, $r2 = LDRD $r1, $noreg, 1, 14, $noreg\n{RETURN}",
            f"$r0 = LDRi12 $r1, 1, 14, $noreg\n{RETURN}",
            f"$r0 = LDRBi12 $r1, 1, 14, $noreg\n{RETURN}",
            id="unaligned load by its meaning",
        ),
    ],
)
def test_an_expansion_must_be_exact(before, right, wrong):
    assert (verdict(before, right), verdict(before, wrong)) == ("proved", "miscompiled")


def test_a_plain_jump_is_no_exception_return():
    plain = "$pc = SUBri $lr, 4, 14, $noreg, $noreg"
    assert verdict(plain.removesuffix("$noreg") + "def $cpsr", plain) not in ("proved", "unchanged")


@pytest.mark.parametrize("dropped", ["t2AUT", "t2BTI"])
def test_protection_cannot_be_dropped(dropped):
    code = f"t2BTI\nt2PAC\nt2AUT\n{THUMB_RETURN}"
    assert verdict(code, code.replace(dropped + "\n", "")) == "miscompiled"


def test_to_call_a_load_invariant_does_not_make_it_so():
    got = "14, $noreg :: (load (s32) from got)"
    first, store = f"$r3 = LDRi12 $r3, 0, {got}", "STRi12 $r3, $r1, 0, 14, $noreg"
    before = f"{first}\n$r0 = LDRi12 $r0, 0, 14, $noreg\n{store}\n{RETURN}"
    moved = f"{first}\n{store}\n$r0 = LDRi12 $r0, 0, {got}\n{RETURN}"
    assert verdict(before, moved) == "miscompiled"
    assert (
        verdict(before, before.replace(RETURN, f"$r1 = LDRi12 $r2, 0, {got}\n{RETURN}"))
        == "unknown"
    )


@pytest.mark.parametrize(
    ("claim", "expected"), [("dereferenceable ", "proved"), ("", "miscompiled")]
)
def test_only_what_is_always_there_may_be_loaded_early(claim, expected):
    memory, test = (
        f":: ({claim}invariant load (s32))",
        "CMPri $r0, 0, 14, $noreg, implicit-def $cpsr",
    )
    before = f"{test}\n$r0 = LDRi12 $r1, 0, 1, $cpsr, implicit $r0 {memory}\n{RETURN}"
    select = "$r0 = MOVr $r1, 1, $cpsr, $noreg, implicit $r0"
    after = f"$r1 = LDRi12 $r1, 0, 14, $noreg {memory}\n{test}\n{select}\n{RETURN}"
    assert verdict(before, after) == expected


def test_hardware_loops_count_as_the_hardware_does():
    def loop(start, end):
        return f"""bb.0:\n$r2 = tMOVr $lr, 14, $noreg\n{start}
        bb.1:\n$r0 = t2ADDri $r0, 3, 14, $noreg, $noreg\n{end}
        bb.2:\n$lr = tMOVr $r2, 14, $noreg\n{THUMB_RETURN}"""

    pseudos = loop("$lr = t2WhileLoopStartLR $r1, %bb.2", "$lr = t2LoopEndDec $lr, %bb.1")
    end = "$lr = t2LEUpdate $lr, %bb.1"
    assert verdict(pseudos, loop("$lr = t2WLS $r1, %bb.2", end)) == "proved"
    assert verdict(pseudos, loop("$lr = t2DLS $r1", end)) == "miscompiled"
    wrapping = "$lr = t2SUBri $lr, 1, 14, $noreg, def $cpsr\nt2Bcc %bb.1, 1, $cpsr"
    assert verdict(loop("$lr = t2DLS $r1", wrapping), loop("$lr = t2DLS $r1", end)) != "proved"


@pytest.mark.parametrize("memory", ["(store (s32))", "(volatile store (s32))"])
@pytest.mark.parametrize("store", ["STRi12 $r0, $r2, 0", "STRrs $r0, $r2, $r1, 0"])
def test_the_frame_cannot_be_used_once_it_is_given_up(store, memory):
    frame = "frameInfo:\n  stackSize: 8\nstack:\n  - { id: 0, offset: -8, size: 8 }\n"
    start = "$sp = SUBri $sp, 8, 14, $noreg, $noreg\n$r2 = MOVr $sp, 14, $noreg, $noreg"
    use, end = f"{store}, 14, $noreg :: {memory}", "$sp = ADDri $sp, 8, 14, $noreg, $noreg"
    before, after = (
        function("\n".join([start, *e, RETURN]), frame) for e in ((use, end), (end, use))
    )
    assert "below the stack pointer" in ifcvt.check(before, after).reason


def test_thumb1_may_save_the_flags_though_only_one_side_names_its_target():
    test, rest = (
        "tCMPi8 $r0, 0, 14, $noreg, implicit-def $cpsr",
        f"tBcc %bb.1, 0, $cpsr\nbb.1:\n{THUMB_RETURN}",
    )
    saves = "$r3 = t2MRS_M 2048, 14, $noreg\nt2MSR_M 2048, $r3, 14, $noreg"
    after = ifcvt.loads(mir(f"{test}\n{saves}\n{rest}"), triple="thumbv6m-none-eabi").functions[0]
    assert ifcvt.check(function(f"{test}\n{rest}"), after).verdict == "proved"


def test_a_guard_that_is_kept_elsewhere_is_no_alarm():
    expanded = "$r0 = MRC 15, 0, 13, 0, 3, 14, $noreg\n$r0 = LDRi12 $r0, 0, 14, $noreg"
    assert verdict(f"$r0 = LOAD_STACK_GUARD\n{RETURN}", f"{expanded}\n{RETURN}") == "unknown"


def test_a_push_that_makes_room_does_not_excuse_a_wrong_argument():
    def code(register):
        push = "$sp = STMDB_UPD $sp, 14, $noreg, undef $r3, $lr"
        pop = "$sp = LDMIA_RET $sp, 14, $noreg, def $r3, def $pc"
        return f"{push}\n$r2 = ADDri ${register}, 1, 14, $noreg, $noreg\n{CALL}\n{pop}"

    assert verdict(code("r3"), code("r1")) == "miscompiled"


def test_a_register_that_the_author_may_have_meant_is_not_ignored():
    def code(value):
        return f"$r0 = MOVi {value}, 14, $noreg, $noreg\nBX_RET AL"

    judgement = ifcvt.check(function(code(1)), function(code(2)))
    assert judgement.verdict == "unknown"
    assert "implicit $r0" in judgement.reason


def test_calls_are_followed_into_outlined_code():
    def module(amount):
        body = f"$r0 = t2ADDri $r0, {amount}, 14, $noreg, $noreg\ntBX_RET AL"
        return {"OUTLINED_FUNCTION_0": function(body)}

    before = function(f"$r0 = t2ADDri $r0, 1, 14, $noreg, $noreg\n{THUMB_RETURN}")
    call = "tBL AL, @OUTLINED_FUNCTION_0, implicit-def $lr, implicit-def $r0, implicit $r0"
    saving = function(
        f"$r1 = tMOVr $lr, 14, $noreg\n{call}\n$lr = tMOVr $r1, 14, $noreg\n{THUMB_RETURN}"
    )
    assert judge(before, saving, outlined=module(1)).verdict == "proved"
    assert judge(before, saving, outlined=module(2)).verdict == "miscompiled"
    assert (
        judge(before, function(f"{call}\n{THUMB_RETURN}"), outlined=module(1)).kind == "wrong-code"
    )
    assert judge(before, saving).verdict == "unknown"
    endless = {"OUTLINED_FUNCTION_0": function("$r0 = t2ADDri $r0, 1, AL, $noreg")}
    assert judge(before, saving, outlined=endless).kind == "broken-cfg"


def test_the_mark_is_on_the_first_wrong_result():
    def code(scratch, amount):
        lines = f"${scratch} = ADDri $r0, 1, 14, $noreg, $noreg\n"
        return function(lines + f"$r0 = EORri ${scratch}, {amount}, 14, $noreg, $noreg\n{RETURN}")

    before, after = code("r1", 4), code("r2", 8)
    report = ifcvt.report(before, after, ifcvt.check(before, after))
    assert "! eor r0, r2, #8" in report
    assert "! add" not in report


def test_threads_get_the_same_judgements():
    def reasons(folder):
        before, *others = (
            ifcvt.load(folder / f"{each}.mir").functions[0] for each in ("before", "after", "wrong")
        )
        return [(each.verdict, each.reason) for each in (ifcvt.check(before, e) for e in others)]

    folders = sorted((FIXTURES / "rewrites").iterdir())[:8]
    with ThreadPoolExecutor(4) as threads:
        together = list(threads.map(reasons, folders))
    assert together == list(map(reasons, folders))
    assert {tuple(verdict for verdict, _ in each) for each in together} == {
        ("proved", "miscompiled")
    }


@pytest.mark.parametrize(
    ("memory", "expected"),
    [(" :: (load (s32))", "proved"), (" :: (load (s32), align 1)", "miscompiled"), ("", "unknown")],
)
def test_loads_are_merged_only_if_they_are_aligned(memory, expected):
    before = f"$r0 = LDRi12 $r1, 0, AL{memory}\n$r2 = LDRi12 $r1, 4, AL{memory}\n{RETURN}"
    assert verdict(before, f"LDMIA $r1, AL, def $r0, def $r2\n{RETURN}") == expected


def test_an_access_may_not_claim_more_alignment():
    sides = (f"$r0 = LDRi12 $r0, 0, AL :: (load (s32){e})\n{RETURN}" for e in (", align 1", ""))
    assert ifcvt.check(*map(function, sides)).kind == "gained-poison"


@pytest.mark.parametrize(
    ("sets", "reads"),
    [
        ("$r4 = UADD8 $r4, $r5, AL", "$r0 = SEL $r5, $r6, AL"),
        ("$r4 = QADD $r4, $r5, AL", "$r0 = MRS AL"),
    ],
)
def test_no_flag_outlasts_a_call(sets, reads):
    before, after = (f"{a}\n{b}\n{reads}\nBX $r7" for a, b in ((CALL, sets), (sets, CALL)))
    assert not ifcvt.check(function(before), function(after), effort=0.1).passed


@pytest.mark.parametrize(
    ("attribute", "expected"), [("strictfp", "unknown"), ("nounwind", "proved")]
)
def test_exceptions_count_where_the_function_is_strict(attribute, expected):
    ir = "--- |\n  define void @f() #0 {\n    ret void\n  }\n"
    ir += f"  attributes #0 = {{ {attribute} }}\n...\n"
    before, after = (mir(each + RETURN) for each in ("", "$s0 = VDIVS $s0, $s1, AL\n"))
    sides = (ifcvt.loads(ir + each).functions[0] for each in (before, after))
    assert ifcvt.check(*sides).verdict == expected


@pytest.mark.parametrize(("result", "expected"), [("r2", "proved"), ("r0", "miscompiled")])
def test_a_narrow_swap_only_reads_what_it_expects(result, expected):
    leave = f"BX_RET AL, implicit ${result}"
    loop = f"""bb.0:\n$r0 = UXTB $r0, 0, AL
        bb.1:\n$r2 = LDREXB $r1, AL\nCMPrr $r2, $r0, AL, implicit-def $cpsr\nBcc %bb.3, 1, $cpsr
        bb.2:\n$r3 = STREXB $r12, $r1, AL\nCMPri $r3, 0, AL, implicit-def $cpsr\nBcc %bb.1, 1, $cpsr
        bb.3:\n{leave}"""
    assert verdict(f"$r2, $r3 = CMP_SWAP_8 $r1, $r0, $r12\n{leave}", loop) == expected


@pytest.mark.parametrize(
    ("control", "status", "passes"), [("r4", "r5", True), ("r4", "r4", False), ("r5", "r5", False)]
)
def test_a_handler_must_restore_the_float_state_that_it_saves(control, status, passes):
    saves = "$r4 = frame-setup VMRS AL\n$r5 = frame-setup VMRS_FPEXC AL"
    restores = f"frame-destroy VMSR ${control}, AL\nframe-destroy VMSR_FPEXC ${status}, AL"
    push, pop = "$sp = STMDB_UPD $sp, AL, $r4, $r5", "$sp = LDMIA_UPD $sp, AL, def $r4, def $r5"
    after = function("\n".join([push, saves, restores, pop, RETURN]))
    assert ifcvt.check(function(RETURN), after, effort=0.1).passed == passes


def test_thumb1_shows_no_scratch_register_when_it_returns_by_bx():
    frame = "frameInfo:\n  stackSize: 4\nstack:\n  - { id: 0, offset: -4, size: 4, "
    frame += "type: spill-slot, callee-saved-register: '$lr' }\n"
    code = "tPUSH AL, $lr\n${} = tMOVr $r2, AL\ntPOP AL, def $r1\ntBX $r1, AL, implicit $r0"
    before, *others = (function(code.format(each), frame) for each in ("r2", "r3", "r0"))
    assert [ifcvt.check(before, each).verdict for each in others] == ["proved", "miscompiled"]


def test_an_odd_pair_is_no_fault_where_the_input_has_them_too():
    code = "$r3 = MOVr $r1, AL, $noreg\n$r2, $r0 = LDRD ${}, $noreg, 4, AL\n"
    before, after = (code.format("r3") + code.format(each) + RETURN for each in ("r3", "r1"))
    assert verdict(before, after) == "proved"


@pytest.mark.parametrize(("is_final", "kind"), [("false", None), ("true", "unencodable")])
def test_the_allocator_may_leave_an_odd_pair(is_final, kind):
    code = "{0}, {1} = LDRD $r0, $noreg, 4, AL\n$r0 = ADDrr {2}, {3}, AL, $noreg\n" + RETURN
    before = function(code.format("%0:gpr", "%1:gpr", "%0", "%1"))
    frame = f"frameInfo:\n  isCalleeSavedInfoValid: {is_final}\n"
    after = function(code.format("$r1", "$r3", "$r1", "$r3"), frame)
    assert ifcvt.check(before, after).kind == kind


@pytest.mark.parametrize(("twice", "kind"), [("false", None), ("true", "broken-frame")])
def test_slots_are_not_merged_where_a_call_returns_twice(twice, kind):
    def spilling(*slots):
        listed = "".join(f"  - {{ id: {e}, type: spill-slot, size: 4 }}\n" for e in set(slots))
        spill = "STRi12 $r0, %stack.{0}, 0, AL\n$r0 = LDRi12 %stack.{0}, 0, AL\n"
        header = f"exposesReturnsTwice: {twice}\nstack:\n{listed}"
        return function("".join(map(spill.format, slots)) + RETURN, header)

    assert ifcvt.check(spilling(0, 1), spilling(0, 0)).kind == kind


def test_like_loads_that_lose_their_operands_are_not_all_volatile():
    def loads(*memories):
        step = "$r2 = LDRi12 $r1, 0, AL{}\n$r0 = ADDrr $r0, $r2, AL, $noreg\n"
        return "".join(map(step.format, memories))

    before = loads(" :: (load (s32))", " :: (volatile load (s32))") + RETURN
    assert verdict(before, f"$r3 = MOVi 0, AL, $noreg\n{loads('', '')}{RETURN}") == "proved"


def test_a_lane_that_is_used_is_defined_though_its_register_is_not():
    def reading(number):
        return f"$r0 = VGETLNi32 undef $d1, {number}, AL, implicit $s{2 + number}\n{RETURN}"

    assert verdict(f"$r0 = VMOVRS $s2, AL\n{RETURN}", reading(0)) == "proved"
    assert verdict(reading(0), reading(1)) == "miscompiled"


@pytest.mark.parametrize(("amount", "expected"), [(0, "proved"), (1, "miscompiled")])
def test_a_shift_by_a_register_that_holds_zero_keeps_the_carry(amount, expected):
    test = f"$r3 = MOVi {amount}, AL, $noreg\nTSTrsr $r1, $r2, $r3, 2, AL, implicit-def $cpsr"
    use = SELECT.replace("MOVi 5, 0,", "MOVi 5, 2,")
    compare = "CMPrr $r0, $r1, AL, implicit-def $cpsr"
    assert verdict(f"{compare}\n{test}\n{use}", f"{compare}\n{use}") == expected


@pytest.mark.parametrize(("condition", "expected"), [(5, "proved"), (4, "unknown")])
def test_a_conditional_shift_of_a_conditional_move_needs_no_solver(condition, expected):
    start = "CMPri $r2, 0, AL, implicit-def $cpsr\n$r1 = MOVCCi16 $r1, 7, {}, $cpsr\n"
    before = start.format(5) + "$r0 = MOVCCsr $r0, $r1, $r3, 1, 5, $cpsr"
    after = start.format(condition) + "$r0 = MOVsr $r1, $r3, 1, 5, $cpsr, $noreg, implicit $r0"
    sides = (function(f"{each}\n{RETURN}") for each in (before, after))
    assert judge(*sides, Settings(proof_only=True)).verdict == expected
