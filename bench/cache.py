"""What a check of a build costs when nothing has changed, and when there are ten times the files.

python -m bench.cache [--files N] [BUILD ...]

Each BUILD is a folder that CMake has configured. With none, builds of many small files are made.
Times are those of the processor.
"""

import argparse
import tempfile
from pathlib import Path

from bench.timing import IFCVT, ratio, usage_of

_PROJECT = """\
cmake_minimum_required(VERSION 3.20)
set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
set(CMAKE_C_COMPILER clang-22)
set(CMAKE_C_FLAGS "--target=arm-none-eabi -mcpu=cortex-m4 -Os -g -isystem /usr/include/newlib")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
project(small C)
file(GLOB sources *.c)
add_library(small OBJECT ${sources})
"""
_SOURCE = """\
#include <stdint.h>
#include <string.h>
int32_t clamp{0}(int32_t value) {{ return value < -{0} ? -{0} : value > {0} ? {0} : value; }}
uint32_t sum{0}(uint8_t *bytes, size_t count) {{
  uint32_t sum = {0};
  for (size_t at = 0; at < count; at++) sum = bytes[at] & 1 ? sum * 31 + bytes[at] : sum ^ {0};
  memset(bytes, 0, count);
  return sum;
}}
"""


def _of_small_files(folder, count):
    folder.mkdir()
    (folder / "CMakeLists.txt").write_text(_PROJECT)
    for number in range(1, count + 1):
        (folder / f"f{number}.c").write_text(_SOURCE.format(number))
    usage_of(["cmake", "-S", folder, "-B", folder / "build", "-GNinja"])
    return folder / "build"


def _measure(build, cache, jobs):
    """Returns the cost of the first check."""
    check = [*IFCVT, "check", build / "compile_commands.json", "--cache", cache, "-j", jobs]
    rebuild = ["cmake", "--build", build, "--clean-first", "-j", jobs]
    built, first, again = map(usage_of, (rebuild, check, check))
    assert first.output == again.output and " proved" in first.output
    print(f"{build}: first check {ratio(first, built)}, {first.megabytes:.0f} MB")
    print(f"{build}: unchanged {again.seconds / built.seconds:.3f}x ({again.seconds:.3f} s)")
    return first


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("builds", nargs="*", type=Path)
    parser.add_argument("--files", type=int, default=500)
    parser.add_argument("--jobs", type=int, default=2)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        counts = () if arguments.builds else (arguments.files // 10, arguments.files)
        builds = arguments.builds or [_of_small_files(Path(name, str(n)), n) for n in counts]
        costs = [_measure(each, Path(name, "cache"), arguments.jobs) for each in builds]
    if counts:
        print(f"ten times the files: {ratio(costs[1], costs[0])}")


if __name__ == "__main__":
    main()
