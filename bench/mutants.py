"""Test the judge: damage correct conversions, and see what it says."""

from collections import Counter
from itertools import product
from random import Random

import ifcvt
from backend.mir.target import Target
from bench import corpus
from emulator.code.program import FLAG_BITS, Program
from emulator.judge import judge
from emulator.run.inputs import Inputs
from emulator.run.pair import ENTRY, Pair
from emulator.verdict import Settings
from ifcvt.fuzz.generator import generate
from ifcvt.fuzz.mutations import mutant
from ifcvt.fuzz.profile import random_profile

LARGEST = 250  # instructions
HEAVY_RUNS = 300
DIFFERS, SEEMS_ALIKE = "behave differently", "no run tells apart"
MAY_DIFFER = "differ only from a made-up state in an inner block"


def _starts_near_the_damage(pair):
    """Blocks that differ, or lead to one that does, where both sides can start from any state."""
    right, damaged = pair.before, pair.after
    code = {block.number: block.instructions for block in damaged.function.blocks}
    changed = {
        block.number for block in right.function.blocks if block.instructions != code[block.number]
    }
    for block in right.function.blocks:
        start = right.starts[block.number], damaged.starts[block.number]
        needs_flags = (right.live[start[0]] | damaged.live[start[1]]) % 2**FLAG_BITS
        if changed & {block.number, *block.successors} and not needs_flags:
            yield start


def _runs_differ(pair, start):
    """By plain random runs, which owe nothing to the proof or to the search."""
    images = pair.plain_images(start)
    return any(
        pair.run(images, inputs, start).differences and pair.confirm(inputs, start).differences
        for inputs in map(Inputs, range(1, 1 + (HEAVY_RUNS if start == ENTRY else HEAVY_RUNS // 5)))
    )


def behaviour(before, right, damaged):
    program = Program(damaged, stops_at_dead_ends=False)
    if _runs_differ(Pair(Program(before), program), ENTRY):
        return DIFFERS
    pair = Pair(Program(right), program)  # whose blocks correspond
    # Generated functions have blocks that no state reaches, so they start only at the entry.
    starts = list(_starts_near_the_damage(pair))[:3] if right.file else []
    return MAY_DIFFER if any(_runs_differ(pair, each) for each in starts) else SEEMS_ALIKE


def judged_mutants(pairs, count, seed):
    """Yields the mutation, the original, the mutant, its verdict, and how it behaves."""
    random = Random(seed)
    for _ in range(count):
        before, right = random.choice(pairs)
        name, damaged = mutant(right, random)
        judgement = judge(before, damaged, Settings(shrinks=False))
        yield (
            name,
            before,
            damaged,
            judgement,
            DIFFERS if judgement.kind == "wrong-code" else behaviour(before, right, damaged),
        )


def corpus_pairs(path):
    return [
        (before, after)
        for before, after in corpus.pairs(path)
        if after.conditional_branch_count < before.conditional_branch_count
        and len([*after.instructions()]) <= LARGEST
    ]


def generated_pairs(seed, count):
    random = Random(seed)
    functions = [generate(random_profile(random, Target()), random) for _ in range(count)]
    return [(each, ifcvt.convert(each, cost="none").function) for each in functions]


def _task(task):
    path, seed = task
    pairs = corpus_pairs(path) if path else generated_pairs(seed, 280)
    return [
        (name, f"{path or 'generated'} {before.name} seed {seed}", judgement.verdict, group)
        for name, before, _, judgement, group in judged_mutants(pairs, len(pairs), seed)
    ]


def measure(corpus_folder, pool):
    sources = [*corpus.files(corpus_folder, "before"), None]
    rows = [row for rows in pool.map(_task, product(sources, range(9))) for row in rows]
    for group in (DIFFERS, MAY_DIFFER, SEEMS_ALIKE):
        counts = Counter(verdict for _, _, verdict, each in rows if each == group)
        yield (
            f"mutants that {group}",
            f"{counts.total():,}: "
            + ", ".join(f"{count:,} {name}" for name, count in counts.most_common()),
        )
    for name, where, verdict, group in rows:
        if group != SEEMS_ALIKE and verdict not in ("miscompiled", "unknown"):
            yield "  passed", f"{verdict}: {name} in {where} ({group})"
