"""Judge stored mutants, and set the verdicts against qemu's answers."""

import json
import signal
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from random import Random
from typing import NamedTuple

import ifcvt
from bench.mutants.from_ir import against_its_ir
from emulator.judge import judge
from emulator.verdict import Judgement, Kind, Settings, Verdict
from ifcvt.driver.executor import executor_for

INDEX = "index.jsonl"
CONTROL = "none"  # in place of a mutation, for the correct conversion itself
_COLUMNS = ("wrong-code", "other fault", "unknown", "tested", "proved", "too slow", "error")
PATIENCE = 15  # seconds of CPU time for one mutant


class Mutant(NamedTuple):
    before: str
    after: str
    mutation: str
    differs: str  # how, under qemu


class Judged(NamedTuple):
    column: str
    reason: str
    seconds: float = 0


def stored(folder: Path) -> list[Mutant]:
    """In a fixed random order, so that any first part is a fair sample."""
    mutants = [Mutant(**json.loads(line)) for line in (folder / INDEX).read_text().splitlines()]
    Random(0).shuffle(mutants)
    return mutants


class _TooSlow(BaseException):
    """Not an `Exception`, which the judge might catch."""


@contextmanager
def _patience() -> Iterator[None]:
    is_over = False

    def give_up(*_: object) -> None:
        nonlocal is_over
        is_over = True
        raise _TooSlow

    # A callback from C swallows the exception. So it comes again, and no later result counts.
    signal.signal(signal.SIGPROF, give_up)
    signal.setitimer(signal.ITIMER_PROF, PATIENCE, 1)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        if is_over:
            raise _TooSlow


def _judgement(folder: Path, mutant: Mutant) -> Judgement:
    settings = Settings(shrinks=False)
    if mutant.before.endswith(".ll"):
        return against_its_ir((folder / mutant.after).read_text(), settings)
    (before,), (after, *new) = (ifcvt.load(folder / e).functions for e in mutant[:2])
    return judge(before, after, settings, {each.name: each for each in new})


def judged(folder: Path, mutant: Mutant) -> Judged:
    began = time.process_time()
    try:
        with _patience():
            judgement = _judgement(folder, mutant)
    except _TooSlow:
        return Judged("too slow", f"no verdict in {PATIENCE} s", time.process_time() - began)
    except Exception as error:
        return Judged("error", repr(error))
    column = "proved" if judgement.verdict is Verdict.UNCHANGED else str(judgement.verdict)
    if judgement.verdict is Verdict.MISCOMPILED:
        column = "wrong-code" if judgement.kind is Kind.WRONG_CODE else "other fault"
    return Judged(column, judgement.reason, time.process_time() - began)


def judge_all(
    folder: Path, mutants: list[Mutant], jobs: int | None, seconds: float | None = None
) -> dict[Mutant, Judged]:
    """As many as there is time for."""
    answers = {}
    until = seconds and time.monotonic() + seconds
    with executor_for(jobs) as executor, suppress(TimeoutError, KeyboardInterrupt):
        for mutant, answer in executor.map(
            partial(judged, folder), mutants, ahead=500, until=until
        ):
            answers[mutant] = answer or Judged("error", "it killed its process")
    return answers


def is_missed(mutant: Mutant, answer: Judged) -> bool:
    return bool(mutant.differs) and answer.column not in ("wrong-code", "other fault")


def is_false_alarm(mutant: Mutant, answer: Judged) -> bool:
    return mutant.mutation == CONTROL and answer.column in ("wrong-code", "other fault", "error")


def _table(title: str, rows: list[tuple[str, Judged]]) -> Iterator[str]:
    counts = Counter((name, answer.column) for name, answer in rows)
    yield f"\n{title:26}" + "".join(f"{each:>12}" for each in ("all", *_COLUMNS, "CPU seconds"))
    for name in sorted({name for name, _ in rows}):
        cells = [counts[name, column] for column in _COLUMNS]
        seconds = round(sum(answer.seconds for each, answer in rows if each == name))
        yield f"{name:26}" + "".join(f"{each:12,}" for each in (sum(cells), *cells, seconds))


def _group(mutant: Mutant) -> str:
    if mutant.mutation == CONTROL:
        return "not mutated"
    return "differs under qemu" if mutant.differs else "no difference seen"


def report(folder: Path, answers: dict[Mutant, Judged]) -> Iterator[str]:
    for title, is_listed in (
        ("differs, but is", is_missed),
        ("is correct, but is", is_false_alarm),
    ):
        for mutant, answer in sorted(answers.items(), key=lambda each: (each[1].column, each[0])):
            if is_listed(mutant, answer):
                how = f" (qemu: {mutant.differs})" * bool(mutant.differs)
                yield f"{title} {answer.column}{how}: {answer.reason}"
                yield f"  ifcvt check {folder / mutant.before} {folder / mutant.after}"
    for group in ("no difference seen", "differs under qemu"):
        rows = [
            (each.mutation, answer) for each, answer in answers.items() if _group(each) == group
        ]
        yield from _table(group, rows) if rows else ()
    if rows := [
        (e.after.split("/")[0], a)
        for e, a in answers.items()
        if e.differs and e.after.count("/") > 2
    ]:
        yield from _table("by pass", rows)
    yield from _table("in all", [(_group(each), answer) for each, answer in answers.items()])
