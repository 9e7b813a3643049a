"""Opening all the inputs. What needs a compiler is opened by the executor's processes.

An entry of a clang build first becomes bitcode. Neighbours that are small then go to one process
together, where those with the same options share the backend's runs: see `compilers.batches`.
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

_MOST_IN_A_TASK = 32
_MOST_BITCODE = 1 << 20  # bytes in a task, whose MIR is some twenty times as long
_TASKS_AHEAD = 2


class _Input(NamedTuple):
    given: Given | LeftOut
    backend: "ByClang | None" = None

    @property
    def module(self) -> str:
        return (self.backend and self.backend.ir) or ""


def need_compiling(everything: list[Given | LeftOut], options: Options) -> bool:
    return options.has_compiler or any(isinstance(each, BuildCommand) for each in everything)


def _with_bitcode(options: Options, given: Given | LeftOut) -> _Input:
    if not isinstance(given, BuildCommand):
        return _Input(given)
    from ifcvt.driver.compiling import as_bitcode

    return _Input(given, as_bitcode(given, options))


def _tasks(inputs: Iterable[_Input], most: int) -> Iterator[list[_Input]]:
    """What has no bitcode goes alone."""
    task: list[_Input] = []
    for each in inputs:
        sizes = [len(one.module) for one in (*task, each)]
        if task and (len(sizes) > most or sum(sizes) > _MOST_BITCODE or not all(sizes)):
            yield task
            task = []
        task.append(each)
    if task:
        yield task


def _opened_together(options: Options, inputs: list[_Input]) -> list[Unit]:
    from ifcvt.compilers.backends import in_batches

    backends = in_batches([each.backend for each in inputs])
    return [opened(options, e.given, one) for e, one in zip(inputs, backends, strict=True)]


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
    tasks = _tasks(inputs, min(_MOST_IN_A_TASK, len(everything) // executor.jobs))
    work = partial(_opened_together, options)
    for (given, _), found in survivors(work, tasks, executor, _TASKS_AHEAD):
        name = given.file if isinstance(given, LeftOut) else given.name
        lost = LeftOut(Omission.ERROR, name, "the process that compiled it died")
        yield found or Unit(parts=[lost])
