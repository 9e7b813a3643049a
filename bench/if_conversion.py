"""Checking LLVM's if-converter, against compiling: `python -m bench.if_conversion CORPUS [ROUNDS]`.

Both are in processor time, and they take turns.
"""

import os
import sys
import tempfile
from pathlib import Path

from bench.speed import side_by_side
from bench.timing import IFCVT, usage_of


def main(corpus, rounds="3"):
    with tempfile.TemporaryDirectory() as folder:
        ir, before, after = side_by_side(corpus, Path(folder))
        checks, compiles = [], []
        for _ in range(int(rounds)):
            checks.append(usage_of([*IFCVT, "check", before, after, "--jobs", 1]))
            each_file = (
                usage_of(["llc-22", "-O2", each, "-o", os.devnull]) for each in ir.iterdir()
            )
            compiles.append(sum(each.seconds for each in each_file))
    ours, theirs = min(checks), min(compiles)
    print(*ours.output.splitlines()[-2:], sep="\n")
    print(f"{ours.seconds / theirs:.2f}x ({ours.seconds:.2f} s against {theirs:.2f} s)")


if __name__ == "__main__":
    main(*sys.argv[1:])
