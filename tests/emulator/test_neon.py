"""NEON's structures and arithmetic: what LLVM makes is proved, and near misses get witnesses."""

from pathlib import Path

import pytest

import ifcvt
from tests.support import function, rows

RETURN = "BX_RET AL, implicit $q0, implicit $q1, implicit $r0"
SPLIT = "$d0 = VLD2q16 $r0, 0, AL, implicit-def $q0_q1"


def outcome(before, after):
    found = ifcvt.check(*(function(f"{each}\n{RETURN}") for each in (before, after)))
    return found.kind or found.verdict


def test_what_llvm_makes_of_structures(cli, llvm):
    source = Path(__file__).with_name("pairs") / "structures.c"
    flags = "--target=arm-none-eabi -mcpu=cortex-a7 -mfloat-abi=hard -ffreestanding -O2"
    words = "--llc", llvm("22").llc, "--from", "allocated", "--json", "-j1"
    done = cli("check", source, *words, "--", *flags.split())
    assert [each["verdict"] for each in rows(done)] == ["proved"] * 73


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("$q0_q1 = VLD2q16Pseudo $r0, 0, AL", SPLIT, "proved"),
        (SPLIT, SPLIT.replace("q16", "q8"), "wrong-code"),
        (SPLIT, SPLIT.replace("VLD2q16", "VLD1d16Q"), "wrong-code"),
        (f"$d3 = VMOVD $d5, AL\n{SPLIT}", f"{SPLIT}\n$d3 = VMOVD $d5, AL", "wrong-code"),
        (f"$d4 = VMOVD $d5, AL\n{SPLIT}", f"{SPLIT}\n$d4 = VMOVD $d5, AL", "proved"),
        (
            "VST3q8oddPseudo $r0, 0, $q0_q1_q2_q3, AL",
            "VST3q8 $r0, 0, $d0, $d2, $d4, AL",
            "wrong-code",
        ),
        ("VST3d8 $r0, 0, $d0, $d1, $d2, AL", "VST3d8 $r0, 0, $d0, $d1, $d3, AL", "wrong-code"),
        ("$q0 = VMAXsv4i32 $q2, $q3, AL", "$q0 = VMAXuv4i32 $q2, $q3, AL", "wrong-code"),
        ("$d0 = VSHRNv4i16 $q2, 3, AL", "$d0 = VSHRNv4i16 $q2, 4, AL", "wrong-code"),
    ],
)
def test_near_misses(before, after, expected):
    assert outcome(before, after) == expected
