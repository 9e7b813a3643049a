import re
import shutil
import subprocess
import sys

import pytest

from backend.faults import FAULTS
from tests.support import DIAMOND, FIXTURES, mir

PASS_WITH_LLC = """PR32721_ifcvt_triangle_unanalyzable ifcvt-dead-predicate ifcvt-neon-deprecated
    ifcvt-diamond-unanalyzable-common ifcvt_canFallThroughTo ifcvt_diamondSameTrueFalse
    ifcvt_forked_diamond_unanalyzable ifcvt_triangleSameCvtNext""".split()
LACK_COMMENTS = """ifcvt_diamond_unanalyzable ifcvt_simple_bad_zero_prob_succ
    ifcvt_simple_unanalyzable ifcvt_triangleWoCvtToNextEdge""".split()
UNCHECKED = re.sub(r".*; CHECK.*\n", "", DIAMOND.read_text())


@pytest.mark.slow
@pytest.mark.parametrize("name", PASS_WITH_LLC + LACK_COMMENTS)
def test_llvms_tests_through_the_stand_in_and_the_real_filecheck(shared, programs, cli, name):
    programs("FileCheck-22")
    path = shared / "llvm-tests" / f"{name}.mir"
    flags = re.search(r"RUN: llc (.*?) \|", path.read_text())[1].split()
    output = cli("llc", *(path if each == "%s" else each for each in flags), status=0).stdout
    output = re.sub(r" /\* CC::\w+ \*/", "", output) if name in LACK_COMMENTS else output
    subprocess.run(["FileCheck-22", path], input=output, text=True, check=True)


@pytest.mark.slow
def test_all_of_llvms_tests_are_judged(shared, cli):
    assert re.search(
        r"20 functions: \d+ unchanged, \d+ proved\n",
        cli("check", shared / "llvm-tests", status=0).stdout,
    )


def test_check_lines_that_expect_wrong_code(shared, cli):
    done = cli("test", shared / "llvm-tests" / "ifcvt_unanalyzable_fallthrough.mir", status=1)
    assert done.stdout.count("The check lines expect wrong code") == 2


def test_the_stand_in_refuses_what_it_cannot_honour(cli):
    assert (
        "-global-isel"
        in cli("llc", "-run-pass=if-converter", "-global-isel", DIAMOND, status=2).stderr
    )
    kept = cli(
        "llc", "-run-pass", "if-converter", "-disable-ifcvt-diamond", DIAMOND, "-o", "-", status=0
    ).stdout
    assert kept.count("LDRrs") == 2


def test_llc_accepts_every_fixture(llvm):
    for path in [DIAMOND, *FIXTURES.glob("*/*.mir")]:
        triple = re.search(r"-mtriple=\S+|$", path.read_text())[0] or "-mtriple=armv7"
        done = subprocess.run(
            [llvm("22").llc, triple, "-run-pass=none", path, "-o", "-"], capture_output=True
        )
        assert (done.returncode == 0) == (path.name != "phi-dominance.mir"), path


@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_fails_a_fixture(cli, fault):
    cli(
        "test",
        FIXTURES / "ssa",
        FIXTURES / "arm" / "shared-flags.mir",
        DIAMOND,
        "--fault",
        fault,
        status=1,
    )


@pytest.mark.parametrize(
    ("directive", "status", "message"),
    [
        ("EXPECT-VERDICT: unchanged", 1, ":1: expected unchanged, but it is proved"),
        ("EXPECT-SHAPE: triangle", 1, "converted: diamond"),
        ("EXPECT-REFUSAL: loop", 1, "expected loop"),
        ("EXPECT-RESULT: r7=0x1000 -> [0x1000]=9", 1, "the output gives [0x1000]=0"),
        ("EXPECT-FAULT: twice", 1, "the verifier finds nothing"),
        ("EXPECT-SHAPE: circle", 2, ":1: unknown shape 'circle'"),
        ("EXPECT-SHAPES: diamond", 2, ":1: unknown directive"),
        ("OPTIONS: --cost cheap", 2, ":1: argument --cost"),
        (
            "RUN: llc -run-pass=if-converter %s -o - | sed s/a/b/",
            2,
            ":1: cannot honour this RUN line",
        ),
    ],
)
def test_expectations_can_fail(cli, tmp_path, directive, status, message):
    (tmp_path / "f.mir").write_text(f"# {directive}\n{UNCHECKED.replace(' | FileCheck %s', '')}")
    done = cli("test", "f.mir", status=status)
    assert message in done.stdout + done.stderr


