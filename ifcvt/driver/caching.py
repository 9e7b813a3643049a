"""The results for entries of a build, kept from one run to the next.

An entry of a build is filed under all that is known before it is compiled. With its results go
the answers to all questions about files that the compiler may have asked, which must still hold.
To recall it takes no compiler and no judge.
"""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from backend.errors import InputError
from emulator.verdict import Kind
from ifcvt.cache import store
from ifcvt.cache.installation import installation
from ifcvt.cache.observer import Dependencies, Observer, Question
from ifcvt.driver.options import Options
from ifcvt.driver.results import Result
from ifcvt.inputs.builds import BuildCommand
from ifcvt.inputs.model import LeftOut, Omission
from ifcvt.inputs.readings import Reading

Parts = list[Result | LeftOut]

# What clang, GCC and the loader read.
_VARIABLES = (
    r"C?PATH|\w+_INCLUDE_PATH|(COMPILER|LIBRARY)_PATH|(CCC|CLANG|LLVM|GCC|LD|DYLD|CC_PRINT|RC)_\w+"
    r"|SOURCE_DATE_EPOCH|SDKROOT|\w+_DEPLOYMENT_TARGET|ARM_(PRODUCT|TOOL)_\w+"
)
# Reasons that the machine's load may have caused.
_ACCIDENT = r"internal error|\bdied\b|\bdies of|timed out|could not be had"


def _is_repeatable(part: Result | LeftOut, dependencies: Dependencies) -> bool:
    if part.is_unshipped:  # what is said of it rests on times, too
        return False
    if isinstance(part, LeftOut):
        is_empty = part.why is Omission.EMPTY and dependencies.has_sources
        return is_empty or part.why is Omission.SKIPPED
    judgements = (part.judgement, *(each.judgement for each in part.steps))
    return dependencies.has_sources and not any(
        each.kind is Kind.CRASH or re.search(_ACCIDENT, each.reason) for each in judgements
    )


def _expansion(command: BuildCommand, options: Options) -> list[tuple[str, ...]]:
    from ifcvt.compilers.toolchain import clang_flags, job_of_entry

    command = replace(command, reading=Reading())
    with suppress(InputError):
        job_of_entry(command, [*clang_flags(options.target), *options.flags], None)
    return command.reading.commands


def _in_image(parts: Parts, image: str) -> object:
    from ifcvt.driver.object_check import outcome_in_image

    files = parts[0].manifest.files if parts[0].manifest else ()
    try:
        return [outcome_in_image(each.path, image) for each in files if each.role == "object"]
    except InputError as error:
        return str(error)


class _Entry(NamedTuple):
    parts: Parts
    answers: dict[Question, object]
    commands: list[tuple[str, ...]] | None  # as for `Dependencies`
    detail: tuple[bool, bool]
    # Any edit makes a new image. It is enough that the new one holds this object as the old did.
    image: Mapping[Question, object]
    in_image: object


class Cache:
    def __init__(self, options: Options, share: int | None = None) -> None:
        """`share` is as in `Choices`."""
        self._options, self._share = options, share
        self._keys: dict[BuildCommand, str | None] = {}
        self._compilers: dict[tuple[str, str], str | None] = {}
        self.store = store.Store(options.cache or store.default_folder())
        self._observer = observer = Observer(self.store)
        chosen = replace(options, entry=None, accept=None).bearing_on_verdicts()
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

    def _detail(self, parts: Parts) -> tuple[bool, bool]:
        """Whether these options keep more code, and judge more passes, than a plain check."""
        results = [each for each in parts if isinstance(each, Result)]
        is_shown = bool(results) and (self._share is None or len(results) <= self._share)
        is_drawn = is_shown or not all(each.judgement.passed for each in results)
        html = bool(self._options.html)
        return html and is_drawn, (html or self._options.verbose) and is_shown

    def _put(self, key: str, entry: _Entry) -> None:
        if image := self._options.image:
            if not (answers := self._observer.answers_to([("content", (image,))])):
                return
            entry = entry._replace(image=answers)
        self.store.put(key, entry)

    def recall(self, command: BuildCommand) -> Parts | None:
        key = self._keys[command] = self._key_of(command)
        entry: _Entry | None = self.store.get(key) if key else None
        if not key or not entry or not self._observer.still_gives(entry.answers):
            return None
        if entry.detail != self._detail(entry.parts):
            return None
        if entry.commands is not None and entry.commands != _expansion(command, self._options):
            return None
        if self._options.image and not self._observer.still_gives(entry.image):
            if entry.in_image != _in_image(entry.parts, self._options.image):
                return None
            self._put(key, entry)
        for each in entry.parts:
            if isinstance(each, Result):  # the entry may have moved in its database
                each.arguments = (*command.naming, *each.arguments[len(command.naming) :])
        return entry.parts

    def keep(self, command: BuildCommand, dependencies: Dependencies, parts: Parts) -> None:
        if not parts or not all(_is_repeatable(each, dependencies) for each in parts):
            return
        in_image = self._options.image and _in_image(parts, self._options.image)
        answers = self._observer.answers_to(dependencies.questions)
        # The key is another if a response file has changed meanwhile.
        if answers and (key := self._keys[command]) and key == self._key_of(command):
            entry = _Entry(parts, answers, dependencies.commands, self._detail(parts), {}, in_image)
            self._put(key, entry)
