"""What to make of the functions that one proof does not cover: bisection over their passes.

Each split costs a run of the compiler and two proofs, so an input has a budget for it. The budget
counts characters of MIR, and belongs to that input alone. So a verdict depends neither on the
machine, nor on the number of jobs, nor on which other inputs the cache has answered for.

A function beyond the budget gets the solver and the search end to end, and is split all the same
if those show a difference.
"""

from collections.abc import Iterator
from dataclasses import replace
from enum import Enum, auto
from typing import NamedTuple

from backend.errors import InputError
from emulator.verdict import Judgement, unknown
from ifcvt.driver.options import Options
from ifcvt.driver.proving import Judged, concluded, judged_step, of_final_code
from ifcvt.driver.results import Result
from ifcvt.driver.steps import judged, proof_only
from ifcvt.driver.subjects import ready_to_send
from ifcvt.driver.units import Timeline, TimelineMaker
from ifcvt.inputs.model import LeftOut, Step, Subject
from ifcvt.inputs.unread import size_of

_FLOOR = 20_000  # some 200 instructions, which is more than a reproducer has
_SHARE = 0.05  # of all the input's MIR


class Depth(Enum):
    END_TO_END = auto()  # and bisection if a difference is seen
    BISECTION = auto()
    EVERY_PASS = auto()


class Question(NamedTuple):
    subject: Subject
    tried: Judgement  # by the end-to-end proof
    depth: Depth


def questions_about(
    tried: list[tuple[Subject, Judgement]], size_of_input: int, options: Options
) -> list[Question]:
    """In the same order. The budget goes to the smallest functions first."""
    sizes = {subject.function: size_of(subject.steps[0].before) for subject, _ in tried}
    budget, afforded = _FLOOR + _SHARE * size_of_input, set()
    for name in sorted(sizes, key=sizes.__getitem__):
        budget -= sizes[name]
        if budget >= 0 or options.explains_everything:
            afforded.add(name)

    def depth(name: str) -> Depth:
        if options.wants_every_pass:
            return Depth.EVERY_PASS
        return Depth.BISECTION if name in afforded else Depth.END_TO_END

    return [Question(subject, judgement, depth(subject.function)) for subject, judgement in tried]


class _Bisection:
    def __init__(self, timeline: Timeline, function: str, options: Options) -> None:
        self._timeline, self._function, self._options = timeline, function, options
        self._alone: dict[int, Judged] = {}

    def _step(self, first: int, last: int) -> Step:
        return ready_to_send(self._timeline.step(self._function, first, last))

    def _in_full(self, step: Step) -> Judged:
        keeps_code = self._options.keeps_all_code
        return judged_step(step, self._options, keeps_code=keeps_code, is_alone=False)

    def _halves(self, first: int, last: int, depth: Depth) -> Iterator[Judged]:
        middle = (first + last) // 2
        for start, end in ((first, middle), (middle, last)):
            if start < end:
                yield from self._stretch(start, end, depth)

    def _stretch(self, first: int, last: int, depth: Depth) -> Iterator[Judged]:
        if last - first == 1:
            if first not in self._alone:
                self._alone[first] = self._in_full(self._step(first, last))
            yield self._alone[first]
            return
        step = self._step(first, last)
        if step.after is step.before:
            stages = self._timeline.stages[first:last]
            yield from (self._in_full(step._replace(passes=each)) for each in stages)
            return
        if depth is not Depth.EVERY_PASS:
            judgement = judged(step, self._options, proof_only(self._options.settings))[2]
            if judgement.passed:
                yield Judged(step, Result("", "", judgement))
                return
        yield from self._halves(first, last, depth)

    def _with_a_joint_fault(self, steps: list[Judged]) -> list[Judged]:
        """Passes that cannot be judged one by one may show a difference together."""
        open_ones = [at for at, each in self._alone.items() if not each.result.judgement.passed]
        if len(open_ones) < 2 or any(each.result.judgement.kind for each in steps):
            return steps
        first, last = min(open_ones), max(open_ones)
        joint = self._in_full(self._step(first, last + 1))
        if not joint.result.judgement.kind:
            return steps
        places = {id(each): index for index, each in enumerate(steps)}
        start, end = (places[id(self._alone[at])] for at in (first, last))
        return [*steps[:start], joint, *steps[end + 1 :]]

    def steps(self, depth: Depth) -> list[Judged]:
        return self._with_a_joint_fault([*self._halves(0, len(self._timeline.stages), depth)])


def _bisected(
    question: Question, timeline: Timeline, options: Options
) -> tuple[Subject, Result | LeftOut]:
    subject, tried, depth = question
    bisection = _Bisection(timeline, subject.function, options)
    end_to_end = subject.steps[0]
    try:
        steps = bisection.steps(depth)
        # A baseline knows a finding by each single pass that did not pass.
        if options.baseline and not all(each.result.judgement.passed for each in steps):
            steps = bisection.steps(Depth.EVERY_PASS)
    except InputError as error:
        lacking = unknown(f"its passes could not be had one by one: {error.cause}")
        step = Step(end_to_end.before, lacking)
        steps = [judged_step(step, options, keeps_code=False, is_alone=True)]
    subject = replace(subject, steps=tuple(each.step for each in steps), end_to_end=end_to_end)
    return subject, concluded(subject, steps, options, tried)


def explained(
    questions: list[Question], make_timeline: TimelineMaker, options: Options
) -> list[tuple[Subject, Result | LeftOut]]:
    """Each subject with the steps that were judged, and its result. They share compiler runs."""
    answers: dict[str, tuple[Subject, Result | LeftOut]] = {}
    to_bisect = []
    for question in questions:
        subject, step = question.subject, question.subject.steps[0]
        if question.depth is Depth.END_TO_END:
            judgement = of_final_code(step, options, tries_hard=True)
            if not judgement.kind:
                whole = Judged(step, Result("", "", judgement))
                answers[subject.function] = subject, concluded(subject, [whole], options)
                continue
        to_bisect.append(question)
    timeline = make_timeline({each.subject.function: each.subject.steps[0] for each in to_bisect})
    answers |= {each.subject.function: _bisected(each, timeline, options) for each in to_bisect}
    for question in questions:
        if isinstance(result := answers[question.subject.function][1], Result):
            result.was_explained = not question.tried.passed
    return [answers[each.subject.function] for each in questions]
