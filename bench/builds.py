"""The processor time of checking a build down to its objects, against that of the build.

    python -m bench.builds WORK FILE.c ... [--core m4] [--level=-Os] [--from ssa] [-- FLAG ...]

Each side has one job, and the check has no cache. The flags go to clang. With `--rotate`, each file
is built for one core at each level. With `--vectors`, only functions that have any are counted.
"""

import argparse
import json
import re
import subprocess
import sys
from collections import Counter
from itertools import product
from pathlib import Path

from bench.firmware.project import CORES
from bench.timing import IFCVT, usage_of

_FIVE = ("m0+", "m4", "m33", "m55", "a7")
_COMMON = "-w -ffunction-sections -isystem /usr/include/newlib"
_PASSING = ("proved", "unchanged")


def _built(folder, sources, flags):
    """Writes the objects and their database, and returns the time that the build takes."""
    folder.mkdir(parents=True, exist_ok=True)
    entries = [
        {
            "directory": str(folder),
            "file": str(source),
            "arguments": ["clang-22", *flags, "-c", str(source), "-o", str(folder / f"{at}.o")],
        }
        for at, source in enumerate(sources)
    ]
    (folder / "compile_commands.json").write_text(json.dumps(entries))
    return sum(min(usage_of(each["arguments"]).seconds for _ in range(2)) for each in entries)


def _with_vectors(source, flags):
    command = ["clang-22", *flags, "-S", "-emit-llvm", source, "-o-"]
    ir = subprocess.check_output(command, text=True)
    functions = re.finditer(r"(?ms)^define [^@]*@([\w.]+)\(.*?^}", ir)
    return {each[1] for each in functions if re.search(r"<\d+ x ", each[0])}


def _row(title, counts, megabytes):
    ours, theirs = counts["check"], counts["build"]
    return (
        f"{title:10} {ours / theirs:4.1f}x ({ours:.1f} s against {theirs:.1f} s), "
        f"{counts['proved']} of {counts['functions']} proved, {megabytes:.0f} MB"
    )


def main():
    words = sys.argv[1:]
    split = words.index("--") if "--" in words else len(words)
    parser = argparse.ArgumentParser("python -m bench.builds", description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("sources", nargs="+", type=Path)
    parser.add_argument("--core", action="append", choices=CORES, help="default: five of them")
    parser.add_argument("--level", action="append", help="default: -Os")
    parser.add_argument("--rotate", action="store_true")
    parser.add_argument("--vectors", action="store_true")
    parser.add_argument("--from", dest="start", help="as for check")
    arguments = parser.parse_args(words[:split])
    cores, levels = arguments.core or _FIVE, arguments.level or ("-Os",)
    options = ["--json", "--jobs=1", "--no-cache"]
    if arguments.start:
        options += ["--from", arguments.start]
    total, most_memory = Counter(), 0
    for (row, level), (column, core) in product(enumerate(levels), enumerate(cores)):
        sources = [each.resolve() for each in arguments.sources]
        if arguments.rotate:
            sources = sources[(row + column) % len(cores) :: len(cores)]
        folder = arguments.work.resolve() / (core + level)
        flags = [*words[split + 1 :], *f"{CORES[core]} {level} {_COMMON}".split()]
        counts = Counter(build=_built(folder, sources, flags))
        usage = usage_of([*IFCVT, "check", folder, *options])
        counts["check"], megabytes, output = usage.seconds, usage.megabytes, usage.output
        rows = [each for each in map(json.loads, output.splitlines()) if each["verdict"] != "empty"]
        if arguments.vectors:
            names = set().union(*(_with_vectors(each, flags) for each in sources))
            rows = [each for each in rows if each["function"] in names]
        unproved = [each for each in rows if each["verdict"] not in _PASSING]
        counts.update(functions=len(rows), proved=len(rows) - len(unproved))
        print(_row(f"{core} {level}", counts, megabytes), flush=True)
        for each in unproved:
            print(
                f"    {each['function'] or each['file']}: {each['verdict']}: {each['reason']:.150}"
            )
        total, most_memory = total + counts, max(most_memory, megabytes)
    print(_row("in all", total, most_memory))


if __name__ == "__main__":
    main()
