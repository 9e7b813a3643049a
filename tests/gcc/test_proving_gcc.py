"""GCC's code is proved from its RTL to its bytes, and a change to either is seen."""

import json
import shutil
import subprocess

import pytest

from tests.support import GALLERY, ROOT

GCC = "arm-none-eabi-gcc"
FEATURES, EXCEPTIONS = (ROOT / "fixtures/gcc" / each for each in ("features.c", "exceptions.cpp"))
GET = "int get(int x) { return x > 3 ? x + 85 : 1; }"
GLOBAL = 'register int v asm("r9"); void g(void);'
UNION = "union u { int a; short b; }; struct s { union u u; };"
EXITS_IN_THE_MIDDLE = """void g(void *); int get(int a, int *p, int i) {
  for (int n = i; n > 0; n--) {
    p[i & 7] = __builtin_expect(i + a <= p[1], 0);
    if (__builtin_expect(i - a > a, 0)) { g(__builtin_alloca(i)); return 1; }
  }
  return 2; }"""
SHARES_A_STORE = """extern volatile int device; extern int plain, g(int);
  int get(int k, int x) { if (k > 3) { g(1); device = x; } else { g(2); plain = x; }
    return g(3) + 1; }"""
M55 = "-mcpu=cortex-m55 -mfloat-abi=hard"
TRIPLES = "void get(int *restrict p, short *q, unsigned n) { while (n--) *p++ = *q++ * 3 - 1; }"
PASSES_ON = "int g(); int get(int a, int b, int c, int d, int e) { return g(a, b, c, d, 1, e); }"


@pytest.fixture
def check(cli, programs, tmp_path):
    """The results by function. `edit` is a script for sed, which changes the assembler's input."""

    def run(source, flags, *options, edit="", gcc=GCC):
        programs(gcc)
        if isinstance(source, str):
            (tmp_path / "a.c").write_text(source)
            source = "a.c"
        if edit:
            (tmp_path / "edit").write_text(edit)
            editing = f'for a; do case $a in *.s) sed -i -E -f {tmp_path}/edit "$a";; esac; done'
            script(tmp_path / "as", f'{editing}\nexec arm-none-eabi-as "$@"')
            flags += f" -B{tmp_path}"
        done = cli("check", source, "--gcc", gcc, "--json", "-j1", *options, "--", *flags.split())
        return {each["function"]: each for each in map(json.loads, done.stdout.splitlines())}

    return run


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return str(path)


def unproved(results):
    assert results
    passing = ("proved", "unchanged")
    return {name: e["reason"] for name, e in results.items() if e["verdict"] not in passing}


@pytest.mark.parametrize(
    "flags",
    [
        "-mcpu=cortex-m4 -mfloat-abi=hard -Os -g",
        "-mcpu=cortex-m33 -O2 -mbig-endian -fstack-protector-strong",
        "-mcpu=cortex-r5 -marm -mfloat-abi=hard -O2 -fPIC",
    ],
)
def test_features(check, flags):
    assert unproved(check(FEATURES, flags)) == {}


@pytest.mark.parametrize(
    ("body", "state", "edit", "cores"),
    [
        ("a + 1", "arm", r"s/bx\s+lr/mov pc, lr/", "arm7tdmi cortex-a7"),
        ("p(a)", "arm", r"s/bx\s+(r[0-3])/mov pc, \1/", "arm926ej-s cortex-a7"),
        ("p(a) + 1", "arm", r"s/blx\s+(r.)/mov lr, pc; mov pc, \1/", "arm926ej-s cortex-a7"),
        ("f(a, 0) / a", "thumb", r"/pop\s+\{r1\}/d; s/bx\s+r1/pop {pc}/", "arm7tdmi arm926ej-s"),
    ],
)
def test_a_jump_that_may_not_change_the_instruction_set(check, body, state, edit, cores):
    source = f"int f(int a, int (*p)(int)) {{ return {body}; }}"
    old, new = (f"-mcpu={each} -m{state} -O2" for each in cores.split())
    assert unproved(check(source, old)) == unproved(check(source, new, edit=edit)) == {}
    assert "cannot switch" in unproved(check(source, old, edit=edit))["f"]


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        ("/movw/d; s/movt\t(r.).*/ldr \\1, =a/", "may only be executed"),
        (r"s/bl\tg/.reloc ., R_ARM_CALL, g; .inst.w 0xf7fffffe/", "another kind of instruction"),
    ],
)
def test_what_the_object_says_of_its_code(check, edit, reason):
    source = "extern int a; int g(int); int get(void) { return g(a) + 1; }"
    assert unproved(check(source, "-mcpu=cortex-m4 -mpure-code")) == {}
    assert reason in unproved(check(source, "-mcpu=cortex-m4 -mpure-code", edit=edit))["get"]


