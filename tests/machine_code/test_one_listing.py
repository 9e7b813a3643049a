"""Machine code with no other side is held to the calling convention and to its core."""

import pytest

from backend.mir.target import Target
from emulator.one_listing import faults_of_listing, judge_alone
from ifcvt.inputs.machine_code import MachineFile

THUMB = ".syntax unified | .thumb | "


def function(text, *signatures, cpu=""):
    data = text if isinstance(text, bytes) else (text.replace(" | ", "\n ") + "\n").encode()
    return next(
        iter(MachineFile(data, "f", Target(cpu=cpu), signatures).functions().values())
    ).read()


@pytest.mark.parametrize(
    ("body", "why"),
    [
        ("mul r4, r0, r1 | bx lr", "in r4, which must be kept"),
        ("push {r4, r5, lr} | pop {r4, r6, pc}", "what r5 held at the entry in r6"),
        ("vmov.f64 d8, d0 | bx lr", "in s16"),
        ("bl g | add r0, #1 | bx lr", "returns to the address after a call"),
        ("push {r4, lr} | bl g | pop {r4} | b h", "sp 4 bytes below"),
        ("push {r4, lr} | bl g | ldr r4, [sp], #8 | b h", "in lr, and not the return address"),
        ("push {r4, lr} | sub sp, #8 | pop {r4, pc}", "sp 8 bytes below"),
        ("sub sp, #8 | str r0, [sp] | add sp, #8 | ldr r0, [sp, #-8] | bx lr", "8 bytes below sp"),
        ("movw r2, #0x1234 | cmp r0, r2 | bne 1f | mov r5, #1 | 1: bx lr", "0x1 in r5"),
        ("cmp r0, #0 | movne r4, #1 | bx lr", "in r4"),
        ("cmp r0, #0 | pushne {r0} | bx lr", "sp elsewhere"),
        ("push {r4, lr} | mov r4, r0 | bl g | pop {r3, lr} | bx r0", "in r4"),
    ],
)
def test_what_breaks_the_convention(body, why):
    judgement = judge_alone(function(f"f: {body}"))
    assert (judgement.kind, why in judgement.reason) == ("broken-frame", True), judgement.reason


@pytest.mark.parametrize(
    "text",
    [
        "f: push {r7, lr} | mov r7, sp | sub sp, r0 | bl g | mov sp, r7 | pop {r7, pc}",
        "f: ldm r0, {r4-r11, lr} | mov r0, r1 | bx lr",
        "f: ldr sp, =top | bl main | bx lr",
        "f: eor r4, r4, r0 | str r4, [r1] | eor r4, r4, r0 | bx lr",
        "f: cmp r0, #0 | pushne {r4} | movne r4, r1 | strne r4, [r0] | popne {r4} | bx lr",
        "f: cmp r0, #0 | beq 1f | push {r4} | 1: add r1, #1 | beq 2f | pop {r4} | 2: bx lr",
        "f: cmp r0, #0 | beq 1f | bl die | 1: bx lr",
        "f: push {r0, r1} | ldr r0, =g | str r0, [sp, #4] | pop {r0, pc}",
        THUMB + "f: push {r4, lr} | mov r4, r8 | push {r4} | mov r8, r0 | pop {r4} | mov r8, r4"
        " | pop {r4} | pop {r1} | bx r1",
        "add r4, r0, #1 | pop {r4, pc}",
    ],
)
def test_what_may_keep_it(text):
    assert judge_alone(function(text)).verdict == "unknown"


def test_a_call_that_may_not_return():
    text = "f: cmp r0, #0 | beq 1f | bl g | 1: bx lr"
    assert "if a call before it returns" in judge_alone(function(text)).reason
    assert judge_alone(function(text, "void g(void)")).kind == "broken-frame"


