"""Which registers carry arguments and results: as stated, and where nothing states it."""

import pytest

from backend.binary.declarations import parse_signature
from backend.binary.signatures import spelled
from backend.errors import InputError
from ifcvt.inputs.machine_code import MachineFile


def f(text):
    return "f: " + text.replace(" | ", "\n ") + "\n"


MAY_BE_VOID = {
    "copy": ("ldr r0, [r1] | str r0, [r2] | bx lr", "ldr r3, [r1] | str r3, [r2] | bx lr"),
    "store": ("str r1, [r0, #4] | bx lr", "add r0, r0, #4 | str r1, [r0] | bx lr"),
    "no return": ("str r1, [r0, #4]", "add r0, r0, #4 | str r1, [r0]"),
    "poll": (
        "ldr r0, =0x40001000 | 1: ldr r1, [r0] | tst r1, #1 | beq 1b | bx lr",
        "ldr r3, =0x40001000 | 1: ldr r1, [r3] | tst r1, #1 | beq 1b | bx lr",
    ),
    "call": (
        "push {r4, lr} | bl g | str r4, [r5] | pop {r4, pc}",
        "push {r4, lr} | bl g | mov r0, r5 | str r4, [r0] | pop {r4, pc}",
    ),
}


@pytest.mark.parametrize("sides", MAY_BE_VOID.values(), ids=MAY_BE_VOID)
def test_r0_of_a_function_that_may_be_void(verdict, sides):
    before, after = map(f, sides)
    judgement = verdict(before, after)
    assert judgement.verdict == "unknown"
    assert judgement.witness.differences[0].what in ("r0", "r3")
    assert "--signature 'f() -> r0'" in judgement.reason
    assert verdict(before, after, "f() -> void").verdict == "proved"
    assert verdict(before, after, "f() -> r0").kind == "wrong-code"


def test_a_doubtful_register_that_only_the_solver_finds_equal(verdict):
    before = f("eor r12, r0, r1 | and r0, r0, r1 | add r0, r12, r0, lsl #1 | str r0, [r3] | bx lr")
    assert verdict(before, f("add r0, r0, r1 | str r0, [r3] | bx lr")).verdict == "proved"


def test_a_function_with_no_other_effect_has_a_result(verdict):
    gcd = "cmp r0, r1 | subgt r0, r0, r1 | sublt r1, r1, r0 | bne f | {} | bx lr".format
    assert verdict(f(gcd("nop")), f(gcd("add r0, r0, #1"))).kind == "wrong-code"


@pytest.mark.parametrize(
    "body",
    [
        "umull r0, r1, r2, r3 | eor r0, r0, r1 | {} | bx lr",
        "1: adds r0, r0, r2 | adc r1, r1, #0 | subs r2, r2, #1 | bne 1b | {} | bx lr",
        "push {{r4, lr}} | bl g | {} | pop {{r4, pc}}",
    ],
)
def test_r1_that_may_be_the_upper_half_of_a_result(verdict, body):
    before, after = f(body.format("nop")), f(body.format("mvn r1, r1"))
    assert verdict(before, after).verdict == "unknown"
    assert verdict(before, after, "int f()").passed


def test_a_read_that_only_clears_a_device_is_no_result(verdict):
    clears = "str r1, [r0] | ldr {}, [r0, #4] | bx lr".format
    assert verdict(f(clears("r3")), f(clears("r2"))).verdict == "unknown"


def test_r0_at_a_callee_that_may_take_nothing(verdict):
    stores = "ldr {0}, [r1] | str {0}, [r2] | b g".format
    before, after = f(stores("r0")), f(stores("r12"))
    assert verdict(before, after).verdict == "unknown"
    assert verdict(before, after, "void g(void)").passed
    assert verdict(before, after, "void g(int)").kind == "wrong-code"


@pytest.mark.parametrize("signature", ["() -> r0, r1", "int f()", "g() -> noreturn"])
def test_empty_brackets_do_not_deny_arguments(verdict, signature):
    assert not verdict(f("b g"), f("add r0, r0, #1 | b g"), signature).passed


