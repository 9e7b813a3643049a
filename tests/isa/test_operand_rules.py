"""`operand_problem` agrees with llvm-mc, at the edges of each range and past them."""

import re
import subprocess
from contextlib import suppress
from random import Random

import pytest

from backend.mir.parse_instruction import parse_operation
from bench.samples import rows_to_sample, sample_values
from isa.fields.field import CORE

# Past their ranges these wrap round to other valid text, or llvm-mc does not check them.
_PACKED = re.compile("mode|post_|saturate|float|fraction|status_mask|enable|interrupts|special")
_SAME_BYTES = {"ADR", "t2MOVr", "tADDspr"}
_FEATURES = "+neon,+vfp4,+fullfp16,+hwdiv,+hwdiv-arm,+mp,+acquire-release"


def variations(row, values):
    """With one operand changed, and any that is tied to it."""
    registers = {"r8", "sp", "lr", "pc"} | {x for x in values if re.fullmatch(r"r\d+", str(x))}
    for field, span in row.spans:
        for at, kinds in enumerate(field.kinds, span.start):
            limit = (*field.limits, None, None, None)[at - span.start]
            if isinstance(limit, range) and not _PACKED.search(field.name):
                step = limit.step
                options = [limit[0] - step, limit[0], limit[0] + 1, limit[-1], limit[-1] + step]
            elif field.name.endswith("_const"):
                options = [255, 256, 257, 0x1FE, 0xF000000F, 0xFF00FF, 0xFF00FF01]
            else:
                options = sorted(registers) if kinds.startswith(CORE) and values[at] else []
            place = len(values) - 1 if field.is_list else at
            places = {place}.union(*[pair for pair in row.tied if place in pair])
            for option in options:
                yield [option if index in places else old for index, old in enumerate(values)]


def assembled(texts, triple):
    """For each text the opcode that llvm-mc picks, or None if it refuses."""
    source = "".join(f"l{number}: {text}\n" for number, text in enumerate(texts))
    command = ["llvm-mc-22", f"-triple={triple}", f"-mattr={_FEATURES}", "-show-inst"]
    done = subprocess.run(command, input=source, text=True, capture_output=True)
    found = dict(re.findall(r"(?m)^l(\d+):\n[^\n:]*<MCInst #\d+ (\w+)", done.stdout))
    return [found.get(str(number)) for number in range(len(texts))]


def is_unpredictable(values, changed):
    """The manual forbids more uses of `sp`, `pc` and of one register twice than llvm-mc does."""
    return changed in ("sp", "pc") or (isinstance(changed, str) and changed in values)


@pytest.mark.parametrize("is_thumb", [False, True])
def test_we_accept_what_llvm_mc_accepts(programs, is_thumb):
    programs("llvm-mc-22")
    random, cases = Random(0), []
    for row in rows_to_sample(is_thumb):
        valid = sample_values(row, random)
        for values in [valid, *variations(row, valid)]:
            with suppress(KeyError, IndexError):  # there is no text for it
                text = row.text(values, sets_flags=row.sets_flags_outside_it, for_assembler=True)
                cases.append((row, valid, values, text))
    opcodes = assembled([text for *_, text in cases], "thumbv7a" if is_thumb else "armv7a")
    known, refused, wrong = set(), 0, []
    for (row, valid, values, text), opcode in zip(cases, opcodes, strict=True):
        known |= {row} if values is valid and opcode == row.name else set()
        if row not in known or values == valid:
            continue  # a pseudo, or of another architecture
        changed = next(new for new, old in zip(values, valid, strict=True) if new != old)
        problem = row.operand_problem(values)
        refused += bool(problem)
        if not problem and opcode not in (row.name, *_SAME_BYTES):
            wrong.append(f"{row.name} accepts {text}")
        elif problem and opcode == row.name and not is_unpredictable(valid, changed):
            # It does not check the offset of a post-indexed Thumb access, or the mode of `cps`.
            is_unchecked = " offset" in row.signature or row.name == "t2CPS3p"
            wrong += [] if is_unchecked else [f"{row.name} refuses {text}"]
    assert wrong == []
    assert len(known) > 650
    assert refused > 1000


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("$r0, $cpsr = tADDi3 $r1, 100, 14, _", "has 100 as operand 3, which takes 0 to 7"),
        ("tCMPr $r8, $r0, 14, _", "cannot have r8 as operand 0"),
        ("tCMPhir $r1, $r0, 14, _", "needs a high register"),
        ("$r2, $r12 = LDRD $r0, _, 0, 14, _", "needs an even register and the one after it"),
        ("$r0, $r0 = t2LDR_POST $r0, 4, 14, _", "writes r0 twice"),
        ("$r0 = t2STR_PRE $r0, $r0, 4, 14, _", "stores the base that it writes back"),
        ("$r0 = STREXD $r0_r1, $r2, 14, _", "both writes r0 and needs its old value"),
        ("$r0 = t2LDMIA_UPD $r0, 14, _, def $r0, def $r1", "writes back to a register of its list"),
        ("t2LDMIA $r0, 14, _, def $lr, def $pc", "cannot load both lr and pc"),
        ("tLDMIA $r0, 14, _, def $r1", "needs its base in its list, or write-back"),
        ("tPUSH 14, _, $r8", "cannot list r8"),
        ("VSTMDIA $r0, 14, _, $d0, $d2", "lists registers that are not consecutive"),
        ("$r0 = t2LDRi8 $r1, 4, 14, _", "has 4 as operand 2, which takes -255 to -1"),
        ("$r0 = MOVsi $r1, 4, 14, _, _", "has no encoding for ror by 0"),
        ("$r0 = t2BFC $r0, 5, 14, _", "has a bit field that is not contiguous"),
        ("$r0 = UBFX $r1, 30, 2, 14, _", "has a bit field that runs past bit 31"),
        ("$r0 = t2LDRi12 %stack.0, 5000, 14, _", ""),
        ("$r0 = ADDri %stack.0, 4097, 14, _, _", ""),
        ("%0, %1 = LDRD %2, _, 0, 14, _", ""),
    ],
)
def test_problems(line, problem):
    op = parse_operation(line)
    assert op.row.operand_problem(op.values) == problem
