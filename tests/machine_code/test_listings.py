"""Assembly as people write and paste it, and what must never pass or be blamed."""

import pytest

import ifcvt
from backend.errors import InputError

CLAMP = "f: cmp r0, #0\n bge 1f\n mov r0, #0\n1: bx lr\n"
SPELLINGS = {
    "upper case": "F:\n CMP R0, #0\n MOVLT R0, #0\n BX LR\n",
    "no label": "bic r0, r0, r0, asr #31\n",
    "comments": "f: // clamp\n cmp a1, #0 @ sign\n movlt r0, #0 ; now zero\n /* x\n */ bx lr\n",
    "separators": "f: cmp r0, #0; movlt r0, #0; mov pc, lr\n",
    "implied IT": ".syntax unified\n.thumb\nf: cmp r0, #0\n movlt r0, #0\n bx lr\n",
    "IT": "f:\n cmp r0, #0\n it lt\n movlt r0, #0\n bx lr\n",
    "divided Thumb": ".code 16\nf: mov r0, r0\n bpl .Lout\n mov r0, #0\n.Lout: bx lr\n",
    "divided ARM": "f: stmfd sp!, {r4, lr}\n movs r4, r0\n submis r0, r0, r4\n ldmfd sp!, {r4, pc}\n",
    "constants": ".equ SIGN, (1 << 5) - 1\nx .req r0\nf: bic x, x, x, asr #SIGN\n bx lr\n",
    "literal": "f: ldr r1, =0x80000000\n tst r0, r1\n ldrne r0, .L1+4\n bx lr\n.L1: .word 7, 0\n",
    "Compiler Explorer": "clamp(int):\n        bic     r0, r0, r0, asr #31\n        bx      lr\n",
    "mail": "Hi,\n\nOn Monday you wrote:\n> f:\n>   cmp r0, #0\n>   movlt r0, #0\n>   bx lr\n\nand so it goes.\n",
    "fence": "It gives\n```asm\ncmp r0, #0\nmovlt r0, #0\nbx lr\n```\nwhich is fine.\n",
    "Windows": "\ufeff" + CLAMP.replace("\n", "\r\n"),
    "objdump": "> 00008000 <f>:\n>  8000: e1c00fc0  bic r0, r0, r0, asr #31\n>  8004: e12fff1e  bx lr\n",
    "prose close by": "Hi,\nGCC gives me this:\nf:\n cmp r0, #0\n movlt r0, #0\n bx lr\nRight?\nthanks\n",
    "source too": "```c\nint f(int a) {\n  return a < 0 ? 0 : a;\n}\n```\n```\n" + CLAMP + "```\n",
    "remarks": "f:\n cmp r0, $0  # the sign\n\u2003movlt r0, #0   <-- here\n bx lr\n",
    "GDB": "Dump of assembler code for function f:\n   0x00000100 <+0>:\tcmp\tr0, #0\n"
    "=> 0x00000104 <+4>:\tbge\t0x10c <f+12>\n   0x00000108 <+8>:\tmov\tr0, #0\n"
    "   0x0000010c <+12>:\tbx\tlr\nEnd of assembler dump.\n",
    "LLDB": "a.out`f:\n 0x8000 <+0>: cmp r0, #0\n 0x8004 <+4>: movlt r0, #0\n 0x8008 <+8>: bx lr\n",
    "drawn jumps": "00008000 <f>:\n 8000:\t    2800 \tcmp r0, #0\n 8002:\t/-- da00 \tbge.n 8006 <f+0x6>\n"
    " 8004:\t|   2000 \tmovs r0, #0\n 8006:\t\\-> 4770 \tbx lr\n",
    "old llvm-objdump": "Disassembly of section .text:\n00000000 f:\n 0: 00 28 cmp r0, #0\n"
    " 2: 00 da bge #0 <f+0x6>\n 4: 00 20 movs r0, #0\n 6: 70 47 bx lr\n",
    "bare objdump": "  10: cmp r0, #0\n  12: bge.n 16 <f+0x6>\n  14: movs r0, #0\n  16: bx lr\n",
}


