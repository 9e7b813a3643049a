"""What a core lacks, and which operands are unpredictable, as assemblers have it."""

import pytest

import ifcvt
from backend.mir.target import Target
from backend.verify.encoding_rules import unencodable_instructions
from bench.availability import disagreements, unpredictable
from isa.cores import Feature
from tests.support import rows

CORES = ("arm7tdmi", "cortex-m0", "cortex-m4", "cortex-m23", "cortex-r5")


@pytest.mark.slow
def test_we_refuse_what_assemblers_do(programs):
    programs("llvm-mc-22", "arm-none-eabi-as")
    for core, only_ours, only_theirs, refused in disagreements("llvm-mc-22", CORES):
        assert only_ours == [], core
        assert len(only_theirs) < refused // 100, core


def test_we_take_no_shared_registers_that_llvm_mc_refuses(programs):
    programs("llvm-mc-22", "llc-22")
    missed, tried = unpredictable("llvm-mc-22", "llc-22")
    assert (missed, tried > 5000) == ([], True)


@pytest.mark.parametrize(
    ("target", "feature", "is_lacking"),
    [
        (Target(), Feature.NEON, False),
        (Target("thumbv7m", "a-core-to-come"), Feature.NEON, False),
        (Target("thumbv7m"), Feature.DSP, True),
        (Target("thumbv7m", "cortex-m4"), Feature.DSP, False),
        (Target("thumbv7", "cortex-m4"), Feature.ARM_STATE, True),
        (Target("thumbv7em", "cortex-m4"), Feature.DOUBLE, True),
        (Target("thumbv7em", "cortex-m4", "+fp64"), Feature.DOUBLE, False),
        (Target("thumbv7em", "cortex-m7", "+fp-armv8d16sp,-fp64"), Feature.DOUBLE, True),
        (Target("armv4t", "", "+v6t2"), Feature.V6, False),
    ],
)
def test_only_what_is_ruled_out_is_lacking(target, feature, is_lacking):
    assert (feature in target.lacking) == is_lacking


@pytest.mark.slow
def test_the_corpus_has_no_such_instruction(corpus):
    functions = ifcvt.load(min(corpus.glob("m4/after/*.mir"))).functions
    assert functions[0].target.lacking
    assert [each for one in functions for each in unencodable_instructions(one)] == []


SHIFT = """target triple = "thumbv8.1m.main-none-eabi"
declare i32 @llvm.arm.mve.uqrshl(i32, i32)
define i32 @f(i32 %n) "target-features"="+mve" {
  %r = call i32 @llvm.arm.mve.uqrshl(i32 %n, i32 %n)
  ret i32 %r
}"""


def test_a_fault_that_is_older_than_the_first_judged_pass(cli, llvm, tmp_path):
    (tmp_path / "f.ll").write_text(SHIFT)
    words = "check", "f.ll", "--from", "allocated", "--json", "-j1", "--llc"
    (found, *_) = rows(cli(*words, llvm("14").llc, status=1))
    assert (found["kind"], "before the first pass" in found["reason"]) == ("unencodable", True)
    cli(*words, llvm("22").llc, status=0)
