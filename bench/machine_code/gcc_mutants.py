"""Mutants of any instruction in GCC's assembly, judged against its RTL. qemu-arm says which differ.

They reach the object through an assembler that swaps its input, so all else is as in a check.
"""

import re
import shlex
from collections import Counter
from random import Random

from bench.machine_code.libraries import CORES, GCC, run, source_of
from bench.machine_code.mutants import FUNCTION, SHIMS, Subject, assembles
from bench.mutants import qemu
from bench.mutants.prepare import LARGEST
from bench.mutants.standalone import UnsuitableError
from emulator.judge import judge
from emulator.verdict import Settings
from ifcvt.compilers.gcc import GccJob, find_gcc
from ifcvt.driver.gcc import end_to_end
from ifcvt.inputs.machine_code import MachineFile

_MUTANTS_EACH = 6
_INSTRUCTION = re.compile(r"\t(?!it)[a-z]")
_OTHERS = "add sub, and orr, eor orr, lsl lsr, asr lsr, ldrb ldrsb, ldrh ldrb, strb strh, uxt sxt"
_OTHERS += ", vadd vsub, vmul vadd, beq bne, blt ble, bgt bge, bhi bcs, bcc bls, blt bcc, bgt bhi"


def _changes(line):
    """Another number, register, operation or condition; or no effect."""
    code, at, note = line.partition("\t@")
    yield re.sub(r"#(\d+)", lambda each: f"#{int(each[1]) + 1}", code, count=1) + at + note
    yield re.sub(r"#(\d+)", lambda each: f"#{int(each[1]) + 4}", code, count=1) + at + note
    yield (
        re.sub(r"(.*)\b([rsd])([0-7])\b", lambda e: f"{e[1]}{e[2]}{int(e[3]) ^ 1}", code)
        + at
        + note
    )
    yield re.sub(r"\t([rsd])([0-7])\b", lambda e: f"\t{e[1]}{int(e[2]) ^ 1}", code) + at + note
    yield "\tnop"
    for pair in map(str.split, _OTHERS.split(",")):
        yield from (line.replace(f"\t{old}", f"\t{new}", 1) for old, new in (pair, pair[::-1]))


def _mutants(body, random):
    lines = body.split("\n")
    sites = [at for at, line in enumerate(lines) if _INSTRUCTION.match(line)]
    for at in random.sample(sites, min(_MUTANTS_EACH, len(sites))):
        choices = [[each, lines[at + 1]] for each in _changes(lines[at]) if each != lines[at]]
        choices += [[lines[at + 1], lines[at]]] if at + 1 in sites else []
        yield "\n".join([*lines[:at], *random.choice(choices), *lines[at + 2 :]])


def _differing(work, harness, core, name, body, signatures):
    random, subject, code = Random(name), Subject(core != "r5", signatures), work / "code.o"

    def fits_its_core(text):
        heading = ".cpu cortex-m0plus" if core == "m0plus" else ".cpu cortex-a7"
        return assembles(subject.text("f", text).replace(".cpu cortex-a7", heading), code)

    try:
        mutants = list(filter(fits_its_core, _mutants(body, random)))
        text = subject.object_text([body, body, *mutants], random.getrandbits(32))
        answers = mutants and assembles(text, code) and qemu.answers(harness, code, len(mutants))
    except UnsuitableError:
        return []
    return [each for each, answer in zip(mutants, answers or (), strict=False) if answer]


def _job_that_assembles(work, text, arguments):
    (work / "mutated.s").write_text(text)
    swap = f'for a; do case $a in *.s) cp {shlex.quote(str(work))}/mutated.s "$a";; esac; done'
    (work / "as").write_text(f'#!/bin/sh\n{swap}\nexec arm-none-eabi-as "$@"\n')
    (work / "as").chmod(0o755)
    return GccJob(find_gcc(GCC), [f"-B{work}", *arguments], arguments[-1], 600)


def _verdicts(work, harness, core, arguments):
    text = run(GCC, *arguments, "-dp", "-S", "-o", "-").decode()
    run(GCC, *arguments, "-g", "-c", "-o", work / "described.o")
    described = MachineFile((work / "described.o").read_bytes(), "f").functions()
    bodies, mutants = dict(FUNCTION.findall(text)), {}
    for name in sorted(bodies.keys() & described.keys()):
        if len(re.findall(r"(?m)^\t[a-z]", bodies[name])) <= LARGEST:
            stated = described[name].stated_signatures()
            if "" in stated and stated[""].results is not None:
                mutants[name] = _differing(work, harness, core, name, bodies[name], stated)
    for turn in range(max(map(len, mutants.values()), default=0)):
        chosen = {name: each[turn] for name, each in mutants.items() if each[turn:]}
        # The harness lets a callee do all that the convention allows, and so must the judge.
        mutated = text + "".join(f".weak {each}\n" for each in bodies)
        for name, body in chosen.items():
            mutated = mutated.replace(f"\n{name}:\n{bodies[name]}", f"\n{name}:\n{body}")
        job = _job_that_assembles(work, mutated, arguments)
        histories = end_to_end(job, job.allocation())
        for name, body in chosen.items():
            (step,) = histories[name]
            found = judge(step.before.read(), step.after.read(), Settings(shrinks=False))
            yield name, set(bodies[name].split("\n")) ^ set(body.split("\n")), found


def measure(work, libraries):
    folder, counts = work / "gcc-mutants", Counter()
    folder.mkdir(exist_ok=True)
    harness = qemu.build_harness(work)
    for (core, flags), level in zip(CORES.items(), ("-Os", "-O2", "-Os"), strict=True):
        for library in libraries:
            arguments = [*flags, level, "-w", "-fno-ipa-ra", *SHIMS, str(source_of(work, library))]
            for name, changed, found in _verdicts(folder, harness, core, arguments):
                counts[str(found.verdict)] += 1
                if found.verdict != "miscompiled":
                    yield f"  {core}, {name}: {changed}", f"{found.verdict}: {found.reason}"
    yield from ((f"mutants that differ: {verdict}", n) for verdict, n in counts.items())
