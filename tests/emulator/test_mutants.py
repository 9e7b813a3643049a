from random import Random

import pytest

from bench.mutants import judging, prepare, qemu
from bench.mutants.damage import DAMAGE
from bench.mutants.standalone import subject_of


@pytest.fixture(scope="module")
def harness(programs, tmp_path_factory):
    programs(*qemu.TOOLS)
    return qemu.build_harness(tmp_path_factory.mktemp("harness"))


@pytest.fixture(scope="module")
def pairs(harness):
    builds = ("m0-Os", "m4-O2", "a7-O2")
    return {pair[0]: pair for build in builds for pair in prepare.pairs_of(build)}


@pytest.mark.parametrize(
    ("origin", "mutation", "differs"),
    [
        ("a7-O2/reload_after_call", "drop-reload-after-event", "results"),
        ("m0-Os/reload_global", "drop-reload-after-event", "results"),
        ("m4-O2/reload_after_barrier", "drop-reload-after-event", "results"),
        ("m4-O2/load_store_load", "drop-reload-after-store", "results"),
        ("a7-O2/read_twice", "merge-volatile-loads", "events"),
        ("m0-Os/configure", "swap-volatile", "events"),
        ("m4-O2/clamp", "spoil-one-value", "results"),
    ],
)
def test_qemu_sees_what_only_a_real_world_shows(harness, pairs, origin, mutation, differs):
    _, before, _ = pairs[origin]
    subject = subject_of(origin, before, before)
    mutant = subject.after.copy()
    assert DAMAGE[mutation](mutant, Random(0))
    assert qemu.differences(harness, subject, [subject.after.copy(), mutant], 0) == ["", differs]


def test_a_mutant_that_differs_under_qemu_is_miscompiled(harness, pairs, tmp_path):
    origins = ("m4-O2/saturating", "a7-O2/acknowledge")
    mutants, _ = prepare.store([pairs[each] for each in origins], tmp_path, harness)
    chosen = [each for each in mutants if each.differs or each.mutation == judging.CONTROL]
    answers = [(each, judging.judged(tmp_path, each)) for each in chosen]
    assert len(answers) > 15
    assert [e for e in answers if judging.is_missed(*e) or judging.is_false_alarm(*e)] == []
