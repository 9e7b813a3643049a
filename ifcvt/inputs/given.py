"""From the paths on a command line to the files, pairs and build commands that they stand for."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from backend.errors import InputError
from ifcvt.inputs import kinds
from ifcvt.inputs.builds import DATABASE, BuildCommand, commands_in
from ifcvt.inputs.commands import RunLine, with_one_run_line
from ifcvt.inputs.files import (
    UNDECODABLE,
    all_files_under,
    as_utf8,
    decoded,
    display_name,
    read_bytes,
)
from ifcvt.inputs.kinds import FileKind, without_styling
from ifcvt.inputs.model import LeftOut, Omission

_LOG_SUFFIXES = (".log", ".txt", ".dump")
_WITH_BLOCK_COMMENTS = (FileKind.C, FileKind.ASSEMBLY)  # in which a fence may stand
_START = 256  # bytes, which are enough to tell a database


def _has_fences(data: bytes) -> bool:
    at = data.find(b"`")  # one character is found ten times as fast as three
    while at >= 0 and not data.startswith(b"```", at):
        at = data.find(b"`", at + 1)
    return at >= 0 and bool(re.search(rb"(?m)^[> \t]*+```", data))


@dataclass(frozen=True)
class Content:
    file: str  # as reports name it
    data: bytes
    kind_of_excerpt: FileKind | None = None  # if it is only that part of a report

    @staticmethod
    def parts_of(file: str, data: bytes) -> list["Content"]:
        """The whole of it, or of a report in Markdown its source and its listing."""
        whole = Content(file, as_utf8(data))
        may_have_comments = kinds.BY_SUFFIX.get(Path(file).suffix) in _WITH_BLOCK_COMMENTS
        is_post = not (may_have_comments or kinds.binary_kind(data)) and _has_fences(whole.data)
        if not is_post or kinds.is_log(whole.text):
            return [whole]
        from ifcvt.inputs.posts import excerpts_of

        found = excerpts_of(whole.text).items()
        parts = [Content(file, text.encode("utf-8", UNDECODABLE), kind) for kind, text in found]
        return parts or [whole]

    @cached_property
    def text(self) -> str:
        return without_styling(decoded(self.data))

    @cached_property
    def kind(self) -> FileKind:
        known = self.kind_of_excerpt or kinds.binary_kind(self.data)
        return known or kinds.text_kind(self.text, self.file)


@dataclass(frozen=True)
class File:
    path: str
    piped: bytes | None = None  # what can be read only once, and only by this process
    run_line: int = 0  # which of several counts, from 1
    is_result: bool = False  # so that of a report with a source and a listing, it is the listing

    @staticmethod
    def at(path: str) -> "File":
        can_wait = os.path.isfile(path) and not os.path.abspath(path).startswith(("/dev", "/proc"))
        return File(path, None if can_wait and path != "-" else read_bytes(path))

    @property
    def name(self) -> str:
        return display_name(self.path)

    def parts(self) -> list[Content]:
        data = read_bytes(self.path) if self.piped is None else self.piped
        return Content.parts_of(self.name, data)

    def read(self) -> Content:
        content = self.parts()[-1 if self.is_result else 0]
        if not self.run_line:
            return content
        text = with_one_run_line(content.text, self.run_line)
        return Content(self.name, text.encode("utf-8", UNDECODABLE))

    def for_each_run_line(self) -> dict["File", RunLine]:
        """Or itself alone, unless it is MIR or IR with several."""
        with suppress(InputError):  # which is reported when it is judged
            content = self.read()
            if content.data.count(b"RUN:") > 1 and content.kind in (FileKind.MIR, FileKind.IR):
                lines = RunLine.all_in(content.text)
                if len(lines) > 1:
                    return {replace(self, run_line=at): each for at, each in enumerate(lines, 1)}
        return {self: RunLine()}


@dataclass(frozen=True)
class FilePair:
    before: File
    after: File

    @property
    def name(self) -> str:
        return self.before.name


Given = File | FilePair | BuildCommand


def with_all_run_lines(everything: list[Given | LeftOut]) -> list[Given | LeftOut]:
    """Lines that differ in nothing that we go by count once."""

    def distinct(file: File) -> Iterable[File]:
        ways: dict[object, File] = {}
        for one, line in file.for_each_run_line().items():
            ways.setdefault((line.target, line.passes, tuple(line.code_generation)), one)
        return ways.values()

    return [one for e in everything for one in (distinct(e) if isinstance(e, File) else [e])]


def _holds_code(path: str) -> bool:
    suffix = Path(path).suffix
    if suffix not in _LOG_SUFFIXES:
        return suffix in kinds.BY_SUFFIX
    try:
        return kinds.is_log(File(path).read().text)
    except InputError:
        return True  # so that the error is reported


def _code_under(folder: str) -> list[str]:
    return [os.path.relpath(each, folder) for each in all_files_under(folder) if _holds_code(each)]


def _of_folder(folder: str, *, has_compiler: bool) -> Iterator[Given | LeftOut]:
    if os.path.exists(database := os.path.join(folder, DATABASE)):
        yield from commands_in(File(database).read().text, database)
        # The database says which sources belong to the build, but it never lists MIR.
        yield from (File(each) for each in all_files_under(folder) if each.endswith(".mir"))
        return
    for path in (os.path.normpath(os.path.join(folder, each)) for each in _code_under(folder)):
        kind = kinds.BY_SUFFIX.get(Path(path).suffix)
        if kind in (FileKind.C, FileKind.IR, FileKind.BITCODE) and not has_compiler:
            yield LeftOut(Omission.SKIPPED, path, needs_compiler(kind))
        elif kind in kinds.MACHINE_CODE:
            yield LeftOut(
                Omission.SKIPPED, path, f"it is {kind.value}: give it with its other side"
            )
        else:
            yield File(path)


def needs_compiler(kind: FileKind) -> str:
    return f"it is {kind.value}: name a compiler, as with --llc 22 or --gcc arm-none-eabi-gcc"


def _of_folders(first: str, second: str) -> Iterator[Given | LeftOut]:
    before, after = (set(_code_under(each)) for each in (first, second))
    for name in sorted(before | after):
        one, other = (os.path.normpath(os.path.join(each, name)) for each in (first, second))
        if name in before and name in after:
            yield FilePair(File(one), File(other))
        else:
            path, lacking = (one, second) if name in before else (other, first)
            yield LeftOut(Omission.SKIPPED, path, f"there is no such file in {lacking}")


def _of_file(file: File, *, has_compiler: bool) -> list[Given | LeftOut]:
    start = read_bytes(file.path, most=_START) if file.piped is None else file.piped[:_START]
    if kinds.is_database(decoded(start), Path(file.path).suffix):
        return [*commands_in(file.read().text, file.path)]
    first, *listing = file.parts()
    if first.kind_of_excerpt is FileKind.C and has_compiler:
        raise InputError("to compile the C in it, save that in a file of its own", file.name)
    if first.kind_of_excerpt is FileKind.MIR and not has_compiler:
        # Our own pass would prove something else than the report is about.
        raise InputError("it is a report with MIR: run LLVM on that, as with --llc 22", file.name)
    if listing and not has_compiler:
        return [FilePair(file, replace(file, is_result=True))]
    return [file]


def given_by(first: str, second: str | None, *, has_compiler: bool) -> list[Given | LeftOut]:
    if second is None:
        if os.path.isdir(first):
            return [*_of_folder(first, has_compiler=has_compiler)]
        return _of_file(File.at(first), has_compiler=has_compiler)
    if has_compiler:
        raise InputError("with --llc or --gcc, give one input: the compiler makes the other side")
    if first == second == "-":
        raise InputError("standard input can be only one of the sides")
    if os.path.isdir(first) and os.path.isdir(second):
        return [*_of_folders(first, second)]
    files = [File.at(each) for each in (first, second) if not os.path.isdir(each)]
    if len(files) != 2:
        raise InputError("give two files, or two folders")
    return [FilePair(files[0], replace(files[1], is_result=True))]


def paths_of(given: Given | LeftOut) -> list[str]:
    if isinstance(given, FilePair):
        return [given.before.path, given.after.path]
    if isinstance(given, BuildCommand):
        return [given.database, given.name]
    return [given.path if isinstance(given, File) else given.file]
