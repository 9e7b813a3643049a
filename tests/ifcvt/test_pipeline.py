"""All passes after register allocation, from source and from logs."""

import re
import shlex
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

import ifcvt
from backend.mir.target import Target
from ifcvt.cli.main import main
from ifcvt.compilers import histories
from ifcvt.compilers.backends import ByClang
from ifcvt.compilers.compilation import Compilation
from ifcvt.compilers.llc import Llc
from ifcvt.compilers.toolchain import job_of_source
from ifcvt.inputs import llvm_passes
from tests.support import FIXTURES, GALLERY

SWIFT = GALLERY / "speculated-movs-clobbers-flags" / "repro.c"
OUTLINED = GALLERY / "outliner-call-clobbers-lr"
# It spills, takes the address of a local, and has arguments on the stack.
SPILLS = """
target triple = "thumbv7m-none-eabi"
declare i32 @g(i32*)
define i32 @f(i32 %a, i32 %b, i32 %c, i32 %d, i32 %e) {
  %x = alloca i32
  store i32 %a, i32* %x
  %zero = icmp eq i32 %a, 0
  br i1 %zero, label %calls, label %done
calls:
  call void asm sideeffect "", "~{r4},~{r5},~{r6},~{r7},~{r8},~{r9},~{r10},~{r11}"()
  %r = call i32 @g(i32* %x)
  %s = add i32 %r, %b
  %t = xor i32 %s, %e
  ret i32 %t
done:
  ret i32 7
}
"""
# Tail merging gives the `nsw` of one arm to both.
LEAKS_NSW = """
target triple = "armv7a-linux-gnueabihf"
declare i32 @g()
declare i32 @h()
declare void @k(i32, i32, i32)
define void @f(i32 %a) minsize optsize {
  %zero = icmp eq i32 %a, 0
  br i1 %zero, label %one, label %other
one:
  %r = call i32 @g()
  %x = add nsw i32 %r, 5
  call void @k(i32 %x, i32 1, i32 2)
  ret void
other:
  %s = call i32 @h()
  %y = add i32 %s, 5
  call void @k(i32 %y, i32 1, i32 2)
  ret void
}
"""


def changes(row):
    return {e["passes"][0]: e["verdict"] for e in row["steps"] if e["verdict"] != "unchanged"}


@pytest.mark.slow
@pytest.mark.parametrize("release", ["5", "8", "14", "22"])
def test_each_release_can_be_stopped_wherever_we_think(llvm, release):
    ir = 'target triple = "thumbv7m-none-eabi"\ndefine void @f() { ret void }'
    allocated = Compilation.of_ir(Llc(llvm(release)), ir, "f.ll", Target())
    compilation = replace(allocated, start=llvm_passes.Start.SSA)
    stages = compilation.stages
    assert all(llvm_passes.named(name) for each in stages for name in each.passes)
    outputs = (compilation.up_to(at).output for at in range(len(stages)))
    assert [each for each, mir in zip(stages, outputs, strict=True) if "\nname:" not in mir] == []
    if release == "22":
        listed = [name for each in allocated.stages[1:] for name in each.passes]
        assert listed == llvm_passes.numbered(llvm_passes.ORDER)


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize("release", ["5", "9", "22"])
def test_one_proof_covers_right_code(check, llvm, release, level):
    Path("f.ll").write_text(SPILLS)
    (row,) = check("f.ll", "--llc", llvm(release).llc, "--", level).rows
    assert (row["verdict"], len(row["steps"])) == ("proved", 1)
    assert {"prologepilog", "arm-cp-islands"} < set(row["steps"][0]["passes"])


@pytest.mark.parametrize(
    ("release", "flag"),
    [("5", "-print-after-all"), ("14", "-print-after-all"), ("22", "-print-changed=quiet")],
)
def test_a_log_gives_enough_of_the_frame(check, llvm, release, flag):
    done = subprocess.run(
        [llvm(release).llc, flag], input=SPILLS, capture_output=True, text=True, check=True
    )
    Path("log").write_text(done.stderr)
    done = check("log")
    assert (done.status, changes(done.rows[0])["prologepilog"]) == (0, "proved")
    # The prologue is the first to name an offset from `sp`, and a wrong one must not pass.
    text = Path("log").read_text()
    Path("log").write_text(re.sub(r"((t2LDRi12|tLDRspi) [$%](?i:sp)), \d+", r"\1, 200", text))
    (row,) = check("log").rows
    assert (changes(row)["prologepilog"], row["verdict"] != "proved") == ("unknown", True)


