"""A small firmware with start-up assembly, a linker script, newlib and C++, for either linker."""

import json
import shutil
import subprocess
from pathlib import Path

SOURCES = Path(__file__).with_name("application")
LINKERS = ("arm-none-eabi-ld", "ld.lld-22")
M4 = "-mcpu=cortex-m4 -mthumb"
_CLANG = "clang-22 --target=arm-none-eabi -isystem /usr/include/newlib -fshort-enums"
_FILES = ("startup.S", "main.c", "shapes.cpp", "area.cpp")


def compile_all(folder, commands):
    """`commands` has one for each source file, less the names. Returns the database."""
    entries = []
    for name, command in commands.items():
        words = [*command.split(), "-c", name, "-o", str(Path(name).with_suffix(".o"))]
        subprocess.run(words, cwd=folder, check=True)
        entries.append({"directory": str(Path(folder).resolve()), "file": name, "arguments": words})
    (database := Path(folder, "compile_commands.json")).write_text(json.dumps(entries))
    return database


def build(folder, core=M4, compiler=_CLANG):
    if not Path(folder, "main.c").exists():
        shutil.copytree(SOURCES, folder, dirs_exist_ok=True)
    command = f"{compiler} {core} -w -Os -ffunction-sections -fdata-sections"
    return compile_all(folder, dict.fromkeys(_FILES, command))


def link(folder, linker, core=M4, flags=("--gc-sections",)):
    """Returns the image."""

    def found(name):
        words = ["arm-none-eabi-gcc", *core.split(), f"-print-file-name={name}"]
        return subprocess.check_output(words, text=True).strip()

    objects = [str(Path(each).with_suffix(".o")) for each in _FILES]
    libraries = map(found, ("libstdc++.a", "libc.a", "libnosys.a", "libgcc.a"))
    image = Path(folder, f"{linker}.elf")
    words = [linker, "-Tfirmware.ld", "--target2=rel", *flags, found("crtbegin.o"), *objects]
    words += ["--start-group", *libraries, "--end-group", found("crtend.o"), "-o", image.name]
    done = subprocess.run(words, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return image
