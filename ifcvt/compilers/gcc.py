"""GCC, run as a build runs it, and made to show its RTL."""

import os
import re
import shutil
import tempfile
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import BinaryIO, NamedTuple, TypeVar

from backend.binary.instructions.spelling import REGISTERS
from backend.errors import InputError
from backend.mir.target import Target
from backend.rtl import dumps, gimple, listing
from backend.rtl.dumps import Dumped
from backend.rtl.gimple import GimpleFacts
from backend.rtl.listing import ListedFunction
from ifcvt.compilers.process import Finished, run
from ifcvt.inputs.readings import Reading
from isa.registers import LR, SP, units

_FIRST = "vregs"
ALLOCATOR = "reload"  # the last pass of register allocation
FINAL = "final"  # stands for all from `mach`, which places the constants, to the assembler
_OF_DEBUGGERS_AND_PADDING = ("alignments", "vartrack")
# Local labels are kept, since RTL names them. None of these options changes the code.
_FOR_A_LISTING = ("-dp", "-Wa,-L,--listing-rhs-width=9999,--listing-cont-lines=0")
_WITH_ALIASING = "-alias-uid"  # points-to sets and cliques, and the numbers that they go by
_OF_CPP = re.compile(r"^(-x)?c\+\+|\.(cc|cp|cxx|cpp|c\+\+|C|CPP|ii)$|\+\+[^/]*$")
_OF_A_REGISTER = re.compile(r" -f(fixed|call-used|call-saved)-[%#]?(\w+)")
_MAY_THROW = frozenset(["-fexceptions", "-fnon-call-exceptions"])

# Options that make other output. One that is missing here makes the compiler fail, and no more:
# it can write only in a folder of ours.
_DROPPED = re.compile(
    r"-[cSE]|-M[MDPG]?|-MMD|-M[FTQ].+|-o.+|--output=.*|-save-temps.*|-fdump-.*|-fstack-usage"
    r"|-fcallgraph-info.*|-fopt-info.*|-ftest-coverage|-fsave-optimization-record|-fsyntax-only"
    r"|-Werror.*|-fdiagnostics-format=.*|-time=.*|-aux-info=.*|-fcompare-debug.*|--save-temps.*"
    r"|--?pipe"  # the assembler lists only what it reads from a file
)
_DROPPED_WITH_A_VALUE = frozenset("-o -MF -MT -MQ -aux-info -dumpdir -dumpbase --output".split())
# For each program that is handed options: those that name an output, and those that precede one.
_HANDED_ON = {
    "-Xassembler": (re.compile(r"-a[cdghilmns]*(=.*)?|--?MD=.*|-o.+"), ("--MD", "-MD", "-o")),
    "-Xpreprocessor": (re.compile(r"-M[MPG]?|-M[FTQ].+"), ("-MD", "-MMD", "-MF", "-MT", "-MQ")),
}
_HANDING_ON = {"-Wa,": "-Xassembler", "-Wp,": "-Xpreprocessor"}
# With these, an object holds a random number, or is not kept.
_NEVER_THE_SAME = re.compile(r"\0(-flto|--?coverage|-fprofile-(arcs|generate)|-[SE](\0|$))")
_SECONDS_TO_ANSWER = 20

Found = TypeVar("Found")


@dataclass(frozen=True)
class Gcc:
    path: str
    version: str
    machine: str

    def __str__(self) -> str:
        return f"{os.path.basename(self.path)} {self.version}"


@cache
def gcc_at(path: str) -> Gcc | None:
    """None if it is another compiler."""
    answer = run([path, "-v"], _SECONDS_TO_ANSWER, environment={"LC_ALL": "C"}).errors
    version = re.search(r"^gcc version (\S+)", answer, re.M)
    machine = re.search(r"^Target: (\S+)", answer, re.M)
    return Gcc(path, version[1], machine[1]) if version and machine else None


def find_gcc(name: str) -> Gcc:
    if not (path := shutil.which(name)):
        raise InputError(f"there is no program {name}")
    if not (gcc := gcc_at(os.path.abspath(path))):
        raise InputError(f"{name} is not GCC")
    if not Target(gcc.machine).is_arm:
        raise InputError(f"{name} compiles for {gcc.machine}, not 32-bit ARM")
    return gcc


