"""Stop a whole compilation of C or LLVM IR between its passes, and read the MIR there."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

from backend.errors import InputError
from backend.mir.reader import Document, split_documents
from backend.mir.target import Target
from ifcvt.compilers import process
from ifcvt.compilers.backends import AS_BITCODE, Backend, ByClang, ByLlc
from ifcvt.compilers.clang import Job
from ifcvt.compilers.llc import Llc, RejectedError
from ifcvt.compilers.stages import LIST_PASSES, Stage, stages_in
from ifcvt.inputs.commands import RunLine, require_arm, target_of_flags
from ifcvt.inputs.files import UNDECODABLE
from ifcvt.inputs.llvm_passes import SELECTION, Start, is_early, start_after
from ifcvt.inputs.model import LeftOutError, NoCodeError

DEFAULT_TRIPLE = "armv7a-linux-gnueabihf"

Form = dict[str, Document]  # of each function, at one point of the compilation


def _overruled(flags: Sequence[str], by: Sequence[str]) -> list[str]:
    """llc takes most flags only once."""

    def name(flag: str) -> str:
        return re.sub(r"^O\d$", "O", flag.lstrip("-").partition("=")[0])

    given = set(map(name, by)) - {"mattr"}
    return [*(each for each in flags if name(each) not in given), *by]


@lru_cache(maxsize=64)  # most entries of a build are compiled alike
def _listing(backend: Backend) -> process.Finished:
    return backend.run([LIST_PASSES])


@dataclass(frozen=True)
class Compilation:
    backend: Backend
    file: str
    target: Target
    start: Start = Start.ALLOCATED

    @staticmethod
    def by_clang(backend: ByClang, file: str) -> "Compilation":
        return Compilation(backend, file, _said_by_no_attribute(backend.job.target))

    @staticmethod
    def by_llc_after_clang(llc: Llc, job: Job, file: str) -> "Compilation":
        done = job.run(AS_BITCODE, llc.seconds)
        if done.status != 0:
            raise RejectedError(f"{job.clang} {done.how_it_failed}", file)
        backend = ByLlc(llc, done.output, tuple(job.llc_flags()), job.target.triple, job)
        return Compilation(backend, file, _said_by_no_attribute(job.target))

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
        triple = require_arm(Target(target.triple or (own[1] if own else "")), file).triple
        target = target if triple else replace(target, triple=DEFAULT_TRIPLE)
        settings = {"mtriple": target.triple, "mcpu": target.cpu, "mattr": options.features}
        implied = [f"-{name}={value}" for name, value in settings.items() if value]
        if target.restrict_it:
            implied.append("-arm-restrict-it")
        if '"PIC Level"' in ir:
            implied.append("-relocation-model=pic")
        flags = _overruled(_overruled(implied, flags), llc.extra)
        return Compilation(ByLlc(llc, module, tuple(flags), triple or DEFAULT_TRIPLE), file, target)

    @cached_property
    def stages(self) -> list[Stage]:
        """The first leads to the start. For IR that is no pass, and MIR's module holds the IR."""
        done = _listing(self.backend.without_input())
        if done.status != 0:
            raise RejectedError(f"{self.backend} {done.how_it_failed}", self.file)
        stages = stages_in(done.errors, self.backend.major)
        starts = [start_after(each.passes) for each in stages]
        if Start.ALLOCATED not in starts:
            cause = f"with these options, {self.backend} allocates no registers"
            raise InputError(cause, self.file)
        if self.start is Start.IR:
            return [Stage((), stages[0].stop), *stages]
        return stages[starts.index(self.start) :]

    def starting_before(self, name: str) -> "Compilation":
        """At the latest start from which this pass is still to run."""
        if name == SELECTION:
            return replace(self, start=Start.IR)
        return replace(self, start=Start.SSA if is_early(name) else Start.ALLOCATED)

    def index_of(self, name: str) -> int:
        """The index of the stage in which this pass runs."""
        for index, stage in enumerate(self.stages):
            if name in stage.passes:
                return index
        raise LeftOutError(f"with these options, {self.backend} does not run {name}", self.file)

    def up_to(self, index: int) -> process.Finished:
        return self.backend.run([self.stages[index].stop])

    def form_in(self, done: process.Finished, *, is_input: bool = False) -> Form:
        if done.status != 0:
            raise RejectedError(f"{self.backend} rejects it: {done.complaint}", self.file)
        if "\nname:" in done.output:
            output = f"<output of {self.backend} for {os.path.basename(self.file)}>"
            file = self.file if is_input else output
            target = self.target.overridden_by(Target(features=self.backend.implied_features))
            return {each.name: each for each in split_documents(done.output, file, target)[1]}
        if not done.output.startswith("--- |"):
            raise InputError(f"{self.backend} printed no MIR", self.file)
        raise NoCodeError("it defines no function", self.file)

    def inputs_of(self, name: str) -> list[Document]:
        """What the pass is given; nothing if the compiler crashes before that."""
        compilation = self.starting_before(name)
        done = compilation.up_to(compilation.index_of(name) - 1)
        return [] if done.crashed else list(self.form_in(done, is_input=True).values())


def _said_by_no_attribute(target: Target) -> Target:
    """The IR gives each function its own CPU, which must not be overruled."""
    return Target(restrict_it=target.restrict_it)
