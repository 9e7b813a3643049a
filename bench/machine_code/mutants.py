"""Mutants of GCC's conditional execution. qemu-arm says which of them change a program's output."""

import re
import subprocess
from collections import Counter
from random import Random

from bench.machine_code.converting import LIBRARY_FLAGS, MODES, output_of
from bench.machine_code.libraries import GCC, made, source_of
from emulator.judge import judge
from emulator.verdict import Settings
from ifcvt.compilers.gcc import SWITCHED_OFF, WITH, WITHOUT
from ifcvt.inputs.machine_code import MachineFile
from isa.conditions import NAMES

_LARGEST_SMALL = 150  # instructions, as for the mutants of MIR
_MUTANTS = {"small": 40, "large": 8}  # for each mode
_PREDICATED = re.compile(
    r"\t(?!b|it|teq|v?mls|lsls|movs\t|[as][db]cs|muls)\w+?(eq|ne|c[sc]|mi|pl|hi|ls|[gl][et])\t"
)


def _mutated(line, random, is_thumb):
    """With another number, register or condition; or with no effect."""
    condition = _PREDICATED.match(line)
    head, operands = line[: condition.end()], line[condition.end() :]
    changes = [
        head + re.sub(r"#(\d+)", lambda each: f"#{int(each[1]) + 1}", operands, count=1),
        head + re.sub(r"(.*)\br([0-7])\b", lambda e: f"{e[1]}r{int(e[2]) ^ 1}", operands, count=1),
        f"\tmov{condition[1]}\tr8, r8",
    ]
    if not is_thumb:
        changes.append(f"{head[:-3]}{random.choice(NAMES)}\t{operands}")
    return random.choice([each for each in changes if each != line])


def measure(work, _libraries):
    source = source_of(work, "stb_image")
    for mode, flags in MODES.items():
        before, after = (
            made(work / f"{mode}{each}.s", GCC, *flags, *SWITCHED_OFF, each, *LIBRARY_FLAGS, source)
            for each in (WITHOUT, WITH)
        )
        originals = MachineFile(before.read_bytes(), "before").functions()
        expected, random = output_of(work, mode, after), Random(mode)
        lines = after.read_text().split("\n")
        sites = [at for at, line in enumerate(lines) if _PREDICATED.match(line)]
        verdicts = Counter()
        owners = {at: next(e[:-1] for e in lines[at::-1] if e[:-1] in originals) for at in sites}
        counts = {
            name: len(list(originals[name].read().instructions())) for name in set(owners.values())
        }
        sizes = {at: "small" if counts[owners[at]] <= _LARGEST_SMALL else "large" for at in sites}
        chosen = [
            at
            for size, count in _MUTANTS.items()
            for at in random.choices([each for each in sites if sizes[each] == size], k=count)
        ]
        for at in chosen:
            changed = _mutated(lines[at], random, mode != "ARM")
            (path := work / "mutant.s").write_text(
                "\n".join([*lines[:at], changed, *lines[at + 1 :]])
            )
            try:
                differs = output_of(work, mode, path, seconds=5) != expected
            except subprocess.CalledProcessError:
                continue  # the assembler refuses it
            name = owners[at]
            original = originals[name].read()
            mutant = MachineFile(path.read_bytes(), "mutant").functions()[name].read(original)
            judgement = judge(original, mutant, Settings(shrinks=False))
            verdicts[
                sizes[at], "differs" if differs else "shows nothing", str(judgement.verdict)
            ] += 1
            if not judgement.kind:
                yield (
                    f"  {name}: {lines[at].split()} -> {changed.split()}",
                    f"{differs} {judgement.verdict} {judgement.reason}",
                )
        yield f"{mode}: mutants by qemu's answer and our verdict", dict(verdicts)