def test_a_fixture_is_judged_without_asking(cli, tmp_path):
    (tmp_path / "f.mir").write_text(UNCHECKED[UNCHECKED.index("---") :])
    assert "miscompiled" in cli("test", "f.mir", "--fault", "tail-miscount", status=1).stdout


def test_update_keeps_comments_and_line_ends_and_refuses_a_miscompile(cli, tmp_path):
    path = tmp_path / "f.mir"
    stale = (
        UNCHECKED.replace("  bb.1:", "  ; CHECK: stale\n  ; café\n  bb.1:")
        .replace("\n", "\r\n")
        .encode()
    )
    path.write_bytes(stale)
    cli("test", "f.mir", status=1)
    assert (
        "was not updated"
        in cli("test", "f.mir", "--update", "--fault", "tail-miscount", status=1).stdout
    )
    assert path.read_bytes() == stale
    cli("test", "f.mir", "--update", status=0)
    assert (
        path.read_bytes()
        == DIAMOND.read_text()
        .replace("\n  bb.1:", "\n  ; café\n  bb.1:")
        .replace("\n", "\r\n")
        .encode()
    )


def test_update_gives_each_run_line_its_prefix(cli, tmp_path):
    run = "# RUN: llc -run-pass=if-converter {} %s -o - | FileCheck %s --check-prefixes=CHECK,{}\n"
    text = (
        run.format("", "ON")
        + run.format("-disable-ifcvt-diamond", "OFF")
        + UNCHECKED[UNCHECKED.index("---") :]
    )
    (tmp_path / "f.mir").write_text(text)
    cli("test", "f.mir", "--update", status=0)
    assert set(re.findall(r"; (\w+)-LABEL", (tmp_path / "f.mir").read_text())) == {"ON", "OFF"}
    cli("test", "f.mir", status=0)


def test_against_real_releases(cli, llvm):
    cli("test", DIAMOND, "--llc", llvm("22").llc, status=0)
    assert (
        "miscompiled (wrong-code)" in cli("test", DIAMOND, "--llc", llvm("8").llc, status=1).stdout
    )


def run_pytest(folder, *words):
    return subprocess.run(
        [sys.executable, "-m", "pytest", "-q", *words], cwd=folder, capture_output=True, text=True
    )


def test_the_plugin_has_one_item_for_each_function(tmp_path):
    text = (FIXTURES / "arm" / "clean-up.mir").read_text()
    (tmp_path / "three.mir").write_text(
        text.replace("-> r0=3\n", "-> r0=4\n").replace("; CHECK: bb.0", "; CHECK: bb.77", 1)
    )
    output = run_pytest(tmp_path, "--ifcvt").stdout
    assert "2 failed, 1 passed" in output
    assert "the input gives r0=3" in output


def test_the_plugin_does_nothing_unasked(tmp_path):
    shutil.copy(DIAMOND, tmp_path)
    (tmp_path / "broken.mir").write_text(mir("?"))
    (tmp_path / "test_it.py").write_text(
        "import sys\n"
        "def test_it():\n"
        "    roots = 'ifcvt', 'isa', 'backend', 'emulator', 'unicorn'\n"
        "    ours = {each for each in sys.modules if each.startswith(roots)}\n"
        "    assert ours == {'ifcvt', 'ifcvt.pytest_plugin'}\n"
    )
    assert run_pytest(tmp_path).stdout.splitlines()[-1].startswith("1 passed")