@pytest.mark.parametrize("text", SPELLINGS.values(), ids=SPELLINGS)
def test_spellings(verdict, text):
    assert verdict(CLAMP, text, "() -> r0").passed
    assert verdict(text, CLAMP, "() -> r0").passed
    assert verdict(text, CLAMP.replace("mov r0, #0", "mov r0, #1")).kind == "wrong-code"
    assert len(ifcvt.loads(text).functions) == 1


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("f: frobnicate r0, r1\n bx lr\n", "no ARM instruction"),
        ("f: ldr r0, .L9\n bx lr\n", "does not show"),
        ("f: mov r0, pc\n bx lr\n", "pc"),
        ("f: b 1f\n bx lr\n", "no label for 1f"),
        ("f: mov r0, #1\n .word 5\n bx lr\n", "no instruction"),
        ("f: it eq\n movne r0, #1\n bx lr\n", "IT block"),
        ("f: cbz r0, 1f\n itt eq\n moveq r0, #1\n1: moveq r1, #1\n bx lr\n", "into an IT block"),
        ("f: ldr.w r0, [pc, #4]\n bx lr\n .word 1, 2\n", "counts bytes"),
        ("f: bx lr\n mov r0, #1\n bx lr\n", "no branch leads"),
        ("f: adr r0, 1f\n1: bx lr\n", "address of a label"),
        ("00000000 <f>:\n 0: f7ff fffe bl 0x0 <f> @ imm = #-4\n 4: 4770 bx lr\n", "objdump -dr"),
        (
            "00000000 <f>:\n 0: 4800 ldr r0, [pc, #0]\n 2: 4770 bx lr\n 4: 00000000 .word 0x0\n",
            "-dr",
        ),
        ("00008000 <f>:\n 8000: 2001 movs r0, #2\n 8002: 4770 bx lr\n", "encode back"),
        ("00008000 <f>:\n 8000: d1fe beq.n 8000 <f>\n 8002: 4770 bx lr\n", "encode back"),
        ("00008000 <f>:\n 8000: d0ff beq.n 8000 <f>\n 8002: 4770 bx lr\n", "encode back"),
        (
            "00008000 <f>:\n 8000: bf18 it eq\n 8002: 4770 bxeq lr\n 8004: 4770 bx lr\n",
            "encode back",
        ),
        (
            "00008000 <f>:\n 8000: 4900 ldr r0, [pc, #0]\n 8002: 4770 bx lr\n 8004: 00000001 .word 1\n",
            "encode back",
        ),
    ],
)
def test_what_is_not_understood_does_not_even_equal_itself(verdict, text, why):
    judgement = verdict(text, text)
    assert (judgement.verdict, why in judgement.reason) == ("unknown", True), judgement.reason


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ('#include "x.h"\nf: bx lr\n', "preprocessor: assemble it"),
        (".macro m\n.endm\nf: bx lr\n", "macros"),
        ("f: bx lr\nf: bx lr\n", "defined twice"),
        (".text\nf: movl %edi, %eax\n ret\n", "not for 32-bit ARM"),
        (".text\nf: add w0, w0, w1\n ret\n", "not for 32-bit ARM"),
        (".text\n.space 1 << 40\n", "at most"),
        (".text\n", "no function"),
        ("f: cmp r0, #0\n\n[...]\n\n bx lr\n", "left out"),
        ("ENTRY(f)\n bx lr\n", "preprocessor"),
        (" AREA x, CODE\nf PROC\n BX lr\n ENDP\n", "armasm"),
        ("@@ -1,2 +1,2 @@\n-mov r0, #0\n+mov r0, #1\n bx lr\n", "a diff"),
        ("00008000 <f>:\n 8000: 2001 movs r0, #1\n movs r0, #2\n 8002: 4770 bx lr\n", "no address"),
    ],
)
def test_bad_input(text, why):
    with pytest.raises(InputError, match=why):
        ifcvt.loads(text)


