"""What GCC may move across a volatile access or a call that writes nothing, and what it may not."""

import pytest

from backend.mir.header import OF_RTL
from emulator.judge import judge
from emulator.verdict import Settings
from tests.support import function

CODE = {
    "device": "STRi12 $r2, $r0, 0, AL :: (volatile store (s32))",
    "read": "$r3 = LDRi12 $r0, 0, AL :: (volatile load (s32))",
    "beside": "STRi12 $r1, $r0, 4, AL :: (store (s32))",
    "same": "STRi12 $r1, $r0, 0, AL :: (store (s32))",
    "again": "STRi12 $r2, $r0, 0, AL :: (store (s32))",
    "load": "$r3 = LDRi12 $r0, 0, AL :: (load (s32))",
    "keep": "$r4 = LDRi12 $r5, 0, AL :: (load (s32))",
    "call": "BL @g, csr_aapcs",
    "const": "readonly BL @g, csr_aapcs",
    "write": "STRi12 $r4, $r5, 0, AL :: (store (s32))",
}


def is_proved(before, after, header=OF_RTL):
    sides = (
        function("\n".join([*map(CODE.get, each.split()), "BX_RET AL, implicit $r3"]), header)
        for each in (before, after)
    )
    return judge(*sides, Settings(proof_only=True)).passed


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("beside device", "device beside"),
        ("read beside", "beside read"),
        ("keep const", "const keep"),
    ],
)
def test_what_may_cross(before, after):
    assert is_proved(before, after)


def test_nothing_crosses_a_volatile_access_of_llvm():
    assert not is_proved("beside device", "device beside", header="")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("same read", "read same"),
        ("same device", "device same"),
        ("device", "same device"),
        ("device", "device again"),
        ("device load", "load device"),
        ("device read", "read device"),
        ("read", "load read"),
        ("keep call", "call keep"),
        ("write const", "const write"),
    ],
)
def test_what_may_not(before, after):
    assert not is_proved(before, after)
