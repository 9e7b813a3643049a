"""Pairs of files whose functions look alike, and which must not pass all the same."""

from functools import partial

import pytest

from backend.errors import InputError
from emulator.judge import judge
from ifcvt.driver.machine_code import differing_data, informed
from ifcvt.inputs.machine_code import MachineFile


def function(name, body):
    return f".global {name} | .type {name}, %function | {name}: {body} | .size {name}, .-{name} | "


def objections(before, after):
    old, new = (MachineFile(each, "f").functions() for each in (before, after))
    found = [each.reason for each in differing_data(old, new)] + sorted(old.keys() ^ new.keys())
    for name in old.keys() & new.keys():
        if old[name].is_same_as(new[name]):
            continue
        original = informed(old[name], new[name]).read()
        judgement = judge(original, new[name].read(original))
        found += [f"{name}: {judgement.verdict}"] * (not judgement.passed)
    return found


THUMB = ".syntax unified | .thumb | "
TWO = function("g", "movs r0, #1 | bx lr") + function("h", "movs r0, #2 | bx lr")
POINTER = "ldr r0, 1f | bx lr | .align 2 | 1: .word {}"
INDEX = function("f", "ldr r1, =t | ldrb r0, [r1, r0] | bx lr | .ltorg")
# The text, what stands in it on each side, and its forms: assembly, an object, a linked image.
CASES = {
    "Thumb bit on ARM": (TWO + function("f", POINTER), "g", "g+1", "soe"),
    "no Thumb bit": (THUMB + "g: bx lr | " + function("f", POINTER), "g+1", "g", "soe"),
    "adr": (TWO + function("f", "adr r0, {} | bx lr"), "g", "g+1", "soe"),
    "bl as blx": (
        THUMB + function("f", "push {{r4, lr}} | .inst.w {} | pop {{r4, pc}}") + TWO,
        "0xf000f801",
        "0xf000e802",
        "oe",
    ),
    "falls into Thumb": (
        ".syntax unified | " + function("f", "add r0, #1") + "{} | " + TWO,
        ".arm",
        ".thumb",
        "so",
    ),
    "vectors": (THUMB + TWO + '.section .isr_vector, "a" | .word 0, {}', "g", "h", "soe"),
    "vectors in code": (THUMB + "vectors: .word 0, {} | " + TWO, "g", "h", "soe"),
    "constructors": (TWO + '.section .init_array, "aw" | .word {}', "g", "h", "soe"),
    "alias": (THUMB + TWO + ".global z | .thumb_set z, {}", "g", "h", "soe"),
    "weak callee": (TWO + ".weak w | .set w, g | " + function("f", "b {}"), "g", "w", "so"),
    "weakened": (TWO + "{}", "", ".weak g", "so"),
    "number": (TWO + ".global N | .equ N, {}", "1", "2", "so"),
    "size": (TWO + ".bss | .global v | v: .space {} | .size v, .-v", "40", "4", "soe"),
    "read-only": (TWO + ".section {} | v: .word 1 | .size v, 4", ".data", ".rodata", "so"),
    "past a label": (INDEX + "t: .byte 1, 2 | u: .byte {}", "3", "4", "soe"),
    "past a zero": (INDEX + ".section .rodata | t: .byte 65, 66, 0, {}", "3", "4", "soe"),
    "below an adr": (
        function("f", "adr r1, 1f | ldr r0, [r1, #-4] | bx lr | .word {} | 1: .word 0"),
        "3",
        "4",
        "soe",
    ),
    "tbb out of its function": (
        THUMB + function("f", "tbb [pc, r0] | 0: .byte 1, ({} - 0b) / 2 | bx lr") + TWO,
        "g",
        "h",
        "oe",
    ),
    "words after a call": (function("f", "bl k | .word {}"), "1", "2", "so"),
    "a slot of a vector table": (function("f", "b g | {} | 2: b 2b") + TWO, "b .", "bx lr", "so"),
    "no vectors": (TWO + "{}", '.section .isr_vector, "a" | v: .word 1, g | .size v, 8', "", "soe"),
    "untyped": (THUMB + TWO + ".global k | {} | k: bx lr", ".type k, %function", "", "soe"),
    "no longer global": (TWO + ".type k, %function | {} | k: bx lr", ".global k", "", "soe"),
    "hidden": (TWO + "{}", "", ".hidden g", "so"),
    "weak reference": (function("f", "b k") + "{}", "", ".weak k", "so"),
    "common": (TWO + ".comm v, {}, 4", "1024", "4", "soe"),
    "thread-local": (TWO + '.section .tdata, "awT" | v: .word {}', "1", "2", "soe"),
    "behind a pointer": (
        TWO + ".section .rodata | 1: .byte {} | .data | p: .word 1b",
        "1",
        "2",
        "so",
    ),
    "aliases of data": (
        TWO + ".data | a: {} | b: .word 0 | .size a, 4 | .size b, 4",
        "",
        ".word 0",
        "soe",
    ),
    "alignment": (TWO + ".data | .balign {} | v: .word g | .size v, 4", "512", "4", "soe"),
    "not stored": (TWO + '.section .own, "aw", %{} | v: .space 4', "progbits", "nobits", "so"),
    "a variable is gone": (TWO + ".data | {}", ".global v | v: .word 0", "", "so"),
    "size of a label": (TWO + ".bss | v: .space {}", "1024", "4", "so"),
    "out of RAM": (
        TWO + '.section {}, "ax" | ' + function("k", "bx lr"),
        ".ramfunc",
        ".text.k",
        "soe",
    ),
    "unreached branch": (function("f", "bx lr | b {}") + TWO, "g", "h", "soe"),
}


