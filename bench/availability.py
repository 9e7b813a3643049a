"""Which instructions each core has, and which operands are unpredictable, against llvm-mc.

python -m bench.availability [LLVM-MC] [LLC]
"""

import re
import subprocess
import sys
from itertools import combinations
from random import Random
from tempfile import TemporaryDirectory

from backend.mir.target import Target
from bench.mve import every_row
from bench.samples import line_for, rows_to_sample, sample_values

# Each with all the options that it can be built with.
CORES = {
    "arm7tdmi": ("v4t", ""),
    "arm926ej-s": ("v5te", "+vfp2"),
    "arm1176jzf-s": ("v6kz", ""),
    "arm1156t2f-s": ("v6t2", ""),
    "cortex-m0": ("v6m", ""),
    "cortex-m3": ("v7m", ""),
    "cortex-m4": ("v7em", ""),
    "cortex-m7": ("v7em", ""),
    "cortex-m23": ("v8m.base", "+8msecext"),
    "cortex-m33": ("v8m.main", "+8msecext"),
    "cortex-m55": ("v8.1m.main", "+8msecext,+pacbti"),
    "cortex-r5": ("v7r", ""),
    "cortex-a9": ("v7a", "+neon"),
    "cortex-a7": ("v7a", "+neon"),
    "cortex-a55": ("v8.2a", "+fullfp16"),
}
_WITH_EVERYTHING = [("armv8a", "cortex-a55"), ("thumbv8a", "cortex-a55")]
_WITH_EVERYTHING += [("thumbv8.1m.main", "cortex-m55")]


def refused(llvm_mc, texts, triple, cpu, features):
    """The indices of the texts that it does not assemble."""
    command = [llvm_mc, f"-triple={triple}", f"-mcpu={cpu}", f"-mattr={features}", "-o", "-"]
    done = subprocess.run(command, input="\n".join(texts), text=True, capture_output=True)
    return {int(each) - 1 for each in re.findall(r"(?m)^<stdin>:(\d+):\d+: error", done.stderr)}


def _refused_by_gnu(texts, cpu, is_thumb):
    """Before ARMv6, llvm-mc takes much that no core has."""
    lines = [f".syntax unified; {'.thumb' if is_thumb else '.arm'}", *texts, ""]
    with TemporaryDirectory() as folder:
        command = ["arm-none-eabi-as", f"-mcpu={cpu}", "-o", f"{folder}/out.o"]
        done = subprocess.run(command, input="\n".join(lines), text=True, capture_output=True)
    found = (int(each) - 2 for each in re.findall(r"(?m)^[^:]*:(\d+): Error", done.stderr))
    return {at for at in found if texts[at][0] != "v"}


def _text(row, values):
    sets_flags = row.sets_flags_outside_it
    return row.text(values, sets_flags=sets_flags, for_assembler=True)


def disagreements(llvm_mc, cores=CORES):
    """By core and state: what only we say that it lacks, what only llvm-mc does, and how many."""
    random = Random(0)
    for is_thumb in (False, True):
        rows = rows_to_sample(is_thumb, with_all_neon=True)
        cases = [(row, sample_values(row, random)) for row in rows if row.name != "MQPRCopy"]
        texts = [_text(*each) for each in cases]
        for cpu in cores:
            version, features = CORES[cpu]
            if "m" in version and not is_thumb:
                continue
            triple = f"{'thumb' if is_thumb else 'arm'}{version}-none-eabi"
            lacking = Target(triple, cpu).lacking
            ours = {at for at, (row, values) in enumerate(cases) if row.needs_for(values) & lacking}
            theirs = refused(llvm_mc, texts, triple, cpu, features)
            unshown = ours - theirs - _refused_by_gnu(texts, cpu, is_thumb)
            if "1m" in version:  # where much of NEON's text is MVE's too
                unshown = {at for at in unshown if not re.search(r"\bq\d", texts[at])}
            only_ours, only_theirs = (
                [cases[at][0].name for at in sorted(each)] for each in (unshown, theirs - ours)
            )
            yield f"{cpu} {triple}", only_ours, only_theirs, len(theirs)


def _with_shared_registers(row, random):
    """Operands of which two, that an assembler may want apart, are one register."""
    values = sample_values(row, random)
    named = [at for at, each in enumerate(values) if re.fullmatch(r"[rq]\d+", str(each))]
    for first, second in combinations(named, 2):
        for kept, lost in ((first, second), (second, first)):
            if values[kept][0] == values[lost][0] and values[kept] != values[lost]:
                yield [values[kept] if each == values[lost] else each for each in values]


def unpredictable(llvm_mc, llc):
    """The opcodes that llvm-mc refuses with shared registers that we take, and how many we take."""
    random, missed, total = Random(0), set(), 0
    for triple, cpu in _WITH_EVERYTHING:
        is_mve = cpu == "cortex-m55"
        rows = every_row() if is_mve else rows_to_sample("thumb" in triple)
        plain = [(row, sample_values(row, random)) for row in rows]
        shared = ((row, each) for row in rows for each in _with_shared_registers(row, random))
        cases = plain + [(row, each) for row, each in shared if not row.operand_problem(each)]
        if is_mve:
            texts = _printed(llc, [line_for(*each) for each in cases], triple, cpu)
        else:
            texts = [_text(*each) for each in cases]
        wrong = refused(llvm_mc, texts, triple, cpu, "")
        absent = set() if is_mve else {cases[at][0] for at in wrong if at < len(plain)}
        missed |= {cases[at][0].name for at in wrong if cases[at][0] not in absent}
        total += len(cases) - len(plain)
    return sorted(missed), total


def _printed(llc, lines, triple, cpu):
    """MVE's rows have no text of their own."""
    blocks = "".join(f"  bb.{number}:\n    {line}\n" for number, line in enumerate(lines))
    command = [llc, "-x=mir", f"-mtriple={triple}", f"-mcpu={cpu}", "-o", "-"]
    command += ["-start-after=arm-low-overhead-loops"]
    done = subprocess.run(
        command, input=f"name: f\nbody: |\n{blocks}", text=True, capture_output=True
    )
    assert done.returncode == 0, done.stderr[-2000:]
    _, *found = re.split(r"(?m)^(?:@ %bb\.\d+|\.LBB0_\d+):.*\n", done.stdout)
    return [each.partition("\n")[0] for each in found]


def main(llvm_mc="llvm-mc-22", llc="llc-22"):
    for core, only_ours, only_theirs, total in disagreements(llvm_mc):
        print(f"{core}: llvm-mc refuses {total}; only we: {only_ours}; only it: {only_theirs}")
    missed, total = unpredictable(llvm_mc, llc)
    print(f"we take {total} with shared registers; llvm-mc refuses some of: {missed}")


if __name__ == "__main__":
    main(*sys.argv[1:])
