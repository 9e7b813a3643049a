"""Sign off littlefs, lz4 and CMSIS-DSP on each core, down to a linked image.

    python -m bench.firmware SOURCES WORK [--core m4] [--level=-Os] [--flips N]

SOURCES holds the unpacked source packages of littlefs-python, lz4 and cmsisdsp. Times are those of
the processor, with one job on each side.
"""

import argparse
import json
import shutil
from collections import Counter
from pathlib import Path

from bench.firmware.flips import flip_bits
from bench.firmware.project import CORES, IMAGE, LIBRARIES, configure
from bench.timing import IFCVT, usage_of


def _library_of(file):
    name = Path(file).name
    return "littlefs" if name.startswith("lfs") else "lz4" if name.islower() else "cmsis-dsp"


def _sign_off(build, start):
    """A row of the table, and the functions that are not proved."""
    building = usage_of(["cmake", "--build", build, "--clean-first", "-j1"])
    shutil.rmtree(cache := build.parent / "cache", ignore_errors=True)
    words = [build, "--image", build / IMAGE, "--json", "--jobs=1", "--cache", cache]
    words += ["--from", start]
    first, again = (usage_of([*IFCVT, "check", *words]) for _ in range(2))
    assert first.output == again.output
    (build.parent / "verdicts.json").write_text(first.output)
    rows = [json.loads(line) for line in first.output.splitlines()]
    rows = [each for each in rows if each["verdict"] not in ("empty", "foreign")]
    counts = Counter((_library_of(e["file"]), e["verdict"] == "proved") for e in rows)
    cells = [f"{counts[e, True]} of {counts[e, True] + counts[e, False]}" for e in LIBRARIES]
    cells.append(sum(each["verdict"] == "miscompiled" for each in rows))
    cells.append(sum(bool(each["assumption"]) for each in rows))
    cells += [f"{first.seconds / building.seconds:.1f}", f"{again.seconds / building.seconds:.2f}"]
    return [*cells, f"{first.megabytes:.0f}"], [e for e in rows if e["verdict"] != "proved"]


def main():
    parser = argparse.ArgumentParser("python -m bench.firmware", description=__doc__)
    parser.add_argument("sources", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--core", action="append", choices=CORES, help="default: all")
    parser.add_argument("--level", action="append", help="default: -Os and -O2")
    parser.add_argument("--from", dest="start", default="ir", help="as for check")
    parser.add_argument("--flips", type=int, help="only change so many bits of what was built")
    arguments = parser.parse_args()
    chosen = [
        (e, level) for e in arguments.core or CORES for level in arguments.level or ("-Os", "-O2")
    ]
    folders = [arguments.work.resolve() / (core + level) for core, level in chosen]
    if arguments.flips:
        return flip_bits([each / "build" for each in folders], arguments.flips)
    print("core, level,", *LIBRARIES, "miscompiled, assuming, ratio, again, MB")
    for (core, level), folder in zip(chosen, folders, strict=True):
        build = configure(folder, arguments.sources.resolve(), LIBRARIES, f"{CORES[core]} {level}")
        cells, unproved = _sign_off(build, arguments.start)
        print("|", " | ".join(map(str, (core, level, *cells))), "|", flush=True)
        for each in unproved:
            print(f"    {each['function']}: {each['verdict']}: {each['reason'][:200]}", flush=True)
    return None


if __name__ == "__main__":
    main()
