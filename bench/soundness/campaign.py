"""Batches of functions, each from its own seed, through qemu and then through the judge."""

import shlex
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from random import Random
from typing import NamedTuple

from bench.soundness.generator import generate
from bench.soundness.judging import Judge, Outcome, Pair, pair_of
from bench.soundness.mir import NoFrameIndexError
from bench.soundness.model import Form
from bench.soundness.mutations import mutated, rewritten
from bench.soundness.oracle import Oracle

_MUTANTS = 14  # tries for each function
_SHARE_FOR_THE_SOLVER = 0.03


class Case(NamedTuple):
    name: str
    form: Form | str
    edits: list[str]
    difference: str  # under qemu
    pair: Pair
    outcome: Outcome
    remark: str

    def save(self, parent: Path) -> str:
        """Returns the command that judges it."""
        folder = parent / self.name
        folder.mkdir(parents=True, exist_ok=True)
        options = [word for each in self.pair.signatures for word in ("--signature", each)]
        command = shlex.join(["ifcvt", "check", *map(str, self.pair.write(folder)), *options])
        (folder / "why").write_text(f"{self}\n{command}\n")
        return command

    def __str__(self):
        how = f"; qemu: {self.difference}" if self.difference else ""
        remark = f" ({self.remark})" if self.remark else ""
        return f"{self.outcome}: {self.form}, {' and '.join(self.edits)}{how}{remark}"


def _frame_code(function):
    """Its prologue and each epilogue with its exit, and where the first of them stands."""
    runs = groupby(function.ops, lambda op: op.is_frame or op.leaves)
    return function.ops[0].is_frame, [list(ops) for is_frame, ops in runs if is_frame]


def _fits(original, variant):
    if variant == original or not all(op.is_encodable for op in variant.ops):
        return False
    # Where the judge sees no prologue, the one that qemu runs must be right for both sides.
    return original.form is not Form.SLOTS or _frame_code(original) == _frame_code(variant)


def _variants(original, random):
    """Each with the edits that made it, and whether it is right by construction."""
    found = {}
    for make in [rewritten] + [mutated] * _MUTANTS:
        variant, edits = make(original, random)
        if edits and _fits(original, variant):
            found.setdefault(variant, (edits, make is rewritten))
    return found


class Campaign:
    def __init__(self, folder: Path, forms=tuple(Form)):
        self._oracle, self._judge, self._forms = Oracle(folder), Judge(folder), forms
        self.functions = self.undecided = 0

    def _judged(self, pair, is_right, random):
        try:
            if is_right:
                return self._judge.right(pair)
            return self._judge.wrong(pair, with_the_solver=random.random() < _SHARE_FOR_THE_SOLVER)
        except Exception as error:
            return Outcome.ERROR, repr(error)

    def batch(self, seed: str, size: int) -> Iterator[Case]:
        randoms = [Random(f"{seed}-{number}") for number in range(size)]
        originals = [generate(each, each.choice(self._forms)) for each in randoms]
        variants = list(map(_variants, originals, randoms))
        families = [[one, *others] for one, others in zip(originals, variants, strict=True)]
        for number, differences in enumerate(self._oracle.differences(families)):
            original = originals[number]
            self.functions += 1
            if differences is None:
                self.undecided += 1
                continue
            for index, (variant, (edits, is_right)) in enumerate(variants[number].items()):
                name, difference = f"{seed}-{number}-{index}", differences[index]
                assert not (is_right and difference), f"{name}: a rewrite is wrong: {edits}"
                if not (is_right or difference):
                    continue
                try:
                    pair = pair_of(original, variant)
                except NoFrameIndexError:
                    continue
                judged = self._judged(pair, is_right, Random(name))
                yield Case(name, original.form, edits, difference, pair, *judged)
