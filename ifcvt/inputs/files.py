"""Reading users' files, and writing outputs whole or not at all."""

import codecs
import io
import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from backend.errors import InputError

LARGEST_FILE = 512 << 20
# Bytes that are not UTF-8, as in a Latin-1 comment, pass through unchanged.
UNDECODABLE = "surrogateescape"


def display_name(path: str) -> str:
    return "<stdin>" if path == "-" else path


def path_from(folder: str, path: str) -> str:
    """As short as it can be. After a symbolic link, `..` leads to the parent of the real folder."""
    joined = os.path.join(folder, path)
    if ".." not in joined.split(os.sep):
        return os.path.normpath(joined)
    real = os.path.realpath(os.path.dirname(joined))
    if os.path.realpath(os.path.normpath(os.path.dirname(joined))) == real:
        return os.path.normpath(joined)
    return os.path.normpath(os.path.join(real, os.path.basename(joined)))


def read_bytes(path: str, *, most: int | None = None) -> bytes:
    """`-` is standard input."""
    try:
        with open(os.dup(0) if path == "-" else path, "rb") as stream:
            size = os.fstat(stream.fileno()).st_size
            data = b"" if size > LARGEST_FILE else stream.read(most or size or LARGEST_FILE + 1)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", display_name(path)) from None
    if max(size, len(data)) > LARGEST_FILE:
        raise InputError(
            f"it is larger than the limit of {LARGEST_FILE >> 20} MiB", display_name(path)
        )
    return data


def as_utf8(data: bytes) -> bytes:
    """PowerShell saves a program's output as UTF-16."""
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode("utf-16", "replace").encode() if is_utf16 else data


def decoded(data: bytes, *, verbatim: bool = False) -> str:
    """`verbatim` keeps a byte-order mark and carriage returns."""
    encoding, newline = ("utf-8", "") if verbatim else ("utf-8-sig", None)
    return io.TextIOWrapper(io.BytesIO(as_utf8(data)), encoding, UNDECODABLE, newline).read()


def read_text(path: str, *, verbatim: bool = False) -> str:
    return decoded(read_bytes(path), verbatim=verbatim)


def all_files_under(folder: str) -> list[str]:
    """Through links too. A folder that cannot be listed is an error."""

    def refuse(error: OSError) -> None:
        raise InputError(f"cannot be read: {error.strerror}", error.filename)

    found: list[str] = []
    visited = {os.path.realpath(folder)}
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        real = {os.path.realpath(os.path.join(parent, each)): each for each in sorted(folders)}
        folders[:] = [name for path, name in real.items() if path not in visited]
        visited.update(real)
        found += (str(Path(parent, each)) for each in names)
    return sorted(found)


def files_under(path: str, suffixes: Iterable[str]) -> list[str]:
    """The path itself, or for a folder the files in it with these suffixes."""
    if not os.path.isdir(path):
        return [path]
    found = [each for each in all_files_under(path) if Path(each).suffix in suffixes]
    if not found:
        raise InputError(f"the folder holds no {' or '.join(suffixes)} file", path)
    return found


@contextmanager
def _staged(path: Path) -> Iterator[Path]:
    """A place beside `path` to build its new contents, which then take its place at once."""
    new = path.parent / f".ifcvt-{os.urandom(8).hex()}"
    try:
        yield new
        os.replace(new, path)  # leaves nothing to tidy, so an interrupt cannot cut that short
    except BaseException as error:
        shutil.rmtree(new, ignore_errors=True)
        with suppress(OSError):
            new.unlink()
        if isinstance(error, OSError):
            raise InputError(f"cannot be written: {error.strerror}", str(path)) from None
        raise


def write_text(path: str | Path | None, text: str) -> None:
    """None and `-` are standard output."""
    if path in (None, "-"):
        sys.stdout.write(text)
        return
    real = Path(str(path))
    if real.exists() and not real.is_file() and not real.is_dir():  # such as /dev/null, or a pipe
        real.write_text(text, "utf-8", UNDECODABLE)
        return
    real = real.resolve()
    with _staged(real) as new, new.open("x", -1, "utf-8", UNDECODABLE, newline="") as file:
        if real.is_file():
            shutil.copymode(real, new)  # first, since the text may be private
        file.write(text)


def write_folder(path: Path, texts: dict[str, str]) -> None:
    """Create a folder that holds these files."""
    with _staged(path) as new:
        new.mkdir()
        for name, text in texts.items():
            (new / name).write_text(text, "utf-8", UNDECODABLE)
