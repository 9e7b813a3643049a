import tempfile
from pathlib import Path

import pytest

from bench.mutants import qemu
from bench.soundness import judging, oracle
from bench.soundness.campaign import Campaign
from bench.soundness.from_ir import IrCampaign
from bench.soundness.judging import Outcome
from bench.soundness.model import Form
from emulator.kernel.proof import Proof
from emulator.verdict import proved


@pytest.fixture(scope="module")
def campaign(programs):
    programs(*oracle.TOOLS)
    with tempfile.TemporaryDirectory() as folder:
        yield Campaign(Path(folder))


def test_the_fuzzer_catches_a_prover_that_proves_everything(campaign, monkeypatch):
    monkeypatch.setattr(judging, "judge", lambda *_: proved(Proof()))
    caught = next(each for each in campaign.batch("0", 3) if each.difference)
    assert caught.outcome is Outcome.FALSE_PROOF


def test_no_mutant_that_differs_under_qemu_passes_and_no_rewrite_is_miscompiled(campaign):
    cases = list(campaign.batch("0", 30))
    assert [str(each) for each in cases if each.outcome.is_fault] == []
    assert {each.form for each in cases if each.outcome is Outcome.REFUSED} == set(Form)
    assert sum(each.outcome is Outcome.PROVED for each in cases) > 15


def test_no_wrong_selection_of_generated_ir_passes(programs):
    programs(*qemu.TOOLS)
    with tempfile.TemporaryDirectory() as folder:
        outcomes = [each.outcome for each in IrCampaign(Path(folder)).batch("0", 8)]
    assert not any(each.is_fault for each in outcomes)
    assert Outcome.REFUSED in outcomes
