"""llc and clang alike, as something that compiles one input and takes LLVM's own flags."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from backend.ir.values import WHOLESALE_FAST_MATH
from ifcvt.compilers import process
from ifcvt.compilers.batches import Batch, can_share
from ifcvt.compilers.clang import Job
from ifcvt.compilers.llc import Llc
from ifcvt.inputs.files import UNDECODABLE
from ifcvt.inputs.readings import Reading

# The order of each value's uses steers the backend.
AS_BITCODE = ("-emit-llvm-bc", "-emit-llvm-uselists")
_AS_TEXT = ("-emit-llvm", "-emit-llvm-uselists")


class Backend(ABC):
    @property
    @abstractmethod
    def major(self) -> int: ...

    @property
    @abstractmethod
    def words(self) -> Sequence[str]:
        """Its command line."""

    @property
    def float_abi(self) -> str:
        """`hard` or `soft`, if an option says. The IR does not show that."""
        said: list[str] = re.findall(r"-m?float-abi[ =](hard|soft)", " ".join(self.words))
        return said[-1] if said else ""

    @property
    def implied_features(self) -> str:
        """With `-frwpi`, `r9` holds the static base."""
        is_rwpi = re.search(r"relocation-model[ =]\S*rwpi", " ".join(self.words))
        return "+reserve-r9" if is_rwpi else ""

    @property
    def fast_math(self) -> frozenset[str]:
        """The flags that llc's options give every operation. Nor does the IR show those."""
        options = {each.lstrip("-").removeprefix("enable-") for each in self.words}
        return frozenset(flag for name, flag in WHOLESALE_FAST_MATH.items() if name in options)

    @abstractmethod
    def run(self, flags: Sequence[str]) -> process.Finished: ...

    @abstractmethod
    def on(self, ir: str) -> "Backend":
        """The same compiler and options, with this IR in place of the input."""

    @abstractmethod
    def without_input(self) -> "Backend":
        """Equal for all inputs that are compiled alike."""

    @abstractmethod
    def ir_text(self) -> str:
        """What code is generated from. Empty if that cannot be had as text."""


@dataclass(frozen=True)
class ByLlc(Backend):
    llc: Llc
    module: str  # IR or bitcode
    flags: tuple[str, ...]
    triple: str
    made_by: Job | None = None

    def __str__(self) -> str:
        return str(self.llc)

    @property
    def major(self) -> int:
        return self.llc.release.major

    @property
    def words(self) -> Sequence[str]:
        return self.flags

    def run(self, flags: Sequence[str]) -> process.Finished:
        return self.llc.run(self.module, [*self.flags, *flags], ".ll")

    def on(self, ir: str) -> "ByLlc":
        return replace(self, module=ir, made_by=None)

    def without_input(self) -> "ByLlc":
        return self.on(f'target triple = "{self.triple}"\n')

    def ir_text(self) -> str:
        if self.made_by:
            return self.made_by.run(_AS_TEXT, self.llc.seconds, self.module).output
        return self.module if "\0" not in self.module[:4096] else ""


@dataclass(frozen=True)
class ByClang(Backend):
    """clang prints MIR itself, so this is the very code that a build ships."""

    job: Job
    seconds: float
    ir: str | None = None
    batch: Batch = field(default_factory=Batch, compare=False)

    def __str__(self) -> str:
        return str(self.job.clang)

    @property
    def major(self) -> int:
        return self.job.clang.major

    @property
    def words(self) -> Sequence[str]:
        return self.job.words

    @property
    def reading(self) -> Reading:
        return self.job.reading

    def run(self, flags: Sequence[str]) -> process.Finished:
        return self._run("-S", *(word for each in flags for word in ("-mllvm", each)))

    def _run(self, *action: str) -> process.Finished:
        if self.ir and (output := self.batch.output(action, self.ir, self.seconds)) is not None:
            return process.Finished(0, output, "")
        return self.job.run(action, self.seconds, self.ir)

    def from_bitcode(self) -> "ByClang":
        """So that the source is optimised only once. If that fails, each run will say why."""
        # Writing bitcode reads top-level asm, and fails to find the file of an `.incbin`.
        for form in (AS_BITCODE, _AS_TEXT):
            if (done := self.job.run(form, self.seconds)).status == 0:
                return self.on(done.output)
            if done.status != 1:  # it has crashed or hung
                break
        return self

    def object_code(self) -> bytes:
        done = self._run("-emit-obj")
        return done.output.encode("utf-8", UNDECODABLE) if done.status == 0 else b""

    def with_macros(self, options: Sequence[str]) -> "ByClang":
        job = replace(self.job, words=(*self.job.words, *options))
        direct = ByClang(job, self.seconds)
        return direct if self.ir is None else direct.from_bitcode()

    def on(self, ir: str) -> "ByClang":
        return replace(self, ir=ir)

    def without_input(self) -> "ByClang":
        job = self.job.without_source()
        return ByClang(job, self.seconds, f'target triple = "{job.target.triple}"\n')

    def ir_text(self) -> str:
        return self._run(*_AS_TEXT).output


def in_batches(backends: Sequence[ByClang | None]) -> list[ByClang | None]:
    """The same, but those that differ only in their modules share their runs."""
    batches: dict[Job, Batch] = {}

    def joined(backend: ByClang, module: str) -> ByClang:
        job = backend.job.without_source()
        batch = batches.setdefault(job, Batch(job))
        batch.modules.append(module)
        return replace(backend, batch=batch)

    return [joined(e, e.ir) if e and e.ir and can_share(e.job) else e for e in backends]
