"""Time and memory, each as a ratio to a baseline taken in the same run."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from random import Random
from typing import NamedTuple

import unicorn
from unicorn import arm_const

import ifcvt
from backend.mir.target import Target
from bench import corpus, native
from emulator.assembler import assemble
from emulator.program import Program
from ifcvt.fuzz.generator import generate
from ifcvt.fuzz.profile import Profile
from ifcvt.llvm.portable import standalone_text

DIAMOND = Path(__file__).parent.parent / "fixtures" / "diamond-2017.mir"
IFCVT = [sys.executable, "-m", "ifcvt"]


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # of the largest process


# A child starts with its parent's peak memory, so a small process of its own starts each command.
_TIMER = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def _timed(command):
    output = subprocess.check_output([sys.executable, "-c", _TIMER, *map(str, command)])
    return Cost(*map(float, output.split()))


def cost_of(*commands, repeats=3):
    """The least of some tries, since other load only ever adds."""
    tries = [[*map(_timed, commands)] for _ in range(repeats)]
    return min(Cost(sum(c.seconds for c in each), max(c.megabytes for c in each)) for each in tries)


def ratio(cost, baseline):
    ours, theirs = cost.seconds, baseline.seconds
    return f"{ours / theirs:.2f}x ({ours:.2f} s against {theirs:.2f} s)"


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
    return "---\nname: f\ntracksRegLiveness: true\nbody: |" + "".join(blocks) + last


def _generated(count):
    random = Random(0)
    profile = Profile(Target("armv7-linux-gnueabihf"), False, frozenset({"flag-setting"}))
    functions = [generate(profile, random) for _ in range(count)]
    for index, function in enumerate(functions):
        function.name = f"f{index}"
    return functions


def _side_by_side(corpus_folder, folder):
    """All targets under one `before` and one `after`, so that one command takes them."""
    for side in ("before", "after"):
        (folder / side).mkdir()
        for path in corpus.files(corpus_folder, side):
            (folder / side / f"{corpus.target_name(path)}-{path.name}").symlink_to(path.resolve())
    return folder / "before", folder / "after"


def _against_the_compile(corpus_folder, folder):
    before, after = _side_by_side(corpus_folder, folder)
    jobs = [
        [["llc-22", "-O2", each, "-o", "-"] for each in corpus.files(corpus_folder, "ir")],
        [[*IFCVT, "check", before, after, "--jobs", 1]],
        [[*IFCVT, "check", before, after, "--jobs", 2]],
        [[*IFCVT, "convert", before, "-o", folder / "converted", "--jobs", 1]],
    ]
    # In turns, so that a machine whose speed drifts slows all of them alike.
    rounds = [[cost_of(*commands, repeats=1) for commands in jobs] for _ in range(4)]
    compiling, one, two, converting = map(min, zip(*rounds, strict=True))
    yield "check of LLVM's pairs, 1 job / llc -O2", ratio(one, compiling)
    yield "the same, 1 job / 2 jobs", ratio(one, two)
    yield "convert, 1 job / llc -O2", ratio(converting, compiling)
    costs = [one, two, converting]
    for title, words in (
        ("convert and check", ["check", before]),
        ("verify", ["verify", before]),
        ("analyze", ["analyze", before]),
        ("asm", ["asm", before]),
    ):
        costs.append(cost_of([*IFCVT, *words, "--jobs", 1], repeats=1))
        yield f"{title}, 1 job / llc -O2", ratio(costs[-1], compiling)
    yield "peak memory of a process", f"{max(each.megabytes for each in costs):.0f} MB"
    began = time.perf_counter()
    for path in corpus.files(corpus_folder, "before"):
        for pair in corpus.pairs(path):
            ifcvt.check(*pair)
    yield (
        "load and check by the API / llc -O2",
        ratio(Cost(time.perf_counter() - began, 0), compiling),
    )


def _python_loop_rate(runs=20_000):
    """One reused engine, with its registers and a page of memory written and read for each run."""
    code = bytes(assemble(Program(ifcvt.load(DIAMOND).functions[0]), with_traps=False).code)
    engine = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_ARM)
    engine.mem_map(0x1000, 0x3000)
    engine.mem_write(0x1000, code)
    names = [getattr(arm_const, f"UC_ARM_REG_R{number}") for number in range(15)]
    page = (0x3000).to_bytes(4, "little") * 1024
    began = time.perf_counter()
    for _ in range(runs):
        for name in names:
            engine.reg_write(name, 0x2000)
        engine.mem_write(0x2000, page[:2048] * 2)
        engine.reg_write(arm_const.UC_ARM_REG_R6, 0x2800)
        engine.reg_write(arm_const.UC_ARM_REG_R7, 0x2400)
        engine.emu_start(0x1000, 0x3000)
        for name in names:
            engine.reg_read(name)
        engine.mem_read(0x2000, 4096)
    return runs / (time.perf_counter() - began)


def _small_inputs():
    importing = cost_of(
        [sys.executable, "-c", "import unicorn, keystone, capstone, yaml"], repeats=20
    )
    for command in ("check", "convert", "run", "test"):
        cost = cost_of([*IFCVT, command, DIAMOND], repeats=20)
        yield f"{command} of the 2017 diamond / importing the libraries", ratio(cost, importing)
    rate = 1_000_000 / cost_of([*IFCVT, "check", DIAMOND, "--runs", 1_000_000], repeats=2).seconds
    baseline = _python_loop_rate()
    yield (
        "--runs 1000000 / a Python loop",
        f"{rate / baseline:.1f}x ({rate:,.0f} against {baseline:,.0f} a second)",
    )


def _scaling(folder):
    for title, text_of in (
        ("10,000 diamonds in a row", diamonds_in_a_row),
        ("10,000 functions", lambda count: standalone_text(_generated(count))),
    ):
        costs = []
        for count in (1000, 10_000):
            (folder / "large.mir").write_text(text_of(count))
            costs.append(cost_of([*IFCVT, "check", folder / "large.mir", "--jobs", 1], repeats=2))
        small, large = costs
        yield (
            f"check of {title} / a tenth",
            f"{ratio(large, small)}, memory {large.megabytes / small.megabytes:.1f}x",
        )


def _fuzzing(folder, seconds=60):
    functions, random, began = _generated(100), Random(0), time.perf_counter()
    for function in functions:
        flags = ["-x=mir", "-mtriple=armv7-linux-gnueabihf", "-start-before=if-converter"]
        try:
            executable = native.Executable(folder, flags, standalone_text([function]))
        except subprocess.CalledProcessError:
            continue
        executable.run(0, [native.random_word(random)] * 13, [0] * (native.DATA_SIZE // 4))
    baseline = len(functions) / (time.perf_counter() - began)
    words = [
        "fuzz",
        "--llc",
        "22",
        "--jobs",
        "1",
        "--json",
        "--seconds",
        str(seconds),
        "--out",
        folder / "findings",
    ]
    output = subprocess.run([*IFCVT, *words], capture_output=True, text=True).stdout
    rate = json.loads(output.splitlines()[-1])["per_second"]
    yield (
        "fuzz of llc-22, 1 job / a script",
        f"{rate / baseline:.0f}x ({rate:,} against {baseline:.0f} functions a second)",
    )


def measure(corpus_folder, _pool):
    with tempfile.TemporaryDirectory() as name:
        yield from _against_the_compile(corpus_folder, Path(name))
        yield from _small_inputs()
        yield from _scaling(Path(name))
        yield from _fuzzing(Path(name))