def test_features_for_thumb_1_and_an_array_that_is_read_after_it_is_freed(check):
    """GCC 12.2 puts `mov sp, r7` above the load, where an interrupt can overwrite the array."""
    ((name, reason),) = unproved(check(FEATURES, "-mcpu=cortex-m0plus -Os")).items()
    assert (name, reason.partition(":")[0]) == ("grows", "sched2")
    assert "interrupt" in reason


@pytest.mark.parametrize(
    ("source", "flags"),
    [
        (GET, "-mcpu=arm926ej-s -mthumb -pipe"),
        (
            "extern int a[]; int get(void) { return a[70] + 0x12345; }",
            "-mcpu=cortex-m0 -mpure-code",
        ),
        ("long long get(long long a, int n) { return (a >> 3) + (a << n) + (n > 2); }", M55),
        ("__thread int t; int get(int *p) { return *p * p[1] + t; }", "-mcpu=cortex-a9 -mtp=cp15"),
        pytest.param(
            f"int {'g' * 300}a(int x) {{ return x; }} void {'g' * 300}b() {{}}", "", id="long"
        ),
        (SHARES_A_STORE, "-mcpu=cortex-m4 -Os"),
        (
            "__attribute__((noipa)) void stops(void) { for (;;); }"
            "int get(int x) { if (x) stops(); return 2 * x; }",
            "-mcpu=cortex-m4 -Os",
        ),
        (TRIPLES, M55),
        (TRIPLES, "-mcpu=cortex-a7 -mfpu=neon -mfloat-abi=hard -O3"),
        ('void get(volatile int *p) { while (*p) asm("nop"); }', "-mcpu=cortex-m0 -O0"),
        ("extern __thread int t; static int s; int get(void) { return t + s++; }", "-fPIC"),
        ('void get(int x) { asm volatile("msr psp, %0" :: "r"(x)); }', "-mcpu=cortex-m4"),
        (EXITS_IN_THE_MIDDLE, "-mcpu=cortex-r5 -O3 -funroll-loops"),
        (EXITS_IN_THE_MIDDLE, "-mcpu=cortex-r5 -O3 -funroll-loops -fexceptions"),
        ('void get(void) { asm volatile("movs r5, #1" ::: "r5"); }', "-mcpu=cortex-m4 -ffixed-r5"),
        ('void get(void) { asm volatile("mov r8, r0" ::: "r8"); }', "-mcpu=cortex-m0 -Os"),
        ('register int g asm("r9"); void get(int x) { g = x; }', "-mcpu=cortex-m4"),
        (GLOBAL + "int get(int x) { v = x; g(); return v / x; }", "-mcpu=cortex-m0"),
        (GLOBAL + "int get(int x) { v = x; g(); return v; }", "-mcpu=cortex-m4 -O0"),
        ('const char *get(int x) { return x ? "ab" + 1 : "cd" + 2; }', "-mcpu=cortex-m4"),
        ("struct S { int x; S() : x(1) {} }; int get() { return S().x; }", "-xc++ -O0"),
        (
            'int g(void); int get(int x) { asm("push {r4}; movs r4, #1; pop {r4}");'
            "return g() + x; }",
            "-mcpu=cortex-m4",
        ),
        ('int v; void get(void) { v = 1; asm("nop"); v = 2; }', "-mcpu=cortex-m4"),
        (
            "float v; void g(void); __attribute__((interrupt)) void get(void) { v *= v; g(); }",
            "-mcpu=cortex-a7 -mfloat-abi=hard",
        ),
    ],
)
def test_corners(check, source, flags):
    assert unproved(check(source, flags)) == {}


def test_dead_stores_to_the_frame_are_no_fault(check):
    source = "typedef struct { int x[17]; } big; void g(void); void get(big b) { g(); }"
    found = check(source, "-mcpu=cortex-m0 -O2")["get"]
    assert found["verdict"] == "proved" or "which of its variables" in found["reason"]


