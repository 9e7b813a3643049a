"""Our bytes are those that llc-22 emits for the same MIR."""

import re
from random import Random

import pytest

import ifcvt
from backend.mir.instruction import Instruction
from backend.mir.model import Block, Function
from backend.mir.parse_instruction import parse_operation
from bench import corpus as corpus_files
from emulator.code.program import Program
from emulator.encode import encoder
from emulator.encode.assembler import lower_steps
from ifcvt.compilers.driver import Llc
from ifcvt.compilers.portable import standalone_text
from isa.row import Flow, Guard
from isa.samples import rows_to_sample, sample


def decoded(code, is_thumb):
    """`adds r0, r0, #1` and `adds r0, #1` are two encodings of one instruction."""
    found = encoder.decode(code, 0, is_thumb=is_thumb)
    return [
        (mnemonic, re.sub(r"^(r\d), \1, #", r"\1, #", operands))
        for _, _, mnemonic, operands in found
    ]


def mismatches(release, ops, is_thumb):
    functions = [
        Function(f"f{index}", [Block(0, [Instruction(op)])]) for index, op in enumerate(ops)
    ]
    together = Function(
        "f", [Block(n, each.blocks[0].instructions) for n, each in enumerate(functions)]
    )
    flags = [
        f"-mtriple={'thumb' if is_thumb else 'arm'}v8.2a-none-eabihf",
        "-mattr=+fullfp16,+dsp,+crc",
    ]
    done = Llc(release).run(
        standalone_text([together]),
        [*flags, "-start-after=arm-low-overhead-loops", "-show-mc-encoding"],
    )
    assert done.status == 0, done.errors
    blocks = re.split(r"(?m)^(?:@ %bb\.\d+|\.LBB0_\d+):", done.output)[1:]
    program = Program(together, stops_at_dead_ends=False)
    program.is_thumb = is_thumb
    lowered = lower_steps(program, range(len(ops)))
    ours = encoder.encode([each.request for each in lowered.values() if each], is_thumb=is_thumb)
    for position, (op, block) in enumerate(zip(ops, blocks, strict=True)):
        theirs = bytes(
            int(each, 16) for each in re.search(r"encoding: \[(.*)\]", block)[1].split(",")
        )
        code = ours[lowered[position].request] if lowered[position] else "not lowered"
        if code != theirs and (
            isinstance(code, str) or decoded(code, is_thumb) != decoded(theirs, is_thumb)
        ):
            yield op, code, decoded(theirs, is_thumb)


@pytest.mark.parametrize("is_thumb", [False, True])
def test_every_ordinary_opcode(llvm, is_thumb):
    random = Random(1)
    lines = [
        sample(
            row,
            random,
            sets_flags=sets_flags,
            condition=condition if row.guard is Guard.ALLOWED else 14,
        )
        for row in rows_to_sample(is_thumb)
        # Neither keystone nor unicorn has half precision, so that is proved and never run.
        if not re.search(r"^v\w+(\.[su]32)?\.f?16(\.[su]32)? ", row.syntax)
        for sets_flags, condition in ((False, 14), (True, 14), (False, 3), (False, 14), (False, 12))
    ]
    assert len(lines) > 1500
    assert (
        list(mismatches(llvm("22"), [*map(parse_operation, dict.fromkeys(lines))], is_thumb)) == []
    )


@pytest.mark.parametrize("target", corpus_files.TARGETS)
def test_the_corpus(llvm, corpus, target):
    ops, opaque = {}, set()
    for path in sorted(corpus.glob(f"{target}/after/*.mir")):
        for function in ifcvt.load(path).functions:
            for op in (each.op for each in function.instructions()):
                opaque |= {op.opcode} if op.flow is Flow.OPAQUE else set()
                # What names a place gets an address of our own, and so other bytes.
                names_a_place = (
                    set(op.kinds) & set("bcjfs")
                    or op.row.yields_operand
                    or "label" in op.row.signature
                )
                if op.row.syntax and not names_a_place:
                    ops.setdefault((op.opcode, op.values), op)
    assert opaque == set()
    assert len(ops) > 4000
    assert list(mismatches(llvm("22"), list(ops.values()), target != "a32")) == []
