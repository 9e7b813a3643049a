from itertools import product

import pytest

import ifcvt
from isa import conditions, it_blocks
from isa.conditions import NAMES
from tests.support import function


def test_conditions_agree_with_the_cpu():
    for condition in range(14):
        code = function(f"$r0 = MOVi 1, {condition}, $cpsr, $noreg\nBX_RET AL")
        for flags in range(16):
            assert ifcvt.run(code, nzcv=flags).register("r0") == conditions.holds(condition, flags)


def test_subsumptions_include_those_that_llvm_lacks():
    found = {
        (NAMES[a], NAMES[b])
        for a, b in product(range(14), repeat=2)
        if a != b and conditions.subsumes(a, b)
    }
    in_llvm = {("hs", "hi"), ("ls", "lo"), ("ls", "eq"), ("ge", "gt"), ("le", "lt")}
    assert found == in_llvm | {("ne", "hi"), ("ne", "gt"), ("le", "eq")}


@pytest.mark.parametrize(("mask", "before_llvm_9"), [(26, True), (6, False)])
def test_both_spellings_of_an_it_mask(mask, before_llvm_9):
    itte_ne = [1, 1, 0]
    assert it_blocks.conditions_of(1, mask) == itte_ne
    assert it_blocks.llvm_mask(itte_ne, before_llvm_9=before_llvm_9) == mask
