"""Build a gallery case as a bare program, and run it under qemu-system-arm.

This owes nothing to our emulator. The case's `driver.c` calls what its `repro.c` or `repro.ll`
defines, and returns 0 from `main` if all is well. `python -m bench.whole_program CASE` shows what
happens with the case's switches, and with those that avoid the fault.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

TOOLS = ("clang-22", "llc-22", "ld.lld-22", "qemu-system-arm", "arm-none-eabi-gcc")
RIGHT, WRONG, FAULT, HANG = "is right", "gives a wrong result", "faults", "never ends"
_ENDINGS = {0: RIGHT, 42: WRONG, 43: FAULT}
_SECONDS = 20
_EXIT = """
    bl main
    cmp r0, #0;  it ne;  movne r0, #42;  b leave
    .type fault, %function
fault:
    mov r0, #43
leave:
    ldr r1, =status;  ldr r2, =0x20026;  {little_endian}
    str r2, [r1];  str r0, [r1, #4];  mov r0, #0x20;  {semihosting}
    .data
status: .word 0, 0
"""
_MICROCONTROLLER = """
    .section .vectors, "a"
    .word 0x20070000, _start
    .text
    .balign 1024
vectors:
    .rept 11
    .word fault
    .endr
    .word on_svc
    .weak on_svc
    .thumb_func
_start:
    ldr r0, =0xE000ED08;  ldr r1, =vectors;  str r1, [r0]
    ldr r0, =0xE000ED88;  ldr r1, =0xF00000;  str r1, [r0];  isb
""" + _EXIT.format(little_endian="", semihosting="bkpt 0xAB")
_APPLICATION_CORE = """
    .balign 32
vectors:
    .rept 8
    b fault
    .endr
_start:
    adr r0, vectors;  mcr p15, 0, r0, c12, c0, 0
    mov r0, #0xF00000;  mcr p15, 0, r0, c1, c0, 2;  isb;  mov r0, #1 << 30;  vmsr fpexc, r0
    ldr sp, =0x44000000
""" + _EXIT.format(little_endian="setend le", semihosting="svc 0x123456")
# The core, its start-up code, where the program goes, and the board.
_MACHINES = (
    ("cortex-a15", _APPLICATION_CORE, "-Ttext=0x40100000", "-M virt -cpu max"),
    (
        "cortex-m55",
        _MICROCONTROLLER,
        "--section-start=.vectors=0 -Ttext=0x400",
        "-M mps3-an547",
    ),
)


def _run(command, folder):
    options = {"cwd": folder, "stdin": subprocess.DEVNULL, "timeout": _SECONDS}
    return subprocess.run(command, capture_output=True, text=True, **options)


def _for_the_driver(compiler):
    """The same target, in words that a compiler of C takes."""
    if not compiler[0].startswith("llc"):
        return compiler
    triple = next(each for each in compiler if each.startswith("-mtriple="))
    cpu = [each for each in compiler if each.startswith("-mcpu=")]
    return ["clang-22", triple.replace("-mtriple", "--target"), *cpu, "-fno-pic"]


def ending(case, *more, release="22"):
    """Of the program, where the reproducer is compiled with these switches after its own."""
    case = Path(case).absolute()
    compiler = yaml.safe_load((case / "case.yaml").read_text())["compile"].split()
    source = next(each for each in (case / "repro.c", case / "repro.ll") if each.exists())
    core, start, places, board = _MACHINES[any("cortex-m" in each for each in compiler)]
    to_an_object = "-filetype=obj" if compiler[0].startswith("llc") else "-c"
    is_big_endian = any(re.search("armeb|big-endian", each) for each in compiler)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "start.s").write_text(".syntax unified\n.global _start\n" + start)
        under_test = [compiler[0].replace("22", release), *compiler[1:], *more, to_an_object]
        starting = ["clang-22", "--target=arm-none-eabi", f"-mcpu={core}", "-mfloat-abi=softfp"]
        linking = f"ld.lld-22 -N --image-base=0 {places} start.o driver.o repro.o".split()
        if "-a" in core:
            starting.append("-mfpu=neon")
        if is_big_endian:
            starting.append("-mbig-endian")
            linking.append("--be8")
        for command in (
            [*under_test, source, "-o", "repro.o"],
            [*_for_the_driver(compiler), "-O0", "-c", case / "driver.c"],
            [*starting, "-c", "start.s"],
            [*linking, "-o", "program"],
        ):
            done = _run(command, folder)
            assert done.returncode == 0, done.stderr
        # With `-icount`, a timer can interrupt at any instruction, and does so alike in each run.
        qemu = (
            f"qemu-system-arm {board} -icount 0 -nic none -nographic -semihosting -kernel program"
        )
        try:
            done = _run(qemu.split(), folder)
        except subprocess.TimeoutExpired:
            return HANG
    assert done.returncode in _ENDINGS, done.stderr
    return _ENDINGS[done.returncode]


def endings(case):
    """With the case's switches, and then with those of its `right_with` too, if it has any."""
    avoiding = yaml.safe_load(Path(case, "case.yaml").read_text()).get("right_with")
    return [ending(case), ending(case, *avoiding.split())] if avoiding else [ending(case)]


if __name__ == "__main__":
    for name in sys.argv[1:]:
        print(f"{name}: the program", "; with the switches of right_with it ".join(endings(name)))