@pytest.mark.parametrize(
    "text",
    [
        "cmp r0, #{} | bx lr",
        "mov r12, #{} | b g",
        "push {{r4, lr}} | mov r4, #{} | bl g | pop {{r4, pc}} | g: mov r0, r4 | bx lr",
        "push {{r4, lr}} | bl g | mov r0, r12 | pop {{r4, pc}} | g: mov r12, #{} | bx lr",
    ],
)
def test_conventions_of_their_own(verdict, text):
    assert not verdict(f(text.format(1)), f(text.format(2))).passed


def test_a_callee_that_does_not_restore_a_register(verdict):
    text = (
        "push {{r4, lr}} | mov r4, #1 | bl g | {} | pop {{r4, pc}} | g: mov r4, #7 | bx lr".format
    )
    assert not verdict(f(text("mov r0, r4")), f(text("mov r0, #1"))).passed


def test_flags_that_may_be_a_result(verdict):
    before, after = f("add r0, r0, #1 | cmp r0, #0 | bx lr"), f("add r0, r0, #1 | bx lr")
    assert "'f() -> cpsr'" in verdict(before, after).reason
    assert verdict(before, after, "f() -> cpsr").kind == "wrong-code"
    assert verdict(before, after, "f() -> r0").passed
    assert verdict(before, f("add r0, r0, #2 | bx lr")).kind == "wrong-code"


def test_what_a_caller_takes_beyond_a_callees_signature(verdict):
    text = "push {{r4, lr}} | bl g | mov r0, r1 | pop {{r4, pc}} | g: mov r1, #{} | bx lr".format
    sides = f(text(1)), f(text(2))
    assert not verdict(*sides, name="g").passed
    assert not verdict(*sides, "void g(void)").passed


@pytest.mark.parametrize("register", ["r1", "r2", "r3", "s1", "d2", "d7"])
@pytest.mark.parametrize("leaving", ["bx lr", "b g", "bx r12"])
def test_any_register_that_could_be_passed_counts(verdict, register, leaving):
    load = "{0}ldr {1}, [r0] | {0}str {1}, [r0, #8] | {2}".format
    prefix, other = ("", "r12") if register[0] == "r" else ("v", register[0] + "20")
    other = {"r12": "lr" if "r12" in leaving else other, "s20": "s15"}.get(other, other)
    save = "push {lr} | " if other == "lr" else ""
    restore = "pop {lr} | " if other == "lr" else ""
    before = f(load(prefix, register, leaving))
    after = f(save + load(prefix, other, restore + leaving))
    assert "--signature" in verdict(before, after).reason
    stated = verdict(before, after, "void f(void *)", "void g(void *)", "*(r0) -> void")
    assert (stated.verdict, stated.assumption) == ("proved", "")


def test_a_library_function_has_its_real_signature(verdict):
    call = "push {{r4, lr}} | ldr {0}, [r1] | cmp {0}, #0 | blne {1} | pop {{r4, pc}}".format
    for callee, expected in (("memcpy", "miscompiled"), ("__aeabi_idiv", "proved")):
        sides = f(call("r2", callee)), f(call("r3", callee))
        assert verdict(*sides, "int f()").verdict == expected


def test_a_name_from_the_library_whose_code_is_here(verdict):
    text = "push {{r4, lr}} | bl exit | mov r0, #{} | pop {{r4, pc}} | {}".format
    assert verdict(f(text(1, "")), f(text(2, ""))).passed
    assert verdict(f(text(1, "exit: bx lr")), f(text(2, "exit: bx lr"))).kind == "wrong-code"


def test_a_register_that_a_callee_sets_on_some_paths_only(verdict):
    text = "ldr {0}, [r0] | str {0}, [r0, #4] | b g | .global g | g: cmp r0, #0 | moveq r1, #1"
    sides = (f(text.format(each) + " | bx lr") for each in ("r1", "r12"))
    assert not verdict(*sides, "long long f()").passed


@pytest.mark.parametrize(
    ("text", "arguments", "results", "stack"),
    [
        ("float _Complex f(void)", "nothing", "d0", 0),
        ("double f(float x, const char *p, double y, long long z)", "r0, r2, r3, s0, d1", "d0", 0),
        ("uint8x16_t f(int, int, int, int64_t, unsigned short n)", "r0, r1, r2", "d0, d1", 12),
        ("float f(float, ...)", "r0", "r0", None),
        ("void f(int (*compare)(int, int), enum colour)", "r0, r1", "nothing", 0),
        ("f(r0-r3, [sp+4]) -> void", "r0, r1, r2, r3", "nothing", 8),
        ("f(r0-r3) -> void", "r0, r1, r2, r3", "nothing", None),
    ],
)
def test_prototypes(text, arguments, results, stack):
    name, found = parse_signature(text, variants=[True])
    assert (name, found.stack) == ("f", stack)
    assert (spelled(found.arguments), spelled(found.results)) == (arguments, results)


