"""Generated IR against mutants of its selection, and the selections of slightly other IR."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from bench.mutants import from_ir, qemu, total_ir
from bench.mutants.standalone import UnsuitableError
from bench.soundness.campaign import Case
from bench.soundness.judging import Outcome, Pair
from emulator.verdict import Settings, Verdict

FORM = "IR"
_PROOF_ALONE = Settings(proof_only=True, runs_when_proved=False)
_NEIGHBOURS = 4


def _judged(text: str, *, is_right: bool) -> tuple[Outcome, str]:
    try:
        settings = Settings(shrinks=False) if is_right else _PROOF_ALONE
        judgement = from_ir.against_its_ir(text, settings)
    except Exception as error:
        return Outcome.ERROR, repr(error)
    if not is_right:
        return (Outcome.FALSE_PASS if judgement.passed else Outcome.REFUSED), ""
    if judgement.verdict is Verdict.MISCOMPILED:
        return Outcome.ACCUSED, judgement.reason
    return (Outcome.PROVED if judgement.passed else Outcome.UNPROVED), judgement.reason


class IrCampaign:
    def __init__(self, folder: Path):
        self._harness = qemu.build_harness(folder)
        self.functions = self.undecided = 0

    def batch(self, seed: str, size: int) -> Iterator[Case]:
        for source in islice(total_ir.generated(seed), size):
            try:
                family = from_ir.family_of(source, from_ir.SELECTION, self._harness, _NEIGHBOURS)
            except UnsuitableError:
                self.undecided += 1
                continue
            finally:
                self.functions += 1
            wrong = [each for each in family.mutants if each[2]]
            for index, (edit, text, how) in enumerate([("none", family.right, ""), *wrong]):
                name = f"{source.origin.rpartition('/')[2]}-{index}"
                pair = Pair(family.right, text, ".mir", [])
                case = Case(name, FORM, [edit], how, pair, *_judged(text, is_right=not how))
                yield case
                if case.outcome is Outcome.UNPROVED:  # so that its mutants would show nothing
                    break
