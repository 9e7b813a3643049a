"""Our conversion of GCC's branched assembly for stb_image, linked and run under qemu-arm."""

import re
import subprocess
from pathlib import Path

from bench.machine_code.libraries import GCC, GCC_FLAGS, made, run, source_of
from bench.timing import IFCVT

MODES = {"ARM": GCC_FLAGS["a32"], "Thumb-2": [*GCC_FLAGS["a32"], "-mthumb"]}
LIBRARY_FLAGS = ["-DSTBI_NO_THREAD_LOCALS", "-S"]
_BRANCH = re.compile(r"(?m)^\s+(b(eq|ne|[chlv]s|[cv]c|lo|mi|pl|hi|[gl][et])|cbn?z)\s")


def output_of(work, mode, library, seconds=60):
    """What the program prints with this assembly or object, and its status."""
    flags = MODES[mode]
    driver = made(
        work / f"images-{mode}.o", GCC, *flags, "-c", Path(__file__).with_name("images.c")
    )
    run(GCC, *flags, "--specs=rdimon.specs", driver, library, "-lm", "-o", work / "images")
    try:
        done = subprocess.run(["qemu-arm", work / "images"], capture_output=True, timeout=seconds)
    except subprocess.TimeoutExpired:
        return b"", None
    return done.stdout, done.returncode


def measure(work, _libraries):
    source = source_of(work, "stb_image")
    for mode, flags in MODES.items():
        branched = ["-fno-if-conversion", "-fno-if-conversion2", *LIBRARY_FLAGS]
        before = made(work / f"branched-{mode}.s", GCC, *flags, *branched, source)
        after, by_clang = work / f"converted-{mode}.s", work / f"converted-{mode}.o"
        command = [*IFCVT, "convert", before, "--cost", "none", "-o", after]
        left = subprocess.run(command, check=True, capture_output=True).stderr.count(b"left as it")
        run("clang-22", "--target=armv7a-none-eabihf", "-c", after, "-o", by_clang)
        expected = output_of(work, mode, before)
        assert expected[1] == 0 and len(set(expected[0].split())) > 100, expected
        agree = [output_of(work, mode, each) == expected for each in (after, by_clang)]
        old, new = (len(_BRANCH.findall(each.read_text())) for each in (before, after))
        yield f"{mode}: conditional branches", f"{old:,} -> {new:,}; {left} functions left alone"
        yield "  same output, assembled by GNU as and by clang", agree