@cache
def late_passes(gcc: Gcc) -> tuple[str, ...]:
    """All that may run after register allocation, in their order."""
    with tempfile.TemporaryDirectory(prefix="ifcvt-") as folder:
        command = [gcc.path, "-fdump-passes", "-xc", "-S", os.devnull, "-o", "empty.s"]
        listed = run(command, _SECONDS_TO_ANSWER, folder=folder, scratch=folder).errors
    names = re.findall(r"(?m)^ *rtl-(\w+) ", listed)
    if ALLOCATOR not in names or "mach" not in names:
        return (FINAL,)
    between = names[names.index(ALLOCATOR) + 1 : names.index("mach")]
    return (*(each for each in between if each not in _OF_DEBUGGERS_AND_PADDING), FINAL)


def gcc_flags(options: Target) -> list[str]:
    flags = {
        f"-mcpu={options.cpu}": bool(options.cpu),
        "-mrestrict-it": options.restrict_it,
        "-mthumb": options.architecture.startswith("thumb"),
    }
    return [flag for flag, is_wanted in flags.items() if is_wanted]


class Allocation(NamedTuple):
    """What one run of GCC shows."""

    data: bytes  # of the object
    dumped: list[Dumped]
    listed: dict[str, ListedFunction]
    sources: dict[str, GimpleFacts]
    fixed: int  # the registers that -ffixed reserves


def _fixed_by(commands: Iterable[Sequence[str]]) -> int:
    """The last option that names a register decides."""
    fixed = 0
    for use, name in _OF_A_REGISTER.findall(" ".join(chain(*commands))):
        if register := REGISTERS.get(f"r{name}" if name.isdigit() else name):
            fixed = fixed | units(register) if use == "fixed" else fixed & ~units(register)
    return fixed & ~(SP | LR)  # which keep their roles


def _read(path: str, functions_in: Callable[[BinaryIO], Iterable[Found]]) -> list[Found]:
    """GCC writes no dump of a file that holds no function."""
    if not os.path.isfile(path):
        return []
    with open(path, "rb") as stream:
        return list(functions_in(stream))


def _needing_hints(final: BinaryIO) -> Iterator[tuple[str, str]]:
    return ((e.name, e.text) for e in dumps.functions_in(final) if listing.needs_hints(e.text))


