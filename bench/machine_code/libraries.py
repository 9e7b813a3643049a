"""The corpus's sources, and the ways in which they are compiled."""

import subprocess
from pathlib import Path

LIBRARIES = ("duktape", "stb_image", "stb_truetype", "stb_sprintf", "xxhash")
GCC = "arm-none-eabi-gcc"
GCC_FLAGS = {
    "a32": "-march=armv7-a+fp -mfloat-abi=hard -marm -O2".split(),
    "t32": "-march=armv7-a+fp -mfloat-abi=hard -mthumb -Os -fPIC".split(),
    "m4": "-mcpu=cortex-m4 -mfloat-abi=hard -mthumb -O2".split(),
}
CORES = {
    "m0plus": ["-mcpu=cortex-m0plus"],
    "m4": ["-mcpu=cortex-m4", "-mfloat-abi=hard"],
    "r5": ["-mcpu=cortex-r5", "-mfloat-abi=hard", "-marm"],
}
CLANG_FLAGS = {
    "a32": "--target=armv7a-linux-gnueabihf -marm -O2 -fno-pic".split(),
    "t32": "--target=thumbv7a-linux-gnueabihf -mthumb -Os -fPIC".split(),
    "m4": "--target=thumbv7em-linux-gnueabihf -mcpu=cortex-m4 -Oz -g -fno-pic".split(),
}
# GCC's conditional execution, and the later passes that would move and rename what it leaves alone.
WITHOUT, WITH = "-fno-if-conversion2", "-fif-conversion2"
SWITCHED_OFF = ("-fno-schedule-insns2", "-fno-cprop-registers", "-fno-rename-registers")
CLANG_HEADERS = ["-isystem", "/usr/arm-linux-gnueabihf/include"]


def run(*command, **options):
    return subprocess.run(
        list(map(str, command)), check=True, capture_output=True, **options
    ).stdout


def source_of(work, library):
    if library.endswith((".c", ".cpp")):
        return Path(library).resolve()
    if library == "duktape":
        text = '#include "/usr/share/duktape/duktape.c"\n'
    elif library == "xxhash":
        text = "#define XXH_STATIC_LINKING_ONLY\n#define XXH_IMPLEMENTATION\n"
        text += '#include "/usr/include/xxhash.h"\n'
    else:
        text = f"#include <string.h>\n#define {library.upper()}_IMPLEMENTATION\n"
        text += f'#include "/usr/include/stb/{library}.h"\n'
    path = work / f"{library}.c"
    path.write_text(text)
    return path


def made(output, *command):
    """By this command, unless an earlier run has left it."""
    if not output.exists():
        run(*command, "-w", "-o", output)
    return output
