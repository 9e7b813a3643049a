"""Generated IR against mutants of its selection, and the selections of slightly other IR.

qemu can judge only IR that is defined everywhere, on the cores that it has. For the rest, such as
poison, MVE and big-endian code, each mutant that is proved is run against the IR.
"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from bench.mutants import from_ir, qemu, total_ir
from bench.mutants.standalone import UnsuitableError
from bench.soundness.campaign import Case
from bench.soundness.judging import Outcome, Pair
from emulator.verdict import Settings

FORM = "IR"
_PROOF_ALONE = Settings(proof_only=True, runs_when_proved=False)
_WITH_RUNS = Settings(runs=30, shrinks=False, effort=0.2)
_NEIGHBOURS = 3


def _of_the_right_one(text: str) -> tuple[Outcome, str]:
    judgement = from_ir.against_its_ir(text, _PROOF_ALONE)
    return (Outcome.PROVED if judgement.passed else Outcome.UNPROVED), judgement.reason


def _of_a_mutant(text: str, difference: str) -> tuple[Outcome, str]:
    if not from_ir.against_its_ir(text, _PROOF_ALONE).passed:
        return (Outcome.REFUSED if difference else Outcome.MAY_DIFFER), ""
    if difference:
        return Outcome.FALSE_PASS, ""
    judgement = from_ir.against_its_ir(text, _WITH_RUNS)
    return (Outcome.FALSE_PROOF if judgement.witness else Outcome.RUNS_AGREE), ""


def _cases(source: total_ir.Source, family: from_ir.Family) -> Iterator[Case]:
    for index, (edit, text, how) in enumerate([("none", family.right, ""), *family.mutants]):
        try:
            judged = _of_a_mutant(text, how) if index else _of_the_right_one(text)
        except Exception as error:
            judged = Outcome.ERROR, repr(error)
        name = f"{source.origin.rpartition('/')[2]}-{index}"
        yield Case(name, FORM, [edit], how, Pair(family.right, text, ".mir", []), *judged)
        if judged[0] is Outcome.UNPROVED:  # so that its mutants would show nothing
            return


class IrCampaign:
    def __init__(self, folder: Path):
        self._harness = qemu.build_harness(folder)
        self.functions = self.undecided = 0

    def _family(self, source: total_ir.Source) -> from_ir.Family:
        if source.suits_qemu:
            with suppress(UnsuitableError):
                family = from_ir.family_of(source, from_ir.SELECTION, self._harness, _NEIGHBOURS)
                return family._replace(mutants=[each for each in family.mutants if each[2]])
        self.undecided += 1
        return from_ir.unrun_family_of(source, _NEIGHBOURS)

    def batch(self, seed: str, size: int) -> Iterator[Case]:
        for source in islice(total_ir.generated(seed), size):
            self.functions += 1
            with suppress(UnsuitableError):
                yield from _cases(source, self._family(source))