@pytest.mark.parametrize(
    "text", ["struct long_t f(int)", "int f(my_int x)", "__int128 f(void)", "f(r3-r0) -> r0", "f"]
)
def test_a_prototype_that_does_not_say_how_it_is_passed(text):
    with pytest.raises(InputError, match="cannot read the signature"):
        parse_signature(text, variants=[True])


M4, HARD = "-mcpu=cortex-m4 -mthumb -O2", "-mfloat-abi=hard -mfpu=fpv4-sp-d16"
GCC, CLANG = f"arm-none-eabi-gcc {M4}", f"clang-22 --target=thumbv7em-none-eabi {M4}"
PACKED = "struct __attribute__((packed)) s { long long v; }; void g(int, struct s);"
# What DWARF leaves out, or puts elsewhere. `V` differs between the sides.
UNSAID = {
    "no types": (f"{GCC} -g1", "int f(int x) { return x + V; }"),
    "no types in C++": (f"{GCC} -g1 -xc++", "int f(int x) { return x + V; }"),
    "only lines": (f"{CLANG} -gline-tables-only", "int f(int x) { return x + V; }"),
    "packed": (f"{GCC} -g", PACKED + "void f(void) { struct s a = {V}; g(0, a); }"),
    "pcs": (f"{GCC} -g {HARD}", '__attribute__((pcs("aapcs"))) float f(void) { return V; }'),
    "pcs of a callee": (
        f"{GCC} -g {HARD}",
        '__attribute__((pcs("aapcs"))) void g(float); void f(void) { g(V); }',
    ),
    "static under softfp": (
        f"{CLANG} -g -mfloat-abi=softfp -mfpu=fpv4-sp-d16",
        "static __attribute__((noinline)) float h(float x) { return x + V; }"
        "float f(float x) { return h(x) * h(x * x); }",
    ),
    "member": (f"{GCC} -g -xc++", "struct A { int f(); }; int A::f() { return V; }"),
    "complex": (f"{GCC} -g {HARD}", "_Complex float f(void) { return 1 + V * 1.0if; }"),
    "no prototype": (f"{GCC} -g", "void g(); void f(void) { g(0, V); }"),
}


@pytest.mark.parametrize(("command", "source"), UNSAID.values(), ids=UNSAID)
def test_what_dwarf_does_not_say(compiled, verdict, command, source):
    before, after = (compiled(command, source, f"-DV={each}") for each in (1, 2))
    names = MachineFile(before, "f").functions()
    assert "wrong-code" in {verdict(before, after, name=each).kind for each in names}


def test_a_constructor_returns_this(compiled, verdict):
    before = compiled(f"{CLANG} -g -xc++", "struct A { A(int); int v; }; A::A(int x) : v(x) {}")
    assert verdict(before, ".thumb\nf: str r1, [r0]\n bx lr\n").passed
    assert not verdict(before, ".thumb\nf: str r1, [r0]\n mov r0, r1\n bx lr\n").passed


def test_a_void_callee_that_changes_a_register_which_its_caller_keeps(compiled, verdict):
    source = "static __attribute__((noinline)) void h(int *p, int v) { *p = v; }"
    source += "int f(int *p, int v) { h(p, v); return p[1]; }"
    text = compiled(f"{GCC} -g", source, "-S").decode()
    changed = text.replace("str\tr1, [r0]\n", "str\tr1, [r0], #4\n")
    assert changed != text
    sides = (compiled(f"{GCC} -xassembler", each) for each in (text, changed))
    assert not verdict(*sides, name="f").passed


NARROW = """unsigned char same(unsigned char x) { return x + K * (x == 200); }
_Bool ask(void); int via(void) { return ask() ? 3 + K : 4; }
int fifth(int a, int b, int c, int d, signed char e) { return e + K * (e < 0); }"""


