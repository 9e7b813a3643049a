"""Test the judge: damage correct conversions, and see what it says."""

from collections import Counter
from random import Random

import ifcvt
from bench import corpus
from emulator.inputs import Inputs
from emulator.pair import ENTRY, Pair
from emulator.program import FLAG_BITS, Program
from ifcvt.fuzz.generator import generate
from ifcvt.fuzz.mutations import mutant
from ifcvt.fuzz.profile import random_profile
from backend.mir.target import Target

LARGEST = 400  # instructions
HEAVY_RUNS = 300


def _starts_near_the_damage(pair):
    """Blocks where both sides can start from any state: those that differ, and those before them."""
    right, damaged = pair.before, pair.after
    code = {block.number: block.instructions for block in damaged.function.blocks}
    changed = {block.number for block in right.function.blocks if block.instructions != code[block.number]}
    for block in right.function.blocks:
        start = right.starts[block.number], damaged.starts[block.number]
        needs_flags = (right.live[start[0]] | damaged.live[start[1]]) % 2**FLAG_BITS
        if changed & {block.number, *block.successors} and not needs_flags:
            yield start


def runs_differ(right, damaged, *, from_anywhere):
    """By plain random runs, which owe nothing to the proof or to the search."""
    pair = Pair(Program(right), Program(damaged, stops_at_dead_ends=False))
    for start in [ENTRY, *(list(_starts_near_the_damage(pair))[:3] if from_anywhere else ())]:
        images = pair.plain_images(start)
        for inputs in map(Inputs, range(1, HEAVY_RUNS)):
            if pair.run(images, inputs, start).differences and pair.confirm(inputs, start).differences:
                return True
    return False


def judged_mutants(pairs, count, seed):
    """Yields the mutation, the original, the mutant, its verdict, and whether it behaves differently."""
    random = Random(seed)
    for _ in range(count):
        before, right = random.choice(pairs)
        name, damaged = mutant(right, random)
        judgement = ifcvt.check(before, damaged)
        # Generated functions have blocks that no state reaches, so they start only at the entry.
        is_real = bool(before.file)
        differs = judgement.kind == "wrong-code" or runs_differ(right, damaged, from_anywhere=is_real)
        yield name, before, damaged, judgement, differs


def corpus_pairs(path):
    return [
        (before, after)
        for before, after in corpus.pairs(path)
        if after.conditional_branch_count < before.conditional_branch_count and len([*after.instructions()]) <= LARGEST
    ]


def generated_pairs(seed, count):
    random = Random(seed)
    functions = [generate(random_profile(random, Target()), random) for _ in range(count)]
    return [(each, ifcvt.convert(each, cost="none").function) for each in functions]


def _task(task):
    path, count, seed = task
    pairs = corpus_pairs(path) if path else generated_pairs(seed, count)
    return [
        (name, f"{path or 'generated'} {before.name} seed {seed}", judgement.verdict, differs)
        for name, before, _, judgement, differs in judged_mutants(pairs, count, seed)
    ]


def measure(corpus_folder, pool):
    tasks = [(path, 600, 0) for path in corpus.files(corpus_folder, "before")] + [(None, 500, seed) for seed in range(4)]
    rows = [row for rows in pool.map(_task, tasks) for row in rows]
    for title, differs in (("mutants that behave differently", True), ("mutants that no run tells apart", False)):
        counts = Counter(verdict for _, _, verdict, each in rows if each is differs)
        yield title, f"{counts.total():,}: " + ", ".join(f"{count:,} {name}" for name, count in counts.most_common())
    for name, where, verdict, differs in rows:
        if differs and verdict not in ("miscompiled", "unknown"):
            yield "  missed", f"{verdict}: {name} in {where}"
