"""If-converting assembly, and the other commands on it."""

from random import Random

import pytest

from ifcvt.compilers.pipelines import pipeline_for
from ifcvt.driver.rewriting import rewrite
from ifcvt.fuzz.c import program
from ifcvt.fuzz.c.switches import Switches
from ifcvt.fuzz.cores import CORES
from ifcvt.inputs.machine_code import MachineFile
from tests.support import FIXTURES

BRANCHED = """\
@ Kept as it is.
\t.syntax unified
\t.thumb
f:\tcmp\tr0, #0\t@ test
\tbge\t1f
\tmovs\tr0, #0\t@ low
\tb\t2f
1:\tadds\tr0, r0, r1
2:\tcbz\tr2, done
\tstr\tr0, [r2]
done:
\tsubs\tr1, #1
\tbne\tdone
\tbx\tlr
\t.data
x:\t.word\t5
"""
PREDICATED = """\
@ Kept as it is.
\t.syntax unified
\t.thumb
f:
\tcmp\tr0, #0\t@ test
\tite\tge
\taddge\tr0, r0, r1
\tmovlt\tr0, #0\t@ low
\tcmp\tr2, #0
\tit\tne
\tstrne\tr0, [r2]
done:
\tsubs\tr1, #1
\tbne\tdone
\tbx\tlr
\t.data
x:\t.word\t5
"""


def converted(text):
    return rewrite(
        MachineFile(text.encode(), "f.s"), pipeline_for(["if-converter"], "none", (), None)
    )


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_all_else_is_kept(newline):
    result = converted(BRANCHED.replace("\n", newline))
    assert result.text == PREDICATED.replace("\n", newline)
    assert "f.s:13: f: remains: loop" in result.explanations[-1]


def test_what_is_not_understood_is_left():
    text = BRANCHED.replace("subs", "frob")
    result = converted(text)
    assert (result.text, "left as it is" in result.warnings[0]) == (text, True)


@pytest.mark.parametrize("flags", ["-marm -g", "-mthumb -g -fPIC", "-mthumb -O1"])
def test_assemblers_take_it_and_it_is_the_same(gcc, tool, tmp_path, verdict, flags):
    random = Random(flags)
    switches = Switches(CORES[0], False, (), is_gcc=True)
    source = program.PRELUDE + "".join(program.functions(switches, random, 12, share=0).values())
    options = [*flags.split(), "-march=armv7-a+fp", "-mfloat-abi=hard"]
    branched = gcc(source, "-S", "-fno-if-conversion", "-fno-if-conversion2", *options)
    result = converted(branched.decode())
    names = {each.split(": ")[1] for each in result.explanations if ": converted: " in each}
    assert len(names) > 3
    tool("arm-none-eabi-as", "--fatal-warnings", "-o", "new.o", text=result.text)
    tool("arm-none-eabi-as", "-o", "old.o", text=branched.decode())
    for name in names:
        assert verdict(*((tmp_path / e).read_bytes() for e in ("old.o", "new.o")), name=name).passed
    if "-g" not in flags:  # clang does not read GCC's `.loc ... view`
        tool(
            "clang-22",
            "--target=armv7a-none-eabi",
            "-xassembler",
            "-c",
            "-",
            "-o",
            "c.o",
            text=result.text,
        )


def test_the_other_commands(cli):
    branched, predicated = (FIXTURES / "assembly" / f"{e}.s" for e in ("branched", "predicated"))
    traced = cli("run", branched, "--set", "r0=5", "--set", "r1=3", "--trace", status=0).stdout
    assert "line 4    mov r0, r1" in traced and "r0 = 3" in traced
    assert "ble 1\n" in cli("asm", branched, status=0).stdout
    assert "dominator smaller" in cli("analyze", branched, status=0).stdout
    cli("verify", predicated, status=0)
    assert "other side" in cli("check", branched, status=125).stdout
    cli("check", branched, predicated, "--html", "page.html", "--markdown", "page.md", status=1)


def test_a_wrong_conversion_is_not_written_but_is_reduced(cli, tmp_path):
    arm = " {} r6, [r7]\n ldr r6, [r4, r6, lsl #2]\n bx r6\n".format
    (tmp_path / "f.s").write_text(
        f"f: add r1, r1, #1\n cmp r0, #0\n beq 1f\n{arm('str')}1:{arm('strb')}"
    )
    faulty = ["f.s", "--cost", "none", "--fault", "tail-miscount"]
    cli("convert", *faulty, "-o", "g.s", status=1)
    assert not (tmp_path / "g.s").exists()
    assert "LDRrs" not in cli("reduce", *faulty, status=0).stdout