def test_a_volatile_access_may_cross_a_pure_call(check):
    source = """static __attribute__((noinline)) int leaf(int x) { return x * x + 1; }
      int get(int x, volatile int *p) { x = leaf(x); *p; return leaf(x) == 200 ? 3 : x; }"""
    found = check(source, "-mcpu=cortex-m4 -Os")["get"]
    assert (found["verdict"], "past a call of a pure" in found["reason"]) == ("unknown", True)


def test_a_register_may_be_kept_across_a_callee_that_we_cannot_read(check):
    source = """struct w { int a, b; struct w *next; };
      static __attribute__((noinline)) struct w *top(struct w *p) {
        if (p->next && p->next->b) asm volatile(".short 0xde02");
        return p->next;
      }
      void g(struct w *, struct w *, int);
      void get(struct w *p, struct w *q) { struct w *t = top(p); g(t, p, q->b); g(q, t, 1); }"""
    found = check(source, "-mcpu=cortex-m4 -Os")["get"]
    assert (found["verdict"], "across top" in found["reason"]) == ("unknown", True)


def test_a_volatile_load_may_be_merged_with_a_plain_one(check):
    source = """int g(int *, int *); void h(int *);
      int get(int *p) {
        int s = 0, r = g(p, &s);
        if (__builtin_expect(r, 0)) *p &= ~1;
        else { if (*(volatile int *)p & 32) h(&s); if (s) h(p); }
        return r;
      }"""
    assert check(source, "-mcpu=cortex-m4 -Os -fstack-protector-strong")["get"]["kind"] is None


@pytest.mark.parametrize("option", ["-pg", "-fzero-call-used-regs=used"])
def test_what_an_option_adds_late_is_no_fault(check, option):
    found = check("int get(int *p) { return p[0] * p[1]; }", f"-mcpu=cortex-m4 {option}")["get"]
    assert (found["verdict"], " adds " in found["reason"]) == ("unknown", True)


def test_a_probe_of_the_stack_is_no_fault(check):
    found = check("int g(void); int get(void) { return g() + 1; }", "-fstack-clash-protection")
    assert (found["get"]["verdict"], "probe" in found["get"]["reason"].lower()) == ("unknown", True)


def test_a_second_release(check):
    assert unproved(check(FEATURES, "-marm -fno-pie", gcc="arm-linux-gnueabihf-gcc-11")) == {}


def test_a_lost_landing_pad(check):
    assert unproved(check(EXCEPTIONS, "-mcpu=cortex-m4")) == {}
    lost = check(EXCEPTIONS, "-mcpu=cortex-m4", edit=r"s/\.uleb128 \.L[0-9]+-\.LFB0/.uleb128 0/")
    assert [*unproved(lost)] == ["catches"]


@pytest.mark.parametrize(
    ("rest", "edit"),
    [
        ("{ g(); D d; g2(); }", r"s/\.uleb128 \.LEHE0-\.LEHB0/.uleb128 0/"),
        ("noexcept { g(); }", r"/\.personality|\.handlerdata|\.uleb128|\.byte/d"),
    ],
)
def test_whether_an_exception_gets_out(check, rest, edit):
    source = f'struct D {{ ~D(); }}; void g(), g2(); extern "C" void get() {rest}'
    assert unproved(check(source, "-mcpu=cortex-m4 -xc++")) == {}
    assert "an exception from" in unproved(check(source, "-mcpu=cortex-m4 -xc++", edit=edit))["get"]


@pytest.mark.parametrize(
    ("source", "edit"),
    [
        (GET, "s/#85/#86/"),
        ("int g(void); int get(int x) { return g() + x; }", "/push|pop/s/r4/r5/"),
        ("int g(int); int get(int x) { return g(x); }", "s/push.*/nop/"),
        (PASSES_ON, r"/str/s/sp, #4/sp, #8/"),
        ("void g(int *); int get(int y) { int x; g(&x); return x + 85; }", "s/#85/#86/"),
        ("void g(int, int); void get(void) { g(1, 85); }", "s/#85/#86/"),
    ],
)
def test_wrong_bytes(check, source, edit):
    found = check(source, "-mcpu=cortex-m0 -Os", edit=edit)["get"]
    assert found["verdict"] == "miscompiled"
    assert [e["passes"] for e in found["steps"] if e["verdict"] == "miscompiled"] == [["final"]]


