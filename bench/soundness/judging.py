"""What the product says of a pair."""

from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

import ifcvt
from bench.soundness.assembly import listing
from bench.soundness.mir import mir
from bench.soundness.model import Form
from emulator.judge import judge
from emulator.verdict import Settings, Verdict

# Runs could hide a false proof by chance, and a search only finds what qemu has already found.
_PROOF_ALONE = Settings(proof_only=True, runs_when_proved=False)
_WITH_THE_SOLVER = Settings(runs_when_proved=False, shrinks=False, glance=0.01)


class Outcome(StrEnum):
    REFUSED = "differs, and does not pass"
    FALSE_PASS = "FALSE PASS"
    FALSE_PROOF = "FALSE PROOF, which a run contradicts"
    PROVED = "is right, and proved"
    UNPROVED = "is right, but not proved"
    MAY_DIFFER = "may differ, and does not pass"
    RUNS_AGREE = "may differ, is proved, and no run differs"
    FALSE_ALARM = "FALSE ALARM"
    ERROR = "ERROR"

    @property
    def is_fault(self):
        return self.name.startswith(("FALSE", "ERROR"))


class Pair(NamedTuple):
    before: str
    after: str
    suffix: str
    signatures: list[str]

    def write(self, folder: Path):
        paths = [folder / f"{side}{self.suffix}" for side in ("before", "after")]
        for path, text in zip(paths, self[:2], strict=True):
            path.write_text(text)
        return paths


def pair_of(original, variant):
    form = original.form
    if form.is_listing:
        signatures = original.signatures if form is Form.SIGNED_LISTING else []
        return Pair(listing(original), listing(variant), ".s", signatures)
    before = mir(original, is_laid_out=form not in (Form.SLOTS, Form.PROLOGUE))
    return Pair(before, mir(variant, is_laid_out=form is not Form.SLOTS), ".mir", [])


class Judge:
    def __init__(self, folder: Path):
        self._folder = folder
        self._last_original = None, None

    def _read(self, path, pair):
        functions = ifcvt.load(path, signatures=pair.signatures).functions
        return next(each for each in functions if each.name == "f")

    def _sides(self, pair):
        before, after = pair.write(self._folder)
        if self._last_original[0] != (key := (pair.before, pair.signatures)):
            self._last_original = key, self._read(before, pair)
        return self._last_original[1], self._read(after, pair)

    def _check(self, pair):
        """As a user would, since some faults show only in the files as a whole."""
        return ifcvt.check_files(*pair.write(self._folder), signatures=pair.signatures, jobs=1)

    def wrong(self, pair, *, with_the_solver):
        sides = self._sides(pair)
        judgement = judge(*sides, _WITH_THE_SOLVER if with_the_solver else _PROOF_ALONE)
        if not judgement.passed:
            return Outcome.REFUSED, ""
        if self._check(pair).passed:
            return Outcome.FALSE_PASS, judgement.assumption
        if not ifcvt.check(*sides).passed:
            return Outcome.FALSE_PROOF, judgement.assumption
        return Outcome.REFUSED, ""

    def right(self, pair):
        judgement = judge(*self._sides(pair), Settings(shrinks=False, glance=0.01))
        if (
            judgement.verdict is Verdict.MISCOMPILED
            and self._check(pair).verdicts[judgement.verdict]
        ):
            return Outcome.FALSE_ALARM, judgement.reason
        if judgement.reason.startswith("internal error"):
            return Outcome.ERROR, judgement.reason
        return (Outcome.PROVED if judgement.passed else Outcome.UNPROVED), judgement.reason
