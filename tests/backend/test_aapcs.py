"""The model of the calling convention, against what GCC and clang do."""

import pytest

from backend import aapcs
from bench.conventions import COMPILERS, VARIANTS, disagreements


@pytest.mark.parametrize(("is_hard", "is_big"), VARIANTS)
@pytest.mark.parametrize("compiler", COMPILERS)
def test_generated_prototypes(programs, compiler, is_hard, is_big):
    programs(compiler.split()[0], "arm-none-eabi-ld")
    found, described = disagreements(compiler, is_hard, is_big, count=30, seed=2 * is_hard + is_big)
    assert (found, described >= 28) == ([], True)


def test_a_model_that_is_wrong_is_found_out(programs, monkeypatch):
    programs("clang-22", "arm-none-eabi-ld")
    monkeypatch.setattr(aapcs, "_MOST_MEMBERS", 1)
    assert disagreements(COMPILERS[1], is_hard=True, is_big=False, count=10)[0]
