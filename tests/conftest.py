"""What tests need from outside. Without it they skip, unless IFCVT_NO_SKIPS is set."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from backend.errors import InputError
from ifcvt.cache import store
from ifcvt.compilers import releases
from tests.support import ROOT


def missing(reason):
    (pytest.fail if os.environ.get("IFCVT_NO_SKIPS") else pytest.skip)(reason)


@pytest.fixture(scope="session", autouse=True)
def _interruptible():
    """A shell starts its background jobs with Ctrl-C ignored, and their children inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def _own_cache(tmp_path_factory, monkeypatch):
    """So that no test is given a cached verdict that it did not make."""
    folder = tmp_path_factory.getbasetemp() / "caches" / os.urandom(8).hex()
    monkeypatch.setattr(store, "default_folder", lambda: str(folder))


@pytest.fixture(scope="session")
def shared():
    folder = Path(os.environ.get("IFCVT_SHARED", ROOT.parent / "shared"))
    return (
        folder
        if (folder / "llvm-tests").is_dir()
        else missing("set IFCVT_SHARED to the public test files")
    )


@pytest.fixture(scope="session")
def corpus():
    return Path(
        os.environ.get("IFCVT_CORPUS")
        or missing("set IFCVT_CORPUS to what bench/make-corpus built")
    )


@pytest.fixture(scope="session")
def llvm():
    def find(name):
        try:
            return releases.find(name)
        except InputError as error:
            return missing(str(error))

    return find


@pytest.fixture(scope="session")
def programs():
    def require(*names):
        for name in names:
            if not shutil.which(name):
                missing(f"{name} is not installed")

    return require


@pytest.fixture
def cli(tmp_path):
    """Runs the command in the test's own folder, and fails on any traceback."""

    def run(*words, status=None, **options):
        command = [sys.executable, "-m", "ifcvt", *map(str, words)]
        done = subprocess.run(
            command, cwd=tmp_path, capture_output=True, text=True, timeout=300, **options
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert status in (None, done.returncode), done.stdout + done.stderr
        return done

    return run
