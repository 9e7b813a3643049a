"""Judging many functions, in other processes, with each result passed on as soon as it is known."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice

from emulator.verdict import unknown
from ifcvt.driver.checker import Checker, needs_details
from ifcvt.driver.choices import Choices
from ifcvt.driver.executor import Executor
from ifcvt.driver.results import Result
from ifcvt.driver.subjects import Opened, in_detail, need_compiling, open_all
from ifcvt.driver.tasks import in_tasks
from ifcvt.inputs.collector import collect_between_functions, collect_between_tasks
from ifcvt.inputs.given import Given
from ifcvt.inputs.model import ALL_FUNCTIONS, FEW, LeftOut, Subject
from ifcvt.inputs.names import no_such_function
from ifcvt.inputs.sources import size_of

_DIED = "the process that judged it died (a crash in unicorn or keystone, or no memory)"

Part = Subject | LeftOut
Checked = tuple[Part, Result | LeftOut]


def _check(checker: Checker, subject: Subject) -> Result | LeftOut:
    if subject.is_brief and not subject.leap:
        checker = replace(checker, keeps_all_code=False)
    if isinstance(result := checker.check(subject), LeftOut):
        return result
    if result.judgement.passed:
        return result.without_code() if subject.is_brief else result
    from ifcvt.driver.findings import as_finding

    return as_finding(subject, result, checker)


def _check_each(checker: Checker, parts: list[Part]) -> list[Result | LeftOut]:
    results = []
    for each in parts:
        results.append(each if isinstance(each, LeftOut) else _check(checker, each))
        collect_between_functions()
    collect_between_tasks()
    return results


def _size_of(part: Part) -> int:
    steps = () if isinstance(part, LeftOut) else part.steps
    return sum(size_of(each.before) for each in steps if each.after is not each.before)


def _lost(part: Part) -> Result | LeftOut:
    if isinstance(part, LeftOut):
        return part
    return Result(part.file, part.function, unknown(_DIED), origin=part.origin)


def _check_parts(
    groups: Iterable[Iterable[Part]], checker: Checker, executor: Executor
) -> Iterator[Checked]:
    """In order. A function that kills its worker is `unknown`, and the rest are still judged."""
    work = partial(_check_each, checker)
    tasks = (task for each in groups for task in in_tasks(each, _size_of))
    for task, results in executor.map(work, tasks):
        if results is not None:
            yield from zip(task, results, strict=True)
            continue
        for (part,), alone in executor.map(work, ([each] for each in task)):
            yield part, alone[0] if alone else _lost(part)


def _with_details(
    found: Opened, checked: Iterable[Checked], checker: Checker, executor: Executor, *, always: bool
) -> Iterator[Checked]:
    """Functions that their leap does not prove come last, since one compilation serves them all."""
    waiting = []
    for part, result in checked:
        is_shown = always and isinstance(part, Subject) and part.steps[0].is_leap
        if isinstance(part, Subject) and (is_shown or needs_details(part, result)):
            waiting.append(replace(part, has_failed_its_leap=needs_details(part, result)))
        else:
            yield part, result
    if waiting:
        assert found.compilation
        for _, parts in executor.map(partial(in_detail, found.compilation), [waiting]):
            if parts is None:
                yield from ((each, _lost(each)) for each in waiting)
            else:
                yield from _check_parts([parts], checker, executor)


def check_inputs(
    everything: list[Given | LeftOut],
    choices: Choices,
    checker: Checker,
    executor: Executor,
    on_opened: Callable[[], None] = lambda: None,
) -> Iterator[tuple[Opened, Iterator[Checked]]]:
    """Each input in turn, with its results, which must be taken before the next.

    Raises `InputError` at the end if the chosen function is nowhere.
    """
    names: set[str] = set()
    in_progress: deque[Opened] = deque()

    def groups() -> Iterator[list[Part]]:
        for found in open_all(everything, choices, executor):
            names.update(found.names)
            in_progress.append(found)
            on_opened()
            yield found.parts

    # Tasks of many compiled files each would put off the first result until most were compiled.
    are_apart = need_compiling(everything, choices)
    checked = _check_parts(
        groups() if are_apart else [chain.from_iterable(groups())], checker, executor
    )
    room = FEW
    for first in checked:
        while not (found := in_progress.popleft()).parts:
            yield found, iter(())
        is_brief = isinstance(first[0], Subject) and first[0].is_brief
        room -= 0 if is_brief else len(found.parts)
        its_own = chain([first], islice(checked, len(found.parts) - 1))
        always = choices.shows_each_pass and room >= 0 and not is_brief
        detailed = _with_details(found, its_own, checker, executor, always=always)
        yield found, ((part, replace(e, manifest=found.manifest)) for part, e in detailed)
    yield from ((each, iter(())) for each in in_progress)
    if choices.function is not None and names and not {choices.function, ALL_FUNCTIONS} & names:
        raise no_such_function(choices.function, sorted(names))


def check_all(
    everything: list[Given | LeftOut], choices: Choices, checker: Checker, executor: Executor
) -> Iterator[Checked]:
    for _, checked in check_inputs(everything, choices, checker, executor):
        yield from checked
