"""Exit 0 means that all that was given was judged and proved, and no file of the user's is lost."""

import shutil
import subprocess
from pathlib import Path

import pytest

import ifcvt
from ifcvt.cli.main import main
from ifcvt.inputs.commands import RunLine
from ifcvt.inputs.names import source_name
from tests.support import DIAMOND, FIXTURES, GALLERY, mir

WRONG = GALLERY / "diamond-tail-runs-twice"
SWIFT = GALLERY / "speculated-movs-clobbers-flags"
RETURN = mir("BX_RET AL")


def named(name):
    return RETURN.replace("name: f", f"name: {name}")


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)


@pytest.mark.parametrize(
    "words",
    [
        "check --html a.mir b.mir",
        "check --markdown a.mir b.mir",
        "check --markdown paste.md b.mir",
        "check --html notes b.mir",
        "check a.mir --html link.html",
        "check b.mir --html new --markdown ./new",
        "reduce a.mir --fault tail-miscount -o a.mir",
        "convert paste.md -o paste.md",
    ],
)
def test_no_output_replaces_an_input(check, tmp_path, words):
    files = {"a.mir": DIAMOND.read_text(), "b.mir": RETURN, "notes": "mine"}
    files["paste.md"] = (FIXTURES / "diamond-2017.txt").read_text()
    write(files)
    Path("link.html").symlink_to("a.mir")
    assert main(words.split()) == 2
    assert {
        each.name: each.read_text() for each in tmp_path.iterdir() if each.stem != "link"
    } == files


@pytest.mark.parametrize("option", ["--html", "--markdown"])
def test_a_report_replaces_an_earlier_one(check, option):
    assert [check(DIAMOND, option, "report").status for _ in range(2)] == [0, 0]
    assert "own if-converter" in Path("report").read_text()


def test_a_bad_file_is_in_every_report_and_hides_no_miscompile(check):
    write({"a/bad.mir": mir("B %bb.9"), "b/bad.mir": RETURN})
    shutil.copy(WRONG / "input.mir", "a/wrong.mir")
    shutil.copy(WRONG / "bad.mir", "b/wrong.mir")
    done = check("a", "b", "--html", "r.html", "--markdown", "r.md")
    assert (done.status, done.verdicts) == (1, ["error", "miscompiled"])
    assert done.rows[0].keys() == done.rows[1].keys() >= {"pass", "compared"}
    assert "a/bad.mir:5: f: error" in Path("r.md").read_text()
    assert 'a/bad.mir:5<td>f<td class="error">' in Path("r.html").read_text()
    assert all("the given pair" in Path(each).read_text() for each in ("r.html", "r.md"))
    assert check("a", "b", "--html", "no/such/folder.html").status == 1


@pytest.mark.parametrize("sides", ["ab", "ba"])
def test_what_is_on_one_side_only_is_reported(check, sides):
    write({"a/f.mir": RETURN, "b/f.mir": RETURN, "b/g.mir": RETURN})
    done = check(*sides)
    assert (done.status, done.verdicts) == (125, ["unchanged", "skipped"])
    write({"a/g.mir": RETURN + named("g")})
    done = check(*sides)
    assert (done.status, done.verdicts) == (125, ["unchanged", "unchanged", "unknown"])


@pytest.mark.parametrize("name", ["g.cpp", "g.ll", "g.S"])
def test_code_in_a_folder_is_not_passed_over(check, name):
    write({"a/f.mir": RETURN, f"a/{name}": "", "a/notes.txt": "prose"})
    done = check("a")
    assert (done.status, done.verdicts) == (125, ["unchanged", "skipped"])


@pytest.mark.parametrize("given", ["folder", "empty.json", "empty.mir", "missing.mir"])
def test_nothing_to_judge_is_no_pass(check, given):
    write({"folder/notes.txt": "", "empty.json": "[]", "empty.mir": ""})
    done = check(given, "--markdown", "r.md")
    assert (done.status, done.verdicts) == (2, ["error"])
    assert given in Path("r.md").read_text()


def test_nor_is_a_source_without_functions(check, clang):
    write({"data.c": "int x = 1;", "f.c": "int f(void) { return 1; }"})
    assert check("data.c", "--llc", clang.llc)[:1] == (2,)
    assert check("f.c", "--llc", clang.llc, "--stage=if-converter", "--", "-O0").verdicts == [
        "skipped"
    ]
    done = check(".", "--llc", clang.llc)
    assert (done.status, done.verdicts) == (0, ["empty", "proved"])


