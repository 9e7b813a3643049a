"""The processor time of checking a build down to its objects, against that of the build.

    python -m bench.builds WORK FILE.c ... [--core m4] [--level=-Os] [--from ssa] [-- FLAG ...]

Each side has one job, and the check has no cache. The flags go to clang. With `--rotate`, each file
is built for one core at each level. With `--vectors`, only functions that have any are counted.
With `--together`, all the builds are then checked again as one.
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
_DATABASE = "compile_commands.json"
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
    (folder / _DATABASE).write_text(json.dumps(entries))
    return _time_of(entries)


def _time_of(entries):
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


def _checked(title, folder, counts, options, names=None):
    """Adds to the counts, prints them, and returns the most memory that a process took."""
    usage = usage_of([*IFCVT, "check", folder, *options])
    rows = [e for e in map(json.loads, usage.output.splitlines()) if e["verdict"] != "empty"]
    rows = [each for each in rows if names is None or each["function"] in names]
    unproved = [each for each in rows if each["verdict"] not in _PASSING]
    counts.update(check=usage.seconds, functions=len(rows), proved=len(rows) - len(unproved))
    print(_row(title, counts, usage.megabytes), flush=True)
    for each in unproved:
        print(f"    {each['function'] or each['file']}: {each['verdict']}: {each['reason']:.150}")
    return usage.megabytes


def _as_one_build(folder, parts):
    databases = (json.loads((each / _DATABASE).read_text()) for each in parts)
    entries = [each for database in databases for each in database]
    (folder / _DATABASE).write_text(json.dumps(entries))
    return _time_of(entries)


def main():
    words = sys.argv[1:]
    split = words.index("--") if "--" in words else len(words)
    parser = argparse.ArgumentParser("python -m bench.builds", description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("sources", nargs="+", type=Path)
    parser.add_argument("--core", action="append", choices=CORES, help="default: five of them")
    parser.add_argument("--level", action="append", help="default: -Os")
    parser.add_argument("--rotate", action="store_true")
    parser.add_argument("--together", action="store_true")
    parser.add_argument("--vectors", action="store_true")
    parser.add_argument("--from", dest="start", help="as for check")
    arguments = parser.parse_args(words[:split])
    cores, levels = arguments.core or _FIVE, arguments.level or ("-Os",)
    options = ["--json", "--jobs=1", "--no-cache"]
    if arguments.start:
        options += ["--from", arguments.start]
    total, most_memory, folders = Counter(), 0, []
    for (row, level), (column, core) in product(enumerate(levels), enumerate(cores)):
        sources = [each.resolve() for each in arguments.sources]
        if arguments.rotate:
            sources = sources[(row + column) % len(cores) :: len(cores)]
        folders.append(folder := arguments.work.resolve() / (core + level))
        flags = [*words[split + 1 :], *f"{CORES[core]} {level} {_COMMON}".split()]
        counts, names = Counter(build=_built(folder, sources, flags)), None
        if arguments.vectors:
            names = set().union(*(_with_vectors(each, flags) for each in sources))
        megabytes = _checked(f"{core} {level}", folder, counts, options, names)
        total, most_memory = total + counts, max(most_memory, megabytes)
    print(_row("in all", total, most_memory))
    if arguments.together:
        counts = Counter(build=_as_one_build(arguments.work, folders))
        _checked("together", arguments.work, counts, options)


if __name__ == "__main__":
    main()
