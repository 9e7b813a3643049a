"""keystone has no wheel for arm64, so an assembler of LLVM must be able to stand in for it."""

import json
import os
import subprocess
import sys
from random import Random

import pytest

import ifcvt
from bench.samples import rows_to_sample, sample_values
from emulator.encode import encoder, llvm_assembler
from emulator.explain import directed
from tests.support import DIAMOND, function, mir


@pytest.fixture
def without_keystone(tmp_path):
    (tmp_path / "hidden").mkdir()
    (tmp_path / "hidden" / "keystone.py").write_text("raise ImportError")
    return os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path / "hidden"), *sys.path])}


@pytest.mark.parametrize("is_thumb", [False, True])
@pytest.mark.parametrize("program", ["llvm-mc-22", "clang-22"])
def test_llvm_gives_keystones_bytes_for_every_opcode(programs, program, is_thumb):
    programs(program)
    random = Random(0)
    requests = [
        (
            row.text(
                sample_values(row, random), sets_flags=row.sets_flags_outside_it, for_assembler=True
            ),
            row.size if is_thumb else 4,
        )
        for row in rows_to_sample(is_thumb, with_all_neon=True)
    ]
    known = encoder.encode(requests, is_thumb=is_thumb)
    found = llvm_assembler.assemble(program, requests, is_thumb=is_thumb)
    assert found == {each: known[each] for each in requests}


def test_only_an_instruction_reaches_llvm(programs):
    programs("llvm-mc-22")
    requests = [
        (each, 4) for each in (".word 1", "nop; nop", "nop\nnop", "frob r0", "b away", "nop")
    ]
    assert list(llvm_assembler.assemble("llvm-mc-22", requests, is_thumb=False)) == [("nop", 4)]


def test_an_instruction_that_keystone_lacks_runs(llvm):
    llvm("22")
    code = function("$d0 = VUDOTD $d0, $d1, $d2\nBX_RET AL")
    assert ifcvt.run(code, s0=1, s2=0x0102, s4=0x0304).register("s0") == 1 + 1 * 3 + 2 * 4


def test_a_miscompile_gets_its_witness(cli, llvm, without_keystone, tmp_path):
    llvm("22")
    for number in (1, 2):
        body = f"$r0 = ADDri $r0, {number}, AL, $noreg\nBX_RET AL, implicit $r0"
        (tmp_path / f"{number}.mir").write_text(mir(body))
    done = cli("check", "1.mir", "2.mir", status=1, env=without_keystone)
    assert "r0: 0x1 before, 0x2 after" in done.stdout


def test_a_build_is_followed_into_its_objects(cli, programs, without_keystone, tmp_path):
    programs("clang-22")
    (tmp_path / "a.c").write_text("int f(int x, int y) { return x > y ? x + 1 : y; }")
    command = "clang-22 --target=thumbv7em-none-eabi -mcpu=cortex-m4 -O2 -c a.c -o a.o"
    subprocess.run(command.split(), cwd=tmp_path, check=True)
    entry = {"directory": str(tmp_path), "file": "a.c", "command": command}
    (tmp_path / "compile_commands.json").write_text(json.dumps([entry]))
    cli("check", "compile_commands.json", "--no-cache", status=0, env=without_keystone)


def test_with_no_assembler_at_all_there_are_still_proofs(monkeypatch):
    monkeypatch.setattr(encoder, "_has_keystone", lambda: False)
    monkeypatch.setattr(encoder, "_remembered", [{}, {}])
    monkeypatch.setattr(llvm_assembler, "program", lambda: None)
    monkeypatch.setattr(directed, "_agreeing", {})
    (before,) = ifcvt.load(DIAMOND).functions
    judgement = ifcvt.check(before, ifcvt.convert(before).function)
    assert judgement.passed
    assert judgement.reason.startswith("not run: there is no assembler: install")
