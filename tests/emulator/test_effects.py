"""The proof trusts the table on what each instruction reads and writes. Here unicorn checks it."""

from collections import defaultdict
from itertools import pairwise
from random import Random

import pytest

from backend.mir.model import Block, Function
from backend.mir.parse_instruction import parse_instruction
from emulator.code.effects import formula, input_units, output_units
from emulator.code.program import Program
from emulator.encode.assembler import assemble
from emulator.run.inputs import FLAGS_WORD, FPSCR_WORD, PC_WORD, SP_WORD, Inputs
from emulator.run.machine import machine_for
from emulator.run.outcome import End
from isa.conditions import members
from isa.registers import FPSCR_FLAGS
from isa.samples import rows_to_sample, sample

WORDS = [each for each in range(FLAGS_WORD) if each != PC_WORD]


def state_after(image, inputs):
    outcome = machine_for(image, 0).run(image, inputs)
    return outcome if outcome.end is End.RAN_OFF else None


def untruths(image, random):
    """Yields a text for each, and None for each run that found none."""
    step = image.program.steps[0]
    start = list(Inputs(random.getrandbits(30) + 1).initial_state)
    # The second state agrees with the first only in what the step is said to read.
    other = list(Inputs(random.getrandbits(30) + 1).initial_state)
    other[SP_WORD] += 64
    for word in WORDS:
        other[word] = start[word] if step.reads >> word & 1 else other[word]
    read_flags = (step.flags_read | step.flags_maybe) << 28
    other[FLAGS_WORD] = (
        start[FLAGS_WORD] & read_flags | ~start[FLAGS_WORD] & (15 << 28) & ~read_flags
    )
    other[FPSCR_WORD] = start[FPSCR_WORD] if step.reads & FPSCR_FLAGS else other[FPSCR_WORD]
    first, second = (
        state_after(image, Inputs(1, dict(enumerate(each)))) for each in (start, other)
    )
    if not first or not second:
        return
    for word in WORDS:
        if step.writes >> word & 1 and first.state[word] != second.state[word]:
            yield "it reads more"
        if not step.writes >> word & 1 and first.state[word] != start[word]:
            yield "it writes more"
    if (first.state[FLAGS_WORD] ^ start[FLAGS_WORD]) >> 28 & ~(
        step.flags_written | step.flags_maybe
    ):
        yield "it writes more flags"
    if (first.state[FLAGS_WORD] ^ second.state[FLAGS_WORD]) >> 28 & step.flags_written:
        yield "it keeps a flag"
    if (first.state[FPSCR_WORD] ^ start[FPSCR_WORD]) >> 28 and not step.writes & FPSCR_FLAGS:
        yield "it writes the floating-point flags"
    if first.events != second.events:
        yield "its accesses depend on more"
    if any(not (step.stores if each.is_store else step.loads) for each in first.events):
        yield "it accesses memory"
    yield None


def sampled_programs(is_thumb, random, per_row):
    for row in (row for row in rows_to_sample(is_thumb) if not row.ordered):
        for attempt in range(per_row):
            line = sample(row, random, sets_flags=bool(attempt % 2))
            program = Program(Function("f", [Block(0, [parse_instruction(line)])]))
            program.is_thumb = is_thumb
            yield row, program


@pytest.mark.parametrize("is_thumb", [False, True])
def test_each_opcode_reads_and_writes_what_its_row_says(is_thumb):
    random, found, ran = Random(0), set(), set()
    for row, program in sampled_programs(is_thumb, random, per_row=6):
        image = assemble(program)
        for untruth in (each for _ in range(4) for each in untruths(image, random)):
            ran.add(row.name)
            found |= {(row.name, untruth)} if untruth else set()
    assert found == set()
    assert len(ran) > 330


@pytest.mark.parametrize("is_thumb", [False, True])
def test_opcodes_with_one_formula_compute_the_same(is_thumb):
    """The proof takes them for each other, as when a 32-bit instruction is narrowed."""
    random, groups = Random(0), defaultdict(dict)
    for row, program in sampled_programs(is_thumb, random, per_row=40):
        step = program.steps[0]
        widths = [each.bit_count() for each in input_units(step) + output_units(step)]
        groups[formula(step), *widths][row.name] = program

    def effects(program, seed):
        """With each input given a value by its place, and each output read by its place."""
        step, values = program.steps[0], Inputs(seed).initial_state
        words = [word for units in input_units(step) for word in members(units)]
        if len(set(words)) < len(words) or max(words, default=0) >= FLAGS_WORD:
            return None
        given = dict(zip(words, values, strict=False))
        outcome = state_after(assemble(program), Inputs(seed, given))
        return outcome and (
            [
                outcome.state[word]
                for units in output_units(step)
                for word in members(units)
                if word < FLAGS_WORD
            ],
            outcome.events,
            outcome.state[FLAGS_WORD] >> 28,
        )

    compared = set()
    for first, second in (pair for each in groups.values() for pair in pairwise(each.values())):
        shared_flags = first.steps[0].flags_written & second.steps[0].flags_written
        names = first.steps[0].op.opcode, second.steps[0].op.opcode
        for seed in range(1, 9):
            if (one := effects(first, seed)) and (two := effects(second, seed)):
                compared.add(names)
                assert (one[:2], one[2] & shared_flags) == (two[:2], two[2] & shared_flags), names
    assert len(compared) >= (40 if is_thumb else 1)
