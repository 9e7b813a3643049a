"""A build is followed into the objects that it wrote."""

import json
import os
import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from backend.binary.formats.elf_tables import EXECUTE_ONLY
from emulator.link.objects import ObjectFile
from emulator.link.walk import compare_with_object
from emulator.verdict import Kind
from ifcvt.driver.options import Options
from ifcvt.driver.proving import finished, result_of
from ifcvt.driver.subjects import opened
from ifcvt.inputs.unread import read
from tests.ifcvt import firmware
from tests.support import FIXTURES

M4 = "-mcpu=cortex-m4 -mfloat-abi=hard -Os"
REST = """
int outside(const char *text, int number) { return text[number]; }
int replaced(void) { return 2; }
void __aeabi_dmul(void) {}
void __aeabi_dadd(void) {}
void __aeabi_unwind_cpp_pr0(void) {}
"""


@pytest.fixture
def build(clang, check):
    """Compiles `linked.c` and what it needs, and writes their database."""

    def make(flags=M4, source=FIXTURES / "linked.c"):
        shutil.copy(source, name := "a" + source.suffix)
        Path("b.c").write_text(REST)
        entries = []
        for file in (name, "b.c"):
            words = f"clang-22 --target=arm-none-eabi -w {flags} -c {file} -o {file[0]}.o".split()
            subprocess.run(words, check=True)
            entries.append({"directory": ".", "file": file, "arguments": words})
        Path("compile_commands.json").write_text(json.dumps(entries))
        return "compile_commands.json"

    return make


def subjects(database):
    options = Options()
    return opened(options, options.given(database)[0]).parts


def flipped(data, at, bit):
    return data[:at] + bytes([data[at] ^ 1 << bit]) + data[at + 1 :]


def patch(path, function, at=0, bit=0):
    data = Path(path).read_bytes()
    own = ObjectFile(Path("a.o").read_bytes(), "a.o")
    Path(path).write_bytes(flipped(data, data.index(own.bytes_of(own.named[function])) + at, bit))


@pytest.mark.parametrize(
    ("source", "flags"),
    [
        ("linked.c", "-mcpu=cortex-m0plus -Os -fropi -frwpi"),
        ("linked.c", "-mcpu=cortex-m0plus -O2 -mexecute-only"),
        ("linked.c", "-mcpu=cortex-m23 -Oz -fPIC"),
        ("linked.c", "-mcpu=cortex-m4 -mfloat-abi=hard -O0 -g"),
        ("linked.c", "-mcpu=cortex-m7 -mfloat-abi=hard -O2 -mexecute-only -ffunction-sections"),
        ("linked.c", "-mcpu=cortex-m33 -O2 -fropi -frwpi"),
        ("linked.c", "-mcpu=cortex-r5 -mbig-endian -mfloat-abi=hard -O2"),
        ("linked.c", "-mcpu=cortex-r5 -mbig-endian -mthumb -Os"),
        ("linked.c", "-mcpu=cortex-a7 -O2 -fPIC"),
        ("linked.c", "-mcpu=arm926ej-s -O1 -fropi"),
        ("firmware.c", "-mcpu=cortex-m4 -Oz"),
        ("frames.c", "-mcpu=cortex-m85 -O2 -mbranch-protection=standard"),
        ("unusual.cpp", "-mcpu=cortex-a7 -mthumb -O2 -fPIC"),
    ],
)
def test_bytes_fit_the_last_form_and_no_others_do(build, source, flags):
    """Without the compiler's second opinion, which alone would catch any changed bit."""
    chance, tried = random.Random(0), 0
    for subject in subjects(build(flags, FIXTURES / source)):
        data, private = subject.built.data, subject.built.private
        function, built = read(subject.steps[0].after), ObjectFile(data, "a.o")
        found = compare_with_object(function, built, private)
        assert (subject.function, found.mismatch) == (subject.function, "")
        entry = built.named[subject.function]
        header = built.sections[entry.section]
        for _ in range(0 if found.unchecked else 12):
            at, bit = entry.address + chance.randrange(entry.size), chance.randrange(8)
            built.sections[entry.section] = header._replace(data=flipped(header.data, at, bit))
            is_padding = not compare_with_object(function, built, private).mismatch
            assert not is_padding or header.data[at] == 0, (subject.function, at, bit)
            tried += 1
    assert tried


def test_a_literal_where_code_may_only_be_executed(build):
    Path("own.c").write_text("int f(void) { return 0x12345678; }")
    (subject,) = subjects(build("-mcpu=cortex-m0 -O2", Path("own.c")))
    function, built = read(subject.steps[0].after), ObjectFile(subject.built.data, "a.o")
    header = built.sections[index := built.named["f"].section]
    built.sections[index] = header._replace(flags=header.flags | EXECUTE_ONLY)
    assert "may only be executed" in compare_with_object(function, built, {}).mismatch


