"""Pairs that each stand for a kind of fault, or of rewrite."""

from pathlib import Path

import pytest

import ifcvt
from tests.support import FIXTURES, rows

PAIRS = Path(__file__).with_name("pairs")
REWRITES = sorted((FIXTURES / "rewrites").iterdir())
TOO_RARE_TO_SHOW = ("rare-long-loop", "rare-rint-tie")


def each_of(folders):
    return pytest.mark.parametrize("folder", sorted(folders), ids=lambda each: each.name)


def judged(folder, other="after"):
    sides = (ifcvt.load(folder / f"{each}.mir").functions[0] for each in ("before", other))
    return ifcvt.check(*sides)


@each_of((PAIRS / "differ").iterdir())
def test_what_differs_is_caught(folder):
    judgement = judged(folder)
    assert not judgement.passed
    assert judgement.verdict == "miscompiled" or folder.name in TOO_RARE_TO_SHOW
    assert not (judgement.witness and judgement.witness.start)


@each_of([*(PAIRS / "same").iterdir(), *REWRITES])
def test_what_is_the_same_is_proved(folder):
    assert judged(folder).verdict == "proved"


@each_of(REWRITES)
def test_an_error_at_one_value_gets_a_witness_that_replays(folder, cli):
    witness = judged(folder, "wrong").witness
    assert (witness.start, witness.seed) == ("", 0)
    if folder.name in ("gcd", "abs"):
        cli("run", folder / "before.mir", folder / "wrong.mir", *witness.arguments, status=1)


@pytest.mark.parametrize("flags", [["-mthumb"], ["-marm"]])
def test_predicated_dsp_instructions_are_no_alarm(cli, llvm, flags):
    words = ["check", PAIRS / "dsp.c", "--llc", llvm("22").llc, "--stage", "if-converter"]
    results = rows(cli(*words, "--json", "--", "-ffreestanding", *flags, status=0))
    assert sum(each["verdict"] == "proved" for each in results) >= 4
