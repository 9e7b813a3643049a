"""Mutants of a pass's correct output, each with one change, and whether the judge catches them.

    python -m bench.mutants prepare [CORPUS] FOLDER [--stage PASS] [--match REGEX]
    python -m bench.mutants judge FOLDER --differing [--sample N]

Whether a mutant differs is decided without our emulator or encoder. llc and lld build it, and
qemu-arm runs it on corner values, the function's own constants and pointers that overlap. Callees
log their arguments and memory, and write through their pointers. An input counts only if the
original ends, and agrees with its correct output at another address and with other garbage.

Left out are functions with position-independent addresses, system calls or IMPLICIT_DEF, those with
a frame that is realigned, of variable size or over 1 KiB, and those on which few inputs count.
"""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from bench.mutants import judging
from ifcvt.inputs.collector import spare_the_collector

parser = argparse.ArgumentParser("python -m bench.mutants")
phases = parser.add_subparsers(dest="phase", required=True)
making = phases.add_parser("prepare", help="make mutants, and store each with qemu's answer")
making.add_argument(
    "corpus", nargs="?", help="from bench/make-corpus; without one, for the other passes"
)
making.add_argument("--stage", action="append", default=[], help="of this pass, by llc's name")
making.add_argument("--match", default="", help="only the files or builds that this matches")
making.add_argument("--from-ir", type=int, metavar="N", help="so many, of selection and allocation")
testing = phases.add_parser("judge", help="judge them; exit 1 if one that differs is proved")
testing.add_argument("--sample", type=int, help="only so many, the same ones each time")
testing.add_argument("--seconds", type=float, help="report what is judged by then, as Ctrl-C does")
testing.add_argument("--differing", action="store_true", help="only those that differ under qemu")
testing.add_argument("--match", default="", help="only those with this in their file's path")
for each in (making, testing):
    each.add_argument("folder", type=Path)
    each.add_argument("-j", "--jobs", type=int)
arguments = parser.parse_args()
spare_the_collector()

if arguments.phase == "prepare":
    from bench.mutants.prepare import prepare, prepare_from_ir

    with ProcessPoolExecutor(arguments.jobs) as pool:
        counts = (
            prepare_from_ir(arguments.folder, arguments.from_ir)
            if arguments.from_ir
            else prepare(arguments.corpus, arguments.folder, pool, arguments.stage, arguments.match)
        )
        for title, count in sorted(counts.items()):
            print(f"{count:7,} {title}")
else:
    chosen = [
        each
        for each in judging.stored(arguments.folder)
        if arguments.match in each.after and (each.differs or not arguments.differing)
    ][: arguments.sample]
    answers = judging.judge_all(arguments.folder, chosen, arguments.jobs, arguments.seconds)
    print(*judging.report(arguments.folder, answers), sep="\n")
    print(f"\n{len(answers):,} of {len(chosen):,} were judged")
    sys.exit(any(each.differs and answer.column == "proved" for each, answer in answers.items()))
