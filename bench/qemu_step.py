"""One Thumb instruction on qemu-arm, which is newer than unicorn and has half precision.

A small program reads a state and an instruction, runs it, and writes the state back. It handles
`r0` to `r11`, `s0` to `s31` and the status registers, and no memory.
"""

import struct
import subprocess
from pathlib import Path

from bench.one_instruction import CORE, Outcome, status_words, with_status

_NAMES = (*CORE[:12], *(f"s{number}" for number in range(32)))
_STATE = struct.Struct(f"<2I{len(_NAMES)}I")
_NOP = bytes.fromhex("00bf")
_PROGRAM = f"""
    .syntax unified
    .section .work, "awx"
    .global _start
    .thumb_func
_start:
    movs r0, #0;  ldr r1, =instruction;  movs r2, #4;  movs r7, #3;  svc #0
    cbnz r0, 1f
    movs r7, #1;  svc #0
1:  movs r0, #0;  ldr r1, =state;  movs r2, #{_STATE.size};  svc #0
    mov r12, r1
    ldm r12!, {{r0, r1}};  msr apsr_nzcvqg, r0;  vmsr fpscr, r1
    ldm r12!, {{r0-r11}};  vldm r12, {{s0-s31}}
instruction:
    nop.w
    vstm r12, {{s0-s31}};  stmdb r12!, {{r0-r11}}
    mrs r0, apsr;  vmrs r1, fpscr;  stmdb r12!, {{r0, r1}}
    movs r0, #1;  mov r1, r12;  movs r2, #{_STATE.size};  movs r7, #4;  svc #0
    b _start
    .bss
state:
    .space {_STATE.size}
"""


class Qemu:
    """Like `one_instruction.Unicorn`. An instruction that faults is an error."""

    def __init__(self, folder):
        source, program = Path(folder, "step.s"), Path(folder, "step")
        source.write_text(_PROGRAM)
        target = ["--target=thumbv8a-none-eabihf", "-mfpu=neon-fp-armv8"]
        link = ["-nostdlib", "-fuse-ld=lld"]
        subprocess.run(["clang-22", *target, *link, source, "-o", program], check=True)
        command = ["qemu-arm", "-cpu", "max", program]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def run(self, code, state, *, is_thumb):
        assert is_thumb
        given = _STATE.pack(*status_words(state.words), *[state.words[name] for name in _NAMES])
        self.process.stdin.write((code + _NOP)[:4] + given)
        self.process.stdin.flush()
        apsr, fpscr, *words = _STATE.unpack(self.process.stdout.read(_STATE.size))
        seen = state.words | dict(zip(_NAMES, words, strict=True))
        return Outcome(with_status(seen, apsr, fpscr), {}, 0)

    def close(self):
        self.process.communicate()
