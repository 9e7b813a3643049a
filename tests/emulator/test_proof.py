"""Whatever is proved must run alike. Most pairs here are wrong, and those that are proved count."""

from random import Random

import pytest

from backend.mir.model import Block, Function
from backend.mir.parse_body import infer_successors
from backend.mir.parse_instruction import parse_instruction
from backend.verify.verifier import introduced_faults
from bench.samples import rows_to_sample, sample
from emulator.budget import PROOF
from emulator.code.program import programs_of
from emulator.hints.heuristics import Heuristics
from emulator.kernel.hints import Cuts
from emulator.kernel.lock_step import walk_in_lock_step
from emulator.kernel.product import Product
from emulator.run.inputs import random_inputs
from emulator.run.pair import ENTRY, Pair
from ifcvt import to_mir
from ifcvt.fuzz.mutations import mutant
from isa.conditions import AL
from isa.row import Guard


def random_lines(rows, random):
    for row in random.choices(random.sample(rows, 4), k=random.randint(1, 5)):
        is_guarded = row.guard is Guard.ALLOWED and row.takes_predicate and random.random() < 0.3
        condition = random.randrange(AL) if is_guarded else AL
        yield sample(row, random, sets_flags=random.random() < 0.4, condition=condition)


def random_function(rows, random, is_thumb, loops):
    """One block; or a loop with a diamond's worth of choice in it, which counts in r8."""
    t2 = "t2" * is_thumb
    results = "".join(f", implicit ${each}" for each in random.sample(["r0", "r1", "r2", "d0"], 2))
    endings = [
        [f"$r8 = {t2}ANDri $r8, 3, 14, $noreg, $noreg"],
        [f"{t2}Bcc %bb.3, {random.randrange(AL)}, $cpsr"],
        [],
        [f"$r8 = {t2}SUBri $r8, 1, 14, $noreg, def $cpsr", f"{t2}Bcc %bb.1, 5, $cpsr"],
    ] * loops + [[f"{'t' * is_thumb}BX_RET 14, $noreg{results}"]]
    blocks = [
        Block(number, [*map(parse_instruction, [*random_lines(rows, random), *ending])])
        for number, ending in enumerate(endings)
    ]
    for block in blocks:
        block.lists_successors = False
    function = Function("f", blocks)
    infer_successors(function)
    return function


def proved_pairs(seed, count, *, is_thumb, loops, cuts, solves):
    random = Random(seed)
    rows = [each for each in rows_to_sample(is_thumb) if not each.name.startswith("V")]
    rows += [each for each in rows if each.flags_written or each.loads or each.stores] * 2
    rows += random.sample(rows_to_sample(is_thumb), 200)
    for _ in range(count):
        before = after = random_function(rows, random, is_thumb, loops)
        for _ in range(random.randint(1, 2)):
            after = (mutant(after, random) or ("", after))[1]
        if introduced_faults(before, after):
            continue
        programs = programs_of(before, after)
        if cuts:
            is_proved = (
                next(Product(*programs, Heuristics(cuts, PROOF * solves)).failures(), None) is None
            )
        else:
            is_proved = walk_in_lock_step(*programs).proof
        if is_proved:
            yield Pair(*programs)


def is_contradicted(pair):
    random = Random(0)
    return any(pair.confirm(random_inputs(random), ENTRY).differences for _ in range(16))


@pytest.mark.parametrize("is_thumb", [False, True])
@pytest.mark.parametrize(
    ("count", "loops", "cuts", "solves"),
    [
        (300, False, None, False),
        (300, False, Cuts.AT_JOINS, False),
        (80, True, Cuts.AT_JOINS, False),
        (80, True, Cuts.EARLY, False),
        (25, False, Cuts.NONE, True),
        (12, True, Cuts.AT_LOOPS, True),
    ],
)
def test_no_run_contradicts_a_proof(is_thumb, count, loops, cuts, solves):
    pairs = list(proved_pairs(0, count, is_thumb=is_thumb, loops=loops, cuts=cuts, solves=solves))
    assert len(pairs) > count / (20 if cuts else 100)
    for pair in pairs:
        assert not is_contradicted(pair), to_mir(pair.before.function) + to_mir(pair.after.function)