def test_the_report_names_the_pass_and_the_source_line(clang, capsys):
    words = ["check", str(SWIFT), "--llc", clang.llc, "--", "-mthumb", "-mcpu=swift", "-Oz", "-g"]
    assert main(words) == 1
    report = capsys.readouterr().out
    assert report.splitlines()[1] == "  first pass at fault: if-converter"
    assert re.search(r"! strge .*@ repro.c:2", report)
    assert llvm_passes.Start.IR.not_judged in report
    assert main(shlex.split(re.search("replay: ifcvt (.*)", report)[1])) == 1


def test_a_fault_in_annotations_is_a_note_unless_its_pass_is_chosen(check, llvm):
    Path("f.ll").write_text(LEAKS_NSW)
    words = "--llc", llvm("22").llc, "--", "-arm-atomic-cfg-tidy=0"
    (row,) = check("f.ll", *words).rows
    assert (row["verdict"], row["pass"]) == ("proved", None)
    assert row["notes"][0].startswith("branch-folder: gained-poison")
    (row,) = check("f.ll", "--stage", "branch-folder", *words).rows
    assert (row["kind"], row["pass"]) == ("gained-poison", "branch-folder")


def test_stages_go_by_llcs_names(check, llvm, capsys):
    Path("f.ll").write_text(SPILLS)
    for name in ("machine-cp,1", "t2-reduce-size,1", "thumb2-it"):
        done = check("f.ll", "--llc", llvm("8").llc, "--stage", name)
        assert (done.status, len(done.rows[0]["steps"][0]["passes"])) == (0, 1)
    assert main(["check", "f.ll", "--stage", "loop-reduce"]) == 2
    assert "not one of LLVM's machine passes" in capsys.readouterr().err


@pytest.mark.parametrize("by_clang", [False, True])
def test_an_extract_stands_for_the_module_only_if_it_compiles_alike(clang, monkeypatch, by_clang):
    path = str(FIXTURES / "unusual.cpp")
    job = job_of_source(clang, path, ["-mthumb", "-Os", "-g"])
    if by_clang:
        compilation = Compilation.by_clang(ByClang(job, 60).from_bitcode(), path)
    else:
        compilation = Compilation.by_llc_after_clang(Llc(clang), job, path)
    name = "_Z10inline_asmiPi"
    (whole,) = histories.of_passes(compilation, None, at_once=False)[name]

    def ends():
        timeline = histories.PassTimeline(compilation, {name: whole})
        last = len(timeline.stages)
        return timeline.step(name, 0, 1).before, timeline.step(name, last - 1, last).after

    assert ends()[0].ir.module.text.count("\n  define ") < whole.before.ir.module.text.count(
        "\n  define "
    )
    monkeypatch.setattr(
        histories, "extracted", lambda ir, *_, **__: ir.replace("+thumb-", "-thumb-")
    )
    if not by_clang:
        assert [each.text for each in ends()] == [whole.before.text, whole.after.text]


def test_a_crash_is_laid_to_its_pass(check, llvm, tmp_path):
    wrapper = tmp_path / "llc"
    wrapper.write_text(
        '#!/bin/sh\ncase "$*" in *after=arm-low-overhead-loops*|"-o - "*)\n'
        "echo \"1. Running pass 'ARM load / store optimization pass' on function '@f'\" >&2\n"
        f'kill -SEGV $$;; esac\nexec {llvm("22").llc} "$@"\n'
    )
    wrapper.chmod(0o755)
    Path("f.ll").write_text(SPILLS)
    (row,) = check("f.ll", "--llc", wrapper).rows
    assert (row["kind"], row["pass"]) == ("crash", "arm-ldst-opt")


@pytest.mark.parametrize("stop", ["", "arm-low-overhead-loops"])
def test_a_crash_in_printing_mir_costs_only_that_functions_verdict(check, llvm, tmp_path, stop):
    wrapper = tmp_path / "llc"
    wrapper.write_text(
        f'#!/bin/sh\nfor input; do :; done\ncase "$*" in *-stop-after={stop}*)\n'
        f'grep -q 77 "$input" && kill -SEGV $$;; esac\nexec {llvm("22").llc} "$@"\n'
    )
    wrapper.chmod(0o755)
    functions = (f"define i32 @f{each}() {{\n  ret i32 {each * 7}\n}}\n" for each in (1, 11, 2))
    Path("f.ll").write_text("".join(functions))
    done = check("f.ll", "--llc", wrapper)
    verdicts = {each["function"]: each["verdict"] for each in done.rows}
    assert (done.status, verdicts) == (125, {"f1": "proved", "f11": "unknown", "f2": "proved"})


@pytest.mark.slow
def test_the_outliner_is_reduced_without_being_named(check, llvm):
    llc = llvm("17").llc
    assert main(["reduce", str(OUTLINED / "repro.ll"), "--llc", llc, "-o", "small.mir"]) == 0
    first, *others = ifcvt.load("small.mir").functions
    assert len([*first.instructions()]) < 10 and others
    assert check("small.mir", "--llc", llc).rows[0]["pass"] == "machine-outliner"


