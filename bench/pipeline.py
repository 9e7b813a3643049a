"""The processor time of checking all passes from C with one job, against that of `clang -c`.

python -m bench.pipeline [--target t32] FILE.c ...
"""

import argparse
import json
import os
from collections import Counter
from pathlib import Path

from bench.timing import IFCVT, usage_of

# As in bench/make-corpus.
_TARGETS = {
    "a32": "--target=armv7a-linux-gnueabihf -marm -O2 -fno-pic",
    "t32": "--target=thumbv7a-linux-gnueabihf -mthumb -Os -fPIC",
    "m4": "--target=thumbv7em-linux-gnueabihf -mcpu=cortex-m4 -Oz -g -fno-pic",
}
_COMMON = "-w -isystem /usr/arm-linux-gnueabihf/include"


def _measure(source, flags):
    compiling = ["clang-22", *flags, "-c", source, "-o", os.devnull]
    theirs = min(usage_of(compiling).seconds for _ in range(2))
    words = [source, "--json", "--jobs=1", "--llc", "22", "--", *flags]
    ours, _, output, _ = usage_of([*IFCVT, "check", *words])
    rows = [json.loads(line) for line in output.splitlines()]
    counts = Counter(each["verdict"] for each in rows)
    counts["pass by pass"] = sum(len(each["steps"]) > 1 for each in rows)
    return counts + Counter(ours=ours, theirs=theirs)


def _row(title, counts):
    ours, theirs = counts["ours"], counts["theirs"]
    rest = ", ".join(f"{n} {name}" for name, n in counts.items() if name not in ("ours", "theirs"))
    return f"{title:24} {ours / theirs:5.1f}x ({ours:.1f} s against {theirs:.1f} s)  {rest}"


def main():
    parser = argparse.ArgumentParser("python -m bench.pipeline", description=__doc__)
    parser.add_argument("sources", nargs="+", type=Path)
    parser.add_argument("--target", action="append", choices=_TARGETS, help="default: all")
    arguments = parser.parse_args()
    for target in arguments.target or _TARGETS:
        flags, total = f"{_TARGETS[target]} {_COMMON}".split(), Counter()
        for source in arguments.sources:
            counts = _measure(str(source.resolve()), flags)
            print(_row(f"{target} {source.name}", counts), flush=True)
            total += counts
        print(_row(f"{target}, in all", total), flush=True)


if __name__ == "__main__":
    main()