@pytest.mark.parametrize("flags", ["-mcpu=cortex-m4", "-mcpu=cortex-r5 -marm"])
def test_halves_of_a_distance_that_needs_no_relocation(build, flags):
    Path("own.c").write_text(
        "static void early(void) {} void *first(void) { return early; } static void late(void);"
        "void *second(void) { return (char *)late + 70000; } static void late(void) {}"
    )
    for subject in subjects(build(f"{flags} -O2 -fropi", Path("own.c"))):
        function, built = read(subject.steps[0].after), ObjectFile(subject.built.data, "a.o")
        assert compare_with_object(function, built, {}) == ("", ())
        entry = built.named[subject.function]
        header = built.sections[entry.section]
        for at in range(8 * entry.address, 8 * (entry.address + entry.size)):
            data = flipped(header.data, *divmod(at, 8))
            built.sections[entry.section] = header._replace(data=data)
            assert compare_with_object(function, built, {}).mismatch


def test_calls_through_the_stubs_that_follow_a_function_on_armv4t(build):
    Path("own.c").write_text("int f(int (*a)(int), int (*b)(void)) { return a(b()) + a(1); }")
    (subject,) = subjects(build("-mcpu=arm7tdmi -mthumb -O2", Path("own.c")))
    function, built = read(subject.steps[0].after), ObjectFile(subject.built.data, "a.o")
    assert compare_with_object(function, built, {}) == ("", ())
    header = built.sections[index := built.named["f"].section]
    assert len(header.data) == built.named["f"].size + 4
    for at in range(8 * len(header.data)):
        built.sections[index] = header._replace(data=flipped(header.data, *divmod(at, 8)))
        assert compare_with_object(function, built, {}).mismatch


def test_a_wrong_encoding_is_the_compilers_fault(build):
    """As if the compiler itself had written these bytes."""
    subject = next(e for e in subjects(build("-mcpu=cortex-m4 -O2")) if e.function == "far_away")
    patch("a.o", "far_away", at=2)
    built = subject.built._replace(data=Path("a.o").read_bytes())
    wrong = type(subject)(**vars(subject) | {"built": built})
    result = finished(wrong, result_of(wrong, Options()), Options())
    assert (result.judgement.kind, result.passes_at_fault) == (Kind.WRONG_CODE, ("object",))


def test_an_object_that_is_not_the_builds_never_passes(build, check):
    words = build(M4 + " -g"), "--entry", "1", "--from", "ssa"  # it has a computed goto

    def reasons():
        done = check(*words)
        assert done.status == 125
        assert set(done.verdicts) == {"unknown"}
        return " ".join({each["reason"] for each in done.rows})

    done = check(*words)
    assert done.status == 0
    assert "inline asm" in next(e for e in done.rows if e["function"] == "with_asm")["assumption"]
    good = Path("a.o").read_bytes()
    patch("a.o", "far_away", at=2)
    assert "is altered" in (said := reasons())
    assert "far_away+0x2" in said
    Path("a.o").write_bytes(good.replace(b"nought", b"naught"))
    assert "is altered" in reasons()
    Path("a.o").write_bytes(good[:300])
    assert "cut off" in reasons()
    Path("a.o").write_bytes(good)
    os.utime("a.o", (0, 0))
    source = Path("a.c").read_text()
    Path("a.c").write_text("// Only its debug information differs.\n" + source)
    assert check(*words).status == 0
    Path("a.c").write_text(source.replace("counter = 7", "counter = 8"))
    assert "is stale" in reasons()
    Path("a.o").unlink()
    assert "is missing" in reasons()
    assert check(*words, "--no-objects").status == 0


@pytest.mark.parametrize("compiler", [firmware.M4, firmware.GCC + " -g"])
def test_the_time_of_building_may_differ_and_nothing_else(clang, programs, check, compiler):
    programs(compiler.split()[0])
    source = firmware.LEAST + 'const char *built(void) { return "v1 " __DATE__ " " __TIME__; }'
    database = firmware.build(compiler, {"a.c": source})
    data = Path("a.c.o").read_bytes()
    data = re.sub(rb"(?<=v1 ).{20}", b"Feb  3 2001 04:05:06", data)
    Path("a.c.o").write_bytes(data)
    assert check(database).status == 0
    Path("a.c.o").write_bytes(data.replace(b"v1 ", b"v2 "))
    done = check(database)
    assert (done.status, "is altered" in done.rows[-1]["reason"]) == (125, True)


def test_a_file_of_data_alone_ships_too(build, check):
    Path("table.c").write_text("const int table[] = {1, 2, 3};")
    database = build(M4, Path("table.c"))
    assert check(database).status == 0
    Path("a.c").write_text("const int table[] = {1, 2, 4};")
    assert check(database).status == 125


@pytest.mark.parametrize("lane", ["char", "short"])
def test_a_mask_that_is_made_into_a_vector(build, check, lane):
    """LLVM then gives `vmov` a bare byte, where it otherwise packs a mode above it."""
    Path("mask.c").write_text(f"""
    typedef signed {lane} vector __attribute__((vector_size(16)));
    vector ones(vector a, vector b) {{ return a < b; }}
    vector one(vector a, vector b) {{ return -(a < b); }}""")
    database = build("-mcpu=cortex-m55 -mfloat-abi=hard -O2", Path("mask.c"))
    rows = check(database, "--from", "allocated").rows
    assert {each["verdict"] for each in rows} == {"proved"}
