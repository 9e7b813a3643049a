"""Reduce the source of a fault: C by C-Vise, and IR by `llvm-reduce`."""

import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ifcvt.compilers import process
from ifcvt.compilers.compilation import DEFAULT_TRIPLE
from ifcvt.compilers.releases import Release
from ifcvt.inputs.files import UNDECODABLE

C_VISE = "cvise"
_SECONDS_FOR_A_TEST = 60
# Reducers would soon make C that nobody writes.
_SOUND_C = (
    *("-Werror=implicit-int", "-Werror=implicit-function-declaration", "-Werror=return-type"),
    *("-Werror=uninitialized", "-Werror=int-conversion"),
)


@dataclass(frozen=True)
class Reproduction:
    """Commands that show it, on a file `repro.c` or `repro.ll`."""

    kind: str
    check: Sequence[str]  # the arguments of `ifcvt check`
    compiler: Sequence[str] = ()  # of C

    @staticmethod
    def of_llvm(release: Release, stage: str, kind: str, flags: Sequence[str]) -> "Reproduction":
        check = ("repro.c", "--llc", release.llc, "--stage", stage, "--", *flags)
        return Reproduction(
            kind, check, (release.clang or "clang", f"--target={DEFAULT_TRIPLE}", *flags)
        )

    @staticmethod
    def of_gcc(gcc: str, stage: str, kind: str, flags: Sequence[str]) -> "Reproduction":
        check = ("repro.c", "--gcc", gcc, "--stage", stage, "--", *flags)
        return Reproduction(kind, check, (gcc, *flags))

    @property
    def commands(self) -> str:
        return shlex.join(("ifcvt", "check", *self.check))

    def script(self, warnings: Sequence[str]) -> str:
        """It succeeds for as long as the fault is there."""
        first = [(*self.compiler, *warnings, "-fsyntax-only", "repro.c")] if self.compiler else []
        check = (sys.executable, "-m", "ifcvt", "check", "--json", "--jobs", "1", *self.check)
        last = f'{shlex.join(check)} | grep -q \'"kind": "{self.kind}"\''
        return "\n".join(("#!/bin/sh -e", *map(shlex.join, first), last, ""))


class _Workbench:
    def __init__(self, folder: str, name: str, text: str) -> None:
        self.folder, self.file, self.test = folder, Path(folder, name), Path(folder, "test.sh")
        self.file.write_text(text, "utf-8", UNDECODABLE)
        self.test.touch(0o700)
        # The test runs elsewhere, and must find this very `ifcvt`.
        paths = os.pathsep.join(map(os.path.abspath, sys.path))
        self.environment = {"TMPDIR": folder, "PYTHONPATH": paths}

    def run(self, command: Sequence[str], seconds: float) -> process.Finished:
        return process.run(command, seconds, folder=self.folder, environment=self.environment)

    def shows(self, script: str) -> bool:
        self.test.write_text(script)
        return self.run([str(self.test)], _SECONDS_FOR_A_TEST).status == 0

    @property
    def text(self) -> str:
        return self.file.read_text("utf-8", UNDECODABLE)


def reduced_c(text: str, fault: Reproduction, seconds: float, jobs: int = 1) -> str:
    """As far as C-Vise gets in that time. As it is, if that is not installed."""
    if not seconds or not shutil.which(C_VISE):
        return text
    with tempfile.TemporaryDirectory(prefix="ifcvt-") as folder:
        bench = _Workbench(folder, "repro.c", text)
        if "#include" in text:
            whole = bench.run([*fault.compiler, "-E", "-P", "repro.c"], _SECONDS_FOR_A_TEST).output
            bench = _Workbench(folder, "repro.c", whole)
        if not (script := next(filter(bench.shows, map(fault.script, (_SOUND_C, ()))), "")):
            return text
        options = ["--n", str(jobs), "--tidy", "--skip-key-off", "--no-timing"]
        bench.run([C_VISE, *options, str(bench.test), "repro.c"], seconds)
        return bench.text if bench.shows(script) else text


def reduced_ir(text: str, fault: Reproduction, release: Release, seconds: float) -> str:
    """As far as `llvm-reduce` gets in that time. It hands each candidate to the test by name."""
    reducer = release.beside("llvm-reduce")
    with tempfile.TemporaryDirectory(prefix="ifcvt-") as folder:
        bench = _Workbench(folder, "repro.ll", text)
        first = 'cp "${1:-given.ll}" repro.ll\n'
        if "target triple" in text:  # without which llc alone would compile for its host
            first += "grep -q 'target triple' repro.ll\n"
        script = fault.script(()).replace("\n", "\n" + first, 1)
        shutil.copy(bench.file, Path(folder, "given.ll"))
        if not bench.shows(script):
            return text
        bench.run([reducer, f"--test={bench.test}", "--in-place", "given.ll"], seconds)
        return bench.text if bench.shows(script) else text