@pytest.mark.parametrize(("text", "first", "second", "forms"), CASES.values(), ids=CASES)
def test_what_differs_beside_the_instructions(gcc, text, first, second, forms):
    sides = [text.format(each).replace(" | ", "\n ") + "\n" for each in (first, second)]
    ways = {"o": ["-c"], "e": ["-nostdlib", "-Wl,-e,0"]}
    for form in forms:
        files = [
            gcc(each, "-xassembler", "-march=armv7-a", *ways[form])
            if form != "s"
            else each.encode()
            for each in sides
        ]
        assert objections(*files), form
        assert form == "s" or not objections(files[0], files[0]), form


def test_static_names_that_several_files_have(gcc, tool, tmp_path):
    source = "static int n = {1};"
    source += "static __attribute__((noinline)) int get(int a) {{ return n += a{2}; }}"
    source += "int {0}(int a) {{ return get(a) * a; }}"
    for name, number, more in (("a", 1, ""), ("b", 2, "* a")):
        (tmp_path / f"{name}.c").write_text(source.format(name, number, more))
    (tmp_path / "other").mkdir()
    (tmp_path / "other/a.c").write_text(source.format("a", 3, ""))

    def linked(*files):
        return gcc("", "-nostdlib", "-Wl,-e,0", *files)

    assert not objections(linked("a.c", "b.c"), linked("b.c", "a.c"))
    assert "get (a.c): unknown" in objections(linked("a.c", "b.c"), linked("other/a.c", "b.c"))


def test_members_of_one_name(gcc, tool, tmp_path):
    for archive, numbers in (("a.a", (1, 2, 3)), ("b.a", (1, 9, 3))):
        for index, number in enumerate(numbers):
            gcc(f"int f{index}(void) {{ return {number}; }}", "-c", output="f.o")
            tool("arm-none-eabi-ar", "q", archive, "f.o")
    assert objections(*((tmp_path / e).read_bytes() for e in ("a.a", "b.a"))) == ["f1: miscompiled"]


def test_files_that_only_seem_to_hold_code(gcc, tool, tmp_path):
    with pytest.raises(InputError, match="LTO"):
        MachineFile(gcc("int f(void) { return 1; }", "-c", "-flto"), "f").functions()
    gcc("int f(void) { return 1; }", "-g", "-nostdlib", "-Wl,-e,f")
    tool("arm-none-eabi-objcopy", "--only-keep-debug", "out")
    with pytest.raises(InputError, match="not the code"):
        MachineFile((tmp_path / "out").read_bytes(), "f").functions()


