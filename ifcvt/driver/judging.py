"""Compiling, proving and explaining in other processes, with each result passed on at once."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice

from emulator.verdict import Judgement, accident, unknown
from ifcvt.driver.executor import Executor
from ifcvt.driver.explaining import Inquiry, explained, questions_about
from ifcvt.driver.opening import need_compiling, open_all
from ifcvt.driver.options import Options
from ifcvt.driver.proving import finished, result_of
from ifcvt.driver.results import Result
from ifcvt.driver.tasks import in_tasks, survivors
from ifcvt.driver.units import TimelineMaker, Unit
from ifcvt.inputs.collector import collect_between_functions, collect_between_tasks
from ifcvt.inputs.given import Given
from ifcvt.inputs.model import ALL_FUNCTIONS, FEW, LeftOut, Subject
from ifcvt.inputs.names import no_such_function
from ifcvt.inputs.unread import size_of

_DIED = "the process that judged it died (a crash in unicorn or keystone, or no memory)"

Part = Subject | LeftOut
Checked = tuple[Part, Result | LeftOut]


def _lost(part: Part) -> Result | LeftOut:
    if isinstance(part, LeftOut):
        return part
    return Result(part.file, part.function, accident(_DIED), origin=part.origin)


def _size_of(part: Part) -> int:
    steps = () if isinstance(part, LeftOut) else part.steps
    return sum(size_of(each.before) for each in steps if not each.is_idle)


def _of_first_step(result: Result | LeftOut) -> Judgement:
    if isinstance(result, LeftOut):
        return unknown(result.reason)
    return result.steps[0].judgement if result.steps else result.judgement


def _needs_explaining(part: Part, result: Result | LeftOut) -> bool:
    return isinstance(part, Subject) and part.can_be_split and not _of_first_step(result).passed


def _prove_each(options: Options, parts: list[Part]) -> list[Result | LeftOut]:
    results: list[Result | LeftOut] = []
    for part in parts:
        if isinstance(part, LeftOut):
            results.append(part)
            continue
        result = result_of(part, options)
        is_final = not _needs_explaining(part, result)
        results.append(finished(part, result, options) if is_final else result)
        collect_between_functions()
    collect_between_tasks()
    return results


def _explain_each(
    options: Options, make_timeline: TimelineMaker, questions: list[Inquiry]
) -> list[Checked]:
    answers = explained(questions, make_timeline, options)
    checked: list[Checked] = [(each, finished(each, result, options)) for each, result in answers]
    collect_between_functions()
    collect_between_tasks()
    return checked


def _with_explanations(
    unit: Unit, checked: Iterable[Checked], options: Options, executor: Executor, *, of_all: bool
) -> Iterator[Checked]:
    """Functions that need explaining come last, since they share the compiler's runs."""
    waiting: list[tuple[Subject, Judgement]] = []
    for part, result in checked:
        is_shown = of_all and isinstance(part, Subject) and part.can_be_split
        if isinstance(part, Subject) and (is_shown or _needs_explaining(part, result)):
            waiting.append((part, _of_first_step(result)))
        else:
            yield part, result
    if not waiting:
        return
    assert unit.timeline
    size = sum(map(_size_of, unit.parts))
    questions = questions_about(waiting, size, options, is_built=unit.is_of_a_build)
    tasks = in_tasks(questions, lambda each: _size_of(each.subject))
    work = partial(_explain_each, options, unit.timeline)
    for question, answer in survivors(work, tasks, executor):
        yield answer or (question.subject, _lost(question.subject))


def _checked_units(
    everything: list[Given | LeftOut],
    options: Options,
    executor: Executor,
    share: int | None = None,
    on_opened: Callable[[], None] = lambda: None,
) -> Iterator[tuple[Unit, Iterator[Checked]]]:
    names: set[str] = set()
    in_progress: deque[Unit] = deque()

    def groups() -> Iterator[list[Part]]:
        for unit in open_all(everything, options, executor):
            names.update(unit.names)
            if share is not None and len(unit.names) > share:
                unit.parts = [
                    replace(e, is_brief=True) if isinstance(e, Subject) else e for e in unit.parts
                ]
            in_progress.append(unit)
            on_opened()
            yield unit.parts

    # Tasks of many compiled files each would put off the first result until most were compiled.
    apart = groups() if need_compiling(everything, options) else [chain.from_iterable(groups())]
    tasks = (task for each in apart for task in in_tasks(each, _size_of))
    answered = survivors(partial(_prove_each, options), tasks, executor)
    checked = ((part, result or _lost(part)) for part, result in answered)
    room = FEW
    for first in checked:
        while not (unit := in_progress.popleft()).parts:
            yield unit, iter(())
        is_brief = isinstance(first[0], Subject) and first[0].is_brief
        room -= 0 if is_brief else len(unit.parts)
        its_own = chain([first], islice(checked, len(unit.parts) - 1))
        of_all = options.shows_each_pass and room >= 0 and not is_brief
        results = _with_explanations(unit, its_own, options, executor, of_all=of_all)
        yield unit, ((part, replace(e, manifest=unit.manifest)) for part, e in results)
    yield from ((each, iter(())) for each in in_progress)
    if options.function is not None and names and not {options.function, ALL_FUNCTIONS} & names:
        raise no_such_function(options.function, sorted(names))


def judged_units(
    everything: list[Given | LeftOut],
    options: Options,
    executor: Executor,
    share: int | None,
    on_opened: Callable[[], None],
) -> Iterator[Unit]:
    """Each input in turn, with its results, which must be taken before the next.

    An input with more than `share` functions shows only those that fail. Raises `InputError` at
    the end if the chosen function is nowhere.
    """
    for unit, checked in _checked_units(everything, options, executor, share, on_opened):
        yield replace(unit, parts=[], results=(result for _, result in checked))


def judge_all(
    everything: list[Given | LeftOut], options: Options, executor: Executor
) -> Iterator[Checked]:
    """For tools that go on to work with the steps that were judged. It uses no cache."""
    for _, checked in _checked_units(everything, options, executor):
        yield from checked
