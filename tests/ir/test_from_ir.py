"""Checking from LLVM IR: what is proved, what is not, and whom a fault is laid on."""

import re
import subprocess
from functools import cache

import pytest

import ifcvt
from backend.mir.reader import read_function, split_documents
from backend.mir.target import Target
from emulator.from_ir import FromIr
from emulator.kernel.failures import Obstacle
from emulator.kernel.selection.processor import IrProcessor
from emulator.run.ir.latitude import Latitude
from emulator.verdict import Settings
from ifcvt.inputs.ir import Ir
from tests.support import FIXTURES

CASES = FIXTURES / "ir"
MODULE = """
target triple = "armv7a-unknown-none-eabihf"
declare i32 @g(i32, i64, i8 signext, float, i32)
define i32 @sum(ptr %p, i32 %n) {
entry:
  br label %loop
loop:
  %i = phi i32 [ 0, %entry ], [ %next, %loop ]
  %s = phi i32 [ 3, %entry ], [ %more, %loop ]
  %at = getelementptr inbounds i16, ptr %p, i32 %i
  %half = load i16, ptr %at, align 2
  %word = sext i16 %half to i32
  %third = sdiv i32 %word, 3
  %more = add i32 %s, %third
  %next = add nsw i32 %i, 1
  %again = icmp slt i32 %next, %n
  br i1 %again, label %loop, label %done
done:
  ret i32 %more
}
define i32 @call(i64 %wide, i8 %byte, float %x, ptr %p) #0 {
  %twice = fadd float %x, %x
  %flag = load volatile i32, ptr %p, align 4
  %r = call i32 @g(i32 %flag, i64 %wide, i8 signext %byte, float %twice, i32 77)
  %less = sub i32 %r, %flag
  ret i32 %less
}
define i32 @memory(ptr %p, ptr %q) {
  %old = load i32, ptr %p, align 4
  store i32 9, ptr %q, align 4
  ret i32 %old
}
attributes #0 = { "target-features"="+vfp3" }
"""


@cache
def selected(llc, module=MODULE, *flags):
    command = [llc, *flags, "-stop-after=finalize-isel", "-o", "-"]
    return subprocess.check_output(command, input=module, text=True)


def sides(text, name):
    document = next(e for e in split_documents(text, "t.mir", Target())[1] if e.name == name)
    return FromIr(Ir.behind(document, "").read(), Settings()), read_function(document)


@pytest.mark.parametrize("name", ["sum", "call", "memory"])
def test_selections_output_is_proved_and_runs_agree(llvm, name):
    judge, code = sides(selected(llvm("22").llc), name)
    assert judge.proof(code).passed
    found = judge.search(code, Latitude.NONE)
    assert not found.kind and found.coverage.runs


@pytest.mark.parametrize(
    ("name", "right", "wrong", "shows"),
    [
        ("sum", "LDRSH", "LDRH", True),
        ("sum", "MOVi 3,", "MOVi 4,", True),
        ("sum", "11 /* CC::lt */", "13 /* CC::le */", True),
        ("sum", "1431655766", "1431655765", True),
        ("call", "SXTB", "UXTB", True),
        ("call", "VADDS", "VMULS", True),
        ("call", "MOVi 77,", "MOVi 78,", True),
        ("call", "(volatile load", "(load", False),
        ("memory", "STRi12", "STRBi12", True),
    ],
)
def test_a_wrong_selection_is_not_proved(llvm, name, right, wrong, shows):
    text = selected(llvm("22").llc)
    assert right in text
    judge, code = sides(text.replace(right, wrong), name)
    assert not judge.proof(code).passed
    assert not shows or judge.search(code, Latitude.NONE).kind


@pytest.mark.parametrize(
    ("claim", "obstacle"),
    [
        ("(invariant load (s32) from %ir.p)", Obstacle.NEW_INVARIANT),
        ("(load (s32) from %ir.p, align 8)", Obstacle.MISALIGNED),
        ("(load (s32) from %ir.q)", Obstacle.MEMORY_OPERAND),
    ],
)
def test_selection_claims_nothing_new_for_later_passes_to_believe(llvm, claim, obstacle):
    text = selected(llvm("22").llc).replace("(load (s32) from %ir.p)", claim)
    judge, code = sides(text, "memory")
    assert judge.proof(code).obstacle is obstacle


def test_a_table_of_trailing_zeros(llvm):
    module = """target triple = "thumbv6m-none-eabi"
    define i32 @f(i32 %x) {
      %r = call i32 @llvm.cttz.i32(i32 %x, i1 false)
      ret i32 %r
    }"""
    text = selected(llvm("22").llc, module)
    for each, is_right in ((text, True), (text.replace(r"\0A\09", r"\0A\08"), False)):
        judge, code = sides(each, "f")
        assert judge.proof(code).passed == is_right


def test_saturating_to_no_bits(llvm):
    module = """target triple = "thumbv7em-none-eabi"
    define i32 @f(i32 %x) {
      %r = call i32 @llvm.arm.usat(i32 %x, i32 0)
      ret i32 %r
    }"""
    text = selected(llvm("22").llc, module)
    for each, is_right in ((text, True), (text.replace("t2USAT 0,", "t2USAT 1,"), False)):
        judge, code = sides(each, "f")
        assert judge.proof(code).passed == is_right


