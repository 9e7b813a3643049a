"""A CMake project of littlefs, lz4 and CMSIS-DSP, from their Python source packages."""

import subprocess
from pathlib import Path

_M = "--target=arm-none-eabi -mcpu=cortex-"
CORES = {
    "m0+": _M + "m0plus",
    "m4": _M + "m4 -mfloat-abi=hard",
    "m7": _M + "m7 -mfloat-abi=hard",
    "m33": _M + "m33 -mfloat-abi=hard -mcmse",
    "m55": _M + "m55 -mfloat-abi=hard",
    "m85": _M + "m85 -mfloat-abi=hard -mbranch-protection=standard",
    "r5": _M + "r5 -mfloat-abi=hard",
    "a7": _M + "a7 -mfloat-abi=hard -mfpu=neon-vfpv4 -DARM_MATH_NEON",
}
LIBRARIES = ("littlefs", "lz4", "cmsis-dsp")
IMAGE = "firmware.elf"
# Their NEON code needs a header that the package lacks, so the compiler vectorises them itself.
_NEED_MORE_FOR_NEON = ("Bayes", "Complex", "Distance", "FastMath", "SVM", "Statistics", "Support")

_PROJECT = """\
cmake_minimum_required(VERSION 3.20)
set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
set(CMAKE_C_COMPILER clang-22)
set(CMAKE_C_COMPILER_WORKS ON)
set(CMAKE_C_FLAGS "{flags} -w -ffunction-sections -isystem /usr/include/newlib")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_C_LINK_EXECUTABLE "{linker} -nostartfiles --specs=nosys.specs <OBJECTS> -lm -o <TARGET>")
project(firmware C)
add_executable({image} {sources})
target_include_directories({image} PRIVATE {includes})
target_compile_definitions({image} PRIVATE DISABLEFLOAT16)
"""


def _one(sources: Path, name: str) -> Path:
    return min(sources.rglob(name), key=lambda each: len(each.parts)).parent


def _files(library: str, sources: Path, folder: Path) -> list[Path]:
    if library == "littlefs":
        return sorted(_one(sources, "lfs.c").glob("lfs*.c"))
    if library == "lz4":
        return sorted(_one(sources, "lz4hc.c").glob("*.c"))
    # One file for each group of functions, as CMSIS-DSP's own build has it.
    files = []
    for group in sorted((_one(sources, "arm_math.h").parent / "Source").iterdir()):
        files.append(folder / f"{group.name}.c")
        lines = ["#undef ARM_MATH_NEON"] * group.name.startswith(_NEED_MORE_FOR_NEON)
        lines += [f'#include "{each}"' for each in sorted(group.glob("*.c"))]
        files[-1].write_text("\n".join(lines) + "\n")
    return files


def configure(folder: Path, sources: Path, libraries: list[str], flags: str) -> Path:
    """Returns the build folder."""
    folder.mkdir(parents=True, exist_ok=True)
    headers = _one(sources, "arm_math.h")
    includes = [Path(__file__).parent, headers, headers.parent / "PrivateInclude"]
    files = [each for library in libraries for each in _files(library, sources, folder)]
    listed = [" ".join(f'"{each}"' for each in paths) for paths in (files, includes)]
    # GCC's driver finds the libraries. It has none for the newest cores but the next best.
    core = [each for each in flags.split() if each.startswith(("-mcpu", "-mfloat", "-mfpu"))]
    linker = " ".join(["arm-none-eabi-gcc", *core]).replace("m85", "m55")
    text = _PROJECT.format(
        flags=flags, linker=linker, image=IMAGE, sources=listed[0], includes=listed[1]
    )
    (folder / "CMakeLists.txt").write_text(text)
    command = ["cmake", "-S", folder, "-B", folder / "build", "-GNinja"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return folder / "build"
