"""From the paths on a command line to the functions that there are to judge."""

import json
import os
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from backend.errors import InputError
from backend.mir.reader import Document
from backend.mir.target import Target
from emulator.verdict import Judgement, unknown
from ifcvt.checking import Item
from ifcvt.executor import Executor
from ifcvt.files import files_under, read_text
from ifcvt.sources import Source, Unread, target_of_flags

if TYPE_CHECKING:
    from ifcvt.llvm.driver import Llc

_C_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".i", ".ii")
_DATABASE = "compile_commands.json"
# Of a recorded command, what would write files or name the output.
_DROPPED = {"-c": 0, "-S": 0, "-o": 1, "-MD": 0, "-MMD": 0, "-MP": 0, "-MF": 1, "-MT": 1, "-MQ": 1}
_DROPPED |= {"-save-temps": 0, "-flto": 0, "-flto=thin": 0, "-flto=full": 0, "--": 0}


class Unit(NamedTuple):
    """One file, or one pair of files."""

    path: str
    other: str = ""
    compiler_arguments: tuple[str, ...] = ()  # from a compilation database
    folder: str | None = None


@dataclass(frozen=True)
class Request:
    target: Target = Target()
    function: str | None = None
    llc: "Llc | None" = None
    options: tuple[str, ...] = ()  # the command line's, as needed to repeat a check

    def _arguments(self, unit: Unit, name: str, *, is_alone: bool) -> list[str]:
        extra = [
            *(each for each in unit.compiler_arguments if each != unit.path),
            *(self.llc.extra if self.llc else ()),
        ]
        chosen = [] if is_alone else ["--function", name]
        paths = filter(None, (unit.path, unit.other))
        return [*paths, *chosen, *self.options, *["--"] * bool(extra), *extra]

    def _of_llc(self, unit: Unit, llc: "Llc") -> list[Item]:
        path = unit.path
        if unit.compiler_arguments or path.endswith(_C_SUFFIXES):
            arguments = [*(unit.compiler_arguments or [os.path.join(".", path)]), *llc.extra]
            pairs = llc.on_c(arguments, path, self.target, unit.folder)
        elif path.endswith(".ll"):
            pairs = llc.on_ir(read_text(path), path, self.target)
        else:
            target = self.target.overridden_by(target_of_flags(" ".join(llc.extra)))
            source = Source.of_file(path, target)
            wanted = self.function is None or self.function in source.functions
            pairs = llc.on_mir(source, self.function) if wanted else []
        is_alone = len(pairs) == 1 and not self.function
        return [
            Item(
                before,
                _unless_same(after, before),
                self._arguments(unit, before.name, is_alone=is_alone),
            )
            for before, after in pairs
            if self.function in (None, before.name)
        ]

    def items_of(self, unit: Unit) -> list[Item]:
        if self.llc:
            return self._of_llc(unit, self.llc)
        if unit.compiler_arguments or unit.path.endswith((".ll", *_C_SUFFIXES)):
            raise InputError("to judge C or LLVM IR, name a compiler with --llc", unit.path)
        source = Source.of_file(unit.path, self.target)
        results = source.results
        if unit.other:
            other = Source.of_file(unit.other, self.target)
            results = other.functions | other.results
            if len(results) == len(source.functions) == 1:
                results = dict(zip(source.functions, results.values(), strict=True))
        missing = (
            unknown(f"it is missing from {unit.other or 'the after side'}") if results else None
        )
        return [
            Item(
                each,
                _unless_same(results.get(name, missing), each),
                self._arguments(unit, name, is_alone=len(source.functions) == 1),
            )
            for name, each in source.functions.items()
            if self.function in (None, name)
        ]

    def items_or_error(self, unit: Unit) -> list[Item | InputError]:
        try:
            return [*self.items_of(unit)]
        except InputError as error:
            return [error if error.file else InputError(error.cause, unit.path)]

    def items(self, units: list[Unit], executor: Executor) -> Iterator[Item | InputError]:
        if not self.llc:
            for unit in units:
                yield from self.items_or_error(unit)
            return
        for unit, found in executor.map(self.items_or_error, units):
            yield from (
                found
                if found is not None
                else [InputError("the process that compiled it died", unit.path)]
            )


def _unless_same(after: Unread | Judgement | None, before: Unread) -> Unread | Judgement | None:
    """`before` itself if the texts are equal, so that it is sent and read only once."""
    is_same = (
        isinstance(after, Document) and isinstance(before, Document) and after.text == before.text
    )
    return before if is_same else after


def _database_units(path: str) -> list[Unit]:
    units = []
    try:
        for entry in json.loads(read_text(path)):
            words = iter((entry.get("arguments") or shlex.split(entry["command"]))[1:])
            folder = os.path.join(os.path.dirname(os.path.abspath(path)), entry["directory"])
            file = os.path.normpath(os.path.join(folder, entry["file"]))
            arguments = []
            for word in words:
                if _DROPPED.get(word):
                    next(words, None)
                elif word not in _DROPPED and not word.startswith(("-o", "-MF", "-Wp,-M")):
                    is_source = os.path.normpath(os.path.join(folder, word)) == file
                    arguments.append(file if is_source else word)
            if file.endswith(_C_SUFFIXES):
                units.append(Unit(file, "", tuple(arguments), folder))
    except json.JSONDecodeError as error:
        raise InputError(f"not JSON: {error.msg}", path, error.lineno) from None
    except (AttributeError, KeyError, TypeError, ValueError, RecursionError):
        raise InputError(
            "each entry needs a directory, a file, and a command or arguments", path
        ) from None
    return units


def units_of(first: str, second: str | None, *, compiles: bool) -> list[Unit]:
    if second is None:
        database = os.path.join(first, _DATABASE) if os.path.isdir(first) else first
        if (
            database.endswith(".json")
            and os.path.isfile(database)
            and (compiles or database == first)
        ):
            return _database_units(database)
        return [
            Unit(each)
            for each in files_under(first, (".mir", ".ll", ".c") if compiles else (".mir",))
        ]
    if compiles:
        raise InputError("with --llc, give one input: llc makes the other side")
    if os.path.isdir(first) != os.path.isdir(second):
        missing = next(
            (each for each in (first, second) if not os.path.exists(each) and each != "-"), ""
        )
        raise InputError(
            "it does not exist" if missing else "give two files, or two folders", missing
        )
    if not os.path.isdir(first):
        return [Unit(first, second)]
    return [
        Unit(each, os.path.join(second, os.path.relpath(each, first)))
        for each in files_under(first, (".mir",))
    ]
