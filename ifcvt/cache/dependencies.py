"""From what a compiler says that it read, to the questions on which its output depends.

It lists the files that it found, but not those that it looked for in vain. So every name that a
file may ask for is taken to be looked for in every folder that may be searched.
"""

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from functools import lru_cache
from glob import escape
from itertools import pairwise
from pathlib import PurePath

from backend.errors import InputError
from ifcvt.cache.observer import Dependencies, FileQuestion, Names
from ifcvt.compilers.identity import program_at
from ifcvt.inputs.builds import BuildCommand
from ifcvt.inputs.files import read_text
from ifcvt.inputs.manifests import Manifest
from ifcvt.inputs.readings import Reading
from ifcvt.inputs.source_lines import COMMENT_OR_LITERAL

_NAME = re.compile(r'(?:include|import)(?:_next)?[\s(]*+(?:<([^>\n]+)>|"([^"\n]+)")')
_SUSPECT = re.compile(r"__has_include|embed|(?i:\.inc|incbin)")
# Files that are read, or looked for, by a name that neither the text nor the compiler gives.
_UNTRACKED = re.compile(
    r'__has_include(?:_next)?+(?!\s*\(\s*[<"])|__has_embed\s*\(|#\s*embed\b'
    r'|(?i:\bincbin\b|\.include(?:\s|\\t)*+\\?")'
)
_BETWEEN_STRINGS = re.compile(r'"\s*"')  # which the compiler makes one
_ONLY_MENTIONS = re.compile(r"(?:defined[\s(]*|#\s*(?:ifn?def|define|undef)\s+)__has_\w+")
_UNTRACKED_OPTIONS = re.compile(r"-fmodules|-fmodule-.*|-ivfsoverlay|-vfsoverlay|-F.*|.*\.hmap")


class _UntrackedError(Exception):
    """What the compiler reads cannot be known in full."""


def _names_in(text: str) -> frozenset[str]:
    text = text.replace("\\\n", "")
    if _SUSPECT.search(text):
        code = re.sub(COMMENT_OR_LITERAL, lambda at: " " if at[0][0] == "/" else at[0], text)
        joined = _BETWEEN_STRINGS.sub("", code)
        if any(_UNTRACKED.search(_ONLY_MENTIONS.sub("", each)) for each in (code, joined)):
            raise _UntrackedError
        text += code  # in which no comment stands before a name
    return frozenset(angled or quoted for angled, quoted in _NAME.findall(text))


@lru_cache(maxsize=4096)
def _names_in_file(path: str) -> frozenset[str]:
    return frozenset() if path.endswith((".pch", ".gch")) else _names_in(read_text(path))


def _by_subfolder(names: Iterable[str]) -> Names:
    grouped: dict[str, set[str]] = {}
    for subfolder, name in map(os.path.split, names):
        grouped.setdefault(subfolder, set()).update(name.lower() + e for e in ("", ".gch", ".pch"))
    return tuple((subfolder, frozenset(each)) for subfolder, each in sorted(grouped.items()))


def _headers(reading: Reading) -> Iterator[FileQuestion]:
    files = [str(PurePath(each)) for each in reading.files]
    if not all(map(os.path.exists, files)):  # a name that a rule for make cannot spell
        raise _UntrackedError
    searched = (reading.folder, *reading.searched, *map(os.path.dirname, files))
    folders = tuple(sorted({str(PurePath(each)) for each in searched}))
    names = set(_names_in("\n".join(word for each in reading.commands for word in each)))
    for file in files:
        names |= _names_in_file(file)
        # A macro may have named it.
        names |= {file[len(each) + 1 :] for each in folders if file.startswith(f"{each}/")}
    yield from (("content", (each,)) for each in (*files, *filter(os.path.isabs, names)))
    yield "headers", (folders, _by_subfolder(e for e in names if not os.path.isabs(e)))


def _driver(reading: Reading, path: str) -> Iterator[FileQuestion]:
    """What a driver looks for by itself: configuration, specs, and a toolchain's libraries."""
    beside = os.path.dirname(os.path.realpath(path))
    folders = re.findall(r"configuration file directory: (.+)", reading.said)
    yield from (("matches", (f"{escape(each)}/*.cfg",)) for each in (beside, *folders))
    for prefix in (os.path.dirname(beside), "/usr"):
        yield from (("matches", (f"{escape(prefix)}/lib/{e}/*/*",)) for e in ("gcc", "gcc-cross"))
    pairs = (pair for each in reading.commands for pair in pairwise(each))
    roots = [value for option, value in pairs if option == "-isysroot"]
    named = [f"{each}/multilib.yaml" for each in (*roots, f"{beside}/../lib/clang-runtimes")]
    named += [os.path.join(os.path.dirname(each[0]), "specs") for each in reading.commands]
    named += reading.configuration
    yield from (("content", (os.path.join(reading.folder, each),)) for each in named)


def _has_opaque_driver(reading: Reading, compiler: str) -> bool:
    """A wrapper may read anything, and the driver does not say what a configuration includes."""
    named = re.findall(r"(?m)^COLLECT_GCC=(.+)", reading.said) + [e[0] for e in reading.commands]
    if named and os.path.realpath(shutil.which(named[0]) or "") != os.path.realpath(compiler):
        return True
    texts = map(read_text, reading.configuration)
    return "COLLECT_GCC=" not in reading.said and any(re.search("@|--config", e) for e in texts)


def _questions(
    reading: Reading, compiler: str | None, manifest: Manifest
) -> Iterator[FileQuestion]:
    words = [*manifest.flags, *(word for each in reading.commands for word in each[1:])]
    if any(map(_UNTRACKED_OPTIONS.fullmatch, words)):
        raise _UntrackedError
    yield from (("content", (each.path,)) for each in manifest.files)
    if reading.files:
        yield from _headers(reading)
    if compiler:
        yield from _driver(reading, compiler)
    for name in filter(None, (compiler, *(each[0] for each in reading.commands))):
        path = shutil.which(name) or name
        yield "programs", (path, *program_at(path).libraries)
    # Any word may name an input, such as a profile or a plugin.
    paths = (os.path.join(manifest.folder, e) for w in words for e in (w, w.partition("=")[2]))
    yield from (("content", (each,)) for each in paths if os.path.isfile(each))


def dependencies_of(command: BuildCommand, manifest: Manifest) -> Dependencies | None:
    """Of a command that has been compiled or skipped. None if they cannot be known in full."""
    reading, compiler = command.reading, command.compiler_path()
    try:
        questions = tuple(dict.fromkeys(_questions(reading, compiler, manifest)))
        if not compiler or not _has_opaque_driver(reading, compiler):
            return Dependencies(questions, bool(reading.files))
    except (_UntrackedError, InputError):
        return None
    is_clang = "COLLECT_GCC=" not in reading.said
    return Dependencies(questions, bool(reading.files), reading.commands) if is_clang else None
