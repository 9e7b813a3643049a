import json
from typing import NamedTuple

import pytest

from ifcvt.cli.main import main


class Checked(NamedTuple):
    status: int
    rows: list
    errors: str

    @property
    def verdicts(self):
        return [each["verdict"] for each in self.rows]


@pytest.fixture
def check(tmp_path, monkeypatch, capsys):
    """`check --json` in the test's own folder, without the cost of starting Python."""
    monkeypatch.chdir(tmp_path)

    def run(*words):
        status = main(["check", "--json", "--jobs=1", *map(str, words)])
        output, errors = capsys.readouterr()
        assert "internal error" not in output + errors
        return Checked(status, [json.loads(line) for line in output.splitlines()], errors)

    return run


@pytest.fixture
def clang(llvm, programs):
    programs("clang-22")
    return llvm("22")


@pytest.fixture
def fake_llc(tmp_path):
    """One that reads anything, and does this when asked to run a pass."""

    def make(behaviour):
        cases = "*--version*) echo LLVM version 22.0.0;; *run-pass=none*|*.ll) ;;"
        path = tmp_path / "llc"
        path.write_text(f'#!/bin/sh\ncase "$*" in {cases} *) {behaviour};; esac\n')
        path.chmod(0o755)
        return path

    return make
