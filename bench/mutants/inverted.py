"""Invert the condition of one predicated store, call or return in each function of the corpus.

Each such mutant is wrong wherever that instruction can be reached, so nearly all must be caught.
"""

import argparse
import sys
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path
from random import Random

import ifcvt
from backend.mir.operands import immediate
from bench import corpus
from emulator.judge import judge
from emulator.verdict import Settings
from ifcvt.inputs.collector import spare_the_collector
from isa.conditions import AL, opposite
from isa.row import CALL, EXITS

_SHARE_TO_CATCH = 0.99
_DEFAULTS = Settings(shrinks=False)  # to shrink a witness takes time, and changes no verdict


def _has_an_effect(instruction):
    return instruction.op.flow in (CALL, *EXITS) or "store" in instruction.memory


def inverted(function, random):
    """None if it has no such instruction."""
    mutant = function.copy()
    places = [
        (block, index)
        for block in mutant.blocks
        for index, each in enumerate(block.instructions)
        if each.op.condition != AL and _has_an_effect(each)
    ]
    if not places:
        return None
    block, index = random.choice(places)
    instruction = block.instructions[index]
    operands = list(instruction.op.operands)
    operands[instruction.op.predicate_index] = immediate(opposite(instruction.op.condition))
    block.instructions[index] = instruction.with_operands(operands)
    return mutant


def _save(folder, modules, sides):
    folder.mkdir(parents=True, exist_ok=True)
    for name, module, function in zip(("before", "after"), modules, sides, strict=True):
        (folder / f"{name}.mir").write_text(ifcvt.to_mir(replace(module, functions=[function])))


def main():
    parser = argparse.ArgumentParser("python -m bench.mutants.inverted", description=__doc__)
    parser.add_argument("corpus", type=Path, help="from bench/make-corpus")
    parser.add_argument("--seed", type=int, default=0, help="chooses the instructions")
    parser.add_argument(
        "--share", type=float, default=1, help="of the functions, drawn by the seed"
    )
    parser.add_argument("--match", default="", help="only the files with this in their path")
    parser.add_argument("--out", type=Path, help="where to save those that are missed")
    arguments = parser.parse_args()
    spare_the_collector()
    counts, seconds = Counter(), []
    for path in (e for e in corpus.files(arguments.corpus, "before") if arguments.match in str(e)):
        modules = ifcvt.load(path), ifcvt.load(corpus.counterpart(path, "after"))
        for before, after in zip(*(each.functions for each in modules), strict=True):
            name = f"{corpus.target_name(path)}-{before.name}-{arguments.seed}"
            random = Random(name)
            if not (mutant := inverted(after, random)) or random.random() >= arguments.share:
                continue
            began = time.process_time()
            judgement = judge(before, mutant, _DEFAULTS)
            seconds.append(time.process_time() - began)
            witness = judgement.witness if judgement.kind else None
            where = " from an inner block" if witness and witness.start else ""
            counts[f"{judgement.kind or judgement.verdict}{where}"] += 1
            counts["caught"] += bool(judgement.kind)
            if not judgement.kind:
                print(f"{name}: {judgement.verdict}: {judgement.reason}", flush=True)
                if arguments.out:
                    _save(arguments.out / name, modules, (before, mutant))
        print(f"{path}: {counts['caught']} of {len(seconds)} so far", file=sys.stderr)
    caught = counts.pop("caught")
    print(
        f"\n{caught} of {len(seconds)} are caught:",
        ", ".join(f"{n} {e}" for e, n in counts.most_common()),
    )
    print(
        f"{sum(seconds):.0f} s of processor time in all, and at most {max(seconds):.1f} s for one"
    )
    return caught < _SHARE_TO_CATCH * len(seconds)


if __name__ == "__main__":
    sys.exit(main())
