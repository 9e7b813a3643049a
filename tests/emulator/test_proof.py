"""Whatever is proved must run alike. Most pairs here are wrong, and those that are proved count."""

from random import Random

import pytest

from backend.analysis.verifier import introduced_faults
from backend.mir.model import Block, Function
from backend.mir.parse_instruction import parse_instruction
from emulator.code.program import Program
from emulator.prove.proof import prove
from emulator.run.inputs import Inputs
from emulator.run.pair import ENTRY, Pair
from ifcvt import to_mir
from ifcvt.fuzz.mutations import mutant
from isa.conditions import AL
from isa.row import Guard
from isa.samples import rows_to_sample, sample


def straight_line(rows, random, is_thumb):
    lines = []
    for row in random.choices(random.sample(rows, 4), k=random.randint(2, 6)):
        is_guarded = row.guard is Guard.ALLOWED and random.random() < 0.3
        condition = random.randrange(AL) if is_guarded else AL
        lines.append(sample(row, random, sets_flags=random.random() < 0.4, condition=condition))
    results = "".join(f", implicit ${each}" for each in random.sample(["r0", "r1", "r2", "d0"], 2))
    lines.append(f"{'t' * is_thumb}BX_RET 14, $noreg{results}")
    return Function("f", [Block(0, [*map(parse_instruction, lines)])])


def proved_pairs(seed, count, is_thumb):
    random = Random(seed)
    rows = rows_to_sample(is_thumb)
    rows += [
        each for each in rows if each.flags_written or "ADC" in each.name or "SBC" in each.name
    ] * 2
    for _ in range(count):
        before = after = straight_line(rows, random, is_thumb)
        for _ in range(random.randint(1, 3)):
            after = (mutant(after, random) or ("", after))[1]
        pair = Pair(Program(before), Program(after))
        if prove(pair.before, pair.after).is_proof and not introduced_faults(before, after):
            yield pair


def is_contradicted(pair):
    return any(pair.confirm(Inputs(seed), ENTRY).differences for seed in range(1, 25))


@pytest.mark.parametrize("is_thumb", [False, True])
def test_no_run_contradicts_a_proof_of_rearranged_instructions(is_thumb):
    pairs = list(proved_pairs(0, 2500, is_thumb))
    assert len(pairs) > 300
    for pair in pairs:
        assert not is_contradicted(pair), to_mir(pair.before.function) + to_mir(pair.after.function)
