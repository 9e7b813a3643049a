"""Judging many functions: what there is to judge, and the work that is done in other processes."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from backend.contract import ContractError
from backend.errors import InputError
from backend.mir.model import Function
from backend.pipeline import Conversion, Pipeline, VerifierError
from emulator.judge import judge
from emulator.verdict import Judgement, Kind, Settings, Verdict, miscompiled, unknown
from ifcvt.inputs.sources import Unread, read, read_input, size_of
from ifcvt.jobs.executor import Executor
from ifcvt.jobs.results import Result
from ifcvt.jobs.tasks import in_tasks

_DIED = "the process that judged it died (a crash in unicorn or keystone, or no memory)"


class Item(NamedTuple):
    """One function to judge."""

    before: Unread
    # What became of it; or a verdict, if that is already known; or None, to run our own passes.
    after: Unread | Judgement | None
    arguments: list[str]  # as for `Result`


def run_passes(pipeline: Pipeline, function: Function) -> Conversion | Judgement:
    try:
        return pipeline.run(function)
    except ContractError as error:
        return miscompiled(Kind.BROKEN_CONTRACT, str(error))
    except VerifierError as error:
        return miscompiled(Kind(error.fault.kind), str(error))


def invalid_result(error: InputError) -> Judgement:
    """What would be bad input is, in the result of a pass, that pass's fault."""
    is_structural = "bb." in error.cause or "cut off" in error.cause
    return miscompiled(
        Kind.BROKEN_CFG if is_structural else Kind.UNENCODABLE,
        f"the result is not valid MIR: {error}",
    )


@dataclass(frozen=True)
class Checker:
    pipeline: Pipeline = Pipeline()
    settings: Settings = Settings()
    keeps_all_code: bool = False  # and not only that of failures

    def other_side(self, before: Function, item: Item) -> Function | Judgement:
        """The function after the pass, or why there is none."""
        if isinstance(item.after, Judgement):
            return item.after
        if item.after is None:
            conversion = run_passes(self.pipeline, before)
            return conversion if isinstance(conversion, Judgement) else conversion.function
        if item.after is item.before:
            return before
        try:
            return read(item.after, before)
        except InputError as error:
            return invalid_result(error)

    def check(self, item: Item) -> Result | InputError:
        try:
            before = read_input(item.before)
        except InputError as error:
            if isinstance(item.after, Judgement) and item.after.kind is Kind.CRASH:
                return Result(
                    item.before.file, item.before.name, item.after, arguments=item.arguments
                )
            return error
        after = None
        try:
            other = self.other_side(before, item)
            after = other if isinstance(other, Function) else None
            judgement = (
                other if isinstance(other, Judgement) else judge(before, other, self.settings)
            )
        except Exception as error:  # one function must not cost the others their verdicts
            judgement = unknown(f"internal error, please report it: {error!r}")
        is_wanted = self.keeps_all_code and judgement.verdict is not Verdict.UNCHANGED
        result = Result.of(before, after, judgement, with_code=is_wanted or not judgement.passed)
        result.arguments, result.is_ours = item.arguments, item.after is None
        return result


def _check_each(checker: Checker, items: list[Item | InputError]) -> list[Result | InputError]:
    return [each if isinstance(each, InputError) else checker.check(each) for each in items]


def _size_of(item: Item | InputError) -> int:
    return 0 if isinstance(item, InputError) else size_of(item.before)


def check_all(
    items: Iterable[Item | InputError], checker: Checker, executor: Executor
) -> Iterator[Result | InputError]:
    """In order. A function that kills its worker is `unknown`, and the rest are still judged."""
    work = partial(_check_each, checker)
    for task, results in executor.map(work, in_tasks(items, _size_of)):
        if results is not None:
            yield from results
            continue
        for (item,), alone in executor.map(work, ([each] for each in task)):
            if alone:
                yield from alone
            elif isinstance(item, InputError):
                yield item
            else:
                yield Result(item.before.file, item.before.name, unknown(_DIED))
