"""The cache answers for an unchanged build, and for nothing else."""

import json
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import ifcvt
from ifcvt.cache import installation, store
from ifcvt.cache.observer import Observer
from ifcvt.cache.store import Store, key_of
from ifcvt.driver.caching import Cache
from ifcvt.driver.options import Options
from tests.ifcvt.firmware import DATABASE, GCC, LEAST, M4, PICK, SWIFT, build, write

SOURCES = {
    "src/a.c": """\
#include "sub/limit.h"
#define BY_A_MACRO <named.h>
#include BY_A_MACRO
#if defined(__has_include) /* __has_include */
#if __has_include(<maybe.h>)
#error found
#endif
#endif
int f(int a) { return a + LIMIT; }
""",
    "late/sub/limit.h": '#include "../inner.h"\n',
    "late/inner.h": "#define LIMIT 3\n",
    "late/named.h": "",
}
FLAGS = "-Iabsent -Ilate @flags.rsp"


@pytest.fixture(autouse=True)
def _in_its_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def checked(**options):
    time.sleep(0.02)  # nothing is kept about a file that is as new as the run
    return ifcvt.check_build(DATABASE, jobs=1, **options)


def is_cached(**options):
    """Without the check that would follow a miss."""
    options = Options.of(**options)
    return bool(Cache(options).look_up(options.given(DATABASE)[0]))


def misses_after_each(changes):
    """And hits again when each is undone, whatever that does to the file's times."""
    assert checked().passed
    for name, text in changes.items():
        old = Path(name).read_bytes() if Path(name).exists() else None
        assert is_cached()
        write({name: text})
        assert not is_cached(), name
        Path(name).unlink() if old is None else Path(name).write_bytes(old)


@pytest.mark.parametrize("compiler", [M4, GCC])
def test_all_that_the_compiler_reads_or_looks_for(clang, programs, monkeypatch, compiler):
    programs(compiler.split()[0])
    write({"flags.rsp": "-DX"})
    build(f"{compiler} {FLAGS}", SOURCES)
    edited = ("src/a.c", "late/inner.h", "late/named.h", "flags.rsp", "src/a.c.o")
    new = ("src/sub/limit.h", "absent/sub/limit.h", "absent/named.h", "late/maybe.h")
    misses_after_each(dict.fromkeys((*edited, *new, "late/sub/limit.h.gch"), "-DY"))
    write({"src/b.h": "", "report.md": ""})
    monkeypatch.setenv("GITHUB_RUN_ID", "7")
    assert is_cached(jobs=3, markdown="r.md", baseline="b.json", accept="tested")
    for options in ({"seed": 1}, {"effort": 2}, {"no_objects": True}, {"html": "r.html"}):
        assert not is_cached(**options)
    for name in ("CPATH", "CCC_OVERRIDE_OPTIONS", "LD_LIBRARY_PATH", "GCC_EXEC_PREFIX"):
        with monkeypatch.context() as patch:
            patch.setenv(name, "x")
            assert not is_cached()
    library = Path("site/unicorn-9.0.dist-info")
    library.mkdir(parents=True)
    monkeypatch.syspath_prepend(library.parent)
    assert not is_cached()