def test_the_same_bytes_need_not_be_understood(gcc):
    odd = "bl g | bleq 1f | ldmfd sp!, {{r4, pc}}^ | 1: ldr r0, =v | bx lr | .ltorg"
    text = "{} | " + function("f", odd) + function("g", "mov r0, #{} | bx lr")
    text = (text + ".data | v: .word {} | .size v, 4\n").replace(" | ", "\n ")
    for way in (["-c"], ["-nostdlib", "-Wl,-e,0"]):
        first, moved, callee, datum = (
            gcc(text.format(*each), "-xassembler", "-march=armv7-a", *way)
            for each in (("", 1, 1), (".space 64", 1, 1), ("", 2, 1), ("", 1, 2))
        )
        assert "f: unknown" in objections(first, callee)
        assert "f: unknown" in objections(first, datum)
        assert not objections(first, moved)


def test_an_image_with_the_c_library_at_another_address(gcc):
    source = 'int printf(const char *, ...); int main(int n) { return printf("%d", n); }'
    flags = ["-mcpu=cortex-m0", "--specs=nano.specs", "--specs=nosys.specs"]
    assert not objections(*(gcc(source, *flags, f"-Wl,-Ttext={e}") for e in ("8000000", "8003000")))


SWITCHES = """int g(int), v;
int f(int a, int r) {
  switch (a) { case 0: r += g(1); break; case 1: r ^= g(r); break; case K: r -= v; break;
               case 5 - K: r *= 3; break; case 4: v = r; break; case 5: r = g(r); }
  switch (r) { case 0: a += g(1); break; case 1: a ^= g(a); break; case 2: a -= v; break;
               case 3: a *= 3; break; case 4: v = a; break; case 5: a = g(a); }
  return a + r;
}"""


@pytest.mark.parametrize("compiler", ["arm-none-eabi-gcc", "clang-22 --target=thumbv6m-none-eabi"])
def test_jump_tables_of_thumb_1(tool, tmp_path, verdict, compiler):
    def compiled(*flags):
        tool(
            *compiler.split(), "-mcpu=cortex-m0", "-O2", "-xc", "-", "-oout", *flags, text=SWITCHES
        )
        return (tmp_path / "out").read_bytes()

    code = compiled("-c", "-DK=2")
    assert verdict(code, compiled("-S", "-DK=2")).passed
    assert verdict(code, compiled("-c", "-DK=3")).kind == "wrong-code"


CATCHES = """struct R { R(); ~R(); int c; }; struct E { int c; }; void g(int);
int f(int a, int *p) {
  R r;
  if (a > 3) *p = a; else p[1] = 7;
  try { g(a); } catch (TYPE &e) { return e.c + K; } catch (...) { g(2); throw; }
  return 0;
}"""


@pytest.mark.parametrize("is_linked", [False, True])
def test_landing_pads(gcc, verdict, is_linked):
    runtime = "_Z1gi _ZN1RC1Ev _ZN1RD1Ev __gxx_personality_v0 __cxa_begin_catch __cxa_end_catch"
    runtime += " __cxa_rethrow __cxa_end_cleanup"
    stubs = "int _ZTVN10__cxxabiv117__class_type_infoE[4];"
    stubs += "".join(f"int {e}() {{ return {n}; }}" for n, e in enumerate(runtime.split()))
    gcc(stubs, "-c", "-mcpu=cortex-m4", output="rest.o")
    way = ["-nostdlib", "-Wl,-e,0,rest.o"] if is_linked else ["-c"]
    verdict = partial(verdict, name="_Z1fiPi")

    def compiled(*flags):
        return gcc(CATCHES, "-xc++", "-mcpu=cortex-m4", "-DTYPE=E", "-DK=0", *way, *flags)

    before = compiled("-fno-if-conversion2")
    assert verdict(before, compiled()).verdict == "proved"
    assert not verdict(before, compiled("-DK=1")).passed
    assert "exception table" in verdict(before, compiled("-DTYPE=R")).reason


def test_the_byte_order_and_the_entry_point(gcc, verdict):
    source = "int f(int *p) { return *p; } int g(void) { return 1; }"
    little, big = gcc(source, "-c"), gcc(source, "-c", "-mbig-endian")
    assert "big-endian" in verdict(little, big).reason
    first, second = (gcc(source, "-nostdlib", f"-Wl,-e,{each}") for each in "fg")
    assert "the entry point" in objections(first, second)[0]
