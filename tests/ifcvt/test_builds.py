"""A compilation database is judged as the build runs it, and the build's folder stays as it is."""

import json
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from ifcvt.cli.main import main
from ifcvt.compilers.toolchain import job_of_entry
from ifcvt.inputs.builds import BuildCommand
from tests.ifcvt.cmake import configure_and_build, snapshot
from tests.support import FIXTURES, GALLERY

REPRO = GALLERY / "speculated-movs-clobbers-flags" / "repro.c"
M4 = "clang-22 --target=arm-none-eabi -mcpu=cortex-m4"
SWIFT = "clang-22 --target=armv7a-linux-gnueabi -mthumb -mcpu=swift -Oz"


@pytest.fixture
def database(clang, check, tmp_path):
    """From commands that end in their source, which is made if it is missing."""

    def make(*commands):
        entries = [{"directory": ".", "file": e.split()[-1], "command": e} for e in commands]
        for each in entries:
            if not Path(each["file"]).exists():
                shutil.copy(REPRO, each["file"])
        Path("compile_commands.json").write_text(json.dumps(entries))
        return "compile_commands.json"

    return make


@pytest.mark.slow
def test_a_cmake_build_with_ccache(check, clang, programs, tmp_path):
    programs("cmake", "ninja", "ccache")
    Path("include").mkdir()
    Path("include/common.h").write_text("#define LIMIT 3\n")
    Path("a.c").write_text("void f(int a, int *p) { if (a > LIMIT) *p = 1; }\n")
    Path("b.C").write_text("void g(int a, int &r) { if (a < LIMIT) r = 2; }\n")
    Path("start.S").write_text("bx lr\n")
    target = (
        "add_library(it a.c b.C start.S)\ntarget_precompile_headers(it PRIVATE include/common.h)"
    )
    build = configure_and_build(tmp_path, target)
    before = snapshot(tmp_path)
    for swap in ([], ["--llc", clang.llc]):
        done = check(build, *swap)
        verdicts = {Path(each["file"]).name: each["verdict"] for each in done.rows}
        assert (verdicts["a.c"], verdicts["b.C"], verdicts["start.S"]) == (
            *["proved"] * 2,
            "skipped",
        )
        assert (done.status, snapshot(tmp_path)) == (125, before)


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags",
    [
        "@flags.rsp",
        "--config ./flags.rsp",
        "-MJ a.json --serialize-diagnostics a.dia -Wp,-MD,a.d",
        "-save-temps",
        "-Xclang -dump-minimization-hints=$PWD/a.txt",
        "--coverage -ftime-trace -fstack-usage -g -gsplit-dwarf",
        "-fsave-optimization-record -save-stats -fproc-stat-report=a.txt",
        "-ftime-trace=$PWD/a.json -foptimization-record-file=$PWD/a.txt -MD -MF $PWD/a.d",
        # An output that is on no list of ours.
        "-mllvm -opt-bisect-limit=50 -mllvm -opt-bisect-print-ir-path=$PWD/a.txt",
        "-fmodules -fmodules-cache-path=cache -fno-integrated-as",
        "-mllvm -stats -mllvm -info-output-file=$PWD/a.txt -mllvm -optimize-regalloc",
    ],
)
def test_no_file_of_the_build_is_touched(check, database, tmp_path, flags):
    for suffix in "o d json dia i s bc su gcno dwo txt stats".split():
        Path(f"a.{suffix}").write_text("mine")
    Path("flags.rsp").write_text("-MD -MF a.d -MJ a.json")
    path = database(f"{M4} -O2 {flags.replace('$PWD', str(tmp_path))} -o a.o -c a.c")
    before = snapshot(tmp_path)
    assert check(path, "--no-objects").status == 0
    assert check(path).status == 125
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("flags", ["-O2 -fropi -frwpi", "-Oz -mllvm=-arm-restrict-it -g", "-O1"])
def test_the_job_makes_the_builds_own_code(check, clang, tmp_path, flags):
    Path("in$ide").mkdir()
    shutil.copy(FIXTURES / "firmware.c", "in$ide/a.h")
    Path("a.c").write_text('#include "a.h"\nconst char *name(void) { return __FILE__ TEXT; }')
    words = [*f"{M4} {flags} -Iin$ide -w -S a.c".split(), r'-DTEXT="$ \\ \" `"']
    own = subprocess.check_output([*words, "-o", "-"], text=True)
    job = job_of_entry(BuildCommand("a.c", str(tmp_path), tuple(words)), [], None)
    assert job.run(["-S"], 60).output == own


