"""Right code that few programs make. The fuzzer once raised an alarm on each of these."""

import subprocess
from pathlib import Path

import pytest

from tests.support import mir

SWITCH = """
void g(int);
int f(int n, int *p) {
  switch (n) { case 0: g(1); case 1: *p = 2; break; case 2: g(5); case 3: p[1] = 9; break;
               case 4: p[2] = n; g(7); }
  return *p;
}
"""
CASES = {
    "a fast interrupt's own registers": (
        """
        extern int v[];
        __attribute__((interrupt("FIQ"))) void f(void) { v[0] = (int)__builtin_frame_address(0); }
        """,
        "-mcpu=cortex-a7 -marm",
    ),
    "a computed goto in a handler": (
        """
        extern volatile int v; extern void *volatile to;
        __attribute__((interrupt("IRQ"))) void f(void) {
          a: to = &&a; if (v) goto *to; b: to = &&b;
        }
        """,
        "-mcpu=cortex-a7 -marm",
    ),
    "an alloca of no bytes": (
        """
        void g(void *), h(int);
        void f(int a, int b, int c, int d) {
          g(__builtin_alloca(a & 8)); h(b); h(c); h(d);
        }
        """,
        "-mcpu=cortex-m0 -Os",
    ),
    "saves that are aligned for NEON": (
        """
        void g(int *);
        double f(double a, double b) { int n; a *= b; g(&n); b += a; g(&n); return a / b; }
        """,
        "--target=armv7-apple-ios -mcpu=cortex-a8",
    ),
    "a far branch before a return by bx": (
        'void f(int n) { if (n) asm volatile(".space 4000"); }',
        "-mcpu=arm7tdmi -mthumb",
    ),
    "a guard that Thumb-1 reaches through the GOT": (
        SWITCH,
        "-mcpu=cortex-m0 -fPIC -fstack-protector-all",
    ),
    "a pointer in a constant that is made from a number": (
        "struct s { void *p; int n; }; void g(struct s *); void f(void) { struct s a; g(&a); }",
        "-mcpu=cortex-r5 -O0 -ftrivial-auto-var-init=pattern",
    ),
    "a stop for the debugger": (
        "int f(int *p, int c) { int x = *p * c; __builtin_debugtrap(); return x; }",
        "-mcpu=cortex-m7",
    ),
    "the thread pointer": (
        "int f(void) { return ((int *)__builtin_thread_pointer())[3]; }",
        "-mcpu=cortex-a7 -mtp=cp15",
    ),
    "a big-endian jump table": (SWITCH, "-mcpu=cortex-m0 -mbig-endian -fropi"),
    "counters that share a name with their group": (
        SWITCH,
        "-mcpu=cortex-m4 -fprofile-instr-generate",
    ),
    "a jump table's address by bytes": (SWITCH, "-mcpu=cortex-m0 -mexecute-only"),
}


@pytest.mark.parametrize("case", CASES)
def test_it_is_proved_and_runs_agree(check, clang, case):
    source, flags = CASES[case]
    Path("f.c").write_text(source)
    words = "--llc", clang.llc, "-v", "--runs", 30, "--", "--target=arm-none-eabi", *flags.split()
    assert check("f.c", *words).rows[0]["kind"] is None
    (row,) = check("f.c", "--from", "allocated", *words).rows
    assert ({each["verdict"] for each in row["steps"]}, row["notes"]) == (
        {"proved", "unchanged"},
        [],
    )


def test_signed_functions_share_outlined_code(check, clang):
    body = "{ g(1, 2, 3, 4); g(5, 6, 7, 8); g(9, 1, 2, 3); return n + 1; }"
    functions = "".join(f"int f{number}(int n) {body}\n" for number in range(4))
    Path("f.c").write_text("void g(int, int, int, int);\n" + functions)
    flags = "--target=arm-none-eabi -mcpu=cortex-m85 -Oz -mbranch-protection=standard".split()
    done = check("f.c", "--llc", clang.llc, "--", *flags)
    assert {(each["verdict"], len(each["steps"])) for each in done.rows} == {("proved", 1)}


def test_a_guard_behind_the_thread_pointer_is_no_fault(check, clang):
    Path("f.c").write_text("void f(int *p) { *p = 1; }")
    flags = "-fstack-protector-all -mtp=cp15 -mstack-protector-guard=tls".split()
    done = check("f.c", "--llc", clang.llc, "--", *flags, "-mstack-protector-guard-offset=8")
    assert (done.status in (0, 125), done.rows[0]["kind"]) == (True, None)


def test_a_jump_with_nowhere_to_go_needs_no_epilogue(check, llvm):
    keys = (
        "frameInfo: { isCalleeSavedInfoValid: false }\nstack: [{ id: 0, size: 8, alignment: 16 }]"
    )
    code = mir("t2STRi12 $r0, %stack.0, 0, AL\ntBRIND $r0, AL").replace(
        "bb.0:", "bb.0:\n    liveins: $r0"
    )
    Path("f.mir").write_text(code.replace("body:", f"tracksRegLiveness: true\n{keys}\nbody:"))
    words = "--llc", llvm("22").llc, "--stage", "prologepilog", "--triple", "thumbv7m-none-eabi"
    assert check("f.mir", *words).status == 0


