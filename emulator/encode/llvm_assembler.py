"""Single instructions to bytes, by `llvm-mc` or by the assembler inside clang."""

import os
import re
import subprocess
from collections.abc import Collection
from functools import cache

from backend.llvm_programs import paths_of

_SECONDS = 60
# No one architecture has every instruction. Each is asked for what those before it refuse.
_ARCHITECTURES = {
    "v8.3a": "+crypto,+crc,+dotprod,+fullfp16,+sb",
    "v7ve": "+neon,+vfp4",
    "v8.1m.main": "+mve.fp,+fp-armv8d16,+8msecext,+pacbti",
}
_ONE_INSTRUCTION = re.compile(r"[a-z][\w.]*(?: [\w ,.#:!^+\-\[\]{}]*)?", re.ASCII)
_ENCODING = re.compile(r"^line(\d+):\n.*@ encoding: \[((?:0x\w\w,?)+)\]$", re.MULTILINE)


def _release(path: str) -> int:
    """As far as its path tells. One with no number is the system's own, and may be the newest."""
    numbers = re.findall(r"(?:llvm[-@/]|llvm-mc-|clang-)(\d+)", os.path.realpath(path))
    return int(numbers[-1]) if numbers else 1000


@cache
def program() -> str | None:
    return max(sorted(paths_of("llvm-mc") or paths_of("clang")), key=_release, default=None)


def _command(path: str, triple: str, features: str) -> list[str]:
    if os.path.basename(path).startswith("llvm-mc"):
        return [path, f"-triple={triple}", f"-mattr={features}", "-show-encoding"]
    wanted = [word for each in features.split(",") for word in ("-target-feature", each)]
    return [path, "-cc1as", "-triple", triple, *wanted, "-show-encoding", "-o", "-", "-"]


def _encodings(command: list[str], texts: list[str]) -> dict[str, bytes]:
    """It goes on after a line that it refuses."""
    source = "".join(f"line{number}:\n{text}\n" for number, text in enumerate(texts))
    done = subprocess.run(command, input=source, capture_output=True, text=True, timeout=_SECONDS)
    return {
        texts[int(number)]: bytes(int(each, 16) for each in listed.split(","))
        for number, listed in _ENCODING.findall(done.stdout)
    }


def _spellings(text: str, size: int, *, is_thumb: bool) -> list[str]:
    """LLVM picks the narrow form where there is one, and takes `.w` only for some mnemonics."""
    mnemonic, space, operands = text.partition(" ")
    if not is_thumb or size == 2:
        return [text]
    other = mnemonic.removesuffix(".w") if mnemonic.endswith(".w") else f"{mnemonic}.w"
    return [text, other + space + operands]


def assemble(
    path: str, requests: Collection[tuple[str, int]], *, is_thumb: bool, are_unusual: bool = False
) -> dict[tuple[str, int], bytes]:
    """For those of the texts that have an encoding of the size that goes with them.

    What keystone has refused `are_unusual`, and are most often of ARMv8.1-M, which is then first.
    """
    left = {
        (text, size): _spellings(text, size, is_thumb=is_thumb)
        for text, size in requests
        if _ONE_INSTRUCTION.fullmatch(text)
    }
    found = {}
    for architecture, features in list(_ARCHITECTURES.items())[:: -1 if are_unusual else 1]:
        if left and (is_thumb or architecture.endswith(("a", "e"))):
            triple = f"{'thumb' if is_thumb else 'arm'}{architecture}-none-eabi"
            texts = [each for spellings in left.values() for each in spellings]
            codes = _encodings(_command(path, triple, features), texts)
            for request, spellings in list(left.items()):
                fitting = (codes[e] for e in spellings if len(codes.get(e, b"")) == request[1])
                if code := next(fitting, None):
                    found[request] = code
                    del left[request]
    return found
