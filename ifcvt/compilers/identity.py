"""Which program a compiler is: its version, and the files that it is loaded from."""

import os
import re
import tempfile
from functools import lru_cache
from typing import NamedTuple

from ifcvt.compilers import process
from ifcvt.inputs.manifests import Compiler, sha256_of

_SECONDS_TO_ANSWER = 60


class Executable(NamedTuple):
    compiler: Compiler
    libraries: tuple[str, ...]  # all that the loader looked for, whether it found them or not
    said: str  # when it was asked for its version


@lru_cache(maxsize=32)
def program_at(path: str) -> Executable:
    environment = {"LD_DEBUG": "libs", "LC_ALL": "C"}
    with tempfile.TemporaryDirectory(prefix="ifcvt-") as scratch:  # GCC's cc1 writes a file
        command = [os.path.abspath(path), "--version"]
        done = process.run(command, _SECONDS_TO_ANSWER, folder=scratch, environment=environment)
    version = re.search(r"(?m)^.*\d\.\d.*", done.output)
    tried = re.findall(r"(?m)(?:trying file=|search cache=|calling init: )(.+)", done.errors)
    compiler = Compiler(
        os.path.realpath(path), version[0].strip() if version else "", sha256_of(path)
    )
    return Executable(compiler, tuple(dict.fromkeys(tried)), done.output)
