"""Stop a whole compilation of C or LLVM IR on either side of a pass."""

import os
import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from backend.errors import InputError
from backend.mir.reader import Document, split_documents
from backend.mir.target import Target
from emulator.verdict import Kind, miscompiled, unknown
from ifcvt.compilers import process
from ifcvt.compilers.clang import Job
from ifcvt.compilers.driver import Llc, Pairs, RejectedError, paired
from ifcvt.compilers.stages import stage_of
from ifcvt.inputs.commands import RunLine, target_of_flags
from ifcvt.inputs.files import UNDECODABLE
from ifcvt.inputs.model import ALL_FUNCTIONS, LeftOutError, NoCodeError
from ifcvt.inputs.sources import require_arm

DEFAULT_TRIPLE = "armv7a-linux-gnueabihf"


def _overruled(flags: Sequence[str], by: Sequence[str]) -> list[str]:
    """llc takes most flags only once."""

    def name(flag: str) -> str:
        return re.sub(r"^O\d$", "O", flag.lstrip("-").partition("=")[0])

    given = set(map(name, by)) - {"mattr"}
    return [*(each for each in flags if name(each) not in given), *by]


@dataclass(frozen=True)
class Compilation:
    compiler: str  # as reports name it
    run: Callable[[list[str]], process.Finished]  # with more of LLVM's own flags
    stage: str
    file: str
    target: Target

    @staticmethod
    def by_clang(job: Job, stage: str, file: str, seconds: float) -> "Compilation":
        """clang prints MIR itself, so this is the very code that the build ships."""

        def run(flags: list[str]) -> process.Finished:
            return job.run(["-S", *(word for each in flags for word in ("-mllvm", each))], seconds)

        return Compilation(str(job.clang), run, stage, file, _said_by_no_attribute(job.target))

    @staticmethod
    def by_llc_after_clang(llc: Llc, job: Job, file: str) -> "Compilation":
        """The order of each value's uses steers the backend, and only bitcode keeps it reliably."""
        done = job.run(["-emit-llvm-bc", "-emit-llvm-uselists"], llc.seconds)
        if done.status != 0:
            raise RejectedError(f"{job.clang} {done.how_it_failed}", file)
        target = _said_by_no_attribute(job.target)
        return Compilation._by_llc(llc, done.output, job.llc_flags(), file, target)

    @staticmethod
    def of_ir(llc: Llc, ir: str, file: str, options: Target) -> "Compilation":
        """The user's flags overrule `options`, the first `RUN:` line and the module, in turn."""
        run_line = RunLine.of_text(ir)
        target = run_line.target.overridden_by(options)
        return Compilation._of_module(llc, ir, ir, run_line.code_generation, file, target)

    @staticmethod
    def of_bitcode(llc: Llc, bitcode: bytes, file: str, options: Target) -> "Compilation":
        module = bitcode.decode("utf-8", UNDECODABLE)
        as_text = llc.run(module, ["-stop-after=unreachableblockelim"], ".bc")
        if as_text.status != 0:
            raise RejectedError(f"{llc} rejects it: {as_text.complaint}", file)
        return Compilation._of_module(llc, module, as_text.output, [], file, options)

    @staticmethod
    def _of_module(
        llc: Llc, module: str, ir: str, flags: list[str], file: str, options: Target
    ) -> "Compilation":
        own = re.search(r'(?m)^\s*target triple = "(.+)"', ir)
        target = options.overridden_by(target_of_flags(" ".join(llc.extra)))
        require_arm(Target(target.triple or (own[1] if own else "")), file)
        target = target if own or target.triple else replace(target, triple=DEFAULT_TRIPLE)
        settings = {"mtriple": target.triple, "mcpu": target.cpu, "mattr": options.features}
        implied = [f"-{name}={value}" for name, value in settings.items() if value]
        implied += ["-arm-restrict-it"] * target.restrict_it
        implied += ["-relocation-model=pic"] * ('"PIC Level"' in ir)
        flags = _overruled(_overruled(implied, flags), llc.extra)
        if "-O0" in flags:
            raise LeftOutError("at -O0, LLVM does not run the pass", file)
        return Compilation._by_llc(llc, module, flags, file, target)

    @staticmethod
    def _by_llc(llc: Llc, ir: str, flags: list[str], file: str, target: Target) -> "Compilation":
        def run(more: list[str]) -> process.Finished:
            return llc.run(ir, [*flags, *more], ".ll")

        return Compilation(str(llc), run, llc.stage, file, target)

    def _up_to(self, stop: str) -> process.Finished:
        return self.run([*stage_of(self.stage).also, stop])

    def _documents(self, done: process.Finished) -> list[Document]:
        if done.status != 0:
            raise RejectedError(f"{self.compiler} rejects it: {done.complaint}", self.file)
        if "\nname:" in done.output:
            return split_documents(done.output, self.file, self.target)[1]
        if not done.output.startswith("--- |"):
            raise InputError(f"{self.compiler} printed no MIR", self.file)
        raise NoCodeError("it defines no function", self.file)

    def inputs(self) -> list[Document]:
        """What the pass is given; nothing if the compiler crashes before that."""
        done = self._up_to(stage_of(self.stage).before)
        return [] if done.crashed else self._documents(done)

    def pairs(self, *, at_once: bool) -> Pairs:
        """LLVM is slower to print MIR than to compile, so with a core to spare, do both at once."""
        stops = stage_of(self.stage).before, stage_of(self.stage).after
        with ThreadPoolExecutor(len(stops)) as threads:
            runs = threads.map(self._up_to, stops) if at_once else map(self._up_to, stops)
            if (before := next(runs)).crashed:
                everything = Document(ALL_FUNCTIONS, "", self.target, self.file, 1)
                reason = f"{self.compiler} {before.how_it_failed}"
                return [(everything, miscompiled(Kind.CRASH, reason))]
            given = self._documents(before)
            after = next(runs)
        if after.status == 0:
            output = f"<output of {self.compiler} for {os.path.basename(self.file)}>"
            made = replace(self, file=output)._documents(after)
            return paired(given, {each.name: each for each in made})
        culprit = next((each for each in given if each.name == after.blamed), given[0])
        crash = miscompiled(Kind.CRASH, f"{self.compiler} {after.how_it_failed}")
        others = unknown(f"{self.compiler} did not get as far as printing it: see {culprit.name}")
        return [(each, crash if each is culprit else others) for each in given]


def _said_by_no_attribute(target: Target) -> Target:
    """The IR gives each function its own CPU, which must not be overruled."""
    return Target(restrict_it=target.restrict_it)
