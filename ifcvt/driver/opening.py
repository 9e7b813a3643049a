"""Opening all the inputs. What needs a compiler is opened by the executor's processes.

An entry of a clang build first becomes bitcode. Neighbours that are small and have the same options
then share the backend's runs: see `compilers.batches`.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from ifcvt.driver.executor import Executor
from ifcvt.driver.options import Options
from ifcvt.driver.subjects import opened
from ifcvt.driver.tasks import survivors
from ifcvt.driver.units import Unit
from ifcvt.inputs.builds import BuildCommand
from ifcvt.inputs.given import Given
from ifcvt.inputs.model import LeftOut, Omission

if TYPE_CHECKING:
    from ifcvt.compilers.backends import ByClang

_MOST_IN_A_BATCH = 16
_MOST_BITCODE = 1 << 20  # bytes in a batch, whose MIR is some twenty times as long
_BATCHES_AHEAD = 2


class _Input(NamedTuple):
    given: Given | LeftOut
    backend: "ByClang | None" = None

    @property
    def module(self) -> str:
        return (self.backend and self.backend.ir) or ""

    def is_compiled_like(self, other: "_Input") -> bool:
        if not (self.backend and other.backend and self.module and other.module):
            return False
        return self.backend.without_input() == other.backend.without_input()


def need_compiling(everything: list[Given | LeftOut], options: Options) -> bool:
    return options.has_compiler or any(isinstance(each, BuildCommand) for each in everything)


def _with_bitcode(options: Options, given: Given | LeftOut) -> _Input:
    if not isinstance(given, BuildCommand):
        return _Input(given)
    from ifcvt.driver.compiling import as_bitcode

    return _Input(given, as_bitcode(given, options))


def _batches(inputs: Iterable[_Input], most: int) -> Iterator[list[_Input]]:
    batch: list[_Input] = []
    for each in inputs:
        fits = len(batch) < most and sum(len(e.module) for e in (*batch, each)) <= _MOST_BITCODE
        if batch and not (fits and each.is_compiled_like(batch[0])):
            yield batch
            batch = []
        batch.append(each)
    if batch:
        yield batch


def _opened_together(options: Options, inputs: list[_Input]) -> list[Unit]:
    from ifcvt.compilers.batches import Batch

    first = inputs[0].backend
    batch = Batch(first.job if first else None, (each.module for each in inputs))
    return [opened(options, given, e and replace(e, batch=batch)) for given, e in inputs]


def open_all(
    everything: list[Given | LeftOut], options: Options, executor: Executor
) -> Iterator[Unit]:
    """In order."""
    if not need_compiling(everything, options):
        yield from (opened(options, each) for each in everything)
        return
    options = replace(options, jobs=max(1, executor.jobs // len(everything)))
    answers = executor.map(partial(_with_bitcode, options), everything)
    inputs = (found or _Input(given) for given, found in answers)
    batches = _batches(inputs, min(_MOST_IN_A_BATCH, len(everything) // executor.jobs))
    work = partial(_opened_together, options)
    for (given, _), found in survivors(work, batches, executor, _BATCHES_AHEAD):
        name = given.file if isinstance(given, LeftOut) else given.name
        lost = LeftOut(Omission.ERROR, name, "the process that compiled it died")
        yield found or Unit(parts=[lost])
