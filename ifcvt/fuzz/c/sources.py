"""Where the C of a batch comes from: our generator, csmith, or the user's own files."""

import os
import re
import shutil
import tempfile
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

from backend.errors import InputError
from ifcvt.compilers import process
from ifcvt.fuzz.c import program, vector_loops
from ifcvt.fuzz.c.switches import Switches
from ifcvt.inputs.files import read_text

GENERATED, CSMITH = "generated", "csmith"
_BATCH_SIZE = 24
# Nothing is run, so it needs no checksum, no guards around arithmetic, and no `main`.
_FOR_CSMITH = "--nomain --no-checksum --no-safe-math --concise".split()
_FOR_CSMITH += "--max-funcs 8 --max-block-depth 3 --max-array-dim 2 --max-expr-complexity 5".split()
_CSMITH_CHOICES = ("--float", "--no-volatiles", "--no-arrays", "--no-bitfields", "--no-pointers")


@dataclass(frozen=True)
class CFile:
    """A file of C."""

    shared: str
    functions: dict[str, str] = field(default_factory=dict)  # those that can be left out
    flags: tuple[str, ...] = ()  # that it needs

    def text(self, only: Collection[str] | None = None) -> str:
        chosen = (e for name, e in self.functions.items() if only is None or name in only)
        return self.shared + "".join(chosen)


def sources_named(name: str) -> tuple[str, ...]:
    if name == CSMITH and not shutil.which(CSMITH):
        raise InputError("there is no program csmith")
    if name in (GENERATED, CSMITH):
        return (name,)
    path = Path(name).absolute()
    if not (files := [path] if path.is_file() else sorted(path.rglob("*.c"))):
        raise InputError("it is neither a file of C, nor a folder that holds one", name)
    return tuple(map(str, files))


def _by_csmith(random: Random) -> CFile:
    choices = [each for each in _CSMITH_CHOICES if random.random() < 0.3]
    with tempfile.TemporaryDirectory(prefix="ifcvt-") as folder:  # where it leaves a file
        command = [CSMITH, "--seed", str(random.getrandbits(31)), *_FOR_CSMITH, *choices]
        text = process.run(command, 60, folder=folder).output
    # Without `main`, nothing that is static would be compiled.
    return CFile("#include <stdint.h>\n" + re.sub(r"(?m)^#include .*\n|^static ", "", text))


def random_unit(
    sources: tuple[str, ...], switches: Switches, random: Random, wanted: Collection[str] = ()
) -> CFile:
    source = random.choice(sources)
    if source == GENERATED:
        share = random.choice((0.05, 0.15, 0.25, 0.4))
        made = program.functions(switches, random, _BATCH_SIZE, wanted, share=share)
        needs_header = any("mve_pred16_t" in each for each in made.values())
        prelude = program.PRELUDE + (program.PADDED_CALLS if switches.is_gcc else "")
        return CFile((vector_loops.HEADER if needs_header else "") + prelude, made)
    if source == CSMITH:
        return _by_csmith(random)
    return CFile(read_text(source), flags=("-iquote", os.path.dirname(source)))
