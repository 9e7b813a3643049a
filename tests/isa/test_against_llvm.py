"""Our bytes are those that llc-22 emits for the same MIR."""

import re
from random import Random

import pytest

import ifcvt
from backend.binary.instructions.decoding import decode_strictly
from bench.llc_bytes import llc_bytes
from bench.samples import line_for, rows_to_sample, sample_values
from emulator.encode import encoder
from isa.conditions import AL
from isa.row import Flow, Guard
from isa.table import ROWS

# keystone lacks half precision, the M profile, what ARMv8 has dropped, and what came after it.
_REFUSED = re.compile(
    r"(V\w*|FCONST)H|VMOVHR|VJCVT|(t2)?(SB|MR+C2?|MCR+2?|CDP2?)|SWPB?|t2M[RS]+_M|MVE_.*|VSCCLRM."
    r"|t2(CS.*|CLRM|DLS|BTI|PAC.*|AUTG?|SG|TT.*)"
)


def is_same(ours, theirs, is_thumb):
    """A NEON immediate of zero has several encodings, and the text cannot choose one."""
    ((*_, name, operands),), (other,) = (
        decode_strictly(each, 0, is_thumb=is_thumb) for each in (ours, theirs)
    )
    return name.startswith("v") and operands.endswith("#0") and other[2:] == (name, operands)


def mismatches(release, cases, is_thumb):
    """Each case is a row, its values, whether it sets flags, and its condition."""
    lines = [line_for(row, values, sets_flags=s, condition=when) for row, values, s, when in cases]
    requests = []
    for row, values, sets_flags, condition in cases:
        sets_flags |= row.sets_flags_outside_it
        shown = AL if is_thumb else condition
        text = row.text(values, shown, sets_flags=sets_flags, for_assembler=True)
        requests.append((text, row.size if is_thumb else 4))
    encoded = encoder.encode(requests, is_thumb=is_thumb)
    emitted = llc_bytes(release.llc, lines, is_thumb=is_thumb)
    for (row, *_), line, request, theirs in zip(cases, lines, requests, emitted, strict=True):
        ours = encoded[request]
        if isinstance(ours, encoder.NoEncoding):
            yield from [] if _REFUSED.fullmatch(row.name) else [(line, ours)]
        elif theirs and ours != theirs and not is_same(ours, theirs, is_thumb):  # none for a pseudo
            yield line, ours.hex(), theirs.hex()


@pytest.mark.parametrize("is_thumb", [False, True])
def test_every_ordinary_opcode(llvm, is_thumb):
    random = Random(1)
    cases = [
        (row, sample_values(row, random), sets_flags, when if row.guard is Guard.ALLOWED else AL)
        for row in rows_to_sample(is_thumb)
        for sets_flags, when in ((False, AL), (True, AL), (False, 3), (False, AL), (False, 12))
    ]
    cases = [
        (row, *rest, AL if row.predicate_index is None else when) for row, *rest, when in cases
    ]
    # llc takes no spaced pair for `VLD2b`, which it never selects.
    rest = [each for each in rows_to_sample(is_thumb, with_all_neon=True) if each.name not in ROWS]
    cases += [(row, sample_values(row, random), False, AL) for row in rest if row.name[3:5] != "2b"]
    assert len(cases) > 4500
    assert list(mismatches(llvm("22"), cases, is_thumb)) == []


@pytest.mark.slow
@pytest.mark.parametrize("target", ["a32", "t32"])
def test_the_corpus(llvm, corpus, target):
    is_thumb = target != "a32"
    ordinary, cases, faulty = set(rows_to_sample(is_thumb)), {}, set()
    for path in sorted(corpus.glob(f"{target}/after/stb_[it]*.mir")):
        for function in ifcvt.load(path).functions:
            for op in (each.op for each in function.instructions()):
                if op.flow is Flow.OPAQUE or op.row.operand_problem(op.values):
                    faulty.add(op.opcode)
                if op.row in ordinary and not set(op.kinds) & set("bcjfs"):
                    at = op.row.set_flags_index
                    sets_flags = at is not None and op.kinds[at] == "F"
                    cases[op.opcode, op.values] = op.row, list(op.values), sets_flags, op.condition
    assert faulty == set()
    assert len(cases) > 4000
    assert list(mismatches(llvm("22"), list(cases.values()), is_thumb)) == []
