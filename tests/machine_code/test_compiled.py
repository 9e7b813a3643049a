"""What real compilers, assemblers and linkers write."""

import pytest

import ifcvt
from backend.errors import InputError
from ifcvt.inputs.machine_code import MachineFile
from tests.support import FIXTURES, rows

SOURCE = """
extern int g(int), puts(const char *), shared;
extern void die(void) __attribute__((noreturn));
static const char table[] = {3, 1, 4, 1, 5, 9, 2, LAST};
static int count;
int pick(int a, int b) {
  switch (a) {
  case 0: return g(b) + 1;  case 1: return b * shared;  case 2: return puts("two") - b;
  case 3: return table[b & 7];  case 4: die();  case 5: return count += b;
  }
  return 0;
}
double scale(double x, int n) { return n > 3 ? x * 1.234567 : x; }
void store(int *p, int a) { if (a > 3) *p = a; else p[1] = 7; }
"""
TARGETS = {
    "arm": "-march=armv7-a+fp -mfloat-abi=hard -marm",
    "arm pic": "-march=armv7-a+fp -mfloat-abi=hard -marm -fPIC",
    "thumb pic": "-mcpu=cortex-m4 -mthumb -fPIC -g",
    "thumb-1": "-mcpu=cortex-m0 -mthumb -Os",
    "big-endian": "-mcpu=cortex-r5 -mbig-endian -ffunction-sections",
    "unoptimised": "-mcpu=cortex-m4 -mthumb -O0",
}
NAMES = ("pick", "scale", "store")
LINK = ["-nostdlib", "-Wl,-e,pick,--unresolved-symbols=ignore-all"]
REST = "int shared; int g(int a) { return a; } int puts() { return 1; } void die() { for (;;); }"


@pytest.mark.parametrize("flags", TARGETS.values(), ids=TARGETS)
def test_gcc_in_every_form(gcc, tool, verdict, flags):
    text, other = (gcc(SOURCE, "-S", f"-DLAST={last}", *flags.split()) for last in (6, 7))
    code = gcc(SOURCE, "-c", "-DLAST=6", *flags.split(), output="f.o")
    for name in NAMES:
        assert verdict(code, text, name=name).passed, name
    assert not verdict(code, other, name="pick").passed
    listings = [
        tool("arm-none-eabi-objdump", *options, "f.o")
        for options in (["-dr"], ["-drS", "--no-show-raw-insn"])
    ]
    for name in NAMES:
        assert verdict(*listings, name=name).passed, name
    assert verdict(code, listings[0], name="store").passed


@pytest.mark.parametrize("flags", ["armv7a-none-eabihf -O2 -fPIC", "thumbv7em-none-eabi -Os -g"])
def test_clang_in_every_form(tool, tmp_path, verdict, flags):
    clang = ["clang-22", *f"--target={flags} -xc - -DLAST=6".split()]
    text = tool(*clang, "-S", "-o", "-", text=SOURCE)
    tool(*clang, "-c", "-o", "f.o", text=SOURCE)
    listings = [tool("llvm-objdump-22", "-dr", *e, "f.o") for e in ([], ["--no-show-raw-insn"])]
    for name in NAMES:
        assert verdict((tmp_path / "f.o").read_bytes(), text, name=name).passed, name
        assert verdict(*listings, name=name).passed, name


def test_mir_against_an_object(cli, tool, tmp_path):
    clang = ["clang-22", "--target=thumbv7em-none-eabihf", "-O2", "-xc", "-", "-DLAST=6"]
    tool(*clang, "-S", "-mllvm", "-stop-before=if-converter", "-o", "f.mir", text=SOURCE)
    tool(*clang, "-c", "-o", "f.o", text=SOURCE)
    for sides in (("f.mir", "f.o"), ("f.o", "f.mir")):
        found = {each["function"]: each for each in rows(cli("check", *sides, "--json", "-j1"))}
        assert [found[each]["verdict"] for each in NAMES[1:]] == ["proved", "proved"]
        assert found["pick"]["verdict"] != "miscompiled"
        assert found["store"]["assumption"] is None


@pytest.mark.parametrize("mode", ["-marm", "-mthumb"])
def test_images_linked_at_other_addresses(gcc, verdict, tmp_path, mode):
    flags = ["-march=armv7-a+fp", "-mfloat-abi=hard", mode]
    gcc(REST, "-c", *flags, "-mthumb" if mode == "-marm" else "-marm", output="rest.o")
    first, moved, other = (
        gcc(SOURCE, *flags, f"-DLAST={last}", *LINK, f"-Wl,-Ttext={address},rest.o")
        for last, address in ((6, "0x8000"), (6, "0x123400"), (7, "0x8000"))
    )
    assert all(verdict(first, moved, name=each).passed for each in NAMES)
    assert "data that differs" in verdict(first, other, name="pick").reason


