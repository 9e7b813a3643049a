"""Ask qemu-arm which mutants differ from their originals, a few thousand in one run."""

import os
import subprocess
from pathlib import Path

from bench.soundness.assembly import address_of, runnable
from bench.soundness.model import SYMBOLS

TOOLS = ("clang-22", "ld.lld-22", "qemu-arm")
# In the order of harness.c.
DIFFERENCES = ("", "crashes", "never ends", "calls", "memory", "results", "saved registers")
_CLANG = ("clang-22", "--target=armv7a-linux-gnueabi", "-mfloat-abi=soft", "-nostdlib")


class Oracle:
    def __init__(self, folder: Path):
        self._folder = folder
        folder.chmod(0o755)
        sources = [Path(__file__).with_name(each) for each in ("entry.s", "harness.c")]
        flags = ["-O1", "-w", "-ffreestanding", "-fno-pic", "-c"]
        subprocess.run([*_CLANG, *flags, *sources], check=True, cwd=folder)

    def _run(self, text):
        (self._folder / "functions.s").write_text(text)
        subprocess.run([*_CLANG, "-w", "-c", "functions.s"], check=True, cwd=self._folder)
        linking = ["ld.lld-22", "--threads=1", "--image-base=0x58000000", "-z", "separate-code"]
        objects = ["entry.o", "harness.o", "functions.o"]
        subprocess.run([*linking, *objects, "-o", "program"], check=True, cwd=self._folder)
        # A mutant may jump anywhere, even to a system call, so it does not get root's rights.
        user = "nobody" if os.geteuid() == 0 else None
        command = ["qemu-arm", "-cpu", "cortex-a15", "program"]
        try:
            return subprocess.run(
                command, input=b"", capture_output=True, timeout=30, user=user, cwd=self._folder
            ).stdout
        except subprocess.TimeoutExpired:  # a mutant has wrecked the harness's watchdog
            return b""

    def differences(self, families):
        """Each family is an original and its variants. This gives how each variant differs, with ""
        if no input shows that it does, or None for the family if no input decides anything.
        """
        code, table = [], []
        for family in families:
            for function in family:
                name, frame = f"f{len(table)}", function.frame
                code.append(runnable(function, name))
                words = [name, int(function is family[0]), function.results, frame.incoming]
                words += [frame.kept, *(address_of(each, function) for each in SYMBOLS)]
                table.append(f".word {', '.join(map(str, words))}")
        lines = [".syntax unified", ".arch armv7-a", ".fpu neon", *code, ".section .rodata"]
        lines += [".balign 4", ".global functions, function_count", "functions:", *table]
        report = self._run("\n".join([*lines, "function_count:", f".word {len(table)}", ""]))
        if len(report) != len(table):  # a mutant has wrecked the harness
            return [None] * len(families)
        answers, found = iter(report), []
        for family in families:
            deciding, *bytes_of_variants = (next(answers) for _ in family)
            found.append([DIFFERENCES[each] for each in bytes_of_variants] if deciding else None)
        return found
