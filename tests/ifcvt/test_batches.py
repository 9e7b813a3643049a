"""Entries that share a run of clang get what each would get alone."""

import json
import subprocess
from pathlib import Path

import pytest

from ifcvt.compilers import process
from ifcvt.compilers.backends import in_batches
from ifcvt.driver.compiling import as_bitcode
from ifcvt.driver.options import Options

FINAL = ["-stop-after=arm-low-overhead-loops"]
PLAIN = "int f{0}(int x) {{ return x * {0} + 1; }}"
TYPED = "struct pair {{ int a, b; }} both{0}; int f{0}(int x) {{ return both{0}.b + x; }}"
UNASSEMBLED = 'void f{0}(void) {{ asm("no such instruction"); }}'


def database(*entries):
    """Each entry is a source, and perhaps a flag."""
    rows = []
    for number, (source, *flags) in enumerate(entries):
        Path(file := f"{number}.c").write_text(source.format(number))
        words = ["clang-22", "--target=thumbv7em-none-eabi", "-O2", *flags, "-c", file]
        rows.append({"directory": ".", "file": file, "arguments": [*words, "-o", f"{number}.o"]})
    Path("compile_commands.json").write_text(json.dumps(rows))
    return rows


@pytest.fixture
def compared(clang, check, monkeypatch):
    """How many runs the entries take together, for outputs that are equal to their own."""

    def compare(*entries):
        database(*entries)
        options = Options()
        alone = [as_bitcode(each, options) for each in options.given("compile_commands.json")]

        def outputs(backends):
            return [
                (e.object_code(), e.run(FINAL).output.partition("\n  source")[2]) for e in backends
            ]

        wanted, runs, run = outputs(alone), [], process.run
        monkeypatch.setattr(process, "run", lambda *a, **k: runs.append(a) or run(*a, **k))
        assert all(text for _, text in wanted[:1]) and outputs(in_batches(alone)) == wanted
        return len(runs)

    return compare


def test_entries_with_the_same_options_share_each_run(compared):
    assert compared([PLAIN], [PLAIN, "-Os"], [PLAIN], [PLAIN, "-Os"], [TYPED]) == 4


def test_a_module_whose_type_would_be_renamed_is_printed_alone(compared):
    assert compared([TYPED], [PLAIN], [TYPED]) == 3


def test_modules_do_not_share_a_counter(compared):
    limited = [PLAIN, "-mllvm", "-opt-bisect-limit=40"]
    assert compared(limited, limited) == 4


def test_a_module_that_fails_costs_the_others_nothing_but_time(compared):
    assert compared([PLAIN], [UNASSEMBLED], [PLAIN]) == 1 + 2 * 3


def test_a_huge_object_is_not_held_for_its_turn(compared, monkeypatch):
    monkeypatch.setattr("ifcvt.compilers.clang._MOST_OUTPUT_OF_A_BATCH", 1 << 20)
    assert compared([PLAIN], ["char huge[1 << 21] = {{1}};" + PLAIN]) == 1 + 2 * 2


def test_each_entry_of_a_batch_is_held_to_its_own_object(clang, check):
    for row in database([PLAIN], [PLAIN], [TYPED], [PLAIN]):
        subprocess.run(row["arguments"], check=True)
    Path("1.o").write_bytes(Path("3.o").read_bytes())
    checked = check("compile_commands.json", "--jobs", "1")
    assert [each == "proved" for each in checked.verdicts] == [True, False, True, True]
    assert "altered" in checked.rows[1]["reason"]