def test_shared_libraries(gcc, verdict):
    flags = ["-march=armv7-a", "-mthumb", "-fPIC", "-shared", "-nostdlib"]
    source = "int g(int), h(int); int f(int a) {{ return {}(a) + 1; }}".format
    first, other = gcc(source("g"), *flags), gcc(source("h"), *flags)
    assert verdict(first, gcc(source("g"), *flags, "-O1")).passed
    assert "@g before, @h after" in verdict(first, other).reason


def test_hand_written_labels_and_lines_without_any(gcc, tool, verdict):
    labelled = "f: cmp r0, #0\n blt low\n b done\nlow: mov r0, #0\ndone: bx lr\n"
    code = gcc(labelled, "-xassembler", "-c", output="f.o")
    bare = gcc("bic r0, r0, r0, asr #31\n", "-xassembler", "-c")
    for each in (code, tool("arm-none-eabi-objdump", "-d", "f.o")):
        assert verdict(each, bare).verdict == "proved"


@pytest.mark.parametrize("mode", ["-marm", "-mthumb"])
@pytest.mark.parametrize("objdump", ["arm-none-eabi-objdump", "llvm-objdump-22"])
def test_calls_into_another_section(gcc, tool, verdict, mode, objdump):
    source = """#define RARE __attribute__((noinline, cold)) static int
    RARE one(int a) { return a + 1; }  RARE two(int a) { return a * a; }
    int e(int a) { return one(a) * a; }  int f(int a) { return two(a) * a; }"""
    code = gcc(source, "-c", "-march=armv7-a", mode, output="f.o")
    listing = tool(objdump, "-dr", "f.o")
    assert all(verdict(code, listing, name=each).passed for each in "ef")


def test_asm_lists_the_bytes_that_an_object_has(cli, gcc):
    gcc(".thumb\nf: beq 1f\n bl g\n1: bx lr\n", "-xassembler", "-c", output="f.o")
    assert "0:  01 d0        beq 0x6\n" in cli("asm", "f.o", status=0).stdout


def test_dwarf_gives_signatures(gcc, verdict):
    source = "void g(int, long long); void f(int a, long long b) { g(a, b); }"
    code = gcc(source, "-c", "-g", "-mcpu=cortex-a8")
    assert verdict(code, "f: mov r1, #0\n b g\n").verdict == "proved"
    assert verdict(code, "f: mov r3, #0\n b g\n").kind == "wrong-code"


def test_archives_and_data_that_no_code_names(cli, gcc, tool):
    for side, number in (("a", 1), ("b", 2)):
        gcc(f"int limit = {number}; int f(int a) {{ return a + 1; }}", "-c", output="f.o")
        gcc("int g(void) { return 1; }", "-c", output="a-name-too-long-for-a-header.o")
        tool("arm-none-eabi-ar", "rcs", f"{side}.a", "f.o", "a-name-too-long-for-a-header.o")
    printed = cli("check", "a.a", "b.a", status=125).stdout
    assert "2 unchanged" in printed and "data differs: limit" in printed


def test_files_that_are_cut_off_or_foreign(gcc, tool, tmp_path):
    code = gcc(SOURCE, "-c", "-DLAST=6", "-mthumb", "-mcpu=cortex-m4")
    for size in (5, 60, len(code) // 2, len(code) - 1):
        with pytest.raises(InputError, match="cut off"):
            MachineFile(code[:size], "f.o").functions()
    tool("clang-22", "--target=aarch64-none-elf", "-xc", "-", "-c", "-o", "other.o", text="int x;")
    with pytest.raises(InputError, match="AArch64, not 32-bit ARM"):
        ifcvt.load(tmp_path / "other.o")


@pytest.mark.slow
@pytest.mark.parametrize("folder", sorted((FIXTURES / "rewrites").iterdir()), ids=lambda e: e.name)
def test_rewrites(tool, tmp_path, verdict, folder):
    forms = []
    for side in ("before", "after", "wrong"):
        llc = ["llc-22", "-mtriple=armv7a-none-eabi", "-start-before=arm-cp-islands"]
        text = tool(*llc, str(folder / f"{side}.mir"), "-o", "-")
        tool(
            "arm-none-eabi-as",
            "-march=armv7-a",
            "-o",
            "f.o",
            text=text.decode().replace(".addrsig", ""),
        )
        forms.append(
            (text, (tmp_path / "f.o").read_bytes(), tool("arm-none-eabi-objdump", "-d", "f.o"))
        )
    for before, after, wrong in zip(*forms, strict=True):
        assert verdict(before, after, "() -> r0").verdict == "proved"
        assert verdict(before, wrong).witness.differences
        assert verdict(before, wrong).kind == "wrong-code"
