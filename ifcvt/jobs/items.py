"""From a file, or a pair of files, to the functions that there are to judge."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from backend.errors import InputError
from backend.mir.reader import Document
from backend.mir.target import Target
from emulator.verdict import Judgement, unknown
from ifcvt.inputs.files import read_text
from ifcvt.inputs.sources import Source, Unread, target_of_flags
from ifcvt.inputs.units import C_SUFFIXES, Unit
from ifcvt.jobs.checking import Item
from ifcvt.jobs.executor import Executor

if TYPE_CHECKING:
    from ifcvt.compilers.driver import Llc


@dataclass(frozen=True)
class Request:
    target: Target = Target()
    function: str | None = None
    llc: "Llc | None" = None
    options: tuple[str, ...] = ()  # the command line's, as needed to repeat a check
    has_spare_cores: bool = False

    def _arguments(self, unit: Unit, name: str, *, is_alone: bool) -> list[str]:
        extra = [
            *(each for each in unit.compiler_arguments if each != unit.path),
            *(self.llc.extra if self.llc else ()),
        ]
        chosen = [] if is_alone else ["--function", name]
        paths = filter(None, (unit.path, unit.other))
        return [*paths, *chosen, *self.options, *["--"] * bool(extra), *extra]

    def _of_llc(self, unit: Unit, llc: "Llc") -> list[Item]:
        from ifcvt.compilers.compilation import Compilation

        path = unit.path
        if unit.compiler_arguments or path.endswith(C_SUFFIXES):
            arguments = [*(unit.compiler_arguments or [os.path.join(".", path)]), *llc.extra]
            compilation = Compilation.of_c(llc, arguments, path, self.target, unit.folder)
            pairs = compilation.pairs(at_once=self.has_spare_cores)
        elif path.endswith(".ll"):
            compilation = Compilation.of_ir(llc, read_text(path), path, self.target)
            pairs = compilation.pairs(at_once=self.has_spare_cores)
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
        if unit.compiler_arguments or unit.path.endswith((".ll", *C_SUFFIXES)):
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
        request = replace(self, has_spare_cores=executor.jobs >= 2 * len(units))
        for unit, found in executor.map(request.items_or_error, units):
            if found is None:
                yield InputError("the process that compiled it died", unit.path)
            else:
                yield from found


def _unless_same(after: Unread | Judgement | None, before: Unread) -> Unread | Judgement | None:
    """`before` itself if the texts are equal, so that it is sent and read only once."""
    is_same = (
        isinstance(after, Document) and isinstance(before, Document) and after.text == before.text
    )
    return before if is_same else after
