"""The examples in the manual are true. In their output, `...` stands for anything."""

import doctest
import os
import re
import shlex
import subprocess
import sys

import pytest

from tests.ifcvt.firmware import LEAST, PICK, write
from tests.support import GALLERY, ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SESSIONS = [
    each
    for page in PAGES
    for each in re.findall(r"```console\n\$ (.*)\n((?s:.*?))```", page.read_text())
]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "expected"), SESSIONS, ids=[command for command, _ in SESSIONS]
)
def test_commands(llvm, programs, command, expected):
    for release in re.findall(r"--llc (\d+)", command):
        llvm(release)
    if ".c " in command:
        programs(*re.findall(r"--gcc (\S+)", command) or ["clang-22"])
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


@pytest.mark.slow
def test_the_cmake_target(programs, tmp_path):
    programs("cmake", "ninja", "clang-22", "ld.lld-22")
    target = re.search(r"(?s)```cmake\n(.*?)```", (ROOT / "docs" / "firmware.md").read_text())[1]
    project = """cmake_minimum_required(VERSION 3.20)
    set(CMAKE_SYSTEM_NAME Generic)
    set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
    set(CMAKE_C_COMPILER clang-22 --target=armv7a-none-eabi -mthumb -mcpu=swift -Oz)
    set(CMAKE_C_LINK_EXECUTABLE "ld.lld-22 -e 0 <OBJECTS> -o <TARGET>")
    project(it C)
    set(SOURCES a.c)
    """
    files = {
        "CMakeLists.txt": project + target,
        "ifcvt-baseline.json": "",
        "bin/ifcvt": f'#!/bin/sh\nexec {sys.executable} -m ifcvt "$@" --no-cache $MORE',
    }
    write(files, tmp_path)
    (tmp_path / "bin/ifcvt").chmod(0o755)

    def signs_off(source, more=""):
        write({"a.c": source}, tmp_path)
        script = "cmake -B build -GNinja && cmake --build build --target sign-off"
        added = {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}", "MORE": more}
        return not subprocess.run(
            script, shell=True, cwd=tmp_path, env=os.environ | added
        ).returncode

    assert signs_off(LEAST, "--update-baseline")
    assert "to this image" in (tmp_path / "build/ifcvt.md").read_text()
    assert not signs_off(LEAST + PICK)
    assert '"uri": "a.c"' in (tmp_path / "build/ifcvt.sarif").read_text()


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links(page):
    for file, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
        headings = re.findall(r"(?m)^#+ (.*)", (page.parent / (file or page.name)).read_text())
        anchors = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
        assert anchor in ("", *anchors), (file, anchor)


def test_the_gallery_is_listed():
    listed = re.findall(r"(?m)^\| `([\w-]+)`", (ROOT / "docs" / "gallery.md").read_text())
    assert sorted(listed) == sorted(each.name for each in GALLERY.iterdir())
