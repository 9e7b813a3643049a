"""Checking a build writes nothing that its commands name."""

import json

import pytest

from emulator.link.objects import ObjectFile
from ifcvt.compilers.confinement import refusable_writes
from ifcvt.compilers.gcc import GccJob, find_gcc
from tests.conftest import missing


@pytest.fixture
def job(programs, tmp_path):
    programs("arm-none-eabi-gcc")
    (tmp_path / "a.c").write_text("int f(int x, int y) { return x > y ? x + 1 : y; }\n")
    (tmp_path / "mine").write_text("mine")
    (tmp_path / "options").write_text("-al=mine")

    def with_flags(flags):
        arguments = ["-O2", *flags.format(tmp_path).split(), "-c", "a.c"]
        return GccJob(find_gcc("arm-none-eabi-gcc"), arguments, "a.c", 60, str(tmp_path))

    yield with_flags
    assert (tmp_path / "mine").read_text() == "mine"
    assert sorted(each.name for each in tmp_path.iterdir()) == ["a.c", "mine", "options"]


@pytest.mark.parametrize(
    "flags",
    [
        "-Wa,-mimplicit-it=always,-alms=mine -Wp,-DX,-MD,new.d",
        "-Xassembler --MD -Xassembler {}/mine -Wp,-MMD -Wp,mine",
        "-save-temps -fdump-rtl-all -fopt-info-all=mine -o mine",
    ],
)
def test_outputs_are_left_out(job, flags):
    assert job(flags).object_code() == job("").object_code() != b""


def test_labels_that_are_kept_for_the_listing_make_no_other_object(programs, tmp_path):
    programs("arm-none-eabi-gcc")
    cases = " ".join(f"case {each}: g({each * 7}); g(n); break;" for each in range(9))

    def job_for(body):
        source = f"void g(int); inline void f(int n) {{ switch (n) {{ {body} }} }} auto p = f;"
        (tmp_path / "a.cc").write_text(source)
        arguments = ["-O2", "-mcpu=cortex-m0", "-mthumb", "-c", "a.cc"]
        return GccJob(find_gcc("arm-none-eabi-gcc"), arguments, "a.cc", 60, str(tmp_path))

    built = ObjectFile(job_for(cases).object_code(), "a.o")
    assert built.difference_from(ObjectFile(job_for(cases).allocation().data, "a.o")) == ""
    swapped = cases.replace("case 1:", "case 9:").replace("case 2:", "case 1:")
    other = job_for(swapped.replace("case 9:", "case 2:")).allocation().data
    assert built.difference_from(ObjectFile(other, "a.o"))


@pytest.mark.parametrize("flags", ["-Wa,@options", "-Xpreprocessor -aux-info={}/mine"])
def test_an_output_that_we_do_not_know_is_refused(job, flags, tmp_path):
    if not refusable_writes():
        missing("this system has no Landlock")
    job(flags).object_code()
    assert (tmp_path / "mine").read_text() == "mine"


@pytest.mark.parametrize(("action", "verdict"), [("-S", "skipped"), ("-c", "error")])
def test_output_that_is_no_assembly(cli, programs, tmp_path, action, verdict):
    programs("arm-none-eabi-gcc")
    (tmp_path / "a.c").write_text('void f(void) { asm volatile("->SIZE 4"); }')
    entry = {"directory": ".", "file": "a.c", "command": f"arm-none-eabi-gcc {action} a.c"}
    (tmp_path / "compile_commands.json").write_text(json.dumps([entry]))
    done = cli("check", ".", "--json", status=2)
    assert json.loads(done.stdout)["verdict"] == verdict
