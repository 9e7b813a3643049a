"""Each command on one small function, where starting up is most of the work."""

import sys
import time
from pathlib import Path

import unicorn
from unicorn import arm_const

import ifcvt
from bench.timing import IFCVT, costs_of, ratio
from emulator.code.program import Program
from emulator.encode.assembler import assemble

FIXTURES = Path(__file__).parent.parent / "fixtures"
DIAMOND = FIXTURES / "diamond-2017.mir"
_BY_THE_API = """
import ifcvt, sys
function = ifcvt.load(sys.argv[1]).functions[0]
assert ifcvt.check(function, ifcvt.convert(function).function).passed
"""
_COMMANDS = (
    *("check", "convert", "run", "asm", "verify", "analyze", "test"),
    *("llc -run-pass=if-converter -o -", "check --llc 22", "bisect --llc 22"),
    "reduce --fault tail-miscount",
)
_IN_C = "check gallery/speculated-movs-clobbers-flags/repro.c"
_OF_OTHER_INPUTS = {
    "check of two listings": "check assembly/branched.s assembly/predicated.s",
    "verify of a listing": "verify assembly/posted.txt",
    "check of IR and a listing": "check assembly/report.md",
    "check of C with --llc 22": f"{_IN_C} --llc 22",
    "check of C with --gcc": f"{_IN_C} --gcc arm-none-eabi-gcc",
}


def _python_loop_rate(runs=20_000):
    """One reused engine, with its registers and a page of memory written and read for each run."""
    code = bytes(assemble(Program(ifcvt.load(DIAMOND).functions[0]), with_traps=False).code)
    engine = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_ARM)
    engine.mem_map(0x1000, 0x3000)
    engine.mem_write(0x1000, code)
    names = [getattr(arm_const, f"UC_ARM_REG_R{number}") for number in range(15)]
    page = (0x3000).to_bytes(4, "little") * 1024
    began = time.process_time()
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
    return runs / (time.process_time() - began)


def measure(_corpus_folder, _pool):
    importing = [[sys.executable, "-c", "import unicorn, keystone, capstone, yaml"]]
    jobs = {each: [[*IFCVT, *each.split(), DIAMOND]] for each in _COMMANDS}
    jobs["API: load, convert and check"] = [[sys.executable, "-c", _BY_THE_API, DIAMOND]]
    for title, words in _OF_OTHER_INPUTS.items():
        paths = (FIXTURES / each if "/" in each else each for each in words.split())
        jobs[title] = [[*IFCVT, *paths]]
    costs = costs_of({"importing": importing} | jobs, rounds=3)
    for title in jobs:
        yield f"{title} / importing the libraries", ratio(costs[title], costs["importing"])
    cost = costs_of({"runs": [[*IFCVT, "check", DIAMOND, "--runs", 1_000_000]]}, rounds=1)["runs"]
    rate, baseline = 1_000_000 / cost.seconds, max(_python_loop_rate() for _ in range(3))
    yield (
        "--runs 1000000 / a Python loop",
        f"{rate / baseline:.1f}x ({rate:,.0f} against {baseline:,.0f} a second)",
    )
