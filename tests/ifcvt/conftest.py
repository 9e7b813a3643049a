import importlib
import json
import multiprocessing
import os
import pkgutil
import subprocess
import sys
import tempfile
from typing import NamedTuple

import pytest

import ifcvt
from ifcvt.cli.main import main


class Checked(NamedTuple):
    status: int
    rows: list
    errors: str

    @property
    def verdicts(self):
        return [each["verdict"] for each in self.rows]


@pytest.fixture(scope="session", autouse=True)
def _imported():
    """Once, so that each process that is forked from this one need not."""
    for module in pkgutil.walk_packages(ifcvt.__path__, "ifcvt."):
        if module.name != "ifcvt.__main__":
            importlib.import_module(module.name)


def _as_the_program(words, folder, streams):
    os.chdir(folder)
    for number, stream in enumerate(streams, 1):
        os.dup2(stream.fileno(), number)
    sys.stdout, sys.stderr = (os.fdopen(each, "w", closefd=False) for each in (1, 2))
    sys.argv = ["ifcvt", *words]
    main()


@pytest.fixture
def cli(cli, tmp_path):
    """In a fork of this process, which saves starting Python, unless there are options for that."""

    def run(*words, status=None, **options):
        if options:
            return cli(*words, status=status, **options)
        words = list(map(str, words))
        with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
            child = multiprocessing.get_context("fork").Process(
                target=_as_the_program, args=(words, tmp_path, (output, errors))
            )
            child.start()
            child.join(300)
            child.kill()
            output.seek(0)
            errors.seek(0)
            done = subprocess.CompletedProcess(words, child.exitcode, output.read(), errors.read())
        assert "Traceback" not in done.stderr, done.stderr
        assert status in (None, done.returncode), done.stdout + done.stderr
        return done

    return run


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