@pytest.mark.parametrize(
    ("source", "flags", "edit"),
    [
        (TRIPLES, M55, r"s/dls\s+lr, r2/dls lr, r1/"),
        ("long long get(long long a) { return a >> 3; }", M55, "s/asrl/lsrl/"),
        ("int a, b; int get(void) { return a; }", "-fPIC", "s/a[(]GOT/b(GOT/"),
        (
            "int a, b; int get(void) { return a; }",
            "-mcpu=cortex-m0 -mpure-code",
            "s/lower8_15/lower0_7/",
        ),
        (
            "void g(char *); void get(void) { char a[9]; g(a); }",
            "-fstack-protector",
            "s/eors/ands/",
        ),
    ],
)
def test_wrong_bytes_of_other_kinds(check, source, flags, edit):
    assert check(source, flags, edit=edit)["get"]["verdict"] == "miscompiled"


@pytest.mark.parametrize(
    ("body", "edit"),
    [
        ("v = 85; g(); v = 2; return 0;", "s/#85/#86/"),
        ("v = 85; g(); return v;", "s/r0, r9/r0, #85/"),
    ],
)
def test_a_callee_reads_and_writes_global_registers(check, body, edit):
    found = check(f"{GLOBAL} int get(void) {{ {body} }}", "-mcpu=cortex-m4", edit=edit)
    assert found["get"]["verdict"] == "miscompiled"


@pytest.mark.parametrize(
    ("source", "may_cross"),
    [
        ("int get(int *p, short *q, int x) { *p = x; return *q; }", True),
        ("struct s { int a, b; }; int get(struct s *p, struct s *q, int x) { p->a = x; "
         "return q->b; }", True),
        (UNION + "int get(union u *p, union u *q, int x) { p->a = x; return q->b; }", False),
        (UNION + "int get(struct s *p, struct s *q, int x) { p->u.a = x; return q->u.b; }", False),
        (UNION + "int get(union u *p, short *q, int x) { p->b = x; return *q; }", False),
        ("int get(int *restrict p, int *q, int x) { *p = x; return *q; }", True),
        ("struct s { char a; int b; }; int get(struct s *p, struct s *q, int x) { p->a = x; "
         "return q->b; }", True),
        ("struct __attribute__((may_alias)) s { int a, b; }; int get(struct s *p, struct s *q, "
         "int x) { p->a = x; return q->b; }", False),
        ("int get(int *p, int *q, int x) { *p = x; return *q; }", False),
        ('int a[4]; extern int b[4] __attribute__((alias("a")));'
         "int get(int i, int j, int x) { a[i] = x; return b[j]; }", False),
    ],
)  # fmt: skip
def test_a_load_moved_above_a_store(check, source, may_cross):
    edit = r"/\tstr/{h;d}; /\tldr\w*\tr0/{s/r0/ip/;G;s/$/\nmov r0, ip/}"
    verdict = check(source, "-mcpu=cortex-m4 -fno-schedule-insns", edit=edit)["get"]["verdict"]
    assert verdict == ("proved" if may_cross else "unknown")


@pytest.mark.parametrize("first", ["*p = x", "x = *p"])
def test_a_store_may_give_memory_a_new_type(check, first):
    source = f"int get(int *p, short *q, int x, int y) {{ {first}; *q = y; return x; }}"
    edit = r"/\t(ldr|str)\t/{h;d}; /\tstrh/G"
    flags = "-mcpu=cortex-m4 -fno-schedule-insns -fno-schedule-insns2"
    assert check(source, flags, edit=edit)["get"]["verdict"] == "unknown"


@pytest.mark.parametrize(
    ("edit", "leaking"),
    [
        ("", []),
        (r"/mov\s+r2, (lr|r4)/d", ["calls", "entered"]),
        (r"/vmov.f32\s+s3,/d", ["calls", "entered"]),
        ("s/#65376/#65377/", ["entered"]),
        ("s/bxns/bx/", ["entered"]),
    ],
)
def test_secure_code_must_clear_its_registers(check, edit, leaking):
    source = """int g(int); typedef int __attribute__((cmse_nonsecure_call)) other(int);
      int __attribute__((cmse_nonsecure_entry)) entered(int x) { return g(x) + 1; }
      int calls(other *f, int x) { return f(g(x)) + x; }"""
    flags = "-mcpu=cortex-m33 -mfloat-abi=hard -mcmse"
    found = unproved(check(source, flags, "--stage", "final", edit=edit))
    assert sorted(found) == leaking, found


