"""Pairs that agree on unicorn, or nearly always, but not on every core or in every world."""

import pytest

ARM = ".syntax unified|.fpu neon-vfpv4|f: "
THUMB = ".syntax unified|.thumb|f: "
M0 = ".syntax unified|.cpu cortex-m0|.thumb|f: "
WORDS, PAIR = "ldr r2, [{0}]|ldr r3, [{0}, #4]|add r0, r2, r3", "ldrd r2, r3, [{0}]|add r0, r2, r3"
BYTES = "ldrb r1, [r0]|ldrb r0, [r0, #1]|lsls r0, r0, #8|adds r0, r0, r1"
LOCAL = "push {{r4, lr}}|sub sp, #8|mov r0, sp|bl g|{}ldr r0, [sp]|add sp, #8|pop {{r4, pc}}"
MIX = "umull r2, r3, r0, r1|eor r0, r2, r3|umull r2, r3, r0, r0|eor r0, r2, r3|"


@pytest.fixture
def judged(verdict):
    def of(head, *bodies):
        texts = (head + each + "|bx lr" * ("pc" not in each) for each in bodies)
        return verdict(*(each.replace("|", "\n") for each in texts), "() -> r0, s0", "g(r0) -> r0")

    return of


@pytest.mark.parametrize(
    ("head", "before", "after", "why"),
    [
        (ARM, WORDS.format("r0"), PAIR.format("r0"), "alignment"),
        (ARM, "ldr r1, [r0], #4|add r0, r1", "ldm r0!, {r1}|add r0, r1", "alignment"),
        (ARM, "vld1.8 {d0}, [r0]", "vld1.8 {d0}, [r0:64]", "alignment"),
        (M0, BYTES, "ldrh r0, [r0]", "alignment"),
        (THUMB, "cbz r1, 1f|udiv r0, r0, r1|bx lr|1: movs r0, #0", "udiv r0, r0, r1", "by zero"),
        (ARM, "add r0, #1", "add sp, #8|add r0, #1|sub sp, #8", "interrupt"),
        (ARM, "add r0, r1", "mov r2, sp|mov sp, r1|add r0, r0, sp|mov sp, r2", "interrupt"),
        (ARM, LOCAL.format(""), LOCAL.format("add sp, #8|sub sp, #8|"), "interrupt"),
        (THUMB, "adds r0, #1", "adds r0, #1|mov pc, lr", "stays in Thumb"),
        (THUMB, "msr msp, r0|push {r1}|pop {r1}", "push {r1}|msr msp, r0|pop {r1}", "msr"),
        (
            ARM + "ldr r1, [r0]|ldr r0, [r0]|cmp r0, r1|",
            "movne r0, #0",
            "movne r0, #1",
            "load twice",
        ),
        (
            THUMB,
            "1: ldr r1, [r0]|cmp r1, #0|beq 1b",
            "ldr r1, [r0]|1: cmp r1, #0|beq 1b",
            "volatile",
        ),
        (ARM, "cps #18|mov r0, lr|cps #19", "mov r0, lr|cps #18|cps #19", "cps"),
    ],
)
def test_what_may_fault_or_be_interrupted_is_unknown(judged, head, before, after, why):
    judgement = judged(head, before, after)
    assert judgement.verdict == "unknown"
    assert why in judgement.reason


@pytest.mark.parametrize(
    ("head", "before", "after"),
    [
        (ARM, WORDS.format("sp"), PAIR.format("sp")),
        (ARM + "bic r0, r0, #3|", WORDS.format("r0"), PAIR.format("r0")),
        (ARM + "tst r0, #3|bxne lr|", WORDS.format("r0"), PAIR.format("r0")),
        (ARM, PAIR.format("r0"), "ldm r0, {r2, r3}|add r0, r2, r3"),
        (THUMB, "udiv r2, r0, r1|adds r0, r2, #1", "udiv r0, r0, r1|adds r0, #1"),
    ],
)
def test_what_cannot_fault_anew_is_proved(judged, head, before, after):
    judgement = judged(head, before, after)
    assert judgement.verdict == "proved"
    assert ("volatile" in judgement.assumption) == ("[r0" in before and "ldr " in before)


