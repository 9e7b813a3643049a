"""The share of functions that are proved from IR, and the processor time against `clang -c`.

python -m bench.from_ir [--core m4] [--level O2] FILE.c ...
"""

import argparse
import json
import os
import re
from collections import Counter
from pathlib import Path

from bench.timing import IFCVT, usage_of

_CORES = {
    "m0": "--target=arm-none-eabi -mcpu=cortex-m0plus -isystem /usr/include/newlib",
    "m4": "--target=arm-none-eabi -mcpu=cortex-m4 -mfloat-abi=hard -isystem /usr/include/newlib",
    "a7": "--target=armv7a-linux-gnueabihf -marm -isystem /usr/arm-linux-gnueabihf/include",
}
_LEVELS = ("O0", "Os", "O2")
_WITHOUT_VECTORS = "-w -fno-vectorize -fno-slp-vectorize"


def _measure(source, flags, reasons):
    theirs = usage_of(["clang-22", *flags, "-c", source, "-o", os.devnull]).seconds
    words = [source, "--json", "--jobs=1", "--llc", "22", "--from", "ir", "--", *flags]
    ours = usage_of([*IFCVT, "check", *words])
    rows = [json.loads(line) for line in ours.output.splitlines()]
    for each in rows:
        if each["verdict"] != "proved":
            reason = re.sub(r"\b(bb\.)?\d+\b", "N", each["reason"])
            reasons.setdefault(f"{each['verdict']}: {reason}", []).append(each["function"])
    return Counter(each["verdict"] for each in rows), Counter(ours=ours.seconds, theirs=theirs)


def _row(title, verdicts, times):
    ours, theirs = times["ours"], times["theirs"]
    share = f"{verdicts['proved']} of {verdicts.total()} proved"
    cost = f"{ours / theirs:.1f}x ({ours:.1f} s against {theirs:.1f} s)"
    return f"{title:28} {share}, {verdicts['miscompiled']} miscompiled, {cost}"


def main():
    parser = argparse.ArgumentParser("python -m bench.from_ir", description=__doc__)
    parser.add_argument("sources", nargs="+", type=Path)
    parser.add_argument("--core", action="append", choices=_CORES, help="default: all")
    parser.add_argument("--level", action="append", choices=_LEVELS, help="default: all")
    arguments = parser.parse_args()
    reasons = {}
    for core in arguments.core or _CORES:
        for level in arguments.level or _LEVELS:
            flags = f"{_CORES[core]} -{level} {_WITHOUT_VECTORS}".split()
            verdicts, times = Counter(), Counter()
            for source in arguments.sources:
                measured = _measure(str(source.resolve()), flags, reasons)
                print(_row(f"{core} -{level} {source.name}", *measured), flush=True)
                verdicts, times = verdicts + measured[0], times + measured[1]
            print(_row(f"{core} -{level}, in all", verdicts, times), flush=True)
    for reason, names in sorted(reasons.items(), key=lambda each: -len(each[1])):
        print(f"{len(names):4} {reason} ({', '.join(names[:3])})")


if __name__ == "__main__":
    main()
