import os
import subprocess
from pathlib import Path

import pytest

from backend.errors import InputError
from bench import check_files
from ifcvt.testing.recorded import run_file
from ifcvt.testing.runner import Runner
from tests.support import FIXTURES, mir

LLC = "llc -mtriple=armv7 -run-pass=if-converter"
RUN = f"# RUN: {LLC} %s -o - | FileCheck %s"
TRIANGLE = """
    CMPri $r0, 0, AL, implicit-def $cpsr
    Bcc %bb.2, 0, $cpsr
    bb.1:
    $r0 = MOVi 1, AL, $noreg
    bb.2:
    $r1 = ADDri $r0, 2, AL, $noreg
    BX_RET AL, implicit $r0, implicit $r1"""
F = mir(TRIANGLE)
G = mir("$r2 = SUBri $r0, 3, AL, $noreg\nBX_RET AL, implicit $r2").replace("name: f", "name: g")


def result(path, text=None, **options):
    """The error, or the names of the functions that fail."""
    if text is not None:
        path.write_text(text)
    outcomes = run_file(Runner(**options), str(path))
    if isinstance(outcomes, InputError):
        return str(outcomes)
    return [each.name for each in outcomes if each.problems or each.doubts]


def passes_lit(path, llc):
    tools = Path("/usr/lib/llvm-22/bin")
    (path.parent / "lit.cfg").write_text(
        "import lit.formats\nconfig.name = 'x'\nconfig.test_format = lit.formats.ShTest()\n"
        "config.suffixes = ['.mir']\n"
        f"config.substitutions.append(('llc ', '{llc} '))\n"
    )
    done = subprocess.run(
        [tools / "lit", "-j1", path], env={"PATH": f"{tools}:{os.defpath}"}, capture_output=True
    )
    assert b"PASS: x" in done.stdout or b"FAIL: x" in done.stdout, done
    return done.returncode == 0


@pytest.mark.slow
def test_generated_check_files_mean_what_they_do_to_filecheck(programs):
    programs(check_files.FILECHECK)
    answers, disagreements = check_files.compare(400, seed=1)
    assert not disagreements
    assert min(answers["passes"], answers["fails"], answers["invalid"]) > 2 * answers["refused"]


def test_cases_that_filecheck_passes_or_fails():
    paths = list(Path(__file__).with_name("filecheck").glob("*.mir"))
    assert paths
    assert [e.name for e in paths if (result(e) == []) != e.name.startswith("pass")] == []


@pytest.mark.parametrize(
    ("checks", "output", "answer"),
    [
        ("CHECK: a\nCHECK: BL @COMPUTE", "a", "fails"),
        ("COM: CHECK: b\nCHECK: a", "a", "passes"),
        ("CHECK: a\nCHECK-NEXT: b\nCHECK-SAME: c", "a\nb c b", "passes"),
        ("CHECK: a\nCHECK-NEXT: b", "a b\nb", "fails"),
        ("CHECK: {{a|ab}}\nCHECK-NOT: b", "ab", "passes"),
        ("CHECK: [[X:a|ab]]{{b?}} \nCHECK: ={{ *}}[[X]]{{$}}", "ab\n=ab", "passes"),
        ("CHECK: [[X:.+]],[[X]]{{$}}", "a,b,b", "passes"),
        ("CHECK: {{\\d}}", "1", "fails"),
        ("CHECK: a{{[^x]}}b", "a\nb", "fails"),
        ("CHECK: a{{[[:space:]]}}b", "a\nb", "passes"),
        ("CHECK: {{(a+)+b}}", "a" * 200, "fails"),
        ("CHECK-DAG: a\nCHECK-DAG: a", "a", "fails"),
        ("CHECK: [[#N:]] [[#%x,M:]]\nCHECK: [[#M+1]] [[#N-2]]", "9 1f\n20 7", "passes"),
        ("CHECK: [[UNSET]]", "a", "fails"),
        ("CHECK: {{a+?}}", "a", "invalid"),
        ("CHECK: a\nCHECK_NEXT: b", "a\nb", "invalid"),
        ("CHEK: a", "a", "invalid"),
        ("CHECK: [[#mul(2,3)]]", "6", "refused"),
        ("CHECK: {{a[[:>:]]$}}", "a", "refused"),
    ],
)
def test_answers(checks, output, answer):
    assert check_files.ours(check_files.Case(checks, [], output)) == answer