@pytest.mark.parametrize(
    ("head", "before", "after", "assumed"),
    [
        (THUMB, BYTES, "ldrh r0, [r0]", "volatile"),
        (
            THUMB,
            "str r1, [r0]|ldr r0, [r0, #4]",
            "ldr r2, [r0, #4]|str r1, [r0]|mov r0, r2",
            "volatile",
        ),
        (
            ARM + "cmp r0, #0|",
            "vdivne.f32 s0, s0, s1",
            "vdiv.f32 s2, s0, s1|vmovne.f32 s0, s2",
            "floating-point environment",
        ),
    ],
)
def test_what_a_proof_rests_on_is_said(judged, head, before, after, assumed):
    judgement = judged(head, before, after)
    assert judgement.verdict == "proved"
    assert assumed in judgement.assumption


def test_a_rare_value_of_a_hash_is_found(judged):
    rare = MIX * 4 + "lsr r0, r0, #18|sub r0, r0, #0x1500|cmp r0, #0x77|moveq r0, #1|movne r0, #0"
    assert judged(ARM, "mov r0, #0", rare).kind == "wrong-code"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("vmov s0, r0|vmul.f32 q0, q0, r1", "vmul.f32 q0, q0, r1|vmov s0, r0"),
        (
            "vadd.i32 q0, q0, q1|vpst|vsubt.i32 q0, q0, q1",
            "vpst|vaddt.i32 q0, q0, q1|vsub.i32 q0, q0, q1",
        ),
        ("pac r12, lr, sp|mov r12, r0|aut r12, lr, sp", "pac r12, lr, sp|aut r12, lr, sp"),
    ],
)
def test_what_capstone_takes_for_something_older_does_not_pass(tool, verdict, before, after):
    command = ["clang-22", "--target=arm-none-eabi", "-mcpu=cortex-m55", "-mfloat-abi=hard", "-c"]
    texts = (f".type f, %function|f: {each}|bx lr|".replace("|", "\n") for each in (before, after))
    objects = [tool(*command, "-xassembler", "-", "-o", "-", text=each) for each in texts]
    assert not verdict(*objects, "f(r0, r1, q0, q1) -> q0").passed


def test_a_callee_reaches_no_more_of_the_results_frame_than_of_the_originals(judged):
    """`r1` is left pointing at the saved `lr`."""
    body = "sub sp, #8|push {{r4, lr}}|add r1, sp, #4|stmib r1, {{r2, r3}}|mov r0, #1|bl g|{}"
    leave = "|pop {r4, lr}|add sp, #8"
    sides = (body.format(each) + leave for each in ("add r0, r0, r0", "lsl r0, r0, #1"))
    assert judged(ARM, *sides).verdict == "proved"


@pytest.mark.parametrize("order", ["-mlittle-endian", "-mbig-endian"])
def test_no_pointer_in_memory_leads_into_the_frame(gcc, verdict, order):
    load = "ldr r2, =table\nldr r2, [r2]\ntst r0, r3\nldrmi r0, [r2, #12]\n"
    bodies = f"push {{fp, lr}}\nadd fp, sp, #4\n{load}pop {{fp, pc}}\n", f"{load}bx lr\n"
    options = "-xassembler", "-c", "-march=armv7-a", order
    sides = [gcc(f".type f, %function\nf: {each}", *options) for each in bodies]
    assert verdict(*sides).verdict != "miscompiled"


def test_an_indirect_callee_may_never_return(judged):
    before = "push {r7, lr}|cmp r0, #0|bge 1f|blx r3|1: pop {r7, pc}"
    after = "cmp r0, #0|bge 1f|push {r7, lr}|blx r3|1: mov r1, r1"
    judgement = judged(THUMB, before, after)
    assert (judgement.verdict, "indirect callee returns" in judgement.reason) == ("unknown", True)


@pytest.mark.parametrize(("base", "is_wrong"), [("sp", False), ("r1", True)])
def test_an_argument_on_the_stack_may_be_loaded_early(judged, base, is_wrong):
    before = f"cmp r0, #0|beq 1f|ldr r0, [{base}, #4]|1: mov r1, r1"
    after = f"ldr r12, [{base}, #4]|cmp r0, #0|movne r0, r12"
    assert (judged(ARM, before, after).verdict == "miscompiled") == is_wrong


def test_which_nan_comes_out_is_no_fault(judged):
    assert "which NaN" in judged(ARM, "vmul.f32 s0, s0, s1", "vmul.f32 s0, s1, s0").reason
    assert judged(ARM, "vsub.f32 s0, s0, s1", "vsub.f32 s0, s1, s0").kind == "wrong-code"


def test_a_reason_has_the_listings_own_words(judged):
    assert "'wfi' at line 3 before, 'wfe' at line 3 after" in judged(THUMB, "wfi", "wfe").reason
    assert "SYSTEM" not in judged(THUMB, "svc 1", "svc 2").reason
