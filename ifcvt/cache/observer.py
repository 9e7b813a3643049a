"""Questions about the file system. A verdict holds for as long as their answers stay the same."""

import os
import time
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, Literal, NamedTuple

from ifcvt.cache.store import Store, key_of
from ifcvt.inputs.manifests import sha256_of

# The name of a method of `Observer`, and its arguments.
FileQuestion = tuple[Literal["content", "programs", "headers", "matches"], tuple[Any, ...]]
Names = tuple[tuple[str, frozenset[str]], ...]  # of files, in lower case, by their subfolder

_SECOND = 10**9
_TICK = _SECOND // 100  # of the clock that stamps files


class Dependencies(NamedTuple):
    questions: tuple[FileQuestion, ...]
    has_sources: bool  # which the compiler has listed; it lists none if it never ran
    # What the driver made of the command, if only the driver can say that it still does.
    commands: list[tuple[str, ...]] | None = None


def _signature(path: str) -> tuple[int, ...] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns


def _files_in(folder: str) -> dict[str, str]:
    """By their names in lower case, since a file system may ignore case."""
    try:
        entries = sorted(os.scandir(folder), key=lambda each: each.name)
    except (FileNotFoundError, NotADirectoryError):
        return {}
    files: dict[str, str] = {}
    for each in entries:
        if each.is_file() or each.name.endswith((".gch", ".pch")):  # which may be folders
            name = each.name.lower()
            files[name] = f"{files[name]}\0{each.path}" if name in files else each.path
    return files


class Observer:
    """For one run, in which it looks at nothing twice."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._began = time.time_ns()
        self._files_in = cache(_files_in)
        self._answers: dict[FileQuestion, Any] = {}

    def ask(self, question: FileQuestion) -> Any:
        if question not in self._answers:
            self._answers[question] = getattr(self, question[0])(*question[1])
        return self._answers[question]

    def content(self, path: str) -> str | None:
        return sha256_of(path)

    def programs(self, *paths: str) -> str:
        """One hash of files that are large or many. They are read only if their status is new."""
        key = key_of("programs", paths, list(map(_signature, paths)))
        if not (digest := self._store.get(key)):
            digest = key_of(*map(sha256_of, paths))
            if self._are_settled(paths):
                self._store.put(key, digest)
        return str(digest)

    def headers(self, folders: tuple[str, ...], names: Names) -> frozenset[str]:
        """Each file that one of these names would find in one of these folders."""
        return frozenset(
            path
            for subfolder, wanted in names
            for folder in folders
            if (files := self._files_in(f"{folder}/{subfolder}"))
            for name in wanted & files.keys()
            for path in files[name].split("\0")
        )

    def matches(self, pattern: str) -> frozenset[str]:
        from glob import glob

        return frozenset(glob(pattern))

    def _are_settled(self, paths: Iterable[str]) -> bool:
        """Whether none has changed since this run began. No program can set a file's ctime."""
        for path in filter(os.path.exists, paths):
            changed = max(os.stat(path).st_ctime_ns, os.lstat(path).st_ctime_ns)
            # Some file systems keep only every other second.
            if changed + (_TICK if changed % _SECOND else 2 * _SECOND) > self._began:
                return False
        return True

    def answers_to(self, questions: Iterable[FileQuestion]) -> dict[FileQuestion, Any] | None:
        """None if a file has changed during this run: the compiler may have seen it otherwise."""
        try:
            answers = {each: self.ask(each) for each in questions}
            found = (a if isinstance(a, frozenset) else q[1] for q, a in answers.items())
            return answers if self._are_settled({e for paths in found for e in paths}) else None
        except OSError:
            return None

    def still_gives(self, answers: Mapping[FileQuestion, Any]) -> bool:
        try:
            return all(self.ask(question) == answer for question, answer in answers.items())
        except OSError:
            return False