def test_data_that_differs(verdict):
    reads = "f: ldr r1, =table\n ldrb r0, [r1, r0]\n bx lr\n.section .rodata\ntable: .byte 1, {}\n"
    assert verdict(reads.format(2), reads.format(2)).passed
    assert "data that differs: table" in verdict(reads.format(2), reads.format(3)).reason
    prints = 'f: ldr r0, .L1\n b puts\n.L1: .word .LC{}\n.LC{}: .asciz "{}"\n'
    assert verdict(prints.format(0, 0, "yes"), prints.format(1, 1, "yes")).passed
    assert verdict(prints.format(0, 0, "yes"), prints.format(0, 0, "no")).verdict == "unknown"
    inline = "f: adr r1, 1f\n ldr r0, [r1, r0]\n bx lr\n1: .word 1, 2, {}\n"
    assert not verdict(inline.format(3), inline.format(4)).passed


def test_results_are_assumed_or_stated(verdict):
    wide, narrow = "f: mov r0, #1\n mov r1, #0\n bx lr\n", "f: mov r0, #1\n bx lr\n"
    assert verdict(wide, narrow).kind == "wrong-code"
    assert verdict(wide, narrow).assumption == "the result is in r0, r1"
    assert "'f() -> r0', or '-> r0, r1'" in verdict(narrow, wide).reason
    assert verdict(narrow, wide, "long long f(void)").kind == "wrong-code"
    assert verdict(wide, narrow, "f() -> r0").passed
    assert not verdict(wide, narrow, "int f()").assumption
    floats = "f: vadd.f32 s0, s0, s{}\n bx lr\n"
    assert verdict(floats.format(1), floats.format(2)).kind == "wrong-code"


def test_arguments_are_assumed_or_stated(verdict):
    call = "f: push {{r4, lr}}\n {}\n bl g\n pop {{r4, pc}}\n".format
    assert verdict(call("mov r1, #1"), call("mov r1, #2")).kind == "wrong-code"
    assert verdict(call("mov r1, #1"), call("mov r1, #2"), "g(r0) -> r0").passed
    passes_on, spoils = call("add r0, r0, #2"), call("mov r1, #2\n add r0, r0, r1")
    assert "--signature" in verdict(passes_on, spoils).reason
    assert verdict(passes_on, spoils, "int g(int, int)").kind == "wrong-code"
    assert verdict(passes_on, spoils, "int g(int)").passed
    assert not verdict("f: mov r7, #1\n svc 0\n bx lr\n", "f: svc 0\n mov r7, #1\n bx lr\n").passed


def test_a_value_that_a_known_callee_leaves_alone(verdict):
    keeps = "f: push {{r4, lr}}\n add r3, r0, #{}\n bl g\n add r0, r0, r3\n pop {{r4, pc}}\ng: {}\n bx lr\n"
    assert (
        verdict(keeps.format(1, "mov r0, #1"), keeps.format(2, "mov r0, #1")).kind == "wrong-code"
    )
    assert not verdict(
        keeps.format(1, "mov r0, #1"), keeps.format(1, "mov r3, #1\n mov r0, r3")
    ).passed


def test_overlap_is_unknown_unless_the_pointer_is_one(verdict):
    first, second = (
        "f: ldr r2, [r0]\n str r3, [{0}]\n mov r0, r2\n",
        "f: str r3, [{0}]\n ldr r0, [r0]\n",
    )
    judgement = verdict(first.format("r1"), second.format("r1"), "int f()")
    assert (judgement.verdict, "overlap" in judgement.reason) == ("unknown", True)
    assert judgement.witness.differences
    assert verdict(first.format("r0"), second.format("r0")).kind == "wrong-code"


def test_frames_that_are_laid_out_differently(verdict):
    local = "f: push {{lr}}\n sub sp, #{0}\n mov r0, sp\n bl g\n ldr r0, [sp]\n add sp, #{0}\n pop {{pc}}\n"
    assert verdict(local.format(4), local.format(12)).verdict == "unknown"