@pytest.mark.parametrize("command", ["check", "run", "verify", "convert", "reduce", "test"])
def test_a_name_that_matches_nothing_gets_suggestions(check, capsys, command):
    write({"f.mir": "".join(map(named, ["_ZN3fir6filterEPii", *"abcdef"]))})
    assert main([command, "f.mir", "--function", "filtre"]) == 2
    assert "did you mean _ZN3fir6filterEPii (fir::filter)?" in capsys.readouterr().err


def test_source_names_agree_with_llvm(programs):
    programs("llvm-cxxfilt-22")
    symbols = ["_Z1fi", "_ZL4helpv", "_ZNK2ns5Queue4sizeEv", "_ZN2nsL3oneEi", "_ZSt4sortv", "main"]
    theirs = subprocess.check_output(["llvm-cxxfilt-22", *symbols], text=True).splitlines()
    assert list(map(source_name, symbols)) == [each.partition("(")[0] for each in theirs]


def test_tested_passes_only_when_asked_for(check, monkeypatch):
    tested = ifcvt.Judgement(ifcvt.Verdict.TESTED)
    assert not tested.passed
    monkeypatch.setattr("ifcvt.driver.steps.judge", lambda *_: tested)
    assert [check(DIAMOND, *words).status for words in ([], ["--accept", "tested"])] == [125, 0]
    monkeypatch.setattr("ifcvt.testing.subjects.judge", lambda *_: tested)
    write({"plain.mir": RETURN, "expects.mir": "# EXPECT-VERDICT: tested\n" + RETURN})
    commands = ["test plain.mir", "test plain.mir --accept tested", "test expects.mir"]
    assert [main(each.split()) for each in commands] == [125, 0, 0]


@pytest.mark.parametrize(
    ("text", "passes", "cpu"),
    [
        ("# RUN: llc -run-pass branch-folder -mcpu=swift %s", ("branch-folder",), "swift"),
        ("## RUN: llc --mcpu swift \\\n## RUN: -run-pass=a,b %s", ("a", "b"), "swift"),
        ("; RUN: rm %t\n; RUN: llc -start-after=if-converter < %s", ("thumb2-it",), ""),
        ("# RUN: llc -start-before=prologepilog %s", ("prologepilog",), ""),
        ("# RUN: llc -start-before=arm-cp-islands %s", ("arm-cp-islands",), ""),
        ("# RUN: llc -run-pass=none %s", (), ""),
    ],
)
def test_what_a_run_line_says(text, passes, cpu):
    run_line = RunLine.of_text(text)
    assert (run_line.passes, run_line.target.cpu) == (passes, cpu)


def test_the_pass_comes_from_the_run_line(check, llvm):
    source, llc = GALLERY / "tail-merge-keeps-nsw" / "input.mir", llvm("22").llc
    assert check(source).rows[0]["steps"][0]["passes"] == ["branch-folder"]
    assert check(source, "--llc", llc).rows[0]["pass"] == "branch-folder"
    assert main(["bisect", str(source), "--llc", llc]) == 1
    assert main(["reduce", str(source), "--llc", llc, "-o", "small.mir"]) == 0
    assert "-run-pass=branch-folder" in Path("small.mir").read_text()


def test_another_pass_is_not_judged_in_its_place(check):
    write({"f.mir": "# RUN: llc -run-pass=no-such-pass %s\n" + RETURN})
    assert check("f.mir").verdicts == ["skipped"]
    assert check("f.mir", "--passes", "if-converter").status == 0


@pytest.mark.parametrize("form", ["-S", "-c"])
def test_ir_and_bitcode_are_told_by_content(check, clang, form):
    flags = ["--target=armv7a-linux-gnueabi", "-mthumb", "-mcpu=swift", "-Oz", "-emit-llvm", form]
    subprocess.run([clang.clang, *flags, SWIFT / "repro.c", "-o", "module"], check=True)
    assert "--llc" in check("module").errors
    assert check("module", "--llc", clang.llc).rows[0]["pass"] == "if-converter"
    subprocess.run([clang.clang, "--target=x86_64", *flags[3:], SWIFT / "repro.c", "-ohost"])
    assert "not 32-bit ARM" in check("host", "--llc", clang.llc).errors