def test_a_store_over_poison_is_needed_whatever_the_hints_say(llvm, monkeypatch):
    module = """target triple = "armv7a-none-eabi"
    define void @f(ptr %p, i32 %x, i32 %y) {
      %perhaps_poison = or disjoint i32 %x, %y
      store i32 %perhaps_poison, ptr %p
      %plain = or i32 %x, %y
      %byte = trunc i32 %plain to i8
      store i8 %byte, ptr %p
      ret void
    }"""
    monkeypatch.setattr(IrProcessor, "_may_be_cut", lambda *_: False)  # no access is split
    text = re.sub(".*STRBi12.*\n", "", selected(llvm("22").llc, module))
    for each, is_right in ((text, True), (text.replace("ORRrr", "EORrr"), False)):
        judge, code = sides(each, "f")
        assert judge.proof(code).passed == is_right


def only_result(*paths, **options):
    (result,) = ifcvt.check_files(*paths, jobs=1, **options).results
    return result


@pytest.mark.parametrize(
    ("name", "release", "culprit"),
    [
        ("half-swap-drops-third-byte", "14", "arm-isel"),
        ("nuw-leaks-through-cse", "17", "arm-isel"),
        ("neon-load-claims-alignment", "19", "arm-isel"),
        ("sink-past-indexed-store", "19", "machine-sink"),
        ("gather-loop-wrong-scale", "19", "arm-mve-gather-scatter-lowering"),
        ("wide-cas-on-cortex-m", "9", "atomic-expand"),
        ("big-endian-splat-reversed", "19", "arm-isel"),
        ("secure-entry-trusts-extension", "17", "arm-isel"),
        ("shift-shares-register", "17", "greedy"),  # which is where the two first meet
        ("slots-shared-across-setjmp", "22", "stack-coloring"),
        ("stack-probe-clobbers-flags", "22", "arm-isel"),
        ("thumb1-low-move-before-v6", "22", "prologepilog"),
        ("two-bit-multiply-overflow", "14", "arm-isel"),
    ],
)
def test_a_reported_fault(llvm, cli, name, release, culprit):
    llvm(release)
    done = cli("check", CASES / f"{name}.ll", "--llc", release, "--from", "ir", status=1)
    assert f"first pass at fault: {culprit}" in done.stdout


@pytest.mark.parametrize(
    "name",
    [
        "half-swap-drops-third-byte",
        "nuw-leaks-through-cse",
        "big-endian-splat-reversed",
        "secure-entry-trusts-extension",
        "tail-call-byval-overwrites-argument",
        "two-bit-multiply-overflow",
    ],
)
def test_a_release_that_has_it_fixed_is_proved(llvm, name):
    assert only_result(CASES / f"{name}.ll", llc=llvm("22").llc, from_="ir").judgement.passed


def test_a_triple_of_three_parts_does_not_ask_for_hard_floats(llvm, tmp_path):
    (tmp_path / "f.ll").write_text(MODULE.replace("-unknown", ""))
    options = {"llc": llvm("22").llc, "stage": "arm-isel", "function": "call"}
    assert only_result(tmp_path / "f.ll", **options).judgement.passed


def test_a_low_overhead_loop(llvm, tmp_path):
    (tmp_path / "f.ll").write_text(MODULE.replace("armv7a", "thumbv8.1m.main"))
    options = {"llc": llvm("22").llc, "from_": "ir", "function": "sum"}
    assert only_result(tmp_path / "f.ll", flags=["-mcpu=cortex-m55"], **options).judgement.passed


def test_a_witness_is_replayed(llvm, cli):
    llvm("14")
    words = CASES / "half-swap-drops-third-byte.ll", "--llc", "14", "--from", "ir"
    assert "0x1200" in cli("run", *words, "--set", "r0=0x120000", status=1).stdout


@pytest.mark.parametrize("name", ["big-endian-half-on-stack", "sink-past-indexed-store"])
def test_ir_against_a_listing(llvm, tmp_path, name):
    source, listing = CASES / f"{name}.ll", tmp_path / "posted.s"
    for each, verdict in (("19", "miscompiled"), ("22", "unknown")):
        subprocess.run([llvm(each).llc, source, "-o", listing], check=True)
        assert str(only_result(source, listing).judgement.verdict) == verdict


@pytest.mark.parametrize(
    ("code", "verdict"),
    [
        ("cmp r0, #9\n movgt r0, #0\n movle r0, #1", "unknown"),  # it differs only on overflow
        ("cmp r0, #9\n movge r0, #0\n movlt r0, #1", "miscompiled"),
    ],
)
def test_c_against_a_listing(programs, tmp_path, code, verdict):
    programs("clang-22")
    (tmp_path / "f.c").write_text("int f(int x) { return x + 1 <= 10; }\n")
    (tmp_path / "f.s").write_text(f"f:\n {code}\n bx lr\n")
    assert str(only_result(tmp_path / "f.c", tmp_path / "f.s").judgement.verdict) == verdict
