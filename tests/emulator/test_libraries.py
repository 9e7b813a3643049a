"""Each of these goes wrong, without any error, if keystone or unicorn is used in the plain way."""

import signal

import pytest

import ifcvt
from backend.binary.instructions.decoding import decode_strictly
from emulator.encode import encoder
from emulator.encode.listing import machine_code
from emulator.run import machine, world
from isa.conditions import AL, NAMES
from tests.support import function


def test_a_load_in_an_it_block_does_not_skip_what_follows():
    code = function(
        """
        $r0 = t2LDRi12 $r1, 0, 0, $cpsr
        t2STRi12 $r0, $r1, 4, 1, $cpsr
        $r0 = t2ADDri $r0, 1, AL, $noreg
        $r0 = t2ADDri $r0, 2, AL, $noreg
        tBX_RET AL
        """
    )
    assert ifcvt.run(code, r1=0x1000, nzcv=0b0100, memory={0x1000: 40}).register("r0") == 43


def test_a_fault_in_an_it_block_does_not_spoil_the_next_run():
    faulting = function(
        "t2STRi12 $r0, $r1, 0, 0, $cpsr\n$r0 = t2MOVi 1, 1, $cpsr, $noreg\ntBX_RET AL"
    )
    assert not ifcvt.run(faulting, r1=0xB3000000, nzcv=0b0100).finished
    assert (
        ifcvt.run(function("$r0 = t2MOVi 7, AL, $noreg\ntBX_RET AL"), nzcv=0b0100).register("r0")
        == 7
    )


def test_new_code_at_an_old_address_is_what_runs():
    codes = [function(f"$r0 = MOVi {number}, AL, $noreg\nBX_RET AL") for number in range(3)]
    assert [ifcvt.run(each).register("r0") for each in codes] == [0, 1, 2]


def test_running_out_of_fuel_is_not_taken_for_an_end():
    run = ifcvt.run(
        function("bb.0:\n$r0 = ADDri $r0, 2, AL, def $cpsr\nBcc %bb.0, 1, $cpsr\nbb.1:\nBX_RET AL"),
        r0=1,
    )
    assert not run.finished


@pytest.mark.filterwarnings("error")
def test_an_interrupt_during_a_run_is_not_lost(monkeypatch):
    monkeypatch.setattr(world, "seeded_word", lambda *_: signal.raise_signal(signal.SIGINT) or 0)
    with pytest.raises(KeyboardInterrupt):
        ifcvt.run(function("$r0 = LDRi12 $r1, 0, AL\nBX_RET AL"))


def test_an_error_in_a_callback_is_not_lost(monkeypatch):
    code = function("DMB 11\nBX_RET AL")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(machine, "action_text", lambda _: 1 / 0)
        ifcvt.run(code)
    assert ifcvt.run(code).finished


def test_unaligned_accesses():
    code = function("$r0 = LDRi12 $r1, 1, AL\nSTRi12 $r0, $r1, 10, AL\nBX_RET AL")
    run = ifcvt.run(code, r1=0x1000, memory={0x1000: 0x44332211, 0x1004: 0x88776655})
    assert run.register("r0") == run.word(0x100A) == 0x55443322


def test_floating_point_and_division():
    code = function("$s0 = VADDS $s0, $s0, AL\n$r0 = t2SDIV $r0, $r1, AL\ntBX_RET AL")
    run = ifcvt.run(code, s0=0x3F800000, r0=-12, r1=4)
    assert (run.register("s0"), run.register("r0")) == (0x40000000, 2**32 - 3)


def test_a_thumb_extend_that_keystone_refuses():
    code = function("$r0 = t2UXTAB $r0, $r1, 1, AL\ntBX_RET AL")
    assert ifcvt.run(code, r0=1, r1=0x1234).register("r0") == 0x13


@pytest.mark.parametrize("distance", [-0x80000, -4096, -4, 0, 8, 300, 0x7FFFC])
@pytest.mark.parametrize("condition", [0, 11, AL])
@pytest.mark.parametrize("is_thumb", [False, True])
def test_branches_reach_their_target(distance, condition, is_thumb):
    encode = encoder.thumb_branch if is_thumb else encoder.arm_branch
    ((_, _, mnemonic, operand),) = decode_strictly(
        encode(distance, condition), 0x100000, is_thumb=is_thumb
    )
    assert mnemonic.removesuffix(".w") == "b" + NAMES[condition] * (condition != AL)
    assert int(operand[1:], 0) == 0x100000 + distance


def test_a_conditional_call():
    code = function("BL_pred &g, 0, $cpsr, csr_aapcs, implicit-def $lr\nBX $r4")
    assert [ifcvt.run(code, nzcv=flags).calls for flags in (0, 0b0100)] == [[], ["&g"]]


def test_a_far_cbz_and_a_far_literal():
    filler = "$r1 = t2ADDri $r1, 1, AL, $noreg\n" * 1100
    body = f"bb.0:\n$r2 = t2LDRpci %const.0, AL\ntCBZ $r0, %bb.2\nbb.1:\n{filler}bb.2:\ntBX_RET AL"
    code = function(body, "constants:\n  - { id: 0, value: i32 123456789 }\n")
    runs = [ifcvt.run(code, r0=value) for value in (0, 1)]
    assert [(each.register("r1"), each.register("r2")) for each in runs] == [
        (0, 123456789),
        (1100, 123456789),
    ]


def test_registers_that_ldrd_cannot_take_get_no_bytes():
    lines = list(machine_code(function("$r1, $r4 = LDRD $r0, $noreg, 0, AL\nBX_RET AL")))
    assert (lines[1].code, "no code" in lines[1].text) == (b"", True)