@pytest.mark.parametrize("edit", ["", r"/\tands?\t/d"])
def test_padding_that_secure_code_must_clear(check, edit):
    source = """typedef struct { char a; short b; } S; S v;
      typedef int __attribute__((cmse_nonsecure_call)) other(S);
      S __attribute__((cmse_nonsecure_entry)) entered(void) { return v; }
      S *__attribute__((cmse_nonsecure_entry)) points(void) { return &v; }
      int calls(other *f) { return f(v) + 1; }"""
    found = unproved(check(source, "-mcpu=cortex-m33 -mcmse", edit=edit))
    assert sorted(found) == ["calls", "entered"]
    assert all("padding" in each for each in found.values())


def test_a_repeated_volatile_access(check):
    for body, access in (("return *p;", "ldr"), ("*p = 1; return 0;", "str")):
        edit = rf"/\t{access}\t/{{h;s/\tldr\tr0/\tldr\tr1/;G}}"
        assert unproved(check(f"int get(volatile int *p) {{ {body} }}", "-O2", edit=edit))


def test_a_lost_loop_of_volatile_loads(check):
    source = "void get(volatile int *p) { for (int i = 0; i < 4; i++) *p; }"
    flags = "-mcpu=cortex-m4 -O1 --param=max-completely-peel-times=0"
    found = check(source, flags, edit=r"/\t(ldr|bne)\t/d")["get"]
    assert found["verdict"] not in ("proved", "unchanged")
    assert "contradicts the proof" not in found["reason"]


def test_a_lost_volatile_load(check):
    assert unproved(check("void get(volatile int *p) { p[1]; }", "-O2", edit="s/ldr.*/nop/"))


@pytest.mark.parametrize(
    ("source", "flags", "edit"),
    [
        ('void get(int *p) { asm volatile("ldr r3, [%0]" :: "r"(p) : "r3"); }', "", "s/ldr/@/"),
        (
            'void get(int *p) { asm volatile("nop; str r1, [%0]; str r2, [%0]" :: "r"(p)); }',
            "",
            r"s/str r1, \[r0\];//",
        ),
        (
            '__attribute__((naked)) void get(void) { asm("mrs r0, msp; b g"); }',
            "",
            "s/mrs r0, msp/sub sp, #8; &; add sp, #8/",
        ),
        (
            "int g(int x) { return x + 1; } int get(int x, int y) { return g(x) + y; }",
            "-fPIC",
            "/mov|add/s/r4/r2/",
        ),
    ],
    ids=["a load in asm", "a store in asm", "sp when naked", "an interposable callee"],
)
def test_what_only_the_world_outside_can_see(check, source, flags, edit):
    assert unproved(check(source, f"-mcpu=cortex-m4 {flags}")) == {}
    assert "get" in unproved(check(source, f"-mcpu=cortex-m4 {flags}", edit=edit))


@pytest.mark.parametrize(
    ("declared", "flags", "register"),
    [
        ("", "-ffixed-r2", "r2"),
        ("", "-ffixed-v6", "r9"),
        ("", "-ffixed-ip -ffixed-r2 -fcall-used-r2", "r12"),
        (GLOBAL, "", "r9"),
        ('register int v asm("r2");', "-O0", "r2"),
    ],
)
def test_a_reserved_register_is_not_even_borrowed(check, declared, flags, register):
    source, flags = declared + GET, f"-mcpu=cortex-m4 {flags}"
    edit = rf"/^get:/a mov r1, {register}; mov {register}, #1; mov {register}, r1"
    assert unproved(check(source, flags)) == {}
    assert f"{register}, which is reserved" in unproved(check(source, flags, edit=edit))["get"]


