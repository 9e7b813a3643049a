"""What ten times the input costs, in time and in memory."""

import tempfile
from pathlib import Path
from random import Random

from backend.mir.target import Target
from bench.timing import IFCVT, costs_of, ratio
from ifcvt.compilers.portable import standalone_text
from ifcvt.fuzz.mir.generator import generate
from ifcvt.fuzz.mir.profile import Phase, Profile

_HEADING = "---\nname: f\ntracksRegLiveness: true\nbody: |"


def diamonds_in_a_row(count):
    blocks = [
        f"""
  bb.{3 * index}:
    liveins: $r0, $r1, $r2
    CMPri $r0, {index % 256}, 14, $noreg, implicit-def $cpsr
    Bcc %bb.{3 * index + 2}, 0, killed $cpsr
  bb.{3 * index + 1}:
    liveins: $r0, $r1, $r2
    $r0 = ADDri $r0, 1, 14, $noreg, $noreg
    B %bb.{3 * index + 3}
  bb.{3 * index + 2}:
    liveins: $r0, $r1, $r2
    STRi12 $r1, $r2, {index % 4096}, 14, $noreg"""
        for index in range(count)
    ]
    last = f"\n  bb.{3 * count}:\n    liveins: $r0\n    BX_RET 14, $noreg, implicit $r0\n"
    return _HEADING + "".join(blocks) + last


def generated(count):
    random = Random(0)
    profile = Profile(
        Phase.LATE, Target("armv7-linux-gnueabihf"), False, frozenset({"flag-setting"})
    )
    functions = [generate(profile, random) for _ in range(count)]
    for index, function in enumerate(functions):
        function.name = f"f{index}"
    return functions


def comparisons_in_a_row(count):
    """A long `&&`, with branches and with predicates. Each comparison may skip all the rest."""
    block = "\n  bb.{}:\n    liveins: $r0"
    compare = "\n    CMPri $r0, {}, {}, implicit-def $cpsr"
    tests = [compare.format(index % 256, "14, $noreg") for index in range(count)]
    guarded = [compare.format(index % 256, "0, $cpsr") for index in range(1, count)]
    branch, last = f"\n    Bcc %bb.{count}, 1, $cpsr", "\n    BX_RET 14, $noreg, implicit $r0\n"
    branching = "".join(block.format(index) + each + branch for index, each in enumerate(tests))
    return [
        _HEADING + branching + block.format(count) + last,
        _HEADING + block.format(0) + tests[0] + "".join(guarded) + last,
    ]


def virtual_registers(count):
    """A chain of additions in SSA form, each into a register of its own."""
    add = "\n    %{}:gpr = ADDri %{}, 1, 14, $noreg, $noreg"
    chain = "".join(add.format(index + 1, index) for index in range(count))
    last = f"\n    $r0 = COPY %{count}\n    BX_RET 14, $noreg, implicit $r0\n"
    return f"{_HEADING}\n  bb.0:\n    liveins: $r0\n    %0:gpr = COPY $r0{chain}{last}"


def nested_loops(count):
    """Loops that test at the bottom, each with a counter."""
    headers = [
        f"\n  bb.{depth}:\n    %{2 * depth}:gpr = "
        f"PHI %0, %bb.{depth - 1}, %{2 * depth + 1}, %bb.{2 * count + 1 - depth}"
        for depth in range(1, count + 1)
    ]
    latches = [
        f"""
  bb.{2 * count + 1 - depth}:
    %{2 * depth + 1}:gpr = nsw ADDri %{2 * depth}, 1, 14, $noreg, $noreg
    CMPri %{2 * depth + 1}, 9, 14, $noreg, implicit-def $cpsr
    Bcc %bb.{depth}, 1, $cpsr"""
        for depth in range(count, 0, -1)
    ]
    first = f"{_HEADING}\n  bb.0:\n    liveins: $r0\n    %0:gpr = COPY $r0"
    return "".join([first, *headers, *latches, f"\n  bb.{2 * count + 1}:\n    BX_RET 14, $noreg\n"])


_INPUTS = [
    ("check", 10_000, "diamonds in a row", lambda count: [diamonds_in_a_row(count)]),
    ("check", 10_000, "predicated comparisons in a row", comparisons_in_a_row),
    ("check", 10_000, "functions", lambda count: [standalone_text(generated(count))]),
    ("verify", 40_000, "virtual registers", lambda count: [virtual_registers(count)]),
    ("analyze", 10_000, "nested loops", lambda count: [nested_loops(count)]),
]


def _command(name, folder, texts):
    folder.mkdir()
    for side, text in enumerate(texts):
        (folder / f"{side}.mir").write_text(text)
    return [*IFCVT, name, *sorted(folder.iterdir()), "--jobs", 1]


def measure(_corpus_folder, _pool):
    for command, count, title, texts_of in _INPUTS:
        with tempfile.TemporaryDirectory() as name:
            jobs = {
                n: [_command(command, Path(name, str(n)), texts_of(n))]
                for n in (count // 10, count)
            }
            small, large = costs_of(jobs, rounds=1).values()
        yield (
            f"{command} of {count:,} {title} / a tenth",
            f"{ratio(large, small)}, memory {large.megabytes / small.megabytes:.1f}x",
        )