def test_a_call_that_may_not_return(verdict):
    head = "f: cmp r0, #1\n beq 1f\n bgt 2f\n push {r4, lr}\n bl die\n"
    one, two = "1: mov r0, #5\n bx lr\n", "2: mov r0, #6\n bx lr\n"
    assert "only if die returns" in verdict(head + one + two, head + two + one).reason
    assert verdict(head + one + two, head + two + one, "die() -> noreturn").passed


def test_ways_to_return(verdict):
    plain, saving = (
        "f: add r0, r0, #1\n bx lr\n",
        "f: push {lr}\n mov lr, #1\n add r0, lr\n pop {pc}\n",
    )
    assert verdict(plain, saving).passed and verdict(saving, plain).passed
    for tail, call in (("b g", "bl g"), ("bx r3", "blx r3")):
        judgement = verdict(f"f: {tail}\n", f"f: push {{r4, lr}}\n {call}\n pop {{r4, pc}}\n")
        assert not judgement.kind
    by_hand = "f: push {r4, lr}\n mov lr, pc\n bx r3\n pop {r4, pc}\n"
    assert verdict(by_hand, by_hand.replace("mov lr, pc\n bx", "blx")).passed
    assert verdict("f: b g\n", "f: push {r4, lr}\n bl h\n pop {r4, pc}\n").kind == "wrong-code"


def test_labels_that_may_begin_a_function(verdict):
    split = "f: push {{r4, lr}}\n mov r4, #{}\n bl g\nafter: mov r0, r4\n pop {{r4, pc}}\n".format
    assert not verdict(split(1), split(2)).passed
    flags = "f: cmp r0, #{}\n b g\n.global g\ng: moveq r0, #7\n bx lr\n".format
    assert not verdict(flags(1), flags(2)).passed


@pytest.mark.parametrize("line", ["clrex", "msr cpsr_c, r0", "SAVE_ALL"])
def test_a_lone_line_is_not_taken_for_prose(verdict, line):
    assert not verdict("f:\n\nbx lr\n", f"f:\n\n{line}\n\nbx lr\n").passed


def test_an_instruction_above_the_first_label_is_not_taken_for_prose(verdict):
    text = "mcr p15, 0, r{}, c7, c5, 0\nloop: subs r2, #1\n bne loop\n".format
    assert not verdict(text(0), text(1)).passed


def test_nothing_after_the_end_counts(verdict):
    assert verdict("f: mov r0, #1\n.end\n mov r0, #2\n", "f: mov r0, #1\n").passed


def test_a_function_that_calls_itself_by_another_name(verdict):
    text = "{0}: push {{r4, lr}}\n subs r0, #1\n blne {0}\n pop {{r4, pc}}\n".format
    assert "calls itself" in verdict(text("f"), text("g")).reason


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("str r0, [r1]\n str r2, [r1]", "str r2, [r1]", "unknown"),
        ("str r3, [r1, #4]\n str r2, [r1]", "stm r1, {r2, r3}", "unknown"),
        ("ldr r0, [r1]", "ldr r0, [r1]\n ldr r0, [r1]", "unknown"),
        ("add r1, r1, #4\n str r2, [r1]", "str r2, [r1, #4]", "proved"),
        ("ldr r0, [r1]", "ldr r0, [r1, #4]", "miscompiled"),
    ],
)
def test_accesses_to_what_may_be_a_device(verdict, before, after, expected):
    for address in (
        "ldr r1, =0x40001000",
        "movw r1, #0xed00\n movt r1, #0xe000",
        "mov r1, #0x80\n lsl r1, r1, #23",
        "mov r1, #0x3f000000",
        "add r1, r0, #0x40000000\n bic r1, r1, #3",
    ):
        sides = (f"f: {address}\n {each}\n bx lr\n" for each in (before, after))
        assert verdict(*sides, "int f()").verdict == expected
