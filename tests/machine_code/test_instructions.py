"""Text and bytes against the opcode table, and against real assemblers."""

from random import Random

import pytest

from backend.binary.instructions.decoding import decode
from backend.binary.instructions.matching import match
from backend.binary.instructions.operations import operation
from bench.samples import rows_to_sample, sample_values
from emulator.encode.round_trip import _encoded, _request

ALIASES = """
    mov r0, #-1 | mvn r1, #-256 | and r0, r1, #-16 | add r0, r1, #-4 | cmp r0, #-1 | mov r0, #4660
    adc r0, r1, #-2 | neg r0, r1 | lsl r0, r1, #3 | asr r0, r1, r2 | mov r0, r1, ror #7 | rrx r0, r1
    mov r0, r1, lsr #32
    orr r8, r9 | add r8, r8, r9, lsl #2 | push {r4-r8, lr} | push {r8} | pop {r9}
    stmfd sp!, {r4, fp} | ldmea r0, {r1, r2} | ldrd r2, [r0, #8] | ldr ip, [fp, #-8]!
    swi 3
    strh sl, [sb], #-2 | ldr r8, [r1, r2, lsl #2] | vpush {d8-d10} | vpop {s16, s17} | dmb ish
    vldr.64 d1, [r0, #-16] | vmov.f32 s0, #0.5 | vcmp.f64 d0, #0.0 | vmrs APSR_nzcv, fpscr | dsb
    bfi r0, r1, #4, #8 | ubfx r0, r1, #0x1f, #1 | ssat r0, #8, r1, asr #3 | uxtb r8, r1, ror #16
    MOV R8, #010 | vmov.i32 q1, #255 | vld1.32 {d16-d17}, [r0 :128]! | mrc p15, 0, r0, c13, c0, 3
"""


def encodings(ops, is_thumb):
    return _encoded([_request(each, is_thumb) for each in ops], is_thumb)


def text_of(op):
    return op.row.text(op.values, sets_flags=op.row.sets_flags_outside_it)


@pytest.mark.parametrize("is_thumb", [False, True])
def test_what_is_read_from_bytes_encodes_back(is_thumb):
    random = Random(0)
    rows = rows_to_sample(is_thumb) + rows_to_sample(is_thumb, with_all_neon=True)
    rows = [each for each in rows if "CDP" not in each.name]  # some are half precision to capstone
    rows = [each for each in rows if not each.name.startswith("t2CS")]  # and these are shifts
    ops = [
        operation(row, sample_values(row, random), sets_flags=row.sets_flags_outside_it)
        for row in rows
    ]
    codes = list(filter(None, encodings(ops, is_thumb)))
    texts = [next(decode(code, 0, is_thumb=is_thumb))[2:] for code in codes]
    read = [
        match(*text, is_thumb=is_thumb, size=len(c)) for text, c in zip(texts, codes, strict=True)
    ]
    unread = {text[0] for text, op in zip(texts, read, strict=True) if not op}
    known = [(text, code, op) for text, code, op in zip(texts, codes, read, strict=True) if op]
    again = encodings([op for _, _, op in known], is_thumb)
    assert [text for (text, code, _), new in zip(known, again, strict=True) if new != code] == []
    assert len(known) > 0.98 * len(codes), unread


@pytest.mark.parametrize("mode", ["arm", "thumb"])
def test_aliases_mean_what_gnu_as_makes_of_them(tool, tmp_path, mode):
    lines = [each.strip() for each in ALIASES.replace("\n", "|").split("|") if each.strip()]
    lines = [each for each in lines if mode == "arm" or "mov r0, r1, lsr #32" not in each]
    source = "\n".join([".syntax unified", ".arch armv7-a", ".fpu neon", f".{mode}", *lines, ""])
    tool("arm-none-eabi-as", "-o", "a.o", text=source)
    tool("arm-none-eabi-objcopy", "-O", "binary", "a.o", "a.bin")
    is_thumb = mode == "thumb"
    decoded = decode((tmp_path / "a.bin").read_bytes(), 0, is_thumb=is_thumb)
    for line, (_, size, mnemonic, operands) in zip(lines, decoded, strict=False):
        written, _, rest = line.partition(" ")
        ours = match(written.lower(), rest, is_thumb=is_thumb)
        theirs = match(mnemonic, operands, is_thumb=is_thumb, size=size)
        assert ours and theirs, line
        assert text_of(ours) == text_of(theirs), line


@pytest.mark.parametrize(
    "line",
    [
        "mov r0, #0x12345",
        "ldr r0, [r1, #4096]",
        "ldm r0, {r1}^",
        "lsl r0, r1, #32",
        "adds r0",
        "ldrs r0, [r1]",
        "movs r0, #4, #2",
        "mov r0, #0x100000000",
    ],
)
def test_what_has_no_encoding_or_no_row_is_not_read(line):
    assert match(*line.split(" ", 1), is_thumb=False) is None
