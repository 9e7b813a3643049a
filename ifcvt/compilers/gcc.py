"""GCC's code without conditional execution, and with it."""

import os
import re
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from backend.errors import InputError
from backend.mir.target import Target
from ifcvt.compilers.process import Finished, run
from ifcvt.inputs.readings import Reading

CONDITIONAL_EXECUTION = "if-conversion2"
WITHOUT, WITH = f"-fno-{CONDITIONAL_EXECUTION}", f"-f{CONDITIONAL_EXECUTION}"
# These run after that pass, and would move and rename what it has left alone.
SWITCHED_OFF = ("-fno-schedule-insns2", "-fno-cprop-registers", "-fno-rename-registers")
# A path that must never be taken would otherwise run into whichever code happens to follow it.
_TRAPS = ("-fsanitize=unreachable,return", "-fsanitize-undefined-trap-on-error")
_FOR_AN_OBJECT = ("-fno-lto", "-g", "-gno-split-dwarf", "-gz=none", "-c")

# Options that make other output. One that is missing here makes the compiler fail, and no more:
# it can write only in a folder of ours.
_DROPPED = re.compile(
    r"-[cSE]|-M[MDPG]?|-MMD|-M[FTQ].+|-o.+|--output=.*|-save-temps.*|-fdump-.*|-fstack-usage"
    r"|-fcallgraph-info.*|-fopt-info.*|-ftest-coverage|-fsave-optimization-record|-fsyntax-only"
    r"|-Werror.*|-fdiagnostics-format=.*|-time=.*|-aux-info=.*|-fcompare-debug.*|--save-temps.*"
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


def gcc_flags(options: Target) -> list[str]:
    flags = [f"-mcpu={options.cpu}"] * bool(options.cpu) + ["-mrestrict-it"] * options.restrict_it
    return flags + ["-mthumb"] * options.architecture.startswith("thumb")


@dataclass(frozen=True)
class GccJob:
    gcc: Gcc
    arguments: Sequence[str]  # with the source file
    file: str
    seconds: float
    folder: str | None = None
    environment: Mapping[str, str] = field(default_factory=dict)
    reading: Reading | None = None
    stage: str = CONDITIONAL_EXECUTION  # the pass that is judged, by the name of its switch

    @property
    def choices(self) -> tuple[str, str]:
        return f"-fno-{self.stage}", f"-f{self.stage}"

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

    def command(self, choice: str, output: str) -> list[str]:
        ours = [*SWITCHED_OFF, *_TRAPS, choice, *_FOR_AN_OBJECT, "-o", output]
        return [self.gcc.path, *self._kept(), *ours]

    def compile(self, choice: str) -> bytes:
        with tempfile.TemporaryDirectory(prefix="ifcvt-") as folder:
            output = Path(folder, "code.o")
            command, rule = self.command(choice, str(output)), os.path.join(folder, "rule")
            if reading := self.reading if choice == self.choices[1] else None:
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
        """With no option of ours."""
        with tempfile.TemporaryDirectory(prefix="ifcvt-") as folder:
            output = Path(folder, "code.o")
            command = [self.gcc.path, *self._kept(), "-w", "-c", "-o", str(output)]
            self._run(command, folder)
            return output.read_bytes() if output.is_file() else b""

    def is_for_thumb_1(self) -> bool:
        with tempfile.TemporaryDirectory(prefix="ifcvt-") as folder:
            macros = self._run([self.gcc.path, *self._kept(), "-E", "-dM"], folder).output
        return "#define __thumb__ " in macros and "#define __thumb2__ " not in macros

    def with_macros(self, options: Sequence[str]) -> "GccJob":
        return replace(self, arguments=[*self.arguments, *options])

    def __str__(self) -> str:
        return (
            f"{self.gcc} at {self.level}, with {' against '.join(self.choices)}, "
            f"both with {' '.join(SWITCHED_OFF + _TRAPS)}. "
            "That is neither the code that ships nor any other pass"
        )
