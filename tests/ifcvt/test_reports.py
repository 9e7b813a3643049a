import os
import re
import struct
import subprocess

import pytest

import ifcvt
from tests.support import DIAMOND, FIXTURES

HOSTILE = "<script>document.title='x'</script>```\x1b[2J"


def chromium(folder, *words):
    command = [
        "chromium",
        "--headless",
        "--disable-gpu",
        "--no-first-run",
        "--disable-background-networking",
    ]
    command += [
        "--disable-component-update",
        "--disable-sync",
        f"--user-data-dir={folder / 'profile'}",
    ]
    command += ["--no-sandbox"] * (os.geteuid() == 0)
    return subprocess.run(
        [*command, *words], capture_output=True, text=True, check=True, timeout=120
    ).stdout


def hostile_file(folder):
    name = '"' + HOSTILE.replace("\x1b", "\\e") + '"'
    (folder / "f.mir").write_text(DIAMOND.read_text().replace("\nname: f", f"\nname: {name}"))
    return "f.mir"


def test_markdown_holds_a_reproducer_that_reproduces(cli, llvm, tmp_path):
    old = llvm("8").llc
    cli("check", DIAMOND, "--llc", old, "--markdown", "report.md", status=1)
    report = (tmp_path / "report.md").read_text()
    assert all(
        each in report
        for each in ("LLVM 8.0.1", "-run-pass=if-converter", "### Witness", "unicorn 2")
    )
    reproducer = re.search(r"```yaml\n(.*?)```", report, re.DOTALL)[1]
    cli("check", "-", "--llc", old, input=reproducer, status=1)


def test_names_stay_text(cli, tmp_path):
    done = cli(
        "check",
        hostile_file(tmp_path),
        "--fault",
        "tail-miscount",
        "--markdown",
        "report.md",
        status=1,
    )
    report = (tmp_path / "report.md").read_text()
    assert "\x1b" not in done.stdout + report
    assert "## ```` <script>" in report


@pytest.mark.slow
def test_the_page_in_a_browser(cli, programs, tmp_path):
    programs("chromium")
    hostile_file(tmp_path)
    (tmp_path / "more.mir").write_text((FIXTURES / "arm" / "diamonds.mir").read_text())
    cli("check", ".", "--fault", "tail-miscount", "--html", "report.html", status=1)
    address = (tmp_path / "report.html").as_uri()
    page = chromium(tmp_path, "--dump-dom", address)
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    assert not re.search(r'(src|href)="[^#]', page)
    assert (
        page.count("<h2")
        == page.count('<a href="#f')
        == len(ifcvt.load(tmp_path / "more.mir").functions)
    )
    assert all(
        f'class="{each}' in page
        for each in ("edge visited", "parts", "ran predicated", "ran shared")
    )
    chromium(tmp_path, f"--screenshot={tmp_path / 'page.png'}", "--window-size=1200,1500", address)
    assert struct.unpack(">I", (tmp_path / "page.png").read_bytes()[16:20]) == (1200,)