@pytest.mark.parametrize(
    ("head", "failing"),
    [
        (f"{RUN} --implicit-check-not=Bcc\n# CHECK: MOVi", []),
        (f"{RUN} --implicit-check-not SUB\n# CHECK-LABEL: name: f\n# CHECK-LABEL: name: g", ["g"]),
        (f"{RUN}\n# CHECK-LABEL: name: f\n# CHECK: absent\n# CHECK-LABEL: name: g", ["f"]),
        (f"#{RUN} --check-prefix=A\n# A: absent", ["f", "g"]),
        (f"{RUN}\n# XFAIL: *\n# CHECK: absent", []),
        (f"{RUN}\n# XFAIL: *\n# CHECK: MOVi", ["f", "g"]),
        (f"{RUN} --check-prefixes=A,B --allow-unused-prefixes\n# A: MOVi", []),
        (f"# RUN: {LLC} %s -o %t\n# RUN: FileCheck %s \\\n# RUN: < %t\n# CHECK: MOVi", []),
        (f"# RUN: {LLC} %s -o %t | FileCheck %s\n# CHECK: MOVi", ["f", "g"]),
        (f"# RUN: {LLC} %s | FileCheck %s\n# CHECK: MOVi", ["f", "g"]),
        (f"# RUN: {LLC} -x mir < %s 2>/dev/null | FileCheck %s\n# CHECK: MOVi", []),
        (f"{RUN}\n# END.\n# RUN: false\n# CHECK: MOVi", []),
    ],
)
def test_run_lines_as_for_lit(tmp_path, head, failing):
    assert result(tmp_path / "t.mir", f"{head}\n{F}{G}") == failing


@pytest.mark.parametrize(
    ("head", "message"),
    [
        (f"{RUN} --check-prefixes=CHECK,B\n# CHECK: MOVi", ":1: no check line has the prefix B"),
        (f"{RUN} --frobnicate\n# CHECK: MOVi", ":1: cannot honour this RUN line"),
        (f"{RUN} -DFILE=%s\n# CHECK: MOVi", "lit would replace %s"),
        (f"{RUN} || true\n# CHECK: MOVi", "'||' needs a shell"),
        (f"{RUN} \\\n# CHECK: MOVi", ":1: this RUN line ends in a backslash"),
        (f"{RUN}\n# XFAIL: asserts\n# CHECK: MOVi", ":2: cannot honour this XFAIL line"),
        (f"{RUN}\n# XFAIL: *\n# CHECK: [[#max(1,2)]]", ":3: cannot honour [[#max(1,2)]]"),
        ("# CHECK: MOVi\n# CHECK_NEXT: absent", ":2: a suffix follows '-'"),
    ],
)
def test_what_cannot_be_honoured_is_an_error(tmp_path, head, message):
    assert message in result(tmp_path / "t.mir", f"{head}\n{F}")


NAMES = ["'a b'", "'it''s'", '"\\x01_f"', "'-[A b:]'", "'x{{y[[z['", "a.b$c", "'café'", "'1'"]


def updated(path, head):
    text = head + "\n" + "".join(F.replace("name: f", f"name: {each}") for each in NAMES)
    assert result(path, text, update=True) == []
    return path


@pytest.mark.parametrize("flags", ["", " --check-prefixes=A,B", " --implicit-check-not=Bcc"])
def test_updated_lines_pass_and_stay(tmp_path, flags):
    text = updated(tmp_path / "t.mir", RUN + flags).read_text()
    assert text.count("-LABEL") == len(NAMES)
    assert result(tmp_path / "t.mir") == result(tmp_path / "t.mir", update=True) == []
    assert (tmp_path / "t.mir").read_text() == text
    assert result(tmp_path / "t.mir", text.replace("MOVi 1, 1 ", "MOVi 1, 0 ", 1)) == ["a b"]


def test_updated_lines_pass_under_lit(tmp_path, llvm):
    assert passes_lit(updated(tmp_path / "t.mir", f"{RUN} --check-prefixes=A,B"), llvm("22").llc)


def test_update_writes_no_lines_that_would_fail(tmp_path):
    text = f"{RUN} --implicit-check-not=frameInfo\n{F}"
    assert "would fail" in result(tmp_path / "t.mir", text, update=True)
    assert (tmp_path / "t.mir").read_text() == text


def test_a_reduced_fixture_fails_under_lit_until_the_fix(tmp_path, cli, llvm):
    faulty, fixed, path = llvm("8").llc, llvm("9").llc, tmp_path / "small.mir"
    cli("reduce", FIXTURES / "diamond-2017.txt", "--llc", faulty, "-o", path, status=0)
    llvm("22")
    assert not passes_lit(path, faulty)
    assert passes_lit(path, fixed)