@pytest.mark.parametrize(
    ("body", "core", "edit"),
    [
        ("g(&a); g(&b);", "m4", r"/\.set\t.LANCHOR/s/0$/4/"),
        ("g(&a); g(&b);", "m0", r"/\.set\t.LANCHOR/a .space 4"),
        ("a = b;", "m0", "s/^a:/c:/; s/^b:/a:/; s/^c:/b:/"),
        ("a = b;", "m4", r"/\.word\t[12]$/a .space 4"),
        ("g(&a); g(&b);", "m4", r"/\.word\t[12]$/a .space 4"),
    ],
)
def test_variables_that_are_not_where_their_anchor_says(check, body, core, edit):
    source = f"""int a = 1, b = 2; void g(int *); void get(void) {{ {body} }}
      __attribute__((optimize("O0"))) void plain(void) {{ static int before = 3; g(&before); }}"""
    assert unproved(check(source, f"-mcpu=cortex-{core}")) == {}
    assert [*unproved(check(source, f"-mcpu=cortex-{core}", edit=edit))] == ["get"]


@pytest.mark.parametrize(
    ("kind", "flags"),
    [("", "-mno-pic-data-is-text-relative"), ("__thread", "-ftls-model=initial-exec")],
)
def test_entries_of_static_symbols_in_the_global_offset_table(check, kind, flags):
    source = f"""static {kind} int a, b; void g(void *); static void own(void) {{}}
      static void other(void) {{ g(own); }} void get(void) {{ g(&a); g(&b); g(other); }}"""
    flags += " -mcpu=cortex-m4 -fPIC -fno-section-anchors"
    assert unproved(check(source, flags)) == {}
    assert "get" in unproved(
        check(source, flags, edit=r"s/\tb(\(\w+\))/\ta\1+4/; t; s/\ta(\(\w+\))/\tb\1+4/")
    )


def test_a_vector_of_void_pointers_may_overlap_any_pointer(check):
    source = """int *get(void **p, int **q, void **restrict r) {
      p[0] = r[0]; p[1] = r[1]; return *q; }"""
    flags = "-mcpu=cortex-a7 -mfpu=neon -mfloat-abi=hard -O3"
    edit = r"/\tvst1/{h;d}; /\tldr\tr0/{s/r0/ip/;G;s/$/\nmov r0, ip/}"
    assert unproved(check(source, flags)) == {}
    assert "get" in unproved(check(source, flags, edit=edit))


def test_jump_tables_that_change_places_must_be_aligned(check):
    rare, usual = ("".join(f"case {n}: g({n + k}); " for n in range(6)) for k in (0, 9))
    source = f"""void g(int); void get(int a, int b) {{
      if (__builtin_expect(a, 0)) switch (b) {{ {rare} }} else switch (b >> 4) {{ {usual} }} }}"""
    flags = "-mcpu=cortex-m0 -O2"
    assert unproved(check(source, flags)) == {}
    for edit in (r"/\.rodata/{n;d}", r"/\.rodata/{n;s/$/\n.space 2/}"):
        assert "misaligned" in unproved(check(source, flags, edit=edit))["get"]


@pytest.mark.parametrize(
    ("flags", "edit", "reason"),
    [
        ("m4 -O0", r"s/(\.word\t\.L[0-9]+)\+1/\1/", "ARM and Thumb"),
        ("m4 -O0 -fPIC", r"s/(\.word\t\.L[0-9]+)\+1/\1/", "ARM and Thumb"),
        ("r5 -marm", r"s/\.word\t\.L[0-9]+$/&+1/", "ARM and Thumb"),
        ("m4 -O0", r"/\.(p2)?align/d", "misaligned"),
        ("m0", r"/\.(p2)?align/d; s/^\t\.section\t\.rodata/&; .align 2/", "misaligned"),
    ],
)
def test_the_lowest_bits_of_a_table_or_a_literal(check, flags, edit, reason):
    cases = "".join(f"case {n}: g({n}); " for n in range(6))
    source = f"void g(int); void get(int a) {{ switch (a) {{ {cases} }} }}"
    assert unproved(check(source, f"-mcpu=cortex-{flags}")) == {}
    assert reason in unproved(check(source, f"-mcpu=cortex-{flags}", edit=edit))["get"]


def test_a_scratch_register_that_is_to_be_saved(check):
    assert "-fcall-saved" in unproved(check(GET, "-fcall-saved-r2"))["get"]


def test_a_register_kept_across_a_callee_that_changes_it(check):
    source = "static __attribute__((noinline)) int g(int x) { return x + 85; }\n"
    source += "int get(int x, int y) { return g(x) + y; }"
    assert unproved(check(source, "-mcpu=cortex-m4")) == {}
    assert "get" in unproved(check(source, "-mcpu=cortex-m4", edit="/#85/i movs r1, #0"))


