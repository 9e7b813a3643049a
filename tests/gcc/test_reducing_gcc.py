"""A fault of GCC is made small by C-Vise."""

import json
import os
import shutil

import pytest

GCC = "arm-none-eabi-gcc"
FLAGS = ["-O1", "-mcpu=cortex-m0", "-ffixed-r5"]  # and yet the epilogue pops into r5
SOURCE = """\
int unused(int x) { return x * 3; }
void f(void) { asm volatile("" ::: "r8", "r9", "r10", "r4", "r6"); }
int also_unused;
"""


@pytest.mark.slow
def test_the_c_keeps_its_fault_and_little_else(cli, programs, tmp_path, monkeypatch):
    programs(GCC, "cvise")
    # All of its passes would take minutes.
    passes = {"first": [], "main": [{"pass": "lines", "arg": "0"}], "last": []}
    (tmp_path / "passes.json").write_text(json.dumps(passes))
    wrapper = tmp_path / "cvise"
    options = f"--pass-group-file {tmp_path}/passes.json"
    wrapper.write_text(f'#!/bin/sh\nexec {shutil.which("cvise")} {options} "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    (tmp_path / "a.c").write_text(SOURCE)
    cli("reduce", "a.c", "--gcc", GCC, "-j1", "-o", "small.c", "--", *FLAGS, status=0)
    small = (tmp_path / "small.c").read_text()
    assert "unused" not in small
    assert "wrong-code in" in small
    assert "r5" in cli("check", "small.c", "--gcc", GCC, "-j1", "--", *FLAGS, status=1).stdout