def test_the_compiler_its_libraries_and_its_configuration(clang, monkeypatch):
    real = Path(shutil.which("clang-22")).resolve()
    write({"bin/.keep": "", "libraries/.keep": "", "list.txt": "fun:g\n"})
    shutil.copy(real, "bin/clang")
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{Path.cwd()}/libraries:{real.parent.parent}/lib")
    side_input = (
        "-fsanitize=signed-integer-overflow -fsanitize-trap=all -fsanitize-ignorelist=list.txt"
    )
    build(M4.replace("clang-22", "bin/clang") + f" {side_input}", {"a.c": LEAST})
    misses_after_each(dict.fromkeys(("bin/clang.cfg", "libraries/libm.so.6", "list.txt"), "-O0"))
    before = Path("bin/clang").stat()
    with open("bin/clang", "r+b") as program:
        program.write(b"\0")
    os.utime("bin/clang", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert not is_cached()


def test_our_own_code(clang, monkeypatch):
    assert {ifcvt.__file__, sys.modules["isa.table"].__file__} < set(installation.own_files())
    write({"ours.py": "one"})
    monkeypatch.setattr(installation, "own_files", lambda: ["ours.py"])
    build(M4, {"a.c": LEAST})
    misses_after_each({"ours.py": "two"})


@pytest.mark.parametrize("compiler", ["./cc", f"{M4} --config ./a.cfg"])
def test_a_driver_that_reads_in_secret_is_asked_again(clang, compiler):
    write({"cc": f'#!/bin/sh\nexec {M4} $(cat more) "$@"', "a.cfg": "@more", "more": "-DX"})
    Path("cc").chmod(0o755)
    build(compiler, {"a.c": LEAST})
    misses_after_each({"more": "-DY"})


def test_a_precompiled_header(clang):
    write({"a.h": "#define LIMIT 3\n"})
    subprocess.run([*M4.split(), "-xc-header", "a.h", "-o", "it.pch"], check=True)
    build(f"{M4} -include-pch it.pch", {"a.c": "int f(void) { return LIMIT; }"})
    misses_after_each({"a.h": "#define LIMIT 4\n", "it.pch": ""})


def test_the_image(clang, programs):
    programs("ld.lld-22")
    build(M4, {"a.c": LEAST})
    subprocess.run("ld.lld-22 a.c.o -e least -o it.elf".split(), check=True)
    assert [checked(image="it.elf").from_cache for _ in range(2)] == [0, 1]
    subprocess.run("ld.lld-22 a.c.o -e least -Ttext=0x800000 -o it.elf".split(), check=True)
    assert checked(image="it.elf").from_cache == 1
    compare = bytes.fromhex("8842")
    Path("it.elf").write_bytes(Path("it.elf").read_bytes().replace(compare, bytes.fromhex("8142")))
    assert checked(image="it.elf").status == 125


@pytest.mark.parametrize(
    "text",
    [
        "#define NAME <x.h>\n#if __has_include(NAME)\n#endif\n",
        '__asm__(".section .rodata\\n.incbin \\"/dev/null\\"");',
    ],
)
def test_what_cannot_be_tracked_is_not_kept(clang, text):
    build(M4, {"a.c": text + LEAST})
    assert (len(checked().results), is_cached()) == (1, False)


def test_an_internal_error_is_not_kept(clang, monkeypatch):
    build(M4, {"a.c": "int f(int a) { return a + 1; }"})
    with monkeypatch.context() as patched:
        patched.setattr("ifcvt.driver.steps.cannot_ship", lambda _: 1 / 0)
        patched.setattr("ifcvt.driver.steps.judge", lambda *_: 1 / 0)
        assert not checked().passed
    assert not is_cached()
    assert checked().passed
    assert is_cached()


def test_a_file_that_changes_during_the_run_is_not_trusted():
    observer = Observer(Store("cache"))
    write({"a.h": ""})
    assert observer.answers_to([("content", ("a.h",))]) is None


@pytest.mark.slow
def test_a_cached_build_is_the_same_and_imports_no_judge(clang):
    sources = {"a.c": PICK, "start.S": "bx lr\n", "data.c": "int x;", "b.c": LEAST}
    build(SWIFT, sources)
    first = checked(cache="cache", record="first.json")
    command = [sys.executable, "-X", "importtime", "-m", "ifcvt", "check", DATABASE]
    again = subprocess.run([*command, "--cache=cache", "--record=again.json"], capture_output=True)
    assert (first.status, again.returncode) == (1, 1)
    assert Path("first.json").read_text() == Path("again.json").read_text()
    assert b"from the cache: 4 files" in again.stderr
    assert b"emulator.judge" not in again.stderr
    assert checked(cache="cache", no_cache=True).from_cache == 0
    entries = json.loads(Path(DATABASE).read_text())
    Path(DATABASE).write_text(json.dumps(entries[::-1]))
    Path("data.c.o").unlink()
    moved = checked(cache="cache")
    assert (moved.from_cache, [each.function for each in moved.results]) == (3, ["least", "pick"])
    assert "--entry 4" in moved.results[1].replay


@pytest.mark.slow
def test_a_killed_run_leaves_what_it_had_finished(clang):
    build(M4, {f"{number}.c": LEAST for number in range(6)})
    command = [sys.executable, "-m", "ifcvt", "check", DATABASE, "--cache=cache", "--json", "-j1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as run:
        assert run.stdout.readline() and run.stdout.readline()
        run.kill()
    summary = checked(cache="cache")
    assert (summary.passed, len(summary.results), summary.from_cache > 0) == (True, 6, True)


def test_a_page_costs_no_new_check_of_what_it_does_not_draw(clang):
    many = "".join(LEAST.replace("least", f"f{number}") for number in range(11))
    build(M4, {"many.c": many, "one.c": LEAST})
    assert [checked(**each).from_cache for each in ({}, {"html": "plain.html"})] == [0, 2]
    found = [checked(html=each, verbose=True).from_cache for each in ("1.html", "2.html")]
    assert (found, Path("1.html").read_text().count("<h2")) == ([1, 2], 1)
    assert Path("1.html").read_text() == Path("2.html").read_text()


def test_damage_costs_only_time():
    shelf, (one, two) = Store("cache"), map(key_of, (1, 2))
    shelf.put(one, "first")
    whole = Path(shelf.folder, one).read_bytes()
    flipped = (whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in range(len(whole)))
    for damaged in (*flipped, *(whole[:at] for at in range(len(whole)))):
        Path(shelf.folder, one).write_bytes(damaged)
        assert shelf.get(one) is None
    Path(shelf.folder, two).write_bytes(whole)
    assert shelf.get(two) is None
    shelf.put(one, "again")
    assert shelf.get(one) == "again"
    unusable = Store(os.path.join(shelf.folder, one))
    unusable.put(two, "lost")
    unusable.prune()
    assert unusable.get(two) is None


def test_it_is_shared_and_stays_within_its_limit(monkeypatch):
    monkeypatch.setattr(store, "MOST_BYTES", 100_000)
    write({"cache/verdicts/mine.txt": "not ifcvt's"})

    def use(_):
        shelf = Store("cache")
        for number in range(100):
            shelf.put(key_of(number), [number] * 1000)
            assert shelf.get(key_of(number // 2)) in (None, [number // 2] * 1000)
        shelf.prune()

    with ThreadPoolExecutor(3) as threads:
        list(threads.map(use, range(3)))
    names = os.listdir("cache/verdicts")
    assert ("mine.txt" in names, 5 < len(names) < 27) == (True, True)
