"""What clang really does for a command line, done again so that it writes none of its files.

The driver's options are many, and come from response and configuration files too. So the driver
expands them (`-###`), and we run the compiler proper (`-cc1`), in a scratch folder and with
private copies of any files that it might write.
"""

import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import pairwise
from pathlib import Path

from backend.mir.target import Target
from ifcvt.compilers import process
from ifcvt.compilers.expansion import expansion_of
from ifcvt.compilers.identity import program_at
from ifcvt.compilers.private_paths import with_private_paths
from ifcvt.inputs.builds import BuildCommand
from ifcvt.inputs.files import UNDECODABLE, path_from, read_bytes
from ifcvt.inputs.model import LeftOutError, NoCodeError
from ifcvt.inputs.readings import Reading

_SEARCHED = ("-I", "-iquote", "-isystem")
_MOST_OUTPUT_OF_A_BATCH = 64 << 20  # a small module may hold a huge array
_ACTIONS = ("-emit-obj", "-S")
# Of `-cc1`, with the value in the next word or after `=`.
_OUTPUTS = re.compile(
    r"-(o|MT|MQ|dependency-(file|dot)|header-include-file|module-dependency-dir|stack-usage-file"
    r"|(serialize-diagnostic|diagnostic-log|opt-record|stats|coverage-notes)-file|index-store-path"
    r"|split-dwarf-output|-?serialize-diagnostics|working-directory|fthin-link-bitcode"
    r"|fmodules-cache-path|-symbol-graph-dir|dump-minimization-hints)"
)
_OPTIONAL_OUTPUTS = ("-ftime-trace", "-fmodule-output")  # whose value can only follow `=`
_OUTPUTS_OF_LLVM = re.compile(r"--?[\w-]*(output|dump|crash|dot-cfg)[\w-]*=.*|--?print-.*")
_REPORTS = ("-MP", "-sys-header-deps", "-module-file-deps", "-ftime-report", "-H")
_LLC_LEVELS = {"-O0": "-O0", "-O": "-O1", "-O1": "-O1", "-Og": "-O1", "-O3": "-O3", "-Ofast": "-O3"}
_LLC_VALUES = {
    "-mrelocation-model": "-relocation-model",
    "-target-abi": "-target-abi",
    "-meabi": "-meabi",
    "-mthread-model": "-thread-model",
}
_LLC_SWITCHES = ("-ffunction-sections", "-fdata-sections", "-femulated-tls")


@dataclass(frozen=True)
class Clang:
    path: str
    version: str
    default_triple: str

    @property
    def major(self) -> int:
        return int(self.version.partition(".")[0])

    def __str__(self) -> str:
        return f"clang {self.version}"


@cache
def clang_at(path: str) -> Clang | None:
    """None for any other compiler."""
    said = program_at(path).said
    version = re.search(r"(?:clang|LLVM) version (\d+(?:\.\d+)*)", said)
    triple = re.search(r"^Target: (\S+)", said, re.MULTILINE)
    return Clang(path, version[1], triple[1]) if version and triple else None