@dataclass(frozen=True)
class GccJob:
    gcc: Gcc
    arguments: Sequence[str]  # with the source file
    file: str
    seconds: float
    folder: str | None = None
    environment: Mapping[str, str] = field(default_factory=dict)
    reading: Reading | None = None

    @property
    def level(self) -> str:
        return [each for each in ("-O0", *self.arguments) if each.startswith("-O")][-1]

    def _kept(self) -> list[str]:
        kept, words = [], iter(self.arguments)
        handed: dict[str, list[str]] = {each: [] for each in _HANDED_ON}
        for word in words:
            if word in _DROPPED_WITH_A_VALUE or word == "-Xlinker":
                next(words, None)
            elif word in handed:
                handed[word].append(next(words, ""))
            elif word[:4] in _HANDING_ON:
                handed[_HANDING_ON[word[:4]]] += word[4:].split(",")
            elif not _DROPPED.fullmatch(word):
                kept.append(word)
        for option, (output, before_output) in _HANDED_ON.items():
            words = iter(handed[option])
            for word in words:
                if word in before_output:
                    next(words, None)
                elif not output.fullmatch(word):
                    kept += [option, word]
        return kept

    def _run(self, command: Sequence[str], scratch: str) -> Finished:
        environment = {**self.environment, "LC_ALL": "C"}
        return run(
            command, self.seconds, folder=self.folder, environment=environment, scratch=scratch
        )

    @property
    def is_for_lto(self) -> bool:
        chosen = [each for each in self.arguments if re.fullmatch(r"-f(no-)?lto(=.*)?", each)]
        return bool(chosen) and chosen[-1] != "-fno-lto"

    @property
    def _may_be_cpp(self) -> bool:
        words = [self.gcc.path, *self.arguments]
        return any(_OF_CPP.search(each) or each.startswith("@") for each in words)

    def _dump_option(self, name: str, folder: str) -> str:
        """Only the edges between blocks say where an exception leads."""
        edges = "-blocks" if self._may_be_cpp or not _MAY_THROW.isdisjoint(self.arguments) else ""
        return f"-fdump-rtl-{name}{_WITH_ALIASING}{edges}={os.path.join(folder, name)}"

    def _compile(self, options: Sequence[str], folder: str, reading: Reading | None) -> bytes:
        output, rule = Path(folder, "code.o"), os.path.join(folder, "rule")
        command = [self.gcc.path, *self._kept(), *options, "-c", "-o", str(output)]
        if reading:
            # -H names a precompiled header, which the rule does not.
            command += ["-v", "-H", "-MD", "-MF", rule, "-MT", "it"]
        done = self._run(command, folder)
        if reading:
            started = re.findall(r"(?m)^ (\S.*?) (-.*)", done.errors)
            reading.commands = [(program, *rest.split()) for program, rest in started]
            reading.folder = self.folder or ""
            done = replace(done, errors=reading.note(done.errors, rule))
        if done.status != 0 or not output.is_file():
            raise InputError(f"{self.gcc} {done.how_it_failed}", self.file)
        return output.read_bytes()

    def allocation(self) -> Allocation:
        with tempfile.TemporaryDirectory(prefix="ifcvt-") as folder:
            path = partial(os.path.join, folder)
            options = [self._dump_option(ALLOCATOR, folder), f"-fdump-rtl-final={path(FINAL)}"]
            options += [f"-fdump-tree-optimized{_WITH_ALIASING}={path('gimple')}"]
            options += [f"-fdump-rtl-expand-slim-uid={path('expand')}", *_FOR_A_LISTING]
            options += ["-Xassembler", f"-aln={path('listing')}"]
            reading = self.reading or Reading()
            data, fixed = self._compile(options, folder, reading), _fixed_by(reading.commands)
            final = dict(_read(path(FINAL), _needing_hints))
            partitions = dict(_read(path("expand"), gimple.partitions_in))
            dumped = _read(path(ALLOCATOR), dumps.functions_in)
            names, is_c = [each.name for each in dumped], not self._may_be_cpp
            listed = _read(path("listing"), lambda e: listing.functions_in(e, names, final))
            facts = _read(path("gimple"), lambda e: gimple.functions_in(e, partitions, is_c=is_c))
            return Allocation(data, dumped, dict(listed), dict(facts), fixed)

    def first_forms(self) -> Iterator[str]:
        """The RTL of each function, as it is when it has just been made."""
        with tempfile.TemporaryDirectory(prefix="ifcvt-") as folder:
            self._compile([self._dump_option(_FIRST, folder)], folder, None)
            with suppress(FileNotFoundError), open(os.path.join(folder, _FIRST), "rb") as stream:
                yield from (each.text for each in dumps.functions_in(stream))

    def later_forms(self, wanted: Container[str]) -> dict[str, dict[str, str]]:
        """For each pass that runs, the RTL that it leaves of each of these functions."""

        def chosen(stream: BinaryIO) -> Iterator[tuple[str, str]]:
            return ((e.name, e.text) for e in dumps.functions_in(stream, wanted) if e.text)

        names = late_passes(self.gcc)[:-1]
        with tempfile.TemporaryDirectory(prefix="ifcvt-") as folder:
            self._compile([self._dump_option(each, folder) for each in names], folder, None)
            forms = {each: dict(_read(os.path.join(folder, each), chosen)) for each in names}
        return {name: texts for name, texts in forms.items() if texts}

    @property
    def object(self) -> str:
        """Where the command puts it. Empty if that keeps none, or none that can be made again."""
        words = "\0".join(["", *self.arguments])
        if "-c" not in self.arguments or _NEVER_THE_SAME.search(words):
            return ""
        named = re.findall(r"\0(?:-o\0?|--output[\0=])([^\0]+)", words)
        usual = Path(self.file).with_suffix(".o").name
        return os.path.normpath(os.path.join(self.folder or "", [usual, *named][-1]))

    def object_code(self) -> bytes:
        """The object that the command makes with no option of ours added."""
        with tempfile.TemporaryDirectory(prefix="ifcvt-") as folder:
            output = Path(folder, "code.o")
            command = [self.gcc.path, *self._kept(), "-w", "-c", "-o", str(output)]
            self._run(command, folder)
            return output.read_bytes() if output.is_file() else b""

    def with_macros(self, options: Sequence[str]) -> "GccJob":
        return replace(self, arguments=[*self.arguments, *options])
