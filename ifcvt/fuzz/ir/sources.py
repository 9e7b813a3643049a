"""Where the IR of a batch comes from: our generator, or changes to the user's own files."""

import re
from pathlib import Path
from random import Random

from backend.errors import InputError
from backend.mir.target import Target
from ifcvt.compilers import process
from ifcvt.compilers.llc import Llc
from ifcvt.compilers.releases import Release
from ifcvt.fuzz.c.sources import GENERATED, CFile
from ifcvt.fuzz.ir.draft import GLOBALS
from ifcvt.fuzz.ir.edits import SEEN, body_of, mutant
from ifcvt.fuzz.ir.generator import generate
from ifcvt.fuzz.ir.setups import Setup, random_setup
from ifcvt.inputs.files import files_under

_OLDEST = 22  # which needs no declarations of intrinsics, and has their present forms
_BATCH_SIZE = 48
_MOST_LINES, _MOST_MUTANTS = 120, 4  # of one function
_DEFINITION = re.compile(r"(?ms)^define ([^@\n]*)(@[^(\n]+)(\([^\n]*) \{\n.*?^\}\n")
_LINKAGE = re.compile(r"\b(internal|private|weak\w*|linkonce\w*|available_externally) ")
# What ties a module to its target.
_OF_THE_TARGET = re.compile(
    r'(?m)^(target|module asm|source_filename) .*|^;.*|\s+;.*|"(target|tune)-\w+"="[^"]*"'
)
_OTHER_TARGETS = re.compile(
    r"@llvm\.(x86|aarch64|riscv|ppc|amdgcn)|vscale|\basm\b|x86_|fp128|swift"
)


def sources_named(name: str, release: Release) -> tuple[str, ...]:
    if release.major < _OLDEST:
        raise InputError(f"--from-ir needs LLVM {_OLDEST} or later, and this is {release}")
    if name == GENERATED:
        return (name,)
    release.beside("opt")
    if not Path(name).exists():
        raise InputError("there is no such file or folder", name)
    return tuple(str(Path(each).absolute()) for each in files_under(name, (".ll",)))


def renamed(text: str, name: str) -> str:
    return re.sub(r"@[^(\n]+", f"@{name}", text, count=1)


def _mutants(path: str, llc: Llc, random: Random) -> CFile:
    """`opt` gives every value a name, and brings old IR up to date."""
    command = [llc.release.beside("opt"), "-S", "-strip-debug", "-passes=instnamer", path]
    module = _OF_THE_TARGET.sub("", process.run(command, llc.seconds).output)
    module = re.sub(r"(?m)^(attributes #\d+ = \{)", r"\1 nounwind", module)
    originals = [
        _LINKAGE.sub("", each[0], count=1)
        for each in _DEFINITION.finditer(module)
        if each[0].count("\n") <= _MOST_LINES and not _OTHER_TARGETS.search(each[0])
    ]

    def declaration(found: re.Match[str]) -> str:
        rest = re.sub(r" (personality|comdat|section|!\w).*", "", found[3])
        return f"declare {_LINKAGE.sub('', found[1])}{found[2]}{rest}\n"

    shared = SEEN + re.sub(r"\n+", "\n", _DEFINITION.sub(declaration, module))
    functions: dict[str, str] = {}
    chosen = random.sample(originals, min(len(originals), _BATCH_SIZE // 2))
    for text in chosen:
        if body := body_of(text, shared):
            count = min(_MOST_MUTANTS, _BATCH_SIZE // len(chosen))
            for each in dict.fromkeys(mutant(text, body, random) for _ in range(count)):
                name = f"mutant{len(functions)}"
                functions[name] = renamed(each, name)
    return CFile(shared, functions)


def random_batch(
    sources: tuple[str, ...], pinned: Target, llc: Llc, random: Random
) -> tuple[Setup, CFile]:
    if (source := random.choice(sources)) != GENERATED:
        mutants = _mutants(source, llc, random)
        if needs := re.findall(r"@llvm\.arm\.(mve|neon)", mutants.text())[:1]:
            return random_setup(random, pinned, *needs), mutants
        needs = [random.choice(("mve", "neon"))] if re.search(r"<\d+ x ", mutants.text()) else []
        return random_setup(random, pinned, *needs), mutants
    setup = random_setup(random, pinned, *random.choice(((), (), ("neon",), ("mve",))))
    names = [f"f{number}" for number in range(_BATCH_SIZE)]
    return setup, CFile(GLOBALS, {name: generate(setup, random, name) for name in names})