@dataclass(frozen=True)
class Job:
    """One run of `clang -cc1`, less its action and its outputs."""

    clang: Clang
    words: tuple[str, ...]
    folder: str
    environment: dict[str, str] = field(default_factory=dict, hash=False)
    object: str = field(default="", compare=False)  # that the build writes, if it keeps one
    reading: Reading = field(default_factory=Reading, compare=False)

    def values(self, option: str) -> list[str]:
        return [value for each, value in pairwise(self.words) if each == option]

    def value(self, option: str) -> str:
        return "".join(self.values(option)[-1:])

    @property
    def target(self) -> Target:
        restricts = "-arm-restrict-it" in self.values("-mllvm")
        return Target(self.value("-triple"), self.value("-target-cpu"), restrict_it=restricts)

    @property
    def level(self) -> str:
        return ["-O0", *(each for each in self.words if re.fullmatch(r"-O\w*", each))][-1]

    def llc_flags(self) -> list[str]:
        """What clang tells its own backend, and the IR does not say."""
        flags = [_LLC_LEVELS.get(self.level, "-O2"), *self.values("-mllvm")]
        flags += [
            f"{flag}={self.value(its)}" for its, flag in _LLC_VALUES.items() if self.value(its)
        ]
        flags += ["-" + each[2:] for each in _LLC_SWITCHES if each in self.words]
        if abi := self.value("-mfloat-abi"):
            flags.append(f"-float-abi={'hard' if abi == 'hard' else 'soft'}")
        if features := self.values("-target-feature"):
            flags.append(f"-mattr={','.join(features)}")
        models = (each for each in self.words if each.startswith("-exception-model="))
        return flags + [each.replace("=seh", "=wineh") for each in models]

    def flags_for_mir(self) -> list[str]:
        """Those that bear on what a late pass does, where they are not llc's own choice."""
        unusual = ("-target-abi=apcs", "-relocation-model=pic", "-relocation-model=r")
        return [*self.values("-mllvm"), *(e for e in self.llc_flags() if e.startswith(unusual))]

    def without_source(self) -> "Job":
        """For IR that is given in its place, which is optimised already."""
        words = list(self.words)
        for option, count in (("-x", 3), ("-main-file-name", 2), ("-discard-value-names", 1)):
            if option in words:
                at = words.index(option)
                del words[at : at + count]
        return replace(self, words=tuple(words))

    def _paths_for_the_assembler(self) -> list[str]:
        """It looks for the file of an `.incbin` from where it runs, and that is not the build.

        These would also change how headers are found, and so can be given only with IR.
        """
        named = [value for option, value in pairwise(self.words) if option in _SEARCHED]
        named += [each[2:] for each in self.words if each.startswith("-I") and each[2:]]
        return [f"-I{os.path.join(self.folder, each)}" for each in ("", *named)]

    def _run_in(
        self, scratch: str, more: Sequence[str], seconds: float, modules: Sequence[str] = ()
    ) -> process.Finished:
        """On its source, or else on these modules of IR."""
        job = self.without_source() if modules else self
        words = list(with_private_paths(job.words, self.folder, scratch))
        if modules:
            paths = [Path(scratch, f"input{at}.bc") for at in range(len(modules))]
            for path, module in zip(paths, modules, strict=True):
                path.write_text(module, "utf-8", UNDECODABLE, newline="")
            words[2:2] = self._paths_for_the_assembler()
            words += ["-disable-llvm-passes", "-xir", *map(str, paths)]
        words += ["-working-directory", self.folder, f"-fmodules-cache-path={scratch}", "-w", *more]
        return process.run(words, seconds, folder=scratch, environment=self.environment)

    def run(self, action: Sequence[str], seconds: float, ir: str | None = None) -> process.Finished:
        with tempfile.TemporaryDirectory(prefix="ifcvt-") as scratch:
            words = [*action, "-o", "-"]
            if ir is not None or self.reading.files:
                return self._run_in(scratch, words, seconds, () if ir is None else (ir,))
            rule = os.path.join(scratch, "rule")
            words += ["-v", "-dependency-file", rule, "-MT", "it", "-sys-header-deps"]
            done = self._run_in(scratch, words, seconds)
            return replace(done, errors=self.reading.note(done.errors, rule))

    def run_on_each(
        self, action: Sequence[str], seconds: float, modules: Sequence[str]
    ) -> list[str]:
        """Their outputs, which clang puts beside them. None if any fails, or if they are large."""
        with tempfile.TemporaryDirectory(prefix="ifcvt-") as scratch:
            if self._run_in(scratch, action, seconds, modules).status != 0:
                return []
            found = {e.stem: e for e in Path(scratch).glob("input*.*") if e.suffix != ".bc"}
            if sum(each.stat().st_size for each in found.values()) > _MOST_OUTPUT_OF_A_BATCH:
                return []
            paths = [found.get(f"input{at}") for at in range(len(modules))]
            outputs = [read_bytes(str(e)).decode("utf-8", UNDECODABLE) for e in paths if e]
            return outputs if len(outputs) == len(modules) else []


def _without_outputs(words: Sequence[str]) -> Iterator[str]:
    """Those that we know of, which would only cost time or get in the way of our own."""
    remaining = iter(words)
    for word in remaining:
        name, has_value, _ = word.partition("=")
        if word == "-mllvm":
            value = next(remaining, "")
            if not _OUTPUTS_OF_LLVM.fullmatch(value):
                yield from (word, value)
        elif _OUTPUTS.fullmatch(name):
            if not has_value:
                next(remaining, "")
        elif name not in (*_ACTIONS, *_REPORTS, *_OPTIONAL_OUTPUTS):
            yield word


def job_of(clang: Clang, command: BuildCommand, arguments: list[str]) -> Job:
    """Raises `LeftOutError` for a command that makes no ARM code which we can judge."""
    expanded, command.reading.said = expansion_of(clang.path, str(clang), command, arguments)
    jobs = [Job(clang, tuple(each), "") for each in expanded if "-cc1" in each[1:2]]
    own = [e for e in jobs if os.path.basename(command.name) in e.values("-main-file-name")]
    compiling = [each for each in own if {"-E", "-fsyntax-only"}.isdisjoint(each.words)]
    if not compiling:
        raise LeftOutError("its command does not compile it as C or C++", command.name)
    words, output = compiling[0].words, compiling[0].value("-o")
    folder = compiling[0].value("-working-directory")
    folder = os.path.join(command.folder, folder) if folder else command.folder
    is_kept = "-emit-obj" in words and all("-cc1" in e[1:2] for e in expanded) and output != "-"
    path = path_from(folder, output) if is_kept else ""
    kept, reading = tuple(_without_outputs(words)), command.reading
    reading.folder, reading.commands, reading.output = folder, [kept], path
    job = Job(clang, kept, folder, command.environment, path, reading)
    if not job.target.is_arm:
        raise LeftOutError(f"it is compiled for {job.target.triple}, not 32-bit ARM", command.name)
    if "-emit-pch" in words:
        raise NoCodeError("it is a precompiled header", command.name)
    if any(re.fullmatch(r"-flto(=.*)?", each) for each in words):
        raise LeftOutError("under LTO, its code is made at link time", command.name)
    if len(compiling) > 1 or not set(_ACTIONS) & set(words):
        raise LeftOutError("its command does not compile it to code in one step", command.name)
    return job


def with_headers_as_text(job: Job, *, all_of_them: bool) -> Job:
    """A precompiled header may not be built yet, and only the clang that made it can read it."""
    words = list(job.words)
    for header in job.values("-include-pch"):
        if all_of_them or not os.path.exists(os.path.join(job.folder, header)):
            at, text = words.index(header), os.path.splitext(header)[0]
            words[at - 1 : at + 1] = [] if text in job.values("-include") else ["-include", text]
    return replace(job, words=tuple(words))
