"""The examples in the manual are true. In their output, `...` stands for anything."""

import doctest
import re
import shlex
import subprocess
import sys

import pytest

from tests.support import GALLERY, ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SESSIONS = [
    each
    for page in PAGES
    for each in re.findall(r"```console\n\$ (.*)\n((?s:.*?))```", page.read_text())
]


@pytest.mark.parametrize(
    ("command", "expected"), SESSIONS, ids=[command for command, _ in SESSIONS]
)
def test_commands(llvm, programs, command, expected):
    for release in re.findall(r"--llc (\d+)", command):
        llvm(release)
    programs(*["clang-22"] * (".c " in command))
    done = subprocess.run(
        [sys.executable, "-m", *shlex.split(command)], cwd=ROOT, capture_output=True, text=True
    )
    output = done.stdout + done.stderr
    assert re.fullmatch(".*".join(map(re.escape, expected.split("..."))), output, re.DOTALL), output


def test_the_api(monkeypatch):
    monkeypatch.chdir(ROOT)
    failed, tried = doctest.testfile("docs/api.md", module_relative=False)
    assert (failed, tried > 10) == (0, True)


def test_the_fixture(cli, tmp_path):
    text = re.search(r"```yaml\n(.*?)```", (ROOT / "docs" / "fixtures.md").read_text(), re.DOTALL)[
        1
    ]
    (tmp_path / "f.mir").write_text(text)
    cli("test", "f.mir", status=0)


def test_the_gallery_is_listed():
    listed = re.findall(r"(?m)^\| `([\w-]+)`", (ROOT / "docs" / "reproducing.md").read_text())
    assert sorted(listed) == sorted(each.name for each in GALLERY.iterdir())
