"""The fuzzer's throughput, against a script that builds and runs each function by itself."""

import json
import subprocess
import tempfile
import time
from pathlib import Path
from random import Random

from bench import native
from bench.scaling import generated
from bench.timing import IFCVT
from ifcvt.compilers.portable import standalone_text


def _fuzzing(folder, seconds=60):
    functions, random, began = generated(100), Random(0), time.perf_counter()
    for function in functions:
        flags = ["-x=mir", "-mtriple=armv7-linux-gnueabihf", "-start-before=if-converter"]
        try:
            executable = native.Executable(folder, flags, standalone_text([function]))
        except subprocess.CalledProcessError:
            continue
        executable.run(0, [native.random_word(random)] * 13, [0] * (native.DATA_SIZE // 4))
    baseline = len(functions) / (time.perf_counter() - began)
    words = [*f"fuzz --llc 22 --jobs 1 --json --seconds {seconds} --out".split(), folder / "found"]
    output = subprocess.run([*IFCVT, *words], capture_output=True, text=True).stdout
    rate = json.loads(output.splitlines()[-1])["per_second"]
    yield (
        "fuzz of llc-22, 1 job / a script",
        f"{rate / baseline:.0f}x ({rate:,} against {baseline:.0f} functions a second)",
    )


def measure(_corpus_folder, _pool):
    with tempfile.TemporaryDirectory() as name:
        yield from _fuzzing(Path(name))