def test_a_real_fault_is_blamed_on_its_pass(check):
    source = GALLERY / "gcc-interrupt-loses-registers/repro.c"
    flags = "-mcpu=cortex-a15 -mthumb -O2"
    steps = check(source, flags)["f"]["steps"]
    assert [e["passes"] for e in steps if e["verdict"] == "miscompiled"] == [["peephole2"]]
    assert check(source, flags, "--stage", "pro_and_epilogue")["f"]["verdict"] == "proved"


@pytest.mark.parametrize(("core", "verdict"), [("r5", "miscompiled"), ("m4", "proved")])
def test_a_handler_that_loses_what_it_writes_to_a_global_register(check, core, verdict):
    source = GLOBAL + '__attribute__((interrupt("IRQ"))) void get(void) { v++; }'
    assert check(source, f"-mcpu=cortex-{core}")["get"]["verdict"] == verdict


def test_conditional_execution_alone(check):
    source = "void get(int *p, int x) { if (x > 3) *p = x; else p[1] = 0; p[2] = 1; }"
    assert check(source, "-mcpu=cortex-r5 -marm", "--stage", "ce3")["get"]["verdict"] == "proved"


def test_rtl_is_not_held_to_the_core(check):
    results = check(FEATURES, "-mcpu=cortex-m0plus -O2", "--stage", "bbro")
    assert unproved(results) == {}
    assert "proved" in {each["verdict"] for each in results.values()}


def test_nothing_is_assumed_of_devices(check):
    assert not check(GET, "-mcpu=cortex-m4", "-v")["get"]["assumption"]


@pytest.mark.parametrize(
    ("edit", "named"),
    [
        ("s/[(]plus:SI/(unheard_of:SI/", "unheard_of"),
        ("s/[(]plus:SI/(plus:XI/", "XI"),
        ("s/[(]const_int 85 [^)]*[)]/(unspec:SI [(const_int 0)] UNSPEC_NEW)/", "UNSPEC_NEW"),
        ("s/[(]const_int 85 [^)]*[)]//", "arm-none-eabi-gcc"),
        ("s/[(]/{/", "arm-none-eabi-gcc"),
        ("d", "arm-none-eabi-gcc"),
    ],
)
def test_a_dump_that_we_cannot_read(check, programs, tmp_path, edit, named):
    programs(GCC)
    editing = f"for a; do case $a in -fdump-rtl-*) sed -i -E '{edit}' ${{a#*=}};; esac; done"
    (tmp_path / "bin").mkdir()
    gcc = script(tmp_path / "bin" / GCC, f'{shutil.which(GCC)} "$@" || exit\n{editing}; exit 0')
    found = check(GET, "-mcpu=cortex-m0", gcc=gcc)["get"]
    assert found["verdict"] == "unknown"
    assert named in found["reason"]


def test_asm_outside_a_function_has_no_verdict(check):
    source = GET + r'asm(".type own, %function\nown: bx lr\n.size own, .-own");'
    assert [*check(source, "-mcpu=cortex-m4")] == ["get"]


def test_a_build_with_an_old_baseline(cli, programs, tmp_path):
    programs(GCC)
    command = f"{GCC} -mcpu=cortex-m0 -Os -c a.c"
    entry = {"directory": str(tmp_path), "file": "a.c", "command": command}
    old = {"file": "a.c", "function": "get", "verdict": "unknown", "fingerprint": "0" * 32}
    (tmp_path / "a.c").write_text(GET)
    (tmp_path / "compile_commands.json").write_text(json.dumps([entry]))
    (tmp_path / "old.json").write_text(json.dumps({"ifcvt-baseline": 1, "findings": [old]}))
    words = "check compile_commands.json --no-cache -j1 --baseline old.json".split()
    cli(*words, status=125)
    subprocess.run(
        f"{command} && arm-none-eabi-ld -e get a.o", shell=True, cwd=tmp_path, check=True
    )
    assert "0 new, 0 accepted, 1 stale" in cli(*words, "--image", "a.out", status=0).stdout


def test_options_that_contradict_each_other_are_named(cli, programs, tmp_path):
    programs(GCC)
    (tmp_path / "a.c").write_text(GET)
    done = cli("check", "a.c", "--gcc", GCC, "--", "-fno-toplevel-reorder", "-fsection-anchors")
    assert "section anchors must be disabled" in done.stderr