@pytest.mark.parametrize(
    ("text", "cpu", "why"),
    [
        (THUMB + "f: ldrexd r0, r1, [r2] | bx lr", "cortex-m4", "A or R profile"),
        (".cpu cortex-m0 | " + THUMB + "f: cbz r0, 1f | nop | 1: bx lr", "", "Thumb-2"),
        (THUMB + "f: cmp r0, #0 | moveq r0, r1 | bx lr", "cortex-m0", "Thumb-2"),
        (".arch armv4t | " + THUMB + "f: mov r0, r1 | bx lr", "", "ARMv6"),
        (".cpu cortex-m4 | .fpu fpv4-sp-d16 | f: vadd.f64 d0, d0, d1 | bx lr", "", "double"),
        ("f: sdiv r0, r0, r1 | bx lr", "cortex-a9", "divider"),
        ("f: strex r0, r0, [r1] | bx lr", "", "unpredictable"),
        ("f: uqrshl r0, r0 | bx lr", "cortex-m55", "unpredictable"),
        ("f: sqshll r0, r1, #3 | bx lr", "cortex-m33", "MVE"),
        ("f: umull r0, r0, r1, r2 | bx lr", "", "writes r0 twice"),
    ],
)
def test_what_its_core_cannot_execute(text, cpu, why):
    judgement = judge_alone(function(text, cpu=cpu))
    assert (judgement.kind, why in judgement.reason) == ("unencodable", True), judgement.reason


def test_the_second_side_of_a_pair_too(verdict):
    head = ".cpu cortex-m0\n.syntax unified\n.thumb\nf: {}\n bx lr\n".format
    assert (
        verdict(head("lsls r0, #24\n lsrs r0, #24"), head("ubfx r0, r0, #0, #8")).kind
        == "unencodable"
    )


SOURCE = """int g(int *, ...); void die(void) __attribute__((noreturn));
int f(int n, int a, long long b) {
  if (!a) return 0;
  if (a < 0) die();
  int big[400], some[n];
  switch (a) { case 1: a = g(big); break; case 2: a = n; break;
               case 3: return g(0); case 4: a *= b; }
  return g(some, a, b * b, (double)a) + n / a;
}"""


@pytest.mark.parametrize("compiler", ["arm-none-eabi-gcc", "clang-22 --target=arm-none-eabi"])
@pytest.mark.parametrize(
    "flags", ["-mcpu=cortex-m0 -Os", "-mcpu=arm7tdmi -mthumb -O2", "-mcpu=cortex-a7 -O0"]
)
def test_what_compilers_write_has_no_fault(compiled, compiler, flags):
    for form in ("-c", "-S"):
        faults = faults_of_listing(function(compiled(f"{compiler} {flags}", SOURCE, form)))
        assert [each.message for each in faults if not each.tolerated] == []


POSTED = {
    "a note": '00000010 <f>:\n  10:  \tadd\tlr, r1, #8   <-- "lr" is lost\n  14:  \tbx\tlr\n',
    "no address of the label": "<f>:\n  10: e281e008  add lr, r1, #8 <<<\n  14: e12fff1e bx lr\n",
    "no addresses": "<f>:\n\tadd\tlr, r1, #8  (wrong!)\n\tbeq\t<f+0x8>\n\tbx\tlr\n",
    "marks": "f:\n--> add lr, r1, #8  -- this is wrong\n    ^^^^^^ here\n    bx lr  ← crash\n",
}


@pytest.mark.parametrize("text", POSTED.values(), ids=POSTED)
def test_as_it_is_posted(text):
    read = function(text.encode())
    assert (read.name, judge_alone(read).kind) == ("f", "broken-frame")


def test_an_operand_is_not_taken_for_a_note(verdict):
    for first, second in (("#1  << 2", "#1"), ("#5  - (1)", "#5"), ("#5  --1", "#5")):
        assert not verdict(f"f: mov r0, {first}\n bx lr\n", f"f: mov r0, {second}\n bx lr\n").passed


def test_the_commands(cli, tmp_path):
    (tmp_path / "posted.txt").write_text(POSTED["a note"])
    assert "'bx lr' at line 3 returns to" in cli("check", "posted.txt", status=1).stdout
    assert "posted.txt:3: f: broken-frame" in cli("verify", "posted.txt", status=1).stdout
    (tmp_path / "f.rs").write_text("pub fn f() {}")
    assert "rustc -O --emit=llvm-ir" in cli("check", "f.rs", status=2).stderr
