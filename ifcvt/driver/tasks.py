"""Sharing work on many functions among processes."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from typing import TypeVar

from backend.errors import InputError
from ifcvt.driver.executor import AHEAD, Executor, executor_for
from ifcvt.inputs.unread import Unread, size_of

Thing = TypeVar("Thing")
Answer = TypeVar("Answer")

_BYTES_IN_A_TASK = 1 << 19
_COST_OF_A_FUNCTION = 2000


def in_tasks(things: Iterable[Thing], size: Callable[[Thing], int]) -> Iterator[list[Thing]]:
    """Groups that are large enough to be worth sending to another process."""
    task: list[Thing] = []
    total = 0
    for thing in things:
        task.append(thing)
        total += size(thing) + _COST_OF_A_FUNCTION
        if total >= _BYTES_IN_A_TASK:
            yield task
            task, total = [], 0
    if task:
        yield task


def survivors(
    work: Callable[[list[Thing]], list[Answer]],
    tasks: Iterable[list[Thing]],
    executor: Executor,
    ahead: int = AHEAD,
) -> Iterator[tuple[Thing, Answer | None]]:
    """In order. What kills its worker has no answer, and the rest of its task is done again."""
    for task, answers in executor.map(work, tasks, ahead=ahead):
        if answers is not None:
            yield from zip(task, answers, strict=True)
            continue
        for (thing,), alone in executor.map(work, ([each] for each in task)):
            yield thing, alone[0] if alone else None


def _each(work: Callable[[Unread], Answer], task: list[Unread]) -> list[Answer]:
    return [work(each) for each in task]


def _unless_lost(task: list[Unread], answers: list[Answer] | None) -> list[Answer]:
    if answers is None:
        raise InputError("the process that worked on it died", task[0].file)
    return answers


@contextmanager
def map_functions(
    work: Callable[[Unread], Answer], functions: Iterable[Unread], jobs: int | None
) -> Iterator[Iterator[Answer]]:
    """The answers, in order. With one job, or little to do, the work stays in this process."""
    rest = in_tasks(functions, size_of)
    first = list(islice(rest, 2))
    tasks = chain(first, rest)
    with executor_for(jobs) as executor:
        if len(first) < 2 or executor.jobs == 1:
            yield map(work, chain.from_iterable(tasks))
        else:
            answered = executor.map(partial(_each, work), tasks)
            yield chain.from_iterable(_unless_lost(*each) for each in answered)
