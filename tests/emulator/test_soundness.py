import tempfile
from pathlib import Path

import pytest

from bench.soundness import judging, oracle
from bench.soundness.campaign import Campaign
from bench.soundness.judging import Outcome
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
