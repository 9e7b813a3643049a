"""Measure instruction timings from llc as a black box, and write `backend/timings.json`.

For each CPU and opcode, llc is given triangles whose arm holds that opcode and some one-cycle
moves, at many branch probabilities. The timing is the (latency, extra cost) with which our own
cost formula converts the same triangles.

    python -m bench.calibrate llc-22
"""

import json
import re
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from itertools import product
from random import Random

from backend.cost import LONGEST_LIST, TIMINGS_FILE, Timing, cycles_favour_predication, timing_key
from backend.mir.model import CERTAIN
from backend.mir.parse_instruction import parse_operation
from bench.samples import rows_to_sample, sample
from isa.row import Guard

CPUS = (
    "generic arm1136jf-s arm1176jzf-s arm1156t2-s cortex-a5 cortex-a7 cortex-a8 cortex-a9 "
    "cortex-a12 cortex-a15 cortex-a17 cortex-a53 cortex-a57 cortex-a72 cortex-r4 cortex-r5 "
    "cortex-m3 cortex-m4 cortex-m7 cortex-m33 cortex-m35p cortex-m55 cortex-m85 "
    "swift cyclone krait exynos-m3"
).split()
PROBABILITIES = [round(CERTAIN * (1 - 0.99 * 0.87**step)) for step in range(30)]
TRIALS = tuple(product((1, 4), PROBABILITIES))  # (moves in the arm, its probability)
FINE_TRIALS = tuple(product(range(1, 9), range(CERTAIN // 100, CERTAIN, CERTAIN // 100)))

CALL = "csr_aapcs, implicit-def $lr"
CONTROL = {
    False: [f"BL_pred &g, 14, $noreg, {CALL}", "BX_RET 14, $noreg"],
    True: [
        f"tBL 14, $noreg, &g, {CALL}",
        f"tBLXr 14, $noreg, $r0, {CALL}",
        "tBX_RET 14, $noreg",
        "tTAILJMPdND &g, 14, $noreg",
        "tTAILJMPd &g, 14, $noreg",
        "tBRIND $r0, 14, $noreg",
        "$r0 = tLDRpci %const.0, 14, $noreg",
        "$r0 = t2LDRpci %const.0, 14, $noreg",
    ],
}


def lines_to_time(is_thumb):
    lines = list(CONTROL[is_thumb])
    for row in rows_to_sample(is_thumb):
        if row.guard is Guard.ALLOWED and row.predicate_index is not None:
            longest = 7 if row.size == 2 else LONGEST_LIST
            lengths = range(1, longest + 1) if row.fields[-1].is_list else [0]
            lines += [sample(row, Random(0), list_length=length) for length in lengths]
    for length in range(LONGEST_LIST):
        popped = "".join(f"def $r{number}, " for number in range(length)) + "def $pc"
        lines.append(f"$sp = {'t2' * is_thumb}LDMIA_RET $sp, 14, $noreg, {popped}")
        lines += [f"tPOP_RET 14, $noreg, {popped}"] * (is_thumb and length <= 8)
    return lines


def triangle(name, line, moves, probability, is_thumb):
    prefix = "t2" * is_thumb
    arm = f"    $r12 = {prefix}MOVi 0, 14, $noreg, $noreg\n" * moves + f"    {line}\n" * bool(line)
    leaves = line and parse_operation(line).is_terminator
    constants = "constants:\n  - {id: 0, value: i32 1}\n" * ("%const" in line)
    return (
        f"---\nname: {name}\n{constants}body: |\n  bb.0:\n"
        f"    successors: %bb.1({probability}), %bb.2({CERTAIN - probability})\n"
        f"    {prefix}Bcc %bb.2, 0, $cpsr\n"
        f"  bb.1:\n    successors: {'' if leaves else '%bb.2'}\n{arm}"
        f"  bb.2:\n    INLINEASM &nop, 1\n    {'t' * is_thumb}BX_RET 14, $noreg\n"
    )


def converted(llc, cpu, cases, is_thumb):
    text = "".join(triangle(f"f{index}", *case, is_thumb) for index, case in enumerate(cases))
    triple = "thumbv7" if is_thumb else "armv7"
    command = [llc, "-x=mir", f"-mtriple={triple}", f"-mcpu={cpu}", "-run-pass=if-converter"]
    command += ["-simplify-mir", "-o", "-"]
    output = subprocess.run(command, input=text, text=True, capture_output=True, check=True).stdout
    return ["Bcc" not in body for body in re.split(r"\nbody:", output)[1:]]


@cache
def predicted(latency, extra, penalty, has_predictor, is_thumb, trials=TRIALS):
    timing = Timing(penalty, has_predictor, {})
    return [
        cycles_favour_predication([latency + moves], extra, probability, timing, is_thumb=is_thumb)
        for moves, probability in trials
    ]


def disagreement(first, second):
    return sum(a != b for a, b in zip(first, second, strict=True))


def measure(llc, cpu):
    modes = (
        [True]
        if cpu.startswith("cortex-m")
        else [False]
        if "jf" in cpu or "jz" in cpu
        else [False, True]
    )
    seen = converted(llc, cpu, [("", *trial) for trial in FINE_TRIALS], modes[0])
    penalty, has_predictor = min(
        product((10, *range(20)), (True, False)),
        key=lambda branch: disagreement(seen, predicted(0, 0, *branch, modes[0], FINE_TRIALS)),
    )
    costs = {}
    for is_thumb in modes:
        lines = [
            line
            for line in lines_to_time(is_thumb)
            if timing_key(parse_operation(line)) not in costs
        ]
        cases = [(line, *trial) for line in lines for trial in TRIALS]
        answers = converted(llc, cpu, cases, is_thumb)
        for index, line in enumerate(lines):
            seen = answers[index * len(TRIALS) : (index + 1) * len(TRIALS)]
            costs[timing_key(parse_operation(line))] = min(
                product(range(1, 70), (0, 1)),
                key=lambda cost: disagreement(
                    seen, predicted(*cost, penalty, has_predictor, is_thumb)
                ),
            )
    groups = {}
    for key, cost in sorted(costs.items(), key=lambda item: item[::-1]):
        if cost != (1, 0):
            groups.setdefault("{}+{}".format(*cost), []).append(key)
    by_cost = {cost: " ".join(keys) for cost, keys in groups.items()}
    return {"mispredict_penalty": penalty, "has_predictor": has_predictor, "costs": by_cost}


def main(llc):
    alike = {}
    with ProcessPoolExecutor() as pool:
        for cpu, timing in zip(CPUS, pool.map(partial(measure, llc), CPUS), strict=True):
            alike.setdefault(json.dumps(timing), []).append(cpu)
    timings = {" ".join(cpus): json.loads(timing) for timing, cpus in alike.items()}
    TIMINGS_FILE.write_text(json.dumps(timings, indent=1) + "\n")


if __name__ == "__main__":
    main(sys.argv[1])