def test_a_fixture_keeps_the_frame_and_finds_the_releases(check, llvm, capsys):
    given = GALLERY / "frame-offset-clobbers-flags" / "input.mir"
    words = ["--llc", llvm("17").llc, "--triple", "thumbv6m-none-eabi", "--stage", "prologepilog"]
    assert main(["reduce", str(given), *words, "-o", "small.mir"]) == 0
    capsys.readouterr()
    assert main(["bisect", "small.mir", "--llc", "8", "--llc", "17", "--llc", "22"]) == 1
    table = capsys.readouterr().out.splitlines()[1:]
    assert [each.split()[1] for each in table] == ["proved", "miscompiled", "proved"]


def test_the_page_opens_each_pass_that_changed_something(check, clang):
    words = SWIFT, "--llc", clang.llc, "--html", "page.html", "--", "-mthumb", "-mcpu=swift", "-Oz"
    (row,) = check(*words).rows
    page = Path("page.html").read_text()
    links = re.findall(r'href="#(p1-\d+)">([^:]+): (\w+)</a>', page)
    assert {names.split(",")[0]: verdict for _, names, verdict in links} == changes(row)
    assert all(f'<div class="pass" id="{each}">' in page for each, _, _ in links)
    assert re.search(r"changed nothing</summary>[^<]*machinelicm", page)


def test_a_difference_is_laid_to_its_pass_even_beyond_the_budget(check, clang, monkeypatch):
    monkeypatch.setattr("ifcvt.driver.explaining._FLOOR", 0)
    (row,) = check(SWIFT, "--llc", clang.llc, "--", "-mthumb", "-mcpu=swift", "-Oz").rows
    assert (row["kind"], row["pass"]) == ("wrong-code", "if-converter")
    assert any(len(each["passes"]) > 1 for each in row["steps"])


def test_each_pass_of_a_run_line_is_judged(check, llvm):
    given = (GALLERY / "ldst-vldm-clobbers-live-base" / "input.mir").read_text()
    flags = "-mtriple=armv7a-linux-gnueabihf -run-pass=machine-cp,arm-ldst-opt,arm-pseudo"
    Path("f.mir").write_text(f"# RUN: llc {flags} %s\n{given}")
    (row,) = check("f.mir", "--llc", llvm("22").llc).rows
    assert (row["pass"], len(row["steps"])) == ("arm-ldst-opt", 3)
    assert main(shlex.split(row["witness"]["command"])[1:]) == 1


# Until release 20, the load sinks below the pre-indexed store.
SINKS = """target triple = "armv7a-none-eabi"
define i32 @swap(i16* %base, i16* %peek, i32 %i, i16** %where) {
  %old = load i16, i16* %peek, align 2
  %at = getelementptr i16, i16* %base, i32 %i
  store i16 77, i16* %at, align 2
  %c = icmp eq i32 %i, 0
  br i1 %c, label %none, label %some
some:
  %w = zext i16 %old to i32
  store i16* %at, i16** %where
  ret i32 %w
none:
  ret i32 0
}
"""


def test_a_pass_before_allocation_is_blamed_and_replayed(check, llvm):
    Path("f.ll").write_text(SINKS)
    faulty = "--llc", llvm("14").llc
    (row,) = check("f.ll", *faulty, "--from", "ssa").rows
    assert (row["pass"], row["proved_from"]) == ("machine-sink", "allocated")
    Path("f.mir").write_text(ifcvt.to_mir(ifcvt.load("f.ll", llc=faulty[1], stage=row["pass"])))
    assert check("f.mir", *faulty, "--triple", "armv7a", "--stage", row["pass"]).status == 1
    assert check("f.mir", *faulty, "--from", "ssa").verdicts == ["skipped"]
    assert main(shlex.split(row["witness"]["command"])[1:]) == 1
    for llc, start in ((llvm("14").llc, "allocated"), (llvm("22").llc, "ssa")):
        summary = ifcvt.check_files("f.ll", llc=llc, from_=start, jobs=1)
        assert (summary.passed, summary.start, summary.options["from"]) == (True, start, start)


def test_what_the_allocator_refuses_is_bad_input(check, llvm):
    operands, classes = ", ".join(f"i32 {each}" for each in range(16)), ",".join("r" * 16)
    body = f'call void asm sideeffect "", "{classes}"({operands})\nret void'
    Path("f.ll").write_text(f"define void @f() {{\n{body}\n}}")
    assert check("f.ll", "--llc", llvm("22").llc, "--from", "ssa").status == 2
