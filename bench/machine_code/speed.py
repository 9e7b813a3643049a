"""Judging GCC's two objects, against compiling one of them. Each is the least CPU time of two."""

from bench.machine_code.libraries import GCC, GCC_FLAGS, SWITCHED_OFF, WITH, WITHOUT, source_of
from bench.timing import IFCVT, usage_of


def measure(work, libraries):
    for target in ("a32", "m4"):
        for library in libraries:
            compiler = [
                GCC,
                *GCC_FLAGS[target],
                *SWITCHED_OFF,
                "-w",
                "-c",
                source_of(work, library),
            ]
            objects = [work / f"{library}-{target}{each}.o" for each in (WITHOUT, WITH)]
            pairs = zip((WITHOUT, WITH), objects, strict=True)
            theirs = min(
                usage_of([*compiler, choice, "-o", path]).seconds for choice, path in pairs
            )
            ours = min(usage_of([*IFCVT, "check", *objects, "-j1"]).seconds for _ in objects)
            yield (
                f"{library}, {target}",
                f"{ours / theirs:.2f}x ({ours:.2f} s against {theirs:.2f} s)",
            )
