"""Stop a whole compilation of C or LLVM IR on either side of the pass."""

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import pairwise

from backend.errors import InputError
from backend.mir.reader import Document, split_documents
from backend.mir.target import Target
from emulator.verdict import unknown
from ifcvt.compilers import process
from ifcvt.compilers.driver import STAGES, Llc, Pairs, RejectedError, paired
from ifcvt.inputs.sources import target_of_flags

_LLC_LEVELS = {"-O0": "-O0", "-O": "-O1", "-O1": "-O1", "-O3": "-O3", "-Ofast": "-O3"}


@dataclass(frozen=True)
class Compilation:
    llc: Llc
    ir: str
    file: str
    flags: list[str]
    target: Target

    @staticmethod
    def of_ir(llc: Llc, ir: str, file: str, options: Target) -> "Compilation":
        flags = [*STAGES[llc.stage].also, *llc.extra]
        if '"PIC Level"' in ir and not any("relocation-model" in each for each in flags):
            flags.append("-relocation-model=pic")
        target = options.overridden_by(target_of_flags(" ".join(llc.extra)))
        if not target.triple and "target triple" not in ir:
            target = replace(target, triple="armv7-linux-gnueabihf")
        for flag, value in (("-mtriple", target.triple), ("-mcpu", target.cpu)):
            if value and not any(flag in each for each in flags):
                flags.append(f"{flag}={value}")
        return Compilation(llc, ir, file, flags, target)

    @staticmethod
    def of_c(
        llc: Llc, arguments: list[str], file: str, options: Target, folder: str | None = None
    ) -> "Compilation":
        """`arguments` are clang's, the source file among them. `llc.extra` is not used."""
        if not (clang := llc.release.clang):
            major = llc.release.major
            remedy = f"install clang-{major}, or run 'ifcvt llvm install {major} --clang'"
            raise InputError(f"no clang goes with {llc.release.llc}: {remedy}", file)
        defaults = [f"--target={options.triple or 'armv7a-linux-gnueabihf'}", "-O2"]
        if options.cpu:
            defaults.append(f"-mcpu={options.cpu}")
        command = [clang, *defaults, *arguments, "-w", "-S", "-emit-llvm", "-o", "-"]
        done = process.run(command, llc.seconds, folder=folder)
        if done.status != 0:
            raise RejectedError(f"clang {done.how_it_failed}", file)
        level = [each for each in command if re.fullmatch(r"-O\w*", each)][-1]
        flags = [_LLC_LEVELS.get(level, "-O2")]
        flags += [value for flag, value in pairwise(arguments) if flag == "-mllvm"]
        if "-mrestrict-it" in arguments:
            flags.append("-arm-restrict-it")
        ir = "" if level == "-O0" else done.output  # at which none of the passes that we judge runs
        return Compilation.of_ir(replace(llc, extra=tuple(flags)), ir, file, Target())

    def _up_to(self, stop: str) -> process.Finished:
        return self.llc.run(self.ir, [*self.flags, stop], ".ll")

    def _documents(self, done: process.Finished) -> list[Document]:
        if done.status != 0 and not done.crashed:
            version = self.llc.release.version
            raise RejectedError(f"llc {version} rejects it: {done.complaint}", self.file)
        if done.crashed or "\nname:" not in done.output:
            return []
        return split_documents(done.output, self.file, self.target)[1]

    def inputs(self) -> list[Document]:
        """What the pass is given; nothing if llc crashes before that."""
        return self._documents(self._up_to(STAGES[self.llc.stage].before))

    def pairs(self, *, at_once: bool) -> Pairs:
        """llc is slower to print MIR than to compile, so with a core to spare, do both at once."""
        if not self.ir:
            return []
        stops = STAGES[self.llc.stage].before, STAGES[self.llc.stage].after
        with ThreadPoolExecutor(len(stops)) as threads:
            runs = threads.map(self._up_to, stops) if at_once else map(self._up_to, stops)
            if (before := next(runs)).crashed:
                everything = Document("(all functions)", "", self.target, self.file, 1)
                return [(everything, self.llc.crash(before))]
            if not (given := self._documents(before)):
                return []
            after = next(runs)
        if after.status == 0:
            return paired(given, self.llc.documents(after.output, self.target))
        culprit = next((each for each in given if each.name == after.blamed), given[0])
        others = unknown(f"llc did not get as far as printing it: see {culprit.name}")
        return [(each, self.llc.crash(after) if each is culprit else others) for each in given]