@pytest.mark.parametrize("name", ["same", "via", "fifth"])
def test_a_witness_extends_narrow_values(compiled, verdict, name):
    before, same, other = (
        compiled(f"{GCC} -g", NARROW, *flags.split()) for flags in ("-DK=0", "-DK=0 -O0", "-DK=1")
    )
    assert not verdict(before, same, name=name).kind
    assert verdict(before, other, name=name).kind == "wrong-code"


def test_a_helper_that_one_side_inlines(compiled, verdict):
    source = "void emit(int); void helper(int x) { if (x) emit(x); }"
    source += "int f(int x) { helper(x); return 1; }"
    sides = compiled(f"{GCC} -g -fno-inline", source), compiled(f"{GCC} -g", source)
    assert "may have inlined" in verdict(*sides, name="f").reason


@pytest.mark.parametrize("order", ["-mlittle-endian", "-mbig-endian"])
def test_the_padding_of_a_structure_may_be_anything(compiled, verdict, order):
    source = """struct P { char a, b, c; }; struct Q { char a; short b; };
    void t(struct P), g(void);
    void f(char x) { struct P p = {x, 1, K}; t(p); g(); }
    struct Q k(char x) { struct Q q = {x, K}; return q; }"""
    before, same, other = (
        compiled(f"{GCC} -g {order}", source, *e.split()) for e in ("-DK=1", "-DK=1 -O0", "-DK=2")
    )
    for name in "fk":
        assert not verdict(before, same, name=name).kind
        assert verdict(before, other, name=name).kind == "wrong-code"


@pytest.mark.parametrize("name", ["returned", "stored", "own", "outside", "indexed"])
def test_and_so_may_its_padding_in_memory(compiled, verdict, name):
    source = """struct P { char a; int b; short c; }; struct B { int x : 3, y : 7, z; };
    struct P returned(int x) { struct P p = {1, x, K}; return p; }
    void stored(struct B *p, int x) { *p = (struct B){1, 2, x + K}; }
    int first = 1; struct B mine = {1}; extern struct B theirs;
    void own(int x) { first = x; mine = (struct B){1, 2, x + K}; }
    void outside(int x) { theirs = (struct B){1, 2, x + K}; }
    struct __attribute__((aligned(4))) N { char a; short b; };
    void indexed(struct N *p, int i) { p[i | 4096] = (struct N){1, K}; }"""
    clang = "clang-22 --target=arm-none-eabi -O2"
    before = compiled(f"{GCC} -g", source, "-DK=1")
    same, other = (compiled(clang, source, each) for each in ("-DK=1", "-DK=2"))
    assert "only in the padding" in verdict(before, same, name=name).reason
    assert verdict(before, other, name=name).kind == "wrong-code"


@pytest.mark.parametrize("name", ["filled", "unrelated"])
def test_bit_fields_excuse_no_other_difference(compiled, verdict, name):
    source = """struct F { unsigned x : 3, y : 29; }; struct B { int x : 3; }; int table[999];
    void filled(struct F *p, int *q) { p->x = 1; q[99] = K; }
    void unrelated(struct B *p) { p->x = 1; table[900] = K; }"""
    sides = (compiled(f"{GCC} -g", source, each) for each in ("-DK=1", "-DK=2"))
    assert verdict(*sides, name=name).kind == "wrong-code"


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("stored", "-gdwarf-5"),
        ("united", "-gdwarf-3"),
        ("returned", "-g -mbig-endian"),
        ("stored", "-gdwarf-2 -mbig-endian"),
    ],
)
def test_only_the_unused_bits_of_a_byte_are_padding(compiled, verdict, name, flags):
    source = """struct B { unsigned a : 8, x : 3; }; struct C { unsigned a : 8, x : 3, rest : 21; };
    union U { struct B b; unsigned wide : 12; }; union V { struct C c; struct B b; };
    #define MADE (union V){{1, X, REST}}
    void stored(struct B *p) { *(struct C *)p = MADE.c; }
    struct B returned(void) { struct B b; __builtin_memcpy(&b, &MADE, 4); return b; }
    void united(union U *p) { *(struct C *)p = MADE.c; }"""
    before, same, other = (
        compiled(f"{GCC} {flags}", source, f"-DX={x}", f"-DREST={rest}")
        for x, rest in ((1, 0), (1, 0x1FFFFF), (5, 0))
    )
    assert "only in the padding" in verdict(before, same, name=name).reason
    assert verdict(before, other, name=name).kind == "wrong-code"
