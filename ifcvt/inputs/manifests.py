"""What exactly was checked: the files by their hashes, and how they were compiled."""

import hashlib
import os
from typing import NamedTuple

from ifcvt.inputs.files import path_from

# In a command, these differ from file to file, and change no code.
_NAME_A_FILE = ("-o", "-MF", "-MT", "-MQ", "-MJ", "--serialize-diagnostics")


class HashedFile(NamedTuple):
    role: str  # "source", "object", "image", "flash", "map", "before", "after", "input", "baseline"
    path: str
    sha256: str | None  # None if it cannot be read


class Compiler(NamedTuple):
    path: str
    version: str  # in its own words
    sha256: str | None


class Manifest(NamedTuple):
    """Of one file, pair of files or entry of a build."""

    files: tuple[HashedFile, ...]
    compilers: tuple[Compiler, ...] = ()
    arguments: tuple[str, ...] = ()  # with response files spelt out
    folder: str = ""  # in which they were given
    is_rebuilt: bool = False  # its object is what its command makes now

    @property
    def flags(self) -> tuple[str, ...]:
        """The arguments less the names of the input and the outputs, as many files share them."""
        flags, words = [], iter(self.arguments)
        for word in words:
            path = path_from(self.folder, word)
            if word in _NAME_A_FILE:
                next(words, None)
            elif path != self.files[0].path and word not in ("-c", "-MD", "-MMD", "-MP"):
                flags.append(word)
        return tuple(flags)


def sha256_of(path: str) -> str | None:
    """None unless it is a plain file that can be read. A pipe would lose what is read from it."""
    if not os.path.isfile(path):
        return None
    try:
        with open(path, "rb", buffering=0) as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    except OSError:
        return None


def of_bytes(role: str, path: str, data: bytes) -> HashedFile:
    return HashedFile(role, path, hashlib.sha256(data).hexdigest())


def hashed(role: str, path: str) -> HashedFile:
    return HashedFile(role, path, sha256_of(path))
