"""The results for entries of a build, kept from one run to the next.

An entry of a build is filed under all that is known before it is compiled. With its results go
the answers to all questions about files that the compiler may have asked, which must still hold.
To look it up takes no compiler and no judge.
"""

import os
import re
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from backend.errors import InputError
from emulator.verdict import Kind
from ifcvt.cache import store
from ifcvt.cache.installation import installation
from ifcvt.cache.observer import Dependencies, FileQuestion, Observer
from ifcvt.driver.options import Options
from ifcvt.driver.results import Result
from ifcvt.inputs.builds import BuildCommand
from ifcvt.inputs.model import LeftOut, Omission
from ifcvt.inputs.readings import Reading

_Kept = list[Result | LeftOut]

# What clang, GCC and the loader read.
_VARIABLES = (
    r"C?PATH|\w+_INCLUDE_PATH|(COMPILER|LIBRARY)_PATH|(CCC|CLANG|LLVM|GCC|LD|DYLD|CC_PRINT|RC)_\w+"
    r"|SOURCE_DATE_EPOCH|SDKROOT|\w+_DEPLOYMENT_TARGET|ARM_(PRODUCT|TOOL)_\w+"
)


def _is_repeatable(part: Result | LeftOut, dependencies: Dependencies) -> bool:
    if part.is_unshipped:  # what is said of it rests on times, too
        return False
    if isinstance(part, LeftOut):
        is_empty = part.why is Omission.EMPTY and dependencies.has_sources
        return is_empty or part.why is Omission.SKIPPED
    judgements = (part.judgement, *(each.judgement for each in part.steps))
    return dependencies.has_sources and not any(
        each.kind is Kind.CRASH or each.is_accident for each in judgements
    )


def _expansion(command: BuildCommand, options: Options) -> list[tuple[str, ...]]:
    from ifcvt.compilers.toolchain import clang_flags, job_of_entry

    command = replace(command, reading=Reading())
    with suppress(InputError):
        job_of_entry(command, [*clang_flags(options.target), *options.flags], None)
    return command.reading.commands


class _Entry(NamedTuple):
    parts: _Kept
    answers: dict[FileQuestion, object]
    commands: list[tuple[str, ...]] | None  # as for `Dependencies`
    detail: tuple[bool, ...]


class Cache:
    def __init__(self, options: Options, share: int | None = None) -> None:
        """An entry with more than `share` functions shows only those that fail."""
        self._options, self._share = options, share
        self._keys: dict[BuildCommand, str | None] = {}
        self._compilers: dict[tuple[str, str], str | None] = {}
        self.store = store.Store(options.cache or store.default_folder())
        self._observer = observer = Observer(self.store)
        of_entries = replace(options, image=None, flash=None, map=None, link=None, stamped=())
        chosen = replace(of_entries, entry=None, accept=None).bearing_on_verdicts()
        variables = sorted(e for e in os.environ.items() if re.fullmatch(_VARIABLES, e[0]))
        self._common = store.key_of(installation(observer), chosen, variables)

    def _key_of(self, given: BuildCommand) -> str | None:
        """The source is in it, so that each branch of a repository keeps entries of its own."""
        try:
            command = given.name, given.folder, given.words, given.arguments()
        except InputError:
            return None
        source = self._observer.ask(("content", (given.name,)))
        if (named := (given.compiler, given.folder)) not in self._compilers:
            self._compilers[named] = given.compiler_path()
        return store.key_of(self._common, command, self._compilers[named], source)

    def _detail(self, parts: _Kept) -> tuple[bool, ...]:
        """Whether these options keep more code, and judge more passes, than a plain check."""
        results = [each for each in parts if isinstance(each, Result)]
        is_shown = bool(results) and (self._share is None or len(results) <= self._share)
        is_open = any(each.was_explained for each in results)
        is_drawn = is_shown or is_open or not all(each.judgement.passed for each in results)
        options = self._options
        return (
            options.keeps_all_code and is_drawn,
            options.shows_each_pass and (is_shown or is_open),
            bool(options.baseline) and is_open,
        )

    def look_up(self, command: BuildCommand) -> _Kept | None:
        key = self._keys[command] = self._key_of(command)
        entry: _Entry | None = self.store.get(key) if key else None
        if not key or not entry or not self._observer.still_gives(entry.answers):
            return None
        if entry.detail != self._detail(entry.parts):
            return None
        if entry.commands is not None and entry.commands != _expansion(command, self._options):
            return None
        for each in entry.parts:
            if isinstance(each, Result):  # the entry may have moved in its database
                each.arguments = (*command.naming, *each.arguments[len(command.naming) :])
        return entry.parts

    def keep(self, command: BuildCommand, dependencies: Dependencies, parts: _Kept) -> None:
        if not parts or not all(_is_repeatable(each, dependencies) for each in parts):
            return
        answers = self._observer.answers_to(dependencies.questions)
        # The key is another if a response file has changed meanwhile.
        if answers and (key := self._keys[command]) and key == self._key_of(command):
            entry = _Entry(parts, answers, dependencies.commands, self._detail(parts))
            self.store.put(key, entry)