@pytest.mark.parametrize("start", ["ir", "allocated"])
def test_calls_whose_arguments_the_debug_information_lists(check, database, clang, start):
    Path("a.c").write_text("int g(int, int);\nint f(int n) { return g(n, 1) + g(2, n); }")
    path = database("clang-22 --target=arm-none-eabi -mcpu=cortex-r5 -O2 -g -c a.c")
    done = check(path, "--no-objects", "--from", start)
    assert (done.status, done.verdicts) == (0, ["proved"])


def test_an_address_that_mir_does_not_name_raises_no_alarm(check, database, clang):
    Path("a.c").write_text("int f(int a, int b) { return a + b; }")
    path = database(f"{M4} -O2 -fPIC -fsanitize=signed-integer-overflow -c a.c")
    (row,) = check(path, "--no-objects", "--from", "allocated").rows
    assert row["verdict"] == "unknown"
    assert "LLVM does not print whose address" in row["reason"]


@pytest.mark.parametrize("swaps", [False, True])
def test_each_entry_has_its_own_flags(check, database, clang, swaps):
    path = database(f"ccache {SWIFT} -c a.c", f"{SWIFT} -mllvm=-ifcvt-limit=0 -c a.c")
    done = check(path, *(["--llc", clang.llc] if swaps else ["--no-objects"]))
    assert done.verdicts == ["miscompiled", "proved"]
    assert ("in place of" in done.rows[0]["compared"]["description"]) == swaps
    assert main(shlex.split(done.rows[0]["witness"]["command"])[1:]) == 1


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("./arm-none-eabi-gcc -mcpu=cortex-m4 -O2 -c a.c", "is neither clang nor GCC"),
        ("no-such-cc -O2 -c a.c", "not on this machine"),
        ("clang-22 --target=aarch64 -O2 -c a.c", "not 32-bit ARM"),
        (f"{M4} -O2 -flto=thin -c a.c", "LTO"),
        (f"{M4} -O2 -fsyntax-only a.c", "does not compile it"),
        (f"{M4} -O2 -c {REPRO} -include a.h -o a.c", "does not compile it"),
        (f"{M4} -O2 -c a.S", "assembly"),
    ],
)
def test_what_cannot_be_judged_is_skipped(check, database, clang, command, reason):
    Path("arm-none-eabi-gcc").write_text("#!/bin/sh\necho 'arm-none-eabi-gcc 12.2.1'\n")
    Path("arm-none-eabi-gcc").chmod(0o755)
    for swap in ([], ["--llc", clang.llc]):
        done = check(database(command), *swap)
        assert (done.status, done.verdicts) == (2, ["skipped"])
        assert reason in done.rows[0]["reason"]


def test_a_file_that_does_not_compile_hides_no_miscompile(check, database):
    Path("bad.c").write_text("not C")
    done = check(database(f"{M4} -O2 -c bad.c", f"{M4} @gone -c a.c", f"{SWIFT} -c a.c"))
    assert (done.status, done.verdicts) == (1, ["error", "error", "miscompiled"])


@pytest.mark.slow
def test_a_fault_behind_a_condition_in_a_large_function(check, database):
    rest = "".join(f"if (in[{n}] & 4) in[{n + 1}] *= {n}; else g(in[{n + 2}]);" for n in range(18))
    Path("large.c").write_text(f"""extern int in[], mode; void g(int);
    void f(int a, int b, volatile int *p) {{
      if (mode == 3) {{ if (a < b) p[0] = 3; else p[1] = 7; }}
      g(0); {rest}
    }}""")
    done = check(database(f"{SWIFT} -c large.c"), "--no-objects", "--jobs=1")
    assert done.verdicts == ["miscompiled"] and done.rows[0]["pass"] == "if-converter"