@pytest.mark.parametrize("marks", [0, 1], ids=["pure", "volatile"])
def test_only_asm_with_effects_must_keep_its_place(check, marks):
    lines = [f'INLINEASM &"clz $0, $0", {marks}, 10, def $r0, 9, $r0', "STRi12 $r1, $r2, 0, AL"]
    for name, code in (("a.mir", lines), ("b.mir", lines[::-1])):
        Path(name).write_text(mir("\n".join([*code, "BX_RET AL, implicit $r0"])))
    assert check("a.mir", "b.mir").rows[0]["kind"] == ("wrong-code" if marks else None)


@pytest.mark.parametrize(
    ("flags", "source"),
    [
        (
            "-mcpu=cortex-r5 -mfloat-abi=hard",  # which has no d16
            '__attribute__((interrupt_save_fp("IRQ"))) void f(void) { g(1); }',
        ),
        (
            "-mcpu=cortex-m85 -mbranch-protection=standard",
            'int f(int a) { asm goto("b %l0" :::: out); return g(a); out: return a + 1; }',
        ),
    ],
)
def test_a_handler_on_a_small_fpu_and_a_label_with_no_landing(check, llvm, flags, source):
    Path("f.c").write_text("int g(int);\n" + source)
    words = "--llc", llvm("22").llc, "--", "--target=arm-none-eabi", *flags.split()
    assert check("f.c", *words).rows[0]["kind"] is None
    done = check("f.c", "--from", "allocated", *words)
    assert (done.verdicts, done.rows[0]["notes"]) == (["proved"], [])


@pytest.mark.parametrize("mode", ["-marm", "-mthumb"])
@pytest.mark.parametrize("offset", [1296, 1300])
def test_a_stack_guard_that_is_the_threads_own(check, clang, mode, offset):
    Path("f.c").write_text("void g(int *); void f(void) { int a[9]; g(a); }")
    flags = "-O2 -mtp=cp15 -fstack-protector-all -mstack-protector-guard=tls"
    command = [clang.clang, "--target=armv7a-linux-gnueabihf", mode, *flags.split(), "-S", "f.c"]
    command += ["-mstack-protector-guard-offset=1296", "-o", "-", "-mllvm"]
    for side in ("before", "after"):
        text = subprocess.check_output([*command, f"-stop-{side}=postrapseudos"], text=True)
        Path(f"{side}.mir").write_text(text.replace(", 1296, ", f", {offset}, "))
    assert check("before.mir", "after.mir").verdicts == [
        "proved" if offset == 1296 else "miscompiled"
    ]


SPILLS = {
    "VSTMDIA": (
        """
        #include <arm_neon.h>
        void g(void);
        void f(uint8_t *p) {
          uint8x8x3_t v = vld3_u8(p);
          asm volatile("" ::: "q4", "q5", "q6", "q7");
          g();
          vst3_u8(p, v);
        }
        """,
        "-mcpu=cortex-a7 -mfloat-abi=softfp -mfpu=neon -mabi=apcs-gnu -ffreestanding",
    ),
    "STMIA": (
        """
        void f(long long x) {
          asm volatile("" : "+r"(x));
          asm volatile("" ::: "r0", "r2", "r4", "r6", "r8", "r10", "r12");
          asm volatile("" :: "r"(x));
        }
        """,
        "-mcpu=arm7tdmi",
    ),
}


@pytest.mark.parametrize("opcode", SPILLS)
def test_a_spill_of_several_registers(check, clang, opcode):
    source, flags = SPILLS[opcode]
    Path("f.c").write_text(source)
    flags = ["--target=arm-none-eabi", "-O2", *flags.split()]
    command = [clang.clang, *flags, "-S", "f.c", "-o", "-", "-mllvm", "-stop-before=prologepilog"]
    assert f" {opcode} %stack" in subprocess.check_output(command, text=True)
    words = "--llc", clang.llc, "--from", "allocated", "--runs", 10
    assert check("f.c", *words, "--", *flags).verdicts == ["proved"]


def test_a_promise_that_only_outlined_code_makes_is_only_a_note(check, llvm):
    functions = (
        f"""define i32 @f{at}(i32 %a, i32 %b) minsize nounwind {{
          %c = add {flag} i32 %a, 1000
          %d = xor i32 %c, 4080
          %e = mul i32 %d, %b
          %r = or i32 %e, 65280
          ret i32 %r
        }}"""
        for at, flag in enumerate(["nuw", "", ""])
    )
    Path("f.ll").write_text("\n".join(['target triple = "thumbv7m-none-eabi"', *functions]))
    done = check("f.ll", "--llc", llvm("22").llc, "--from", "allocated", "--", "-mcpu=cortex-m3")
    assert done.verdicts == ["proved"] * 3
    assert "gained 'nuw'" in str(done.rows[1]["notes"])
